"""From one edited .cu file to a working import: python benchmarks/develop.py [REPEATS [NAME...]]

Run it with a Python that has a CUDA torch, scikit-build-core and pybind11. Each way has its own environment and copy
of the project, and has built it once. They take turns, and each figure is a median.
NAME is a way or project to leave out. CUDAARCHS and TORCH_CUDA_ARCH_LIST choose other architectures than sm_90.
"""

import os
import re
import shutil
import site
import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import REPOSITORY, median_seconds, run

PIP = ["-m", "pip", "install", "--quiet", "--no-deps"]
EDITABLE = [*PIP, "--no-build-isolation", "--editable", "."]
LASTING = [*EDITABLE, "-Cbuild-dir=build"]
# The name of a way, its first command, and its command after an edit.
COMMON = {"doit build": (["-m", "doit", "develop"], ["-m", "doit", "build"]), "pip install .": ([*PIP, "."],) * 2}
PROJECTS = {
    "cuda_extension": (
        ("ramp", "step", "csrc/kernel.cu"),
        {
            "pip install -e .": (EDITABLE, EDITABLE),
            "setup.py build_ext --inplace": (EDITABLE, ["setup.py", "build_ext", "--inplace"]),
        },
    ),
    "scikit_build": (
        ("squares", "power", "src/kernel.cu"),
        {
            "pip install -e .": (LASTING, LASTING),
            "editable.rebuild at import": ([*LASTING, "-Ceditable.rebuild=true"], None),
        },
    ),
}
ENV = {"CUDAARCHS": "90", "TORCH_CUDA_ARCH_LIST": "9.0+PTX"} | os.environ
ENV |= {"CCACHE_DISABLE": "1", "TORCH_NO_COMPILER_WRAPPER": "1", "PATH": f"{Path(sys.executable).parent}:{ENV['PATH']}"}
# A toolkit without cuBLAS lacks headers that torch's include. doit-cuda finds those that came with torch; pip does not.
ENV["CPLUS_INCLUDE_PATH"] = ":".join(map(str, Path(site.getsitepackages()[0]).glob("nvidia/*/include")))


class Way:
    def __init__(self, top, project, first, again):
        self._folder, self._python, self._again, self._value = top / "project", top / "env/bin/python", again, 2
        self._package, self._function, self._file = PROJECTS[project][0]
        shutil.copytree(REPOSITORY / "tests/data/packages" / project, self._folder)
        (self._folder / "dodo.py").write_text("from doit_cuda.dodo import *\n")
        with open(self._folder / "pyproject.toml", "a") as file:
            if project == "cuda_extension":  # without which pip's own environment has no torch
                file.write('[build-system]\nrequires = ["setuptools", "torch", "ninja"]\n')
            file.write('[tool.doit-cuda.recipes.it]\npath = "."\nsystem = "python"\n')
        run([sys.executable, "-m", "venv", "--without-pip", top / "env"], top)
        lines = (f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages())
        next(top.glob("env/lib/*/site-packages")).joinpath("base.pth").write_text("".join(lines))
        run([self._python, *first], self._folder, ENV)
        self.seconds()

    def seconds(self):
        self._value += 1
        path = self._folder / self._file
        path.write_text(re.sub(r"(constexpr int \w+ = )\d+", rf"\g<1>{self._value}", path.read_text()))
        return median_seconds(self._work, 1)

    def _work(self):
        if self._again:
            run([self._python, *self._again], self._folder, ENV)
        check = f"import {self._package} as it; assert it.{self._function}() == {self._value}"
        run([self._python, "-c", check], "/", ENV)


def compare(project, repeats, skipped):
    with tempfile.TemporaryDirectory() as scratch:
        ways = {
            name: Way(Path(scratch, str(number)), project, *commands)
            for number, (name, commands) in enumerate((COMMON | PROJECTS[project][1]).items())
            if name not in skipped
        }
        rounds = [[way.seconds() for way in ways.values()] for _ in range(repeats)]
    figures = dict(zip(ways, map(median, zip(*rounds, strict=True)), strict=True))
    for name, seconds in figures.items():
        print(f"{project}: {name}: {seconds:.2f} s, {seconds / figures['doit build']:.2f}x", flush=True)


if __name__ == "__main__":
    if "CUDA_HOME" not in ENV:
        sys.exit("Set CUDA_HOME to the toolkit's folder: torch guesses it wrong where nvcc is a link or a wrapper.")
    for each in PROJECTS:
        if each not in sys.argv[2:]:
            compare(each, int(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:])
