"""A project's benchmarks, and what makes a declaration wrong."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from .._core.errors import UsageError, nearest
from .._model import catalogue
from .._model.catalogue import HEALTH
from .._project.benchmark import BUILD, Benchmark
from .._project.parsers import alternatives
from .._project.project import Project
from .._project.pyproject import Section
from .._project.recipe import Recipe
from .._project.settings import DEFAULT_TESTS
from .._project.tables import Invalid
from . import builtin_benchmarks


class Suite:
    def __init__(self, project: Project, recipes: Mapping[str, Recipe], coded: Sequence[Benchmark] = ()) -> None:
        self.project = project
        self._settings = settings = project.settings
        built_in = [builtin_benchmarks.nvbandwidth(settings), builtin_benchmarks.probe(settings)]
        reserved = {name for each in built_in for name in (each.name, each.title)} | {HEALTH}
        self.own: list[Benchmark] = []
        section = Section(project.pyproject, "benchmark")
        for name, benchmark in section.read(Benchmark, coded).items():
            with section.checking(name):
                if name.lower() in reserved:
                    raise Invalid((), "it has the name of a built-in benchmark", "Rename it.")
                self.own.append(_with_recipe(benchmark, recipes))
        self.own_names = [each.name for each in self.own]
        # As with a task, a benchmark of the project's own may take this name.
        self.health = builtin_benchmarks.health(HEALTH if "health" in map(str.lower, self.own_names) else "health")
        self.all = {each.name: each for each in (*built_in, *self.own, self.health)}
        for name in settings.benchmark:
            if name not in self.all:
                known = f"The benchmarks are {', '.join(self.all)}."
                raise UsageError(f"benchmark={name} is not a benchmark.", nearest(name, self.all, known))

    def unknown_floors(self, measured: Collection[str] = ()) -> dict[str, str]:
        """The names in floors= that no test or metric has, each with a hint."""
        if not self._settings.floors:
            return {}
        metrics = [name for benchmark in self.own for name in benchmark.metrics or ()]
        known = [*catalogue.names(), *metrics, *self._settings.tests, *measured]
        tests = (name.rpartition("/")[2] for name in self._settings.floors)
        return {name: _suggest_test(name, known) for name in tests if name not in known}

    def check_floors(self, measured: Collection[str] = ()) -> None:
        """A misspelt floor would hold nothing back, and an impossible one would fail healthy hardware."""
        if unknown := self.unknown_floors(measured):
            name, hint = next(iter(unknown.items()))
            raise UsageError(f"floors= names {name}, which is no test or metric.", hint)
        for name, floor in (self._settings.floors or {}).items():
            for benchmark in self.own:
                metric = (benchmark.metrics or {}).get(name.rpartition("/")[2])
                if metric and not metric.with_floor(floor).can_pass:
                    problem = f"floors={name}:{floor:g} is beyond that metric's other limit, so no value could pass."
                    raise UsageError(problem, f"Change that floor, or the limits in benchmark {benchmark.name}.")

    @property
    def chosen(self) -> list[Benchmark]:
        """Those that benchmark= names, or else the project's own."""
        return [self.all[name] for name in self._settings.benchmark] or self.own

    def whole_check(self, *, with_gpus: bool) -> list[Benchmark]:
        """Our own checks, or those of them that benchmark= names. tests= is nvbandwidth's, if that runs."""
        names = [name for name in self._settings.benchmark if name not in self.own_names]
        names = names or [self.health.name, "probe", "nvbandwidth"]
        changed: dict[str, Any] = {} if names == ["probe"] and with_gpus else {"tests": DEFAULT_TESTS}
        if not with_gpus:
            changed["device"] = "cpu"
        probe = replace(builtin_benchmarks.probe(replace(self._settings, **changed)), own_settings=changed)
        if with_gpus:
            return [probe if name == "probe" else self.all[name] for name in names]
        counts_gpus = self._settings.gpus and self._settings.device != "cpu"
        return [self.health, probe] if counts_gpus else [probe]

    @cached_property
    def for_fleet(self) -> list[Benchmark]:
        return self.chosen or self.whole_check(with_gpus=self._settings.device != "cpu")


def _suggest_test(name: str, known: Sequence[str]) -> str:
    """Tests that differ only by their engine are equally near, and a floor on the wrong one would hold nothing back."""
    if longer := [each for each in dict.fromkeys(known) if each.startswith(name)]:
        return f"Did you mean {alternatives(longer[:3])}?"
    advice = "`nvbandwidth --list` prints the tests. A test that doit-cuda does not know must be in tests= or in a log."
    return nearest(name, known, advice)


def _output(word: str, outputs: Sequence[str]) -> str | None:
    """The output that a command's first word names, by its path or, if that is clear, by its file name."""
    exact = [name for name in outputs if os.path.normpath(name) == os.path.normpath(word)]
    named = exact or [name for name in outputs if os.path.basename(name) == word]
    return named[0] if len(named) == 1 else None


def _with_recipe(benchmark: Benchmark, recipes: Mapping[str, Recipe]) -> Benchmark:
    """If the command's first word is an output of the benchmark's recipe, it becomes that file's path."""
    program, *arguments = benchmark.command
    names_build_folder = any(BUILD in word for word in benchmark.command)
    if benchmark.recipe is None:
        if names_build_folder:
            raise Invalid(("command",), f"{BUILD} needs a recipe")
        return benchmark
    if benchmark.recipe not in recipes:
        raise Invalid(("recipe",), f"there is no recipe {benchmark.recipe!r}", nearest(benchmark.recipe, recipes))
    outputs = recipes[benchmark.recipe].outputs
    if output := _output(program, outputs):
        return replace(benchmark, command=[f"{BUILD}/{output}", *arguments])
    if not names_build_folder:
        advice = f'List it in the outputs of that recipe. For a launcher, write ["mpirun", "{BUILD}/PROGRAM"].'
        problem = f"{program!r} is not an output of recipe {benchmark.recipe}"
        raise Invalid(("command",), problem, nearest(program, outputs, advice))
    return benchmark
