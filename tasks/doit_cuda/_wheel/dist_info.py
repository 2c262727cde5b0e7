"""Writes the .dist-info folder for a CMake recipe, which has no Python backend, from a [project] table."""

import glob
import re
from pathlib import Path

from pyproject_metadata import ConfigurationError, License, StandardMetadata

from .._build.builders.cmake_options import read_cache_entry
from .._build.plan import Build
from .._core import fs
from .._core.errors import Error
from .._project.pyproject import Pyproject
from .._trace.inputs import Kind, States, states_of
from . import built_with

_PROJECT_WITH_VERSION = re.compile(r"^\s*project\s*\([^)]*\bVERSION\b", re.M | re.I)
_LICENCE_PATTERNS = ("LICEN[CS]E*", "COPYING*", "NOTICE*")


def _list_table_folders(build: Build) -> list[Path]:
    return [build.source / build.recipe.subdir, build.source, build.project.root]


def read_project_table(build: Build, cmake_version: str = "0") -> tuple[StandardMetadata, Path]:
    """Returns the table, and the folder from which it names its files.

    `cmake_version` is for a table with a dynamic version. The default serves until CMake has run.
    """
    folder = next((each for each in _list_table_folders(build) if "project" in Pyproject(each).document), None)
    if not folder:
        raise Error(
            f"recipe {build.recipe.name} has no name and version for its wheel.",
            "Put a [project] table with both in a pyproject.toml beside its CMakeLists.txt.",
        )
    where = build.project.shown(folder / "pyproject.toml")
    table = Pyproject(folder).document["project"]
    dynamic = table.pop("dynamic", ()) if isinstance(table, dict) else ()
    if isinstance(dynamic, list) and "version" in dynamic and "version" not in table:
        cmake_lists = (build.source / build.recipe.subdir / "CMakeLists.txt").read_text(errors="replace")
        if not cmake_version or not _PROJECT_WITH_VERSION.search(cmake_lists):
            raise Error(
                f"{where} leaves the version dynamic, and CMake's project() has no VERSION.",
                'Set a version in either file, or build with its Python backend: system = "python".',
            )
        table["version"] = cmake_version
    try:
        return StandardMetadata.from_pyproject({"project": table}, folder), folder
    except ConfigurationError as error:
        raise Error(f"{where}: {str(error).rstrip('.')}.") from None


def write_dist_info(build: Build, tree: Path) -> States:
    """Adds the folder to the installed files in `tree`, and returns the states of what it was made from."""
    metadata, folder = read_project_table(build, read_cache_entry(build, "CMAKE_PROJECT_VERSION"))
    tag = f"{_choose_python_tag(build, fs.walk(tree), metadata)}-{built_with.PLATFORM}"
    dist_info = tree / f"{metadata.canonical_name.replace('-', '_')}-{metadata.version}.dist-info"
    licences = _find_licences(metadata, folder)
    for name in licences:
        fs.write(dist_info / "licenses" / name, (folder / name).read_bytes())
    # The older form, license = {file = …}, does not go with a License-File line.
    if licences and not isinstance(metadata.license, License):
        metadata.license_files = licences
    fs.write(dist_info / "METADATA", str(metadata.as_rfc822()))
    fs.write(dist_info / "WHEEL", f"Wheel-Version: 1.0\nGenerator: doit-cuda\nRoot-Is-Purelib: false\nTag: {tag}\n")
    if entry_points := _format_entry_points(metadata):
        fs.write(dist_info / "entry_points.txt", entry_points)

    sources = [each / "pyproject.toml" for each in _list_table_folders(build)]
    sources += [folder / name for name in licences]
    if metadata.readme and metadata.readme.file:
        sources.append(metadata.readme.file)
    patterns = Pyproject(folder).document["project"].get("license-files", _LICENCE_PATTERNS)
    globs = (f"{glob.escape(str(folder))}/{pattern}" for pattern in patterns)
    return states_of(build.project, Kind.CONTENT, sources) | states_of(build.project, Kind.GLOB, globs)


def _choose_python_tag(build: Build, names: list[str], metadata: StandardMetadata) -> str:
    """Returns the Python and ABI parts of the wheel's tag, judging by the file names of the compiled modules."""
    suffixes = [suffix for name in names for suffix in re.findall(r"\.cpython-(\d+)(t?)-", name)]
    if suffixes:
        version, free_threaded = min(suffixes)
        return f"cp{version}-cp{version}{free_threaded}"
    own = "cp" + built_with.find_python(build).release.replace(".", "")
    if any(name.endswith(".abi3.so") for name in names):
        allowed = metadata.requires_python
        minors = [minor for minor in range(8, 40) if allowed and f"3.{minor}.99" in allowed]
        return f"cp3{minors[0]}-abi3" if minors else f"{own}-abi3"
    has_module = any(name.endswith(".so") and not Path(name).name.startswith("lib") for name in names)
    return f"{own}-{own}" if has_module else "py3-none"


def _find_licences(metadata: StandardMetadata, folder: Path) -> list[Path]:
    """Returns the licence files, relative to `folder`."""
    if metadata.license_files is not None:
        return metadata.license_files
    paths = {path for pattern in _LICENCE_PATTERNS for path in folder.glob(pattern) if path.is_file()}
    if isinstance(metadata.license, License) and metadata.license.file:
        paths.add(metadata.license.file)
    return sorted(path.relative_to(folder) for path in paths if path.is_relative_to(folder))


def _format_entry_points(metadata: StandardMetadata) -> str:
    groups = {"console_scripts": metadata.scripts, "gui_scripts": metadata.gui_scripts, **metadata.entrypoints}
    sections = []
    for group, entry_points in groups.items():
        if entry_points:
            lines = "".join(f"{name} = {value}\n" for name, value in entry_points.items())
            sections.append(f"[{group}]\n{lines}")
    return "\n".join(sections)
