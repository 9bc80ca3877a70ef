"""Labelling new rows together, so that the effect of a group that training never saw can be taken out first."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.groups import folded
from unconfound.data.matrices import Matrix, chunks, dense, some_rows, squared_distances
from unconfound.errors import NoveltyWarning, counted, listing
from unconfound.findings import notice, warn
from unconfound.model import new_classes
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Encoded, Labelled, Surveyed, cluster_names, label
from unconfound.model.new_classes import Pieces
from unconfound.model.novelty import NOVEL
from unconfound.model.reference import FEW_ROWS, GroupFit, Reference

UNASSIGNED = "unassigned"
_TOSS_UP = 0.55  # the probability that a label needs
_ROWS_TO_ADAPT_ON = 1_500  # of each group
_CELLS_TO_ADAPT_ON = 5_000_000
_LEAST_EXPLAINED = 0.2  # of a group's variance, by the prototypes; with less, nothing shows that it holds their classes
_POOR_FIT = 0.95  # the novelty of a group's typical row, before its misfit is allowed for
_LEAST_POOR_FIT = 1.5  # times the usual score; in many columns, ordinary scores lie very close together
_TRAITS = 3
_ONE_GROUP = ("all rows",)


@dataclass(frozen=True)
class Adaptation:
    """How one group's rows are brought to the average training group, and judged there."""

    fits: list[GroupFit]  # the best first
    shift: np.ndarray  # of the best, in the weighted features of the input space, within its components and outside
    misfit: float = 1.0  # how many times as unusual as ordinary rows its typical row stays, if that is allowed for
    pieces: Pieces | None = None
    new_classes: np.ndarray | None = None  # of each piece, numbered from 1, or 0

    @property
    def gain(self) -> float:
        return self.fits[0].gain

    @property
    def has_new_class(self) -> bool:
        return self.pieces is not None and bool(self.pieces.is_new.any())


Adaptations = dict[tuple[str, ...], Adaptation]  # by the names of a new group


