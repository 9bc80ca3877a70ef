"""The measurements in plain words. A nuisance and a sensitive attribute call for different ones."""

from dataclasses import dataclass

from unconfound.algorithms.balance.price import MeasuredGap
from unconfound.errors import listing
from unconfound.evaluation.flags import Flag, all_flags, points, share_of
from unconfound.evaluation.measurements import Evidence, Measurements, significance
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.shares import FOUR_FIFTHS, NOTABLE_GAP
from unconfound.model.blind_rule import BlindRule
from unconfound.model.fitted import Fitted

_NOT_IN_LAW = (
    "These are statistics about these rows. They do not establish that any use of the segments is fair or lawful."
)
# What keeps a headline from being good news, by the kind of flag, in order of weight.
_BUTS = {
    "broken-bound": "the model's bound does not hold for these groups",
    "uneven-noise": "some groups are more often left without a cluster",
    "lonely-cluster": "some clusters live in one group",
    "unmeasured": "the groups are mostly unknown in some clusters",
    "no-structure-left": "the groups seem to have held all the structure",
    "lost-factor": "a factor that was to be kept has faded",
    "lost-structure": "real structure may be lost",
    "doubtful": "the clusters themselves are doubtful",
}


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    flags: list[Flag]
    is_clean: bool  # the headline is good news

    @classmethod
    def of(cls, measurements: Measurements, origin: Origin, pools: dict[str, str], *, sensitive: bool) -> "Verdict":
        """`pools` holds, by attribute, the group that stands for its small ones."""
        flags = list(all_flags(measurements, origin, sensitive=sensitive))
        kinds = [flag.kind for flag in flags]
        measured = [
            each for each in measurements.confounders if each.shares.widest.overall < 1 and "one-cluster" not in kinds
        ]
        details = [_described(each, significance(len(measurements.confounders)), sensitive) for each in measured]
        if measurements.structure is not None and "lost-structure" not in kinds:
            details.append(
                f"{measurements.structure.within.together:.0%} of near neighbours within a group share a cluster."
            )
        details += [str(factor) for factor in measurements.kept if not factor.is_lost]
        if origin.bound is not None and "broken-bound" not in kinds and measured:
            details.append(
                f"The bound {origin.bound} on {listing([e.name for e in measured])} is met, as verified by counting."
            )
        elif origin.model is not None and (rule := origin.model.rule) is not None:
            details += _of_a_blind_rule(rule, origin.model)
        elif sensitive and origin.model is not None and origin.bound is None:
            details.append("No balance was enforced. To guarantee one, pass --max-gap 0.02 or --min-ratio 0.8.")
        details += [_of_a_pool(name, pool, origin) for name, pool in pools.items()]
        if measurements.effective_rows is not None:
            details.append(
                f"Shares are weighted, and as precise as those of {measurements.effective_rows:,.0f} equal rows."
            )
        if sensitive:
            details.append(_NOT_IN_LAW)

        headline, is_clean = _headline(measurements, measured, flags, sensitive)
        model = origin.model
        is_of_its_groups = model is not None and {each.name for each in measured} == set(model.groups)
        if is_of_its_groups and model and model.rule and (held_out := model.rule.held_out):
            details.insert(
                0, f"On all the rows, most of which the rule was fitted on: {headline[0].lower()}{headline[1:]}"
            )
            headline = _of_held_out_rows(held_out, model, kinds)
            is_clean = is_clean and held_out.gap <= NOTABLE_GAP
        return cls(headline, details, flags, is_clean)


def _headline(
    measurements: Measurements, measured: list[Evidence], flags: list[Flag], sensitive: bool
) -> tuple[str, bool]:
    """Sum up the measurements in a sentence, and say whether it is good news."""
    kinds = [flag.kind for flag in flags]
    combined = measurements.intersections
    failed = [flag.about for flag in flags if flag.kind in ("unbalanced", "confounded")]
    if singly := listing([name for name in failed if combined is None or name != combined.name]):
        headline = f"The segments differ in {singly}." if sensitive else f"The clusters follow {singly}."
        return headline, False
    if unclear := listing([flag.about for flag in flags if flag.kind == "inseparable"]):
        return f"Whether the clusters follow {unclear} or what was kept cannot be told.", False
    headline, is_clean = _without_a_finding(measured, "one-cluster" in kinds, sensitive)
    if sensitive and measured and combined is not None:
        headline += f"; in their combinations, the largest gap is {points(combined.shares.max_gap)}"
        if failed:
            return f"{headline}, and the segments differ beyond chance.", False
    but = _but(kinds)
    return f"{headline}{but}.", is_clean and not but


def _but(kinds: list[str]) -> str:
    return next((f", but {words}" for kind, words in _BUTS.items() if kind in kinds), "")


def _of_held_out_rows(held_out: MeasuredGap, model: Fitted, kinds: list[str]) -> str:
    """Give a blind model's headline. The rows that its rule was fitted on would flatter it."""
    return (
        f"On {held_out.rows:,} held-out rows, the largest gap in {listing(model.groups)} is {points(held_out.gap)} "
        f"(95% interval {100 * held_out.gap_low:.1f} to {100 * held_out.gap_high:.1f}){_but(kinds)}."
    )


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


def _without_a_finding(measured: list[Evidence], is_one_cluster: bool, sensitive: bool) -> tuple[str, bool]:
    """The headline when no dependence is beyond chance, and whether it is good news. Too few rows are not."""
    if not measured:
        return f"There {'is only one cluster' if is_one_cluster else 'are no groups'} to compare", False
    names, gap = listing([each.name for each in measured]), max(each.shares.max_gap for each in measured)
    if not sensitive:
        if all(each.clusters.is_slight for each in measured):
            return f"The clusters tell little or nothing about {names}", True
        return f"There are too few rows to say whether the clusters follow {names}", False
    if gap > NOTABLE_GAP:
        return f"A segment strays {points(gap)} from the mix of {names}, with too few rows to rule out chance", False
    return f"No segment strays more than {points(gap)} from the mix of {'each of ' * (len(measured) > 1)}{names}", True


def _described(evidence: Evidence, alpha: float, sensitive: bool) -> str:
    ours, kmeans, shares = evidence.clusters, evidence.kmeans, evidence.shares
    chance = (
        "within chance" if ours.p_value >= alpha else "slight, but beyond chance" if ours.is_slight else "beyond chance"
    )
    chance = f"{chance} (p = {ours.p_value:.3f})"
    if not sensitive:
        before = "" if kmeans is None else f" Plain k-means leaks {kmeans.leakage:.2f}."
        subject = repr(evidence.name) + " among rows of one kept value" * evidence.is_within_kept
        return f"The leakage of {subject} is {ours.leakage:.2f} on a scale from 0 to 1, which is {chance}.{before}"
    told = f"The largest gap in {evidence.name!r} is {points(ours.max_gap)}: {share_of(shares.widest)}."
    if (scarce := shares.scarcest).share < FOUR_FIFTHS * scarce.overall and scarce != shares.widest:
        told += f" The smallest ratio is {scarce.share / scarce.overall:.2f}: {share_of(scarce)}."
    before = "" if kmeans is None else f" Plain k-means leaves a gap of {points(kmeans.max_gap)}."
    return f"{told}{before} Over all segments, the dependence is {chance}."
