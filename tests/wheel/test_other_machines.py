"""A wheel installs where it claims to, and runs there: on an old system or GPU, and with another Python or torch."""

import os
import re
import shutil
import subprocess
import sys
from email import message_from_string
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from doit_cuda._wheel import torch_release
from doit_cuda._wheel.wheel_file import read_tree
from packages import LISTS, TABLE, fake_torch, own_environment, prints, unpacked, with_cmake, with_setuptools
from projects import REPOSITORY, write

# Each line takes something from libstdc++ that is newer than manylinux_2_28, beside old state that must not be copied.
MODERN = """\
#include <exception>
#include <filesystem>
#include <iostream>
#include <regex>
#include <sstream>
extern "C" int uncaught_after(void (*call)()) {
    try { call(); } catch (...) { std::exception_ptr error = std::current_exception(); }
    return std::uncaught_exceptions();
}
int number() {
    std::stringstream text;
    text << 1.5 << std::filesystem::path("/a/b").filename().string();
    std::cout << text.str() << std::flush;
    return std::regex_match(text.str(), std::regex("1.5b"));
}
"""
OTHER_PYTHON = "3.12" if sys.version_info[:2] != (3, 12) else "3.13"
STABLE_ABI = """\
from setuptools import Extension, setup
setup(packages=["demo"], options={"bdist_wheel": {"py_limited_api": "cp310"}},
      ext_modules=[Extension("demo._core", ["module.cpp", "number.cpp"], [], [("EXTRA", "0")], py_limited_api=%s)])
"""


def compile_library(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path, f"-Wl,-soname,{path.name}"]
    subprocess.run(command, input=source, text=True, check=True)


def load_old_libstdcxx(project):
    """Returns Python code that loads the libstdc++ of GCC 8, as RHEL 8 has it."""
    write(project.root, {"old/file": ""})
    project.recipe("old", path="old", commands=[["true"]], packages=["conda:libstdcxx-ng 8.*"])
    project.doit("deps:old")
    (library,) = Path(project.env["DOIT_CUDA_CACHE_DIR"]).glob("packages/*/lib/libstdc++.so.6.0.25")
    return f"import ctypes; ctypes.CDLL('{library}')"


def glibc_minor(run):
    return int(re.search(r"-manylinux_2_(\d+)_\w+\.whl$", run.stdout)[1])


@pytest.mark.downloads
@pytest.mark.parametrize("with_package", [with_cmake, with_setuptools])
def test_with_a_cxx_package_a_wheel_runs_on_an_old_libstdcxx_and_shares_its_exceptions(
    downloading, tmp_path, with_package
):
    files = {
        "number.cpp": MODERN,
        "CMakeLists.txt": LISTS + "target_link_libraries(_core PRIVATE -Wl,--no-as-needed fmt)\n",
    }
    with_package(downloading, **files).recipe("demo", packages=["conda:fmt"])
    run = downloading.doit("wheel", "compiler=supplied")
    assert glibc_minor(run) <= 28 and "is not manylinux" not in run.stderr
    compile_library(tmp_path / "thrower.so", 'extern "C" void fail() { throw 1; }')
    code = f"{load_old_libstdcxx(downloading)}; import demo; fail = ctypes.CDLL('{tmp_path}/thrower.so').fail\n"
    code += "print('', demo.NUMBER, ctypes.CDLL(demo._core.__file__).uncaught_after(fail))"
    assert prints(downloading, code, unpacked(downloading, run)) == "1.5b 1 0"


@pytest.mark.downloads
@pytest.mark.parametrize("toolkits", [(), ("cuda=12,13",)])
def test_libraries_from_conda_forge_that_ask_for_a_new_libstdcxx_run_on_an_old_one(downloading, toolkits):
    lists = "find_package(yaml-cpp)\nfind_package(spdlog)\n"
    lists += "target_link_libraries(_core PRIVATE yaml-cpp::yaml-cpp spdlog::spdlog)\n"
    source = """#include <spdlog/spdlog.h>\n#include <yaml-cpp/yaml.h>
    int number() {
        spdlog::set_level(spdlog::level::off);
        try { YAML::Load("[1"); } catch (const std::exception&) { return YAML::Load("[4, 2]")[1].as<int>(); }
        return 0;
    }"""
    with_cmake(downloading, **{"number.cpp": source, "CMakeLists.txt": LISTS + lists})
    downloading.recipe("demo", packages=["conda:yaml-cpp", "conda:spdlog"])
    run = downloading.doit("wheel", "compiler=supplied", *toolkits)
    assert glibc_minor(run) <= 28
    code = f"{load_old_libstdcxx(downloading)}; import demo; print(demo.NUMBER)"
    assert prints(downloading, code, unpacked(downloading, run)) == "2"


