"""The model that training starts from, with its tokenizer and the devices that it runs on."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from uuid import uuid4

import jax

from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.template import ResolvedFormat
from toolrla_jax.config import Config
from toolrla_jax.model.convert import load_params, save_model
from toolrla_jax.model.decoder import Model, Weights, abstract_weights, random_weights
from toolrla_jax.model.hub import architecture_of
from toolrla_jax.support.runtime import cpu_has_bfloat16, on_cpu, release_free_memory
from toolrla_jax.training.parallel.devices import Devices

_LEAST_BFLOAT16_WIDTH = 256  # A narrower model spends too little of its time in matrix products to gain.


@dataclass(frozen=True)
class LoadedModel:
    """A model's full weights are `frozen | trained`. With LoRA the base weights are frozen; otherwise none are."""

    folder: Path
    model: Model
    chat: Chat
    devices: Devices

    @classmethod
    def read(
        cls, folder: Path, config: Config, resolved: ResolvedFormat | None = None, auto_dtype: str | None = None
    ) -> "LoadedModel":
        """Read the config and the tokenizer. The weights are loaded on first use.

        `auto_dtype`, if given, is what `compute.dtype=auto` means. Otherwise it means the faster dtype on this machine.
        """
        architecture, chat = architecture_of(folder), Chat.load(folder, config.chat, resolved)
        dtype: str = config.compute.dtype
        if dtype == "auto":
            faster = not on_cpu() or (architecture.width >= _LEAST_BFLOAT16_WIDTH and cpu_has_bfloat16())
            dtype = auto_dtype or ("bfloat16" if faster else "float32")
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
        """The trainable weights before any training."""
        if self.model.lora_rank:
            return self.devices.make(_fresh_lora, self.model, seed)
        return self._params("float32")

    @contextmanager
    def exporting(self, weights: Weights, target: Path) -> Iterator[Path]:
        """Write a float32 Hugging Face folder, with LoRA merged. The block may add files before it is renamed."""
        with staged_folder(target) as folder:
            save_model(folder, self.model, weights, self.folder)
            self.chat.save(folder)
            yield folder

    def _params(self, dtype: str) -> Weights:
        release_free_memory()
        shapes = jax.eval_shape(
            partial(jax.tree.map, lambda x: x.astype(dtype)), abstract_weights(self.model)["params"]
        )
        return {"params": load_params(self.folder, self.model, self.devices.abstract(shapes))}


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """A temporary folder that is renamed to `target` if the block succeeds, so that `target` is never incomplete."""
    folder = target.with_name(f".{uuid4().hex}.partial")
    folder.mkdir(parents=True)
    try:
        yield folder
        folder.replace(target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _fresh_lora(model: Model, seed: int) -> Weights:
    return {"lora": random_weights(model, jax.random.key(seed))["lora"]}
