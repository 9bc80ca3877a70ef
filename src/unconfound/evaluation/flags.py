"""What in the measurements deserves a look."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unconfound.algorithms.balance.bounds import Bound
from unconfound.errors import counted, listing
from unconfound.evaluation.measurements import NOTABLE_PROBE, Evidence, Measurements, significance
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.shares import SMALL_GROUP, Cell
from unconfound.fitting.influence import drives_alone, sole_driver
from unconfound.fitting.residual_structure import holds_all_structure
from unconfound.model.choice import DOUBTFUL_AGREEMENT

_LEAST_STABLE = 0.6
_ROUNDING = 1e-9
_CANNOT_TELL = "The data alone cannot tell a real difference between the groups from a leftover effect."


@dataclass(frozen=True)
class Flag:
    """Programs can rely on `kind`; the wording may change."""

    kind: str
    message: str
    about: str | None = None  # the confounder


def points(gap: float) -> str:
    return f"{100 * gap:.1f} percentage points"


def share_of(cell: Cell) -> str:
    inside = f"{cell.share:.1%} of cluster {cell.cluster} ({counted(cell.rows, 'row')})"
    return f"{cell.group!r} is {inside}, against {cell.overall:.1%} of all clusters"


def all_flags(measurements: Measurements, origin: Origin, *, sensitive: bool) -> Iterator[Flag]:
    if len(measurements.profiles) == 1:
        yield Flag("one-cluster", "All rows with a label are in one cluster, so nothing sets any apart.")
    for evidence in [*measurements.confounders, *filter(None, [measurements.intersections] * sensitive)]:
        found = _of_dependence(evidence, significance(len(measurements.confounders)), sensitive)
        if evidence is not measurements.intersections:
            found = iter([*found, *_of_traces(evidence), *_of_coverage(evidence, origin)])
        yield from (Flag(kind, message, evidence.name) for kind, message in found)
    yield from (Flag(*each) for each in _of_clusters(measurements, origin))


def _of_dependence(evidence: Evidence, alpha: float, sensitive: bool) -> Iterator[tuple[str, str]]:
    name, shares, reading = repr(evidence.name), evidence.shares, evidence.clusters
    if sensitive and shares.skewed:
        yield "unbalanced", f"The segments do not mirror {name}: {share_of(shares.skewed)}."
    if not sensitive and reading.p_value < alpha and not reading.is_slight:
        caveat = "" if shares.lonely else f" {_CANNOT_TELL}"
        yield (
            "confounded",
            f"The clusters are confounded with {name}: {share_of(shares.skewed or shares.widest)}.{caveat}",
        )
    if evidence.is_inseparable:
        yield "inseparable", f"The groups of {name} hardly mix within what was kept, so its leakage cannot be measured."
    if shares.lonely:
        homes = "; ".join(f"cluster {c.cluster} is {c.share:.0%} {c.group!r}" for c in shares.lonely[:5])
        more = f"; and {len(shares.lonely) - 5:,} more" if len(shares.lonely) > 5 else ""
        yield "lonely-cluster", f"Some clusters live in one group of {name}: {homes}{more}. {_CANNOT_TELL}"


def _of_traces(evidence: Evidence) -> Iterator[tuple[str, str]]:
    name = repr(evidence.name)
    if evidence.embedding and (score := evidence.embedding.best_probe) > NOTABLE_PROBE:
        yield (
            "recoverable",
            f"The embedding is not free of {name}: a probe recovers it with a score of {score:.2f} out of 1.",
        )
    if features := listing([each.feature for each in evidence.stand_ins], 5):
        yield "stand-in", f"These features stand in for {name}, which explains over half of their variance: {features}."


def _of_coverage(evidence: Evidence, origin: Origin) -> Iterator[tuple[str, str]]:
    name = repr(evidence.name)
    shares = evidence.shares
    bound = origin.bound or Bound()
    if shares.max_gap > bound.largest_gap + _ROUNDING or shares.min_ratio < bound.smallest_ratio - _ROUNDING:
        yield "broken-bound", f"The model's bound, {bound}, does not hold for {name} as it is given here."
    if shares.widest.overall == 1:
        yield "one-group", f"{name} has only one group among the rows with a cluster."
    if cell := evidence.unassigned:
        rows = "the rows without a cluster" if cell.cluster == "none" else "the rows with one"
        told = f"{cell.group!r} is {cell.share:.1%} of {rows}, against {cell.overall:.1%} of all"
        yield "uneven-noise", f"Being left without a cluster depends on {name}: {told}."
    if shares.unmeasured:
        yield "unmeasured", f"{name} is unknown for most rows of the clusters {listing(shares.unmeasured)}."
    if small := listing(shares.small_groups, 5):
        yield "small-groups", f"Groups of {name} with under {SMALL_GROUP} rows give rough shares: {small}."
    if unknown := int(shares.unknown.sum()):
        yield "unknown-values", f"{name} is unknown in {counted(unknown, 'row')}, which no share counts."


def _of_clusters(measurements: Measurements, origin: Origin) -> Iterator[tuple[str, str]]:
    if (structure := measurements.structure) is not None and (lost := structure.lost) is not None:
        pairs = "neighbours within one group" if lost is structure.within else "each other's match in different groups"
        kept = f"structure kept is {lost.kept:.2f}, where a simple correction keeps {lost.reference:.2f}"
        yield "lost-structure", f"Rows that are {pairs} were split up: {kept}. Real differences may have been erased."
    if driver := sole_driver(measurements.influence):
        yield "one-column", drives_alone(driver)
    if measurements.emptied_by:
        yield "no-structure-left", holds_all_structure(measurements.emptied_by)
    for factor in measurements.kept:
        if factor.is_lost:
            yield "lost-factor", f"{factor} Much of its effect went with the confounder's."
    if astray := [each for each in origin.arrivals if each.are_out_of_place]:
        told = "; ".join(
            f"{each.with_trait:.0%} of those in cluster {each.cluster} have {each.trait!r}, against "
            f"{each.with_trait_of_the_rest:.0%} of its other rows"
            for each in astray[:3]
        )
        yield "moved-astray", f"Rows that were moved lack what defines their new cluster: {told}."
    if told := "; ".join(origin.poor_clusters[:5]):
        yield "poor-cells", f"Some clusters may hold shallow or dying cells, and no type of their own: {told}."
    if shaky := [p.cluster for p in measurements.profiles if p.stability is not None and p.stability < _LEAST_STABLE]:
        yield "unstable", f"These clusters often do not come back in a refit: {listing(shaky)}."
    if origin.model is not None and (count := origin.model.count) is not None and count.is_doubtful:
        yield "no-clear-clusters", str(count)
    if origin.model is not None and origin.model.tree.confidence() < DOUBTFUL_AGREEMENT:
        tree = origin.model.tree
        least_sure = np.flatnonzero(tree.cluster_confidence() < DOUBTFUL_AGREEMENT)
        yield (
            "doubtful",
            f"The mean confidence is only {tree.confidence():.2f}: the rows could be divided otherwise about as well. "
            f"The least sure clusters are {listing(least_sure)}.",
        )
    if measurements.unassigned:
        rows = counted(measurements.unassigned, "row")
        yield "noise", f"The figures leave out {rows} of {measurements.rows:,} with no cluster (-1 or no label)."
