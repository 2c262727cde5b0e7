"""How each build system lists and runs a project's tests."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._core.errors import UsageError
from .._store import programs
from .builders.meson import find_meson
from .plan import Build


class Summary(NamedTuple):
    total: int
    skipped: int
    failed: list[str]


class Runner(ABC):
    def __init__(self, build: Build) -> None:
        self._build = build
        self.folder = build.build_dir

    @abstractmethod
    def list_tests(self, ask: Callable[[Sequence[str]], str]) -> list[str]:
        """Returns the tests' names. `ask` runs a command in `folder`, and returns its output."""

    @abstractmethod
    def make_command(self, chosen: dict[int, str]) -> list[str]:
        """`chosen` has the tests to run by their numbers, which start at 1. If it is empty, all run."""

    @abstractmethod
    def summarize(self, output: str) -> Summary: ...


class CTest(Runner):
    def _start_command(self) -> list[str]:
        ctest = os.path.join(os.path.dirname(os.path.realpath(programs.find("cmake"))), "ctest")
        return [ctest, "--build-config", self._build.type]

    def list_tests(self, ask: Callable[[Sequence[str]], str]) -> list[str]:
        text = ask([*self._start_command(), "--show-only=json-v1"])
        listing = text[text.rfind("\n{") + 1 :]  # the project's scripts may have printed before it
        return [test["name"] for test in json.loads(listing).get("tests", ())]

    def make_command(self, chosen: dict[int, str]) -> list[str]:
        command = [*self._start_command(), "--output-on-failure"]
        if chosen:  # an empty range, and then single tests
            command += ["--tests-information", ",".join(map(str, [0, 0, 0, *chosen]))]
        return command

    def summarize(self, output: str) -> Summary:
        total = re.search(r"tests passed.* out of (\d+)", output)
        skipped = re.findall(r"^\s+\d+ - .+ \(Skipped\)", output, re.M)
        failed = re.findall(r"^\s+\d+ - (.+? \([\w ]+\))", output.rpartition("The following tests FAILED:")[2], re.M)
        return Summary(int(total[1]) if total else 0, len(skipped), failed)


class MesonTest(Runner):
    def list_tests(self, ask: Callable[[Sequence[str]], str]) -> list[str]:
        return [test["name"] for test in json.loads(ask([find_meson(self._build), "introspect", "--tests", "."]))]

    def make_command(self, chosen: dict[int, str]) -> list[str]:
        """Meson first builds the test programs that are no default targets."""
        return [find_meson(self._build), "test", "--print-errorlogs", "--", *chosen.values()]

    def summarize(self, output: str) -> Summary:
        counts = dict(re.findall(r"^(Ok|Expected Fail|Skipped): +(\d+)", output, re.M))
        failed = re.findall(r"^ *\d+/\d+ (.+?) +(?:FAIL|TIMEOUT|ERROR|UNEXPECTEDPASS)\b", output, re.M)
        return Summary(sum(map(int, counts.values())), int(counts.get("Skipped", 0)), list(dict.fromkeys(failed)))


class MakeCheck(Runner):
    def __init__(self, build: Build) -> None:
        super().__init__(build)
        self.folder /= build.recipe.subdir

    def list_tests(self, ask: Callable[[Sequence[str]], str]) -> list[str]:
        raise UsageError(
            f"tests= cannot choose among the tests of {self._build.name}, as `make check` lists none.",
            "Run them all, or name another recipe with ctest:NAME.",
        )

    def make_command(self, chosen: dict[int, str]) -> list[str]:
        return ["make", "check"]

    def summarize(self, output: str) -> Summary:
        results = re.findall(r"^(PASS|XFAIL|SKIP|FAIL|XPASS|ERROR): (.+)", output, re.M)
        failed = [name for result, name in results if result in ("FAIL", "XPASS", "ERROR")]
        return Summary(len(results), sum(result == "SKIP" for result, _ in results), failed)


def find_runner(build: Build) -> Runner | None:
    runners: dict[str, type[Runner]] = {"cmake": CTest, "meson": MesonTest, "autotools": MakeCheck}
    runner = runners.get(build.configuration.system)
    return runner(build) if runner else None
