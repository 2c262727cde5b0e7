"""Runs a benchmark on this machine."""

import fcntl
import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from .._core import cuda_driver, fs, process
from .._core.credentials import redact
from .._core.errors import UNKNOWN, Error, UsageError, from_os_error
from .._core.locks import Lock
from .._devices import nvml, nvml_health
from .._devices.monitor import Monitor
from .._evidence.runs import Runs
from .._judge.coverage import gpus_in_use
from .._model.record import Record
from .._project.benchmark import Benchmark
from .._project.project import Project
from .._report import terminal
from .._report.publish import Publisher
from . import program, recorder
from .attempt import NO_OUTPUT, OUTPUT_LIMIT, Attempt
from .flow import Flow
from .passes import Passes, Where
from .suite import Suite

_PATIENCE = 3600  # seconds to wait for someone else's measurement


class Built(NamedTuple):
    """The finished build of a benchmark's recipe."""

    folder: Path
    #: Of all that it made, and of the builds that it needs.
    digests: list[str]


def measure(suite: Suite, benchmark: Benchmark, built: Built | None, *, force: bool) -> int:
    """Returns the exit code."""
    project = suite.project
    runs = Runs(project)
    publisher = Publisher(runs, suite.own_names)
    try:
        with nullcontext() if benchmark.only_asks else _take_turn(project):
            transport = _ThisMachine(project, benchmark, built)
            flow = Flow(runs, benchmark, transport)
            code = publisher.show(flow.run(force=force))
            with runs.tolerating_errors():
                publisher.export()
    except UsageError:
        raise
    except (Error, OSError) as error:
        reason = error if isinstance(error, Error) else from_os_error(error)
        could_not_run(suite, benchmark, reason.args[0])
        raise
    code = runs.close(code)
    if code == UNKNOWN and benchmark.needs_idle_gpus and benchmark.recipe:
        measured_nothing = not flow.recorder.latest_record(transport.nodes[0]).measurements
        if measured_nothing and (problem := cuda_driver.ask().problem):
            raise no_gpu(problem)
    return code


def no_gpu(problem: str) -> Error:
    return Error(
        f"no GPU can be measured: {problem}.",
        "Run this on a GPU machine. Without one, `doit probe device=cpu` measures host memory.",
    )


def could_not_run(suite: Suite, benchmark: Benchmark, reason: str) -> None:
    """What cannot be saved goes unsaid, as the error that led here matters more."""
    project, node = suite.project, os.uname().nodename
    runs = Runs(project)
    publisher = Publisher(runs, suite.own_names)
    Passes(project, benchmark, Where.HERE).distrust(node)
    publisher.show([recorder.could_not_run(runs, benchmark, node, reason)], silent=True)
    with runs.tolerating_errors():
        _append_to_log(project, f"{benchmark.title} could not run: {reason}")
    with runs.tolerating_errors():
        publisher.export()
    runs.index.close()


def _take_turn(project: Project) -> Lock:
    path = project.root / project.settings.lock_file
    return Lock(path, "another measurement on this machine", machine_wide=True, patience=_PATIENCE)


def _append_to_log(project: Project, message: str) -> None:
    project.outputs.mkdir(parents=True, exist_ok=True)
    with open(project.outputs / "log.txt", "ab") as file:
        with suppress(OSError):  # appending alone is not atomic over NFS
            fcntl.flock(file, fcntl.LOCK_EX)
        entry = f"[{time.strftime('%Y-%m-%d %H:%M:%S')}]\n{redact(message).rstrip()}\n"
        file.write(entry.encode(errors="backslashreplace"))


class _ThisMachine:
    """The transport."""

    where = Where.HERE

    def __init__(self, project: Project, benchmark: Benchmark, built: Built | None) -> None:
        self._project, self._benchmark, self._built = project, benchmark, built
        folder = built.folder if built else None
        self._env = cuda_driver.run_environment() | program.variables(benchmark, folder)
        if not benchmark.only_asks:
            first, *self._arguments = program.words(benchmark, folder)
            self._program = program.locate(project, benchmark, first, self._env)
        self._inventory = nvml.inventory(self._env) if benchmark.uses_gpus else nvml.Inventory()
        self.nodes: Sequence[str] = [os.uname().nodename]

    def conditions(self) -> object:
        if self._benchmark.quick:
            return None
        files = self._project.cache.digests([self._program, *program.named_files(self._project, self._benchmark)])
        made = self._built.digests if self._built else None
        gpus = self._inventory.identity if self._inventory.driver else cuda_driver.ask()
        visible = [self._env.get(name) for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")]
        faults = [nvml_health.faults(device.handle) for device in self._inventory.devices]
        return [files, made, cuda_driver.boot_id(), gpus, visible, faults]

    def run_on(self, nodes: Sequence[str], options: Sequence[str], done: Callable[[str, Attempt], None]) -> None:
        benchmark, started = self._benchmark, time.time()
        timeout = benchmark.seconds(self._project.settings.timeout, len(self._inventory.devices) or 8)
        monitor = Monitor(self._inventory, once=benchmark.only_asks, burn=benchmark.burns)
        is_refused = benchmark.needs_idle_gpus and monitor.busy
        try:
            result = NO_OUTPUT if is_refused or benchmark.only_asks else self._start(options, timeout)
        finally:
            machine = monitor.finish()
        obstacles = gpus_in_use(machine.gpus) if is_refused else ()
        hidden = 0 if benchmark.only_asks else machine.hidden_by(self._env.get("CUDA_VISIBLE_DEVICES"))
        self._latest = Attempt(result, started, timeout, machine, obstacles=obstacles, hidden_gpus=hidden)
        done(nodes[0], self._latest)

    def _start(self, options: Sequence[str], timeout: float) -> process.Result:
        return process.capture(
            [self._program, *options, *self._arguments],
            cwd=self._project.root,
            env=self._env,
            timeout=timeout,
            limit=OUTPUT_LIMIT,
            label=self._benchmark.title,
        )

    def note_record(self, record: Record) -> None:
        """Writes the files at the top of Outputs/, which are about this machine."""
        project, benchmark = self._project, self._benchmark
        prefix = benchmark.name if benchmark.latest_prefix is None else benchmark.latest_prefix
        if prefix and not self._latest.obstacles:
            model = record.gpus[0].name if record.gpus else ""
            name = fs.safe_name(f"{prefix}_{project.settings.machine or model or 'unknown'}")
            fs.write(project.outputs / f"{name}.txt", self._latest.result.stdout)
        _append_to_log(project, f"{benchmark.title} on {record.host}\n{terminal.describe(record)}")