@pytest.mark.downloads
def test_a_library_that_rules_out_old_systems_is_named(downloading, tmp_path):
    source = "#include <unistd.h>\nint base() { return gettid(); }\n"
    compile_library(tmp_path / "libbase.so", source)
    files = {
        "number.cpp": "int base();\nint number() { return base(); }\n",
        "CMakeLists.txt": LISTS + f"target_link_libraries(_core PRIVATE {tmp_path}/libbase.so)\n"
        "set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)\n",
    }
    run = with_cmake(downloading, **files).doit("wheel", "compiler=supplied")
    assert glibc_minor(run) > 28
    assert re.search(r"is not manylinux_2_28, as demo.libs/libbase\S* needs GLIBC_2.30", run.stderr)


@pytest.mark.downloads
def test_a_module_for_the_stable_abi_is_built_once_and_tried_with_each_python(downloading):
    pythons = f"python={OTHER_PYTHON},3.10"
    run = with_setuptools(downloading, **{"setup.py": STABLE_ABI % True}).doit("wheel", pythons)
    assert [step for step in run.steps if step.startswith("build:")] == ["build:demo@portable-py3.10"]
    assert [name.split("-")[2:4] for name in os.listdir(downloading.root / "dist")] == [["cp310", "abi3"]]
    assert downloading.doit("wheel", pythons).steps == set()
    write(downloading.root / "src", {"demo/__init__.py": "import sys\nassert sys.version_info < (3, 11)\n"})
    assert f"environment of Python {OTHER_PYTHON}" in downloading.doit("wheel", pythons, code=2).stderr


@pytest.mark.downloads
def test_a_module_for_one_python_does_not_pass_for_the_stable_abi(downloading):
    with_setuptools(downloading, **{"setup.py": STABLE_ABI % False}).doit("wheel", f"python=3.10,{OTHER_PYTHON}")
    abis = sorted(name.split("-")[3] for name in os.listdir(downloading.root / "dist"))
    assert abis == ["cp310", f"cp{OTHER_PYTHON.replace('.', '')}"]


def with_torch_extension(project, declaration, function, dependencies):
    """The module calls one function of a stand-in for torch 2.10."""
    fake_torch(packages := own_environment(project), None)
    library = packages / "torch/lib/libc10.so"
    compile_library(library, declaration % "{ return 1; }")
    write(packages, {"torch-2.10.0.dist-info/RECORD": "torch/__init__.py,,\ntorch-2.10.0.dist-info/METADATA,,\n"})
    files = {
        "CMakeLists.txt": LISTS + f"find_package(Torch)\ntarget_link_libraries(_core PRIVATE {library})\n",
        "number.cpp": f"{declaration % ';'}\nint number() {{ return {function}(); }}\n",
        "pyproject.toml": f"{TABLE}dependencies = {dependencies}\n",
        "demo/__init__.py": f"import ctypes, torch\nctypes.CDLL('{library}')\nfrom ._core import *\n",
    }
    return with_cmake(project, **files)


def accepted_torches(folder):
    metadata = message_from_string(next(folder.glob("*.dist-info/METADATA")).read_text())
    (torch,) = map(Requirement, metadata.get_all("Requires-Dist"))
    return list(torch.specifier.filter(["2.8.0", "2.9.1", "2.10.0", "2.10.1+cu130", "2.11.0", "2.12.0", "2.13.0"]))


@pytest.mark.slow
@pytest.mark.parametrize("dependencies", [["torch>=2.9"], []])
def test_a_wheel_that_uses_torchs_cxx_symbols_requires_that_release(project, dependencies):
    with_torch_extension(project, "namespace c10 { int one() %s }", "c10::one", dependencies)
    assert accepted_torches(unpacked(project, project.doit("wheel"))) == ["2.10.0", "2.10.1+cu130"]


@pytest.mark.slow
def test_a_wheel_for_torchs_stable_abi_keeps_its_own_requirement(project):
    with_torch_extension(project, 'extern "C" int aoti_torch_one() %s', "aoti_torch_one", ["torch>=2.10"])
    assert accepted_torches(unpacked(project, project.doit("wheel")))[::4] == ["2.10.0", "2.13.0"]


