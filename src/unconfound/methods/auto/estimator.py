from dataclasses import asdict, dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from unconfound import metrics
from unconfound.algorithms.corrections import Groupings
from unconfound.algorithms.effects import additive_fit, shrinkage
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, cluster_means, has_gaps, some_rows, typical_size
from unconfound.data.records import sound
from unconfound.deep import layers
from unconfound.deep.device import seeded_generator
from unconfound.deep.trainer import Phase, train
from unconfound.encoding.gaps import Filler
from unconfound.encoding.overview import Overview
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, notice, unknown_name, warn
from unconfound.estimator.base import Clusterer
from unconfound.methods.auto import strength as dial
from unconfound.methods.auto.choice import Choice
from unconfound.methods.auto.recipe import EFFORTS, AutoRecipe
from unconfound.methods.auto.search import Search
from unconfound.methods.auto.student import Lesson, Student
from unconfound.methods.baselines.contrastive import ContrastiveClustering, ContrastiveRecipe
from unconfound.methods.fair_mvc.estimator import FairMVC
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
from unconfound.model.feed import Batches, Feed

Inner = TypeVar("Inner", bound=Clusterer)

_LOUDEST_EFFECT = 5.0  # the variance that an effect may keep in the student's input, in mean corrected variances
_INDEPENDENCE = 10.0  # the weight of the student's dependence on the groups, at full strength
_UNLIKE = 0.15  # leakage
_LEAST_FIDELITY = 0.85
_ROWS_FOR_CENTRES = 5_000


