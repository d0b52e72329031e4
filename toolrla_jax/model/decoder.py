"""The Flax decoder that all supported families share.

The caller supplies the mixers, which are the functions that combine tokens (attention or the gated delta rule), and
their cache, `memory`. That is the only difference between training and sampling.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from toolrla_jax.model.architecture import Architecture, Cycle, Stack
from toolrla_jax.model.delta import Projected
from toolrla_jax.model.experts import route
from toolrla_jax.model.families.family import Kind
from toolrla_jax.model.ops import project, rotate, saved_as

Weights = dict[str, Any]  # Flax collections: "params", and perhaps "lora" and "critic". See `Stack`.
# (queries, keys, values, memory) -> (mixed, memory). A delta layer's mixer takes (`Projected`, memory).
Mixer = Callable[..., tuple[Array, Any]]
Mixers = Mapping[Kind, Mixer]
Rotation = tuple[Array, Array]  # RoPE's cosines and sines. Those for any sliding layers are the second half.
_Matrix = TypeVar("_Matrix", Array, np.ndarray)

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"silu": nn.silu, "gelu_pytorch_tanh": nn.gelu}
_SAVED_BYTES = 2**31  # Above this size of activations, only each layer's input is saved for the backward pass.


@dataclass(frozen=True)
class Model:
    """The static settings that, with the weights, determine the logits."""

    architecture: Architecture
    vocab: int  # The tokenizer's size. An embedding table may have more rows, which are never predicted.
    dtype: str = "float32"
    lora_rank: int = 0
    lora_scale: float = 2.0


def stack_weights(weights: Mapping[str, Any], stack: Stack) -> Weights:
    return {name: collection[stack.name] for name, collection in weights.items() if stack.name in collection}


def with_lora(model: Model, kernel: _Matrix, lora: Mapping[str, _Matrix]) -> _Matrix:
    """`kernel` with its LoRA update merged in."""
    with jax.default_matmul_precision("highest"):
        return kernel + model.lora_scale * (lora["up"] @ lora["down"])


class Linear(nn.Module):
    model: Model
    features: int
    bias: bool

    @nn.compact
    def __call__(self, x: Array, experts: Array | None = None) -> Array:
        """With `experts` [row], there is a matrix for each expert, and each row of `x` is multiplied by its own."""
        each, dtype = () if experts is None else (self.model.architecture.experts.total,), self.model.dtype

        def times(x: Array, matrix: Array) -> Array:
            if experts is not None:
                return jax.vmap(lambda row, own: project(row[None], own, dtype)[0])(x, matrix[experts])
            return project(x, matrix, dtype)

        def saved(y: Array, precision: str = "float32") -> Array:
            return saved_as(y, precision) if experts is None else y

        # [out, in] is the layout of Hugging Face files, and the faster one for a few tokens.
        y = times(x, self.param("kernel", nn.initializers.normal(0.02), (*each, self.features, x.shape[-1])))
        if rank := self.model.lora_rank:
            init = nn.initializers.normal(x.shape[-1] ** -0.5)
            down = self.variable("lora", "down", lambda: init(self.make_rng("params"), (*each, rank, x.shape[-1])))
            up = self.variable("lora", "up", jnp.zeros, (*each, self.features, rank))
            y += times(saved(times(x, down.value)) * self.model.lora_scale, up.value)
        y = saved(y, dtype if self.name == "gate_up" else "float32")  # It is half of all that a layer saves.
        return y + self.param("bias", nn.initializers.zeros, (self.features,)) if self.bias else y


class Norm(nn.Module):
    """RMSNorm. If it is zero-centred, it multiplies by 1 + its weight."""

    epsilon: float
    zero_centred: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        init = nn.initializers.zeros if self.zero_centred else nn.initializers.ones
        scale = self.param("scale", init, x.shape[-1:]).astype(jnp.float32) + self.zero_centred
        flat = x.reshape(-1, len(scale))  # With a leading axis of 1, the gradient's sums are 7 times slower on a CPU.
        return (flat * jax.lax.rsqrt(jnp.square(flat).mean(-1, keepdims=True) + self.epsilon) * scale).reshape(x.shape)


def _norm(shape: Architecture, name: str) -> Norm:
    return Norm(shape.norm_eps, shape.zero_centred_norms, name=name)


class Block(nn.Module):
    """One layer. Without a `mixer`, the memory that it returns is the inputs that the mixer would have been given."""

    model: Model
    kind: Kind
    mixer: Mixer | None

    @nn.compact
    def __call__(
        self, x: Array, rotation: Rotation, memory: Any, rope: Array | bool | None = None
    ) -> tuple[Array, Any]:
        """`x` is [row, token, width]. `rope` is this layer's entry in `Architecture.rope_by_layer`."""
        shape = self.model.architecture
        if rope is not None:
            rotation = jnp.where(rope, rotation[0], 1), jnp.where(rope, rotation[1], 0)
        if shape.sliding_frequencies:
            cos, sin = (jnp.split(part, 2, axis=-1)[self.kind == "sliding"] for part in rotation)
            rotation = cos, sin

        def residual(name: str, out: Array) -> Array:
            return shape.residual_scale * (_norm(shape, name)(out) if shape.output_norms else out)

        normed = _norm(shape, "attention_norm")(x)
        out, memory = self._delta(normed, memory) if self.kind == "delta" else self._attention(normed, rotation, memory)
        x += residual("attention_out_norm", out)
        normed = _norm(shape, "mlp_norm")(x)
        return x + residual("mlp_out_norm", self._experts(normed) if shape.experts.total else self._mlp(normed)), memory

    def _attention(self, x: Array, rotation: Rotation, memory: Any) -> tuple[Array, Any]:
        shape, tokens = self.model.architecture, x.shape[:2]
        qkv = self._linear("qkv", x, sum(shape.qkv_widths), shape.qkv_bias).reshape(*tokens, -1, shape.head_dim)
        q, k, v = jnp.split(qkv, np.cumsum(shape.qkv_widths[:2]) // shape.head_dim, axis=2)
        if shape.gated_attention:
            q, gate = q[:, :, ::2], q[:, :, 1::2]
        if shape.qk_norm:
            q, k = _norm(shape, "q_norm")(q), _norm(shape, "k_norm")(k)
        q *= shape.attention_scale / shape.head_dim**-0.5  # The mixer applies the usual 1 / sqrt(head_dim).
        inputs = rotate(q, rotation), rotate(k, rotation).swapaxes(1, 2), v.swapaxes(1, 2)
        mixed, memory = self.mixer(*inputs, memory) if self.mixer else (q.reshape(*tokens, -1), inputs)
        if shape.gated_attention:
            mixed *= nn.sigmoid(gate.reshape(mixed.shape))
        return self._linear("out", mixed, shape.width, shape.out_bias), memory

    def _delta(self, x: Array, memory: Any) -> tuple[Array, Any]:
        shape, sizes = self.model.architecture, self.model.architecture.delta
        heads = sizes.value_heads
        conv = self.param("conv", nn.initializers.normal(0.5), (sizes.channels, 1, sizes.taps)).squeeze(1)
        log_rate, bias = (self.param(name, nn.initializers.zeros, (heads,)) for name in ("log_decay_rate", "step_bias"))
        write, step = jnp.split(self._linear("delta_rates", x, 2 * heads), 2, axis=-1)
        log_decay = -jnp.exp(log_rate.astype(jnp.float32)) * nn.softplus(step + bias)
        inputs = Projected(self._linear("delta_qkv", x, sizes.channels), log_decay, nn.sigmoid(write), conv)
        gate = self._linear("delta_gate", x, heads * sizes.value_dim)
        mixed, memory = self.mixer(inputs, memory) if self.mixer else (gate, inputs)
        normed = Norm(shape.norm_eps, name="delta_norm")(mixed.reshape(*x.shape[:2], heads, -1))
        return self._linear("delta_out", normed.reshape(gate.shape) * nn.silu(gate), shape.width), memory

    def _mlp(self, x: Array) -> Array:
        shape = self.model.architecture
        gate, up = jnp.split(self._linear("gate_up", x, 2 * shape.mlp_width, shape.mlp_bias), 2, axis=-1)
        return self._linear("down", _ACTIVATIONS[shape.activation](gate) * up, shape.width, shape.mlp_bias)

    def _experts(self, x: Array) -> Array:
        shape, init, tokens = self.model.architecture, nn.initializers.normal(0.02), jax.lax.collapse(x, 0, 2)
        routes = route(shape.experts, tokens, self.param("router", init, (shape.experts.total, shape.width)))
        gate_up = Linear(self.model, 2 * shape.experts.width, False, name="experts_gate_up")
        down = Linear(self.model, shape.width, False, name="experts_down")
        gate, up = jnp.split(gate_up(routes.dispatch(tokens), routes.experts), 2, axis=-1)
        out = routes.combine(down(nn.silu(gate) * up, routes.experts)).reshape(x.shape)
        if shape.mlp_width:
            out += nn.sigmoid(project(x, self.param("shared_gate", init, (1, shape.width)), "float32")) * self._mlp(x)
        return out

    def _linear(self, name: str, x: Array, features: int, bias: bool = False) -> Array:
        return Linear(self.model, features, bias, name=name)(x)


class Decoder(nn.Module):
    model: Model

    def setup(self) -> None:
        shape, init = self.model.architecture, nn.initializers.normal(0.02)
        self.embedding = self.param("embedding", init, (shape.vocab, shape.width))
        self.head = self.embedding if shape.tied else self.param("head", init, (shape.vocab, shape.width))
        self.norm = _norm(shape, "norm")

    @nn.compact
    def __call__(self, tokens: Array, positions: Array, mixers: Mixers, memory: Any) -> tuple[Array, dict[str, Any]]:
        """Final hidden states [row, token, width], and the mixers' memory, which has an entry for each stack."""
        shape = self.model.architecture
        saved = 4 * tokens.size * shape.layers * (4 * shape.width + 2 * shape.mlp_width + shape.delta.channels)
        policy = jax.checkpoint_policies.save_only_these_names("product") if saved < _SAVED_BYTES else None
        x, rotation = self.embed(tokens, positions)
        memory = {stack.name: memory and memory[stack.name] for stack in shape.stacks}

        def layers(stack: Stack, repeats: int, **options: Any) -> nn.Module:
            return nn.scan(
                nn.remat(Block, policy=policy, prevent_cse=False),
                variable_axes={"params": 0, "lora": 0},
                split_rngs={"params": True},
                in_axes=(nn.broadcast, 0, 0),
                length=len(stack.layers) // repeats,
                check_constancy_invariants=False,
            )(self.model, stack.kind, mixers.get(stack.kind), **options)

        for cycle in shape.cycles:
            if cycle.repeats > 1 and not self.is_initializing():
                x, returned = self._repeat(cycle, layers, x, rotation, memory)
                memory |= returned
                continue
            for stack in cycle.stacks:
                rope = jnp.array([shape.rope_by_layer[i] for i in stack.layers]) if shape.layers_without_rope else None
                x, memory[stack.name] = layers(stack, 1, name=stack.name)(x, rotation, memory[stack.name], rope)
        return self.finish(x), memory

    def _repeat(
        self, cycle: Cycle, layers: Callable[..., nn.Module], x: Array, rotation: Rotation, memory: dict[str, Any]
    ) -> tuple[Array, dict[str, Any]]:
        """Scan over a cycle's repeats, so that its pattern of layers is compiled once."""

        def once(x: Array, shares: list[tuple[Weights, Any]]) -> tuple[Any, dict[str, Any]]:
            returned = {}
            for stack, (weights, own) in zip(cycle.stacks, shares, strict=True):
                x, returned[stack.name] = layers(stack, cycle.repeats, parent=None).apply(
                    weights, x, rotation, own, None
                )
            return x, returned

        whole = [(stack_weights(self.variables, stack), memory[stack.name]) for stack in cycle.stacks]
        x, returned = jax.lax.scan(once, x, jax.tree.map(lambda y: y.reshape(cycle.repeats, -1, *y.shape[1:]), whole))
        return x, jax.tree.map(lambda y: jax.lax.collapse(y, 0, 2), returned)

    def embed(self, tokens: Array, positions: Array) -> tuple[Array, Rotation]:
        """The first layer's input and the rotation, for `tokens` and `positions` [row, token]."""
        shape = self.model.architecture
        angles = positions[..., None, None] * jnp.asarray(shape.frequencies + shape.sliding_frequencies)
        return shape.embedding_scale * self.embedding[tokens].astype(jnp.float32), (jnp.cos(angles), jnp.sin(angles))

    def finish(self, x: Array) -> Array:
        """The last layer's output, normalised and scaled so that its product with the head is the logits."""
        return self.norm(x) / self.model.architecture.logit_divisor

    def table(self) -> Array:
        """The output head, [vocab, width], without the padding rows past the tokenizer's size."""
        # JAX 0.10 cannot add the gradient of a static slice in place.
        return jax.lax.dynamic_slice_in_dim(self.head, 0, self.model.vocab)


def random_weights(model: Model, key: Array) -> Weights:
    """Randomly initialised weights. LoRA's update starts at zero."""
    token = jnp.zeros((1, 1), jnp.int32)
    return dict(Decoder(model).init(key, token, token, {}, None))


def abstract_weights(model: Model) -> Weights:
    """The shapes and dtypes of the weights, without allocating them."""
    return jax.eval_shape(lambda: random_weights(model, jax.random.key(0)))
