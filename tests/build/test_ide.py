"""What an editor gets from a build: compile_commands.json, and messages that name the user's files."""

import json
import os
import shutil
import subprocess

import pytest

from projects import HELLO, patch_to

SOURCES = {
    "include/factor.h": "#define FACTOR (2 * GIVEN)\n",
    "kernel.cu": '#include <cuda/std/cstdint>\n#include <vector>\n#include "factor.h"\n'
    "__global__ void scale(cuda::std::int32_t* x) { x[threadIdx.x] *= FACTOR; __syncthreads(); }\n"
    "void launch(std::vector<int>& x) { scale<<<__CUDACC_VER_MAJOR__, 32>>>(x.data()); }\n",
    "host.cpp": '#include <cuda_runtime.h>\n#include <omp.h>\n#include <string>\n#include "factor.h"\n'
    "std::string factor() { return std::to_string(FACTOR + cudaSuccess + omp_get_max_threads()); }\n",
}
CMAKE = """\
cmake_minimum_required(VERSION 3.24)
project(hello CXX CUDA)
add_library(hello kernel.cu host.cpp)
target_include_directories(hello PRIVATE include ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_definitions(hello PRIVATE GIVEN=3)
install(TARGETS hello DESTINATION hello)
"""
MAKEFILE = """\
all:
\tnvcc --extended-lambda -Xptxas -v -Xcompiler -fPIC,-fno-gnu-unique -Iinclude -D GIVEN=3 -c kernel.cu
\tcd include && $(CXX) -fno-gnu-unique -I. -DGIVEN=3 -c ../host.cpp
"""
PYPROJECT = """\
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "hello"
version = "1"
"""
SYSTEMS = {
    "cmake": {"CMakeLists.txt": CMAKE},
    "make": {"Makefile": MAKEFILE},
    "python": {"CMakeLists.txt": CMAKE, "pyproject.toml": PYPROJECT},
}


def read_entries(project):
    entries = json.loads((project.root / ".work/hello/compile_commands.json").read_text())
    return {entry["file"].removeprefix(f"{project.root}/"): entry for entry in entries}


def check_with_clangd(project, name):
    command = ["clangd", f"--check={name}", "--check-lines=1", "--compile-commands-dir=.work/hello"]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)


def build_and_check_with_clangd(project, system, *settings):
    if not shutil.which("clangd"):
        pytest.skip("clangd is not installed")
    project.write({f"src/{name}": text for name, text in (SOURCES | SYSTEMS[system]).items()})
    project.recipe("hello", path="src")
    project.doit("build", *settings)
    assert sorted(read_entries(project)) == ["src/host.cpp", "src/kernel.cu"]
    for name in read_entries(project):
        result = check_with_clangd(project, name)
        assert result.returncode == 0, result.stderr
    project.write({"src/include/factor.h": "#define FACTOR misspelt\n"})
    for name in read_entries(project):
        assert "misspelt" in check_with_clangd(project, name).stderr


@pytest.mark.slow
@pytest.mark.parametrize("system", SYSTEMS)
def test_clangd_reads_the_users_own_files_without_our_variables(project, system):
    build_and_check_with_clangd(project, system)


@pytest.mark.slow
@pytest.mark.downloads
def test_clangd_finds_a_downloaded_toolkit_and_compiler(project):
    build_and_check_with_clangd(project, "make", "cuda=12", "compiler=supplied")


@pytest.mark.slow
def test_the_entries_outlast_a_replay_and_a_failure_and_go_with_their_files(project):
    project.with_make().doit("build")
    first = read_entries(project)
    assert sorted(first) == ["src/main.cpp", "src/other.cpp"]
    for entry in first.values():
        subprocess.run([*entry["arguments"], "-fsyntax-only"], cwd=entry["directory"], check=True)

    (project.root / ".work/hello/compile_commands.json").unlink()
    assert project.compiled() == []
    assert read_entries(project) == first

    project.write({"src/main.cpp": "wrong"})
    project.doit("build", "jobs=1", code=2)
    assert read_entries(project) == first

    project.write({"src/Makefile": "hello: other.o\n\tcp $< $@\n"})
    project.doit("build")
    assert list(read_entries(project)) == ["src/other.cpp"]


@pytest.mark.slow
def test_a_build_that_is_restored_elsewhere_has_entries_for_that_place(project):
    project.with_git().doit("build")
    other = project.beside("other")
    assert "restored from the build cache" in other.doit("build").text
    assert sorted(read_entries(other)) == [".work/hello/src/main.cpp", ".work/hello/src/other.cpp"]


