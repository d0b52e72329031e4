import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from toolrla_jax import Config, Run, UserError, configure, export
from toolrla_jax.data.files import read
from toolrla_jax.evaluation.intervals import Metric
from toolrla_jax.evaluation.results import as_results
from toolrla_jax.evaluation.table import arm_labels, show_results
from toolrla_jax.report.page import write_report
from toolrla_jax.runs.run import start_run

STORED = Path(__file__).parents[1] / "stored" / "format_1"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finish(config, inputs="data", code="1"):
    with start_run(config, inputs, {"code": code}) as run:
        run.write_results({"untrained": as_results({"tcr": Metric(0.5, 2)})})
    return run


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


def test_a_run_of_format_1_still_opens(tmp_path, capsys):
    """The stored files stand for users' old runs, and are never made again."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    run = Run.open("run")
    assert (run.config.lora.rank, run.config.sft.steps) == (2, 2) and run.algorithm == "plain GRPO"
    assert run.results_frame().loc["grpo", "val/tcr"] == 0
    assert run.metrics_frame().stage.tolist() == ["sft", "sft", "grpo"]
    assert [episode.messages[0].content for episode in read(run.episodes("sft", "test"))] == ["bolt", "bolt"]
    assert [episode.meta["step"] for episode in read(run.episodes("grpo", "groups"))] == [1, 1]
    show_results([run])
    assert "TCR" in capsys.readouterr().out
    write_report([run], tmp_path / "report.html")
    export(run, "exported")
    before, after = (load_file(f"{name}/model.safetensors") for name in ("model", "exported"))
    assert sum(np.abs(after[name] - before[name]).sum() for name in before) == pytest.approx(12.4, rel=1e-4)


def test_a_second_writer_is_refused_and_changes_nothing(tmp_path):
    with start_run(Config(output_dir="a"), "data", {}) as run:
        run.log({"stage": "sft", "step": 1})
        before = contents(run.folder)
        with pytest.raises(UserError, match="another run is writing to a"):
            finish(Config(output_dir="a"))
        assert contents(run.folder) == before


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"config": Config(output_dir="a", seed=1)}, "another seed"),
        ({"inputs": "other"}, "another model, data, tools"),
        ({"code": "2"}, "another version"),
    ],
)
def test_another_run_never_overwrites_a_finished_one(change, said):
    before = contents(finish(Config(output_dir="a")).folder)
    with pytest.raises(UserError, match=said):
        finish(**{"config": Config(output_dir="a")} | change)
    assert contents(Path("a")) == before


def test_a_folder_whose_run_made_no_weights_can_be_used_with_mended_settings():
    with pytest.raises(KeyError), start_run(Config(output_dir="a"), "data", {}) as run:
        run.write_results({"untrained": as_results({"tcr": Metric(0.5, 2)})})
        raise KeyError
    with start_run(Config(output_dir="a", seed=1), "data", {}) as run:
        assert (run.results, run.config.seed) == ({}, 1)


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(UserError, match="holds other files"):
        finish(Config(output_dir="."))


def test_reopening_drops_what_a_kill_left_of_an_unfinished_stage():
    with start_run(Config(), "data", {}) as run:
        (run.folder / "checkpoints" / "sft").mkdir(parents=True)
        run.write_results({"untrained": {}, "sft": {}, "grpo": {}})
        run.log({"stage": "sft", "step": 1})
        run.log({"stage": "grpo", "step": 1})
        with (run.folder / "metrics.jsonl").open("a") as file:
            file.write('{"stage": "gr')
        assert run.reopen() == list(run.results) == ["untrained", "sft"]
        assert run.logged() == [{"stage": "sft", "step": 1}]


@pytest.mark.parametrize(("text", "said"), [(json.dumps({"format": 99}), "newer"), ("[]", "object"), ("{", "run.json")])
def test_an_unreadable_run_is_named(tmp_path, text, said):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(UserError, match=said):
        Run.open(tmp_path)


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        ([], "sft: "),
        ({"tcr": "0.5"}, "sft.tcr: "),
        ({"tcr": 0.5}, "sft.intervals has no tcr"),
        ({"tcr": 0.5, "intervals": {"tcr": {"count": 2, "low": 0}}}, "sft.intervals.tcr.high: "),
    ],
)
def test_edited_results_name_their_fault(stage, said):
    run = finish(Config())
    run.write_results({"sft": stage})
    with pytest.raises(UserError, match=f"results.json: {said}"):
        show_results([run])


def test_arms_are_named_by_what_sets_them_apart():
    runs = [finish(Config()), finish(Config(), code="2"), finish(configure({"wandb.project": "p"}, seed=1))]
    same = [f"grounded seed=0 ({run.folder.name})" for run in runs[:2]]
    assert arm_labels(runs) == [*same, "grounded seed=1"]
