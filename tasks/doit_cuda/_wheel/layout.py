"""Where the files go in a wheel for several CUDA versions, and the code by which a package finds its half.

PACKAGE/cu12/ holds that half's binaries, and whatever else differs, in the folders that they had in PACKAGE/.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from .._core.errors import Error
from .._project.project import data
from . import archive, contents, provided
from .archive import Entry
from .binaries import Binary

Files = dict[str, Entry]
#: Marks a half whose binaries we moved. It is not packed.
MOVED = ".moved"
_INIT = re.compile(r"(^|/)__init__\.(py|.*so)$")
# Such a package looks for its binaries beside its own files.
_LOADS_BY_PATH = re.compile(rb"load_library|CDLL|LoadLibrary|dlopen|\.so\b|ExtensionFileLoader|EXTENSION_SUFFIXES")
_CODE = (".py", ".pyi", "/py.typed")
_MODULE = re.compile(r"([\w/]+)(\.py|(\.abi3|\.cpython-[\w-]+)?\.so)")


def _packages(names: Collection[str]) -> set[str]:
    return {os.path.dirname(name) for name in names if _INIT.search(name)} - {""}


def _package_of(name: str, packages: Collection[str]) -> str:
    """The outermost one, or ""."""
    return next((str(each) for each in reversed(PurePosixPath(name).parents) if str(each) in packages), "")


def is_versioned(names: Collection[str], half: str) -> bool:
    return any(half in name.split("/")[:-1] for name in names)


def move_binaries(tree: Path, found: Mapping[str, Binary], half: str) -> dict[str, str]:
    """Returns their new names. A package that has such folders of its own is left as it is."""
    if is_versioned(found, half):
        return {}
    packages, moved = _packages(contents.names(tree)), {}
    linked = {need for binary in found.values() for need in binary.needs}
    for name, binary in found.items():
        folder, file = os.path.split(name)
        if not contents.is_importable(name):
            raise Error(
                f"{name} is a binary outside every package, so a wheel can hold it for one CUDA version only.",
                "Install it inside the package, or build a wheel for each version.",
            )
        if package := _package_of(name, packages):
            moved[name] = f"{package}/{half}{name.removeprefix(package)}"
        elif binary.is_module:  # it becomes a package of the same name
            moved[name] = os.path.join(folder, file.partition(".")[0], half, file)
        elif not any(need.partition(".so")[0] == file.partition(".so")[0] for need in linked):
            raise Error(
                f"{name} is in no package and no module links it, so nothing could choose its CUDA version.",
                "Put it in a folder with an __init__.py, or build a wheel for each version.",
            )
        else:
            moved[name] = f"{folder or contents.stem(tree).partition('-')[0] + '.libs'}/{half}/{file}"
    for old, new in moved.items():
        (tree / new).parent.mkdir(parents=True, exist_ok=True)
        (tree / old).rename(tree / new)
    (tree / MOVED).touch()
    return moved


def homes(halves: Mapping[str, Mapping[str, Binary]], files: Mapping[str, Files]) -> list[str]:
    """The folders of the packages that must choose a half."""
    found = set()
    for half, binaries in halves.items():
        packages = _packages(files[half])
        for name, binary in binaries.items():
            home, separator, _ = name.partition(f"/{half}/")
            if separator and (binary.is_module or home in packages or f"{home}/{half}" in packages):
                found.add(home)
    return sorted(found)


def variable(home: str) -> str:
    return f"{home.partition('/')[0].upper()}_CUDA"


def _differing(files: Mapping[str, Files]) -> set[str]:
    """Outside the halves' own folders."""
    names = {name for each in files.values() for name in each if not files.keys() & name.split("/")[:-1]}
    return {name for name in names if len({name in each and each[name].digest for each in files.values()}) > 1}


def _move(files: Mapping[str, Files], home: str, names: Collection[str]) -> None:
    for half, own in files.items():
        for name in own.keys() & names:
            own[f"{home}/{half}{name.removeprefix(home)}"] = own.pop(name)


def _modules(files: Mapping[str, Files], home: str) -> list[str]:
    """Those that only the halves have, with the folders that hold nothing else."""
    found = set()
    for half, own in files.items():
        shared = {str(folder) for name in own for folder in PurePosixPath(name).parents}
        for name in own:
            if name.startswith(f"{home}/{half}/") and (module := _MODULE.fullmatch(name)):
                path = PurePosixPath(module[1].replace(f"{home}/{half}/", f"{home}/", 1))
                found |= {str(each) for each in (path, *path.parents) if str(each) not in shared}
    return sorted(name.replace("/", ".") for name in found)


