"""Projects that choose their own tools, or need what a machine lacks."""

import os
import subprocess

import pytest

import doit_cuda
from doit_cuda._build.device_code import Code, device_code
from doit_cuda._core import cuda_driver, diagnoses
from doit_cuda._project import architectures
from doit_cuda._project.project import Project as Settings
from doit_cuda._toolchain import architecture_choice
from projects import commit, write

KERNEL = "__global__ void kernel(int* p) { *p = 1; }\nint main() {}\n"
START = "cmake_minimum_required(VERSION 3.24)\n"


def cuda_project(project, **files):
    write(project.root / "src", {"a.cu": KERNEL, **files})
    project.recipe("hello", path="src", outputs=["a"])
    return project


@pytest.mark.slow
def test_the_users_toolkit_and_architecture_win_over_those_that_a_cmake_project_sets(project):
    lists = "set(CMAKE_CUDA_COMPILER /nonexistent/nvcc)\nproject(a CUDA)\nset(CMAKE_CUDA_ARCHITECTURES 75-real)\n"
    cuda_project(project, **{"CMakeLists.txt": f"{START}{lists}add_executable(a a.cu)\n"})
    assert "warning" not in project.doit("build", "arch=90").stdout
    assert device_code(project.root / ".work/hello/build/CMakeFiles/a.dir/a.cu.o") == {Code(90, False), Code(90, True)}


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("-gencode=arch=compute_75,code=sm_75", "has no code for sm_86, so it will not run there"),
        ("-arch=sm_75", "the driver must JIT-compile its PTX"),
        ("-gencode=arch=compute_80,code=sm_80", None),
    ],
)
@pytest.mark.slow
def test_a_makefile_that_builds_for_other_gpus_is_named(project, option, said):
    cuda_project(project, Makefile=f"a:\n\tnvcc {option} -c a.cu -o a\n")
    text = project.doit("build", "arch=86").stdout
    assert said in text if said else "warning" not in text


def test_a_makefile_that_takes_another_toolkit_is_named(project, tmp_path):
    write(tmp_path, {"bin/ptxas": "#!/bin/sh\n"})
    cuda_project(project, Makefile=f"a:\n\t{tmp_path}/bin/ptxas && touch a\n")
    assert f"compiled with the toolkit at {tmp_path}" in project.doit("build").stdout


@pytest.mark.parametrize("system", ["cmake", "make"])
@pytest.mark.slow
def test_a_program_links_a_library_that_links_the_driver(project, system):
    lists = (
        "project(a CXX)\nfind_package(CUDAToolkit REQUIRED)\nadd_library(l SHARED l.cpp)\nadd_executable(a m.cpp)\n"
        "target_link_libraries(l PRIVATE CUDA::cuda_driver)\ntarget_link_libraries(a l)\n"
    )
    files = {
        "l.cpp": "#include <cuda.h>\nint f() { return cuInit(0); }",
        "m.cpp": "int f(); int main() { return f(); }",
    }
    files["Makefile"] = "a:\n\tg++ -shared -fPIC l.cpp -o libl.so -lcuda\n\tg++ m.cpp -L. -ll -o a\n"
    cuda_project(project, **files, **{"CMakeLists.txt": START + lists}).recipe("hello", system=system)
    project.doit("build")
    assert b"link/indirect" not in (project.root / ".work/hello/build/a").read_bytes()


def test_a_sub_build_may_ask_for_a_very_old_cmake(project):
    files = {"old/CMakeLists.txt": "cmake_minimum_required(VERSION 2.8)\nproject(old NONE)\n"}
    cuda_project(project, Makefile="a:\n\tcmake -S old -B a\n", **files).doit("build")
    assert (project.root / ".work/hello/build/a/CMakeCache.txt").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give a clone to another account")
def test_a_mounted_clone_and_its_submodule_may_belong_to_another_account(project):
    project.with_git()
    commit(inner := project.upstream.with_name("inner"), {"file": "inner"})
    subprocess.run(["git", "submodule", "--quiet", "add", "../inner"], cwd=project.upstream, check=True)
    commit(project.upstream, {}, "v2")
    subprocess.run(["chown", "-R", "4321", project.upstream, inner], check=True)
    project.recipe("hello", git=f"file://{project.upstream}", rev="v2")
    project.doit("clone:hello", env={"GIT_CONFIG_NOSYSTEM": "1", "HOME": str(project.root)})
    assert (project.root / ".work/hello/src/inner/file").read_text() == "inner"


