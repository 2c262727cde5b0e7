"""What a project's own files say that its build requires."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from .._core.errors import Error
from .._project.pyproject import Pyproject

#: The files that are read here.
FILES = ("pyproject.toml", "setup.py", "setup.cfg", "CMakeLists.txt")
# Before 70.1, setuptools could not write a wheel alone.
_SETUPTOOLS = ["setuptools>=70.1"]
_IMPORTS_TORCH = re.compile(r"^\s*(import|from)\s+torch\b", re.M)
_FOUND_BY_CMAKE = re.compile(r"^\s*find_package\s*\(\s*(Torch|pybind11|nanobind)\b", re.M | re.I)


class Declared(NamedTuple):
    backend: str
    requires: list[Requirement]
    #: None if it is not built against torch.
    torch: Requirement | None
    pythons: SpecifierSet


def parse(texts: Iterable[object], place: str) -> list[Requirement]:
    try:
        return [Requirement(str(text)) for text in texts]
    except InvalidRequirement as error:
        raise Error(f"{place} names a requirement that is not valid: {error}") from None


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def _pythons(document: Mapping[str, Any]) -> SpecifierSet:
    try:
        return SpecifierSet(str(document["project"]["requires-python"]))
    except (KeyError, TypeError, InvalidSpecifier):  # what is wrong with it is the backend's to say
        return SpecifierSet()


def declared(folder: Path, system: str) -> Declared:
    place = f"{folder}/pyproject.toml"
    try:
        document = Pyproject(folder).document
    except Error as error:
        raise Error(f"{folder}: {error}") from None
    table = document.get("build-system", {})
    if not isinstance(table, dict) or not isinstance(table.get("requires", []), list):
        raise Error(f'{place}: [build-system] needs a list, such as requires = ["setuptools"].')
    found_by_cmake = {name.lower() for name in _FOUND_BY_CMAKE.findall(_text(folder / "CMakeLists.txt"))}
    if system == "python":
        requires = parse(table.get("requires", _SETUPTOOLS), place)
        imports_torch = bool(_IMPORTS_TORCH.search(_text(folder / "setup.py")))
    else:
        requires, imports_torch = parse(sorted(found_by_cmake), place), False
    torch = next((each for each in requires if each.name.lower() == "torch"), None)
    if not torch and (imports_torch or "torch" in found_by_cmake):
        torch = Requirement("torch")
    others = [each for each in requires if each is not torch]
    return Declared(str(table.get("build-backend", "setuptools.build_meta")), others, torch, _pythons(document))