def test_only_a_patched_file_is_named_in_our_copy_of_the_source(project):
    project.with_make().write({"word.patch": patch_to("patched")})
    project.recipe("hello", patches=["word.patch"])
    project.doit("build")
    assert sorted(read_entries(project)) == [".work/hello/src/other.cpp", "src/main.cpp"]


def test_every_error_is_shown_and_names_a_file_that_opens(project):
    rules = "hello:\n\t$(MAKE) -C good\n\t$(MAKE) -C bad\n"
    inner = "all:\n\tcc -c part.c || { seq 50000; exit 1; }\n"
    wrong = "".join(f"int a{number} = missing{number};\n" for number in range(20))
    project.with_make(**{"Makefile": rules, "good/Makefile": inner, "bad/Makefile": inner})
    project.write(
        {"src/good/part.c": "", "src/bad/part.c": f'#include "../word.h"\n{wrong}', "src/word.h": "#error no"}
    )
    text = project.doit("build", code=2).text
    assert "cannot build hello: src/word.h:1:2: error: #error no" in text
    assert "In file included from src/bad/part.c:1" in text
    for line in range(2, 22):
        assert f"| src/bad/part.c:{line}:" in text


@pytest.mark.slow
def test_a_warning_names_the_users_file_and_verbosity_streams_the_tools(project):
    project.with_make(**{"other.cpp": HELLO["other.cpp"] + "#warning mind this\n"})
    text = project.doit("build").text
    assert "build:hello: src/other.cpp:2:2: warning: #warning mind this" in text
    assert "-c other.cpp" not in text
    project.write({"src/other.cpp": HELLO["other.cpp"] + "#warning and this\n"})
    text = project.doit("--verbosity", "2", "build").text
    assert "-c other.cpp" in text and "\nsrc/other.cpp:2:2: warning: #warning and this" in text


@pytest.mark.slow
def test_a_shell_gets_the_tools_that_the_build_used(project):
    project.write({f"other/{name}": "#!/bin/sh\necho another\n" for name in ("cmake", "ninja", "meson")})
    project.env["PATH"] = f"{project.root}/other:{os.environ['PATH']}"
    project.with_path().recipe("hello", env={"WORD": "$(it's) {build_type}", "DIFFERS": 1})
    project.recipe("second", path="src", env={"DIFFERS": 2})
    project.doit("configure:hello")
    run = project.doit("env")
    assert "DIFFERS is left out" in run.stderr
    script = run.stdout + 'echo "$WORD$DIFFERS"; for name in cmake ninja; do realpath "$(command -v $name)"; done'
    shell = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True)
    word, cmake, ninja = shell.stdout.splitlines()
    cache = project.made("CMakeCache.txt")
    assert word == "$(it's) Release"
    assert f"CMAKE_COMMAND:INTERNAL={cmake}\n" in cache and f"={ninja}\n" in cache


def test_a_source_that_the_project_copies_is_named_where_the_user_edits_it(project):
    rules = "configure_file(other.cpp twin/other.cpp COPYONLY)\nadd_library(twin ${CMAKE_BINARY_DIR}/twin/other.cpp)\n"
    project.with_path(**{"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.24)\nproject(p CXX)\n{rules}"})
    project.recipe("hello", outputs=None)
    project.write({"src/other.cpp": "int wrong = missing;\n"})
    assert "cannot build hello: src/other.cpp:1:" in project.doit("build", code=2).text
    assert list(read_entries(project)) == ["src/other.cpp"]


@pytest.mark.slow
def test_a_shell_gets_what_any_recipe_needs(project):
    project.write({"lib/answer.h": "42\n", "app/use.c": "#include <answer.h>\n"})
    project.recipe("lib", path="lib", commands=[["true"]])
    project.recipe("app", path="app", commands=[["true"]], needs=["lib"])
    script = project.doit("env").stdout + "cc -E -P app/use.c"
    assert subprocess.check_output(["sh", "-c", script], cwd=project.root, text=True).strip() == "42"


@pytest.mark.slow
def test_a_build_in_that_shell_settles(project):
    project.with_path(**{"CMakeLists.txt": HELLO["CMakeLists.txt"] + "install(TARGETS hello)\n"})
    project.recipe("user", path="src", commands=[["true"]], needs=["hello"])
    script = project.doit("env").stdout + 'exec "$@"'
    project.command = ["sh", "-c", script, "sh", *project.command]
    project.doit("build")
    assert project.doit("build").steps == set()
