"""Auto's sizes and switches, and what each effort makes of them."""

from dataclasses import dataclass
from typing import Any

from unconfound.model.recipe import BaseRecipe, Count

USUAL_STRENGTH = 0.5  # removes the confounder's effect, and no more

# The fields of the networks that Auto once trained, which stored and written recipes may still name.
FORMER_FIELDS = frozenset(
    {"steps", "epochs", "batch_size", "optimiser", "learning_rate", "weight_decay", "ramp_up", "ramp_down", "warm_up"}
    | {"hidden", "augmentation", "embedding_steps", "restarts"}
)


@dataclass(frozen=True, kw_only=True)
class AutoRecipe(BaseRecipe):
    """The defaults are those of normal effort."""

    components: Count = 50
    code: Count = 30  # the width of the embedding
    corrections: Count = 3  # how many of them are tried, the most useful first
    rounds: Count = 8  # of the local correction
    cells: Count = 500  # into which the rows are summed, for the search
    votes_a_doubling: Count = 3  # of the number of clusters, from which the tree is grown
    landmarks: Count = 300  # by which new rows are labelled
    view_steps: Count | None = None  # of Fair-MVC, for several views; None only joins them
    image_steps: Count | None = None  # of the contrastive network for images; None takes pixels as any other numbers


EFFORTS: dict[str, dict[str, Any]] = {
    "quick": {"max_rows": 8_000, "corrections": 1, "rounds": 4, "cells": 300, "votes_a_doubling": 1, "landmarks": 150},
    "normal": {},
    "thorough": {
        "max_rows": 70_000,
        "corrections": 4,
        "rounds": 10,
        "cells": 800,
        "landmarks": 600,
        "view_steps": 1_500,
        "image_steps": 1_200,
    },
}
