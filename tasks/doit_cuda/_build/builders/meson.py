"""A Meson project."""

import os
import re
import shutil
from functools import cached_property
from pathlib import Path

from ..._core import fs
from ..._core.log import Log
from ..._store import programs
from ..._trace.inputs import Kind, states_of
from .. import placeholders
from ..build_folder import BuildFolder, EmptyFolder
from ..environment import all_dependencies, linker_dir, programs_dir
from ..observed_run import ObservedRun
from ..plan import Build
from . import meson_wraps
from .builder import Builder, Configured
from .drivers import run_ninja

_NVIDIAS = re.compile(r"lib(cu|nv|npp|nccl)")
BUILD_TYPES = {"Debug": "debug", "RelWithDebInfo": "debugoptimized", "MinSizeRel": "minsize"}


def find_meson(build: Build) -> str:
    """The recipe's own choice in `packages` comes before ours."""
    return shutil.which("meson", path=programs_dir(build)) or programs.find("meson")


def native_file(build: Build) -> Path:
    return build.deps_dir / "meson.ini"


def write_native_file(build: Build) -> Path:
    """Unless a compiler is named, Meson puts sccache before it, which cannot be observed.

    The architectures are part of that command, as a project's cuda_args would replace CUFLAGS.
    """
    words = [str(build.toolkit.nvcc), *placeholders.gencode_options(build)]
    quoted = ", ".join("'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'" for word in words)
    fs.write(native_file(build), os.fsencode(f"[binaries]\ncuda = [{quoted}]\n"))
    return native_file(build)


class Meson(Builder):
    unpacks_into_source = True

    @cached_property
    def folder(self) -> BuildFolder:
        return EmptyFolder(self.build)

    def _list_options(self) -> list[str]:
        build = self.build
        options = {"buildtype": BUILD_TYPES.get(build.type, "release"), "libdir": "lib"}
        options |= placeholders.fill_defines(build, true="true", false="false", separator=",")
        if build.project.settings.build_type:
            options["buildtype"] = BUILD_TYPES.get(build.type, "release")
        return [self.with_prefix(f"-D{name}={value}") for name, value in options.items()]

    @property
    def _toolkit_view(self) -> Path:
        return self.build.deps_dir / "meson-cuda"

    def configure(self, log: Log) -> Configured:
        written = [write_native_file(self.build), *self._link_toolkit_view()]
        states = states_of(self.build.project, Kind.OUTPUT, written)
        return Configured(states | meson_wraps.check_unpacked(self.build))

    def _link_toolkit_view(self) -> list[Path]:
        """Meson's dependency('cuda') searches the toolkit alone. So it gets one with the packages' libraries too."""
        build, toolkit, view = self.build, self.build.toolkit, self._toolkit_view
        targets = {name: toolkit.root / name for name in ("bin", "nvvm", "extras")}
        for folder in (*map(Path, all_dependencies(build).libs), toolkit.lib):
            targets |= {f"lib/{path.name}": path for path in folder.glob("lib*") if _NVIDIAS.match(path.name)}
        for folder in (linker_dir(build), toolkit.lib / "stubs"):
            targets |= {f"lib/stubs/{path.name}": path for path in folder.glob("lib*.so")}
        targets = {name: target for name, target in targets.items() if target.exists()}
        targets |= {"include": toolkit.include, "lib64": Path("lib")}
        targets |= {f"targets/{name}-linux": Path("..") for name in (os.uname().machine, "sbsa")}
        fs.remove(view)
        for name, target in targets.items():
            (view / name).parent.mkdir(parents=True, exist_ok=True)
            (view / name).symlink_to(target)
        # Meson would read the version from a header, but its search for that follows no link.
        fs.write(view / "version.txt", f"CUDA Version {toolkit.version}\n")
        return [view / name for name in (*targets, "version.txt")]

    def _choose_variables(self, run: ObservedRun) -> dict[str, str]:
        build, compilers = self.build, self.build.compilers
        variables = {"NINJA": programs.find("ninja"), "CC": compilers.cc, "CXX": compilers.cxx.path}
        variables = {name: run.env.get(name, value) for name, value in variables.items() if value}
        if run.env["CUDA_PATH"] == str(build.toolkit.root):
            variables |= dict.fromkeys(("CUDA_PATH", "CUDA_HOME"), str(self._toolkit_view))
        return variables

    def describe(self) -> object:
        return [self._list_options(), self.build.recipe.targets, placeholders.gencode_options(self.build)]

    def depends_on_prefix(self) -> bool:
        return True  # it installs as a job of `compile`

    def compile(self, run: ObservedRun, log: Log) -> None:
        build, meson, variables = self.build, find_meson(self.build), self._choose_variables(run)
        command = [meson, "setup", "--backend=ninja", f"--native-file={native_file(build)}", f"--prefix={self.prefix}"]
        command += self._list_options()
        for clone in meson_wraps.list_clones(build):
            run.fetches.take_over(clone)
        with build.plan.budget.claim():
            run.run([*command, build.build_dir, build.source_subdir], build.build_dir, variables, verb="configure")
        run_ninja(build, run, variables)
        if self.must_install:
            variables |= {"DESTDIR": self.destdir}
            run.run([meson, "install", "--no-rebuild"], build.build_dir, variables, verb="install")
