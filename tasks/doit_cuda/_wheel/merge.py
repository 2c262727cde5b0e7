"""Merges the wheels for different CUDA versions into one wheel."""

import argparse
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from packaging.utils import parse_wheel_filename

from .._core import fs
from .._core.errors import Error, UsageError
from . import layout
from .wheel_file import Wheel, read_foreign_wheel

_FILE_NAME = re.compile(r"(?P<stem>.+)\.(?P<variant>cu\d\d)\.whl")
# Where two wheels' copies of one of these files differ, it is enough that they agree on these headers.
_ESSENTIAL_HEADERS = {"WHEEL": ("Tag", "Root-Is-Purelib"), "METADATA": ("Name", "Version")}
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
    variants = {variant: read_foreign_wheel(path) for variant, path in by_variant.items()}
    if len({wheel.dist_info for wheel in variants.values()}) > 1:
        raise Error("the wheels' .dist-info folders have different names or versions.", "Build both from one source.")
    if len(wheels) == 1:
        with fs.replacing(merged) as scratch:
            shutil.copyfile(wheels[0], scratch)
    else:
        merge_variants(variants).write(merged)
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


def merge_variants(variants: Mapping[str, Wheel]) -> Wheel:
    """`variants` holds each wheel under a name such as cu12."""
    merged = Wheel()
    for variant, wheel in variants.items():
        if len(variants) > 1 and not layout.has_variant_folder(wheel, variant):
            raise Error(
                f"the {variant} wheel has no {variant}/ folder.", f"Its binaries must live in a folder named {variant}."
            )
        for name, entry in wheel.items():
            owners = variants.keys() & layout.list_folders_of(name)
            if owners and variant not in owners:
                continue  # another variant's folder comes from that variant's wheel
            if name not in merged:
                merged[name] = entry
            elif not _can_share(name, merged, wheel):
                earlier = next(other for other in variants if name in variants[other])
                raise Error(
                    f"the shared file {name} differs between the {earlier} and {variant} wheels.",
                    "Build both from one source, or move the file into the versioned folders.",
                )
        _add_dependencies(merged, wheel)
    return merged


def _can_share(name: str, first: Wheel, second: Wheel) -> bool:
    """Whether the first wheel's copy of a file can serve both wheels."""
    folder, _, file = name.rpartition("/")
    if file not in _ESSENTIAL_HEADERS or folder != first.dist_info:
        return first[name].read() == second[name].read()
    ours, theirs = first.read_headers(file), second.read_headers(file)
    return all(set(ours.get_all(field, [])) == set(theirs.get_all(field, [])) for field in _ESSENTIAL_HEADERS[file])


def _add_dependencies(merged: Wheel, wheel: Wheel) -> None:
    """Each variant needs its own dependencies."""
    present = merged.read_headers("METADATA").items()
    added = ""
    for field, value in wheel.read_headers("METADATA").items():
        if field in ("Requires-Dist", "Provides-Extra") and (field, value) not in present:
            added += f"{field}: {value}\n"
    first_line, newline, rest = merged.read_info("METADATA").partition("\n")
    merged.put_info("METADATA", first_line + newline + added + rest)
