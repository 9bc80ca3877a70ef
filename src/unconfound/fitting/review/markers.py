"""Names for clusters, from lists of the genes, words or columns that mark each class."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from unconfound.data.matrices import cluster_means, dense
from unconfound.encoding.readable import Features
from unconfound.errors import DataWarning, InputError, listing
from unconfound.findings import warn

_LEAST_SCORE = 0.25  # standard deviations; a smaller rise is common in a cluster of another class
_STANDARD_ERRORS = 3  # by which the markers must rise, so that a small cluster is not named by chance


def suggested(features: list[Features], clusters: np.ndarray, markers: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Give each cluster the name whose markers are highest in it against the other rows, if they are clearly so."""
    if not isinstance(markers, Mapping) or not markers:
        raise InputError('Give a dict from each name to its markers, such as {"T cell": ["CD3D", "CD3E"]}.')
    lists = {name: [own] if isinstance(own, str) else list(own) for name, own in markers.items()}
    columns = _standardised(features, {_key(marker) for own in lists.values() for marker in own})
    lacking = dict.fromkeys(marker for own in lists.values() for marker in own if _key(marker) not in columns)
    found = {name: [columns[_key(each)] for each in own if each not in lacking] for name, own in lists.items()}
    if not any(found.values()):
        known = [name for each in features for name in each.names[:3]]
        raise InputError(f"The data has none of the markers {listing(lacking, 5)}. It has {listing(known, 5)}.")
    if lacking:
        warn(f"The data lacks the markers {listing(lacking, 5)}. Check their spelling.", DataWarning)

    names = [name for name, own in found.items() if own]
    levels = np.column_stack([np.mean(found[name], axis=0) for name in names])
    numbers, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    others = (len(codes) - sizes).clip(min=1)[:, None]
    rises = cluster_means(levels, codes, len(sizes)) * len(codes) / others
    errors = levels.std(0) * np.sqrt(1 / sizes[:, None] + 1 / others)
    scores = np.where((rises > _STANDARD_ERRORS * errors) & (rises >= _LEAST_SCORE), rises, 0)
    # Related classes share markers, so a short list says less. Each is ranked as if it had one more that does not rise.
    lengths = np.array([len(found[name]) for name in names])
    best = (scores * lengths / (lengths + 1)).argmax(1)
    table = pd.DataFrame(
        {"cluster": numbers, "name": np.array(names, object)[best], "score": scores[np.arange(len(best)), best]}
    )
    return table[table["score"] > 0].reset_index(drop=True)


def _standardised(features: list[Features], wanted: set[str]) -> dict[str, np.ndarray]:
    """The wanted features, by their names or their columns', with a gap at the mean."""
    columns = {}
    for each in features:
        for position, (name, column) in enumerate(zip(each.names, each.columns, strict=True)):
            for key in wanted & {_key(name), _key(column if each.kind in ("gene", "number") else name)}:
                values = pd.Series(dense(each.only(np.array([position])).with_gaps().values)[:, 0], dtype=float)
                columns[key] = ((values - values.mean()) / values.std()).fillna(0).to_numpy()
    return columns


def _key(marker: object) -> str:
    return str(marker).strip().casefold()
