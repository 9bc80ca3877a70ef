"""A pretrained encoder, from the model hub or a folder. Only safetensors are loaded, and no remote code."""

import hashlib
import inspect
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from unconfound.encoding import cache
from unconfound.encoding.images import read_image, require_readable
from unconfound.errors import InputError, counted, notice
from unconfound.system.extras import require

_BATCH_SIZE = 32
_MOST_TOKENS = 256  # attention costs the square of the length, so longer texts are cut
_PURPOSE = "Encoding text or images"


@dataclass(frozen=True)
class Encoder:
    name: str
    revision: str  # the hub's commit, or a hash of a folder's weights
    pooling: Literal["mean", "first token", "pooler"]
    image_size: int | None  # None for text

    @classmethod
    def named(cls, name: str, image_size: int | None) -> "Encoder":
        if Path(name).is_dir():
            name, revision = str(Path(name).resolve()), _fingerprint(Path(name))
        elif (config := _file(name, None, "config.json")) is not None:
            revision = config.parent.name  # the hub's cache keeps each commit in a folder of its name
        else:
            raise InputError(
                f"The encoder {name!r} is neither a folder nor a model that the Hugging Face hub could supply. "
                "Check its name and your connection, or download it and name the folder."
            )
        if image_size is not None:
            return cls(name, revision, "pooler", image_size)
        settings = _settings(name, revision, "1_Pooling/config.json")
        return cls(name, revision, "first token" if settings.get("pooling_mode_cls_token") else "mean", None)

    def __call__(self, items: pd.Series) -> np.ndarray:
        """One row for each text or path."""
        codes, distinct = pd.factorize(items)
        keys = [self._key(item) for item in distinct]
        vectors = cache.fetch(keys)
        uncached = [(key, item) for key, item in zip(keys, distinct, strict=True) if key not in vectors]
        if uncached:
            vectors |= self._embed_and_cache(uncached)
        return np.stack([vectors[key] for key in keys])[codes]

    def _embed_and_cache(self, keyed_items: list[tuple[bytes, str]]) -> dict[bytes, np.ndarray]:
        """Each batch is cached as it is done, so that an interrupted run loses little."""
        if self.image_size is not None:
            require_readable(pd.Series([item for _, item in keyed_items]))
        notice(f"Encoding {counted(len(keyed_items), 'image' if self.image_size else 'text')} with {self.name}.")
        embed = self._loaded()
        by_length = sorted(keyed_items, key=lambda pair: len(pair[1]))  # texts of a length need little padding
        vectors: dict[bytes, np.ndarray] = {}
        for start in range(0, len(by_length), _BATCH_SIZE):
            keys, batch = zip(*by_length[start : start + _BATCH_SIZE], strict=True)
            embedded = dict(zip(keys, embed(list(batch)), strict=True))
            cache.store(embedded)
            vectors |= embedded
        return vectors

    def _key(self, item: str) -> bytes:
        if self.image_size is not None and not Path(item).is_file():
            raise InputError(f"There is no image at {item}. Paths count from the folder of the table that lists them.")
        content = item.encode(errors="replace") if self.image_size is None else Path(item).read_bytes()
        return hashlib.sha256(json.dumps(asdict(self)).encode() + content).digest()

    def _loaded(self) -> Callable[[list[str]], np.ndarray]:
        """The function from a batch of texts or paths to their vectors."""
        import torch  # slow to import, and needless when every vector is cached

        transformers = require("transformers", "pretrained", _PURPOSE)
        if Path(self.name).is_dir() and _fingerprint(Path(self.name)) != self.revision:
            raise InputError(f"The encoder in {self.name} has changed since the fit. Restore it, or fit again.")
        _require_no_pickle(self.name, self.revision)
        is_text = self.image_size is None
        source = {"revision": self.revision, "trust_remote_code": False}
        try:
            model = transformers.AutoModel.from_pretrained(self.name, use_safetensors=True, **source).float().eval()
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, **source) if is_text else None
        except (OSError, ValueError) as error:
            raise InputError(f"The encoder {self.name!r} cannot be loaded: {error}") from error
        model = getattr(model, "text_model" if is_text else "vision_model", model)  # one tower of a model such as CLIP
        input_name = "input_ids" if is_text else "pixel_values"
        if input_name not in inspect.signature(model.forward).parameters:
            raise InputError(f"{self.name!r} is not an encoder of {'text' if is_text else 'images'}. Name one that is.")
        settings = {} if is_text else _settings(self.name, self.revision, "preprocessor_config.json")

        @torch.inference_mode()
        def embed(batch: list[str]) -> np.ndarray:
            if self.image_size is None:
                return _text_vectors(model, tokenizer, batch, self.pooling)
            pixels = np.stack([read_image(Path(path), self.image_size) for path in batch])
            mean = np.float32(settings.get("image_mean", 0.5))
            spread = np.float32(settings.get("image_std", 0.5))
            pixels = (pixels - mean) / spread
            return _image_vectors(model, torch.from_numpy(pixels).permute(0, 3, 1, 2))

        return embed


def _text_vectors(model: Any, tokenizer: Any, texts: list[str], pooling: str) -> np.ndarray:
    length = min(_MOST_TOKENS, tokenizer.model_max_length)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=length, return_tensors="pt")
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    states = encoder(**tokens).last_hidden_state
    pooled = (states * tokens["attention_mask"][..., None]).sum(1) if pooling == "mean" else states[:, 0]
    return (pooled / pooled.norm(dim=1, keepdim=True)).numpy()


def _image_vectors(model: Any, pixels: Any) -> np.ndarray:
    resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    options = {"interpolate_pos_encoding": True} if resizes else {}
    output = model(pixel_values=pixels, **options)
    # ViT's pooler has weights that most checkpoints lack, and that would then be random.
    if getattr(output, "pooler_output", None) is None or hasattr(getattr(model, "pooler", None), "dense"):
        return output.last_hidden_state[:, 0].numpy()
    return output.pooler_output.flatten(1).numpy()


def _file(name: str, revision: str | None, filename: str) -> Path | None:
    if Path(name).is_dir():
        return Path(name, filename) if Path(name, filename).is_file() else None
    hub = require("huggingface_hub", "pretrained", _PURPOSE)
    try:
        return Path(hub.hf_hub_download(name, filename, revision=revision))
    except (OSError, ValueError, hub.errors.EntryNotFoundError):
        return None


def _settings(name: str, revision: str, filename: str) -> dict[str, Any]:
    path = _file(name, revision, filename)
    return {} if path is None else json.loads(path.read_bytes())


def _require_no_pickle(name: str, revision: str) -> None:
    """`use_safetensors` does not stop an index, a setting or an adapter from naming a pickle."""
    files = [*_settings(name, revision, "model.safetensors.index.json").get("weight_map", {}).values()]
    files.append(_settings(name, revision, "config.json").get("transformers_weights") or "model.safetensors")
    if not all(str(file).endswith(".safetensors") for file in files) or _file(name, revision, "adapter_config.json"):
        raise InputError(f"The encoder {name!r} names weights that may be pickled. Save it whole, as safetensors.")


def _fingerprint(folder: Path) -> str:
    weights = sorted(folder.glob("*.safetensors"))
    if not weights:
        raise InputError(f"{folder} holds no .safetensors weights. Save the encoder there with save_pretrained.")
    digest = hashlib.sha256()
    for path in weights:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
