"""Gives a copy of the source git repositories of its own, in which git answers as it does in the source.

Such a repository has copies of the references, the index and the settings, and only borrows the objects. So whatever
git does in a build, the user's repository stays as it is.
"""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..._core import fs
from ..._core.credentials import redact
from ..._core.process import capture
from ..._trace.inputs import Input, Kind, Snapshot, States
from ..plan import Build
from . import edits
from .repository import git_environment

# These hold objects or credentials, or tie the repository to other work trees.
_NOT_COPIED = re.compile(
    r"objects|modules|lfs|annex|worktrees|commondir|gitdir|config(\.worktree)?|.*credentials|.*\.lock"
)
# git reads these sections before it follows any include.
_FORMAT_SECTION = re.compile(r"^\s*\[(?:core|extensions)\].*?(?=^\s*\[|\Z)", re.M | re.I | re.S)
_SECRET_SETTING = re.compile(r"^\s*(extraheader|helper|\w*(pass|token)\w*)\s*=", re.M | re.I)
# `git submodule` takes the first work tree, which would lead it back into the source. `git init` fails on two values.
_REPLACED_SETTING = re.compile(r"^\s*(worktree|bare)\s*=.*$", re.M | re.I)
# A copied file has its original's size and time, but another inode.
_SETTINGS = """
[core]
    bare = false
    worktree = ..
    checkStat = minimal
    trustctime = false
    fsmonitor = false
    untrackedCache = false
[gc]
    auto = 0
"""


class _Repository(NamedTuple):
    top: Path
    #: The folder that holds the objects and the references, and then the one that holds HEAD and the index.
    git_dirs: tuple[Path, Path]


def _open_repository(top: Path) -> _Repository | None:
    """In a submodule or a second work tree, .git is a file that names the folder."""
    own = top / ".git"
    if own.is_file():
        own = top / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    if not (own / "HEAD").is_file():
        return None
    common = own / os.fsdecode((own / "commondir").read_bytes()).strip() if (own / "commondir").is_file() else own
    return _Repository(top, (common.resolve(), own.resolve()))


def _list_not_copied(git_dir: Path, folder: str, names: list[str]) -> list[str]:
    def is_copied(path: Path) -> bool:
        return (path.is_file() or path.is_dir()) and not _NOT_COPIED.fullmatch(str(path.relative_to(git_dir)))

    return [name for name in names if not is_copied(Path(folder, name))]


def _copy_settings(original: Path) -> str:
    """Settings that may hold a credential stay where they are, and git includes them from there."""
    settings = os.fsdecode(original.read_bytes()) if original.exists() else ""
    if _SECRET_SETTING.search(settings) or redact(settings) != settings:
        quoted = str(original).replace("\\", "\\\\").replace('"', '\\"')
        settings = "".join(_FORMAT_SECTION.findall(settings)) + f'\n[include]\n    path = "{quoted}"\n'
    return _REPLACED_SETTING.sub("", settings) + _SETTINGS


