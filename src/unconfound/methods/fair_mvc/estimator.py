from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, is_blank
from unconfound.data.records import require
from unconfound.deep import layers
from unconfound.deep.device import seeded_generator
from unconfound.deep.trainer import train
from unconfound.errors import InputError
from unconfound.estimator.base import Clusterer
from unconfound.methods.fair_mvc.network import REGULARISERS, Encoders, joined, split, view_distances
from unconfound.methods.fair_mvc.objective import Objective
from unconfound.methods.fair_mvc.preparation import Inlet, prepare
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe

_LARGEST_CONTRASTIVE_BATCH = 20_000


@dataclass(eq=False, repr=False, kw_only=True)
class FairMVC(Clusterer):
    """Clusters that several views agree on, and that are pressed to mirror a sensitive attribute.

    Cells may be missing (NaN), and rows may lack whole views. Only `max_gap` and `min_ratio` guarantee a balance.

    `variant` is "contrastive" or "non-contrastive": the regulariser that ties a row's views together.
    """

    variant: str = "contrastive"

    _method = "fair-mvc"
    _recipe_type = FairMVCRecipe
    _variants = tuple(REGULARISERS)
    _takes_gaps = True
    if TYPE_CHECKING:
        recipe_ = FairMVCRecipe()

    def _resolved_recipe(self) -> FairMVCRecipe:
        return FairMVCRecipe.paper(self.variant) if self.recipe == "paper" else FairMVCRecipe._resolve(self.recipe)

    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        recipe, generator, n_rows = self.recipe_, seeded_generator(self.device, rng), views[0].shape[0]
        batch_size = recipe._rows_in_a_batch(n_rows)
        if self.variant == "contrastive" and len(views) > 1 and batch_size > _LARGEST_CONTRASTIVE_BATCH:
            raise InputError(
                f"The contrastive variant compares all pairs of rows in a batch, so it takes at most "
                f"{_LARGEST_CONTRASTIVE_BATCH:,}, not {batch_size:,}. Use the default recipe, a smaller batch_size, "
                "or the non-contrastive variant."
            )
        if not recipe.fairness_weight:
            confounder = Confounder.read(None, (n_rows,))
        self._inlets, data = prepare(views, confounder, self.n_clusters_, recipe, rng)
        objective = Objective(data, self.n_clusters_, self.variant, recipe, generator)
        layers.initialise(objective, generator)
        self.history_ = train(
            objective, objective.phases(), objective.weights, recipe, n_rows, generator, self.progress
        )
        self.cluster_centers_ = objective.centroids.centres.cpu().numpy().astype(np.float64)
        self._encoders = layers.for_prediction(objective.encoders)

    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        present = torch.tensor(np.array([~is_blank(view) for view in views]))[..., None]
        filled = [inlet(view) for inlet, view in zip(self._inlets, views, strict=True)]
        encoders, inputs = layers.near(self._encoders, *filled)
        codes = encoders(inputs).cpu()
        centres = torch.tensor(self.cluster_centers_)
        votes = (-self.recipe_.sharpness * view_distances(codes, centres)).log_softmax(2)
        log_assignment = votes.masked_fill(~present, -torch.inf).logsumexp(0).log_softmax(1)
        expected = split(log_assignment.exp() @ centres, len(views))  # stands in for a view that a row lacks
        return joined(torch.where(present, codes, expected)).numpy(), -log_assignment.numpy()

    def _state(self) -> dict[str, Any]:
        return {"inlets": [asdict(inlet) for inlet in self._inlets], "network": layers.get_arrays(self._encoders)}

    def _restore(self, state: dict[str, Any]) -> None:
        self._inlets = [Inlet.from_state(inlet) for inlet in state["inlets"]]
        require(len(self._inlets) * len(self.recipe_.hidden) < len(state["network"]), "the number of layers")
        widths = [len(i.filler.means) if i.projection is None else i.projection.axes.shape[1] for i in self._inlets]
        self._encoders = layers.set_arrays(lambda: Encoders(widths, self.recipe_), state["network"])
