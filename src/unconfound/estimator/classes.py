"""The public estimators: one small class for each method, and `load`."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

from unconfound import storage
from unconfound.errors import InputError, unknown_name
from unconfound.estimator.base import Clusterer
from unconfound.findings import shown_once
from unconfound.methods import auto, baselines, fair_mvc, scab
from unconfound.methods.auto.recipe import USUAL_STRENGTH
from unconfound.model.correction import corrected
from unconfound.model.fitted import Fitted
from unconfound.model.intake import read_for_model
from unconfound.model.labelling import Encoded, decoded, label


class _Correcting(Clusterer):
    """A method whose clusters are good enough, despite the confounder, to measure its effects within them."""

    @shown_once()
    def correct(self, X: Any, to: Any = None, *, confounder: Any = None) -> Any:
        """Give any rows in their own columns and units, without the effects of their groups, `confounder`.

        They move to the average group, or to `to`: a group's name, a measurement's value, or a dict by confounder.
        Rows of a group that the fit saw do not depend on each other. A new group's effect is found as in `map`.
        Without `to`, an embedding is also centred, as search by cosine needs.
        SCAB, if given no `confounder`, draws each row anew with its decoder, which also takes out the noise.
        """
        fitted = self.__fitted__
        data = self._rows(X, confounder=confounder)
        encoded = Encoded.of(fitted, data.dataset)
        if confounder is None and fitted.solution.decoder is not None:
            return decoded(fitted, label(fitted, encoded).embedding, to, data.dataset.index)
        if confounder is None or not fitted.variables:
            raise InputError("To take out the groups' effects, give confounder= both to fit and to correct.")
        groups = read_for_model(fitted, data, as_fitted=True).confounder
        return corrected(fitted, encoded, groups, to, adapts=True, index=data.dataset.index)


@dataclass(eq=False, repr=False, kw_only=True)
class Auto(_Correcting):
    """Try several corrections and clusterings, let them vote, and fit one small model that repeats the vote.

    `effort` is "quick", "normal" or "thorough". `strength` runs from 0, which leaves the data alone, through 0.5, which
    removes the confounder's effect, to 1, which presses the clusters to be independent of it. After a fit,
    `explanation_` says what was tried and chosen.
    It needs torch only for images or several views at thorough effort.
    """

    effort: str = "normal"
    strength: float = USUAL_STRENGTH

    __method__ = auto.METHOD

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        confounder: Any = None,
        keep: Any = None,
        known: Any = None,
        sample_weight: Any = None,
        like: Any = None,
    ) -> Self:
        """Find the clusters of `X` that remain when `confounder` is ignored.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or AnnData with one row a sample, or a list or dict of them (views)
        y : ignored
        confounder : a vector, or a table of several. Fractions are continuous, and all else is groups.
        keep : known factors whose effect must survive, given in the same way
        known : labels that some or all rows already have, with None or -1 for the rest. They guide the fit and name
            the clusters, and `map` hands them on.
        sample_weight : how much each row counts in the fit, the bound and the least size
        like : an earlier model or its path. The fit starts from its clusters, and keeps their numbers and names,
            its columns, and its settings wherever this estimator has the default.
        """
        return self._fit(X, y, like, confounder=confounder, keep=keep, known=known, weights=sample_weight)

    @property
    def explanation_(self) -> str:
        fitted = self.__fitted__
        n_fitted = len(fitted.solution.centres)
        of_the_fit = f"Of the fit with {n_fitted} clusters, before any cut or split: " * (n_fitted != fitted.n_clusters)
        return f"{of_the_fit}{fitted.solution.choice}"


class SCAB(_Correcting):
    """Clusters in the code of a variational autoencoder whose decoder is told the confounder."""

    __method__ = scab.METHOD

    def centroid_features(self, to: Any = None) -> Any:
        """Each cluster's centroid as the decoder draws it in one group. `to` is as in `correct`."""
        fitted = self.__fitted__
        return decoded(fitted, fitted.centres, to)


@dataclass(eq=False, repr=False, kw_only=True)
class FairMVC(Clusterer):
    """Clusters that several views agree on, and that are pressed to mirror a sensitive attribute.

    Cells may be missing (NaN), and rows may lack whole views. Only `max_gap` and `min_ratio` guarantee a balance.
    `variant` is "contrastive" or "non-contrastive": the regulariser that ties a row's views together.
    """

    variant: str = "contrastive"

    __method__ = fair_mvc.METHOD


@dataclass(eq=False, repr=False, kw_only=True)
class RUV(Clusterer):
    """Regress the features on the confounder, subtract, and run k-means.

    It is the one method whose labels use the group: `labels_` and `predict(X, confounder=…)` subtract a known group's
    effect. For any other row, and in `transform`, the directions of the effects are projected out instead.
    `variant` is "raw", or "latent" to do all this on an autoencoder's code.
    """

    variant: str = "raw"

    __method__ = baselines.RUV


class ISM(Clusterer):
    """Spectral clusters in the linear projection that shows them best and the confounder least."""

    __method__ = baselines.ISM


class DEC(Clusterer):
    """Pretrain an autoencoder, then sharpen soft assignments in its code. It ignores the confounder."""

    __method__ = baselines.DEC


class IDEC(DEC):
    """DEC that goes on reconstructing while it clusters, which keeps the code faithful. It ignores the confounder."""

    __method__ = baselines.IDEC


class DFC(DEC):
    """DEC with an adversary that guesses the group, held to the clusters that each group shows alone.

    It takes groups only, at most 100 combinations of them.
    """

    __method__ = baselines.DFC


class PICA(Clusterer):
    """The partition of images that is most confident and survives their augmentation. It ignores the confounder."""

    __method__ = baselines.PICA


class SPICE(Clusterer):
    """Heads learn from the rows nearest their own prototypes; the best then learns from its reliable rows.

    It expects a pretrained encoder's features, which image files and text get by default. It ignores the confounder.
    """

    __method__ = baselines.SPICE


class ContrastiveClustering(Clusterer):
    """Two augmentations of an image, or two views of a row, must agree in their rows and in their clusters.

    It ignores the confounder.
    """

    __method__ = baselines.CONTRASTIVE


class PlainKMeans(Clusterer):
    """k-means on the encoded features. It ignores the confounder, unless a bound is set."""

    __method__ = baselines.KMEANS


ESTIMATORS: dict[str, type[Clusterer]] = {
    kind.__method__.name: kind
    for kind in (Auto, SCAB, FairMVC, RUV, ISM, DFC, DEC, IDEC, PICA, SPICE, ContrastiveClustering, PlainKMeans)
}


def estimator_named(name: str) -> Clusterer:
    """From NAME, or NAME:VARIANT."""
    name, _, variant = name.strip().lower().partition(":")
    kind = next((each for key, each in ESTIMATORS.items() if name in (key, each.__name__.lower())), None)
    if kind is None:
        raise unknown_name("method", name, ESTIMATORS)
    if not variant:
        return kind()
    if not kind.__method__.variants:
        raise InputError(f"{name} has no variants.")
    if variant not in kind.__method__.variants:
        raise unknown_name("variant", variant, kind.__method__.variants)
    return kind().set_params(variant=variant)


def estimator_of(fitted: Fitted) -> Clusterer:
    model = ESTIMATORS[fitted.method.name](**fitted.settings)
    model.__fitted__ = fitted
    return model


def load(path: str | PathLike[str]) -> Clusterer:
    """Open the model file at `path`, or the one in that result folder. It holds only numbers and JSON: no code runs."""
    return estimator_of(storage.read(path))
