"""Loading the model that a configuration names, or the weights that a run has trained."""

import logging
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from toolrla_jax.chat.files import TokenizerFiles
from toolrla_jax.chat.parser import Syntax
from toolrla_jax.chat.template import ResolvedFormat, resolve, resolve_as_released
from toolrla_jax.config import SMALL_MODEL, Config
from toolrla_jax.errors import UserError, first_problem
from toolrla_jax.model.decoder import Weights
from toolrla_jax.model.hub import architecture_of, model_folder
from toolrla_jax.runs.base_model import require_same
from toolrla_jax.runs.cache import entry
from toolrla_jax.runs.run import Run
from toolrla_jax.support.fingerprints import digest
from toolrla_jax.support.runtime import on_cpu, prepare
from toolrla_jax.training import checkpoints
from toolrla_jax.training.loaded_model import LoadedModel

_MERGED = "merged"


def load_model(config: Config, fallback: Syntax = "react") -> LoadedModel:
    """The model that training starts from. `config.model` may be an earlier run's folder, meaning its last weights.

    `fallback` is what `chat.format=auto` means for a model that has no call format of its own.
    """
    prepare()
    if run := orphan(config):
        folder = run.base
    elif (parent := Run(Path(config.model).expanduser())).exists:
        folder = _merged(Run.open(parent.folder))
    else:
        folder = model_folder(SMALL_MODEL if config.model == "auto" else config.model, config.revision)
    architecture_of(folder)  # An unsupported model is reported before a missing tokenizer.
    resolved = resolve(TokenizerFiles.read(folder), config.chat, fallback)
    return LoadedModel.read(folder, config, resolved, _resumed_dtype(config))


def _resumed_dtype(config: Config) -> str | None:
    """The dtype of the run in `config.output_dir`, so that it resumes on a machine that would choose another."""
    run = Run(Path(config.output_dir).expanduser())
    if not (config.output_dir and run.exists and (run.folder / "config.yaml").exists()):
        return None
    stored = Run.open(run.folder).config
    return run.facts.get("dtype") if (stored.model, stored.compute.dtype) == (config.model, "auto") else None


def orphan(config: Config) -> Run | None:
    """The run in `config.output_dir`, if it continues the run `config.model` and that one has been deleted."""
    run, parent = (Run(Path(name).expanduser()) for name in (config.output_dir, config.model))
    lost = run.exists and run.base.is_dir() and not parent.folder.exists() and run.config.model == config.model
    return run if config.output_dir and lost else None


def load_trained(run: Run, stage: str | None = None) -> tuple[LoadedModel, Weights]:
    """The model that `run` started from, and all its weights after `stage`, by default the last."""
    prepare()
    checkpoint, folder = run.checkpoint(stage), _base_folder(run)
    if folder != run.base:
        require_same(run, folder)
    # On a CPU, a run that was trained in float32 keeps its exact weights and its answers.
    auto_dtype = "float32" if on_cpu() and run.facts.get("dtype") == "float32" else None
    base = LoadedModel.read(folder, run.config, _trained_format(run, folder), auto_dtype)
    return base, base.frozen | checkpoints.load(checkpoint, base.abstract_trained)


def _trained_format(run: Run, folder: Path) -> ResolvedFormat:
    """The format that the run was trained in, whatever `auto` would choose for its model today."""
    if "chat" not in run.facts:
        return resolve_as_released(TokenizerFiles.read(folder), run.config.chat)
    try:
        return TypeAdapter(ResolvedFormat).validate_python(run.facts["chat"])
    except ValidationError as error:
        raise UserError(f"{run.folder / 'run.json'}, chat: {first_problem(error)}") from None


def _merged(run: Run) -> Path:
    """A model folder in the cache that holds the run's last weights, with LoRA merged."""
    logging.getLogger(__name__).info("starting from %s", run.checkpoint())
    with entry("models", _weights_key(run)) as kept:
        if not (kept / _MERGED).exists():
            base, weights = load_trained(run)
            with base.exporting(weights, kept / _MERGED):
                pass
    return kept / _MERGED


def _weights_key(run: Run) -> str:
    """Identifies the run's last weights, wherever its folder is copied. Release 0.1.0 stored no key."""
    facts, checkpoint = run.facts, run.checkpoint()
    stored = facts.get("weights", {}).get(checkpoint.name)
    return digest(facts["inputs"], facts["model"], stored or checkpoints.listing(checkpoint))


def _base_folder(run: Run) -> Path:
    """Where the model that `run` started from is now."""
    if run.base.is_dir():
        return run.base
    name, named = run.facts["model"], Path(run.config.model).expanduser()
    start = Path(name)
    if start.is_dir() or not start.is_absolute():
        return model_folder(name, run.facts.get("revision"))
    if not start.match(f"models/*/{_MERGED}"):
        raise UserError(f"{run.folder} was trained from the model in {start}, which is gone; put it back")
    # Release 0.1.0 kept a parent's merged weights only in the cache.
    for parent in (Run(named), Run(run.folder.resolve().parent / named.name)):
        if parent.exists and _weights_key(parent) == start.parent.name:
            return _merged(parent)
    raise UserError(
        f"{run.folder} continues the run {named}, whose weights are neither there nor in the cache; "
        f"put that run's folder, as it was then, beside {run.folder}"
    )
