"""TRL's side, and transformers' for latency. It runs in TRL's environment, on the job's ids."""

from collections.abc import Sequence
from functools import partial, wraps
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, DynamicCache, PreTrainedTokenizerFast, TrainerCallback
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from trl.trainer.utils import pad

from experiments.speed.job import (
    LEARNING_RATE,
    PROBE,
    TEMPERATURE,
    Job,
    Recorder,
    Timing,
    serve,
)
from experiments.speed.sandbox import Generate, finance, grpo_setting, play
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.config import Config, LoraSettings
from toolrla_jax.episode import Episode, Tokens

_IGNORED = -100  # The label of a token that carries no loss.
_LARGE_GPU_BYTES = 80e9  # Enough for micro-batches of 16, which are a little faster than those of 8.


def run(job: Job) -> Timing:
    recorder = Recorder(job)
    recorder.choose_dtype(product)
    if job.kind == "latency":
        _play(recorder)
    else:
        with TemporaryDirectory() as folder:
            options = fastest_options(folder, len(job.batches[0].items) * job.samples, job.gpu)
            options |= {"max_steps": len(job.batches), "learning_rate": LEARNING_RATE, "torch_compile": job.compiled}
            trainer = {"grpo": _grpo, "sft": _sft, "dpo": _dpo}[job.kind](recorder, options)
            trainer.add_callback(_Clock(recorder))
            trainer.train()
    if job.gpu:
        recorder.timing.peak_bytes = torch.cuda.max_memory_allocated()
    return recorder.timing


def fastest_options(folder: str, sequences: int, gpu: bool) -> dict[str, Any]:
    """The options of any trainer whose step trains on this many sequences or pairs."""
    micro_batch = (16 if torch.cuda.mem_get_info()[1] > _LARGE_GPU_BYTES else 8) if gpu else 1
    return {
        "output_dir": folder,
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": sequences // micro_batch,
        "use_cpu": not gpu,
        "bf16": False,  # The weights have the chosen dtype, which is faster than autocast.
        "gradient_checkpointing": False,
        "activation_checkpointing": False,
        "pad_to_multiple_of": "auto" if gpu else None,  # On a CPU, padding to 128 only adds tokens.
        "report_to": "none",
        "logging_strategy": "no",
        "save_strategy": "no",
        "disable_tqdm": True,
    }


