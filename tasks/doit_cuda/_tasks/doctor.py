"""`doit doctor`: what this machine has, where each thing came from, and what to fix."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

from .._build import clone, deps, packages
from .._build.builders.choice import system
from .._build.plan import Build, Plan
from .._core import console, cuda_driver
from .._core.errors import Error
from .._devices import nvml
from .._project import settings
from .._toolchain import choice, compiler, install, search, store, supplied, toolchain, torch
from .._toolchain.toolkit import Toolkit
from .session import Session


class _Examination:
    """Of the environment, it shows only folders that hold a toolkit and the variables that name one."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.project = plan.project
        self.winner: Toolkit | None = None
        self.problems: list[dict[str, str]] = []
        self.lines: list[str] = []
        self.facts: dict[str, Any] = {}
        for name in ("toolkits", "runtimes", "compiler", "driver", "torch", "tools", "folders", "recipes", "settings"):
            self.lines.append(name.capitalize())
            self.facts[name] = None
            with self.guard(f"the {name} could not be examined"):
                self.facts[name] = getattr(self, name)()

    @contextmanager
    def guard(self, what: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.problem(error.args[0], " ".join(error.args[1:]))
        except Exception as error:  # one broken part must not hide the others
            self.problem(f"{what}: {type(error).__name__}.", "Check that its files can be read.")

    def problem(self, text: str, fix: str) -> None:
        if all(each["problem"] != text for each in self.problems):
            self.problems.append({"problem": text, "fix": fix})

    def show(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def toolkits(self) -> list[dict[str, Any]]:
        requested = next(iter(self.project.settings.cuda), "")
        candidates = list(choice.candidates(self.project, requested))
        named = choice.is_folder(requested)
        if named:
            others = (each for each in choice.candidates(self.project, "") if each.toolkit != candidates[0].toolkit)
            candidates += [each._replace(objection="the cuda setting names another") for each in others]
        if self.project.lock.in_force:
            candidates = self._by_the_lock(requested, candidates)
        found = []
        for each in candidates:
            chosen = not (self.winner or each.objection)
            self.winner = each.toolkit if chosen else self.winner
            why = "it is the first usable one in the search order" if chosen else "it comes later in the search order"
            self.show(f"{'*' if chosen else ' '} {each if each.objection else f'{each}: {why}'}")
            if not each.toolkit:
                route = each.place.route
                fix = (
                    f"Correct or unset {route}."
                    if route in search.NAMING_VARIABLES
                    else "Repair it, or name another with cuda=."
                )
                self.problem(f"{each.place.path} (by {route}) is not usable: {each.objection}.", fix)
            found.append(
                {
                    "path": str(each.toolkit.root if each.toolkit else each.place.path),
                    "version": each.toolkit.version if each.toolkit else None,
                    "nvcc": str(each.toolkit.nvcc) if each.toolkit else None,
                    "route": each.place.route,
                    "chosen": chosen,
                    "why": each.objection or why,
                }
            )
        if not self.winner and not named:
            self.show("none that can be used")
            install.specs(requested, cuda_driver.remembered(self.project.cache))  # raises for one that cannot be had
            is_cut_off = self.project.settings.offline and not install.carried(self.project, requested)
            action = "would download one, but offline=true forbids it" if is_cut_off else "downloads one"
            self.problem("no usable CUDA toolkit was found.", f"`doit build` {action}; or name one with cuda=FOLDER.")
        for other in self.project.settings.cuda[1:]:
            with self.guard(f"cuda={other} could not be examined"):
                self._can_be_had(other)
        for variable in search.NAMING_VARIABLES[1:]:
            if ":" in os.environ.get(variable, ""):
                self.problem(
                    f"{variable} holds several paths; we try each, but most tools cannot.", "Set it to one folder."
                )
        return found

    def _can_be_had(self, requested: str) -> None:
        """One of the further toolkits of a wheel."""
        project = self.project
        if project.lock.in_force and project.lock.peek("toolkits", choice.lock_key(requested)) is None:
            project.lock.require_open("toolkits", choice.lock_key(requested))
        try:
            self.show(f"for cuda={requested}: {choice.choose(project, requested)}")
        except choice.Absent:
            self.show(f"for cuda={requested}: none is here")
            install.specs(requested, cuda_driver.remembered(project.cache))  # raises for one that cannot be had
            if project.settings.offline and not install.carried(project, requested):
                fix = f"Bring it with `doit download cuda={requested}` and package_dir=FOLDER."
                self.problem(f"CUDA {requested} is needed, and offline=true forbids downloading it.", fix)

    def _by_the_lock(self, requested: str, candidates: list[choice.Candidate]) -> list[choice.Candidate]:
        if self.project.lock.peek("toolkits", choice.lock_key(requested)) is None:
            self.project.lock.require_open("toolkits", choice.lock_key(requested))
        locked = []
        with suppress(choice.Absent):
            toolkit = choice.choose(self.project, requested)
            locked = [choice.Candidate(search.Place(str(toolkit.root), "the lock"), toolkit, "")]
        others = (each for each in candidates if not (locked and each.toolkit == locked[0].toolkit))
        return [*locked, *(each._replace(objection=each.objection or "the lock names another") for each in others)]

    def runtimes(self) -> list[dict[str, str]]:
        found: dict[str, str] = {}
        own = [search.Place(str(self.winner.lib), "the chosen toolkit")] if self.winner else []
        for place in (*own, *search.places(store.folders(self.project, "toolkits"))):
            for path in search.runtimes_in(place):
                found.setdefault(path, place.route)
        for path, route in found.items():
            self.show(f"{path} (by {route})")
            major = path.partition("libcudart.so.")[2].partition(".")[0]
            if self.winner and route == "LD_LIBRARY_PATH" and major not in ("", str(self.winner.major)):
                self.problem(
                    f"LD_LIBRARY_PATH offers the CUDA {major} runtime, but we build with {self.winner}.",
                    f"Load one CUDA only, or set cuda={major}.",
                )
        for folder in filter(cuda_driver.is_stubs, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
            self.problem(
                f"LD_LIBRARY_PATH holds the stubs folder {folder}, which can hide the real driver.",
                "Remove it; we leave it out when we measure.",
            )
        return [{"path": path, "route": route} for path, route in found.items()]

    def compiler(self) -> dict[str, Any] | None:
        project, toolkit = self.project, self.winner
        path = (
            compiler.named("CUDAHOSTCXX")
            or (toolkit and toolkit.own_compiler)
            or compiler.named("CXX")
            or compiler.usual()
        )
        found: dict[str, Any] = {"accepted": None, "chosen": None}
        if path:
            usual = compiler.examine(path, project.cache)
            objection = compiler.objection(usual, toolkit, project.cache) if toolkit else ""
            self.show(f"{usual}: {objection or 'nvcc accepts it'}" if toolkit else str(usual))
            found |= {**usual._asdict(), "accepted": not objection if toolkit else None}
        with self.guard("the host compiler could not be chosen"):
            found["chosen"] = self._chosen_compiler(toolkit) if toolkit else None
        return found

    def _chosen_compiler(self, toolkit: Toolkit) -> str | None:
        lock, key = self.project.lock, f"CUDA {toolkit.release}"
        if lock.in_force and lock.peek("compilers", key) is None:
            lock.require_open("compilers", key)
        try:
            chosen = toolchain.choose(self.project, toolkit, portable=False, download=False).host
        except choice.Absent:
            self.show("* the supplied one, which `doit build` downloads")
            if not supplied.can_be_had(self.project, supplied.major_for(toolkit)):
                fix = "Bring it with `doit download` and package_dir=FOLDER."
                self.problem("the supplied compiler is needed, and offline=true forbids downloading it.", fix)
            return None
        self.show(f"* {chosen}")
        if objection := compiler.objection(chosen, toolkit, self.project.cache):
            self.problem(f"{objection}.", "Set compiler=supplied, or name one that fits with CUDAHOSTCXX.")
        return chosen.path

    def driver(self) -> dict[str, Any]:
        here = cuda_driver.ask()
        cuda = f"{here.cuda // 1000}.{here.cuda % 1000 // 10}" if here.cuda else None
        version = None
        if cuda:
            version = nvml.inventory(os.environ).driver or None
            self.show(f"{version or 'version unknown'}, which runs CUDA {cuda}")
        for index, (name, architecture) in enumerate(here.gpus):
            self.show(f"GPU {index}: {name} (sm_{architecture})")
        if here.problem:
            self.show(f"{here.problem}; building and judging logs still work")
            if cuda:
                self.problem(f"{here.problem}.", "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
        if self.winner and here.gpus and self.winner.major > here.cuda // 1000:
            self.problem(f"the driver cannot run programs built with {self.winner}.", f"Set cuda={here.cuda // 1000}.")
        if self.winner:
            with self.guard("the architectures could not be chosen"):
                self.show(f"building for {', '.join(choice.architectures(self.project, self.winner, False))}")
        return {"version": version, "cuda": cuda, "gpus": [{"name": name, "arch": arch} for name, arch in here.gpus]}

    def torch(self) -> dict[str, Any] | None:
        if self.project.settings.torch is False:
            self.show("not looked at, as torch=false")
            return None
        found = torch.installed(self.project.cache)
        if not found:
            self.show("not installed; only the PyTorch operator needs it")
            return None
        self.show(
            f"{found.version or 'broken'} at {found.folder}, for {f'CUDA {found.cuda}' if found.cuda else 'the CPU'}"
        )
        if self.winner and (objection := found.objection(self.winner.major)):
            self.problem(f"{objection}.", "Until then the PyTorch operator is left out; torch=false accepts that.")
        return found._asdict()

    def tools(self) -> dict[str, str | None]:
        found = {name: shutil.which(name) for name in ("git", "ccache")}
        if not found["git"]:
            self.problem("git was not found.", "Install the git package.")
        for name in ("cmake", "ninja"):
            with self.guard(f"{name} could not be found"):
                found[name] = getattr(self.plan, name)
        for name, path in found.items():
            self.show(f"{name}: {path or 'not installed'}")
        return found

    def folders(self) -> dict[str, str]:
        project = self.project
        found = {"temporary": os.environ.get("TMPDIR") or "/tmp", "cache": str(project.writable_cache(""))}
        fixes = {"temporary": "Name another with TMPDIR.", "cache": "Name another with cache_dir=."}
        for name, folder in found.items():
            self.show(f"{name}: {folder}")
            existing = (
                folder if name == "temporary" else next(filter(Path.exists, (Path(folder), *Path(folder).parents)))
            )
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
        settings = self.project.settings
        for build in map(self.plan.build, self.plan.default):
            recipe = build.recipe
            self.show(f"{build.name}: {console.redact(recipe.git or recipe.url or str(recipe.path))}")
            if recipe.path and not build.origin.is_dir():
                self.problem(f"recipe {build.name}: path {recipe.path} is not a folder.", "Correct its path.")
            elif build.source == build.origin and recipe.path and system(build) == "make" and not shutil.which("make"):
                self.problem(f"{build.name} needs make, which was not found.", "Install the make package.")
            for name in recipe.packages if settings.offline and self.winner and not self.project.lock.in_force else ():
                with suppress(choice.Absent):
                    if not packages.is_here(name, build):
                        fix = "Bring it with `doit download` and package_dir=FOLDER."
                        self.problem(f"{build.name} needs {name}, which offline=true forbids downloading.", fix)
            if self.project.lock.in_force:
                self._is_locked(build)
        return list(self.plan.default)

    def _is_locked(self, build: Build) -> None:
        lock, recipe = self.project.lock, build.recipe
        with self.guard("the lock could not be read"):
            if recipe.git and not clone.inputs(build).pinned_commit:
                lock.require_open("commits", f"{recipe.name} at {recipe.rev or 'its default branch'}")
        if not (toolkit := self.winner):
            return
        for name in recipe.packages:
            with self.guard("the lock could not be read"):
                if entry := lock.peek("packages", deps.lock_key(name, toolkit)):
                    store.locked(entry)  # raises for another kind of CPU
                elif not (name == "nvml" and (toolkit.include / "nvml.h").is_file()):
                    lock.require_open("packages", deps.lock_key(name, toolkit))

    def settings(self) -> dict[str, dict[str, Any]]:
        found = {}
        for name, setting in settings.TABLE.items():
            value = self.plan.budget.jobs if name == "jobs" else getattr(self.project.settings, name)
            place = self.project.places.get(name, "default")
            text = (
                ",".join(map(str, value))
                if isinstance(value, tuple)
                else str(value).lower()
                if isinstance(value, bool)
                else value
            )
            self.show(f"{name} = {(setting.default_in_words or 'none') if text in (None, '') else text} ({place})")
            found[name] = {"value": value, "source": place}
        return found


def doctor(session: Session) -> None:
    found = _Examination(session.plan)
    if session.project.settings.format == "json":
        console.emit(console.redact(json.dumps({**found.facts, "problems": found.problems}, default=astuple)))
        return
    problems = [f"  {each['problem']}\n    Fix: {each['fix']}" for each in found.problems]
    console.say("\n".join([*found.lines, "Problems", *(problems or ["  none"])]))
