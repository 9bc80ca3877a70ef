from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from unconfound.confounder import Confounder
from unconfound.encoding.inputs import Inputs
from unconfound.errors import InputError
from unconfound.matrices import Matrix, pieces, side_by_side, squared_distances
from unconfound.methods.base import Clusterer
from unconfound.methods.intake import as_dataset
from unconfound.methods.scab.network import ConditionalAutoencoder
from unconfound.methods.scab.objective import Objective
from unconfound.methods.scab.preparation import Components, network_inputs, prepare
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.nn import layers
from unconfound.training.device import seeded_generator
from unconfound.training.trainer import Progress, train


class SCAB(Clusterer):
    """Clusters in the code of a variational autoencoder whose decoder is told the confounder.

    Parameters
    ----------
    n_clusters : int, "auto" or a range such as "2-12"
    recipe : "default", "paper" or SCABRecipe
    max_gap, min_ratio : float
        Guarantee that each group's share of each cluster is within `max_gap` of its overall share, and at least
        `min_ratio` times it. `labels_` is then rebalanced using the confounder.
    intersections : bool
        With several confounders, also bound the combinations of their groups.
    scale : "auto", "columns" or "none"
        "columns" standardises each column. "auto" leaves arrays as they are, and standardises a DataFrame
        unless its columns seem to share a unit.
    inputs : Inputs
        How text, images, dates, counts and signals are encoded, where the defaults will not do.
    continuous, categorical : lists of names, or of the confounders' positions
        Confounders or feature columns to read as measurements, or as groups, whatever their type.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to train. Prediction runs on the CPU.
    random_state : int, RandomState, Generator or None
    progress : callable
        Called with the number of steps done and their total.

    Attributes
    ----------
    labels_ : each training row's cluster
    n_clusters_ : the number of clusters, as given or chosen
    cluster_centers_ : the centroids, in the space of `transform`
    balance_ : what the bound cost, or None without one
    groups_ : for each confounder, the names of its groups, or None if it was read as continuous
    inputs_ : how each column, or each view that is no table, was read
    scale_ : the scaling that was used
    recipe_ : the SCABRecipe that was used
    history_ : the mean of each term of the loss, at about 100 points of the training
    """

    _method = "scab"
    _recipe_type = SCABRecipe
    recipe_: SCABRecipe

    def __init__(
        self,
        n_clusters: int | str | range = 8,
        *,
        recipe: str | SCABRecipe = "default",
        max_gap: float | None = None,
        min_ratio: float | None = None,
        intersections: bool = False,
        scale: str = "auto",
        inputs: Inputs | None = None,
        continuous: Collection[str | int] | None = None,
        categorical: Collection[str | int] | None = None,
        device: str = "auto",
        random_state: Any = None,
        progress: Progress | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.recipe = recipe
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.intersections = intersections
        self.scale = scale
        self.inputs = inputs
        self.continuous = continuous
        self.categorical = categorical
        self.device = device
        self.random_state = random_state
        self.progress = progress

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

        components, data = prepare(features, confounder, self.n_clusters_, recipe, rng)
        network = ConditionalAutoencoder(data.inputs.shape[1], confounder.width, recipe)
        layers.initialise(network, generator)
        objective = Objective(network, data, self.n_clusters_, recipe, generator)
        self.history_ = train(
            network, objective.phases(), objective.weights(), recipe, objective.n_rows, generator, self.progress
        )
        total_variance = objective.sample_means().var(0, correction=0).sum().item()
        self._distance_unit = (total_variance or 1.0) if recipe.relative_distances else 1.0
        self.cluster_centers_ = objective.centroids.centres.cpu().numpy().astype(np.float64)
        self._components, self._network = components, layers.for_prediction(network)

    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        inputs = network_inputs(side_by_side(views), self._components)
        codes = self._network.encode(torch.from_numpy(inputs))[0].numpy()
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
            decoded.append(expit(outputs) if self.recipe_.reconstruction == "cross-entropy" else outputs)
        return self._encoding.invert(np.concatenate(decoded), index)

    def _state(self) -> dict[str, Any]:
        return {
            "distance_unit": self._distance_unit,
            "components": None if self._components is None else asdict(self._components),
            "network": layers.get_arrays(self._network),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._distance_unit = state["distance_unit"]
        self._components = None if state["components"] is None else Components(**state["components"])
        n_inputs = self._encoding.width if self._components is None else self._components.to_inputs.shape[1]
        n_conditions = sum(variable.width for variable in self._variables) if self.recipe_.disentangling else 0
        network = ConditionalAutoencoder(n_inputs, n_conditions, self.recipe_)
        self._network = layers.set_arrays(network, state["network"])
