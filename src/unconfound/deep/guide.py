"""What linear algebra can tell a network before it trains: the confounder's additive effects, and neighbours."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unconfound.algorithms.effects import additive_fit, rows_for_effects, shrinkage
from unconfound.algorithms.neighbours import PEERS_A_CLUSTER, Peers, nearest_peers
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import typical_size
from unconfound.deep import losses
from unconfound.deep.batches import draw

COMPONENTS = 64  # for a network that takes the raw features
_LOUDEST_EFFECT = 20.0  # the variance that an effect may keep in an encoder's input, in mean residual variances


@dataclass(frozen=True)
class Guide:
    """`scores / unit = residuals + shifts`, and the residuals have a mean square of 1."""

    confounder: Confounder  # with no unknown value left
    unit: float
    effects: np.ndarray  # one row for each column of the centred design
    residuals: np.ndarray
    shifts: np.ndarray
    peers: Peers
    neighbours: np.ndarray | None

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        confounder: Confounder,
        n_clusters: int,
        rng: np.random.Generator,
        *,
        with_effects: bool,
        n_neighbours: int,
    ) -> "Guide":
        size = typical_size(scores)
        scores = scores / size
        confounder = confounder.imputed(scores, rng)
        design = confounder.design()
        effects = np.zeros((design.shape[1], scores.shape[1]))
        if with_effects and confounder.variables:
            rows = confounder.sample(rows_for_effects(design.shape[1], n_clusters), rng)
            effects = additive_fit(scores[rows], design[rows], n_clusters, rng)[0]
        shifts = design @ effects
        shifts -= shifts.mean(0)
        spread = max(typical_size(scores - shifts), 1e-6)
        residuals = (scores - shifts) / spread
        peers = Peers.of(confounder, PEERS_A_CLUSTER * n_clusters)
        neighbours = nearest_peers(residuals, peers, n_neighbours) if n_neighbours else None
        return cls(confounder, size * spread, effects / spread, residuals, shifts / spread, peers, neighbours)

    def for_encoder(self, columns: slice = slice(None)) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The map from scores to an encoder's input, in which no effect drowns the rest; the inputs; their shifts."""
        residuals, shifts = self.residuals[:, columns], self.shifts[:, columns]
        squeeze = shrinkage(shifts, _LOUDEST_EFFECT * max(typical_size(residuals) ** 2, 1e-12))
        squeeze /= typical_size((residuals + shifts) @ squeeze)
        return squeeze / self.unit, (residuals + shifts) @ squeeze, shifts @ squeeze if shifts.any() else None


class NeighbourSampler:
    """Neighbours among peers, on the training device."""

    def __init__(self, guide: Guide, generator: torch.Generator) -> None:
        tensor = partial(torch.as_tensor, device=generator.device)
        self.generator = generator
        self.neighbours = None if guide.neighbours is None else tensor(guide.neighbours)
        self.peers = Peers(tensor(guide.peers.strata), tensor(guide.peers.measurements))

    def of(self, rows: Tensor) -> Tensor:
        """One neighbour of each row at random, or nothing when the recipe wants none."""
        if self.neighbours is None:
            return rows[:0]
        return self.neighbours[rows, draw(self.neighbours.shape[1], len(rows), self.generator)]

    def contrast(self, rows: Tensor, mates: Tensor, codes: Tensor, attraction: float) -> Tensor:
        """`codes` holds those of the rows and then those of their mates."""
        comparable = self.peers.comparable(rows, mates).fill_diagonal_(True)
        return losses.neighbour_contrast(codes[: len(rows)], codes[len(rows) :], comparable, attraction)
