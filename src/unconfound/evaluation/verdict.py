"""Whether to use a result, why, and what to do next. A nuisance and a sensitive attribute call for different words."""

from collections.abc import Iterator
from dataclasses import dataclass

from unconfound.errors import counted, listing
from unconfound.evaluation.flags import Flag, all_flags, points, share_of
from unconfound.evaluation.measurements import Evidence, Measurements, significance
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.shares import FOUR_FIFTHS
from unconfound.model.blind_rule import BlindRule
from unconfound.model.fitted import Fitted

ADVICE = {"use": "Ready to use", "check": "Check before use", "reject": "Do not use as is"}
# Each kind of flag that a headline tells, with no figure. The blank is for the confounders that it is about.
_IN_BRIEF = {
    "one-cluster": "there is only one cluster",
    "broken-bound": "the model's bound does not hold for {}",
    "confounded": "the clusters follow {}",
    "unbalanced": "the segments differ in {}",
    "held-out-gap": "new rows will be less balanced than was asked",
    "inseparable": "the effect of {} cannot be told from what was kept",
    "too-few-rows": "there are too few rows or samples to judge {}",
    "one-group": "{} has only one group",
    "unlike-mix": "the groups of {} hold the same clusters in another mix",
    "uneven-noise": "some groups of {} are more often left without a cluster",
    "lonely-cluster": "some clusters live in one group of {}",
    "unmeasured": "{} is mostly unknown in some clusters",
    "no-structure-left": "the groups seem to have held all the structure",
    "lost-factor": "a factor that was to be kept has faded",
    "lost-structure": "similar rows were split up",
    "one-column": "one column alone decides the clusters",
    "moved-astray": "some rows were moved to a cluster that they do not resemble",
    "poor-cells": "some clusters may only be poor cells",
    "inaccurate": "many rows have a wrong name",
    "unstable": "some clusters do not come back in a refit",
    "no-clear-clusters": "the clusters do not stand clearly apart",
    "tiny-clusters": "the clusters are too small to judge",
    "doubtful": "the rows could be divided otherwise about as well",
    "run-warning": "a warning from the reading or the fit needs a look",
}
# With one of these, it cannot be said that the clusters are free of the confounder.
_OF_DEPENDENCE = ("confounded", "unbalanced", "inseparable", "too-few-rows", "unlike-mix", "one-group")
# The other notes are only figures in the report.
_NOTES_TOLD = ("unlike-mix", "no-clear-clusters", "touching-clusters", "unknown-values", "noise")
_NOT_IN_LAW = (
    "These are statistics about these rows. They do not establish that any use of the segments is fair or lawful."
)
_NEXT = "Next, read what sets each cluster apart, and name it."


@dataclass(frozen=True)
class Verdict:
    advice: str  # a key of ADVICE
    headline: str
    details: list[str]
    flags: list[Flag]

    @classmethod
    def of(cls, measurements: Measurements, origin: Origin, pools: dict[str, str], *, sensitive: bool) -> "Verdict":
        """Judge a clustering. `pools` holds, by attribute, the group that stands for its small ones."""
        flags = all_flags(measurements, origin, sensitive=sensitive)
        severities = {flag.severity for flag in flags}
        advice = next((each for each in ("reject", "check") if each in severities), "use")
        measured = [each for each in measurements.confounders if each.shares.widest.overall < 1]
        measured *= len(measurements.profiles) > 1

        review, kinds = origin.review, {flag.kind for flag in flags}
        of_groups = _good_news(measurements, measured, flags, origin.model, sensitive)
        good = "; ".join(filter(None, [review.in_brief if review else "", of_groups]))
        if not good and advice == "use" and "unlike-mix" not in kinds:
            is_clear = origin.model is not None and not kinds & {"no-clear-clusters", "touching-clusters"}
            good = "on the whole, the clusters stand clearly apart" if is_clear else "the audit finds no fault"
        why = ", but ".join(filter(None, [good, in_brief(flags)]))

        details = _of_a_review(origin)
        details += [_described(each, significance(len(measurements.confounders)), sensitive) for each in measured]
        details += [flag.message for flag in flags if flag.kind in _NOTES_TOLD and not flag.is_warning]
        details += [str(factor) for factor in measurements.kept if not factor.is_lost]
        details += _of_the_balance(origin, measured, kinds, sensitive)
        details += [_of_a_pool(name, pool, origin) for name, pool in pools.items()]
        if (effective := measurements.effective_rows) is not None:
            details.append(f"Shares are weighted, and as precise as those of {effective:,.0f} equal rows.")
        is_named = origin.model is not None and not _unnamed(origin.model)
        details += [_NOT_IN_LAW] * sensitive + [_NEXT] * (advice == "use" and review is None and not is_named)
        return cls(advice, f"{ADVICE[advice]}: {why}.", details, flags)

    @property
    def warnings(self) -> list[Flag]:
        return [flag for flag in self.flags if flag.is_warning]


