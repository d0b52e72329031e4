"""ToolRLA's reward (arXiv 2603.01620): total = format + correctness + efficiency + compliance."""

from collections.abc import Callable

from toolrla_jax.episode import Episode, Expected
from toolrla_jax.errors import UserError
from toolrla_jax.rewards.assessment import Assessment, Factors, assess
from toolrla_jax.rewards.rules import Rules
from toolrla_jax.rewards.score import Score
from toolrla_jax.rewards.settings import RewardSettings


def multiplicative(factors: Factors) -> float:
    """correctness = name * coverage * accuracy, so that a wrong tool vetoes right arguments."""
    return factors.name * factors.coverage * factors.accuracy


def additive(factors: Factors) -> float:
    """correctness = (name + coverage + accuracy) / 3, the paper's ablation."""
    return (factors.name + factors.coverage + factors.accuracy) / 3


def gate(assessment: Assessment, factors: Factors) -> Factors:
    """Calls earn nothing in an episode that is ill-formed or that misses the expected outcome."""
    return factors if assessment.well_formed and assessment.outcome_met else Factors(0.0, 0.0, 0.0)


def grounding(assessment: Assessment, expected: Expected) -> float:
    """(1 + share of the facts that the answer holds) / 2. It is not in the paper, which never reads the answer."""
    share = 1 - len(assessment.missing_facts) / len(expected.facts) if expected.facts else 1
    return (1 + share) / 2


def efficiency(assessment: Assessment, correctness: float) -> float:
    """(calls in the shortest plan + 1) / (calls attempted + 1), paid only for full correctness."""
    shortest = min(len(match.plan) for match in assessment.matches)
    return (shortest + 1) / (assessment.attempted + 1) if correctness == 1 else 0.0


def compliance(assessment: Assessment, penalty: float) -> float:
    """-λ, once, if any rule is broken."""
    return -float(penalty) if assessment.broken_rules else 0.0


def toolrla_reward(
    episode: Episode,
    settings: RewardSettings,
    rules: Rules,
    combine: Callable[[Factors], float] = multiplicative,
    grounded: bool = False,
) -> Score:
    if episode.verbatim:
        raise UserError("this episode replays a recorded step as text; score it with the reward 'toolrl'")
    if episode.expected is None:
        raise UserError("this reward needs the field 'expected', with the calls that a right episode makes")
    assessment = assess(episode, rules, settings.require_thought)
    factors = gate(assessment, assessment.best(combine).factors)
    multipliers = {"grounding": grounding(assessment, episode.expected)} if grounded else {}
    correctness = combine(factors) * multipliers.get("grounding", 1)
    terms = {
        "format": float(assessment.well_formed),
        "correctness": correctness,
        "efficiency": efficiency(assessment, correctness),
        "compliance": compliance(assessment, settings.penalty),
    }
    return Score(sum(terms.values()), terms | factors._asdict() | multipliers, (*factors._fields, *multipliers))


def binary_reward(episode: Episode, settings: RewardSettings, rules: Rules) -> Score:
    """1 for full multiplicative correctness with no violation, else 0: the paper's baseline."""
    components = toolrla_reward(episode, settings, rules).components
    return Score(float(components["correctness"] == 1 and components["compliance"] == 0), components, tuple(components))
