"""`doit doctor`: what this machine has, where each thing came from, and what to fix."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import _console, _settings
from .._build.plan import Plan
from .._errors import Error
from .._machine import choice, compiler, driver, search, torch
from .._machine.toolkit import Toolkit
from .._measure import nvml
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
        for name in ("toolkits", "runtimes", "compiler", "driver", "torch", "tools", "settings"):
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
        named = bool(requested) and not choice.is_version(requested)
        if named:
            others = (each for each in choice.candidates(self.project, "") if each.toolkit != candidates[0].toolkit)
            candidates += [each._replace(objection="the cuda setting names another") for each in others]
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
            action = (
                "would download one, but offline=true forbids it" if self.project.settings.offline else "downloads one"
            )
            self.problem("no usable CUDA toolkit was found.", f"`doit build` {action}; or name one with cuda=FOLDER.")
        for variable in search.NAMING_VARIABLES[1:]:
            if ":" in os.environ.get(variable, ""):
                self.problem(
                    f"{variable} holds several paths; we try each, but most tools cannot.", "Set it to one folder."
                )
        return found

    def runtimes(self) -> list[dict[str, str]]:
        found: dict[str, str] = {}
        own = [search.Place(str(self.winner.lib), "the chosen toolkit")] if self.winner else []
        for place in (*own, *search.places(self.project.shared_cache)):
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
        for folder in filter(driver.is_stubs, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
            self.problem(
                f"LD_LIBRARY_PATH holds the stubs folder {folder}, which can hide the real driver.",
                "Remove it; we leave it out when we measure.",
            )
        return [{"path": path, "route": route} for path, route in found.items()]

    def compiler(self) -> dict[str, Any]:
        cache = self.project.cache
        host = (
            compiler.for_nvcc(self.winner, cache)
            if self.winner
            else compiler.examine(compiler.locate("CUDAHOSTCXX", "CXX"), cache)
        )
        accepted = False if self.winner else None
        if self.winner:
            with self.guard("the host compiler could not be checked"):
                compiler.check(host, self.winner)
                accepted = True
        self.show(f"{host}{ {True: ': nvcc accepts it', False: ': nvcc refuses it', None: ''}[accepted] }")
        return {**host._asdict(), "accepted": accepted}

    def driver(self) -> dict[str, Any]:
        here = driver.ask()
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

    def settings(self) -> dict[str, dict[str, Any]]:
        found = {}
        for name, setting in _settings.TABLE.items():
            value = self.plan.budget.jobs if name == "jobs" else getattr(self.project.settings, name)
            place = self.project.places.get(name, "default")
            text = (
                ",".join(value)
                if isinstance(value, tuple)
                else str(value).lower()
                if isinstance(value, bool)
                else value
            )
            self.show(f"{name} = {(setting.metadata['shown'] or 'none') if text in (None, '') else text} ({place})")
            found[name] = {"value": value, "source": place}
        return found


def doctor(session: Session) -> None:
    found = _Examination(session.plan)
    if session.project.settings.format == "json":
        _console.emit(_console.redact(json.dumps({**found.facts, "problems": found.problems})))
        return
    problems = [f"  {each['problem']}\n    Fix: {each['fix']}" for each in found.problems]
    _console.say("\n".join([*found.lines, "Problems", *(problems or ["  none"])]))
