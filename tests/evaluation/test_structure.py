import numpy as np
import pytest
from sklearn.cluster import KMeans

from benchmarks.peers import PEERS
from benchmarks.tasks import TASKS
from tests.evaluation.test_leakage import kinds
from tests.support import DATA, needs_data
from unconfound import audit


def test_subtracting_the_means_of_unlike_batches_loses_structure():
    rng = np.random.default_rng(0)
    batch = np.arange(900) % 3
    kind = np.where(batch == 2, rng.integers(2, size=900), batch)
    X = 8 * np.eye(10)[kind] + rng.normal(size=(3, 10))[batch] + rng.normal(size=(900, 10))
    centred = X - np.array([X[batch == each].mean(0) for each in range(3)])[batch]
    assert "lost-structure" in kinds(audit(KMeans(2, random_state=0).fit_predict(centred), batch, X=X))
    assert "lost-structure" not in kinds(audit(kind, batch, X=X))


def test_the_figures_equal_a_naive_count():
    rng = np.random.default_rng(0)
    X, groups, labels = rng.normal(size=(120, 3)), np.arange(120) % 2, rng.integers(3, size=120)
    labels[X[:, 0] > 0] = 0
    same, chance = [], []
    for row in range(120):
        peers = np.flatnonzero(groups == groups[row])
        same.append(np.mean(labels[peers[np.linalg.norm(X[peers] - X[row], axis=1).argsort()[1:6]]] == labels[row]))
        chance.append(np.mean(labels[peers] == labels[row]))
    structure = audit(labels, groups, X=X).to_dict()["structure"]["within"]
    assert structure["together"] == pytest.approx(np.mean(same))
    assert structure["kept"] == pytest.approx((np.mean(same) - np.mean(chance)) / (1 - np.mean(chance)))


@needs_data
@pytest.mark.parametrize(
    ("name", "peer", "flag"), [("languages", "kmeans", "confounded"), ("cell_lines", "regress_out", "lost-structure")]
)
def test_known_failures_on_real_data_are_flagged_and_the_true_classes_are_not(name, peer, flag):
    task = TASKS[name](DATA)
    assert flag in kinds(audit(PEERS[peer](task, 0), task.c, X=task.X))
    assert flag not in kinds(audit(task.y, task.c, X=task.X))
