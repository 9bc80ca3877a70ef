"""Text from a file, compressed or not, or from standard input."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from pathlib import Path
from typing import Any

from unconfound.errors import InputError

STANDARD_INPUT = Path("-")
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MOST_CHARACTERS = 2_000_000_000
_PIECE = 1 << 24


def read_text(path: Path, encoding: str) -> str:
    try:
        binary = sys.stdin.buffer if path == STANDARD_INPUT else OPENERS.get(path.suffix.lower(), open)(path, "rb")
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error}). Check its path and permissions.") from error
    return decoded(binary, path, encoding)


def decoded(binary: Any, path: Path, encoding: str) -> str:
    try:
        with binary, io.TextIOWrapper(binary, encoding) as file:
            pieces: list[str] = []
            while piece := file.read(_PIECE):
                if "\0" in piece:
                    raise InputError(
                        f"{path} holds zero bytes. Pass --encoding utf-16 if it is that, or save it as UTF-8."
                    )
                if len(pieces) * _PIECE > MOST_CHARACTERS:
                    raise InputError(f"{path} holds over {MOST_CHARACTERS:,} characters. Save it as Parquet.")
                pieces.append(piece)
    except LookupError as error:
        raise InputError(f"There is no text encoding {encoding!r}. Try --encoding cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16, or save it in UTF-8."
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Check that it is whole, and what its ending says."
        ) from error
    return "".join(pieces).removeprefix("\ufeff")