def adapt(fitted: Fitted, encoded: Encoded, confounder: Confounder) -> Adaptations:
    """Adapt to each group of these rows that training never saw. With no confounder, all the rows are one group."""
    adaptations = {}
    few = []
    is_empty = encoded.is_empty
    surveyed = Surveyed.of(fitted, encoded)
    most = int(np.clip(_CELLS_TO_ADAPT_ON // surveyed.coverage.width, FEW_ROWS, _ROWS_TO_ADAPT_ON))
    for name, members in _new_groups(fitted, confounder).items():
        if len(rows := members[~is_empty[members]]):
            rows = rows[some_rows(len(rows), most, np.random.default_rng(0))]
            adaptations[name] = _adaptation(surveyed, _less_known_effects(fitted, surveyed, confounder, rows))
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
    ordinary = surveyed.coverage.reference.scorer.ordinary
    limit = np.quantile(ordinary, _POOR_FIT) / max(np.median(ordinary), 1e-12)
    # Undoing a gain under 1 enlarges the noise too, which is no sign of a poor fit. A new class has its own warning.
    misfits = {name: each.misfit * min(each.gain, 1) for name, each in adaptations.items() if not each.has_new_class}
    if poor := [", ".join(name) for name, misfit in misfits.items() if misfit > max(limit, _LEAST_POOR_FIT)]:
        warn(
            f"The rows of {listing(poor, 5)} fit the model poorly even without their group's effect, so check their "
            "labels. If they come from several batches, name those as the confounder.",
            NoveltyWarning,
        )
    return _with_new_classes(adaptations, surveyed)


def _less_known_effects(fitted: Fitted, surveyed: Surveyed, confounder: Confounder, rows: np.ndarray) -> np.ndarray:
    """Some rows' centred features, without what training groups and measurements add."""
    space = surveyed.coverage.novelty.space
    effects = known_effects(fitted, surveyed.coverage.reference, confounder[rows])
    return space.centred([view[rows] for view in surveyed.views]) - effects @ space.axes.T


def _adaptation(surveyed: Surveyed, rows: np.ndarray) -> Adaptation:
    space, reference = surveyed.coverage.novelty.space, surveyed.coverage.reference
    whitened = rows @ space.axes @ reference.whitening
    fits = reference.fit_group(whitened)
    outside = rows.mean(0) - space.axes @ (rows.mean(0) @ space.axes)
    trust = len(rows) / (len(rows) + FEW_ROWS)  # the mean of a few rows is mostly their own noise
    shift = space.axes @ np.linalg.solve(reference.whitening.T, fits[0].shift) + trust * outside
    undone = (rows - shift) / fits[0].gain

    points = fits[0].undone(whitened)
    is_explained = (
        squared_distances(points, reference.prototypes).min(1).mean() < (1 - _LEAST_EXPLAINED) * points.var(0).sum()
    )
    usual = max(np.median(reference.scorer.ordinary), 1e-12)
    misfit = np.median(reference.scorer.scores(space.coordinates(undone))) / usual if is_explained else 1
    pieces = Pieces.of(undone, reference.classified(whitened, fits)[0], space, reference)
    return Adaptation(fits, shift, max(1.0, float(misfit)), pieces)


def _with_new_classes(adaptations: Adaptations, surveyed: Surveyed) -> Adaptations:
    """Join the new pieces of all groups into possible new classes, and tell the user of each."""
    pieces = {name: each.pieces for name, each in adaptations.items() if each.pieces is not None}
    if not any(each.has_new_class for each in adaptations.values()):
        return adaptations
    numbers = new_classes.numbered(list(pieces.values()))
    sizes = np.concatenate([each.sizes for each in pieces.values()])
    departures = np.vstack([each.departures for each in pieces.values()])

    described = []
    for number in range(1, numbers.max() + 1):
        own = numbers == number
        departure = np.average(departures[own], 0, sizes[own]) / surveyed.coverage.novelty.spreads
        strongest = np.argsort(-np.abs(departure[: len(surveyed.names)]), kind="stable")[:_TRAITS]
        traits = ", ".join(f"{'high' if departure[at] > 0 else 'low'} {surveyed.names[at]!r}" for at in strongest)
        described.append(f"{number}, about {sizes[own].sum() / sizes.sum():.0%} of the new groups' rows, with {traits}")
    warn(
        "Some rows are alike, and unlike all that the model was fitted on, even without their group's effect. "
        f"Possible new classes: {'; '.join(described)}. "
        "The column new_class marks them. If one is a class that it never saw, fit again with those rows.",
        NoveltyWarning,
    )
    by_group = np.split(numbers, np.cumsum([len(each.sizes) for each in pieces.values()])[:-1])
    return adaptations | {
        name: replace(adaptations[name], new_classes=own) for name, own in zip(pieces, by_group, strict=True)
    }


def mapped(fitted: Fitted, encoded: Encoded, covariates: Covariates, adaptations: Adaptations) -> Labelled:
    """Label each row as if it were of the average training group. Rows of a training group stay as they are."""
    coverage = Surveyed.of(fitted, encoded).coverage
    groups = [Adaptation([coverage.reference.unshifted()], np.zeros(coverage.width))]
    group_of = np.zeros(encoded.n_rows, int)
    by_any_spelling = {tuple(map(folded, name)): each for name, each in adaptations.items()}  # parts may differ in it
    for name, members in _new_groups(fitted, covariates.confounder).items():
        group_of[members] = len(groups)
        groups.append(by_any_spelling.get(tuple(map(folded, name)), groups[0]))

    found = [
        _mapped_chunk(fitted, encoded[run], covariates[run], group_of[run], groups)
        for run in chunks(encoded.n_rows, coverage.width)
    ]
    result = Labelled.joined(found, encoded.views, covariates)
    n_novel = int(((result.outputs["novelty"] > NOVEL) & (result.outputs["new_class"] == 0)).sum())
    if coverage.reference.scorer.are_many(n_novel, encoded.n_rows):
        warn(
            f"{n_novel:,} of these {encoded.n_rows:,} rows lie far from everything the model was fitted on (novelty "
            f"over {NOVEL}), even without their group's effect. They may be of a class that it never saw.",
            NoveltyWarning,
        )
    return result


def _mapped_chunk(
    fitted: Fitted, chunk: Encoded, covariates: Covariates, group_of: np.ndarray, groups: list[Adaptation]
) -> Labelled:
    surveyed = Surveyed.of(fitted, chunk)
    shifts = surveyed.as_encoded(np.array([group.shift for group in groups]))
    gains = np.array([group.gain for group in groups])
    shifted = replace(chunk, views=_undone(chunk.views, fitted.novelty.space.means, shifts[group_of], gains[group_of]))
    rows = label(replace(fitted, outliers=None), shifted, covariates if fitted.variables else None)

    centred = _less_known_effects(fitted, surveyed, covariates.confounder, np.arange(chunk.n_rows))
    judged = pd.concat(
        _judged(surveyed, centred[group_of == number], groups[number]).set_axis(np.flatnonzero(group_of == number))
        for number in np.unique(group_of)
    ).sort_index()
    novelty = fitted.novelty.with_gaps(judged["novelty"].to_numpy(), chunk.gap_shares)
    labels = rows.labels
    if fitted.outliers is not None:
        labels = np.where(np.where(group_of > 0, novelty > NOVEL, fitted.outliers(chunk.views)), OUTLIER, labels)
    outputs = {
        "confidence": rows.columns()["confidence"] * judged["agreement"].to_numpy(),
        "novelty": novelty,
        "name": cluster_names(fitted, labels),
    }
    if known := fitted.known_labels:
        likeliest = np.array(known, object)[judged["likeliest"]]
        is_doubtful = (novelty > NOVEL) | (judged["probability"].to_numpy() < _TOSS_UP)
        outputs["label"] = np.where(chunk.is_empty, "", np.where(is_doubtful, UNASSIGNED, likeliest))
        outputs["likeliest"] = np.where(chunk.is_empty, "", likeliest)
    outputs["new_class"] = judged["new_class"].to_numpy()
    return replace(rows, views=[], labels=labels, outputs=outputs | rows.outputs)


def _judged(surveyed: Surveyed, rows: np.ndarray, group: Adaptation) -> pd.DataFrame:
    """The novelty and the likeliest class of some centred rows of one group. A row of a new class is novel."""
    space, reference = surveyed.coverage.novelty.space, surveyed.coverage.reference
    undone = (rows - group.shift) / group.gain
    novelty = reference.scorer.rank(reference.scorer.scores(space.coordinates(undone)) / group.misfit)
    new_class = np.zeros(len(rows), int)
    if group.pieces is not None and group.new_classes is not None:
        new_class = group.new_classes[group.pieces.nearest(undone)]
    probabilities, agreement = reference.classified(rows @ space.axes @ reference.whitening, group.fits)
    return pd.DataFrame(
        {
            "novelty": np.where(new_class > 0, 1 - (1 - NOVEL) * (1 - novelty) / 2, novelty),
            "new_class": new_class,
            "likeliest": probabilities.argmax(1),
            "probability": probabilities.max(1),
            "agreement": agreement,
        }
    )


def as_table(rows: Labelled, index: pd.Index | None = None) -> pd.DataFrame:
    """The result of `map`."""
    columns = rows.columns()
    order = ("cluster", "name", "confidence", "novelty", "label", "likeliest", "new_class")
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


def _undone(views: list[Matrix], means: np.ndarray, shifts: np.ndarray, gains: np.ndarray) -> list[Matrix]:
    """The views less each row's shift, and divided by its gain about the training means."""
    ends = np.cumsum([view.shape[1] for view in views])[:-1]
    offsets = np.split(means * (1 - 1 / gains[:, None]) - shifts / gains[:, None], ends, axis=1)
    return [dense(view) / gains[:, None] + offset for view, offset in zip(views, offsets, strict=True)]
