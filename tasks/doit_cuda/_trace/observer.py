"""Compiles observer.c, and runs commands with that library preloaded."""

import os
import re
import shutil
import threading
from array import array
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from .._core import fs
from .._core.log import Log
from .._core.process import Command, Result, capture
from .._project.project import Project
from .._store.keys import digest_of
from .._toolchain import compiler, supplied_compiler
from . import events

_SOURCE = Path(__file__).with_name("observer.c")
_FLAGS = ("-x", "c", "-std=gnu11", "-O1", "-shared", "-fPIC", "-w", "-fno-builtin", "-fno-delete-null-pointer-checks")
_compiling = threading.Lock()


def compile_library(project: Project) -> Path | None:
    """The library is compiled once for each system. Returns None if that fails; builds then run unobserved."""
    key = [_SOURCE.read_text(), _FLAGS, os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")]
    library = project.writable_cache("observer") / f"{digest_of(key)}.so"
    checksum_file = library.with_suffix(".json")
    with _compiling:
        if fs.load(checksum_file) != project.cache.digest(str(library)):
            # The machine's own compiler comes first, as CXX may compile for another machine.
            program = shutil.which("cc") or compiler.find_usual() or supplied_compiler.find_any_compiler(project)
            with suppress(FileNotFoundError), fs.replacing(library) as scratch:
                capture([program, *_FLAGS, _SOURCE, "-o", scratch, "-ldl"], timeout=120)
            if not library.exists():
                return None
            fs.save(checksum_file, project.cache.digest(str(library)))
    return library


class Observer:
    """Writes one file of events for any number of commands. After a kill, that file tells what may be half written."""

    def __init__(self, project: Project, events_file: Path, log: Log) -> None:
        self._project, self.events_file, self._log = project, events_file, log
        self._unchanged_file = events_file.with_name(f"{events_file.name}.unchanged")

    def start(self, unchanged: Iterable[os.stat_result]) -> None:
        """make and Ninja go by times, so the library shows them the `unchanged` files as old."""
        self._library = compile_library(self._project)
        identities = sorted({(status.st_ino, status.st_dev) for status in unchanged})
        fs.write(self._unchanged_file, array("Q", [number for pair in identities for number in pair]).tobytes())
        self.events_file.write_bytes(b"")

    def run(self, job_id: str, command: Command, cwd: Path, env: Mapping[str, str]) -> Result:
        token = os.urandom(6).hex()
        with open(self.events_file, "ab") as file:
            file.write(events.format_start(token, job_id, list(map(str, command)), cwd))
        if not self._library:
            return self._log.attempt(command, cwd=cwd, env=env)
        with open(self._library, "rb") as opened:
            library = str(self._library)
            if re.search(r"[\s:$]", library):  # LD_PRELOAD cannot hold these characters
                library = f"/proc/{os.getpid()}/fd/{opened.fileno()}"
            preloading = {
                "LD_PRELOAD": ":".join(filter(None, [env.get("LD_PRELOAD"), library])),
                "_DOIT_CUDA_OBSERVER": f"{token}:{library}:{self.events_file}",
            }
            return self._log.attempt(command, cwd=cwd, env={**env, **preloading})

    def remove_files(self) -> None:
        self._unchanged_file.unlink(missing_ok=True)
        self.events_file.unlink(missing_ok=True)
