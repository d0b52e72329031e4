"""A run's folder holds what it needs, takes nothing from the current folder, and is private."""

import json
import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.chat.models import XML, trained_turns
from tests.small_runs import ROOT, babble, lookup, shop, weights_of, write_rows
from tests.small_runs import workspace as workspace
from toolrla_jax import Run, UserError, configure, export, load_agent, train
from toolrla_jax.agent.profile import Profile
from toolrla_jax.data.files import read
from toolrla_jax.data.settings import DataSettings
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.runs.models import load_model
from toolrla_jax.support.paths import cache_root


@pytest.fixture
def quick(tiny_model, tmp_path):
    """One step of LoRA on a copy of the model, with one rule."""
    shutil.copytree(tiny_model, "base")
    Path("rules.yaml").write_text("violations: {talks: refund}")
    sizes = {"sft.steps": 1, "grpo.steps": 0, "dpo.steps": 0, "lora.rank": 2, "limits.turn_tokens": 4}
    return shop("base", tmp_path, sizes, {"data.rules": "rules.yaml", "output_dir": "first"})


def rule_names(source):
    return [rule.name for rule in Profile.read(Path(source)).load_rules().violations]


def test_a_run_keeps_its_rules_and_hands_them_to_its_export_and_its_successor(quick):
    train(quick)
    Path("rules.yaml").write_text("violations: {unrelated: pizza}")
    export("first", "exported")
    train(configure(quick, {"data.rules": ""}, model="first", output_dir="second"))
    train(configure(quick, model="first", output_dir="own"))
    assert [rule.name for rule in load_agent("first").rules.violations] == ["talks"]
    shutil.rmtree("first")
    assert [rule_names(name) for name in ("exported", "second", "own")] == [["talks"], ["talks"], ["unrelated"]]


def test_each_stored_rollout_names_the_rules_that_it_broke(tiny_model, tmp_path):
    Path("rules.yaml").write_text("violations: {letter: a}")
    run = train(babble(tiny_model, tmp_path, {"grpo.steps": 1, "data.rules": "rules.yaml"}))
    episodes = list(read(run.episodes("grpo", "groups")))
    broken = [["letter"] * ("a" in episode.messages[-1].content.lower()) for episode in episodes]
    assert [episode.meta["verdict"]["broken_rules"] for episode in episodes] == broken
    assert any(broken) and not all(broken)


def test_an_overwritten_base_model_is_refused_and_a_restored_one_is_not(quick, tiny_model):
    run, file = train(quick), Path("base/model.safetensors")
    before, status = weights_of(run), file.stat()
    save_file({name: -tensor for name, tensor in load_file(file).items()}, file, {"format": "pt"})
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(UserError, match=r"model\.safetensors has changed"):
        load_agent(run)
    shutil.copyfile(tiny_model / file.name, file)
    np.testing.assert_array_equal(weights_of(run), before)


@pytest.mark.parametrize(("released", "syntax"), [(False, "xml"), (True, "react")])
def test_a_run_opens_exports_and_continues_in_the_format_that_it_was_trained_in(quick, released, syntax):
    Path("base/chat_template.jinja").write_text(XML)
    quick = configure(quick, {"chat.format": "auto"})
    run = train(quick)
    facts = run.facts
    assert facts.pop("chat") == {"format": "xml", "template": "default", "tools_first": True}
    if released:  # Release 0.1.0 recorded no format, and trained this model in react.
        Path("first/run.json").write_text(json.dumps(facts))
    export(run, "exported")
    assert [load_agent(x).actor.chat.syntax for x in ("first", "exported")] == [syntax] * 2
    assert load_model(configure(quick, model="first")).chat.syntax == syntax


def test_auto_is_hermes_for_a_users_own_training_with_room_for_its_calls(quick):
    run = train(configure(quick, {"chat.format": "auto", "limits.turn_tokens": Limits().turn_tokens}))
    agent = load_agent(run)
    assert agent.actor.chat.syntax == "hermes"
    turns = [ids for episode in read("shown.jsonl") for _, ids in trained_turns(agent.actor.chat, episode)]
    assert max(map(len, turns)) < agent.limits.turn_tokens


