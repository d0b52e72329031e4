"""The job that every side runs, and its timing. Peers import this module, so it uses only the standard library."""

import pickle
import resource
import sys
import time
import timeit
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from toolrla_jax.episode import Tokens

if TYPE_CHECKING:
    from toolrla_jax.config import Config

Kind = Literal["grpo", "sft", "dpo", "latency"]
Product = Callable[[str], Callable[[], object]]  # For a dtype, makes a function that computes one product of `PROBE`.
Curve = list[tuple[float, int, float]]  # The seconds since launch, the step and the score, at each validation.

TEMPERATURE = 1.0
LEARNING_RATE = 1e-6  # Small, so that every side samples from nearly the same policy at every step.
PROBE = (256, 576, 1536)  # The shape of the matrix product that is timed to choose a peer's dtype.
# What both sides of `to_score` change in the configuration: GRPO alone, in a format that TRL can parse.
GRPO_ALONE = {"sft.steps": 0, "dpo.steps": 0, "chat.format": "hermes"}
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Batch:
    """One step's tasks, demonstrations or pairs, and their ids: a prompt, a sequence or two sequences for each."""

    number: int  # Step 0 warms up, and the rest are timed.
    items: Sequence[Any]
    tokens: Sequence[Tokens]


@dataclass(frozen=True)
class Job:
    kind: Kind
    model: Path
    batches: Sequence[Batch]
    samples: int = 1
    sampled: int | None = None  # The exact length of each sample. With None, tasks are whole finance episodes.
    turns: int = 1  # How many samples of that length each rollout has, each in reply to a message of the user's.
    gpu: bool = False
    lora: bool = False  # Whether to train this library's default LoRA instead of every weight.
    peer_dtype: str = "auto"
    compiled: bool = False  # Whether TRL uses `torch.compile`.
    launched: float = field(default_factory=time.time)


@dataclass(frozen=True)
class ScoreJob:
    """A peer's training, until it reaches the `target` score or its time limit."""

    config: "Config"
    model: Path
    rate: float
    loop: str  # The argument of TRL's trainer that plays the episodes.
    target: float
    limit_seconds: float
    seconds_between_scores: float
    scorer: list[str]  # A command that takes an adapter's folder and prints its score,
    scorer_variables: dict[str, str] = field(repr=False)  # and that command's environment.
    gpu: bool = False
    launched: float = 0.0


@dataclass
class Step:
    """One step's timings. "Forward" is work with no gradient: sampling, or DPO's reference. Counts include padding."""

    number: int
    seconds: float = 0.0
    forward_seconds: float = 0.0
    compile_seconds: float = 0.0  # A part of `seconds`.
    naive_tokens: int = 0  # The sum of the sequences' lengths.
    scored_tokens: int = 0  # The tokens that were sampled, or that carry loss.
    forward_tokens: int = 0
    trained_tokens: int = 0
    needed_flops: float = 0.0  # Only our side counts them.


@dataclass
class Timing:
    """One side's results. `launch_seconds` runs from the start of its process to the end of its first step."""

    dtype: str = ""
    probe_seconds: dict[str, float] = field(default_factory=dict)
    launch_seconds: float = 0.0
    peak_bytes: int = 0
    peak_flops: float = 0.0  # The machine's rate of matrix multiplication in `dtype`. Only our side measures it.
    steps: list[Step] = field(default_factory=list)


class Recorder:
    """Times a job's steps in order, and raises if a step ran different tokens from those in the job."""

    def __init__(self, job: Job) -> None:
        self.job, self.timing = job, Timing()
        self.sequences: list[Tokens] = []  # The side adds each sequence that it samples or trains on.
        self._spans: list[tuple[float, float]] = []
        self._start = 0.0

    @property
    def step(self) -> Step:
        return self.timing.steps[-1]

    def start(self) -> None:
        self.timing.steps.append(Step(self.job.batches[len(self.timing.steps)].number))
        self.sequences, self._spans, self._start = [], [], time.perf_counter()

    def stop(self) -> None:
        step, timing = self.step, self.timing
        step.seconds = time.perf_counter() - self._start
        timing.launch_seconds = timing.launch_seconds or time.time() - self.job.launched
        timing.peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT
        step.compile_seconds = _covered(self._spans)
        step.naive_tokens = sum(len(sequence.ids) for sequence in self.sequences)
        step.scored_tokens = sum(sum(sequence.scored) for sequence in self.sequences)
        _check(self.job, self.job.batches[len(timing.steps) - 1], self.sequences)
        print(step, file=sys.stderr, flush=True)

    @contextmanager
    def forward(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.step.forward_seconds += time.perf_counter() - start

    def hear(self, event: str, start_time: float, end_time: float, **_: object) -> None:
        """A listener for `jax.monitoring` that records the time spent tracing, lowering and compiling."""
        if event.startswith("/jax/core/compile/"):
            self._spans.append((start_time, end_time))

    def choose_dtype(self, product: Product) -> str:
        """A peer's dtype: the faster, unless the job names one."""
        timing = self.timing
        if self.job.peer_dtype != "auto":
            timing.dtype = self.job.peer_dtype
        elif self.job.gpu:
            timing.dtype = "bfloat16"
        else:
            timing.probe_seconds = time_products(product)
            timing.dtype = faster_dtype(timing.probe_seconds)
        return timing.dtype


def time_products(product: Product) -> dict[str, float]:
    return {name: min(timeit.repeat(product(name), number=1, repeat=8)) for name in ("float32", "bfloat16")}


def faster_dtype(seconds: dict[str, float]) -> str:
    """A near tie means that bfloat16 is emulated, and then its conversions cost time everywhere else."""
    return "bfloat16" if seconds["bfloat16"] < 0.8 * seconds["float32"] else "float32"


def hashed_reward(text: str) -> float:
    """A pseudo-random reward, so that a group's samples never all get the same reward."""
    return zlib.crc32(ascii(text).encode()) / 2**32


def completed(prompt: Iterable[int], completion: Iterable[int]) -> Tokens:
    given, written = tuple(map(int, prompt)), tuple(map(int, completion))
    return Tokens(given + written, (False,) * len(given) + (True,) * len(written))


def serve(run: Callable[[Any], object]) -> None:
    """The main function of a side's process: read the job from stdin, and write the timings to the file `argv[1]`."""
    Path(sys.argv[1]).write_bytes(pickle.dumps(run(pickle.load(sys.stdin.buffer))))


def _check(job: Job, batch: Batch, sequences: Sequence[Tokens]) -> None:
    if job.kind in ("sft", "dpo"):
        same = Counter(sequences) == Counter(batch.tokens)
    else:
        prompts = Counter(sequence.ids[: sequence.scored.index(True)] for sequence in sequences)
        same = prompts == Counter([prompt.ids for prompt in batch.tokens] * job.samples)
        same &= not job.sampled or all(sum(sequence.scored) == job.sampled * job.turns for sequence in sequences)
    if not same:
        raise RuntimeError(f"step {batch.number} ran different tokens from those that the workload specifies")


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    """The length of the union of `spans`, which overlap when one function is traced inside another."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
