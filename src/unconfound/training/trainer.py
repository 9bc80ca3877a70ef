"""The optimiser loop. A method supplies phases; the loop knows nothing else about it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor, nn

from unconfound.errors import TrainingError
from unconfound.training.device import threads_for
from unconfound.training.recipe import Recipe

Terms: TypeAlias = dict[str, Tensor]
Progress: TypeAlias = Callable[[int, int], None]
History: TypeAlias = list[dict[str, float]]

_MOST_RECORDS = 100


@dataclass(frozen=True)
class Phase:
    """A stretch of training. `begin` runs even if the stretch has no steps."""

    share: float
    loss: Callable[[Tensor], Terms]  # from a batch's row numbers to named terms
    begin: Callable[[], None] = lambda: None
    pace: float = 1.0  # a factor on the learning rate
    helpers: Sequence[nn.Module] = ()  # trained beside the network, and no part of the model


def train(
    network: nn.Module,
    phases: Sequence[Phase],
    weights: Mapping[str, float],
    recipe: Recipe,
    n_rows: int,
    generator: torch.Generator,
    progress: Progress | None = None,
) -> History:
    """Minimise the weighted sum of each phase's terms, and return their means along the way."""
    batches_an_epoch = math.ceil(n_rows / recipe.rows_in_a_batch(n_rows))
    total = recipe.steps if recipe.epochs is None else recipe.epochs * batches_an_epoch
    batches = _batches(n_rows, batches_an_epoch, generator)
    optimiser = _optimiser(nn.ModuleList([network, *(each for phase in phases for each in phase.helpers)]), recipe)
    history: History = []
    recent: dict[str, list[Tensor]] = defaultdict(list)
    record_every = math.ceil(total / _MOST_RECORDS)
    step, share_done = 0, 0.0
    with threads_for(network, recipe.rows_in_a_batch(n_rows)):
        for phase in phases:
            network.eval()
            phase.begin()
            network.train()
            share_done += phase.share
            end = round(share_done * total)
            while step < end:
                optimiser.param_groups[0]["lr"] = phase.pace * learning_rate(recipe, step, total)
                terms = phase.loss(next(batches))
                optimiser.zero_grad()
                torch.stack([weights.get(name, 1.0) * term for name, term in terms.items()]).sum().backward()
                optimiser.step()
                step += 1
                for name, term in terms.items():
                    recent[name].append(term.detach())
                if step % record_every == 0 or step == end:  # reading a value stalls a GPU, so not at every step
                    history.append(_record(step, recent, network))
                    recent.clear()
                if progress is not None:
                    progress(step, total)
    network.eval()
    return history


def learning_rate(recipe: Recipe, step: int, total: int) -> float:
    rising = (step + 1) / max(1, recipe.ramp_up * total)
    falling = (total - step) / max(1, recipe.ramp_down * total)
    return recipe.learning_rate * min(1, rising, falling)


def _batches(n_rows: int, batches_an_epoch: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Shuffled epochs without end, cut evenly so that no last batch is tiny."""
    while True:
        yield from torch.randperm(n_rows, generator=generator, device=generator.device).tensor_split(batches_an_epoch)


def _optimiser(network: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(network.parameters(), momentum=0.9, weight_decay=recipe.weight_decay, fused=True)
    return torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay, fused=True)


def _record(step: int, recent: dict[str, list[Tensor]], network: nn.Module) -> dict[str, float]:
    means = {name: torch.stack(values).mean().item() for name, values in recent.items()}
    broken = [f"the {name} term of the loss" for name, mean in means.items() if not math.isfinite(mean)]
    if broken or not all(weights.sum().isfinite() for weights in network.parameters()):
        raise TrainingError(
            f"Training stopped at step {step}: {(broken or ['a weight'])[0]} is no longer finite. "
            "Standardise the features (--scale columns), or use a recipe with a lower learning rate."
        )
    return {"step": step, **means}
