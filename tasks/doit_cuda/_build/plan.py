"""A project's recipes, and the folders and tools with which each is built."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from .._core import fs
from .._core.errors import Error, UsageError
from .._project.project import Project, data
from .._project.recipe import Recipe, read_recipes
from .._toolchain import architecture_choice, toolkit_choice
from .._toolchain.architecture_choice import Architecture
from .._toolchain.compiler_choice import CompilerChoice, Compilers
from .._toolchain.toolkit import Toolkit
from .._trace.inputs import States
from . import builtin_recipes, stamps
from .budget import Budget
from .systems import SYSTEMS

#: The steps that each build type has for itself.
BY_TYPE = ("configure", "build", "ctest", "wheel", "trial")


class Plan:
    def __init__(self, project: Project, coded: Sequence[Recipe] = ()) -> None:
        self.project = project
        built_in = {
            "nvbandwidth": builtin_recipes.nvbandwidth(project),
            "extension": builtin_recipes.extension(project),
        }
        own = read_recipes(project.pyproject, coded, built_in=built_in, systems=SYSTEMS)
        self.own = list(own)
        self.recipes = built_in | own
        #: The recipes that `doit build` builds.
        self.default = self.own or (["extension"] if project.settings.binary else list(self.recipes))
        self.needed = {need for recipe in self.recipes.values() for need in recipe.needs}
        self.budget = Budget(project)
        #: In doit's main process: why builds failed, by their names.
        self.errors: dict[str, Error] = {}
        self._said: set[str] = set()
        self._toolkits: dict[str, Toolkit] = {}
        self._compilers: dict[tuple[Toolkit, bool], Compilers] = {}
        self._download_errors: dict[str, Error] = {}
        self._lock = threading.Lock()

    def build(self, name: str, portable_for: str | None = None, python: str = "") -> "Build":
        """With `portable_for`, a value of the cuda setting or "", the recipe is built apart and for any GPU.

        `python` is a value of the python setting, for a wheel.
        """
        return Build(self, self.recipes[name], portable_for, python)

    @property
    def may_be_packages(self) -> list[str]:
        """The project's recipes that may be Python packages. For some, only the source can tell."""
        recipes = (self.recipes[name] for name in self.own)
        return [each.name for each in recipes if each.wheel or (each.system in (None, "python") and not each.commands)]

    def pythons(self, name: str) -> tuple[str, ...]:
        """Returns the values of `python` for a recipe's wheels. The probe's one wheel serves every Python."""
        if name in self.own and self.project.settings.python:
            return self.project.settings.python
        return ("",)

    @property
    def portable_for(self) -> tuple[str, ...]:
        """The values of `portable_for` that a wheel or bundle can ask for."""
        return self.project.settings.cuda or ("",)

    def is_first_mention(self, topic: str) -> bool:
        """Recipes that build side by side share their tools, which are to be named once."""
        with self._lock:
            is_first = topic not in self._said
            self._said.add(topic)
        return is_first

    @property
    def requested_cuda(self) -> str:
        requests = self.project.settings.cuda
        if len(requests) > 1:
            raise UsageError(
                f"cuda={','.join(requests)} names several toolkits.", "Only `doit wheel` takes more than one."
            )
        return requests[0] if requests else ""

    def toolkit(self, requested: str, *, download: bool = False) -> Toolkit:
        if requested in self._toolkits:  # another thread may hold the lock for a long download
            return self._toolkits[requested]
        with self._lock:
            if requested not in self._toolkits and download:
                self._toolkits[requested] = self._download_toolkit(requested)
            elif requested not in self._toolkits:
                self._toolkits[requested] = toolkit_choice.choose(self.project, requested)
        return self._toolkits[requested]

    def _download_toolkit(self, requested: str) -> Toolkit:
        """A download that has failed is not tried again for the next recipe."""
        if requested not in self._download_errors:
            try:
                return toolkit_choice.choose_or_download(self.project, requested)
            except Error as error:
                self._download_errors[requested] = error
        raise self._download_errors[requested]

    def compilers(self, toolkit: Toolkit, *, portable: bool, download: bool = False) -> Compilers:
        key = (toolkit, portable)
        if key in self._compilers:
            return self._compilers[key]
        with self._lock:
            if key not in self._compilers:
                choice = CompilerChoice(self.project, toolkit, download=download)
                self._compilers[key] = choice.choose(portable=portable)
        return self._compilers[key]


def _label(requested: str) -> str:
    return requested if toolkit_choice.is_version(requested) else fs.digest(os.fsencode(requested))[:8]


