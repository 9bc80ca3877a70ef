"""Anyone can write a checksum, so every size in a model file is held to the arrays that the file really has."""

import math
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from unconfound.encoding import categories
from unconfound.encoding.abundances import Abundances
from unconfound.encoding.antibodies import Antibodies
from unconfound.encoding.categories import Category
from unconfound.encoding.counts import Counts
from unconfound.encoding.cytometry import Cytometry
from unconfound.encoding.gaps import MOST_FACTORS, Filler
from unconfound.encoding.inputs import LARGEST_IMAGE_SIZE
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Plain
from unconfound.encoding.view import ViewEncoding
from unconfound.encoding.views import Encoding
from unconfound.model import network
from unconfound.model.baseline import Baseline
from unconfound.model.changes import ClusterChanges
from unconfound.model.counts import MOST_CLUSTERS
from unconfound.model.fitted import Fitted
from unconfound.model.heads import Landmarks
from unconfound.model.kernels import GroupEffects
from unconfound.model.patches import InputSpace, Patches
from unconfound.model.predictors import Effects
from unconfound.model.reference import Reference
from unconfound.model.region import TrainingRegion
from unconfound.model.revision import Revision
from unconfound.model.tree import MOST_LEVELS, Tree

_MOST_AXES = 64  # as in NumPy
_MOST_CHANNELS = 64
_LARGEST_KERNEL = 5
_MOST_PROTOTYPES = 64
_MOST_LAYERS = 1_000


def require_sound_sizes(fitted: Fitted) -> None:
    centres = fitted.solution.centres
    width = fitted.coverage.width
    _require(1 <= len(centres) <= MOST_CLUSTERS, "the number of clusters")
    _require(fitted.encoding.views, "the encoding")
    _require(fitted.leaves is None or len(fitted.leaves) == len(fitted.labels), "the number of leaves")
    _require(fitted.tallied_sizes is None or len(fitted.sizes) == fitted.n_clusters + 1, "the number of sizes")
    order = fitted.solution.order
    _require(order is None or (order.dtype.kind == "i" and sorted(order) == list(range(len(centres)))), "the numbering")
    records = [
        fitted.encoding,
        fitted.solution,
        fitted.tree,
        fitted.edits,
        fitted.coverage,
        fitted.rule,
    ]
    for part in _parts([*records, fitted.changes, fitted.baseline, fitted.weighted_baseline]):
        _require(_is_sound(part, width), f"a size in {type(part).__name__}")
    if fitted.naming is not None:
        n_nodes = 2 * fitted.tree.n_leaves - 1
        _require(len(fitted.naming.from_traits) == len(fitted.naming.given) == n_nodes, "the number of names")
    _require(fitted.encoding.width == width, "the number of features")
    with np.errstate(all="ignore"):
        embedding, costs = fitted.solution.predictor([np.zeros((1, view.width)) for view in fitted.encoding.views])
    _require((costs.shape[1], embedding.shape[1]) == centres.shape, "the size of the model's output")
    if fitted.rule is not None:
        with np.errstate(all="ignore"):
            offsets = fitted.rule([np.zeros((1, view.width)) for view in fitted.encoding.views])
        _require(offsets.shape == (1, fitted.n_clusters), "the size of the blind rule's output")


def _is_sound(part: Any, width: int) -> bool:
    """`width` is that of the encoded features."""
    match part:
        case Media():
            size = part.image_size or 1
            largest = max(size, (part.encoder and part.encoder.image_size) or 1)
            has_its_pixels = part.encoder is not None or part.width == 3 * size**2
            return 0 < part.width <= width and largest <= LARGEST_IMAGE_SIZE and has_its_pixels
        case Counts():
            n_genes = {len(each) for each in (*(part.other_names or []), part.depth_shares) if each is not None}
            return len(n_genes) <= 1 and (part.variances is None or len(part.variances) == part.width)
        case Abundances():
            is_among_them = part.chosen.dtype.kind == "i" and np.isin(part.chosen, range(len(part.usual))).all()
            return bool(is_among_them) and (part.filler is None or len(part.filler.means) == part.width)
        case Category():
            return part.width <= categories.MOST_VALUES
        case ViewEncoding():
            has_its_shape = 0 < len(part.shape) <= _MOST_AXES and part.width > 0
            keeps_its_width = isinstance(part.encoder, Plain | Antibodies | Cytometry)
            return has_its_shape and (not keeps_its_width or math.prod(part.shape) == part.width)
        case Encoding():
            lengths = ((part.factors, part.width), (part.view_factors, len(part.views)))
            return all(
                factors is None or (len(factors) == length and (factors > 0).all()) for factors, length in lengths
            )
        case Filler():
            return part.loadings.shape[1] <= MOST_FACTORS  # the work grows with its square
        case Tree():
            count = part.n_leaves
            shapes = (len(part.centres), part.merges.shape, part.confusion.shape, len(part.sizes), len(part.clarity))
            has_its_levels = len(part.levels) <= MOST_LEVELS and all(
                1 <= k <= count for k in [*part.levels, part.n_clusters]
            )
            is_a_tree = shapes[1] == (count - 1, 2) and sorted(part.merges[:, 1]) == list(range(1, count))
            return is_a_tree and shapes == (count, (count - 1, 2), (count, count), count, count) and has_its_levels
        case Patches():
            return part.whitening.shape == (part.centres.shape[1],) * 2 and len(part.radii) == len(part.centres) > 0
        case InputSpace():
            return len(part.means) == len(part.weights) == len(part.axes) >= part.axes.shape[1]
        case Reference():
            return len(part.classes) == len(part.sizes) == len(part.prototypes) > part.classes.max() >= 0
        case ClusterChanges():
            return len(part.names) == len(part.shares) == len(part.overlap) - 1 and part.n_rows > 0
        case Baseline():
            return len({len(each) for each in vars(part).values()}) == 1
        case GroupEffects():
            n_groups, n_prototypes = len(part.gains), len(part.prototypes)
            is_small = n_prototypes <= _MOST_PROTOTYPES  # the work grows with their number times the groups'
            return is_small and len(part.shifts) == n_groups and part.log_shares.shape == (n_groups + 1, n_prototypes)
        case Revision():
            n_classes = part.reaches.shape[1]
            is_small = part.axes.shape[1] <= n_classes <= MOST_CLUSTERS
            return is_small and len(part.reaches) == part.tree.n_clusters and bool((part.reaches > 0).any(1).all())
        case Effects():
            return part.span.shape[1] <= len(part.span)
        case Landmarks():
            return 1 <= part.n_clusters <= MOST_CLUSTERS and len(part.sizes) == len(part.places)
        case TrainingRegion():
            return len(part.landmarks) > 0
        case network.Convolution() | network.TransposedConvolution():
            channels = max(*part.kernels.shape[:2], len(part.bias))
            return channels <= _MOST_CHANNELS and max(part.kernels.shape[2:]) <= _LARGEST_KERNEL
        case network.Network():
            doublings = sum(
                isinstance(each, network.PixelShuffle | network.TransposedConvolution) for each in part.layers
            )
            return len(part.layers) <= _MOST_LAYERS and 2**doublings <= 2 * width
    return True


def _parts(value: Any) -> Iterator[Any]:
    if is_dataclass(value):
        yield value
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, list):
        for item in value:
            yield from _parts(item)


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not what unconfound writes")
