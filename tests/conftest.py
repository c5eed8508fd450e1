import os
from pathlib import Path

# Workers and their subprocesses share the cores. Tests of threading ask for more threads themselves.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
import torch
from hypothesis import settings
from support import make_recordings, seeded_openl3, seeded_soundnet, train

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="torch finds no GPU"))


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["SCENEVIEWS_CACHE"] = str(folder := tmp_path_factory.mktemp("cache"))
    return folder


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def reference():
    if not (folder := os.environ.get("SCENEVIEWS_REFERENCE")):
        pytest.skip("SCENEVIEWS_REFERENCE does not name the folder of real data and reference outputs")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    return make_recordings(tmp_path_factory.mktemp("recordings"))


@pytest.fixture(scope="session")
def run(manifest, tmp_path_factory):
    """A finished foreground/background run. Copy it before changing it."""
    return train(manifest, folder=tmp_path_factory.mktemp("run")).folder


@pytest.fixture(scope="session")
def openl3_weights(tmp_path_factory):
    return seeded_openl3(tmp_path_factory.mktemp("weights") / "openl3.h5.gz")


@pytest.fixture(scope="session")
def soundnet_weights(tmp_path_factory):
    return seeded_soundnet(tmp_path_factory.mktemp("weights") / "sound8.npy")