def test_halves_for_two_releases_of_torch_accept_just_those(tmp_path):
    write(tmp_path, {"demo-1.dist-info/METADATA": "Name: demo\nRequires-Dist: torch\n\nRequires-Dist: is only text\n"})
    wheel = read_tree(tmp_path)
    torch_release.require(wheel, {"2.9", "2.12"})
    write(tmp_path, {"demo-1.dist-info/METADATA": wheel.read_info("METADATA")})
    assert accepted_torches(tmp_path) == ["2.9.1", "2.12.0"]


@pytest.mark.downloads
def test_a_wheel_for_two_toolkits_refuses_another_torch_at_import(downloading, tmp_path):
    with_torch_extension(downloading, "namespace c10 { int one() %s }", "c10::one", ["torch"])
    folder = unpacked(downloading, downloading.doit("wheel", "cuda=12,13", "compiler=auto"))
    assert prints(downloading, "import demo; print(demo.NUMBER)", folder) == "1"
    said = prints(downloading, "import torch; torch.__version__ = '2.11.0'; import demo", folder)
    assert "does not run with torch 2.11.0" in said and "built for torch 2.10 with CUDA 12" in said


def install_driver(folder, architectures):
    """Returns the variables for a machine with a driver for CUDA 13, and these GPUs."""
    compile_library(folder / "libcuda.so.1", 'extern "C" int cuDriverGetVersion(int* v) { *v = 13000; return 0; }')
    nvml = f"""int gpus[] = {{ {", ".join(map(str, architectures))} }};
    extern "C" {{
    int nvmlInit_v2() {{ return 0; }}
    int nvmlShutdown() {{ return 0; }}
    int nvmlDeviceGetCount_v2(unsigned* count) {{ *count = sizeof gpus / sizeof *gpus; return 0; }}
    int nvmlDeviceGetHandleByIndex_v2(unsigned index, int** gpu) {{ *gpu = gpus + index; return 0; }}
    int nvmlDeviceGetCudaComputeCapability(int* gpu, int* a, int* b) {{ *a = *gpu / 10; *b = *gpu % 10; return 0; }}
    }}"""
    compile_library(folder / "libnvidia-ml.so.1", nvml)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize(
    ("gpus", "torch", "arguments", "chosen"),
    [
        ([90], None, "", "13"),
        ([70], None, "", "12"),
        ([90, 70], None, "", "12"),
        ([70], ("2.12.0", "13.0"), "", "12"),
        ([70], ("2.12.0", "13.0"), "needs_torch=True", "13"),
        ([90], ("2.9.1+cpu", None), "needs_torch=True, torches={12: '2.9', 13: '2.12'}", "12"),
        (
            [90],
            ("2.12.0", "12.6"),
            "needs_torch=True, torches={12: '2.9', 13: '2.12'}",
            "does not run with torch 2.12.0",
        ),
    ],
)
def test_the_half_is_chosen_for_the_gpus_and_the_torch(project, tmp_path, gpus, torch, arguments, chosen):
    write(tmp_path, {"demo/cu12/file": "", "demo/cu13/file": ""})
    shutil.copy(REPOSITORY / "extension/python/doit_cuda_probe/_select.py", tmp_path / "demo")
    if torch:
        write(tmp_path, {"torch.py": f"__version__ = {torch[0]!r}\nclass version: cuda = {torch[1]!r}\n"})
    code = f"{'import torch; ' * bool(torch)}from demo._select import choose; print(choose({arguments}))"
    said = prints(project, code, tmp_path, install_driver(tmp_path, gpus))
    assert said == chosen if chosen.isdecimal() else chosen in said


@pytest.mark.downloads
def test_a_gpu_gets_the_half_that_has_code_for_it(downloading, tmp_path):
    lists = LISTS.replace("LANGUAGES CXX", "LANGUAGES CXX CUDA").replace("number.cpp", "number.cu")
    lists += "if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)\nset(codes 70-real 80-real 90-real)\n"
    lists += 'else()\nset(codes 90a)\nendif()\nset_target_properties(_core PROPERTIES CUDA_ARCHITECTURES "${codes}")\n'
    kernel = "__global__ void kernel() {}\nint number() { return __CUDACC_VER_MAJOR__; }\n"
    with_cmake(downloading, **{"CMakeLists.txt": lists, "number.cu": kernel})
    run = downloading.doit("wheel", "cuda=12,13", "compiler=auto")
    assert "of nvcc's" in run.stdout and "in one piece" not in run.stdout
    code, folder = "import demo; print(demo.NUMBER)", unpacked(downloading, run)
    halves = [prints(downloading, code, folder, install_driver(tmp_path, [gpu])) for gpu in (70, 86, 90)]
    assert halves == ["12", "12", "13"]
