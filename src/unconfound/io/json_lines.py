"""JSON Lines: one object for each row. Nested objects become columns such as `address.city`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from unconfound.data.dataset import require_few_columns
from unconfound.errors import InputError
from unconfound.io.table import Roles, Table

ENDINGS = (".jsonl", ".ndjson")


def read_json_lines(text: str, path: Path, roles: Roles) -> Table:
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                records.append(dict(_flattened(json.loads(line), "")))
            except (ValueError, AttributeError, RecursionError) as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else f"it starts {line[:30]!r}"
                raise InputError(f"Line {number:,} of {path} is not one JSON object: {cause}. Fix the line.") from error
    if not records:
        raise InputError(f"{path} is empty.")
    require_few_columns(len({name for record in records for name in record}), str(path))
    frame = pd.DataFrame(records, dtype=object)  # so that a long id keeps its digits beside a gap
    kept = {name: frame[name].astype(str).mask(frame[name].isna()) for name in roles.verbatim if name in frame}
    return Table(frame.infer_objects().assign(**kept))


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name.strip()}.")
        else:
            yield prefix + name.strip(), value
