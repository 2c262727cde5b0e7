"""Leads each `git clone` of a build to a local mirror, whose branches and tags stand where they were locked."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..._core import fs
from ..._core.locks import Lock
from ..._core.log import Log
from ..._project.project import Project
from ..._store import downloads
from ..._store.folders import scratch_folder
from ..._store.keys import digest_of
from ..sources.repository import Repository
from .clones import Clone

#: Commits by the names of their references, such as refs/heads/main. A commit that has no such name stands for itself.
References = Mapping[str, str]
# A clone gets only the commits that some reference reaches.
_OWN_BRANCH = "refs/heads/doit-cuda/"
_REFSPECS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


class Mirrors:
    """Each mirror is a bare repository in repositories/, of the cache or of package_dir."""

    def __init__(self, project: Project, folder: Path, log: Log) -> None:
        """`folder` gets the views, which are mirrors as one build is to see them."""
        self._project, self._folder = project, folder
        self._store = project.writable_cache("repositories")
        self._log = log
        #: Every git of the build includes these settings.
        self.config_file = folder / "gitconfig"
        #: The mirrors that clones were led to, by the clones' names.
        self.used: dict[str, Path] = {}

    def _open(self) -> Repository:
        return Repository(self._folder, self._log)

    def _holds(self, mirror: Path, commits: Iterable[str]) -> bool:
        git = self._open().git
        return mirror.is_dir() and not any(git(git_dir=mirror).cat_file("-e", commit).code for commit in commits)

    def _fetch(self, clone: Clone, mirror: Path, commits: Iterable[str]) -> bool:
        """Returns whether the mirror is now up to date. The address may hold a token, and so is not stored."""
        git = self._open().git
        mirror.parent.mkdir(parents=True, exist_ok=True)
        with Lock(mirror.with_name(f".{mirror.name}.lock"), f"another download of {clone.name}"):
            if not mirror.is_dir():
                with scratch_folder(mirror.with_name(f".{mirror.name}.partial")) as scratch:
                    options = ["--bare", "--no-local", "--template=", "--origin=origin"]
                    if git.clone(*options, "--", clone.url, scratch, with_stdout=False).code:
                        return False
                    git(git_dir=scratch).config("--remove-section", "remote.origin")
                    scratch.rename(mirror)
            elif git(git_dir=mirror).fetch("--prune", "--", clone.url, *_REFSPECS, with_stdout=False).code:
                return False
            for commit in commits:
                if not self._holds(mirror, [commit]):  # it is on no branch any more
                    git(git_dir=mirror).fetch("--", clone.url, commit, with_stdout=False)
            (mirror / "FETCH_HEAD").unlink(missing_ok=True)
        return True

    def find(self, clone: Clone, pinned: References, *, wants_newest: bool) -> Path | None:
        """Returns a mirror that holds the pinned commits, or None if there is none and none can be fetched."""
        cached = self._store / f"{digest_of(clone.name)}.git"
        may_fetch = clone.is_local or not self._project.settings.offline
        mirrors = downloads.in_package_dir(self._project, f"repositories/{cached.name}")
        if pinned or not may_fetch:
            mirrors.append(cached)
        present = next((mirror for mirror in mirrors if self._holds(mirror, pinned.values())), None)
        if not may_fetch or (present and not wants_newest):
            return present
        is_fetched = self._fetch(clone, cached, pinned.values())
        return cached if is_fetched and self._holds(cached, pinned.values()) else present

    def _list_references(self, repository: Path) -> list[tuple[str, str, str]]:
        """Returns each reference's name, its object and its commit. Those two differ for an annotated tag."""
        listing = self._open().git(git_dir=repository).for_each_ref(format="%(refname) %(objectname) %(*objectname)")
        rows = (line.split() for line in listing.text.splitlines())
        return [(row[0], row[1], row[-1]) for row in rows]

    def uses_large_files(self, mirror: Path) -> bool:
        """Git LFS would look for its files in the mirror, which has none."""
        return "filter=lfs" in self._open().git(git_dir=mirror).cat_file("blob", "HEAD:.gitattributes").text

    def lead_to(self, clone: Clone, mirror: Path, pinned: References) -> None:
        git, view = self._open().git, self._folder / mirror.name
        if clone.name not in self.used:
            unnamed = set(pinned.values())
            references = {name: commit for name, commit in pinned.items() if name != commit}
            for name, target, commit in self._list_references(mirror):
                if references.get(name, commit) == commit:
                    references[name] = target
                else:
                    unnamed.add(commit)
            references |= {f"{_OWN_BRANCH}{commit}": commit for commit in unnamed}
            (view / "refs").mkdir(parents=True)
            fs.write(view / "objects/info/alternates", os.fsencode(mirror / "objects"))
            fs.write(view / "packed-refs", os.fsencode("".join(f"{references[name]} {name}\n" for name in references)))
            for name in ("HEAD", "config", "shallow"):
                if (mirror / name).exists():
                    shutil.copyfile(mirror / name, view / name)
            self.used[clone.name] = mirror
        # Unlike a plain path, this address makes git copy the objects, and heed --depth.
        git.config("--file", self.config_file, "--add", f"url.{view.as_uri()}.insteadOf", clone.url)
        if clone.is_submodule:
            git.config("--file", self.config_file, "protocol.file.allow", "always")

    def pass_by(self, clone: Clone) -> None:
        """git takes the longest start of an address that it has a rule for, which might be another repository's."""
        self._open().git.config("--file", self.config_file, "--add", f"url.{clone.url}.insteadOf", clone.url)

    def read_references(self, folder: Path) -> References:
        """Returns the commit that a clone has checked out, under its name if that is a branch."""
        repository = Repository(folder)
        commit = repository.resolve("HEAD")
        return {repository.git.symbolic_ref("--quiet", "HEAD").text.strip() or commit: commit} if commit else {}

    def read_checkout(self, clone: Clone) -> dict[str, str] | None:
        """Returns the commit that the build has checked out, under each of its names, or None if the clone is gone."""
        commit = Repository(clone.folder).resolve("HEAD") if clone.folder.is_dir() else ""
        if not commit:
            return None
        view = self._folder / self.used[clone.name].name if clone.name in self.used else None
        references = self._list_references(view) if view else []
        names = [name for name, _, target in references if target == commit and not name.startswith(_OWN_BRANCH)]
        return dict.fromkeys(names or [commit], commit)

    def carry(self, name: str) -> None:
        """Copies a mirror into package_dir."""
        mirror = self.used[name]
        copy = self._project.package_dir / "repositories" / mirror.name
        with scratch_folder(copy.with_name(f".{copy.name}.partial")) as scratch:
            shutil.copytree(mirror, scratch, dirs_exist_ok=True)
            (scratch / "refs/.keep").touch()  # git needs this folder, and some ways of copying drop an empty one
            fs.remove(copy)
            scratch.rename(copy)
