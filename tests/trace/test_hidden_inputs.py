"""Inputs that CMake and Ninja do not report by themselves."""

import shutil

import pytest

from projects import CMAKE, HELLO, commit, patch_to, write

HERE = "target_include_directories(hello PRIVATE ${CMAKE_BINARY_DIR})\n"
WAYS = {
    "read": 'file(READ word.in text)\nfile(WRITE ${CMAKE_BINARY_DIR}/word.h "${text}")\n' + HERE,
    "copied folder": "file(COPY in/ DESTINATION .)\n" + HERE,
    "custom target": "add_custom_target(gen cp ${CMAKE_SOURCE_DIR}/word.in word.h BYPRODUCTS word.h)\n"
    "add_dependencies(hello gen)\n" + HERE,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.slow
def test_a_file_that_reaches_the_program_by_a_side_door_counts(project, way):
    project.with_path(**{"CMakeLists.txt": CMAKE + WAYS[way]})
    (project.root / "src/word.h").unlink()
    for word in ("one", "two"):
        project.write(dict.fromkeys(["src/word.in", "src/in/word.h"], f'#define WORD "{word}"\n'))
        project.doit("build")
        assert project.says() == f"{word} plain 0"
    assert project.doit("build").steps == set()


def test_a_glob_counts_wherever_it_looks_and_compiles_just_what_it_matches(project):
    globbing = "file(GLOB_RECURSE more ../common/*.cpp)\ntarget_sources(hello PRIVATE ${more})\n"
    project.with_path(**{"CMakeLists.txt": CMAKE + globbing}).doit("build")
    project.write({"common/notes.txt": "", "src/unused.cpp": ""})
    assert project.compiled() == []
    project.write({"common/deep/new.cpp": '#include <cstdio>\nint early = std::printf("new ");\n'})
    project.doit("build")
    assert project.says() == "new one plain 0"


def test_a_file_that_a_needed_recipe_installs_under_another_name_counts(project):
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nproject(w NONE)\n"
        "install(FILES word.in DESTINATION include RENAME word.h)\n"
    )
    use = "find_path(words word.h)\ntarget_include_directories(hello PRIVATE ${words})\n"
    project.with_path(**{"CMakeLists.txt": CMAKE + use}).recipe("hello", needs=["words"], defines={"NUMBR": 1})
    project.recipe("words", path="words")
    (project.root / "src/word.h").unlink()
    for word in ("one", "two"):
        write(project.root / "words", {"CMakeLists.txt": lists, "word.in": f'#define WORD "{word}"\n'})
        assert ("does not use the define NUMBR" in project.doit("build").stdout) == (word == "one")
        assert project.says() == f"{word} plain 0"


@pytest.mark.slow
def test_the_headers_of_an_old_findcuda_project_count(project):
    lists = "cmake_minimum_required(VERSION 2.8)\nproject(hello)\nfind_package(CUDA REQUIRED)\n"
    lists += "add_definitions(-DNUMBER=0)\ncuda_add_executable(hello main.cu other.cpp)\n"
    project.with_path(**{"CMakeLists.txt": lists, "main.cu": HELLO["main.cpp"]}).doit("build")
    assert project.doit("build").steps == set()
    project.write({"src/word.h": '#define WORD "two"\n'})
    project.doit("build")
    assert project.says() == "two plain 0"


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache_does_not_hide_a_new_header(project):
    project.with_path(**{"CMakeLists.txt": CMAKE + "target_include_directories(hello PRIVATE a b)\n"})
    project.env |= {"CCACHE_DISABLE": None, "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"}
    (project.root / "src/word.h").unlink()
    for folder in "ba":
        project.write({f"src/{folder}/word.h": f'#define WORD "{folder}"\n'})
        project.doit("build")
        assert project.says() == f"{folder} plain 0"


def test_a_source_file_that_the_build_could_make_is_never_removed(project):
    rule = "add_custom_command(OUTPUT ${CMAKE_SOURCE_DIR}/table.txt COMMAND false)\n"
    rule += "add_custom_target(again DEPENDS ${CMAKE_SOURCE_DIR}/table.txt)\n"
    project.with_path(**{"CMakeLists.txt": CMAKE + rule, "table.txt": "mine"}).doit("build")
    assert (project.root / "src/table.txt").read_text() == "mine"


def test_a_patched_copy_follows_modes_links_and_folders(project):
    project.with_path(**{"x/y": "", "one/a": "1", "two/a": "2"}).write({"fix.patch": patch_to("patched")})
    project.recipe("hello", patches=["fix.patch"])
    source, copy = project.root / "src", project.root / ".work/hello/src"
    (source / "link").symlink_to("one")
    project.doit("patch")
    (source / "word.h").chmod(0o755)
    (source / "link").unlink()
    (source / "link").symlink_to("two")
    project.doit("patch")
    assert ((copy / "word.h").stat().st_mode & 0o100, (copy / "link/a").read_text()) == (0o100, "2")
    shutil.rmtree(source / "x")
    project.write({"src/x": "file"})
    project.doit("patch")
    assert (copy / "x").read_text() == "file"


def test_what_the_build_writes_into_its_clone_is_no_edit_but_an_ignored_file_of_the_users_is(project):
    lists = CMAKE + "configure_file(word.h ${CMAKE_SOURCE_DIR}/made.h)\n"
    commit(project.with_git().upstream, {"CMakeLists.txt": lists, ".gitignore": "*.mine\n"}, "v2")
    project.recipe("hello", rev="v2")
    project.doit("configure")
    project.write({".work/hello/src/notes.mine": ""})
    assert "your edits (notes.mine)" in project.doit("clean").stdout
    (project.root / ".work/hello/src/notes.mine").unlink()
    (project.root / ".work/hello/src/.git/index").unlink()
    project.doit("clean")
    assert not (project.root / ".work").exists()
