"""The shape of a decoder, read from a Hugging Face `config.json`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from toolrla_jax.errors import UserError, first_problem

FAMILIES = ("llama", "qwen2", "qwen3")


@dataclass(frozen=True)
class Architecture:
    vocab: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    frequencies: tuple[float, ...]  # RoPE's angle per position, for each pair of a head's dimensions.
    max_positions: int
    norm_eps: float
    qkv_bias: bool
    out_bias: bool
    mlp_bias: bool
    qk_norm: bool
    tied: bool


class _Rope(BaseModel):
    rope_type: str | None = None
    type: str = "default"  # The older name of `rope_type`.
    rope_theta: PositiveFloat | None = None
    # Llama 3's scaling.
    factor: PositiveFloat | None = None
    low_freq_factor: PositiveFloat | None = None
    high_freq_factor: PositiveFloat | None = None
    original_max_position_embeddings: PositiveInt | None = None


class _Config(BaseModel):
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    max_position_embeddings: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    rms_norm_eps: PositiveFloat = 1e-6
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    rope_theta: PositiveFloat = 10_000
    rope_scaling: _Rope | None = None
    rope_parameters: _Rope | None = None


def read_architecture(config: Mapping[str, Any]) -> Architecture:
    """Refuse whatever the decoder would not compute exactly as transformers does."""
    family = config.get("model_type")
    if family not in FAMILIES:
        raise UserError(f"architecture {family!r} is not supported; the supported ones are {', '.join(FAMILIES)}")
    if config.get("hidden_act", "silu") != "silu":
        raise UserError(f"activation {config['hidden_act']!r} is not supported, only 'silu'")
    for feature in ("use_sliding_window", "quantization_config"):
        if config.get(feature):
            raise UserError(f"models with {feature} are not supported")
    try:
        read = _Config.model_validate(config)
    except ValidationError as error:
        raise UserError(f"the model's config.json: {first_problem(error)}") from None
    if read.num_attention_heads % (read.num_key_value_heads or 1):
        raise UserError("the model's config.json: num_key_value_heads must divide num_attention_heads")
    head_dim = read.head_dim or (128 if family == "qwen3" else read.hidden_size // read.num_attention_heads)
    return Architecture(
        vocab=read.vocab_size,
        width=read.hidden_size,
        mlp_width=read.intermediate_size,
        layers=read.num_hidden_layers,
        heads=read.num_attention_heads,
        kv_heads=read.num_key_value_heads or read.num_attention_heads,
        head_dim=head_dim,
        frequencies=_frequencies(read, head_dim),
        max_positions=read.max_position_embeddings,
        norm_eps=read.rms_norm_eps,
        qkv_bias=family == "qwen2" or read.attention_bias,
        out_bias=family != "qwen2" and read.attention_bias,
        mlp_bias=family == "llama" and read.mlp_bias,
        qk_norm=family == "qwen3",
        tied=read.tie_word_embeddings,
    )


def _frequencies(config: _Config, head_dim: int) -> tuple[float, ...]:
    rope = config.rope_scaling or config.rope_parameters or _Rope()
    theta = rope.rope_theta or config.rope_theta
    frequencies = 1 / np.float32(theta) ** (np.arange(0, head_dim, 2, dtype=np.float32) / head_dim)
    kind = rope.rope_type or rope.type
    if kind == "llama3":
        low, high, context = rope.low_freq_factor, rope.high_freq_factor, rope.original_max_position_embeddings
        if not (rope.factor and low and high and context):
            raise UserError(
                "the model's config.json: RoPE scaling 'llama3' needs factor, low_freq_factor, high_freq_factor "
                "and original_max_position_embeddings"
            )
        # Waves that turn often within the original context stay, slow ones are stretched, and the rest are blended.
        turns = context * frequencies / (2 * math.pi)
        kept = np.clip((turns - low) / (high - low), 0, 1)
        frequencies = frequencies * (kept + (1 - kept) / rope.factor)
    elif kind != "default":
        raise UserError(f"RoPE scaling {kind!r} is not supported, only 'llama3' or none")
    return tuple(frequencies.tolist())
