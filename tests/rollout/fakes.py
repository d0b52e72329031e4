"""A stand-in for the sampler's device work, which checks every pass and compiles nothing."""

import zlib

import numpy as np

STOP = 0


def babble(context, temperature, uniform):
    """A toy model. Mostly the last two tokens fix the next, so drafts often hold; otherwise the whole context does."""
    if temperature and uniform < 0.15:
        return (zlib.crc32(bytes(context)) + int(uniform * 1000)) % 7
    return 1 + sum(context[-2:]) % 6


def alone(key, temperature, turns):
    """The ids that `babble` gives one sequence, a token at a time, for `turns` of (prompt, most)."""
    uniforms, ids = np.random.default_rng(key).random(10_000).astype(np.float32), []
    for prompt, most in turns:
        ids += prompt
        for _ in range(most):
            ids.append(babble(tuple(ids), temperature, uniforms[len(ids) - 1]))
            if ids[-1] == STOP:
                break
    return ids


class FakeForward:
    """A slot holds the prefix that was computed there, so a stale, missing or foreign key fails the pass."""

    has_delta_layers = False

    def __init__(self, policy=babble, during=lambda: None, first_cache_size=64):
        self.policy, self.during, self.first_cache_size = policy, during, first_cache_size
        self.pool, self.passes, self.contexts = {}, [], set()

    def __call__(self, work, go_on):
        self.passes.append(work)
        self.during()
        assert len(np.unique(work.slots)) == work.slots.size and 0 not in work.slots
        assert (work.slots < work.cache_size).all() and (np.diff(work.distributions) >= 0).all()
        tokens, drawn, log_probs = work.tokens, [], []
        for step, (sources, uniforms) in enumerate(zip(work.sources, work.uniforms, strict=True)):
            self._run(work, step, tokens)
            contexts = [tuple(np.frombuffer(self.pool[slot], np.uint16).tolist()) for slot in sources]
            self.contexts.update(contexts)
            draws = zip(work.distributions, uniforms, strict=True)
            drawn.append(tokens := np.int32([self.policy(contexts[i], work.temperatures[i], x) for i, x in draws]))
            log_probs.append([-len(contexts[i]) for i in work.distributions])
            if len(work.slots) > 1 and not go_on(tokens):
                break
        return np.array(drawn), np.float32(log_probs)

    def _run(self, work, step, tokens):
        for i, (token, position, slot) in enumerate(zip(tokens, work.positions + step, work.slots[step], strict=True)):
            visible = (work.keys[1] <= i) & (i < work.keys[2]) & (work.keys[3] <= position)
            *seen, own = work.keys[0, visible].tolist()
            assert own == slot and np.array_equal(work.keys[3, visible], np.arange(position + 1))
            assert work.parents[visible].tolist() == [0, *seen]
            prefix = self.pool[seen[-1]] if seen else b""
            assert [self.pool[other] for other in seen] == [prefix[: 2 * (length + 1)] for length in range(position)]
            self.pool[slot] = prefix + np.uint16(token).tobytes()
