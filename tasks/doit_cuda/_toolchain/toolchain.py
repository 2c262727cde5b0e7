"""Chooses the host compilers for a toolkit: the machine's if they work, and otherwise the supplied ones."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from .._core import console
from .._core.errors import Error
from .._project import lockfile
from .._project.project import Project
from . import compiler, supplied
from .choice import Absent
from .compiler import Compiler
from .toolkit import Toolkit


class Toolchain(NamedTuple):
    cxx: Compiler
    #: The one that nvcc calls.
    host: Compiler
    #: Set if we chose others than the tools would find: gcc, g++ and their like, by those names.
    programs: tuple[tuple[str, str], ...] = ()
    #: Set for the supplied one.
    prefix: str = ""

    @property
    def cc(self) -> str:
        name = os.environ.get("CC", "").partition(" ")[0] or "cc"
        return dict(self.programs).get("gcc") or shutil.which(name) or ""


class Unfit(Error):
    """No compiler of the machine's works with the toolkit."""


def _is_named(toolkit: Toolkit) -> bool:
    return bool(toolkit.own_compiler or compiler.named("CXX", "CUDAHOSTCXX"))


def default(project: Project, toolkit: Toolkit) -> Toolchain:
    """What the tools would take by themselves."""
    cxx = compiler.named("CXX", "CUDAHOSTCXX") or compiler.usual() or toolkit.own_compiler
    if not cxx:
        raise Unfit(*compiler.none_found().args)
    host = compiler.named("CUDAHOSTCXX") or toolkit.own_compiler or cxx
    return Toolchain(compiler.examine(cxx, project.cache), compiler.examine(host, project.cache))


def _versioned(project: Project, toolkit: Toolkit) -> Toolchain | None:
    for path in compiler.versioned():
        try:
            found = compiler.examine(path, project.cache)
        except Error:
            continue
        if not compiler.objection(found, toolkit, project.cache):
            gcc = os.path.join(os.path.dirname(path), os.path.basename(path).replace("g++", "gcc"))
            names = {"g++": path, "c++": path, "gcc": gcc, "cc": gcc}
            return Toolchain(found, found, tuple(item for item in names.items() if os.path.exists(item[1])))
    return None


def of_the_machine(project: Project, toolkit: Toolkit) -> Toolchain:
    usual = default(project, toolkit)
    if not (objection := compiler.objection(usual.host, toolkit, project.cache)):
        return usual
    other = _versioned(project, toolkit)
    if other and not _is_named(toolkit):
        return other
    raise Unfit(
        f"{objection}.",
        f"Found {other.cxx.path}; run again with CUDAHOSTCXX={other.cxx.path}." if other else "",
        "compiler=supplied downloads one that fits, without root. A newer toolkit, with cuda=, may also help.",
    )


def _at_all_events(project: Project, toolkit: Toolkit, *, say: bool) -> Toolchain:
    """A compiler that fails the trial still builds a recipe with no CUDA code, or with options of its own."""
    try:
        return of_the_machine(project, toolkit)
    except Unfit as unfit:
        if compiler.too_new((usual := default(project, toolkit)).host, toolkit):
            raise
        if say:
            console.warn(f"warning: {unfit}")
        return usual


def _supplied(project: Project, prefix: Path) -> Toolchain:
    folder = supplied.programs(prefix)
    found = compiler.examine(str(folder / "g++"), project.cache)
    return Toolchain(
        found, found, tuple((name, str(folder / name)) for name in sorted(os.listdir(folder))), str(prefix)
    )


def _take_supplied(project: Project, toolkit: Toolkit, *, download: bool) -> Toolchain:
    major = supplied.major_for(toolkit)
    prefix = supplied.ensure(project, major) if download else supplied.find(project, major)
    if not prefix:
        raise Absent("the supplied compiler has not been downloaded.")
    return _supplied(project, prefix)


def _name(toolchain: Toolchain) -> str:
    return f"{toolchain.host.family} {toolchain.host.version}"


def lock(project: Project, toolkit_release: str, toolkit: Toolkit | None = None) -> lockfile.Entry:
    """The supplied one, as any machine can have it, unless the user chose the machine's."""

    def resolve() -> lockfile.Entry:
        mode = project.settings.compiler
        if toolkit and (mode == "system" or (mode == "auto" and _is_named(toolkit) and not supplied.named())):
            return {"system": _name(_at_all_events(project, toolkit, say=False))}
        return supplied.solve(project, supplied.major_for(toolkit))

    return project.lock.settle("compilers", f"CUDA {toolkit_release}", resolve)


def _locked(project: Project, toolkit: Toolkit, *, download: bool) -> Toolchain:
    entry = (
        lock(project, toolkit.release, toolkit)
        if download
        else project.lock.peek("compilers", f"CUDA {toolkit.release}")
    )
    if entry is None:
        raise Absent(f"{lockfile.NAME} names no compiler yet.")
    if "system" in entry:
        if _name(found := _at_all_events(project, toolkit, say=download)) != entry["system"]:
            raise Error(
                f"{lockfile.NAME} names {entry['system']}, and this machine has {found.host}.",
                "Name that one with CXX, or move the lock with `doit lock update=true compiler=supplied`.",
            )
        return found
    if project.settings.compiler == "system":
        raise Error(
            f"compiler=system, but {lockfile.NAME} names the supplied one.", "Add update=true to move the lock."
        )
    if not (prefix := supplied.unpack(project, entry) if download else supplied.find_locked(project, entry)):
        raise Absent("the locked compiler has not been downloaded.")
    return _supplied(project, prefix)


def _for_other_machines(project: Project, toolkit: Toolkit, *, download: bool) -> Toolchain:
    reason = "offline=true forbids downloading it"
    if supplied.can_be_had(project, supplied.major_for(toolkit)):
        try:
            return _take_supplied(project, toolkit, download=download)
        except Absent:
            raise
        except Error as error:
            reason = str(error.args[0]).rstrip(".")
    if download:
        console.warn(
            f"warning: this is built without the supplied compiler, as {reason}. So it may need this machine's "
            f"{os.confstr('CS_GNU_LIBC_VERSION')}, and not just {supplied.GLIBC}. compiler=system silences this."
        )
    return _at_all_events(project, toolkit, say=download)


def choose(project: Project, toolkit: Toolkit, *, portable: bool, download: bool) -> Toolchain:
    """Without `download`, it raises Absent where it would."""
    mode = project.settings.compiler
    if project.lock.in_force:
        return _locked(project, toolkit, download=download)
    if mode == "supplied":
        return _take_supplied(project, toolkit, download=download)
    prefix = None if toolkit.own_compiler else supplied.named()
    if prefix and not compiler.too_new((found := _supplied(project, prefix)).host, toolkit):
        return found
    may_supply = mode == "auto" and not _is_named(toolkit)
    if may_supply and portable:
        return _for_other_machines(project, toolkit, download=download)
    if not (may_supply and supplied.can_be_had(project, supplied.major_for(toolkit))):
        return _at_all_events(project, toolkit, say=download)
    try:
        return of_the_machine(project, toolkit)
    except Unfit as unfit:
        problem = unfit.args[0]
    if download:
        console.say(f"   taking the supplied compiler, as {problem}")
    try:
        return _take_supplied(project, toolkit, download=download)
    except Absent:
        raise
    except Error as error:
        raise Error(problem, *error.args, "Or name a compiler that fits with CUDAHOSTCXX.") from None
