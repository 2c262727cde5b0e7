"""Compiles observer.c, and runs commands with that library preloaded."""

import os
import re
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from .._core import fs
from .._core.cache import LONG_AGO
from .._core.process import capture
from .._project.project import Project
from .._store.keys import digest_of
from .._toolchain import compiler, supplied_compiler
from .job_server import JobServer

_SOURCE = Path(__file__).with_name("observer.c")
FLAGS = (
    *("-x", "c", "-std=gnu11", "-O2", "-shared", "-fPIC", "-w", "-fno-builtin", "-fno-delete-null-pointer-checks"),
    f"-DLONG_AGO={LONG_AGO // 10**9}",
)
_compiling = threading.Lock()


def compile_library(project: Project) -> Path | None:
    """The library is compiled once for each system. Returns None if that fails; builds then run unobserved."""
    key = [_SOURCE.read_text(), FLAGS, os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")]
    library = project.writable_cache("observer") / f"{digest_of(key)}.so"
    checksum_file = library.with_suffix(".json")
    with _compiling:
        if fs.load(checksum_file) != project.cache.digest(str(library)):
            # The machine's own compiler comes first, as CXX may compile for another machine.
            program = shutil.which("cc") or compiler.find_usual() or supplied_compiler.find_any_compiler(project)
            with suppress(FileNotFoundError), fs.replacing(library) as scratch:
                capture([program, *FLAGS, _SOURCE, "-o", scratch, "-ldl"], timeout=120)
            if not library.exists():
                return None
            fs.save(checksum_file, project.cache.digest(str(library)))
    return library


@cache
def _name_for_loader(library: Path) -> str:
    """LD_PRELOAD cannot hold some characters. For such a path, the library stays open as long as we run."""
    if not re.search(r"[\s:$]", str(library)):
        return str(library)
    return f"/proc/{os.getpid()}/fd/{os.open(library, os.O_RDONLY)}"


def preloading(
    project: Project, library: Path, env: Mapping[str, str], token: str, server: JobServer | None, log: Path
) -> dict[str, str]:
    """Returns the variables that put the library into a command."""
    path = _name_for_loader(library)
    address, start = (server.address, server.start) if server else ("none", 0)
    flags = f"{project.settings.offline:d}{bool(server and server.is_product):d}"
    return {
        "LD_PRELOAD": ":".join(filter(None, [env.get("LD_PRELOAD"), path])),
        "_DOIT_CUDA_OBSERVER": f"{token}:{address}:{path}:{start}:{flags}:{log}",
    }


def kept_offline(project: Project, env: Mapping[str, str]) -> dict[str, str]:
    """Returns `env` for a command that is not observed, and that offline=true must still keep from the network."""
    library = compile_library(project) if project.settings.offline else None
    return {**env, **(preloading(project, library, env, "-", None, Path(os.devnull)) if library else {})}
