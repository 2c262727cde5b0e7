"""A project's recipes, and the folders and tools with which each is built."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import _lazy
from .._core import fs
from .._core.errors import Error, UsageError
from .._project.project import Project, data
from .._project.recipe import Recipe, read_recipes
from .._toolchain import choice, toolchain
from .._toolchain.toolchain import Toolchain
from .._toolchain.toolkit import Toolkit
from . import builtin, stamps
from .budget import Budget

#: The steps that each build type has for itself.
BY_TYPE = ("configure", "build", "ctest", "wheel", "trial")


class Plan:
    def __init__(self, project: Project, coded: Sequence[Recipe] = ()) -> None:
        self.project = project
        built_in = {"nvbandwidth": builtin.nvbandwidth(project), "extension": builtin.extension(project)}
        own = read_recipes(project.pyproject, coded, built_in=built_in, systems=("cmake", "make", "python", "command"))
        self.own = list(own)
        self.recipes = built_in | own
        #: What `doit build` builds.
        self.default = self.own or (["extension"] if project.settings.binary else list(self.recipes))
        self.needed = {need for each in self.recipes.values() for need in each.needs}
        self.budget = Budget(project)
        #: In doit's main process: why builds failed, by their names.
        self.errors: dict[str, Error] = {}
        self._said: set[str] = set()
        self._builds: dict[tuple[str, str | None, str], Build] = {}
        self._toolkits: dict[str, Toolkit] = {}
        self._toolchains: dict[tuple[Toolkit, bool], Toolchain] = {}
        self._download_errors: dict[str, Error] = {}
        self._lock = threading.Lock()

    def build(self, name: str, portable_for: str | None = None, python: str = "") -> Build:
        """`portable_for` is a value of the cuda setting, or "": the recipe is then built apart, for any GPU.

        `python` is a value of that setting, for a wheel.
        """
        key = (name, portable_for, python)
        return self._builds.setdefault(key, Build(self, self.recipes[name], portable_for, python))

    @property
    def may_be_packages(self) -> list[str]:
        """The project's recipes that may be Python packages. For some, only the source can tell."""
        recipes = (self.recipes[name] for name in self.own)
        return [each.name for each in recipes if each.wheel or (each.system in (None, "python") and not each.commands)]

    def pythons(self, name: str) -> tuple[str, ...]:
        """The values of `python` for a recipe's wheels. The probe's one wheel serves every Python."""
        return (self.project.settings.python if name in self.own else ()) or ("",)

    @property
    def portable_for(self) -> tuple[str, ...]:
        """The values of `portable_for` that a wheel or bundle can ask for."""
        return self.project.settings.cuda or ("",)

    def once(self, what: str) -> bool:
        """Whether `what` has yet to be said in this run."""
        with self._lock:
            first = what not in self._said
            self._said.add(what)
        return first

    @property
    def requested_cuda(self) -> str:
        requests = self.project.settings.cuda
        if len(requests) > 1:
            raise UsageError(
                f"cuda={','.join(requests)} names several toolkits.", "Only `doit wheel` takes more than one."
            )
        return requests[0] if requests else ""

    def toolkit(self, requested: str, *, download: bool = False) -> Toolkit:
        if requested not in self._toolkits:
            with self._lock:
                if requested not in self._toolkits:
                    self._toolkits[requested] = (
                        self._download(requested) if download else choice.choose(self.project, requested)
                    )
        return self._toolkits[requested]

    def toolchain(self, toolkit: Toolkit, *, portable: bool, download: bool = False) -> Toolchain:
        if (key := (toolkit, portable)) not in self._toolchains:
            with self._lock:
                if key not in self._toolchains:
                    self._toolchains[key] = toolchain.choose(
                        self.project, toolkit, portable=portable, download=download
                    )
        return self._toolchains[key]

    def _download(self, requested: str) -> Toolkit:
        if requested not in self._download_errors:
            try:
                return _lazy.install.ensure(self.project, requested)
            except Error as error:
                self._download_errors[requested] = error
        raise self._download_errors[requested]

    @cached_property
    def cmake(self) -> str:
        # Importing the cmake package takes longer than a whole run with nothing to do.
        spec = find_spec("cmake")
        folders = (spec and spec.submodule_search_locations) or []
        return _program("cmake", [f"{folder}/data/bin" for folder in folders])

    @cached_property
    def ninja(self) -> str:
        return pip_program("ninja")


def pip_program(name: str) -> str:
    """Ninja's or patchelf's. Their wheels put it beside the scripts: of a prefix, or of `pip install --target`."""
    spec = find_spec("ninja")
    package = Path(spec.origin).parents if spec and spec.origin else None
    folders = [f"{parent}/bin" for parent in list(package or ())[1:5]]
    return _program(name, [*folders, os.path.dirname(sys.executable)])


def _program(name: str, folders: list[str]) -> str:
    for folder in [*folders, *os.get_exec_path()]:
        if os.access(path := os.path.join(folder, name), os.X_OK) and os.path.isfile(path):
            return os.path.abspath(path)
    raise Error(f"{name} was not found.", f"Run `pip install {name}`.")


