"""The data of the page's explorer: each level's clusters, the map's points, and the markers. explorer.js draws it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.contrasts import contrasts
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import chunks, dense
from unconfound.data.sample_weights import counted_by
from unconfound.evaluation import profiles
from unconfound.evaluation.assessment import Assessment
from unconfound.evaluation.clustering import Sample
from unconfound.evaluation.description import best_traits, strata_of
from unconfound.evaluation.shares import FEW_GROUPS
from unconfound.model.levels import level_labels, level_summary
from unconfound.report import figures
from unconfound.report.maps import Maps
from unconfound.report.wording import measure, short

# With these limits the explorer's data stays within about 3 MB.
_MOST_CONFOUNDERS = 3
_MOST_WITH_ROWS = 60  # clusters of a level that show typical rows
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
    mixes: list[np.ndarray]  # for each confounder, rows in each cluster × listed group, and then in any other
    traits: pd.DataFrame
    figures: dict[str, float] = field(default_factory=dict)
    count: int = 0  # of the model's clusters, empty ones included
    parents: list[int] | None = None


def explorer_data(assessment: Assessment, maps: Maps) -> dict[str, Any]:
    """Gather what explorer.js draws."""
    sample = maps.sample
    groups = _listed_groups(assessment)
    strata = strata_of(assessment.clustering.confounder[sample.rows])
    levels = _levels(assessment, sample, [codes for _, codes in groups.values()])
    own = next(number for number, level in enumerate(levels) if level.traits is sample.traits)
    data: dict[str, Any] = {
        "own": own,
        "colours": figures.CLUSTER_COLOURS,
        "groups": [{"name": short(name), "groups": listed} for name, (listed, _) in groups.items()],
        "levels": [_level_data(level, sample, strata) for level in levels],
    }
    drawn = sample.rows[maps.rows]
    confidence = assessment.clustering.confidence
    markers = dict.fromkeys(marker for level in (levels[own], *levels) for marker in _dotted(level)[1])
    return data | {
        "map": {
            "places": figures.on_the_unit_square(maps.main).tolist(),
            "clusters": [level.labels[maps.rows].tolist() for level in levels],
            "groups": [codes[drawn].tolist() for _, codes in groups.values()],
            "confidence": None if confidence is None else _shades(confidence[drawn], "category", (0.0, 1.0)),
            "markers": [_marker_data(sample, marker, maps.rows) for marker in list(markers)[:_MOST_MARKERS]],
        }
    }


def _listed_groups(assessment: Assessment) -> dict[str, tuple[list[str], np.ndarray]]:
    """For each confounder, its largest groups, and each row's position among them. The last is for all others."""
    found = {}
    for evidence in assessment.findings.confounders[:_MOST_CONFOUNDERS]:
        column = assessment.clustering.groups[evidence.name]
        listed = evidence.shares.groups[:FEW_GROUPS]
        positions = np.append(pd.Index(listed).get_indexer(column.categories), -1)
        codes = np.where(positions < 0, FEW_GROUPS, positions).astype(np.int8)[column.codes]
        found[evidence.name] = [short(group) for group in listed], codes
    return found


def _levels(assessment: Assessment, sample: Sample, groups: list[np.ndarray]) -> list[_Level]:
    clustering = assessment.clustering
    model = assessment.origin.model
    counted = replace(clustering.covariates, weights=clustering.weights)
    if model is None:
        sizes, *mixes = _counts(clustering.labels, len(clustering.names), groups, counted)
        return [_Level(sample.labels, clustering.names, sizes, mixes, sample.traits)]

    in_the_sample = clustering.weights_in_a_sample(sample.rows)
    confounder = clustering.confounder[sample.rows]
    of_the_sample = level_labels(model, sample.rows)
    totals: dict[int, list[np.ndarray]] = {}
    for run in chunks(len(model.labels), 1, narrowest=2):
        for count, labels in level_labels(model, run).items():
            found = _counts(labels.to_numpy(), count, [codes[run] for codes in groups], counted[run])
            totals[count] = [
                own + before for own, before in zip(found, totals.get(count, [0] * len(found)), strict=True)
            ]

    levels = []
    summary = level_summary(model)
    coarser: tuple[int, np.ndarray] | None = None
    for count, (sizes, *mixes) in totals.items():
        present = np.flatnonzero(sizes)
        labels = np.searchsorted(present, of_the_sample[count].to_numpy())
        traits = sample.traits
        if count != model.n_clusters:
            features = sample.readable.features
            traits = best_traits(features, labels, len(present), confounder, in_the_sample, most_tests=_TESTS_A_LEVEL)
        parents = None
        if coarser is not None:
            above = np.empty(count, int)
            above[model.tree.at(count).clusters()] = model.tree.at(coarser[0]).clusters()
            parents = np.searchsorted(coarser[1], above[present]).tolist()
        own_figures = summary.loc[count].dropna().round(2).to_dict()
        ids = [str(cluster) for cluster in present]
        own_mixes = [mix[present] for mix in mixes]
        levels.append(_Level(labels, ids, sizes[present], own_mixes, traits, own_figures, int(count), parents))
        coarser = count, present
    return levels


def _counts(labels: np.ndarray, n_clusters: int, groups: list[np.ndarray], counted: Covariates) -> list[np.ndarray]:
    """The clusters' sizes, and then a table for each confounder, by weight."""
    is_assigned = labels >= 0
    own = labels[is_assigned].astype(np.intp)
    width = FEW_GROUPS + 1
    weights, repeats = counted[is_assigned].weights, counted[is_assigned].repeats
    tables = [counted_by(own * width + codes[is_assigned], n_clusters * width, weights, repeats) for codes in groups]
    return [counted_by(own, n_clusters, None, repeats), *(table.reshape(n_clusters, width) for table in tables)]


def _level_data(level: _Level, sample: Sample, strata: np.ndarray) -> dict[str, Any]:
    with_rows = set(np.argsort(-level.sizes, kind="stable")[:_MOST_WITH_ROWS].tolist())
    clusters = []
    for position, traits in enumerate(profiles.traits(level.traits, len(level.ids))):
        central = sample.central(level.labels == position) if position in with_rows else np.empty(0, int)
        typical = profiles.typical_rows(sample.readable, sample.ids, central, traits)
        clusters.append(
            {
                "id": level.ids[position],
                "rows": int(level.sizes[position]),
                "parent": None if level.parents is None else level.parents[position],
                "traits": [_trait_data(trait) for trait in traits],
                "typical": [asdict(row) | {"cells": list(row.cells.items())} for row in typical],
                "mixes": [mix[position].round(3).tolist() for mix in level.mixes],
            }
        )
    dots = _dots(level, sample, strata)
    return {"count": level.count or len(clusters), **level.figures, "clusters": clusters, "dots": dots}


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
