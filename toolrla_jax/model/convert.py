"""Loading and saving weights as Hugging Face safetensors files."""

import json
import logging
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import ml_dtypes
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from toolrla_jax.errors import UserError
from toolrla_jax.model.adapters import Adapter
from toolrla_jax.model.architecture import Architecture, text_config
from toolrla_jax.model.decoder import Model, Weights, with_lora
from toolrla_jax.model.families import FAMILIES
from toolrla_jax.model.hub import base_folder, is_adapter, read_config, weight_files
from toolrla_jax.model.rounding import round_stochastically, share_kept_in_bfloat16
from toolrla_jax.model.tensor_files import open_tensors, save_tensors

_OUTSIDE_LAYERS = {"embedding": "model.embed_tokens", "head": "lm_head", "norm": "model.norm"}
_LEAST_KEPT = 0.9


def _views(shape: Architecture, path: tuple[str, ...], array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Views of one of our stacked, fused arrays: one for each tensor of the checkpoint, with that tensor's name."""
    if path[0] in _OUTSIDE_LAYERS:
        yield f"{_OUTSIDE_LAYERS[path[0]]}.weight", array
        return
    suffix = "" if len(path) == 2 else ".bias" if path[2] == "bias" else ".weight"  # Some weights are not in a module.
    stack = next(stack for stack in shape.stacks if stack.name == path[0])
    for i, layer in zip(stack.layers, array, strict=True):
        for module, view in shape.split_fused(path[1], layer):
            yield f"model.layers.{i}.{module}{suffix}", view


def load_params(folder: Path, model: Model, like: dict[str, Any]) -> dict[str, Any]:
    """Read the "params" collection with the dtypes and shardings of `like`. The host holds one array at a time.

    If `folder` is a PEFT adapter, these are its base model's weights with the adapter merged in. Float32 weights that
    `like` narrows are rounded without bias, which keeps a small update that an earlier training merged into them.
    """
    base = base_folder(folder)
    if not weight_files(folder):
        raise UserError(f"{base} has neither model.safetensors nor every shard of model-*-of-*.safetensors")
    with open_tensors(weight_files(base)) as tensors:
        adapter = Adapter(folder, tensors) if is_adapter(folder) else None
        rng = np.random.default_rng(0)

        def read(path: tuple[str, ...], leaf: jax.ShapeDtypeStruct) -> jax.Array:
            whole = np.empty(leaf.shape, leaf.dtype)
            for name, view in _views(model.architecture, path, whole):
                if (stored := tensors[name]).shape != view.shape:
                    raise UserError(f"{base}: {name} has shape {stored.shape}, but config.json gives {view.shape}")
                stored = adapter.merged(name, stored) if adapter else stored
                narrows = stored.dtype == np.float32 and whole.dtype != np.float32
                view[...] = round_stochastically(stored, whole.dtype, rng) if narrows else stored
            return jax.make_array_from_callback(leaf.shape, leaf.sharding, whole.__getitem__)

        # transformers keeps a stored head that differs from the embedding, so tying them would give another model.
        stored_head = model.architecture.tied and "lm_head.weight" in tensors.names
        if stored_head and not np.array_equal(tensors["lm_head.weight"], tensors["model.embed_tokens.weight"]):
            raise UserError(f"{base} has a head of its own: set tie_word_embeddings to false in its config.json")
        return unflatten_dict({path: read(path, leaf) for path, leaf in flatten_dict(like).items()})


def merged_tensors(model: Model, weights: Weights, named_as: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Each tensor in float32 with LoRA merged, under its name in the model's family or in the family `named_as`."""
    shape = replace(model.architecture, family=named_as or model.architecture.family)
    read = partial(np.ascontiguousarray, dtype=np.float32)
    for path, leaf in flatten_dict(weights["params"]).items():
        array = read(leaf)
        if model.lora_rank and path[-1] == "kernel":
            array = with_lora(model, array, jax.tree.map(read, weights["lora"][path[0]][path[1]]))
        yield from _views(shape, path, array)


def save_model(folder: Path, model: Model, weights: Weights, base: Path, bits: int | None = 32) -> None:
    """Write weights and a config that transformers loads. `base` is the folder that training started from.

    With `bits=None` they are float32, unless a server that rounds them to bfloat16 would erase much of the update.
    """
    base, tensors = base_folder(base), dict(merged_tensors(model, weights))
    if bits is None and (kept := _share_kept(base, tensors)) < _LEAST_KEPT:
        message = "a server would keep only %.0f%% of this small update, so it is rounded to bfloat16 without bias"
        logging.getLogger(__name__).info(f"{message}; --bits=32 writes the exact weights", 100 * kept)
        bits = 16
    if bits == 16:
        rng = np.random.default_rng(0)
        tensors = {name: round_stochastically(array, ml_dtypes.bfloat16, rng) for name, array in tensors.items()}
    config = text_config(read_config(base / "config.json")) | {"dtype": "bfloat16" if bits == 16 else "float32"}
    if text_class := FAMILIES[model.architecture.family].text_class:
        config["architectures"] = [text_class]
    for stale in ("torch_dtype", "auto_map"):  # `auto_map` names code, which is not copied.
        config.pop(stale, None)
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
    if (base / "generation_config.json").is_file():
        shutil.copyfile(base / "generation_config.json", folder / "generation_config.json")
    save_tensors(tensors, folder / "model.safetensors", mode_of=folder / "config.json")


def _share_kept(base: Path, trained: dict[str, np.ndarray]) -> float:
    if not (files := weight_files(base)):  # A fully fine-tuned run does not need them any more.
        return 1.0
    with open_tensors(files) as before:
        return share_kept_in_bfloat16((before[name], after) for name, after in trained.items())