@pytest.mark.parametrize(
    ("spelt", "words"),
    [
        ("8.0 9.0+PTX", ("80", "90")),
        ("80-real;90a", ("80-real", "90a")),
        ("sm_86,compute_90", ("86", "90-virtual")),
        ("Ampere;Hopper+PTX", ("80", "86", "90")),
        ([80, "12.0f"], ("80", "120f")),
    ],
)
def test_architectures_are_read_in_each_tools_spelling(spelt, words):
    assert architectures.parse(spelt) == words


@pytest.mark.parametrize(
    ("variables", "settings", "gpu", "chosen"),
    [
        ({}, {}, 103, ["100"]),  # not Jetson's 101
        ({}, {}, 121, ["120"]),
        ({"CUDAARCHS": "86", "TORCH_CUDA_ARCH_LIST": "7.5"}, {}, None, ["86"]),
        ({"TORCH_CUDA_ARCH_LIST": "5.2 7.5+PTX"}, {}, 90, ["75", "90-real"]),
        ({"TORCH_CUDA_ARCH_LIST": "Kepler+Tesla;Maxwell;Ampere"}, {}, None, ["80", "86"]),
        ({"TORCH_CUDA_ARCH_LIST": '"8.0 9.0+PTX"'}, {}, None, ["80", "90"]),
        ({"CUDAARCHS": "80a;90f;90a"}, {}, None, ["90a"]),
        ({}, {"arch": "all-major,90a"}, None, ["80", "90", "100", "120", "90a"]),
        ({"CUDAARCHS": "OFF"}, {}, 90, ["90-real"]),
        ({"CUDAARCHS": "86"}, {"arch": "75"}, 90, ["75"]),
    ],
)
def test_the_architectures_fit_the_variables_the_toolkit_and_the_gpu(
    project, monkeypatch, variables, settings, gpu, chosen
):
    toolkit = doit_cuda.toolkit()._replace(architectures=(75, 80, 86, 87, 90, 100, 101, 120))
    monkeypatch.setattr(
        cuda_driver, "remembered", lambda _: cuda_driver.Driver(12080, (("a GPU", gpu),) if gpu else ())
    )
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert architecture_choice.architectures(Settings(project.root, settings), toolkit, portable=False) == chosen


@pytest.mark.parametrize(
    ("printed", "advice"),
    [
        ("    CUDA::cublasLt\n\n  but the target was not found.", '"conda:libcublas-dev"'),
        ("a.cu:1:10: fatal error: curand_kernel.h: No such file or directory", '"conda:libcurand-dev"'),
        ("/usr/bin/ld: cannot find -lnvrtc", '"conda:cuda-nvrtc-dev"'),
        ("ld: cannot find -lnvidia-ml: No such file or directory", '"conda:cuda-nvml-dev"'),
        ("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", "jobs="),
        ("ccache: error: Failed to create directory /x: Read-only file system", "CCACHE_DIR"),
        ("/usr/bin/ld: cannot find -lnvToolsExt", "nvtx3"),
    ],
)
def test_a_known_failure_gets_its_fix(printed, advice):
    assert advice in diagnoses.diagnose(printed).advice


def test_an_architecture_that_the_toolkit_dropped_is_named_and_other_errors_get_no_guess(project):
    error = cuda_project(project, Makefile="a:\n\tnvcc -gencode=arch=compute_30,code=sm_30 a.cu\n").doit(
        "build", code=2
    )
    assert "sm_30, which this toolkit dropped" in error.stderr
    assert diagnoses.diagnose("a.cu(3): error: identifier 'cublas' is undefined") is None


def test_the_doctor_names_what_a_build_would_stumble_on(project):
    project.with_path().recipe("hello", packages=["libnothing-dev"])
    project.recipe("other", path="absent")
    text = project.doit("doctor", "offline=true").stdout
    assert "needs libnothing-dev, which offline=true forbids" in text
    assert "path absent is not a folder" in text
    assert "only CUDA 12 and later" in project.doit("doctor", "cuda=10").stdout
