"""How each build system lists and runs a project's tests."""

import json
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._core.errors import UsageError
from .._store import programs
from .._trace.inputs import Kind, paths_of
from .builders.cmake_options import read_build_type
from .builders.meson import find_meson
from .plan import Build


class Summary(NamedTuple):
    total: int
    skipped: int
    failed: list[str]


def _list_built_files(build: Build) -> list[str]:
    """Returns what the build step made in the build folder, and so keeps up to date."""
    outputs = paths_of(build.load_states("build"), Kind.OUTPUT)
    return [path for path in outputs if path.startswith(f"{build.build_dir}/") and os.path.lexists(path)]


class Runner(ABC):
    def __init__(self, build: Build) -> None:
        self._build = build
        self.folder = build.build_dir

    @abstractmethod
    def list_tests(self, ask: Callable[[Sequence[str]], str]) -> list[str]:
        """Returns the tests' names. `ask` runs a command in `folder`, and returns its output."""

    def prepare(self) -> None:
        """Readies the build folder for the command."""
        return

    @abstractmethod
    def make_command(self, chosen: dict[int, str]) -> list[str]:
        """`chosen` has the tests to run by their numbers, which start at 1. If it is empty, all run."""

    @abstractmethod
    def summarize(self, output: str) -> Summary: ...


class CTest(Runner):
    def _start_command(self) -> list[str]:
        ctest = os.path.join(os.path.dirname(os.path.realpath(programs.find("cmake"))), "ctest")
        return [ctest, "--build-config", read_build_type(self._build)]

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
    def _read_tests(self) -> list[dict[str, Any]]:
        return list(json.loads((self.folder / "meson-info/intro-tests.json").read_bytes()))

    def list_tests(self, ask: Callable[[Sequence[str]], str]) -> list[str]:
        return [test["name"] for test in self._read_tests()]

    def make_command(self, chosen: dict[int, str]) -> list[str]:
        """Ninja goes by time, and would compile replayed files again. So it runs only for what the build left out."""
        targets = json.loads((self.folder / "meson-info/intro-targets.json").read_bytes())
        tests = (test for test in self._read_tests() if not chosen or test["name"] in chosen.values())
        needed = {target for test in tests for target in test["depends"]}
        built = set(map(os.path.realpath, _list_built_files(self._build)))
        files = (path for each in targets if each["id"] in needed for path in each["filename"])
        is_built = built.issuperset(map(os.path.realpath, files))
        command = ["env", f"NINJA={programs.find('ninja')}", find_meson(self._build), "test", "--print-errorlogs"]
        return [*command, *(["--no-rebuild"] if is_built else []), "--", *chosen.values()]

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

    def prepare(self) -> None:
        """A replayed file keeps its first time, so make would take it for older than its source, and make it again."""
        now = time.time_ns()
        for path in _list_built_files(self._build):
            os.utime(path, ns=(now, now), follow_symlinks=False)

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
