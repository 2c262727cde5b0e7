"""Runs the tests of a CMake recipe."""

import json
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .._core import console
from .._core.errors import Error, UsageError, nearest
from .._core.log import Log
from .._core.process import capture
from .._core.text import list_briefly
from .._store import programs
from .environment import BUILDING, WITHHELD, tool_environment
from .plan import Build
from .sources.users_files import UsersFiles


def run_tests(builds: list[Build], patterns: Sequence[str]) -> None:
    """Runs the tests that `patterns` name, or else all. A recipe whose tests fail does not stop the others."""
    chosen = _choose_tests(builds, patterns) if patterns else {}
    failures: list[str] = []
    total = 0
    for build in builds:
        try:
            total += _run_tests_of(build, chosen.get(build.name))
        except Error as error:
            failures += error.args
    if failures:
        raise Error(*failures)
    if not total:
        raise Error(
            "there are no tests to run.", "A CMakeLists.txt declares them with enable_testing() and add_test()."
        )


def _make_command(build: Build) -> tuple[list[str], dict[str, str]]:
    """Returns ctest's command and its environment."""
    ctest = os.path.join(os.path.dirname(os.path.realpath(programs.find("cmake"))), "ctest")
    terminal = {name: value for name, value in os.environ.items() if WITHHELD.fullmatch(name)}
    return [ctest, "--build-config", build.type], tool_environment(build, "cmake") | terminal | {BUILDING: ""}


def _list_tests(build: Build) -> list[str]:
    """Returns the names, in the order of ctest's numbers."""
    if build.configuration.system != "cmake":
        return []
    command, env = _make_command(build)
    with UsersFiles(build).shared_with_tests():  # a project may run its programs to learn their tests
        result = capture([*command, "--show-only=json-v1"], cwd=build.build_dir, env=env, timeout=None)
    if result.code:
        raise Error(f"cannot list the tests of {build.name}: {result.complaint}")
    listing = result.text[result.text.rfind("\n{") + 1 :]  # the project's scripts may have printed before it
    return [test["name"] for test in json.loads(listing).get("tests", ())]


def _choose_tests(builds: list[Build], patterns: Sequence[str]) -> dict[str, list[int]]:
    """Returns the numbers of the chosen tests for each recipe. A pattern is a test's name, or else a wildcard."""
    tests = {build.name: _list_tests(build) for build in builds}
    known = list(dict.fromkeys(name for names in tests.values() for name in names))
    chosen = set()
    for pattern in patterns:
        matches = [pattern] if pattern in known else [name for name in known if fnmatchcase(name, pattern)]
        if known and not matches:
            advice = f"Give names or wildcards, with commas between them. The tests are {list_briefly(known)}."
            raise UsageError(f"tests= names {pattern!r}, which is no test.", nearest(pattern, known), advice)
        chosen |= set(matches)
    return {
        recipe: [number for number, name in enumerate(names, 1) if name in chosen] for recipe, names in tests.items()
    }


def _run_tests_of(build: Build, numbers: list[int] | None) -> int:
    """Runs the tests with these numbers, or with None all, and returns how many there were."""
    log = Log(build.log("ctest"), f"ctest:{build.name}")
    if build.configuration.system != "cmake":
        log.say("it is no CMake project")
        return 0
    if numbers == []:
        log.say("none of its tests is chosen")
        return 0
    command, env = _make_command(build)
    command.append("--output-on-failure")
    if numbers:  # an empty range, and then single tests
        command += ["--tests-information", ",".join(map(str, [0, 0, 0, *numbers]))]
    with UsersFiles(build).shared_with_tests():
        result = log.attempt(command, cwd=build.build_dir, env=env)
    output = log.path.read_text(errors="replace")
    if result.code:
        failed = re.findall(r"^\s+\d+ - (.+? \([\w ]+\))", output.rpartition("The following tests FAILED:")[2], re.M)
        lines = [line for line in output.splitlines()[2:] if not re.search(r"Start +\d+:|\. +Passed ", line)]
        console.warn("\n".join(lines[-200:]))
        raise Error(
            f"the tests of {build.name} failed: {', '.join(failed[:10]) or result.complaint}.",
            f"Full log: {build.project.shown(log.path)}",
        )
    summary = re.search(r"tests passed.* out of (\d+)", output)
    total = int(summary[1]) if summary else 0
    skipped = len(re.findall(r"^\s+\d+ - .+ \(Skipped\)", output, re.M))
    log.say(f"{total - skipped} passed, {skipped} skipped" if total else "it has no tests")
    return total
