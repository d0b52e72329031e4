"""Scoring one set of weights on a domain's held-out tasks.

Episodes are cached on disk, unless the user's code takes part in them. Scores never are.
"""

import logging
import platform
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from random import Random
from typing import TypeVar, cast

import jax

from toolrla_jax.config import Config
from toolrla_jax.data.files import read, write
from toolrla_jax.envs.choose import LoadedDomain
from toolrla_jax.envs.world import merged
from toolrla_jax.episode import Episode, Stop, Task
from toolrla_jax.errors import UserError
from toolrla_jax.evaluation.breakdown import breakdown, check_keys
from toolrla_jax.evaluation.changes import changes
from toolrla_jax.evaluation.intervals import Metric, mean
from toolrla_jax.evaluation.metrics import completed, latency, summarise, tcr
from toolrla_jax.evaluation.played import Played
from toolrla_jax.evaluation.results import as_metrics, as_results, prefix
from toolrla_jax.rewards import BUILT_IN, JUDGE, make_reward
from toolrla_jax.rewards.assessment import broken_rules
from toolrla_jax.rewards.conversation import assess_conversation, prompt_too_long, scorable
from toolrla_jax.rewards.judge import check_judge
from toolrla_jax.rewards.score import MAX_FAILED_SHARE, Reward, Score, score_all
from toolrla_jax.rollout.actor import Actor
from toolrla_jax.rollout.local import LocalActor
from toolrla_jax.runs.cache import entry
from toolrla_jax.runs.run import STAGES, Run
from toolrla_jax.support.fingerprints import code_digest, digest
from toolrla_jax.support.progress import progress

T = TypeVar("T")

logger = logging.getLogger(__name__)

SUBSET_TASKS = 32  # An untrained model that completes none of this many plays no more of the split.
_CHECKED_TASKS = 16
_SAMPLED_TASKS = 128  # Sampled at once, between updates of the progress bar.
_FROM_SAMPLES = ("pass_k", "samples")  # Every other metric is from the greedy episodes.


@dataclass(frozen=True)
class Candidate:
    """An agent to evaluate. `key` identifies its weights, and `actor` is called only if episodes must be played."""

    label: str
    key: str
    actor: Callable[[], Actor]
    sampler: Callable[[], LocalActor] | None = None  # The same actor, if it can sample as well as decode greedily.


