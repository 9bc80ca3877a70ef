"""The data of the page's explorer: each level's clusters, the map's points, and the markers. explorer.js draws it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from unconfound.algorithms.contrasts import contrasts
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import chunks, dense
from unconfound.data.sample_weights import counted_by
from unconfound.encoding.readable import Readable
from unconfound.errors import counted
from unconfound.evaluation import profiles
from unconfound.evaluation.assessment import Assessment
from unconfound.evaluation.clustering import Sample
from unconfound.evaluation.description import best_traits, strata_of
from unconfound.evaluation.shares import natural_order
from unconfound.model.levels import level_labels, level_summary
from unconfound.report.colours import Palette, cluster_colour, shape
from unconfound.report.maps import Maps, on_the_unit_square
from unconfound.report.pictures import picture_addresses
from unconfound.report.wording import measure, short

# With these limits the explorer's data stays within about 3 MB.
_MOST_CONFOUNDERS = 3
_MOST_GROUPS = 40  # of a confounder, with a colour of their own
_MOST_TYPICAL, _MOST_PICTURES = 2_400, 800  # over all levels, though every cluster has one
_MOST_DOTTED = 40  # clusters in the dot plot
_MOST_DOTS = 36  # features in it
_DOTS_A_CLUSTER = 4
_MOST_MARKERS = 200  # that can colour the map
_TESTS_A_LEVEL = 100_000  # at the other levels, which are described from the sample
_SHADES = 99

Marker = tuple[int, int]  # a feature's block and position


@dataclass(frozen=True)
class _Level:
    labels: np.ndarray  # of the sample, as positions in `ids`
    ids: list[str]
    sizes: np.ndarray
    masses: np.ndarray  # by weight
    mixes: list[np.ndarray]  # for each confounder, the mass in each cluster × group
    traits: pd.DataFrame
    confidence: np.ndarray | None  # of the sample
    figures: dict[str, float] = field(default_factory=dict)
    count: int = 0  # of the model's clusters, empty ones included
    parents: list[int] | None = None


@dataclass(frozen=True)
class Groups:
    """A confounder as a page shows it: its largest groups, then all the others as one, then the unknown."""

    name: str
    keys: list[dict[str, str]]  # each one's name, colour and shape
    codes: np.ndarray  # each row's position among them

    @classmethod
    def of(cls, name: str, column: pd.Categorical, palette: Palette) -> "Groups":
        sizes = np.bincount(column.codes[column.codes >= 0], minlength=len(column.categories))
        present = np.array([each for each in natural_order(list(column.categories)) if sizes[each]], int)
        listed = present[np.sort(np.argsort(-sizes[present], kind="stable")[:_MOST_GROUPS])]
        names = [short(group) for group in column.categories[listed]]
        if len(present) > len(listed):
            names.append(counted(len(present) - len(listed), "smaller group"))
        positions = np.full(len(sizes) + 1, len(listed), np.int8)
        positions[listed] = range(len(listed))
        positions[-1] = len(names)
        keys = [
            {"name": group, "colour": colour, "shape": shape(position)}
            for position, (group, colour) in enumerate(zip(names, palette.for_groups(len(names)), strict=True))
        ]
        return cls(short(name), keys, positions[column.codes])

    def data(self, drawn: np.ndarray) -> dict[str, Any]:
        return {"name": self.name, "keys": self.keys, "codes": self.codes[drawn].tolist()}


def explorer_data(assessment: Assessment, maps: Maps) -> dict[str, Any]:
    """Gather what explorer.js draws."""
    sample = maps.sample
    clustering = assessment.clustering
    palette = Palette(len(clustering.names) if (model := assessment.origin.model) is None else model.n_clusters)
    groups = [Groups.of(*each, palette) for each in list(clustering.groups.items())[:_MOST_CONFOUNDERS]]
    strata = strata_of(clustering.confounder[sample.rows])
    levels = _levels(assessment, sample, groups)
    own = next(number for number, level in enumerate(levels) if level.traits is sample.traits)
    most = _MOST_TYPICAL if sample.readable.picture is None else _MOST_PICTURES
    n_typical = max(1, most // sum(len(level.ids) for level in levels))
    markers = dict.fromkeys(marker for level in (levels[own], *levels) for marker in _dotted(level)[1])
    spaces = {"features": maps.features, "embedding": maps.embedding}
    return {
        "own": own,
        "isWeighted": clustering.weights is not None,
        "groups": [each.data(sample.rows[maps.rows]) for each in groups],
        "levels": [
            _level_data(level, looks, maps, strata, n_typical)
            for level, looks in zip(levels, _looks(levels, own, palette), strict=True)
        ],
        "places": {name: on_the_unit_square(plane) for name, plane in spaces.items() if plane is not None},
        "markers": [_marker_data(sample, marker, maps.rows) for marker in list(markers)[:_MOST_MARKERS]],
    }


def _looks(levels: list[_Level], own: int, palette: Palette) -> list[list[dict[str, Any]]]:
    """Give each cluster a key, a colour and a shape, which it keeps at every level that does not divide it."""
    keys: list[list[str]] = []
    for number, level in enumerate(levels):
        keys.append([f"{level.count},{cluster}" for cluster in level.ids])
        for position, parent in enumerate(level.parents or []):
            if levels[number - 1].sizes[parent] == level.sizes[position]:
                keys[number][position] = keys[number - 1][parent]
    looks = {key: (cluster_colour(position), shape(position)) for position, key in enumerate(keys[own])}
    for of_level in keys:
        new = [(position, key) for position, key in enumerate(of_level) if key not in looks]
        colours = palette.more(len(new), [looks[key][0] for key in of_level if key in looks])
        looks |= {key: (colour, shape(position)) for (position, key), colour in zip(new, colours, strict=True)}
    return [[{"key": key, "colour": looks[key][0], "shape": looks[key][1]} for key in of_level] for of_level in keys]


def _levels(assessment: Assessment, sample: Sample, groups: list[Groups]) -> list[_Level]:
    clustering = assessment.clustering
    model = assessment.origin.model
    covariates = replace(clustering.covariates, weights=clustering.weights)
    own_confidence = None if clustering.confidence is None else clustering.confidence[sample.rows]
    if model is None:
        sizes, masses, *mixes = _counts(clustering.labels, len(clustering.names), groups, covariates, slice(None))
        return [_Level(sample.labels, clustering.names, sizes, masses, mixes, sample.traits, own_confidence)]

    in_the_sample = clustering.weights_in_a_sample(sample.rows)
    confounder = clustering.confounder[sample.rows]
    of_the_sample = level_labels(model, sample.rows)
    totals: dict[int, list[np.ndarray]] = {}
    for run in chunks(len(model.labels), 1, narrowest=2):
        for count, labels in level_labels(model, run).items():
            found = _counts(labels.to_numpy(), count, groups, covariates, run)
            totals[count] = [
                own + before for own, before in zip(found, totals.get(count, [0] * len(found)), strict=True)
            ]

    levels = []
    summary = level_summary(model)
    coarser: tuple[int, np.ndarray] | None = None
    for count, (sizes, masses, *mixes) in totals.items():
        present = np.flatnonzero(sizes)
        labels = np.searchsorted(present, of_the_sample[count].to_numpy())
        traits, confidence = sample.traits, own_confidence
        if count != model.n_clusters and model.leaves is not None:
            confidence = softmax(-model.tree.at(count).leaf_costs(), axis=1).max(1)[model.leaves[sample.rows]]
            features = sample.readable.features
            traits = best_traits(features, labels, len(present), confounder, in_the_sample, most_tests=_TESTS_A_LEVEL)
        parents = None
        if coarser is not None:
            above = np.empty(count, int)
            above[model.tree.at(count).clusters()] = model.tree.at(coarser[0]).clusters()
            parents = np.searchsorted(coarser[1], above[present]).tolist()
        own_figures = summary.loc[count].dropna().round(2).to_dict()
        ids = [str(cluster) for cluster in present]
        counts = sizes[present], masses[present], [mix[present] for mix in mixes]
        levels.append(_Level(labels, ids, *counts, traits, confidence, own_figures, int(count), parents))
        coarser = count, present
    return levels


def _counts(
    labels: np.ndarray, n_clusters: int, groups: list[Groups], covariates: Covariates, run: slice
) -> list[np.ndarray]:
    """Count a run of rows: the clusters' sizes, their masses, and then a table of masses for each confounder."""
    is_assigned = labels >= 0
    own = labels[is_assigned].astype(np.intp)
    assigned = covariates[run][is_assigned]
    found = [counted_by(own, n_clusters, weights, assigned.repeats) for weights in (None, assigned.weights)]
    for each in groups:
        width = len(each.keys) + 1
        cells = own * width + each.codes[run][is_assigned]
        found.append(counted_by(cells, n_clusters * width, assigned.weights, assigned.repeats).reshape(-1, width))
    return found


