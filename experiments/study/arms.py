"""The study's arms: each is one of the two recipes with a few options changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from toolrla_jax.episode import Json

Recipe = Literal["finance", "toolrl"]
Split = Literal["test", "apibank", "bfcl"]


@dataclass(frozen=True)
class Arm:
    """One variant to train. An arm that is not `seeded` has no GRPO or DPO, so it is the same for every seed."""

    label: str
    options: Mapping[str, Json] = field(default_factory=dict)
    recipe: Recipe = "finance"
    seeded: bool = True


_PLAIN = {"grpo.adaptive": False}  # The papers' GRPO.
_GRPO = _PLAIN | {"dpo.steps": 0}
_SFT = _GRPO | {"grpo.steps": 0}
_UNTRAINED = _SFT | {"sft.steps": 0, "evaluation.untrained": True}

ARMS = {
    "untrained": Arm("Untrained", _UNTRAINED, seeded=False),
    "sft": Arm("SFT", _SFT, seeded=False),
    **{
        reward: Arm(f"SFT + GRPO, {reward}", _GRPO | {"reward": reward})
        for reward in ("multiplicative", "additive", "binary", "grounded")
    },
    "ppo": Arm("SFT + PPO, binary", _GRPO | {"reward": "binary", "algorithm": "ppo"}),
    "dpo": Arm("SFT + GRPO + DPO", _PLAIN | {"reward": "multiplicative"}),
    "sft_dpo": Arm("SFT + DPO", {"grpo.steps": 0}),
    "more_sft": Arm("SFT + SFT for GRPO's time", _SFT),
    "cascade": Arm("Cascade", seeded=False),
    "no_catalogue": Arm("SFT, no catalogue", _SFT | {"chat.catalogue": False}, seeded=False),
    "no_error": Arm("SFT, an unknown tool ends the episode", _SFT, seeded=False),
    "no_recovery": Arm("SFT, no recovery shown", _SFT, seeded=False),
    "toolrl_untrained": Arm("Untrained", _UNTRAINED, "toolrl", seeded=False),
    "toolrl_sft": Arm("SFT", _SFT, "toolrl", seeded=False),
    "toolrl": Arm("SFT + GRPO", _GRPO, "toolrl"),
    **{
        variant: Arm(f"SFT + GRPO, {variant}", _GRPO | {"rewards.variant": variant}, "toolrl")
        for variant in ("coarse", "with_length", "smooth")
    },
}


@dataclass(frozen=True)
class Trial:
    """One arm, trained with one seed and scored on one split."""

    arm: str
    seed: int = 0
    split: Split = "test"

    @classmethod
    def of(cls, arm: str, seed: int, split: Split) -> "Trial":
        return cls(arm, seed if ARMS[arm].seeded else 0, split)

    def __str__(self) -> str:
        return f"{self.arm}-{self.seed}-{self.split}"
