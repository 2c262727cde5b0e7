"""Finds what is probably a mistake in a variant, although the wheel can be built and imported."""

import os
from collections.abc import Iterator

from .._build import inspection, python_setup, relocation
from .._build.device_code import LOOSE_ENDINGS, device_code
from .._toolchain import manylinux
from . import built_with, external_libraries
from .binaries import list_needed_versions
from .built_variant import BuiltVariant
from .wheel_file import is_importable

PYPI_SIZE_LIMIT = 100 << 20


def list_warnings(variant: BuiltVariant) -> Iterator[str]:
    has_python_files = any(is_importable(name) and name.endswith(".py") for name in variant.wheel)
    if not has_python_files and not variant.modules:
        yield "the wheel holds NO PYTHON PACKAGE, so nothing in it can be imported; install its .py files too"
    if not any(name.endswith(LOOSE_ENDINGS) or device_code(variant.tree / name) for name in variant.wheel):
        advice = inspection.advise_on_device_code(variant.build)
        yield f"the wheel holds NO DEVICE CODE for CUDA {variant.cuda_major}; {advice}"
    if variant.has_undeclared_torch:
        yield "the wheel links torch, and does not declare it; add torch to the project's dependencies"
    yield from _warn_of_newer_system(variant)
    yield from _warn_of_large_libraries(variant)
    yield from _warn_of_local_paths(variant)


def _warn_of_newer_system(variant: BuiltVariant) -> Iterator[str]:
    """What the supplied compiler builds fits its tag, so the cause is a library that was built elsewhere."""
    if not variant.build.compilers.supplied_folder:
        return
    for name in variant.binaries:
        versions = [each.name for each in list_needed_versions(variant.tree / name) if manylinux.is_too_new(each.name)]
        if versions:
            yield (
                f"the wheel is not {manylinux.TAG}, as {name} needs {', '.join(sorted(versions))}; "
                "build that library from source, as a recipe in needs, or take an older build of it"
            )


def _warn_of_large_libraries(variant: BuiltVariant) -> Iterator[str]:
    for name in variant.binaries:
        library = os.path.basename(name)
        package = external_libraries.find_nvidia_package(library, variant.cuda_major)
        if package and ".libs/" in name and (variant.tree / name).stat().st_size > PYPI_SIZE_LIMIT // 10:
            yield f"{library} is copied into the wheel; declare {package.name} as a dependency to leave it out"


def _warn_of_local_paths(variant: BuiltVariant) -> Iterator[str]:
    folders = python_setup.map_local_folders(variant.build, built_with.find_python(variant.build))
    # Every machine has /usr, and a single word such as /app may be in a file for any reason.
    local_folders = {path: path for path in folders if not path.startswith("/usr/") and path.count("/") > 1}
    for name, entry in variant.wheel.items():
        if paths := relocation.find_roots_in(entry.read(), local_folders):
            yield f"{name} holds this machine's path {max(paths, key=len)}, which the project itself writes there"
