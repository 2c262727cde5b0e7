"""In its copy of the source, a build finds the repository that it would find in the source, and can harm nothing."""

import pytest

from programs import read_tree
from projects import commit, git, write

DESCRIBE = "out:\n\tgit describe --tags --dirty > out\n"


def add_submodule(top, library, name):
    git(top, "submodule", "--quiet", "add", str(library), name)
    commit(top, {})


def test_git_may_do_anything_in_the_copy(project, tmp_path):
    source = project.root / "src"
    commit(tmp_path / "library", {"word": "one"})
    commands = ["git submodule update --init --force", "cp library/word out", "git tag mine", "git gc --prune=now"]
    commands += ["git -C library branch mine", "git config user.name build", "git rm --quiet --force Makefile"]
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
