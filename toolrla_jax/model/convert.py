"""Weights from and to Hugging Face's safetensors files."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from toolrla_jax.errors import UserError
from toolrla_jax.model.architecture import Architecture
from toolrla_jax.model.decoder import Model, Weights, with_lora
from toolrla_jax.model.hub import weight_files

_OUTSIDE_LAYERS = {"embedding": "model.embed_tokens", "head": "lm_head", "norm": "model.norm"}
_IN_LAYERS = {
    "attention_norm": ["input_layernorm"],
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "q_norm": ["self_attn.q_norm"],
    "k_norm": ["self_attn.k_norm"],
    "out": ["self_attn.o_proj"],
    "mlp_norm": ["post_attention_layernorm"],
    "gate_up": ["mlp.gate_proj", "mlp.up_proj"],
    "down": ["mlp.down_proj"],
}


def _views(shape: Architecture, path: tuple[str, ...], array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The parts of one of our arrays that Hugging Face keeps as tensors of their own, under its names."""
    if path[0] != "layers":
        yield f"{_OUTSIDE_LAYERS[path[0]]}.weight", array
        return
    kind, parts = "bias" if path[2] == "bias" else "weight", _IN_LAYERS[path[1]]
    qkv_cuts = [shape.heads * shape.head_dim, (shape.heads + shape.kv_heads) * shape.head_dim]
    for i, layer in enumerate(array):
        views = np.split(layer, qkv_cuts if path[1] == "qkv" else len(parts))
        yield from zip((f"model.layers.{i}.{part}.{kind}" for part in parts), views, strict=True)


def load_params(folder: Path, model: Model, like: dict[str, Any]) -> dict[str, Any]:
    """Read the "params" collection with the types and shardings of `like`. The host holds one array at a time."""
    if not (files := weight_files(folder)):
        raise UserError(f"{folder} has neither model.safetensors nor every shard of model-*-of-*.safetensors")
    with ExitStack() as stack:
        holders: dict[str, Any] = {}
        for file in files:
            try:
                holder = stack.enter_context(safe_open(file, "numpy"))
            except SafetensorError as error:
                raise UserError(f"{file} is damaged: {error}") from None
            holders |= dict.fromkeys(holder.offset_keys(), holder)

        def tensor(name: str) -> np.ndarray:
            if name not in holders:
                raise UserError(f"{folder} has no tensor {name}")
            return holders[name].get_tensor(name)

        def read(path: tuple[str, ...], leaf: jax.ShapeDtypeStruct) -> jax.Array:
            whole = np.empty(leaf.shape, leaf.dtype)
            for name, view in _views(model.architecture, path, whole):
                if (stored := tensor(name)).shape != view.shape:
                    raise UserError(f"{folder}: {name} has shape {stored.shape}, but config.json gives {view.shape}")
                view[...] = stored
            return jax.make_array_from_callback(leaf.shape, leaf.sharding, whole.__getitem__)

        # transformers would keep such a head, so tying it would train another model.
        stored_head = model.architecture.tied and "lm_head.weight" in holders
        if stored_head and not np.array_equal(tensor("lm_head.weight"), tensor("model.embed_tokens.weight")):
            raise UserError(f"{folder} has a head of its own: set tie_word_embeddings to false in its config.json")
        return unflatten_dict({path: read(path, leaf) for path, leaf in flatten_dict(like).items()})


def _tensors(model: Model, weights: Weights) -> Iterator[tuple[str, np.ndarray]]:
    """Each tensor under Hugging Face's name, in float32, with LoRA merged."""
    read = partial(np.ascontiguousarray, dtype=np.float32)
    for path, leaf in flatten_dict(weights["params"]).items():
        array = read(leaf)
        if model.lora_rank and path[-1] == "kernel":
            array = with_lora(model, array, jax.tree.map(read, weights["lora"]["layers"][path[1]]))
        yield from _views(model.architecture, path, array)


def save_model(folder: Path, model: Model, weights: Weights, base: Path) -> None:
    """Write weights and configuration that transformers loads. `base` is the folder that training started from."""
    config = json.loads((base / "config.json").read_text(encoding="utf-8-sig"))
    for stale in ("torch_dtype", "auto_map"):  # The second names code, which is not copied.
        config.pop(stale, None)
    # Rounding to bfloat16 would erase much of a small update.
    (folder / "config.json").write_text(json.dumps(config | {"dtype": "float32"}, indent=2), encoding="utf-8")
    if (base / "generation_config.json").is_file():
        shutil.copyfile(base / "generation_config.json", folder / "generation_config.json")
    save_file(dict(_tensors(model, weights)), folder / "model.safetensors", metadata={"format": "pt"})
    shutil.copymode(folder / "config.json", folder / "model.safetensors")  # The writer lets only its owner read it.
