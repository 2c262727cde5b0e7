"""Chooses one toolkit, and the architectures to build for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from .._core import cuda_driver
from .._core.errors import Error, UsageError
from .._project import lockfile
from .._project.architectures import TEGRA, VARIABLES
from .._project.project import Project
from . import search, store, supplied
from .toolkit import Toolkit, examine

# The generations that data centres and workstations have. Code for X.0 also runs on X.y.
_PORTABLE = (70, 75, 80, 90, 100, 120)


class Candidate(NamedTuple):
    place: search.Place
    toolkit: Toolkit | None
    objection: str

    def __str__(self) -> str:
        text = f"{self.toolkit or self.place.path} (by {self.place.route})"
        return f"{text}: {self.objection}" if self.objection else text


class Absent(Error):
    """No fitting toolkit or compiler is here, but one could be downloaded."""


def is_version(requested: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+){0,2}", requested))


def is_folder(requested: str) -> bool:
    return bool(requested) and not is_version(requested)


def _objection(toolkit: Toolkit, requested: str, project: Project) -> str:
    if requested:
        return "" if f"{toolkit.version}.".startswith(f"{requested}.") else f"it is not CUDA {requested}"
    here = cuda_driver.remembered(project.cache)
    if here.gpus and toolkit.major > here.cuda // 1000:
        return f"the driver runs CUDA {here.cuda // 1000} at most"
    if here.gpus and not project.settings.arch and here.architectures[0] < toolkit.architectures[0]:
        return f"it cannot build for the sm_{here.architectures[0]} GPU here"
    return ""


def _any_compiler(project: Project) -> str:
    if not (found := supplied.any_compiler(project)):
        raise Absent("no C++ compiler was found, and nvcc needs one.", "`doit build` downloads one.")
    return found


def candidates(project: Project, requested: str) -> Iterator[Candidate]:
    """Each toolkit once, best first. `requested` is a folder, a version or empty."""
    host, named = _any_compiler(project), is_folder(requested)
    places = [search.Place(str(project.root / requested), "the cuda setting")] if named else []
    seen: set[object] = set()
    for place in places or search.places(store.folders(project, "toolkits")):
        nvcc = search.nvcc_in(place)
        if not nvcc:
            if named or place.route in search.NAMING_VARIABLES:
                yield Candidate(place, None, "it holds no nvcc" if os.path.exists(place.path) else "it does not exist")
        elif nvcc not in seen:
            seen.add(nvcc)
            try:
                toolkit = examine(nvcc, host, project.cache)
            except Error as error:
                yield Candidate(place._replace(path=nvcc), None, str(error).rstrip("."))
                continue
            if toolkit.root not in seen:
                seen.add(toolkit.root)
                yield Candidate(place, toolkit, "" if named else _objection(toolkit, requested, project))


def lock_key(requested: str) -> str:
    return f"cuda={requested}" if requested else "the default"


def choose(project: Project, requested: str) -> Toolkit:
    if not project.lock.in_force:
        return search_for(project, requested)
    if (entry := project.lock.peek("toolkits", lock_key(requested))) is None:
        raise Absent(f"{lockfile.NAME} names no such toolkit.")
    version = str(entry.get("version"))
    if "archives" in entry:
        if not (prefix := store.find(project, "toolkits", f"cuda-*-{store.digest(store.locked(entry))}")):
            raise Absent("the locked toolkit has not been downloaded.")
        return examine(os.path.realpath(prefix / "bin/nvcc"), _any_compiler(project), project.cache)
    if (toolkit := search_for(project, requested if is_folder(requested) else version)).version != version:
        raise Error(
            f"{lockfile.NAME} names CUDA {version}, and {toolkit.root} holds {toolkit.version}.",
            "Name that version's folder with cuda=, or move the lock with update=true.",
        )
    return toolkit


def search_for(project: Project, requested: str) -> Toolkit:
    passed_over = []
    for candidate in candidates(project, requested):
        if candidate.toolkit and not candidate.objection:
            return candidate.toolkit
        passed_over.append(candidate)
    if is_folder(requested):
        raise Error(
            f"cuda={requested} is not a usable CUDA toolkit: {passed_over[0].objection}.",
            "Name the folder that holds bin/nvcc, or a version such as cuda=13. `doit doctor` lists the toolkits here.",
        )
    raise Absent(
        f"no CUDA {requested} toolkit was found." if requested else "no usable CUDA toolkit was found.",
        *(f"Passed over {candidate}" for candidate in passed_over),
    )


def _number(word: str) -> int | None:
    found = re.match(r"\d+", word)
    return int(found[0]) if found else None


def _can_build(word: str, toolkit: Toolkit) -> bool:
    """Code for one chip, as in 90a, began with Hopper; code for one family, as in 100f, with CUDA 12.9."""
    if (number := _number(word)) is None:
        return True
    if word.startswith(f"{number}f"):
        return number in toolkit.architectures and number >= 100 and (toolkit.major > 12 or toolkit.release == "12.9")
    return number in toolkit.architectures and (number >= 90 or not word.startswith(f"{number}a"))


def _for_gpu(gpu: int, toolkit: Toolkit) -> str:
    """A GPU newer than the toolkit gets the nearest older code and its PTX."""
    supported = toolkit.architectures
    if gpu in supported:
        return f"{gpu}-real"
    if not (older := [code for code in supported if code < gpu and code not in TEGRA]):
        raise Error(
            f"CUDA {toolkit.release} cannot build for the sm_{gpu} GPU here.",
            f"Run again with cuda={toolkit.major - 1}.",
        )
    return str(older[-1])


def architectures(project: Project, toolkit: Toolkit, portable: bool) -> list[str]:
    """A value for CMAKE_CUDA_ARCHITECTURES."""
    supported = toolkit.architectures
    asked = [word for word in project.settings.arch if word != "native"]
    unfit = [word for word in asked if not _can_build(word, toolkit)]
    is_inherited = project.places.get("arch") in VARIABLES
    if unfit and not is_inherited:
        raise UsageError(
            f"arch={unfit[0]}: CUDA {toolkit.release} cannot build for it.",
            f"It supports {', '.join(map(str, supported))}. Change arch=, or take another toolkit with cuda=.",
        )
    # A container image may set such a variable for its own toolkit, and not know this machine's GPU.
    asked = [word for word in asked if word not in unfit]
    if len(asked) > 1 and any(word.startswith("all") for word in asked):  # CMake takes those only alone
        every = [str(number) for number in supported if "all" in asked or number % 10 == 0]
        asked = list(dict.fromkeys([*every, *(word for word in asked if not word.startswith("all"))]))
    if asked and (portable or not is_inherited or asked[0].startswith("all")):
        return asked
    present = (
        []
        if portable and "native" not in project.settings.arch
        else cuda_driver.remembered(project.cache).architectures
    )
    if not (present or asked):
        *older, newest = [number for number in _PORTABLE if number in supported] or supported
        return [*(f"{number}-real" for number in older), str(newest)]
    numbers = set(map(_number, asked))
    return list(dict.fromkeys([*asked, *(_for_gpu(gpu, toolkit) for gpu in present if gpu not in numbers)]))
