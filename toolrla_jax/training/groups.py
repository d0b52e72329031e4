"""A step's groups of scored rollouts: a fixed number as in the papers, or adaptively, where they teach the most."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from statistics import fmean

from toolrla_jax.config import GrpoSettings
from toolrla_jax.envs.domain import Domain
from toolrla_jax.episode import Episode, Stop, Task
from toolrla_jax.rewards.score import BatchReward, Reward, Score, score_all
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActor, Rollout
from toolrla_jax.training.curriculum import Curriculum, first_request
from toolrla_jax.training.guidance import Guide, completes
from toolrla_jax.training.order import TaskOrder
from toolrla_jax.training.parallel import hosts
from toolrla_jax.training.stage import Memory

MOST_TASKS = 4  # An adaptive step draws at most this many times `grpo.batch`.


@dataclass
class Group:
    """Rollouts of one task. A score is None if the episode or its reward failed."""

    task: Task
    rollouts: list[Rollout] = field(default_factory=list)
    scores: list[Score | None] = field(default_factory=list)

    @property
    def totals(self) -> list[float]:
        return [score.total for score in self.scores if score]

    @property
    def flat(self) -> bool:
        return len(set(self.totals)) < 2


@dataclass
class Groups:
    """The papers' sampling: `batch` tasks, with `samples` rollouts of each."""

    settings: GrpoSettings
    domain: Domain
    reward: Reward
    limits: Limits
    seed: int
    by_request: bool = False  # Whether the reward may be given one request of a conversation.

    def __post_init__(self) -> None:
        self._order = TaskOrder(self.domain.tasks, self.seed)

    @property
    def first_samples(self) -> int:
        """The rollouts that every group starts with. Only they are a fair sample of the policy."""
        return self.settings.samples

    def sample(self, step: int, actor: LocalActor, memory: Memory) -> list[Group]:
        groups = [Group(task) for task in self._order.take(step, self.settings.batch)]
        self._add_samples(step, actor, groups, self.first_samples, (self.seed, step))
        return groups

    def _add_samples(self, step: int, actor: LocalActor, groups: list[Group], count: int, key: Sequence[int]) -> None:
        tasks, how = [group.task for group in groups], (self.domain.toolbox, self.limits, count)
        sampled = hosts.spread(
            lambda own: actor.sample(own, *how, self.settings.temperature, key), tasks, [task.id for task in tasks]
        )
        self._add(step, groups, sampled)

    def _add(self, step: int, groups: Sequence[Group], rollouts: Sequence[Sequence[Rollout]]) -> None:
        """Add `rollouts` to their groups, and score them. A reward that compares episodes scores whole groups again."""
        compares, places = isinstance(self.reward, BatchReward) and self.reward.by_group, []
        for number, (group, new) in enumerate(zip(groups, rollouts, strict=True)):
            first = 0 if compares else len(group.rollouts)
            group.rollouts += new
            group.scores += [None] * len(new)
            # A rollout whose prompt did not fit in the context has no tokens, so it is not shown to the reward.
            shown = [any(x.tokens.scored) or x.episode.stop == Stop.FAILED for x in group.rollouts]
            places += [(number, i) for i in range(first, len(shown)) if shown[i]]
        episodes = [groups[number].rollouts[i].episode for number, i in places]
        keys, out_of = [number for number, _ in places], self.settings.batch * self.settings.samples
        scores = score_all(self.reward, episodes, step, hosts.spread, keys, out_of)
        for (number, i), score in zip(places, scores, strict=True):
            groups[number].scores[i] = score


class AdaptiveGroups(Groups):
    """Each task gets half of its samples first, and what follows depends on them.

    If none completes the task and it has a plan, one guided rollout joins them, if it does and scores higher than
    all. If their rewards differ and not all complete it, the task gets the rest of its samples. A step draws as many
    tasks as should give `batch` groups that are not flat, judging by the steps before.

    With `by_request`, a scripted conversation is trained one request at a time, so that each gets its own advantage.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._guide = Guide(self.domain, self.limits)

    @property
    def first_samples(self) -> int:
        return max(2, self.settings.samples // 2)

    def sample(self, step: int, actor: LocalActor, memory: Memory) -> list[Group]:
        curriculum, useful = Curriculum(self._order, memory), memory.get("useful_share", 1.0)
        tasks = curriculum.draw(ceil(self.settings.batch / max(useful, 1 / MOST_TASKS)))
        groups = [Group(first_request(task) if self.by_request else task) for task in tasks]
        self._add_samples(step, actor, groups, self.first_samples, (self.seed, step))
        stuck, undecided = [], []
        for group in groups:
            completed = len(self._completed(group))
            if group.totals and not completed and self._guide.can_guide(group.task):
                stuck.append(group)
            elif not group.flat and completed < len(group.totals):
                undecided.append(group)
        if undecided and (rest := self.settings.samples - self.first_samples):
            self._add_samples(step, actor, undecided, rest, (self.seed, step, 0))
        self._add_guided(step, actor, stuck)
        curriculum.revisit([group.task for group in stuck + undecided if not group.flat])
        for task, group in zip(tasks, groups, strict=True):
            if group.task is not task and (episodes := self._completed(group)):
                curriculum.go_on(task, episodes[0])
        memory["useful_share"] = (useful + fmean(not group.flat for group in groups)) / 2
        return groups

    def _completed(self, group: Group) -> list[Episode]:
        """The episodes that a plan or a check shows to have completed the task, best first."""
        scored = [(score.total, x.episode) for x, score in zip(group.rollouts, group.scores, strict=True) if score]
        return [x for _, x in sorted(scored, key=lambda pair: -pair[0]) if completes(x, self.domain.rules)]

    def _add_guided(self, step: int, actor: LocalActor, groups: list[Group]) -> None:
        guided = hosts.spread(partial(self._guide.rollouts, actor), [group.task for group in groups])
        found = [(group, x) for group, x in zip(groups, guided, strict=True) if x]
        self._add(step, [group for group, _ in found], [[rollout] for _, rollout in found])
        for group, _ in found:
            if not (score := group.scores[-1]) or any(total >= score.total for total in group.totals[:-1]):
                del group.rollouts[-1], group.scores[-1]
