"""How the clusters of a fit follow from those of the earlier model that it started from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_MOST = 0.5  # of a cluster's rows
_NOTABLE_CHANGE = 1.1  # the ratio of a cluster's two shares…
_STANDARD_ERRORS = 3.0  # …if their difference is also beyond chance
VANISHED = 0.1  # of a cluster's earlier share


@dataclass(frozen=True)
class ClusterChanges:
    names: list[str]  # of the earlier clusters
    shares: np.ndarray  # of the earlier model's own rows
    overlap: np.ndarray  # shares of the new rows: their cluster by the earlier model, or last, novel to it × their own
    n_rows: float  # half the harmonic mean of the two fits' effective rows, which sets the error of a difference

    def table(self, names: list[str]) -> pd.DataFrame:
        """A row for each cluster, and then for each earlier one that is gone."""
        rows: list[tuple] = [self._row(cluster, name) for cluster, name in enumerate(names)]
        for earlier in np.flatnonzero(self.overlap[:-1].sum(1) < VANISHED * self.shares):
            rows.append((None, self.names[earlier], "gone", [int(earlier)], self.shares[earlier], 0.0))
        table = pd.DataFrame(rows, columns=["cluster", "name", "change", "earlier", "share_before", "share_now"])
        return table.astype({"cluster": "Int64"})

    def heirs(self) -> dict[int, int]:
        """For each cluster that goes on from a single earlier one, that one."""
        sources = self.overlap.argmax(0)
        return {
            cluster: int(source)
            for cluster, source in enumerate(sources)
            if source < len(self.names) and self.overlap[source].argmax() == cluster
        }

    def _row(self, cluster: int, name: str) -> tuple[int, str, str, list[int], float, float]:
        now = float(self.overlap[:, cluster].sum())
        source = int(self.overlap[:, cluster].argmax())
        if source == len(self.names) or not now:
            return cluster, name, "new", [], 0.0, now
        known = self.overlap[:-1]
        is_present = known.sum(1) >= VANISHED * self.shares
        parents = np.flatnonzero(is_present & (known[:, cluster] > _MOST * known.sum(1))).tolist()
        if len(parents) > 1:
            return cluster, name, "merged", parents, float(self.shares[parents].sum()), now
        before = float(self.shares[source])
        if (self.overlap.argmax(0) == source).sum() > 1:
            return cluster, name, "split", [source], before, now
        is_notable = max(now, before) > _NOTABLE_CHANGE * min(now, before)
        is_notable &= abs(now - before) > _STANDARD_ERRORS * np.sqrt(before * (1 - before) / self.n_rows)
        return cluster, name, ("grew" if now > before else "shrank") if is_notable else "stable", [source], before, now


def in_words(table: pd.DataFrame) -> list[str]:
    lines = []
    for row in table.itertuples():
        earlier = ", ".join(map(str, row.earlier))
        change = {
            "new": f"is new, with {row.share_now:.1%}",
            "gone": f"is gone; it had {row.share_before:.1%}",
            "merged": f"is the earlier {earlier} merged, with {row.share_now:.1%}",
            "split": f"is a part of the earlier {earlier}, which split, with {row.share_now:.1%}",
            "stable": f"is stable at {row.share_now:.1%}",
        }.get(row.change, f"{row.change} from {row.share_before:.1%} to {row.share_now:.1%}")
        lines.append(f"{f'Earlier {earlier}' if row.change == 'gone' else row.cluster} ({row.name}) {change}")
    return lines
