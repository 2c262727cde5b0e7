"""Reads what a project's own files say that its build requires."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from .._core.errors import Error
from .._project.pyproject import Pyproject

#: A change in any of these files may change what a project requires.
FILES = ("pyproject.toml", "setup.py", "setup.cfg", "CMakeLists.txt")
# Before 70.1, setuptools could not write a wheel alone.
_SETUPTOOLS = ["setuptools>=70.1"]
_IMPORTS_TORCH = re.compile(r"^\s*(import|from)\s+torch\b", re.M)
_FINDS_PACKAGE = re.compile(r"^\s*find_package\s*\(\s*(Torch|pybind11|nanobind)\b", re.M | re.I)


class BuildRequirements(NamedTuple):
    #: All packages but torch.
    packages: list[Requirement]
    #: None if the project is not built against torch.
    torch: Requirement | None
    python_versions: SpecifierSet


def parse_requirements(texts: Iterable[object], where: str) -> list[Requirement]:
    try:
        return [Requirement(str(text)) for text in texts]
    except InvalidRequirement as error:
        raise Error(f"{where} names a requirement that is not valid: {error}") from None


def _read_text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def read_requirements(folder: Path, *, has_backend: bool) -> BuildRequirements:
    """Without a backend, a project requires the Python packages that its CMakeLists.txt looks for."""
    found_by_cmake = {name.lower() for name in _FINDS_PACKAGE.findall(_read_text(folder / "CMakeLists.txt"))}
    torch = Requirement("torch") if "torch" in found_by_cmake else None
    if not has_backend:
        return BuildRequirements(list(map(Requirement, sorted(found_by_cmake - {"torch"}))), torch, SpecifierSet())
    try:
        document = Pyproject(folder).document
    except Error as error:
        raise Error(f"{folder}: {error}") from None
    table = document.get("build-system", {})
    if not isinstance(table, dict) or not isinstance(table.get("requires", []), list):
        raise Error(f'{folder}/pyproject.toml: [build-system] needs a list, such as requires = ["setuptools"].')
    packages = parse_requirements(table.get("requires", _SETUPTOOLS), f"{folder}/pyproject.toml")
    if _IMPORTS_TORCH.search(_read_text(folder / "setup.py")):
        torch = Requirement("torch")
    torch = next((each for each in packages if each.name.lower() == "torch"), torch)
    try:
        python_versions = SpecifierSet(str(document["project"]["requires-python"]))
    except (KeyError, TypeError, InvalidSpecifier):  # what is wrong with it is for the backend to say
        python_versions = SpecifierSet()
    return BuildRequirements([each for each in packages if each is not torch], torch, python_versions)


def without_marker(requirement: Requirement) -> str:
    return str(requirement).partition(";")[0]
