"""JAX settings that are applied on first use, so that users need no environment variables for speed."""

import ctypes
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import jax

from toolrla_jax.support.allocator import GLIBC
from toolrla_jax.support.compilation_cache import remove_truncated
from toolrla_jax.support.paths import cache_root

# XLA would spend minutes autotuning kernels for each new shape. cuBLAS's own choice is about as fast.
_GPU_FLAGS = ("--xla_gpu_enable_triton_gemm=false", "--xla_gpu_autotune_level=0")

_CPU_FLAG = "--xla_cpu_prefer_vector_width=512"  # By default XLA uses half of an AVX-512 register.
_CPU_INFO = Path("/proc/cpuinfo")


@cache
def prepare() -> None:
    """Set XLA's flags, and keep compiled programs on disk unless the user has set a folder for them."""
    add_xla_flags(_CPU_FLAG)
    if find_spec("jax_plugins"):
        add_xla_flags(*_GPU_FLAGS)
    if not jax.config.values["jax_compilation_cache_dir"]:
        remove_truncated(folder := cache_root() / "compiled")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def add_xla_flags(*flags: str) -> None:
    """Add the flags that the user has not set. XLA reads them at JAX's first computation."""
    given = os.environ.get("XLA_FLAGS", "")
    added = [flag for flag in flags if flag.partition("=")[0] not in given]
    os.environ["XLA_FLAGS"] = " ".join([*added, given]).strip()


def release_free_memory() -> None:
    """Return free heap pages to the kernel. Call it before allocating arrays too large for the heap's free blocks."""
    if GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@cache
def cpu_has_bfloat16() -> bool:
    """Whether this is an x86 CPU that multiplies bfloat16 natively. Unlike a timing, the answer never varies."""
    return _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text(encoding="utf-8")
