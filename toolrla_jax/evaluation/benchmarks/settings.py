"""The options of `toolrla eval`: which agent to score, and on which benchmark."""

from dataclasses import dataclass

from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError, unknown

# Each benchmark, with the settings that it accepts beyond the common ones.
BENCHMARKS = {
    "apibank": (),
    "bfcl": (),
    "bfcl_live": (),
    "bfcl_multi_turn": (),
    "toolbench": ("server", "judge_endpoint"),
    "bamboogle": ("search", "corpus", "judge_endpoint"),
    "finance": (),
    "finance_hard": (),
}


@dataclass(frozen=True)
class BenchmarkSettings:
    """The options of `toolrla eval`. A number left as None is the benchmark's or the endpoint's default."""

    benchmark: str
    model: str
    stage: str | None = None
    endpoint: str | None = None
    limit: int | None = None
    output_dir: str | None = None
    turn_tokens: int | None = None
    context_tokens: int | None = None
    concurrency: int | None = None
    timeout_seconds: float | None = None
    server: str | None = None
    search: str | None = None
    corpus: str | None = None
    judge_endpoint: str | None = None
    judge_model: str | None = None

    def __post_init__(self) -> None:
        if self.benchmark not in BENCHMARKS:
            raise unknown("benchmark", self.benchmark, BENCHMARKS)
        for name, value in vars(self).items():
            if value == "":  # For example, from a shell variable that is not set.
                raise UserError(f"--{name} is empty")
            if isinstance(value, int | float) and not 0 < value < 2**31:
                raise UserError(f"--{name} must be above 0 and below 2**31, not {value}")
            if value and name not in BENCHMARKS[self.benchmark] and any(name in own for own in BENCHMARKS.values()):
                raise UserError(f"--{name} does not apply to {self.benchmark}")
        if bool(self.judge_endpoint) != bool(self.judge_model):
            raise UserError("a judge needs both --judge_endpoint and --judge_model")
        if self.benchmark == "toolbench" and self.judge_endpoint and not self.server:
            raise UserError("toolbench has no answers to judge without --server")
        if self.benchmark == "bamboogle" and bool(self.search) == bool(self.corpus):
            raise UserError("bamboogle needs one search tool: --search=FILE.py:function or --corpus=FILE")
        if self.endpoint and (self.stage or self.context_tokens):
            raise UserError("--stage and --context_tokens apply to a local model, not to --endpoint")

    @property
    def external(self) -> str | None:
        """An option that makes the episodes depend on a server or on the user's code, which no hash can cover."""
        return next((name for name in ("search", "server", "endpoint") if getattr(self, name)), None)

    def given(self, *names: str) -> dict[str, Json]:
        """The named settings that are not None, as keyword arguments."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}
