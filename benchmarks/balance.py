"""Time the balance bound beside k-means with ten restarts on the same rows: `python -m benchmarks.balance`."""

import argparse
import time

import numpy as np
from sklearn.cluster import KMeans

from unconfound.algorithms.balance.assignment import balanced_labels
from unconfound.algorithms.balance.bounds import Attribute, Bound, achieved
from unconfound.algorithms.balance.feasibility import require_feasible

CLUSTERS, GROUPS, COLUMNS = 10, 5, 20


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.balance", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--max-gap", type=float, default=0.005)
    options = parser.parse_args()

    # Clear clusters, on which k-means is at its fastest, each with its own mix of the groups.
    rng = np.random.default_rng(0)
    truth = rng.integers(CLUSTERS, size=options.rows)
    rows = rng.normal(0, 2, (CLUSTERS, COLUMNS))[truth] + rng.normal(size=(options.rows, COLUMNS))
    mixes = rng.dirichlet(np.full(GROUPS, 5.0), CLUSTERS).cumsum(1)
    groups = (rng.random((options.rows, 1)) > mixes[truth, :-1]).sum(1)
    attributes, bound = [Attribute("group", list("abcde"), groups)], Bound(options.max_gap)

    start = time.perf_counter()
    kmeans = KMeans(CLUSTERS, n_init=10, random_state=0).fit(rows)
    print(f"k-means: {time.perf_counter() - start:.1f} s, gap {achieved(kmeans.labels_, attributes)[0]:.4f}")
    costs = kmeans.transform(rows) ** 2
    start = time.perf_counter()
    require_feasible(attributes, bound, CLUSTERS)
    labels = balanced_labels(costs, attributes, bound)
    seconds, moved = time.perf_counter() - start, np.mean(labels != kmeans.labels_)
    print(f"balancing: {seconds:.1f} s, gap {achieved(labels, attributes)[0]:.4f}, {moved:.1%} of the rows moved")


if __name__ == "__main__":
    main()
