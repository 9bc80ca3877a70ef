"""What the names of features say about them: markers of cytometry, taxa, proteins and metabolites."""

import re

import numpy as np

FROM_A_CYTOMETER = "from_a_cytometer"  # the key, in a frame's attrs, that an FCS file sets

_METAL = r"(?:Y|Pd|Rh|Cd|In|Sn|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Pb|Bi)"
_ISOTOPE = rf"(?:{_METAL}\(?\d{{2,3}}\)?(?:D[id])?|\d{{2,3}}{_METAL})"
# An antigen, a metal tag or a detector. A name may hold several, as in "Comp-FITC-A :: CD3".
_MARKER = re.compile(
    rf"(?<![A-Za-z])(?:{_ISOTOPE}|(?i:cd\d|c[cx]c?r\d|hla.?(dr|abc)|tcr|ig[adgm]\b|foxp3|ki.?67|pd.?l?1|nk1.1|ly.?6"
    r"|(pan.?)?c(yto)?k(eratin)?.?\d|vimentin|e.?cadherin|sma\b|fitc|percp|b?u?v\d{3}|alexa|fl\d))|\w-A$"
)
# What an instrument or a segmentation records of an event, and the stains by which events are cleaned and sorted.
_NO_MARKER = re.compile(
    r"(?<![a-z])(time|[fsb]sc|[fs]s\b|(event|cell).?(length|number|num|id|#)|width|cent(er|re|roid)|offset|residual"
    r"|amplitude|beads?|dna|ir.?19[13]|19[13].?ir|dapi|hoechst|cisplatin|viab|live|dead|l/?d\b|zombie|barcode|bc\d"
    r"|bckg|background|area|perimeter|eccentricity|solidity|extent|orientation|(major|minor).?axis|axis.?m"
    r"|(image|object|file).?n|metadata|location|position|^[xyz]$|^(event|label|population|roi|object|image)$)",
    re.IGNORECASE,
)
_BARE_ISOTOPE = re.compile(rf"(?!Cd){_ISOTOPE}(-\d)?")
_FEWEST_MARKERS = 3
_LEAST_SHARE_OF_MARKERS = 0.4  # of a panel's channels; the rest have antigens that are not listed here

# Lineages, numbered or spelled-out sequence variants, QIIME's hashes of those, and Latin names.
_TAXON = re.compile(
    r"[dkpcofgs]__|(z?otu|asv|sotu|denovo)[\W_]?\d|[acgt]{50}|[0-9a-f]{32}$|(bacteria|archaea|fungi|root)[;|.]"
    r"|.*(aceae|bacter|bacill|cocc|monas|myces|vibrio|spir[ai]|plasma_|clostrid|ella(?![a-z])|virus)",
    re.IGNORECASE,
)
_LEAST_SHARE_OF_TAXA = 0.25  # many genera have no telling ending
# UniProt, HMDB, KEGG, peaks by mass and time, lipids, and the endings of chemical names.
MOLECULE = re.compile(
    r"(sp\||tr\|)?([OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d[A-Z][A-Z\d]{2}\d)|HMDB\d|C\d{5}$|M\d+T\d|\d+\.\d+[_@/]\d|.*m/z"
    r"|.*\d:\d|(?i:.*(acid|[a-z]{3}(ine|ate|ose|ol))$)"
)
_RANK = re.compile(r"\s*[;|]\s*")
_EMPTY_RANK = re.compile(r"([a-z]?__)?(NA|Other|unclassified)?")


def measure_markers(channels: list[str]) -> np.ndarray:
    """Marks all but time, scatter, shape and the like, the height and width of pulses, and tags without an antibody."""
    has_areas = any(re.search(r"-A\b", name) and not _NO_MARKER.search(name) for name in channels)
    is_marker = np.array(
        [not (_NO_MARKER.search(name) or (has_areas and re.search(r"-[HW]\b", name))) for name in channels], bool
    )
    is_bare = np.array([_BARE_ISOTOPE.fullmatch(name) is not None for name in channels], bool)
    is_named = is_marker & ~is_bare
    return is_named if is_named.sum() >= _FEWEST_MARKERS else is_marker


def are_a_panel(names: list[str]) -> bool:
    """Whether they are the channels of a cytometer."""
    channels = np.array(names, object)[measure_markers(names)]
    n_known = sum(_MARKER.search(name) is not None for name in channels)
    return n_known >= max(_FEWEST_MARKERS, _LEAST_SHARE_OF_MARKERS * len(channels))


def are_taxa(names: list[str]) -> bool:
    return sum(_TAXON.match(name) is not None for name in names) > _LEAST_SHARE_OF_TAXA * len(names)


def last_rank(lineage: str) -> str:
    """The lowest rank that has a name, which is the part that tells taxa apart."""
    ranks = [rank for rank in _RANK.split(lineage) if not _EMPTY_RANK.fullmatch(rank)]
    return ranks[-1] if ranks else lineage
