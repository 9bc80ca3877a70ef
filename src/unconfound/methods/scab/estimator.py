from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, pieces, side_by_side, squared_distances, typical_size
from unconfound.data.records import sound
from unconfound.deep import layers
from unconfound.deep.clustering import NEEDS_IMAGES
from unconfound.deep.device import seeded_generator
from unconfound.deep.trainer import train
from unconfound.encoding.scaling import column_moments
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError
from unconfound.estimator.base import Clusterer
from unconfound.estimator.intake import as_dataset
from unconfound.methods.scab.network import ConditionalAutoencoder
from unconfound.methods.scab.objective import Objective
from unconfound.methods.scab.preparation import Components, network_inputs, prepare
from unconfound.methods.scab.recipe import SCABRecipe


class SCAB(Clusterer):
    """Clusters in the code of a variational autoencoder whose decoder is told the confounder."""

    _method = "scab"
    _recipe_type = SCABRecipe
    recipe_: SCABRecipe

    def correct(self, X: Any, to: Any = None) -> Any:
        """The rows as the decoder draws them in one group, in the original columns and units.

        `to` is a group's name, a continuous confounder's value, or a dict of them by confounder.
        The rows pass through the code, so they also lose their noise.
        """
        codes, costs = self._placed(self._new_views(X))
        return self._corrected(codes, costs, to, as_dataset(X, self._encoding.source).index)

    def centroid_features(self, to: Any = None) -> Any:
        """Each cluster's centroid as the decoder draws it in one group. `to` is as in `correct`."""
        check_is_fitted(self)
        return self._decode(self.cluster_centers_, self.cluster_centers_, to, None)

    def _objection(self, recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
        return NEEDS_IMAGES if recipe.convolutions and encoding is not None and not encoding.image_shape else None

    def _shape(self, width: int) -> list[int]:
        return (self.recipe_.convolutions and self._encoding.image_shape) or [width]

    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        recipe = self.recipe_
        generator = seeded_generator(self.device, rng)
        features = side_by_side(views)
        if recipe.reconstruction == "cross-entropy" and not 0 <= features.min() <= features.max() <= 1:
            raise InputError(
                f"Cross-entropy needs features from 0 to 1, but these run from {features.min():g} to "
                f"{features.max():g}. Rescale them and pass scale='none', or use reconstruction='squared'."
            )
        if not recipe.disentangling:
            confounder = Confounder.read(None, features.shape)

        is_scaled = recipe.convolutions and recipe.reconstruction == "squared"
        self._pixel_unit = typical_size(column_moments(features)[1]) if is_scaled else 1.0
        features = features / self._pixel_unit if is_scaled else features
        components, data = prepare(features, confounder, self.n_clusters_, recipe, rng)
        network = ConditionalAutoencoder(self._shape(data.inputs.shape[1]), confounder.width, recipe)
        layers.initialise(network, generator)
        objective = Objective(network, data, self.n_clusters_, recipe, generator)
        self.history_ = train(
            network,
            objective.phases(),
            recipe._weights() | {"neighbours": recipe.neighbour_weight},
            recipe,
            objective.n_rows,
            generator,
            self.progress,
        )
        total_variance = objective.sample_means().var(0, correction=0).sum().item()
        self._distance_unit = (total_variance or 1.0) if recipe.relative_distances else 1.0
        self.cluster_centers_ = objective.centroids.centres.cpu().numpy().astype(np.float64)
        self._components, self._network = components, layers.for_prediction(network)

    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        inputs = network_inputs(side_by_side(views), self._components) / self._pixel_unit
        network, rows = layers.near(self._network, inputs)
        codes = network.encode(*rows)[0].cpu().numpy()
        return codes, squared_distances(codes, self.cluster_centers_) * (self.recipe_.sharpness / self._distance_unit)

    def _corrected(self, codes: np.ndarray, costs: np.ndarray, to: Any, index: pd.Index | None = None) -> Any:
        return self._decode(codes, self.cluster_centers_[costs.argmin(1)], to, index)

    def _decode(self, codes: np.ndarray, centroids: np.ndarray, to: Any, index: pd.Index | None) -> Any:
        variables = self._variables if self.recipe_.disentangling else []
        design = Confounder.constant(variables, to, 1).design().toarray()
        # Without the clustering module, the decoder was trained with the code in the centroid's place.
        centroids = centroids if self.recipe_.clustering else codes
        decoded = []
        for run in pieces(len(codes), max(self._encoding.width, design.shape[1])):
            conditions = torch.tensor(design).expand(len(codes[run]), -1)
            outputs = self._network.decode(torch.tensor(codes[run]), torch.tensor(centroids[run]), conditions).numpy()
            if self._components is not None:
                outputs = self._components.features(outputs, design)
            decoded.append(
                expit(outputs) if self.recipe_.reconstruction == "cross-entropy" else outputs * self._pixel_unit
            )
        return self._encoding.invert(np.concatenate(decoded), index)

    def _state(self) -> dict[str, Any]:
        return {
            "distance_unit": self._distance_unit,
            "pixel_unit": self._pixel_unit,
            "components": None if self._components is None else asdict(self._components),
            "network": layers.get_arrays(self._network),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._distance_unit, self._pixel_unit = float(state["distance_unit"]), float(state.get("pixel_unit", 1.0))
        self._components = None if state["components"] is None else sound(Components(**state["components"]))
        n_inputs = self._encoding.width if self._components is None else self._components.to_inputs.shape[1]
        n_conditions = sum(variable.width for variable in self._variables) if self.recipe_.disentangling else 0
        network = partial(ConditionalAutoencoder, self._shape(n_inputs), n_conditions, self.recipe_)
        self._network = layers.set_arrays(network, state["network"])
