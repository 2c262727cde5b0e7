"""A Python project, built into a wheel by its own backend. The backend starts anew each time; its compiles are kept."""

import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ..._core.log import Log
from ..._core.process import Result
from ..._project.pyproject import Pyproject
from ..._python.backend import open_backend
from ..._python.interpreter import examine_python
from ..._python.pip import pip_command
from ..._python.requirements import parse_requirements
from ..._store.folders import scratch_folder
from ..._store.keys import digest_of
from ..._trace import observer
from ..._trace.inputs import Kind, states_of
from ..._trace.job_server import PYTHON_BACKEND
from .. import placeholders, python_setup
from ..build_folder import SourceCopy
from ..environment import python_tools, tool_environment
from ..observed_run import ObservedRun
from . import meson
from .builder import Builder, Configured, list_staged

_EXTENSION_MODULE = re.compile(r"\.(cpython-[^/]*|abi3)\.so$")
# This runs a script with temporary names that are the same each time. scikit-build-core hands such a name to CMake,
# whose configuring could otherwise never be replayed. It also collects garbage seldom, and not at the exit: where the
# script imports torch, that saves a second.
_WITH_STEADY_NAMES = """\
import sys; sys.path[:] = filter(None, sys.path)
import atexit, gc, itertools, os, runpy, tempfile
gc.set_threshold(100_000)
atexit.register(gc.freeze)
tempfile._name_sequence = map(f"{sys.argv[1]}{{}}".format, itertools.count())
os.register_at_fork(after_in_child=lambda: setattr(tempfile, "_name_sequence", None))
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")"""


class Python(Builder):
    @property
    def wheel(self) -> Path:
        return next(self._wheel_dir.glob("*.whl"))

    @property
    def _wheel_dir(self) -> Path:
        return self.build.backend_dir / "dist"

    @cached_property
    def folder(self) -> SourceCopy:
        return SourceCopy(self.build, self._is_from_users_own_build)

    def _is_from_users_own_build(self, entry: os.DirEntry[str]) -> bool:
        """setuptools would pack what such a build left behind."""
        if entry.name.endswith(".egg-info"):  # in an sdist, it lists the package's data
            return bool(self.build.recipe.path) and not (self.build.source_subdir / "PKG-INFO").exists()
        if _EXTENSION_MODULE.search(entry.name):
            return bool(self.build.recipe.path) and not self.folder.is_shipped(entry.path)
        is_build_folder = entry.path == str(self.build.source_subdir / "build") and entry.is_dir()
        return is_build_folder and any(re.match(r"(lib|temp|bdist)\b", name) for name in os.listdir(entry))

    def describe(self) -> object:
        return [self._make_config_settings(), python_tools(self.build).interpreter]

    @cached_property
    def _backend(self) -> str:
        return str(Pyproject(self.build.source_subdir).document.get("build-system", {}).get("build-backend"))

    def _make_config_settings(self) -> dict[str, str | list[str]]:
        build = self.build
        settings: dict[str, str | list[str]] = {}
        for name, value in placeholders.fill_defines(build, true="true", false="false", separator="\0").items():
            settings[name] = value.split("\0") if "\0" in value else value
        lasting_folder = str(build.backend_dir / "build")  # a backend's own has a new name in each run
        if self._backend.startswith("scikit_build_core.build"):
            settings.setdefault("build-dir", lasting_folder)
            if build.project.settings.build_type:
                settings.setdefault("cmake.build-type", build.type)
        elif self._backend == "mesonpy":
            settings.setdefault("build-dir", lasting_folder)
            ours = [f"--native-file={meson.native_file(build)}"]
            if build.type in meson.BUILD_TYPES:
                ours.append(f"-Dbuildtype={meson.BUILD_TYPES[build.type]}")
            recipes = settings.get("setup-args", [])
            settings["setup-args"] = ours + ([recipes] if isinstance(recipes, str) else recipes)
        return settings

    def configure(self, log: Log) -> Configured:
        """Asks the backend what else it requires. setuptools runs setup.py for that, and so in a copy of its own."""
        build, subdir = self.build, self.build.recipe.subdir
        python, env = examine_python(python_tools(build).interpreter), tool_environment(build, "python")
        written = [meson.write_native_file(build)] if self._backend == "mesonpy" else []
        with scratch_folder(build.type_dir / "build.old") as copy:

            def attempt(command: Sequence[str], variables: Mapping[str, str]) -> Result:
                return log.attempt(
                    command, cwd=copy / subdir, env=observer.kept_offline(build.project, {**env, **variables})
                )

            self.folder.copy_to(copy)
            self.folder.lead_stand_ins_to_originals(copy)
            with open_backend(python.path, copy, subdir, attempt, log, f"cannot configure {build.name}") as backend:
                asked = backend.get_requires_for_build("wheel", self._make_config_settings())
        more = parse_requirements(sorted(asked), f"the backend of {build.name}")
        takes_installed = not (build.project.lock.in_force or build.project.downloading)
        is_lacking = any(python.needs(each) and not (takes_installed and python.has(each)) for each in more)
        states = python_setup.prepare(build, "python", log, more) if is_lacking else {}
        # What setup.py makes of this machine is not all observed, so the build cache keeps no such build.
        return Configured(states | states_of(build.project, Kind.OUTPUT, written), complete=False)

    def compile(self, run: ObservedRun, log: Log) -> None:
        build, budget = self.build, self.build.plan.budget
        with budget.claim(most=placeholders.count_jobs(build)) as jobs:

            def attempt(command: Sequence[str], variables: Mapping[str, str]) -> Result:
                run.ignore_folder(command[-1])  # the backend is called through files in this folder
                parallel = {"MAX_JOBS": str(jobs), "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs)}
                command = [command[0], "-c", _WITH_STEADY_NAMES, digest_of(str(build.build_dir))[:8], *command[1:]]
                return run.attempt(command, self.working_dir, {**parallel, **variables}, known_as=[PYTHON_BACKEND])

            settings = self._make_config_settings()
            if self._backend == "mesonpy":
                settings.setdefault("compile-args", f"-j{jobs}")
            python, problem = python_tools(build).interpreter, f"cannot build {build.name}"
            with open_backend(python, build.build_dir, build.recipe.subdir, attempt, log, problem) as backend:
                backend.build("wheel", self._wheel_dir, settings)
        self._warn_of_modules_left_out(log)

    def stage(self, prefix: Path, scratch: Path, log: Log) -> dict[Path, Path]:
        """Without --ignore-installed, pip would take the package out of the Python's own environment."""
        command = [*pip_command(python_tools(self.build).interpreter), "--isolated"]
        command += ["install", "--no-index", "--no-deps", "--no-compile", "--ignore-installed", "--prefix", str(prefix)]
        log.run([*command, "--root", scratch, self.wheel], f"cannot install {self.build.name}")
        return list_staged(scratch)

    def _warn_of_modules_left_out(self, log: Log) -> None:
        with zipfile.ZipFile(self.wheel) as wheel:
            modules = {os.path.basename(name).partition(".")[0] for name in wheel.namelist() if name.endswith(".so")}
        for path in self.folder.left_out:
            if _EXTENSION_MODULE.search(path) and os.path.basename(path).partition(".")[0] not in modules:
                name = os.path.relpath(path, self.build.source)
                log.say(
                    f"warning: {name} is left out, as it seems to come from a manual build; `git add` it to ship it"
                )
