"""The network that learns the chosen clusters, and the corrected rows, from the features alone."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unconfound.algorithms.groupings import Groupings
from unconfound.deep import images
from unconfound.deep.assignments import information
from unconfound.deep.batches import Batches, Rows, draw
from unconfound.deep.clustering import ClusteringNetwork
from unconfound.deep.export import exported
from unconfound.deep.layers import Linear
from unconfound.deep.trainer import Terms
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.model.heads import Head, Logits
from unconfound.model.network import Network


class Student(ClusteringNetwork):
    def __init__(self, shape: list[int], code: int, n_clusters: int, recipe: AutoRecipe) -> None:
        super().__init__()
        self.sizes = [code, n_clusters]
        self.body = images.encoder(shape, recipe.hidden, code + n_clusters)
        # Most of a correction is linear.
        self.shortcut = Linear(shape[0], code + n_clusters, bias=False) if len(shape) == 1 else None

    def place(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.body(inputs) if self.shortcut is None else self.body(inputs) + self.shortcut(inputs)
        embedding, logits = outputs.split(self.sizes, 1)
        return embedding, logits

    def export(self) -> tuple[Network, Head]:
        return exported(self.body, self.shortcut), Logits(self.sizes[0])


class TrainingSet:
    """`shifts` is what the confounder adds to each input. The student sees rows with other rows' shifts too.

    It learns each row's `shares` of the vote, so that its probabilities are low where the candidates disagreed.
    """

    def __init__(
        self,
        data: Batches,
        shifts: np.ndarray | None,
        shares: np.ndarray,
        embedding: np.ndarray,
        groupings: Groupings | None,
    ) -> None:
        device, self.data = data.generator.device, data
        self.shifts, self.embedding = None if shifts is None else Rows(shifts, device), Rows(embedding, device)
        self.shares = Rows(shares, device)
        labels = shares.argmax(1)
        self.weights = Rows(np.bincount(labels)[labels] ** -0.5, device)  # so that a rare cluster is learned too
        self.cells = [] if groupings is None else [torch.as_tensor(each, device=device) for each in groupings.cells]
        self.kept_strata = None if groupings is None else torch.as_tensor(groupings.kept_strata, device=device)

    def terms(self, student: Student, rows: Tensor) -> Terms:
        inputs = self.data.augmented(rows)
        if self.shifts is not None:
            donors = draw(self.data.n_rows, len(rows), self.data.generator)
            inputs = inputs + self.shifts[donors] - self.shifts[rows]
        embedding, logits = student.place(inputs)
        errors, weights = functional.cross_entropy(logits, self.shares[rows], reduction="none"), self.weights[rows]
        terms = {
            "labels": errors @ weights / weights.sum(),
            "embedding": functional.mse_loss(embedding, self.embedding[rows]),
        }
        if self.kept_strata is not None:
            assignment = logits.softmax(1)
            allowed = information(assignment, self.kept_strata[rows])
            terms["dependence"] = torch.stack(
                [information(assignment, each[rows]) - allowed for each in self.cells]
            ).sum()
        return terms
