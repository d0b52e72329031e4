"""What `to_score` runs, keeps and concludes, with both trainers replaced by given curves."""

import pytest

from experiments.speed import to_score
from toolrla_jax.errors import UserError

OURS = [(40.0, 4, 0.6), (100.0, 8, 0.8)]
CURVES = {1.0: [(500.0, 1, 0.5), (1100.0, 2, 0.7)], 2.0: [(300.0, 1, 0.75)], 3.0: [(350.0, 1, 0.2)]}


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs the command, and gives what it started: "ours", or TRL's rate and time limit."""
    (config := tmp_path / "config.yaml").write_text("seed: 1\n")
    started = []
    monkeypatch.setattr(to_score, "model_folder", lambda *_: tmp_path)
    monkeypatch.setattr(to_score, "_ours", lambda *_: started.append("ours") or OURS)
    monkeypatch.setattr(
        to_score, "run_peer", lambda _, __, job, ___: started.append((job.rate, job.limit_seconds)) or CURVES[job.rate]
    )

    def run(*arguments):
        started.clear()
        to_score.main([str(config), str(tmp_path / "out"), *arguments])
        return started

    return run


def test_it_resumes_by_side_and_rate_and_compares_with_the_best_rate(command, capsys):
    assert command("--rates", "1") == ["ours", (1.0, 1000)]
    assert "ratio more than 11.0x" in capsys.readouterr().out
    assert command("--rates", "1", "2", "3") == [(2.0, 1000), (3.0, 300)]
    assert "ratio 3.0x" in capsys.readouterr().out
    assert command("--rates", "1", "2", "3") == []


def test_a_rate_that_was_stopped_runs_again_under_a_longer_limit(command):
    command("--rates", "1")
    assert command("--rates", "1", "--multiple=20") == [(1.0, 2000)]


def test_trl_is_not_run_if_we_miss_the_score_and_results_for_two_scores_never_mix(command):
    with pytest.raises(UserError, match="did not reach 90"):
        command("--score=90")
    with pytest.raises(UserError, match="another configuration or --score"):
        command()
