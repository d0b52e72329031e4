"""Prints the validation score that GRPO would log for a PEFT adapter. Its arguments are a config and the adapter."""

import sys
from dataclasses import replace

from experiments.speed.job import GRPO_ALONE
from toolrla_jax.envs.choose import open_domain
from toolrla_jax.evaluation.splits import Candidate, Evaluator
from toolrla_jax.options import configure
from toolrla_jax.rewards import make_reward
from toolrla_jax.rollout.local import LocalActor
from toolrla_jax.runs.models import load_model
from toolrla_jax.stages import recipes_for
from toolrla_jax.support.allocator import tune_allocator
from toolrla_jax.training.stage import Packer
from toolrla_jax.training.validation import mean_score


def score(config_file: str, adapter: str) -> float:
    config = replace(configure(config_file, GRPO_ALONE), model=adapter, revision=None)
    base = load_model(config)  # It merges the adapter. Our own LoRA starts as no change.
    with open_domain(config) as chosen:
        reward = make_reward(config.reward, config.rewards, chosen.domain.rules, config.judge)
        evaluator = Evaluator(config, chosen, reward)
        recipes = recipes_for(config, evaluator, Packer(base, config.compute.row_tokens))
        (tasks,) = (recipe.validation for recipe in recipes if recipe.name == "grpo")
        actor = LocalActor(base.model, base.chat, base.frozen | base.untrained(0))
        return mean_score(evaluator.validation_scores(Candidate("adapter", adapter, lambda: actor), tasks))


if __name__ == "__main__":
    tune_allocator()
    print(score(*sys.argv[1:]))
