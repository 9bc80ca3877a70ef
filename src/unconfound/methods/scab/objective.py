"""SCAB's loss, and the phases in which it is minimised."""

import torch
from torch import Tensor
from torch.nn import functional

from unconfound.deep import losses
from unconfound.deep.batches import Rows, draw
from unconfound.deep.centroids import ROWS_FOR_KMEANS, MovingCentroids
from unconfound.deep.guide import NeighbourSampler
from unconfound.deep.images import warped
from unconfound.deep.trainer import Phase, Terms
from unconfound.methods.scab.network import ConditionalAutoencoder
from unconfound.methods.scab.preparation import TrainingRows
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.model.recipe import rows_in_a_batch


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
        self.inputs = Rows(data.inputs, self.device, data.shifts)
        self.targets = self.inputs if data.targets is data.inputs else Rows(data.targets, self.device)
        self.conditions = Rows(data.guide.confounder.design(), self.device)
        self.mates = NeighbourSampler(data.guide, generator)
        self.weights = {
            "reconstruction": 1.0,
            "prior": recipe.prior_weight,
            "pairwise": recipe.pairwise_weight,
            "neighbours": recipe.neighbour_weight,
            "distance": recipe.distance_weight,
            "entropy": recipe.entropy_weight,
            "agreement": recipe.agreement_weight,
        }

    def phases(self) -> list[Phase]:
        """Autoencoding alone, then with clusters. Without the clustering module the second phase only runs k-means."""
        first = self.recipe.warm_up if self.recipe.clustering else 1.0
        is_replayable = all(each.is_on_device for each in (self.inputs, self.targets, self.conditions))
        return [
            Phase(first, lambda rows: self.terms(rows, None), is_replayable=is_replayable),
            Phase(
                1 - first,
                lambda rows: self.terms(rows, self.centroids),
                self._place_centroids,
                carried=lambda: self.centroids.tensors(),
                is_replayable=is_replayable,
            ),
        ]

    def terms(self, rows: Tensor, centroids: MovingCentroids | None) -> Terms:
        size, recipe = len(rows), self.recipe
        mates = self.mates.of(rows)
        both = torch.cat([rows, mates])
        donors = draw(self.n_rows, len(both), self.generator)
        inputs = self.inputs.disguised(both, donors)
        if recipe.convolutions and recipe.augmentation:
            inputs = warped(inputs, self.network.shape, recipe.augmentation, self.generator)
        means, log_variances = self.network.encode(inputs)
        (mean, mate_mean), log_variance = means.split([size, len(mates)]), log_variances[:size]
        noise = torch.randn(mean.shape, generator=self.generator, device=self.device)
        code = own_centroid = mean + (log_variance / 2).exp() * noise

        terms = {"prior": losses.prior_divergence(mean, log_variance)}
        if recipe.disentangling:
            terms["pairwise"] = losses.pairwise_divergence(mean, log_variance)
        if len(mates):
            terms["neighbours"] = self.mates.contrast(rows, mates, means, recipe.attraction)
        if centroids is not None:
            placed = means if recipe.relative_distances else torch.cat([code, mate_mean])
            unit = mean.detach().var(0, correction=0).sum() + 1e-12 if recipe.relative_distances else 1.0
            distances = losses.squared_distances(placed, centroids.centres.clone()) / unit
            log_assignment = (-recipe.sharpness * distances).log_softmax(1)
            nearest, labels = distances[:size].min(1)
            terms["distance"] = nearest.mean() / (1 if recipe.relative_distances else recipe.code)
            terms["entropy"] = losses.entropy(log_assignment[:size])
            if len(mates):
                terms["agreement"] = losses.disagreement(log_assignment[:size], log_assignment[size:])
            own_centroid = code + (centroids.centres[labels] - code).detach()  # the gradient passes straight through
            centroids.update(placed[:size], labels)

        rebuilt = self.network.decode(code, own_centroid, self.conditions[rows])
        error = (
            functional.mse_loss if recipe.reconstruction == "squared" else functional.binary_cross_entropy_with_logits
        )
        return {"reconstruction": error(rebuilt, self.targets[rows]), **terms}

    @torch.no_grad()
    def sample_means(self) -> Tensor:
        rows = torch.randperm(self.n_rows, generator=self.generator, device=self.device)[:ROWS_FOR_KMEANS]
        return torch.cat([self.network.encode(self.inputs[batch])[0] for batch in rows.split(256)])

    def _place_centroids(self) -> None:
        recipe, seed = self.recipe, int(draw(2**31, 1, self.generator))
        self.centroids = MovingCentroids.from_kmeans(
            self.sample_means(), self.n_clusters, rows_in_a_batch(recipe, self.n_rows), recipe.centroid_decay, seed
        )
