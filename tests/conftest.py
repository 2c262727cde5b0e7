import fcntl
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

import cluster
import gpus
import nodes
from projects import REPOSITORY, Project, has_gpu
from rack import Rack

pytest_plugins = ["doit_cuda.testing", "pytester"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["GIT_ALLOW_PROTOCOL"] = "file"
SET_BY_CUDA_IMAGES = ("CUDAHOSTCXX", "CUDAARCHS", "TORCH_CUDA_ARCH_LIST")


@pytest.hookimpl(trylast=True)
def pytest_sessionstart():
    """The user's own settings must not reach the tests' projects. The plugin has read DOIT_CUDA_DEVICE by now."""
    for name in list(os.environ):
        if name.startswith("DOIT_CUDA_") or name in SET_BY_CUDA_IMAGES:
            del os.environ[name]


def pytest_runtest_setup(item):
    if item.get_closest_marker("downloads") and not os.environ.get("TEST_DOWNLOADS"):
        pytest.skip("downloads packages; set TEST_DOWNLOADS=1")
    if item.get_closest_marker("slow") and not os.environ.get("TEST_SLOW"):
        pytest.skip("takes long; set TEST_SLOW=1")


@contextmanager
def _one_for_all_workers(tmp_path_factory, name):
    top = tmp_path_factory.getbasetemp()
    root = (top.parent if os.environ.get("PYTEST_XDIST_WORKER") else top) / name / "project"
    root.mkdir(parents=True, exist_ok=True)
    with open(root.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        project = Project(root)
        project.env["XDG_CACHE_HOME"] = str(root.with_name("cache"))
        yield project


@pytest.fixture(scope="session")
def used_cache(tmp_path_factory):
    """The cache of a machine that has configured one small project, which spares each test a second or two."""
    with _one_for_all_workers(tmp_path_factory, "used") as first:
        if not first.root.with_name("cache").exists():
            first.with_path().doit("configure")
    return first.root.with_name("cache")


@pytest.fixture
def project(request, used_cache, fresh_knobs_except_libraries, fresh_cache):
    shutil.copytree(used_cache, os.environ["XDG_CACHE_HOME"], dirs_exist_ok=True)
    project = Project(fresh_cache)
    if has_gpu() and not request.node.get_closest_marker("gpu"):
        gpus.hide_the_real_gpus(project)
    return project


@pytest.fixture
def example(project):
    shutil.copytree(
        REPOSITORY / "examples/saxpy", project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".work")
    )
    return project


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A project whose extension is built once, for all workers."""
    with _one_for_all_workers(tmp_path_factory, "built") as shared:
        del shared.env["DOIT_CUDA_TORCH"]
        shared.doit("build:extension")
    return shared


@pytest.fixture(scope="session")
def shared():
    if not (folder := Path(REPOSITORY.parent / "shared")).is_dir():
        pytest.skip("../shared, which holds other people's outputs, is absent")
    return folder


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    if reason := cluster.unavailable():
        pytest.skip(reason)
    top = tmp_path_factory.mktemp("cluster")
    with cluster.running(top) as (enter, env):
        yield top, enter, env


@pytest.fixture(scope="session")
def stand_in_bundle(built, tmp_path_factory):
    """Its nvbandwidth prints what `nodes.install` laid out."""
    with _one_for_all_workers(tmp_path_factory, "built") as same:
        path = same.root.with_name("stand-in.tar.gz")
        if not path.exists():
            built.write({"stand-in": nodes.BENCHMARK})
            shutil.copy(built.root / built.doit("bundle", "binary=stand-in").stdout.splitlines()[-1], path)
    return str(path)


@pytest.fixture
def rack(project, tmp_path):
    return Rack(project, tmp_path / "rack")
