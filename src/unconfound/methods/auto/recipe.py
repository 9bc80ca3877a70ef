from dataclasses import dataclass
from typing import Any

from unconfound.model.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class AutoRecipe(Recipe):
    """The defaults are those of normal effort. The schedule is that of the network that learns the chosen clusters."""

    steps: int = 600
    learning_rate: float = 8e-3
    weight_decay: float = 0.05
    ramp_down: float = 0.6
    hidden: tuple[int, ...] = (192, 192)
    code: int = 30
    augmentation: float = 1.0

    components: int = 50
    corrections: int = 4  # how many of them are tried, the most useful first
    rounds: int = 8  # of the local correction
    restarts: int = 2
    view_steps: int = 600  # of Fair-MVC, for several views
    image_steps: int | None = None  # of the contrastive network for images; None takes pixels as any other numbers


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
        "restarts": 4,
        "view_steps": 1_500,
        "image_steps": 1_200,
    },
}
