"""The interface between a training stage and the loop: an objective and a source of batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from toolrla_jax.episode import Json, Tokens
from toolrla_jax.model.decoder import Weights
from toolrla_jax.packing import Tree, pack, unpack
from toolrla_jax.policy import Scores
from toolrla_jax.training.loaded_model import LoadedModel
from toolrla_jax.training.objectives import Objective
from toolrla_jax.training.parallel import hosts

Metrics = dict[str, float]
Memory = dict[str, Json]  # State that changes from step to step, and that checkpoints hold.


@dataclass(frozen=True)
class Batch:
    """The data of one optimiser update. Its loss is the objective's sum over `sequences`, divided by `denominator`.

    `given` holds the objective's other inputs by name, with one entry for each sequence. `probes` are
    rollouts, each with the sampler's log-probabilities, on which the update's policy change can be measured.
    """

    sequences: Sequence[Tokens]
    denominator: int
    given: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    probes: Sequence[tuple[Tokens, Sequence[float]]] = ()

    def own(self, together: int) -> "Batch":
        """This host's shard of the batch. Each run of `together` sequences stays on one host."""
        indices = hosts.own([i // together for i in range(len(self.sequences))])
        given = {name: [values[i] for i in indices] for name, values in self.given.items()}
        return Batch([self.sequences[i] for i in indices], self.denominator, given)


@dataclass(frozen=True)
class Stage:
    """`batches(step, weights)` returns a step's batches and metrics. It must return the same after a resume."""

    objective: Objective
    batches: Callable[[int, Weights], tuple[list[Batch], Metrics]]
    together: int = 1  # The number of consecutive sequences that the objective compares: 2 for DPO.
    temperature: float = 1.0
    helpers: Weights = field(default_factory=dict)  # Weights trained with the policy but not kept, such as a critic.
    memory: Memory = field(default_factory=dict)  # All that `batches` remembers of earlier steps.
    change: float = 0.0  # The policy change of each update, if the settings give no learning rate.


@dataclass(frozen=True)
class Packer:
    """Packs sequences into trees for the model's devices, and scores them."""

    base: LoadedModel
    row_tokens: int

    def pack(self, sequences: Sequence[Tokens], given: Mapping[str, Sequence[Any]], together: int = 1) -> list[Tree]:
        devices = self.base.devices
        return pack(sequences, self.row_tokens, given, together, len(devices), devices.stack)

    def scores(self, weights: Weights, sequences: Sequence[Tokens], temperature: float = 1.0) -> list[Scores]:
        """Score each sequence under `weights`, with no gradient. Each array has one value per scored token."""
        return hosts.spread(partial(self._scores, weights, temperature), sequences)

    def _scores(self, weights: Weights, temperature: float, sequences: Sequence[Tokens]) -> list[Scores]:
        trees = self.pack(sequences, {})
        by_tree = [self.base.devices.scores(self.base.model, weights, tree, temperature) for tree in trees]
        fields = (unpack(trees, values) for values in zip(*by_tree, strict=True))
        return [Scores(*values) for values in zip(*fields, strict=True)]


def scored_tokens(sequences: Sequence[Tokens]) -> int:
    return sum(sum(sequence.scored) for sequence in sequences)
