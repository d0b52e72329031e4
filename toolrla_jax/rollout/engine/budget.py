"""The sampler's batch sizes and cache limits, for a CPU and for an accelerator."""

from dataclasses import dataclass
from typing import NamedTuple


class TileShape(NamedTuple):
    """The attention scores that are computed at once: adjacent queries, in equal blocks that each have their keys."""

    queries: int
    keys: int
    blocks: int = 1


@dataclass(frozen=True)
class Budget:
    sizes: tuple[int, ...]  # A forward pass is padded to one of these numbers of tokens. Each is compiled once.
    pass_cost: float  # The fixed cost of a forward pass, as an equivalent number of tokens.
    draft_tokens: int  # The longest draft. 0 turns speculative decoding off.
    steps: int  # The most positions in a pass that only decodes.
    groups: int  # The maximum tasks in progress.
    slots: int  # A new sequence waits while the running ones hold or have reserved this many KV cache slots.
    delta_slots: int  # The same for a model with gated delta layers, whose slots are several times larger.
    cache_bytes: int  # The KV cache starts larger if it fits in this, since the layers recompile whenever it grows.
    tiling: tuple[TileShape, ...]  # From the widest to the narrowest.
    layers_per_call: int  # More would take longer to compile.
    # Whether the device runs behind the host. If so, it is given no branch and no loop of dynamic length, either of
    # which would make it wait for the host.
    asynchronous: bool

    def size(self, tokens: int) -> int:
        """The smallest size that holds `tokens`, or else the largest."""
        return next((size for size in self.sizes if size >= tokens), self.sizes[-1])

    def next_batch(self, tokens: int) -> int:
        """The size in which to start on `tokens`: the one that holds them all, unless two smaller ones cost less."""
        size = self.size(tokens)
        smaller = max((other for other in self.sizes if other < tokens), default=size)
        return smaller if smaller + self.pass_cost + self.size(tokens - smaller) < size else size


CPU = Budget(
    sizes=(8, 16, 32, 64, 128, 256),
    pass_cost=30,
    draft_tokens=23,
    steps=16,
    groups=96,
    slots=14_000,
    delta_slots=7_000,
    cache_bytes=600 * 2**20,
    tiling=(TileShape(128, 256), TileShape(16, 128)),
    layers_per_call=1,
    asynchronous=False,
)
ACCELERATOR = Budget(
    sizes=(128, 512, 2048),
    pass_cost=512,
    draft_tokens=15,
    steps=32,
    groups=256,
    slots=120_000,
    delta_slots=30_000,
    cache_bytes=2 * 2**30,
    tiling=(TileShape(2048, 1024, blocks=16),),
    layers_per_call=8,
    asynchronous=True,
)
