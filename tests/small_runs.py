"""Settings and data on which the tiny model trains in seconds.

Every batch fits one row and has no trunk, so each objective is compiled once for all the tests that use them.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from flax.traverse_util import flatten_dict

from toolrla_jax import configure
from toolrla_jax.options import as_tree
from toolrla_jax.runs.models import load_trained
from toolrla_jax.training.loop import Loop

ROOT = Path(__file__).parents[1]
TOOL = {"name": "stock", "parameters": {"type": "object", "properties": {"item": {"type": "string"}}}}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """An empty working directory and an empty cache, for each test of a module that imports this."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOOLRLA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("WANDB_MODE", "offline")


@pytest.fixture
def steps(monkeypatch):
    """The stage of each step that is really taken."""
    taken, step = [], Loop.step
    monkeypatch.setattr(Loop, "step", lambda loop, *rest: taken.append(loop.name) or step(loop, *rest))
    return taken


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def lookup(answer):
    call = {"function": {"name": "stock", "arguments": {"item": "bolt"}}}
    return {
        "tools": [TOOL],
        "messages": [
            {"role": "user", "content": "bolt"},
            {"role": "assistant", "reasoning_content": "I", "tool_calls": [call]},
            {"role": "tool", "content": "70 left"},
            {"role": "assistant", "reasoning_content": "I", "content": answer},
        ],
        "expected": {"calls": [call["function"]], "facts": [70]},
    }


def shop(model, folder, *layers):
    """All three stages on one lookup. Only one of SFT's two logs gives the number, which leaves GRPO work to do."""
    rows, vague = [lookup("70")] * 2, lookup("many")
    vague["expected"]["facts"] = []
    shown = write_rows(folder / "shown.jsonl", [rows[0], vague])
    pairs = [
        {
            "tools": [TOOL],
            "messages": row["messages"][:-1],
            "chosen": row["messages"][-1:],
            "rejected": [row["messages"][-1] | {"content": "The best"}],
        }
        for row in (rows[0], vague)
    ]
    logs, held_out = write_rows(folder / "logs.jsonl", rows), _held_out(folder, rows)
    pairs = write_rows(folder / "pairs.jsonl", pairs)
    own = {
        "data": {"train": logs, "demonstrations": shown, "validation": held_out, "test": held_out, "pairs": pairs},
        "sft": {"steps": 60, "batch": 2, "learning_rate": 1e-2},
        "grpo": {"steps": 12, "batch": 2, "samples": 8, "learning_rate": 5e-4},
        "dpo": {"steps": 3, "batch": 2},
        "limits": {"rounds": 1, "turn_tokens": 20},
    }
    return configure(_common(model), own, *layers)


def babble(model, folder, *layers):
    """GRPO alone, from random weights, for a reward such as `length` that tells random texts apart."""
    rows = [{"messages": [{"role": "user", "content": item}]} for item in ("bolt", "nut")]
    tasks = write_rows(folder / "tasks.jsonl", rows)
    own = {
        "reward": "tests.small_runs:length",
        "data": {"train": tasks, "validation": _held_out(folder, rows)},
        "sft.steps": 0,
        "grpo": {"steps": 2, "batch": 2, "samples": 8, "learning_rate": 4e-2},
        "dpo.steps": 0,
        "limits": {"rounds": 0, "turn_tokens": 4},
    }
    return configure(_common(model), own, *layers)


def _held_out(folder, rows):
    """The training prompts, which are all that so small a model can answer. Their `fields` make them other tasks."""
    return write_rows(folder / "held_out.jsonl", [row | {"fields": {"held_out": True}} for row in rows])


def _common(model):
    return {
        "model": model,
        "lora.rank": 0,
        "grpo": {"temperature": 1.0, "warmup": 0.05, "adaptive": False},
        **{f"{stage}.validate_every": 0 for stage in ("sft", "grpo", "dpo")},
        "dpo.learning_rate": 1e-4,
        "chat": {"format": "react", "descriptions": False},  # The tiny tokenizer spells react in few tokens.
        "compute.row_tokens": 1024,
        "evaluation": {"untrained": False, "latency_episodes": 0},
    }


def length(episode):
    return sum(len(turn.raw or turn.content) for turn in episode.agent_turns) / 20


def option_file(config, path):
    path.write_text(yaml.safe_dump(as_tree(config)))
    return f"--config_path={path}"


def rows_of(run, stage):
    return [row for row in run.logged() if row["stage"] == stage]


def weights_of(run, stage=None):
    return np.concatenate([np.ravel(x) for _, x in sorted(flatten_dict(load_trained(run, stage)[1]).items())])


def python(*arguments, **variables):
    """Start a fresh Python that finds this clone."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, text=True, **pipes)
