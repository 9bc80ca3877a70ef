"""The training classes without their groups' effects, and the fit of a new group to them.

As in Symphony (Kang et al. 2021), each class is a few prototypes, and no row is kept. All coordinates here are
whitened, so that the rows about a prototype have a variance of about 1.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from unconfound.data.matrices import squared_distances
from unconfound.model.novelty import NoveltyScorer

FEW_ROWS = 30  # in a new group; the mean of fewer says as much about their classes as about the group
_PRIOR_ROWS = 10  # with which a group's mix of classes is drawn to that of the training rows
_STEPS = 7
_MOST_STARTS = 12  # from the classes that are nearest to a group's mean
_STRAY = 2.5  # times the median squared distance to a prototype: such a row may be of a new class, and pulls no more
_DEAREST = 4.0  # times that limit: the most that such a row costs, so that a way which explains every row is preferred
_USUAL_VARIANCE = 0.7  # about the prototypes, of ordinary rows; the whitening covers the spread within a class too
_LEAST_VARIANCE = 0.5
_TOO_FEW_TO_CENTRE = 10  # rows; centring would put them all in the middle, whatever their classes

# The log odds between the ways to explain a group. A logistic model of which labels best gave the first three.
_WEIGHT_OF_LIKELIHOOD = 3.3  # of a row's, over the root of the width, since the rows share their misfit
_WEIGHT_OF_PRIOR = 5.6  # of a heavy-tailed one on the shift
_LEAD_OF_CENTRING = 1.6  # the safer guess, if the group spreads enough to hold the usual mix of classes
_LEAD_A_MISFIT = 20.0  # of variance beyond the usual: a free mix would bend to any distortion that is not a shift
_MOST_LEAD = 4.0  # so that clear evidence of an unlike mix prevails even in a distorted group
_WHOLE_SPREAD = 0.93  # of the training rows'
_SAME_SHIFT = 0.5  # in units of noise
_LEAST_WEIGHT = 0.05  # of the best way's; the others are dropped

_PROTOTYPE_WEIGHT = 0.1  # of their evidence beside the classifier's. They adapt, but with more say they lock errors in.
_MIX_WEIGHT = 0.5
_PRIOR_ROWS_A_CLASS = 5


@dataclass(frozen=True)
class GroupFit:
    """One way in which a group may differ from the average training group: its rows are `gain × usual + shift`."""

    shift: np.ndarray
    gain: float
    mix: np.ndarray  # its shares of the classes
    variance: float  # of its rows about the prototypes
    offsets: np.ndarray  # of each class, beyond the shift
    log_likelihood: float = 0.0  # of a row
    weight: float = 1.0  # among the ways

    def repeats(self, other: "GroupFit") -> bool:
        """Whether it is the same optimum, reached from another start."""
        return self.gain == other.gain and bool(np.linalg.norm(self.shift - other.shift) < _SAME_SHIFT)

    def undone(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.shift) / self.gain


@dataclass(frozen=True)
class Reference:
    whitening: np.ndarray  # from the components of the input space
    effects: np.ndarray  # of each column of the confounders' design, on those components
    mean_design: np.ndarray
    shift_covariance: np.ndarray  # of a new group's shift, as the training groups suggest
    prototypes: np.ndarray
    classes: np.ndarray  # of the prototypes; the known labels come first, and then clusters that had none
    sizes: np.ndarray  # the training rows of each prototype
    scorer: NoveltyScorer  # of rows without their group's effect
    labels: list[str]  # the known ones; none if the fit had none
    weights: np.ndarray  # of a linear classifier: components × known labels
    bias: np.ndarray
    squeeze: np.ndarray  # shrinks the directions of the components in which the groups' means differ

    @property
    def shares(self) -> np.ndarray:
        return self.sizes / self.sizes.sum()

    @property
    def members(self) -> np.ndarray:
        """Prototypes × classes."""
        return np.eye(self.classes.max() + 1)[self.classes]

    @property
    def mix(self) -> np.ndarray:
        return self.shares @ self.members

    def unshifted(self) -> GroupFit:
        offsets = np.zeros((len(self.mix), len(self.whitening)))
        return GroupFit(np.zeros(len(self.whitening)), 1.0, self.mix, 1.0, offsets)

    def fit_group(self, rows: np.ndarray) -> list[GroupFit]:
        """Find the ways that explain a new group well, whichever of the classes it holds. The best comes first."""
        mean, usual_mean = rows.mean(0), self.shares @ self.prototypes
        class_means = (self.members * self.shares[:, None] / self.mix).T @ self.prototypes
        nearest = np.argsort(((class_means - mean) ** 2).sum(1), kind="stable")[:_MOST_STARTS]
        starts = [mean - usual_mean, np.zeros_like(mean), *(mean - class_means[nearest])]
        fits = [self._refined(rows, start, 1.0, may_move=True) for start in starts]
        odds = [self._log_odds(fit) for fit in fits]

        usual_variance = self.shares @ ((self.prototypes - usual_mean) ** 2).sum(1) + _USUAL_VARIANCE * len(mean)
        spread = float(np.sqrt(rows.var(0).sum() / usual_variance))
        if len(rows) >= _TOO_FEW_TO_CENTRE and spread > 0:
            centred = [self._refined(rows, mean - gain * usual_mean, gain, may_move=False) for gain in (1.0, spread)]
            misfit = max(0.0, min(fit.variance for fit in fits + centred) - _USUAL_VARIANCE)
            lead = min(_LEAD_OF_CENTRING + _LEAD_A_MISFIT * misfit, _MOST_LEAD) * (spread > _WHOLE_SPREAD)
            odds += [self._log_odds(fit) + lead for fit in centred]
            fits += [replace(fit, mix=self.mix) for fit in centred]

        weights = softmax(odds)
        kept: list[int] = []
        for at in np.argsort(-weights, kind="stable"):
            if weights[at] >= _LEAST_WEIGHT * weights.max() and not any(fits[at].repeats(fits[each]) for each in kept):
                kept.append(at)
        return [self._with_offsets(rows, replace(fits[at], weight=weights[at] / weights[kept].sum())) for at in kept]

    def classified(self, rows: np.ndarray, fits: list[GroupFit]) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's probability of each class, or of each known label if there are any, over all the ways.

        With them comes the weight of the ways under which the row has the class that it has under the best.
        """
        weights = np.array([fit.weight for fit in fits])
        by_way = []
        for fit in fits:
            undone = fit.undone(rows)
            by_way.append(self._probabilities(undone, fit, self._responsibilities(undone, fit)))
        classes = np.argmax(by_way, axis=2)
        return np.tensordot(weights, by_way, 1), weights @ (classes == classes[0])

    def _probabilities(self, undone: np.ndarray, fit: GroupFit, responsibilities: np.ndarray) -> np.ndarray:
        by_prototypes = np.log(responsibilities @ self.members + 1e-20)
        if not self.labels:
            return softmax(by_prototypes, axis=1)
        known = slice(len(self.labels))
        by_classifier = log_softmax(undone @ self.weights + self.bias, axis=1)
        by_classifier += _MIX_WEIGHT * np.log(fit.mix / self.mix)[known]
        return softmax((1 - _PROTOTYPE_WEIGHT) * by_classifier + _PROTOTYPE_WEIGHT * by_prototypes[:, known], axis=1)

    def _log_priors(self, mix: np.ndarray) -> np.ndarray:
        return np.log(self.shares * (mix / self.mix)[self.classes])

    def _responsibilities(self, undone: np.ndarray, fit: GroupFit) -> np.ndarray:
        distances = squared_distances(undone, self.prototypes + fit.offsets[self.classes])
        return softmax(self._log_priors(fit.mix) - distances / (2 * max(fit.variance, 1.0)), axis=1)

    def _refined(self, rows: np.ndarray, shift: np.ndarray, gain: float, *, may_move: bool) -> GroupFit:
        """Expectation and maximisation over the group's mix, its variance and, if it may move, its shift."""
        width = rows.shape[1]
        members = self.members
        mix = usual_mix = self.mix
        # The fewer the rows, the more the shift is drawn to 0, and most where the training groups hardly differed.
        trust = np.linalg.solve(self.shift_covariance + np.eye(width) / len(rows), self.shift_covariance)
        distances = squared_distances((rows - shift) / gain, self.prototypes)
        variance = max(1.0, distances.min(1).mean() / width)
        for _ in range(_STEPS):
            nearest = distances.min(1)
            stray = _STRAY * max(float(np.median(nearest)), width) + 2 * _STRAY
            responsibilities = softmax(self._log_priors(mix) - distances / (2 * variance), axis=1)
            responsibilities *= (nearest <= stray)[:, None]
            count = responsibilities.sum()
            variance = max(_LEAST_VARIANCE, (responsibilities * distances).sum() / count / width)
            mix = (responsibilities.sum(0) @ members + _PRIOR_ROWS * usual_mix) / (count + _PRIOR_ROWS)
            if may_move:
                expected = gain * responsibilities.sum(0) @ self.prototypes
                shift = trust @ (responsibilities.sum(1) @ rows - expected) / count
                distances = squared_distances((rows - shift) / gain, self.prototypes)
        densities = logsumexp(self._log_priors(mix) - distances.clip(max=_DEAREST * stray) / (2 * variance), axis=1)
        log_likelihood = float(densities.mean() - width * np.log(gain * np.sqrt(variance)))
        return GroupFit(shift, gain, mix, variance, np.zeros((len(mix), width)), log_likelihood)

    def _log_odds(self, fit: GroupFit) -> float:
        surprise = np.log1p(fit.shift @ np.linalg.solve(self.shift_covariance, fit.shift) / 2)
        return float(_WEIGHT_OF_LIKELIHOOD * fit.log_likelihood / np.sqrt(len(fit.shift)) - _WEIGHT_OF_PRIOR * surprise)

    def _with_offsets(self, rows: np.ndarray, fit: GroupFit) -> GroupFit:
        """Self-training: each known class moves towards the rows that it gets, which then get their classes again."""
        if not self.labels:
            return fit
        undone = fit.undone(rows)
        for _ in range(_STEPS):
            responsibilities = self._responsibilities(undone, fit) + 1e-30
            probabilities = np.zeros((len(rows), len(fit.mix)))
            probabilities[:, : len(self.labels)] = self._probabilities(undone, fit, responsibilities)
            responsibilities *= (probabilities / (responsibilities @ self.members))[:, self.classes]
            residuals = undone - responsibilities @ self.prototypes
            offsets = probabilities.T @ residuals / (probabilities.sum(0) + _PRIOR_ROWS_A_CLASS)[:, None]
            fit = replace(fit, offsets=offsets)
        return fit
