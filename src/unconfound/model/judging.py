"""Whether rows that are labelled each by itself are like enough to those of the fit for their labels to hold."""

import numpy as np

from unconfound.data.covariates import Covariates
from unconfound.data.matrices import some_rows
from unconfound.data.sample_weights import effective_size
from unconfound.errors import NoveltyWarning
from unconfound.findings import report, warn, withheld
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Encoded, Surveyed, label
from unconfound.model.mapping import adapt, mapped

_STANDARD_ERRORS = 3.0  # by which the mean novelty must exceed a half, before the rows are mapped to see what changes
_ROWS_TO_MAP = 500
_LEAST_VARIETY = 0.6  # of the fit's effective number of clusters; with fewer, a shift is too uncertain
_MANY_RELABELLED = 0.1  # of the rows; the estimate of a shift that is not there moves fewer


def checked_for_novelty(fitted: Fitted, encoded: Encoded, most: int | None = None) -> dict[str, np.ndarray]:
    """Warn if the rows are unlike those of the fit, judging by at most so many. Gives their novelty, if it can."""
    encoded = encoded if most is None else _at_most(encoded, most)
    with withheld() as findings:
        if encoded.genes is None:
            outputs = fitted.coverage.judge(encoded.views, encoded.gap_shares, fitted.encoding.feature_names)
        else:
            surveyed = Surveyed.of(fitted, encoded)
            outputs = surveyed.coverage.judge(surveyed.views, encoded.gap_shares, surveyed.names)
    if findings and fitted.outliers is None:  # or such rows are expected, and get no cluster
        report(*findings)
    elif outputs and _leans_high(outputs["novelty"], len(fitted.novelty.scorer.ordinary)):
        _warn_if_shifted(fitted, _at_most(encoded, _ROWS_TO_MAP))
    return outputs


def _at_most(encoded: Encoded, most: int) -> Encoded:
    return encoded[some_rows(encoded.n_rows, most, np.random.default_rng(0))] if encoded.n_rows > most else encoded


def _leans_high(novelty: np.ndarray, n_ordinary: int) -> bool:
    """Whether the rows are more unusual than ordinary ones, by Mann and Whitney's test."""
    return bool(novelty.mean() - 0.5 > _STANDARD_ERRORS * np.sqrt((1 / len(novelty) + 1 / n_ordinary) / 12))


def _warn_if_shifted(fitted: Fitted, encoded: Encoded) -> None:
    """A shift that all rows share can carry a whole class into another, and yet drown in each row's own noise."""
    alone = label(fitted, encoded).costs.argmin(1)
    at_the_fit = np.bincount(fitted.tree.clusters(), fitted.tree.sizes)
    if effective_size(np.bincount(alone)) < _LEAST_VARIETY * effective_size(at_the_fit):
        return
    one_group = Covariates.none(encoded.n_rows)
    with withheld():
        together = mapped(fitted, encoded, one_group, adapt(fitted, encoded, one_group.confounder)).costs.argmin(1)
    if (share := np.mean(together != alone)) > _MANY_RELABELLED:
        warn(
            "These rows seem to share a shift from those of the fit, as a new batch or a treatment gives. Without it, "
            f"about {share:.0%} of them would be in another cluster. `map` (predict --adapt) takes it out.",
            NoveltyWarning,
        )
