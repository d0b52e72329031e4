"""Adaptive sampling, with scripted actors, and then in a real run."""

import signal
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.small_runs import babble, lookup, rows_of, shop, weights_of, write_rows
from tests.small_runs import workspace as workspace
from tests.training.signalled import signalling
from toolrla_jax import configure, train
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.config import GrpoSettings
from toolrla_jax.data.files import read
from toolrla_jax.envs.domain import Domain
from toolrla_jax.episode import LOG, Call, Expected, Reply, Task, Tokens, Turn
from toolrla_jax.rewards.rules import default_rules
from toolrla_jax.rewards.score import BatchReward, Score
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import Rollout
from toolrla_jax.runs.models import load_trained
from toolrla_jax.training.credit import turn_advantages, up_to_scored
from toolrla_jax.training.groups import MOST_TASKS, AdaptiveGroups
from toolrla_jax.training.guidance import Guide
from toolrla_jax.training.loop import Loop
from toolrla_jax.training.order import TaskOrder
from toolrla_jax.training.stage import Packer

TASKS = [Task(str(n), (Turn("user", "?"),), meta={"kind": n % 3, "open": n % 4 == 0}) for n in range(600)]


def counting(tasks, toolbox, limits, samples, temperature, key):
    """An open task's samples answer 0, 1, 2 and so on. The others' all answer 0."""
    answers = [[Turn("assistant", str(i * task.meta["open"])) for i in range(samples)] for task in tasks]
    tokens = Tokens((1, 2), (False, True))
    return [
        [Rollout(task.continued((x,)), tokens, (-1.0,)) for x in some]
        for task, some in zip(tasks, answers, strict=True)
    ]


def answer(episode, step=0):
    return Score(float(episode.messages[-1].content))


def sampled_steps(tasks, reward, count):
    domain, memory = Domain((), tasks, (), (), (), default_rules()), {}
    groups = AdaptiveGroups(GrpoSettings(batch=8, samples=8), domain, reward, Limits(), 0)
    return [groups.sample(step, SimpleNamespace(sample=counting), memory) for step in range(count)]


def test_flat_groups_stop_early_and_are_replaced_and_the_mix_of_kinds_is_unchanged():
    by_step = sampled_steps(TASKS, answer, 20)
    groups = [group for step in by_step for group in step]
    assert all(len(group.rollouts) == (8 if group.task.meta["open"] else 4) for group in groups)
    assert np.mean([sum(not group.flat for group in step) for step in by_step[5:]]) == pytest.approx(8, abs=1.5)
    plain = TaskOrder(TASKS, 0).at(0, len(groups))
    assert [group.task.meta["kind"] for group in groups] == [task.meta["kind"] for task in plain]
    again = [id_ for id_, times in Counter(group.task.id for group in groups).items() if times > 1]
    assert again and all(int(id_) % 4 == 0 for id_ in again)


def test_a_step_draws_a_bounded_number_of_tasks_when_nothing_teaches():
    sizes = [len(step) for step in sampled_steps(TASKS, lambda *_: Score(1.0), 6)]
    assert (sizes[0], max(sizes)) == (8, 8 * MOST_TASKS)


def test_a_reward_that_compares_episodes_sees_each_final_group_whole():
    reward = BatchReward(lambda group, step: [Score(answer(x).total * len(group)) for x in group], by_group=True)
    (groups,) = sampled_steps([task for task in TASKS if task.meta["open"]], reward, 1)
    assert all(group.totals == [0, 8, 16, 24] * 2 for group in groups)


def test_a_scripted_conversation_goes_on_from_an_episode_that_completed_its_last_request():
    def says(number):
        return Expected(facts=(number,))

    later = (
        Turn("user", "Yes", if_asked=True),
        Turn("user", "Two?", expected=says(2)),
        Turn("user", "Nine?", expected=says(9)),
    )
    task = Task("t", (Turn("user", "One?"),), expected=says(1), follow_ups=later, meta={"open": True})

    def sample(tasks, *how):
        return counting([replace(x, follow_ups=()) for x in tasks], *how)

    domain, memory = Domain((), [task], (), (), (), default_rules()), {}
    groups = AdaptiveGroups(GrpoSettings(batch=1, samples=8), domain, answer, Limits(), 0, by_request=True)
    groups._guide.rollouts = lambda actor, tasks: [None] * len(tasks)
    tasks = [groups.sample(step, SimpleNamespace(sample=sample), memory)[0].task for step in range(4)]
    assert [[turn.content for turn in x.messages] for x in tasks] == [
        ["One?"],
        ["One?", "1", "Two?"],
        ["One?", "1", "Two?", "2", "Nine?"],
        ["One?"],  # No sample says 9, so the conversation ends there.
    ]
    assert [x.follow_ups for x in tasks[:3]] == [later[:1], (), ()]
    assert all(LOG in x.meta for x in tasks)
    assert not any(turn.weight for turn in tasks[2].messages if turn.role == "assistant")


def test_a_plan_that_leaves_an_argument_open_or_a_request_unplanned_is_not_followed():
    planned = replace(TASKS[0], expected=Expected((Call("find", {"text": {"$one_of": ["a", "b"]}}),)))
    assert Guide.can_guide(planned)
    assert not Guide.can_guide(replace(planned, expected=Expected((Call("find", {"text": {"$any": True}}),))))
    assert not Guide.can_guide(replace(planned, follow_ups=(Turn("user", "And?"),)))