def _level_data(
    level: _Level, looks: list[dict[str, Any]], maps: Maps, strata: np.ndarray, n_typical: int
) -> dict[str, Any]:
    sample = maps.sample
    clusters = []
    for position, traits in enumerate(profiles.traits(level.traits, len(level.ids))):
        central = sample.central(level.labels == position)[:n_typical]
        clusters.append(
            {
                "id": level.ids[position],
                "rows": int(level.sizes[position]),
                "share": round(float(level.masses[position] / (level.masses.sum() or 1)), 5),
                "parent": None if level.parents is None else level.parents[position],
                "mixes": [mix[position].round(3).tolist() for mix in level.mixes],
                **looks[position],
                **portrait(sample.readable, sample.ids, central, traits),
            }
        )
    return {
        "count": level.count or len(clusters),
        **level.figures,
        "clusters": clusters,
        "dots": _dots(level, sample, strata),
        "codes": level.labels[maps.rows].tolist(),
        "sureness": None if level.confidence is None else _shades(level.confidence[maps.rows], "category", (0.0, 1.0)),
    }


def portrait(readable: Readable, ids: pd.Index, rows: np.ndarray, traits: list[profiles.Trait]) -> dict[str, Any]:
    """Gather the traits, rows and pictures that clusters.js shows of some rows."""
    typical = profiles.typical_rows(readable, ids, rows, traits)
    return {
        "traits": [_trait_data(trait) for trait in traits],
        "typical": [{"id": row.id, "cells": list(row.cells.items())} for row in typical],
        "pictures": [] if readable.picture is None else picture_addresses(map(readable.picture, rows)),
    }