class Build:
    """One recipe in one folder of .work/."""

    def __init__(self, plan: Plan, recipe: Recipe, portable_for: str | None, python: str = "") -> None:
        self.plan = plan
        self.project = plan.project
        self.recipe = recipe
        self.portable_for = portable_for
        #: The build is for a wheel or a bundle, which must run on other machines.
        self.is_portable = portable_for is not None
        self.python = python
        self.name = recipe.name
        if self.is_portable:
            self.name += f"@cuda{_label(portable_for)}" if portable_for else "@portable"
        if python:
            self.name += f"-py{_label(python)}"
        self.folder = self.project.work / self.name
        asked_type = self.project.settings.build_type
        self.type = asked_type or os.environ.get("CMAKE_BUILD_TYPE") or "Release"
        #: Holds what depends on build_type. All types share the source and the packages.
        self.type_dir = self.folder / asked_type.lower() if asked_type and asked_type != "Release" else self.folder

    @cached_property
    def build_dir(self) -> Path:
        return self.type_dir / "build"

    @property
    def install_dir(self) -> Path:
        return self.type_dir / "install"

    @property
    def tree_dir(self) -> Path:
        """For a `path` inside a repository, this stands for that repository and holds the real build folder."""
        return self.type_dir / "tree"

    @property
    def own_folders(self) -> tuple[Path, ...]:
        """These hold only what the build makes, and each build starts them afresh."""
        return self.build_dir, self.install_dir, self.tree_dir

    @property
    def configured_dir(self) -> Path:
        """A copy of the build folder as CMake's configuring left it."""
        return self.type_dir / "configured"

    @property
    def jobs_dir(self) -> Path:
        return self.type_dir / "jobs"

    @property
    def headers_dir(self) -> Path:
        """Holds links to what this recipe has built and installed, for the compilers of those that need it."""
        return self.type_dir / "headers"

    @property
    def backend_dir(self) -> Path:
        """A Python backend works in build/ of this folder, and leaves its wheel in dist/."""
        return self.build_dir / ".doit-cuda"

    @property
    def python_dir(self) -> Path:
        return self.type_dir / "python"

    @property
    def develop_dir(self) -> Path:
        """While this folder exists, each build puts the recipe's Python package there."""
        return self.folder / "develop"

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
    def source_subdir(self) -> Path:
        """The folder with the project's CMakeLists.txt, pyproject.toml or Makefile."""
        return self.source / self.recipe.subdir

    @property
    def leader(self) -> "Build | None":
        """The plain build, if this portable one is to have the same commit and the same edits as that one."""
        plain = Build(self.plan, self.recipe, None)
        if not self.is_portable or self.source == self.origin:
            return None
        may_move = self.recipe.git and not self.recipe.commit and not self.project.lock.in_force
        return plain if may_move or plain.source.is_dir() else None

    @property
    def is_pinned(self) -> bool:
        """Whether nobody works on the source, so that its builds are worth keeping in the build cache."""
        return not self.recipe.path or self.origin == data("extension")

    @property
    def has_users_source(self) -> bool:
        """Whether `source` is the very folder in which the user works."""
        return not self.is_pinned and self.source == self.origin

    @property
    def outputs(self) -> list[Path]:
        return [self.build_dir / name for name in self.recipe.outputs]

    @property
    def is_needed(self) -> bool:
        return self.recipe.name in self.plan.needed

    @property
    def needs(self) -> list["Build"]:
        """Every recipe that this one needs, directly or not."""
        found: dict[str, Build] = {}
        pending = list(self.recipe.needs)
        while pending:
            name = pending.pop(0)
            if name not in found:
                found[name] = self.plan.build(name, self.portable_for)
                pending += found[name].recipe.needs
        return list(found.values())

    @property
    def prefixes(self) -> list[Path]:
        """Where the recipes that need this one look. A Makefile often has no rule to install."""
        if self.configuration.system == "cmake":
            return [self.install_dir]
        return [self.install_dir, self.build_dir / self.recipe.subdir]

    @property
    def requested_cuda(self) -> str:
        return self.plan.requested_cuda if self.portable_for is None else self.portable_for

    @property
    def toolkit(self) -> Toolkit:
        return self.plan.toolkit(self.requested_cuda)

    @property
    def compilers(self) -> Compilers:
        return self.plan.compilers(self.toolkit, portable=self.is_portable)

    def download_tools(self) -> None:
        toolkit = self.plan.toolkit(self.requested_cuda, download=True)
        self.plan.compilers(toolkit, portable=self.is_portable, download=True)

    @property
    def cmake_architectures(self) -> list[str]:
        """The GPU architectures as CMake spells them, such as 90-real or all."""
        return architecture_choice.architectures(self.project, self.toolkit, self.is_portable)

    @property
    def architectures(self) -> list[Architecture]:
        """The same one by one, the oldest first."""
        return architecture_choice.parse_all(self.cmake_architectures, self.toolkit)

    def listing(self, tree: Path) -> list[str]:
        """Returns the files of a source tree, which may be the project's own folder."""
        return fs.walk(tree, frozenset(map(str, self.project.own_folders)))

    def load_states(self, step: str) -> States:
        """Returns what the step's last run read and wrote, or nothing if that is not recorded."""
        return stamps.load_states(self.step_file(step, "inputs")) or {}

    def step_file(self, step: str, ending: str) -> Path:
        """stamps.py says what each of a step's files holds."""
        return (self.type_dir if step in BY_TYPE else self.folder) / f"{step}.{ending}"

    def stamp(self, step: str) -> Path:
        return self.step_file(step, "stamp")

    def names(self, step: str) -> Path:
        return self.step_file(step, "names")

    def receipt(self, step: str) -> Path:
        return self.step_file(step, "receipt")

    def log(self, step: str) -> Path:
        return self.step_file(step, "log")

    def _load_result(self, step: str) -> dict[str, Any]:
        fields = stamps.load(self.stamp(step))
        if fields is None:
            raise Error(f"{step}:{self.name} has not run.", f"Run `doit build:{self.name}`.")
        return fields

    @property
    def checkout(self) -> stamps.Checkout:
        return stamps.Checkout(**self._load_result("clone"))

    @property
    def deps(self) -> stamps.Dependencies:
        return stamps.Dependencies(**self._load_result("deps"))

    @property
    def configuration(self) -> stamps.Configuration:
        return stamps.Configuration(**self._load_result("configure"))

    @property
    def made(self) -> stamps.Made:
        return stamps.Made(**self._load_result("build"))
