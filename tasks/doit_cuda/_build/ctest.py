"""`doit ctest`: runs the tests of CMake, Meson and autotools recipes."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .._core import console
from .._core.errors import Error, UsageError, nearest
from .._core.log import Log
from .._core.process import capture
from .._core.text import list_briefly
from .building import holding_source
from .ctest_runners import find_runner
from .environment import BUILDING, WITHHELD, tool_environment
from .plan import Build


def run_tests(builds: list[Build], patterns: Sequence[str]) -> None:
    """Runs the tests that `patterns` name, or else all. A recipe whose tests fail does not stop the others."""
    chosen = _choose_tests(builds, patterns) if patterns else {}
    failures: list[str] = []
    total = 0
    for build in builds:
        try:
            with holding_source(build):
                total += _run_tests_of(build, chosen.get(build.name))
        except Error as error:
            failures += error.args
    if failures:
        raise Error(*failures)
    if not total:
        raise Error(
            "there are no tests to run.",
            "CMake declares them with enable_testing() and add_test(), Meson with test(), and automake with TESTS.",
        )


def _make_environment(build: Build) -> dict[str, str]:
    terminal = {name: value for name, value in os.environ.items() if WITHHELD.fullmatch(name)}
    return tool_environment(build, build.configuration.system) | terminal | {BUILDING: ""}


def _list_tests(build: Build) -> list[str]:
    runner = find_runner(build)
    if not runner:
        return []

    def ask(command: Sequence[str]) -> str:
        result = capture(command, cwd=runner.folder, env=_make_environment(build), timeout=None)
        if result.code:
            raise Error(f"cannot list the tests of {build.name}: {result.complaint}")
        return result.text

    return runner.list_tests(ask)


def _choose_tests(builds: list[Build], patterns: Sequence[str]) -> dict[str, dict[int, str]]:
    """Returns each recipe's chosen tests by their numbers. A pattern is a test's name, or else a wildcard."""
    tests = {build.name: _list_tests(build) for build in builds}
    known = list(dict.fromkeys(name for names in tests.values() for name in names))
    chosen = set()
    for pattern in patterns:
        matches = [pattern] if pattern in known else [name for name in known if fnmatchcase(name, pattern)]
        if known and not matches:
            advice = f"Give names or wildcards, with commas between them. The tests are {list_briefly(known)}."
            raise UsageError(f"tests= names {pattern!r}, which matches no test.", nearest(pattern, known), advice)
        chosen |= set(matches)
    return {
        recipe: {number: name for number, name in enumerate(names, 1) if name in chosen}
        for recipe, names in tests.items()
    }


def _run_tests_of(build: Build, chosen: dict[int, str] | None) -> int:
    """Runs the chosen tests, or with None all, and returns how many there were."""
    log, runner = Log(build.log("ctest"), f"ctest:{build.name}"), find_runner(build)
    if not runner:
        log.say("skipped, as doit ctest knows only the tests of CMake, Meson and autotools projects")
        return 0
    if chosen == {}:
        log.say("skipped, as tests= chooses none of this recipe's tests")
        return 0
    runner.prepare()
    result = log.attempt(runner.make_command(chosen or {}), cwd=runner.folder, env=_make_environment(build))
    output = log.path.read_text(errors="replace")
    total, skipped, failed = runner.summarize(output)
    if result.code:
        lines = [line for line in output.splitlines()[2:] if not re.search(r"Start +\d+:|\. +Passed ", line)]
        console.warn("\n".join(lines[-200:]))
        raise Error(
            f"the tests of {build.name} failed: {', '.join(failed[:10]) or result.complaint}.",
            f"Full log: {build.project.shown(log.path)}",
        )
    log.say(f"{total - skipped} passed, {skipped} skipped" if total else "it has no tests")
    return total
