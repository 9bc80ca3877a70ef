"""Run the command on files as they are published: `python -m benchmarks.files DATA [CASE …]`."""

import argparse
import os
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.processes import COMMAND, cost_of


def cluster(arguments: str, seeds: tuple[int, ...] = (0,)) -> None:
    """Print each run's summary, time and peak memory. The last result stays in `out`."""
    for seed in seeds:
        command = [*COMMAND, "cluster", *shlex.split(arguments), "--seed", str(seed), "--out", "out", "--overwrite"]
        print(f"== seed {seed}: {cost_of(command, Path.cwd(), is_quiet=False)}", flush=True)


def agreement(reference: Path) -> None:
    ours, theirs = (
        pd.read_parquet("out/pretrained.parquet").iloc[:, 1:].to_numpy(),
        np.load(reference)["X"].astype(float),
    )
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    print(f"== cosine with {reference.name}: mean {cosines.mean():.4f}, least {cosines.min():.4f}", flush=True)


def bank(data: Path) -> None:
    cluster(f"'{data}/bank-additional-full.csv' --sensitive marital --truth y --clusters 4 --max-gap 0.02")


def adult(data: Path) -> None:
    cluster(f"'{data}/adult.data' --no-header --sensitive 10 --truth 15 --clusters 5 --max-gap 0.02")


def reviews(data: Path) -> None:
    cluster(f"'{data}/reviews.csv' --id id --confounder site --truth sentiment --clusters 2")
    agreement(data / "reviews.npz")
    cluster(f"'{data}/reviews.csv' --id id --confounder site --truth sentiment --clusters 2 --method ruv")


def compare(data: Path) -> None:
    command = [*COMMAND, "compare", str(data / "har_recomputed.npz"), "--scale", "none"]
    command += ["--confounder", "c", "--truth", "y", "--clusters", "6"]
    print(f"== {cost_of(command, Path.cwd(), is_quiet=False)}", flush=True)


def signals(data: Path) -> None:
    for method in ("auto", "scab"):
        cluster(f"'{data}/har_signals.npz' --confounder c --truth y --clusters 6 --method {method}", (0, 1, 2))


def write_pbmc(data: Path, target: Path) -> None:
    from anndata import AnnData

    file = np.load(data / "sc_pbmc_ifnb_counts.npz")
    AnnData(sparse.csr_matrix(file["X"]), {"c": pd.Categorical(file["c"].astype(str)), "y": file["y"]}).write_h5ad(
        target
    )


def pbmc(data: Path) -> None:
    write_pbmc(data, Path("pbmc.h5ad"))
    cluster("pbmc.h5ad --confounder c --truth y --clusters 8", (0, 1, 2))


def mfeat(data: Path) -> None:
    from anndata import AnnData
    from mudata import MuData

    from unconfound import FairMVC, metrics

    file = np.load(data / "mfeat.npz")
    views = {name: file[name] for name in ("X0", "X3")}
    MuData({name: AnnData(view) for name, view in views.items()}).write("mfeat.h5mu")
    cluster("mfeat.h5mu --clusters 10")
    labels = FairMVC(10, random_state=0).fit_predict(views)
    print(f"== ARI with the arrays: {metrics.ari(labels, pd.read_csv('out/labels.csv')['cluster']):.3f}", flush=True)


def images(data: Path) -> None:
    from PIL import Image

    file = np.load(data / "cifar10_c_images.npz")
    Path("images").mkdir()
    names = [f"{row:04}.png" for row in range(len(file["y"]))]
    for name, pixels in zip(names, file["X"], strict=True):
        Image.fromarray(pixels).save(Path("images", name))
    pd.DataFrame({"file": names, "c": file["c"], "y": file["y"]}).to_csv("images.csv", index=False)
    cluster(
        "images --metadata images.csv --confounder c --truth y --clusters 10 --image-size 112 --method scab", (0, 1, 2)
    )
    agreement(data / "cifar10_c.npz")


def write_reference() -> None:
    """100,000 × 20,000 counts at 5% density: five types in four batches, each with its own gene levels."""
    from anndata import AnnData

    rng, n_rows, n_genes, stored = np.random.default_rng(0), 100_000, 20_000, 1_000
    kind, batch = rng.integers(5, size=n_rows), rng.integers(4, size=n_rows)
    by_kind, by_batch = rng.lognormal(0, 0.7, (5, n_genes)), rng.lognormal(0, 0.9, (4, n_genes))
    stride = n_genes // stored
    genes = rng.integers(stride, size=(n_rows, stored), dtype=np.int32) + np.arange(0, n_genes, stride, dtype=np.int32)
    values = np.empty(genes.shape, np.float32)
    for row, chosen in enumerate(genes):
        values[row] = 1 + rng.poisson(by_kind[kind[row], chosen] * by_batch[batch[row], chosen])
    X = sparse.csr_matrix((values.ravel(), genes.ravel(), np.arange(n_rows + 1) * stored), (n_rows, n_genes))
    print(f"== the matrix takes {(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes) / 2**20:.0f} MiB", flush=True)
    AnnData(X, {"c": batch, "y": kind}).write_h5ad("atlas.h5ad")


def reference(data: Path) -> None:
    write_reference()
    cluster("atlas.h5ad --confounder c --truth y --clusters 5")


CASES = {case.__name__: case for case in (bank, adult, reference, signals, pbmc, reviews, images, mfeat, compare)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    options = parser.parse_args()
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["UNCONFOUND_CACHE"] = folder  # so that a first run is cold
            print(f"== {name}", flush=True)
            CASES[name](options.data)
            os.chdir(options.data)


if __name__ == "__main__":
    main()
