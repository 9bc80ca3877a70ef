"""What the encoding would do with each column, found without running a pretrained encoder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix
from unconfound.encoding.categories import Category
from unconfound.encoding.cytometry import Cytometry
from unconfound.encoding.languages import encoder_for
from unconfound.encoding.numbers import Numbers, Plain
from unconfound.encoding.tables import SET_ASIDE, TableEncoder, read_columns
from unconfound.encoding.view import Choices, ViewEncoding, ready_to_encode, with_text_names
from unconfound.encoding.weights import column_weights
from unconfound.errors import counted
from unconfound.findings import withheld


@dataclass(frozen=True)
class Treatment:
    name: str  # of a column, or of a view that is no table
    kind: str
    steps: str = ""
    gaps: int = 0


def treatments_of(dataset: Dataset, confounder: Confounder, choices: Choices) -> list[Treatment]:
    """In the order of the views and their columns, with the notices and warnings that a fit would give."""
    dataset, _ = ready_to_encode(dataset, choices)
    weights = choices.inputs.feature_weights or {}
    treatments = []
    for name, view in dataset.views.items():
        if isinstance(view, pd.DataFrame):
            own = _of_table(name, with_text_names(view), confounder, choices)
        else:
            own = list(_of_view(*ViewEncoding.fit(name, view, confounder, choices)))
        by_column = column_weights(weights, [each.name for each in own], dataset.views)
        for each in own:
            weight = weights.get(name, 1.0) * by_column.get(each.name, 1.0)
            if weight != 1 and each.kind not in SET_ASIDE.values():
                each = replace(each, steps=f"{each.steps}, weight {weight:g}")
            treatments.append(replace(each, name=f"{name}: {each.name}") if len(dataset.views) > 1 else each)
    return treatments


def kinds_of(dataset: Dataset, choices: Choices) -> Iterator[Treatment]:
    """Say what each column of the tables is read as, where a question leaves their treatment open."""
    for view in dataset.views.values():
        if isinstance(view, pd.DataFrame):
            frame = with_text_names(view)
            for column, kind in read_columns(frame, choices.kinds)[0].items():
                steps = "set aside" if kind in SET_ASIDE else "waits for the answer below"
                yield Treatment(column, SET_ASIDE.get(kind, kind), steps, frame[column].isna().sum())


def _of_table(name: str, frame: pd.DataFrame, confounder: Confounder, choices: Choices) -> list[Treatment]:
    with withheld():  # the encoding gives them
        kinds, parsed = read_columns(frame, choices.kinds)
    inputs = choices.inputs
    found = {}
    for column, kind in kinds.items():
        if kind in SET_ASIDE:
            found[column] = Treatment(column, SET_ASIDE[kind], "set aside")
        elif kind in ("text", "image"):
            text = parsed[column].text
            encoder = encoder_for(text, inputs.text_encoder) if kind == "text" else inputs.image_encoder
            found[column] = Treatment(column, kind, f"encoded by {encoder}", text.isna().sum())
    media = [column for column, kind in kinds.items() if kind in ("text", "image")]
    if not media or len(found) < len(kinds):
        view, encoded = ViewEncoding.fit(name, frame.drop(columns=media), confounder, choices)
        if not isinstance(view.encoder, TableEncoder):
            return list(_of_view(view, encoded))
        found |= {each.name: each for each in _of_view(view, encoded)}
    is_texts = {kind for kind in kinds.values() if kind not in SET_ASIDE} == {"text"}
    whole = Treatment(_whole(name, [frame.shape[1]]), "texts" if is_texts else "table", "each column by its kind")
    return [whole, *(found[column] for column in frame)]


def _of_view(view: ViewEncoding, encoded: Matrix) -> Iterator[Treatment]:
    encoder = view.encoder
    if isinstance(encoder, TableEncoder):
        gaps = encoder.gap_counts(encoded)
        for block in encoder.blocks:
            if isinstance(block, Numbers):
                yield from _of_numbers(block, gaps)
            elif isinstance(block, Category):
                steps = counted(block.width, "indicator") + (", none for rarer values" if block.has_others else "")
                yield Treatment(block.column, "category", steps, gaps[block.column])
        return
    if isinstance(encoder, Plain):
        gaps_in_all = np.isnan(encoded if isinstance(encoded, np.ndarray) else encoded.data).sum()
        yield Treatment(_whole(view.name, view.shape), view.kind, _scaling(encoder), gaps_in_all)
        return
    yield Treatment(_whole(view.name, view.shape), view.kind, encoder.steps)
    if isinstance(encoder, Cytometry):
        for marker, cofactor in zip(view.columns or [], encoder.cofactors, strict=False):
            yield Treatment(marker, "marker", Cytometry(np.array([cofactor])).steps)
    for column in view.set_aside:
        yield Treatment(column, "no feature", "set aside")


def _whole(view_name: str, shape: list[int]) -> str:
    return f"{view_name} ({' × '.join(f'{side:,}' for side in shape)})"


def _of_numbers(block: Numbers, gaps: dict[str, int]) -> Iterator[Treatment]:
    dates = dict(block.dates)
    for position, column in enumerate(block.columns):
        steps = [_scaling(block.scaling)]
        if block.tail_units is not None and block.tail_units[position]:
            steps.insert(0, "heavy tail compressed")
        if dates.get(column) is not None:
            steps.insert(0, "day first" if dates[column] else "month first")
        yield Treatment(column, "date" if column in dates else "number", ", ".join(steps), gaps[column])


def _scaling(scaling: Plain) -> str:
    return "keeps its scale" if scaling.spreads is None else "standardised"
