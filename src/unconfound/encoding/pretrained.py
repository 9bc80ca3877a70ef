"""A pretrained encoder, from the model hub or a folder. Only safetensors are loaded, and no remote code."""

import hashlib
import inspect
import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from unconfound.encoding import cache
from unconfound.encoding import encoder_files as files
from unconfound.encoding.images import read_image
from unconfound.errors import InputError, counted
from unconfound.findings import notice
from unconfound.system.extras import require

_BATCH_SIZE = 32
_MOST_TOKENS = 256  # attention costs the square of the length, so longer texts are cut

Embed: TypeAlias = Callable[[list[str]], np.ndarray]


@dataclass(frozen=True)
class Encoder:
    name: str
    revision: str  # the hub's commit, or a hash of a folder's weights
    pooling: Literal["mean", "first token", "pooler", "modules"]  # the last is as sentence-transformers defines it
    image_size: int | None  # None for text

    @classmethod
    def named(cls, name: str, image_size: int | None) -> "Encoder":
        has_modules = image_size is None and files.find(name, None, files.MODULES) is not None
        if Path(name).is_dir():
            name = str(Path(name).resolve())
            revision = files.fingerprint(Path(name), with_modules=has_modules)
        elif (config := files.find(name, None, files.MODULES if has_modules else "config.json")) is not None:
            revision = config.parent.name  # the hub's cache keeps each commit in a folder of its name
        else:
            raise InputError(
                f"The encoder {name!r} is neither a folder nor a model that the Hugging Face hub could supply. "
                "Check its name and your connection, or download it and name the folder."
            )
        if image_size is not None:
            return cls(name, revision, "pooler", image_size)
        return cls(name, revision, "modules" if has_modules else "mean", None)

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
            for _, path in keyed_items:  # decoding is quick beside an encoder, so a bad file is found first
                read_image(Path(path), 1)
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

    def _loaded(self) -> Embed:
        """The function from a batch of texts or paths to their vectors."""
        import torch  # slow to import, and needless when every vector is cached

        has_modules = self.pooling == "modules"
        if Path(self.name).is_dir() and files.fingerprint(Path(self.name), with_modules=has_modules) != self.revision:
            raise InputError(f"The encoder in {self.name} has changed since the fit. Restore it, or fit again.")
        files.require_no_pickle(self.name, self.revision)
        try:
            if self.image_size is not None:
                embed = self._of_images(self.image_size)
            else:
                embed = self._of_sentences() if has_modules else self._of_tokens()
        except InputError:
            raise
        except (OSError, ValueError, ImportError, RuntimeError, KeyError, TypeError) as error:
            raise InputError(f"The encoder {self.name!r} cannot be loaded: {error}. Name another.") from error
        return torch.inference_mode()(embed)

    def _of_sentences(self) -> Embed:
        """With the model's own pooling, further layers and default prompt."""
        library = require("sentence_transformers", "pretrained", files.PURPOSE)
        model = library.SentenceTransformer(
            self.name,
            device="cpu",
            revision=self.revision,
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        ).float()
        if _MOST_TOKENS < (model.max_seq_length or 0) < math.inf:
            model.max_seq_length = _MOST_TOKENS
        return partial(model.encode, batch_size=_BATCH_SIZE, normalize_embeddings=True, show_progress_bar=False)

    def _of_tokens(self) -> Embed:
        """For a bare network, and for the models of format version 1."""
        model = self._network("text_model", "input_ids", "text")
        transformers = require("transformers", "pretrained", files.PURPOSE)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            self.name, revision=self.revision, trust_remote_code=False
        )
        return partial(_text_vectors, model, tokenizer, pooling=self.pooling)

    def _of_images(self, size: int) -> Embed:
        import torch

        nested = files.settings(self.name, self.revision, "processor_config.json").get("image_processor")
        settings = nested or files.settings(self.name, self.revision, "preprocessor_config.json")
        if not settings.get("do_normalize", True):
            settings = {"image_mean": 0.0, "image_std": 1.0}
        mean = np.float32(settings.get("image_mean", 0.5))
        spread = np.float32(settings.get("image_std", 0.5))
        if of_timm := files.settings(self.name, self.revision, "config.json").get("pretrained_cfg"):
            require("timm", "timm", f"The encoder {self.name!r}")
            mean = np.float32(of_timm["mean"])
            spread = np.float32(of_timm["std"])
        model = self._network("vision_model", "pixel_values", "images")
        model.config.mask_ratio = 0.0  # or a masked autoencoder would hide most patches, at random

        def embed(paths: list[str]) -> np.ndarray:
            pixels = (np.stack([read_image(Path(path), size) for path in paths]) - mean) / spread
            return _image_vectors(model, torch.from_numpy(pixels).permute(0, 3, 1, 2))

        return embed

    def _network(self, tower: str, input_name: str, subject: str) -> Any:
        """Of a model with two towers, such as CLIP, only one."""
        transformers = require("transformers", "pretrained", files.PURPOSE)
        model = transformers.AutoModel.from_pretrained(
            self.name, revision=self.revision, use_safetensors=True, trust_remote_code=False
        )
        model = getattr(model, tower, model).float().eval()
        if input_name not in inspect.signature(model.forward).parameters:
            raise InputError(f"{self.name!r} is not an encoder of {subject}. Name one that is.")
        return model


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
