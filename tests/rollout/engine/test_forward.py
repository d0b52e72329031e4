"""Sampling from a real decoder, against transformers and the trainer."""

import asyncio
import random
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import chisquare

from tests.rollout import sharp_model
from tests.rollout.sharp_model import IN_BLOCKS, SMALL, TASKS, VOCAB
from toolrla_jax.episode import Call, Tool, Turn
from toolrla_jax.rollout import local
from toolrla_jax.rollout.engine import draws, forward
from toolrla_jax.rollout.engine.budget import ACCELERATOR, CPU
from toolrla_jax.rollout.engine.drafts import Drafter
from toolrla_jax.rollout.engine.forward import Forward
from toolrla_jax.rollout.engine.sampler import Sampler
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActor
from toolrla_jax.training.stage import Packer

LIMITS = Limits(rounds=2, turn_tokens=20)


@pytest.fixture(autouse=True)
def _few_shapes(monkeypatch):
    monkeypatch.setattr(local, "CPU", SMALL)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return sharp_model.load(sharp_model.write(tmp_path_factory.mktemp("sharp")))


@pytest.fixture(scope="module")
def weights(base):
    return sharp_model.weights_of(base)


@pytest.fixture(scope="module")
def oracle(base):
    from transformers import LlamaForCausalLM

    return LlamaForCausalLM.from_pretrained(base.folder)


def logits_of(oracle, ids):
    import torch

    return oracle(torch.tensor([ids])).logits[0].detach().double().numpy()


def sampler_of(base, weights, **changes):
    budget = replace(SMALL, **changes)
    return Sampler(Forward(base.model, weights, budget), Drafter(), frozenset(), budget)


def generate(sampler, prompts, most, temperature=0.0):
    async def one(i, prompt):
        with sampler.stream([i], temperature) as stream:
            return await sampler.generate(stream, prompt, most)

    async def together():
        return await asyncio.gather(*(one(i, prompt) for i, prompt in enumerate(prompts)))

    return asyncio.run(together())


def test_greedy_output_is_that_of_transformers(base, weights, oracle):
    import torch

    prompts = [base.chat.prompt(task) for task in TASKS]
    plain = {"do_sample": False, "repetition_penalty": 1.0, "eos_token_id": 1023, "max_new_tokens": 24}
    expected = [
        oracle.generate(torch.tensor([ids]), suppress_tokens=list(range(VOCAB, 1024)), **plain)[0, len(ids) :].tolist()
        for ids in prompts
    ]
    assert len({id_ for ids in expected for id_ in ids}) > 30
    assert generate(sampler_of(base, weights, draft_tokens=0), prompts, 24) == expected
    assert generate(sampler_of(base, weights), prompts, 24, temperature=2e-38) == expected


def test_frequencies_match_the_softmax_over_the_tokenizers_ids_alone(base, weights, oracle):
    prompt, count = [5, 6, 7], 4000
    logits = logits_of(oracle, prompt)[-1] / 1.5
    assert softmax(logits)[VOCAB:].sum() > 0.9
    counts = np.bincount(np.ravel(generate(sampler_of(base, weights), [prompt] * count, 1, 1.5)), minlength=VOCAB)
    assert len(counts) == VOCAB

    def fit(logits):
        expected = count * softmax(logits[:VOCAB])
        bins = np.unique(np.where(expected < 5, -1, np.arange(VOCAB)), return_inverse=True)[1]
        return chisquare(np.bincount(bins, counts), np.bincount(bins, expected)).pvalue

    assert fit(logits) > 0.01 and fit(1.15 * logits) < 1e-4


@pytest.mark.parametrize("mass", [0.0, 0.25, 1.0, 1.001])
def test_rounding_never_chooses_a_token_of_no_weight(mass):
    choice, _ = jax.jit(draws._invert)(np.array([[0, 0.25, 0, 0.75, 0]]), np.array([mass]))
    assert choice == (1 if mass < 0.25 else 3)


def test_the_checkpoints_own_sampling_defaults_are_ignored(base, weights, oracle):
    [group] = LocalActor(base.model, base.chat, weights).sample(TASKS[:1], None, LIMITS, 6, 1.0, [0])
    for rollout in group:
        ids, at = rollout.tokens.ids, np.flatnonzero(rollout.tokens.scored)
        expected = log_softmax(logits_of(oracle, ids)[:, :VOCAB], axis=-1)[at - 1, np.take(ids, at)]
        np.testing.assert_allclose(rollout.log_probs, expected, atol=1e-4)
    assert len({rollout.tokens.ids[rollout.tokens.scored.index(True)] for rollout in group}) > 2


def calling(base, weights, monkeypatch):
    """Samples episodes of several turns, by reading any finished turn as a call."""

    def parse(task, ids, finished):
        return Turn("assistant", calls=(Call("count", {"ids": ids}),) * finished)

    def sample(tasks, temperature=1.0, samples=3, key=(0,)):
        tasks = [replace(task, tools=(Tool("count"),)) for task in tasks]
        return actor.sample(tasks, lambda task: {"count": lambda ids: len(ids)}, LIMITS, samples, temperature, key)

    monkeypatch.setattr(base.chat, "parse", parse)
    actor = LocalActor(base.model, base.chat, weights)
    return sample


