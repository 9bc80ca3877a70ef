"""The files of a pretrained encoder, on the model hub or in a folder."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from unconfound.errors import InputError
from unconfound.system.extras import require

PURPOSE = "Encoding text or images"
MODULES = "modules.json"  # the mark of a sentence-transformers model


def find(name: str, revision: str | None, filename: str) -> Path | None:
    if Path(name).is_dir():
        return Path(name, filename) if Path(name, filename).is_file() else None
    hub = require("huggingface_hub", "pretrained", PURPOSE)
    try:
        return Path(hub.hf_hub_download(name, filename, revision=revision))
    except (OSError, ValueError, hub.errors.EntryNotFoundError):
        return None


def settings(name: str, revision: str, filename: str) -> Any:
    """Empty if there is no such file."""
    path = find(name, revision, filename)
    try:
        return {} if path is None else json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}). Download or save the encoder again.") from error


def require_no_pickle(name: str, revision: str, folder: str = "") -> None:
    """`use_safetensors` does not stop an index, a setting, an adapter or a module from naming a pickle."""

    def within(filename: str) -> str:
        return str(PurePosixPath(folder, filename))

    index = settings(name, revision, within("model.safetensors.index.json"))
    config = settings(name, revision, within("config.json"))
    files = [*index.get("weight_map", {}).values(), config.get("transformers_weights") or "model.safetensors"]
    is_safe = all(str(file).endswith(".safetensors") for file in files)
    if not index and not find(name, revision, within("model.safetensors")):
        is_safe = is_safe and not find(name, revision, within("pytorch_model.bin"))
    if not is_safe or find(name, revision, within("adapter_config.json")):
        raise InputError(f"The encoder {name!r} names weights that may be pickled. Save it whole, as safetensors.")

    modules = [] if folder else [module["path"] for module in settings(name, revision, MODULES)]
    routes = settings(name, revision, within("router_config.json")) or config
    for part in filter(None, [*modules, *routes.get("types", ())]):
        require_no_pickle(name, revision, within(part))


def fingerprint(folder: Path, *, with_modules: bool) -> str:
    """Of the weights, and `with_modules` also of those in subfolders and of all settings."""
    weights = sorted(folder.rglob("*.safetensors") if with_modules else folder.glob("*.safetensors"))
    if not weights:
        raise InputError(f"{folder} holds no .safetensors weights. Save the encoder there with save_pretrained.")
    return _digest([*weights, *sorted(folder.rglob("*.json"))] if with_modules else weights)


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
