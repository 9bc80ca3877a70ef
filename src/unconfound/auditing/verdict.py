"""The findings in plain words. A nuisance and a sensitive attribute call for different ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from unconfound.auditing.findings import Evidence, Findings, Reading
from unconfound.auditing.origin import Origin
from unconfound.auditing.shares import SMALL_GROUP, Cell
from unconfound.errors import counted, listing

_SIGNIFICANT = 0.05
_NOTABLE_LEAKAGE = 0.1
_NOTABLE_GAP, _FOUR_FIFTHS = 0.05, 0.8
_NOTABLE_PROBE = 0.3
_LEAST_STABLE = 0.6
_CANNOT_TELL = "The data alone cannot tell a real difference between the groups from a leftover effect."
_NOT_IN_LAW = (
    "These are statistics about these rows. They do not establish that any use of the segments is fair or lawful."
)


@dataclass(frozen=True)
class Flag:
    """Something to look at. Programs can rely on `kind`; the wording may change."""

    kind: str
    message: str


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    flags: list[Flag]
    is_clean: bool  # the headline is good news

    @classmethod
    def of(cls, findings: Findings, origin: Origin, *, sensitive: bool) -> "Verdict":
        if len(findings.profiles) == 1:
            message = "All rows with a label are in one cluster, so there is nothing to compare."
            return cls(message, [], [Flag("one-cluster", message), *_flags_of_rows(findings)], False)
        measurable = [each for each in findings.confounders if each.shares.widest.overall < 1]
        flags = [flag for each in findings.confounders for flag in _flags(each, sensitive)]
        if sensitive and findings.intersections and _is_unbalanced(findings.intersections):
            flags.append(Flag("unbalanced", _imbalance(findings.intersections)))
        flags += _flags_of_rows(findings)
        details = [_described(each, sensitive) for each in measurable]
        is_lost = findings.structure is not None and findings.structure.lost is not None
        if findings.structure is not None and not is_lost:
            details.append(
                f"{findings.structure.within.together:.0%} of near neighbours within a group share a cluster."
            )
        if origin.model is not None and (count := origin.model._count) is not None and not count.is_clear:
            flags.append(Flag("no-clear-clusters", str(count)))
        if origin.model is not None and origin.bound is not None:
            details.append(
                f"The bound {origin.bound} on {listing(origin.model.groups_)} is met, as verified by counting."
            )
        elif sensitive and origin.model is not None:
            details.append("No balance was enforced. To guarantee one, pass --max-gap 0.02 or --min-ratio 0.8.")
        if sensitive:
            details.append(_NOT_IN_LAW)

        names = listing([each.name for each in measurable])
        if not measurable:
            return cls("There are no groups to compare, so leakage was not measured.", details, flags, False)
        if sensitive:
            measurable += filter(None, [findings.intersections])
        if failed := listing([e.name for e in measurable if (_is_unbalanced(e) if sensitive else _leaks(e.clusters))]):
            headline = f"The segments differ in {failed}." if sensitive else f"The clusters still follow {failed}."
            return cls(headline, details, flags, False)
        if sensitive:
            gap = max(each.shares.max_gap for each in findings.confounders)
            headline = f"No segment strays more than {_points(gap)} from the overall mix of {names}"
            if gap > _NOTABLE_GAP:
                headline += ", which is within chance for so few rows"
        else:
            headline = f"The clusters tell little or nothing about {names}"
        return cls(headline + (", but real structure may be lost." if is_lost else "."), details, flags, not is_lost)


def _leaks(reading: Reading) -> bool:
    return reading.p_value < _SIGNIFICANT and reading.leakage > _NOTABLE_LEAKAGE


def _is_unbalanced(evidence: Evidence) -> bool:
    is_wide = evidence.shares.max_gap > _NOTABLE_GAP or evidence.shares.min_ratio_of_listed < _FOUR_FIFTHS - 1e-9
    return is_wide and evidence.clusters.p_value < _SIGNIFICANT


def _points(gap: float) -> str:
    return f"{100 * gap:.1f} percentage points"


def _share(cell: Cell) -> str:
    return f"{cell.group!r} is {cell.share:.1%} of cluster {cell.cluster}, against {cell.overall:.1%} of all rows"


def _imbalance(evidence: Evidence) -> str:
    shares = evidence.shares
    worst = shares.widest if shares.max_gap > _NOTABLE_GAP else shares.scarcest
    return f"The segments do not mirror {evidence.name!r}: {_share(worst)}."


def _described(evidence: Evidence, sensitive: bool) -> str:
    ours, kmeans = evidence.clusters, evidence.kmeans
    chance = "more than" if ours.p_value < _SIGNIFICANT else "within"
    chance = f"{chance} what chance would give (p = {ours.p_value:.3f})"
    if sensitive:
        before = "" if kmeans is None else f" Plain k-means leaves {_points(kmeans.max_gap)}."
        gap = f"The largest gap in {evidence.name!r} is {_points(ours.max_gap)}: {_share(evidence.shares.widest)}."
        return f"{gap}{before} Over all segments, the differences are {chance}."
    before = "" if kmeans is None else f" Plain k-means leaks {kmeans.leakage:.2f}."
    return f"On a scale from 0 to 1, the leakage of {evidence.name!r} is {ours.leakage:.2f}, {chance}.{before}"


def _flags(evidence: Evidence, sensitive: bool) -> Iterator[Flag]:
    name, shares = repr(evidence.name), evidence.shares
    if shares.widest.overall == 1:
        yield Flag("one-group", f"{name} has only one group among these rows, so it says nothing about the clusters.")
        return
    if sensitive and _is_unbalanced(evidence):
        yield Flag("unbalanced", _imbalance(evidence))
    if not sensitive and _leaks(evidence.clusters):
        caveat = "" if shares.lonely else f" {_CANNOT_TELL}"
        yield Flag("confounded", f"The clusters are confounded with {name}: {_share(shares.widest)}.{caveat}")
    if shares.lonely:
        homes = "; ".join(f"cluster {c.cluster} is {c.share:.0%} {c.group!r}" for c in shares.lonely[:5])
        more = f"; and {len(shares.lonely) - 5:,} more" if len(shares.lonely) > 5 else ""
        yield Flag("lonely-cluster", f"Some clusters live in one group of {name}: {homes}{more}. {_CANNOT_TELL}")
    if evidence.embedding and evidence.embedding.best_probe > _NOTABLE_PROBE:
        yield Flag(
            "recoverable",
            f"{name} can be recovered from the embedding (a probe scores {evidence.embedding.best_probe:.2f} out of "
            "1), so do not treat the embedding as free of it.",
        )
    if features := listing([each.feature for each in evidence.stand_ins], 5):
        yield Flag(
            "stand-in",
            f"These features stand in for {name}, which explains over half of their variance: {features}.",
        )
    if (
        evidence.unassigned
        and evidence.unassigned.p_value < _SIGNIFICANT
        and evidence.unassigned.max_gap > _NOTABLE_GAP
    ):
        gap = _points(evidence.unassigned.max_gap)
        yield Flag("uneven-noise", f"Being left without a cluster depends on {name}, with a gap of {gap}.")
    if shares.small_groups:
        small = listing(shares.small_groups, 5)
        yield Flag("small-groups", f"Groups of {name} with under {SMALL_GROUP} rows give rough shares: {small}.")
    if unknown := int(shares.unknown.sum()):
        yield Flag("unknown-values", f"{name} is unknown in {counted(unknown, 'row')}, which no share counts.")


def _flags_of_rows(findings: Findings) -> Iterator[Flag]:
    if (structure := findings.structure) is not None and (lost := structure.lost) is not None:
        pairs = "neighbours within one group" if lost is structure.within else "each other's match in different groups"
        yield Flag(
            "lost-structure",
            f"Rows that are {pairs} were split up: structure kept is {lost.kept:.2f}, where a simple correction keeps "
            f"{lost.reference:.2f}. Real differences may have been erased.",
        )
    if shaky := [p.cluster for p in findings.profiles if p.stability is not None and p.stability < _LEAST_STABLE]:
        yield Flag("unstable", f"These clusters often do not come back in a refit: {listing(shaky)}.")
    if findings.unassigned:
        rows = counted(findings.unassigned, "row")
        yield Flag("noise", f"The figures leave out {rows} of {findings.rows:,} with no cluster (-1 or no label).")