@pytest.mark.parametrize("reason", ["a bundled environment", "a react parent", "a low limit"])
def test_auto_stays_react_with(quick, reason):
    config = configure(quick, {"chat.format": "auto", "limits.turn_tokens": 20 if reason == "a low limit" else 96})
    if reason == "a react parent":
        config = configure(config, model=str(train(quick).folder), output_dir="second")
    elif reason == "a bundled environment":
        sizes = {"demonstrations": 2, "tasks": 0, "pairs": 0, "validation": 1, "test": 0}
        config = configure(replace(config, data=DataSettings()), {"finance": sizes})
    assert train(config).facts["chat"]["format"] == "react"


@pytest.mark.parametrize("changed", ["adapter/adapter_config.json", "base/config.json"])
def test_an_adapters_settings_and_its_base_models_are_part_of_its_identity(quick, changed):
    export(train(quick), "adapter", format="peft")
    run = train(configure(quick, model="adapter", output_dir="second"))
    edited = json.loads(Path(changed).read_text()) | {"lora_alpha": 1, "rms_norm_eps": 0.1}
    Path(changed).write_text(json.dumps(edited))
    with pytest.raises(UserError, match=f"{changed} has changed"):
        load_agent(run)


def test_a_run_opens_from_any_folder_if_its_adapter_names_its_base_by_a_relative_path(quick, monkeypatch):
    export(train(quick), "adapter", format="peft")
    file = Path("adapter/adapter_config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"base_model_name_or_path": "./base"}))
    before = weights_of(train(configure(quick, model="adapter", output_dir="second")))
    monkeypatch.chdir("second")
    np.testing.assert_array_equal(weights_of(Run.open(".")), before)


def test_a_continued_run_outlives_its_parent_the_first_model_and_the_cache(quick):
    train(quick)
    config = configure(quick, {"data.rules": ""}, model="first", output_dir="second")
    before = weights_of(train(config))
    for folder in ("first", "base", cache_root()):
        shutil.rmtree(folder)
    assert train(config).results == Run.open("second").results
    np.testing.assert_array_equal(weights_of(Run.open(Path("second").rename("moved"))), before)


@pytest.mark.parametrize(("odd", "default"), [("Customer 7", "Customer 7"), ("Customer 8", "")])
def test_only_a_system_message_that_all_conversations_share_is_the_default(quick, tmp_path, odd, default):
    def rows(*systems):
        return [
            (row := lookup("70")) | {"messages": [{"role": "system", "content": x}, *row["messages"]]} for x in systems
        ]

    held_out = write_rows(tmp_path / "validation.jsonl", rows("Customer 7"))
    logs = rows(*["Customer 7"] * 70, odd)
    for number, row in enumerate(logs):
        row["messages"][1]["content"] = f"bolt {number}"
    write_rows(tmp_path / "many.jsonl", logs)
    data = {"train": "many.jsonl", "demonstrations": [], "validation": held_out, "test": "", "pairs": ""}
    run = train(configure(quick, data=data))
    export(run, "exported")
    assert json.loads(Path("exported/agent.json").read_text())["system"] == default

    (run.folder / "agent.json").unlink()  # As release 0.1.0 stored it.
    assert Profile.read(run.folder).system == default
    Path("many.jsonl").unlink()
    assert Profile.read(run.folder).system == ""


def test_a_released_run_finds_its_rules_where_it_was_trained_and_nowhere_else(tmp_path, monkeypatch):
    run = shutil.copytree(ROOT / "tests/stored/format_1/run", tmp_path / "shop/runs/old", copy_function=shutil.copy)
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("rules: ''", "rules: rules.yaml"))
    Path("rules.yaml").write_text("violations: {unrelated: pizza}")
    with pytest.raises(UserError, match="--rules"):
        rule_names(run)

    write_rows(tmp_path / "shop/logs.jsonl", [lookup("70")])
    (own := tmp_path / "shop/rules.yaml").write_text("violations: {own: refund}")
    trained = (run / "run.json").stat().st_mtime
    os.utime(own, (trained - 600,) * 2)
    assert rule_names(run) == ["own"]
    os.utime(own, (trained + 600,) * 2)
    with pytest.raises(UserError, match="--rules"):
        rule_names(run)
    shutil.copy(own, run)
    assert rule_names(run) == ["own"]


def test_no_other_user_can_read_a_run_or_its_cached_episodes(quick):
    Path("first").mkdir(0o755)
    (cache_root() / "episodes").mkdir(0o755, parents=True)
    run = train(quick)
    texts = [*run.folder.glob("episodes/*"), run.report, run.folder / "agent.json", *cache_root().glob("episodes/*/*")]
    for path in (run.folder, cache_root() / "stages", cache_root() / "episodes", *texts):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path
