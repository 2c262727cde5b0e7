"""`doit doctor`: what this machine has, where each thing came from, and what to fix."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

from .._build.builders.system_choice import choose_system
from .._build.packages import supply
from .._build.plan import Build, Plan
from .._build.sources import clone
from .._build.sources.request import find_pinned_commit
from .._core import console, cuda_driver
from .._core.credentials import redact
from .._core.errors import Error
from .._devices import nvml
from .._project import lockfile, settings
from .._python.installed_torch import find_own_torch
from .._store import programs
from .._store.downloads import OFFLINE_ADVICE
from .._toolchain import architecture_choice, compiler, supplied_compiler, toolkit_choice, toolkit_download
from .._toolchain.compiler import Compiler
from .._toolchain.compiler_choice import CompilerChoice
from .._toolchain.toolkit import NotInstalled, Toolkit
from .._toolchain.toolkit_choice import Candidate
from .._toolchain.toolkit_locations import TOOLKIT_VARIABLES, Location, find_runtimes, list_locations


class _Examination:
    """Each section is a method that shows its lines and returns its facts for format=json.

    Of the environment, only the folders that hold a toolkit and the variables that name one are shown.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.project = plan.project
        self.chosen_toolkit: Toolkit | None = None
        #: The fix for each problem.
        self.problems: dict[str, str] = {}
        self.lines: list[str] = []

    def gather_facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        sections = [self.toolkits, self.runtimes, self.compiler, self.driver, self.torch]
        for section in (*sections, self.tools, self.folders, self.recipes, self.settings):
            name = section.__name__
            self.lines.append(name.capitalize())
            facts[name] = None
            with self.guard(f"the {name} could not be examined"):
                facts[name] = section()
        return facts

    @contextmanager
    def guard(self, what: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.problem(error.args[0], " ".join(error.args[1:]))
        except Exception as error:  # one broken part must not hide the others
            self.problem(f"{what}: {type(error).__name__}.", "Check that its files can be read.")

    def problem(self, text: str, fix: str) -> None:
        self.problems.setdefault(text, fix)

    def show(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def toolkits(self) -> list[dict[str, Any]]:
        requested, *further = self.project.settings.cuda or ("",)
        facts = [self._show_candidate(candidate) for candidate in self._list_candidates(requested)]
        if not self.chosen_toolkit and not toolkit_choice.is_folder(requested):
            self.show("no usable toolkit")
            action = (
                "downloads one" if self._can_download(requested) else "would download one, but offline=true forbids it"
            )
            self.problem("no usable CUDA toolkit was found.", f"`doit build` {action}; or name one with cuda=FOLDER.")
        for other in further:
            with self.guard(f"cuda={other} could not be examined"):
                self._show_further_toolkit(other)
        for variable in ("CUDA_HOME", "CUDA_PATH"):
            if ":" in os.environ.get(variable, ""):
                problem = f"{variable} holds several paths; doit-cuda tries each, but most tools cannot."
                self.problem(problem, "Set it to one folder.")
        return facts

    def _list_candidates(self, requested: str) -> list[Candidate]:
        project = self.project
        candidates = list(toolkit_choice.list_candidates(project, requested))
        if toolkit_choice.is_folder(requested):
            for other in toolkit_choice.list_candidates(project, ""):
                if other.toolkit != candidates[0].toolkit:
                    candidates.append(other._replace(objection="cuda= names another toolkit"))
        if not project.lock.in_force:
            return candidates
        project.lock.require("toolkits", lockfile.toolkit_key(requested))
        candidates = [
            each._replace(objection=each.objection or "the lock names another toolkit") for each in candidates
        ]
        try:
            locked = toolkit_choice.choose(project, requested)
        except NotInstalled:
            return candidates
        others = [each for each in candidates if each.toolkit != locked]
        return [Candidate(Location(str(locked.root), "the lock"), locked, ""), *others]

    def _show_candidate(self, candidate: Candidate) -> dict[str, Any]:
        (path, route), toolkit, objection = candidate
        is_chosen = not (self.chosen_toolkit or objection)
        if is_chosen:
            self.chosen_toolkit = toolkit
        why = "chosen" if is_chosen else "it comes later in the search order"
        self.show(f"{'*' if is_chosen else ' '} {candidate if objection else f'{candidate}: {why}'}")
        if not toolkit:
            fix = (
                f"Correct or unset {route}."
                if route in TOOLKIT_VARIABLES
                else "Repair that toolkit, or name another with cuda=."
            )
            self.problem(f"{path} (by {route}) is not usable: {objection}.", fix)
        return {
            "path": str(toolkit.root) if toolkit else path,
            "version": toolkit.version if toolkit else None,
            "nvcc": str(toolkit.nvcc) if toolkit else None,
            "route": route,
            "chosen": is_chosen,
            "why": objection or why,
        }

    def _can_download(self, requested: str) -> bool:
        toolkit_download.choose_version(self.project, requested)  # raises for a version that cannot be had at all
        return toolkit_download.CUDA.can_be_installed(self.project, requested)

    def _show_further_toolkit(self, requested: str) -> None:
        """A wheel may be built with several toolkits."""
        self.project.lock.require("toolkits", lockfile.toolkit_key(requested))
        try:
            self.show(f"for cuda={requested}: {toolkit_choice.choose(self.project, requested)}")
        except NotInstalled:
            self.show(f"for cuda={requested}: not installed")
            if not self._can_download(requested):
                fix = (
                    f"Run `doit download cuda={requested} package_dir=FOLDER` with a network, and use that package_dir."
                )
                self.problem(f"CUDA {requested} is needed, and offline=true forbids downloading it.", fix)

    def runtimes(self) -> list[dict[str, str]]:
        found: dict[str, str] = {}
        own = [Location(str(self.chosen_toolkit.lib), "the chosen toolkit")] if self.chosen_toolkit else []
        for location in (*own, *list_locations(self.project)):
            for path in find_runtimes(location):
                found.setdefault(path, location.route)
        for path, route in found.items():
            self.show(f"{path} (by {route})")
            major = path.partition("libcudart.so.")[2].partition(".")[0]
            if self.chosen_toolkit and route == "LD_LIBRARY_PATH" and major not in ("", str(self.chosen_toolkit.major)):
                self.problem(
                    f"LD_LIBRARY_PATH offers the CUDA {major} runtime, but builds use {self.chosen_toolkit}.",
                    f"Load one CUDA only, or set cuda={major}.",
                )
        for folder in filter(cuda_driver.is_stubs, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
            self.problem(
                f"LD_LIBRARY_PATH holds the stubs folder {folder}, which can hide the real driver.",
                "Remove that folder from LD_LIBRARY_PATH; doit-cuda ignores it when it measures.",
            )
        return [{"path": path, "route": route} for path, route in found.items()]

    def compiler(self) -> dict[str, Any] | None:
        project, toolkit = self.project, self.chosen_toolkit
        path = compiler.find_named("CUDAHOSTCXX") or (toolkit and toolkit.own_compiler)
        path = path or compiler.find_named("CXX") or compiler.find_usual()
        found: dict[str, Any] = {"accepted": None, "chosen": None}
        usual = compiler.examine_compiler(path, project.cache) if path else None
        chosen, choice = None, ""
        with self.guard("the host compiler could not be chosen"):
            if toolkit:
                chosen = self._choose_compiler(toolkit)
                found["chosen"] = chosen.path if chosen else None
                choice = str(chosen or "the supplied compiler, which `doit build` downloads")
        is_usual_chosen = bool(chosen) and str(chosen) == str(usual)
        if usual:
            objection = compiler.find_objection(usual, toolkit, project.cache) if toolkit else ""
            mark = "*" if is_usual_chosen else " "
            self.show(f"{mark} {usual}: {objection or 'nvcc accepts it'}" if toolkit else str(usual))
            found |= {**usual._asdict(), "accepted": not objection if toolkit else None}
        if choice and not is_usual_chosen:
            self.show(f"* {choice}")
        return found

    def _choose_compiler(self, toolkit: Toolkit) -> Compiler | None:
        """Returns None for the supplied compiler, if that is still to be downloaded."""
        self.project.lock.require("compilers", lockfile.compiler_key(toolkit.release))
        try:
            chosen = CompilerChoice(self.project, toolkit, download=False).choose(portable=False).host
        except NotInstalled:
            if not supplied_compiler.can_be_had(self.project, toolkit):
                self.problem(
                    "the supplied compiler is needed, and offline=true forbids downloading it.", OFFLINE_ADVICE
                )
            return None
        if objection := compiler.find_objection(chosen, toolkit, self.project.cache):
            self.problem(f"{objection}.", "Set compiler=supplied, or set CUDAHOSTCXX to a compiler that nvcc accepts.")
        return chosen

    def driver(self) -> dict[str, Any]:
        here = cuda_driver.ask()
        cuda = f"{here.cuda // 1000}.{here.cuda % 1000 // 10}" if here.cuda else None
        version = None
        if cuda:
            version = nvml.inventory(os.environ).driver or None
            self.show(f"{version or 'version unknown'}, which supports up to CUDA {cuda}")
        for index, (name, architecture) in enumerate(here.gpus):
            self.show(f"GPU {index}: {name} (sm_{architecture})")
        if here.problem:
            self.show(f"{here.problem}; building and judging logs still work")
            if cuda:
                self.problem(f"{here.problem}.", "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
        if self.chosen_toolkit and here.gpus and self.chosen_toolkit.major > here.cuda // 1000:
            self.problem(
                f"the driver cannot run programs built with {self.chosen_toolkit}.", f"Set cuda={here.cuda // 1000}."
            )
        if self.chosen_toolkit:
            with self.guard("the architectures could not be chosen"):
                chosen = architecture_choice.architectures(self.project, self.chosen_toolkit, portable=False)
                self.show(f"building for {', '.join(chosen)}")
        return {"version": version, "cuda": cuda, "gpus": [{"name": name, "arch": arch} for name, arch in here.gpus]}

    def torch(self) -> dict[str, Any] | None:
        if self.project.settings.torch is False:
            self.show("not checked, as torch=false")
            return None
        found = find_own_torch(self.project.cache)
        if not found:
            self.show("not installed; only the PyTorch operator needs it")
            return None
        self.show(
            f"{found.version or 'broken'} at {found.folder}, for {f'CUDA {found.cuda}' if found.cuda else 'the CPU'}"
        )
        if self.chosen_toolkit and (objection := found.why_unfit_for_probe(self.chosen_toolkit.major)):
            self.problem(
                f"{objection}.", "Use a torch that fits, or set torch=false to build without the PyTorch operator."
            )
        return found._asdict()

    def tools(self) -> dict[str, str | None]:
        found = {name: shutil.which(name) for name in ("git", "ccache")}
        if not found["git"]:
            self.problem("git was not found.", "Install the git package.")
        for name in ("cmake", "ninja"):
            with self.guard(f"{name} could not be found"):
                found[name] = programs.find(name)
        for name, path in found.items():
            self.show(f"{name}: {path or 'not installed'}")
        return found

    def folders(self) -> dict[str, str]:
        project = self.project
        found = {"temporary": os.environ.get("TMPDIR") or "/tmp", "cache": str(project.writable_cache(""))}
        fixes = {"temporary": "Set TMPDIR to another folder.", "cache": "Set cache_dir= to another folder."}
        for name, folder in found.items():
            self.show(f"{name}: {folder}")
            existing = Path(folder)
            while name == "cache" and not existing.exists():  # the cache's folder is made when it is first needed
                existing = existing.parent
            try:
                with tempfile.TemporaryFile(dir=existing) as file:
                    os.posix_fallocate(file.fileno(), 0, 1 << 20)
            except OSError as error:
                self.problem(f"the {name} folder {folder} cannot be written: {error.strerror}.", fixes[name])
        if not Path(found["cache"]).is_relative_to(project.shared_cache):
            self.problem(
                f"{project.shared_cache} cannot be written, so each project downloads for itself.", fixes["cache"]
            )
        return found

    def recipes(self) -> list[str]:
        for build in map(self.plan.build, self.plan.default):
            recipe = build.recipe
            self.show(f"{build.name}: {redact(recipe.git or recipe.url or str(recipe.path))}")
            if recipe.preset:
                self.show(f"  its preset {recipe.preset} may choose another compiler, build type and architectures")
            is_users_folder = recipe.path and build.source == build.origin
            if recipe.path and not build.origin.is_dir():
                self.problem(f"recipe {build.name}: path {recipe.path} is not a folder.", "Correct its path.")
            elif is_users_folder and choose_system(build) == "make" and not shutil.which("make"):
                self.problem(f"{build.name} needs make, which was not found.", "Install the make package.")
            if self.project.lock.in_force:
                self._check_lock(build)
            elif self.project.settings.offline and self.chosen_toolkit:
                self._check_packages_offline(build)
        return list(self.plan.default)

    def _check_packages_offline(self, build: Build) -> None:
        for name in build.recipe.packages:
            with suppress(NotInstalled):
                if supply.needs_download(name, build):
                    self.problem(f"{build.name} needs {name}, which offline=true forbids downloading.", OFFLINE_ADVICE)

    def _check_lock(self, build: Build) -> None:
        with self.guard("the lock could not be read"):
            if build.recipe.git and not find_pinned_commit(build):
                clone.require_in_lock(build)
        toolkit = self.chosen_toolkit
        if not toolkit:
            return
        for name in build.recipe.packages:
            if supply.must_be_locked(name, toolkit):
                with self.guard("the lock could not be read"):
                    self.project.lock.require("packages", lockfile.package_key(name, toolkit.release))

    def settings(self) -> dict[str, dict[str, Any]]:
        facts = {}
        for name, setting in settings.TABLE.items():
            value = self.plan.budget.jobs if name == "jobs" else getattr(self.project.settings, name)
            source = self.project.places.get(name, "default")
            text = _spell_size(value) if name == "build_cache_size" else _spell(value)
            self.show(f"{name} = {text or setting.default_in_words.replace('`', '') or 'none'} ({source})")
            facts[name] = {"value": value, "source": source}
        return facts


def _spell(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _spell_size(size: int) -> str:
    """As the user writes it, such as 500M or 1.5G."""
    power = min(max((size.bit_length() - 1) // 10, 1), 4)
    return f"{size / 1024**power:g}{'_KMGT'[power]}"


def examine_machine(plan: Plan) -> None:
    examination = _Examination(plan)
    facts = examination.gather_facts()
    problems = examination.problems.items()
    if plan.project.settings.format == "json":
        facts["problems"] = [{"problem": text, "fix": fix} for text, fix in problems]
        console.emit(redact(json.dumps(facts, default=astuple)))
        return
    lines = [f"  {text}\n    Fix: {fix}" for text, fix in problems]
    console.say("\n".join([*examination.lines, "Problems", *(lines or ["  none"])]))
