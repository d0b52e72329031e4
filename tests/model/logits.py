"""A model folder's logits through the product's decoder."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from toolrla_jax.model import delta
from toolrla_jax.model.attention import attention
from toolrla_jax.model.convert import load_params
from toolrla_jax.model.decoder import Decoder, Model, abstract_weights
from toolrla_jax.model.hub import architecture_of, model_folder
from toolrla_jax.training.parallel.devices import Devices


def load(name):
    folder = model_folder(str(name))
    architecture = architecture_of(folder)
    model = Model(architecture, architecture.vocab)
    like = Devices((jax.devices("cpu")[0],)).abstract(abstract_weights(model)["params"])
    return model, {"params": load_params(folder, model, like)}


def logits(model, weights, ids):
    return np.asarray(_logits(model, weights, np.array(ids)))


@partial(jax.jit, static_argnums=0)
def _logits(model, weights, ids):
    def attend(mask):
        return lambda q, k, v, _: (attention(q, k, v, mask[None], model.dtype), None)

    def recur(projected, _):
        return delta.on_sequence(model.architecture.delta, projected, len(ids), model.dtype)

    causal, decoder = np.tri(len(ids), dtype=bool), Decoder(model).bind(weights)
    sliding = np.triu(causal, 1 - model.architecture.window)
    mixers = {"attention": attend(causal), "sliding": attend(sliding), "delta": recur}
    hidden = decoder(ids[None], jnp.arange(len(ids))[None], mixers, None)[0][0]
    return jnp.matmul(hidden, decoder.table().T, precision="highest")
