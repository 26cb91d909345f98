import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ARCHIVES = sorted(Path(os.environ.get("HFTOK_TEST_DATA", "")).resolve().glob("released/*.tar.xz"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--engine", choices=["kernels", "stand-in"], default="kernels")


def pytest_configure(config):
    """Left to choose, a tokenizer might answer with the stock backend, and be compared with itself."""
    os.environ["HFTOK_ENGINE"] = config.getoption("engine")


def pytest_runtest_setup(item):
    if item.get_closest_marker("kernels_only") and item.config.getoption("engine") != "kernels":
        pytest.skip("only the kernels can do this")


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora and vocabularies, which are not part of the project."""
    folder = os.environ.get("HFTOK_TEST_DATA")
    if not folder:
        pytest.skip("set HFTOK_TEST_DATA to the folder of test corpora")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="needs torch, which the test extra has on Python 3.11 only")


@pytest.fixture(scope="module", params=ARCHIVES or [None], ids=lambda archive: archive and archive.name)
def release(request, data, tmp_path_factory):
    """The files that one release wrote, unpacked."""
    assert request.param, f"{data} has no released/*.tar.xz"
    unpacked = tmp_path_factory.mktemp("released")
    with tarfile.open(request.param) as archive:
        archive.extractall(unpacked, filter="data")
    (folder,) = unpacked.iterdir()
    return folder
