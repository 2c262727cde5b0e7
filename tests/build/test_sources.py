"""Cloning and patching."""

import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from projects import HELLO, commit, git, patch_to


def tree(project, name="word.h"):
    return project.root / ".work/hello/src" / name


def test_a_tag_is_cloned_with_its_history_and_describes_itself(project):
    commit(project.with_git().upstream, {"word.h": "two"}, "v2")
    project.recipe("hello", rev="v2")
    project.doit("clone")
    assert git(tree(project, ""), "describe", "--tags") == "v2"
    assert git(tree(project, ""), "rev-list", "--count", "HEAD") == "2"


def test_a_branch_is_resolved_once_and_moved_on_request(project):
    project.with_git().recipe("hello", rev="main")
    project.doit("patch")
    commit(project.upstream, {"word.h": "newer"})
    assert project.doit("patch").steps == set()
    shutil.rmtree(tree(project, ".git"))
    project.doit("patch")
    assert tree(project).read_text() == HELLO["word.h"]
    project.doit("patch", "update=true")
    assert tree(project).read_text() == "newer"
    assert project.doit("patch", "update=true").steps == {"clone:hello"}


@pytest.mark.parametrize("digits", [8, 40])
@pytest.mark.parametrize("bundled", [False, True])
def test_an_older_commit_is_found_in_a_clone_or_a_bundle(project, digits, bundled):
    wanted = commit(project.with_git().upstream, {"word.h": "wanted"})
    commit(project.upstream, {"word.h": "later"})
    git(project.upstream, "bundle", "create", project.root / "x.bundle", "--all")
    project.recipe("hello", rev=wanted[:digits], git="x.bundle" if bundled else project.upstream)
    project.doit("clone", "offline=true")
    assert tree(project).read_text() == "wanted"


def test_submodules_come_too_and_can_be_patched(project):
    commit(project.root.parent / "inner", {"other.cpp": HELLO["other.cpp"]})
    git(project.with_git().upstream, "submodule", "add", "../inner", "inner")
    commit(project.upstream, {}, "v2")
    project.recipe("hello", rev="v2", patches=["fix.patch"])
    for word in ("first", "second"):
        project.write({"fix.patch": patch_to(word).replace("/other", "/inner/other")})
        project.doit("patch")
        assert word in tree(project, "inner/other.cpp").read_text()
    project.doit("clean")
    assert not (project.root / ".work").exists()


def test_patches_apply_in_order_inside_another_repository_and_can_be_taken_back(project):
    git(project.with_git().root, "init")
    second = "--- other.cpp\n+++ other.cpp\n@@ -1,0 +2 @@\n+// second\n--- /dev/null\n+++ new.h\n@@ -0,0 +1 @@\n+new\n"
    project.write({"1.patch": patch_to("first"), "2.patch": second})
    project.recipe("hello", patches=["1.patch", "2.patch"])
    project.doit("patch")
    project.doit("--always-execute", "patch")
    assert tree(project, "other.cpp").read_text() == HELLO["other.cpp"].replace("plain", "first") + "// second\n"
    assert tree(project, "new.h").exists()
    project.recipe("hello", patches=[])
    project.doit("patch")
    assert git(tree(project, ""), "status", "--porcelain") == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rev": "v11"}, "has no revision v11"),
        ({"rev": "0123abc"}, "has no revision 0123abc"),
        ({"git": "/nonexistent"}, "cannot reach /nonexistent"),
        ({"commit": "0" * 40}, "not the pinned"),
        ({"patches": ["bad.patch"]}, "the patch bad.patch does not apply"),
        ({"patches": ["absent.patch"]}, "cannot read the patch absent.patch"),
        ({"patches": ["out.patch"]}, "outside the source"),
    ],
)
def test_a_wrong_source_is_a_clear_error_that_goes_with_its_cause(project, keys, message):
    project.with_git().write(
        {
            "bad.patch": patch_to("x").replace("plain", "absent"),
            "out.patch": patch_to("x").replace("/other", "/../other"),
        }
    )
    good = dict.fromkeys(keys) | project.recipes["hello"]
    project.recipe("hello", **keys)
    assert message in project.doit("patch", code=2).stderr
    project.recipe("hello", **good)
    project.doit("patch")
    assert tree(project, "other.cpp").read_text() == HELLO["other.cpp"]


def test_offline_never_clones_from_the_network(project):
    assert "offline=true" in project.doit("clone:nvbandwidth", "offline=true", code=2).stderr


