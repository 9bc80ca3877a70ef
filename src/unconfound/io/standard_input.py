"""Standard input, which has no ending to tell JSON Lines from CSV."""

from pathlib import Path

from unconfound.io import delimited, json_lines
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.io.text import STANDARD_INPUT, read_text


def is_named_by(path: Path) -> bool:
    return path == STANDARD_INPUT


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    text = read_text(path, reading.encoding)
    if text.startswith("{"):
        return json_lines.parse(text, path, roles)
    return delimited.parse(text, path, reading, roles)
