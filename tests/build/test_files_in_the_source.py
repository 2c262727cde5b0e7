"""What a CMake project makes in the user's own folder is made again where that matters, and is never lost."""

import os
import subprocess
from pathlib import Path

import pytest

from doit_cuda._store import programs
from projects import HELLO, MAKEFILE, commit, git, write

pytestmark = pytest.mark.slow

LISTS = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\n"


def configure_again(project):
    with open(project.root / "src/CMakeLists.txt", "a") as file:
        file.write("# again\n")
    return project.doit("build")


def test_files_that_are_unpacked_only_once_stay_and_keep_their_times(project, tmp_path):
    write(tmp_path / "sdk", {"configure": "", "configure.ac": "", "libsdk.a": "prebuilt"})
    os.utime(tmp_path / "sdk/configure.ac", (1e9, 1e9))
    os.utime(tmp_path / "sdk/configure", (1.1e9, 1.1e9))
    lists = "if(NOT EXISTS ${CMAKE_SOURCE_DIR}/sdk)\n"
    lists += f"execute_process(COMMAND cp -a {tmp_path}/sdk ${{CMAKE_SOURCE_DIR}})\nendif()\n"
    write(project.root / "src", {"CMakeLists.txt": LISTS + lists})
    project.recipe("hello", path="src")
    project.doit("build")
    configure_again(project)
    sdk = project.root / "src/sdk"
    assert (sdk / "libsdk.a").read_text() == "prebuilt"
    assert [(sdk / name).stat().st_mtime for name in ("configure.ac", "configure")] == [1e9, 1.1e9]


def test_an_archive_loses_the_member_of_a_removed_source(project):
    makefile = "libv.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rcs $@ $^\n"
    lists = LISTS + "add_custom_target(vendored ALL make -C ${CMAKE_SOURCE_DIR}/v)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "v/Makefile": makefile, "v/a.c": "int a;\n"})
    project.recipe("hello", path="src")
    project.doit("build")
    (project.root / "src/v/a.c").rename(project.root / "src/v/b.c")
    project.doit("build")
    assert subprocess.check_output(["ar", "t", project.root / "src/v/libv.a"], text=True).split() == ["b.o"]


def test_commits_in_a_dependency_that_is_cloned_again_are_kept(project, tmp_path):
    commit(tmp_path / "dependency", {"word": "one"})
    lists = f"include(ExternalProject)\nExternalProject_Add(d GIT_REPOSITORY {tmp_path}/dependency GIT_TAG main\n"
    lists += 'SOURCE_DIR ${CMAKE_SOURCE_DIR}/d CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")\n'
    write(project.root / "src", {"CMakeLists.txt": LISTS + lists})
    project.recipe("hello", path="src")
    project.doit("build")
    git(project.root / "src/d", "switch", "--create", "mine")
    mine = commit(project.root / "src/d", {"word": "two"})
    git(project.root / "src/d", "switch", "main")
    configure_again(project)
    (backup,) = project.root.glob(".work/hello/edited-*/d/.git")
    assert git(backup, "rev-parse", "mine") == mine


def test_a_clone_that_cmake_made_in_our_copy_of_the_source_is_taken_back_whole(project, tmp_path):
    commit(tmp_path / "dependency", {"word": "one"})
    lists = "if(NOT EXISTS ${CMAKE_SOURCE_DIR}/d)\n"
    lists += f"execute_process(COMMAND git clone {tmp_path}/dependency ${{CMAKE_SOURCE_DIR}}/d)\nendif()\n"
    project.with_git(**{"CMakeLists.txt": LISTS + lists + "configure_file(d/word hello)\n"})
    for number in (1, 2):
        project.recipe("hello", defines={"NUMBER": number})
        project.doit("build")
        assert project.made("hello") == "one"


def test_a_sub_build_that_ninja_once_ran_by_hand_follows_an_edit(project):
    ninja = "rule copy\n  command = cp $in $out\nbuild copy: copy word\n"
    lists = LISTS + "add_custom_target(sub ALL ${CMAKE_MAKE_PROGRAM} -C ${CMAKE_SOURCE_DIR}/sub)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "sub/build.ninja": ninja, "sub/word": "one"})
    subprocess.run([programs.find("ninja")], cwd=project.root / "src/sub", check=True)
    project.recipe("hello", path="src")
    project.doit("build")
    project.write({"src/sub/word": "two"})
    project.doit("build")
    assert (project.root / "src/sub/copy").read_text() == "two"


def build_by_hand(project, *options):
    cmake, folder = programs.find("cmake"), project.root / "by-hand"
    subprocess.run([cmake, "-S", project.root / "src", "-B", folder, "-G", "Unix Makefiles", *options], check=True)
    subprocess.run([cmake, "--build", folder], check=True)


