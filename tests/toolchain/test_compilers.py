"""Which host compiler is taken: the machine's, a versioned one, or the supplied one."""

import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from projects import CMAKE, write

TOO_NEW = '#!/bin/sh\n/usr/bin/g++ "$@" | sed "s/__GNUC__ .*/__GNUC__ 99/"\n'
# It stands for a C library whose headers the toolkit cannot read.
BREAKS_NVCC = '#!/bin/sh\necho >> "$0.calls"\nexec /usr/bin/g++ -Dsinf=1 "$@"\n'


@pytest.fixture
def machine(project, tmp_path):
    """Gives the project a PATH on which these are the only compilers."""

    def with_compilers(compilers):
        for path in Path("/usr/bin").iterdir():
            if not any(word in path.name for word in ("g++", "gcc", "c++", "clang")) and path.name != "cc":
                (tmp_path / path.name).symlink_to(path)
        write(tmp_path, compilers)
        nvcc = subprocess.check_output(["sh", "-c", "command -v nvcc"], text=True).strip()
        project.env |= {"PATH": str(tmp_path), "DOIT_CUDA_COMPILER": None, "CXX": None, "DOIT_CUDA_CUDA": nvcc}
        return project

    return with_compilers


def real(name):
    return f'#!/bin/sh\nexec /usr/bin/{name} "$@"\n'


@pytest.mark.parametrize("usual", [TOO_NEW, BREAKS_NVCC], ids=["too new", "fails the trial"])
@pytest.mark.slow
def test_a_versioned_compiler_is_taken_where_the_usual_one_does_not_work(machine, tmp_path, usual):
    project = machine({"g++": usual, "g++-98": TOO_NEW, "g++-9": real("g++"), "gcc-9": real("gcc")})
    project.write({"src/Makefile": "which:\n\treadlink $$(command -v g++) > which; echo $(CXX) >> which\n"})
    project.recipe("hello", path="src", outputs=["which"])
    assert f"at {tmp_path}/g++-9" in project.doit("build", "offline=true").stdout
    assert project.made("which").split() == [f"{tmp_path}/g++-9"] * 2


def test_a_trial_is_remembered_and_its_failure_stops_no_project_without_cuda(machine, tmp_path):
    project = machine({"g++": BREAKS_NVCC, "gcc": real("gcc")})
    project.write({"src/file": ""})
    project.recipe("hello", path="src", commands=[["true"]])
    assert "does not compile with g++" in project.doit("build", "offline=true").stderr
    calls = (tmp_path / "g++.calls").read_text()
    (found,) = project.doit("doctor", "offline=true", "format=json").records
    assert "compiler=supplied" in found["problems"][0]["fix"]
    assert (tmp_path / "g++.calls").read_text() == calls


def test_with_no_compiler_and_no_network_the_error_says_how_to_get_one(machine):
    error = machine({}).with_path().doit("build", "offline=true", code=2).stderr
    assert all(part in error for part in ("no C++ compiler was found", "doit download", "Install g++"))


def test_a_temporary_folder_that_cannot_be_used_is_named_and_is_no_reason_to_change_compilers(example):
    env = {"TMPDIR": "/nonexistent", "DOIT_CUDA_COMPILER": None}
    assert "TMPDIR" in example.doit("build", env=env, code=2).stderr
    assert "temporary folder /nonexistent cannot be written" in example.doit("doctor", env=env).stdout


def test_offline_a_bundle_is_built_with_the_machines_compiler_and_says_what_it_may_need(project):
    project.with_path()
    with open(project.root / "pyproject.toml", "a") as file:
        file.write("[tool.doit-cuda.benchmarks.b]\nrecipe='hello'\ncommand=['hello']\nmetrics.n={pattern='(0)'}\n")
    said = project.doit("bundle", "offline=true", env={"DOIT_CUDA_COMPILER": None, "CXX": None}).stderr
    assert f"may need this machine's {os.confstr('CS_GNU_LIBC_VERSION')}" in said


@pytest.mark.downloads
def test_with_no_compiler_one_is_carried_offline_with_packages_that_fit_it_and_bundles_run_on_glibc_2_28(machine):
    project = machine({})
    other = "#include <zlib.h>\n#include <string>\n"
    other += 'const char* other() { return std::stoi("1") && zlibVersion() ? "z" : ""; }'
    project.with_path(**{"CMakeLists.txt": CMAKE + "target_link_libraries(hello z)\n", "other.cpp": other})
    project.recipe("hello", packages=["zlib1g-dev"])
    with open(project.root / "pyproject.toml", "a") as file:
        file.write("[tool.doit-cuda.benchmarks.b]\nrecipe='hello'\ncommand=['hello']\nmetrics.n={pattern='(0)'}\n")
    project.doit("download", "package_dir=carried", "compiler=supplied", "cache_dir=first")
    project.doit("build", "bundle", "offline=true", "package_dir=carried", "cache_dir=second")
    assert project.says() == "one z 0"
    with tarfile.open(next((project.root / "dist").iterdir())) as archive:
        archive.extractall(project.root, filter="data")
    bundle = project.root / "doit-cuda-bundle"
    assert int(json.loads((bundle / "manifest.json").read_text())["least_glibc"][2:]) <= 28
    (loader,) = project.root.glob("second/compilers/*/*/sysroot/lib64/ld-2.28.so")
    command = [loader, "--library-path", f"{loader.parent}:{bundle}/lib", bundle / "recipes/hello/hello"]
    assert subprocess.check_output(command, text=True) == "one z 0"


def test_the_supplied_compiler_replaces_one_that_a_variable_names_and_the_machine_lacks(project):
    env = {"CXX": "no-such-compiler"}
    error = project.with_path().doit("build", "compiler=supplied", "offline=true", env=env, code=2).stderr
    assert "forbids downloading a compiler" in error
