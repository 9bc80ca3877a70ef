"""Text from a file, compressed or not, or from standard input."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from pathlib import Path
from typing import Any

from unconfound.errors import InputError

STANDARD_INPUT = Path("-")
DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MOST_CHARACTERS = 2_000_000_000  # so that a small compressed file cannot fill the memory
_CHARACTERS_PER_READ = 2**24
_BINARY = re.compile(rb"(?!\xff\xfe|\xfe\xff).{0,1000}?[\x01-\x08\x0e-\x19]", re.DOTALL)  # and it is not UTF-16
_GEO = re.compile(r"\^(DATABASE|DATASET|SERIES|PLATFORM|SAMPLE) = |!Series_")
_END_OF_FILE_MARK = "\x1a"  # which old Windows programs write


def read_text(path: Path, encoding: str) -> str:
    if path == STANDARD_INPUT:
        return decoded(sys.stdin.buffer, path, encoding)
    open_file = DECOMPRESSORS.get(path.suffix.lower(), open)
    try:
        binary = open_file(path, "rb")
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error}). Check its path and permissions.") from error
    return decoded(binary, path, encoding)


def decoded(binary: Any, path: Path, encoding: str) -> str:
    """The text of an open file, which is then closed. Every kind of line end becomes a newline."""
    try:
        with binary, io.TextIOWrapper(binary, encoding) as file:
            chunks: list[str] = []
            while chunk := file.read(_CHARACTERS_PER_READ):
                if not chunks and _GEO.match(chunk):
                    raise InputError(
                        f"{path} is in GEO's SOFT or series matrix format, which is not read. Save the lines between "
                        "table_begin and table_end as a .tsv file."
                    )
                if "\0" in chunk:
                    _require_text(chunk.encode(), path)
                    raise InputError(
                        f"{path} holds zero bytes. Pass --encoding utf-16 if it is that, or save it as UTF-8."
                    )
                if len(chunks) * _CHARACTERS_PER_READ > _MOST_CHARACTERS:
                    raise InputError(f"{path} holds over {_MOST_CHARACTERS:,} characters. Save it as Parquet.")
                chunks.append(chunk)
    except LookupError as error:
        raise InputError(f"There is no text encoding {encoding!r}. Try --encoding cp1252 or utf-16.") from error
    except UnicodeError as error:
        _require_text(getattr(error, "object", b""), path)
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16, or save it in UTF-8."
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Check that it is whole, and what its ending says."
        ) from error
    if chunks and chunks[-1].rstrip("\n").endswith(_END_OF_FILE_MARK):
        chunks[-1] = chunks[-1].rstrip("\n").rstrip(_END_OF_FILE_MARK)
    return "".join(chunks).removeprefix("\ufeff")


def _require_text(content: bytes, path: Path) -> None:
    if _BINARY.match(content):
        raise InputError(f"{path} is in a binary format that is not read, or has another's ending. Export it as CSV.")
