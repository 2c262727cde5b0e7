"""conda-forge's GCC, with its own binutils and the headers of glibc 2.28. What it builds runs on any later system."""

import os
import re
from pathlib import Path

from .._core.errors import Error
from .._project.project import Project
from .._store.conda_tool import CondaTool
from .._store.folders import COMPLETE
from . import compiler
from .toolkit import Toolkit

GLIBC = "2.28"
PLATFORM = "linux-aarch64" if os.uname().machine == "aarch64" else "linux-64"
#: This subfolder holds the compiler's programs under their usual names.
PROGRAMS = "programs"
# Every toolkit from 12.4 on accepts this version.
_USUAL_MAJOR = 13


def _list_specs(major: str) -> list[str]:
    return [f"gxx_impl_{PLATFORM} {major}.*", f"sysroot_{PLATFORM} {GLIBC}.*"]


def _finish(prefix: Path) -> None:
    (prefix / PROGRAMS).mkdir()
    for path in (prefix / "bin").iterdir():
        if match := re.fullmatch(r"\w+-conda-linux-gnu-(.+)", path.name):
            (prefix / PROGRAMS / match[1]).symlink_to(f"../bin/{path.name}")
    # conda's rules put the compiler's folder in every run path. We add the folder only where a program needs it.
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        text = re.sub(r"%\{!static:-rpath [^}]*\}", "", specs.read_text())
        specs.unlink()
        specs.write_text(text)


GCC = CondaTool("compilers", "gcc", 1, f"GCC {{version}} with the headers of glibc {GLIBC}", _list_specs, _finish)


def choose_version(toolkit: Toolkit) -> str:
    return str(min(_USUAL_MAJOR, compiler.newest_accepted("g++", toolkit) or _USUAL_MAJOR))


def can_be_had(project: Project, toolkit: Toolkit) -> bool:
    version = choose_version(toolkit)
    return GCC.can_be_installed(project, version) or bool(GCC.find(project, version))


def find_in_variables() -> Path | None:
    """Returns the supplied compiler's folder if the variables name no other compiler, as after `doit env`."""
    paths = {compiler.find_named(variable) for variable in ("CXX", "CUDAHOSTCXX")} - {""}
    if len(paths) != 1:
        return None
    path = Path(paths.pop())
    prefix = path.parent.parent
    return prefix if path == prefix / PROGRAMS / "g++" and (prefix / COMPLETE).exists() else None


def find_any_compiler(project: Project) -> str:
    """nvcc says nothing about itself without some host compiler. Returns "" if there is none yet."""
    variables = () if project.settings.compiler == "supplied" else ("CUDAHOSTCXX", "CXX")
    if path := compiler.find_named(*variables) or compiler.find_usual():
        return path
    prefix = GCC.find(project)
    return str(prefix / PROGRAMS / "g++") if prefix else ""


def ensure_any_compiler(project: Project) -> None:
    if find_any_compiler(project):
        return
    if project.settings.compiler == "system":
        raise Error(compiler.NONE_FOUND, compiler.HOW_TO_INSTALL)
    try:
        GCC.install(project, str(_USUAL_MAJOR))
    except Error as error:
        raise Error(compiler.NONE_FOUND, *error.args, compiler.HOW_TO_INSTALL) from None
