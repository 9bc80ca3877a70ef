"""A short name for every node of the tree, from what is true of its own rows against all rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.algorithms import dendrograms
from unconfound.algorithms.effects import WithinClasses
from unconfound.algorithms.microclusters import weighted_members
from unconfound.data.matrices import Matrix, chunks, dense, has_gaps
from unconfound.encoding.readable import FEWEST_WITH_A_TRAIT, Features, fewest_with_a_trait
from unconfound.model.names import Names
from unconfound.model.tree import Tree

_LEAST_T = 3.5  # among thousands of genes or words, some stand out by chance
_LEAST_SHARE = {"gene": 0.25, "word": 0.02}  # of a node's rows have what it is named for; of other kinds, over half
_FEWEST_OBSERVED = 10  # rows, or all of a smaller node; a name is shown where the traits of fewer are not
_LEAST_CONTRAST = 0.5  # standard deviations from the sibling, for a trait to be a node's own: Cohen's medium effect
_ROUNDING = 1e-6  # of a column's sum of squares: all that is left if the groups explain it
_CANDIDATES = 6  # of each node, from each run of features
_WIDTH_OF_A_RUN = 4_000  # for `chunks`, which then gives 250 features at a time


@dataclass(frozen=True)
class _Trait:
    effect: float  # against all other rows, in standard deviations
    own_effect: float  # as much of it as holds against the sibling too
    phrase: str
    subjects: frozenset[str]  # the column, or the words, which a name should not repeat
    is_word: bool


def names_from_traits(
    features: list[Features],
    leaves: np.ndarray,
    design: sparse.csr_array,
    tree: Tree,
    weights: np.ndarray | None = None,
) -> Names:
    """Name the nodes from the root down. `design` is that of the confounder, whose effects make no trait."""
    nodes = _Nodes(tree, leaves, design, np.ones(len(leaves)) if weights is None else weights)
    traits: list[list[_Trait]] = [[] for _ in nodes.sibling]
    for each in features:
        for node, trait in nodes.traits(each):
            traits[node].append(trait)

    names = [""] * len(traits)
    level: dict[int, set[str]] = {}  # the parts of each name, at the level that has been reached
    for parent, pair in reversed(list(enumerate(nodes.children, tree.n_leaves))):
        level.pop(parent, None)
        whole = names[parent].removeprefix("part of ")
        are_alike = whole and not any(trait.own_effect for child in pair for trait in traits[child])
        for child in pair:
            wordings = [] if are_alike else _wordings(traits[child])
            parts = next((parts for parts in wordings if set(parts) not in level.values()), [])
            level[child] = set(parts)
            shared = ", ".join(wordings[0]) if wordings else whole  # with a namesake, or else with the parent
            names[child] = ", ".join(parts) or (shared and f"part of {shared}")
    return Names(names, [""] * len(names))


def _wordings(traits: list[_Trait]) -> list[list[str]]:
    """Offer names, the best first: the strongest trait, then one that the sibling lacks, or two if they are words."""
    strongest = sorted(traits, key=lambda trait: -trait.effect)
    chosen: list[_Trait] = []
    for trait in (*strongest[:1], *sorted(strongest, key=lambda trait: -trait.own_effect)):
        if all(trait.subjects.isdisjoint(other.subjects) for other in chosen):
            chosen.append(trait)
    phrases = [trait.phrase for trait in chosen]
    leading = phrases[:-1][: 2 if chosen and chosen[0].is_word else 1]
    return [[*leading, last] for last in phrases[len(leading) :]]


class _Nodes:
    """Sums over the rows of each node. The last node is the root, which has all rows."""

    def __init__(self, tree: Tree, leaves: np.ndarray, design: sparse.csr_array, weights: np.ndarray) -> None:
        self.children = dendrograms.children(tree.merges)
        self.sibling = np.arange(2 * tree.n_leaves - 1)
        self.sibling[self.children] = self.children[:, ::-1]
        self.leaves = leaves
        under = [[leaf] for leaf in range(tree.n_leaves)]
        for first, second in self.children:
            under.append(under[first] + under[second])
        ends = np.cumsum([0, *map(len, under)])
        self.under = sparse.csr_array((np.ones(ends[-1]), np.concatenate(under), ends))[:, : leaves.max() + 1]
        self.regression = WithinClasses(design, tree.owners[leaves])
        self.weights = weights
        self.rows_by_weight = np.searchsorted(weights.cumsum(), (np.arange(len(weights)) + 0.5) * weights.mean())
        self.sizes = self.summed(np.ones((len(leaves), 1)))
        self.fewest = fewest_with_a_trait(self.sizes, len(leaves) / tree.n_clusters)

    def summed(self, values: Matrix, weights: np.ndarray | float = 1.0) -> np.ndarray:
        return self.under @ dense(weighted_members(self.leaves, np.ones(len(self.leaves)) * weights) @ values)

    def traits(self, features: Features) -> Iterator[tuple[int, _Trait]]:
        """Find the best traits of each node, by each of the two effects."""
        by_presence = features.marks_by_presence
        for run in chunks(len(features.names), _WIDTH_OF_A_RUN):
            some = features.only(np.arange(len(features.names))[run]).with_gaps()
            is_word = some.kind == "word"
            subjects = [
                frozenset(each.split() if is_word else [each]) for each in (some.names if is_word else some.columns)
            ]
            for phrases, effects, own in self._true_effects(some, by_presence):
                nodes = np.flatnonzero(effects.any(1))
                best = np.hstack([np.argsort(-each[nodes], kind="stable")[:, :_CANDIDATES] for each in (effects, own)])
                for node, columns in zip(nodes.tolist(), best.tolist(), strict=True):
                    for at in dict.fromkeys(columns):
                        if effect := effects.item(node, at):
                            yield node, _Trait(effect, own.item(node, at), phrases[at], subjects[at], is_word)

    def _true_effects(
        self, features: Features, by_presence: bool
    ) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
        """Give each end's phrases, and its effects as nodes × features: 0 unless the plain figures bear them out."""
        values = features.values.astype(np.float64)
        known = np.ones((values.shape[0], 1))
        if not by_presence or has_gaps(values):
            values = dense(values)
            known = ~np.isnan(values)
            values = np.where(known, values - np.nansum(values, 0) / known.sum(0).clip(min=1), 0)
        observed, weight = self.summed(known), self.summed(known, self.weights)
        means = _ratio(self.summed(values, self.weights), weight)
        effects, contrasts = self._effects(values)
        n_rows = observed[-1]
        explained = _ratio(effects**2 * observed * (n_rows - observed), n_rows**2)
        stands_out = explained * (n_rows - 2) > _LEAST_T**2 * (1 - explained)
        stands_out &= observed >= self.sizes.clip(max=_FEWEST_OBSERVED)
        for sign, has_it, phrases in features.marks(by_presence, self.rows_by_weight):
            having = self.summed(has_it)
            is_true = stands_out & (having >= self.fewest) & (having[-1] >= FEWEST_WITH_A_TRAIT)
            shares = _ratio(self.summed(has_it, self.weights), weight)
            is_true &= (shares > _LEAST_SHARE.get(features.kind, 0.5)) & (shares >= shares[-1])
            is_true &= sign * means > sign * means[-1]
            true = (sign * effects).clip(min=0) * is_true
            yield phrases, true, np.minimum(true, sign * contrasts * (sign * contrasts > _LEAST_CONTRAST))

    def _effects(self, values: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Compare each node with all other rows and with its sibling, once the groups' effects are taken out."""
        design = self.regression.design
        shifts = self.regression.effects(values)
        sums = self.summed(values) - self.summed(design) @ shifts
        raw_squares = (values * values).sum(0)
        squares = raw_squares + ((design.T @ design @ shifts - 2 * dense(design.T @ values)) * shifts).sum(0)
        squares -= sums[-1] ** 2 / self.sizes[-1]
        spreads = np.sqrt(np.where(squares > _ROUNDING * raw_squares, squares, 0) / self.sizes[-1])
        means, others = _ratio(sums, self.sizes), _ratio(sums[-1] - sums, self.sizes[-1] - self.sizes)
        return _ratio(means - others, spreads), _ratio(means - means[self.sibling], spreads)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)
