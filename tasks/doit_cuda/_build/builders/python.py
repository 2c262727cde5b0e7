"""A Python project, built into a wheel by its own backend, which starts anew each time. Its compiles are kept."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ... import _lazy
from ..._core import fs
from ..._core.log import Log
from ..._core.process import Command, Result
from ..._project.pyproject import Pyproject
from ..._trace.jobs import BACKEND, BACKENDS_CMAKE
from .. import values
from ..environment import for_tools, python_tools
from ..ledger import Ledger
from ..watch import Watch
from .builder import Configured
from .copy import InCopy

_OURS = ".doit-cuda"
_MESON_TYPES = {"Debug": "debug", "RelWithDebInfo": "debugoptimized", "MinSizeRel": "minsize"}
_LIBRARY = re.compile(r"\.so(\.\d+)*$")


class Python(InCopy):
    def environment(self) -> dict[str, str]:
        return for_tools(self.build, "python")

    def description(self) -> object:
        build = self.build
        return [self._settings(), build.recipe.subdir, values.own_environment(build), python_tools(build).interpreter]

    def _settings(self) -> dict[str, str | list[str]]:
        """The backend's config settings. Its build folder must outlast a run."""
        build, source = self.build, self.build.source / self.build.recipe.subdir
        backend = str(Pyproject(source).document.get("build-system", {}).get("build-backend"))
        lasting, settings = str(build.build_dir / _OURS / "build"), dict[str, str | list[str]]()
        if backend.startswith("scikit_build_core.build"):
            settings["build-dir"] = lasting
            settings |= {"cmake.build-type": build.type} if build.project.settings.build_type else {}
        elif backend == "mesonpy":
            settings["build-dir"] = lasting
            settings["setup-args"] = [f"-Dbuildtype={_MESON_TYPES[build.type]}"] if build.type in _MESON_TYPES else []
        for name, value in values.defines(build, true="true", false="false", separator="\0").items():
            settings[name] = value.split("\0") if "\0" in value else value
        return settings

    def configure(self, log: Log) -> Configured:
        """Asks the backend what else it requires. setuptools runs setup.py for that, and so in a copy of its own."""
        build = self.build
        scratch = build.variant_dir / "build.old"
        fs.remove(scratch)
        scratch.mkdir()
        for entry in self._entries(build.source):
            self._copy(Path(entry), scratch / Path(entry).relative_to(build.source), is_edit=False)
        self._link_repository(build.source, scratch)
        folder, env = scratch / build.recipe.subdir, self.environment()

        def run(command: Command, more: Mapping[str, str]) -> Result:
            return log.attempt(command, cwd=folder, env={**env, **more})

        try:
            with _lazy.backend.calling(build, folder, log, f"cannot configure {build.name}", run) as backend:
                asked = backend.get_requires_for_build("wheel", self._settings())
        finally:
            fs.remove(scratch)
        # What setup.py makes of this machine is not all observed, so the build cache keeps no such build.
        return Configured(_lazy.backend.supply(build, asked, log), complete=False)

    def _is_copied(self, entry: os.DirEntry[str]) -> bool:
        """setuptools would pack what the user's own builds left in build/."""
        if entry.name.endswith(".egg-info") or re.search(r"\.(cpython-.*|abi3)\.so$", entry.name):
            return False
        is_build = entry.path == str(self.build.source / self.build.recipe.subdir / "build") and entry.is_dir()
        return not (is_build and any(re.match(r"(lib|temp|bdist)\b", name) for name in os.listdir(entry)))

    def obsolete(self, ledger: Ledger) -> set[str]:
        """A library that is no longer part of the build would still be packed. To link again is quick."""
        links = {key for key, job in ledger.jobs.items() if any(map(_LIBRARY.search, job.outputs))}
        return links | ({BACKENDS_CMAKE} & ledger.jobs.keys())

    def run(self, watch: Watch, log: Log, ledger: Ledger) -> Iterator[str]:
        build, budget = self.build, self.build.plan.budget
        fs.remove(self._wheels)
        with budget.claim(most=budget.jobs) as jobs:
            parallel = dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs))
            settings = self._settings()
            if "setup-args" in settings and "compile-args" not in settings:  # meson's
                settings["compile-args"] = f"-j{jobs}"

            def run(command: Command, more: Mapping[str, str]) -> Result:
                watch.passing.append(str(command[-1]))  # the folder through which the backend is called
                return watch.run(BACKEND, command, self.folder, {**parallel, **more})

            with _lazy.backend.calling(build, self.folder, log, f"cannot build {build.name}", run) as backend:
                backend.build("wheel", self._wheels, settings)
        yield BACKEND

    def show_known_inputs(self, watch: Watch) -> None:
        """The backend has looked at them."""

    @property
    def _wheels(self) -> Path:
        return self.build.build_dir / _OURS / "dist"

    @property
    def wheel(self) -> Path:
        return next(self._wheels.glob("*.whl"))
