"""A git checkout, driven through GitPython. GitPython is slow to load, so it is imported where it is needed."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..._core import fs, process
from ..._core.errors import Error
from ..._core.log import Log
from ..._core.process import Result
from ..environment import GIT_LOCATIONS

KEEP_LINE_ENDS = "core.autocrlf=false"
_SUBMODULE_MODE = "160000 "
_MOST_PAST_VERSIONS = 200


class PristineFile(NamedTuple):
    #: None if there is no such file.
    content: bytes | None
    is_executable: bool
    link_target: str | None


class PastFile(NamedTuple):
    content: bytes
    #: Gives the name that the file has in the checked-out commit, which is the old one unless it was renamed.
    find_new_name: Callable[[], str]


def git_environment(tree: Path) -> dict[str, str]:
    if not shutil.which("git"):
        raise Error("git was not found.", "Install the git package.")
    return {
        "GIT_HTTP_LOW_SPEED_LIMIT": "1000",
        "GIT_HTTP_LOW_SPEED_TIME": "60",
        **{name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS},
        # Without this, a tree with a damaged .git would be taken for part of the project's own repository.
        "GIT_CEILING_DIRECTORIES": os.path.realpath(tree.parent),
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",
        "LC_ALL": "C",
    }


class Repository:
    def __init__(self, tree: Path, log: Log | None = None) -> None:
        self.tree, self.env, self._log = tree, git_environment(tree), log
        self._last_command: list[str] = []
        import git

        repository = self

        class Git(git.Git):
            """GitPython forms each command. Our own runner starts it, so that it is logged and cannot outlive us."""

            def execute(self, command: Any, with_stdout: bool = True, **_: Any) -> Result:  # type: ignore[override]
                return repository._run(command, is_logged=not with_stdout)

        #: Its commands return our Result, and not GitPython's types. With with_stdout=False, they are logged.
        self.git: Any = Git(tree)

    def _run(self, command: list[str], *, is_logged: bool) -> Result:
        self._last_command = [command[0], "-c", "gc.auto=0", "-c", "maintenance.auto=false", *command[1:]]
        if self._log and is_logged:
            return self._log.attempt(self._last_command, cwd=self.tree, env=self.env)
        return process.capture(self._last_command, cwd=self.tree, env=self.env, timeout=120)

    def make_error(self, result: Result, problem: str, advice: str = "") -> Error:
        """Describes the failure of the last command."""
        if not self._log:
            return Error(f"{problem}: {result.complaint}", advice)
        if result.stderr:
            self._log.note(f"$ {process.shown(self._last_command)}\n{os.fsdecode(result.stderr)}")
        result = result._replace(stdout=result.stderr or result.stdout)
        return self._log.make_error(self._last_command, result, problem, advice)

    def require(self, result: Result, problem: str, advice: str = "") -> Result:
        if result.code:
            raise self.make_error(result, problem, advice)
        return result

    def resolve(self, name: str) -> str:
        """Returns the full commit, or "" if there is none."""
        if not (self.tree / ".git").exists():
            return ""
        return str(self.git.rev_parse("--verify", "--quiet", f"{name}^{{commit}}").text.strip())

    def mend_index(self) -> None:
        index = self.tree / ".git/index"
        if index.parent.is_dir() and self.resolve("HEAD") and (not index.is_file() or self.git.ls_files().code):
            index.unlink(missing_ok=True)
            self.git.read_tree("HEAD")

    def holds(self, commit: str) -> bool:
        self.mend_index()
        return (self.tree / ".git/index").is_file() and self.resolve(commit) == commit

    def list_tips(self) -> list[str]:
        return sorted(self.require(self.git.rev_list("--all", "--no-walk"), "cannot list the commits").text.split())

    def describe(self, commit: str) -> str:
        return str(self.git.describe(commit, always=True, tags=True).text.strip())

    def list_tags(self) -> str:
        """Returns those of HEAD's history, each with what it names, and then those of the submodules."""
        own = str(self.git.for_each_ref("--merged=HEAD", "refs/tags").text)
        return own + "".join(f"{name}:\n{Repository(self.tree / name).list_tags()}" for name in self._list_submodules())

    def list_tracked(self) -> list[str]:
        listing = self.require(self.git.ls_files("-z", "--recurse-submodules"), "cannot list the clone's files")
        return listing.text.split("\0")[:-1]

    def find_owner(self, name: str) -> tuple["Repository", str]:
        """Returns the repository that holds a file, which is this one or a submodule, and the file's name there."""
        path = self.tree / name
        top = next(parent for parent in path.parents if parent == self.tree or (parent / ".git").exists())
        return self if top == self.tree else Repository(top, self._log), str(path.relative_to(top))

    def read_file(self, name: str, commit: str) -> PristineFile:
        """Returns a file as a checkout gives it."""
        owner, inner_name = self.find_owner(name)
        revision = commit if owner is self else "HEAD"
        mode = owner.git.ls_tree(revision, "--", inner_name).text.partition(" ")[0]
        result: Result = owner.git(c=KEEP_LINE_ENDS).cat_file("--filters", f"{revision}:{inner_name}")
        content = None if result.code else result.stdout
        return PristineFile(content, mode == "100755", result.text if mode == "120000" else None)

    def list_past(self, name: str, blob: str, commit: str) -> Iterator[PastFile]:
        """Yields a file's versions upstream: first the one whose id starts with `blob`, and then the newest."""
        owner, inner_name = self.find_owner(name)
        revision, folder = commit if owner is self else "HEAD", name.removesuffix(inner_name)
        options = ["--format=%H", "--raw", "--no-abbrev", "--no-renames", "--root", "-m", "--full-history"]
        log = owner.git.log(*options, revision, "--remotes", "--tags", "--", f":(literal){inner_name}").text
        commits = {each: its_commit for its_commit, each in re.findall(r"(?m)^(\w+)\n+:\d+ 100\d+ \w+ (\w+) ", log)}

        def find_new_name(old_commit: str) -> str:
            renames = owner.git.diff_tree("-r", "-z", "-M", "--name-status", "--diff-filter=R", old_commit, revision)
            fields = renames.text.split("\0")
            return folder + str(dict(zip(fields[1::3], fields[2::3], strict=True)).get(inner_name, inner_name))

        for each in sorted(commits, key=lambda each: not each.startswith(blob))[:_MOST_PAST_VERSIONS]:
            content = owner.git(c=KEEP_LINE_ENDS).cat_file("--filters", f"{commits[each]}:{inner_name}").stdout
            yield PastFile(content, partial(find_new_name, commits[each]))

    def stage(self, names: Iterable[str], tree: Path) -> None:
        """Puts files into the index as another tree has them, and takes out those that it lacks."""
        owners: dict[Path, list[str]] = {}
        for owner, inner_name in map(self.find_owner, sorted(names)):
            owners.setdefault(owner.tree, []).append(inner_name)
        for top, inner_names in owners.items():
            owner, work_tree = Repository(top, self._log), tree / top.relative_to(self.tree)
            work_tree.mkdir(parents=True, exist_ok=True)
            git = owner.git(c=[KEEP_LINE_ENDS, "core.safecrlf=false"], work_tree=str(work_tree))
            result = git.update_index("--add", "--remove", "--replace", "--", *inner_names)
            owner.require(result, "cannot stage the patched files")
            owner._forget_times(inner_names)

    def _forget_times(self, names: Iterable[str]) -> None:
        """The index has the other tree's times and sizes. git would take an edit that has the same for no change."""
        wanted = set(names)
        options = []
        for entry in self.git.ls_files("-z", "--stage").text.split("\0")[:-1]:
            description, _, name = entry.partition("\t")
            if name in wanted:
                options += ["--cacheinfo", *description.split()[:2], name]
        self.git.update_index(*options)
        self.git.update_index("-q", "--refresh")

    def list_unstaged(self) -> list[str]:
        return str(self.git.diff("--name-only", "--no-renames", "--ignore-submodules", "-z").text).split("\0")[:-1]

    def read_staged(self, name: str) -> bytes:
        return bytes(self.git(c=KEEP_LINE_ENDS).cat_file("--filters", f":0:{name}").stdout)

    def restore(self, names: Iterable[str]) -> None:
        for name in names:
            owner, inner_name = self.find_owner(name)
            result = owner.git(c=KEEP_LINE_ENDS).checkout_index("--force", "--", inner_name)
            owner.require(result, f"cannot restore {name}")

    def _list_submodules(self, commit: str = "") -> dict[str, str]:
        """Returns the commit of each submodule that is checked out, as the index or else `commit` records it."""
        if not (self.tree / ".gitmodules").exists():
            return {}
        listing = self.git.ls_tree("-r", "-z", commit) if commit else self.git.ls_files("-z", "--stage")
        entries = (entry.partition("\t") for entry in listing.text.split("\0") if entry.startswith(_SUBMODULE_MODE))
        commits = {name: description.split()[2 if commit else 1] for description, _, name in entries}
        return {name: each for name, each in commits.items() if (self.tree / name / ".git").exists()}

    def list_changed(self) -> list[str]:
        """Returns the files that differ from HEAD or are new, in submodules too, but no deleted file."""
        # We look into each submodule ourselves, as .gitmodules may tell git not to.
        options = {"porcelain": True, "untracked_files": "all", "ignored": True, "ignore_submodules": "dirty"}
        status = self.require(self.git.status("-z", "--no-renames", **options), "cannot tell what changed in the clone")
        names = []
        for entry in status.text.split("\0")[:-1]:
            code, name = entry[:2], entry[3:].rstrip("/")
            path = self.tree / name
            if (path / ".git").exists() and code in ("??", "!!"):  # git names an untracked repository as a whole
                names += [f"{name}/{inner_name}" for inner_name in fs.walk(path)]
            elif os.path.lexists(path):
                names.append(name)
        for name in self._list_submodules():
            names += (f"{name}/{inner_name}" for inner_name in Repository(self.tree / name).list_changed())
        return names

    def list_removed(self) -> list[str]:
        """Returns the files that `git rm` has deleted, in submodules too. A file that is only missing may be damage."""
        missing = {name for name in self.list_changed_in_git("HEAD") if not os.path.lexists(self.tree / name)}
        return sorted(missing.difference(self.list_tracked())) if missing else []

    def list_changed_in_git(self, commit: str) -> list[str]:
        """Returns the files that other commits or the index have changed or removed, in submodules too."""
        names = str(self.git.diff_index("--cached", "--name-only", "-z", commit).text).split("\0")[:-1]
        for name, its_commit in self._list_submodules(commit).items():
            names += (f"{name}/{each}" for each in Repository(self.tree / name).list_changed_in_git(its_commit))
        return names

    def has_own_commits(self, fetched_tips: list[str]) -> bool:
        """Looks in the submodules too. A repository that git cannot read may have some."""
        result = self.git.rev_list("--all", "--reflog", "--not", *fetched_tips, "--remotes", max_count=1)
        if result.code or result.stdout:
            return True
        submodules = self._list_submodules().items()
        return any(Repository(self.tree / name).has_own_commits([commit, "--tags"]) for name, commit in submodules)