def test_guidance_makes_a_call_likelier_that_the_model_never_samples(tiny_model, tmp_path):
    plan = {"calls": [{"name": "stock", "arguments": {"item": "nut"}}], "facts": [70]}
    tasks = write_rows(tmp_path / "nut.jsonl", [{"messages": [{"role": "user", "content": "nut"}], "expected": plan}])

    def stock(item: str) -> str:
        return "70 left"

    grpo = {"steps": 3, "batch": 1, "samples": 4, "learning_rate": 1e-3, "temperature": 0.5, "adaptive": True}
    shown = write_rows(tmp_path / "bolt.jsonl", [lookup("70")] * 2)
    own = {"data": {"train": tasks, "demonstrations": shown}, "dpo.steps": 0, "grpo": grpo, "chat.catalogue": False}
    run = train(shop(tiny_model, tmp_path, own), [stock])
    episodes = list(read(run.episodes("grpo", "groups")))
    for episode in episodes:
        asked_for = [call.arguments.get("item") for turn in episode.agent_turns for call in turn.calls]
        assert (asked_for == ["nut"]) == ("guided" in episode.meta) == (episode.meta["reward"] == 3)
    guided = [episode for episode in episodes if "guided" in episode.meta]
    assert 0 < len(guided) == sum(row["guided"] for row in rows_of(run, "grpo"))

    def log_prob(stage):
        base, weights = load_trained(run, stage)
        return Packer(base, 1024).scores(weights, base.chat.render(guided[0]))[0].log_probs.sum()

    assert log_prob("grpo") > log_prob("sft") + 1


@pytest.mark.parametrize(
    ("asked", "going_on", "answer"),
    [
        ("Drop my order", " cancel it?", "Do you want me to cancel it?"),
        ("Drop my order", " wait?", None),
        ("Storno", "Cancel?", "Cancel?"),
    ],
)
def test_a_guided_question_is_begun_in_english_and_used_only_if_it_completes_the_task(
    tiny_model, asked, going_on, answer
):
    chat = Chat.load(tiny_model, ChatSettings("hermes"))

    class Speaker:
        opening = ()

        async def __call__(self, messages):
            return Reply(Turn("assistant", chat.parse(task, list(self.opening), finished=False).content + going_on))

    actor = SimpleNamespace(chat=chat, speaker=lambda *_: nullcontext(Speaker()), context_tokens=lambda _: 4096)
    expected = Expected(facts=("cancel",), outcome="ask")
    task = Task("t", (Turn("user", asked),), expected=expected, meta={"thoughts": "optional"})
    (rollout,) = Guide(Domain((), [task], (), (), (), default_rules()), Limits()).rollouts(actor, [task])
    assert (rollout and rollout.episode.messages[-1].content) == answer


def test_a_run_with_every_default_addition_resumes_exactly(tiny_model, tmp_path, monkeypatch):
    rows = [{"messages": [{"role": "user", "content": item}]} for item in "abcdef"]
    grpo = {"steps": 6, "batch": 2, "adaptive": True, "learning_rate": None, "validate_every": 2}
    config = babble(tiny_model, tmp_path, {"grpo": grpo, "data.train": write_rows(tmp_path / "six.jsonl", rows)})
    whole = train(configure(config, output_dir="whole"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "step", signalling(signal.SIGINT))
        train(configure(config, output_dir="parts"))
    parts = train(configure(config, output_dir="parts"))
    np.testing.assert_array_equal(weights_of(parts), weights_of(whole))
    for key in ("reward", "learning_rate", "validation", "rollouts"):
        assert [row.get(key) for row in parts.logged()] == [row.get(key) for row in whole.logged()]


def two_turns(call, reply):
    return Tokens((9, call, 8, 10 + reply), (False, True, False, True))


def test_turns_after_the_same_calls_are_compared_with_each_other():
    sequences = [two_turns(*x) for x in ((1, 0), (1, 1), (2, 0), (2, 1), (3, 0))]
    by_token = turn_advantages(sequences, [1.1, 1.1, 0.0, -1.0, -1.2])
    np.testing.assert_allclose(by_token, [[1.1, 0], [1.1, 0], [0, 0.5], [-1, -0.5], [-1.2, -1.2]], atol=1e-12)
    assert not by_token[0][1] and up_to_scored(sequences[0], 1) == Tokens((9, 1), (False, True))


def test_turn_advantages_point_along_the_gradient_of_the_expected_reward():
    """Two turns of two choices each, all equally likely. The oracle is the exact gradient for each choice's logit."""
    random = np.random.default_rng(0)
    rewards, estimate = random.normal(size=(2, 2)), np.zeros(3)
    for _ in range(400):
        choices = random.integers(2, size=(32, 2))
        group = rewards[*choices.T]
        by_token = turn_advantages([two_turns(*x) for x in choices.tolist()], (group - group.mean()).tolist())
        for (call, reply), (first, second) in zip(choices, by_token, strict=True):
            estimate[[0, 1 + call]] += first * (call - 0.5), second * (reply - 0.5)
    exact = np.array([np.diff(rewards.mean(1))[0] / 4, *np.diff(rewards)[:, 0] / 8])
    np.testing.assert_allclose(estimate / (400 * 32), exact, rtol=0.15)
