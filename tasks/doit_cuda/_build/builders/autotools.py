"""A project with a `configure` script, or with the configure.ac from which autoconf makes that script."""

import re
import shutil
from collections.abc import Mapping

from ..._core.errors import Error
from ..._core.log import Log
from .. import placeholders
from ..observed_run import ObservedRun
from .builder import Builder
from .drivers import run_make

_BOOTSTRAP_SCRIPTS = ("autogen.sh", "bootstrap.sh", "bootstrap")
# Any other name is a variable.
_IS_AN_OPTION = re.compile(r".*-.*|[a-z]+dir|build|host|target")
_FLAGS = {"Debug": "-g -O0", "MinSizeRel": "-Os"}


class Autotools(Builder):
    def _list_arguments(self, env: Mapping[str, str]) -> list[str]:
        build = self.build
        defines = placeholders.fill_defines(build, true="yes", false="no", separator=" ")
        for name in ("CFLAGS", "CXXFLAGS") if build.type in _FLAGS else ():
            defines[name] = f"{defines.get(name, env.get(name, ''))} {_FLAGS[build.type]}".lstrip()
        arguments = (
            f"--{name}={value}" if _IS_AN_OPTION.fullmatch(name) else f"{name}={value}"
            for name, value in defines.items()
        )
        return list(map(self.with_prefix, arguments))

    def describe(self) -> object:
        return [self._list_arguments({}), self.build.recipe.targets]

    def depends_on_prefix(self) -> bool:
        return True  # it installs as a job of `compile`

    def compile(self, run: ObservedRun, log: Log) -> None:
        build = self.build
        placeholders.note_single_architecture(build, log)
        with build.plan.budget.claim():
            if not (self.working_dir / "configure").exists():
                self._make_configure_script(run)
            command = ["./configure", f"--prefix={self.prefix}", *self._list_arguments(run.env)]
            run.run(command, self.working_dir, verb="configure")
        run_make(build, run, log, self.working_dir, build.recipe.targets)
        if self.must_install:
            run.run(["make", "install", f"DESTDIR={self.destdir}"], self.working_dir, verb="install")

    def _make_configure_script(self, run: ObservedRun) -> None:
        if not shutil.which("autoreconf", path=run.env["PATH"]):
            raise Error(
                f"recipe {self.build.name} has no configure script, and autoreconf, which makes that, was not found.",
                'Add packages = ["conda:autoconf", "conda:automake", "conda:libtool"] to the recipe.',
            )
        scripts = [f"./{name}" for name in _BOOTSTRAP_SCRIPTS if shutil.which(self.working_dir / name)]
        command = scripts[:1] or ["autoreconf", "--install", "--force"]
        run.run(command, self.working_dir, {"NOCONFIGURE": "1", "WARNINGS": "no-obsolete"}, verb="configure")
