"""Runs commands with observer.c in them."""

from __future__ import annotations

import os
import re
import shutil
import threading
from array import array
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from .._core import fs
from .._core.errors import Error
from .._core.log import Log
from .._core.process import Command, Result, capture
from .._project.project import Project
from .._toolchain import compiler, supplied
from . import events

_SOURCE = Path(__file__).with_name("observer.c")
_FLAGS = ("-x", "c", "-std=gnu11", "-O1", "-shared", "-fPIC", "-w", "-fno-builtin", "-fno-delete-null-pointer-checks")
_compiling = threading.Lock()


def library(project: Project) -> Path | None:
    """It is compiled once for each system. None if that fails; builds then run unobserved."""
    system = [os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION") or "", *_FLAGS]
    path = project.writable_cache("observer") / f"{fs.digest(_SOURCE.read_bytes() + repr(system).encode())}.so"
    with _compiling:
        checksum = path.with_suffix(".json")
        if fs.load(checksum) != project.cache.digest(str(path)):
            # The machine's own, as CXX may compile for another.
            program = shutil.which("cc") or compiler.usual() or supplied.any_compiler(project)
            with suppress(FileNotFoundError), fs.replacing(path) as scratch:
                capture([program, *_FLAGS, _SOURCE, "-o", scratch, "-ldl"], timeout=120)
            if not path.exists():
                return None
            fs.save(checksum, project.cache.digest(str(path)))
    return path


def compile_early(project: Project) -> threading.Thread:
    """Whatever goes wrong here shows again when the library is needed."""

    def work() -> None:
        with suppress(Error, OSError, KeyboardInterrupt):
            if shutil.which("cc"):
                library(project)

    (thread := threading.Thread(target=work)).start()
    return thread


class Observer:
    """One log of events, for any number of commands. A log that a kill left behind tells what may be half written."""

    def __init__(self, project: Project, path: Path, log: Log) -> None:
        self.path = path
        self._log = log
        self._library = library(project)
        self._unchanged = path.with_name(f"{path.name}.unchanged")
        self._unchanged.unlink(missing_ok=True)
        self._count = 0
        path.write_bytes(b"")

    def make_look_old(self, files: Iterable[os.stat_result]) -> None:
        """Build tools go by times; they are to leave these alone."""
        pairs = sorted({(status.st_ino, status.st_dev) for status in files})
        fs.write(self._unchanged, array("Q", [number for pair in pairs for number in pair]).tobytes())

    def run(self, job: str, command: Command, cwd: Path, env: Mapping[str, str]) -> Result:
        """`job` is the key of the command's own job."""
        self._count += 1
        with open(self.path, "ab") as file:
            file.write(events.starting(token := f"root{self._count}", [job, *map(str, command)], cwd))
        if not self._library:
            return self._log.attempt(command, cwd=cwd, env=env)
        with open(self._library, "rb") as opened:
            name = str(self._library)
            if re.search(r"[\s:$]", name):  # which LD_PRELOAD cannot hold
                name = f"/proc/{os.getpid()}/fd/{opened.fileno()}"
            ours = {
                "LD_PRELOAD": ":".join(filter(None, [env.get("LD_PRELOAD"), name])),
                "_DOIT_CUDA_OBSERVER": f"{token}:{name}:{self.path}",
            }
            return self._log.attempt(command, cwd=cwd, env={**env, **ours})

    def close(self) -> None:
        self._unchanged.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
