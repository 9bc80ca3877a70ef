"""Existing tools, at their defaults unless said. `PEERS[name](task, seed)` returns one cluster label a row."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from benchmarks.tasks import Task


def _filled(x: np.ndarray) -> np.ndarray:
    missing = np.isnan(x)
    return np.where(missing, np.nanmean(x, 0), x) if missing.any() else x


def _confounder(task: Task) -> np.ndarray:
    if task.c is None:
        raise ValueError("this method needs a confounder")
    if task.known is not None:
        raise ValueError("this method needs the confounder of every row")
    return task.c


def _groups(task: Task) -> np.ndarray:
    """Group codes; a continuous confounder is cut into six quantiles."""
    c = _confounder(task)
    return np.digitize(c, np.quantile(c, np.arange(1, 6) / 6)) if c.dtype.kind == "f" else c


def _design(task: Task) -> np.ndarray:
    """One indicator a group, or the continuous confounder itself."""
    c = _confounder(task)
    return c[:, None] if c.dtype.kind == "f" else (c[:, None] == np.unique(c)).astype(float)


def _kmeans(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    return KMeans(k, n_init=10, random_state=seed).fit_predict(x)


def _spectral(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """The leading eigenvectors of the normalised 15-neighbour graph, rows at unit length.

    A faint link between all pairs keeps the graph connected: the solver misses repeated eigenvalues.
    """
    graph = kneighbors_graph(x, 15)
    graph = graph + graph.T
    degree = np.asarray(graph.sum(1)).ravel()
    faint = 0.002 * degree.mean()
    scale = (degree + faint) ** -0.5
    walk = LinearOperator(graph.shape, lambda v: scale * (graph @ (scale * v) + faint * (scale * v).mean()))
    start = np.random.default_rng(seed).normal(size=len(x))
    _, vectors = eigsh(walk, k, which="LA", v0=start, ncv=max(2 * k + 1, 40))
    return _kmeans(normalize(vectors), k, seed)


def _residuals(task: Task) -> np.ndarray:
    """Subtract the group means, or the linear fit on a continuous confounder."""
    x, design = task.X, _design(task)
    design = (design - design.mean(0)).astype(x.dtype)
    return x - design @ (np.linalg.pinv(design, 1e-5) @ x)


def harmonised(task: Task, seed: int) -> np.ndarray:
    import harmonypy

    x = task.X
    z = PCA(min(50, *x.shape), random_state=seed).fit_transform(x)
    return harmonypy.run_harmony(z, {"c": _groups(task)}, "c", random_state=seed, verbose=False).Z_corr


def kmeans(task: Task, seed: int) -> np.ndarray:
    return _kmeans(_filled(task.X), task.k, seed)


def spectral(task: Task, seed: int) -> np.ndarray:
    return _spectral(_filled(task.X), task.k, seed)


def regress_out(task: Task, seed: int) -> np.ndarray:
    return _kmeans(_residuals(task), task.k, seed)


def regress_out_spectral(task: Task, seed: int) -> np.ndarray:
    x = _residuals(task)
    return _spectral(PCA(min(50, *x.shape), random_state=seed).fit_transform(x), task.k, seed)


def kmeans_balanced(task: Task, seed: int, gap: float = 0.005) -> np.ndarray:
    """k-means, then the cheapest reassignment that keeps each cluster's share of two groups within `gap`."""
    x, c, k = _filled(task.X), _confounder(task), task.k
    cost = KMeans(k, n_init=10, random_state=seed).fit(x).transform(x) ** 2
    excess = np.stack([c - c.mean() - gap, c.mean() - c - gap])
    once = sparse.kron(sparse.eye(len(x)), np.ones((1, k)))
    best = linprog(cost.ravel(), sparse.kron(excess, sparse.eye(k)), np.zeros(2 * k), once, np.ones(len(x)))
    return best.x.reshape(-1, k).argmax(1)


def leace(task: Task, seed: int) -> np.ndarray:
    import torch
    from concept_erasure import LeaceEraser

    x = torch.from_numpy(task.X)
    eraser = LeaceEraser.fit(x, torch.from_numpy(_design(task)).to(x.dtype))
    return _kmeans(eraser(x).numpy(), task.k, seed)


def combat(task: Task, seed: int) -> np.ndarray:
    import scanpy

    data = scanpy.AnnData(task.X, obs={"c": _groups(task).astype(str)})
    return _kmeans(scanpy.pp.combat(data, "c", inplace=False).astype(np.float32), task.k, seed)


def harmony(task: Task, seed: int) -> np.ndarray:
    return _kmeans(harmonised(task, seed), task.k, seed)


