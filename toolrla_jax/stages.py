"""The stages that a configuration asks for: how each is built, and the hashes under which it is cached."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import groupby

from toolrla_jax.chat.renderer import Chat
from toolrla_jax.config import SMALL_MODEL, TOOL_MODEL, Config, StageSettings
from toolrla_jax.envs.choose import LoadedDomain
from toolrla_jax.episode import Episode, Task
from toolrla_jax.errors import UserError
from toolrla_jax.evaluation.metrics import rounds
from toolrla_jax.evaluation.splits import Evaluator, spread
from toolrla_jax.model.decoder import Weights
from toolrla_jax.rewards import BUILT_IN, make_reward
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActors
from toolrla_jax.support.fingerprints import code_digest, digest
from toolrla_jax.training.checkpoints import StageFolder
from toolrla_jax.training.dpo import dpo_stage
from toolrla_jax.training.grpo import Grpo
from toolrla_jax.training.loop import Loop
from toolrla_jax.training.ppo import Ppo
from toolrla_jax.training.sft import sft_stage
from toolrla_jax.training.stage import Packer, Stage
from toolrla_jax.training.validation import AUTOMATIC_TASKS

ALGORITHMS = {"grpo": Grpo, "ppo": Ppo}

_MEASURED = 32  # Only this many exchanges are tokenized: those whose longest turn has the most characters.


@dataclass(frozen=True)
class Recipe:
    """How to build one stage, and what identifies its result."""

    name: str
    settings: StageSettings
    make: Callable[[Weights, StageFolder | None], Stage]  # Takes the weights that the stage starts from.
    inputs: str  # A hash of the settings and data that it reads.
    code: str  # A hash of the library's source that it runs.
    shared: bool  # Whether other runs may reuse it: neither it nor an earlier stage runs the user's code.
    validation: Sequence[Task]  # The tasks that it validates on, if any.
    recheck: bool  # Whether validation depends on more than `inputs` and `code`, so that a reused result is checked.


def check_settings(config: Config) -> None:
    """Refuse settings that are valid one by one but do not work together."""
    grpo = config.grpo
    if not grpo.steps:
        return
    if grpo.minibatches > grpo.batch:
        raise UserError(f"grpo.minibatches={grpo.minibatches} is more than the {grpo.batch} tasks of grpo.batch")
    if grpo.samples == 1 and config.algorithm == "grpo":
        raise UserError("grpo.samples must be at least 2: GRPO compares the rollouts of one task")
    if grpo.advantage == "gdpo" and config.reward == "binary":
        raise UserError("grpo.advantage=gdpo needs a reward that is a sum of components, and binary is not")


def with_model(config: Config, chosen: LoadedDomain) -> Config:
    """Resolve `model=auto`. Without demonstrations, GRPO needs a model that already calls tools."""
    if config.model != "auto":
        return config
    cold = config.grpo.steps and chosen.domain.tasks and not (config.sft.steps and chosen.domain.demonstrations)
    return replace(config, model=TOOL_MODEL if cold else SMALL_MODEL)


def with_room_for(config: Config, demonstrations: Sequence[Episode], chat: Chat) -> Config:
    """Raise default limits that the demonstrations exceed, since an agent that imitates them would be cut off."""
    limits, default = config.limits, Limits()
    exchanges = [exchange for episode in demonstrations for exchange in episode.by_exchange()]
    longest = map(_without_history, nlargest(_MEASURED, exchanges, key=_longest_turn))
    runs = (groupby(sequence.scored) for episode in longest for sequence in chat.render(episode))
    tokens = max((len(list(run)) for turns in runs for scored, run in turns if scored), default=0)
    if limits.turn_tokens == default.turn_tokens < tokens * 3 // 2:
        limits = replace(limits, turn_tokens=tokens * 3 // 2)
    if limits.rounds == default.rounds < (most := max(map(rounds, exchanges), default=0)):
        limits = replace(limits, rounds=most)
    if limits != config.limits:
        message = "using limits.turn_tokens=%d and limits.rounds=%d, to fit the demonstrations"
        logging.getLogger(__name__).info(message, limits.turn_tokens, limits.rounds)
    if tokens > limits.turn_tokens:
        message = "demonstrations have turns of %d tokens, which limits.turn_tokens=%d will cut off and fail"
        logging.getLogger(__name__).warning(message, tokens, limits.turn_tokens)
    return replace(config, limits=limits)


def _longest_turn(exchange: Episode) -> int:
    sizes = (len(x.thought) + len(x.content) + len(repr(x.calls)) for x in exchange.agent_turns)
    return max(sizes, default=0)


def _without_history(exchange: Episode) -> Episode:
    """Only the last exchange, since earlier ones do not change the length of the agent's turns."""
    return replace(exchange, messages=exchange.messages[-len(exchange.last_exchange) - 1 :])


