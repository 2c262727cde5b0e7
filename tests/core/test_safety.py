"""Kills, neighbours, full disks, damage, clocks and odd paths."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from projects import CMAKE, DATA, Project, alive, commit, wait_for, write


def compiler_hook(project, script):
    """Runs `script` after each real compile, in the project's folder, with the object file in $object."""
    find = 'for word; do [ "$last" = -o ] && object=$PWD/$word; last=$word; done\n'
    write(
        project.root,
        {
            "hook": (
                f'#!/bin/sh\n"$@" || exit\ncase "$*" in *main.cpp) ;; '
                f"*) exit 0 ;; esac\n{find}cd {project.root}\n{script}\n"
            )
        },
    )
    project.env["CMAKE_CXX_COMPILER_LAUNCHER"] = str(project.root / "hook")


def stalled_build(project):
    compiler_hook(project, '[ -e pid ] && exit 0\necho half > "$object"; echo $$ > pid; exec sleep 300')
    process = project.start("build")
    return process, int(wait_for(lambda: (project.root / "pid").exists() and (project.root / "pid").read_text()))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_compiler_and_the_next_build_is_right(project, number):
    process, pid = stalled_build(project.with_path())
    process.send_signal(number)
    project.finish(process, -9 if number == signal.SIGKILL else 2)
    assert number == signal.SIGKILL or not alive(pid)
    assert project.doit("build").steps == {"build:hello"}
    assert not alive(pid)
    assert project.says() == "one plain 0"


def test_a_second_run_waits_and_says_so_but_list_does_not(project):
    first, pid = stalled_build(project.with_path())
    second = project.start("build")
    assert "Waiting for another doit" in second.stderr.readline()
    project.doit("list")
    os.kill(pid, signal.SIGTERM)
    project.finish(first, 2)
    assert project.finish(second).steps == {"build:hello"}


def test_a_file_edited_during_the_build_is_built_again(project):
    compiler_hook(project.with_path(), "touch compiled; until grep -q late src/word.h; do sleep 0.01; done")
    process = project.start("build")
    wait_for((project.root / "compiled").exists)
    project.write({"late.h": '#define WORD "late"\n'})
    os.utime(project.root / "late.h", (1e9, 1e9))
    (project.root / "late.h").replace(project.root / "src/word.h")
    assert "changed during the build" in project.finish(process).stdout
    assert project.says() == "late plain 0"
    assert project.doit("build").steps == set()


@pytest.mark.slow
def test_damage_anywhere_in_the_work_folder_is_repaired(project):
    project.env["DOIT_CUDA_BUILD_CACHE"] = "off"
    project.with_git().doit("build")
    names = [
        ".state.json",
        ".cache.json",
        "hello/clone.stamp",
        "hello/build.stamp",
        "hello/jobs/index.json",
        "hello/build/hello",
    ]
    names += ["hello/build/build.ninja", "hello/build/CMakeCache.txt", "hello/build/.ninja_deps", "hello/pin.json"]
    names += ["hello/configure.inputs", "hello/configure.fingerprint", "hello/build.inputs"]
    for group in (names[:2], names[2:4], names[4:6], names[6:10], names[10:]):
        for name in group:
            path = project.root / ".work" / name
            path.write_bytes(path.read_bytes()[:50] + b"\0\xff")
        project.doit("build")
        assert project.says() == "one plain 0"
    assert project.doit("build").steps == set()


def test_a_half_made_clone_is_made_whole(project):
    project.with_git().write({".work/hello/src.partial/.git/index.lock": "", ".work/hello/src/.git/HEAD": ""})
    project.doit("build")
    shutil.rmtree(project.root / ".work/hello/src")
    project.doit("build")
    (project.root / ".work/hello/src/word.h").unlink()
    project.doit("build")
    assert project.says() == "one plain 0"


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_builds_its_own_files(project, move):
    project.with_path().doit("build")
    move(project.root, project.root.with_name("elsewhere"))
    other = Project(project.root.with_name("elsewhere"))
    other.write({"src/word.h": '#define WORD "two"\n'})
    assert "moved or copied" in other.doit("build").stdout
    assert other.says() == "two plain 0"


