"""The .dist-info folder of a CMake recipe's wheel, from a [project] table."""

from __future__ import annotations

import re
from pathlib import Path

from pyproject_metadata import ConfigurationError, License, StandardMetadata

from .._build.environment import python_tools
from .._build.plan import Build
from .._core import fs
from .._core.errors import Error
from .._project.pyproject import Pyproject
from .._python import interpreter
from .._python.running import PYTHON

_HAS_VERSION = re.compile(r"^\s*project\s*\([^)]*\bVERSION\b", re.M | re.I)
_LICENCES = ("LICEN[CS]E*", "COPYING*", "NOTICE*")


def folders(build: Build) -> list[Path]:
    """Where the table may be."""
    return [build.source / build.recipe.subdir, build.source, build.project.root]


def read(build: Build, version: str = "0") -> tuple[StandardMetadata, Path]:
    """With its folder. `version` is CMake's, for a table that leaves it dynamic."""
    folder = next((each for each in folders(build) if "project" in Pyproject(each).document), None)
    if not folder:
        raise Error(
            f"recipe {build.recipe.name} has no name and version for its wheel.",
            "Put a [project] table with both in a pyproject.toml beside its CMakeLists.txt.",
        )
    place, table = build.project.shown(folder / "pyproject.toml"), Pyproject(folder).document["project"]
    dynamic = table.pop("dynamic", ()) if isinstance(table, dict) else ()
    if isinstance(dynamic, list) and "version" in dynamic and "version" not in table:
        lists = folders(build)[0] / "CMakeLists.txt"
        if not (version and _HAS_VERSION.search(lists.read_text(errors="replace"))):
            raise Error(
                f"{place} leaves the version dynamic, and CMake's project() has no VERSION.",
                'Give either one a version, or have its own backend build it with system = "python".',
            )
        table["version"] = version
    try:
        metadata = StandardMetadata.from_pyproject({"project": table}, folder)
    except ConfigurationError as error:
        raise Error(f"{place}: {str(error).rstrip('.')}.") from None
    return metadata, folder


def _cmakes_version(build: Build) -> str:
    cache = (build.build_dir / "CMakeCache.txt").read_text(errors="replace")
    return "".join(re.findall(r"^CMAKE_PROJECT_VERSION:\w+=(.*)", cache, re.M))


def _python_tag(build: Build, names: list[str], metadata: StandardMetadata) -> str:
    """From the names of the compiled modules."""
    if exact := {found for name in names for found in re.findall(r"\.cpython-(\d+)(t?)-", name)}:
        version, threads = min(exact)
        return f"cp{version}-cp{version}{threads}"
    own = "cp" + interpreter.ask(python_tools(build).interpreter or PYTHON).release.replace(".", "")
    if any(name.endswith(".abi3.so") for name in names):
        allowed = metadata.requires_python
        oldest = next((f"cp3{minor}" for minor in range(8, 40) if allowed and f"3.{minor}.99" in allowed), own)
        return f"{oldest}-abi3"
    is_module = any(name.endswith(".so") and not Path(name).name.startswith("lib") for name in names)
    return f"{own}-{own}" if is_module else "py3-none"


def _licences(metadata: StandardMetadata, folder: Path) -> list[Path]:
    """Relative to `folder`. The older form, license = {file = …}, does not go with a License-File line."""
    if metadata.license_files is not None:
        return metadata.license_files
    found = {path for pattern in _LICENCES for path in folder.glob(pattern) if path.is_file()}
    if isinstance(metadata.license, License):
        found |= {metadata.license.file} if metadata.license.file else set()
    names = sorted(path.relative_to(folder) for path in found if path.is_relative_to(folder))
    if names and not isinstance(metadata.license, License):
        metadata.license_files = names
    return names


def write(build: Build, tree: Path, platform: str) -> list[Path]:
    """Adds the folder to the installed files in `tree`. Returns the files that it was made from."""
    metadata, folder = read(build, _cmakes_version(build))
    tag = f"{_python_tag(build, fs.walk(tree), metadata)}-{platform}"
    info = tree / f"{metadata.canonical_name.replace('-', '_')}-{metadata.version}.dist-info"
    licences = _licences(metadata, folder)
    for name in licences:
        fs.write(info / "licenses" / name, (folder / name).read_bytes())
    fs.write(info / "METADATA", str(metadata.as_rfc822()))
    fs.write(info / "WHEEL", f"Wheel-Version: 1.0\nGenerator: doit-cuda\nRoot-Is-Purelib: false\nTag: {tag}\n")
    points = {"console_scripts": metadata.scripts, "gui_scripts": metadata.gui_scripts, **metadata.entrypoints}
    sections = [
        f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
        for group, entries in points.items()
        if entries
    ]
    if sections:
        fs.write(info / "entry_points.txt", "\n".join(sections))
    readme = [metadata.readme.file] if metadata.readme and metadata.readme.file else []
    return [*(each / "pyproject.toml" for each in folders(build)), *(folder / name for name in licences), *readme]
