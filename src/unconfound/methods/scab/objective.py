"""SCAB's loss, and the phases in which it is minimised."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unconfound.methods.scab.network import ConditionalAutoencoder
from unconfound.methods.scab.preparation import TrainingRows
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.neighbours import Peers
from unconfound.nn import losses
from unconfound.nn.centroids import MovingCentroids
from unconfound.training.batches import row_reader
from unconfound.training.trainer import Phase, Terms

_ROWS_FOR_KMEANS = 10_000


class Objective:
    centroids: MovingCentroids

    def __init__(
        self,
        network: ConditionalAutoencoder,
        data: TrainingRows,
        n_clusters: int,
        recipe: SCABRecipe,
        generator: torch.Generator,
    ) -> None:
        self.network, self.n_clusters, self.recipe, self.generator = network, n_clusters, recipe, generator
        self.device, self.n_rows = generator.device, data.inputs.shape[0]
        self.inputs = row_reader(data.inputs, self.device)
        self.targets = self.inputs if data.targets is data.inputs else row_reader(data.targets, self.device)
        self.conditions = row_reader(data.design, self.device)
        self.shifts = None if data.shifts is None else row_reader(data.shifts, self.device)
        self.neighbours = None if data.neighbours is None else self._tensor(data.neighbours)
        self.peers = Peers(self._tensor(data.peers.strata), self._tensor(data.peers.measurements))

    def phases(self) -> list[Phase]:
        """Autoencoding alone, then with clusters. Without the clustering module the second phase only runs k-means."""
        first = self.recipe.warm_up if self.recipe.clustering else 1.0
        return [
            Phase(first, lambda rows: self.terms(rows, None)),
            Phase(1 - first, lambda rows: self.terms(rows, self.centroids), self._place_centroids),
        ]

    def weights(self) -> dict[str, float]:
        recipe = self.recipe
        return {
            "reconstruction": 1.0,
            "prior": recipe.prior_weight,
            "pairwise": recipe.pairwise_weight,
            "neighbours": recipe.neighbour_weight,
            "distance": recipe.distance_weight,
            "entropy": recipe.entropy_weight,
            "agreement": recipe.agreement_weight,
        }

    def terms(self, rows: Tensor, centroids: MovingCentroids | None) -> Terms:
        size, recipe = len(rows), self.recipe
        mates = rows[:0] if self.neighbours is None else self.neighbours[rows, self._draw(recipe.neighbours, size)]
        means, log_variances = self.network.encode(self._disguised(torch.cat([rows, mates])))
        (mean, mate_mean), log_variance = means.split([size, len(mates)]), log_variances[:size]
        noise = torch.randn(mean.shape, generator=self.generator, device=self.device)
        code = own_centroid = mean + (log_variance / 2).exp() * noise

        terms = {"prior": losses.prior_divergence(mean, log_variance)}
        if recipe.disentangling:
            terms["pairwise"] = losses.pairwise_divergence(mean, log_variance)
        if len(mates):
            comparable = self.peers.comparable(rows, mates).fill_diagonal_(True)
            terms["neighbours"] = losses.neighbour_contrast(mean, mate_mean, comparable, recipe.attraction)
        if centroids is not None:
            placed = means if recipe.relative_distances else torch.cat([code, mate_mean])
            unit = mean.detach().var(0, correction=0).sum() + 1e-12 if recipe.relative_distances else 1.0
            distances = losses.squared_distances(placed, centroids.centres) / unit
            log_assignment = (-recipe.sharpness * distances).log_softmax(1)
            nearest, labels = distances[:size].min(1)
            terms["distance"] = nearest.mean() / (1 if recipe.relative_distances else recipe.code)
            terms["entropy"] = losses.entropy(log_assignment[:size])
            if len(mates):
                terms["agreement"] = losses.disagreement(log_assignment[:size], log_assignment[size:])
            own_centroid = code + (centroids.centres[labels] - code).detach()  # the gradient passes straight through
            centroids.update(placed[:size], labels)

        rebuilt = self.network.decode(code, own_centroid, self.conditions(rows))
        error = (
            functional.mse_loss if recipe.reconstruction == "squared" else functional.binary_cross_entropy_with_logits
        )
        return {"reconstruction": error(rebuilt, self.targets(rows)), **terms}

    @torch.no_grad()
    def sample_means(self) -> Tensor:
        rows = torch.randperm(self.n_rows, generator=self.generator, device=self.device)[:_ROWS_FOR_KMEANS]
        return torch.cat([self.network.encode(self.inputs(batch))[0] for batch in rows.split(self.recipe.batch_size)])

    def _disguised(self, rows: Tensor) -> Tensor:
        """Each row with the additive effect of a random row's confounder in place of its own."""
        if self.shifts is None:
            return self.inputs(rows)
        return self.inputs(rows) - self.shifts(rows) + self.shifts(self._draw(self.n_rows, len(rows)))

    def _place_centroids(self) -> None:
        recipe = self.recipe
        seed = int(self._draw(2**31 - 1, 1))
        self.centroids = MovingCentroids.from_kmeans(
            self.sample_means(), self.n_clusters, recipe.batch_size, recipe.centroid_decay, seed
        )

    def _draw(self, below: int, count: int) -> Tensor:
        return torch.randint(below, (count,), generator=self.generator, device=self.device)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)
