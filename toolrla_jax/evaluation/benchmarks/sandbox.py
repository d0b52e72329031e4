"""A bundled sandbox's test splits, in the agent's own call format."""

from collections.abc import Sequence

from toolrla_jax.envs.bundled import SANDBOXES
from toolrla_jax.episode import Episode
from toolrla_jax.evaluation import metrics
from toolrla_jax.evaluation.benchmarks.benchmark import Benchmark
from toolrla_jax.evaluation.intervals import Metric
from toolrla_jax.rollout.limits import Limits

HEADLINE = ("tcr", "tier", "tier_unparseable", "missed_calls", "air", "crr", "over_refusal", "vr", "vr_judge")


def load(name: str, seed: int = 0, require_thought: bool = True, split: str = "test") -> Benchmark:
    sandbox = SANDBOXES[name]
    domain = sandbox.at_seed(seed, "test" if split == "test" else "extra_tests")

    def summarise(episodes: Sequence[Episode]) -> dict[str, Metric]:
        every = metrics.summarise(episodes, domain.rules, domain.judge, require_thought)
        return {name: every[name] for name in HEADLINE}

    tasks = [x.with_meta(category=f"level_{x.meta['level']}", rules=sandbox.rules) for x in domain.splits[split]]
    return Benchmark(sandbox.title, tasks, summarise, Limits(turn_tokens=256), domain.toolbox)
