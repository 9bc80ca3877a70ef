"""What the names of features, and the types that a file gives them, say about the assay."""

import re
from collections.abc import Collection
from typing import Literal

from unconfound.data.dataset import distinct_names

Assay = Literal["genes", "antibodies", "other"]

# Ensembl, RefSeq and the model organisms' databases; microbes' variants; and plainly numbered genes.
_GENE_ID = re.compile(
    r"ens[a-z]*[gt]\d{6}|[nx][mr]_\d{6}|fbgn\d{7}|wbgene\d{8}|at[1-5cm]g\d{5}|y[a-p][lr]\d{3}[wc]"
    r"|(gene|otu|asv|transcript)[\W_]?\d",
    re.IGNORECASE,
)
# Large families of symbols, of which any hundreds of a vertebrate's genes hold several.
_FAMILY = re.compile(
    r"(?:.*_)?(m?rp[ls]|slc|znf|zfp|tmem|cd|col|krt|cxcl|ccl|il|ifit?|s100a|atp|nduf[abs]|cox|eif|psm[abcd]|rab|fam"
    r"|ccdc|linc|cyp|gm|hsp[abd]|igf|mmp|sox|klf|usp|ddx)\d|(mt|hla|h2)[-.][a-z]",
    re.IGNORECASE,
)
_FEWEST_FAMILIES = 4
_LEAST_SHARE_IN_FAMILIES = 0.03
_MOST_NAMES = 2_000  # evenly spaced ones, by which a longer list is judged

_ANTIBODY_TYPE = re.compile(r"antibody( capture)?|antibodies|adts?|prot(eins?)?|cite", re.IGNORECASE)
_OTHER_TYPE = re.compile(r"(crispr guide|multiplexing|antigen) capture|custom|peaks|atac|hto", re.IGNORECASE)
_ANTIBODY_NAME = re.compile(r"total[\W_]?seq|^adt[-_.:]|[-_.](adt|prot|protein)$|[|_]pabo$", re.IGNORECASE)
_HASHTAG_NAME = re.compile(r"hashtag|^hto[\W_]?\d|^hto[\W_]", re.IGNORECASE)


def are_mostly(pattern: re.Pattern[str], names: list[str]) -> bool:
    return 2 * sum(pattern.match(name) is not None for name in names) > len(names)


def are_genes(names: Collection[object]) -> bool:
    """Whether they are mostly ids of genes, or hold the symbols that any long list of genes does."""
    sample = [str(name) for name in list(names)[:: len(names) // _MOST_NAMES + 1]]
    if are_mostly(_GENE_ID, sample):
        return True
    families = [(match[1] or match[2]).lower() for match in map(_FAMILY.match, sample) if match]
    return len(set(families)) >= _FEWEST_FAMILIES and len(families) >= _LEAST_SHARE_IN_FAMILIES * len(sample)


def symbols_of(names: list[str], other_names: list[list[str]] | None) -> list[str]:
    """The names, or where those are a database's ids, the symbols that go with them."""

    def are_ids(naming: list[str]) -> bool:
        return are_mostly(_GENE_ID, naming[:_MOST_NAMES])

    symbols = next((naming for naming in other_names or [] if not are_ids(naming)), None)
    if symbols is None or not are_ids(names):
        return names
    return distinct_names([symbol or name for symbol, name in zip(symbols, names, strict=True)])


def means_antibodies(title: str) -> bool:
    """Of a feature's type, or of the name of a modality."""
    return _ANTIBODY_TYPE.fullmatch(title) is not None


def assay_of(name: str, feature_type: str | None) -> Assay:
    """Hashtags are antibodies too, but tell only which sample a cell came from."""
    if _HASHTAG_NAME.search(name) or _OTHER_TYPE.fullmatch(feature_type or ""):
        return "other"
    is_antibody = _ANTIBODY_NAME.search(name) if feature_type is None else means_antibodies(feature_type)
    return "antibodies" if is_antibody else "genes"
