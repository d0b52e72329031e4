"""The study's intervals against scipy and a simulation, its verdicts against a table, and its command end to end."""

import json
from pathlib import Path

import pytest
import yaml

from experiments.study import __main__ as study
from experiments.study.arms import ARMS, Trial
from experiments.study.claims import CLAIMS, Comparison, overall
from experiments.study.results import METRICS, Result, Results
from experiments.study.trials import Study, until_unknown_tool
from tests.small_runs import ROOT, workspace  # noqa: F401
from toolrla_jax import Run, configure
from toolrla_jax.commands import cli
from toolrla_jax.episode import Call, Episode, Stop, Tool, Turn
from toolrla_jax.evaluation.intervals import Metric


@pytest.mark.parametrize(
    ("expected", "low", "high", "verdict"),
    [
        ("higher", 0.01, 0.05, "supported"),
        ("higher", -0.01, 0.05, "inconclusive"),
        ("higher", -0.05, -0.01, "contradicted"),
        ("lower", -0.05, -0.01, "supported"),
        ("lower", 0, 0, "inconclusive"),
        ("lower", 0.01, 0.05, "contradicted"),
        ("no lower", -0.02, 0.01, "supported"),
        ("no lower", -0.04, 0.01, "inconclusive"),
        ("no higher", 0.01, 0.02, "supported"),
        ("no higher", 0.04, 0.09, "contradicted"),
    ],
)
def test_verdicts(expected, low, high, verdict):
    assert Comparison("sft", "untrained", "tcr", expected).verdict(low, high) == verdict
    assert overall(["supported", verdict]) == verdict


def test_the_claims_use_every_arm_and_each_arms_options_are_valid():
    trials = study.in_order(list(CLAIMS.values()))
    assert {trial.arm for trial in trials} == set(ARMS)
    assert [str(x) for x in trials[:3]] == ["multiplicative-0-test", "additive-0-test", "multiplicative-1-test"]
    assert all(x.metric in METRICS for claim in CLAIMS.values() for x in claim.comparisons)
    assert len({repr(configure(arm.options)) for arm in ARMS.values()}) > len(ARMS) // 2


def test_without_the_error_an_episode_ends_at_its_own_first_unknown_tool():
    error = Turn("tool", "{}", error="unknown_tool")
    history = (Turn("user", "?"), Turn("assistant", calls=(Call("g"),), weight=0), error)
    right = (Turn("assistant", calls=(Call("f"),)), Turn("tool", "1"), Turn("assistant", "1"))
    clean = Episode("", history + right, (Tool("f"),))
    cut = until_unknown_tool(Episode("", (*history, Turn("assistant", calls=(Call("h"),)), error, *right), clean.tools))
    assert until_unknown_tool(clean) == clean and (len(cut.messages), cut.stop) == (4, Stop.FAILED)


def scripted(self, trial):
    """Of 40 phrasings, the additive arm fails 10 more than the other."""
    right = 20 if trial.arm == "additive" else 30
    units = {f"p{i}": {"tcr": Metric(float(i < right), 4), "tier": Metric(float(i >= right), 5)} for i in range(40)}
    return Result(**vars(Result.of(units)) | {"groups": {"flat": 0.5, "differing": 0.25}})


def test_a_stopped_study_resumes_and_gives_no_verdict_until_it_has_every_seed(monkeypatch, capsys):
    ran, page = [], Path("my notes.md")

    def stopping(self, trial):
        ran.append(trial)
        if len(ran) == 4:
            raise KeyboardInterrupt
        return scripted(self, trial)

    monkeypatch.setattr(Study, "_on_test", stopping)
    page.write_text("Before\n<!-- study -->\n<!-- /study -->\nAfter\n")
    options = ["--claim=multiplicative", f"--page={page}"]
    assert cli.run(study.main, options) == 130
    assert cli.run(study.main, [*options, "--seeds=1"]) == 0
    assert "additive | not finished |" in page.read_text() and "| 1 of 5 |  |" in page.read_text()
    assert cli.run(study.main, options) == 0
    text = page.read_text()
    assert len(ran) == 11 and text.startswith("Before\n") and text.endswith("<!-- /study -->\nAfter\n")
    assert "additive | supported |" in text and "| 75.0 against 50.0 | +25.0 [+12.5, +" in text
    assert "(my%20notes.svg)" in text and "TCR: SFT + GRPO" in Path("my notes.svg").read_text()
    assert "| GRPO beats PPO | not run |" in capsys.readouterr().out
    assert cli.run(study.main, ["--claim=ppo", "--seeds=6", f"--page={page}"]) == 0
    assert "additive | supported |" in page.read_text() and "| 6 | inconclusive |" in page.read_text()


