"""Holds a wheel to the torch that it was built against. Only torch's stable ABI lasts from one release to the next."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from .._build.plan import Build
from .._python.installed_torch import examine_torch
from . import built_with
from .binaries import list_undefined_symbols
from .wheel_file import Wheel

# The stable ABI is a set of C functions. These are torch's C++ namespaces as mangled, and its Python bindings.
_UNSTABLE_SYMBOL = re.compile(r"_Z[A-Z]*(2at|3c10|4c10d|5torch|6caffe2)|(_Z\d+)?THP")


def name_release(version: str) -> str:
    """Returns 2.9 for 2.9.1+cu126."""
    return ".".join(version.split(".")[:2])


def find_needed(build: Build, binaries: Iterable[Path]) -> str:
    """Returns the release, such as 2.9, that these binaries need, or "" if they run with any or with none."""
    if not any(_UNSTABLE_SYMBOL.match(symbol) for path in binaries for symbol in list_undefined_symbols(path)):
        return ""
    python = built_with.find_python(build)
    folder = python.find_package("torch")
    return name_release(examine_torch(build.project.cache, python.path, folder).version) if folder else ""


def require(wheel: Wheel, releases: Collection[str]) -> None:
    """Narrows each requirement of torch to these releases, and adds one if there is none."""
    specifier = _allow_only(releases)

    def narrow(line: re.Match[str]) -> str:
        requirement = Requirement(line[1])
        if canonicalize_name(requirement.name) != "torch" or requirement.url:  # an address names one build already
            return line[0]
        requirement.specifier &= specifier
        return f"Requires-Dist: {requirement}"

    headers, blank_line, description = wheel.read_info("METADATA").partition("\n\n")
    headers = re.sub(r"(?m)^Requires-Dist: *(.*)$", narrow, headers)
    if not any(canonicalize_name(each.name) == "torch" for each in wheel.requirements):
        headers = f"{headers.rstrip()}\nRequires-Dist: torch{specifier}"
    wheel.put_info("METADATA", headers.rstrip() + (blank_line or "\n") + description)


def _allow_only(releases: Collection[str]) -> SpecifierSet:
    """A specifier has no "or", so it names a range and the gaps in it."""
    numbers = sorted({tuple(map(int, release.split("."))) for release in releases})
    (first_major, first_minor), (last_major, last_minor) = numbers[0], numbers[-1]
    if len(numbers) == 1:
        return SpecifierSet(f"=={first_major}.{first_minor}.*")
    between = range(first_minor, last_minor) if first_major == last_major else ()
    gaps = [f"!={first_major}.{minor}.*" for minor in between if (first_major, minor) not in numbers]
    return SpecifierSet(",".join([f">={first_major}.{first_minor}", f"<{last_major}.{last_minor + 1}", *gaps]))
