"""The training classes without their groups' effects, and the fit of a new group to them.

As in Symphony (Kang et al. 2021), each class is a few prototypes, and no row is kept. All coordinates here are
whitened, so that the rows about a prototype have a variance of about 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from unconfound.data.matrices import squared_distances
from unconfound.model.novelty import NoveltyScorer

FEW_ROWS = 30  # in a new group; the mean of fewer says as much about their classes as about the group
_PRIOR_ROWS = 10  # with which a group's mix of classes is drawn to that of the training rows
_INDEPENDENT_ROWS = 6  # that a group counts for against the prior of its shift, since its rows share their misfit
_STEPS = 10
_MOST_STARTS = 30
_STRAY = 2.5  # times the median squared distance to a prototype: such a row may be of a new class, and pulls no more

# Plain centring is the safer guess, unless another mix of classes explains a group better by this much log-likelihood
# a row. The bar rises with the group's misfit, since a free mix would bend to any distortion that is not a shift.
_LEAST_GAIN = 0.02
_GAIN_A_MISFIT = 4.0
_TOO_FEW_TO_CENTRE = 10  # rows; centring would put them all in the middle, whatever their classes

_PROTOTYPE_WEIGHT = 0.15  # of their evidence beside the classifier's; only they adapt to each class in the new group
_MIX_WEIGHT = 0.5
_PRIOR_ROWS_A_CLASS = 5


@dataclass(frozen=True)
class GroupFit:
    """How one group differs from the average training group."""

    shift: np.ndarray
    mix: np.ndarray  # its shares of the classes
    variance: float  # of its rows about the prototypes
    offsets: np.ndarray  # of each class, beyond the shift
    log_likelihood: float = 0.0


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
        return GroupFit(np.zeros(len(self.whitening)), self.mix, 1.0, np.zeros((len(self.mix), len(self.whitening))))

    def fit_group(self, rows: np.ndarray) -> GroupFit:
        """The shift of a group that training never saw, whichever of the classes it holds."""
        centring = rows.mean(0) - self.shares @ self.prototypes
        centred = self._refined(rows, centring, may_move=False)
        class_means = (self.members * self.shares[:, None] / self.mix).T @ self.prototypes
        largest = np.argsort(-self.mix, kind="stable")[:_MOST_STARTS]
        starts = [centring, np.zeros_like(centring), *(rows.mean(0) - class_means[largest])]
        free = max((self._refined(rows, start, may_move=True) for start in starts), key=self._log_posterior)

        gain = free.log_likelihood - centred.log_likelihood
        is_better = gain > _LEAST_GAIN + _GAIN_A_MISFIT * free.variance * (free.variance - 1)
        if is_better or (len(rows) < _TOO_FEW_TO_CENTRE and self._log_posterior(free) > self._log_posterior(centred)):
            return self._with_offsets(rows, free)
        return self._with_offsets(rows, GroupFit(centring, self.mix, centred.variance, centred.offsets))

    def probabilities(self, rows: np.ndarray, group: GroupFit) -> np.ndarray:
        """Of each class. Where there are known labels, of each of those."""
        by_prototypes = np.log(self._responsibilities(rows, group) @ self.members + 1e-20)
        if not self.labels:
            return softmax(by_prototypes, axis=1)
        known = slice(len(self.labels))
        by_classifier = log_softmax((rows - group.shift) @ self.weights + self.bias, axis=1)
        by_classifier += _MIX_WEIGHT * np.log(group.mix / self.mix)[known]
        return softmax((1 - _PROTOTYPE_WEIGHT) * by_classifier + _PROTOTYPE_WEIGHT * by_prototypes[:, known], axis=1)

    def _log_priors(self, mix: np.ndarray) -> np.ndarray:
        return np.log(self.shares * (mix / self.mix)[self.classes])

    def _responsibilities(self, rows: np.ndarray, group: GroupFit) -> np.ndarray:
        distances = squared_distances(rows - group.shift, self.prototypes + group.offsets[self.classes])
        return softmax(self._log_priors(group.mix) - distances / (2 * group.variance), axis=1)

    def _refined(self, rows: np.ndarray, shift: np.ndarray, *, may_move: bool) -> GroupFit:
        """Expectation and maximisation over the group's mix, its variance and, if it may move, its shift."""
        width = rows.shape[1]
        members = self.members
        usual_mix = self.shares @ members
        mix = usual_mix
        # The fewer the rows, the more the shift is drawn to 0, and most where the training groups hardly differed.
        trust = np.linalg.solve(self.shift_covariance + np.eye(width) / len(rows), self.shift_covariance)
        distances = squared_distances(rows - shift, self.prototypes)
        variance = max(1.0, distances.min(1).mean() / width)
        for _ in range(_STEPS):
            nearest = distances.min(1)
            stray = _STRAY * max(float(np.median(nearest)), width) + 2 * _STRAY
            log_priors = np.log(self.shares * (mix / usual_mix)[self.classes])
            responsibilities = softmax(log_priors - distances / (2 * variance), axis=1) * (nearest <= stray)[:, None]
            count = responsibilities.sum()
            variance = max(1.0, (responsibilities * distances).sum() / count / width)
            mix = (responsibilities.sum(0) @ members + _PRIOR_ROWS * usual_mix) / (count + _PRIOR_ROWS)
            if may_move:
                shift = trust @ (responsibilities.sum(1) @ rows - responsibilities.sum(0) @ self.prototypes) / count
                distances = squared_distances(rows - shift, self.prototypes)
        densities = logsumexp(self._log_priors(mix) - distances.clip(max=stray) / (2 * variance), axis=1)
        log_likelihood = float(densities.mean() - width / 2 * np.log(variance))
        return GroupFit(shift, mix, variance, np.zeros((len(mix), width)), log_likelihood)

    def _log_posterior(self, group: GroupFit) -> float:
        """For one row."""
        log_prior = -float(group.shift @ np.linalg.solve(self.shift_covariance, group.shift)) / 2
        return group.log_likelihood + log_prior / _INDEPENDENT_ROWS

    def _with_offsets(self, rows: np.ndarray, group: GroupFit) -> GroupFit:
        """Self-training: each known class moves towards the rows that it gets, which then get their classes again."""
        if not self.labels:
            return group
        for _ in range(_STEPS):
            probabilities = np.zeros((len(rows), len(group.mix)))
            probabilities[:, : len(self.labels)] = self.probabilities(rows, group)
            responsibilities = self._responsibilities(rows, group) + 1e-30
            responsibilities *= (probabilities / (responsibilities @ self.members))[:, self.classes]
            residuals = rows - group.shift - responsibilities @ self.prototypes
            offsets = probabilities.T @ residuals / (probabilities.sum(0) + _PRIOR_ROWS_A_CLASS)[:, None]
            group = GroupFit(group.shift, group.mix, group.variance, offsets)
        return group