def harmony_spectral(task: Task, seed: int) -> np.ndarray:
    return _spectral(harmonised(task, seed), task.k, seed)


def harmony_umap(task: Task, seed: int) -> np.ndarray:
    from umap import UMAP

    model = UMAP(n_neighbors=15, n_components=10, min_dist=0, random_state=seed)
    return _kmeans(model.fit_transform(harmonised(task, seed)), task.k, seed)


def harmony_leiden(task: Task, seed: int) -> np.ndarray:
    """scanpy's neighbours and Leiden, with the resolution bisected to give k clusters, or as near as it gets."""
    import scanpy

    data = scanpy.AnnData(np.asarray(harmonised(task, seed), np.float32))
    scanpy.pp.neighbors(data, use_rep="X", transformer="sklearn", random_state=seed)
    low, high, found = -8.0, 2.0, []
    for _ in range(12):
        middle = (low + high) / 2
        scanpy.tl.leiden(data, np.exp(middle), flavor="igraph", n_iterations=2, random_state=seed)
        found.append(data.obs["leiden"].cat.codes.to_numpy())
        if found[-1].max() + 1 == task.k:
            break
        low, high = (middle, high) if found[-1].max() + 1 < task.k else (low, middle)
    return min(reversed(found), key=lambda labels: abs(labels.max() + 1 - task.k))


def idec(task: Task, seed: int, pretrain_epochs: int = 100, clustering_epochs: int = 150) -> np.ndarray:
    """Deep clustering that is not told the confounder."""
    from clustpy.deep import IDEC

    model = IDEC(task.k, pretrain_epochs=pretrain_epochs, clustering_epochs=clustering_epochs, random_state=seed)
    return model.fit(task.X).labels_


def scvi(task: Task, seed: int, max_epochs: int | None = None) -> np.ndarray:
    """`task.X` must hold raw counts."""
    from anndata import AnnData
    from scvi import settings
    from scvi.model import SCVI

    settings.seed = seed
    data = AnnData(task.X, obs={"c": _groups(task).astype(str)})
    SCVI.setup_anndata(data, batch_key="c")
    model = SCVI(data)
    model.train(max_epochs, enable_progress_bar=False)
    return _kmeans(model.get_latent_representation(), task.k, seed)


def multiview_spectral(task: Task, seed: int) -> np.ndarray:
    from mvlearn.cluster import MultiviewSpectralClustering

    return MultiviewSpectralClustering(task.k, random_state=seed).fit_predict([_filled(v) for v in task.views])


def mcca(task: Task, seed: int) -> np.ndarray:
    """The shared scores of k canonical components, with Ledoit-Wolf shrinkage where a view is singular."""
    from mvlearn.compose import SimpleSplitter
    from mvlearn.embed import MCCA

    SimpleSplitter.__sklearn_tags__ = BaseEstimator.__sklearn_tags__  # mvlearn predates scikit-learn's tags
    views = [_filled(v).astype(float) for v in task.views]
    try:
        scores = MCCA(task.k, multiview_output=False).fit_transform(views)
    except ValueError:
        scores = MCCA(task.k, regs="lw", multiview_output=False).fit_transform(views)
    return _kmeans(scores, task.k, seed)


def variational_fair(task: Task, seed: int) -> np.ndarray:
    from holisticai.bias.mitigation import VariationalFairClustering

    c = _groups(task)
    return VariationalFairClustering(task.k, seed=seed).fit(_filled(task.X), c == 0, c == 1).labels_


def fairlet(task: Task, seed: int) -> np.ndarray:
    """Its k-centres step fails on numpy 2.4; it runs on 2.3."""
    from holisticai.bias.mitigation import FairletClustering

    c = _groups(task)
    return np.asarray(FairletClustering(task.k, seed=seed).fit(_filled(task.X), c == 0, c == 1).labels_)


PEERS: dict[str, Callable[[Task, int], np.ndarray]] = {
    "kmeans": kmeans,
    "spectral": spectral,
    "regress_out": regress_out,
    "regress_out_spectral": regress_out_spectral,
    "leace": leace,
    "combat": combat,
    "harmony": harmony,
    "harmony_spectral": harmony_spectral,
    "harmony_umap": harmony_umap,
    "harmony_leiden": harmony_leiden,
    "clustpy_idec": idec,
    "scvi": scvi,
    "multiview_spectral": multiview_spectral,
    "mcca": mcca,
    "variational_fair": variational_fair,
    "fairlet": fairlet,
    "kmeans_balanced": kmeans_balanced,
}
