"""In its copy of the source, a build finds the repository that it would find in the source, and can harm nothing."""

import pytest

from programs import read_tree
from projects import HELLO, commit, git, patch_to, wait_for, write

pytestmark = pytest.mark.slow

DESCRIBE = "out:\n\tgit describe --tags --dirty > out\n"


def add_submodule(top, library, name):
    git(top, "submodule", "--quiet", "add", str(library), name)
    commit(top, {})


def test_git_may_do_anything_in_the_copy(project, tmp_path):
    source = project.root / "src"
    commit(tmp_path / "library", {"word": "one"})
    commands = ["git submodule update --init --force", "cp library/word out", "git tag mine", "git gc --prune=now"]
    commands += [
        "git -C library branch mine",
        "git config user.name build",
        "git init",
        "git rm --quiet --force Makefile",
    ]
    commit(source, {"Makefile": "out:\n" + "".join(f"\t{command}\n" for command in commands)})
    add_submodule(source, tmp_path / "library", "library")
    project.recipe("hello", path="src", outputs=["out"])
    before = read_tree(source)
    project.doit("build")
    assert project.made("out") == "one"
    project.doit("clean")
    assert read_tree(source) == before


@pytest.mark.parametrize("place", ["a repository", "a folder in one", "a submodule", "a second work tree"])
def test_git_describes_the_copy_as_it_does_the_source(project, tmp_path, place):
    source, files = project.root / "src", {"Makefile": DESCRIBE, "word": "one"}
    if place == "a repository":
        commit(source, files, "v1")
    elif place == "a folder in one":
        write(source, files)
        commit(project.root, {}, "v1")
    else:
        commit(tmp_path / "upstream", files, "v1")
    if place == "a submodule":
        commit(project.root, {})
        add_submodule(project.root, tmp_path / "upstream", "src")
    elif place == "a second work tree":
        git(tmp_path / "upstream", "worktree", "add", str(source))
    project.recipe("hello", path="src", outputs=["out"])

    project.doit("build")
    assert project.made("out") == "v1"
    write(source, {"word": "two"})
    project.doit("build")
    assert project.made("out") == "v1-dirty"
    git(source, "commit", "--all", "--message", "two")
    git(source, "tag", "v2")
    project.doit("build")
    assert project.made("out") == "v2"


def test_a_clone_has_the_history_and_the_tags_before_its_commit(project, tmp_path):
    upstream = tmp_path / "upstream"
    commit(upstream, {"Makefile": DESCRIBE}, "v1")
    commit(upstream, {"word": "two"})
    project.recipe("hello", git=f"file://{upstream}", outputs=["out"])
    project.doit("build")
    assert project.made("out") == git(upstream, "describe", "--tags")
    assert project.made("out").startswith("v1-1-g")


def test_a_link_that_leaves_the_source_does_not_make_the_copy_dirty(project):
    source = project.root / "src"
    project.write({"data": "one", "src/Makefile": DESCRIBE})
    (source / "link").symlink_to("../data")
    commit(source, {}, "v1")
    project.recipe("hello", path="src", outputs=["out"])
    project.doit("build")
    assert (project.made("out"), project.made("link")) == ("v1", "one")


def test_clean_keeps_a_commit_on_another_branch_of_a_submodule(project, tmp_path):
    commit(tmp_path / "library", {"word": "one"})
    add_submodule(project.with_git().upstream, tmp_path / "library", "library")
    project.recipe("hello", rev="main")
    project.doit("clone")
    library = project.root / ".work/hello/src/library"
    pinned = git(library, "rev-parse", "HEAD")
    git(library, "switch", "--create", "mine")
    mine = commit(library, {"word": "a week of work"})
    git(library, "checkout", pinned)
    assert "your commits" in project.doit("clean").stdout
    assert git(library, "rev-parse", "mine") == mine


def during_a_build(project, command, act):
    """`act` is called after the command has run, while make still waits."""
    waiting, go = project.root.with_name("waiting"), project.root.with_name("go")
    wait = f"touch {waiting}; until test -e {go}; do sleep 0.02; done"
    commit(project.root / "src", {"Makefile": f"out:\n\t{command} > out\n\t{wait}\n", "NOTES.md": "one"}, "v1")
    project.recipe("hello", path="src", outputs=["out"])
    build = project.start("build")
    wait_for(waiting.exists)
    act()
    go.touch()
    project.finish(build)


@pytest.mark.parametrize("command", ["cat NOTES.md", "git describe"])
def test_a_commit_during_a_build_is_built_next_time(project, command):
    during_a_build(project, command, lambda: commit(project.root / "src", {"NOTES.md": "v2"}, "v2"))
    project.doit("build")
    assert project.made("out") == "v2"


def test_an_edit_of_the_copy_during_a_build_is_kept(project):
    during_a_build(project, "true", lambda: project.write({".work/hello/build/NOTES.md": "mine"}))
    project.doit("clean")
    assert [path.read_text() for path in project.root.glob(".work/hello/edited-*/*")] == ["mine"]