def in_brief(flags: list[Flag]) -> str:
    """Join a clause for each kind of flag that bears on the verdict, the gravest first."""
    clauses = [
        words.format(listing([flag.about for flag in flags if flag.kind == kind]))
        for kind, words in _IN_BRIEF.items()
        if any(flag.kind == kind for flag in flags)
    ]
    return "; ".join(clauses)


def _good_news(
    measurements: Measurements, measured: list[Evidence], flags: list[Flag], model: Fitted | None, sensitive: bool
) -> str:
    """Say how free the clusters are of the confounders that raised no doubt. A blind rule is judged on new rows."""
    is_of_its_groups = model is not None and {each.name for each in measured} == set(model.groups)
    if is_of_its_groups and model and model.rule and (held_out := model.rule.held_out):
        return (
            f"on {held_out.rows:,} held-out rows, the largest gap in {listing(model.groups)} is {points(held_out.gap)} "
            f"(95% interval {100 * held_out.gap_low:.1f} to {100 * held_out.gap_high:.1f})"
        )
    doubted = {flag.about for flag in flags if flag.kind in _OF_DEPENDENCE}
    if not (free := [each for each in measured if each.name not in doubted]):
        return ""
    names = listing([each.name for each in free])
    if not sensitive:
        return f"the clusters tell little or nothing about {names}"
    gap = max(each.shares.max_gap for each in free)
    told = f"no segment strays more than {points(gap)} from the mix of {'each of ' * (len(free) > 1)}{names}"
    combined = measurements.intersections
    return told if combined is None else f"{told} (in their combinations, {points(combined.shares.max_gap)})"


def _of_a_review(origin: Origin) -> list[str]:
    if origin.model is None or (review := origin.review) is None:
        return []
    told = [str(review)]
    if origin.model.is_as_reviewed and (unnamed := _unnamed(origin.model)):
        told.append(f"The review left {counted(len(unnamed), 'cluster')} without a name: {listing(unnamed)}.")
    return told


def _unnamed(model: Fitted) -> list[int]:
    return sorted(set(range(model.n_clusters)) - model.class_names().keys())


def _of_the_balance(origin: Origin, measured: list[Evidence], kinds: set[str], sensitive: bool) -> Iterator[str]:
    if origin.bound is not None and "broken-bound" not in kinds and measured:
        yield f"The bound {origin.bound} on {listing([e.name for e in measured])} is met, as verified by counting."
    elif origin.model is not None and (rule := origin.model.rule) is not None:
        yield from _of_a_blind_rule(rule, origin.model)
    elif sensitive and origin.model is not None and origin.bound is None:
        yield "No balance was enforced (--max-gap or --min-ratio guarantees one)."


def _of_a_pool(attribute: str, pool: str, origin: Origin) -> str:
    has_a_bound = origin.model is not None and (origin.bound or origin.model.aim) is not None
    silent = "Neither the bound nor these figures say anything" if has_a_bound else "These figures say nothing"
    return f"The small groups of {attribute!r} count as one, {pool!r}. {silent} of any one of them."


def _of_a_blind_rule(rule: BlindRule, model: Fitted) -> list[str]:
    aim = (
        f"A rule that never sees a row's group aims at {model.aim}. That is no guarantee: it has {rule.held_out} that "
        "it was not fitted on."
    )
    if not rule.stand_ins:
        return [aim, f"On those rows it guesses {listing(model.groups)} no better than chance, so no column is named."]
    return [
        aim,
        f"The rule guesses {listing(model.groups)} from stand-ins, above all {listing(rule.stand_ins)}. "
        "It treats rows differently by that guess, which may be as restricted as using the attribute itself.",
    ]


def _described(evidence: Evidence, alpha: float, sensitive: bool) -> str:
    ours, kmeans, shares = evidence.clusters, evidence.kmeans, evidence.shares
    chance = (
        "within chance" if ours.p_value >= alpha else "slight, but beyond chance" if ours.is_slight else "beyond chance"
    )
    units = ""
    if replicates := evidence.replicates:
        name = "samples" if replicates.column is None else f"groups of {replicates.column!r}"
        units = f", by {replicates.count:,} {name}"
    chance = f"{chance} (p = {ours.p_value:.3f}{units})"
    if not sensitive:
        before = "" if kmeans is None else f" Plain k-means leaks {kmeans.leakage:.2f}."
        subject = repr(evidence.name) + " among rows of one kept value" * evidence.is_within_kept
        return f"The leakage of {subject} is {ours.leakage:.2f} on a scale from 0 to 1, which is {chance}.{before}"
    told = f"Largest gap in {evidence.name!r}: {points(ours.max_gap)}, since {share_of(shares.widest)}."
    if (scarce := shares.scarcest).share < FOUR_FIFTHS * scarce.overall and scarce != shares.widest:
        told += f" The smallest ratio is {scarce.share / scarce.overall:.2f}: {share_of(scarce)}."
    before = "" if kmeans is None else f" Plain k-means leaves a gap of {points(kmeans.max_gap)}."
    return f"{told}{before} Over all segments, the dependence is {chance}."