@pytest.mark.parametrize(
    ("rank", "budget"),
    [(0, replace(CPU, sizes=(128,))), (4, SMALL), (4, replace(ACCELERATOR, sizes=(128,), cache_bytes=0))],
)
def test_the_trainer_scores_what_was_sampled(base, rank, budget, monkeypatch):
    monkeypatch.setattr(local, "CPU", budget)
    base = sharp_model.load(base.folder, rank)
    weights = sharp_model.weights_of(base)
    sample = calling(base, weights, monkeypatch)
    rollouts = [(temperature, x) for temperature in (0.5, 1.0, 1.7) for x in sample(TASKS[:1], temperature)[0]]
    for temperature in (0.5, 1.0, 1.7):
        scores = Packer(base, 128).scores(weights, [rollout.tokens for _, rollout in rollouts], temperature)
        for (sampled_at, rollout), score in zip(rollouts, scores, strict=True):
            assert (np.abs(score.log_probs - rollout.log_probs).max() < 1e-4) == (sampled_at == temperature)
        assert any(len(x.episode.agent_turns) == 3 for sampled_at, x in rollouts if sampled_at == temperature)


def test_a_sample_depends_on_its_key_task_and_number_and_on_nothing_else(base, weights, monkeypatch):
    plain = replace(SMALL, draft_tokens=0, steps=1)

    def sample(tasks, budget=plain, **options):
        monkeypatch.setattr(local, "CPU", budget)
        groups = calling(base, weights, monkeypatch)(tasks, **options)
        return [[rollout.tokens for rollout in group] for group in groups]

    tasks = [TASKS[0], replace(TASKS[0], id="twin"), TASKS[1]]
    groups = sample(tasks)
    assert len({tokens for group in groups + sample(tasks[:1], key=(1,)) for tokens in group}) == 12
    assert sample(tasks[::-1]) == groups[::-1]
    assert sample(tasks[2:], samples=1) == [groups[2][:1]]
    assert sample(tasks, replace(plain, sizes=(4, 16), groups=1)) == groups
    assert sample(tasks, replace(SMALL, draft_tokens=0)) == groups
    assert sample(tasks, replace(SMALL, pass_cost=1e9)) == groups
    assert sample(tasks, IN_BLOCKS) == sample(tasks, replace(IN_BLOCKS, draft_tokens=0)) == groups


def test_new_lengths_compile_nothing_beyond_the_buckets(base, weights, monkeypatch):
    rng, shapes, compute = random.Random(0), set(), Forward.__call__
    programs = [forward._embed, forward._layers, forward._finish, forward._distributions, forward._draw]

    def spy(self, work, go_on):
        shapes.add((len(work.tokens), work.keys.size, work.uniforms.shape))
        return compute(self, work, go_on)

    monkeypatch.setattr(Forward, "__call__", spy)
    before = [program._cache_size() for program in programs]
    for _ in range(12):
        prompts = [rng.choices(range(VOCAB), k=rng.randint(1, 35)) for _ in range(rng.randint(1, 6))]
        generate(sampler_of(base, weights, sizes=(4, 16)), prompts, rng.randint(1, 7), rng.uniform(0.5, 2))
    compiled = [program._cache_size() - size for program, size in zip(programs, before, strict=True)]
    assert len(shapes) > 50 and max(compiled) <= 2


def test_the_pool_keeps_its_keys_as_it_grows(base, weights):
    sampler, prompt = sampler_of(base, weights, draft_tokens=0), [5, 6, 7, 8] * 2
    expected = generate(sampler_of(base, weights), [prompt * 2], 6, 1.0)
    generate(sampler, [prompt], 1)
    trie = sampler._sequences.trie
    trie.make_room(9000, np.array(trie.find(0, prompt)))
    trie._free = trie._free[::-1]
    assert generate(sampler, [prompt * 2], 6, 1.0) == expected
    assert sampler.computed_tokens == 16 + 5
    assert sampler._forward._pools[0][0].shape[0] == 16384


def test_sampling_goes_on_after_a_pass_that_fails_with_its_pool_donated(base, weights, monkeypatch):
    sampler, layer = sampler_of(base, weights), forward._layers
    expected = generate(sampler, [[5, 6, 7]], 8)

    def fail(*arguments):
        layer(*arguments)
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(forward, "_layers", fail)
        generate(sampler, [[5, 6, 8]], 8)
    assert generate(sampler, [[5, 6, 7]], 8) == expected


def test_the_trainer_may_donate_the_weights_that_a_sampler_was_given(base, weights):
    given = sharp_model.weights_of(base)
    sampler = sampler_of(base, given)
    jax.tree.map(lambda x: x.delete(), given)
    assert generate(sampler, [[5, 6, 7]], 8) == generate(sampler_of(base, weights), [[5, 6, 7]], 8)


def test_updated_weights_compile_nothing_new(base):
    def sample(weights):
        LocalActor(base.model, base.chat, weights).sample(TASKS[:1], None, LIMITS, 1, 1.0, [0])
        return forward._layers._cache_size()

    loaded = base.untrained(0)
    assert sample(loaded) == sample(jax.jit(lambda x: x)(loaded))
