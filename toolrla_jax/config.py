"""All settings, as one tree of frozen dataclasses. The defaults are sized for a CPU and the finance sandbox."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Interval

from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.data.settings import DataSettings
from toolrla_jax.envs.finance.settings import FinanceSettings
from toolrla_jax.envs.simulated_user import UserSettings
from toolrla_jax.envs.toolrl.settings import ReplaySettings
from toolrla_jax.errors import unknown
from toolrla_jax.rewards.judge import JudgeSettings
from toolrla_jax.rewards.settings import RewardSettings
from toolrla_jax.rollout.limits import Limits

_BUNDLED = ("finance", "toolrl")  # Each has a section of `Config`.

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # Learns to call tools from demonstrations.
TOOL_MODEL = "ibm-granite/granite-4.0-350m"  # Already calls tools, so that GRPO can start from it.

Count = Annotated[int, Ge(0)]
Size = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
Share = Annotated[float, Interval(ge=0, le=1)]


@dataclass(frozen=True)
class StageSettings:
    """The learning rate rises over the first `warmup` share of the steps, and falls to 0 over the last `decay`."""

    steps: Count  # 0 skips the stage.
    batch: Size  # Demonstrations, tasks or pairs in a step.
    learning_rate: Positive | None
    warmup: Share = 0.05
    decay: Share = 0.5
    weight_decay: Share = 0.0
    max_grad_norm: Positive = 1.0
    validate_every: Count | None = None  # Steps. None validates a few times on some of the tasks, and 0 never.


@dataclass(frozen=True)
class SftSettings(StageSettings):
    steps: Count = 64
    batch: Size = 10
    learning_rate: Positive = 2e-3
    seed: Annotated[int, Interval(ge=0, lt=2**32)] = 0  # Separate from the run's seed, so that seeds share one SFT.


@dataclass(frozen=True)
class GrpoSettings(StageSettings):
    steps: Count = 16
    batch: Size = 8
    learning_rate: Positive | None = None  # None sizes each update by `policy_change`.
    warmup: Share = 0.0
    policy_change: Positive = 0.05  # An update's KL divergence, as a share of the policy's entropy.
    adaptive: bool = False  # Spend samples where they teach. False is the papers' GRPO.
    samples: Size = 8
    minibatches: Size = 1
    temperature: Positive = 0.85
    clip: Share = 0.2
    clip_high: Positive | None = None  # A separate upper clip.
    ratio: Literal["token", "sequence"] = "token"
    advantage: Literal["grpo", "dr_grpo", "gdpo"] = "grpo"
    gamma: Share = 1.0  # PPO's discount,
    lam: Share = 1.0  # and its GAE lambda.


@dataclass(frozen=True)
class DpoSettings(StageSettings):
    steps: Count = 6
    batch: Size = 8
    learning_rate: Positive = 3e-5
    beta: Positive = 0.1


@dataclass(frozen=True)
class LoraSettings:
    rank: Count = 32  # 0 trains every weight.
    scale: Positive = 2.0  # alpha / rank.


@dataclass(frozen=True)
class ComputeSettings:
    """How the work is done. Apart from `dtype`, these change results by rounding alone."""

    dtype: Literal["auto", "float32", "bfloat16"] = "auto"  # The compute dtype of matmuls; auto is the faster one.
    row_tokens: Annotated[int, Ge(16)] = 512
    parallelism: Literal["pmap", "fsdp"] = "pmap"  # With several devices.
    checkpoint_seconds: Annotated[float, Ge(0)] = 300.0


@dataclass(frozen=True)
class HostSettings:
    """One process on each host. Where `index` and `coordinator` are not given, JAX asks the cluster's scheduler."""

    count: Size = 1
    index: Count | None = None
    coordinator: str | None = None  # ADDRESS:PORT of the host whose index is 0.


@dataclass(frozen=True)
class EvaluationSettings:
    test: bool = True  # False evaluates on validation alone, as tuning should.
    untrained: bool = True
    latency_episodes: Count = 5
    samples: Size = 1  # Above 1, each task is also sampled this many times, for pass^k.
    extra_tests: bool = False  # Also score the environment's further test splits, such as the sandbox's `hard`.
    by: list[str] = field(default_factory=list, hash=False)  # Keys of the tasks' `meta`, to break results down by.


@dataclass(frozen=True)
class WandbSettings:
    project: str = ""  # Nothing goes to Weights & Biases unless this is set, or a sweep agent starts the run.
    entity: str = ""


@dataclass(frozen=True)
class Config:
    model: str = "auto"  # `SMALL_MODEL`, or `TOOL_MODEL` where GRPO would start with no demonstrations.
    revision: str | None = None
    reward: str = "grounded"
    algorithm: Literal["grpo", "ppo"] = "grpo"
    environment: str = "finance"  # A bundled one, unless `data.train` names files; or the user's, as FILE.py:Name.
    seed: Count = 0
    output_dir: str = ""  # By default a folder under runs/, named by the reward and a hash of the settings.
    sft: SftSettings = SftSettings()
    grpo: GrpoSettings = GrpoSettings()
    dpo: DpoSettings = DpoSettings()
    lora: LoraSettings = LoraSettings()
    rewards: RewardSettings = RewardSettings()
    judge: JudgeSettings = JudgeSettings()
    user: UserSettings = UserSettings()
    limits: Limits = Limits()
    chat: ChatSettings = ChatSettings()
    data: DataSettings = DataSettings()
    finance: FinanceSettings = FinanceSettings(demonstrations=640, tasks=224, pairs=96, validation=64)
    toolrl: ReplaySettings = ReplaySettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    compute: ComputeSettings = ComputeSettings()
    hosts: HostSettings = HostSettings()
    wandb: WandbSettings = WandbSettings()

    def __post_init__(self) -> None:
        if self.environment not in _BUNDLED and not re.search(r".:\w[\w.]*$", self.environment):
            raise unknown("environment", self.environment, [*_BUNDLED, "FILE.py:Name", "package.module:Name"])
