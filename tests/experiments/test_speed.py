import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from os.path import commonprefix

import pytest

from experiments.speed import benchmark, data, models, ours, sandbox
from experiments.speed.__main__ import main
from experiments.speed.arithmetic import needed_flops
from experiments.speed.job import Batch, Job, Recorder, Step, Timing, completed
from experiments.speed.launch import time_ours
from experiments.speed.peers import PEERS
from experiments.speed.results import OURS, SCALED, as_text, summarise
from experiments.speed.workloads import WORKLOADS
from tests.tiny_model import SHAPE
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.config import ComputeSettings, Config
from toolrla_jax.errors import UserError
from toolrla_jax.model.architecture import read_architecture
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.support.paths import cache_root

CONFIG = Config(
    chat=ChatSettings(descriptions=False), compute=ComputeSettings(row_tokens=128), limits=Limits(turn_tokens=4)
)


@pytest.fixture(scope="module")
def chat(tiny_model):
    return Chat.load(tiny_model, CONFIG.chat)


def shared(sequences):
    return len(commonprefix([sequence.ids for sequence in sequences]))  # noqa: RUF071


def timing(*seconds, first=0, **counts):
    counts = {"forward_tokens": 100, "trained_tokens": 100} | counts
    return Timing("float32", peak_bytes=10**9, steps=[Step(i, x, **counts) for i, x in enumerate(seconds, first)])


@pytest.mark.parametrize(
    ("name", "count", "length", "scored", "prefix"),
    [
        ("catalogue", 2, 1056, 0, [1024]),
        ("catalogue_gpu", 16, 1056, 0, [1024]),
        ("unshared", 8, 1024, 512, range(16)),
        ("rows", 2, 512, 256, range(16)),
        ("long_catalogue", 8, 16_128, 96, [16_000]),
    ],
)
def test_synthetic_workloads_have_their_exact_lengths(tiny_model, chat, name, count, length, scored, prefix):
    for batch in WORKLOADS[name].job(tiny_model, chat, 1).batches:
        assert [(len(x.ids), sum(x.scored)) for x in batch.tokens] == [(length, scored)] * count
        assert shared(batch.tokens) in prefix


def test_every_step_has_a_fresh_catalogue_and_every_run_the_same_ones(tiny_model, chat):
    batches = WORKLOADS["catalogue"].job(tiny_model, chat, 2).batches
    assert [batch.number for batch in batches] == [0, 1, 2]
    assert max(shared([batches[i].tokens[0], batches[i - 1].tokens[0]]) for i in range(3)) < 16
    assert WORKLOADS["catalogue"].job(tiny_model, chat, 2).batches == batches


def test_toolrl_steps_have_other_prompts_of_like_length(public_data, tiny_model, chat):
    first, second = WORKLOADS["toolrl"].job(tiny_model, chat, 1).batches
    assert len({*first.tokens, *second.tokens}) == 8
    assert [len(x.ids) for x in first.tokens] == pytest.approx([len(x.ids) for x in second.tokens], rel=0.05)


def test_a_random_model_needs_no_other_files(tmp_path):
    models.write_random_model(folder := tmp_path / "model", SHAPE)
    chat = Chat.load(folder, ChatSettings())
    assert chat.vocab_size == SHAPE["vocab_size"]
    assert [len(x.ids) for x in WORKLOADS["catalogue"].job(folder, chat, 1).batches[0].tokens] == [1056, 1056]


def test_personal_prompts_share_their_tools_only_if_those_come_first(tiny_model):
    def prefix(**settings):
        job = WORKLOADS["personal"].job(tiny_model, Chat.load(tiny_model, ChatSettings(**settings)), 1)
        assert len({len(x.ids) for x in job.batches[0].tokens}) == 1
        return shared(job.batches[0].tokens)

    assert prefix(tools_first=False) < 32 and prefix() == pytest.approx(1024, abs=32)


