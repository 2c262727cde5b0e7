"""A built recipe's Python package as an unpacked wheel, whichever tool built it."""

from __future__ import annotations

import os
import re
import shutil
import zipfile
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path

from .. import _lazy
from .._build.builders.cmake import CMake
from .._build.builders.python import Python
from .._build.environment import python_tools, supplied
from .._build.plan import Build
from .._core import fs
from .._core.errors import Error
from .._core.log import Log
from .._trace.seen import CONTENT, Seen, World


def unzip(wheel: Path, tree: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = archive.extract(member, tree)
            if not member.is_dir():
                os.chmod(path, 0o755 if member.external_attr >> 16 & 0o111 else 0o644)
    (info(tree) / "RECORD").unlink(missing_ok=True)


def info(tree: Path) -> Path:
    return next(tree.glob("*.dist-info"))


def headers(tree: Path, name: str) -> Message:
    """Of METADATA or WHEEL."""
    return BytesHeaderParser().parsebytes((info(tree) / name).read_bytes())


def stem(tree: Path) -> str:
    """NAME-VERSION"""
    return info(tree).name.removesuffix(".dist-info")


def names(tree: Path) -> list[str]:
    return sorted(os.path.relpath(f"{folder}/{name}", tree) for folder, _, files in os.walk(tree) for name in files)


def is_importable(name: str) -> bool:
    """Whether pip puts this file among the packages."""
    return not name.partition("/")[0].endswith((".dist-info", ".data"))


def _from_backend(build: Build, tree: Path) -> None:
    unzip(Python(build).wheel, tree)
    for folder in (*tree.glob("*.data/purelib"), *tree.glob("*.data/platlib")):
        shutil.copytree(folder, tree, dirs_exist_ok=True)
        fs.remove(folder)


def _from_cmake(build: Build, tree: Path, log: Log) -> Seen:
    component = build.recipe.wheel or ""
    seen = CMake(build).install_to(tree, log, "--component", component)
    if not names(tree):
        raise Error(
            f"recipe {build.recipe.name} installs nothing in the component {component}.",
            f"Add COMPONENT {component} to its install() commands.",
        )
    for folder in list(tree.rglob("__pycache__")):
        fs.remove(folder)
    for link in [path for name in names(tree) if (path := tree / name).is_symlink()]:  # a wheel holds none
        with fs.replacing(link) as scratch:
            shutil.copy(link, scratch)
    read = _lazy.metadata.write(build, tree, f"linux_{os.uname().machine}")
    return seen | World(build.project).states(f"{CONTENT}{path}" for path in read)


def unpack(build: Build, tree: Path, log: Log) -> Seen:
    """Returns what it rested on, other than the build."""
    fs.remove(tree)
    seen: Seen = {}
    if build.configuration.system == "python":
        _from_backend(build, tree)
    elif build.configuration.system == "cmake":
        seen = _from_cmake(build, tree, log)
    else:
        raise Error(f"recipe {build.recipe.name} has a wheel key, which only a CMake project can have.")
    if driver := [name for name in names(tree) if re.match(r"lib(cuda|nvidia-ml)\.so", os.path.basename(name))]:
        raise Error(
            f"recipe {build.recipe.name} installs {driver[0]}, which would hide the real driver.",
            "Take it out of the package.",
        )
    return seen


def library_folders(build: Build) -> list[str]:
    """Where the libraries are that its binaries were linked with."""
    needed = (prefix / name for need in build.needs for prefix in need.prefixes for name in ("lib", "lib64", ""))
    folders = [*map(str, needed), *supplied(build).libs, *python_tools(build).last.get("LD_RUN_PATH", ())]
    folders += [str(build.toolkit.lib), *([f"{build.toolchain.prefix}/lib"] if build.toolchain.prefix else [])]
    return list(filter(os.path.isdir, folders))
