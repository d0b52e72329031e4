"""The episodes and GRPO groups that the page's script lists, filters and shows."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from toolrla_jax.agent.profile import Profile
from toolrla_jax.config import Config
from toolrla_jax.episode import Episode, Json
from toolrla_jax.errors import UserError
from toolrla_jax.evaluation.results import prefix, splits_of, subsets
from toolrla_jax.report import stored
from toolrla_jax.report.explain import FAULTS, Explainer, Explanation
from toolrla_jax.report.html import macros, number
from toolrla_jax.report.recorded import as_recorded, has_verdict, with_unknown_rules
from toolrla_jax.rewards import BUILT_IN
from toolrla_jax.rewards.rules import Rules, default_rules
from toolrla_jax.runs.run import STAGES, Run

MAX_EPISODES = 2_000  # Listed for one split at one stage.
MAX_GROUPS = 500  # Listed for one run.
_SUMMARY_CHARACTERS = 240
_CHANGES = {("failed", "completed"): "fixed", ("completed", "failed"): "broken"}


class _Shown(NamedTuple):
    explanation: Explanation
    html: int  # An index into `Viewer.html`.


@dataclass
class Viewer:
    """The data for the page's script. Many episodes recur across stages and in groups, so equal HTML is kept once."""

    html: dict[str, int] = field(default_factory=dict)
    episodes: list[dict[str, Json]] = field(default_factory=list)
    groups: list[dict[str, Json]] = field(default_factory=list)

    def packed(self) -> str:
        """Gzipped JSON in base64, which cannot contain a closing `</script>` tag."""
        data = {"html": list(self.html), "episodes": self.episodes, "groups": self.groups, "faults": FAULTS}
        return base64.b64encode(gzip.compress(json.dumps(data).encode(), 4, mtime=0)).decode()


