"""What every side samples in: our template, tools, limits and reward, around a peer's own token generation."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from experiments.speed.job import Job, hashed_reward
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.config import Config
from toolrla_jax.envs.domain import Domain
from toolrla_jax.envs.execution import Toolbox
from toolrla_jax.envs.finance.domain import load
from toolrla_jax.episode import Episode, Reply, Stop, Task, Tokens, Turn
from toolrla_jax.rewards import make_reward
from toolrla_jax.rewards.score import Reward, Score
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.react import Speaker, react

Generate = Callable[[list[list[int]]], list[list[int]]]  # Generates a turn for each context, stop token included.


def grpo_setting(job: Job, limits: Limits) -> tuple[Domain, Reward, Limits]:
    """The finance sandbox. Samples of an exact length have no tools instead, and a reward that hashes their text."""
    domain, config = finance(), Config()
    if not job.sampled:
        return domain, make_reward(config.reward, config.rewards, domain.rules), limits
    exact = replace(limits, turn_tokens=job.sampled, context_tokens=2**20, stop_repeats=False)
    return replace(domain, toolbox=None), _hashed, exact


def _hashed(episode: Episode, step: int) -> Score:
    return Score(hashed_reward("".join(turn.content for turn in episode.agent_turns)))


def finance(**sizes: int) -> Domain:
    """The sandbox with only the lists that `sizes` names. Its tasks have one request, so none is composed."""
    return load(replace(Config().finance.only(), hard_share=0, **sizes))


def uncut(speak: Speaker) -> Speaker:
    """For samples of an exact length: a turn that reaches its limit is an answer, so the conversation goes on."""

    async def answer(messages: Sequence[Turn]) -> Reply:
        reply = await speak(messages)
        return Reply(Turn("assistant", reply.turn.raw or reply.turn.content)) if reply.turn else reply

    return answer


def play(
    tasks: Sequence[Task], generate: Generate, chat: Chat, toolbox: Toolbox | None, limits: Limits, exact: bool = False
) -> list[tuple[Episode, Tokens]]:
    """Run an episode for each task. As in TRL's tool loop, all unfinished episodes generate a turn as one batch."""
    waiting: list[tuple[list[int], asyncio.Future[list[int]]]] = []
    live = len(tasks)

    def generate_if_all_wait() -> None:
        if waiting and len(waiting) == live:
            for (_, future), turn in zip(waiting, generate([ids for ids, _ in waiting]), strict=True):
                future.set_result(turn)
            waiting.clear()

    async def episode(task: Task) -> tuple[Episode, Tokens]:
        nonlocal live
        ids: list[int] = []
        scored: list[bool] = []

        async def speak(messages: Sequence[Turn]) -> Reply:
            prompt = (
                chat.follow(task, messages, ids[-1]) if ids else chat.prompt(replace(task, messages=tuple(messages)))
            )
            if len(ids) + len(prompt) >= limits.context_tokens:
                return Reply(None, Stop.CONTEXT)
            future = asyncio.get_running_loop().create_future()
            waiting.append((ids + prompt, future))
            generate_if_all_wait()
            turn = await future
            ids.extend(prompt + turn)
            scored.extend([False] * len(prompt) + [True] * len(turn))
            if turn[-1] in chat.stop_ids:
                return Reply(chat.parse(task, turn[:-1], finished=True))
            return Reply(chat.parse(task, turn, finished=False), Stop.TURN_TOKENS)

        played = await react(task, uncut(speak) if exact else speak, toolbox, limits)
        live -= 1
        generate_if_all_wait()
        return played, Tokens(tuple(ids), tuple(scored))

    async def episodes() -> list[tuple[Episode, Tokens]]:
        return await asyncio.gather(*map(episode, tasks))

    return asyncio.run(episodes())
