"""A recipe's Python package as a wheel: built once for each toolkit, merged, audited and tagged."""

from __future__ import annotations

import json
import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import IO

from pyproject_metadata import ConfigurationError, StandardMetadata

from .. import _console, _files
from .._build.builders.cmake import CMake
from .._build.plan import Build
from .._config import Pyproject
from .._errors import Error
from .._log import Log
from .._process import capture
from . import archive, merge
from .archive import Entry

# The driver's libraries belong to the machine, and torch's to torch: a wheel needs them but never packs them.
_PROVIDED = re.compile(r"lib(cuda|nvidia-ml|torch\w*|c10\w*)\.so")


def _metadata(build: Build) -> StandardMetadata:
    for folder in (build.source / build.recipe.subdir, build.source, build.project.root):
        if "project" in (document := Pyproject(folder).document):
            try:
                metadata = StandardMetadata.from_pyproject(document, folder)
            except ConfigurationError as error:
                raise Error(f"{build.project.shown(folder / 'pyproject.toml')}: {error}.") from None
            if metadata.version:
                return metadata
    raise Error(
        f"recipe {build.recipe.name} has no name and version for its wheel.",
        "Put a [project] table with both in a pyproject.toml beside its CMakeLists.txt.",
    )


def _open(path: Path) -> IO[bytes]:
    return open(path, "rb")


def _staged(build: Build) -> dict[str, Entry]:
    stage = build.folder / "wheel"
    log = Log(build.folder / "wheel.log", f"wheel:{build.name}")
    if build.configuration.system != "cmake":
        raise Error(f"recipe {build.recipe.name} has a wheel key, which only a CMake project can have.")
    CMake(build).install_to(stage, log, "--component", build.recipe.wheel or "", "--strip")
    if not (names := _files.walk(stage)):
        raise Error(
            f"recipe {build.recipe.name} installs nothing in the component {build.recipe.wheel}.",
            f"Add COMPONENT {build.recipe.wheel} to its install() commands.",
        )
    if driver := [name for name in names if re.match(r"lib(cuda|nvidia-ml)\.so", os.path.basename(name))]:
        raise Error(
            f"recipe {build.recipe.name} installs {driver[0]}, which would hide the real driver.",
            "Take it out of install().",
        )
    return {
        name: archive.entry(partial(_open, stage / name), 0o755 if os.access(stage / name, os.X_OK) else 0o644)
        for name in names
    }


def _python_tag(names: list[str], metadata: StandardMetadata) -> str:
    """From the names of the compiled modules."""
    running = f"cp{sys.version_info.major}{sys.version_info.minor}"
    if exact := {found for name in names for found in re.findall(r"\.cpython-(\d+)(t?)-", name)}:
        version, threads = min(exact)
        return f"cp{version}-cp{version}{threads}"
    if any(name.endswith(".abi3.so") for name in names):
        allowed = metadata.requires_python
        oldest = next((f"cp3{minor}" for minor in range(8, 40) if allowed and f"3.{minor}.99" in allowed), running)
        return f"{oldest}-abi3"
    is_module = any(name.endswith(".so") and not os.path.basename(name).startswith("lib") for name in names)
    return f"{running}-{running}" if is_module else "py3-none"


def _write(folder: Path, files: dict[str, Entry], metadata: StandardMetadata, tag: str) -> Path:
    stem = f"{metadata.canonical_name.replace('-', '_')}-{metadata.version}"
    texts = {
        "METADATA": str(metadata.as_rfc822()),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: doit-cuda\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    points = {"console_scripts": metadata.scripts, "gui_scripts": metadata.gui_scripts, **metadata.entrypoints}
    sections = [
        f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
        for group, entries in points.items()
        if entries
    ]
    texts |= {"entry_points.txt": "\n".join(sections)} if sections else {}
    path = folder / f"{stem}-{tag}.whl"
    archive.write(path, files | {f"{stem}.dist-info/{name}": archive.text_entry(text) for name, text in texts.items()})
    return path


def _platform(wheel: Path, plain: str) -> str:
    """The widest tag that auditwheel can vouch for."""
    result = capture([sys.executable, "-m", "auditwheel", "show", "--json", wheel], timeout=600)
    try:
        audit = json.loads(result.stdout)
    except ValueError:
        audit = {"error": result.complaint}
    if "error" in audit:
        raise Error(f"auditwheel cannot check {wheel.name}: {audit['error']}")
    if outside := [name for name in audit["external_libs"] if not _PROVIDED.match(name)]:
        _console.warn(
            f"warning: the wheel needs {', '.join(outside)} from the machine, "
            f"so it is tagged {plain}; link them statically for manylinux."
        )
        return plain
    return str(audit["sym_tag" if audit["external_libs"] else "overall_tag"])


def pack(halves: list[Build]) -> Path:
    """`halves` are one recipe's builds, one for each toolkit."""
    first = halves[0]
    metadata = _metadata(first)
    files = merge.combine({f"cu{build.toolkit.major}": _staged(build) for build in halves})
    python, plain = _python_tag(list(files), metadata), f"linux_{os.uname().machine}"
    draft = _write(first.folder, files, metadata, f"{python}-{plain}")
    platform = _platform(draft, plain)
    _files.remove(draft)
    return _write(first.project.dist, files, metadata, f"{python}-{platform}")
