"""Chooses the host compilers for a toolkit: the machine's if they work, and otherwise the supplied ones."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .._core import console
from .._core.errors import Error
from .._project import lockfile
from .._project.project import Project
from . import compiler, manylinux, supplied_compiler
from .compiler import Compiler, examine_compiler
from .supplied_compiler import GCC
from .toolkit import NotInstalled, Toolkit


class Compilers(NamedTuple):
    cxx: Compiler
    #: The compiler that nvcc calls.
    host: Compiler
    #: The paths of gcc, g++ and their like, if we chose others than the build tools would find.
    programs: Mapping[str, str] = {}
    #: The folder of the supplied compiler, if that was chosen.
    supplied_folder: str = ""

    @property
    def cc(self) -> str:
        name = os.environ.get("CC", "").partition(" ")[0] or "cc"
        return self.programs.get("gcc") or shutil.which(name) or ""


class _NoneWorks(Error):
    """No compiler of the machine's works with the toolkit."""


class CompilerChoice:
    def __init__(self, project: Project, toolkit: Toolkit, *, download: bool) -> None:
        """Without `download`, the choice is made in silence, and raises NotInstalled where it would download."""
        self._project, self._toolkit, self._download = project, toolkit, download
        self._mode = project.settings.compiler

    def choose(self, *, portable: bool) -> Compilers:
        """`portable` is for a wheel or a bundle, which must run on other machines."""
        compilers = self._choose(portable=portable)
        if portable and compilers.supplied_folder:
            return self._link_for_manylinux(Path(compilers.supplied_folder))
        return compilers

    def _choose(self, *, portable: bool) -> Compilers:
        if self._project.lock.in_force:
            return self._take_locked()
        if self._mode == "supplied":
            return self._take_supplied()
        exported_folder = supplied_compiler.find_in_variables()
        if exported_folder and not self._toolkit.own_compiler:
            exported = self._supplied_in(exported_folder)
            if not compiler.why_too_new(exported.host, self._toolkit):
                return exported
        if self._mode == "system" or self._user_names_one():
            return self._take_machines()
        return self._prefer_supplied() if portable else self._prefer_machines()

    def lock(self) -> lockfile.Entry:
        """The lock names the supplied compiler, which any machine can have, unless the user chose the machine's."""

        def resolve() -> lockfile.Entry:
            is_named = self._mode == "auto" and self._user_names_one() and not supplied_compiler.find_in_variables()
            if self._mode == "system" or is_named:
                silent = CompilerChoice(self._project, self._toolkit, download=False)
                return lockfile.Entry(system=silent._take_machines().host.name)
            return GCC.solve(self._project, supplied_compiler.choose_version(self._toolkit))

        return self._project.lock.get_or_add("compilers", lockfile.compiler_key(self._toolkit.release), resolve)

    def _user_names_one(self) -> bool:
        return bool(self._toolkit.own_compiler or compiler.find_named("CXX", "CUDAHOSTCXX"))

    def _warn(self, text: str) -> None:
        if self._download:
            console.warn(f"warning: {text}")

    def _take_locked(self) -> Compilers:
        key = lockfile.compiler_key(self._toolkit.release)
        entry = self.lock() if self._download else self._project.lock.get("compilers", key)
        if not entry:
            raise NotInstalled(f"{lockfile.NAME} names no compiler yet.")
        if entry.system:
            compilers = self._take_machines()
            if compilers.host.name != entry.system:
                raise Error(
                    f"{lockfile.NAME} names {entry.system}, and this machine has {compilers.host}.",
                    "Set CXX to the locked compiler, or run `doit lock update=true compiler=supplied`.",
                )
            return compilers
        if self._mode == "system":
            problem = f"compiler=system, but {lockfile.NAME} names the supplied compiler."
            raise Error(problem, "Add update=true to change the lock file.")
        get_folder = GCC.install_exactly if self._download else GCC.find_exactly
        return self._supplied_in(get_folder(self._project, entry))

    def _prefer_supplied(self) -> Compilers:
        reason = "offline=true forbids downloading it"
        if supplied_compiler.can_be_had(self._project, self._toolkit):
            try:
                return self._take_supplied()
            except NotInstalled:
                raise
            except Error as error:
                reason = error.args[0].rstrip(".")
        self._warn(
            f"building without the supplied compiler, as {reason}. The binaries may need this machine's "
            f"{os.confstr('CS_GNU_LIBC_VERSION')}, and not just {supplied_compiler.GLIBC}. "
            "compiler=system silences this."
        )
        return self._take_machines()

    def _prefer_machines(self) -> Compilers:
        if not supplied_compiler.can_be_had(self._project, self._toolkit):
            return self._take_machines()
        try:
            return self._take_machines(must_pass_trial=True)
        except _NoneWorks as error:
            problem = error.args[0]
        if not self._download:
            return self._take_supplied()
        console.say(f"   taking the supplied compiler, as {problem}")
        try:
            return self._take_supplied()
        except Error as error:
            raise Error(problem, *error.args, "Or name a compiler that fits with CUDAHOSTCXX.") from None

    def _take_supplied(self) -> Compilers:
        version = supplied_compiler.choose_version(self._toolkit)
        folder = GCC.find(self._project, version)
        if self._download and not folder:
            folder = GCC.install(self._project, version)
        return self._supplied_in(folder)

    def _supplied_in(self, folder: Path | None) -> Compilers:
        if not folder:
            raise NotInstalled("the supplied compiler has not been downloaded.")
        programs = {path.name: str(path) for path in sorted((folder / supplied_compiler.PROGRAMS).iterdir())}
        cxx = examine_compiler(programs["g++"], self._project.cache)
        return Compilers(cxx, cxx, programs, str(folder))

    def _link_for_manylinux(self, supplied_folder: Path) -> Compilers:
        get_folder = manylinux.install if self._download else manylinux.find
        wrappers = self._supplied_in(get_folder(self._project, supplied_folder))
        return wrappers._replace(supplied_folder=str(supplied_folder))

    def _take_machines(self, *, must_pass_trial: bool = False) -> Compilers:
        default = self._find_default()
        objection = compiler.find_objection(default.host, self._toolkit, self._project.cache)
        if not objection:
            return default
        versioned = self._find_versioned()
        if versioned and not self._user_names_one():
            return versioned
        error = _NoneWorks(
            f"{objection}.",
            f"Found {versioned.cxx.path}; run again with CUDAHOSTCXX={versioned.cxx.path}." if versioned else "",
            "compiler=supplied downloads a GCC that fits, without root. A newer toolkit, with cuda=, may also help.",
        )
        if must_pass_trial or compiler.why_too_new(default.host, self._toolkit):
            raise error
        # A compiler that fails the trial may still build a recipe with no CUDA code, or with options of its own.
        self._warn(str(error))
        return default

    def _find_default(self) -> Compilers:
        """Returns the compilers that the build tools would take by themselves."""
        cxx = compiler.find_named("CXX", "CUDAHOSTCXX") or compiler.find_usual() or self._toolkit.own_compiler
        if not cxx:
            raise _NoneWorks(compiler.NONE_FOUND, compiler.HOW_TO_INSTALL)
        host = compiler.find_named("CUDAHOSTCXX") or self._toolkit.own_compiler or cxx
        return Compilers(examine_compiler(cxx, self._project.cache), examine_compiler(host, self._project.cache))

    def _find_versioned(self) -> Compilers | None:
        for path in compiler.find_versioned():
            try:
                cxx = examine_compiler(path, self._project.cache)
            except Error:
                continue
            if not compiler.find_objection(cxx, self._toolkit, self._project.cache):
                programs = {"g++": path, "c++": path}
                gcc = Path(path).with_name(Path(path).name.replace("g++", "gcc"))
                if gcc.exists():
                    programs |= {"gcc": str(gcc), "cc": str(gcc)}
                return Compilers(cxx, cxx, programs)
        return None
