"""Small Python packages of our own, and environments to install them in."""

import shutil
import site
import subprocess
import sys
import zipfile

from projects import DATA, write

MODULE = """\
#include <Python.h>
int number();
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core"};
PyMODINIT_FUNC PyInit__core() {
    PyObject* module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "NUMBER", number());
    PyModule_AddStringConstant(module, "FILE", __FILE__);
    return module;
}
"""
LISTS = """\
cmake_minimum_required(VERSION 3.24)
project(demo VERSION 2.3 LANGUAGES CXX)
set(EXTRA 0 CACHE STRING "")
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(_core MODULE WITH_SOABI module.cpp number.cpp)
target_compile_definitions(_core PRIVATE EXTRA=${EXTRA})
install(TARGETS _core DESTINATION demo COMPONENT python)
install(DIRECTORY demo DESTINATION . COMPONENT python)
"""
SETUP = """\
import os, subprocess, sys
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class WithCMake(build_ext):
    def run(self):
        options = [f"-DEXTRA={os.environ['EXTRA']}"] if "EXTRA" in os.environ else []
        options += ["-GNinja", f"-DPython_EXECUTABLE={sys.executable}"]
        subprocess.check_call(["cmake", "-B", self.build_temp, *options])
        subprocess.check_call(["cmake", "--build", self.build_temp])
        subprocess.check_call(["cmake", "--install", self.build_temp, "--prefix", self.build_lib])

setup(packages=["demo"], ext_modules=[Extension("demo._core", [])], cmdclass={"build_ext": WithCMake})
"""
TABLE = '[project]\nname = "demo"\nversion = "1.0"\n'
DEMO = {
    "CMakeLists.txt": LISTS,
    "pyproject.toml": TABLE,
    "module.cpp": MODULE,
    "number.h": "#define NUMBER 1\n",
    "number.cpp": '#include "number.h"\nint number() { return NUMBER + EXTRA; }\n',
    "demo/__init__.py": '"""A demo."""\nfrom __future__ import annotations\nfrom ._core import *\nWORD = "one"\n',
}


def with_cmake(project, **files):
    write(project.root / "src", DEMO | files)
    project.recipe("demo", path="src", wheel="python")
    return project


def with_setuptools(project, **files):
    write(project.root / "src", DEMO | {"setup.py": SETUP} | files)
    project.recipe("demo", path="src", system="python")
    return project


def with_data(project, name, **keys):
    shutil.copytree(DATA / "packages" / name, project.root / "src")
    project.recipe("demo", path="src", system="python", **keys)
    return project


def own_environment(project):
    """doit then runs in a new environment that sees this one. Returns its site-packages."""
    folder = project.root.with_name("env")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    write(
        packages, {"base.pth": "".join(f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages())}
    )
    project.command[0] = str(folder / "bin/python")
    return packages


def prints(project, code, cwd="/", env=None, python=None):
    """The last line that Python prints, on either stream."""
    command = [python or project.command[0], "-B", "-W", "ignore", "-c", code]
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    return (result.stdout + result.stderr).strip().rpartition("\n")[2]


def unpacked(project, run):
    """The folder of the last wheel that a run names."""
    shutil.rmtree(folder := project.root.with_name("unpacked"), ignore_errors=True)
    with zipfile.ZipFile(project.root / run.stdout.splitlines()[-1]) as wheel:
        wheel.extractall(folder)
    return folder


def fake_torch(packages, cuda):
    version = f"__version__ = '2.10.0'\ncuda = {cuda!r}\n"
    init = "from types import SimpleNamespace\nfrom . import version\nfrom .version import __version__\n"
    init += "_C = SimpleNamespace(_GLIBCXX_USE_CXX11_ABI=False)\n"
    config = 'file(WRITE "${CMAKE_BINARY_DIR}/arch" "$ENV{TORCH_CUDA_ARCH_LIST}")\n'
    files = {"__init__.py": init, "version.py": version, "share/cmake/Torch/TorchConfig.cmake": config}
    write(packages / "torch", files)
    write(packages, {"torch-2.10.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: torch\nVersion: 2.10.0\n"})
