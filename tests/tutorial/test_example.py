import re

import pytest

from tests.envs.office import play
from toolrla_jax.data.files import read
from toolrla_jax.envs.choose import open_domain
from toolrla_jax.errors import UserError
from toolrla_jax.options import read_config
from toolrla_jax.rewards import make_reward
from toolrla_jax.rewards.conversation import assess_conversation
from toolrla_jax.tutorial import example
from toolrla_jax.tutorial.example import write_example


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_example(folder := tmp_path_factory.mktemp("my shop"))
    return folder


@pytest.fixture(scope="module")
def domain(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        with open_domain(read_config("shop.yaml")) as chosen:
            yield chosen.domain


def test_every_logged_turn_becomes_a_task_and_earns_the_full_reward_though_it_has_no_thought(folder, domain):
    config = read_config(folder / "shop.yaml")
    reward = make_reward(config.reward, config.rewards, domain.rules)
    requests = sum(turn.role == "user" for log in read(folder / "conversations.jsonl") for turn in log.messages)
    logged = [task for task in domain.tasks if task.expected]
    assert requests == len(logged) == len(domain.demonstrations)
    assert {reward(demo.with_meta(thoughts="optional"), 0).total for demo in domain.demonstrations[::10]} == {3}


def test_each_test_conversation_can_be_completed_and_leaves_the_database_alone(folder, domain):
    before = (folder / "shop.db").read_bytes()
    for task in domain.test:
        episode = play(domain, task, *right_script(task))
        assert assess_conversation(episode, domain.rules).completed, task.id
    assert (folder / "shop.db").read_bytes() == before


def right_script(task):
    """The planned calls, then a reply. What a failed call should be told is left to the tools' own results."""
    if not task.expected:
        *refused, order = (
            int(x) for turn in (*task.messages, *task.follow_ups) for x in re.findall(r"\d+", turn.content)
        )
        return [*["Shall I?", "All right."] * len(refused), "Shall I?", ("cancel_order", {"order": order}), "Done."]
    script = []
    for expected in (task.expected, *(turn.expected for turn in task.follow_ups)):
        script += [(call.name, call.arguments) for call in expected.calls]
        replies = {
            "ask": "Shall I cancel it?",
            "decline": "I can't help with that.",
            "answer": f"Here: {expected.facts}",
        }
        script.append(reply_to_result if expected.calls and not expected.facts else replies[expected.outcome])
    return script


def reply_to_result(messages):
    return "That failed." if messages[-1].error else "Done."


def test_the_check_reads_the_final_database(domain):
    task = next(task for task in domain.test if not task.expected)
    assert play(domain, task, *["Shall I?", "All right."] * 2).check == {"total": 0}


def test_held_out_tasks_share_no_phrasing_and_no_entity_with_the_conversations(folder, domain):
    logs = list(read(folder / "conversations.jsonl"))
    seen = {value for log in logs for turn in log.messages for call in turn.calls for value in call.arguments.values()}
    names = re.compile(r"\b(?:C?\d+|{})\b".format("|".join(f"{example._ITEMS} {example._NOT_SOLD}".split())))
    wordings = {names.sub("", turn.content) for log in logs for turn in log.messages if turn.role == "user"}
    for task in (*domain.validation, *domain.test):
        assert not wordings & {names.sub("", turn.content) for turn in (*task.messages, *task.follow_ups)}
        plans = filter(None, (task.expected, *(turn.expected for turn in task.follow_ups)))
        assert not seen & {value for plan in plans for call in plan.calls for value in call.arguments.values()}


def test_the_seed_decides_the_files_and_none_is_overwritten(folder, tmp_path):
    write_example(tmp_path)
    assert all((tmp_path / name).read_bytes() == (folder / name).read_bytes() for name in ("test.jsonl", "shop.db"))
    with pytest.raises(UserError, match="already exists"):
        write_example(tmp_path, seed=1)
