"""Fair-MVC's loss, and the phases in which it is minimised."""

from functools import partial
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from unconfound.deep.agreement import symmetric_divergence
from unconfound.deep.batches import Rows, draw
from unconfound.deep.centroids import ROWS_FOR_KMEANS, MovingCentroids
from unconfound.deep.fairness import GroupMix
from unconfound.deep.guide import NeighbourSampler
from unconfound.deep.trainer import Phase, Terms
from unconfound.encoding.gaps import Filler
from unconfound.methods.fair_mvc.network import REGULARISERS, Encoders, joined, mean_over_views, split, view_distances
from unconfound.methods.fair_mvc.preparation import TrainingRows
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
from unconfound.model.recipe import rows_in_a_batch


class Objective(nn.Module):
    """The encoders, with the parts that only training needs."""

    centroids: MovingCentroids

    def __init__(
        self, data: TrainingRows, n_clusters: int, variant: str, recipe: FairMVCRecipe, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.n_clusters, self.recipe, self.generator = n_clusters, recipe, generator
        device, guide, (self.n_views, self.n_rows) = generator.device, data.guide, data.present.shape
        self.encoders = Encoders([view.shape[1] for view in data.inputs], recipe)
        self.regulariser = REGULARISERS[variant](self.n_views, recipe)

        self.inputs = [Rows(view, device, shifts) for view, shifts in zip(data.inputs, data.shifts, strict=True)]
        self.present = torch.as_tensor(data.present, device=device)
        self.anchors = None if data.anchors is None else Rows(data.anchors.points, device)
        self.first_labels = data.anchors.labels if data.anchors is not None and data.trust < 0.5 else None
        self.sensitive = Rows(guide.confounder.design(), device) if guide.confounder.variables else None
        self.mix = GroupMix(recipe.centroid_decay, recipe.skew_limit)
        self.mates = NeighbourSampler(guide, generator)
        self.weights = {
            "neighbours": recipe.neighbour_weight * data.trust,
            "anchor": recipe.anchor_weight * (1 - data.trust),
            "agreement": recipe.agreement_weight,
            "distance": recipe.distance_weight,
            "regulariser": recipe.regulariser_weight,
            "fairness": recipe.fairness_weight,
        }

    def phases(self) -> list[Phase]:
        """The codes alone, then with clusters, then with fairness too."""
        warm_up = self.recipe.warm_up if self.anchors is not None or self.weights["neighbours"] else 0.0
        delay = min(self.recipe.fairness_delay, 1 - warm_up)
        return [
            Phase(warm_up, partial(self.terms, clustering=False, fair=False)),
            Phase(
                delay, partial(self.terms, clustering=True, fair=False), self._place_centroids, carried=self._carried
            ),
            Phase(1 - warm_up - delay, partial(self.terms, clustering=True, fair=True), carried=self._carried),
        ]

    def _carried(self) -> list[Tensor]:
        return [*self.centroids.tensors(), self.mix.sums, self.mix.counts]

    def terms(self, rows: Tensor, *, clustering: bool, fair: bool) -> Terms:
        mates = self.mates.of(rows) if self.weights["neighbours"] else rows[:0]
        both = torch.cat([rows, mates])
        donors = draw(self.n_rows, len(both), self.generator)
        all_codes = self.encoders([view.disguised(both, donors) for view in self.inputs])
        all_present = self.present[:, both]
        codes, present = all_codes[:, : len(rows)], all_present[:, : len(rows)]
        terms = self._cluster_terms(rows, codes, present, fair) if clustering else {}
        if len(mates):
            means = self.recipe.radius * mean_over_views(all_codes, all_present)
            terms["neighbours"] = self.mates.contrast(rows, mates, means, self.recipe.attraction)
        if self.anchors is not None:
            terms["anchor"] = mean_over_views((codes - self.anchors[rows]).square(), present).sum(1).mean()
        return terms

    def _cluster_terms(self, rows: Tensor, codes: Tensor, present: Tensor, fair: bool) -> Terms:
        distances, terms = view_distances(codes, self.centroids.centres.clone()), {}
        logits = -self.recipe.sharpness * distances
        if fair and self.sensitive is not None:
            # Fairness is judged on the blind assignment, which is the one that prediction uses.
            sensitive, blind = self.sensitive[rows], mean_over_views(logits.softmax(2), present)
            self.mix.update(blind, sensitive)
            terms["fairness"] = self.mix.loss(blind, sensitive)
            logits = logits + self.recipe.fairness_weight * self.mix.gain(sensitive)
        log_assignments = logits.log_softmax(2)
        assignments = log_assignments.detach().exp()
        certainty, labels = mean_over_views(assignments, present).max(1)
        own = assignments.argmax(2) if self.recipe.own_centroid == "view" else labels.expand(self.n_views, -1)
        terms["distance"] = mean_over_views(distances.gather(2, own[..., None]), present).mean()
        if self.n_views > 1:
            terms["agreement"] = symmetric_divergence(log_assignments, present).mean()
            terms["regulariser"] = self._regulariser(codes, joined(assignments * present[..., None]), present)
        # A view that a row lacks stands at its centroid, and so does not move it.
        members = torch.where(present[..., None], codes, split(self.centroids.centres[labels], self.n_views))
        self.centroids.update(joined(members), labels, certainty)
        return terms

    def _regulariser(self, codes: Tensor, assignments: Tensor, present: Tensor) -> Tensor:
        """For each row, the mean over the pairs of views that it has."""
        pairs, n_views = list(combinations(range(self.n_views), 2)), present.sum(0)
        shares = len(pairs) / (n_views * (n_views - 1) / 2).clamp_min(1)
        if self.recipe.view_pairs == "one":
            pairs = [pairs[int(draw(len(pairs), 1, self.generator))]]
        means = []
        for pair in pairs:
            usable = present[pair[0]] & present[pair[1]]
            means.append((self.regulariser(codes, pair, assignments, usable) * usable * shares).mean())
        return torch.stack(means).mean()

    @torch.no_grad()
    def _place_centroids(self) -> None:
        """One k-means on all views side by side, so that a cluster has the same number in each."""
        rows = torch.randperm(self.n_rows, generator=self.generator, device=self.generator.device)[:ROWS_FOR_KMEANS]
        self.encoders.train()  # batch norm has no running statistics yet, when there was no warm-up
        batches = rows.tensor_split(-(-len(rows) // 1024))
        codes = torch.cat([self.encoders([view[batch] for view in self.inputs]) for batch in batches], 1)
        codes = joined(codes.masked_fill(~self.present[:, rows, None], torch.nan))
        seed = int(draw(2**31, 1, self.generator))
        if codes.isnan().any():
            gappy = codes.cpu().numpy()
            codes = codes.new_tensor(Filler.fit(gappy, np.random.default_rng(seed))(gappy))
        start = None if self.first_labels is None else self.first_labels[rows.cpu().numpy()]
        self.centroids = MovingCentroids.from_kmeans(
            codes, self.n_clusters, rows_in_a_batch(self.recipe, self.n_rows), self.recipe.centroid_decay, seed, start
        )
