"""The launcher in builds by doit."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import pytest

from projects import write

SOURCES = {
    "common.h": "#define FACTOR 2\n",
    "app.cu": '#include <cstdio>\n#include "common.h"\n__global__ void scale(float* x) { *x *= FACTOR; }\n'
    'int main() { std::printf("one"); }\n',
}
SYSTEMS = {
    "cmake": {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.24)\nproject(app CUDA)\nadd_executable(app app.cu)\n"
    },
    "make": {"Makefile": "app: app.o\n\t$(CUDA_HOME)/bin/nvcc $^ -o $@\n%.o: %.cu\n\tnvcc $(FLAGS) -c $<\n"},
    "commands": {},
    "meson": {"meson.build": "project('app', 'cuda')\nexecutable('app', 'app.cu')\n"},
}
COMMANDS = {
    "commands": [["nvcc", "-c", "app.cu"], ["nvcc", "app.o", "-o", "app"]],
    "meson": [
        [sys.executable, "-m", "mesonbuild.mesonmain", "setup", "--buildtype=release", "out"],
        ["ninja", "-C", "out"],
        ["cp", "out/app", "."],
    ],
}


def set_up(project, system="make", **keys):
    write(project.root / "src", SOURCES | SYSTEMS[system])
    project.recipe("app", path="src", outputs=["app"], commands=COMMANDS.get(system), **keys)
    project.env["DOIT_CUDA_ARCH"] = "80-real"
    return project


def read_phases(project, recipe="app"):
    events = json.loads((project.root / f".work/{recipe}/build.trace.json").read_text())["traceEvents"]
    return [event for event in events if event["ph"] == "X"]


def list_tools_that_ran(project):
    return {each["name"].split()[0] for each in read_phases(project) if each["args"]["outcome"] == "ran"}


def list_entries():
    return list(Path(os.environ["XDG_CACHE_HOME"], "doit-cuda/builds").glob("*.phase"))


@pytest.mark.parametrize(
    "system", ["make", *(pytest.param(each, marks=pytest.mark.slow) for each in SYSTEMS if each != "make")]
)
def test_a_kernels_edit_spares_the_host_compile_under_any_build_system(project, system):
    set_up(project, system).doit("build")
    before = (project.root / ".work/app/build/app").read_bytes()
    assert "host" in list_tools_that_ran(project)
    assert not project.doit("build").steps

    project.write({"src/common.h": "#define FACTOR 3\n"})
    run = project.doit("build")
    assert re.search(r"reused 1 of nvcc's \d phases; the times are in .work/app/build.trace.json", run.text)
    logged = re.findall(r"(?m)^ +\d+\.\d\d s  (\S+).* of ", (project.root / ".work/app/build.log").read_text())
    assert "cicc" in logged and "host" not in logged
    assert list_tools_that_ran(project) == {"cudafe++", "cicc", "ptxas", "fatbinary", "assembler"}
    assert (project.root / ".work/app/build/app").read_bytes() != before and project.says("app", "app") == "one"
    cicc = next(each for each in read_phases(project) if each["name"].startswith("cicc"))
    assert cicc["dur"] > 0 and cicc["args"]["memory_mib"] > 20


@pytest.mark.slow
def test_a_build_after_clean_and_one_in_another_checkout_reuse_the_phases(project):
    set_up(project, "cmake").doit("build")
    project.doit("clean")
    assert not (project.root / ".work/app").exists()
    assert "reused 6 of nvcc's 6 phases" in project.doit("build").text
    assert not project.doit("build", env={"CI_JOB_ID": "7"}).steps
    other = project.beside("other")
    other.doit("build")
    assert list_tools_that_ran(other) == {"cudafe++"} and other.says("app", "app") == "one"


@pytest.mark.slow
def test_a_program_that_a_reused_phase_did_not_start_is_still_an_input(project, tmp_path):
    shutil.copy(shutil.which("as"), assembler := tmp_path / "as")
    project.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    set_up(project).recipe("app", outputs=["app.o"], targets=["app.o"])
    project.doit("build")
    project.doit("clean")
    project.doit("build")
    assert not list_tools_that_ran(project)
    with open(assembler, "ab") as file:
        file.write(b"a newer release")
    project.doit("build")
    assert list_tools_that_ran(project) == {"assembler"}


@pytest.mark.slow
def test_a_damaged_or_unusable_cache_costs_only_time(project):
    set_up(project).doit("build")
    first = (project.root / ".work/app/build/app.o").read_bytes()
    for number, entry in enumerate(list_entries()):
        content = entry.read_bytes()
        entry.write_bytes([content[:-1] + b"?", content[:100], b""][number % 3])
    for settings in ([], ["build_cache=/dev/full/cache"]):
        project.doit("clean")
        assert "reused 0 of nvcc's 6 phases" in project.doit("build", *settings).text
        assert (project.root / ".work/app/build/app.o").read_bytes() == first


@pytest.mark.slow
def test_the_phases_stay_within_the_caches_size_and_as_private_as_their_sources(project):
    set_up(project)
    (project.root / "src/common.h").chmod(0o600)
    project.doit("build", "build_cache_size=200K")
    assert 0 < sum(entry.stat().st_size for entry in list_entries()) <= 200 << 10
    assert {entry.stat().st_mode & 0o077 for entry in list_entries()} == {0}


@pytest.mark.slow
def test_the_log_says_why_a_file_was_compiled_in_one_piece(project):
    run = set_up(project, defines={"FLAGS": "--keep"}).doit("build")
    assert "1 of 1 CUDA compiles ran in one piece" in run.text
    log = (project.root / ".work/app/build.log").read_text()
    assert "nvcc compiled app.cu in one piece, because it was given --keep." in log
    assert (project.root / ".work/app/build/app.ptx").exists()


@pytest.mark.slow
def test_the_launcher_can_be_switched_off(project):
    assert "phases" not in set_up(project).doit("build", "nvcc_phases=false").text.replace("nvcc_phases", "")
    assert project.says("app", "app") == "one" and not list_entries()
    assert "LAUNCHER" not in project.doit("env", "nvcc_phases=false").stdout


@pytest.mark.slow
def test_a_phase_that_is_killed_runs_again_alone(project, tmp_path):
    marker = tmp_path / "killed"
    wrapper = f'#!/bin/sh\ncase " $* " in *" -S "*) mkdir {marker} 2>/dev/null && kill -9 $$ ;; esac\nexec g++ "$@"\n'
    write(tmp_path, {"dying-g++": wrapper})
    (tmp_path / "dying-g++").chmod(0o755)
    flags = f"-ccbin {tmp_path}/dying-g++ -gencode arch=compute_80,code=[sm_80,sm_86,sm_89]"
    run = set_up(project, defines={"FLAGS": flags}).doit("build", "jobs=4")
    assert "host compiler of app.cu was killed, probably for memory, so it ran again alone" in run.text
    phases = [each for each in read_phases(project) if each["args"]["outcome"] == "ran"]
    again = next(each for each in phases if each["name"] == "host compiler")
    assert not any(overlap(again, other) for other in phases if other is not again)
    assert project.says("app", "app") == "one"


def overlap(*phases):
    return max(each["ts"] for each in phases) < min(each["ts"] + each["dur"] for each in phases)


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_one_files_phases_take_the_free_jobs_and_no_more(project, jobs):
    set_up(project, "cmake").doit("build", f"jobs={jobs}", "arch=75,80,90")
    phases = read_phases(project)
    assert any(overlap(*some) for some in combinations(phases, jobs))
    assert not any(overlap(*some) for some in combinations(phases, jobs + 1))


@pytest.mark.slow
def test_cmake_in_a_shell_from_doit_env_reuses_what_doit_built(project):
    set_up(project, "cmake").doit("build")
    entries = set(list_entries())
    by_hand = "cmake -S src -B by-hand -DCMAKE_BUILD_TYPE=Release >&2 && cmake --build by-hand >&2 && by-hand/app"
    for entry in entries:
        os.utime(entry, (1, 1))
    done = subprocess.run(
        ["sh", "-ec", f"{project.doit('env').stdout}\n{by_hand}"], cwd=project.root, capture_output=True
    )
    assert done.stdout == b"one", done.stderr
    assert sum(entry.stat().st_mtime > 1 for entry in entries) >= 5
