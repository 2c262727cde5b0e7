"""Adds the code by which a package selects its variant at import. That code itself is in package/_cuda_import.py."""

import ast
import codecs
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from .._build.device_code import device_code
from .._project.project import data
from . import external_libraries, layout
from .built_variant import BuiltVariant
from .wheel_file import Entry

_LOADS_BY_PATH = re.compile(rb"load_library|CDLL|LoadLibrary|dlopen|\.so\b|ExtensionFileLoader|EXTENSION_SUFFIXES")
_CODE_ENDINGS = (".py", ".pyi", "/py.typed")
_MODULE = re.compile(r"([\w/]+)(\.py|(\.abi3|\.cpython-[\w-]+)?\.so)")


def find_selecting_packages(variants: Sequence[BuiltVariant]) -> list[str]:
    """Returns the folders of the packages that must select a variant."""
    selecting = set()
    for variant in variants:
        packages = layout.find_packages(variant.wheel)
        for name, binary in variant.binaries.items():
            folder, separator, _ = name.partition(f"/{variant.name}/")
            if separator and (binary.is_module or folder in packages or f"{folder}/{variant.name}" in packages):
                selecting.add(folder)
    return sorted(selecting)


def name_variable(package: str) -> str:
    """Returns the variable with which a user picks the variant of a package, given as a folder or a dotted name."""
    return re.split(r"[./]", package)[0].upper() + "_CUDA"


def add_selectors(variants: Sequence[BuiltVariant]) -> None:
    """Changes the variants' files, so that they differ only inside their variant folders."""
    packages = find_selecting_packages(variants)
    needs_torch = any(variant.links_torch for variant in variants)
    libraries = {variant.cuda_major: _list_nvidia_libraries(variant) for variant in variants}
    gpus = {variant.cuda_major: ranges for variant in variants if (ranges := _list_gpu_ranges(variant))}
    torches = {variant.cuda_major: variant.torch_release for variant in variants if variant.torch_release}
    for package in packages:
        variables = list(dict.fromkeys(map(name_variable, (package, *packages))))
        module = '__import__(__name__ + "._cuda_import", fromlist=["Variants"])'
        selector = f"{module}.Variants({variables!a}, {needs_torch}, {libraries!a}, {gpus!a}, {torches!a})"
        init = f"{package}/__init__.py"
        shared = _list_shared_files(variants, package)
        differing = {name for name in shared if _differs(variants, name)}
        if _must_move_whole(variants, package, shared, differing):
            _move_into_variants(variants, package, shared)
            source = f'"""The package itself is in the cu* folders."""\n\n{selector}.replace(__name__)\n'.encode()
        else:
            _move_into_variants(variants, package, differing)
            statement = f"{selector}.redirect({_list_redirected_modules(variants, package)!a})  # added by doit-cuda"
            source = _insert_first_statement(variants[0].wheel[init].read(), statement)
        added = {
            init: source,
            f"{package}/_cuda_select.py": (data("extension") / "python/doit_cuda_probe/_select.py").read_bytes(),
            f"{package}/_cuda_import.py": (Path(__file__).with_name("package") / "_cuda_import.py").read_bytes(),
        }
        for variant in variants:
            for name, content in added.items():
                variant.wheel.put(name, content)


def _differs(variants: Sequence[BuiltVariant], name: str) -> bool:
    """Whether a file is in no variant folder, and yet some variant lacks it or has it with other content."""
    if any(variant.name in layout.list_folders_of(name) for variant in variants):
        return False
    return len({variant.wheel[name].read() if name in variant.wheel else None for variant in variants}) > 1


def _list_nvidia_libraries(variant: BuiltVariant) -> list[str]:
    """Returns the libraries that were left for NVIDIA's packages to bring, as paths from site-packages."""
    needed = {library for binary in variant.binaries.values() for library in binary.needs}
    paths = []
    for library in sorted(needed - set(map(os.path.basename, variant.binaries))):
        if package := external_libraries.find_nvidia_package(library, variant.cuda_major):
            paths.append(f"{package.folder}/{library}")
    return paths


