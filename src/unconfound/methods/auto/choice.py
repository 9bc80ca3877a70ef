from dataclasses import dataclass
from typing import Any

from unconfound.algorithms.score import Ranking
from unconfound.data.records import sound
from unconfound.methods.auto.strength import TradeOff


@dataclass(frozen=True)
class Choice:
    """What Auto tried and chose. With no ranking, it handed several views to Fair-MVC."""

    ranking: Ranking | None = None
    fidelity: float = 1.0  # the share of the chosen labels that the network repeats
    trade_off: TradeOff | None = None
    kept_a_factor: bool = False

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Choice":
        trade_off = state["trade_off"] and TradeOff(**state["trade_off"])
        return sound(cls(Ranking(**state["ranking"]), state["fidelity"], trade_off, state["kept_a_factor"]))

    def __str__(self) -> str:
        if self.ranking is None:
            return "There are several views, and no group is unlike the rest, so Fair-MVC was used."
        return (
            f"{self.ranking} One small network learned them, and repeats {self.fidelity:.1%} from the features alone."
        )
