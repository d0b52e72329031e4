"""This library's side: the training loop's own step on the real stages."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import jax

from experiments.speed.arithmetic import needed_flops, peak_flops
from experiments.speed.job import LEARNING_RATE, TEMPERATURE, Batch, Job, Recorder, Timing, serve
from experiments.speed.sandbox import finance, grpo_setting, uncut
from toolrla_jax.config import Config, StageSettings
from toolrla_jax.episode import Tokens
from toolrla_jax.model.decoder import Weights
from toolrla_jax.packing import computed_tokens
from toolrla_jax.rollout import local
from toolrla_jax.rollout.local import LocalActor, LocalActors, Rollout
from toolrla_jax.rollout.react import react
from toolrla_jax.runs.models import load_model
from toolrla_jax.support.allocator import tune_allocator
from toolrla_jax.support.concurrency import run_sync
from toolrla_jax.training import stage as stages
from toolrla_jax.training.dpo import dpo_stage
from toolrla_jax.training.grpo import Grpo
from toolrla_jax.training.loaded_model import LoadedModel
from toolrla_jax.training.loop import Loop
from toolrla_jax.training.sft import sft_stage
from toolrla_jax.training.stage import Metrics, Packer, Stage

StageFor = Callable[[Batch, Weights], Stage]  # A stage whose data is that one batch.


def run(job: Job, config: Config | None = None) -> Timing:
    config = config or Config()
    size = {"batch": len(job.batches[0].items), "learning_rate": LEARNING_RATE, "steps": job.batches[-1].number + 1}
    lora = config.lora if job.lora else replace(config.lora, rank=0)
    config = replace(config, model=str(job.model), revision=None, lora=lora)
    base, recorder = load_model(config), Recorder(job)
    recorder.timing.dtype = base.model.dtype
    jax.monitoring.register_event_time_span_listener(recorder.hear)
    try:
        if job.kind == "latency":
            _play(recorder, config, base)
        else:
            settings = replace(getattr(config, job.kind), **size)
            config, packer = replace(config, **{job.kind: settings}), Packer(base, config.compute.row_tokens)
            stage_for = {"grpo": _grpo, "sft": _sft, "dpo": _dpo}[job.kind](recorder, config, packer)
            _train(recorder, stage_for, settings, packer)
    finally:
        jax.monitoring.unregister_event_time_span_listener(recorder.hear)
    if job.gpu:
        recorder.timing.peak_bytes = jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    recorder.timing.peak_flops = peak_flops(base.model.dtype, job.gpu)
    return recorder.timing


def _train(recorder: Recorder, stage_for: StageFor, settings: StageSettings, packer: Packer) -> None:
    job, state = recorder.job, None
    trained = packer.base.untrained(0)
    for batch in job.batches:
        recorder.start()
        seen: list[Tokens] = []
        loop = Loop(job.kind, _watched(stage_for(batch, packer.base.frozen | trained), seen), settings, packer)
        state, metrics = loop.step(batch.number, state or packer.base.devices.start(loop.optimiser, trained))
        trained = jax.block_until_ready(state).trained
        recorder.step.trained_tokens = int(metrics.get("trained_tokens", 0))
        if job.kind != "grpo":
            recorder.sequences += seen
        recorder.stop()
        forward = [] if job.kind == "sft" else recorder.sequences
        recorder.step.needed_flops = needed_flops(packer.base.model.architecture, forward, seen, job.lora)
        if job.sampled and metrics["flat_groups"]:
            raise RuntimeError(f"step {batch.number} had a flat group, so it did less than the workload asks")


def _play(recorder: Recorder, config: Config, base: LoadedModel) -> None:
    actor, toolbox = LocalActor(base.model, base.chat, base.untrained(0)), finance().toolbox
    flops = partial(needed_flops, base.model.architecture, trained=[], lora=False)
    for batch in recorder.job.batches:
        cached = recorder.sequences  # The last episode, whose prefix is still in the KV cache.
        before = actor.computed_tokens
        recorder.start()
        with recorder.forward():
            (rollout,) = run_sync(actor.group(batch.items[0], toolbox, config.limits))
        recorder.sequences.append(rollout.tokens)
        recorder.step.forward_tokens = actor.computed_tokens - before
        recorder.stop()
        recorder.step.needed_flops = flops([*cached, rollout.tokens]) - flops(cached)


@dataclass
class _WatchedActor:
    """Reports every rollout to the recorder, including those of groups with equal rewards, which reach no batch."""

    actor: LocalActor
    recorder: Recorder

    def __getattr__(self, name: str) -> Any:
        return getattr(self.actor, name)

    def sample(self, *arguments: Any) -> list[list[Rollout]]:
        before = self.actor.computed_tokens
        exact = patch.object(local, "react", lambda task, speak, *rest: react(task, uncut(speak), *rest))
        with self.recorder.forward(), exact if self.recorder.job.sampled else nullcontext():
            groups = self.actor.sample(*arguments)
        self.recorder.sequences += [rollout.tokens for group in groups for rollout in group]
        self.recorder.step.forward_tokens += self.actor.computed_tokens - before
        return groups


def _grpo(recorder: Recorder, config: Config, packer: Packer) -> StageFor:
    job, base = recorder.job, packer.base
    domain, reward, limits = grpo_setting(job, config.limits)
    if job.sampled:
        base.chat.stop_ids = frozenset()
    settings = replace(config.grpo, samples=job.samples, temperature=TEMPERATURE, adaptive=False)
    actors = LocalActors(base.model, base.chat)

    def actor(weights: Weights) -> Any:
        with recorder.forward():
            return _WatchedActor(actors(weights), recorder)

    def stage_for(batch: Batch, weights: Weights) -> Stage:
        return Grpo(settings, replace(domain, tasks=batch.items), reward, packer, actor, limits, config.seed).stage()

    return stage_for


def _sft(recorder: Recorder, config: Config, packer: Packer) -> StageFor:
    def stage_for(batch: Batch, weights: Weights) -> Stage:
        return sft_stage(config.sft, batch.items, packer.base.chat, _longest(recorder.job))

    return stage_for


def _dpo(recorder: Recorder, config: Config, packer: Packer) -> StageFor:
    computed = {batch.number: computed_tokens(packer.pack(batch.tokens, {})) for batch in recorder.job.batches}

    def stage_for(batch: Batch, weights: Weights) -> Stage:
        recorder.step.forward_tokens = computed[batch.number]
        with recorder.forward():  # Making the stage scores its pairs under the reference.
            return dpo_stage(config.dpo, batch.items, packer, weights, _longest(recorder.job), config.seed)

    return stage_for


def _watched(stage: Stage, seen: list[Tokens]) -> Stage:
    def batches(step: int, weights: Weights) -> tuple[list[stages.Batch], Metrics]:
        made, metrics = stage.batches(step, weights)
        seen.extend(sequence for batch in made for sequence in batch.sequences)
        return made, metrics

    return replace(stage, batches=batches)


def _longest(job: Job) -> int:
    return max(len(sequence.ids) for batch in job.batches for sequence in batch.tokens)


if __name__ == "__main__":
    tune_allocator()
    serve(run)
