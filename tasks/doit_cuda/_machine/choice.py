"""Chooses one toolkit, and the architectures to build for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from .._errors import Error, UsageError
from .._project import Project
from . import compiler, driver, search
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
    """No fitting toolkit is here, but one could be downloaded."""


def is_version(requested: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+){0,2}", requested))


def _objection(toolkit: Toolkit, requested: str, project: Project) -> str:
    if requested:
        return "" if f"{toolkit.version}.".startswith(f"{requested}.") else f"it is not CUDA {requested}"
    here = driver.remembered(project.cache)
    if here.gpus and toolkit.major > here.cuda // 1000:
        return f"the driver runs CUDA {here.cuda // 1000} at most"
    if here.gpus and not project.settings.arch and here.architectures[0] < toolkit.architectures[0]:
        return f"it cannot build for the sm_{here.architectures[0]} GPU here"
    return ""


def candidates(project: Project, requested: str) -> Iterator[Candidate]:
    """Each toolkit once, best first. `requested` is a folder, a version or empty."""
    host = compiler.locate("CUDAHOSTCXX", "CXX")
    named = bool(requested) and not is_version(requested)
    places = [search.Place(str(project.root / requested), "the cuda setting")] if named else []
    seen: set[object] = set()
    for place in places or search.places(project.shared_cache):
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


def choose(project: Project, requested: str) -> Toolkit:
    passed_over = []
    for candidate in candidates(project, requested):
        if candidate.toolkit and not candidate.objection:
            return candidate.toolkit
        passed_over.append(candidate)
    if requested and not is_version(requested):
        raise Error(
            f"cuda={requested} is not a usable CUDA toolkit: {passed_over[0].objection}.",
            "Name the folder that holds bin/nvcc, or a version such as cuda=13. `doit doctor` lists the toolkits here.",
        )
    raise Absent(
        f"no CUDA {requested} toolkit was found." if requested else "no usable CUDA toolkit was found.",
        *(f"Passed over {candidate}" for candidate in passed_over),
    )


def architectures(project: Project, toolkit: Toolkit, portable: bool) -> list[str]:
    """A value for CMAKE_CUDA_ARCHITECTURES."""
    supported = toolkit.architectures
    asked = [word for word in project.settings.arch if word != "native"]
    for word in asked:
        if (number := re.match(r"\d+", word)) and int(number[0]) not in supported:
            raise UsageError(
                f"arch={word}: CUDA {toolkit.release} cannot build for it.",
                f"It supports {', '.join(map(str, supported))}. Change arch=, or take another toolkit with cuda=.",
            )
    if asked:
        return asked
    present = [] if portable and not project.settings.arch else driver.remembered(project.cache).architectures
    if not present:
        *older, newest = [number for number in _PORTABLE if number in supported] or supported
        return [*(f"{number}-real" for number in older), str(newest)]
    if present[0] < supported[0]:
        raise Error(
            f"CUDA {toolkit.release} cannot build for the sm_{present[0]} GPU here.",
            f"Run again with cuda={toolkit.major - 1}.",
        )
    # A GPU newer than the toolkit gets the nearest older code and its PTX.
    return [
        f"{number}-real" if number in supported else str(max(code for code in supported if code < number))
        for number in present
    ]