def test_bad_input_gets_one_line_and_changes_nothing(monkeypatch, capsys):
    monkeypatch.setattr(Study, "_on_test", scripted)
    assert cli.run(study.main, ["--claim=ppo", "--seeds=1"]) == 0
    Path("notes.md").write_text("Mine")
    Path("latin.md").write_bytes("é".encode("latin-1"))
    Path("pairless.yaml").write_text("finance: {pairs: 0, demonstrations: 1}")
    for option, said in {
        "--claim=pp": "did you mean 'ppo'",
        "--seeds=0": "--seeds must be at least 1",
        "--finance=configs/smoke.yaml": "holds results with another sft.steps",
        "--finance=configs/toolrl.yaml": "must have environment: finance",
        "--finance=pairless.yaml": "no steps or no data for dpo",
        "--page=latin.md": "is not UTF-8",
        "--page=notes.md": "no place for the tables",
    }.items():
        assert cli.run(study.main, ["--claim=ppo", option]) == 2
        assert said in capsys.readouterr().err.splitlines()[-1]
    assert Path("notes.md").read_text() == "Mine"
    monkeypatch.setattr("toolrla_jax.envs.finance.domain._SYNONYMS", {"EUR": "Euro"})
    assert cli.run(study.main, ["--claim=ppo"]) == 2
    assert "another set of tasks" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ({"format": 2}, "is not a result that this version can read (format"),
        ({"counts": {}}, "has no counts.tcr"),
        ({"counts": {"tcr": [[1], [1, 1]]}}, "differ in length"),
        ({"counts": {"tcr": [[2], [1]]}}, "counts.tcr has a total"),
        ({"counts": {"tcr": [[float("nan")], [1]]}}, "counts.tcr has a total"),
    ],
)
def test_a_damaged_result_is_named(damage, said, capsys):
    Path("results").mkdir()
    assert cli.run(study.main, ["--tables_only", "--results=results"]) == 2
    assert "holds no results" in capsys.readouterr().err
    Path("results/ppo-0-test.json").write_text(json.dumps({"units": "", "counts": {"tcr": [[1], [1]]}} | damage))
    assert cli.run(study.main, ["--tables_only", "--results=results"]) == 2
    error = capsys.readouterr().err
    assert "ppo-0-test.json" in error and said in error


def test_real_trials_hold_their_runs_metrics_and_share_one_sft(tiny_model, capsys):
    recipe = {
        "model": str(tiny_model),
        "lora": {"rank": 0},
        "chat": {"descriptions": False},
        "compute": {"row_tokens": 128},
        "sft": {"steps": 2, "batch": 2},
        "grpo": {"steps": 1, "batch": 2, "samples": 2},
        "finance": {"demonstrations": 2, "tasks": 8, "pairs": 1, "validation": 0, "test": 4},
        "limits": {"rounds": 0, "turn_tokens": 4},
    }
    Path("tiny.yaml").write_text(yaml.safe_dump(recipe))
    assert cli.run(study.main, ["--claim=multiplicative", "--seeds=1", "--finance=tiny.yaml"]) == 0
    assert capsys.readouterr().err.count("sft: reusing") == 1
    result, run = Results(Path("runs/study/results")).read(Trial("additive")), Run.open("runs/study/additive-0")
    assert run.config.reward == "additive" and set(result.training_seconds) == {"sft", "grpo"}
    for name, (totals, counts) in result.counts.items():
        assert sum(totals) / sum(counts) == run.results["grpo"][name]
    assert len(result.counts["tcr"][1]) == 4
    assert json.loads(Path("runs/study/results/multiplicative-0-test.json").read_text())["groups"]["flat"] == 1


@pytest.mark.parametrize(("folder", "page"), [("results", "results.md"), ("results/long", "long_recipe.md")])
def test_the_published_tables_are_those_of_the_published_files(folder, page):
    assert cli.run(study.main, ["--tables_only", f"--results={ROOT / 'experiments' / folder}", f"--page={page}"]) == 0
    assert Path(page).read_text(encoding="utf-8") in (ROOT / "docs" / page).read_text(encoding="utf-8")
