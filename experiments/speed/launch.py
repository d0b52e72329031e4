"""Running one side of one workload in a process of its own."""

import logging
import os
import pickle
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import experiments
import toolrla_jax
from experiments.speed.job import Job, Timing
from experiments.speed.peers import Peer
from toolrla_jax.errors import UserError
from toolrla_jax.support.paths import cache_root

logger = logging.getLogger("toolrla_jax.speed")

SOURCE = Path(toolrla_jax.__path__[0]).resolve().parent

_PEER_VARIABLES = {
    # The allocator settings that this library gives itself in `support/allocator.py`.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(10**11),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    # TRL would report each trainer that it makes to the Hub.
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "NO",  # On a GPU, transformers would fetch them and fail.
    "TRL_EXPERIMENTAL_SILENCE": "1",
}


def time_ours(job: Job, label: str) -> Timing:
    return _launch([sys.executable, "-m", "experiments.speed.ours"], job, label, {})


def time_peer(peer: Peer, job: Job, label: str) -> Timing:
    return run_peer(peer, f"{peer.name}_side", job, label)


def run_peer(peer: Peer, module: str, job: Any, label: str) -> Any:
    """What `module` returns for `job`, in the peer's environment. A job has the fields `gpu` and `launched`."""
    python = peer.interpreter()
    with TemporaryDirectory() as links:
        # The peer sees these two packages, and none of those installed beside them.
        for package in (experiments, toolrla_jax):
            Path(links, package.__name__).symlink_to(Path(package.__path__[0]).resolve())
        variables = _PEER_VARIABLES | {
            "PYTHONPATH": links,
            "XLA_FLAGS": peer.xla_flags,
            "TORCHINDUCTOR_CACHE_DIR": str(python.parents[2] / "compiled"),
            "JAX_COMPILATION_CACHE_DIR": str(python.parents[2] / "compiled"),
        }
        return _launch([str(python), "-P", "-m", f"experiments.speed.{module}"], job, label, variables)


def _launch(command: list[str], job: Any, label: str, variables: dict[str, str]) -> Any:
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    device = {"CUDA_VISIBLE_DEVICES": first_gpu} if job.gpu else {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    log = log_file(label)
    with TemporaryDirectory() as folder, log.open("wb") as output:
        results = Path(folder, "results")
        status = subprocess.run(
            [*command, str(results)],
            input=pickle.dumps(replace(job, launched=time.time())),
            stdout=output,
            stderr=output,
            env=os.environ | device | variables,
        ).returncode
        if not status:
            return pickle.loads(results.read_bytes())
    raise failure(status, log)


def log_file(label: str) -> Path:
    log = cache_root() / "speed" / "logs" / f"{label}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    logger.info("running %s; its output goes to %s", label, log)
    return log


def failure(status: int, log: Path) -> UserError:
    last_line = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    cause = f"killed by signal {-status}" if status < 0 else ascii(last_line[:200])
    return UserError(f"failed: {cause}; see {log}")


def toolrla_command(source: Path = SOURCE) -> list[str]:
    """The `toolrla` command of the version whose source is in that folder."""
    module = "commands.cli" if (source / "toolrla_jax/commands/cli.py").exists() else "cli"  # The second is 0.1.0's.
    program = (
        f"import sys; sys.path.insert(0, sys.argv.pop(1)); from toolrla_jax.{module} import main; sys.exit(main())"
    )
    return [sys.executable, "-P", "-c", program, str(source)]
