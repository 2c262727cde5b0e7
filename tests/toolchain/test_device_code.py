"""A build gets all of its toolkit, and is told when its device code is not what was asked for."""

import subprocess
import sys

import pytest

import doit_cuda
from doit_cuda._build.device_code import device_code
from projects import write

KERNEL = "__global__ void kernel(int* p) { *p = 1; }\n"
START = "cmake_minimum_required(VERSION 3.25)\n"
SETUP = 'from setuptools import setup\nsetup(name="quiet", version="1", py_modules=["quiet"])\n'


def build(project, files, *arguments, **keys):
    write(project.root / "src", files)
    project.recipe("hello", path="src", **keys)
    return project.doit("build", *arguments).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("name", "gpus"), [("90", [90, 100, 103, 120]), ("90a", [90]), ("100f", [100, 103])])
def test_ptx_for_one_chip_or_family_runs_only_there(tmp_path, name, gpus):
    write(tmp_path, {"a.cu": KERNEL})
    command = [doit_cuda.toolkit().nvcc, "-c", "a.cu", f"-gencode=arch=compute_{name},code=compute_{name}"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (code,) = device_code(tmp_path / "a.o")
    assert [gpu for gpu in (80, 90, 100, 103, 120) if code.runs_on(gpu)] == gpus


@pytest.mark.slow
def test_code_for_hopper_alone_will_not_run_on_a_later_gpu(project):
    makefile = "a.o:\n\tnvcc -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -c a.cu\n"
    said = build(project, {"a.cu": KERNEL, "Makefile": makefile}, "arch=90,100")
    assert "(sm_90a, compute_90a) and has no code for sm_100, so it will not run there" in said


@pytest.mark.slow
def test_cmakes_test_of_the_compiler_is_no_code_of_the_project(project):
    lists = f"{START}project(a CUDA)\nset(CMAKE_CUDA_ARCHITECTURES 90-real)\nadd_library(a a.cu)\n"
    commands = [["cmake", "-GNinja", "-Bb", "-DCMAKE_CUDA_ARCHITECTURES=75"], ["ninja", "-Cb"]]
    said = build(project, {"a.cu": KERNEL, "CMakeLists.txt": lists}, "arch=75", commands=commands)
    assert "(sm_90) and has no code for sm_75" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "warns"), [("", True), ("import os; os.system('nvcc -arch=sm_80 -c csrc/a.cu')\n", False)]
)
def test_a_python_build_that_compiles_none_of_its_kernels_says_so(project, start, warns):
    said = build(project, {"setup.py": start + SETUP, "quiet.py": "", "csrc/a.cu": KERNEL})
    assert ("compiled none of its kernels, such as csrc/a.cu" in said) == warns


@pytest.mark.slow
@pytest.mark.parametrize("system", ["cmake", "make"])
def test_the_host_compiler_finds_libcuxx_and_a_projects_own_copy_comes_first(project, system):
    lists = f"{START}project(a CXX)\nadd_executable(hello main.cpp)\ninclude_directories(SYSTEM own)\n"
    files = {
        "main.cpp": "#include <cstdio>\n#include <cuda/std/cstdint>\n#include <thrust/version.h>\n"
        'int main() { std::printf("%d", cuda::std::int32_t{OWN}); }\n',
        "own/thrust/version.h": "#define OWN 7\n",
        "CMakeLists.txt": lists + "include_directories($ENV{CUDA_HOME}/include)\n",
        "Makefile": "hello:\n\tg++ -I$(CUDA_HOME)/include -isystem own main.cpp -o hello\n",
    }
    build(project, files, system=system)
    assert project.says() == "7"


@pytest.mark.downloads
def test_a_toolkit_from_pip_links_with_device_lto(project, tmp_path):
    packages = [f"nvidia-{name}==13.0.*" for name in ("cuda-nvcc", "cuda-runtime", "cuda-crt", "cuda-cccl", "nvvm")]
    subprocess.run([sys.executable, "-m", "pip", "install", "--target", tmp_path, *packages], check=True)
    files = {
        "next.cu": "__device__ int next(int value) { return value + 1; }\n",
        "main.cu": "__device__ int next(int);\n__global__ void step(int* p) { *p = next(*p); }\nint main() {}\n",
        "Makefile": "a:\n\tnvcc -arch=sm_80 -dlto -dc main.cu\n\tnvcc -arch=sm_80 -dlto -dc next.cu\n"
        "\tnvcc -arch=sm_80 -dlto main.o next.o -o a\n",
    }
    toolkit = f"cuda={tmp_path}/nvidia/cu13"
    assert "warning" not in build(project, files, toolkit, outputs=["a"])
    assert "sm_80" in map(str, device_code(project.root / ".work/hello/build/a"))
    assert project.doit("build", toolkit).steps == set()