def test_a_password_in_a_url_is_stored_and_shown_nowhere(project):
    git(project.with_git().upstream, "update-server-info")

    class Files(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return f"{project.upstream}/.git{path.partition('?')[0]}"

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"GIT_ALLOW_PROTOCOL": "http", "no_proxy": "127.0.0.1"}
        source = f"source=http://me:hunter2@127.0.0.1:{server.server_port}/"
        text = project.doit("clone:nvbandwidth", source, "rev=v1", env=env).text
        text += project.doit("run_bandwidth", f"{source}absent", "offline=true", env=env, code=2).text
        text += project.doit("clone:nvbandwidth", f"{source}absent", env=env, code=2).text
        text += project.doit("doctor", source).text + project.doit("doctor", source, "format=json").text
        server.shutdown()
    assert "hunter2" not in text
    assert not [path for path in project.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.slow
def test_the_users_edits_in_a_clone_are_built_and_never_lost(project):
    project.with_git().write({"fix.patch": patch_to("patched")})
    project.recipe("hello", patches=["fix.patch"])
    project.doit("build")
    tree(project).write_text('#define WORD "mine"\n')
    assert (project.doit("build").steps, project.says()) == ({"build:hello"}, "mine patched 0")
    assert "holds your edits (word.h)" in project.doit("clean").stdout
    project.doit("build")
    assert project.says() == "mine patched 0"

    tree(project, "other.cpp").write_text("// my fix\n")
    project.write({"fix.patch": patch_to("newer")})
    assert "your edit of other.cpp was moved" in project.doit("patch").stdout
    commit(project.upstream, {}, "v2")
    project.recipe("hello", rev="v2")
    assert "was moved to" in project.doit("patch").stdout
    project.doit("clean")
    kept = "".join(path.read_text() for path in project.root.glob(".work/hello/edited-*/*.[ch]*"))
    assert "mine" in kept
    assert "my fix" in kept


@pytest.mark.parametrize("name", ["word.h", "other.cpp"])
def test_a_file_that_was_deleted_with_git_rm_stays_deleted(project, name):
    project.with_git().write({"fix.patch": patch_to("patched")})
    project.recipe("hello", patches=["fix.patch"])
    project.doit("patch")
    git(tree(project, ""), "rm", "--force", name)
    project.doit("patch")
    assert f"the removal of {name}" in project.doit("clean").stdout
    project.doit("patch")
    assert not tree(project, name).exists()
    assert f"--- a/{name}\n+++ /dev/null" in project.doit("diff:hello").stdout


def test_the_users_commits_in_a_clone_are_kept(project):
    project.with_git().doit("clone")
    commit(tree(project, ""), {"word.h": "mine"}, "my-tag")
    assert "your commits" in project.doit("clean").stdout
    assert tree(project).read_text() == "mine"


def test_a_repository_that_the_user_made_in_an_unpacked_archive_is_kept(project, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "hello", "gztar", project.with_path().root, "src"))
    project.recipe("hello", path=None, url=archive, sha256=hashlib.sha256(archive.read_bytes()).hexdigest())
    project.doit("patch")
    commit(tree(project, ""), {"word.h": "mine"})
    assert "your commits" in project.doit("clean").stdout
    assert tree(project).read_text() == "mine"


def test_what_cmake_wrote_into_the_clone_is_taken_back_before_it_is_configured_again(project):
    lists = """\
cmake_minimum_required(VERSION 3.24)
project(hello NONE)
if(FAST)
    file(WRITE ${CMAKE_SOURCE_DIR}/word.h fast)
    add_custom_target(more ALL touch ${CMAKE_SOURCE_DIR}/made.extra)
endif()
file(GLOB extra RELATIVE ${CMAKE_SOURCE_DIR} *.extra)
file(READ word.h word)
file(WRITE ${CMAKE_BINARY_DIR}/out "${word}${extra}")
"""
    project.with_git(**{"CMakeLists.txt": lists, "word.h": "slow"})
    for is_fast, word in ((True, "fast"), (False, "slow")):
        project.recipe("hello", defines={"FAST": is_fast}, outputs=["out"])
        project.doit("build")
        assert (project.made("out"), project.doit("build").steps) == (word, set())
    project.doit("clean")
    assert not (project.root / ".work").exists()


def test_a_dropped_patch_leaves_no_folder_and_gives_back_a_program(project):
    removes = "--- a/tool\n+++ /dev/null\n@@ -1 +0,0 @@\n-#!/bin/sh\n"
    adds = "--- /dev/null\n+++ b/new/file\n@@ -0,0 +1 @@\n+new\n"
    project.with_git(tool="#!/bin/sh\n").write({"fix.patch": removes + adds})
    for patches in (["fix.patch"], None):
        project.recipe("hello", patches=patches)
        project.doit("patch")
    assert (tree(project, "tool").stat().st_mode & 0o100, tree(project, "new").exists()) == (0o100, False)
