import os

import pytest

from doit_cuda._core import fs
from projects import CMAKE, wait_for, write


def listing(root):
    return sorted(
        os.path.relpath(os.path.join(folder, name), root)
        for folder, folders, files in os.walk(root)
        if "__pycache__" not in folder
        for name in files + folders
        if name != "__pycache__"
    )


def test_clean_undoes_the_build_and_nothing_else(project):
    lists = CMAKE + f"file(CREATE_LINK {project.root.parent}/outside ${{CMAKE_BINARY_DIR}}/link SYMBOLIC)\n"
    project.with_git(**{"CMakeLists.txt": lists})
    project.write({"Outputs/log.txt": "kept", "dist/theirs.whl": "kept", "../outside/file": "kept"})
    before = listing(project.root)
    project.doit("build")
    built = listing(project.root)
    assert "would remove .work/hello" in project.doit("clean", "--dry-run").stdout
    assert listing(project.root) == built
    project.doit("clean")
    assert listing(project.root) == before
    assert (project.root.parent / "outside/file").exists()
    project.doit("build")
    assert project.says() == "one plain 0"


def test_clean_keeps_what_the_user_put_in_the_work_folder_and_names_the_caches(project):
    project.with_path().doit("build", "build_type=Debug")
    theirs = [".work/results.csv", ".work/mine/src/a.c", ".work/hello/notes.txt", ".work/hello/debug/gdb.txt"]
    project.write(dict.fromkeys(theirs, "kept"))
    (project.root / ".work/link").symlink_to(project.root / "src")
    said = project.doit("clean").stdout
    left = [".work/" + name for name in listing(project.root / ".work") if (project.root / ".work" / name).is_file()]
    assert (left, (project.root / ".work/link/word.h").exists()) == (sorted(theirs), True)
    assert "keeping .work/results.csv: the build did not make it" in said
    assert f"To empty them: rm -rf {os.environ['XDG_CACHE_HOME']}/doit-cuda\n" in said


def test_clean_offers_no_command_that_removes_a_chosen_build_cache(project):
    project.write({"../team/notes.txt": "kept"})
    said = project.with_path().doit("clean", env={"DOIT_CUDA_BUILD_CACHE": "../team"}).stdout
    (line,) = [line for line in said.splitlines() if "/team" in line]
    assert "rm " not in line


def test_clean_does_not_follow_a_linked_work_folder(project):
    project.write({"../scratch/precious": "kept"})
    (project.root / ".work").symlink_to("../scratch")
    project.with_path().doit("build")
    assert "symbolic link" in project.doit("clean").stdout
    assert (project.root / ".work/precious").exists()


def test_one_recipe_can_be_cleaned_and_the_users_tasks_keep_their_state(project):
    own = (
        "def task_own():\n    return {'file_dep': ['dodo.py'], 'targets': "
        "['made'], 'actions': ['touch made'], 'clean': True}\n"
    )
    project.with_path().write({"dodo.py": f"from doit_cuda.dodo import *\n{own}"})
    project.doit("clone:hello", "clone:extension", "own")
    project.doit("clean", "build:hello")
    assert [(project.root / ".work" / name).exists() for name in ("hello", "extension")] == [False, True]
    project.doit("clean")
    assert project.doit("own").steps == set()


@pytest.mark.parametrize("command", ["build", "clean"])
def test_results_that_the_user_left_in_a_build_folder_are_kept(project, command):
    tests = "enable_testing()\nadd_test(NAME writes COMMAND touch by-a-test)\n"
    project.with_path(**{"CMakeLists.txt": CMAKE + tests}).doit("build")
    project.write({".work/hello/build/results.csv": "1,2\n"})
    project.doit("ctest")
    project.write({"src/word.h": '#define WORD "two"\n'})
    assert "(by-a-test, results.csv) were moved" in project.doit(command).stdout
    assert [path.read_text() for path in project.root.glob(".work/hello/edited-*/results.csv")] == ["1,2\n"]


@pytest.mark.slow
def test_a_file_that_is_saved_while_ctest_runs_is_kept_and_the_files_of_tests_do_not_pile_up(project):
    waiting, go = project.root.with_name("waiting"), project.root.with_name("go")
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\nenable_testing()\n"
    lists += f'add_test(waits sh -c "touch by-a-test {waiting}; until test -e {go}; do sleep 0.02; done")\n'
    project.write({"src/CMakeLists.txt": lists})
    project.recipe("hello", path="src")
    ctest = project.start("ctest")
    wait_for(waiting.exists)
    project.write({".work/hello/build/notes": "mine"})
    go.touch()
    project.finish(ctest)
    for number in range(4):
        project.write({"src/CMakeLists.txt": f"{lists}# {number}\n"})
        project.doit("ctest")
    assert [path.read_text() for path in project.root.glob(".work/hello/edited-*/notes")] == ["mine"]
    assert len(list(project.root.glob(".work/hello/edited-*"))) == 1


@pytest.mark.slow
def test_the_results_of_an_earlier_run_of_the_tests_are_not_replaced(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\nenable_testing()\n"
    project.recipe("hello", path="src")
    for word in ("first", "second"):
        project.write({"src/CMakeLists.txt": f'{lists}add_test(writes sh -c "printf {word} > result")\n'})
        project.doit("ctest")
    project.doit("clean")
    assert sorted(path.read_text() for path in project.root.glob(".work/hello/edited-*/*")) == ["first", "second"]


@pytest.mark.parametrize("command", ["build", "clean"])
def test_the_users_files_in_a_build_folder_of_the_last_release_are_kept(project, command):
    project.write({"src/in": "source"})
    project.recipe("hello", path="src", commands=[["cp", "in", "out"]])
    folder = project.root / ".work/hello"
    write(folder, {"build.log": "", "build/in": "edited", "build/out": "made", "build/results.csv": "1,2"})
    fs.save(folder / "copied.json", {"in": fs.digest(b"source")})
    fs.save(folder / "build.seen", {f"o{folder}/build/out": f"{fs.digest(b'made')}+x"})
    assert "(in, results.csv) were moved" in project.doit(command).stdout
    assert sorted(path.read_text() for path in folder.glob("edited-*/*")) == ["1,2", "edited"]


def test_a_link_of_the_builds_that_the_user_has_pointed_elsewhere_is_kept(project):
    project.with_make(Makefile="hello:\n\tln -s word.h hello\n").doit("build")
    link = project.root / ".work/hello/build/hello"
    link.unlink()
    link.symlink_to("main.cpp")
    assert "(hello) were moved" in project.doit("build").stdout
    assert [os.readlink(path) for path in (link, *project.root.glob(".work/hello/edited-*/*"))] == [
        "word.h",
        "main.cpp",
    ]


@pytest.mark.parametrize("target", ["src", "src/word.h", "nowhere"])
def test_a_link_that_the_user_made_in_the_build_folder_is_kept(project, target):
    project.with_make().doit("build")
    (project.root / ".work/hello/build/data").symlink_to(project.root / target)
    project.doit("clean")
    assert [os.readlink(path) for path in project.root.glob(".work/hello/edited-*/*")] == [str(project.root / target)]
