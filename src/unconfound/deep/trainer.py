"""The optimiser loop. A method supplies phases; the loop knows nothing else about it."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from unconfound.deep import replay
from unconfound.deep.checkpoints import next_training
from unconfound.deep.device import threads_for
from unconfound.deep.optimisers import STEPS_TO_SUBNORMAL, Optimiser
from unconfound.errors import TrainingError
from unconfound.findings import notice
from unconfound.model.method import History, Progress
from unconfound.model.recipe import Recipe, rows_in_a_batch

Terms: TypeAlias = replay.Terms

_MOST_RECORDS = 100


@dataclass(frozen=True)
class Phase:
    """A stretch of training. `begin` runs even if the stretch has no steps."""

    share: float
    loss: Callable[[Tensor], Terms]  # from a batch's row numbers to named terms
    begin: Callable[[], None] = lambda: None
    pace: float = 1.0  # a factor on the learning rate
    helpers: Sequence[nn.Module] = ()  # trained beside the network, and no part of the model
    carried: Callable[[], Sequence[Tensor]] = tuple  # what `begin` or `loss` changes besides, for a checkpoint
    is_replayable: bool = False  # `loss` reads no value and changes its state in place, so a GPU can record it


def train(
    network: nn.Module,
    phases: Sequence[Phase],
    weights: Mapping[str, float],
    recipe: Recipe,
    n_rows: int,
    generator: torch.Generator,
    progress: Progress | None = None,
) -> History:
    """Minimise the weighted sum of each phase's terms, and return their means along the way.

    Every term needs a weight, so that a misspelt one cannot pass for a weight of 1.
    """
    helpers = [module for phase in phases for module in phase.helpers]
    run = _Run(nn.ModuleList([network, *helpers]), recipe, n_rows, generator)
    recent: dict[str, list[Tensor]] = defaultdict(list)
    record_every, share_done = math.ceil(run.total / _MOST_RECORDS), 0.0
    with threads_for(network, rows_in_a_batch(recipe, n_rows)), next_training() as checkpoint:
        earlier = checkpoint and checkpoint.earlier
        if earlier and not run.can_restore(earlier):
            notice("An earlier release prepared this training otherwise, so it starts again.")
            earlier = None
        for number, phase in enumerate(phases):
            network.eval()
            phase.begin()
            network.train()
            share_done += phase.share
            end = round(share_done * run.total)
            if earlier and number < earlier["phase"]:
                continue
            if earlier and number == earlier["phase"]:
                run.restore(earlier, phase)
            learn = run.learner(phase, weights)
            while run.step < end:
                for name, term in run.advance(learn, phase.pace).items():
                    recent[name].append(term)
                if run.step % record_every == 0 or run.step == end:  # reading a value stalls a GPU
                    run.history.append(_record(run.step, recent, network))
                    recent.clear()
                    if checkpoint is not None and checkpoint.is_due(is_last_step=run.step == run.total):
                        checkpoint.write({"phase": number, **run.state(phase)})
                if progress is not None:
                    progress(run.step, run.total)
    network.eval()
    return run.history


class _Run:
    """All that changes from one step to the next."""

    def __init__(self, modules: nn.Module, recipe: Recipe, n_rows: int, generator: torch.Generator) -> None:
        self.modules, self.recipe, self.generator = modules, recipe, generator
        self.optimiser = Optimiser(modules.parameters(), recipe, generator.device)
        self.order = torch.arange(n_rows, device=generator.device)
        self.batches_an_epoch = math.ceil(n_rows / rows_in_a_batch(recipe, n_rows))
        self.total = recipe.steps if recipe.epochs is None else recipe.epochs * self.batches_an_epoch
        self.step, self.history = 0, History()

    def learner(self, phase: Phase, weights: Mapping[str, float]) -> Callable[[Tensor], Terms]:
        def learn(rows: Tensor) -> Terms:
            self.optimiser.clear_gradients()
            terms = phase.loss(rows)
            if unweighted := terms.keys() - weights.keys():
                raise KeyError(f"The terms {sorted(unweighted)} have no weight among {sorted(weights)}.")
            torch.stack([weights[name] * term for name, term in terms.items()]).sum().backward()
            self.optimiser.step()
            return {name: term.detach() for name, term in terms.items()}

        can_replay = (
            phase.is_replayable and self.recipe.optimiser == "adam" and replay.is_possible(self.generator.device)
        )
        return replay.Replay(learn, self.generator) if can_replay else learn

    def advance(self, learn: Callable[[Tensor], Terms], pace: float) -> Terms:
        self.optimiser.set_learning_rate(pace * learning_rate(self.recipe, self.step, self.total))
        terms = learn(self._batch())
        self.step += 1
        if self.step % STEPS_TO_SUBNORMAL == 0:
            self.optimiser.drop_faded_moments()
        return terms

    def _batch(self) -> Tensor:
        """Epochs are shuffled, and cut evenly so that no last batch is tiny."""
        position, (size, larger) = self.step % self.batches_an_epoch, divmod(len(self.order), self.batches_an_epoch)
        if position == 0:
            self.order = torch.randperm(len(self.order), generator=self.generator, device=self.generator.device)
        start = position * size + min(position, larger)
        return self.order[start : start + size + (position < larger)]

    def state(self, phase: Phase) -> dict[str, Any]:
        def arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
            return {name: values.cpu().numpy().copy() for name, values in tensors.items()}

        return {
            "step": self.step,
            "history": list(self.history),
            "modules": arrays(self.modules.state_dict()),
            "optimiser": {str(key): arrays(each) for key, each in sorted(self.optimiser.state.items())},
            "carried": [values.cpu().numpy().copy() for values in (self.order, *phase.carried())],
            "generator": self.generator.get_state().numpy(),
        }

    def can_restore(self, state: dict[str, Any]) -> bool:
        shapes = {name: tuple(values.shape) for name, values in self.modules.state_dict().items()}
        stored = {name: values.shape for name, values in state["modules"].items()}
        return shapes == stored and len(state["carried"][0]) == len(self.order)

    def restore(self, state: dict[str, Any], phase: Phase) -> None:
        def tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
            return {name: torch.tensor(values, device=self.generator.device) for name, values in arrays.items()}

        self.step, self.history = state["step"], list(state["history"])
        self.modules.load_state_dict(tensors(state["modules"]))
        self.optimiser.state = {int(key): tensors(each) for key, each in state["optimiser"].items()}
        for values, stored in zip((self.order, *phase.carried()), state["carried"], strict=True):
            values.data = torch.tensor(stored, device=self.generator.device)
        self.generator.set_state(torch.tensor(state["generator"]))


def learning_rate(recipe: Recipe, step: int, total: int) -> float:
    rising = (step + 1) / max(1, recipe.ramp_up * total)
    falling = (total - step) / max(1, recipe.ramp_down * total)
    return recipe.learning_rate * min(1, rising, falling)


@torch.no_grad()
def _record(step: int, recent: dict[str, list[Tensor]], network: nn.Module) -> dict[str, float]:
    means = {name: torch.stack(values).mean().item() for name, values in recent.items()}
    broken = [f"the {name} term of the loss" for name, mean in means.items() if not math.isfinite(mean)]
    if broken or not torch.stack([weights.sum() for weights in network.parameters()]).isfinite().all():
        raise TrainingError(
            f"Training stopped at step {step}: {(broken or ['a weight'])[0]} is no longer finite. "
            "Standardise the features (--scale columns), or use a recipe with a lower learning rate."
        )
    return {"step": step, **means}