def _label(requested: str) -> str:
    return requested if choice.is_version(requested) else fs.digest(os.fsencode(requested))[:8]


class Build:
    """One recipe in one folder of .work/."""

    def __init__(self, plan: Plan, recipe: Recipe, portable_for: str | None, python: str = "") -> None:
        self.plan = plan
        self.project = plan.project
        self.recipe = recipe
        self.portable_for = portable_for
        self.python = python
        self.name = recipe.name
        if portable_for is not None:
            self.name += f"@cuda{_label(portable_for)}" if portable_for else "@portable"
        if python:
            self.name += f"-py{_label(python)}"
        self.folder = self.project.work / self.name
        asked = self.project.settings.build_type
        self.type = asked or os.environ.get("CMAKE_BUILD_TYPE") or "Release"
        #: Holds what depends on build_type. All types share the source and the packages.
        self.variant_dir = self.folder / asked.lower() if asked and asked != "Release" else self.folder

    @property
    def build_dir(self) -> Path:
        return self.variant_dir / "build"

    @property
    def install_dir(self) -> Path:
        return self.variant_dir / "install"

    @property
    def python_dir(self) -> Path:
        return self.variant_dir / "python"

    @property
    def develop_dir(self) -> Path:
        """While it exists, each build puts the recipe's Python package there."""
        return self.folder / "develop"

    @property
    def is_needed(self) -> bool:
        return self.recipe.name in self.plan.needed

    @property
    def prefixes(self) -> list[Path]:
        """Where the recipes that need this one look. A Makefile often has no rule to install."""
        built_in_place = [] if self.configuration.system == "cmake" else [self.build_dir / self.recipe.subdir]
        return [self.install_dir, *built_in_place]

    @property
    def deps_dir(self) -> Path:
        return self.folder / "deps"

    @property
    def origin(self) -> Path:
        """The unpatched files of a `path` or `url` recipe."""
        if self.recipe.url:
            return self.folder / "pristine"
        return Path(os.path.normpath(self.project.root / os.path.expanduser(self.recipe.path or "")))

    @property
    def source(self) -> Path:
        """The tree that is compiled: the user's own, unless it was fetched or has to be patched."""
        return self.origin if self.recipe.path and not self.recipe.patches else self.folder / "src"

    @property
    def is_pinned(self) -> bool:
        """Whether its source is one that nobody works on, so that its builds are worth keeping for others."""
        return not self.recipe.path or self.origin == data("extension")

    @property
    def outputs(self) -> list[Path]:
        return [self.build_dir / name for name in self.recipe.outputs]

    @property
    def needs(self) -> list[Build]:
        """Every recipe that this one needs, directly or not."""
        found: dict[str, Build] = {}
        pending = list(self.recipe.needs)
        while pending:
            if (name := pending.pop(0)) not in found:
                found[name] = self.plan.build(name, self.portable_for)
                pending += found[name].recipe.needs
        return list(found.values())

    @property
    def requested_cuda(self) -> str:
        return self.plan.requested_cuda if self.portable_for is None else self.portable_for

    @property
    def toolkit(self) -> Toolkit:
        return self.plan.toolkit(self.requested_cuda)

    @property
    def toolchain(self) -> Toolchain:
        return self.plan.toolchain(self.toolkit, portable=self.portable_for is not None)

    def download_tools(self) -> None:
        toolkit = self.plan.toolkit(self.requested_cuda, download=True)
        self.plan.toolchain(toolkit, portable=self.portable_for is not None, download=True)

    def listing(self, tree: Path) -> list[str]:
        """The files of a source tree, which may be the project's own folder."""
        return fs.walk(tree, frozenset(map(str, self.project.own_folders)))

    def _of_step(self, step: str, ending: str) -> Path:
        return (self.variant_dir if step in BY_TYPE else self.folder) / f"{step}.{ending}"

    def stamp(self, step: str) -> Path:
        return self._of_step(step, "stamp")

    def names(self, step: str) -> Path:
        return self._of_step(step, "names")

    def receipt(self, step: str) -> Path:
        return self._of_step(step, "receipt")

    def seen(self, step: str) -> Path:
        return self._of_step(step, "seen")

    def log(self, step: str) -> Path:
        return self._of_step(step, "log")

    @property
    def toolchain_file(self) -> Path:
        """Stands for the compilers with all their parts, in ccache's key."""
        return self.variant_dir / "toolchain.txt"

    @property
    def ledger(self) -> Path:
        return self.variant_dir / "ledger.json"

    def _result(self, step: str) -> dict[str, Any]:
        if (fields := stamps.load(self.stamp(step))) is None:
            raise Error(f"{step}:{self.name} has not run.", f"Run `doit build:{self.name}`.")
        return fields

    @property
    def checkout(self) -> stamps.Checkout:
        return stamps.Checkout(**self._result("clone"))

    @property
    def deps(self) -> stamps.Supplies:
        return stamps.Supplies(**self._result("deps"))

    @property
    def configuration(self) -> stamps.Configuration:
        return stamps.Configuration(**self._result("configure"))

    @property
    def made(self) -> stamps.Made:
        return stamps.Made(**self._result("build"))