def test_the_variables_of_a_git_hook_do_not_lead_the_build_to_the_users_index(project):
    source = project.root / "src"
    commit(source, {"Makefile": "out:\n\ttouch out; git add out\n"})
    project.recipe("hello", path="src", outputs=["out"])
    before = read_tree(source)
    project.doit("build", env={"GIT_DIR": str(source / ".git"), "GIT_INDEX_FILE": str(source / ".git/index")})
    assert read_tree(source) == before


def test_the_copy_has_the_reflog_and_a_dist_folder_of_sources_and_keeps_a_folder_private(project):
    commit(project.root, {"Makefile": "out: .git/logs/HEAD\n\tcat dist/*.in > out\n", "dist/a.in": "one"})
    (project.root / "dist").chmod(0o700)
    project.recipe("hello", path=".", system="make", outputs=["out"])
    project.doit("build")
    assert project.made("out") == "one"
    assert (project.root / ".work/hello/build/dist").stat().st_mode & 0o077 == 0


def test_a_folder_that_is_not_copied_is_named_when_the_build_misses_it(project):
    write(project.root / "src", {"Makefile": "out:\n\tcp env/word out\n", "env/pyvenv.cfg": "", "env/word": "one"})
    project.recipe("hello", path="src", outputs=["out"])
    assert "hand {source}/env to the build" in project.doit("build", code=2).stderr


