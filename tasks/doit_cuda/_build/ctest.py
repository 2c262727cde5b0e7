"""Runs the tests of a CMake recipe."""

import os
import re

from .._core import console
from .._core.errors import Error
from .._core.log import Log
from .._store import programs
from .environment import BUILDING, WITHHELD, tool_environment
from .plan import Build
from .sources.users_files import UsersFiles


def run_tests(builds: list[Build]) -> None:
    """A recipe whose tests fail does not stop the others."""
    failures: list[str] = []
    total = 0
    for build in builds:
        try:
            total += _run_tests_of(build)
        except Error as error:
            failures += error.args
    if failures:
        raise Error(*failures)
    if not total:
        raise Error(
            "there are no tests to run.", "A CMakeLists.txt declares them with enable_testing() and add_test()."
        )


def _run_tests_of(build: Build) -> int:
    """Returns the number of tests."""
    log = Log(build.log("ctest"), f"ctest:{build.name}")
    if build.configuration.system != "cmake":
        log.say("it is no CMake project")
        return 0
    ctest = os.path.join(os.path.dirname(os.path.realpath(programs.find("cmake"))), "ctest")
    command = [ctest, "--output-on-failure", "--build-config", build.type]
    terminal = {name: value for name, value in os.environ.items() if WITHHELD.fullmatch(name)}
    env = tool_environment(build, "cmake") | terminal | {BUILDING: ""}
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
