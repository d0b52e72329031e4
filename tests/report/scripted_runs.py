"""Runs' folders from the finance teacher and the audit's faulty policies, with no model."""

import json
from dataclasses import replace
from functools import cache
from random import Random
from statistics import fmean, stdev

import yaml

from toolrla_jax.audit.gaming import play
from toolrla_jax.config import Config
from toolrla_jax.data.files import write
from toolrla_jax.envs.finance.domain import load
from toolrla_jax.envs.finance.settings import FinanceSettings
from toolrla_jax.envs.finance.teacher import demonstrate
from toolrla_jax.evaluation.intervals import mean
from toolrla_jax.evaluation.metrics import summarise
from toolrla_jax.evaluation.results import as_results
from toolrla_jax.options import as_tree
from toolrla_jax.rewards import make_reward
from toolrla_jax.rewards.settings import RewardSettings
from toolrla_jax.runs.run import FORMAT, Run

SKILL = {"untrained": 0.05, "sft": 0.5, "grpo": 0.7, "dpo": 0.75}


@cache
def sandbox(tasks):
    """The domain, and for each task the episode of each policy, the right one being the teacher's."""
    domain = load(FinanceSettings(demonstrations=0, tasks=tasks, pairs=0, validation=0, test=0))
    played = [
        episodes | {"right": demonstrate(task, domain.toolbox)}
        for task, episodes in zip(domain.tasks, play(domain, tasks), strict=True)
    ]
    return domain, [{name: x.with_meta(rules="finance", policy=name) for name, x in one.items()} for one in played]


def empty_run(folder, **settings):
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps({"format": FORMAT, "model": "tiny", "tasks": "same", "finished": True}))
    (folder / "config.yaml").write_text(yaml.safe_dump(as_tree(Config(model="tiny", **settings))))
    return Run(folder)


def add_stage(run, stage, episodes, rules, reward, split="test"):
    write(run.episodes(stage, split), episodes)
    metrics = summarise(episodes, rules) | {"reward": mean(reward(episode, 0).total for episode in episodes)}
    metrics = {("" if split == "test" else "val/") + name: metric for name, metric in metrics.items()}
    run.write_results(run.results | {stage: as_results(metrics)})


def as_group(episodes, reward, step, number):
    totals = [reward(episode, 0).total for episode in episodes]
    return [
        x.with_meta(step=step, group=number, reward=total, advantage=(total - fmean(totals)) / (stdev(totals) + 1e-6))
        for x, total in zip(episodes, totals, strict=True)
    ]


def scripted_run(folder, reward="multiplicative", tasks=40, steps=4, split="test"):
    """At each stage a task is done right by chance, and otherwise by a faulty policy."""
    run, (domain, played), rng = empty_run(folder, reward=reward), sandbox(tasks), Random(reward)
    score = make_reward(reward, RewardSettings(), domain.rules)

    def draw(episodes, skill):
        return episodes["right" if rng.random() < skill else rng.choice([name for name in episodes if name != "right"])]

    for stage, skill in SKILL.items():
        add_stage(run, stage, [draw(episodes, skill) for episodes in played], domain.rules, score, split)
    rollouts = []
    for step in range(1, steps + 1):
        groups = [[draw(episodes, 0.6 + 0.3 * step / steps) for _ in range(8)] for episodes in rng.sample(played, 3)]
        rollouts += [x for number, group in enumerate(groups) for x in as_group(group, score, step, number)]
        scores = [score(episode, 0) for group in groups for episode in group]
        means = {f"reward/{name}": fmean(x.components[name] for x in scores) for name in scores[0].components}
        run.log({"stage": "grpo", "step": step, "reward": fmean(x.total for x in scores), **means, "seconds": 1.0})
    if rollouts:
        write(run.episodes("grpo", "groups"), rollouts)
    return run


def with_texts(episode, text):
    """The episode with `text` in every place that a user, a tool or a model fills."""

    def call(call):
        return replace(call, name=text, arguments={text: text})

    turns = [replace(x, content=text, thought=text, calls=tuple(map(call, x.calls))) for x in episode.messages]
    expected = replace(episode.expected, facts=(text + "!",))
    meta = {**episode.meta, "level": text, "kind": text}
    return replace(episode, id=text, messages=tuple(turns), expected=expected, meta=meta)
