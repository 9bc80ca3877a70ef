"""A short name for every node of the tree, from what sets it apart from all other rows and from its sibling."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.algorithms import dendrograms
from unconfound.algorithms.effects import WithinClasses
from unconfound.data.matrices import Matrix, chunks, dense, has_gaps
from unconfound.encoding.readable import FEWEST_WITH_A_TRAIT, Features
from unconfound.model.names import Names
from unconfound.model.tree import Tree

_LEAST_Z = 3.5  # among thousands of genes or words, some stand out by chance
_LEAST_SHARE = {"category": 0.5, "gene": 0.25, "word": 0.02}  # of a node's rows that have what it is named for
_FEWEST_OBSERVED = 10  # rows; a name is shown where the traits of fewer are not
_ONE_GROUPS_OWN = 0.6  # the part of its effect that a word loses if only one source uses it
_CANDIDATES = 3  # of each node, from each run of features
_LONGEST_PART = 40  # characters
_WIDTH_OF_A_RUN = 4_000  # for `chunks`, which then gives 250 features at a time


@dataclass(frozen=True)
class _Trait:
    effect: float  # its size, in standard deviations
    phrase: str
    subjects: frozenset[str]  # the column, or the words, which a name should not repeat
    is_word: bool


def names_from_traits(all_features: list[Features], leaves: np.ndarray, design: sparse.csr_array, tree: Tree) -> Names:
    """`design` is that of the confounder, whose effects are taken out first."""
    nodes = _Nodes(tree, leaves, design)
    against_all: list[list[_Trait]] = [[] for _ in nodes.sibling]
    against_sibling: list[list[_Trait]] = [[] for _ in nodes.sibling]
    for features in all_features:
        by_presence = features.marks_by_presence
        for run in chunks(len(features.names), _WIDTH_OF_A_RUN):
            some = features.only(np.arange(len(features.names))[run]).with_gaps()
            for found, effects in zip((against_all, against_sibling), nodes.effects(some, by_presence), strict=True):
                for node, trait in _strongest(some, effects):
                    found[node].append(trait)

    names = [_composed(*pair) for pair in zip(against_all, against_sibling, strict=True)]
    for parent, pair in reversed(list(enumerate(nodes.children, tree.n_leaves))):
        for child in pair:
            names[child] = names[child] or names[parent]
    return Names(names, [""] * len(names))


class _Nodes:
    """Sums over the rows of each node."""

    def __init__(self, tree: Tree, leaves: np.ndarray, design: sparse.csr_array) -> None:
        self.children = dendrograms.children(tree.merges)
        self.sibling = np.arange(2 * tree.n_leaves - 1)
        self.sibling[self.children] = self.children[:, ::-1]
        positions = (leaves, np.arange(len(leaves)))
        self.members = sparse.csr_array((np.ones(len(leaves)), positions), (tree.n_leaves, len(leaves)))
        self.regression = WithinClasses(design, tree.owners[leaves])
        self.sizes = self.summed(np.ones((len(leaves), 1)))
        self.design_sums = self.summed(design)
        self.gram = (design.T @ design).toarray()

    def summed(self, values: Matrix) -> np.ndarray:
        sums = np.empty((len(self.sibling), values.shape[1]))
        n_leaves = self.members.shape[0]
        sums[:n_leaves] = dense(self.members @ values)
        for parent, (first, second) in enumerate(self.children, n_leaves):
            sums[parent] = sums[first] + sums[second]
        return sums

    def effects(self, features: Features, by_presence: bool) -> Iterator[np.ndarray]:
        """Nodes × features, against all other rows and then against the sibling. 0 where there is no trait."""
        values = features.values.astype(np.float64)
        has = (values > 0).astype(float)
        observed = self.sizes
        if isinstance(values, np.ndarray) or has_gaps(values):
            values = dense(values)
            known = ~np.isnan(values)
            observed = self.summed(known.astype(float))
            values = np.where(known, values - np.nansum(values, axis=0) / observed[-1].clip(min=1), 0)
        sums, spreads = self._without_the_groups(values)

        is_enough = observed >= _FEWEST_OBSERVED
        discount = np.ones(values.shape[1])
        if by_presence:
            fewest = np.maximum(FEWEST_WITH_A_TRAIT, _LEAST_SHARE.get(features.kind, 0) * observed)
            is_enough = is_enough & (self.summed(has) >= fewest)
            discount -= _ONE_GROUPS_OWN * self._confinement(has)
        for others in (lambda table: table[-1] - table, lambda table: table[self.sibling]):
            with np.errstate(divide="ignore", invalid="ignore"):
                effects = (sums / self.sizes - others(sums) / others(self.sizes)) / spreads
                z = effects / np.sqrt(1 / observed + 1 / others(observed))
            is_trait = is_enough & np.isfinite(z) & ((z if by_presence else np.abs(z)) > _LEAST_Z)
            yield np.where(is_trait, effects * discount, 0)

    def _confinement(self, has: Matrix) -> np.ndarray:
        """From 0 for a feature that all groups have alike, to 1 for one that only a single group has."""
        design = self.regression.design
        is_group = (self.gram.diagonal() == self.design_sums[-1]) & (self.design_sums[-1] < self.sizes[-1])
        overall = (self.design_sums[-1] / self.sizes[-1])[is_group, None]
        shares = dense(design.T @ has)[is_group] / has.sum(0).clip(min=1)
        return np.max((shares - overall) / (1 - overall), axis=0, initial=0)

    def _without_the_groups(self, values: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each node's sums, and each column's standard deviation: NaN if the groups explain all of it."""
        effects = self.regression.effects(values)
        sums = self.summed(values) - self.design_sums @ effects
        raw_squares = (values * values).sum(0)
        cross = dense(self.regression.design.T @ values)
        squares = raw_squares + ((self.gram @ effects - 2 * cross) * effects).sum(0) - sums[-1] ** 2 / self.sizes[-1]
        return sums, np.sqrt(np.where(squares > 1e-6 * raw_squares, squares, np.nan) / self.sizes[-1])


def _strongest(features: Features, effects: np.ndarray) -> Iterator[tuple[int, _Trait]]:
    best = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :_CANDIDATES]
    for node, rank in np.argwhere(np.take_along_axis(effects, best, 1)):
        column = best[node, rank]
        effect = effects[node, column]
        name = features.names[column]
        phrase = name if len(name) <= _LONGEST_PART else f"{name[: _LONGEST_PART - 1]}…"
        if features.kind == "number":
            phrase = f"{'high' if effect > 0 else 'low'} {phrase}"
        elif features.kind == "date":
            phrase = f"{'late' if effect > 0 else 'early'} {phrase}"
        is_word = features.kind == "word"
        subjects = name.split() if is_word else [features.columns[column]]
        yield node, _Trait(abs(effect), phrase, frozenset(subjects), is_word)


def _composed(against_all: list[_Trait], against_sibling: list[_Trait]) -> str:
    """The best trait of each sort, and a third if they are words."""
    own, sibling = (sorted(each, key=lambda trait: -trait.effect) for each in (against_all, against_sibling))
    chosen: list[_Trait] = []
    for trait in (*own[:1], *sibling[:1], *own[1:], *sibling[1:]):
        if all(trait.subjects.isdisjoint(other.subjects) for other in chosen):
            chosen.append(trait)
        if len(chosen) == (3 if chosen[0].is_word else 2):
            break
    return ", ".join(trait.phrase for trait in chosen)
