import math
from dataclasses import dataclass
from typing import Any

from unconfound.model.recipe import Amount, Count, Recipe, Share, Widths

USUAL_STRENGTH = 0.5  # removes the confounder's effect, and no more

# A network has learned a few rows long before it has learned many, so it then takes only a share of its steps.
_ROWS_FOR_ALL_STEPS = 8_000
_LEAST_SHARE_OF_STEPS = 0.4
_FEWEST_STEPS = 150


@dataclass(frozen=True, kw_only=True)
class AutoRecipe(Recipe):
    """The defaults are those of normal effort. The schedule is that of the network that learns the chosen clusters."""

    steps: Count = 600
    learning_rate: Amount = 8e-3
    weight_decay: Amount = 0.05
    ramp_down: Share = 0.6
    hidden: Widths = (192, 192)
    code: Count = 30
    augmentation: Amount = 1.0

    components: Count = 50
    corrections: Count = 6  # how many of them are tried, the most useful first
    rounds: Count = 8  # of the local correction
    embedding_steps: Count = 300  # of the neighbour embedding
    restarts: Count = 2
    view_steps: Count = 600  # of Fair-MVC, for several views
    image_steps: Count | None = None  # of the contrastive network for images; None takes pixels as any other numbers


def steps_for(steps: int, n_rows: int) -> int:
    share = math.sqrt(n_rows / _ROWS_FOR_ALL_STEPS)
    return min(steps, max(_FEWEST_STEPS, math.ceil(steps * max(_LEAST_SHARE_OF_STEPS, share))))


EFFORTS: dict[str, dict[str, Any]] = {
    "quick": {
        "max_rows": 8_000,
        "steps": 250,
        "hidden": (128, 128),
        "corrections": 1,
        "rounds": 4,
        "restarts": 1,
        "view_steps": 250,
    },
    "normal": {},
    "thorough": {
        "max_rows": 70_000,
        "steps": 1_500,
        "hidden": (256, 256),
        "embedding_steps": 800,
        "restarts": 4,
        "view_steps": 1_500,
        "image_steps": 1_200,
    },
}
