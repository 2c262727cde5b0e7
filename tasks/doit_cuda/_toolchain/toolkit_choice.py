"""Chooses a toolkit among those on this machine. `requested` is a value of the cuda setting, or empty."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._core import cuda_driver
from .._core.errors import Error
from .._project import lockfile
from .._project.project import Project
from . import supplied_compiler, toolkit_download
from .toolkit import NotInstalled, Toolkit, examine_toolkit
from .toolkit_download import CUDA
from .toolkit_locations import BY_SETTING, TOOLKIT_VARIABLES, Location, find_nvcc, list_locations


class Candidate(NamedTuple):
    location: Location
    toolkit: Toolkit | None
    #: Why it cannot be taken, or "".
    objection: str

    def __str__(self) -> str:
        text = f"{self.toolkit or self.location.path} (by {self.location.route})"
        return f"{text}: {self.objection}" if self.objection else text


def is_version(requested: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+){0,2}", requested))


def is_folder(requested: str) -> bool:
    return bool(requested) and not is_version(requested)


def choose(project: Project, requested: str) -> Toolkit:
    """Returns the toolkit that the lock names, or else the best one here. Nothing is downloaded."""
    if not project.lock.in_force:
        return search(project, requested)
    entry = project.lock.get("toolkits", lockfile.toolkit_key(requested))
    if not entry:
        raise NotInstalled(f"{lockfile.NAME} names no such toolkit.")
    if entry.archives:
        folder = CUDA.find_exactly(project, entry)
        if not folder:
            raise NotInstalled("the locked toolkit has not been downloaded.")
        return examine_toolkit(os.path.realpath(folder / "bin/nvcc"), _require_compiler(project), project.cache)
    toolkit = search(project, requested if is_folder(requested) else entry.version)
    if toolkit.version != entry.version:
        raise Error(
            f"{lockfile.NAME} names CUDA {entry.version}, and {toolkit.root} holds {toolkit.version}.",
            "Name the locked version's folder with cuda=, or add update=true to change the lock file.",
        )
    return toolkit


def search(project: Project, requested: str) -> Toolkit:
    """Returns the best toolkit here, whatever the lock says."""
    passed_over = []
    for candidate in list_candidates(project, requested):
        if candidate.toolkit and not candidate.objection:
            return candidate.toolkit
        passed_over.append(candidate)
    if is_folder(requested):
        raise Error(
            f"cuda={requested} is not a usable CUDA toolkit: {passed_over[0].objection}.",
            "Name the folder that holds bin/nvcc, or a version such as cuda=13. `doit doctor` lists the toolkits here.",
        )
    raise NotInstalled(
        f"no CUDA {requested} toolkit was found." if requested else "no usable CUDA toolkit was found.",
        *(f"Passed over {candidate}" for candidate in passed_over),
    )


def list_candidates(project: Project, requested: str) -> Iterator[Candidate]:
    """Yields each toolkit once, the best first."""
    host_compiler = _require_compiler(project)
    named = [Location(str(project.root / requested), BY_SETTING)] if is_folder(requested) else []
    tried_programs: set[str] = set()
    tried_roots: set[Path] = set()
    for location in named or list_locations(project):
        nvcc = find_nvcc(location)
        if not nvcc and (named or location.route in TOOLKIT_VARIABLES):
            objection = "it holds no nvcc" if os.path.exists(location.path) else "it does not exist"
            yield Candidate(location, None, objection)
        if not nvcc or nvcc in tried_programs:
            continue
        tried_programs.add(nvcc)
        try:
            toolkit = examine_toolkit(nvcc, host_compiler, project.cache)
        except Error as error:
            yield Candidate(location._replace(path=nvcc), None, str(error).rstrip("."))
            continue
        if toolkit.root not in tried_roots:
            tried_roots.add(toolkit.root)
            yield Candidate(location, toolkit, "" if named else _find_objection(project, toolkit, requested))


def _find_objection(project: Project, toolkit: Toolkit, version: str) -> str:
    if version:
        return "" if f"{toolkit.version}.".startswith(f"{version}.") else f"it is not CUDA {version}"
    driver = cuda_driver.remembered(project.cache)
    if driver.gpus and toolkit.major > driver.cuda // 1000:
        return f"the driver runs CUDA {driver.cuda // 1000} at most"
    if driver.gpus and not project.settings.arch and min(driver.architectures) < min(toolkit.architectures):
        return f"it cannot build for the sm_{min(driver.architectures)} GPU here"
    return ""


def _require_compiler(project: Project) -> str:
    compiler = supplied_compiler.find_any_compiler(project)
    if not compiler:
        raise NotInstalled("no C++ compiler was found, and nvcc needs one.", "`doit build` downloads one.")
    return compiler


def choose_or_download(project: Project, requested: str) -> Toolkit:
    supplied_compiler.ensure_any_compiler(project)
    if project.lock.in_force:
        entry = lock(project, requested)
        if entry.archives:
            CUDA.install_exactly(project, entry)
        return choose(project, requested)
    try:
        return choose(project, requested)
    except NotInstalled as reason:
        toolkit_download.download(project, requested, reason)
    return choose(project, requested)


def lock(project: Project, requested: str) -> lockfile.Entry:
    """Returns the lock's entry for the toolkit, which is added if this run may do so."""

    def resolve() -> lockfile.Entry:
        try:
            toolkit = search(project, requested)
        except NotInstalled:
            return toolkit_download.solve(project, requested)
        if toolkit.major < toolkit_download.OLDEST_MAJOR or is_folder(requested):
            return lockfile.Entry(version=toolkit.version)
        return toolkit_download.solve_like(project, toolkit, requested)

    return project.lock.get_or_add("toolkits", lockfile.toolkit_key(requested), resolve)
