"""The model file: safetensors, with one JSON string as metadata. docs/model-file.md gives the format."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from unconfound.errors import InputError

FORMAT_VERSION = 3
_METADATA_KEY = "unconfound"
_LENGTH_BYTES, _OPENING = 8, b'{"__metadata__":{"%s"' % _METADATA_KEY.encode()  # how every model file starts
_ARRAY = "$array"
_BLANK = "0" * 64  # stands in the checksum's place while it is computed


def to_bytes(content: dict[str, Any], version: int = FORMAT_VERSION) -> bytes:
    """Serialise nested dicts, lists, JSON values and NumPy arrays."""
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")  # the writer scrambles any other layout
        return {_ARRAY: name}

    text = json.dumps({"format_version": version, "checksum": _BLANK, "content": content}, default=plain)
    return safetensors.numpy.save(arrays, {_METADATA_KEY: text.replace(_BLANK, _checksum(text, arrays), 1)})


def read(path: Path) -> tuple[int, dict[str, Any]]:
    """The format version and the content, verified against the checksum."""
    if path.suffix.lower() in (".csv", ".tsv", ".parquet", ".npy", ".npz"):
        raise InputError(f"{path} is a data file. Name the model first, and then the data.")
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. Give the path of a model.safetensors.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY)
            if text is None:
                raise InputError(f"{path} was not written by unconfound. Give the model.safetensors of a result.")
            document = json.loads(text)
            _require_known_version(path, document["format_version"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if document["checksum"] != _checksum(text.replace(document["checksum"], _BLANK, 1), arrays):
            raise damaged(path, "its checksum does not match, so it was altered after it was written")
        if any(max(array.shape, default=0) > path.stat().st_size for array in arrays.values()):
            raise damaged(path, "an empty array claims more than the file could hold")
        # Each array is handed out once, so that a small file cannot stand for a huge model.
        document = json.loads(text, object_hook=lambda item: arrays.pop(item[_ARRAY]) if _ARRAY in item else item)
        return document["format_version"], {**document["content"]}
    except InputError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path, f"it is truncated, altered or of another kind ({error})") from error


def require_replaceable(path: Path) -> None:
    """Refuse to write a model over a file that is neither empty nor a model, though perhaps a damaged one."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(_LENGTH_BYTES + len(_OPENING))
    if start and start[_LENGTH_BYTES:] != _OPENING:
        raise InputError(f"{path} exists and is not a model, so it is not replaced. Give another path, or delete it.")


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is not a usable model file: {cause}. Copy it again, or fit the model again.")


def _require_known_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, which is newer than this release reads ({FORMAT_VERSION}). "
            "Upgrade unconfound."
        )
    if version < 1:
        raise damaged(path, f"there is no format version {version}")


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
