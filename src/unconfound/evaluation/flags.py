"""What an audit finds in the measurements. A finding that asks for an action is a warning; the others are notes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from unconfound.algorithms.balance.bounds import Bound
from unconfound.algorithms.clarity import last_division_clarity
from unconfound.errors import OutputWarning, counted, listing
from unconfound.evaluation.measurements import NOTABLE_PROBE, Evidence, Measurements, significance
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.reviews import Reviewed
from unconfound.evaluation.shares import NOTABLE_GAP, SMALL_GROUP, Cell
from unconfound.fitting.influence import drives_alone, sole_driver
from unconfound.fitting.residual_structure import holds_all_structure
from unconfound.model.choice import CLEAR, DOUBTFUL_AGREEMENT
from unconfound.model.fitted import Fitted

_LEAST_STABLE = 0.6
_LEAST_ACCURATE = 0.8  # as for the mean confidence, which a review's checks replace
_ROUNDING = 1e-9
_MOSTLY_THE_GROUPS = 0.5  # of leakage; the clusters then tell more about the groups than about anything else
_LIKE_A_LUMP = CLEAR / 2  # of clarity; a number of clusters that the user asked for is not questioned above this
_FEWEST_FOR_CLARITY = 5  # rows of the mean cluster; in a smaller one, most of a row's neighbours lie outside it
_CANNOT_TELL = "The data alone cannot tell a real difference between the groups from a leftover effect."
_REFIT = "See which clusters come back in refits (--stability 10), or try another number of them."


@dataclass(frozen=True)
class Flag:
    """One finding. Programs can rely on `kind` and `severity`; the wording may change."""

    kind: str
    message: str
    severity: Literal["note", "check", "reject"] = "note"
    action: str = ""  # what to do about a warning, unless its message says so
    about: str | None = None  # the confounder

    @property
    def is_warning(self) -> bool:
        return self.severity != "note"

    def __str__(self) -> str:
        return f"{self.message} {self.action}".rstrip()


def points(gap: float) -> str:
    return f"{100 * gap:.1f} percentage points"


def share_of(cell: Cell) -> str:
    inside = f"{cell.share:.1%} ({counted(cell.rows, 'row')}) of cluster {cell.cluster}"
    return f"{cell.group!r} is {inside}, against {cell.overall:.1%} of all clusters"


def all_flags(measurements: Measurements, origin: Origin, *, sensitive: bool) -> list[Flag]:
    """List the audit's findings, and then the warnings of the reading and the fit that it does not repeat."""
    flags = []
    for evidence in [*measurements.confounders, *filter(None, [measurements.intersections] * sensitive)]:
        if sensitive:
            found = [*_of_an_attribute(evidence, measurements)]
        else:
            found = [*_of_a_nuisance(evidence, measurements, origin)]
        if evidence is not measurements.intersections:
            found += [*_of_traces(evidence), *_of_coverage(evidence, origin)]
        flags += [replace(flag, about=evidence.name) for flag in found]
    flags += _of_clusters(measurements, origin)
    if origin.model is not None and len(measurements.profiles) > 1:
        flags += _of_clarity(origin.model) if origin.review is None else _of_a_review(origin.review)
        flags += _of_a_blind_rule(origin.model)
    told = {flag.message for flag in flags}
    if origin.model is not None and any(flag.kind == "tiny-clusters" for flag in flags):
        told.add(str(origin.model.count))  # it rests on the clarity
    return flags + [
        Flag("run-warning", each.message, "check")
        for each in origin.findings
        if each.category not in (None, OutputWarning) and each.message not in told
    ]


def _of_a_nuisance(evidence: Evidence, measurements: Measurements, origin: Origin) -> Iterator[Flag]:
    """Tell clusters that follow the groups from groups that hold another mix of the same clusters."""
    name, shares, reading = repr(evidence.name), evidence.shares, evidence.clusters
    structure = measurements.structure
    is_auto = origin.model is not None and origin.model.method.name == "auto"
    remedy = "fit again with a higher --strength" if is_auto else f"cluster again with auto, which removes {name}"
    compare = f"Compare those clusters' traits. If they are one kind of row, {remedy}."
    cell = share_of(shares.skewed or shares.widest)

    if reading.is_slight:
        pass
    elif reading.p_value >= significance(len(measurements.confounders)):
        told = f"The leakage of {name} is {reading.leakage:.2f}, which chance could give."
        yield Flag("too-few-rows", told, "check", f"Add {'samples' if evidence.replicates else 'rows'}, to find out.")
    elif structure and structure.is_only_a_mix(evidence.name):
        told = f"The groups of {name} lie side by side within the clusters, so this is no leftover effect"
        yield Flag("unlike-mix", f"{told}. They hold other proportions of them: {cell}.")
    elif reading.leakage > _MOSTLY_THE_GROUPS or (structure and structure.across and structure.across.is_lost):
        action = f"Unless its groups really hold different kinds of row, {remedy}."
        yield Flag("confounded", f"The clusters are confounded with {name}: {cell}.", "reject", action)
    else:
        yield Flag("confounded", f"The clusters are confounded with {name}: {cell}. {_CANNOT_TELL}", "check", compare)

    positions = structure.shared_clusters(evidence.name) if structure else []
    shared = {measurements.profiles[position].cluster for position in positions}
    yield from _lonely([cell for cell in shares.lonely if cell.cluster not in shared], name, compare)