@dataclass(eq=False, repr=False, kw_only=True)
class Auto(Clusterer):
    """Try several corrections and clusterings, choose by a label-free score, and learn the choice with one network.

    `effort` is "quick", "normal" or "thorough". `strength` runs from 0, which leaves the data alone, through 0.5, which
    removes the confounder's effect, to 1, which presses the clusters to be independent of it. After a fit,
    `explanation_` says what was tried and chosen. Several views go to Fair-MVC.
    """

    effort: str = "normal"
    strength: float = dial.USUAL

    _method = "auto"
    _recipe_type = AutoRecipe
    _takes_keep = True
    _takes_gaps = True
    if TYPE_CHECKING:
        recipe_ = AutoRecipe()

    def fit(self, X: Any, y: Any = None, *, confounder: Any = None, keep: Any = None) -> Self:
        """Find the clusters of `X` that remain when `confounder` is ignored.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or AnnData with one row a sample, or a list or dict of them (views)
        y : ignored
        confounder : a vector, or a table of several. Fractions are continuous, and all else is groups.
        keep : known factors whose effect must survive, given in the same way
        """
        return self._fit_any(X, y, confounder, keep)

    @property
    def explanation_(self) -> str:
        return str(self._choice)

    def _resolved_recipe(self) -> AutoRecipe:
        if not isinstance(self.effort, str) or self.effort not in EFFORTS:
            raise unknown_name("effort", self.effort, EFFORTS)
        if not isinstance(self.strength, Real) or not 0 <= self.strength <= 1:
            raise InputError(f"strength (--strength) must be from 0 to 1, not {self.strength!r}.")
        changes = {} if self.recipe == "default" else self.recipe
        return AutoRecipe._resolve(EFFORTS[self.effort] | changes if isinstance(changes, dict) else changes)

    def _objection(self, recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
        return "needs at least two rows, not n_samples=1" if len(confounder.codes) < 2 else None

    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        self._delegate: FairMVC | None = None
        if (
            len(views) > 1
            and confounder.kept is None
            and self.strength == dial.USUAL
            and _are_alike(views, confounder, self.n_clusters_)
        ):
            self._delegate = self._inner(FairMVC, FairMVCRecipe(steps=self.recipe_.view_steps), views, confounder, rng)
            self.cluster_centers_, self.history_ = self._delegate.cluster_centers_, self._delegate.history_
            self._choice = Choice()
        else:
            self._choose_and_learn(views, confounder, rng)
        notice(self.explanation_)
        if self._choice.fidelity < _LEAST_FIDELITY and not dial.pressure(self.strength):
            warn(f"Only {self._choice.fidelity:.0%} of the chosen labels follow from the features. Trust them less.")

    def _choose_and_learn(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        recipe, count = self.recipe_, self.n_clusters_
        self._fillers = [
            Filler.fit(view, rng) if has_gaps(view) else Filler.by_means(view[:_ROWS_FOR_CENTRES]) for view in views
        ]
        views = self._filled(views)
        overview = Overview.fit(views, rng, even=True, components=recipe.components)
        rows = overview(views)
        sources = {"": rows}
        if image_shape := self._encoding.image_shape if recipe.image_steps else None:
            sources["convolutional features, "] = self._learned_features(views, confounder, rng)
        search = Search.of(sources, confounder.imputed(rows, rng), count, self.strength, recipe, rng)

        if search.source.rows is rows:
            shifts = dial.corrected(np.zeros_like(rows), search.source.shifts, self.strength)
            squeeze = shrinkage(shifts, _LOUDEST_EFFECT * max(typical_size(rows - shifts) ** 2, 1e-12))
            squeeze /= typical_size((rows - shifts) @ squeeze)
            self._feed = Feed(overview.projection.centre, overview.projection.axes @ squeeze, 1.0, [rows.shape[1]])
            self._learn(rows @ squeeze, shifts @ squeeze, search, rng)
        else:
            self._feed = Feed.fit(views, None, image_shape, rng)
            self._learn(self._feed.in_float32(views), None, search, rng)
        sample = some_rows(len(rows), _ROWS_FOR_CENTRES, rng)
        embedding, costs = self._placed([view[sample] for view in views])
        self.cluster_centers_ = cluster_means(embedding, costs.argmin(1), count)
        self._choice = Choice(
            search.ranking,
            float((costs.argmin(1) == search.labels[sample]).mean()),
            search.trade_off,
            confounder.kept is not None,
        )

    def _learned_features(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> np.ndarray:
        recipe = ContrastiveRecipe(image_steps=self.recipe_.image_steps or 1)
        features = [self._inner(ContrastiveClustering, recipe, views, confounder, rng)._placed(views)[0]]
        return Overview.fit(features, rng, components=self.recipe_.components)(features)

    def _learn(self, inputs: np.ndarray, shifts: np.ndarray | None, search: Search, rng: np.random.Generator) -> None:
        recipe, generator, pressure = self.recipe_, seeded_generator(self.device, rng), dial.pressure(self.strength)
        embedding = Overview.fit([search.corrected], rng, components=recipe.code)([search.corrected])
        student = Student(self._feed.shape, embedding.shape[1], self.n_clusters_, recipe)
        layers.initialise(student, generator)
        data = Batches(inputs, self._feed.shape, recipe.augmentation, generator)
        lesson = Lesson(
            data, shifts, search.labels, embedding, search.source.groupings if pressure and search.trade_off else None
        )
        phase = Phase(1.0, partial(lesson.terms, student), is_replayable=data.rows.is_on_device and not pressure)
        weights = {"dependence": _INDEPENDENCE * pressure**2}
        self.history_ = train(student, [phase], weights, recipe, len(inputs), generator, self.progress)
        self._network = layers.for_prediction(student)

    def _filled(self, views: list[Matrix]) -> list[Matrix]:
        return [filler(view) for filler, view in zip(self._fillers, views, strict=True)]

    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        if self._delegate is not None:
            return self._delegate._place(views)
        return self._network.embedding_and_costs(self._feed(self._filled(views)))

    def _state(self) -> dict[str, Any]:
        if self._delegate is not None:
            return {"recipe": asdict(self._delegate.recipe_), "views": self._delegate._state()}
        return {
            "choice": asdict(self._choice),
            "fillers": [asdict(filler) for filler in self._fillers],
            "feed": asdict(self._feed),
            "network": layers.get_arrays(self._network),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        if "views" in state:
            self._delegate, self._choice = self._unfitted(FairMVC, FairMVCRecipe(**state["recipe"])), Choice()
            self._delegate.cluster_centers_ = self.cluster_centers_
            self._delegate._restore(state["views"])
            return
        self._delegate, self._choice = None, Choice.from_state(state["choice"])
        self._fillers, self._feed = (
            [sound(Filler(**filler)) for filler in state["fillers"]],
            sound(Feed(**state["feed"])),
        )
        student = partial(Student, self._feed.shape, self.cluster_centers_.shape[1], self.n_clusters_, self.recipe_)
        self._network = layers.set_arrays(student, state["network"])

    def _unfitted(self, method: type[Inner], recipe: Any) -> Inner:
        """Another method, ready to work on this one's encoded views."""
        inner = method(self.n_clusters_, device=self.device, progress=self.progress)
        inner.recipe_, inner.n_clusters_, inner._encoding = recipe, self.n_clusters_, self._encoding
        return inner

    def _inner(
        self, method: type[Inner], recipe: Any, views: list[Matrix], confounder: Confounder, rng: np.random.Generator
    ) -> Inner:
        inner = self._unfitted(method, recipe)
        inner._fit_on_a_sample(views, confounder, views[0].shape[0], rng)
        inner.progress = None
        return inner


def _are_alike(views: list[Matrix], confounder: Confounder, n_clusters: int) -> bool:
    """Whether the groups hold much the same mix of clusters, so that a pressure towards balance does no harm."""
    if not confounder.variables:
        return True
    rng = np.random.default_rng(0)  # its own, so that Fair-MVC gives what it would alone
    rows = confounder.sample(max(_ROWS_FOR_CENTRES, n_clusters), rng)
    sample = [view[rows] for view in views]
    points = Overview.fit(sample, rng, even=True)(sample)
    confounder = confounder[rows].imputed(points, rng)
    labels = additive_fit(points, confounder.design(), n_clusters, rng)[1]
    return all(metrics.leakage(labels, groups) < _UNLIKE for groups in Groupings.of(confounder).groups)
