"""Compiles observer.c, and runs commands with that library preloaded."""

import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .._core import fs
from .._core.process import capture
from .._project.project import Project
from .._store.keys import digest_of
from .._toolchain import compiler, supplied_compiler
from .job_server import JobServer

_SOURCE = Path(__file__).with_name("observer.c")
_FLAGS = ("-x", "c", "-std=gnu11", "-O2", "-shared", "-fPIC", "-w", "-fno-builtin", "-fno-delete-null-pointer-checks")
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


@contextmanager
def preloading(
    library: Path, token: str, server: JobServer, log: Path, env: Mapping[str, str]
) -> Iterator[dict[str, str]]:
    """Yields the variables that put the library into a command."""
    with open(library, "rb") as opened:
        path = str(library)
        if re.search(r"[\s:$]", path):  # LD_PRELOAD cannot hold these characters
            path = f"/proc/{os.getpid()}/fd/{opened.fileno()}"
        yield {
            "LD_PRELOAD": ":".join(filter(None, [env.get("LD_PRELOAD"), path])),
            "_DOIT_CUDA_OBSERVER": f"{token}:{server.address}:{path}:{server.start}:{log}",
        }
