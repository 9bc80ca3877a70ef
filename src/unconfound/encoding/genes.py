"""Finding a model's genes in new data that may lack some, or call them by other names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

# Only Ensembl's ids lose what follows the dot: AC004556.1 and AC004556.3 are different genes.
_ENSEMBL_VERSION = re.compile(r"^(ens[a-z]*\d+)\.\d+$")
_WAYS = ("by name", "ignoring case or Ensembl version", "through other names in var")


@dataclass(frozen=True)
class GeneMatch:
    """For each of the model's genes, its column in the query and the number of the way that found it, or -1."""

    positions: np.ndarray
    ways: np.ndarray

    def __getitem__(self, genes: np.ndarray) -> "GeneMatch":
        return GeneMatch(self.positions[genes], self.ways[genes])

    @property
    def found(self) -> np.ndarray:
        return self.positions >= 0

    def in_words(self) -> str:
        counts = np.bincount(self.ways[self.found], minlength=len(_WAYS))
        how = ", ".join(f"{count:,} {way}" for count, way in zip(counts, _WAYS, strict=True) if count)
        matched = f"{counts.sum():,} of the model's {len(self.ways):,} genes"
        return f"{matched} ({how})" if how else matched


def match_genes(
    names: list[str], other_names: list[list[str]] | None, query: list[str], query_other_names: list[list[str]] | None
) -> GeneMatch:
    """Each way in turn matches what the stricter ones left. No column of the query stands for two genes.

    Other names come as lists that run parallel to the names, with "" where a gene has none.
    """
    positions = pd.Index(query).get_indexer(names)
    ways = np.where(positions >= 0, 0, -1)
    looser = [([names], [query])]
    if other_names or query_other_names:
        looser.append(([names, *(other_names or [])], [query, *(query_other_names or [])]))
    for way, (ours, theirs) in enumerate(looser, start=1):
        if (positions >= 0).all():
            break
        taken = set(positions.tolist())
        for gene, column in _unambiguous_pairs(ours, theirs):
            if positions[gene] < 0 and column not in taken:
                positions[gene] = column
                ways[gene] = way
    return GeneMatch(positions, ways)


def _unambiguous_pairs(ours: Sequence[list[str]], theirs: Sequence[list[str]]) -> list[tuple[int, int]]:
    """Genes that share a name which no other gene has, unless another such name pairs them otherwise."""
    genes = _sole_owners(ours)
    columns = _sole_owners(theirs)
    pairs = {(genes[name], columns[name]) for name in genes.keys() & columns.keys()}
    pairs_of_gene = Counter(gene for gene, _ in pairs)
    pairs_of_column = Counter(column for _, column in pairs)
    return [(gene, column) for gene, column in pairs if pairs_of_gene[gene] == pairs_of_column[column] == 1]


def _sole_owners(namings: Iterable[list[str]]) -> dict[str, int]:
    """Each folded name that belongs to one gene only, with that gene's position."""
    owners = defaultdict(set)
    for names in namings:
        for position, name in enumerate(names):
            owners[_folded(name)].add(position)
    return {name: min(positions) for name, positions in owners.items() if name and len(positions) == 1}


def _folded(name: str) -> str:
    return _ENSEMBL_VERSION.sub(r"\1", name.strip().casefold())
