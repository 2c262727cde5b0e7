"""The patch step. It writes only the files that differ after patching, so only those are compiled again."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..._core import fs
from ..._core.log import Log
from ..._project.recipe import leaves
from ..._store.folders import scratch_folder
from ..._trace.inputs import Input, Kind, Snapshot, States, is_litter, states_of
from ..plan import Build
from ..stamps import Outcome, Patched
from . import conflict, edits, patch_copies
from .conflict import Conflict
from .edits import LINK_PREFIX
from .patched_files import PatchedFiles
from .private_repository import PrivateRepositories
from .repository import Repository
from .tree_update import TreeUpdate


def run(build: Build, log: Log) -> Outcome:
    if build.source == build.origin and not build.recipe.git:
        return Outcome(Patched())
    patch_copies.keep(build)
    patches = [build.project.root / name for name in build.recipe.patches]
    copied, folders, states = ([], [], {}) if build.recipe.git else _read_origin(build)
    states |= states_of(build.project, Kind.CONTENT, patches)
    with scratch_folder(build.folder / "patching") as scratch:
        files = PatchedFiles(build, scratch, log)
        unsettled, merged = _apply_patches(build, files)
        changed = {name: files.tree / name for name in files.names} | merged | edits.find_edits_of_leader(build)
        patched = sorted(changed)
        wanted = {name: build.origin / name for name in copied} | changed
        written = edits.load_written(build)
        for name in (written.keys() | merged.keys()) - files.names - set(copied):  # no patch changes it any longer
            files.add_pristine(name, may_be_link=True)
            wanted.setdefault(name, files.tree / name)
        if unsettled and unsettled == conflict.load(build):  # the user may be half way through
            wanted = {name: path for name, path in wanted.items() if name not in merged}
        versions = {name: _version_in_tree(build, name, path) for name, path in wanted.items()}
        if edits.holds_unchanged_copy(build.source):
            _save_staged_versions(build, log)
        update = TreeUpdate(build, files, log)
        update.run(wanted, versions)
        versions = (unsettled.versions if unsettled else {}) | versions
        if build.recipe.git:
            _stage_in_clone(build, files, written, versions)
        else:
            states |= _copy_folders(build, folders)
            _stage_in_copied_repository(build, files, update.removed)
    edits.save_written(build, {name: [versions[name]] for name in (*copied, *patched)})
    if unsettled:
        conflict.save(build, unsettled)
        raise conflict.explain(build, unsettled)
    conflict.forget(build)
    states |= _take_states(build, (build.source / name for name in (*copied, *patched)))
    return Outcome(Patched({name: versions[name] for name in patched}), states, patched)


def _apply_patches(build: Build, files: PatchedFiles) -> tuple[Conflict | None, dict[str, Path]]:
    """Stops at a patch that conflicts, and then returns the conflict and the files of the unfinished merge."""
    for patch in build.recipe.patches:
        path = build.project.root / patch
        merge = files.apply(path)
        if not merge:
            continue
        if build.is_portable or build.recipe.name not in build.plan.own:
            raise conflict.explain_elsewhere(build, patch, merge.unfinished)
        merged = {name: merge.tree / name for name in merge.names}
        versions = {name: _version_in_tree(build, name, path) for name, path in merged.items()}
        return Conflict(patch, os.fsdecode(path.read_bytes()), merge.unfinished, versions), merged
    return None, {}


def _stage_in_clone(build: Build, files: PatchedFiles, written: dict[str, list[str]], versions: dict[str, str]) -> None:
    """With the patches in the index, `git diff` shows only the user's edits. What the user has staged since stays."""
    names = files.names | written.keys()
    if names:
        repository = Repository(build.source)
        staged = repository.list_changed_in_git(build.checkout.commit)
        unchanged = {name for name in staged if name in written and written[name][-1] == versions.get(name)}
        repository.stage(names - unchanged - set(edits.list_removed(build)), files.tree)


def _save_staged_versions(build: Build, log: Log) -> None:
    """Our copy of a `path` source's repository is about to be replaced, and its index with it."""
    backup = edits.name_backup_folder(build)
    for name, content in edits.read_staged_edits(build).items():
        fs.write(backup / name, content)
        log.say(f"your staged version of {name} was moved to {build.project.shown(backup / name)}")


def _stage_in_copied_repository(build: Build, files: PatchedFiles, removed: list[str]) -> None:
    """The same for our copy of a `path` source's repository, in which that source's own changes are no edits either."""
    if build.recipe.path and (build.origin / ".git").exists() and edits.holds_unchanged_copy(build.source):
        repository = Repository(build.source)
        uncommitted = set(repository.list_unstaged()) - files.names
        repository.stage(uncommitted, build.origin)
        repository.stage(files.names, files.tree)
        repository.stage(removed, build.source)  # the repository has just been copied anew


def _copy_folders(build: Build, wanted: list[str]) -> States:
    """Gives the tree the origin's empty folders and no others, and the origin's repositories."""
    for folder in sorted(fs.folders(build.source).keys() - wanted, reverse=True):
        with suppress(OSError):  # it is not empty
            (build.source / folder).rmdir()
    for folder in wanted:
        with suppress(FileExistsError, NotADirectoryError):  # a patch has put a file there
            (build.source / folder).mkdir(parents=True)
    return PrivateRepositories(build).copy_to_patched_source(wanted)


def _take_states(build: Build, paths: Iterable[Path]) -> States:
    inputs = (Input(Kind.EXISTENCE if path.is_symlink() else Kind.CONTENT, str(path)) for path in paths)
    return Snapshot(build.project).states(inputs)


def _read_origin(build: Build) -> tuple[list[str], list[str], States]:
    """Returns the files and the folders to copy from a `path` or an archive, and the states that show a change."""
    folders = fs.folders(build.origin, frozenset(map(str, build.project.own_folders)))
    states = states_of(build.project, Kind.LISTING, (build.origin / folder for folder in folders))
    # The files are listed after those states, so that a file that is added in between shows next time.
    names = [name for name in build.listing(build.origin) if not is_litter(name)]
    return names, list(folders), states | _take_states(build, (build.origin / name for name in names))


def _version_in_tree(build: Build, name: str, path: Path) -> str:
    """A link that leaves a copied source must still lead where it did."""
    if path.is_symlink() and build.recipe.path:
        target = os.path.join(os.path.dirname(name), os.readlink(path))
        if leaves(target):
            real, top = (build.origin / target).resolve(), build.origin.resolve()
            relative = os.path.relpath(real, (top / name).parent)
            return f"{LINK_PREFIX}{relative if real.is_relative_to(top) else real}"
    return edits.version_of(build, path)