def test_our_grpo_step_samples_every_turn_exactly_and_computes_fewer_tokens(tiny_model, chat, monkeypatch):
    monkeypatch.setattr(ours, "peak_flops", lambda dtype, gpu: 1.0)
    small = replace(WORKLOADS["conversation"], draw=partial(data.conversation, turns=2, shared=64), sampled=4, turns=2)
    for step in ours.run(replace(small.job(tiny_model, chat, 1), lora=True), CONFIG).steps:
        assert step.scored_tokens == 4 * 2 * 4 and step.needed_flops
        assert 64 + 32 < step.forward_tokens <= step.naive_tokens - 3 * (64 + 32) + 16  # Some drafts are rejected.
        assert step.trained_tokens > 64 + 32


def test_needed_flops_count_each_distinct_prefix_once():
    shape, sequences = read_architecture(SHAPE), [completed([1, 2], [3]), completed([1, 2], [4, 5])]
    layer = 64 * 64 * 2 + 64 * 32 * 2 + 64 * 128 * 3  # Queries and output, keys and values, and the MLP.
    weights = 2 * (5 * 2 * layer + 3 * 64 * 1024)  # 5 distinct tokens in 2 layers, and 3 rows of logits.
    attention = 2 * 2 * 64 * 2 * (1 + 2 + 3 + 3 + 4)  # Two products in 2 layers, for each key that a token sees.
    assert needed_flops(shape, sequences * 2, [], lora=False) == weights + attention
    assert needed_flops(shape, [], sequences, lora=False) == 3 * (weights + attention)
    assert needed_flops(shape, [], sequences, lora=True) == 2 * weights + 3 * attention


def test_the_share_of_the_limit_is_the_needed_time_over_the_measured_one():
    timings = {OURS: replace(timing(99, 8, needed_flops=6e9), peak_flops=3e9)}
    text = as_text(WORKLOADS["dpo"], summarise("dpo", WORKLOADS["dpo"], timings, []))
    assert "25% of the arithmetic limit: 2.00 s at 3 GFLOP/s" in text


@pytest.mark.parametrize(
    "sequences",
    [
        [completed([1, 2], [5, 6]), completed([1, 2], [5])],
        [completed([1, 2], [5, 6]), completed([1, 3], [5, 6])],
        [completed([1, 2], [5, 6])],
    ],
    ids=["a short sample", "another prompt", "a missing sample"],
)
def test_a_step_on_other_tokens_is_refused(tmp_path, sequences):
    recorder = Recorder(Job("grpo", tmp_path, [Batch(0, [], [completed([1, 2], [])])] * 2, samples=2, sampled=2))
    recorder.start()
    recorder.sequences += [completed([1, 2], [7, 8]), completed([1, 2], [5, 6])]
    recorder.stop()
    recorder.start()
    recorder.sequences += sequences
    with pytest.raises(RuntimeError, match="different tokens"):
        recorder.stop()


def test_nested_compilations_count_once(tmp_path):
    recorder = Recorder(Job("sft", tmp_path, [Batch(0, [], [])]))
    recorder.start()
    for start, end in [(11, 12), (10, 14), (20, 21)]:
        recorder.hear("/jax/core/compile/jaxpr_trace_duration", start, end)
    recorder.hear("/jax/other", 30, 40)
    recorder.stop()
    assert recorder.step.compile_seconds == 5


def test_a_peer_that_writes_the_teachers_turns_gets_the_teachers_episodes(chat):
    domain = sandbox.finance(demonstrations=24)
    shown = [x for x in domain.demonstrations if all(turn.weight for turn in x.messages)]
    expected, sizes = [chat.render(episode)[0] for episode in shown], []

    def generate(contexts):
        sizes.append(len(contexts))
        rests = [next(x.ids[len(c) :] for x in expected if list(x.ids[: len(c)]) == c) for c in contexts]
        return [list(rest[: rest.index(min(chat.stop_ids)) + 1]) for rest in rests]

    tasks = [replace(episode, messages=episode.messages[:1]) for episode in shown]
    assert [tokens for _, tokens in sandbox.play(tasks, generate, chat, domain.toolbox, Limits())] == expected
    turns = [len(episode.agent_turns) for episode in shown]
    assert max(turns) > 2
    assert sizes == [sum(count > i for count in turns) for i in range(max(turns))]


