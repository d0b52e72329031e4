import os
from pathlib import Path

import pytest


def pytest_configure(config):
    # Workers and subprocesses share compiled programs, and so do later test runs.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # They may share a GPU too.
    if not any("test_gpu.py" in argument for argument in config.args):
        os.environ.setdefault("JAX_PLATFORMS", "cpu")  # The others expect float32, and a CPU's shapes.
    from toolrla_jax.support.runtime import prepare  # JAX reads the variables above on import.

    prepare()  # Before any test starts XLA, so that this process rounds as its subprocesses do.


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLRLA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("TOOLRLA_DATA"):
        pytest.skip("set TOOLRLA_DATA to a folder with the public data sets")
    return Path(os.environ["TOOLRLA_DATA"])


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests.tiny_model import finance_texts, write_model

    return write_model(tmp_path_factory.mktemp("tiny_model"), finance_texts())