def _with_first_statement(source: bytes, statement: str) -> bytes:
    """After the docstring and the __future__ imports, which must come first."""
    body = ast.parse(source).body
    futures = [each for each in body if isinstance(each, ast.ImportFrom) and each.module == "__future__"]
    has_docstring = body and isinstance(body[0], ast.Expr) and isinstance(body[0].value, ast.Constant)
    lines = source.splitlines(keepends=True)
    if before := futures or (body[:1] if has_docstring else []):
        count = before[-1].end_lineno or 0
    elif body:
        count = min(each.lineno for each in (body[0], *getattr(body[0], "decorator_list", ()))) - 1
    else:
        count = len(lines)
    head = b"".join(lines[:count])
    tail = b"".join(lines[count:]).removeprefix(b"\xef\xbb\xbf")
    return head + b"\n" * bool(head and not head.endswith(b"\n")) + statement.encode() + b"\n" + tail


def _asks_where_it_is(files: Mapping[str, Files], found: Mapping[str, Mapping[str, Binary]], home: str) -> bool:
    """Whether a compiled module of the package may look for data beside itself."""
    modules = ((half, name) for half in found for name, each in found[half].items() if each.is_module)
    return any(b"__file__" in files[half][name].read() for half, name in modules if name.startswith(f"{home}/"))


def _from_nvidia(binaries: Mapping[str, Binary], major: int) -> list[str]:
    """The libraries that were left out for NVIDIA's packages to bring, with their folders there."""
    packed = set(map(os.path.basename, binaries))
    needs = sorted({need for binary in binaries.values() for need in binary.needs} - packed)
    return [f"{known[2]}/{need}" for need in needs if (known := provided.nvidias(need, major))]


def _goes_by_paths(
    files: Mapping[str, Files], found: Mapping[str, Mapping[str, Binary]], home: str, shared: Files
) -> bool:
    """Whether the package loads a library by its path, or a compiled module looks for data beside itself."""
    if any(_LOADS_BY_PATH.search(each.read()) for name, each in shared.items() if name.endswith(".py")):
        return True
    return any(not name.endswith(_CODE) for name in shared) and _asks_where_it_is(files, found, home)


def add_selectors(files: Mapping[str, Files], found: Mapping[str, Mapping[str, Binary]], *, needs_torch: bool) -> None:
    """Changes each half's `files`, so that they differ in their own folders alone."""
    every, differing = homes(found, files), _differing(files)
    programs = [name for binaries in found.values() for name, each in binaries.items() if each.is_program]
    libraries = {int(half[2:]): _from_nvidia(binaries, int(half[2:])) for half, binaries in found.items()}
    for home in every:
        init, first = f"{home}/__init__.py", next(iter(files.values()))
        shared = {
            name: entry
            for own in files.values()
            for name, entry in own.items()
            if name.startswith(f"{home}/") and name.removeprefix(f"{home}/").partition("/")[0] not in files
        }
        is_namespace = init not in first
        has_programs = any(name.startswith(f"{home}/") for name in programs)
        cannot_redirect = any(_INIT.search(name) or not name.endswith(".py") for name in differing & shared.keys())
        is_whole = is_namespace or has_programs or cannot_redirect or _goes_by_paths(files, found, home, shared)
        _move(files, home, shared.keys() if is_whole else differing & shared.keys())
        variables = list(dict.fromkeys(map(variable, (home, *every))))
        arguments = f"{variables!a}, {needs_torch}, {libraries!a}"
        call = f'__import__(__name__ + "._cuda_import", fromlist=["Halves"]).Halves({arguments})'
        if is_whole:
            text = f'"""The package itself is in the cu* folders."""\n\n{call}.replace(__name__)\n'.encode()
        else:
            text = _with_first_statement(
                first[init].read(), f"{call}.redirect({_modules(files, home)!a})  # added by doit-cuda"
            )
        added = {
            init: text,
            f"{home}/_cuda_select.py": (data("extension") / "python/doit_cuda_probe/_select.py").read_bytes(),
            f"{home}/_cuda_import.py": (Path(__file__).with_name("package") / "_cuda_import.py").read_bytes(),
        }
        for own in files.values():
            own |= {name: archive.text_entry(each.decode(errors="surrogateescape")) for name, each in added.items()}
