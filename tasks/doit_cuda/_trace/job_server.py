"""Answers the observer in each program that a driver starts: has the job replayed, or follows it to its end.

A driver is make, Ninja, a Python backend, or the shell through which we start a command.
"""

import os
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from .._core.cache import is_aged
from .._store.keys import digest_of
from .events import MAKE, NINJA, Process
from .job_cache import JobCache
from .jobs import Job
from .running_build import RunningBuild

#: A command that is known by this word alone is never replayed, and each program that it starts is a job.
PYTHON_BACKEND = "a Python backend"
_RUN, _BE_A_DRIVER, _REPLAYED, _FAILED, _LOOKS_OLD = b"-", b"D", b"R", b"F", b"O"
_IS_JOB, _ABOUT_TO_CHANGE, _ASKS_TIME = "J", "/", "?"
_SECONDS_TO_START_A_JOB = 0.05
_CREDENTIALS = struct.Struct("3i")  # pid, uid, gid


class _Started(NamedTuple):
    job: Job
    #: "" for a job that is never replayed.
    key: str
    env: dict[str, str]


class JobServer:
    def __init__(
        self,
        build: RunningBuild,
        cache: JobCache | None,
        before_change: Callable[[str], None],
        before_git: Callable[[Process], None],
        announce_jobs: Callable[[int], None],
        is_product: Callable[[str, Job], bool] | None,
    ) -> None:
        """`before_change` gets the path of each file that is older than the build, and is about to be changed.

        `before_git` gets each git that may be about to clone, which waits meanwhile.
        `announce_jobs` gets the number of jobs at work, when that has changed.
        `is_product` gets each file that make looks at and that is older than the build. make sees a product as old.
        """
        self._announce_jobs, self._announced = announce_jobs, 0
        self.is_product = is_product
        self._before_change, self._before_git, self.start = before_change, before_git, build.start
        self._build, self._trace, self._cache = build, build.trace, cache
        self.address = f"doit-cuda-{os.urandom(8).hex()}"
        #: The running jobs, by their driver and their pid.
        self._started: dict[tuple[Process, str], _Started] = {}
        #: For each job, the streams that lead to our log or from nowhere, and so carry no data.
        self._plain_streams: dict[Job, set[str]] = {}
        self._command: list[str] = []
        self._error: Exception | None = None
        #: For each job that has failed, the folders in which its programs ran.
        self.folders_of_failures: list[set[str]] = []
        #: For each replayed job, the job that started it.
        self.replayed_within: list[Job] = []
        self.jobs_run: list[Job] = []

    @contextmanager
    def serving(self, command: list[str]) -> Iterator[None]:
        """Serves one command of ours. Call `end_command` afterwards."""
        self._command = command
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"\0{self.address}")
            listener.listen(socket.SOMAXCONN)
            thread = threading.Thread(target=self._serve, args=[listener], daemon=True)
            thread.start()
            try:
                yield
            finally:
                listener.shutdown(socket.SHUT_RDWR)
                thread.join()
        if self._error:
            raise self._error

    def _serve(self, listener: socket.socket) -> None:
        while True:
            if not select.select([listener], [], [], _SECONDS_TO_START_A_JOB)[0]:
                self._use_pause()
                continue
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection, suppress(ConnectionError):
                credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
                pid, uid, _ = _CREDENTIALS.unpack(credentials)
                if uid == os.geteuid():
                    connection.send(self._answer(os.fsdecode(connection.recv(8192)), pid), socket.MSG_NOSIGNAL)
            self._count_jobs(may_fall=False)

    def _use_pause(self) -> None:
        """What is read from the log now does not hold up the end of a job."""
        try:
            self._trace.catch_up()
            self._count_jobs(may_fall=True)
        except Exception as error:
            self._error = self._error or error

    def _count_jobs(self, *, may_fall: bool) -> None:
        """A job that waits for jobs below it does not count. The CPU of one that has ended is kept for the next."""
        running = {started.job for started in self._started.values() if started.job.is_running}
        count = len(running - {job.parent for job in running})
        if count > self._announced or (may_fall and count < self._announced):
            self._announced = count
            self._announce_jobs(count)

    def _answer(self, message: str, pid: int) -> bytes:
        """A message is a path, a new process's token, or a driver's token with the pid and the status of a child.

        After a question mark comes the token of a make, and the path of a file whose time that make asks for.
        """
        try:
            if message.startswith(_ABOUT_TO_CHANGE):
                self._before_change(message)
                return _RUN
            self._trace.catch_up()
            if message.startswith(_ASKS_TIME):
                token, _, path = message.removeprefix(_ASKS_TIME).partition(" ")
                return _LOOKS_OLD if self._must_look_old(token, self._trace.events.normalize(path)) else _RUN
            words = message.split()
            process = self._trace.processes.get(words[0]) if words else None
            if process and len(words) == 3:
                self._end((process, words[1]), succeeded=words[2] == "0")
            elif process and not self._error:
                answer = self._start(process, pid) if words[0].startswith(_IS_JOB) else _RUN
                if answer == _RUN and process.name.rpartition("-")[2] == "ar":
                    self._remove_old_archive(process)
                if answer == _RUN and process.name == "git":
                    self._before_git(process)
                return answer
        except Exception as error:  # the build must not go on with half of a job's outputs
            self._error = self._error or error
        return _FAILED if self._error else _RUN

    def _start(self, process: Process, pid: int) -> bytes:
        driver, outer = process.parent, self._trace.job_of(process)
        assert driver
        is_our_command = driver.parent is None
        plain = self._plain_streams.get(outer, set())
        if is_our_command or (driver.name in NINJA and plain.issuperset(driver.streams[1:])):
            plain = plain | set(process.streams)  # Ninja hands on what a command prints
        # make gives all but one of its commands a broken pipe to read from.
        stdin = driver.streams.stdin if driver.name in MAKE else process.streams.stdin
        # What a driver captures, as make does in $(shell), is a result that we cannot replay.
        has_own_result = not plain.issuperset([stdin, *process.streams[1:]])
        if has_own_result or (driver.pid == process.pid and not is_our_command):
            return _RUN
        try:
            command, variables = (Path(f"/proc/{pid}/{name}").read_bytes() for name in ("cmdline", "environ"))
        except OSError:  # it was killed
            return _RUN
        if driver.name not in (*MAKE, *NINJA) and not is_our_command and _has_more_pipes(pid):
            return _RUN
        is_driver = is_our_command and self._command == [PYTHON_BACKEND]
        env = _parse_environment(variables)
        # A search for a program is observed from the sentinel on. What the build has put before that counts here.
        start_of_path = env.get("PATH", "").partition(self._trace.events.sentinel)[0]
        words = self._command if is_our_command else command
        key = "" if is_driver else digest_of([process.folder, process.program, words, start_of_path])
        if self._cache and key and self._cache.replay(key, env, outer, self._build):
            self._trace.forget(process)
            self.replayed_within.append(outer)
            return _REPLAYED
        job = self._trace.start_job(process)
        self.jobs_run.append(job)
        self._plain_streams[job] = plain | set(process.streams)
        self._started[driver, process.pid] = _Started(job, key, env)
        return _BE_A_DRIVER if is_driver else _RUN

    def _must_look_old(self, token: str, path: str) -> bool:
        """A file whose job was replayed is up to date, though nothing has written it."""
        make = self._trace.processes.get(token)
        if not (make and self.is_product) or path in self._trace.root.changed:
            return False
        return self.is_product(path, self._trace.job_of(make))

    def _remove_old_archive(self, archiver: Process) -> None:
        """`ar` keeps the members that it finds, and an archive from an earlier build may have some that are gone."""
        pairs = pairwise(archiver.arguments[1:])
        operation, name = next((pair for pair in pairs if pair[1].endswith(".a")), ("", ""))
        path = self._trace.events.normalize(os.path.join(archiver.folder, name))
        is_from_earlier = os.path.isfile(path) and path not in self._trace.root.changed
        if {"r", "q"}.intersection(operation) and is_from_earlier and is_aged(os.stat(path).st_mtime_ns):
            os.unlink(path)

    def _end(self, child: tuple[Process, str], *, succeeded: bool) -> None:
        started = self._started.pop(child, None)
        if started and started.job.is_running:
            if not succeeded:
                self.folders_of_failures.append({process.folder for process in started.job.processes})
            self._trace.end_job(started.job)
            if self._cache:
                self._cache.keep(started.key, started.env, started.job, self._build, succeeded=succeeded)

    def end_command(self, *, succeeded: bool) -> None:
        self._trace.catch_up()
        for driver, pid in reversed(list(self._started)):
            self._end((driver, pid), succeeded=succeeded and driver.parent is None)
        self._count_jobs(may_fall=True)


def _has_more_pipes(pid: int) -> bool:
    """A worker of Python's multiprocessing gets its task through one."""
    paths = (path for path in Path(f"/proc/{pid}/fd").glob("*") if int(path.name) > 2)
    return any(path.is_fifo() for path in paths)


def _parse_environment(content: bytes) -> dict[str, str]:
    """Returns the variables as the program sees them, after the observer has taken itself out."""
    _, *entries = os.fsdecode(content).split("\0")  # the first is the observer's option for AddressSanitizer
    env = dict(entry.partition("=")[::2] for entry in entries if entry)
    library = env.pop("_DOIT_CUDA_OBSERVER", "::").split(":")[2]
    preload = env.pop("LD_PRELOAD", "").removesuffix(library).removesuffix(":")
    return env | {"LD_PRELOAD": preload} if preload else env