@dataclass(frozen=True)
class Evaluator:
    config: Config
    chosen: LoadedDomain
    reward: Reward

    @property
    def code(self) -> str:
        """A hash of the library's source that plays and scores the episodes."""
        return code_digest(LocalActor, summarise, make_reward) + self.chosen.code

    @cached_property
    def plays_user_code(self) -> bool:
        """Whether episodes depend on the user's tools or environment, or on a model that plays the user."""
        domain = self.chosen.domain
        pools = (domain.tasks, domain.validation, domain.test)
        return self.chosen.runs_user_code or any(task.goal for tasks in pools for task in tasks)

    @property
    def runs_user_code(self) -> bool:
        """Whether episodes or rewards depend on anything outside the library and the data, a judge included."""
        return self.plays_user_code or self.config.reward not in BUILT_IN

    @property
    def splits(self) -> dict[str, Sequence[Task]]:
        """The splits that have tasks, less those that `evaluation.test` or `evaluation.extra_tests` turns off."""
        settings = self.config.evaluation
        wanted, extra = {"validation": True, "test": settings.test}, settings.test and settings.extra_tests
        return {name: tasks for name, tasks in self.chosen.domain.splits.items() if tasks and wanted.get(name, extra)}

    @property
    def validates_by_tcr(self) -> bool:
        """Whether some validation task has a plan. If none has, the reward is a finer measure than TCR."""
        return any(_has_expected(task) and not task.verbatim for task in self.chosen.domain.validation)

    def check(self) -> None:
        """Refuse before training what would fail after it."""
        check_keys(self.config.evaluation.by, self.chosen.domain.held_out)
        self.check_reward()

    def check_reward(self) -> None:
        """Find out before training if the judge does not answer, or a built-in reward cannot score such tasks."""
        if self.config.reward == JUDGE:
            check_judge(self.config.judge, self.chosen.domain.rules)
        if self.config.reward not in BUILT_IN:
            return
        for tasks in (self.chosen.domain.tasks if self.config.grpo.steps else (), *self.splits.values()):
            errors, some = [], spread(tasks, _CHECKED_TASKS)
            for task in some:
                try:
                    self.reward(self._unanswered(task), 0)
                except UserError as error:
                    errors.append(error)
            if some and len(errors) == len(some):
                raise UserError(f"--reward={self.config.reward} cannot score the task {some[0].id!r}: {errors[0]}")

    def record(self, candidate: Candidate, run: Run) -> None:
        """Evaluate on each split, and add the episodes and the results to `run` under the candidate's label.

        They are compared with those of the stage before. If that has the same key, they are copied from it.
        """
        label, results, keys = candidate.label, run.results, run.facts.get("evaluated", {})
        before = {stage: earlier for earlier, stage in pairwise(results | {label: {}})}.get(label)
        if before and keys.get(before) == candidate.key:
            metrics = self._copy(before, label, run)
        else:
            metrics = self._evaluate(candidate, before, run)
        run.note(evaluated=keys | {label: candidate.key})
        run.write_results(results | {label: as_results(metrics)})

    def play(self, label: str, actor: Actor, tasks: Sequence[Task]) -> list[Episode]:
        """One greedy episode for each task."""
        episodes = self._run(label, actor, tasks)
        self._report_unplayed(label, episodes)
        return episodes

    def labelled(self, episode: Episode) -> Episode:
        """The episode with its verdict, and the name of the rules that it was scored by, in `meta`."""
        rules = self.chosen.domain.rules
        judged = _has_verdict(episode)
        verdict = {
            "completed": completed(episode, rules, self.config.rewards.require_thought) if judged else None,
            "broken_rules": [] if episode.verbatim else list(broken_rules(episode.agent_turns, rules)),
        }
        return episode.with_meta(rules=self.chosen.rules_name, verdict=verdict)

    def summary(self, episodes: Sequence[Episode]) -> dict[str, Metric]:
        """The metrics that need no reward."""
        domain = self.chosen.domain
        return summarise(episodes, domain.rules, domain.judge, self.config.rewards.require_thought)

    def scored(self, episodes: Sequence[Episode]) -> list[Episode]:
        """The episodes, `labelled`, and with their reward and its components in `meta`."""
        return list(map(self._with_score, episodes, self._scores(episodes)))

    def metrics(self, scored: Sequence[Episode]) -> dict[str, Metric]:
        """The `summary` of `scored` episodes, and the means of their reward and of each of its components."""
        rewards: dict[str, list[float]] = {"reward": []}
        for episode in scored:
            if (total := episode.meta["reward"]) is not None:
                rewards["reward"].append(total)
            for name, value in episode.meta["reward_components"].items():
                rewards.setdefault(f"reward/{name}", []).append(value)
        return self.summary(scored) | {name: mean(values) for name, values in rewards.items()}

    def latency(self, candidate: Candidate, tasks: Sequence[Task]) -> dict[str, Metric]:
        """Timed on tasks spread over the list. One more goes first, to compile and to fill the prefix's KV cache."""
        if len(timed := spread(tasks, self.config.evaluation.latency_episodes + 1)) < 2:
            return {}
        toolbox, limits = self.chosen.domain.toolbox, self.config.limits

        def one_at_a_time() -> list[Episode]:
            with progress(f"{candidate.label}: latency", len(timed)) as advance:
                return [candidate.actor().run([task], toolbox, limits, lambda _: advance())[0] for task in timed]

        episodes = self._cached(candidate, timed, one_at_a_time, (platform.node(), jax.devices()[0].device_kind))
        return latency(episode.seconds or 0.0 for episode in episodes[1:] if _was_played(episode))

    def validation_scores(self, candidate: Candidate, tasks: Sequence[Task]) -> list[float | None]:
        """Each task's share of completed exchanges, or its reward unless `validates_by_tcr`. None if it has neither."""
        episodes = self._greedy(candidate, "validation", tasks)
        if not self.validates_by_tcr:
            return [score.total if score else None for score in self._scores(episodes)]
        rules, thoughts = self.chosen.domain.rules, self.config.rewards.require_thought
        return [tcr([assess_conversation(x, rules, thoughts)]).value if _has_verdict(x) else None for x in episodes]

    @cached_property
    def _played(self) -> Played:
        return Played()

    def _run(self, label: str, actor: Actor, tasks: Sequence[Task]) -> list[Episode]:
        """Tasks whose prompts start alike are played one after another, while their prefix is in the KV cache."""
        order = sorted(range(len(tasks)), key=lambda index: _prompt_order(tasks[index]))
        toolbox, limits = self.chosen.domain.toolbox, self.config.limits
        with progress(label, len(tasks)) as advance:
            episodes = actor.run([tasks[index] for index in order], toolbox, limits, lambda _: advance())
        by_index = dict(zip(order, episodes, strict=True))
        return [by_index[index] for index in range(len(tasks))]

    def _greedy(self, candidate: Candidate, split: str, tasks: Sequence[Task]) -> list[Episode]:
        """An episode for each task. Only those that neither this run nor the cache has for the weights are played."""
        label = f"{candidate.label}: {split}"

        def play_missing() -> list[Episode]:
            known = self._played.find(candidate.key, tasks)
            missing = [task for task, episode in zip(tasks, known, strict=True) if not episode]
            new = iter(self._run(label, candidate.actor(), missing) if missing else ())
            episodes = [episode or next(new) for episode in known]
            self._report_unplayed(label, episodes)
            return episodes

        episodes = self._cached(candidate, tasks, play_missing)
        self._played.add(candidate.key, tasks, episodes)
        return episodes

    def _unanswered(self, task: Task) -> Episode:
        """An episode in which the agent says nothing. If the environment has a check, it gives 0 without being run."""
        toolbox = self.chosen.domain.toolbox
        has_check = toolbox and "get_reward" in merged(toolbox(task)).hooks
        return replace(task.continued(()), check={"total": 0.0} if has_check else None)

    def _evaluate(self, candidate: Candidate, before: str | None, run: Run) -> dict[str, Metric]:
        metrics, splits, timed = dict[str, Metric](), self.splits, False
        for split, tasks in splits.items():
            episodes = self._failed_subset(candidate, split, tasks) or self._greedy(candidate, split, tasks)
            own = self._record_split(candidate, before, run, split, spread(tasks, len(episodes)), episodes)
            if len(episodes) < len(tasks):
                own["subset_of"] = Metric(len(tasks), len(episodes))
            timed |= len(episodes) == len(tasks)  # How long a model takes to fail is not worth timing.
            metrics |= {prefix(split) + name: metric for name, metric in own.items()}
        return metrics | self.latency(candidate, (splits.get("test") or splits.get("validation", ())) if timed else ())

    def _failed_subset(self, candidate: Candidate, split: str, tasks: Sequence[Task]) -> list[Episode]:
        """The episodes of the split's fixed subset, if the model that is about to be trained completes none."""
        trains = any(getattr(self.config, stage).steps for stage in STAGES)
        if not (candidate.label == "untrained" and trains and len(tasks) > SUBSET_TASKS):
            return []
        completion = self.summary(episodes := self._greedy(candidate, split, spread(tasks, SUBSET_TASKS)))["tcr"]
        return episodes if completion.count >= SUBSET_TASKS // 2 and not completion.value else []

    def _copy(self, before: str, label: str, run: Run) -> dict[str, Metric]:
        """The episodes and metrics of the stage before. The weights are the same, so each change is exactly 0."""
        metrics = as_metrics(run.results[before])
        for split in self.splits:
            for name in (split, f"{split}-sampled"):
                if (file := run.episodes(before, name)).exists():
                    shutil.copy(file, run.episodes(label, name))
            episodes = _stored(run, before, split)
            for name, change in changes(episodes, episodes, self._measure).items():
                metrics[prefix(split) + name] = change if change.low is None else replace(change, low=0.0, high=0.0)
        return metrics

    def _measure(self, episode: Episode) -> dict[str, Metric]:
        return self.metrics([episode]) if _was_played(episode) else {}

    def _record_split(
        self, candidate: Candidate, before: str | None, run: Run, split: str, tasks: list[Task], played: list[Episode]
    ) -> dict[str, Metric]:
        label, episodes = f"{candidate.label}: {split}", self.scored(played)
        write(run.episodes(candidate.label, split), episodes)
        metrics = self.metrics(episodes)
        for key in self.config.evaluation.by:
            metrics |= breakdown(key, tasks, episodes, self.metrics)
        if before and (earlier := _stored(run, before, split)):
            metrics |= changes(earlier, spread(episodes, len(earlier)), self._measure)
        if (sampler := candidate.sampler) and self.config.evaluation.samples > 1:
            how = (self.config.evaluation.samples, self.config.grpo.temperature, (self.config.seed,))
            sampled = self._cached(candidate, tasks, lambda: self._sample(label, sampler(), tasks, *how), how)
            write(run.episodes(candidate.label, f"{split}-sampled"), map(self.labelled, sampled))
            metrics |= {name: metric for name, metric in self.summary(sampled).items() if name in _FROM_SAMPLES}
        return metrics

    def _sample(
        self, label: str, actor: LocalActor, tasks: Sequence[Task], samples: int, temperature: float, key: Sequence[int]
    ) -> list[Episode]:
        toolbox, limits, episodes = self.chosen.domain.toolbox, self.config.limits, list[Episode]()
        with progress(label := f"{label}, sampled", len(tasks)) as advance:
            for start in range(0, len(tasks), _SAMPLED_TASKS):
                some = tasks[start : start + _SAMPLED_TASKS]
                for group in actor.sample(some, toolbox, limits, samples, temperature, key):
                    episodes += (rollout.episode for rollout in group)
                    advance()
        self._report_unplayed(label, episodes)
        return episodes

    def _cached(
        self, candidate: Candidate, tasks: Sequence[Task], play: Callable[[], list[Episode]], how: object = None
    ) -> list[Episode]:
        """`play()`, or what it returned in an earlier run. A set with a failed episode is not kept."""
        if self.plays_user_code:
            return play()
        acting = (self.config.limits, self.chosen.tools, self.chosen.code, code_digest(LocalActor))
        with entry("episodes", digest(candidate.key, list(tasks), how, acting)) as folder:
            if (file := folder / "episodes.jsonl").exists():
                return cast(list[Episode], list(read(file)))
            episodes = play()
            if all(episode.stop != Stop.FAILED for episode in episodes):
                write(file, episodes)
            return episodes

    def _scores(self, episodes: Sequence[Episode]) -> list[Score | None]:
        """A reward with a schedule is read at step 0, so that all stages are measured alike."""
        scores = iter(score_all(self.reward, list(filter(_was_played, episodes)), 0))
        return [next(scores) if _was_played(episode) else None for episode in episodes]

    def _with_score(self, episode: Episode, score: Score | None) -> Episode:
        total, components = (score.total, dict(score.components)) if score else (None, {})
        return self.labelled(episode).with_meta(reward=total, reward_components=components)

    def _report_unplayed(self, label: str, episodes: Sequence[Episode]) -> None:
        """Say which episodes count in no metric. Raise `UserError` if many failed, or if no prompt fits."""
        if failed := [episode for episode in episodes if episode.stop == Stop.FAILED]:
            first = failed[0]
            message = f"{label}: {len(failed)} of {len(episodes)} episodes failed, first {first.id!r}: {first.fault}"
            if len(failed) > max(1, MAX_FAILED_SHARE * len(episodes)) or len(failed) == len(episodes):
                raise UserError(message)
            logger.warning("%s. They are left out of the scores", message)
        if long := list(filter(prompt_too_long, episodes)):
            context = f"limits.context_tokens={self.config.limits.context_tokens} or the model's own limit"
            message = f"{label}: {len(long)} of {len(episodes)} prompts are longer than {context}, first {long[0].id!r}"
            if len(long) == len(episodes):
                raise UserError(message)
            logger.warning("%s. They are left out of the scores", message)


def _has_expected(task: Task) -> bool:
    return bool(task.expected or any(turn.expected for turn in task.follow_ups))


def _was_played(episode: Episode) -> bool:
    return episode.stop != Stop.FAILED and not prompt_too_long(episode)


def _has_verdict(episode: Episode) -> bool:
    return _was_played(episode) and not episode.verbatim and scorable(episode)


def _stored(run: Run, stage: str, split: str) -> list[Episode]:
    return cast(list[Episode], list(read(file))) if (file := run.episodes(stage, split)).exists() else []


def _prompt_order(task: Task) -> tuple[list[str], list[str]]:
    return [tool.name for tool in task.tools], [turn.content for turn in task.messages]


def spread(items: Sequence[T], most: int) -> list[T]:
    """One item from each of `most` equal parts. Its place varies, since a fixed stride may hit one kind in a cycle."""
    count, random = min(most, len(items)), Random(0)
    return [items[random.randrange(i * len(items) // count, (i + 1) * len(items) // count)] for i in range(count)]