def _of_an_attribute(evidence: Evidence, measurements: Measurements) -> Iterator[Flag]:
    name, shares = repr(evidence.name), evidence.shares
    bound = "To guarantee a balance, pass --max-gap 0.02 or --min-ratio 0.8"
    bound += ", with --intersections." if evidence is measurements.intersections else "."
    size = next(profile.rows for profile in measurements.profiles if profile.cluster == shares.widest.cluster)
    if shares.skewed:
        yield Flag("unbalanced", f"The segments do not mirror {name}: {share_of(shares.skewed)}.", "check", bound)
    elif shares.max_gap > NOTABLE_GAP and evidence is not measurements.intersections:
        told = f"Chance could give the largest gap in {name}, which is in a segment of {counted(size, 'row')}."
        action = f"Pass --min-size {SMALL_GROUP} for segments that are large enough to judge."
        yield Flag("too-few-rows", told, "check", action if size < SMALL_GROUP else bound)
    yield from _lonely(shares.lonely, name, bound)


def _lonely(cells: list[Cell], name: str, action: str) -> Iterator[Flag]:
    if cells:
        homes = "; ".join(f"cluster {c.cluster} is {c.share:.0%} {c.group!r}" for c in cells[:5])
        more = f"; and {len(cells) - 5:,} more" if len(cells) > 5 else ""
        yield Flag("lonely-cluster", f"Some clusters live in one group of {name}: {homes}{more}.", "check", action)


def _of_traces(evidence: Evidence) -> Iterator[Flag]:
    name = repr(evidence.name)
    if evidence.embedding and (score := evidence.embedding.best_probe) > NOTABLE_PROBE:
        yield Flag("recoverable", f"A probe recovers {name} from the embedding, with a score of {score:.2f} out of 1.")
    if features := listing([each.feature for each in evidence.stand_ins], 5):
        told = f"These features stand in for {name}, which explains over half of their variance: {features}."
        yield Flag("stand-in", told)


def _of_coverage(evidence: Evidence, origin: Origin) -> Iterator[Flag]:
    name = repr(evidence.name)
    shares = evidence.shares
    bound = origin.bound or Bound()
    if shares.max_gap > bound.largest_gap + _ROUNDING or shares.min_ratio < bound.smallest_ratio - _ROUNDING:
        told = f"The model's bound, {bound}, does not hold for {name} as it is given here."
        yield Flag("broken-bound", told, "reject", "Fit again with these groups.")
    if evidence.is_inseparable:
        told = f"The groups of {name} hardly mix within what was kept, so its leakage cannot be measured."
        yield Flag("inseparable", told, "check", "Add rows in which they mix, or leave out --keep.")
    if shares.widest.overall == 1:
        told = f"{name} has only one group among the rows with a cluster."
        yield Flag("one-group", told, "check", "Check that it is the column that you meant.")
    if cell := evidence.unassigned:
        rows = "the rows without a cluster" if cell.cluster == "none" else "the rows with one"
        told = f"{cell.group!r} is {cell.share:.1%} of {rows}, against {cell.overall:.1%} of all"
        action = "Look at those rows before you leave them out."
        yield Flag("uneven-noise", f"Being left without a cluster depends on {name}: {told}.", "check", action)
    if shares.unmeasured:
        told = f"{name} is unknown for most rows of the clusters {listing(shares.unmeasured)}."
        yield Flag("unmeasured", told, "check", "Give it for more of them.")
    if small := listing(shares.small_groups, 5):
        yield Flag("small-groups", f"Groups of {name} with under {SMALL_GROUP} rows give rough shares: {small}.")
    if unknown := int(shares.unknown.sum()):
        yield Flag("unknown-values", f"{name} is unknown in {counted(unknown, 'row')}, which no share counts.")


