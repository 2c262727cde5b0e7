"""A project's benchmarks, and what makes a declaration wrong."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._build.plan import Plan
from .._core.errors import UsageError, nearest
from .._model import catalogue
from .._model.machine import HEALTH
from .._project.benchmark import BUILD, Benchmark, Metric
from .._project.pyproject import NAME, NAME_RULE, keys_of, own_declarations
from . import builtin_benchmarks


class _Problem(NamedTuple):
    keys: tuple[str, ...]
    text: str
    advice: str = ""


class Suite:
    def __init__(self, plan: Plan, coded: Sequence[Benchmark] = ()) -> None:
        self.plan, self.project = plan, plan.project
        self._settings = settings = plan.project.settings
        pyproject = plan.project.pyproject
        self.all = {
            each.name: each for each in (builtin_benchmarks.nvbandwidth(settings), builtin_benchmarks.probe(settings))
        }
        reserved = {name for each in self.all.values() for name in (each.name, each.title)} | {HEALTH}
        self.own: list[Benchmark] = []
        declared, place = own_declarations(pyproject, "benchmark", Benchmark, coded)
        for name, benchmark in declared.items():
            if name.lower() in reserved:
                raise UsageError(f"{place(name)}: benchmark {name!r} has the name of a built-in one.", "Rename it.")
            if problem := _problem(benchmark, plan):
                raise UsageError(f"{place(name, *problem.keys)}: benchmark {name!r}: {problem.text}.", problem.advice)
            self.all[name] = _normalised(benchmark, plan)
            self.own.append(self.all[name])
        # A project's own benchmark may have had this name first.
        self.health = builtin_benchmarks.health(HEALTH if "health" in map(str.lower, declared) else "health")
        self.all[self.health.name] = self.health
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
        otherwise = "`nvbandwidth --list` prints the tests; one that is new to doit-cuda must be in tests= or in a log."
        tests = (name.rpartition("/")[2] for name in self._settings.floors)
        return {name: nearest(name, known, otherwise) for name in tests if name not in known}

    def check_floors(self, measured: Collection[str] = ()) -> None:
        """A misspelt floor would hold nothing back, and an impossible one would fail healthy hardware."""
        for name, hint in self.unknown_floors(measured).items():
            raise UsageError(f"floors= names {name}, which is no test or metric.", hint)
        for name, floor in (self._settings.floors or {}).items():
            for benchmark in self.own:
                metric = (benchmark.metrics or {}).get(name.rpartition("/")[2])
                if metric and not metric.with_floor(floor).can_pass:
                    problem = f"floors={name}:{floor:g} is beyond that metric's other limit, so no value could pass."
                    raise UsageError(problem, f"Change it, or the limits in benchmark {benchmark.name}.")

    @property
    def chosen(self) -> list[Benchmark]:
        """Those that benchmark= names, or else the project's own."""
        return [self.all[name] for name in self._settings.benchmark] or self.own

    @property
    def for_fleet(self) -> list[Benchmark]:
        return self.chosen or [self.all["probe" if self._settings.device == "cpu" else "nvbandwidth"]]

    @property
    def for_bundle(self) -> list[Benchmark]:
        return self.chosen or list(dict.fromkeys([self.all["probe"], *self.for_fleet]))


def _output(word: str, outputs: Sequence[str]) -> str | None:
    """The output that a command's first word names, by its path or, if that is clear, by its file name."""
    exact = [name for name in outputs if os.path.normpath(name) == os.path.normpath(word)]
    named = exact or [name for name in outputs if os.path.basename(name) == word]
    return named[0] if len(named) == 1 else None


def _metrics(benchmark: Benchmark) -> dict[str, Metric]:
    """In TOML, a metric is a table."""
    given: Mapping[str, object] = benchmark.metrics or {}
    return {name: Metric(**each) if isinstance(each, dict) else each for name, each in given.items()}  # type: ignore[misc]


def _normalised(benchmark: Benchmark, plan: Plan) -> Benchmark:
    program, *arguments = map(str, benchmark.command)
    if benchmark.recipe and (output := _output(program, plan.recipes[benchmark.recipe].outputs)):
        program = f"{BUILD}/{output}"
    env = {name: str(value) for name, value in (benchmark.env or {}).items()}
    return replace(benchmark, command=[program, *arguments], metrics=_metrics(benchmark), env=env)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_word(value: object) -> bool:
    return _is_number(value) or (isinstance(value, str | os.PathLike) and "\0" not in str(value))


