"""From an edit to a patch, and a patch from one revision to the next."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from projects import commit, git, write

pytestmark = pytest.mark.slow


def numbers(**words):
    """The lines 1 to 30, of which `n10="ten"` replaces one."""
    return "".join(f"{words.get(f'n{number}', number)}\n" for number in range(1, 31))


FILES = {"n.txt": numbers(), "gone.txt": "gone\n", "tool": "run\n", "dos.txt": "a\r\nb\r\n", ".gitignore": "*.log\n"}


def contents(root):
    paths = (path for path in root.rglob("*") if ".git" not in path.parts and (path.is_symlink() or path.is_file()))
    return {
        str(path.relative_to(root)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in paths
    }


class App:
    def __init__(self, project, kind="git"):
        self.project, self.src, self.upstream = (
            project,
            project.root / ".work/app/src",
            project.root.parent / "upstream",
        )
        self.kind, self.patches = kind, []
        if kind == "path":  # only a patched folder is copied
            project.write({"0.patch": "--- /dev/null\n+++ b/zero\n@@ -0,0 +1 @@\n+0\n"})
            self.patches.append("0.patch")
        project.recipe("app", commands=[["true"]], patches=self.patches)
        self.release("v1", FILES)
        project.doit("patch")

    def release(self, tag, files):
        commit(self.upstream, files, tag)
        if self.kind == "url":
            archive = Path(self.project.root.parent / f"{tag}.tar")
            git(self.upstream, "archive", "--prefix=app/", "-o", archive, tag)
            self.project.recipe("app", url=archive, sha256=hashlib.sha256(archive.read_bytes()).hexdigest())
        else:
            self.project.recipe("app", **{self.kind: self.upstream}, rev=tag if self.kind == "git" else None)

    def diff_to(self, name, code=0):
        with open(self.project.root / name, "wb") as file:
            process = self.project.start("diff:app", stdout=file)
            errors = process.communicate()[1]
        assert process.returncode == code, errors
        return errors

    def add_patch(self, name, files=None):
        write(self.src, files or {})
        self.diff_to(name)
        self.patches.append(name)
        self.project.recipe("app", patches=self.patches)
        return self.project.doit("patch")

    def from_nothing(self):
        shutil.rmtree(self.project.root / ".work")
        self.project.doit("patch")
        return contents(self.src)

    def follow_advice(self, error):
        (command,) = (line.strip() for line in error.splitlines() if line.strip().startswith("doit diff:"))
        command = command.replace("doit", " ".join(self.project.command), 1)
        subprocess.run(command, shell=True, cwd=self.project.root, env=os.environ | self.project.env, check=True)


@pytest.mark.parametrize("kind", ["git", "url", "path"])
def test_every_kind_of_edit_becomes_the_next_patch(project, kind):
    app = App(project, kind)
    assert project.doit("diff:app").stdout == ""
    app.add_patch("1.patch", {"n.txt": numbers(n2="two"), "made.txt": "made\n"})
    new = {"new dir/é.bin": bytes(range(256)), "latin": b"caf\xe9 https://me:secret@host/\n", "empty": ""}
    write(app.src, new | {"n.txt": numbers(n2="two", n3="three"), "dos.txt": "a\r\nc\r\nb\r\n"})
    for name in ("gone.txt", "made.txt"):
        (app.src / name).unlink()
    (app.src / "tool").chmod(0o755)
    (app.src / "link").symlink_to("tool")
    edited = contents(app.src)
    write(app.src, {"notes.log": "ignored"})
    assert "left out notes.log" in project.doit("diff").stderr
    (app.src / "notes.log").unlink()
    app.add_patch("2.patch")
    assert not list(app.src.parent.glob("edited-*"))
    assert project.doit("diff:app").stdout == ""
    assert app.from_nothing() == edited


@pytest.mark.parametrize("kind", ["git", "path"])
def test_git_diff_gives_just_the_new_edit(project, kind):
    app = App(project, kind)
    app.add_patch("1.patch", {"n.txt": numbers(n2="two"), "made.txt": "made\n"})
    if kind == "path":
        write(app.upstream, {"tool": "not committed\n"})
        project.doit("patch")
        assert git(app.upstream, "status", "--porcelain") == "M tool"
    assert git(app.src, "diff") == ""
    write(app.src, {"n.txt": numbers(n2="two", n25="new"), "made.txt": "more\n"})
    project.doit("build")
    assert git(app.src, "diff", "--numstat").splitlines() == ["1\t1\tmade.txt", "1\t1\tn.txt"]


def test_git_diff_shows_an_edit_that_has_the_size_and_the_time_of_the_users_own_file(project):
    app = App(project, "path")
    app.add_patch("1.patch", {"n.txt": numbers(n2="two")})
    write(app.upstream, {"tool": "mine\n"})
    project.doit("patch")
    write(app.src, {"tool": "edit\n"})
    for folder in (app.upstream, app.src):
        os.utime(folder / "tool", (10**9, 10**9))
    project.doit("patch")
    assert git(app.src, "diff", "--name-only") == "tool"


def test_commits_and_edits_in_a_submodule_are_in_the_patch(project):
    app = App(project)
    commit(project.root.parent / "inner", {"inner.txt": numbers()})
    git(app.upstream, "submodule", "add", "../inner", "inner")
    app.release("v2", {})
    project.doit("patch")
    commit(app.src, {"tool": "committed\n"})
    app.add_patch("1.patch", {"inner/inner.txt": numbers(n1="one")})
    assert git(app.src / "inner", "diff") == ""
    edited = contents(app.src)
    assert app.from_nothing() == edited


def test_the_last_patch_is_made_anew_by_writing_to_it(project):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n2="two"), "made.txt": "made\n"})
    write(app.src, {"tool": "better\n"})
    edited = contents(app.src)
    app.diff_to("1.patch")
    assert app.from_nothing() == edited


@pytest.mark.parametrize("kind", ["git", "url", "path"])
def test_amending_keeps_what_was_changed_in_the_patch_by_hand(project, kind):
    app, patch = App(project, kind), project.root / "2.patch"
    app.add_patch("1.patch", {"n.txt": numbers(n1="one")})
    app.add_patch("2.patch", {"n.txt": numbers(n1="one", n2="two"), "made.txt": "made\n"})
    patch.write_text("Why this is needed.\n\n" + patch.read_text().replace("+made", "+by hand"))
    for word in ("better", "best"):
        write(app.src, {"n.txt": numbers(n1="one", n2=word)})
        assert project.doit("diff:app", "amend=true").stdout == ""
    write(app.src, {"n.txt": numbers(n1="one", n2="not saved")})
    project.doit("patch")
    assert "not saved" in (app.src / "n.txt").read_text()
    assert patch.read_text().startswith("Why this is needed.")
    app.from_nothing()
    assert (app.src / "made.txt").read_text() == "by hand\n"
    assert (app.src / "n.txt").read_text() == numbers(n1="one", n2="best")


def test_an_amendment_that_is_taken_out_of_the_patch_again_is_not_built(project):
    app, patch = App(project), project.root / "1.patch"
    app.add_patch("1.patch", {"n.txt": numbers(n2="two")})
    before = patch.read_text()
    write(app.src, {"tool": "better\n"})
    project.doit("diff:app", "amend=true")
    patch.write_text(before)
    project.doit("patch")
    assert (app.src / "tool").read_text() == FILES["tool"]


@pytest.mark.parametrize("change", [(r"\+two", "+by hand"), (r"(?s)diff --git a/n.txt.*", "")])
def test_amending_stops_where_a_file_was_changed_in_the_patch_and_in_the_source(project, change):
    app, patch = App(project), project.root / "1.patch"
    assert "no patch of yours" in project.doit("diff:app", "amend=true", code=3).stderr
    app.add_patch("1.patch", {"n.txt": numbers(n2="two"), "made.txt": "made\n"})
    by_hand = re.sub(*change, patch.read_text())
    patch.write_text(by_hand)
    write(app.src, {"n.txt": numbers(n2="two", n20="twenty")})
    assert "the patches of n.txt have changed" in project.doit("diff:app", "amend=true", code=2).stderr
    assert patch.read_text() == by_hand


def test_a_patch_that_was_pulled_since_the_last_build_is_not_made_anew_without_its_new_hunks(project):
    app, patch = App(project), project.root / "1.patch"
    app.add_patch("1.patch", {"n.txt": numbers(n2="two")})
    git(project.root, "init")
    for word in ("better", "best"):  # one's own versions may reach git with no build in between
        write(app.src, {"tool": f"{word}\n"})
        app.diff_to("1.patch")
        git(project.root, "add", "1.patch")
    patch.write_text(patch.read_text() + "--- /dev/null\n+++ b/pulled.txt\n@@ -0,0 +1 @@\n+pulled\n")
    git(project.root, "add", "1.patch")
    patch.write_text("")
    assert "git restore 1.patch" in project.doit("diff:app", code=2).stderr
    git(project.root, "restore", "1.patch")
    project.doit("patch")
    write(app.src, {"mine.txt": "mine\n"})
    app.diff_to("1.patch")
    assert "+pulled" in patch.read_text() and "+mine" in patch.read_text()


def test_diff_runs_no_step_and_says_when_there_is_nothing_to_compare(project):
    app = App(project)
    write(app.src, {"tool": "mine\n"})
    app.release("v2", {"tool": "theirs\n"})
    assert "-run\n+mine\n" in project.doit("diff:app").stdout
    project.with_path().recipe("other", git=app.upstream)
    assert "src itself is built" in project.doit("diff:hello", code=3).stderr
    assert "doit patch:other" in project.doit("diff:other", code=2).stderr
    assert "`doit diff:app` or `doit diff:other`" in project.doit("diff", code=3).stderr


def test_a_patch_never_takes_back_a_change_of_a_path_source(project):
    app = App(project, "path")
    write(app.src, {"n.txt": numbers(n2="two")})
    write(app.upstream, {"n.txt": numbers(n20="twenty")})
    assert "has changed since it was copied" in project.doit("diff:app", code=2).stderr


@pytest.mark.parametrize("is_renamed", [False, True])
def test_patches_are_merged_with_a_new_revision_in_any_checkout(project, is_renamed):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n10="ten")})
    app.add_patch("2.patch", {"n.txt": numbers(n10="ten", n11="eleven")})
    plain = [line for line in (project.root / "1.patch").read_text().splitlines(True) if line[0] not in "di"]
    project.write({"1.patch": "".join(plain)})  # as `diff -u` writes it, with no id of the file
    name = "renamed.txt" if is_renamed else "n.txt"
    (app.upstream / "n.txt").unlink()
    app.release("v2", {name: numbers(n13="thirteen")})
    assert "merged three ways" in project.doit("patch").stdout
    assert (app.src / name).read_text() == numbers(n10="ten", n11="eleven", n13="thirteen")
    merged = contents(app.src)
    assert app.from_nothing() == merged


def test_a_patch_that_upstream_has_taken_is_named(project):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n10="ten"), "made.txt": "made\n"})
    app.release("v2", {"n.txt": numbers(n10="ten"), "made.txt": "made\n"})
    assert "already has what the patch 1.patch does" in project.doit("patch").stdout
    assert git(app.src, "status", "--porcelain") == ""


@pytest.mark.parametrize("kind", ["git", "url", "path"])
def test_a_conflict_is_finished_in_the_source_as_the_error_says(project, kind):
    app = App(project, kind)
    app.add_patch("1.patch", {"tool": "first\n"})
    app.add_patch("2.patch", {"n.txt": numbers(n10="ten", n25="kept"), "made.txt": "made\n"})
    app.add_patch("3.patch", {"n.txt": numbers(n1="third", n10="ten", n25="kept")})
    original = "Why this is needed.\n\n" + (project.root / "2.patch").read_text()
    project.write({"2.patch": original})
    app.release("v2", {"n.txt": numbers(n10="TEN")})
    error = project.doit("build", code=2).stderr
    assert ".work/app/src/n.txt" in error
    assert "kept" in (app.src / "n.txt").read_text()

    assert "n.txt" in app.diff_to("2.patch", code=2)
    assert (project.root / "2.patch").read_text() == original
    write(app.src, {"n.txt": numbers(n10="TEN and ten", n25="kept")})
    (app.src / "n.txt.rej").unlink(missing_ok=kind != "url")
    project.doit("clean")
    error = project.doit("build", code=2).stderr
    assert "you have settled the conflicts" in error
    project.write({"2.patch": original.replace("+made", "+by hand")})
    assert "has changed since it was merged" in project.doit("diff:app", "amend=true", code=2).stderr
    project.write({"2.patch": original})
    app.follow_advice(error)
    assert project.doit("diff:app", code=None).stdout == ""  # the third patch is still to come, and is no edit
    project.doit("build")
    assert (app.src / "n.txt").read_text() == numbers(n1="third", n10="TEN and ten", n25="kept")
    assert (project.root / "2.patch").read_text().startswith("Why this is needed.\n\ndiff")
    assert not list(app.src.parent.glob("edited-*"))
    finished = contents(app.src)
    assert {"made.txt", "tool"} < finished.keys()
    assert app.from_nothing() == finished


def test_a_file_that_upstream_removed_and_a_binary_that_it_changed_are_conflicts(project):
    app = App(project)
    app.release("v2", {"blob": b"\0one"})
    project.doit("patch")
    app.add_patch("1.patch", {"gone.txt": "still needed\n", "blob": b"\0mine", "tool": "fine\n"})
    (app.upstream / "gone.txt").unlink()
    app.release("v3", {"blob": b"\0theirs"})
    error = project.doit("patch", code=2).stderr
    assert "still needed" in (app.src / "gone.txt").read_text()
    for name in ("gone.txt", "blob.rej"):
        assert name in error
        (app.src / name).unlink()
    app.follow_advice(project.doit("patch", code=2).stderr)
    assert app.from_nothing() == contents(app.upstream) | {"tool": (b"fine\n", False)}


def test_a_build_for_a_wheel_follows_the_patches_and_the_edits(project):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n2="two"), "made.txt": "made\n"})
    write(app.src, {"tool": "edited\n"})
    project.doit("patch:app@portable")
    assert contents(project.root / ".work/app@portable/src") == contents(app.src)
    assert project.doit("patch:app@portable").steps == set()
    project.recipe("app", patches=[])
    project.doit("patch:app@portable")
    assert git(project.root / ".work/app@portable/src", "status", "--porcelain") == "M tool"


@pytest.mark.slow
def test_writing_to_a_patch_after_a_clean_loses_none_of_it(project):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n2="two")})
    patch = project.root / "1.patch"
    patch.write_text("Why this is needed.\n\n" + patch.read_text())
    project.doit("patch")
    write(app.src, {"tool": "edited\n"})
    project.doit("clean")
    patch.write_text("")
    whole = project.doit("diff").stdout
    patch.write_text(whole)
    assert whole.startswith("Why this is needed.") and "+two" in whole and "+edited" in whole

    project.doit("patch")
    project.doit("clean")
    patch.write_text("")
    assert "1.patch was restored" in project.doit("diff", code=2).text
    assert patch.read_text() == whole


@pytest.mark.slow
def test_a_diff_that_names_no_recipe_of_several_puts_the_emptied_patch_back(project):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n2="two")})
    project.recipe("second", git=app.upstream, commands=[["true"]])
    project.doit("patch")
    patch = project.root / "1.patch"
    whole = patch.read_text()
    patch.write_text("")
    assert "a patch is for one recipe" in project.doit("diff", code=3).text
    assert patch.read_text() == whole


@pytest.mark.parametrize("kind", ["git", "url", "path"])
def test_a_patched_file_that_is_edited_back_to_upstreams_text_is_an_edit(project, kind):
    app = App(project, kind)
    app.add_patch("1.patch", {"n.txt": numbers(n10="ten"), "gone.txt": "changed\n"})
    write(app.src, {"n.txt": numbers()})
    assert "n.txt is built with your edit" in project.doit("patch").text
    project.doit("clean")
    project.doit("patch")
    assert (app.src / "n.txt").read_text() == numbers()
    project.doit("diff:app", "amend=true")
    assert "n.txt" not in (project.root / "1.patch").read_text()


@pytest.mark.parametrize("command", [("reset", "--hard"), ("stash",), ("checkout", "HEAD", "--", "n.txt")])
def test_patches_that_git_has_taken_out_altogether_are_applied_again(project, command):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n10="ten"), **({} if "checkout" in command else {"new.txt": "new\n"})})
    patched = contents(app.src)
    git(app.src, *command)
    assert "git had taken the patches out of n.txt" in project.doit("patch").text
    assert contents(app.src) == patched


def test_git_mv_of_a_file_that_a_patch_added_is_kept(project):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n10="ten"), "new.txt": "new\n"})
    git(app.src, "mv", "new.txt", "moved.txt")
    edited = contents(app.src)
    for command in ("patch", "clean", "patch"):
        project.doit(command)
        assert contents(app.src) == edited
    project.doit("diff:app", "amend=true")
    app.from_nothing()
    assert contents(app.src) == edited


@pytest.mark.parametrize("kind", ["git", "url", "path"])
def test_chmod_of_a_patched_file_is_kept_until_a_patch_changes_the_mode(project, kind):
    app = App(project, kind)
    app.add_patch("1.patch", {"run.sh": "true\n"})
    (app.src / "run.sh").chmod(0o755)
    for command in ("patch", "clean", "patch"):
        project.doit(command)
        assert os.access(app.src / "run.sh", os.X_OK)
    app.add_patch("2.patch")
    project.recipe("app", patches=app.patches[:-1])
    project.doit("patch")
    assert not os.access(app.src / "run.sh", os.X_OK)


@pytest.mark.parametrize("edit", ["the first patch's text", "a link", "git rm"])
def test_no_edit_of_a_patched_file_is_undone_by_a_build_or_a_clean(project, edit):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n10="ten"), "new.txt": "new\n"})
    app.add_patch("2.patch", {"n.txt": numbers(n10="ten", n20="twenty")})
    if edit == "git rm":
        git(app.src, "rm", "--force", "new.txt")
    elif edit == "a link":
        (app.src / "n.txt").unlink()
        (app.src / "n.txt").symlink_to("gone.txt")
    else:
        write(app.src, {"n.txt": numbers(n10="ten")})
    edited = contents(app.src)
    for command in ("patch", "clean", "patch"):
        project.doit(command)
        assert contents(app.src) == edited


def test_a_patch_that_names_its_files_from_the_top_of_the_repository_gets_advice(project):
    commit(project.root, {"app/file": "1\n"})
    project.write({"1.patch": "--- /dev/null\n+++ b/app/new\n@@ -0,0 +1 @@\n+0\n"})
    project.recipe("app", path="app", commands=[["true"]], patches=["1.patch"])
    assert "git diff --relative" in project.doit("patch").text
    project.write({"1.patch": "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+0\n"})
    assert "warning" not in project.doit("patch").text


def test_clean_keeps_a_version_that_only_gits_index_has(project):
    app = App(project)
    app.add_patch("1.patch", {"n.txt": numbers(n10="ten")})
    write(app.src, {"n.txt": numbers(n10="staged")})
    git(app.src, "add", "n.txt")
    write(app.src, {"n.txt": numbers(n10="ten")})
    assert "the staged version of n.txt" in project.doit("clean").text
    project.doit("patch")
    assert "staged" in git(app.src, "show", ":n.txt")


@pytest.mark.parametrize("name", ["gone.txt", "zero"])
def test_git_rm_lasts_in_the_copy_of_a_path(project, name):
    commit(project.root / "app", FILES | {"dropped": "1\n"})
    git(project.root / "app", "rm", "dropped")
    project.write({"0.patch": "--- /dev/null\n+++ b/zero\n@@ -0,0 +1 @@\n+0\n"})
    project.write({"1.patch": "--- /dev/null\n+++ b/one\n@@ -0,0 +1 @@\n+1\n"})
    project.recipe("app", path="app", commands=[["true"]], patches=["0.patch", "1.patch"])
    src = project.root / ".work/app/src"
    project.doit("build")
    project.doit("clean")
    assert not src.exists()
    project.doit("build")
    git(src, "rm", "--force", name)
    for number, command in enumerate(["build", "build", "clean", "build"]):
        project.write({"app/n.txt": f"{number}\n"})
        project.doit(command)
        assert (src / "n.txt").exists() and not (src / name).exists()
    assert f"a/{name}" in project.doit("diff").stdout


@pytest.mark.parametrize(("kind", "advice"), [("git", "use `git rm`"), ("url", "make a patch with `doit diff:app`")])
def test_a_missing_file_is_put_back_with_advice(project, kind, advice):
    app = App(project, kind)
    app.add_patch("1.patch", {"n.txt": numbers(n10="ten")})
    for name in ("n.txt", "gone.txt"):
        (app.src / name).unlink()
        assert f"put back the missing {name}; to delete a file, {advice}" in project.doit("patch").text


def test_a_version_that_only_the_index_of_a_paths_copy_has_is_saved(project):
    app = App(project, "path")
    write(app.upstream, {"tool": "uncommitted\n"})
    assert "staged" not in project.doit("patch").text
    write(app.src, {"gone.txt": "staged\n"})
    git(app.src, "add", "gone.txt")
    write(app.src, {"gone.txt": FILES["gone.txt"]})
    assert "the staged version of gone.txt" in project.doit("clean").text
    write(app.upstream, {"tool": "again\n"})
    project.doit("patch")
    assert [path.read_text() for path in project.root.glob(".work/app/edited-*/*")] == ["staged\n"]


def test_what_is_staged_in_the_repository_around_a_path_is_no_edit_of_its_copy(project):
    commit(project.root, {"app/file": "1\n"})
    project.write({"app/file": "2\n", "1.patch": "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+0\n"})
    git(project.root, "add", "app")
    project.recipe("app", path="app", commands=[["true"]], patches=["1.patch"])
    for text in "34":
        project.write({"app/file": text})
        assert "staged" not in project.doit("patch").text
    project.doit("clean")
    assert not (project.root / ".work/app").exists()


def test_gits_own_line_ends_in_the_index_are_no_staged_edit(project):
    app = App(project, "path")
    app.release("v2", {".gitattributes": "* text=auto\n"})
    write(app.upstream, {"dos.txt": "uncommitted\r\n"})
    for text in ("uncommitted\r\n", "mine\r\n", "uncommitted\r\n"):
        project.doit("patch")
        write(app.src, {"dos.txt": text})
    project.doit("clean")
    assert not (project.root / ".work/app").exists()
