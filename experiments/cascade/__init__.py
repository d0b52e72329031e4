"""ToolRLA's baseline: an intent classifier, a slot filler and a router, fitted to the demonstrations that SFT sees."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from toolrla_jax.config import SftSettings
from toolrla_jax.episode import Episode
from toolrla_jax.errors import UserError
from toolrla_jax.options import Layer, configure
from toolrla_jax.runs.run import Run, essential, start_run

if TYPE_CHECKING:
    from toolrla_jax.envs.functions import Source

NAME = "cascade"


def run_cascade(config: Layer, tools: Sequence["Source"] = ()) -> Run:
    """Fit and evaluate the cascade. Its metrics are in the run's `results["cascade"]`, like those of a stage."""
    if find_spec("sklearn") is None:
        raise UserError('the cascade needs an extra: run pip install ".[cascade]" in the clone')

    from experiments.cascade import agent as cascade_agent
    from experiments.cascade import models as cascade_models
    from experiments.cascade import plans as cascade_plans
    from experiments.cascade import understanding
    from toolrla_jax.envs.choose import open_domain
    from toolrla_jax.evaluation.splits import Candidate, Evaluator
    from toolrla_jax.rewards import make_reward
    from toolrla_jax.support.fingerprints import code_digest, digest

    config = configure(config)
    with open_domain(config, tools) as chosen:
        domain = chosen.domain
        evaluator = Evaluator(config, chosen, make_reward(config.reward, config.rewards, domain.rules))
        shown = seen_by_sft(domain.demonstrations, config.sft)
        fitted = cascade_agent.Cascade(shown)
        extra = domain.extra_tests.values() if config.evaluation.extra_tests else ()
        tasks = digest(list(domain.validation), list(domain.test), *map(list, extra))
        inputs = digest(shown, tasks, chosen.tools, domain.rules, domain.judge)
        code = code_digest(cascade_agent, cascade_models, cascade_plans, understanding)
        facts = {"model": NAME, "tasks": tasks, "code": digest(code, evaluator.code)}
        folder = config.output_dir or f"runs/{NAME}-{digest(essential(config), inputs, facts)[:8]}"
        with start_run(replace(config, output_dir=folder), inputs, facts) as run:
            logging.getLogger("toolrla_jax").info("fitted to %d demonstrations, writing to %s", len(shown), run.folder)
            evaluator.record(Candidate(NAME, digest(shown, code), lambda: fitted), run)
    return run


def seen_by_sft(demonstrations: Sequence[Episode], settings: SftSettings) -> list[Episode]:
    """The distinct demonstrations that SFT samples over all its steps."""
    from toolrla_jax.training.order import ShuffledRuns, log_of

    count = min(settings.steps * settings.batch, len(demonstrations))
    if not count:
        raise UserError("the cascade is fitted to what SFT sees, so it needs demonstrations and sft.steps above 0")
    return ShuffledRuns(demonstrations, settings.seed, log_of).take(0, count)
