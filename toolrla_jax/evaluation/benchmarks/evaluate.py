"""Runs `toolrla eval`: loads the agent and the benchmark, and chooses the folder for their outputs."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

from toolrla_jax.config import Config
from toolrla_jax.envs.bundled import SANDBOXES
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError
from toolrla_jax.evaluation.benchmarks import apibank, bamboogle, bfcl, bfcl_multi_turn, runner, sandbox, toolbench
from toolrla_jax.evaluation.benchmarks.benchmark import Benchmark
from toolrla_jax.evaluation.benchmarks.corpus import bm25_search
from toolrla_jax.evaluation.benchmarks.settings import BenchmarkSettings
from toolrla_jax.rollout.actor import Actor
from toolrla_jax.rollout.endpoint import Endpoint
from toolrla_jax.runs.run import Run
from toolrla_jax.support.fingerprints import code_digest, digest
from toolrla_jax.support.importing import import_object
from toolrla_jax.support.output_folder import own_folder
from toolrla_jax.support.storage import write_text

FORMAT = 1
RECORD = "evaluation.json"


def evaluate_benchmark(settings: BenchmarkSettings) -> tuple[runner.Results, Path]:
    """Score an agent on a benchmark, and return the scores and the folder of outputs.

    The same settings resume from that folder. If the results depend on a server or on the user's code, either of which
    can change unnoticed, they resume only when `output_dir` names the folder.
    """
    judge = _endpoint(settings, settings.judge_endpoint, settings.judge_model, "JUDGE_API_KEY")
    endpoint = _endpoint(settings, settings.endpoint, settings.model, "OPENAI_API_KEY")
    run = Run(Path(settings.model).expanduser())
    trained = Run.open(run.folder) if run.exists and not endpoint else None
    benchmark, tools = _benchmark(settings, trained.config if trained else Config())
    benchmark = replace(benchmark, limits=replace(benchmark.limits, **settings.given("turn_tokens", "context_tokens")))
    actor, model = (endpoint, [endpoint.model, endpoint.url]) if endpoint else _local(settings, trained)
    record = {"benchmark": settings.benchmark, "model": model, "tools": tools, "limits": asdict(benchmark.limits)}
    with _folder(settings, record | {"code": code_digest(evaluate_benchmark)}) as folder:
        if settings.external and runner.finished(benchmark, folder, settings.limit, judge):
            raise UserError(
                f"{folder} already holds these scores, and --{settings.external} may have changed since; "
                "name a new --output_dir"
            )
        logging.getLogger(__name__).info("writing to %s; to resume, add --output_dir=%s", folder, folder)
        return runner.run(benchmark, actor, folder, settings.limit, judge), folder


def _benchmark(settings: BenchmarkSettings, config: Config) -> tuple[Benchmark, Json]:
    """The benchmark, and a value that identifies its tools, for the folder's record."""
    match settings.benchmark:
        case "apibank":
            return apibank.load(), None
        case "bfcl_multi_turn":
            return bfcl_multi_turn.load(), bfcl_multi_turn.VERSION
        case "toolbench":
            return toolbench.load(settings.server), settings.server
        case "bamboogle" if settings.corpus:
            corpus = Path(settings.corpus).expanduser()
            version = [corpus.stat().st_size, corpus.stat().st_mtime_ns] if corpus.exists() else []
            return bamboogle.load(bm25_search(corpus)), [settings.corpus, *version]
        case "bamboogle" if settings.search:
            if not callable(search := import_object(settings.search)):
                raise UserError(f"--search={settings.search} is not a function; write it as FILE.py:function")
            return bamboogle.load(search), settings.search
        case both if both.partition("_")[0] in SANDBOXES:
            name, _, split = both.partition("_")
            # Most endpoints do not return the model's reasoning. Use the run's own seed, because another seed's test
            # split may hold tasks that the run trained on.
            require_thought = config.rewards.require_thought and not settings.endpoint
            seed = getattr(config, name).seed
            return sandbox.load(name, seed, require_thought, split or "test"), seed
    return bfcl.load(live=settings.benchmark == "bfcl_live"), None


def _endpoint(settings: BenchmarkSettings, url: str | None, model: str | None, key_variable: str) -> Endpoint | None:
    options = settings.given("concurrency", "timeout_seconds")
    return Endpoint(url, model, key_variable, **options) if url and model else None


def _local(settings: BenchmarkSettings, run: Run | None) -> tuple[Actor, Json]:
    """The local agent, and a value that identifies its weights."""
    from toolrla_jax.agent.agent import load_agent
    from toolrla_jax.model.hub import model_folder, model_identity

    actor = load_agent(settings.model, settings.stage)
    if run:
        checkpoint = run.checkpoint(settings.stage)
        folders = sorted([checkpoint, *filter(Path.is_dir, checkpoint.rglob("*"))])
        return actor, [run.facts["inputs"], digest([model_identity(folder) for folder in folders])]
    folder = model_folder(settings.model)
    return actor, [str(folder.resolve()), model_identity(folder)]


@contextmanager
def _folder(settings: BenchmarkSettings, record: dict[str, Json]) -> Iterator[Path]:
    """Lock the output folder. It keeps a record of all that determines its episodes, so a resume never mixes agents."""
    text = json.dumps({"format": FORMAT, **record}, indent=2) + "\n"
    default = f"runs/eval/{settings.benchmark}-{digest(text)[:8]}"
    if settings.external:
        default = next(name for name in map(f"{default}-{{}}".format, count(1)) if not Path(name).exists())
    folder = Path(settings.output_dir or default).expanduser()
    with own_folder(folder, RECORD):
        if (folder / RECORD).exists() and (folder / RECORD).read_text(encoding="utf-8-sig", errors="replace") != text:
            raise UserError(
                f"{folder} holds the outputs of other settings or weights, or of another version of toolrla_jax "
                f"(see its {RECORD}); name a new --output_dir"
            )
        write_text(folder / RECORD, text)
        yield folder