def _of_clusters(measurements: Measurements, origin: Origin) -> Iterator[Flag]:
    if len(measurements.profiles) == 1:
        yield Flag("one-cluster", "All rows with a label are in one cluster.", "reject", "Ask for more clusters.")
    structure = None if origin.review else measurements.structure  # a person's classes may cut across neighbours
    if structure is not None and (lost := structure.lost) is not None:
        pairs = "neighbours within one group" if lost is structure.within else "each other's match in different groups"
        kept = f"structure kept is {lost.kept:.2f}, where a simple correction keeps {lost.reference:.2f}"
        action = "Run `unconfound compare` to find a method that keeps more."
        yield Flag("lost-structure", f"Rows that are {pairs} were split up: {kept}.", "check", action)
    if driver := sole_driver(measurements.influence):
        yield Flag("one-column", drives_alone(driver), "check")
    # The fit's own test, which saw other rows, counts as much as the audit's.
    emptied = holds_all_structure([each.name for each in measurements.confounders])
    if measurements.emptied_by or any(each.message == emptied for each in origin.findings):
        yield Flag("no-structure-left", emptied, "check")
    for factor in measurements.kept:
        if factor.is_lost:
            told = f"{factor} Much of its effect went with the confounder's."
            yield Flag("lost-factor", told, "check", "Fit again with --keep, or with a lower --strength.")
    if astray := [each for each in origin.arrivals if each.are_out_of_place]:
        told = "; ".join(
            f"{each.with_trait:.0%} of those in cluster {each.cluster} have {each.trait!r}, against "
            f"{each.with_trait_of_the_rest:.0%} of its other rows"
            for each in astray[:3]
        )
        action = "Loosen the bound, or do not describe those rows by their cluster."
        yield Flag(
            "moved-astray", f"Rows that were moved lack what defines their new cluster: {told}.", "check", action
        )
    if told := "; ".join(origin.poor_clusters[:5]):
        told = f"Some clusters may hold shallow or dying cells, and no type of their own: {told}."
        yield Flag("poor-cells", told, "check", "Look at their markers. If they have none, filter those cells out.")
    if shaky := [p.cluster for p in measurements.profiles if p.stability is not None and p.stability < _LEAST_STABLE]:
        told = f"These clusters often do not come back in a refit: {listing(shaky)}."
        yield Flag("unstable", told, "check", "Do not build on them, or ask for fewer.")
    if measurements.unassigned:
        rows = counted(measurements.unassigned, "row")
        yield Flag("noise", f"The figures leave out {rows} of {measurements.rows:,} with no cluster (-1 or no label).")


def _of_a_review(review: Reviewed) -> Iterator[Flag]:
    """Judge a person's classes by their checks. They need not stand apart to be what was meant."""
    if review.accuracy is not None and review.accuracy < _LEAST_ACCURATE:
        told = f"By the review's checks, about {1 - review.accuracy:.0%} of the rows have a wrong name."
        yield Flag("inaccurate", told, "check", "Answer more questions, or merge the classes that are confused.")
    elif (review.accuracy or 1) * (1 - review.moved) < _LEAST_ACCURATE:
        told = f"For balance or size, {review.moved:.0%} of the rows were moved out of their class."
        yield Flag("inaccurate", told, "check", "Ask for less, or do not describe the moved rows by their names.")


def _of_clarity(model: Fitted) -> Iterator[Flag]:
    tree = model.tree
    clarity = tree.clarity[tree.n_clusters - 1]
    told = f"The clusters' clarity is {clarity:.2f}, where {CLEAR} is clear. Take them as one way to divide the rows."
    if clarity < CLEAR and model.n_rows < _FEWEST_FOR_CLARITY * tree.n_clusters:
        told = f"With under {_FEWEST_FOR_CLARITY} rows a cluster, clarity is low however good the clusters are."
        yield Flag("tiny-clusters", told, "check", "Judge them by their rows, or ask for fewer.")
    elif model.count is not None and model.count.is_doubtful:
        yield Flag("no-clear-clusters", str(model.count), "check")
    elif clarity < _LIKE_A_LUMP:
        yield Flag("no-clear-clusters", told, "check", _REFIT * (tree.confidence() >= DOUBTFUL_AGREEMENT))
    elif clarity < CLEAR:
        yield Flag("no-clear-clusters", told)
    elif tree.n_clusters > 2 and last_division_clarity(tree.clarity[: tree.n_clusters]) < CLEAR:
        told = "Clusters {} and {} do not stand clearly apart from each other.".format(*tree.last_division())
        yield Flag("touching-clusters", f"{told} A cut at {tree.n_clusters - 1} clusters joins them.")
    if tree.confidence() < DOUBTFUL_AGREEMENT:
        least_sure = listing(np.flatnonzero(tree.cluster_confidence() < DOUBTFUL_AGREEMENT))
        told = f"The mean confidence is only {tree.confidence():.2f}, and the least sure clusters are {least_sure}."
        yield Flag("doubtful", told, "check", _REFIT)


def _of_a_blind_rule(model: Fitted) -> Iterator[Flag]:
    if model.rule and (held_out := model.rule.held_out) and held_out.gap > NOTABLE_GAP:
        told = f"On rows that it was not fitted on, the rule leaves a gap of {points(held_out.gap)}."
        action = "For a guarantee, leave out --blind."
        if (smallest := model.sizes[1:].min()) < SMALL_GROUP:
            action = f"A segment of {counted(smallest, 'row')} may be the cause: pass --min-size {SMALL_GROUP}."
        yield Flag("held-out-gap", told, "check", action)
