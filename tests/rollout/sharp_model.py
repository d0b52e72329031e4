"""A tiny model whose predictions are sharp and depend on all of the context. Freshly initialised ones are neither."""

import json
import random
import string
from dataclasses import replace

import jax
import numpy as np

from tests.tiny_model import SHAPE
from tests.tiny_tokenizer import write_tokenizer
from toolrla_jax.config import Config, LoraSettings
from toolrla_jax.episode import Task, Turn
from toolrla_jax.model.architecture import read_architecture
from toolrla_jax.model.convert import save_model
from toolrla_jax.model.decoder import Model, abstract_weights
from toolrla_jax.rollout.engine.budget import ACCELERATOR, CPU, TileShape
from toolrla_jax.runs.models import load_model

VOCAB = 600  # Of the model's 1,024 rows.
STOP_IDS = [2, *range(300, 360)]  # So many that turns are short.
TASKS = [Task(name, (Turn("user", f"Where is {name} trading?"),)) for name in ("NOVA", "ACME", "ORB", "NOVA B")]
# Budgets with one size of pass, which compiles once. With `SMALL`, every prompt takes several passes and tiles.
SMALL = replace(CPU, sizes=(16,), cache_bytes=0, tiling=(TileShape(16, 16), TileShape(2, 8)))
IN_BLOCKS = replace(ACCELERATOR, sizes=(32,), cache_bytes=0, tiling=(TileShape(32, 128, blocks=4),))


def write(folder):
    """Its checkpoint asks for a way of sampling that the sampler must ignore."""
    words = "".join(random.Random(0).choices(string.ascii_lowercase + "    ", k=4000))
    assert write_tokenizer(folder, [words], VOCAB) == VOCAB
    config = SHAPE | {"tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config))
    model = Model(read_architecture(config), VOCAB)
    weights = _random(abstract_weights(model), 0.15)
    weights["params"]["head"] *= np.where(np.arange(1024) < VOCAB, 2, 6)[:, None]  # The spare rows would win.
    save_model(folder, model, weights, folder)
    habits = {"do_sample": True, "temperature": 0.1, "top_k": 2, "top_p": 0.5, "repetition_penalty": 2.0}
    (folder / "generation_config.json").write_text(json.dumps(habits | {"eos_token_id": STOP_IDS}))
    return folder


def load(folder, rank=0):
    return load_model(Config(model=str(folder), lora=LoraSettings(rank=rank)))


def weights_of(base):
    """With LoRA, an adapter that is far from no change."""
    if not base.model.lora_rank:
        return base.untrained(0)
    like = base.abstract_trained
    return base.frozen | jax.device_put(_random(like, 0.1), jax.tree.map(lambda x: x.sharding, like))


def _random(like, size):
    rng = np.random.default_rng(0)
    return jax.tree.map_with_path(
        lambda path, x: rng.normal(path[-1].key == "scale", size, x.shape).astype(np.float32), like
    )
