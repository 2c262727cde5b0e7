"""Starts a benchmark under the machine's measurement lock.

It imports little, so that the probe can be making its CUDA context while the judge is still loading.
"""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from pathlib import Path

from .. import _lock, _process
from .._errors import Error
from .._machine import driver
from .._project import Project
from .._settings import DEFAULT_TESTS, Settings

OUTPUT_LIMIT = 8 << 20
_PATIENCE = 3600  # seconds to wait for someone else's measurement


def requested(settings: Settings, *, probe: bool) -> list[str]:
    """The tests to name on the command line; none stands for the benchmark's own choice."""
    if probe:
        return [] if settings.tests is DEFAULT_TESTS or settings.device == "cpu" else list(settings.tests)
    return [] if settings.tests == ("all",) else list(settings.tests)


def arguments(settings: Settings, *, probe: bool) -> list[str]:
    tests = requested(settings, probe=probe)
    if probe:
        return ["--cpu"] if settings.device == "cpu" else tests
    return ["-t", *tests] if tests else []


def time_allowed(settings: Settings, gpus: int) -> float:
    """Far above a healthy run: the slowest peer test takes about ten seconds a pair over PCIe."""
    tests = ["device_to_device"] * 20 + ["host"] * 20 if settings.tests == ("all",) else settings.tests
    work = sum(gpus if "host" in test or "local" in test else gpus * gpus for test in tests)
    return settings.timeout or 60 + 15 * work


class Runner:
    """A context manager, which holds the lock."""

    def __init__(self, project: Project, program: Path, *, probe: bool) -> None:
        if not (program.is_file() and os.access(program, os.X_OK)):
            problem = "is not executable" if program.is_file() else "is not a file"
            raise Error(
                f"{project.shown(program)} {problem}.", "Name an nvbandwidth program with binary=, or leave it out."
            )
        self.project = project
        self.program = program
        self.probe = probe
        self.name = "doit-cuda-probe" if probe else "nvbandwidth"
        gpus = sum(name.removeprefix("nvidia").isdigit() for name in os.listdir("/dev"))
        self.timeout = (project.settings.timeout or 120) if probe else time_allowed(project.settings, gpus or 8)
        self._early: threading.Thread | None = None
        self._early_result: _process.Result | None = None

    def __enter__(self) -> Runner:
        path = self.project.root / self.project.settings.lock_file
        self._lock = _lock.Lock(path, "another measurement on this machine", machine_wide=True, patience=_PATIENCE)
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def start_early(self) -> None:
        """Start the first run now; `run` collects it."""

        def run() -> None:
            with suppress(KeyboardInterrupt, OSError, RuntimeError):  # `run` meets the same, and reports it
                self._early_result = self._capture()

        self._early = threading.Thread(target=run, daemon=True)
        self._early.start()

    def run(self, *options: str) -> _process.Result:
        if self._early:
            self._early.join()
        result, self._early, self._early_result = self._early_result, None, None
        return result or self._capture(*options)

    def _capture(self, *options: str) -> _process.Result:
        return _process.capture(
            [self.program, *options, *arguments(self.project.settings, probe=self.probe)],
            env=driver.run_environment(),
            timeout=self.timeout,
            limit=OUTPUT_LIMIT,
            label=self.name,
        )
