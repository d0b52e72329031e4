"""Interrupts, resumes and faults: each gives a clear message, and no earlier work is lost."""

import os
import resource
import shutil
import signal
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

from tests.small_runs import babble, option_file, python, rows_of, shop, weights_of, workspace, write_rows  # noqa: F401
from tests.training.signalled import signalling
from toolrla_jax import Run, UserError, configure, train
from toolrla_jax.commands import cli
from toolrla_jax.data.files import read
from toolrla_jax.evaluation.splits import Evaluator
from toolrla_jax.rollout.engine.forward import Forward
from toolrla_jax.support.paths import cache_root
from toolrla_jax.training import checkpoints
from toolrla_jax.training.loop import Loop
from toolrla_jax.training.parallel.devices import Devices


@pytest.fixture
def sft(tiny_model, tmp_path):
    """Six steps of SFT, with no evaluation."""
    data = {"validation": "", "test": "", "validation_share": 0}
    return shop(
        tiny_model, tmp_path, {"sft.steps": 6, "grpo.steps": 0, "dpo.steps": 0, "data": data, "output_dir": "a"}
    )


def unbroken(config, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TOOLRLA_CACHE", "other_cache")
        return train(configure(config, output_dir="unbroken"))


def interrupt(config):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "step", signalling(signal.SIGINT))
        train(config)


def saved():
    """The checkpoints in the cache, and in default-named runs that use a reward of their own."""
    return sorted(path.name for path in (*cache_root().glob("stages/*/*/"), *Path().glob("runs/*/stages/*/*/")))


