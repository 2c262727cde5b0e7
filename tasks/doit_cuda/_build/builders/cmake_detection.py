"""Keeps CMake's detection of the compilers in the build cache, as it takes longer than the rest of configuring."""

import os
import re
from collections.abc import Mapping

from ..._core import cuda_driver
from ..._core.cache import MISSING
from ..._store.keys import digest_of
from ..._trace.events import MAKE
from ..._trace.inputs import Input, Kind, States, with_all_variables
from ..._trace.jobs import Trace
from ..build_cache import BuildCache
from ..observed_run import ObservedRun, simplify_inputs
from ..plan import Build
from . import cmake_options

# detected.cmake writes this file, with the tools that CMake found and the names of the files that hold its results.
_RECORD = "CMakeFiles/doit-cuda-detected"
_PROJECT_CALL = re.compile(r"^\s*project\s*\(\s*\S*([^)]*)\)", re.M | re.I)
_ONLY_A_VERSION = re.compile(r"(?:\s|#(?!\[).*)*(cmake_minimum_required\s*\([^)]*\))?(?:\s|#(?!\[).*)*", re.I)
_NOT_A_COMPILER = re.compile(r"/include/|\.(h|hpp|cmake|o|a|so[\d.]*)$")


class Detection:
    def __init__(self, build: Build, defines: Mapping[str, str], run: ObservedRun) -> None:
        self._build, self._defines, self._run = build, defines, run
        self._cmake_lists = build.source_subdir / "CMakeLists.txt"
        self._record = build.build_dir / _RECORD
        self._cache = BuildCache(build, run.env)
        #: None unless `restore` was called.
        self._key_before_run: object = None
        #: What a restored detection rests on, and the part of that which makes up the compilers.
        self.inputs: set[Input] = set()
        self._compiler_inputs: set[Input] = set()

    def _make_key(self) -> object:
        """Of CMakeLists.txt, only what comes before project() and its languages bear on the detection."""
        preamble = self._cmake_lists.read_text(errors="replace")
        languages: list[str] = []
        calls = list(_PROJECT_CALL.finditer(preamble))
        if calls:
            preamble, languages = preamble[: calls[-1].start()], calls[-1][1].split()
        defines = cmake_options.without_ccache(self._defines)
        if plain_preamble := _ONLY_A_VERSION.fullmatch(preamble):
            preamble = plain_preamble[1]
            defines = {name: value for name, value in defines.items() if name.startswith(("CMAKE_", "CUDA"))}
        gpus = cuda_driver.remembered(self._build.project.cache).architectures  # for CMAKE_CUDA_ARCHITECTURES_NATIVE
        generator = cmake_options.choose_generator(self._build)
        return ["detection", preamble, languages, defines, generator, self._build.recipe.preset, gpus]

    def _read_record(self, start: str) -> list[str]:
        lines = self._record.read_text(errors="surrogateescape").splitlines()
        return [line for line in lines if line.startswith(start)]

    def restore(self) -> dict[str, str]:
        """Puts an earlier detection's results in the empty build folder, and returns the defines that go with them."""
        self.inputs, self._compiler_inputs = set(), set()
        self._key_before_run = self._make_key()
        restored = self._cache.restore(self._key_before_run, self._build.build_dir)
        if not restored:
            return {}
        self.inputs, self._compiler_inputs = set(restored.states), restored.marked_inputs
        tools = dict(line.split("=", 1) for line in self._read_record("CMAKE_"))
        given = {name.partition(":")[0] for name in self._defines}
        tools = {name: value for name, value in tools.items() if name.partition(":")[0] not in given}
        return tools | {"CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL": "1"}

    def finish(self, states: States) -> str:
        """Keeps a new detection for later. Returns a digest of the compilers that is the same in any project."""
        trace = self._run.trace
        is_new = self._key_before_run and self._record.exists() and not self.inputs
        if self._build.project.build_cache and is_new and not trace.root.unobserved:
            self._store(states)
        inputs = self._compiler_inputs | self._find_compiler_inputs(trace)
        parts = set()
        for each, state in self._cache.take_portable_snapshot().states(inputs).items():
            if state != MISSING:
                parts.add(f"{each.path}={state}" if each.kind is Kind.VARIABLE else state)
        return digest_of(sorted(parts))

    def _store(self, states_of_whole_run: States) -> None:
        trace = self._run.read_again(until_written=f"{self._record.name}.new")
        if trace.root.used_network or self._make_key() != self._key_before_run:
            return
        inputs = {
            each for each in with_all_variables(trace.root.inputs, self._run.env) if not self._is_own(each, trace)
        }
        inputs.discard(Input(Kind.CONTENT, str(self._cmake_lists)))
        now = self._run.take_snapshot(trace.root.changed)
        # The states of the whole run were checked for edits, and so come first.
        simpler = simplify_inputs(inputs, now)
        states = {each: states_of_whole_run.get(each) or now.state(each) for each in simpler}
        files = [self._record, *(self._build.build_dir / name for name in self._read_record("CMakeFiles/"))]
        self._cache.store(self._key_before_run, states, self._build.build_dir, files, self._find_compiler_inputs(trace))

    def _is_own(self, each: Input, trace: Trace) -> bool:
        return self._run.is_in_build_folder(each) or each.path in trace.root.changed

    def _find_compiler_inputs(self, trace: Trace) -> set[Input]:
        """Returns the programs that CMake's trial compiles ran and the settings they read, but no header or library."""
        trials = f"{os.path.realpath(self._build.build_dir)}/CMakeFiles/"

        def is_part_of_compiler(each: Input) -> bool:
            if each.kind is not Kind.CONTENT or _NOT_A_COMPILER.search(each.path):
                return each.kind is Kind.VARIABLE
            return os.path.isfile(each.path) and not self._is_own(each, trace)

        inputs: set[Input] = set()
        for process, inputs_of_process in trace.inputs_of.items():
            if process.folder.startswith(trials) and process.name not in ("cmake", "ninja", "ccache", *MAKE):
                inputs |= inputs_of_process
        return set(filter(is_part_of_compiler, inputs))