def recipes_for(config: Config, evaluator: Evaluator, packer: Packer) -> list[Recipe]:
    """The stages that have both steps and data."""
    chosen, base = evaluator.chosen, packer.base
    context = min(config.limits.context_tokens, base.model.architecture.max_positions)
    domain, algorithm = chosen.domain, ALGORITHMS[config.algorithm]
    acting = (config.limits, chosen.tools, domain.rules)
    scoring = (config.reward, config.rewards)

    def sft(start: Weights, folder: StageFolder | None) -> Stage:
        return sft_stage(config.sft, domain.demonstrations, base.chat, context)

    def grpo(start: Weights, folder: StageFolder | None) -> Stage:
        actor = LocalActors(base.model, base.chat)
        return algorithm(
            config.grpo,
            domain,
            evaluator.reward,
            packer,
            actor,
            config.limits,
            config.seed,
            folder,
            config.reward in BUILT_IN,
        ).stage()

    def dpo(start: Weights, folder: StageFolder | None) -> Stage:
        return dpo_stage(config.dpo, domain.pairs, packer, base.frozen | start, context, config.seed)

    rollout_code = code_digest(algorithm, LocalActors, make_reward) + chosen.code
    recipes, shared = [], True
    for name, data, kind, make, reads, code in (
        ("sft", domain.demonstrations, "demonstrations", sft, context, code_digest(sft_stage)),
        ("grpo", domain.tasks, "tasks", grpo, (config.seed, config.algorithm, acting, scoring), rollout_code),
        ("dpo", domain.pairs, "preference pairs", dpo, (config.seed, context), code_digest(dpo_stage)),
    ):
        settings: StageSettings = getattr(config, name)
        if not settings.steps:
            continue
        if not data:
            logging.getLogger(__name__).info("%s: skipped, since there are no %s", name, kind)
            continue
        inputs = digest(settings, list(data), reads)
        shared &= not (name == "grpo" and evaluator.runs_user_code)
        validation, recheck = _validation_tasks(name, settings, domain.validation), False
        if validation:
            # TCR does not read the reward. With `validate_every` unset no measure is in the key, so arms share SFT.
            by_tcr, chosen_by_user = evaluator.validates_by_tcr, settings.validate_every is not None
            measure = config.rewards.require_thought if by_tcr else scoring if chosen_by_user else None
            inputs, code = digest(inputs, list(validation), acting, measure), code + evaluator.code
            if chosen_by_user:
                shared &= not (evaluator.plays_user_code if by_tcr else evaluator.runs_user_code)
            else:
                recheck = evaluator.plays_user_code or not by_tcr
        recipes.append(Recipe(name, settings, make, inputs, code + code_digest(Loop), shared, validation, recheck))
    return recipes


def _validation_tasks(name: str, settings: StageSettings, tasks: Sequence[Task]) -> Sequence[Task]:
    if settings.validate_every is None:
        return spread(tasks, AUTOMATIC_TASKS)
    if settings.validate_every and not tasks:
        raise UserError(f"{name}.validate_every needs validation tasks; give some, or set it to 0")
    return tasks if settings.validate_every else ()
