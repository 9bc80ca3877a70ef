"""Every name is true of its cluster's own rows."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from unconfound import Inputs, PlainKMeans, audit
from unconfound.algorithms import dendrograms
from unconfound.data.dataset import Dataset
from unconfound.encoding.readable import Features, Readable
from unconfound.encoding.words import word_counts
from unconfound.fitting.trait_names import names_from_traits

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")


def numbers(table):
    return Features("number", list(table), table.to_numpy(float), list(table))


def words(texts):
    names, values = word_counts(pd.Series(texts))
    return Features("word", names, values, ["text"] * len(names))


def named(features, leaves, *, merges=None, batch=None, weights=None):
    """For each level, the rows' clusters and the clusters' names. By default each leaf in turn joins the first."""
    count = leaves.max() + 1
    merges = np.array([[0, leaf] for leaf in range(1, count)] if merges is None else merges)
    tree = SimpleNamespace(merges=merges, n_leaves=count, owners=np.arange(count), n_clusters=count)
    design = sparse.csr_array(np.zeros((len(leaves), 0)) if batch is None else np.eye(2)[batch])
    names = names_from_traits(features, leaves, design, tree, weights).from_traits
    return {
        level: (dendrograms.cut(merges, level)[leaves], [names[node] for node in dendrograms.nodes(merges, level)])
        for level in range(2, count + 1)
    }


def is_true(part, table, inside):
    if match := re.fullmatch(r"(high|low) (\w+)", part):
        column = table[match[2]] * (1 if match[1] == "high" else -1)
        return column[inside].mean() > column.mean() and column[inside].median() > column.median()
    if match := re.fullmatch(r"(\w+) = (.+)", part):
        column = table[match[1]].dropna()
        has_it = column == (match[2] if match[1] == "plan" else float(match[2]))
        return has_it[inside].mean() > max(0.5, has_it.mean())
    has_it = table["text"].str.contains(part)
    return has_it[inside].mean() > has_it.mean()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(3, 12))
def test_every_name_at_every_level_is_true_and_differs_from_the_others(seed, n_leaves):
    rng = np.random.default_rng(seed)
    leaves = np.r_[np.arange(n_leaves), rng.choice(n_leaves, 400, p=rng.dirichlet(np.full(n_leaves, 2)))]
    centres, size = rng.normal(0, 2, (n_leaves, 6)), len(leaves)
    batch = (rng.random(size) < rng.uniform(0.1, 0.9, n_leaves)[leaves]).astype(int)
    latent = centres[leaves] + rng.normal(size=(size, 6)) + np.outer(batch, rng.normal(0, 3, 6))
    table = pd.DataFrame(
        {
            "plain": latent[:, 0],
            "skewed": np.exp(latent[:, 1]),
            "gain": (latent[:, 2] - np.quantile(latent[:, 2], 0.75)).clip(min=0),
            "gappy": np.where(rng.random(size) < 0.3, np.nan, latent[:, 3]),
            "plan": np.where(latent[:, 4] > 0, "gold", "tin"),
            "text": np.take(["apple", "pear", "plum", "quince"], latent[:, 5].astype(int), mode="wrap"),
        }
    )
    plans = pd.get_dummies(table["plan"], "plan", " = ", dtype=float)
    features = [numbers(table.iloc[:, :4]), Features("category", list(plans), plans.to_numpy(), ["plan"] * 2)]
    merges = dendrograms.ward_linkage(centres, np.bincount(leaves))
    n_checked = 0
    for labels, names in named([*features, words(table["text"])], leaves, merges=merges, batch=batch).values():
        own = {cluster: name.split(", ") for cluster, name in enumerate(names) if name and "part of" not in name}
        assert len(set(map(frozenset, own.values()))) == len(own), names
        for cluster, parts in own.items():
            assert all(is_true(part, table, pd.Series(labels == cluster)) for part in parts), parts
            n_checked += 1
    assert n_checked >= 2


def test_a_name_does_not_say_high_of_a_cluster_that_is_below_average():
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2], [240, 120, 240])
    means = {"income": [35, 10, 90], "visits": [2, 2, 9], "tenure": [1, 1, 9]}
    X = pd.DataFrame({name: rng.normal(np.take(own, kind), own[2] / 25) for name, own in means.items()})
    model = PlainKMeans(3, random_state=0).fit(X)
    middle, poor, rich = (model.names_[model.labels_[row]] for row in (0, 240, 360))
    assert "high" not in middle
    assert "low income" in poor
    assert "low" not in rich


def test_a_cluster_is_not_high_for_a_few_of_its_rows_nor_low_at_everyones_median():
    kind = np.repeat([0, 1, 2], [400, 100, 100])
    gain = np.where((kind == 2) | ((kind == 1) & (np.arange(600) % 5 < 2)), 5_000.0, 0)
    _, names = named([numbers(pd.DataFrame({"gain": gain}))], kind, merges=[[0, 2], [0, 1]])[3]
    assert names == ["gain = 0", "", "high gain"]


def test_with_weights_a_name_is_true_by_weight():
    kind = np.arange(300) % 3
    features = [numbers(pd.DataFrame({"age": np.take([20, 50, 55], kind) + np.arange(300) / 300}))]
    merges = [[0, 1], [0, 2]]
    _, names = named(features, kind, merges=merges, weights=np.take([5.0, 1, 1], kind))[3]
    assert names == ["low age", "part of high age", "high age"]
    assert "high" not in named(features, kind, merges=merges, weights=np.take([1.0, 1, 20], kind))[3][1][1]


def test_a_cluster_with_nothing_of_its_own_is_part_of_its_parent():
    kind = np.arange(120) % 4
    texts = np.take(["send a text", "hello", "play a song", "play a song"], kind).astype(object)
    texts[kind == 1] = [f"greeting{row}" for row in range(30)]
    levels = named([words(texts)], kind, merges=[[2, 3], [0, 1], [0, 2]])
    assert levels[2][1] == ["send, text", "play, song"]
    assert levels[4][1] == ["send, text", "part of send, text", "part of play, song", "part of play, song"]


def test_150_small_clusters_of_texts_are_named_by_their_own_words():
    kind = np.arange(1_200) % 150
    texts = [f"please {f'topic{own}' * (row < 900)} {f'theme{own // 10}'}" for row, own in enumerate(kind)]
    _, names = named([words(texts)], kind)[150]
    assert all(re.search(rf"topic{cluster}\b", name) for cluster, name in enumerate(names))


@pytest.mark.parametrize("matrix", ["auto", "counts", "table"])
def test_names_from_lineages_show_the_taxon(matrix):
    lineage = "k__Bacteria;p__Firmicutes;c__Bacilli;o__Lactobacillales;f__Lactobacillaceae;g__genus{};s__"
    kind = np.arange(90) % 3
    rates = np.where(np.arange(60) // 10 == kind[:, None], 200, 2)
    counts = pd.DataFrame(np.random.default_rng(0).poisson(rates), columns=map(lineage.format, range(60)))
    model = PlainKMeans(3, inputs=Inputs(matrix=matrix), random_state=0).fit(counts)
    for name in model.names_:
        assert re.fullmatch(r"(high )?g__genus\d+, (high )?g__genus\d+", name)


def test_a_long_name_keeps_the_end_that_tells_it_from_others():
    kind = np.arange(60) % 2
    question = "How satisfied are you, all things considered, with the {}"
    table = pd.DataFrame({question.format("price"): kind, question.format("delivery"): 1 - kind})
    assert all("price" in name and "delivery" in name for name in named([numbers(table)], kind)[2][1])


def test_pairs_of_bulk_samples_get_names_and_traits():
    rng = np.random.default_rng(0)
    tissue, species = np.divmod(np.arange(16), 2)
    levels = rng.lognormal(0, 0.2, (16, 80)) * np.where(np.arange(80) // 10 == tissue[:, None], 50, 1)
    X = pd.DataFrame(levels, columns=[f"tissue{gene // 10}_{gene}" for gene in range(80)])
    _, names = named([numbers(X)], tissue, batch=species)[8]
    profiles = audit(tissue, species, X=X, scale="none").to_dict()["profiles"]
    for own, (name, profile) in enumerate(zip(names, profiles, strict=True)):
        assert name.count(f"high tissue{own}_") == 2
        assert {trait["name"][:7] for trait in profile["traits"]} == {f"tissue{own}"}

    noise = audit(tissue, species, X=X * 0 + rng.normal(size=X.shape), scale="none").to_dict()["profiles"]
    assert not any(profile["traits"] for profile in noise)


def embedded_texts():
    rng = np.random.default_rng(0)
    kind = np.arange(120) % 2
    texts = [f"{['when does my flight land', 'how do i bake the bread'][own]} {row}" for row, own in enumerate(kind)]
    return rng.normal(size=(2, 64))[kind] + rng.normal(0, 0.3, (120, 64)), pd.DataFrame({"text": texts})


def test_an_embedding_is_named_by_the_texts_beside_it():
    vectors, notes = embedded_texts()
    notes["size"] = [f"{row} kg" for row in range(120)]
    model = PlainKMeans(2, random_state=0).fit(Dataset(Dataset.of(vectors).views, notes=notes))
    assert "flight" in model.names_[model.labels_[0]]
    assert "bread" in model.names_[model.labels_[1]]
    assert all("column" in name for name in PlainKMeans(2, random_state=0).fit(vectors).names_)


def test_beside_a_text_the_columns_of_an_embedding_describe_nothing():
    vectors, texts = embedded_texts()
    readable = Readable([numbers(pd.DataFrame(vectors).add_prefix("e").assign(stars=3))])
    readable.add_text(texts["text"])
    readable._prefer_words(None)
    assert readable.features[0].names == ["stars"]
    assert "flight" in readable.features[1].names


def test_no_trait_is_shown_beside_plain_means_that_say_the_opposite():
    rng = np.random.default_rng(0)
    kind = np.arange(400) % 2
    batch = rng.random(400) < np.where(kind, 0.2, 0.8)
    X = pd.DataFrame({"masked": 2.0 * kind + 20 * batch, "clear": 2.0 * kind}) + rng.normal(size=(400, 2))
    for profile in audit(kind, batch, X=X, scale="none").to_dict()["profiles"]:
        assert [trait["name"] for trait in profile["traits"]] == ["clear"]