def _trait_data(trait: profiles.Trait) -> dict[str, Any]:
    return {
        "name": short(f"“{trait.name}”" if trait.kind == "word" else trait.name),
        "isUp": bool(trait.strength > 0),
        "inside": measure(trait.inside, trait.kind),
        "elsewhere": measure(trait.elsewhere, trait.kind),
        "observed": trait.observed,
    }


def _dotted(level: _Level) -> tuple[np.ndarray, list[Marker]]:
    """The clusters and the features of the dot plot."""
    clusters = np.sort(np.argsort(-level.sizes, kind="stable")[:_MOST_DOTTED])
    n_each = int(np.clip(_MOST_DOTS // max(len(clusters), 1), 1, _DOTS_A_CLUSTER))
    best = level.traits[level.traits["cluster"].isin(clusters)].groupby("cluster").head(n_each)
    return clusters, list(dict.fromkeys(zip(best["block"], best["position"], strict=True)))


def _dots(level: _Level, sample: Sample, strata: np.ndarray) -> dict[str, Any]:
    clusters, markers = _dotted(level)
    columns = {}
    for block, features in enumerate(sample.readable.features):
        positions = [position for own, position in markers if own == block]
        if not positions:
            continue
        some = features.only(np.array(positions)).with_gaps()
        found = contrasts(some.values, level.labels, len(level.ids), strata, thresholds=some.thresholds())
        shares, effects = (np.nan_to_num(each[clusters]).round(2).T for each in (found.share_inside, found.effect))
        for position, name, share, effect in zip(positions, some.names, shares, effects, strict=True):
            columns[block, position] = {"name": short(name), "shares": share.tolist(), "effects": effect.tolist()}
    return {"clusters": clusters.tolist(), "features": [columns[marker] for marker in markers]}


def _marker_data(sample: Sample, marker: Marker, rows: np.ndarray) -> dict[str, Any]:
    features = sample.readable.features[marker[0]]
    values = dense(features.only(np.array([marker[1]])).with_gaps().values)[rows, 0].astype(float)
    known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
    low, high = np.quantile(known, [0.01, 0.99])  # so that a few far rows do not take the whole scale
    ends = (low, high) if low < high else (known.min(), known.max())
    return {"name": short(features.names[marker[1]]), **_shades(values, features.kind, ends)}


def _shades(values: np.ndarray, kind: str, ends: tuple[float, float]) -> dict[str, Any]:
    """-1 is unknown."""
    scaled = ((values - ends[0]) / ((ends[1] - ends[0]) or 1.0)).clip(0, 1)
    shades = np.nan_to_num(_SHADES * scaled, nan=-1).round().astype(int)
    return {"shades": shades.tolist(), "low": measure(ends[0], kind), "high": measure(ends[1], kind)}
