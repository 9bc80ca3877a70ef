"""torch's update rules as plain functions. Its Optimizer classes import its compiler, which takes over a second."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from unconfound.model.recipe import Recipe

_MOMENTUM = 0.9
_ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}  # Kingma and Ba 2015
_FADED = 1e-34  # far too small to move a weight
STEPS_TO_SUBNORMAL = 50  # a moment takes longer than this to fade from there


class Optimiser:
    """AdamW, or SGD with momentum. A weight that has no gradient is left alone.

    `state` has the layout and the names of torch's own, as checkpoints hold it.
    """

    def __init__(self, weights: Iterable[nn.Parameter], recipe: Recipe, device: torch.device) -> None:
        self.weights = list(weights)
        self.recipe = recipe
        self.state: dict[int, dict[str, Tensor]] = {}
        self._is_recordable = device.type == "cuda" and recipe.optimiser == "adam"
        # A recorded step reads its learning rate from the card.
        self._rate: Tensor | float = torch.zeros((), device=device) if self._is_recordable else 0.0

    def set_learning_rate(self, rate: float) -> None:
        self._rate = self._rate.fill_(rate) if isinstance(self._rate, Tensor) else rate

    def clear_gradients(self) -> None:
        for weights in self.weights:
            weights.grad = None

    @torch.no_grad()
    def step(self) -> None:
        found = {number: weights.grad for number, weights in enumerate(self.weights) if weights.grad is not None}
        for number in found.keys() - self.state.keys():
            self.state[number] = self._first_state(self.weights[number])
        weights: list[Tensor] = [self.weights[number] for number in found]
        gradients = list(found.values())

        def state(name: str) -> list[Tensor]:
            return [self.state[number][name] for number in found]

        usual = {"weight_decay": self.recipe.weight_decay, "maximize": False}
        if self.recipe.optimiser == "sgd":
            momentum = {"momentum": _MOMENTUM, "dampening": 0, "nesterov": False}
            sgd(weights, gradients, state("momentum_buffer"), lr=self._rate, **momentum, **usual)  # type: ignore[arg-type]
        else:
            moments = {"exp_avgs": state("exp_avg"), "exp_avg_sqs": state("exp_avg_sq"), "max_exp_avg_sqs": []}
            kernel = {"fused": True, "capturable": self._is_recordable, "amsgrad": False}
            adamw(weights, gradients, state_steps=state("step"), lr=self._rate, **moments, **kernel, **_ADAM, **usual)  # type: ignore[arg-type]

    @torch.no_grad()
    def drop_faded_moments(self) -> None:
        """Those of a dead unit fade into subnormal numbers and stay there, where a CPU can be ten times slower."""
        for state in self.state.values():
            for moment in state.values():
                moment.masked_fill_(moment.abs() < _FADED, 0)

    def _first_state(self, weights: Tensor) -> dict[str, Tensor]:
        if self.recipe.optimiser == "sgd":
            return {"momentum_buffer": torch.zeros_like(weights)}
        moments = {name: torch.zeros_like(weights) for name in ("exp_avg", "exp_avg_sq")}
        return {"step": torch.zeros((), device=weights.device), **moments}
