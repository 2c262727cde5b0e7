"""Runs `auditwheel repair`, which packs the libraries that a wheel needs and finds the wheel's manylinux tag."""

import os
import sys
from pathlib import Path

from .._core import fs
from .._core.log import Log
from . import built_with, unpacked
from .binaries import find_patchelf
from .wheel_file import make_entry, retag_as_binary, write_wheel

_START_OF_1980 = "315532800"


def repair_wheel(
    tree: Path, build_name: str, libs_suffix: str, search_path: list[str], excluded: list[str], log: Log
) -> None:
    """Copies all libraries but the `excluded` from `search_path` into the folder NAME`libs_suffix` of `tree`."""
    scratch = tree.with_name("wheel.partial")
    fs.remove(scratch)
    # auditwheel makes the folder NAME.libs/cu12 only if NAME.libs is there already.
    placeholder = f"{unpacked.read_name(tree)}.libs/.placeholder"
    env = {
        **os.environ,
        "PATH": f"{os.path.dirname(find_patchelf())}:{os.environ.get('PATH', os.defpath)}",
        "AUDITWHEEL_LD_LIBRARY_PATH": ":".join(search_path),
        "SOURCE_DATE_EPOCH": _START_OF_1980,
    }
    try:
        draft = _write_draft(tree, scratch, placeholder)
        auditwheel = [sys.executable, "-m", "auditwheel", "repair"]
        options = ["-z0", "-L", libs_suffix, "-w", str(scratch / "out"), *(f"--exclude={name}" for name in excluded)]
        result = log.attempt([*auditwheel, *options, draft], env=env)
        if result.code:
            problem = f"auditwheel cannot repair the wheel of {build_name} ({result.complaint})"
            advice = "List a missing library's package in `packages`, or its recipe in `needs`."
            raise log.make_error(auditwheel, result._replace(stdout=b""), problem, advice)
        fs.remove(tree)
        unpacked.unzip_wheel(next((scratch / "out").glob("*.whl")), tree)
        (tree / placeholder).unlink()
    finally:
        fs.remove(scratch)


def _write_draft(tree: Path, folder: Path, placeholder: str) -> Path:
    """Packs `tree` for auditwheel, which takes only a .whl file."""
    python, abi, _ = unpacked.read_tags(tree)[0].split("-")
    tag = f"{python}-{abi}-{built_with.PLATFORM}"
    stem = unpacked.read_stem(tree)
    entries = unpacked.read_entries(tree, unpacked.list_files(tree))
    entries[placeholder] = make_entry("")
    # setuptools takes a package for pure Python if its libraries come as data.
    name = f"{stem}.dist-info/WHEEL"
    entries[name] = make_entry(retag_as_binary(entries[name].read_text(), tag))
    draft = folder / f"{stem}-{tag}.whl"
    write_wheel(draft, entries, compress=False)
    return draft