@pytest.mark.parametrize("shifted", [".work", "src"])
@pytest.mark.slow
def test_a_clock_that_jumps_changes_nothing(project, shifted):
    project.with_path().doit("build")
    for path in (project.root / shifted).rglob("*"):
        os.utime(path, (time.time() + 86400,) * 2, follow_symlinks=False)
    assert project.doit("build").steps == set()
    project.write({"src/word.h": '#define WORD "two"\n'})
    project.doit("build")
    assert project.says() == "two plain 0"


@pytest.fixture
def mounted(project):
    """Runs shell lines in the project, with a small disk of its own at .work or Outputs."""
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if (
        not shutil.which("unshare")
        or subprocess.run([*unshare, "mount", "-t", "tmpfs", "x", "."], capture_output=True).returncode
    ):
        pytest.skip("cannot mount a file system here")

    def run(script):
        project.command = [
            *unshare,
            "sh",
            "-c",
            f'doit() {{ "$0" -m doit "$@"; echo "exit $?"; }}\n{script}',
            project.command[0],
        ]
        return project.doit(stderr=subprocess.PIPE)

    return run


@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_no_more(project, mounted):
    project.with_git()
    fill = "cat /dev/zero > .work/fill 2>/dev/null; truncate -s -{}K .work/fill; doit build\n".format
    builds = "".join(map(fill, (4, 60, 120, 200, 280, 8000)))
    run = mounted(f"mkdir .work; mount -t tmpfs -o size=12m x .work\n{builds}.work/hello/build/hello")
    assert run.stdout.count("exit 2") >= 3
    assert run.stdout.endswith("exit 0\none plain 0")
    assert run.stderr.count("space") >= run.stdout.count("exit 2")


def test_a_full_or_read_only_disk_loses_no_earlier_result(project, mounted):
    project.write({"fake": f"#!/bin/sh\ncat {DATA}/three-tests.txt\n"})
    measure = "doit run_bandwidth binary=fake max_age=0"
    run = mounted(
        f"mkdir Outputs; mount -t tmpfs -o size=16k x Outputs; {measure}; {measure}; cat Outputs/NVB*\n"
        f'mount --rbind . "$PWD"; mount -o remount,bind,ro "$PWD"; cd "$PWD"; doit build; doit judge Outputs/runs'
    )
    assert [line for line in run.stdout.splitlines() if line.startswith("exit")] == [
        "exit 0",
        "exit 2",
        "exit 2",
        "exit 0",
    ]
    assert "SUM host_to_device_memcpy_ce 55.35" in run.stdout
    assert "No space left" in run.stderr
    assert "Read-only file system" in run.stderr


@pytest.mark.slow
def test_spaces_and_other_letters_in_the_path_work(example):
    example.root = example.root.rename(example.root.with_name("my projéct's (1), 漢"))
    commit(example.root / "native", {}, "v1")
    example.recipe("saxpy", git="native", rev="v1", defines={"FACTOR": 2}, outputs=["saxpy"])
    assert "42 on the" in example.doit("demo").stdout
    assert example.doit("build").steps == set()


@pytest.mark.parametrize(("name", "tool"), [("a$b", "nvcc"), ('a"b', "CMake"), ("a;b", "CMake"), ("a#b", "Ninja")])
def test_a_path_that_a_tool_cannot_take_is_refused_before_the_build(project, name, tool):
    project.with_path().root = project.root.rename(project.root.with_name(name))
    assert f"which {tool} cannot take" in project.doit("build", code=2).stderr
    assert not (project.root / ".work/hello").exists()


@pytest.mark.slow
def test_a_step_that_floods_its_output_leaves_a_bounded_log_with_the_end(project):
    flood = 'add_custom_target(flood ALL sh -c "yes | head -c 50000000; echo the end; exit 1" USES_TERMINAL VERBATIM)\n'
    project.with_path(**{"CMakeLists.txt": CMAKE + flood})
    assert "| the end" in project.doit("build", code=2).stderr
    assert (project.root / ".work/hello/build.log").stat().st_size < 34 << 20