def test_objects_that_a_sub_make_built_by_hand_follow_a_header_that_it_does_not_mention(project):
    lists = LISTS + "add_custom_target(sub ALL make -C ${CMAKE_SOURCE_DIR}/sub)\n"
    write(project.root / "src/sub", HELLO | {"Makefile": MAKEFILE})
    project.write({"src/CMakeLists.txt": lists})
    build_by_hand(project)
    project.recipe("hello", path="src")
    for word in ("two", "three", "four"):
        project.write({"src/sub/word.h": f'#define WORD "{word}"\n'})
        project.doit("build")
        assert subprocess.check_output([project.root / "src/sub/hello"], text=True) == f"{word} plain 0"
    assert not project.doit("build").steps


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_custom_commands_output_from_a_build_by_hand_is_made_again(project, generator):
    lists = LISTS + "set(header ${CMAKE_SOURCE_DIR}/word.h)\n" + GENERATORS["build"]
    lists += "add_custom_target(copy ALL cp ${header} out DEPENDS ${header})\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "word.in": ""})
    build_by_hand(project, "-DWORD=hand")
    for word in ("one", "two"):
        project.recipe("hello", path="src", defines={"WORD": word})
        project.doit("build", env={"CMAKE_GENERATOR": generator})
        assert project.made("out") == word
    assert [path.read_text() for path in project.root.glob(".work/hello/edited-*/word.h")] == ["hand\n"]


def test_a_file_from_a_build_by_hand_is_the_builds_once_that_has_rewritten_it(project):
    lists = LISTS + "add_custom_target(sub ALL make -C ${CMAKE_SOURCE_DIR}/sub)\n"
    makefile = "both: first\n\tcat first second > both\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "sub/Makefile": makefile, "sub/first": "", "sub/second": ""})
    build_by_hand(project)
    project.recipe("hello", path="src")
    for name, both in (("first", "1"), ("second", "11")):
        project.write({f"src/sub/{name}": "1"})
        project.doit("build")
        assert (project.root / "src/sub/both").read_text() == both


def test_a_binary_that_git_tracks_or_that_no_rule_makes_is_left_as_it_is(project):
    lists = LISTS + "add_custom_target(sub ALL make -C ${CMAKE_SOURCE_DIR}/sub)\n"
    makefile, binary = "all: tool blob.o\ntool: Makefile\n\tfalse\n", Path("/bin/true").read_bytes()
    commit(project.root / "src", {"CMakeLists.txt": lists, "sub/Makefile": makefile, "sub/tool": binary})
    project.write({"src/sub/blob.o": binary})
    before = (project.root / "src/sub/blob.o").stat().st_ctime_ns
    project.recipe("hello", path="src")
    project.doit("build")
    assert (project.root / "src/sub/blob.o").stat().st_ctime_ns == before


def test_an_edit_of_a_file_that_the_build_generates_is_kept_though_cmake_runs_first(project):
    lists = LISTS + "add_custom_target(made ALL cp ${CMAKE_SOURCE_DIR}/word ${CMAKE_SOURCE_DIR}/made)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "word": "one"})
    project.recipe("hello", path="src")
    project.doit("build")
    project.write({"src/made": "mine"})
    configure_again(project)
    assert [path.read_text() for path in project.root.glob(".work/hello/edited-*/made")] == ["mine"]


def test_an_edit_of_a_file_that_cmake_only_touches_stays(project):
    project.with_git(**{"CMakeLists.txt": LISTS + "file(TOUCH ${CMAKE_SOURCE_DIR}/local.h hello)\n"})
    project.recipe("hello", outputs=None)
    project.doit("build")
    project.write({".work/hello/src/local.h": "mine"})
    for number in (1, 2):
        project.recipe("hello", defines={"NUMBER": number})
        project.doit("build")
        assert (project.root / ".work/hello/src/local.h").read_text() == "mine"


def test_commits_in_a_clone_that_the_user_made_before_our_first_build_are_kept(project, tmp_path):
    commit(tmp_path / "dependency", {"word": "one"})
    lists = f"include(FetchContent)\nFetchContent_Declare(d GIT_REPOSITORY {tmp_path}/dependency GIT_TAG main\n"
    lists += "SOURCE_DIR ${CMAKE_SOURCE_DIR}/d)\nFetchContent_MakeAvailable(d)\n"
    write(project.root / "src", {"CMakeLists.txt": LISTS + lists})
    git(project.root / "src", "clone", tmp_path / "dependency", "d")
    mine = commit(project.root / "src/d", {"word": "two"})
    git(project.root / "src/d", "gc")
    project.write({"src/d/notes": "mine"})
    project.recipe("hello", path="src")
    assert "has replaced your src/d/.git, src/d/notes, src/d/word" in project.doit("build").stdout
    (backup,) = project.root.glob(".work/hello/edited-*/d")
    assert (git(backup, "rev-parse", "HEAD"), (backup / "notes").read_text()) == (mine, "mine")
    assert "has replaced" not in configure_again(project).stdout


