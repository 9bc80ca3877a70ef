"""Whether texts are in a language that their encoder knows."""

from collections import Counter
from functools import cache
from typing import Any

import pandas as pd

from unconfound.encoding import encoder_files as files
from unconfound.encoding.inputs import Inputs
from unconfound.errors import DataWarning, listing
from unconfound.findings import warn
from unconfound.system.extras import require

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_TEXTS_JUDGED = 300
_CHARACTERS_JUDGED = 300
_LEAST_PROBABILITY = 0.9  # of a text's language; a short text or a list of names has none that is so likely
_MOST_FOREIGN = 0.1  # of the texts; up to here it may be the identifier that errs
_FEWEST_FOREIGN = 3
_NO_LANGUAGE = "zxx"  # ISO 639's code for numbers, markup and the like


def warn_of_other_languages(texts: pd.Series, encoder: str, revision: str) -> None:
    known = _languages_of(encoder, revision)
    if not known:
        return
    sample = texts.sample(min(len(texts), _TEXTS_JUDGED), random_state=0).str[:_CHARACTERS_JUDGED]
    guesses = [_identifier().classify(text) for text in sample]
    found = Counter(language for language, probability in guesses if probability >= _LEAST_PROBABILITY)
    foreign = {language: count for language, count in found.most_common() if language not in (*known, _NO_LANGUAGE)}
    n_foreign = sum(foreign.values())
    if n_foreign >= max(_FEWEST_FOREIGN, _MOST_FOREIGN * len(sample)):
        warn(
            f"At least {n_foreign / len(sample):.0%} of the texts in {texts.name!r} are in a language "
            f"({listing(foreign, 4)}) that {encoder} does not know; it knows {listing(known)}. Fit with a multilingual "
            f"encoder, as in --text-encoder {_MULTILINGUAL}.",
            DataWarning,
        )


@cache
def _languages_of(encoder: str, revision: str) -> list[str]:
    """Those that its model card names. Empty if it names none, or calls it multilingual."""
    if encoder == Inputs.text_encoder:
        return ["en"]  # its card need not be at hand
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
