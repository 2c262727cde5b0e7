"""The clone step: a checkout of one commit in .work/NAME/src, or an unpacked archive in .work/NAME/pristine."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..._core import fs
from ..._core.credentials import redact
from ..._core.errors import Error
from ..._core.log import Log
from ..._core.text import spell_size
from ..._project import lockfile
from ..._project.lockfile import Archive
from ..._store import downloads
from ..._store.folders import scratch_folder
from ..._trace.inputs import Kind, states_of
from ..plan import Build
from ..stamps import Checkout, Outcome, new_id
from . import edits
from .edits import Pin
from .fetching import Fetcher
from .repository import Repository
from .request import clone_settings, source_url
from .users_files import UsersFiles


def run(build: Build, log: Log) -> Outcome:
    if build.recipe.git:
        return _clone_repository(build, log)
    if build.recipe.url:
        _unpack_archive(build, log)
    elif not build.origin.is_dir():
        raise Error(f"recipe {build.name}: path {build.recipe.path} is not a folder.", "Correct its path.")
    if edits.load_pin(build):  # it was a git recipe before
        edits.discard_tree(build, log)
    states = states_of(build.project, Kind.EXISTENCE, [build.origin])
    if build.recipe.url:
        states |= states_of(build.project, Kind.CONTENT, (build.origin / name for name in fs.walk(build.origin)))
    return Outcome(Checkout(id=(build.recipe.sha256 or "").lower()), states)


def require_in_lock(build: Build) -> None:
    """Call this for a git recipe with no pinned commit. It raises an error unless this run may add the commit."""
    build.project.lock.require("commits", f"{build.recipe.name} at {build.recipe.rev or 'its default branch'}")


def _clone_repository(build: Build, log: Log) -> Outcome:
    asked, pin, lock = clone_settings(build), edits.load_pin(build), build.project.lock
    commit = asked.pinned_commit or ""
    if not commit:
        require_in_lock(build)
        is_same_request = pin and (pin.source, pin.revision) == (asked.source, asked.revision)
        if pin and is_same_request and not build.project.settings.update:  # a branch is resolved once
            commit = pin.commit
    repository = Repository(build.source, log)
    if pin and not repository.holds(pin.commit):
        pin = None
    if not pin or pin.commit != commit:
        pin = _replace_checkout(build, log, commit, pin)
    edits.save_pin(build, pin._replace(source=asked.source, revision=asked.revision))
    if lock.in_force and not asked.pinned_commit:
        lock.put("commits", build.recipe.name, lockfile.Entry(rev=build.recipe.rev, commit=pin.commit))

    patched = edits.load_written(build)
    names = [name for name in repository.list_tracked() if name not in patched]
    if missing := [name for name in names if not os.path.lexists(build.source / name)]:
        repository.restore(missing)
        log.say(edits.describe_put_back(build, missing))
    paths = (build.source / name for name in (".git/HEAD", ".git/index", *names))
    return Outcome(Checkout(pin.commit, pin.checkout), states_of(build.project, Kind.PRESENCE, paths))


def _replace_checkout(build: Build, log: Log, commit: str, old: Pin | None) -> Pin:
    """Checks out beside the old tree and then swaps the two, so that a failure or a kill costs nothing."""
    with scratch_folder(build.folder / "src.partial") as scratch:
        fetcher = Fetcher(scratch, build, log)
        commit = fetcher.fetch(commit)
        version = fetcher.repository.describe(commit)
        if old and (old.commit, old.version) == (commit, version):
            return old
        fetcher.check_out(commit)
        edits.discard_tree(build, log)
        asked = clone_settings(build)
        pin = Pin(commit, version, fetcher.repository.list_tips(), new_id(), asked.source, asked.revision)
        edits.save_pin(build, pin)
        scratch.rename(build.source)
        return pin


def _fetch_archive(build: Build, log: Log) -> Path:
    """The archive of a `url` recipe is stored under its checksum."""
    url, checksum = source_url(build), (build.recipe.sha256 or "").lower()

    def download(missing: Sequence[Archive], scratch: Path) -> None:
        downloads.download_url(build.project, url, scratch / checksum)
        if not url.startswith(("/", "file://")):
            log.say(f"downloaded {redact(url)} ({spell_size((scratch / checksum).stat().st_size)})")

    folder = build.project.writable_cache("sources")
    return downloads.fetch(build.project, [Archive(redact(url), "", checksum, checksum)], folder, download)[0]


def _unpack_archive(build: Build, log: Log) -> None:
    """A folder that holds all else is left out, as in NAME-1.0/."""
    archive = _fetch_archive(build, log)
    with scratch_folder(build.folder / "pristine.partial") as scratch:
        downloads.unpack([archive], scratch, redact(source_url(build)), "It must be a tar or zip file.")
        fs.remove(scratch / "__MACOSX")
        entries = list(scratch.iterdir())
        has_one_folder = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
        with UsersFiles(build, build.origin).saved_first(log):
            fs.remove(build.origin)
            (entries[0] if has_one_folder else scratch).rename(build.origin)


def carry_archive(build: Build, log: Log) -> None:
    downloads.carry_source(build.project, _fetch_archive(build, log))