def test_an_edit_of_an_unpacked_dependency_is_built_with_the_rest_of_it(project, tmp_path):
    write(tmp_path / "sdk", {"first": "one", "second": "two"})
    lists = "if(NOT EXISTS ${CMAKE_SOURCE_DIR}/sdk)\n"
    lists += f"file(COPY {tmp_path}/sdk DESTINATION ${{CMAKE_SOURCE_DIR}})\nendif()\n"
    project.with_git(
        **{"CMakeLists.txt": LISTS + lists + "configure_file(sdk/first hello)\nconfigure_file(sdk/second b)\n"}
    )
    project.doit("build")
    project.write({".work/hello/src/sdk/first": "mine"})
    project.doit("build")
    assert (project.made("hello"), project.made("b")) == ("mine", "two")


def test_what_the_build_left_in_the_source_is_made_again_after_the_project_has_moved(project):
    lists = LISTS + "add_custom_target(sub ALL make -C ${CMAKE_SOURCE_DIR}/sub)\n"
    write(
        project.root / "src",
        {"CMakeLists.txt": lists, "sub/Makefile": "copy: Makefile\n\tcp word copy\n", "sub/word": "one"},
    )
    project.recipe("hello", path="src")
    project.doit("build")
    project.root = project.root.rename(project.root.with_name("moved"))
    project.write({"src/sub/word": "two"})
    project.doit("build")
    assert (project.root / "src/sub/copy").read_text() == "two"


GENERATORS = {
    "configure": "configure_file(word.in ${header})\n",
    "build": "add_custom_command(OUTPUT ${header} COMMAND echo ${WORD} > ${header} DEPENDS word.in)\n",
}


@pytest.mark.parametrize("step", GENERATORS)
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
@pytest.mark.parametrize("threads", [0, 4])
def test_recipes_on_one_path_each_build_with_the_header_that_they_generate_there(project, step, generator, threads):
    lists = LISTS + "set(header ${CMAKE_SOURCE_DIR}/word.h)\n" + GENERATORS[step]
    lists += "add_custom_target(copy ALL sleep 0.2 COMMAND cp ${header} out DEPENDS ${header})\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "word.in": "@WORD@"})
    project.env["CMAKE_GENERATOR"] = generator
    for words in ("ab", "ab", "ac"):
        for name, word in zip(("first", "second"), words, strict=True):
            project.recipe(name, path="src", defines={"WORD": word})
        project.doit("-n", threads, "build", "jobs=4")
        assert project.made("out", "first") + project.made("out", "second") == words
    assert not list(project.root.glob(".work/*/edited-*"))


def test_a_header_that_cmake_found_as_it_wanted_is_not_left_to_another_recipe(project):
    lists = LISTS + "configure_file(word.in word.h)\n"
    lists += "file(COPY_FILE ${CMAKE_BINARY_DIR}/word.h ${CMAKE_SOURCE_DIR}/word.h ONLY_IF_DIFFERENT)\n"
    lists += "add_custom_target(copy ALL cp ${CMAKE_SOURCE_DIR}/word.h out)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "word.in": "@WORD@"})
    for name in ("first", "second"):
        project.recipe(name, path="src", defines={"WORD": "same"})
    project.doit("build:first", "build:second")
    assert project.doit("build").steps == set()
    project.recipe("first", defines={"WORD": "other"})
    project.doit("-n", 0, "configure:second", "configure:first", "build:second")
    assert project.made("out", "second") == "same"


@pytest.mark.parametrize("step", GENERATORS)
def test_recipes_on_one_path_each_keep_install_and_test_the_files_that_they_generate_there(project, step):
    lists = LISTS + "set(header ${CMAKE_SOURCE_DIR}/word.h)\n" + GENERATORS[step]
    lists += "add_custom_target(copy ALL cp ${header} ${CMAKE_SOURCE_DIR}/tool DEPENDS ${header})\n"
    lists += "install(FILES word.h tool DESTINATION ${WORD})\n"
    lists += "enable_testing()\nadd_test(word grep -x ${WORD} ${CMAKE_SOURCE_DIR}/word.h)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "word.in": "@WORD@"})
    for word in "ab":
        project.recipe(word, path="src", defines={"WORD": word}, outputs=["tool"])
    project.doit("install", "prefix=out")
    for word in "ab":
        assert project.made("tool", word) == word
        assert [(project.root / "out" / word / name).read_text().strip() for name in ("word.h", "tool")] == [word] * 2
    assert project.doit("ctest").stdout.count("1 passed") == 2
    assert not list(project.root.glob(".work/*/edited-*"))