def test_git_describes_a_patched_cmake_source_and_not_the_project_around_it(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\n"
    lists += (
        "execute_process(COMMAND git -C ${CMAKE_SOURCE_DIR} describe --dirty OUTPUT_FILE ${CMAKE_BINARY_DIR}/out)\n"
    )
    commit(project.root, {"fix.patch": patch_to("patched")}, "the-project")
    project.recipe("hello", path="src", patches=["fix.patch"], outputs=["out"])
    for tag in ("v1", "v2"):
        commit(project.root / "src", HELLO | {"CMakeLists.txt": lists}, tag)
        project.doit("build")
        assert project.made("out") == f"{tag}-dirty"
    project.doit("clean")
    assert not (project.root / ".work").exists()


def test_a_patched_source_has_the_folders_of_its_origin(project):
    project.with_make(Makefile="out:\n\tls folders > out\n").write({"fix.patch": patch_to("patched")})
    project.recipe("hello", patches=["fix.patch"], outputs=["out"])
    for name in ("one", "two"):
        folder = project.root / "src/folders" / name
        folder.mkdir(parents=True)
        project.doit("build")
        assert project.made("out") == name
        folder.rmdir()


def test_an_edit_of_an_installed_file_is_kept(project):
    project.write({"words/word.h": "one", "src/.keep": ""})
    project.recipe("words", path="words", commands=[["install", "-D", "word.h", "{prefix}/word.h"]])
    project.recipe("hello", path="src", needs=["words"], commands=[["true"]])
    project.doit("build")
    project.write({".work/words/install/word.h": "mine"})
    assert "(word.h) were moved" in project.doit("build").stdout
    assert [path.read_text() for path in project.root.glob(".work/words/edited-*/*")] == ["mine"]


def test_results_in_a_nested_cmake_folder_and_beside_the_copy_are_kept(project):
    commit(project.root, {"src/Makefile": "all:\n\tmkdir -p out/CMakeFiles; touch out/CMakeCache.txt\n"})
    project.recipe("hello", path="src")
    project.doit("build")
    project.write({".work/hello/build/out/results": "inside", ".work/hello/build/../results": "beside"})
    project.doit("clean")
    assert {path.read_text() for path in project.root.glob(".work/hello/edited-*/**/results")} == {"inside", "beside"}


def test_a_private_file_stays_private_in_a_patched_source(project):
    project.with_make(token="secret").write({"fix.patch": patch_to("patched")})
    project.recipe("hello", patches=["fix.patch"])
    (project.root / "src/token").chmod(0o600)
    project.doit("patch")
    assert (project.root / ".work/hello/src/token").stat().st_mode & 0o777 == 0o600


def test_an_edit_of_a_dependency_that_cmake_downloads_into_the_source_is_kept(project, tmp_path):
    commit(tmp_path / "library", {"word": "one"})
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\ninclude(FetchContent)\n"
    lists += f"FetchContent_Declare(words GIT_REPOSITORY {tmp_path}/library GIT_TAG main"
    lists += (
        " SOURCE_DIR ${CMAKE_SOURCE_DIR}/words)\nFetchContent_MakeAvailable(words)\nconfigure_file(words/word out)\n"
    )
    write(project.root / "src", {"CMakeLists.txt": lists})
    project.recipe("hello", path="src")
    project.doit("build")
    project.write({"src/words/word": "mine"})
    assert "has replaced your src/words/word" in project.doit("build").stdout
    assert [path.read_text() for path in project.root.glob(".work/hello/edited-*/words/word")] == ["mine"]


def test_a_project_that_takes_a_submodule_off_the_users_commit_is_stopped(project, tmp_path):
    commit(tmp_path / "library", {"word": "one"})
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\n"
    lists += "execute_process(COMMAND git -C ${CMAKE_SOURCE_DIR} submodule update)\nconfigure_file(library/word out)\n"
    source = project.root / "src"
    commit(source, {"CMakeLists.txt": lists})
    add_submodule(source, tmp_path / "library", "library")
    project.recipe("hello", path="src")
    mine = commit(source / "library", {"word": "mine"})
    assert f"off your commit {mine[:12]}" in project.doit("build", code=2).stderr
    git(source / "library", "checkout", "main")
    assert f"off your commit {mine[:12]}" in project.doit("build", code=2).stderr
    git(source / "library", "checkout", mine)
    git(source, "add", "library")
    project.doit("build")
    assert project.made("out").startswith("mine")


def test_an_edit_of_a_generated_file_that_is_checked_in_is_kept(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\n"
    lists += "add_custom_target(generate ALL echo generated > ${CMAKE_SOURCE_DIR}/table)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "table": "checked in"})
    project.recipe("hello", path="src")
    project.doit("build")
    project.write({"src/table": "mine"})
    project.doit("build")
    assert {path.read_text() for path in project.root.glob(".work/hello/edited-*/table")} == {"checked in", "mine"}


def test_a_recursive_glob_of_the_project_does_not_reach_our_own_files(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello C)\n"
    lists += "file(GLOB_RECURSE found RELATIVE ${CMAKE_SOURCE_DIR} *.c)\nfile(WRITE ${CMAKE_BINARY_DIR}/out ${found})\n"
    project.write({"CMakeLists.txt": lists, "main.c": ""})
    project.recipe("hello", path=".", system="cmake")
    project.doit("build")
    assert (project.made("out"), project.doit("build").steps) == ("main.c", set())


def test_a_file_that_keeps_growing_does_not_stop_a_build_that_never_reads_it(project):
    log = project.root / "src/train.log"
    write(project.root / "src", {"train.log": "", "Makefile": f"out:\n\techo step >> {log}\n\ttouch out\n"})
    project.recipe("hello", path="src", outputs=["out"])
    assert "starts again" not in project.doit("build").text


@pytest.mark.parametrize("name", ["word", "ignored"])
def test_clean_keeps_an_edit_in_a_submodule_that_git_is_told_to_overlook(project, tmp_path, name):
    commit(tmp_path / "library", {"word": "one", ".gitignore": "ignored\n"})
    commit(tmp_path / "upstream", {"Makefile": "out:\n\tcp library/word out\n"})
    add_submodule(tmp_path / "upstream", tmp_path / "library", "library")
    git(tmp_path / "upstream", "config", "--file", ".gitmodules", "submodule.library.ignore", "dirty")
    commit(tmp_path / "upstream", {})
    project.recipe("hello", git=tmp_path / "upstream")
    project.doit("build")
    project.write({f".work/hello/src/library/{name}": "mine"})
    assert f"it holds your edits (library/{name})" in project.doit("clean").stdout
    assert (project.root / ".work/hello/src/library" / name).read_text() == "mine"


def test_an_edit_of_generated_ptx_is_kept(project):
    ptx = "//\n// Generated by NVIDIA NVVM Compiler\n"
    project.with_make(Makefile="hello:\n\tcp model hello\n", model=ptx).doit("build")
    project.write({".work/hello/build/hello": f"{ptx}// mine\n"})
    assert "(hello) were moved to" in project.doit("build").stdout


def test_a_build_that_needs_the_terminal_is_told_how_to_get_it(project):
    project.with_make(Makefile="hello:\n\ttput bold\n")
    assert 'env = { TERM = "$TERM" }' in project.doit("build", code=2, env={"TERM": "xterm"}).stderr


def test_a_commit_in_the_patched_copy_of_a_detached_source_is_kept(project):
    project.with_path().write({"word.patch": patch_to("patched")})
    git(project.root / "src", "checkout", "--detach", commit(project.root / "src", {}))
    project.recipe("hello", patches=["word.patch"])
    project.doit("patch")
    git(project.root / ".work/hello/src", "commit", "--all", "--message", "mine")
    mine = git(project.root / ".work/hello/src", "rev-parse", "HEAD")
    project.write({"src/README.md": "Changed.\n"})
    project.doit("patch")
    assert git(project.root / ".work/hello/src", "rev-parse", "HEAD") == mine


@pytest.mark.parametrize("patches", [[], ["fix.patch"]])
def test_the_projects_dist_folder_is_part_of_the_source_once_it_holds_more_than_archives(project, patches):
    project.write(HELLO | {"Makefile": "out:\n\techo dist/* > out\n", "fix.patch": patch_to("patched")})
    project.recipe("hello", path=".", system="make", patches=patches, outputs=["out"])
    project.write({"dist/hello-1.0-py3-none-any.whl": ""})
    project.doit("build")
    assert project.made("out") == "dist/*"
    assert project.doit("build").steps == set()
    project.write({"dist/hello.in": "one"})
    project.doit("build")
    assert "dist/hello.in" in project.made("out")