def test_the_ratio_is_to_the_fastest_peer_and_leaves_the_first_step_out():
    timings = {
        OURS: timing(99, 1, 2, 9, compile_seconds=0.5),
        "trl": timing(1, 30, forward_tokens=500, trained_tokens=500),
        "tunix": timing(1, 24, forward_tokens=700, trained_tokens=300),
    }
    row = summarise("catalogue", WORKLOADS["catalogue"], timings, [])
    assert (row["peer"], row["ratio"], row["ratio_without_compiling"]) == ("tunix", 12, 16)
    assert (row["from_fewer_tokens"], row["from_faster_tokens"]) == (4, 3)
    assert "2.00 (1.00-9.00)" in as_text(WORKLOADS["catalogue"], row)


def test_uneven_steps_are_compared_on_the_same_data():
    timings = {OURS: timing(99, 1, 2, 9, trained_tokens=0), "trl": timing(30, first=1)}
    row = summarise("finance", WORKLOADS["finance"], timings, [])
    assert (row["ratio"], row["compared_steps"]) == (30, [1])
    text = as_text(WORKLOADS["finance"], row)
    assert "trl: its first step is its timing" in text
    assert "every group was flat in steps [1, 2, 3]" in text


def test_rows_gives_the_growth_of_time_and_memory():
    timings = {OURS: timing(9, 2), SCALED: replace(timing(9, 18), peak_bytes=1.25e9)}
    row = summarise("rows", WORKLOADS["rows"], timings, [])
    assert (row["ratio"], row["time_growth"], row["memory_growth"]) == (None, 9, 1.25)


@pytest.mark.parametrize(
    ("peer", "steps", "numbers"), [("trl", None, [0, 1, 2]), ("trl", 1, [0, 1]), ("trl", 0, [2]), ("tunix", 0, [0, 1])]
)
def test_only_an_eager_peer_may_skip_its_warm_up(tmp_path, peer, steps, numbers):
    job = Job("grpo", tmp_path, [Batch(i, [], []) for i in range(3)])
    assert [batch.number for batch in benchmark.peer_share(job, PEERS[peer], steps).batches] == numbers


def test_without_its_peer_or_a_gpu_a_row_says_why(tiny_model, monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "time_ours", lambda job, label: timing(5, 2))
    monkeypatch.setattr(models, "has_gpu", lambda: False)
    workloads = ["--workload=unshared", "--workload=catalogue_gpu", "--tuning=lora"]
    assert main([*workloads, f"--model={tiny_model}", "--trl_python=no-such-python", "--steps=1", "--json"]) == 0
    alone, skipped = map(json.loads, capsys.readouterr().out.splitlines())
    assert (alone["workload"], alone["ratio"], alone["sides"][OURS]["seconds"]) == ("unshared", None, 2)
    assert "no-such-python was not found" in alone["notes"][0]
    assert (skipped["ratio"], skipped["notes"]) == (None, ["skipped: JAX finds no GPU"])


def test_our_process_names_its_failure_and_imports_no_datasets_wandb_or_parser(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with pytest.raises(UserError, match=r"has no config\.json.*broken\.log"):
        time_ours(Job("sft", tmp_path, [Batch(0, [], [])]), "broken")
    words = set((cache_root() / "speed" / "logs" / "broken.log").read_text().split())
    assert "toolrla_jax.training.loop" in words
    assert not words & {"datasets", "wandb", "toolrla_jax.options"}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--workload=catalog", "did you mean 'catalogue'"),
        ("--peers=verl", "unknown peer"),
        ("--shape=gpt", "unknown shape"),
        ("--steps=0", "--steps must be"),
        ("--peer_steps=4", "--peer_steps from 0"),
        ("--agent=no-such-folder", "is not a folder"),
        ("--in_process", "needs one --workload"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(argument, message):
    with pytest.raises(UserError, match=message):
        main([argument])


@pytest.mark.parametrize(("module", "absent"), [("sandbox", {"jax", "flax"}), ("job", {"numpy", "tokenizers"})])
def test_what_peers_import_needs_nothing_that_they_lack(module, absent):
    program = f"import sys, experiments.speed.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert not absent & set(loaded.split())
