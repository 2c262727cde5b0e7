"""Chooses the GPU architectures to build for, and spells them for CMake, nvcc and torch."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._core import cuda_driver
from .._core.errors import Error, UsageError
from .._project.architectures import TEGRA, VARIABLES
from .._project.project import Project
from .toolkit import Toolkit

# Data centres and workstations have these generations. Code for X.0 also runs on X.y.
_COMMON = (70, 75, 80, 90, 100, 120)
_GROUPS = ("all", "all-major")


class Architecture(NamedTuple):
    number: int
    #: "a" for code that runs on one chip alone, "f" for one family of chips, or "".
    suffix: str
    has_machine_code: bool
    has_ptx: bool

    @classmethod
    def parse(cls, word: str) -> "Architecture":
        """Reads CMake's spelling, such as 90a-real."""
        name, _, kind = word.partition("-")
        digits = name.rstrip("af")
        return cls(int(digits), name.removeprefix(digits), kind != "virtual", kind != "real")

    @property
    def name(self) -> str:
        return f"{self.number}{self.suffix}"

    @property
    def gencode_options(self) -> list[str]:
        codes = {"sm": self.has_machine_code, "compute": self.has_ptx}
        return [f"-gencode=arch=compute_{self.name},code={code}_{self.name}" for code in codes if codes[code]]

    @property
    def for_torch(self) -> str:
        return re.sub(r"(\d\D?)$", r".\1", self.name) + ("+PTX" if self.has_ptx else "")


def architectures(project: Project, toolkit: Toolkit, portable: bool) -> list[str]:
    """Returns a value for CMAKE_CUDA_ARCHITECTURES. `portable` is for a wheel or a bundle."""
    asked = [word for word in project.settings.arch if word != "native"]
    unsupported = [word for word in asked if not _can_build(word, toolkit)]
    # A container image may set such a variable for its own toolkit, and not know this machine's GPU.
    is_only_a_hint = arch_variable(project) is not None
    if unsupported and not is_only_a_hint:
        supported = ", ".join(map(str, toolkit.architectures))
        raise UsageError(
            f"arch={unsupported[0]}: CUDA {toolkit.release} cannot build for it.",
            f"It supports {supported}. Change arch=, or choose another toolkit with cuda=.",
        )
    asked = [word for word in asked if word not in unsupported]
    if len(asked) == 1 and asked[0] in _GROUPS:
        return asked
    asked = _expand_groups(asked, toolkit)  # CMake takes a group only alone
    if asked and (portable or not is_only_a_hint):
        return asked
    gpus = []
    if not portable or "native" in project.settings.arch:
        gpus = cuda_driver.remembered(project.cache).architectures
    if not (gpus or asked):
        *older, newest = [number for number in _COMMON if number in toolkit.architectures] or toolkit.architectures
        return [*(f"{number}-real" for number in older), str(newest)]
    covered = {Architecture.parse(word).number for word in asked}
    return list(dict.fromkeys(asked + [_for_gpu(gpu, toolkit) for gpu in gpus if gpu not in covered]))


def arch_variable(project: Project) -> str | None:
    """Returns the variable of another tool, such as CUDAARCHS, if the arch setting has its value from there."""
    place = project.places.get("arch")
    return place if place in VARIABLES else None


def is_arch_given(project: Project) -> bool:
    """Whether the user gave the arch setting itself, which then outranks a project's own architectures."""
    return bool(project.settings.arch) and not arch_variable(project)


def parse_all(words: Sequence[str], toolkit: Toolkit) -> list[Architecture]:
    """Reads what `architectures` returns, and puts the oldest architecture first."""
    return sorted(map(Architecture.parse, _expand_groups(words, toolkit)), key=lambda each: each.number)


def _expand_groups(words: Sequence[str], toolkit: Toolkit) -> list[str]:
    members = []
    if any(word in _GROUPS for word in words):
        members = [str(number) for number in toolkit.architectures if "all" in words or number % 10 == 0]
    return list(dict.fromkeys(members + [word for word in words if word not in _GROUPS]))


def _can_build(word: str, toolkit: Toolkit) -> bool:
    if word in _GROUPS:
        return True
    architecture = Architecture.parse(word)
    if architecture.number not in toolkit.architectures:
        return False
    if architecture.suffix == "f":  # families came with Blackwell and CUDA 12.9
        return architecture.number >= 100 and (toolkit.major > 12 or toolkit.release == "12.9")
    return architecture.suffix != "a" or architecture.number >= 90  # code for one chip came with Hopper


def _for_gpu(gpu: int, toolkit: Toolkit) -> str:
    """A GPU that is newer than the toolkit gets the nearest older code, with its PTX."""
    if gpu in toolkit.architectures:
        return f"{gpu}-real"
    older = [number for number in toolkit.architectures if number < gpu and number not in TEGRA]
    if not older:
        problem = f"CUDA {toolkit.release} cannot build for the sm_{gpu} GPU here."
        raise Error(problem, f"Run again with cuda={toolkit.major - 1}.")
    return str(max(older))
