"""A Meson project."""

import os
import shutil
from functools import cached_property
from pathlib import Path

from ..._core import fs
from ..._core.log import Log
from ..._store import programs
from ..._trace.inputs import Kind, states_of
from .. import placeholders
from ..build_folder import BuildFolder, EmptyFolder
from ..environment import programs_dir
from ..observed_run import ObservedRun
from ..plan import Build
from .builder import Builder, Configured
from .drivers import link_with_run_path, run_ninja

BUILD_TYPES = {"Debug": "debug", "RelWithDebInfo": "debugoptimized", "MinSizeRel": "minsize"}


def find_meson(build: Build) -> str:
    """The recipe's own choice in `packages` comes before ours."""
    return shutil.which("meson", path=programs_dir(build)) or programs.find("meson")


class Meson(Builder):
    installs_as_a_job = True

    @cached_property
    def folder(self) -> BuildFolder:
        return EmptyFolder(self.build)

    def _list_options(self) -> list[str]:
        build = self.build
        options = {"buildtype": BUILD_TYPES.get(build.type, "release"), "libdir": "lib"}
        options |= placeholders.fill_defines(build, true="true", false="false", separator=",")
        if build.project.settings.build_type:
            options["buildtype"] = BUILD_TYPES.get(build.type, "release")
        return [f"-D{name}={value}" for name, value in options.items()]

    @property
    def _native_file(self) -> Path:
        return self.build.deps_dir / "meson.ini"

    def configure(self, log: Log) -> Configured:
        """Unless a compiler is named, Meson puts sccache before it, which cannot be observed."""
        nvcc = str(self.build.toolkit.nvcc).replace("\\", "\\\\").replace("'", "\\'")
        fs.write(self._native_file, os.fsencode(f"[binaries]\ncuda = '{nvcc}'\n"))
        return Configured(states_of(self.build.project, Kind.OUTPUT, [self._native_file]))

    def _choose_variables(self, run: ObservedRun) -> dict[str, str]:
        build, compilers = self.build, self.build.compilers
        variables = {"NINJA": programs.find("ninja"), "CC": compilers.cc, "CXX": compilers.cxx.path}
        variables = {name: run.env.get(name, value) for name, value in variables.items() if value}
        variables["CUFLAGS"] = " ".join([*placeholders.gencode_options(build), run.env.get("CUFLAGS", "")]).strip()
        return variables | link_with_run_path(run.env)

    def describe(self) -> object:
        return [self._list_options(), self.build.recipe.targets, placeholders.gencode_options(self.build)]

    def compile(self, run: ObservedRun, log: Log) -> None:
        build, meson, variables = self.build, find_meson(self.build), self._choose_variables(run)
        command = [meson, "setup", "--backend=ninja", f"--native-file={self._native_file}", f"--prefix={self.prefix}"]
        command += self._list_options()
        with build.plan.budget.claim():
            run.run([*command, build.build_dir, build.source_subdir], build.build_dir, variables, verb="configure")
        run_ninja(build, run, variables)
        if self.must_install:
            variables |= {"DESTDIR": self.destdir}
            run.run([meson, "install", "--no-rebuild"], build.build_dir, variables, verb="install")
