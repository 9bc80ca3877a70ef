"""Our neighbour search beside faiss's, on a training sample: `python -m benchmarks.neighbours DATA`."""

import argparse
import time
from pathlib import Path

import faiss
import numpy as np

from benchmarks.tasks import TASKS
from unconfound.algorithms.neighbours import nearest
from unconfound.data.matrices import on_sphere
from unconfound.encoding.joint_pca import JointPCA

COUNT, CHECKED = 15, 1_000


def by_faiss(points: np.ndarray, kind: str, setting: str) -> np.ndarray:
    index = faiss.index_factory(points.shape[1], kind)
    faiss.ParameterSpace().set_index_parameters(index, setting)
    index.train(points)
    index.add(points)
    return index.search(points, COUNT + 1)[1]


SEARCHES = {
    "ours": lambda points: nearest(points, COUNT),
    "faiss, inverted file": lambda points: by_faiss(points, "IVF150,Flat", "nprobe=6"),
    "faiss, HNSW": lambda points: by_faiss(points, "HNSW16", "efSearch=32"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.neighbours", description=__doc__)
    parser.add_argument("data", type=Path)
    views = TASKS["rotated_fashion"](parser.parse_args().data).views
    points = on_sphere(JointPCA.fit(views, np.random.default_rng(0))(views))
    exact = np.argsort(-points[:CHECKED] @ points.T)[:, 1 : COUNT + 1]
    for name, search in SEARCHES.items():
        search(points[:7_000])
        start = time.perf_counter()
        found, seconds = search(points)[:CHECKED], time.perf_counter() - start
        print(f"{name}: {seconds:.2f} s, {(exact[:, :, None] == found[:, None]).any(2).mean():.1%} of the true ones")
