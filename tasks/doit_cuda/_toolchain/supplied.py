"""conda-forge's GCC, with its own binutils and the headers of glibc 2.28. What it builds runs on any later system."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .. import _lazy
from .._core.errors import Error
from .._project import lockfile
from .._project.project import Project
from . import compiler, store
from .toolkit import Toolkit

GLIBC = "2.28"
# The newest that every toolkit from 12.4 on accepts.
_USUAL_MAJOR = 13


def platform() -> str:
    return "linux-aarch64" if os.uname().machine == "aarch64" else "linux-64"


def major_for(toolkit: Toolkit | None) -> int:
    return min(_USUAL_MAJOR, (toolkit and compiler.newest_accepted("g++", toolkit)) or _USUAL_MAJOR)


def programs(prefix: Path) -> Path:
    """A folder with its programs under their usual names."""
    return prefix / "programs"


def _specs(major: int) -> list[str]:
    return [f"gxx_impl_{platform()} {major}.*", f"sysroot_{platform()} {GLIBC}.*"]


def solve(project: Project, major: int) -> lockfile.Entry:
    archives = _lazy.conda.solve(project, _specs(major))
    return store.as_entry(archives, version=next(each.version for each in archives if each.name.startswith("gxx_")))


def _finish(prefix: Path) -> None:
    programs(prefix).mkdir()
    for path in (prefix / "bin").iterdir():
        if name := re.fullmatch(r"\w+-conda-linux-gnu-(.+)", path.name):
            (programs(prefix) / name[1]).symlink_to(f"../bin/{path.name}")
    # Its own rules put its folder in every program's run path. We add that only where a program needs it.
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        text = re.sub(r"%\{!static:-rpath [^}]*\}", "", specs.read_text())
        specs.unlink()
        specs.write_text(text)


def _label(entry: lockfile.Entry) -> str:
    return f"gcc-{str(entry.get('version')).partition('.')[0]}"


def find(project: Project, major: int) -> Path | None:
    return store.find(project, "compilers", f"gcc-{major}-*")


def find_locked(project: Project, entry: lockfile.Entry) -> Path | None:
    return store.find(project, "compilers", f"{_label(entry)}-{store.digest(store.locked(entry))}")


def named() -> Path | None:
    """Its folder, if the variables name this compiler and no other, as they do after `doit env`."""
    paths = {Path(path) for path in map(compiler.named, ("CXX", "CUDAHOSTCXX")) if path}
    if len(paths) != 1:
        return None
    prefix = (path := paths.pop()).parent.parent
    return prefix if path == programs(prefix) / "g++" and (prefix / store.COMPLETE).exists() else None


def can_be_had(project: Project, major: int) -> bool:
    return bool(not project.settings.offline or find(project, major) or store.carried(project, f"gcc-{major}"))


def unpack(project: Project, entry: lockfile.Entry) -> Path:
    what = f"GCC {entry.get('version')} with the headers of glibc {GLIBC}"
    return store.unpack(project, "compilers", _label(entry), store.locked(entry), what, _finish)


def ensure(project: Project, major: int) -> Path:
    if found := find(project, major):
        return found
    if not can_be_had(project, major):
        raise Error(
            "offline=true forbids downloading a compiler.", "Bring one with `doit download` and package_dir=FOLDER."
        )
    if folders := store.carried(project, f"gcc-{major}"):
        return unpack(project, store.as_entry(_lazy.conda.solve_in(folders[0], _specs(major)), version=str(major)))
    return unpack(project, solve(project, major))


def carry(project: Project, entry: lockfile.Entry, folder: Path) -> None:
    store.gather(project, store.locked(entry), folder / _label(entry), f"GCC {entry['version']}")


def any_compiler(project: Project) -> str:
    """nvcc says nothing of itself without one. "" if there is none yet."""
    variables = () if project.settings.compiler == "supplied" else ("CUDAHOSTCXX", "CXX")
    if found := compiler.named(*variables) or compiler.usual():
        return found
    prefix = store.find(project, "compilers", "gcc-*")
    return str(programs(prefix) / "g++") if prefix else ""


def ensure_any(project: Project) -> None:
    if any_compiler(project):
        return
    if project.settings.compiler == "system":
        raise compiler.none_found()
    try:
        ensure(project, _USUAL_MAJOR)
    except Error as error:
        raise Error(compiler.none_found().args[0], *error.args, *compiler.none_found().args[1:]) from None
