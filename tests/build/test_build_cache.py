"""Finished builds are restored in other projects, and only where they are right."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from doit_cuda._build.relocation import may_hold_in_pieces
from projects import CMAKE, HELLO, MAKEFILE, commit, git

RESTORED = "restored from the build cache"
SHARED = CMAKE.replace(" other.cpp", "") + "add_library(words SHARED other.cpp)\ntarget_link_libraries(hello words)\n"


def entries(project):
    return sorted((project.root.parent / "builds").glob("*.zip"))


@pytest.fixture
def pinned(project):
    """A git recipe that needs no compiler, and reads a file and a variable from outside."""
    makefile = f"word:\n\techo $$(cat {project.root.parent}/outside) $(WORD) $$(cat inside) > word\n"
    project.write({"../outside": "one"})
    project.with_git(Makefile=makefile, inside="in").recipe("hello", system="make", outputs=["word"])
    project.env["DOIT_CUDA_BUILD_CACHE"] = str(project.root.parent / "builds")
    return project


@pytest.mark.slow
def test_a_restore_over_a_finished_build_does_not_say_that_it_was_cut_off(pinned):
    for word in ("a", "b", "a"):
        run = pinned.doit("build", env={"WORD": word})
        pinned.doit("forget", "configure")
    assert RESTORED in run.stdout and "did not finish" not in run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("system", ["cmake", "make"])
def test_a_build_is_restored_in_another_project_and_works_without_the_first(project, system):
    tests = "enable_testing()\nadd_test(greets hello)\n"
    project.with_git(**{"CMakeLists.txt": SHARED + tests, "Makefile": MAKEFILE}).recipe("hello", system=system)
    assert RESTORED not in project.doit("build").stdout
    other = project.beside("a longer name")
    shutil.rmtree(project.root)
    assert RESTORED in other.doit("build").stdout
    assert (other.says(), other.doit("build").steps) == ("one plain 0", set())
    if system == "cmake":
        assert "1 passed" in other.doit("ctest").stdout
    other.write({".work/hello/src/word.h": '#define WORD "two"\n'})
    other.doit("build")
    assert (other.says(), other.doit("build").steps) == ("two plain 0", set())


@pytest.mark.slow
def test_the_build_after_a_restore_still_has_the_recipes_python(project):
    ask = 'add_custom_target(ask ALL COMMAND sh -c "command -v python3 > ${CMAKE_BINARY_DIR}/found" VERBATIM)\n'
    project.with_git(**{"CMakeLists.txt": CMAKE + ask}).doit("build")
    python = project.made("found")
    project.doit("clean")
    assert RESTORED in project.doit("build").stdout
    project.doit("forget", "configure")
    project.doit("build", "build_cache=off")
    assert (project.made("found"), project.doit("build").steps) == (python, set())


@pytest.mark.slow
def test_a_build_with_other_inputs_is_not_restored_and_the_log_says_why(pinned):
    pinned.doit("build")
    for name, outside, variable, restored in (
        ("a", "two", "", False),
        ("b", "two", "set", False),
        ("c", "one", "", True),
    ):
        other = pinned.beside(name)
        other.write({"../outside": outside})
        assert (RESTORED in other.doit("build", env={"WORD": variable or None}).stdout) == restored
        assert other.made("word").split() == f"{outside} {variable} in".split()
    assert "outside changed" in (pinned.root.with_name("a") / ".work/hello/configure.log").read_text()
    other.write({"../outside": "three"})
    other.doit("build")
    assert other.made("word") == "three in"


def test_an_edited_clone_is_neither_restored_nor_kept(pinned):
    pinned.doit("patch")
    pinned.write({".work/hello/src/inside": "edited"})
    pinned.doit("build")
    assert (pinned.made("word"), entries(pinned)) == ("one edited", [])
    pinned.beside("clean").doit("build")
    assert len(entries(pinned)) == 1
    pinned.doit("clean")
    assert RESTORED not in pinned.doit("build").stdout
    assert pinned.made("word") == "one edited"


@pytest.mark.slow
def test_a_binary_that_holds_its_projects_path_is_restored_only_there(project):
    lists = CMAKE + 'target_compile_definitions(hello PRIVATE WORD="${CMAKE_SOURCE_DIR}")\n'
    assert (
        "can restore it only here" in project.with_git(**{"CMakeLists.txt": lists, "word.h": ""}).doit("build").stdout
    )
    other = project.beside("other")
    assert RESTORED not in other.doit("build").stdout
    assert other.says() == f"{other.root}/.work/hello/src plain 0"
    project.doit("clean")
    assert RESTORED in project.doit("build").stdout


@pytest.mark.slow
def test_a_restored_library_serves_the_recipes_that_need_it(project):
    library = "cmake_minimum_required(VERSION 3.24)\nproject(words LANGUAGES CXX)\nadd_library(words other.cpp)\n"
    library += "install(TARGETS words EXPORT wordsConfig)\ninstall(EXPORT wordsConfig DESTINATION lib/cmake/words)\n"
    commit(project.root.parent / "words", HELLO | {"CMakeLists.txt": library})
    user = CMAKE.replace(" other.cpp", "") + "find_package(words REQUIRED)\ntarget_link_libraries(hello words)\n"
    project.with_path(**{"CMakeLists.txt": user}).recipe("hello", needs=["words"])
    project.recipe("words", git=project.root.parent / "words")
    project.doit("build:words")
    other = project.beside("other")
    shutil.rmtree(project.root)
    assert f"configure:words: {RESTORED}" in other.doit("build").stdout
    assert other.says() == "one plain 0"


@pytest.mark.parametrize("damage", ["cut short", "one letter", "a folder"])
@pytest.mark.slow
def test_a_damaged_entry_costs_only_time(pinned, damage):
    pinned.doit("build")
    [entry] = entries(pinned)
    content = entry.read_bytes()
    entry.unlink()
    if damage == "a folder":
        entry.mkdir()
    else:
        entry.write_bytes(content[:200] if damage == "cut short" else content.replace(b"one in", b"onE in"))
    other = pinned.beside("other")
    assert RESTORED not in other.doit("build").stdout
    assert other.made("word") == "one in"
    assert RESTORED in pinned.beside("third").doit("build").stdout


@pytest.mark.slow
def test_a_cache_that_is_off_or_cannot_be_written_costs_only_time(pinned):
    pinned.write({"file": ""})
    pinned.doit("build", "build_cache=file/builds", "cache_dir=file/cache")
    assert pinned.made("word") == "one in"
    pinned.doit("clean")
    assert not (pinned.root / ".work").exists()
    pinned.beside("other").doit("build")
    assert RESTORED not in pinned.doit("build", "build_cache=off").stdout


@pytest.mark.slow
def test_many_writers_leave_whole_entries_within_the_size_and_other_files_alone(pinned):
    pinned.doit("build")
    size = entries(pinned)[0].stat().st_size
    pinned.write({"../builds/theirs.zip": "kept"})
    others = [pinned.beside(f"other{number}") for number in range(5)]
    limit = f"build_cache_size={2.5 * size / 1024:.1f}K"
    running = [other.start("build", limit, env={"WORD": str(number % 4)}) for number, other in enumerate(others)]
    for number, (other, process) in enumerate(zip(others, running, strict=True)):
        other.finish(process)
        assert other.made("word") == f"one {number % 4} in"
    names = sorted(os.listdir(pinned.root.parent / "builds"))
    assert (len(names), names[-1]) == (3, "theirs.zip")


@pytest.mark.slow
def test_cmakes_detection_of_the_compilers_is_reused_while_it_holds(project):
    def detects(**options):
        project.doit("build", **options)
        return "compiler identification" in (project.root / ".work/hello/configure.log").read_text()

    wrapper = '#!/bin/sh\nexec g++ {} "$@"\n'.format
    standard = 'message("default ${CMAKE_CXX_STANDARD_COMPUTED_DEFAULT}")\n'
    project.with_path().write({"c++": wrapper("-std=c++14")})
    project.env["CXX"] = str(project.root / "c++")
    assert detects()
    project.write({"src/CMakeLists.txt": CMAKE + standard})
    assert not detects()
    project.write({"c++": wrapper("-std=c++20")})
    assert detects()
    assert "default 20" in (project.root / ".work/hello/configure.log").read_text()


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_a_copied_project_hits_ccache(project):
    project.with_path().env["CCACHE_DISABLE"] = None
    project.doit("build")
    project.beside("copy").doit("build")
    assert "preprocessed_cache_hit\t2\n" in subprocess.check_output(["ccache", "--print-stats"], text=True)


def test_the_built_in_extension_is_restored(built, project):
    project.env = dict(built.env)
    assert RESTORED in project.doit("probe", "device=cpu").stdout
    assert Path(project.root / ".work/extension/build/bin/doit-cuda-probe").is_file()


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_a_build_that_went_through_ccache_is_restored(project):
    project.with_git().env["CCACHE_DISABLE"] = None
    project.doit("build")
    assert RESTORED in project.beside("other").doit("build").stdout


@pytest.mark.parametrize(("system", "name"), [("make", "inside"), ("make", "extra.mk"), ("cmake", "made")])
@pytest.mark.slow
def test_an_edit_in_the_build_folder_is_moved_aside_and_never_reaches_the_cache(pinned, system, name):
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\nconfigure_file(inside made)\n"
        "add_custom_command(OUTPUT word COMMAND cat made > word)\nadd_custom_target(every ALL DEPENDS word)\n"
    )
    commit(pinned.upstream, {"CMakeLists.txt": lists, "Makefile": "-include extra.mk\nword:\n\tcat inside >word"}, "v2")
    pinned.recipe("hello", system=system, rev="v2")
    assert "warning" not in pinned.doit("build").stdout
    pinned.write({f".work/hello/build/{name}": "EDITED = 1"})
    assert f"({name}) were moved to" in pinned.doit("build").stdout
    assert [path.read_text() for path in pinned.root.glob(f".work/hello/edited-*/{name}")] == ["EDITED = 1"]
    other = pinned.beside("other")
    assert RESTORED in other.doit("build").stdout
    assert (pinned.made("word"), other.made("word")) == ("in", "in")


def test_a_restored_build_keeps_its_installed_objects_and_private_modes(pinned):
    script = "mkdir -p {prefix}/lib; echo x > {prefix}/lib/start.o; echo x > word; chmod 600 word"
    pinned.recipe("hello", system=None, commands=[["sh", "-c", script]])
    pinned.recipe("user", path="user", needs=["hello"], commands=[["true"]])
    pinned.write({"user/file": ""})
    pinned.doit("build")
    other = pinned.beside("other")
    assert RESTORED in other.doit("build").stdout
    assert (other.root / ".work/hello/install/lib/start.o").exists()
    assert (other.root / ".work/hello/build/word").stat().st_mode & 0o777 == 0o600


def test_a_restore_gives_the_files_of_the_build_exactly(pinned):
    constant = f"{os.environ['HOME']}/datasets"
    commit(pinned.upstream, {"Makefile": "word:\n\trm inside\n\tcp constant word\n", "constant": constant}, "v2")
    pinned.recipe("hello", rev="v2")
    pinned.doit("build")
    other = pinned.beside("other")
    assert RESTORED in other.doit("build").stdout
    assert other.made("word") == constant
    assert not (other.root / ".work/hello/build/inside").exists()


def test_a_build_that_writes_outside_its_folder_is_not_kept(pinned):
    commit(pinned.upstream, {"Makefile": "word:\n\ttouch word ../../../installed\n"}, "v2")
    pinned.recipe("hello", rev="v2")
    pinned.doit("build")
    assert ((pinned.root / "installed").exists(), entries(pinned)) == (True, [])


def test_an_entry_is_as_private_as_the_most_private_file_in_it(pinned):
    commit(pinned.upstream, {"Makefile": "word:\n\tumask 077; echo token > word\n"}, "v2")
    pinned.recipe("hello", rev="v2")
    pinned.doit("build")
    assert [entry.stat().st_mode & 0o044 for entry in entries(pinned)] == [0]


def test_a_clone_in_which_the_user_checked_out_another_commit_is_not_restored(pinned):
    commit(pinned.upstream, {"Makefile": "word:\n\tgit describe > word\n"}, "v2")
    commit(pinned.upstream, {}, "v3")
    pinned.recipe("hello", rev="v3")
    pinned.beside("first").doit("build")
    pinned.doit("clone")
    git(pinned.root / ".work/hello/src", "checkout", "v2")
    pinned.doit("build")
    assert pinned.made("word") == "v2"


@pytest.mark.slow
def test_a_new_tag_in_a_submodule_is_not_hidden_by_the_cache(pinned, tmp_path):
    commit(tmp_path / "part", {"file": ""}, "v1")
    commit(tmp_path / "part", {"file": "more"})
    git(pinned.upstream, "submodule", "add", tmp_path / "part", "part")
    commit(pinned.upstream, {"Makefile": "word:\n\tgit -C part describe --tags > word\n"}, "v2")
    pinned.recipe("hello", rev="v2")
    pinned.beside("first").doit("build")
    assert "restored" in pinned.doit("build").text
    git(pinned.root / ".work/hello/src/part", "tag", "v3")
    pinned.doit("build")
    assert pinned.made("word") == "v3"


def test_a_path_that_the_optimiser_has_split_is_still_found():
    roots = {"<recipe>": "/home/someone/project/.work/hello"}
    assert may_hold_in_pieces(b"\x7fELF\0/home/someone/pr\0\0oject/.work/hell\0", roots)
    assert not may_hold_in_pieces(b"\x7fELF\0/home/another/project\0", roots)


@pytest.mark.slow
def test_an_edit_of_a_copied_source_is_noticed_after_a_restore(pinned):
    pinned.doit("build")
    other = pinned.beside("other")
    assert RESTORED in other.doit("build").stdout
    other.write({".work/hello/build/inside": "mine"})
    assert "(inside) were moved to" in other.doit("build").stdout


@pytest.mark.slow
def test_an_empty_installed_folder_is_restored(project):
    project.with_git(**{"CMakeLists.txt": CMAKE + "install(TARGETS hello)\ninstall(DIRECTORY DESTINATION include)\n"})
    project.write({"app/Makefile": "all:\n"})
    project.recipe("app", path="app", needs=["hello"])
    project.doit("build")
    other = project.beside("other")
    assert RESTORED in other.doit("build").stdout
    assert (other.root / ".work/hello/install/include").is_dir()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", ["-dc", "-ptx", "-c -gencode=arch=compute_80,code=compute_80", '-c -DDATA=\\"$(CURDIR)\\"']
)
def test_code_that_may_hide_its_path_is_restored_only_where_it_was_built(project, options):
    kernel = "#include <cassert>\n__global__ void check(int value) { assert(value); }\n"
    source = "k.cu" if "-D" in options else "$(CURDIR)/k.cu"
    project.with_git(**{"Makefile": f"hello:\n\tnvcc {options} -o hello {source}\n", "k.cu": kernel})
    project.recipe("hello", system="make")
    project.doit("build")
    assert RESTORED not in project.beside("other").doit("build").stdout


@pytest.mark.slow
def test_what_a_restore_put_beside_the_build_folder_is_made_again(project):
    project.with_git(Makefile="hello: ../lib\n\tcp $< $@\n../lib:\n\techo $(NUMBER) > $@\n")
    project.recipe("hello", system="make", defines={"NUMBER": 1})
    project.doit("build")
    other = project.beside("other")
    assert RESTORED in other.doit("build").stdout
    other.recipe("hello", defines={"NUMBER": 2})
    other.doit("build")
    assert other.made("hello") == "2"


@pytest.mark.slow
def test_a_folder_that_a_restore_put_into_the_source_is_taken_back(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\nif(NOT EXISTS ${CMAKE_SOURCE_DIR}/dep)\n"
    lists += 'file(WRITE ${CMAKE_SOURCE_DIR}/dep/word "@NUMBER@")\nendif()\nconfigure_file(dep/word hello)\n'
    project.with_git(**{"CMakeLists.txt": lists}).recipe("hello", defines={"NUMBER": 1})
    project.doit("build")
    other = project.beside("other")
    assert RESTORED in other.doit("build").stdout
    other.recipe("hello", defines={"NUMBER": 2})
    other.doit("build")
    assert other.made("hello") == "2"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "text", "is_restored"),
    [
        ("-arch=sm_80", '"no path"', True),
        ("-arch=sm_80 -Xfatbin -compress-all", "__FILE__", False),
        ("-arch=sm_80 -rdc=true", "__FILE__", False),
        ("-gencode arch=compute_80,code=compute_80", "__FILE__", False),
        ("-ptx", "__FILE__", False),
    ],
)
def test_device_code_that_may_hide_its_path_is_restored_only_there(project, flags, text, is_restored):
    kernel = f"#include <cstdio>\n__global__ void say() {{ printf({text}); }}\n"
    commit(project.root.with_name("upstream"), {"say.cu": kernel})
    command = ["{nvcc}", *([] if flags == "-ptx" else ["-c"]), "-o", "say.o", "{source}/say.cu"]
    project.recipe("say", git=project.root.with_name("upstream"), commands=[command], env={"NVCC_APPEND_FLAGS": flags})
    project.doit("build")
    assert ("restored from the build cache" in project.beside("other").doit("build").text) == is_restored
