"""The words and two-word phrases that texts use."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

_MOST_WORDS = 8_000  # the commonest; rarer ones are in too few texts to mark a cluster
_FEWEST_TEXTS = 2
# Of scikit-learn's stop words, these give an opinion or a subject, and are kept.
_OPINIONS = {"not", "no", "never", "nothing", "cannot", "too", "very", "well"}
_SUBJECTS = {"amount", "bill", "call", "detail", "empty", "fill", "find", "fire", "interest", "move", "name", "system"}
UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"  # Thai, Japanese and Chinese, where two characters stand for a word
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # vowel signs and accents, which \w lacks
_LETTER = rf"(?:[^\W{UNSPACED}]|[{_MARKS}])"
_TOKEN = re.compile(rf"{_LETTER}+(?:'{_LETTER}+)?|\S")  # any other character is one too, and ends a phrase
_UNSPACED_PAIR = re.compile(rf"(?=([{UNSPACED}]{{2}}))")


def word_counts(texts: pd.Series) -> tuple[list[str], sparse.csr_array]:
    """The words and phrases, and for each text a 1 where it uses one."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer  # labelling has no use for it

    stop_words = ENGLISH_STOP_WORDS - _OPINIONS - _SUBJECTS

    def terms(text: str) -> list[str]:
        tokens = _TOKEN.findall(text.lower().replace("’", "'"))
        words = [token if len(token) > 1 and token.removesuffix("'s") not in stop_words else "" for token in tokens]
        phrases = [f"{first} {second}" for first, second in pairwise(words) if first and second]
        return [*filter(None, words), *phrases, *_UNSPACED_PAIR.findall(text)]

    counter = CountVectorizer(analyzer=terms, binary=True, min_df=_FEWEST_TEXTS, max_features=_MOST_WORDS)
    try:
        found = counter.fit_transform(texts)
    except ValueError:  # no word comes twice
        return [], sparse.csr_array((len(texts), 0))
    return list(counter.get_feature_names_out()), sparse.csr_array(found, dtype=np.float32)
