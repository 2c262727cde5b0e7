"""The benchmarks that come with doit-cuda."""

import os
import shutil
from dataclasses import replace
from functools import partial

from .._model import catalogue
from .._model.catalogue import HEALTH, NETWORK, PROBE, Link
from .._project.benchmark import BUILD, Benchmark
from .._project.settings import DEFAULT_TESTS, Settings

_SETTINGS = (*Benchmark.settings, "tests", "device", "binary", "source", "rev")


def _nvbandwidth_seconds(tests: tuple[str, ...], gpus: int) -> float:
    """Far above a healthy run: the slowest peer test takes about ten seconds a pair over PCIe."""
    single = sum(catalogue.lookup(test).link in (Link.HOST, Link.LOCAL) for test in tests)
    by_gpu, by_pair = (single, len(tests) - single) if tests else (20, 20)
    return 60 + 15 * (by_gpu * gpus + by_pair * gpus * gpus)


def _own_binary(binary: str) -> str:
    """A file of the project's comes before one on PATH."""
    on_path = "/" not in binary and not os.path.exists(binary) and shutil.which(binary)
    return os.path.abspath(on_path or binary)


def nvbandwidth(settings: Settings) -> Benchmark:
    tests = () if settings.tests == ("all",) else settings.tests
    program = _own_binary(settings.binary) if settings.binary else f"{BUILD}/nvbandwidth"
    return Benchmark(
        "nvbandwidth",
        command=[program, "-t", *tests] if tests else [program],
        recipe=None if settings.binary else "nvbandwidth",
        tests=tests,
        settings=_SETTINGS,
        time_allowed=partial(_nvbandwidth_seconds, tests),
        needs_idle_gpus=True,
        sets_affinity=True,
        program="nvbandwidth",
        bundle_flag="--all",
        latest_prefix="NVBandwidth",
    )


def probe(settings: Settings) -> Benchmark:
    tests = () if settings.tests is DEFAULT_TESTS else settings.tests  # it has a quick set of its own
    burn = settings.burn if settings.device == "cuda" else 0
    program = _own_binary(settings.probe_binary) if settings.probe_binary else f"{BUILD}/bin/{PROBE}"
    options = ["--burn", f"{burn:g}"] if burn else []
    on_gpus = Benchmark(
        "probe",
        command=[program, *options, *tests],
        recipe=None if settings.probe_binary else "extension",
        timeout=120 + burn,
        tests=[test for test in tests if test != "all"],
        settings=(*_SETTINGS, "burn") if burn else _SETTINGS,
        burns=bool(burn),
        needs_idle_gpus=True,
        quick=True,
        program=PROBE,
        bundle_flag="--probe",
        latest_prefix="",
    )
    if settings.device == "cuda":
        return on_gpus
    return replace(on_gpus, command=[program, "--cpu"], tests=(), uses_gpus=False, needs_idle_gpus=False)


def network(settings: Settings, default_interface: str | None = None) -> Benchmark:
    on_gpus = settings.device == "cuda"
    seconds = 60 if on_gpus else 30
    options = ["--seconds", f"{settings.timeout or seconds:g}"] if on_gpus else ["--cpu"]
    if interface := settings.interface or default_interface:
        options += ["--interface", interface]
    return Benchmark(
        "network",
        command=[f"{BUILD}/bin/{NETWORK}", *options],
        recipe="extension",
        timeout=seconds,
        settings=("device", "interface", "timeout", "floors"),
        uses_gpus=on_gpus,
        needs_idle_gpus=on_gpus,
        program=NETWORK,
        bundle_flag="--network",
        latest_prefix="",
    )


def health(name: str) -> Benchmark:
    return Benchmark(
        name,
        timeout=60,
        settings=(),
        quick=True,
        program=HEALTH,
        bundle_flag="--health",
        latest_prefix="",
    )
