"""CMake's detection of the compilers, which takes longer than the rest of configuring, kept in the build cache."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..._core import cuda_driver
from ..._core.cache import MISSING
from ..._trace.jobs import Trace, digest
from ..._trace.seen import ABOUT_PATHS, CONTENT, VARIABLE, World, path_of
from ..plan import Build
from ..shelf import Shelf
from ..watch import Watch, fewest
from . import cmake_options

_RECORD = "CMakeFiles/doit-cuda-detected"
_PROJECT = re.compile(r"^\s*project\s*\(\s*\S*([^)]*)\)", re.M | re.I)
_ONLY_A_VERSION = re.compile(r"(?:\s|#(?!\[).*)*(cmake_minimum_required\s*\([^)]*\))?(?:\s|#(?!\[).*)*", re.I)
_NOT_A_COMPILER = re.compile(r"/include/|\.(h|hpp|cmake|o|a|so[\d.]*)$")


class Detection:
    def __init__(self, build: Build, defines: Mapping[str, str], watch: Watch) -> None:
        self._build, self._watch = build, watch
        self._lists = build.source / build.recipe.subdir / "CMakeLists.txt"
        self._defines = defines
        self._shelf = Shelf(build, lambda: watch.env)
        #: What a detection that was reused had rested on.
        self.inputs: set[str] = set()
        self._toolchain: set[str] = set()

    def _key(self) -> object:
        """Of CMakeLists.txt, only what comes before project() and its languages bear on the detection."""
        text = self._lists.read_text(errors="replace")
        *_, call = [None, *_PROJECT.finditer(text)]
        before, languages = (text[: call.start()], call[1].split()) if call else (text, [])
        defines = {name: value for name, value in self._defines.items() if not cmake_options.is_ccache(name, value)}
        if (plain := _ONLY_A_VERSION.fullmatch(before)) and "CMAKE_TOOLCHAIN_FILE" not in {
            **defines,
            **self._watch.env,
        }:
            before = plain[1]
            defines = {name: value for name, value in defines.items() if name.startswith(("CMAKE_", "CUDA"))}
        gpus = cuda_driver.remembered(self._build.project.cache).architectures  # for CMAKE_CUDA_ARCHITECTURES_NATIVE
        return ["detection", before, languages, defines, cmake_options.generator(self._build), gpus]

    def lay_out(self) -> dict[str, str]:
        """Put an earlier detection's results in the empty build folder. Returns the defines that go with them."""
        self.inputs, self._toolchain = set(), set()
        self._used_key = self._key()
        if not (restored := self._shelf.restore(self._used_key, self._build.build_dir)):
            return {}
        self.inputs, self._toolchain = set(restored.seen), set(restored.notes)
        lines = (self._build.build_dir / _RECORD).read_text(errors="surrogateescape").splitlines()
        tools = dict(line.split("=", 1) for line in lines if line.startswith("CMAKE_"))
        given = {name.partition(":")[0] for name in self._defines}
        tools = {name: value for name, value in tools.items() if name.partition(":")[0] not in given}
        return tools | {"CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL": "1"}

    def finish(self, trace: Trace, world: World) -> str:
        """Keeps a new detection for later. Returns a digest of the toolchain that is the same in any project."""
        record = self._build.build_dir / _RECORD
        if self._shelf.is_open and not self.inputs and record.exists() and not trace.unobserved:
            self._store(record, world)
        anywhere = self._shelf.world()
        states = anywhere.states(self._toolchain | self._compilers(trace))
        return digest(
            *sorted({key[1:] * (key[0] == VARIABLE) + state for key, state in states.items() if state != MISSING})
        )

    def _store(self, record: Path, world: World) -> None:
        if self._key() != self._used_key:
            return
        trace = self._watch.trace(until_written=record.name + ".new")
        outputs = trace.outputs
        keys = {key for job in trace.jobs.values() for key in job.inputs if not self._is_local(key, outputs)}
        seen = world.states(filter(None, fewest(keys - {f"{CONTENT}{self._lists}"}, world, outputs).values()))
        names = [
            line for line in record.read_text(errors="surrogateescape").splitlines() if line.startswith("CMakeFiles/")
        ]
        files = [record, *(self._build.build_dir / name for name in names)]
        if not trace.used_network:
            self._shelf.store(self._used_key, seen, self._build.build_dir, files, sorted(self._compilers(trace)))

    def _is_local(self, key: str, outputs: Iterable[str]) -> bool:
        return key[0] in ABOUT_PATHS and (self._watch.is_ours(path_of(key)) or key[1:] in outputs)

    def _compilers(self, trace: Trace) -> set[str]:
        """The programs that CMake's trial compiles ran and the settings that they read, but no header or library."""
        trials = f"{os.path.realpath(self._build.build_dir)}/CMakeFiles/"
        outputs, found = trace.outputs, set()
        for process, inputs in trace.inputs.items():
            if process.folder.startswith(trials) and process.name not in ("cmake", "ninja", "make", "gmake", "ccache"):
                files = (key for key in inputs if key[0] == CONTENT and not _NOT_A_COMPILER.search(key))
                found |= {key for key in files if os.path.isfile(key[1:]) and not self._is_local(key, outputs)}
                found |= {key for key in inputs if key[0] == VARIABLE}
        return found
