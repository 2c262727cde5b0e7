"""A pytest plugin for CUDA projects. Switch it on with: pytest_plugins = ["doit_cuda.testing"]"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from ._build.environment import VARIABLES
from ._core import cuda_driver
from ._project.settings import PREFIX
from ._tasks import session

_LIBRARY_PATHS = (
    *("DOIT_CUDA_CUDA", "DOIT_CUDA_PACKAGE_DIR", "CUDACXX", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"),
    *("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
    *("CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "BOOST_ROOT", "CC", "CXX", "CUDAHOSTCXX"),
)
_BUILD_FLAGS = (
    *("CMAKE_BUILD_TYPE", "CMAKE_TOOLCHAIN_FILE", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH"),
    *("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "CUFLAGS", "LDFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"),
)
_DEVICE_FROM_ENVIRONMENT = pytest.StashKey[str | None]()


def pytest_addoption(parser: pytest.Parser) -> None:
    with suppress(ValueError):  # the suite has a --device of its own, which serves as well
        parser.addoption("--device", choices=("cpu", "cuda"), help="where tests run (default: cuda if there is a GPU)")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU; skipped with a reason without one")
    config.addinivalue_line("markers", "interpreter: also holds on the CPU path, so it runs with either --device")


@cache
def _why_no_gpu() -> str:
    return cuda_driver.ask().problem


def _choose_device(config: pytest.Config) -> str:
    chosen = config.getoption("--device", None) or config.stash.get(_DEVICE_FROM_ENVIRONMENT, None)
    return str(chosen or ("cpu" if _why_no_gpu() else "cuda"))


def pytest_sessionstart(session: pytest.Session) -> None:
    # The variable is read now, because fresh_knobs removes it.
    session.config.stash[_DEVICE_FROM_ENVIRONMENT] = os.environ.get(f"{PREFIX}DEVICE")


def pytest_runtest_setup(item: pytest.Item) -> None:
    is_marked_gpu = item.get_closest_marker("gpu") is not None
    if not (is_marked_gpu or "device" in getattr(item, "fixturenames", ())):
        return
    if _choose_device(item.config) == "cpu":
        if is_marked_gpu and not item.get_closest_marker("interpreter"):
            pytest.skip(f"needs a GPU: {_why_no_gpu() or 'this run has --device cpu'}")
    elif _why_no_gpu():
        pytest.skip(f"needs a GPU: {_why_no_gpu()}")


@pytest.fixture
def device(request: pytest.FixtureRequest) -> str:
    """Gives "cuda" or "cpu", as --device says."""
    return _choose_device(request.config)


@pytest.fixture
def fresh_cache(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Moves into an empty folder, where .work/ will be made, and empties the toolkit, build and compiler caches."""
    top = tmp_path_factory.mktemp("fresh")
    for name, variable in (("cache", "XDG_CACHE_HOME"), ("ccache", "CCACHE_DIR")):
        (top / name).mkdir()
        monkeypatch.setenv(variable, str(top / name))
    for setting in ("CACHE_DIR", "BUILD_CACHE"):
        monkeypatch.delenv(PREFIX + setting, raising=False)
    (top / "project").mkdir()
    monkeypatch.chdir(top / "project")
    monkeypatch.setattr(session, "process", session.ProcessState())
    return top / "project"


def _is_knob(name: str) -> bool:
    """Tells whether a build reads this environment variable."""
    return name.startswith(PREFIX) or name in (*_LIBRARY_PATHS, *VARIABLES, *_BUILD_FLAGS, "MAX_JOBS")


def _remove_knobs(monkeypatch: pytest.MonkeyPatch, keep: tuple[str, ...]) -> Iterator[None]:
    before = {name: value for name, value in os.environ.items() if _is_knob(name)}
    for name in before.keys() - keep:
        monkeypatch.delenv(name)
    monkeypatch.setattr(session, "process", session.ProcessState())
    yield
    # monkeypatch undoes only its own changes; the test may have written to os.environ itself.
    for name in filter(_is_knob, list(os.environ)):
        del os.environ[name]
    os.environ.update(before)


@pytest.fixture
def fresh_knobs(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Gives the default settings: every variable that changes a setting or a build is removed, and restored later."""
    yield from _remove_knobs(monkeypatch, keep=())


@pytest.fixture
def fresh_knobs_except_libraries(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Does what fresh_knobs does, but keeps the paths of the toolkit, the compilers and the libraries."""
    yield from _remove_knobs(monkeypatch, keep=_LIBRARY_PATHS)
