"""A well-known failure of the real tools gets its cure, in any locale."""

import pytest

from doit_cuda._core import diagnoses, process
from projects import Project


def kernel(instruction):
    return f'__global__ void f() {{ asm volatile("{instruction};"); }}\n'


def advise_on(command, folder):
    result = process.capture(command, cwd=folder)
    assert result.code
    diagnosis = diagnoses.diagnose((result.stdout + result.stderr).decode())
    return diagnosis.advice if diagnosis else None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "options", "cure"),
    [
        (kernel("cp.async.commit_group"), "-c -arch=sm_75", "arch=80."),
        (kernel("cp.async.commit_group; barrier.cluster.wait"), "-c -arch=sm_75", "arch=90."),
        (kernel("wgmma.fence.sync.aligned"), "-c -arch=sm_80", "arch=90a"),
        (kernel("setmaxnreg.inc.sync.aligned.u32 64"), "-c -arch=sm_90", "arch=90a"),
        ("__global__ void f(int* p) { *p = __reduce_add_sync(1, *p); }", "-c -arch=sm_75", "arch=80"),
        ("__global__ void f(char* p) { __shared__ char s[99999]; s[*p] = 1; *p = s[3]; }", "-c", "extern __shared__"),
        ("extern __device__ int g(); __global__ void f() { g(); }", "-c", "-rdc=true"),
        ("int main() { auto l = [] __device__() {}; }", "-c", "--extended-lambda"),
        ("constexpr int g(int x) { return x; } __global__ void f(int* p) { *p = g(*p); }", "-c", "relaxed-constexpr"),
        ("", "-c -fPIC", "-Xcompiler=-fPIC"),
        ("texture<float, 1> t;", "-c", "texture objects"),
        ("#include <cuda.h>\nint main() { cuInit(0); }", "", "-lcuda"),
        ("char big[3ul << 30], other[3ul << 30]; int main() { return big[1] + other[1]; }", "", "2 GB"),
    ],
)
def test_an_error_of_nvcc_gets_its_cure(tmp_path, source, options, cure):
    (tmp_path / "k.cu").write_text(source)
    assert cure in advise_on(["nvcc", *options.split(), "k.cu"], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "package"),
    [
        ("find_package_handle_standard_args(CUDNN DEFAULT_MSG NO_LIBRARY)", "cudnn"),
        ("find_package(NCCL REQUIRED)", "nccl"),
        ("find_library(CUTENSOR_LIBRARY no-such-name REQUIRED)", "cutensor"),
        ('message(FATAL_ERROR "cuDNN library not found")', "cudnn"),
        ('find_package(NCCL)\nmessage(FATAL_ERROR "another cause")', None),
    ],
)
def test_a_library_that_cmake_misses_gets_its_package(project, lines, package):
    start = "cmake_minimum_required(VERSION 3.24)\nproject(a NONE)\ninclude(FindPackageHandleStandardArgs)\n"
    project.with_path(**{"CMakeLists.txt": f"{start}set(CUDNN_FIND_REQUIRED ON)\n{lines}\n"})
    error = project.doit("configure", code=2).stderr
    assert f'packages = ["conda:{package}"]' in error if package else "packages =" not in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "end_of_cause"),
    [
        ("find_package(Mesh REQUIRED)", "CMake did not find one."),
        ("find_package_handle_standard_args(Mesh DEFAULT_MSG LIBRARY)", "Could NOT find Mesh (missing: LIBRARY)"),
    ],
)
def test_any_other_package_that_cmake_misses_is_named_with_the_keys_that_bring_it(project, line, end_of_cause):
    start = "cmake_minimum_required(VERSION 3.24)\nproject(a NONE)\ninclude(FindPackageHandleStandardArgs)\n"
    project.with_path(**{"CMakeLists.txt": f"{start}set(Mesh_FIND_REQUIRED ON)\n{line}\n"})
    error = project.doit("configure", code=2).stderr
    assert f"{end_of_cause}\n  Command: " in error
    assert "CMake did not find Mesh: add its package" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "end_of_cause"),
    [
        ("add_library(x INTERFACE gone.h)\nadd_library(y INTERFACE lost.h)", ".h"),
        ("find_package(Git 99 REQUIRED)", ")"),
    ],
)
def test_another_error_of_cmakes_is_quoted_alone_and_blames_no_package(project, line, end_of_cause):
    project.with_path(**{"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.24)\nproject(a NONE)\n{line}\n"})
    error = project.doit("configure", code=2).stderr
    assert f"{end_of_cause}\n  Command: " in error and "add its package" not in error


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "source"), [("a,b", "src"), ("plain", "../c,d")])
def test_a_comma_in_a_path_is_named(project, folder, source):
    other = Project(project.root / folder)
    other.write({f"{source}/Makefile": "all:\n\tnvcc -I$(SOURCE)/include -c k.cu\n", f"{source}/include/k.h": ""})
    other.write({f"{source}/k.cu": '#include "k.h"\n'})
    other.recipe("app", path=source, defines={"SOURCE": "{source}"})
    assert "contains a comma" in other.doit("build", code=2).stderr


def test_a_makefile_that_reads_above_its_folder_is_told_of_subdir(project):
    project.write({"common/config.h": "", "app/Makefile": "out: ../common/config.h\n\ttouch out\n"})
    project.recipe("app", path="app")
    assert "name the Makefile's folder in subdir" in project.doit("build", code=2).stderr
    project.recipe("app", path=".", subdir="app", outputs=["app/out"])
    project.doit("build")


def test_a_tool_speaks_english_whatever_the_users_language(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("LANGUAGE", "de")
    assert process.capture(["sh", "-c", "echo $LANGUAGE $LC_ALL"]).text == "C C.UTF-8\n"
    assert "disk is full" in advise_on(["sh", "-c", "env echo x > /dev/full"], tmp_path)
