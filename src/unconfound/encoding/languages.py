"""The languages of texts, and an encoder that knows them."""

from collections import Counter
from functools import cache
from typing import Any

import pandas as pd

from unconfound.encoding import encoder_files as files
from unconfound.errors import DataWarning, listing
from unconfound.findings import warn
from unconfound.system.extras import require

_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_TEXTS_JUDGED = 300
_CHARACTERS_JUDGED = 300
_LEAST_PROBABILITY = 0.9  # of a text's language; a short text or a list of names has none that is so likely
_MOST_FOREIGN = 0.1  # of the texts; up to here it may be the identifier that errs
_FEWEST_FOREIGN = 3
_NO_LANGUAGE = "zxx"  # ISO 639's code for numbers, markup and the like


def encoder_for(texts: pd.Series, named: str | None) -> str:
    """Name the encoder for these texts: the user's, or else the English one unless many are in other languages."""
    return named or (_MULTILINGUAL if _other_languages(texts.dropna(), ["en"]) else _ENGLISH)


def warn_of_other_languages(texts: pd.Series, encoder: str, revision: str) -> None:
    """Warn if an encoder that the user named, or that a model holds, does not know the languages of these texts."""
    known = _languages_of(encoder, revision)
    if known and (others := _other_languages(texts, known)):
        warn(
            f"Many texts in {texts.name!r} are in a language ({listing(others, 4)}) that {encoder} does not know; it "
            f"knows {listing(known)}. Fit with a multilingual encoder, as in --text-encoder {_MULTILINGUAL}.",
            DataWarning,
        )


def _other_languages(texts: pd.Series, known: list[str]) -> list[str]:
    """List those of a sample of the texts, the commonest first. None count unless enough texts are in them."""
    sample = texts.sample(min(len(texts), _TEXTS_JUDGED), random_state=0).str[:_CHARACTERS_JUDGED]
    guesses = [_identifier().classify(text) for text in sample]
    found = Counter(language for language, probability in guesses if probability >= _LEAST_PROBABILITY)
    foreign = {language: count for language, count in found.most_common() if language not in (*known, _NO_LANGUAGE)}
    return list(foreign) if sum(foreign.values()) >= max(_FEWEST_FOREIGN, _MOST_FOREIGN * len(sample)) else []


@cache
def _languages_of(encoder: str, revision: str) -> list[str]:
    """Those that its model card names. Empty if it names none, or calls it multilingual."""
    if encoder in (_ENGLISH, _MULTILINGUAL):  # their cards need not be at hand
        return ["en"] if encoder == _ENGLISH else []
    card = files.find(encoder, revision, "README.md")
    if card is None:
        return []
    hub = require("huggingface_hub", "pretrained", files.PURPOSE)
    yaml = require("yaml", "pretrained", files.PURPOSE)
    try:
        stated = (hub.metadata_load(card) or {}).get("language") or []
    except (ValueError, yaml.YAMLError):
        return []
    languages = [str(each).partition("-")[0].lower() for each in (stated if isinstance(stated, list) else [stated])]
    return [] if "multilingual" in languages else languages


@cache
def _identifier() -> Any:
    langid = require("py3langid.langid", "pretrained", files.PURPOSE)
    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
