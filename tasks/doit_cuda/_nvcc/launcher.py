"""Takes the place of one call of nvcc. It compiles in phases what it understands, and runs nvcc for all else."""

import ctypes
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import NoReturn

from .dependency_file import make_dependency_file
from .dry_run import DryRun, Tool
from .history import Costs
from .launcher_setup import SCRATCH_PREFIX, Setup, find_callers_environment
from .libnvvm import choose_nvcc
from .nvcc_options import Options
from .phase_graph import PhaseGraph
from .phase_keys import VARIABLES
from .phase_queue import Place, Row
from .reports import Report, Timing, hand_in
from .spawn import IGNORED_BY_PYTHON, run_attached
from .store import Store
from .unsupported import Unsupported


def main() -> NoReturn:
    _, setup, nvcc, *arguments = sys.argv
    command = [shutil.which(nvcc) or nvcc, *arguments]
    launcher = Launcher(Setup(*json.loads(setup)), command, find_callers_environment())
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, launcher.die)
    code = launcher.run()
    if code < 0:
        launcher.die(-code, None)
    os._exit(code)


class Launcher:
    def __init__(self, setup: Setup, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._setup, self._command, self._env = setup, command, env
        self._scratch = os.path.abspath(f"{env.get('TMPDIR') or '/tmp'}/{SCRATCH_PREFIX}{os.urandom(6).hex()}")
        self._notes = Store(setup.notes)
        self._cache = Store(setup.cache) if setup.cache else None
        self._timings: list[Timing] = []

    def die(self, number: int, frame: FrameType | None) -> NoReturn:
        shutil.rmtree(self._scratch, ignore_errors=True)
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
        os._exit(128 + number)

    def run(self) -> int:
        source = "a source"
        try:
            options = Options(self._command[1:], self._env)
            nvcc = choose_nvcc(self._command[0], options, f"{self._setup.notes}-toolkits")
            self._command = [nvcc, *self._command[1:]]
            source = options.find_cuda_source()
            if not source:
                self._become_nvcc()
            options.check_support()
            return self._compile_in_phases(options, source)
        except Unsupported as error:
            reason = str(error)
        except Exception as error:  # such as a full disk, which nvcc can explain, if it is hindered at all
            reason = f"the launcher met {error!r}"
        shutil.rmtree(self._scratch, ignore_errors=True)
        return self._run_nvcc_as_it_is(source, reason)

    def _become_nvcc(self) -> NoReturn:
        _resume_observing()
        for number in IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
        os.execve(self._command[0], list(self._command), self._env)

    def _compile_in_phases(self, options: Options, source: str) -> int:
        os.mkdir(self._scratch, 0o700)
        dry_run = DryRun(self._command[0], self._command[1:], {**self._env, "TMPDIR": self._scratch}, self._scratch)
        graph = PhaseGraph(self._setup, dry_run, self._cache, self._notes)
        self._timings = graph.runner.timings
        finished = graph.run()
        dependencies = b""
        if dry_run.dependency_file and graph.texts:
            dependencies = make_dependency_file(options, graph.texts, graph.host.object_file)
        compiled = b"" if finished.code else Path(graph.host.object_in_scratch).read_bytes()
        shutil.rmtree(self._scratch)
        hand_in(Report(source, self._timings), self._setup)

        _resume_observing(VARIABLES)
        _show_programs_to_observer(dry_run, graph.keys.programs)
        if dependencies:
            Path(dry_run.dependency_file).write_bytes(dependencies)
        if compiled:
            _write_object(Path(graph.host.object_file), compiled)
        for stream, content in ((sys.stdout, finished.stdout), (sys.stderr, finished.stderr)):
            if content:
                stream.buffer.write(content)
                stream.flush()
        return finished.code

    def _run_nvcc_as_it_is(self, source: str, reason: str) -> int:
        costs = Costs(self._notes, os.path.abspath(source), "")
        with Place(self._setup.queue, self._setup.cpus, self._setup.memory) as place:
            with suppress(OSError):
                place.wait_for_turn(Row(self._scratch, *costs.expect(Tool.CICC, "nvcc")))
            start = time.time()
            finished = run_attached(self._command, self._env)
        costs.note("nvcc", finished)
        costs.save()
        timings = [*self._timings, Timing("nvcc", start, finished.seconds, finished.memory)]
        hand_in(Report(source, timings, reason), self._setup)
        return finished.code


def _resume_observing(variables: Iterable[str] = ()) -> None:
    """observer.c sees the programs that the launcher starts, but the launcher's own calls only from here on.

    So the caches are no inputs of the build, and the launcher shows what a reused phase would have read.
    """
    process = ctypes.CDLL(None)
    if hasattr(process, "doit_cuda_resume_observing"):
        process.doit_cuda_resume_observing()
        for name in variables:
            process.getenv(name.encode())


def _show_programs_to_observer(dry_run: DryRun, programs: Iterable[str]) -> None:
    """To look at a file makes it an input of the build, and so does to search for a program."""
    for name in list(dry_run.program_names):
        dry_run.find_program(name)
    for program in programs:
        os.stat(program)


def _write_object(path: Path, content: bytes) -> None:
    """The assembler makes a new file, and so changes no other name of the old one."""
    if path.is_file() and not path.is_symlink():
        path.unlink()
    path.write_bytes(content)
