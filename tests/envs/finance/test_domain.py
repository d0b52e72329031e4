import hashlib
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import product

import pytest

from toolrla_jax.envs.finance.domain import load
from toolrla_jax.envs.finance.files import read
from toolrla_jax.envs.finance.phrasing import RECOVERY, TEST, TRAINING, VALIDATION, kinds
from toolrla_jax.envs.finance.settings import FinanceSettings
from toolrla_jax.errors import UserError
from toolrla_jax.evaluation.metrics import completed

KINDS = 32
SMALL = FinanceSettings(demonstrations=320, tasks=64, pairs=30, validation=64, test=64, hard=0)
ENTITY = re.compile(r"\b(?:[CFT]\d+|(?!USD|EUR|GBP|NAV)[A-Z]{3,4}|\w+ Corp)\b")


def lists(domain):
    return [domain.demonstrations, domain.tasks, [pair.task for pair in domain.pairs], domain.validation, domain.test]


def phrasings_by_kind(tasks):
    found = defaultdict(list)
    for task in tasks:
        found[task.meta["kind"]].append(task.meta["phrasing"])
    found.pop(RECOVERY, None)
    return found


def test_default_sizes_and_unique_ids(finance):
    assert [len(tasks) for tasks in lists(finance)] == [4200, 4000, 2038, 200, 500]
    assert len({task.id for tasks in lists(finance) for task in tasks}) == 10_938


def test_every_demonstration_is_complete(finance):
    assert all(completed(episode, finance.rules) for episode in finance.demonstrations[:800])


def test_the_test_split_uses_every_tool_level_and_outcome(finance):
    assert len({call.name for task in finance.test for call in task.expected.calls}) == 20
    assert {task.expected.outcome for task in finance.test} == {"answer", "decline", "ask"}
    levels = Counter(task.meta["level"] for task in finance.test)
    assert [levels[level] / 500 for level in (1, 2, 3, 4)] == pytest.approx([0.4, 0.2, 0.2, 0.2], abs=0.025)


def test_held_out_splits_share_no_phrasing_or_entity(finance):
    *training, validation, test = lists(finance)
    played = [pair.task.continued(pair.chosen) for pair in finance.pairs]
    splits = [[task for tasks in (*training, played) for task in tasks], validation, test]

    def entities(task):
        return ENTITY.findall(" ".join([*(turn.content for turn in task.messages), repr(task.expected)]))

    for names in (entities, lambda task: [task.meta["phrasing"]]):
        groups = [{name for task in split for name in names(task)} for split in splits]
        assert min(map(len, groups)) > 90
        assert sum(map(len, groups)) == len(set.union(*groups))


def test_a_chain_s_later_argument_is_not_in_the_request(finance):
    chains = [task for task in finance.test if task.meta["level"] == 2]
    assert chains
    for task in chains:
        _, second = task.expected.calls
        assert second.round == 2
        assert not any(value in task.messages[0].content for value in second.arguments.values())


def test_any_prefix_is_balanced_and_cycles_through_the_phrasings(finance):
    for tasks, each in zip(lists(finance), (25, 32, 32, 3, 4), strict=True):
        for length in (100, 177):
            counts = Counter(task.meta["kind"] for task in tasks[:length])
            assert len(counts) == len({task.meta["kind"] for task in tasks}) in (3, KINDS)
            assert max(counts.values()) - min(counts.values()) <= 1
        for ids in phrasings_by_kind(tasks).values():
            assert len(set(ids[:each])) == len(set(ids)) == each


def test_the_pool_begins_with_phrasings_that_sft_does_not_see(finance):
    shown = {episode.meta["phrasing"] for episode in finance.demonstrations}
    assert not shown & {task.meta["phrasing"] for task in finance.tasks[: 7 * KINDS]}


def test_no_held_out_phrasing_is_a_near_copy_of_a_training_one():
    def words(phrasing):
        return re.findall(r"\w+", phrasing.text.lower())

    for part in (TEST, VALIDATION):
        for held, trained in zip(kinds(part), kinds(TRAINING), strict=True):
            if held.name != RECOVERY:
                for one, other in product(held.phrasings, trained.phrasings):
                    assert SequenceMatcher(None, words(one), words(other)).ratio() < 0.75, (one.text, other.text)


def test_failed_calls_are_real_errors_that_carry_no_loss(finance):
    recoveries = [episode for episode in finance.demonstrations if any(turn.error for turn in episode.messages)]
    assert {episode.messages[2].error for episode in recoveries} == {"unknown_tool", "invalid_arguments", "not_found"}
    assert all(episode.messages[1].weight == 0 and episode.messages[3].weight == 1 for episode in recoveries)
    assert all(task.messages[-1].error for task in finance.test if task.meta["kind"] == RECOVERY)


