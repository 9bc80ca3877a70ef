"""Labelling new rows together, so that the effect of a group that training never saw can be taken out first."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.groups import folded
from unconfound.data.matrices import Matrix, chunks, dense, some_rows
from unconfound.errors import NoveltyWarning, counted, listing
from unconfound.findings import notice, warn
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Encoded, Labelled, cluster_names, label
from unconfound.model.novelty import NOVEL, are_many
from unconfound.model.reference import FEW_ROWS, GroupFit, Reference

_ROWS_TO_ADAPT_ON = 1_500  # of each group
_CELLS_TO_ADAPT_ON = 5_000_000
_ONE_GROUP = ("all rows",)


@dataclass(frozen=True)
class Adaptation:
    fit: GroupFit
    shift: np.ndarray  # in the weighted features of the input space, within its components and outside them


Adaptations = dict[tuple[str, ...], Adaptation]  # by the names of a new group


def adapt(fitted: Fitted, encoded: Encoded, confounder: Confounder) -> Adaptations:
    """For each group of these rows that training never saw. With no confounder, all the rows are one such group."""
    novelty, reference = fitted.novelty, fitted.reference
    adaptations = {}
    few = []
    is_empty = encoded.is_empty
    for name, members in _new_groups(fitted, confounder).items():
        if not len(rows := members[~is_empty[members]]):
            continue
        most = int(np.clip(_CELLS_TO_ADAPT_ON // fitted.encoding.width, FEW_ROWS, _ROWS_TO_ADAPT_ON))
        rows = rows[some_rows(len(rows), most, np.random.default_rng(0))]
        centred = novelty.space.centred([view[rows] for view in encoded.views])
        components = centred @ novelty.space.axes
        outside = np.median(centred - components @ novelty.space.axes.T, axis=0)
        components -= known_effects(fitted, reference, confounder[rows])
        fit = reference.fit_group(components @ reference.whitening)
        inside = novelty.space.axes @ np.linalg.solve(reference.whitening.T, fit.shift)
        trust = len(rows) / (len(rows) + FEW_ROWS)  # the median of a few rows is mostly their own noise
        outside -= novelty.space.axes @ (outside @ novelty.space.axes)
        adaptations[name] = Adaptation(fit, inside + trust * outside)
        few += [", ".join(name)] * (len(rows) < FEW_ROWS)
    if adaptations:
        notice(
            f"Adapted to {counted(len(adaptations), 'new group')}: {listing([', '.join(n) for n in adaptations], 5)}."
        )
    if few:
        warn(
            f"These new groups have under {FEW_ROWS} rows, so only part of their effect is taken out: "
            f"{listing(few, 5)}.",
            NoveltyWarning,
        )
    return adaptations


def mapped(fitted: Fitted, encoded: Encoded, covariates: Covariates, adaptations: Adaptations) -> Labelled:
    """Each row is labelled as if it were of the average training group. Rows of a training group stay as they are."""
    novelty, reference = fitted.novelty, fitted.reference
    confounder = covariates.confounder
    unadapted = Adaptation(reference.unshifted(), np.zeros(len(novelty.space.means)))
    group_of = np.zeros(len(confounder.codes), int)
    groups = [unadapted]
    by_any_spelling = {tuple(map(folded, name)): each for name, each in adaptations.items()}  # parts may differ in it
    for name, members in _new_groups(fitted, confounder).items():
        group_of[members] = len(groups)
        groups.append(by_any_spelling.get(tuple(map(folded, name)), unadapted))
    shifts = np.array([group.shift for group in groups])

    found = []
    for run in chunks(len(group_of), fitted.encoding.width):
        chunk = encoded[run]
        own_shifts = shifts[group_of[run]]
        shifted = replace(chunk, views=_less(chunk.views, own_shifts / novelty.space.weights))
        rows = label(replace(fitted, outliers=None), shifted, covariates[run] if fitted.variables else None)
        coordinates = novelty.space(shifted.views)
        coordinates[:, :-1] -= known_effects(fitted, reference, confounder[run])
        scorer = novelty.with_gaps(reference.scorer.rank(reference.scorer.scores(coordinates)), chunk.gap_shares)
        labels = rows.labels
        if fitted.outliers is not None:
            is_outlier = np.where(group_of[run] > 0, scorer > NOVEL, fitted.outliers(chunk.views))
            labels = np.where(is_outlier, OUTLIER, labels)
        outputs = {"novelty": scorer, "name": cluster_names(fitted, labels)}
        if reference.labels:
            known = _known_labels(reference, coordinates[:, :-1], group_of[run], groups)
            outputs["label"] = np.where(chunk.is_empty, "", known)
        found.append(replace(rows, views=[], labels=labels, outputs=outputs | rows.outputs))
    result = Labelled.joined(found, encoded.views, covariates)
    _warn_of_what_stays_novel(result.outputs["novelty"], len(reference.scorer.ordinary))
    return result


def as_table(rows: Labelled, index: pd.Index | None = None) -> pd.DataFrame:
    """The result of `map`."""
    columns = rows.columns()
    order = ("cluster", "name", "confidence", "novelty", "label")
    return pd.DataFrame({name: columns[name] for name in order if name in columns}, index)


def _new_groups(fitted: Fitted, confounder: Confounder) -> dict[tuple[str, ...], np.ndarray]:
    """The rows of each combination of groups in which some group is unknown, or new to the model."""
    if not confounder.variables:
        return {_ONE_GROUP: np.arange(len(confounder.codes))}
    is_new = np.ones(len(confounder.codes), bool)
    if fitted.variables:
        recoded = confounder.recoded(fitted.variables)
        is_new = np.isnan(recoded.codes[:, ~recoded.is_continuous]).any(1)
    strata = confounder.strata()
    groups = {}
    for stratum in np.unique(strata[is_new]):
        rows = np.flatnonzero(strata == stratum)
        pairs = zip(confounder.variables, confounder.codes[rows[0]], strict=True)
        names = [
            "unknown" if np.isnan(code) else each.groups[int(code)] for each, code in pairs if each.groups is not None
        ]
        groups[tuple(names) or _ONE_GROUP] = rows
    return groups


def known_effects(fitted: Fitted, reference: Reference, confounder: Confounder) -> np.ndarray:
    """What the training groups and the measurements among these rows add to their components."""
    effects = np.zeros((len(confounder.codes), reference.effects.shape[1]))
    if not (confounder.variables and fitted.variables):
        return effects
    recoded = confounder.recoded(fitted.variables)
    start = 0
    for position, variable in enumerate(fitted.variables):
        own = slice(start, start + variable.width)
        codes = recoded.codes[:, [position]]
        effect = (
            Confounder([variable], codes).design() @ reference.effects[own]
            - reference.mean_design[own] @ reference.effects[own]
        )
        effects += np.where(np.isnan(codes), 0, effect)
        start = own.stop
    return effects


def _less(views: list[Matrix], shifts: np.ndarray) -> list[Matrix]:
    own = np.split(shifts, np.cumsum([view.shape[1] for view in views])[:-1], axis=1)
    return [dense(view) - shift for view, shift in zip(views, own, strict=True)]


def _known_labels(
    reference: Reference, components: np.ndarray, group_of: np.ndarray, groups: list[Adaptation]
) -> np.ndarray:
    """`components` are already without their shifts."""
    codes = np.empty(len(components), int)
    for number in np.unique(group_of):
        fit = replace(groups[number].fit, shift=np.zeros(components.shape[1]))
        codes[group_of == number] = reference.probabilities(
            components[group_of == number] @ reference.whitening, fit
        ).argmax(1)
    return np.array(reference.labels, object)[codes]


def _warn_of_what_stays_novel(novelty: np.ndarray, n_ordinary: int) -> None:
    if are_many(novelty, n_ordinary):
        warn(
            f"{(novelty > NOVEL).sum():,} of these {len(novelty):,} rows lie far from everything the model was fitted "
            f"on (novelty over {NOVEL}), even without their group's effect. They may be of a class that it never saw.",
            NoveltyWarning,
        )
