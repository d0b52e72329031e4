"""The trie, the schedule and the sampler together, against one sequence decoded a token at a time."""

import asyncio
import random
import threading
from dataclasses import replace

import pytest

from tests.rollout.fakes import STOP, FakeForward, alone, babble
from toolrla_jax.rollout.engine import sampler as sampler_module
from toolrla_jax.rollout.engine.budget import CPU
from toolrla_jax.rollout.engine.drafts import Drafter
from toolrla_jax.rollout.engine.sampler import Sampler


def make(forward, **budget):
    budget = replace(CPU, **{"draft_tokens": 0, "steps": 1} | budget)
    return Sampler(forward, Drafter(), frozenset([STOP]), budget)


async def play(sampler, key, temperature, turns):
    with sampler.stream(key, temperature) as stream:
        for prompt, most in turns:
            await sampler.generate(stream, prompt, most)
        return stream


def run(*coroutines):
    async def together():
        async with asyncio.timeout(60):
            return await asyncio.gather(*coroutines)

    return asyncio.run(together())


def mid_pass(forward, action):
    """Have the running loop await `action` in the middle of every pass."""
    loop = asyncio.get_running_loop()
    forward.during = lambda: asyncio.run_coroutine_threadsafe(action(), loop).result(30)


def random_episode(rng):
    def tokens(least, most):
        return rng.choices(range(1, 4), k=rng.randint(least, most))

    first = [5, 6] * rng.choice([0, 4, 12]) + tokens(1, 3)
    turns = [(tokens(0, 9) if i else first, rng.randint(1, 14)) for i in range(rng.randint(1, 3))]
    return [rng.randrange(6)], rng.choice([0.0, 1.0, 1.0]), turns


