"""Every correction with every clustering, and the one that scores best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from sklearn.metrics import adjusted_rand_score

from unconfound.algorithms.corrections import Corrections, Groupings
from unconfound.algorithms.score import quality
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import some_rows
from unconfound.methods.auto import strength as dial
from unconfound.methods.auto.candidates import Candidate, Space, candidates
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.model.choice import Ranking, TradeOff

_JUDGES = 3  # corrections on whose graphs each candidate is scored; on its own alone, it would be flattered
_ROWS_FOR_AGREEMENT = 5_000


@dataclass(frozen=True)
class Search:
    source: Corrections  # of the features that won
    corrected: np.ndarray
    labels: np.ndarray
    ranking: Ranking
    trade_off: TradeOff | None

    @classmethod
    def of(
        cls,
        sources: Mapping[str, np.ndarray],
        confounder: Confounder,
        n_clusters: int,
        strength: float,
        recipe: AutoRecipe,
        rng: np.random.Generator,
    ) -> "Search":
        """`sources` holds features of the same rows, each under the words that begin its candidates' names."""
        found: list[Candidate] = []
        groupings, judges, origins = Groupings.of(confounder), [], {}
        for prefix, rows in sources.items():
            source = Corrections(rows, confounder, groupings, n_clusters, recipe.rounds, rng)
            spaces = []
            for name, fully in islice(source.each(), recipe.corrections if strength else 1):
                title = prefix + (name if strength else "the rows as they are")
                spaces.append(Space.of(title, dial.corrected(rows, fully, strength), n_clusters))
                origins[title] = source, fully
                found += candidates(spaces[-1], recipe.restarts, rng)
            judges += _judges(spaces[:_JUDGES])
        scores = [
            float(np.mean([quality(each.labels, j.graph, j.points, n_clusters, j.n_islands) for j in judges]))
            for each in found
        ]
        best, sample = found[int(np.argmax(scores))], some_rows(len(confounder.codes), _ROWS_FOR_AGREEMENT, rng)
        source, fully = origins[best.space.name]
        return cls(
            source,
            best.space.rows,
            dial.evened(best.labels, best.space.rows, groupings, dial.pressure(strength)),
            _ranking([each.name for each in found], scores, [each.labels[sample] for each in found]),
            dial.trade_off(source.rows, fully, best, groupings, strength, n_clusters, rng)
            if groupings.groups
            else None,
        )


def _judges(spaces: list[Space]) -> list[Space]:
    """The first gives way to the edges that all agree on: their weights are summed and squared."""
    agreed = sum((space.graph for space in spaces[1:]), spaces[0].graph).power(2)
    return [replace(spaces[0], graph=agreed), *spaces[1:]]


def _ranking(names: list[str], scores: list[float], labels: list[np.ndarray]) -> Ranking:
    best: dict[str, int] = {}
    for position in np.argsort(np.negative(scores), kind="stable"):
        best.setdefault(names[position], position)
    ranked = list(best.values())
    agreement = [float(adjusted_rand_score(labels[ranked[0]], labels[each])) for each in ranked]
    return Ranking(list(best), [scores[each] for each in ranked], agreement)
