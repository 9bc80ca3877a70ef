"""The content of a model file, in format version 3. docs/model-file.md says what each part means.

The names here *are* the format. The classes in memory have fields of the same names, but for those that
`records.py` lists. A change here, once it is released, needs a new version and a migration.
"""

from typing import Any, Literal

import msgspec
import numpy as np


class Vector(np.ndarray):
    RANK = 1


class Grid(np.ndarray):
    RANK = 2


class Kernels(np.ndarray):
    RANK = 4


class Part(msgspec.Struct, tag_field="part", tag=str.lower):
    """Each object names its kind under "part"."""


# How the features are encoded


class Source(Part):
    from_file: bool
    id_column: str | None
    layer: str | None
    obsm: str | None
    numbered_width: int
    joined_views: list[str]


class Plain(Part):
    width: int
    centres: Vector | None
    spreads: Vector | None


class Projection(Part):
    centre: Vector
    axes: Grid


class Filler(Part):
    means: Vector
    loadings: Grid


class Numbers(Part):
    columns: list[str]
    dates: list[tuple[str, bool | None]]
    scaling: Plain
    medians: Vector | None
    tail_units: Vector | None


class Category(Part):
    column: str
    levels: list[str]
    has_others: bool
    weight: float


class Encoder(Part):
    name: str
    revision: str
    pooling: Literal["mean", "first token", "pooler", "modules"]
    image_size: int | None


class Media(Part):
    column: str
    encoder: Encoder | None
    image_size: int | None
    width: int
    weight: float


class Table(Part):
    columns: list[str]
    blocks: list[Numbers | Category | Media]
    set_aside: dict[str, str] = {}


class Counts(Part):
    genes: Vector
    names_of_genes: list[str] | None
    means: Vector
    spreads: Vector
    usual_depth: float
    projection: Projection
    other_names: list[list[str]] | None = None
    depth_shares: Vector | None = None
    variances: Vector | None = None
    depth_of_fitted_genes: bool = False
    log_base: float | None = None
    has_fractions: bool = False


class Antibodies(Part):
    scaling: Plain
    usual_level: float | None


class Cytometry(Part):
    cofactors: Vector


class Abundances(Part):
    name: Literal["bulk", "microbiome", "intensities"]
    is_logged: bool
    usual: Vector
    chosen: Vector
    filler: Filler | None
    other_names: list[list[str]] | None


class Signals(Part):
    floors: Vector
    scaling: Plain


class View(Part):
    name: str
    shape: list[int]
    columns: list[str] | None
    encoder: Table | Plain | Counts | Signals | Antibodies | Cytometry | Abundances
    filler: Filler | None
    set_aside: list[str] = []


class Encoding(Part):
    views: list[View]
    source: Source
    allow_missing: bool
    missing: dict[str, list[str]] = {}
    factors: Vector | None = None
    view_factors: Vector | None = None


class Variable(Part):
    name: str
    groups: list[str] | None
    mean: float
    spread: float


# Networks


class Dense(Part):
    weights: Grid
    bias: Vector


class ReLU(Part):
    pass


class BatchNorm(Part):
    mean: Vector
    variance: Vector
    scale: Vector
    bias: Vector


class Convolution(Part):
    kernels: Kernels
    bias: Vector
    stride: int


class TransposedConvolution(Part):
    kernels: Kernels
    bias: Vector


class PixelShuffle(Part):
    pass


class Unflatten(Part):
    height: int
    width: int
    channels_last: bool


class Flatten(Part):
    height: int
    width: int
    channels_last: bool


class GroupEffects(Part):
    gains: Vector
    shifts: Grid
    prototypes: Grid
    log_shares: Grid
    squeeze: Grid


class Bumps(Part):
    landmarks: Grid
    sharpness: float


class Network(Part):
    layers: list[
        GroupEffects
        | Bumps
        | Dense
        | ReLU
        | BatchNorm
        | Convolution
        | TransposedConvolution
        | PixelShuffle
        | Unflatten
        | Flatten
    ]
    shortcut: Grid | None = None


# From encoded features to clusters


class Feed(Part):
    centre: Vector
    axes: Grid | None
    unit: float
    shape: list[int]


class Centroids(Part):
    centres: Grid
    sharpness: float


class StudentT(Part):
    centres: Grid


class Classifier(Part):
    network: Network


class Logits(Part):
    embedding_width: int


class Landmarks(Part):
    projection: Grid
    places: Grid
    labels: Vector
    n_clusters: int
    n_neighbours: int
    sizes: Vector


class JoinedViews(Part):
    feed: Feed
    encoder: Network
    head: Centroids | StudentT | Classifier | Logits | Landmarks
    fillers: list[Filler] = []


class ViewInput(Part):
    filler: Filler
    projection: Projection | None


class VotingViews(Part):
    inputs: list[ViewInput]
    encoders: list[Network]
    centres: Grid
    sharpness: float