def _problem(benchmark: Benchmark, plan: Plan) -> _Problem | None:
    if not NAME.fullmatch(benchmark.name):
        return _Problem((), f"a name is part of file names, so {NAME_RULE}")
    command = benchmark.command
    if not (isinstance(command, list | tuple) and command and command[0] != "" and all(map(_is_word, command))):
        advice = 'For a pipe or a redirection, write command = ["sh", "-c", "…"].'
        return _Problem(
            ("command",), 'command must be a list of words, such as command = ["stream", "-n", "20"]', advice
        )
    if problem := _recipe_problem(benchmark, plan):
        return problem
    if not (_is_number(benchmark.timeout) and benchmark.timeout > 0):
        return _Problem(("timeout",), "timeout must be a number of seconds above 0")
    env = {} if benchmark.env is None else benchmark.env
    if not isinstance(env, Mapping) or not all(
        re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and _is_word(value) for name, value in env.items()
    ):
        return _Problem(("env",), 'env must be a table of variables, such as env = { NCCL_DEBUG = "WARN" }')
    if not (isinstance(benchmark.metrics, Mapping) and benchmark.metrics):
        example = r"""metrics.triad = { pattern = 'Triad\s+([\d.]+)', unit = "GB/s" }"""
        return _Problem(("metrics",), "it needs at least one metric", f"For example: {example}")
    for name, metric in benchmark.metrics.items():
        if problem := _metric_problem(name, metric):
            return _Problem(("metrics", name, *problem.keys), f"metric {name!r}: {problem.text}", problem.advice)
    return None


def _recipe_problem(benchmark: Benchmark, plan: Plan) -> _Problem | None:
    recipe, program = benchmark.recipe, str(benchmark.command[0])
    names_build = any(BUILD in str(word) for word in benchmark.command)
    if recipe is None:
        return _Problem(("command",), f"{BUILD} needs a recipe") if names_build else None
    if not isinstance(recipe, str) or recipe not in plan.recipes:
        return _Problem(("recipe",), f"there is no recipe {recipe!r}", nearest(str(recipe), plan.recipes))
    outputs = plan.recipes[recipe].outputs
    if names_build or _output(program, outputs):
        return None
    advice = f'List it in the outputs of that recipe. For a launcher, write ["mpirun", "{BUILD}/PROGRAM"].'
    return _Problem(("command",), f"{program!r} is not an output of recipe {recipe}", nearest(program, outputs, advice))


def _metric_problem(name: str, metric: object) -> _Problem | None:
    if not NAME.fullmatch(name):
        return _Problem((), f"for its name, {NAME_RULE}")
    if isinstance(metric, dict):
        keys = keys_of(Metric)
        for key in metric.keys() - keys:
            return _Problem((key,), f"unknown key {key!r}", nearest(key, keys, f"The keys are {', '.join(keys)}."))
        metric = Metric(**metric)
    if not isinstance(metric, Metric):
        return _Problem((), "it must be a table, such as { pattern = 'errors: (\\d+)', most = 0 }")
    if problem := _pattern_problem(metric):
        return problem
    if not isinstance(metric.unit, str):
        return _Problem(("unit",), "unit must be text in quotes")
    for key, limit in (("least", metric.least), ("most", metric.most)):
        if not (limit is None or _is_number(limit)):
            return _Problem((key,), f"{key} must be a number, without quotes")
    if not metric.can_pass:
        return _Problem(("least",), "least is above most, so no value could pass")
    if metric.better not in (None, "higher", "lower"):
        return _Problem(("better",), 'better must be "higher" or "lower"')
    return None


def _pattern_problem(metric: Metric) -> _Problem | None:
    patterns = {"pattern": metric.pattern} | ({} if metric.after is None else {"after": metric.after})
    for key, pattern in patterns.items():
        if not (isinstance(pattern, str) and pattern):
            return _Problem((key,), f"{key} must be a regular expression, in single quotes")
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            return _Problem((key,), f"{key} is not a regular expression: {error}")
    if (groups := re.compile(metric.pattern).groups) != 1:
        advice = "Put the number in (parentheses), and write any other group as (?:…)."
        return _Problem(("pattern",), f"pattern has {groups} groups, and needs one", advice)
    return None