def _grpo(recorder: Recorder, options: dict[str, Any]) -> GRPOTrainer:
    job, config = recorder.job, Config()
    domain, reward, limits = grpo_setting(job, config.limits)
    chat, tasks = Chat.load(job.model, config.chat), {task.id: task for batch in job.batches for task in batch.items}

    @recorder.forward()
    def rollout(names: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
        chosen = [tasks[name] for name in names]
        played = play(chosen, generator(trainer), chat, domain.toolbox, limits, exact=bool(job.sampled))
        recorder.sequences += [tokens for _, tokens in played]
        return as_rollouts(played)

    def rewards(episode: list[Episode], **_: object) -> list[float]:
        return [reward(one, 0).total for one in episode]

    # TRL pads the prompts that it samples together, and trains on that padding. So if their lengths differ, sample one
    # group at a time.
    uneven = job.sampled and len({len(prompt.ids) for batch in job.batches for prompt in batch.tokens}) > 1
    arguments = GRPOConfig(
        **options,
        num_generations=job.samples,
        generation_batch_size=job.samples if uneven else None,
        max_completion_length=limits.turn_tokens,
        generation_kwargs={"min_new_tokens": job.sampled} if job.sampled else None,
        temperature=TEMPERATURE,
        cache_implementation=None if job.gpu else "static",
        beta=0.0,
        shuffle_dataset=False,
    )
    data = Dataset.from_dict({"prompt": list(tasks)})
    return GRPOTrainer(_model(recorder), rewards, arguments, data, rollout_func=rollout, **_parts(job))


def generator(trainer: GRPOTrainer) -> Generate:
    """The call with which TRL's own tool loop generates a turn."""
    return lambda contexts: trainer._generate_single_turn(contexts, None, 1)[0]


def as_rollouts(played: Sequence[tuple[Episode, Tokens]]) -> dict[str, Any]:
    """What a `rollout_func` returns. A reward function gets the episodes as `episode`."""
    starts = [(tokens, tokens.scored.index(True)) for _, tokens in played]
    return {
        "prompt_ids": [list(x.ids[:start]) for x, start in starts],
        "completion_ids": [list(x.ids[start:]) for x, start in starts],
        "env_mask": [list(map(int, x.scored[start:])) for x, start in starts],
        "logprobs": None,
        "episode": [episode for episode, _ in played],
    }


def peft_config(lora: LoraSettings) -> LoraConfig:
    return LoraConfig(
        task_type="CAUSAL_LM", r=lora.rank, lora_alpha=round(lora.scale * lora.rank), target_modules="all-linear"
    )


def _sft(recorder: Recorder, options: dict[str, Any]) -> SFTTrainer:
    class Watched(SFTTrainer):
        def training_step(self, model: Any, inputs: Any, *rest: Any) -> Any:
            recorder.sequences += _unpadded(inputs, inputs["labels"] != _IGNORED)
            return super().training_step(model, inputs, *rest)

    job = recorder.job
    rows = [
        {
            "input_ids": x.ids,
            "labels": [id_ if scored else _IGNORED for id_, scored in zip(x.ids, x.scored, strict=True)],
        }
        for batch in job.batches
        for x in batch.tokens
    ]
    arguments = SFTConfig(
        **options, train_sampling_strategy="sequential", max_length=None, dataset_kwargs={"skip_prepare_dataset": True}
    )
    return Watched(_model(recorder), arguments, train_dataset=Dataset.from_list(rows), **_parts(job))


def _dpo(recorder: Recorder, options: dict[str, Any]) -> DPOTrainer:
    class Watched(DPOTrainer):
        def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
            return dataset

        def training_step(self, model: Any, inputs: Any, *rest: Any) -> Any:
            recorder.sequences += _unpadded(inputs, inputs["completion_mask"] > 0)
            return super().training_step(model, inputs, *rest)

    job = recorder.job
    sequences = [sequence for batch in job.batches for sequence in batch.tokens]

    def collate(rows: list[dict[str, int]]) -> dict[str, torch.Tensor]:
        """As TRL's own collator, but observations carry no loss."""
        sides = [sequences[2 * row["pair"] + side] for side in (0, 1) for row in rows]
        return {
            "input_ids": pad([torch.tensor(x.ids) for x in sides]),
            "attention_mask": pad([torch.ones(len(x.ids), dtype=torch.long) for x in sides]),
            "completion_mask": pad([torch.tensor(x.scored, dtype=torch.long) for x in sides]),
        }

    arguments = DPOConfig(**options, train_sampling_strategy="sequential", remove_unused_columns=False)
    data = Dataset.from_dict({"pair": range(len(sequences) // 2)})
    reference = None if job.lora else _model(recorder)  # With LoRA, it is the model with its adapter turned off.
    trainer = Watched(_model(recorder), reference, arguments, collate, data, **_parts(job))
    scorer = reference or trainer.model
    forward, timed = scorer.forward, recorder.forward()(scorer.forward)
    scorer.forward = wraps(forward)(lambda *x, **named: (forward if torch.is_grad_enabled() else timed)(*x, **named))
    return trainer


def _play(recorder: Recorder) -> None:
    job, config, model = recorder.job, Config(), _model(recorder)
    chat, toolbox = Chat.load(job.model, config.chat), finance().toolbox

    @torch.inference_mode()
    def generate(cache: DynamicCache, contexts: list[list[int]]) -> list[list[int]]:
        ids = torch.tensor(contexts)
        written = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            past_key_values=cache,
            do_sample=False,
            max_new_tokens=config.limits.turn_tokens,
            eos_token_id=sorted(chat.stop_ids),
            pad_token_id=min(chat.stop_ids),
        )
        return written[:, ids.shape[1] :].tolist()

    for batch in job.batches:
        recorder.start()
        with recorder.forward():
            ((_, tokens),) = play(batch.items, partial(generate, DynamicCache()), chat, toolbox, config.limits)
        recorder.sequences.append(tokens)
        recorder.stop()


class _Clock(TrainerCallback):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def on_step_begin(self, *_: object, **__: object) -> None:
        self._recorder.start()

    def on_step_end(self, *_: object, **__: object) -> None:
        if self._recorder.job.gpu:
            torch.cuda.synchronize()
        self._recorder.stop()


def _model(recorder: Recorder) -> Any:
    """The job's model, which counts the tokens that go through it."""

    @torch.compiler.disable
    def count(_: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> None:
        if torch.is_grad_enabled():
            recorder.step.trained_tokens += inputs[0].numel()
        else:
            recorder.step.forward_tokens += inputs[0].numel()

    model = AutoModelForCausalLM.from_pretrained(recorder.job.model, dtype=getattr(torch, recorder.timing.dtype))
    model.get_input_embeddings().register_forward_pre_hook(count)
    return model


def _parts(job: Job) -> dict[str, Any]:
    tokenizer = PreTrainedTokenizerFast.from_pretrained(job.model, padding_side="left")
    return {"processing_class": tokenizer, "peft_config": peft_config(Config().lora) if job.lora else None}


def _unpadded(inputs: Any, scored: torch.Tensor) -> list[Tokens]:
    rows = zip(inputs["input_ids"], scored, inputs["attention_mask"] > 0, strict=True)
    return [Tokens(tuple(ids[real].tolist()), tuple(mask[real].tolist())) for ids, mask, real in rows]


def product(dtype: str) -> partial[torch.Tensor]:
    tokens, inputs, outputs = PROBE
    x, matrix = (torch.randn(rows, inputs, dtype=getattr(torch, dtype)) for rows in (tokens, outputs))
    return partial(torch.nn.functional.linear, x, matrix)


if __name__ == "__main__":
    serve(run)
