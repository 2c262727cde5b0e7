"""Where the binaries go in a wheel for several CUDA versions.

A variant is the part of a wheel for one CUDA version, and has a name such as cu12. The folder PACKAGE/cu12/ holds that
variant's binaries, and whatever else differs between the variants, in the subfolders that they had in PACKAGE/.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath

from .._build.dynamic_linking import Binary
from .._build.plan import Build
from .._core import fs
from .._core.errors import Error
from .wheel_file import is_importable, list_files, read_tree

#: If a variant's binaries were moved, this file in its tree holds their old names by their new ones. It is not packed.
OLD_NAMES = ".moved"


def locate_tree(build: Build) -> Path:
    return build.type_dir / "wheel"


def name_variant(build: Build) -> str:
    return f"cu{build.toolkit.major}"


def list_folders_of(name: str) -> list[str]:
    """Returns the names of the folders that a file is in: a and b for a/b/c.py."""
    return name.split("/")[:-1]


def has_variant_folder(names: Iterable[str], variant: str) -> bool:
    return any(variant in list_folders_of(name) for name in names)


def is_package_init(name: str) -> bool:
    return bool(re.search(r"(^|/)__init__\.(py|.*so)$", name))


def find_packages(names: Iterable[str]) -> set[str]:
    """Returns the folders that have an __init__ module."""
    return {os.path.dirname(name) for name in names if is_package_init(name)} - {""}


def place_in_variant(name: str, package: str, variant: str) -> str:
    return f"{package}/{variant}{name.removeprefix(package)}"


def move_binaries(tree: Path, binaries: Mapping[str, Binary], variant: str) -> dict[str, str]:
    """Returns the binaries' old names by their new ones. A wheel with variant folders of its own is left as it is."""
    if has_variant_folder(binaries, variant):
        return {}
    packages = find_packages(list_files(tree))
    old_names = {_choose_new_name(tree, name, binaries, packages, variant): name for name in binaries}
    for new, old in old_names.items():
        os.renames(tree / old, tree / new)
    fs.save(tree / OLD_NAMES, old_names)
    return old_names


def _choose_new_name(
    tree: Path, name: str, binaries: Mapping[str, Binary], packages: Collection[str], variant: str
) -> str:
    if not is_importable(name):
        raise Error(
            f"{name} is a binary outside every package, so a wheel can hold it for one CUDA version only.",
            "Install it inside the package, or build a wheel for each version.",
        )
    for parent in reversed(PurePosixPath(name).parents):  # from the outermost folder inwards
        if str(parent) in packages:
            return place_in_variant(name, str(parent), variant)
    folder, file = os.path.split(name)
    if binaries[name].is_module:  # the module becomes a package of the same name
        return os.path.join(folder, file.partition(".")[0], variant, file)
    linked = {library.partition(".so")[0] for binary in binaries.values() for library in binary.needs}
    if file.partition(".so")[0] not in linked:
        raise Error(
            f"{name} is in no package and no module links it, so nothing could choose its CUDA version.",
            "Put it in a folder with an __init__.py, or build a wheel for each version.",
        )
    return os.path.join(folder or f"{read_tree(tree).project_name}.libs", variant, file)