class PrivateRepositories:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._origin = build.origin if build.recipe.path else build.source
        # A `path` may lie inside a repository. The folder of an archive or a clone lies inside none.
        self._candidates = [self._origin]
        if build.recipe.path:
            self._candidates += self._origin.resolve().parents
        self._outermost = next(filter(None, map(_open_repository, self._candidates)), None)
        self._prefix = ""
        if self._outermost and self._outermost.top != self._origin:
            self._prefix = str(self._origin.resolve().relative_to(self._outermost.top))
        self._originals: dict[str, _Repository] = {}
        self._uncopied_files: list[str] = []

    def place_build_folder(self) -> None:
        """A copy of a folder inside a repository has the same place in tree/, and the build folder is a link to it."""
        build_dir, tree = self._build.build_dir, self._build.tree_dir
        target = f"{tree.name}/{self._prefix}" if self._prefix else None
        if (os.readlink(build_dir) if build_dir.is_symlink() else None) != target:
            fs.remove(build_dir)
            fs.remove(tree)
        if target:
            folder = tree
            for name in self._prefix.split("/"):  # the build may have left files beside the copy
                folder.mkdir(exist_ok=True)
                for path in folder.iterdir():
                    if path.name != name or path.is_symlink():
                        fs.remove(path)
                folder /= name
            folder.mkdir(exist_ok=True)
            if not build_dir.is_symlink():
                build_dir.symlink_to(target)

    def copy_to(self, top: Path, source_folders: Iterable[str]) -> None:
        """`top` is a copy of the source, whose folders may be submodules."""
        self._originals, self._uncopied_files = {}, []
        for folder in source_folders:
            name = os.path.relpath(folder, self._build.source)
            if repository := _open_repository(self._origin / name):
                self._copy(repository, top / name)
        if self._outermost and self._prefix:
            self._copy(self._outermost, self._build.tree_dir if top == self._build.build_dir else top)

    def copy_to_patched_source(self, folders: Sequence[str]) -> States:
        """CMake builds from the patched source itself. Returns the states of all that was copied."""
        source = self._build.source
        for folder in folders:
            if edits.holds_unchanged_copy(source / folder):
                fs.remove(source / folder / ".git")
        if not self._build.recipe.path or (source / ".git").exists():  # it holds the user's own commits
            return {}
        self.copy_to(source, (str(source / folder) for folder in folders))
        inputs = [Input(Kind.EXISTENCE, f"{folder}/.git") for folder in self._candidates]
        inputs += (Input(Kind.CONTENT, path) for path in self._uncopied_files)
        for git_dir, repository in self._originals.items():
            for folder, _, names in os.walk(git_dir):
                for original in (f"{top}{folder.removeprefix(git_dir)}" for top in repository.git_dirs):
                    inputs += (Input(Kind.CONTENT, f"{original}/{name}") for name in names)
                    inputs += [Input(Kind.LISTING, original)] if "/refs" in original else []
        return Snapshot(self._build.project).states(inputs)

    def _copy(self, repository: _Repository, top: Path) -> None:
        git_dir = top / ".git"
        (git_dir / "refs").mkdir(parents=True)
        for folder in dict.fromkeys(repository.git_dirs):
            shutil.copytree(folder, git_dir, ignore=partial(_list_not_copied, folder), dirs_exist_ok=True)
        for reflog in filter(Path.is_file, (git_dir / "logs").rglob("*")):  # `git pull URL` leaves its URL there
            reflog.write_bytes(os.fsencode(redact(os.fsdecode(reflog.read_bytes()))))
        edits.mark_as_copy(top)
        fs.write(git_dir / "objects/info/alternates", os.fsencode(f"{repository.git_dirs[0]}/objects\n"))
        fs.write(git_dir / "config", os.fsencode(_copy_settings(repository.git_dirs[0] / "config")))
        self._originals[os.path.normpath(git_dir)] = repository
        if shutil.which("git"):
            self._hide_what_copying_changed(repository, top)

    def _hide_what_copying_changed(self, repository: _Repository, top: Path) -> None:
        """The copy lacks some tracked files, and has links that lead elsewhere. Those are no changes of the user's."""

        def list_names(folder: Path, *arguments: str) -> set[str]:
            return set(capture(["git", *arguments], cwd=folder, env=git_environment(folder)).text.split("\0")[:-1])

        differing = list_names(top, "diff-files", "--name-only", "--ignore-submodules=dirty", "-z")
        if differing:  # some have only been given another time
            list_names(top, "update-index", "-q", "--refresh")
        differing = {name for name in differing if (top / name).is_symlink() or not (top / name).is_file()}
        if not differing:
            return
        self._uncopied_files += (str(repository.top / name) for name in differing)
        status = list_names(repository.top, "status", "--porcelain", "--no-renames", "--untracked-files=no", "-z")
        unchanged = differing - {line[3:] for line in status if line[1] != " "}
        fs.write(top / ".git/unchanged", os.fsencode("\0".join(sorted(unchanged))))
        command = ["sh", "-c", "git update-index --skip-worktree -z --stdin < .git/unchanged"]
        capture(command, cwd=top, env=git_environment(top))

    def list_originals(self, each: Input) -> list[Input]:
        """Returns the inputs that stand behind one in a private repository."""
        if "/.git" not in each.path:
            return []
        kind = Kind.CONTENT if each.kind in (Kind.OUTPUT, Kind.REAL_PATH) else each.kind
        if each.path in self._originals or each.path == f"{self._build.build_dir}/.git":
            return [Input(Kind.EXISTENCE, f"{folder}/.git") for folder in self._candidates]
        for git_dir, repository in self._originals.items():
            if each.path.startswith(f"{git_dir}/"):
                name = each.path.removeprefix(f"{git_dir}/")
                paths = [str(folder / name) for folder in repository.git_dirs]
                return [Input(kind, path) for path in (paths + self._uncopied_files if name == "index" else paths)]
        return []