def cut(checkpoint):
    largest = max(filter(os.path.isfile, checkpoint.rglob("*")), key=os.path.getsize)
    os.truncate(largest, largest.stat().st_size // 2)


@contextmanager
def files_of_at_most(size):
    """As on a full disk, the system refuses a write that is under way."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_three_and_three_steps_in_fresh_processes_equal_six(tiny_model, tmp_path, monkeypatch):
    rows = [{"messages": [{"role": "user", "content": item}], "meta": {"kind": item < "d"}} for item in "abcdef"]
    tasks = write_rows(tmp_path / "six.jsonl", rows)
    config = babble(tiny_model, tmp_path, {"grpo": {"steps": 6, "batch": 1}, "data.train": tasks})
    whole, options = unbroken(config, monkeypatch), [option_file(config, tmp_path / "c.yaml"), "--output_dir=a"]
    first = python("-m", "tests.training.signalled", "SIGTERM", *options)
    said = first.communicate()[1]
    assert first.returncode == 130 and "saved after step 3" in said and "Traceback" not in said, said
    second = python("-m", "experiments.ablation", *options)
    said = second.communicate()[1]
    assert second.returncode == 0 and "resuming after step 3" in said, said
    run = Run.open("a")
    np.testing.assert_array_equal(weights_of(run), weights_of(whole))
    assert [(x["step"], x["reward"]) for x in run.logged()] == [(x["step"], x["reward"]) for x in whole.logged()]
    ours, theirs = ([replace(x, seconds=None) for x in read(one.episodes("grpo", "groups"))] for one in (run, whole))
    assert ours == theirs and len(ours) == 6 * 8


def test_a_checkpoint_of_four_devices_resumes_on_one(sft, tmp_path, monkeypatch, capsys):
    options = [option_file(sft, tmp_path / "c.yaml"), "--compute.parallelism=fsdp"]
    first = python("-m", "tests.training.signalled", "SIGINT", *options, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    said = first.communicate()[1]
    assert first.returncode == 130 and "4 x cpu" in said and "Traceback" not in said, said
    run, whole = train(sft), unbroken(sft, monkeypatch)
    assert "resuming after step 3" in capsys.readouterr().err
    assert [x["loss"] for x in run.logged()] == pytest.approx([x["loss"] for x in whole.logged()], rel=1e-4)
    assert np.abs(weights_of(run) - weights_of(whole)).mean() < 1e-5


def test_an_interrupt_in_python_keeps_the_checkpoint_and_restores_the_handlers(sft, monkeypatch):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    interrupt(sft)
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
    assert saved() == ["state-3"]
    np.testing.assert_array_equal(weights_of(train(sft)), weights_of(unbroken(sft, monkeypatch)))


def test_sigterm_during_an_evaluation_exits_cleanly_with_the_stage_kept(sft, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Evaluator, "record", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert cli.main(["train", option_file(sft, tmp_path / "c.yaml")]) == 130
    assert capsys.readouterr().err.endswith("interrupted\n")
    assert saved() == ["weights-6"]


def test_only_the_latest_checkpoint_and_the_weights_that_it_may_need_are_kept(tiny_model, tmp_path, monkeypatch):
    seen, scores = [], iter([0, 1, 2, 3, 0])
    monkeypatch.setattr(Evaluator, "validation_scores", lambda *_: seen.append(saved()) or [next(scores)])
    config = babble(tiny_model, tmp_path, {"grpo": {"steps": 4, "validate_every": 1}})
    train(configure(config, {"compute.checkpoint_seconds": 0}))
    assert seen == [[], [], ["state-1", "weights-1"], ["state-2", "weights-2"], ["state-3", "weights-3"]]
    assert not saved()
    seen, scores = [], iter([0, 1, 2, 3, 0])
    assert train(config).facts["kept_steps"] == {"grpo": 3}
    assert seen == [[], [], ["weights-1"], ["weights-2"], ["weights-3"]]


@pytest.mark.parametrize("size", [100_000, 100], ids=["checkpoint", "small_file"])
def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(sft, monkeypatch, caplog, size):
    interrupt(sft)
    with pytest.raises(UserError, match=r"File too large.*Make room") as raised, files_of_at_most(size):
        train(sft)
    assert "\n" not in str(raised.value) and "Traceback" not in caplog.text
    assert saved() == ["state-3"]
    np.testing.assert_array_equal(weights_of(train(sft)), weights_of(unbroken(sft, monkeypatch)))


def test_a_cut_checkpoint_is_named_and_deleting_it_mends_the_run(sft, monkeypatch):
    interrupt(sft)
    cut(state := next(cache_root().glob("stages/*/state-3")))
    with pytest.raises(UserError, match=f"cannot read the checkpoint {state} .*delete it"):
        train(sft)
    shutil.rmtree(state)
    np.testing.assert_array_equal(weights_of(train(sft)), weights_of(unbroken(sft, monkeypatch)))


def test_cut_weights_of_a_finished_stage_are_never_handed_to_another_run(sft):
    first = weights_of(train(sft))
    cut(weights := next(cache_root().glob("stages/*/weights-6")))
    with pytest.raises(UserError, match=f"cannot read the checkpoint {weights} .*delete it"):
        train(other := configure(sft, output_dir="b"))
    shutil.rmtree(weights)
    np.testing.assert_array_equal(weights_of(train(other)), first)


def test_a_checkpoint_of_a_later_format_is_refused(tmp_path, monkeypatch):
    tree = {"x": jnp.ones(2)}
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT", checkpoints.FORMAT + 1)
        checkpoints.save(tmp_path / "later", tree)
    with pytest.raises(UserError, match="newer toolrla_jax"):
        checkpoints.load(tmp_path / "later", tree)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_stage_before(sft):
    with pytest.raises(UserError, match=r"dpo step 2: the loss is not finite; lower --dpo\.learning_rate"):
        train(configure(sft, {"dpo": {"steps": 3, "learning_rate": "inf"}}))
    run = Run.open("a")
    assert list(run.results) == ["sft"] and len(rows_of(run, "sft")) == 6
    assert np.isfinite(weights_of(run)).all()


@pytest.mark.parametrize(
    ("where", "options", "said"),
    [
        ((Devices, "gradient"), {}, r"grpo ran out of memory: lower --compute\.row_tokens"),
        ((Forward, "__call__"), {}, r"grpo ran out of memory: .*--grpo\.samples"),
        ((Forward, "__call__"), {"evaluation.untrained": True}, r"evaluation of untrained .*--limits\.context_tokens"),
    ],
)
def test_running_out_of_memory_names_the_settings(tiny_model, tmp_path, monkeypatch, where, options, said):
    monkeypatch.setattr(*where, lambda *_: jnp.zeros((2**25, 2**25)).block_until_ready())
    with pytest.raises(UserError, match=said):
        train(babble(tiny_model, tmp_path, options))


def test_a_model_that_cannot_fit_is_refused_before_it_is_loaded(sft, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2e6))  # It has 140,000 weights.
    with pytest.raises(UserError, match=r"optimiser alone need .*--lora\.rank"):
        train(sft)
    assert not saved()
