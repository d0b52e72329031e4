"""The model that training starts from, with its tokenizer and the devices that it runs on."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from uuid import uuid4

import jax

from toolrla_jax.cache import digest, entry
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.config import Config
from toolrla_jax.errors import UserError
from toolrla_jax.model.convert import load_params, save_model
from toolrla_jax.model.decoder import Model, Weights, abstract_weights, random_weights
from toolrla_jax.model.hub import architecture_of, model_folder
from toolrla_jax.runs import Run
from toolrla_jax.runtime import on_cpu, prepare, release_free_memory
from toolrla_jax.training import checkpoints
from toolrla_jax.training.devices import Devices

_MERGED = "merged"


@dataclass(frozen=True)
class Base:
    """Weights are `frozen | trained`: with LoRA the model's own are frozen, and without it nothing is."""

    folder: Path
    model: Model
    chat: Chat
    devices: Devices

    @classmethod
    def load(cls, config: Config) -> "Base":
        """Read all but the weights, which a run that finds its stages finished never needs.

        `config.model` may be an earlier run's folder, whose last weights are then the model.
        """
        prepare()
        earlier = Run(Path(config.model).expanduser())
        folder = _merged(Run.open(earlier.folder)) if earlier.exists else model_folder(config.model, config.revision)
        return cls._read(folder, config)

    @classmethod
    def trained(cls, run: Run, stage: str | None = None) -> tuple["Base", Weights]:
        """The model that `run` started from, and all its weights after `stage`, by default the last."""
        prepare()
        checkpoint = run.checkpoint(stage)
        base = cls._read(_start_of(run), run.config)
        return base, base.frozen | checkpoints.load(checkpoint, base.abstract_trained)

    @classmethod
    def _read(cls, folder: Path, config: Config) -> "Base":
        architecture, chat = architecture_of(folder), Chat.load(folder, config.chat)
        dtype: str = config.compute.dtype
        if dtype == "auto":
            dtype = "float32" if on_cpu() else "bfloat16"
        model = Model(
            architecture, min(chat.vocab_size, architecture.vocab), dtype, config.lora.rank, config.lora.scale
        )
        return cls(folder, model, chat, Devices(tuple(jax.local_devices()), config.compute.parallelism == "fsdp"))

    @cached_property
    def frozen(self) -> Weights:
        return self._params(self.model.dtype) if self.model.lora_rank else {}

    @property
    def abstract_trained(self) -> Weights:
        name = "lora" if self.model.lora_rank else "params"
        return {name: self.devices.abstract(abstract_weights(self.model)[name])}

    def untrained(self, seed: int) -> Weights:
        """The trained collection as it starts."""
        if self.model.lora_rank:
            return self.devices.make(_fresh_lora, self.model, seed)
        return self._params("float32")

    @contextmanager
    def exporting(self, weights: Weights, target: Path) -> Iterator[Path]:
        """Write a Hugging Face folder, with LoRA merged. The block may add to it; then it becomes `target`, whole."""
        folder = target.with_name(f".{uuid4().hex}.partial")
        folder.mkdir(parents=True)
        try:
            save_model(folder, self.model, weights, self.folder)
            self.chat.save(folder)
            yield folder
            folder.replace(target)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _params(self, dtype: str) -> Weights:
        release_free_memory()
        shapes = jax.eval_shape(
            partial(jax.tree.map, lambda x: x.astype(dtype)), abstract_weights(self.model)["params"]
        )
        return {"params": load_params(self.folder, self.model, self.devices.abstract(shapes))}


def _fresh_lora(model: Model, seed: int) -> Weights:
    return {"lora": random_weights(model, jax.random.key(seed))["lora"]}


def _merged(run: Run) -> Path:
    """A run's last weights as a model's folder, which the cache keeps."""
    logging.getLogger(__name__).info("starting from %s", run.checkpoint())
    with entry("models", _weights_key(run)) as kept:
        if not (kept / _MERGED).exists():
            base, weights = Base.trained(run)
            with base.exporting(weights, kept / _MERGED) as folder:
                for file in folder.iterdir():  # Dates tell models apart, and one that is made again is the same.
                    os.utime(file, (0, 0))
    return kept / _MERGED


def _weights_key(run: Run) -> str:
    """The same wherever the run is copied."""
    return digest(run.facts["inputs"], run.facts["model"], checkpoints.listing(run.checkpoint()))


def _start_of(run: Run) -> Path:
    """The folder of the model that `run` started from. An earlier run's is merged again if the cache has lost it."""
    name, named = run.facts["model"], Path(run.config.model).expanduser()
    start = Path(name)
    if start.is_dir() or not start.is_absolute():
        return model_folder(name, run.facts.get("revision"))
    if not start.match(f"models/*/{_MERGED}"):
        raise UserError(f"{run.folder} was trained from the model in {start}, which is gone; put it back")
    for earlier in (Run(named), Run(run.folder.resolve().parent / named.name)):
        if earlier.exists and _weights_key(earlier) == start.parent.name:
            return _merged(earlier)
    raise UserError(
        f"{run.folder} continues the run {named}, whose weights are neither there nor in the cache; "
        f"put that run's folder, as it was then, beside {run.folder}"
    )
