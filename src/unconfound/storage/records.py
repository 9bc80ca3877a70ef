"""Between the stored schema and the records in memory. Classes are looked up in this fixed table, never by name."""

import json
from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np

from unconfound.algorithms.balance.price import Burden, MeasuredGap, Price
from unconfound.data.dataset import Source
from unconfound.data.variables import Variable
from unconfound.encoding.abundances import Abundances
from unconfound.encoding.antibodies import Antibodies
from unconfound.encoding.categories import Category
from unconfound.encoding.counts import Counts
from unconfound.encoding.cytometry import Cytometry
from unconfound.encoding.gaps import Filler
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers, Plain
from unconfound.encoding.pretrained import Encoder
from unconfound.encoding.projection import Projection
from unconfound.encoding.signals import Signals
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.view import ViewEncoding
from unconfound.encoding.views import Encoding
from unconfound.methods.registry import METHODS
from unconfound.model import choice, decoder, heads, kernels, network, patches, predictors
from unconfound.model.baseline import Baseline
from unconfound.model.blind_rule import BlindRule, Guesser
from unconfound.model.changes import ClusterChanges
from unconfound.model.coverage import Coverage
from unconfound.model.fitted import Fitted, Split, Weighting
from unconfound.model.method import Solution
from unconfound.model.names import Names
from unconfound.model.novelty import Novelty, NoveltyScorer
from unconfound.model.preprocessor import Preprocessor
from unconfound.model.reference import Reference
from unconfound.model.region import TrainingRegion
from unconfound.model.revision import CorrectedComponents, Revision
from unconfound.model.settings import complete_settings, plain_settings
from unconfound.model.tree import Tree
from unconfound.storage import schema

RECORDS: dict[type[schema.Part], type] = {
    schema.Source: Source,
    schema.Plain: Plain,
    schema.Projection: Projection,
    schema.Filler: Filler,
    schema.Numbers: Numbers,
    schema.Category: Category,
    schema.Encoder: Encoder,
    schema.Media: Media,
    schema.Table: TableEncoder,
    schema.Counts: Counts,
    schema.Antibodies: Antibodies,
    schema.Cytometry: Cytometry,
    schema.Abundances: Abundances,
    schema.Signals: Signals,
    schema.View: ViewEncoding,
    schema.Encoding: Encoding,
    schema.Variable: Variable,
    schema.Dense: network.Dense,
    schema.ReLU: network.ReLU,
    schema.BatchNorm: network.BatchNorm,
    schema.Convolution: network.Convolution,
    schema.TransposedConvolution: network.TransposedConvolution,
    schema.PixelShuffle: network.PixelShuffle,
    schema.Unflatten: network.Unflatten,
    schema.Flatten: network.Flatten,
    schema.GroupEffects: kernels.GroupEffects,
    schema.Bumps: kernels.Bumps,
    schema.Network: network.Network,
    schema.Feed: Preprocessor,
    schema.Centroids: heads.Centroids,
    schema.StudentT: heads.StudentT,
    schema.Classifier: heads.Classifier,
    schema.Logits: heads.Logits,
    schema.Landmarks: heads.Landmarks,
    schema.JoinedViews: predictors.JoinedViews,
    schema.ViewInput: predictors.ViewInput,
    schema.VotingViews: predictors.VotingViews,
    schema.Effects: predictors.Effects,
    schema.Residuals: predictors.Residuals,
    schema.Components: decoder.Components,
    schema.Decoder: decoder.Decoder,
    schema.Ranking: choice.Ranking,
    schema.TradeOff: choice.TradeOff,
    schema.Choice: choice.Choice,
    schema.Solution: Solution,
    schema.Region: TrainingRegion,
    schema.Count: choice.CountChoice,
    schema.Price: Price,
    schema.Tree: Tree,
    schema.Split: Split,
    schema.CorrectedComponents: CorrectedComponents,
    schema.Revision: Revision,
    schema.InputSpace: patches.InputSpace,
    schema.Patches: patches.Patches,
    schema.Outliers: patches.Outliers,
    schema.Rarity: NoveltyScorer,
    schema.Novelty: Novelty,
    schema.Atlas: Reference,
    schema.Coverage: Coverage,
    schema.Names: Names,
    schema.Burden: Burden,
    schema.MeasuredGap: MeasuredGap,
    schema.Weighting: Weighting,
    schema.Guesser: Guesser,
    schema.BlindRule: BlindRule,
    schema.Succession: ClusterChanges,
    schema.Baseline: Baseline,
    schema.Model: Fitted,
}
# The fields that have another name in memory.
_RENAMED = {
    "atlas": "reference",
    "balance": "price",
    "blinding": "squeeze",
    "confounders": "variables",
    "feed": "preprocessor",
    "rarity": "scorer",
    "splits": "edits",
    "succession": "changes",
    "usual_level": "usual_staining",
}
_PARTS = {record: part for part, record in RECORDS.items()}


def content_of(fitted: Fitted) -> dict[str, Any]:
    """As JSON values and arrays."""
    plain: dict[str, Any] = {
        "method": fitted.method.name,
        "settings": plain_settings(fitted.method, fitted.settings),
        "recipe": asdict(fitted.recipe),
        "labels": fitted.labels.astype(np.int16),
        "leaves": None if fitted.leaves is None else fitted.leaves.astype(np.int16, copy=False),
    }
    return _stored(replace(fitted, **plain))


def fitted_from(content: dict[str, Any]) -> Fitted:
    stored = msgspec.convert(content, schema.Model, dec_hook=_array_of_rank)
    method = METHODS[stored.method]
    settings = complete_settings(method, stored.settings) | {"checkpoint": None}
    recipe = method.recipe_type(**stored.recipe)
    if json.dumps(settings["recipe"]) == json.dumps(stored.recipe):  # an object, not a name or a few changes
        settings["recipe"] = recipe
    settings["inputs"] = settings["inputs"] and Inputs(**settings["inputs"])
    labels = np.array(stored.labels, np.intp)
    return replace(_built(stored), method=method, settings=settings, recipe=recipe, labels=labels)


def _array_of_rank(kind: Any, value: Any) -> np.ndarray:
    """An array of another rank could broadcast without end."""
    if not isinstance(value, np.ndarray) or value.ndim != kind.RANK:
        raise TypeError(f"Expected an array of rank {kind.RANK}")
    return value.view(kind)


def attribute_names(part: type[schema.Part]) -> dict[str, str]:
    """For each stored field of a part, its name in the record."""
    renamed = _RENAMED | ({"levels": "values"} if part is schema.Category else {})
    return {key: renamed.get(key, key) for key in part.__struct_fields__}


def _stored(value: Any) -> Any:
    if (part := _PARTS.get(type(value))) is not None:
        content = {key: _stored(getattr(value, name)) for key, name in attribute_names(part).items()}
        return {"part": part.__struct_config__.tag, **content}
    return [_stored(item) for item in value] if isinstance(value, list) else value


def _built(value: Any) -> Any:
    if isinstance(value, schema.Part):
        names = attribute_names(type(value))
        return RECORDS[type(value)](**{name: _built(getattr(value, key)) for key, name in names.items()})
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    return [_built(item) for item in value] if isinstance(value, list) else value