class Effects(Part):
    coefficients: Grid
    offset: Vector
    mean: Vector
    span: Grid


class Residuals(Part):
    feed: Feed
    encoder: Network
    effects: Effects
    head: Centroids


class Components(Part):
    centre: Vector
    axes: Grid
    effects: Grid
    mean_design: Vector


class Decoder(Part):
    skip: Network
    network: Network
    components: Components | None
    unit: float
    gives_logits: bool
    takes_centroids: bool
    takes_groups: bool


# What the fit found


class Ranking(Part):
    names: list[str]
    scores: list[float]
    agreement: list[float]


class TradeOff(Part):
    strengths: list[float]
    leakage: list[float]
    kept: list[float]


class Choice(Part):
    ranking: Ranking | None = None
    fidelity: float = 1.0
    trade_off: TradeOff | None = None
    kept_a_factor: bool = False
    agreement: float | None = None


class Solution(Part):
    predictor: JoinedViews | VotingViews | Residuals
    centres: Grid
    history: list[dict[str, int | float]]
    decoder: Decoder | None = None
    choice: Choice | None = None
    order: Vector | None = None


class Region(Part):
    landmarks: Grid
    radius: float


class Count(Part):
    counts: list[int]
    clarity: list[float]
    chosen: int


class Burden(Part):
    attribute: str
    group: str
    rows: int
    moved: int
    share: float


class MeasuredGap(Part):
    rows: int
    gap: float
    gap_low: float
    gap_high: float
    ratio: float
    ratio_low: float
    ratio_high: float


class Price(Part):
    moved: Vector
    sizes_before: Vector
    sizes_after: Vector
    gap_before: float
    gap_after: float
    ratio_before: float
    ratio_after: float
    added_distance: float
    flows: Grid | None = None
    burdens: list[Burden] = []
    held_out: MeasuredGap | None = None
    stand_ins: list[str] = []


class Tree(Part):
    projection: Projection | None
    centres: Grid
    owners: Vector
    sharpness: float
    merges: Grid
    sizes: Vector
    confusion: Grid
    levels: list[int]
    clarity: Vector
    n_clusters: int


class Split(Part):
    tree: Tree
    cluster: int
    encoding: Encoding
    predictor: JoinedViews | VotingViews | Residuals


class InputSpace(Part):
    means: Vector
    weights: Vector
    axes: Grid


class Patches(Part):
    centres: Grid
    whitening: Grid
    radii: Vector


class Outliers(Part):
    space: InputSpace
    patches: Patches
    limit: float


class Rarity(Part):
    patches: Patches
    ordinary: Vector


class Novelty(Part):
    space: InputSpace
    rarity: Rarity
    spreads: Vector
    gap_shares: Vector


class Atlas(Part):
    whitening: Grid
    effects: Grid
    mean_design: Vector
    shift_covariance: Grid
    prototypes: Grid
    classes: Vector
    sizes: Vector
    rarity: Rarity
    labels: list[str]
    weights: Grid
    bias: Vector
    blinding: Grid


class Coverage(Part):
    novelty: Novelty
    atlas: Atlas
    of_genes: "Coverage | None" = None


class Names(Part):
    from_traits: list[str]
    given: list[str]


class Weighting(Part):
    column: str | None
    total: float
    of_leaves: Vector
    effective_rows: float | None = None


class Guesser(Part):
    fillers: list[Filler]
    feed: Feed
    networks: list[Network]


class BlindRule(Part):
    guesser: Guesser
    offsets: list[Grid]
    stand_ins: list[str]
    held_out: MeasuredGap | None


class Succession(Part):
    names: list[str]
    shares: Vector
    overlap: Grid
    n_rows: float


class Baseline(Part):
    kinds: list[Literal["number", "date", "category", "gene", "word", "blank", "group", "attribute"]]
    columns: list[str]
    names: list[str]
    means: Vector
    spreads: Vector
    rows: Vector
    ties: Vector


class CorrectedComponents(Part):
    filler: Filler
    projection: Projection
    network: Network


class Revision(Part):
    tree: Tree
    components: CorrectedComponents
    network: Network
    reaches: Grid
    axes: Grid
    n_answers: int
    n_edits: int
    n_checks: int
    accuracy: tuple[float, float, float] | None
    n_skipped_checks: int = 0


class Model(Part):
    method: str
    settings: dict[str, Any]
    recipe: dict[str, Any]
    encoding: Encoding
    confounders: list[Variable]
    solution: Solution
    coverage: Coverage | Region
    count: Count | None
    labels: Vector
    balance: Price | None
    tree: Tree
    leaves: Vector | None = None
    splits: list[Split | Revision] = []
    outliers: Outliers | None = None
    known_counts: Grid | None = None
    naming: Names | None = None
    kept: list[str] = []
    weighting: Weighting | None = None
    rule: BlindRule | None = None
    succession: Succession | None = None
    tallied_sizes: Vector | None = None
    baseline: Baseline | None = None
    weighted_baseline: Baseline | None = None