def _list_gpu_ranges(variant: BuiltVariant) -> list[tuple[int, int]]:
    """Returns the oldest and the newest GPU for each kind of device code, other than that in NVIDIA's libraries."""
    major = variant.cuda_major
    own = [
        name for name in variant.binaries if not external_libraries.find_nvidia_package(os.path.basename(name), major)
    ]
    return sorted({(code.architecture, code.newest_gpu) for name in own for code in device_code(variant.tree / name)})


def _list_shared_files(variants: Sequence[BuiltVariant], package: str) -> dict[str, Entry]:
    """Returns the package's files outside its variant folders."""
    variant_folders = tuple(f"{package}/{variant.name}/" for variant in variants)
    return {
        name: entry
        for variant in variants
        for name, entry in variant.wheel.items()
        if name.startswith(f"{package}/") and not name.startswith(variant_folders)
    }


def _must_move_whole(
    variants: Sequence[BuiltVariant], package: str, shared: dict[str, Entry], differing: set[str]
) -> bool:
    """Whether each variant needs its own copy of the package, because redirecting imports would not be enough."""
    if f"{package}/__init__.py" not in variants[0].wheel:
        return True
    # Only the import of a plain module can be redirected.
    if any(layout.is_package_init(name) or not name.endswith(".py") for name in differing):
        return True
    # Python code that loads a library by its path looks beside its own file.
    if any(_LOADS_BY_PATH.search(entry.read()) for name, entry in shared.items() if name.endswith(".py")):
        return True
    has_data = any(not name.endswith(_CODE_ENDINGS) for name in shared)
    for variant in variants:
        for name, binary in variant.binaries.items():
            if not name.startswith(f"{package}/"):
                continue
            if binary.is_program:  # a program is started by its path
                return True
            # A compiled module that asks where it is may look for the data beside itself.
            if has_data and binary.is_module and b"__file__" in variant.wheel[name].read():
                return True
    return False


def _move_into_variants(variants: Sequence[BuiltVariant], package: str, names: Collection[str]) -> None:
    for variant in variants:
        for name in variant.wheel.keys() & names:
            variant.wheel[layout.place_in_variant(name, package, variant.name)] = variant.wheel.pop(name)


def _list_redirected_modules(variants: Sequence[BuiltVariant], package: str) -> list[str]:
    """Returns the modules in the variant folders, and the subpackages that exist only there, by their dotted names."""
    paths = set()
    for variant in variants:
        existing_folders = {folder for name in variant.wheel for folder in PurePosixPath(name).parents}
        variant_folder = f"{package}/{variant.name}/"
        for name in variant.wheel:
            module = _MODULE.fullmatch(name)
            if module and name.startswith(variant_folder):
                path = PurePosixPath(package, module[1].removeprefix(variant_folder))
                paths |= {path, *path.parents} - existing_folders
    return sorted(".".join(path.parts) for path in paths)


def _insert_first_statement(source: bytes, statement: str) -> bytes:
    lines = source.splitlines(keepends=True)
    count = _count_leading_lines(ast.parse(source), len(lines))
    head = b"".join(lines[:count])
    if head and not head.endswith(b"\n"):
        head += b"\n"
    tail = b"".join(lines[count:]).removeprefix(codecs.BOM_UTF8)
    return head + statement.encode() + b"\n" + tail


def _count_leading_lines(module: ast.Module, line_count: int) -> int:
    """Returns how many lines must stay first in the file: comments, the docstring and the __future__ imports."""
    if not module.body:
        return line_count
    futures = [each for each in module.body if isinstance(each, ast.ImportFrom) and each.module == "__future__"]
    if futures:
        return futures[-1].end_lineno or 0
    first = module.body[0]
    if ast.get_docstring(module) is not None:
        return first.end_lineno or 0
    return min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1
