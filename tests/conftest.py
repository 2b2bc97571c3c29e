import importlib
import importlib.util
import os
from pathlib import Path

import pytest
import torch
from samples import ENCODERS, shapes, write_folder

import partwhole as pw
from partwhole.ops import backends
from partwhole.training.encoders import OFFERS

# `make sanitize` points this at its own build, whose every width runs on any machine.
SANITIZED = os.environ.get("PARTWHOLE_TEST_KERNELS")

# Triton decides when it is first imported.
os.environ.setdefault("TRITON_INTERPRET", str(int(not torch.cuda.is_available())))


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Every test is seeded, and runs in an empty folder with an empty data cache."""
    torch.manual_seed(0)
    monkeypatch.setenv("PARTWHOLE_DATA", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def small_encoders(monkeypatch):
    """No default fetches anything: photographs get a very small DINOv2, and texts ./bert."""
    for kind, name in ("images", str(ENCODERS / "dinov2")), ("texts", "./bert"):
        monkeypatch.setitem(OFFERS, kind, OFFERS[kind]._replace(name=name))


@pytest.fixture(
    scope="session", params=backends.LEVELS if SANITIZED else backends.runnable_levels()
)
def kernel_module(request):
    name = f"_kernels_{request.param}"
    if not SANITIZED:
        return importlib.import_module(f"partwhole.{name}")
    (path,) = (request.config.rootpath / SANITIZED).glob(f"{name}.*")
    spec = importlib.util.spec_from_file_location(name, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def each_level(kernel_module, monkeypatch):
    """Repeats a test on each build of the kernels that this machine can run."""
    monkeypatch.setattr(backends, "_kernels", kernel_module)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def pictures(tmp_path_factory) -> Path:
    return write_folder(tmp_path_factory.mktemp("pictures"), *shapes(90))


@pytest.fixture(scope="session")
def trained(pictures, tmp_path_factory):
    """A capsnet that has learned `pictures`. Tests must not change it."""
    return pw.train("capsnet", pictures, steps=50, out=tmp_path_factory.mktemp("run"), quiet=True)
