"""A git checkout, driven through GitPython."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from .._core import console, process
from .._core.errors import Error, nearest
from .._core.log import Log
from .._core.process import Result
from .plan import Build

if not shutil.which("git"):
    raise Error("git was not found.", "Install the git package.")

import git

# Set by hooks and by `git rebase --exec`; they would point our commands at the user's repository.
_FOREIGN = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_DAMAGED = (git.GitError, git.exc.ODBError, ValueError, OSError)
_EXACT = ["core.autocrlf=false", "advice.detachedHead=false"]
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")


def environment(tree: Path) -> dict[str, str]:
    return {
        "GIT_HTTP_LOW_SPEED_LIMIT": "1000",
        "GIT_HTTP_LOW_SPEED_TIME": "60",
        **{name: value for name, value in os.environ.items() if name not in _FOREIGN},
        # Without this, a tree with a damaged .git would be taken for part of the project's own repository.
        "GIT_CEILING_DIRECTORIES": os.path.realpath(tree.parent),
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",
        "LC_ALL": "C",
    }


class _Git(git.Git):
    """GitPython forms each command; our own runner starts it, so that it is logged and cannot outlive us."""

    def __init__(self, tree: Path, log: Log | None) -> None:
        super().__init__(tree)
        self.tree = tree
        self.log = log
        self.env = environment(tree)
        self.last: list[str] = []

    def execute(self, command: Any, with_stdout: bool = True, **_: Any) -> Result:  # type: ignore[override]
        self.last = [command[0], "-c", "gc.auto=0", "-c", "maintenance.auto=false", *command[1:]]
        if with_stdout or not self.log:
            return process.capture(self.last, cwd=self.tree, env=self.env, timeout=120)
        return self.log.attempt(self.last, cwd=self.tree, env=self.env)


def _lfs_pointers(git: Any) -> list[Path]:
    """The files that hold Git LFS's pointer in place of their content."""
    paths = (git.tree / name for name in git.ls_files("-z", ":(attr:filter=lfs)").text.split("\0")[:-1])
    small = (path for path in paths if path.is_file() and path.stat().st_size < 1024)
    return [path for path in small if path.read_bytes().startswith(_LFS_POINTER)]