@dataclass
class Arm:
    """Adds one run to a viewer. `notes` are shown under the run's name, and say what is missing or recomputed."""

    number: int
    run: Run
    viewer: Viewer
    notes: list[str] = field(default_factory=list)
    _shown: dict[tuple[Json, ...], _Shown] = field(default_factory=dict)

    @property
    def has_grpo(self) -> bool:
        return "grpo" in self.run.results or any(row.get("stage") == "grpo" for row in self.run.logged())

    def add(self) -> None:
        if not self.run.facts.get("finished"):
            self._note(_unfinished(self.run))
        for note in subsets(self.run.results):
            self._note(f"* {note}.")
        for split in splits_of(self.run.results):
            outcomes: dict[str, str] = {}
            for stage in filter(str.isidentifier, self.run.results):
                rows = self._rows(stage, split)
                for row in rows:
                    row["change"] = _CHANGES.get((outcomes.get(row["id"], ""), row["outcome"]), "")
                outcomes = {row["id"]: row["outcome"] for row in rows}
                self.viewer.episodes += rows
        groups, count = _evenly_spaced(stored.groups(self.run), MAX_GROUPS)
        self.viewer.groups += map(self._group, groups)
        if len(groups) < count:
            self._note(f"Of {count:,} stored groups, {len(groups):,} are shown.")
        for note in self.run.kept_steps():
            self._note(f"The result of {note}.")
        for row in self.run.logged():
            if (step := row.get("rolled_back")) is not None:
                self._note(f"After step {row.get('step')}, {row.get('stage')} went back to its weights of step {step}.")
        if groups and self._config.algorithm == "ppo":
            self._note("This run used PPO, so a rollout's advantage is the mean over its tokens of the critic's.")

    def _rows(self, stage: str, split: str) -> list[dict[str, Json]]:
        episodes, count = _evenly_spaced(stored.episodes(self.run, stage, split), MAX_EPISODES)
        if len(episodes) < count:
            self._note(f"Of {count:,} {split} episodes a stage, {len(episodes):,} are listed and counted.")
        counted = self._violations(stage, split)
        rows = [self._row(episode, stage, split, counted == 0) for episode in episodes]
        if not all(map(has_verdict, episodes)):
            self._note(
                "This run stored no verdicts, so its episodes are assessed again by the current version. That is "
                "stricter, and may disagree with the results that the run recorded."
            )
            found = sum("broke a rule" in row["faults"] for row in rows)
            if counted is not None and len(episodes) == count and found != counted:
                now = f"{found} are found now" if self._rules else "which ones is unknown"
                self._note(f"In {stage}'s {split} split the run counted {counted} episodes that broke a rule; {now}.")
        return rows

    def _violations(self, stage: str, split: str) -> int | None:
        """How many episodes broke a rule, according to results.json."""
        metrics, key = self.run.results[stage], f"{prefix(split)}vr"
        return None if metrics.get(key) is None else round(metrics[key] * metrics["intervals"][key]["count"])

    def _row(self, episode: Episode, stage: str, split: str, compliant: bool) -> dict[str, Json]:
        explanation, html = self._show(episode, compliant=compliant)
        return {
            "arm": self.number,
            "stage": stage,
            "split": split,
            "id": episode.id,
            "level": str(episode.meta.get("level", "")),
            "request": _request(episode),
            "reply": _reply(episode),
            "outcome": explanation.outcome,
            "faults": explanation.faults,
            "reward": number(explanation.total),
            "html": html,
        }

    def _group(self, group: list[Episode]) -> dict[str, Json]:
        """The rollouts, best first, with the rewards and advantages that training used. Equal ones share a line."""
        step = group[0].meta.get("step", 1)
        counts: Counter[tuple[Json, ...]] = Counter()
        for episode in group:
            explanation, html = self._show(episode, step - 1)
            scores = (episode.meta.get("advantage", 0.0), number(episode.meta.get("reward")))
            counts[*scores, explanation.outcome, _reply(episode), html, "guided" in episode.meta] += 1
        keys = ("advantage", "reward", "outcome", "reply", "html", "guided", "count")
        rollouts = [dict(zip(keys, (*values, count), strict=True)) for values, count in counts.items()]
        rollouts.sort(key=lambda rollout: -rollout["advantage"])
        return {"arm": self.number, "step": step, "request": _request(group[0]), "rollouts": rollouts}

    def _show(self, episode: Episode, step: int = 0, compliant: bool = False) -> _Shown:
        """`compliant` says that the episode is known to break no rule, even if the rules are missing."""
        recorded = [episode.meta.get(name) for name in ("verdict", "reward", "reward_components")]
        played = repr((episode.messages, episode.stop, episode.check, episode.fault, recorded))
        key = (episode.id, played, compliant, episode.verbatim and step)  # Only ToolRL's reward changes with the step.
        if key not in self._shown:
            explanation = self._explainer(episode, step)
            if not (self._rules or compliant or has_verdict(episode)):
                explanation = with_unknown_rules(explanation)
            explanation = as_recorded(explanation, episode, self._config.reward)
            html = str(macros("episode").episode(episode, explanation))
            self._shown[key] = _Shown(explanation, self.viewer.html.setdefault(html, len(self.viewer.html)))
        return self._shown[key]

    @cached_property
    def _config(self) -> Config:
        return self.run.config

    @cached_property
    def _profile(self) -> Profile:
        return Profile.read(self.run.folder)

    @cached_property
    def _rules(self) -> Rules | None:
        try:
            return self._profile.load_rules()
        except UserError:
            self._note(
                f"The run has no readable copy of its rules, {self._config.data.rules}. To see which episodes broke "
                "them, copy that file into the run's folder as rules.yaml and write the report again."
            )
            return None

    @cached_property
    def _explainer(self) -> Explainer:
        config = self._config
        reward = config.reward if config.reward in BUILT_IN else None
        if not reward:
            self._note(f"A report does not run the reward {config.reward}. It shows the values that the run stored.")
        rules = self._rules
        return Explainer(
            reward, rules or default_rules(), config.rewards, rules and stored.bundled_judge(self._profile.rules)
        )

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _unfinished(run: Run) -> str:
    last = next((row for row in reversed(run.logged()) if row.get("stage") in STAGES and "step" in row), None)
    if not last:
        return "Unfinished: no step has been logged yet."
    name = run.config.algorithm if last["stage"] == "grpo" else last["stage"]
    return f"Unfinished: {name.upper()} step {last['step']} of {getattr(run.config, last['stage']).steps}."


def _evenly_spaced(items: Iterable[Json], limit: int) -> tuple[list[Json], int]:
    """At most `limit` evenly spaced items, and the total count. The other items are not kept in memory."""
    kept, stride, count = [], 1, 0
    for count, item in enumerate(items, 1):
        if (count - 1) % stride == 0:
            kept.append(item)
        if len(kept) > limit:
            kept, stride = kept[::2], 2 * stride
    return kept, count


def _request(episode: Episode) -> str:
    """The user's requests in the exchanges that the agent played, on one line."""
    text = " → ".join([turn.content for turn in episode.messages if turn.opens_exchange][-episode.exchanges :])
    if episode.verbatim and "<user>" in text:  # ToolRL's prompt holds the whole history.
        text = text.rpartition("<user>")[2].partition("</user>")[0]
    return _brief(text)


def _reply(episode: Episode) -> str:
    """The agent's calls and words, on one line."""
    parts = chain.from_iterable(
        (
            *(f"{call.name}({', '.join(map(str, call.arguments.values()))})" for call in turn.calls),
            turn.content or turn.raw,
        )
        for turn in episode.agent_turns
    )
    return _brief(" → ".join(filter(None, parts)))


def _brief(text: str) -> str:
    return " ".join(text[:_SUMMARY_CHARACTERS].split()) + "…" * (len(text) > _SUMMARY_CHARACTERS)
