"""Merges the wheels for different CUDA versions into one wheel."""

import argparse
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from packaging.utils import parse_wheel_filename

from .._core import fs
from .._core.errors import Error, UsageError
from . import layout
from .wheel_file import Entries, Entry, make_entry, name_dist_info, open_wheel, write_wheel

_FILE_NAME = re.compile(r"(?P<stem>.+)\.(?P<variant>cu\d\d)\.whl")
# These are the parts that parse_wheel_filename returns.
_PARTS_OF_NAME = ("names", "versions", "build tags", "tags")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.", "Run `doit merge_wheels WHEEL... -o DIR`.")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="doit merge_wheels", add_help=False)
    parser.add_argument("wheels", nargs="+", metavar="WHEEL")
    parser.add_argument("-o", "--output-dir")
    return parser.parse_intermixed_args(words)


def merge_wheels(wheels: Sequence[Path], folder: Path) -> Path:
    """Merges wheels with names such as NAME.cu12.whl, and returns the path of NAME.whl in `folder`."""
    by_variant = _sort_by_variant(wheels)
    oldest = min(by_variant)
    merged = folder / by_variant[oldest].name.replace(f".{oldest}.whl", ".whl")
    with ExitStack() as stack:
        variants = {variant: stack.enter_context(open_wheel(wheel)) for variant, wheel in by_variant.items()}
        if len({name_dist_info(entries) for entries in variants.values()}) > 1:
            raise Error(
                "the wheels' .dist-info folders have different names or versions.", "Build both from one source."
            )
        if len(wheels) == 1:
            with fs.replacing(merged) as scratch:
                shutil.copyfile(wheels[0], scratch)
        else:
            write_wheel(merged, merge_entries(variants))
    return merged


def _sort_by_variant(wheels: Sequence[Path]) -> dict[str, Path]:
    """Returns the wheels from the oldest CUDA to the newest, after checking that their names fit together."""
    by_variant: dict[str, Path] = {}
    parts = {}
    for wheel in wheels:
        match = _FILE_NAME.fullmatch(wheel.name)
        if not match:
            raise UsageError(
                f"{wheel.name} does not end in .cu12.whl or .cu13.whl.", "Rename it for the CUDA version that built it."
            )
        try:
            parts[wheel] = parse_wheel_filename(f"{match['stem']}.whl")
        except ValueError as error:
            raise UsageError(f"{wheel.name} is not named as a wheel: {error}.") from None
        pairs = zip(_PARTS_OF_NAME, parts[wheel], parts[wheels[0]], strict=True)
        differing = [label for label, own, first in pairs if own != first]
        if differing:
            raise Error(
                f"{wheels[0].name} and {wheel.name} have different {differing[0]}.",
                "Build both from one source, for one Python and platform.",
            )
        variant = match["variant"]
        if variant in by_variant:
            raise Error(
                f"the CUDA version {variant} is given twice: {by_variant[variant]} and {wheel}.",
                "Give one wheel for each.",
            )
        by_variant[variant] = wheel
    return dict(sorted(by_variant.items()))


def merge_entries(variants: Mapping[str, Entries]) -> Entries:
    """`variants` holds the entries of each wheel, under a name such as cu12."""
    merged: Entries = {}
    for variant, entries in variants.items():
        if len(variants) > 1 and not layout.has_variant_folder(entries, variant):
            raise Error(
                f"the {variant} wheel has no {variant}/ folder.", f"Its binaries must live in a folder named {variant}."
            )
        for name, entry in entries.items():
            owners = variants.keys() & layout.list_folders_of(name)
            if owners and variant not in owners:
                continue  # another variant's folder comes from that variant's wheel
            reconciled = _reconcile_entries(name, merged.get(name, entry), entry)
            if not reconciled:
                earlier = next(other for other in variants if name in variants[other])
                raise Error(
                    f"the shared file {name} differs between the {earlier} and {variant} wheels.",
                    "Build both from one source, or move the file into the versioned folders.",
                )
            merged[name] = reconciled
    return merged


def _reconcile_entries(name: str, first: Entry, second: Entry) -> Entry | None:
    """Returns one entry for a file that two wheels have, or None if no entry can serve both wheels."""

    def agree_on(*fields: str) -> bool:
        return sorted(_list_headers(first, *fields)) == sorted(_list_headers(second, *fields))

    if first.digest == second.digest:
        return first
    if name.endswith(".dist-info/WHEEL") and agree_on("Tag:", "Root-Is-Purelib:"):  # the generator may differ
        return first
    if name.endswith(".dist-info/METADATA") and agree_on("Name:", "Version:"):
        # Each variant needs its own dependencies.
        fields = ("Requires-Dist:", "Provides-Extra:")
        present = _list_headers(first, *fields)
        added = "".join(f"{line}\n" for line in _list_headers(second, *fields) if line not in present)
        first_line, newline, rest = first.read_text().partition("\n")
        return make_entry(first_line + newline + added + rest)
    return None


def _list_headers(entry: Entry, *fields: str) -> list[str]:
    headers = re.split(r"\r?\n\r?\n", entry.read_text(), maxsplit=1)[0]
    return [line for line in headers.splitlines() if line.startswith(fields)]