class Repository:
    def __init__(self, tree: Path, log: Log | None, build: Build) -> None:
        self._tree = tree
        self._git: Any = _Git(tree, log)  # its commands return our Result, not GitPython's types
        self._build = build
        if build.project.settings.offline:
            self._git.env["GIT_ALLOW_PROTOCOL"] = "file"

    def _must(self, result: Result, what: str, advice: str = "") -> Result:
        if not result.code:
            return result
        if not self._git.log:
            raise Error(f"{what}: {result.complaint}", advice)
        if result.stderr:
            self._git.log.note(f"$ {process.shown(self._git.last)}\n{console.redact(os.fsdecode(result.stderr))}")
        raise self._git.log.failure(
            self._git.last, result._replace(stdout=result.stderr or result.stdout), what, advice
        )

    @contextmanager
    def _objects(self) -> Iterator[git.Repo]:
        """For reading commits and references. Raises one of _DAMAGED if git cannot."""
        with git.Repo(self._tree, expand_vars=False) as repo:
            # GitPython cannot unset the variables in _FOREIGN, so they are given their right values.
            inner = Path(repo.git_dir)
            places = (inner, self._tree, inner / "index", inner / "objects", inner)
            repo.git.update_environment(**dict(zip(_FOREIGN, map(str, places), strict=True)))
            yield repo

    def _resolve(self, name: str) -> str:
        """The full commit, or "" if there is none."""
        try:
            with self._objects() as repo:
                return repo.commit(name).hexsha
        except _DAMAGED:
            return ""

    def mend_index(self) -> None:
        index = self._tree / ".git/index"
        if index.parent.is_dir() and self._resolve("HEAD") and (not index.is_file() or self._git.ls_files().code):
            index.unlink(missing_ok=True)
            self._git.read_tree("HEAD")

    def holds(self, commit: str) -> bool:
        self.mend_index()
        return (self._tree / ".git/index").is_file() and self._resolve(commit) == commit

    def tips(self) -> list[str]:
        with self._objects() as repo:
            return sorted({commit.hexsha for commit in repo.iter_commits("--all", no_walk=True)})

    def describe(self, commit: str) -> str:
        return str(self._git.describe(commit, always=True, tags=True).text.strip())

    def _trust(self, url: str) -> None:
        """The user asked to build this clone's code, so it may belong to another account."""
        if os.path.isdir(path := unquote(url[7:]) if url.startswith("file://") else url):
            trust = self._tree / ".git/trusted"
            if not trust.exists():
                for own in (self._git.env.get("GIT_CONFIG_GLOBAL"), "~/.config/git/config", "~/.gitconfig"):
                    self._git.config("--file", trust, "--add", "include.path", own or os.devnull)
            for folder in (path, f"{path}/.git", os.path.realpath(path), os.path.realpath(f"{path}/.git")):
                self._git.config("--file", trust, "--add", "safe.directory", folder)
            self._git.env["GIT_CONFIG_GLOBAL"] = str(trust)

    def _references(self, url: str) -> dict[str, str]:
        """The commit of each of the remote's references."""
        advice = "Check the address and the network. Offline, name a local clone or a git bundle"
        advice += " with source=." if self._build.recipe.name == "nvbandwidth" else " in the recipe."
        if self._build.project.settings.offline and not url.startswith(("/", "file://")):
            raise Error(f"cannot clone {url}: offline=true.", advice)
        self._trust(url)
        listing = self._must(self._git.ls_remote("--", url), f"cannot reach {url}", advice).text
        pairs = (line.split("\t") for line in listing.splitlines())
        # An annotated tag comes twice; the second line, NAME^{}, gives its commit.
        return {name.removesuffix("^{}"): commit for commit, name in pairs}

    def _fetch(self, url: str, *refspecs: str, shallow: bool) -> Result:
        options = {"depth": 1} if shallow else {}
        result: Result = self._git.fetch("--no-tags", "--", url, *refspecs, with_stdout=False, **options)
        return result

    def fetch(self, url: str, rev: str | None, commit: str) -> str:
        """Fetch `rev` into a new repository and return its commit, which must be `commit` if that is given."""
        self._must(self._git.init(quiet=True, template=""), "cannot make a git repository")
        references = self._references(url)
        names = [f"refs/{kind}/{rev}" for kind in ("tags", "heads", "remotes/origin")] if rev else ["HEAD"]
        name = next((name for name in (*names, rev) if name in references), None)
        pinned = self._build.recipe.commit
        if pinned and rev and name and references[name] != pinned:
            raise Error(
                f"{rev} at {url} is commit {references[name]}, not the pinned {pinned}.", "Find out why it moved."
            )
        wanted = commit or (references[name] if name else rev or "")
        if not _COMMIT.fullmatch(wanted):
            raise self._unknown(url, rev, references)
        # Tags come along because programs take their version from `git describe`.
        same = [other for other, target in references.items() if target.startswith(wanted.lower())]
        refspecs = [f"+{tag}:{tag}" for tag in same if tag.startswith("refs/tags/")] or same[:1] or [wanted]
        # Bundles and plain web servers cannot give a shallow fetch, nor any server an abbreviated commit.
        if os.path.isfile(url) or self._fetch(url, *refspecs, shallow=True).code or not self._resolve(wanted):
            everything = [f"+refs/{kind}/*:refs/remotes/{kind}/*" for kind in ("heads", "remotes")]
            everything += ["+refs/tags/*:refs/tags/*", *(["HEAD"] if "HEAD" in references else [])]
            self._must(self._fetch(url, *everything, shallow=False), f"cannot fetch {url}")
        if found := self._resolve(wanted):
            return found
        raise self._unknown(url, commit or rev, references)

    def _unknown(self, url: str, rev: str | None, references: dict[str, str]) -> Error:
        known = [name.split("/", 2)[2] for name in references if name.startswith(("refs/tags/", "refs/heads/"))]
        return Error(
            f"{url} has no revision {rev or 'HEAD'}.",
            nearest(rev or "", known),
            f"Set rev to a commit, or to one of its tags and branches: {', '.join(known[-12:]) or 'it has none'}.",
        )

    def check_out(self, commit: str, url: str) -> None:
        self._git.env["GIT_LFS_SKIP_SMUDGE"] = "1"  # we fetch those files below, with or without the user's set-up
        self._must(self._git(c=_EXACT).checkout("--detach", commit, with_stdout=False), f"cannot check out {commit}")
        if (self._tree / ".gitmodules").is_file():
            self._check_out_submodules(url)
        if os.environ.get("GIT_LFS_SKIP_SMUDGE", "0") in ("0", "false", ""):
            self._fetch_large_files(url)

    def _fetch_large_files(self, url: str) -> None:
        """Each repository, ours or a submodule, has its own Git LFS server."""
        owners = {self._owner(name)[0].tree for name in self.tracked() if name.endswith(".gitattributes")}
        for tree in sorted(owners):
            owner: Any = _Git(tree, self._git.log)
            owner.env |= {name: value for name, value in self._git.env.items() if name.startswith("GIT_CONFIG")}
            if not (pointers := _lfs_pointers(owner)):
                continue
            what = f"{self._build.name} keeps {pointers[0].relative_to(self._tree)} in Git LFS"
            advice = "If the build does not read such files, set GIT_LFS_SKIP_SMUDGE=1."
            if owner.lfs("version").code:
                raise Error(f"{what}, and git-lfs was not found.", f"Install the git-lfs package. {advice}")
            remote = url if tree == self._tree else owner.config("remote.origin.url").text.strip()
            options = [f"remote.origin.url={remote}", "lfs.fetchinclude=", "lfs.fetchexclude="]
            if os.path.isdir(local := remote.removeprefix("file://")):  # whatever server .lfsconfig names
                options.append(f"lfs.url=file://{local}")
            elif self._build.project.settings.offline:
                raise Error(f"{what}, which offline=true forbids fetching.", f"Name a local clone. {advice}")
            owner.lfs("install", "--local", "--skip-repo")
            result = owner(c=options).lfs("pull", "origin", with_stdout=False)
            if pointers := _lfs_pointers(owner):
                what = f"cannot fetch {pointers[0].relative_to(self._tree)} from Git LFS"
                raise self._git.log.failure(owner.last, result, what, advice)

    def _check_out_submodules(self, url: str) -> None:
        # Relative submodule URLs start from origin. It is given here so that no password is stored for it.
        origin = [f"remote.origin.url={url}"] if "@" in url else []
        self._git.config("remote.origin.url", re.sub(r"(?<=://)([^/:@]*):[^/]*@", r"\1@", url))
        if url.startswith(("/", "file://")):  # and so may its submodules, which are the same code
            self._git(c=origin).submodule("init")
            for line in self._git.config("--get-regexp", r"^submodule\..*\.url$").text.splitlines():
                self._trust(line.partition(".url ")[2])
        for shallow in (["--depth=1"], []):
            update = ["update", "--init", "--recursive", "--force", "--jobs=4", *shallow]
            result = self._git(c=[*_EXACT, *origin]).submodule(*update, with_stdout=False)
            if not result.code:
                return
        self._must(result, "cannot fetch the submodules", "Check their addresses in .gitmodules.")

    def tracked(self) -> list[str]:
        listing = self._must(self._git.ls_files("-z", "--recurse-submodules"), "cannot list the clone's files")
        return listing.text.split("\0")[:-1]

    def _owner(self, name: str) -> tuple[_Git, str]:
        """The repository, ours or a submodule, that holds a file, and the file's name there."""
        path = self._tree / name
        top = next(parent for parent in path.parents if parent == self._tree or (parent / ".git").exists())
        return _Git(top, None), str(path.relative_to(top))

    def committed(self, name: str, commit: str) -> bytes | None:
        """A file as a checkout gives it, or None if the commit lacks it."""
        owner, inner = self._owner(name)
        revision = commit if owner.tree == self._tree else "HEAD"
        result: Result = owner(c="core.autocrlf=false").cat_file("--filters", f"{revision}:{inner}")
        return None if result.code else result.stdout

    def committed_link(self, name: str, commit: str) -> str | None:
        """Where it leads, or None if the commit has no such link."""
        owner, inner = self._owner(name)
        revision = commit if owner.tree == self._tree else "HEAD"
        if not owner.ls_tree(revision, "--", inner).text.startswith("120000 "):
            return None
        return str(owner.cat_file("blob", f"{revision}:{inner}").text)

    def restore(self, names: Iterable[str]) -> None:
        for name in names:
            owner, inner = self._owner(name)
            self._must(owner(c="core.autocrlf=false").checkout_index("--force", "--", inner), f"cannot restore {name}")

    def changed(self) -> list[str]:
        """The files that differ from HEAD or are new, in submodules too. Deleted files hold no work."""
        status = self._git.status("-z", "--no-renames", porcelain=True, untracked_files="all", ignored=True)
        names = []
        for entry in self._must(status, "cannot tell what changed in the clone").text.split("\0")[:-1]:
            path = self._tree / (name := entry[3:].rstrip("/"))
            if (path / ".git").exists() and entry[:2] not in ("??", "!!"):
                names += [f"{name}/{inner}" for inner in Repository(path, None, self._build).changed()] or [name]
            elif os.path.lexists(path):
                names.append(name)
        return names

    def has_own_commits(self, fetched: list[str]) -> bool:
        try:
            with self._objects() as repo:
                return bool(repo.git.rev_list("--all", "--reflog", "--not", *fetched, "--remotes", max_count=1))
        except _DAMAGED:
            return True
