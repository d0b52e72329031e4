"""Episodes and results as HTML for a notebook. They need no script, and follow the notebook's light or dark theme."""

from toolrla_jax.episode import Episode
from toolrla_jax.evaluation.results import subsets
from toolrla_jax.report.explain import Explainer
from toolrla_jax.report.html import asset, macros
from toolrla_jax.report.recorded import as_recorded, has_verdict
from toolrla_jax.report.results import splits
from toolrla_jax.report.stored import bundled_judge
from toolrla_jax.rewards import UserReward
from toolrla_jax.rewards.rules import Rules, bundled_rules, find_rules
from toolrla_jax.rewards.settings import RewardSettings
from toolrla_jax.runs.run import Run


def episode_html(
    episode: Episode,
    reward: str | UserReward | None = None,
    rules: Rules | None = None,
    settings: RewardSettings | None = None,
) -> str:
    """The conversation, with its verdict, its difference from the plan and its reward's components.

    With no other argument, an episode from a run shows the verdict and the reward that the run recorded.

    Args:
        reward: a reward's name or a function; by default `grounded`, or `toolrl` for a replayed step.
        rules: by default those of the bundled domain that `episode.meta["rules"]` names, or else none.
    """
    named = str(episode.meta.get("rules"))
    named = named if named in bundled_rules() else "none"  # A record must not choose a file to be read.
    judge = None if rules else bundled_judge(named)
    explanation = Explainer(reward, rules or find_rules(named), settings or RewardSettings(), judge)(episode)
    if has_verdict(episode) and not (reward or rules or settings):
        same = explanation.total == episode.meta.get("reward")
        explanation = as_recorded(explanation, episode, explanation.reward if same else "the run's")
    return _styled(macros("episode").episode(episode, explanation))


def results_html(run: Run) -> str:
    """Each stage's metrics with their intervals."""
    return _styled(macros("results").results(splits([run.results]), several=False, notes=subsets(run.results)))


def as_html(value: Episode | Run) -> str:
    """What a notebook shows for `value` by default."""
    return results_html(value) if isinstance(value, Run) else episode_html(value)


def _styled(html: str) -> str:
    # The last two classes keep Jupyter from typesetting the text between two dollar signs.
    return f'<style>{asset("parts.css")}</style><div class="toolrla tex2jax_ignore mathjax_ignore">{html}</div>'