def holds_nothing(sampler):
    """Whether every row is free, and every slot can be freed."""
    sequences = sampler._sequences
    size = sequences.trie.size
    sequences.trie.make_room(size * 7 // 8, sequences.held())
    return sorted(sequences._free) == list(range(len(sequences.rows))) and sequences.trie.free == size - 1


@pytest.mark.parametrize("seed", range(40))
def test_joins_cancellations_budgets_and_drafts_change_no_sample(seed):
    rng, forward = random.Random(seed), FakeForward()
    sizes = rng.choice([(1,), (3,), (2, 16), (8, 32, 128)])
    options = {"pass_cost": rng.choice([1e9, 3]), "draft_tokens": rng.choice([0, 2, 15]), "steps": rng.choice([1, 8])}
    sampler = make(forward, sizes=sizes, slots=rng.choice([40, 9999]), **options)
    waiting, started, cancelled = [random_episode(rng) for _ in range(24)], {}, set()

    def join():
        episode = waiting.pop()
        started[asyncio.create_task(play(sampler, *episode))] = episode

    async def disturb():
        if rng.random() < 0.1:
            for task in rng.sample(list(started), min(len(started), 6)):
                if task.cancel():
                    cancelled.add(task)
        await asyncio.sleep(0)
        while waiting and rng.random() < 0.3:
            join()
        await asyncio.sleep(0)

    async def main():
        mid_pass(forward, disturb)
        while waiting or not all(task.done() for task in started):
            if waiting:
                join()
            await asyncio.wait(started)
        await sampler._worker

    run(main())
    for task, episode in started.items():
        assert task.cancelled() == (task in cancelled)
        if not task.cancelled():
            stream = task.result()
            assert stream.ids == alone(*episode)
            assert stream.log_probs == [-i for i, scored in enumerate(stream.scored) if scored]
    assert max(len(work.tokens) for work in forward.passes) <= sizes[-1]
    assert holds_nothing(sampler)


def test_slots_given_up_during_a_pass_and_taken_again_hold_the_new_keys():
    forward = FakeForward(first_cache_size=256)
    sampler, turns = make(forward), [([6] * 60, 5)]

    async def main():
        doomed = [asyncio.create_task(play(sampler, [i], 1.0, [([1, i] * 15, 5)])) for i in range(1, 9)]
        late = asyncio.get_running_loop().create_future()

        async def swap():
            if not late.done():
                for task in doomed:
                    task.cancel()
                await asyncio.wait(doomed)
                late.set_result(asyncio.create_task(play(sampler, [0], 1.0, turns)))
                await asyncio.sleep(0)

        mid_pass(forward, swap)
        return await (await late)

    [stream] = run(main())
    assert len(set(forward.passes[1].slots[0]) & set(forward.passes[0].slots[0])) > 30
    assert stream.ids == alone([0], 1.0, turns)


def test_a_shared_prefix_and_undiverged_siblings_are_computed_once():
    sampler, catalogue = make(FakeForward()), [1, 2, 3] * 100
    episodes = [([task, sample], 1.0, [([*catalogue, task, task], 20)]) for task in (4, 5, 6) for sample in range(8)]
    streams = run(*(play(sampler, *episode) for episode in episodes))
    prefixes = {tuple(stream.ids[:end]) for stream in streams for end in range(1, len(stream.ids))}
    assert sampler.computed_tokens == len(prefixes) < 300 + sum(len(stream.log_probs) for stream in streams)
    assert len({tuple(stream.ids) for stream in streams}) > 12


def test_siblings_stay_in_step_across_a_quick_tool_and_keep_their_cache(monkeypatch):
    monkeypatch.setattr(sampler_module, "_SECONDS_FOR_TOOLS", 30)
    sampler = make(FakeForward())

    async def sibling(number):
        with sampler.stream([number], 0.0) as stream:
            for _ in range(3):
                await sampler.generate(stream, [1, 2, 3], 6)
                await asyncio.sleep(0.003 * number)

    run(*map(sibling, range(4)))
    assert sampler.computed_tokens == 3 * (3 + 6) - 1


def test_a_slow_tool_is_waited_for_once(monkeypatch):
    sampler = make(FakeForward())

    async def main():
        with sampler.stream([0], 0.0) as slow:
            await sampler.generate(slow, [1], 1)
            await play(sampler, [1], 0.0, [([2], 1)])
            monkeypatch.setattr(sampler_module, "_SECONDS_FOR_TOOLS", 600)
            return await play(sampler, [1], 0.0, [([2], 1)] * 3)

    assert run(main())[0].ids == alone([1], 0.0, [([2], 1)] * 3)


def test_a_later_request_on_another_loop_reuses_the_cache():
    sampler, catalogue = make(FakeForward(first_cache_size=256)), [1, 2, 3] * 50
    run(play(sampler, [0], 0.0, [([*catalogue, 4], 1)]))
    [stream] = run(play(sampler, [0], 0.0, [([*catalogue, 5], 1)]))
    assert (stream.ids, sampler.computed_tokens) == (alone([0], 0.0, [([*catalogue, 5], 1)]), 152)


def test_a_second_loop_at_the_same_time_is_refused_and_harms_nothing():
    sampler, turns = make(FakeForward()), [([1, 2], 8)]

    async def main():
        with sampler.stream([0], 1.0) as stream:
            with pytest.raises(RuntimeError, match="another thread"):
                await asyncio.to_thread(run, play(sampler, [1], 1.0, turns))
            await sampler.generate(stream, *turns[0])
            return stream.ids

    assert run(main()) == [alone([0], 1.0, turns)]


def test_a_pass_that_outlives_its_loop_ends_before_the_next_begins():
    entered, release, turns = threading.Event(), threading.Event(), [([1, 2, 3], 8)]
    forward = FakeForward(during=lambda: (entered.set(), release.wait(30)))
    sampler = make(forward)

    async def interrupted():
        task = asyncio.create_task(play(sampler, [0], 1.0, turns))
        await asyncio.to_thread(entered.wait, 30)
        task.cancel()

    async def let_go():
        await asyncio.sleep(0.05)
        passes = len(forward.passes)
        release.set()
        return passes

    run(interrupted())
    stream, passes = run(play(sampler, [0], 1.0, turns), let_go())
    assert (stream.ids, passes) == (alone([0], 1.0, turns), 1)


def test_drafts_save_passes():
    passes = []
    for draft_tokens in (0, 15):
        forward = FakeForward()
        [stream] = run(play(make(forward, draft_tokens=draft_tokens), [0], 0.0, [([1, 2], 150)]))
        assert stream.ids == alone([0], 0.0, [([1, 2], 150)])
        passes.append(len(forward.passes))
    assert passes[0] == 150 and passes[1] < 75


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_a_pass_that_only_decodes_takes_many_steps_and_ends_with_a_turn(temperature):
    forward = FakeForward()
    sampler = make(forward, steps=16)
    episodes = [([i], temperature, [([i, 1], 40 + i), ([2], 30)]) for i in range(1, 6)]
    streams = run(*(play(sampler, *episode) for episode in episodes))
    assert [stream.ids for stream in streams] == [alone(*episode) for episode in episodes]
    assert sampler.computed_tokens == sum(len(stream.ids) - 1 for stream in streams)
    assert max(len(work.slots) for work in forward.passes) == 16 and len(forward.passes) < 40


def test_a_token_whose_parent_is_in_the_same_pass_is_not_decoded_for_many_steps():
    sampler = make(FakeForward(), steps=8)
    run(play(sampler, [0], 0.0, [([1, 2], 20)]))  # Passes now take 8 steps.
    episodes = [([0], 0.0, [(prompt, 9)]) for prompt in ([1, 5], [1, 5, 5])]
    assert [stream.ids for stream in run(*(play(sampler, *x) for x in episodes))] == [alone(*x) for x in episodes]


def test_a_newcomer_does_not_wait_for_all_the_steps_of_a_pass():
    forward = FakeForward()
    sampler, joined = make(forward, steps=16), []

    async def join():
        if len(forward.passes[-1].slots) == 16 and not joined:
            joined.extend([len(forward.passes), asyncio.create_task(play(sampler, [0], 0.0, [([3], 1)]))])
            await asyncio.sleep(0)

    async def main():
        mid_pass(forward, join)
        await play(sampler, [0], 0.0, [([1, 2], 60)])
        await joined[1]

    run(main())
    interrupted, after = forward.passes[joined[0] - 1 :][:2]
    assert sorted(after.positions) == [0, interrupted.positions[0] + 1]


def test_a_late_sibling_runs_the_layers_only_where_it_leaves_the_cached_paths():
    sampler, turns = make(FakeForward(first_cache_size=512)), [([1, 2, 3] * 10, 12), ([4, 4], 12)]
    streams = [run(play(sampler, [sample % 3], 1.0, turns))[0] for sample in range(6)]
    assert [stream.ids for stream in streams] == [alone([sample % 3], 1.0, turns) for sample in range(6)]
    assert sampler.computed_tokens == len({tuple(x.ids[:end]) for x in streams for end in range(1, len(x.ids))})


def test_a_long_prompt_and_short_requests_take_turns():
    forward = FakeForward()
    sampler = make(forward, sizes=(4,))

    async def passes_until_done(prompt):
        await play(sampler, [0], 0.0, [(prompt, 3)])
        return len(forward.passes)

    long, *short = run(*map(passes_until_done, [[1] * 200, [2], [3]]))
    assert max(short) <= 4 and long == (200 + 2 * 3 + 2) // 4 + 2


def test_a_long_lived_sampler_stays_small():
    rng, sampler = random.Random(0), make(FakeForward(), draft_tokens=15, steps=8)

    async def main():
        for i in range(150):
            await play(sampler, [i], 1.0, [(rng.choices(range(1, 7), k=15), 5)])

    run(main())
    trie = sampler._sequences.trie
    assert len(trie._children) < trie.size == 64 and len(sampler._sequences.rows) == 8


def test_a_turn_cancelled_during_a_pass_leaves_its_stream_fit_for_another():
    forward = FakeForward()
    sampler = make(forward)

    async def main():
        with sampler.stream([0], 1.0) as stream:
            turns = [asyncio.create_task(sampler.generate(stream, [1, 2], 9))]

            async def replace_turn():
                if turns[0].cancel():
                    await asyncio.wait(turns)
                    turns.append(asyncio.create_task(sampler.generate(stream, [3, 3], 9)))
                    await asyncio.sleep(0)

            mid_pass(forward, replace_turn)
            await asyncio.wait(turns[:1])
            while len(turns) < 2:
                await asyncio.sleep(0)
            await turns[1]
            return stream.ids

    assert run(main()) == [alone([0], 1.0, [([1, 2, 3, 3], 9)])]


def test_closing_a_stream_cancels_its_turn():
    sampler = make(FakeForward())

    async def main():
        with sampler.stream([0], 0.0) as stream:
            turn = asyncio.create_task(sampler.generate(stream, [1], 50))
            await asyncio.sleep(0)
        await asyncio.wait([turn])
        with pytest.raises(ValueError, match="open stream"):
            await sampler.generate(stream, [1], 1)
        return turn.cancelled()

    assert run(main()) == [True]


@pytest.mark.parametrize("turn", [([1], 0), ([], 1)])
def test_a_turn_with_no_room_or_no_start_is_refused(turn):
    with pytest.raises(ValueError, match="sampling needs"):
        run(play(make(FakeForward()), [0], 0.0, [turn]))


def test_a_failed_pass_fails_its_turns_and_later_ones_start_afresh():
    def policy(context, temperature, uniform):
        if context[-1] == 9:
            forward.pool.clear()
            raise MemoryError("device")
        return babble(context, temperature, uniform)

    forward = FakeForward(policy)
    sampler, turn = make(forward), ([1, 2, 3], 4)

    async def main():
        with sampler.stream([0], 1.0) as in_a_tool:
            await sampler.generate(in_a_tool, *turn)
            doomed = (play(sampler, [1], 1.0, [(prompt, 4)]) for prompt in ([1, 2, 9], [1, 2, 4]))
            errors = await asyncio.gather(*doomed, return_exceptions=True)
            await sampler.generate(in_a_tool, *turn)
            return [type(error) for error in errors], in_a_tool.ids

    assert run(main()) == [([MemoryError] * 2, alone([0], 1.0, [turn] * 2))]


def test_sequences_wait_for_room_and_start_in_order():
    forward = FakeForward(lambda context, temperature, uniform: 1)
    sampler, prompts = make(forward, slots=100), [[i] * 30 for i in range(2, 22)]
    streams = run(*(play(sampler, [0], 0.0, [(prompt, 10)]) for prompt in prompts))
    assert [stream.ids for stream in streams] == [prompt + [1] * 10 for prompt in prompts]
    starts = [sorted(work.tokens[work.positions == 0]) for work in forward.passes]
    assert len(starts[0]) == 3 and [token for tokens in starts for token in tokens] == list(range(2, 22))
    assert sampler._sequences.trie.size <= 256


def test_a_shared_catalogue_finished_sequences_and_a_high_limit_keep_none_waiting():
    forward = FakeForward(lambda context, temperature, uniform: STOP if len(context) % 10 == 9 else 1)
    sampler = make(forward, sizes=(4000,), slots=1100)
    for token in (7, 8):
        run(play(sampler, [0], 0.0, [([token] * 900, 1)]))
    run(*(play(sampler, [0], 0.0, [([9] * 1200 + [i], 4000)]) for i in range(2, 6)))
    assert [len(work.temperatures) for work in forward.passes[2:]] == [4] * 9
