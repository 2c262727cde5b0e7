import json
import os
import shlex

import pytest

from cuda_programs import compile_in


class Shell:
    """A shell after `eval "$(doit env)"`, in which `nvcc` is the launcher."""

    def __init__(self, project, *settings):
        exports = project.with_make().doit("env", *settings).stdout
        lines = (shlex.split(line)[1] for line in exports.splitlines() if line.startswith("export "))
        self.env = os.environ | dict(line.split("=", 1) for line in lines)
        self.launcher = self.env["CMAKE_CUDA_COMPILER_LAUNCHER"]
        # A shell's launcher reports to nobody, so this one is told of a file.
        self._report = project.root / "report"
        with open(self.launcher, "r+") as file:
            script = file.read().replace(', ""]', f', "{self._report}"]')
            file.seek(0)
            file.write(script)

    def compile(self, folder, arguments, nvcc=("nvcc",)):
        self._report.write_text("")
        outcome = compile_in(folder, [*nvcc, *arguments], self.env)
        _, timings, self.reason = json.loads(self._report.read_text())
        self.ran = sorted({name for name, *_, how in timings if how == "ran"})
        self.reused = {name for name, *_, how in timings if how == "reused"}
        return outcome

    def compile_with_nvcc(self, folder, arguments):
        return compile_in(folder, [self.env["CUDACXX"], "--keep", *arguments], self.env)


@pytest.fixture
def open_shell(project):
    return lambda *settings: Shell(project, *settings)
