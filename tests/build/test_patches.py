"""A patch lands where its author meant, however it was made and saved."""

import os
import shutil
import subprocess

import pytest

from projects import commit, git, write

BEFORE = {
    "top.txt": "a\nb\n",
    "src/top.txt": "a\nb\n",
    "src/old.txt": "moved\n",
    "dos.txt": "a\r\nb\r\n",
    "end": "a\nb",
}
AFTER = {"src/top.txt": "a\n-- c\nb\n", "src/new.txt": "new\n", "dos.txt": "a\r\nc\r\nb\r\n", "end": "a\nc"}
SAVED = {
    "as it is": lambda text: text,
    "with LF": lambda text: text.replace(b"\r\n", b"\n"),
    "with CRLF": lambda text: text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
    "with CR added": lambda text: text.replace(b"\n", b"\r\n"),
}


def tree(root):
    paths = (path for path in root.rglob("*") if ".git" not in path.parts and (path.is_symlink() or path.is_file()))
    return {
        str(path.relative_to(root)): os.readlink(path) if path.is_symlink() else path.read_bytes() for path in paths
    }


@pytest.fixture
def theirs(project):
    """The author's tree, with changes staged. The recipes `cloned` and `copied` have the tree before them."""
    before, after = project.root / "before", project.root / "after"
    write(before, BEFORE)
    (before / "link").symlink_to("top.txt")
    (before / "kept").symlink_to("src/top.txt")
    commit(before, {})
    shutil.copytree(before, after, symlinks=True)
    write(after, AFTER)
    (after / "src/old.txt").rename(after / "src/renamed.txt")
    (after / "link").unlink()
    (after / "link").symlink_to("end")
    git(after, "add", "--all")
    project.recipe("cloned", git="before", patches=["fix.patch"])
    project.recipe("copied", path="before", patches=["fix.patch"])
    return after


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "saved"),
    [([], "with LF"), (["--no-prefix"], "with CRLF"), (["--no-prefix", "-U0"], "as it is"), (["-U0"], "with CR added")],
)
def test_a_patch_gives_its_authors_tree_and_taking_it_away_undoes_it(project, theirs, options, saved):
    project.write(
        {"fix.patch": SAVED[saved](subprocess.check_output(["git", "diff", "--cached", *options], cwd=theirs))}
    )
    project.doit("patch")
    assert tree(project.root / ".work/cloned/src") == tree(project.root / ".work/copied/src") == tree(theirs)
    project.recipe("cloned", patches=None)
    project.doit("patch")
    assert tree(project.root / ".work/cloned/src") == tree(project.root / "before")
    project.doit("clean")
    assert not (project.root / ".work").exists()


@pytest.mark.parametrize("names", [("src/top.txt.orig", "src/top.txt"), ("old/src/top.txt", "new/src/top.txt")])
def test_a_patch_from_plain_diff_finds_its_file(project, theirs, names):
    project.write({"fix.patch": "--- {}\t2024-01-01\n+++ {}\t2024-01-02\n@@ -1,0 +2 @@\n+-- c\n".format(*names)})
    project.doit("patch:copied")
    assert tree(project.root / ".work/copied/src") == tree(project.root / "before") | {"src/top.txt": b"a\n-- c\nb\n"}


@pytest.mark.parametrize(
    ("text", "said"),
    [("", "holds no unified diff"), ("--- a/end \n+++ b/end \n@@ -1 +1 @@ \n-a \n+b \n", "ends in a space")],
)
def test_an_empty_or_pasted_patch_is_refused_with_the_cause(project, theirs, text, said):
    project.write({"fix.patch": text})
    assert said in project.doit("patch:copied", code=2).stderr
