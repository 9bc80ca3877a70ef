"""JSON Lines: one object for each row. Nested objects become columns such as `address.city`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from unconfound.data.dataset import require_few_columns
from unconfound.errors import InputError
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.io.text import read_text

ENDINGS = (".jsonl", ".ndjson")
_MOST_SPARSE_CELLS = 5_000_000
_LEAST_FILLED = 0.1  # the share of the cells of a larger table
_CHARACTERS_QUOTED = 30  # of a bad line, in its message


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    return parse(read_text(path, reading.encoding), path, roles)


def parse(text: str, path: Path, roles: Roles) -> Table:
    nested: set[str] = set()
    lines = enumerate(text.split("\n"), 1)
    records = [_record(line, number, path, nested) for number, line in lines if line.strip()]
    if not records:
        raise InputError(f"{path} is empty.")
    _require_shared_keys(records, path)
    frame = pd.DataFrame(records, dtype=object)  # so that a long id keeps its digits beside a gap
    as_text = {name: frame[name].astype(str).mask(frame[name].isna()) for name in roles.verbatim if name in frame}
    return Table(frame.infer_objects().assign(**as_text), nested=nested)


def _require_shared_keys(records: list[dict[str, Any]], path: Path) -> None:
    """Each key becomes a column of every row, so keys that few rows share would fill the memory with gaps."""
    uses = Counter(name for record in records for name in record)
    require_few_columns(len(uses), str(path))
    n_cells = len(records) * len(uses)
    if n_cells > _MOST_SPARSE_CELLS and uses.total() < _LEAST_FILLED * n_cells:
        rarest = [name for name, _ in uses.most_common()[::-1]]
        row = next(number for number, record in enumerate(records, 1) if rarest[0] in record)
        raise InputError(
            f"{path} has {len(uses):,} different keys, and a row has about {uses.total() // len(records):,} of them: "
            f"{rarest[0][:60]!r} comes first in row {row:,}. Give the rows the same keys, or save them as a sparse "
            "matrix (.npz or .h5ad)."
        )


def _record(line: str, number: int, path: Path, nested: set[str]) -> dict[str, Any]:
    """Flatten a line's object, and add the keys that hold objects to `nested`."""
    try:
        record = json.loads(line)
        nested.update(name.strip() for name, value in record.items() if isinstance(value, dict))
        return dict(_flattened(record, ""))
    except (ValueError, AttributeError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else f"it starts {line[:_CHARACTERS_QUOTED]!r}"
        raise InputError(f"Line {number:,} of {path} is not one JSON object: {cause}. Fix the line.") from error


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name.strip()}.")
        else:
            yield prefix + name.strip(), value
