"""From an edit in a kernel to a working import: python benchmarks/develop.py [REPEATS [NAME...]]

Run it with a Python that has a CUDA torch, scikit-build-core and pybind11. Each way has its own environment and copy
of the project, and has built it once. They take turns, and each figure is a median.
The project's small .cu file gains two of the operators in cuda_project/. With a GPU, the edited kernel runs afterwards.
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
OPERATORS = REPOSITORY / "benchmarks/cuda_project"
EDITED_KERNEL = """
__global__ void edited(int* result) { *result = /*VALUE*/ 2; }

int NAME() {
    int *on_gpu, result = 0;
    if (cudaMalloc(&on_gpu, sizeof result)) return 0;
    edited<<<1, 1>>>(on_gpu);
    cudaMemcpy(&result, on_gpu, sizeof result, cudaMemcpyDeviceToHost);
    return result;
}
"""
ENV = {"CUDAARCHS": "90", "TORCH_CUDA_ARCH_LIST": "9.0+PTX"} | os.environ
ENV |= {"CCACHE_DISABLE": "1", "TORCH_NO_COMPILER_WRAPPER": "1", "PATH": f"{Path(sys.executable).parent}:{ENV['PATH']}"}
# A toolkit without cuBLAS lacks headers that torch's include. doit-cuda finds those that came with torch; pip does not.
ENV["CPLUS_INCLUDE_PATH"] = ":".join(map(str, Path(site.getsitepackages()[0]).glob("nvidia/*/include")))


def make_heavy(source, function):
    """torch's options forbid the conversions of half precision that the operators use."""
    lines = [f"#undef __CUDA_NO_{each}_CONVERSIONS__" for each in ("HALF", "BFLOAT16")]
    lines += [f'#include "{path}"' for path in (OPERATORS / "matmul.cu", OPERATORS / "normalize.cu")]
    lines += [line for line in source.read_text().splitlines() if not line.startswith(f"int {function}()")]
    source.write_text("\n".join(lines) + EDITED_KERNEL.replace("NAME", function))


class Way:
    def __init__(self, top, project, first, again):
        self._folder, self._python, self._again, self._value = top / "project", top / "env/bin/python", again, 2
        self._package, self._function, self._file = PROJECTS[project][0]
        shutil.copytree(REPOSITORY / "tests/data/packages" / project, self._folder)
        make_heavy(self._folder / self._file, self._function)
        (self._folder / "dodo.py").write_text("from doit_cuda.dodo import *\n")
        with open(self._folder / "pyproject.toml", "a") as file:
            if project == "cuda_extension":  # without which pip's own environment has no torch
                file.write('[build-system]\nrequires = ["setuptools", "torch", "ninja"]\n')
            file.write('[tool.doit-cuda.recipes.it]\npath = "."\nsystem = "python"\n')
        run([sys.executable, "-m", "venv", "--without-pip", top / "env"], top)
        lines = (f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages())
        next(top.glob("env/lib/*/site-packages")).joinpath("base.pth").write_text("".join(lines))
        self._env = ENV | {"DOIT_CUDA_BUILD_CACHE": str(top / "cache")}
        run([self._python, *first], self._folder, self._env)
        self.seconds()  # `build_ext --inplace` first compiles everything again

    def seconds(self):
        self._value += 1
        path = self._folder / self._file
        path.write_text(re.sub(r"(?<=/\*VALUE\*/ )\d+", str(self._value), path.read_text()))
        seconds = median_seconds(self._work, 1)
        if shutil.which("nvidia-smi"):
            check = f"import {self._package} as it; assert it.{self._function}() == {self._value}"
            run([self._python, "-c", check], "/", ENV)
        return seconds

    def _work(self):
        if self._again:
            run([self._python, *self._again], self._folder, self._env)
        run([self._python, "-c", f"import {self._package}"], "/", self._env)

    def time_nvcc_alone(self):
        architectures = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in ENV["CUDAARCHS"].split(";")]
        command = ["nvcc", "-O3", *architectures, "-c", self._file, "-o", self._folder.parent / "alone.o"]
        return median_seconds(lambda: run(command, self._folder, ENV), 1)


def compare(project, repeats, skipped):
    with tempfile.TemporaryDirectory() as scratch:
        ways = {
            name: Way(Path(scratch, str(number)), project, *commands)
            for number, (name, commands) in enumerate((COMMON | PROJECTS[project][1]).items())
            if name not in skipped
        }
        rounds = [[way.seconds() for way in ways.values()] for _ in range(repeats)]
        print(f"{project}: nvcc takes {ways['doit build'].time_nvcc_alone():.1f} s for the file")
    figures = dict(zip(ways, map(median, zip(*rounds, strict=True)), strict=True))
    for name, seconds in figures.items():
        print(f"{project}: {name}: {seconds:.2f} s, {seconds / figures['doit build']:.2f}x", flush=True)


if __name__ == "__main__":
    if "CUDA_HOME" not in ENV:
        sys.exit("Set CUDA_HOME to the toolkit's folder: torch guesses it wrong where nvcc is a link or a wrapper.")
    for each in PROJECTS:
        if each not in sys.argv[2:]:
            compare(each, int(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:])
