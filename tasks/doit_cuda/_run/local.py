"""Runs a benchmark on this machine."""

import fcntl
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from .._core import console, cuda_driver, fs, process
from .._core.credentials import redact
from .._core.errors import UNHEALTHY, UNKNOWN, Error, UsageError, from_os_error
from .._core.locks import Lock
from .._devices import nvml
from .._devices.monitor import Monitor
from .._evidence.runs import Runs
from .._judge.coverage import gpus_in_use
from .._model.finding import Finding
from .._model.machine import Machine
from .._model.record import Record
from .._project.benchmark import Benchmark
from .._project.project import Project
from .._report import publish, terminal
from .._report.exporter import Exporter
from . import program, recorder
from .attempt import NO_OUTPUT, OUTPUT_LIMIT, Attempt
from .flow import Flow, remark_on_left_out, run_all
from .passes import Passes, Where
from .suite import Suite

_PATIENCE = 3600  # seconds to wait for someone else's measurement
_USERS_NOT_KNOWN = Finding(
    "unknown",
    [],
    "Nothing was measured, as the driver does not say which processes use the GPUs. Check `nvidia-smi`.",
    "not measured",
)


class Built(NamedTuple):
    """The finished build of a benchmark's recipe."""

    folder: Path
    #: Of all that it made, and of the builds that it needs.
    digests: list[str]


def measure(suite: Suite, programs: Mapping[Benchmark, Built | None], left_out: Sequence[str], *, force: bool) -> int:
    """Runs each benchmark, and returns the exit code. `left_out` says in sentences what is not checked."""
    project = suite.project
    runs = Runs(project)
    remarks = remark_on_left_out(left_out, is_strict=project.settings.strict)
    try:
        with nullcontext() if all(each.only_asks for each in programs) else _take_turn(project):
            flows = {}
            for number, (benchmark, built) in enumerate(programs.items(), 1):
                transport, is_last = _ThisMachine(project, benchmark, built), number == len(programs)
                flows[benchmark] = Flow(runs, benchmark, transport, remarks if is_last else ())
            code = _publish(suite, runs, run_all(list(flows.values()), force=force), is_one_check=len(flows) > 1)
    except UsageError:
        raise
    except (Error, OSError) as error:
        return give_up(suite, list(programs), error if isinstance(error, Error) else from_os_error(error))
    code = runs.close(code)
    for benchmark, flow in flows.items():
        if code == UNKNOWN and benchmark.needs_idle_gpus and benchmark.recipe:
            measured_nothing = not flow.recorder.latest_record(os.uname().nodename).measurements
            if measured_nothing and (problem := cuda_driver.ask().problem):
                raise no_gpu(problem)
    return code


def give_up(suite: Suite, benchmarks: Sequence[Benchmark], error: Error) -> int:
    """Raises the error, unless the node is known to be unhealthy, which matters more."""
    if could_not_run(suite, benchmarks, error.args[0]) != UNHEALTHY:
        raise error
    console.warn(f"error: {error}")
    return UNHEALTHY


def no_gpu(problem: str) -> Error:
    return Error(
        f"no GPU can be measured: {problem}.",
        "Run this on a GPU machine. Without one, `doit probe device=cpu` measures host memory.",
    )


def could_not_run(suite: Suite, benchmarks: Sequence[Benchmark], reason: str) -> int:
    """Returns the exit code. What cannot be saved goes unsaid, as the error that led here matters more."""
    project, node = suite.project, os.uname().nodename
    runs = Runs(project)
    machine = Machine(has_no_gpu=bool(project.settings.gpus) and nvml.inventory(os.environ).has_no_gpu)
    records = []
    for benchmark in benchmarks:
        Passes(project, benchmark, Where.HERE).distrust(runs.ledger.nodes.names_of(node))
        records.append(recorder.could_not_run(runs, benchmark, node, reason, machine))
        with runs.tolerating_errors():
            _append_to_log(project, f"{benchmark.title} could not run: {reason}")
    is_unhealthy = any(record.verdict == "fail" for record in records)
    code = _publish(suite, runs, records, is_one_check=len(records) > 1, silent=not is_unhealthy)
    runs.index.close()
    return code


def _publish(suite: Suite, runs: Runs, records: Iterable[Record], *, is_one_check: bool, silent: bool = False) -> int:
    """Shows and exports the records, and returns the exit code."""
    exporter = Exporter(runs, suite.own_names)
    with exporter.writing_faults_if_interrupted():
        summary = publish.show(runs, exporter.collect(records), silent=silent, is_one_check=is_one_check)
    with runs.tolerating_errors():
        exporter.write_live()
    return publish.exit_code(summary.verdict)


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
        return [files, made, gpus, visible]

    def for_check(self, benchmark: Benchmark) -> "_ThisMachine":
        return _ThisMachine(self._project, benchmark, None)

    def run_on(self, nodes: Sequence[str], options: Sequence[str], done: Callable[[str, Attempt], None]) -> None:
        benchmark, started = self._benchmark, time.time()
        timeout = benchmark.seconds(self._project.settings.timeout, len(self._inventory.devices) or 8)
        monitor = Monitor(self._inventory, once=benchmark.only_asks, burn=benchmark.burns)
        is_refused = benchmark.needs_idle_gpus and (monitor.busy or monitor.is_blind)
        try:
            result = NO_OUTPUT if is_refused or benchmark.only_asks else self._start(options, timeout)
        finally:
            machine = monitor.finish()
        obstacles = (gpus_in_use(machine.gpus) or [_USERS_NOT_KNOWN]) if is_refused else ()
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
