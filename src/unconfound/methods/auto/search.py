"""Every correction with every clustering, and their vote at any number of clusters."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from unconfound.algorithms import cells as on_cells
from unconfound.algorithms import graphs, score, voting
from unconfound.algorithms.dendrograms import cut, graph_linkage, ward_linkage
from unconfound.algorithms.microclusters import lloyd, means_of, renumbered
from unconfound.methods.auto.candidates import KMEANS_STEPS, Candidate, CellSpace, agreed_graph, cells_of, kmeans
from unconfound.methods.auto.spaces import Source, Space, spaces
from unconfound.methods.auto.vote import Vote
from unconfound.system.threads import at_once

_WEIGHTS = {"information": 0.5, "cohesion": 1.0, "likelihood": 1.0, "consensus": 0.5}
# The final vote has more candidates, and weighs the variance that each explains. The logarithm of that is added too,
# unstandardised, so that it decides where some explain far more than others, as when the graph shows no structure.
_WEIGHT_OF_COMPACTNESS = 0.4
_LEAD_FOR_COMPACTNESS = 4.0
_ISLANDS = 0.05  # of edges that leave a candidate's clusters. Under it that lead fades, as islands may have any shape.
_WEIGHT_OF_KNOWN_LABELS = 5.0  # more than all the others together
_FEWEST_DISTINCT = 0.5  # of the rows
_CELLS_A_CLUSTER = 3  # at least, where many clusters are asked for
_COMPONENTS_FOR_LIKELIHOOD = 30
_ROWS_A_COMPONENT = 6


@dataclass(frozen=True)
class Search:
    """All that the votes share. None of it depends on the number of clusters, unless that is in the hundreds."""

    source: Source
    spaces: list[Space]
    graph: sparse.csr_array  # on which the spaces agree
    cells: np.ndarray  # of the rows
    cell_spaces: list[CellSpace]

    @classmethod
    def of(cls, source: Source, fewest_clusters: int) -> "Search":
        found = spaces(source)
        graph = agreed_graph(found)
        cells = cells_of(found[0], graph, source.kinds, max(source.recipe.cells, _CELLS_A_CLUSTER * fewest_clusters))
        return cls(source, found, graph, cells, at_once(partial(CellSpace.of, space, cells) for space in found))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.cells).astype(np.float64)

    @cached_property
    def links(self) -> sparse.csr_array:
        return sparse.csr_array(graphs.links(self.graph, self.cells))

    @property
    def has_repeats(self) -> bool:
        """Whether most rows are copies, as are answers to a few questions. The graph is then only islands."""
        return self.source.kinds.max() + 1 < _FEWEST_DISTINCT * len(self.cells)

    def vote(self, n_clusters: int, *, is_final: bool = True) -> Vote:
        """Let the candidates with so many clusters vote. All are judged on the same graphs and rows."""
        candidates = self.candidates(n_clusters, is_final=is_final)
        labelings = [renumbered(each.labels) for each in candidates]
        figures = {
            "information": [score.edge_information(graphs.links(self._shared_links, each)) for each in labelings],
            "cohesion": [score.cohesion(graphs.links(self.links, each)).sum() / n_clusters for each in labelings],
            "likelihood": [self._likelihood(on_cells.memberships(each)) for each in labelings],
        }
        weights = dict(_WEIGHTS)
        leads = np.zeros(len(labelings))
        if is_final:
            figures["compactness"] = [self.explained(each) for each in labelings]
            weights["compactness"] = _WEIGHT_OF_COMPACTNESS
            doubt = min(1, (1 - max(figures["cohesion"])) / _ISLANDS)
            leads = doubt * _LEAD_FOR_COMPACTNESS * np.log(np.array(figures["compactness"]) + 1e-3)
        if (known := self.source.covariates.known) is not None:
            rows = np.flatnonzero(known.codes >= 0)
            of_rows = [known.codes[rows], *(each[self.cells[rows]] for each in labelings)]
            figures["known"] = voting.agreements(of_rows, np.ones(len(rows)))[0, 1:].tolist()
            weights["known"] = _WEIGHT_OF_KNOWN_LABELS
        return Vote.of(candidates, figures, weights, self.sizes, n_clusters, leads)

    def explained(self, labels: np.ndarray) -> float:
        """The share of the cells' variance that lies between their clusters, once the groups' means are out."""
        points = self._centred
        between = np.bincount(labels, self.sizes) @ (means_of(points, labels, self.sizes) ** 2).sum(1)
        return float(between / max(self.sizes @ (points**2).sum(1), 1e-12))

    def candidates(self, n_clusters: int, *, is_final: bool) -> list[Candidate]:
        lumps = lloyd(self.shifted, cut(self._lumps, n_clusters), KMEANS_STEPS, self.sizes)
        found = [Candidate("one shift a group with k-means", lumps)]
        if is_final:
            found.append(Candidate("group means with k-means", kmeans(self._centred, n_clusters, self.sizes)))
        if self.has_repeats:
            return found
        shared = on_cells.smoothed(self.links, cut(self._communities, n_clusters))
        found += [each for space in self.cell_spaces for each in space.candidates(n_clusters, is_final=is_final)]
        return [*found, Candidate("the communities that all spaces share", shared)]

    @cached_property
    def _shared_links(self) -> sparse.csr_array:
        return sparse.csr_array(graphs.links(graphs.shared_neighbour_graph(self.spaces[0].neighbours), self.cells))

    @cached_property
    def _communities(self) -> np.ndarray:
        return graph_linkage(self.links.toarray(), self.cell_spaces[0].moments.means)

    @cached_property
    def shifted(self) -> np.ndarray:
        """The cells' means with only the additive effects out."""
        return means_of(self.source.shifted, self.cells)

    @cached_property
    def _lumps(self) -> np.ndarray:
        return ward_linkage(self.shifted, self.sizes)

    @cached_property
    def _centred(self) -> np.ndarray:
        return means_of(self.source.centred, self.cells)

    @cached_property
    def _likelihood(self) -> score.Likelihood:
        source = self.source
        width = int(np.clip(len(self.cells) // _ROWS_A_COMPONENT, 1, _COMPONENTS_FOR_LIKELIHOOD))
        design = source.groupings.design()
        if design.shape[1] and source.share == 1 and source.covariates.kept is None:
            return score.Likelihood.of(source.rows[:, :width], self.cells, design, source.groupings.groups[0])
        # Clusters may then follow what the groups explain, so they answer for the shifted rows.
        return score.Likelihood.of(source.shifted[:, :width], self.cells, design[:, :0], np.zeros_like(self.cells))
