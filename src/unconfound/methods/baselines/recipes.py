"""The sizes, weights and switches of each baseline."""

from dataclasses import dataclass
from typing import Literal, Self

from unconfound.model.recipe import Amount, BaseRecipe, Count, NetworkRecipe, Recipe, Share, Widths


@dataclass(frozen=True, kw_only=True)
class KMeansRecipe(BaseRecipe):
    max_rows: Count | None = 100_000
    components: Count | None = None  # None keeps every feature, unless they are too many to hold dense
    restarts: Count = 10


@dataclass(frozen=True, kw_only=True)
class RUVRecipe(KMeansRecipe, Recipe):
    """The schedule and sizes are those of the latent variant's autoencoder."""

    hidden: Widths = (256, 256)
    code: Count = 20


@dataclass(frozen=True, kw_only=True)
class ISMRecipe(BaseRecipe):
    max_rows: Count | None = 2_000  # the landmarks: time and memory grow with their square
    components: Count | None = 50
    dimensions: Count | None = None  # of the projection; None is the number of clusters
    novelty: Amount = 2.0  # the paper's λ
    bandwidth: Amount = 0.5  # of the kernel, in median distances
    iterations: Count = 10
    neighbours: Count = 5  # rows of each cluster, behind the landmarks by which a row is labelled


@dataclass(frozen=True, kw_only=True)
class DECRecipe(NetworkRecipe):
    """Every size and weight of DEC and IDEC. `DECRecipe()` is the default, `DECRecipe.paper()` the published one."""

    steps: Count = 1_200
    image_steps: Count = 2_000
    augmentation: Amount = 0.5
    code: Count = 10
    clustering_pace: Amount = 0.25  # the learning rate once there are clusters, as a share of that before
    sharpening_weight: Amount = 0.1  # IDEC's γ

    @classmethod
    def paper(cls) -> Self:
        """The papers' network on the raw features, with as many steps as DEC gives to fine-tuning."""
        return cls(
            steps=100_000,
            learning_rate=1e-3,
            max_rows=None,
            components=None,
            hidden=(500, 500, 2000),
            images="flatten",
            augmentation=0.0,
        )


@dataclass(frozen=True, kw_only=True)
class DFCRecipe(DECRecipe):
    """Every size and weight of DFC. `DFCRecipe.paper()` has the network and schedule of `DECRecipe.paper()`."""

    teacher_share: Amount = 0.5  # further steps, for the groups' own DECs together, as a share of the main ones
    adversary_weight: Amount = 0.1
    structure_weight: Amount = 1.0


@dataclass(frozen=True, kw_only=True)
class PICARecipe(NetworkRecipe):
    images: Literal["auto", "required", "flatten"] = "required"
    code: Count = 128
    overclustering: Count = 7  # the auxiliary head has this many times the clusters
    evenness_weight: Amount = 2.0  # the paper's λ


@dataclass(frozen=True, kw_only=True)
class SPICERecipe(NetworkRecipe):
    steps: Count = 300
    learning_rate: Amount = 1e-2
    augmentation: Amount = 2.5
    images: Literal["auto", "required", "flatten"] = "flatten"
    hidden: Widths = (64,)
    heads: Count = 30
    neighbours: Count = 20
    reliability: Share = 0.9  # the share of a row's neighbours that must agree with its label
    confidence: Share = 0.95  # from which an unlabelled row teaches its noisy copy


@dataclass(frozen=True, kw_only=True)
class ContrastiveRecipe(NetworkRecipe):
    images: Literal["auto", "required", "flatten"] = "required"  # several views will do instead
    code: Count = 128
    row_temperature: Amount = 0.5
    cluster_temperature: Amount = 1.0
