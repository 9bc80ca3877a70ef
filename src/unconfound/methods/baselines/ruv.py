"""RUV: removal of unwanted variation by regression (Jacob, Gagnon-Bartsch and Speed 2016), then k-means."""

import numpy as np

from unconfound.algorithms.effects import Regression
from unconfound.data.matrices import chunks
from unconfound.methods.baselines.kmeans import fit_centroids
from unconfound.methods.baselines.recipes import RUVRecipe
from unconfound.model.method import History, Problem, Solution
from unconfound.model.network import Network
from unconfound.model.predictors import Effects, Residuals
from unconfound.model.preprocessor import Preprocessor

_LATENT_COMPONENTS = 64


def fit(problem: Problem, recipe: RUVRecipe) -> Solution:
    views = problem.views
    is_latent = problem.settings["variant"] == "latent"
    preprocessor = Preprocessor.fit(
        views, recipe.components or (_LATENT_COMPONENTS if is_latent else None), None, problem.rng
    )
    encoder = Network()
    history: History = []
    if is_latent:
        from unconfound.methods.baselines.latent import trained_encoder  # needs torch

        encoder, history = trained_encoder(preprocessor, problem, recipe)
    runs = chunks(problem.n_rows, len(preprocessor.centre))
    rows = np.concatenate([encoder(preprocessor([view[run] for view in views])) for run in runs])

    regression = Regression(problem.confounder.imputed(rows, problem.rng).design())
    mean = rows.mean(0)
    coefficients = regression.coefficients(rows)
    shifts = regression.fitted(coefficients)
    offset = mean - regression.mean @ coefficients
    effects = Effects(coefficients, offset, mean, _span(shifts, rows.var(0).sum()))
    head = fit_centroids(rows - mean - shifts, problem, recipe)
    return Solution(Residuals(preprocessor, encoder, effects, head), head.centres, history)


def _span(shifts: np.ndarray, total_variance: float) -> np.ndarray:
    """Orthonormal directions of the effects: the strongest half of all at most, so that some are left to cluster in."""
    variances, directions = np.linalg.eigh(shifts.T @ shifts / len(shifts))
    count = min(int((variances > 1e-10 * total_variance).sum()), len(variances) // 2)
    return directions[:, ::-1][:, :count].copy()
