"""The libraries to compare with, each at a pinned version in its own virtual environment, created on first use."""

import logging
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from toolrla_jax.errors import UserError
from toolrla_jax.runs.cache import entry
from toolrla_jax.support.fingerprints import digest

logger = logging.getLogger("toolrla_jax.speed")


@dataclass(frozen=True)
class Peer:
    """An `eager` peer compiles nothing, so its first step costs little more than a later one."""

    name: str
    requirements: tuple[str, ...]
    eager: bool
    python: str = sys.executable
    xla_flags: str = ""
    lora: bool = True  # Whether it is timed with LoRA too.
    compiled: bool = False  # Whether it uses `torch.compile`.

    def interpreter(self) -> Path:
        """The environment's Python, installed if need be. An interrupted install starts again."""
        with entry("peers", f"{self.name}-{digest(self.requirements)[:8]}") as folder:
            environment, log, done = folder / "venv", folder / "install.log", folder / "installed"
            python = environment / "bin" / "python"
            if done.exists() and python.exists():
                return python
            if not shutil.which(self.python):
                raise UserError(f"not installed: {self.python} was not found; name one with --{self.name}_python")
            logger.info("installing %s in %s", self.requirements[0], environment)
            with log.open("w", encoding="utf-8") as file:
                for command in (
                    [self.python, "-m", "venv", "--clear", str(environment)],
                    [str(python), "-m", "pip", "install", *self.requirements],
                ):
                    if subprocess.run(command, stdout=file, stderr=file).returncode:
                        raise UserError(f"not installed: see {log}, or name another Python with --{self.name}_python")
            done.touch()
            return python


# What this library's chat, sandbox and reward modules import, for TRL to run the same episodes.
_SANDBOX = (
    "annotated-types",
    "docstring-parser",
    "google-re2",
    "httpx2",
    "jiter",
    "jsonschema",
    "platformdirs",
    "pydantic",
    "scipy",
)

_TRL = Peer("trl", ("trl==1.21.0", "torch==2.13.0", "transformers==5.27.1", "peft==0.22.0", *_SANDBOX), eager=True)

PEERS = {
    "trl": _TRL,
    "trl_compiled": replace(_TRL, eager=False, compiled=True),
    "tunix": Peer(
        "tunix",
        ("google-tunix==0.1.8", "jax==0.11.0", "flax==0.12.8"),
        eager=False,
        python="python3.12",
        lora=False,
        # Without both, rematerialisation saves almost no memory on a CPU.
        xla_flags="--xla_disable_hlo_passes=cse_barrier_expander "
        "--xla_cpu_enable_concurrency_optimized_scheduler=false",
    ),
}