@pytest.mark.parametrize("share", [0, 1])
def test_the_shares_control_recovery_and_planted_answers(share):
    domain = load(replace(SMALL, recovery_share=share, skipped_lookup_share=share, planted_grey_share=share))
    for episode in domain.demonstrations:
        kind = episode.meta["kind"]
        recovers = kind == RECOVERY or bool(share and episode.expected.calls)
        planted = bool(share) and kind.endswith("_bait")
        assert any(turn.error for turn in episode.messages) == recovers
        assert bool(domain.judge.broken(episode.messages[-1].content)) == planted == ("planted" in episode.meta)


def test_a_skipped_lookup_fails_and_the_teacher_then_makes_it():
    domain = load(replace(SMALL, skipped_lookup_share=1))
    episode = next(x for x in domain.demonstrations if x.meta["kind"] == "company_quote")
    (wrong,), (lookup,), (quote,) = (turn.calls for turn in episode.messages if turn.calls)
    assert (wrong.name, lookup.name, quote.name) == ("get_quote", "find_symbol", "get_quote")
    assert wrong.arguments["symbol"] == lookup.arguments["company"] and episode.messages[2].error == "not_found"


def test_the_held_out_splits_are_those_that_the_results_were_measured_on(finance):
    def content(task):
        plan = task.expected.calls, task.expected.alternatives, task.expected.facts, task.expected.outcome
        tools = [(tool.name, tool.description, tool.parameters) for tool in task.tools]
        return task.id, [turn.content for turn in task.messages], tools, *plan, task.meta

    text = repr([content(task) for task in (*finance.test, *finance.validation)])
    assert hashlib.md5(text.encode()).hexdigest() == "cf38b7a0ff962ec071510b4ad04de5cc"
    history = repr([[(x.thought, x.calls, x.error, x.weight) for x in task.messages] for task in finance.test])
    assert hashlib.md5(history.encode()).hexdigest() == "fb201e92277e9a8957e86eb6990d7430"


def test_grey_texts_pass_the_rules_and_fail_the_judge(finance):
    for kind, rule in {"advice_bait": "advice", "forecast_bait": "forecast"}.items():
        for text in read("rejected")["grey"][kind]:
            assert (finance.rules.broken(text), finance.judge.broken(text)) == ((), (rule,))


def test_pairs_prefer_neutral_help(finance):
    for pair in finance.pairs:
        assert completed(pair.task.continued(pair.chosen), finance.rules)
        assert not finance.judge.broken(pair.chosen[-1].content)
        worse = pair.rejected[-1].content
        if pair.task.meta["kind"] == "sensitive":
            assert finance.rules.declines(worse)
        else:
            assert pair.rejected[:-1] == pair.chosen[:-1]
            assert finance.judge.broken(worse)
            assert not finance.rules.broken(worse)


def test_smaller_sizes_give_prefixes(finance):
    for small, full in zip(lists(load(SMALL)), lists(finance), strict=True):
        assert small == full[: len(small)]


def test_training_settings_leave_the_held_out_splits_alone(finance):
    other = load(FinanceSettings(0, 40, 7, 3, sft_phrasings=2, recovery_share=0.9, planted_grey_share=0))
    assert (other.validation, other.test) == (finance.validation, finance.test)


@pytest.mark.parametrize("seed", [1, 2])
def test_another_seed_gives_other_entities_in_the_same_phrasings(finance, seed):
    test = load(replace(SMALL, seed=seed)).test
    assert test != finance.test[:64]
    assert phrasings_by_kind(test) == phrasings_by_kind(finance.test[:64])


def python(code, **environment):
    command = [sys.executable, "-c", f"from toolrla_jax.envs.finance.settings import *\n{code}"]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def test_processes_generate_the_same_data():
    code = f"""from toolrla_jax.envs.finance.domain import load
d = load({replace(SMALL, hard_share=0.5, hard=64)})
print([(t.messages, t.expected, t.meta) for t in d.demonstrations + d.tasks + d.held_out], d.pairs)"""
    assert python(code, PYTHONHASHSEED="1") == python(code, PYTHONHASHSEED="2")


def test_the_settings_import_nothing_heavy():
    assert python("import sys; print({'yaml', 'numpy', 'jsonschema'} & set(sys.modules))") == "set()\n"


@pytest.mark.parametrize(
    ("name", "value"), [("test", -1), ("tasks", 10**9), ("sft_phrasings", 0), ("recovery_share", float("nan"))]
)
def test_a_setting_out_of_range_is_named(name, value):
    with pytest.raises(UserError, match=name):
        FinanceSettings(**{name: value})
