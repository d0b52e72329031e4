"""The training loop that every stage uses: updates, validation, logging and checkpoints."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from uuid import uuid4

import numpy as np

from toolrla_jax.config import StageSettings
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError
from toolrla_jax.model.decoder import Weights
from toolrla_jax.packing import computed_tokens
from toolrla_jax.support.interrupts import deferred_interrupts
from toolrla_jax.support.progress import progress
from toolrla_jax.training import checkpoints
from toolrla_jax.training.parallel import hosts
from toolrla_jax.training.stage import Batch, Memory, Metrics, Packer, Stage, scored_tokens
from toolrla_jax.training.step import Optimiser, State
from toolrla_jax.training.step_size import FIRST_RATE, policy_change, sized
from toolrla_jax.training.validation import (
    Policy,
    Validate,
    has_collapsed,
    is_better,
    is_worse,
    mean_score,
    validated_steps,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loop:
    name: str
    stage: Stage
    settings: StageSettings
    packer: Packer
    # What the loop has learnt so far: the step whose weights are `kept`, their `key` and `scores`, the `best` scores,
    # the automatic `rate`, and the `scale` that collapses have left. Checkpoints hold it, and the stage's memory.
    memory: Memory = field(default_factory=dict)

    @property
    def optimiser(self) -> Optimiser:
        return Optimiser(self.settings.max_grad_norm, self.settings.weight_decay)

    def run(
        self,
        start: Policy,
        trained: Weights,
        folder: checkpoints.StageFolder,
        checkpoint_seconds: float,
        validate: Validate | None,
        log: Callable[[dict[str, Json]], None],
    ) -> None:
        """Train from `start`, or resume from the checkpoint in `folder`, and save the result there.

        `trained` is `start`'s weights. Its buffers are donated, so the caller cannot use it afterwards.
        """
        settings, memory, step = self.settings, self.memory, folder.resumable_step()

        def kept_weights() -> Weights:
            like = self.packer.base.abstract_trained
            return checkpoints.load(folder.weights(memory["kept"]), like) if memory["kept"] else start.load()

        memory.update(kept=0, key=start.key)
        if validate and not step:
            memory["best"] = memory["scores"] = validate(0, Policy(start.key, lambda: trained))
        state = self.packer.base.devices.start(self.optimiser, trained | self.stage.helpers)
        if hosts.from_first(step):
            logger.info("%s: resuming after step %d", self.name, step)
            state = self._resumed(folder.load_state(step, state), folder.memories(step))
            # If the user's tools or reward have changed, earlier scores cannot be compared with later ones.
            if validate and (now := validate(memory["kept"], Policy(memory["key"], kept_weights))) != memory["scores"]:
                memory["best"] = memory["scores"] = now
        rows, saved_at, kept_on_resume = folder.rows(step), time.monotonic(), memory["kept"]
        checks = validated_steps(settings)
        for row in rows:
            log(row)
        with progress(self.name, settings.steps, step) as advance, deferred_interrupts() as interrupted:
            while step < settings.steps:
                state, metrics = self.step(step, state)
                step += 1
                rows.append(row := {"stage": self.name, "step": step, **metrics})
                if validate and step == 1:
                    row["validation_at_start"] = mean_score(memory["best"])
                policy = Policy(uuid4().hex, {name: state.trained[name] for name in trained}.copy)
                if validate and step in checks:
                    row |= self._validated(step, policy, validate)
                elif step == settings.steps:
                    memory.update(kept=step, key=policy.key)
                if memory["kept"] == step:
                    folder.save_weights(step, policy.load(), kept_on_resume)
                if hosts.from_first("rolled_back" in row):
                    state = self._rolled_back(state, kept_weights())
                log(row)
                advance(" ".join(f"{name} {metrics[name]:.3f}" for name in ("reward", "loss") if name in metrics))
                due = interrupted.is_set() or time.monotonic() >= saved_at + checkpoint_seconds
                if due and step < settings.steps:
                    folder.save_state(rows, state, [memory, self.stage.memory], memory["kept"])
                    saved_at, kept_on_resume = time.monotonic(), memory["kept"]
                    if interrupted.is_set():
                        logger.warning("%s: saved after step %d", self.name, step)
                        raise KeyboardInterrupt
            if not memory["kept"]:
                folder.save_weights(0, kept_weights(), kept_on_resume)
            folder.finish(rows, memory["kept"], memory["key"])
        if interrupted.is_set():
            raise KeyboardInterrupt

    def follow(self, trained: Weights) -> None:
        """Run the same steps as `run`, on a host other than the first. Only the first validates, logs and saves."""
        state = self.packer.base.devices.start(self.optimiser, trained | self.stage.helpers)
        if first := hosts.from_first():
            state = self._resumed(state, None)
        for step in range(first, self.settings.steps):
            state, _ = self.step(step, state)
            if hosts.from_first():
                state = self._rolled_back(state, {})

    def step(self, step: int, state: State) -> tuple[State, Metrics]:
        """Run one training step: one optimiser update for each batch that the stage returns, which may be none."""
        stage, base, start = self.stage, self.packer.base, time.perf_counter()
        batches, metrics = stage.batches(step, base.frozen | state.trained)
        share = schedule(self.settings, step) * self.memory.get("scale", 1.0)
        # With NaN weights all rewards in a group are equal, so there is no update whose loss would reveal them.
        self._require_finite(step, metrics)
        totals: Metrics = defaultdict(float)
        for i, batch in enumerate(batches):
            measure = None if self.settings.learning_rate else self._change_from(state.trained, batch, first=i == 0)
            gradient, sums = self._gradient(batch, state.trained)
            totals["trained_tokens"] += sums.pop("trained_tokens")
            rate = self._rate if measure else self._rate * share
            state, norm = base.devices.update(self.optimiser, state, gradient, batch.denominator, rate)
            del gradient  # Free it before the next gradient is computed.
            self._require_finite(step, {"loss": sums["loss"], "gradient": norm})
            if measure:
                how = (stage.change, share, "rate" not in self.memory)
                state, self.memory["rate"], change = sized(self.optimiser, state, rate, measure, *how)
                totals["policy_change"] += change / len(batches)
            for name, value in sums.items():
                # The denominator includes rollouts with advantage 0, which are not run and have no gap to average.
                count = scored_tokens(batch.sequences) if name == "sampler_gap" else batch.denominator
                totals[name] += value / count / len(batches)
            totals["grad_norm"] += norm / len(batches)
        if naive := sum(len(sequence.ids) for batch in batches for sequence in batch.sequences):
            metrics["tokens_saved"] = 1 - totals["trained_tokens"] / naive
        return state, {**totals, **metrics, "learning_rate": self._rate * share, "seconds": time.perf_counter() - start}

    @property
    def _rate(self) -> float:
        return self.settings.learning_rate or self.memory.get("rate", FIRST_RATE)

    def _change_from(self, trained: Weights, batch: Batch, first: bool) -> Callable[[Weights], float]:
        """A function that gives the policy change from `trained` to other weights, on the batch's probes."""
        sequences, sampled = zip(*batch.probes, strict=True)

        def log_probs(trained: Weights) -> list[np.ndarray]:
            scores = self.packer.scores(self.packer.base.frozen | trained, sequences, self.stage.temperature)
            return [np.asarray(x.log_probs) for x in scores]

        old = sampled if first else log_probs(trained)  # Before a step's first update, the sampler's are the old ones.
        return lambda updated: policy_change(old, log_probs(updated))

    def _validated(self, step: int, policy: Policy, validate: Validate) -> Metrics:
        """Keep these weights unless they are worse than the best so far, and say whether to go back."""
        memory, scores = self.memory, validate(step, policy)
        metrics = {"validation": mean_score(scores)}
        if has_collapsed(scores, memory["best"]) and step < self.settings.steps:
            message = "%s: validation fell from %.3f to %.3f; going back to step %d, with steps of half the size"
            logger.warning(message, self.name, mean_score(memory["best"]), mean_score(scores), memory["kept"])
            return metrics | {"rolled_back": memory["kept"]}
        if not is_worse(scores, memory["best"]):
            memory.update(kept=step, key=policy.key, scores=scores)
        if is_better(scores, memory["best"]):
            memory["best"] = scores
        return metrics

    def _rolled_back(self, state: State, kept: Weights) -> State:
        """Start again from the first host's `kept` weights, with a fresh optimiser and half the step size."""
        self.memory["scale"] = self.memory.get("scale", 1.0) / 2
        return self.packer.base.devices.start(self.optimiser, hosts.copied(state.trained | kept))

    def _resumed(self, state: State, memories: list[Memory] | None) -> State:
        for own, saved in zip((self.memory, self.stage.memory), hosts.from_first(memories), strict=True):
            own.update(saved)
        return hosts.copied(state)

    def _gradient(self, batch: Batch, trained: Weights) -> tuple[Weights, Metrics]:
        """The batch's gradient and the objective's metrics, each summed over all hosts."""
        stage, base, own = self.stage, self.packer.base, batch.own(self.stage.together)
        trees = self.packer.pack(own.sequences, own.given, stage.together)
        gradient, sums = base.devices.gradient(
            base.model, stage.objective, trained, base.frozen, trees, stage.temperature
        )
        parts = hosts.gathered(sums | {"trained_tokens": computed_tokens(trees)})
        return hosts.summed(gradient), {name: sum(part.get(name, 0) for part in parts) for name in parts[0]}

    def _require_finite(self, step: int, values: Metrics) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                advice = f"lower --{self.name}.learning_rate, or that of the stage before"
                raise UserError(f"{self.name} step {step + 1}: the {name} is not finite; {advice}")


def schedule(settings: StageSettings, step: int) -> float:
    """The share of the full step size at `step`, counted from 0: linear warm-up and decay, but never 0."""
    rising = (step + 1) / (settings.warmup * settings.steps + 1)
    falling = (settings.steps - step) / (settings.decay * settings.steps + 1)
    return min(1.0, rising, falling if settings.decay else 1.0)
