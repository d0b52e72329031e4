"""TRL's side of `to_score`: GRPOTrainer with LoRA, on our tasks, environment, prompts, limits and reward."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, TrainerCallback, TrainerControl, TrainerState
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen3_template

from experiments.speed.job import Curve, ScoreJob, faster_dtype, serve, time_products
from experiments.speed.sandbox import play
from experiments.speed.trl_side import as_rollouts, fastest_options, generator, peft_config, product
from toolrla_jax.chat.openai_format import to_message, to_tool
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.envs.choose import open_domain
from toolrla_jax.envs.domain import Domain
from toolrla_jax.envs.session import Session
from toolrla_jax.episode import Call, Episode, Json, Reply, Stop, Task, Turn
from toolrla_jax.rewards import make_reward
from toolrla_jax.rewards.score import score_all
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.react import react

_MOST_STEPS = 100_000  # The time limit comes first.


def run(job: ScoreJob) -> Curve:
    config, grpo, limits = job.config, job.config.grpo, job.config.limits
    chat = Chat.load(job.model, config.chat)
    with open_domain(config) as chosen, TemporaryDirectory() as folder:
        domain = chosen.domain
        reward = make_reward(config.reward, config.rewards, domain.rules, config.judge)
        own_loop = job.loop == "environment_factory"

        def rewards(episode: list[Episode] | None = None, **_: object) -> list[float | None]:
            episodes = episode or trainer.episodes
            groups = [i // grpo.samples for i in range(len(episodes))]
            scores = score_all(reward, episodes, trainer.state.global_step, groups=groups)
            return [score.total if score else None for score in scores]

        def rollout(numbers: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
            tasks = [domain.tasks[int(number)] for number in numbers]
            return as_rollouts(play(tasks, generator(trainer), chat, domain.toolbox, limits))

        arguments = GRPOConfig(
            **fastest_options(folder, grpo.batch * grpo.samples, gpu=False) | {"logging_strategy": "steps"},
            logging_steps=1,
            max_steps=_MOST_STEPS,
            learning_rate=job.rate,
            lr_scheduler_type="constant",
            num_generations=grpo.samples,
            temperature=grpo.temperature,
            beta=0.0,
            cache_implementation="static",
            max_completion_length=limits.context_tokens,
            generation_kwargs={"max_new_tokens": limits.turn_tokens},
            max_tool_calling_iterations=limits.rounds,
        )
        rows = [
            {"prompt": list(map(to_message, task.messages)) if own_loop else str(number), "number": number}
            for number, task in enumerate(domain.tasks)
        ]
        dtype = getattr(torch, faster_dtype(time_products(product)))
        trainer = (_Replaying if own_loop else GRPOTrainer)(
            AutoModelForCausalLM.from_pretrained(job.model, dtype=dtype),
            rewards,
            arguments,
            Dataset.from_list(rows),
            processing_class=_tokenizer(chat, Path(folder, "tokenizer")),
            peft_config=peft_config(config.lora),
            callbacks=[scoring := _Scoring(job)],
            **{job.loop: _environment(domain, limits) if own_loop else rollout},
        )
        if own_loop:
            trainer.prepare(chat, domain, limits)
        trainer.train()
    return scoring.curve


def _environment(domain: Domain, limits: Limits) -> type:
    """The user's class, as TRL needs it: TRL reuses an instance, and would offer the model `get_state` as a tool."""

    def reset(self: Any, number: int, **_: object) -> str | None:
        self.task = task = domain.tasks[number]
        self.session = asyncio.run(
            Session.open(domain.toolbox(task) if domain.toolbox else {}, task, limits.tool_seconds)
        )
        asyncio.run(self.session.restore(task))
        return self.session.opening or None

    def method(name: str) -> Callable[..., str]:
        def call(self: Any, /, **arguments: Json) -> str:
            return asyncio.run(self.session.execute([Call(name, arguments)], self.task.tools))[0].content

        call.__name__ = name
        return call

    return type("Environment", (), {"reset": reset} | {tool.name: method(tool.name) for tool in domain.tasks[0].tools})


class _Replaying(GRPOTrainer):
    """Plays with TRL's own tool loop. To score a rollout, our loop replays the turns that it sampled."""

    def prepare(self, chat: Chat, domain: Domain, limits: Limits) -> None:
        self._chat, self._toolbox, self._limits = chat, domain.toolbox, limits
        self._env_tools[None] = list(map(to_tool, domain.tasks[0].tools))  # Our schemas, so that the prompts match.
        self.episodes: list[Episode] = []

    def _tool_call_loop(self, *arguments: Any) -> Any:
        masks, _, completions, *_ = played = super()._tool_call_loop(*arguments)
        rollouts = zip(self.environments, completions, masks, strict=True)
        self.episodes = [self._replayed(world.task, _turns(ids, mask)) for world, ids, mask in rollouts]
        return played

    def _replayed(self, task: Task, turns: Iterator[list[int]]) -> Episode:
        """TRL's loop has no user after the first message, so the task ends with its first request."""

        async def speak(messages: object) -> Reply:
            return _reply(self._chat, task, next(turns, []))

        return asyncio.run(
            react(replace(task, follow_ups=()), speak, self._toolbox, replace(self._limits, user_turns=0))
        )


def _turns(ids: list[int], mask: list[int]) -> Iterator[list[int]]:
    runs = groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1])
    return ([id_ for id_, _ in run] for sampled, run in runs if sampled)


def _tokenizer(chat: Chat, folder: Path) -> PreTrainedTokenizerFast:
    """With our template, and our parser in place of TRL's, which would refuse arguments that are a JSON string."""

    def parse_response(ids: list[int], **_: object) -> Json:
        return to_message(_reply(chat, Task("", ()), ids).turn or Turn("assistant"))

    chat.save(folder)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder, padding_side="left")
    tokenizer.response_template, tokenizer.parse_response = qwen3_template, parse_response  # TRL wants a template set.
    return tokenizer


def _reply(chat: Chat, task: Task, ids: list[int]) -> Reply:
    if ids and ids[-1] in chat.stop_ids:
        return Reply(chat.parse(task, ids[:-1], finished=True))
    return Reply(chat.parse(task, ids, finished=False) if ids else None, Stop.TURN_TOKENS)


class _Scoring(TrainerCallback):
    """Has our evaluator score the adapter, with the clock stopped. It ends training at the score or the time limit."""

    def __init__(self, job: ScoreJob) -> None:
        self.curve: Curve = []
        self._job, self._paused = job, 0.0

    def on_step_end(self, args: object, state: TrainerState, control: TrainerControl, **given: Any) -> None:
        job, now = self._job, time.time()
        seconds = now - job.launched - self._paused
        if seconds < min(job.limit_seconds, job.seconds_between_scores + (self.curve[-1][0] if self.curve else 0)):
            return
        with TemporaryDirectory() as adapter:
            given["model"].save_pretrained(adapter)
            printed = subprocess.check_output([*job.scorer, adapter], env=job.scorer_variables)
        self.curve.append((seconds, state.global_step, score := float(printed.split()[-1])))
        print(f"step {state.global_step}: a score of {score:.3f} after {seconds:.0f} s", file=sys.stderr, flush=True)
        control.should_training_stop = score >= job.target or seconds >= job.limit_seconds
        self._paused += time.time() - now


if __name__ == "__main__":
    serve(run)
