"""`doit diff`: the user's edits in .work/NAME/src, as the patch that follows the recipe's patches.

It runs no step, as a step may move edits aside, and it changes nothing in the source.
"""

import os
from collections.abc import Collection
from pathlib import Path

from ..._core import fs, process
from ..._core.errors import Error, UsageError
from ..._core.log import Log
from ..._core.text import list_briefly
from ..._store.folders import scratch_folder
from ..._trace.inputs import Snapshot, is_litter
from ..plan import Build
from . import conflict, edits, patch_copies
from .conflict import Conflict
from .diffs import read_description, read_diff
from .merging import copy_file
from .patched_files import PatchedFiles
from .repository import Repository, git_environment


def make(build: Build) -> bytes:
    """Returns the patch, which is empty if there is no edit."""
    _require_tree(build)
    log = Log(build.log("diff"), f"diff:{build.name}")
    remade, text = _compare(build, log, amends=False)
    if remade and text and not conflict.load(build):
        log.say(f"{remade} was emptied, and now holds the version that was last applied and your edits")
    return text


def amend(build: Build) -> bool:
    """Writes the edits into the patch that conflicts, or else into the last patch. Returns False if there are none."""
    _require_tree(build)
    if not (build.recipe.patches and build.recipe.name in build.plan.own):
        advice = f"Run `doit diff:{build.name} > NEW.patch`, and add that file to the patches of a recipe of yours."
        raise UsageError(f"recipe {build.name} has no patch of yours to amend.", advice)
    log = Log(build.log("diff"), f"diff:{build.name}")
    remade, text = _compare(build, log, amends=True)
    if not (remade and text):
        return False
    path = (build.project.root / remade).resolve()
    fs.write(path, text, mode=path.stat().st_mode)
    log.say(f"{remade} was written anew, with your edits")
    return True


def _compare(build: Build, log: Log, *, amends: bool) -> tuple[str | None, bytes]:
    """Returns the name of the patch that is made anew, or None for a further patch, and the patch's text."""
    unsettled = conflict.load(build)
    with scratch_folder(build.folder / "patching") as scratch:
        files = PatchedFiles(build, scratch, log, is_quiet=True)
        remade = _apply_finished_patches(build, files, unsettled)
        git = _ScratchRepository(scratch)
        names = _list_edited(build, git, log)
        if unsettled and unsettled.patch == remade:
            _require_settled(build, unsettled)
            names |= unsettled.versions.keys()
        else:
            names |= edits.list_patched(build) if remade else set()
            _require_same_origin(build, names)
        if not remade:
            names = _leave_out_saved_edits(build, files, names, log, amends=amends)
        before, after = scratch / "before", scratch / "after"
        for name in names:
            copy_file(build.source / name, after / name)
        if amends and not remade and names:
            remade = build.recipe.patches[-1]
            for name in files.names - names:  # as the patch file has them, which the user may have changed by hand
                files.copy_current(name, after)
            names |= files.names
            files = _apply_all_but_last(build, scratch / "earlier", log)
        for name in names:
            files.copy_current(name, before)
        text = git.compare(before, after)
    if not text:
        advice = f"; take {remade} out of the recipe's patches" if remade else ""
        log.say(f"{build.project.shown(build.source)} holds no edits{advice}")
    if not (remade and text):
        return remade, text
    old_text = (build.project.root / remade).read_bytes()
    text = read_description(old_text or patch_copies.read(build, remade)) + text
    patch_copies.note_made_anew(build, remade, text, was_emptied=not old_text)
    return remade, text


def _require_settled(build: Build, unsettled: Conflict) -> None:
    if conflict.list_unfinished(build, unsettled):
        raise conflict.explain(build, unsettled)
    text = (build.project.root / unsettled.patch).read_bytes()
    if text and read_diff(text) != read_diff(os.fsencode(unsettled.text)):
        raise Error(
            f"{unsettled.patch} has changed since it was merged, and the new patch would revert that change.",
            f"Run `doit patch:{build.name}`, which moves your edits aside and merges the patch again.",
        )


def _apply_all_but_last(build: Build, scratch: Path, log: Log) -> PatchedFiles:
    scratch.mkdir()
    files = PatchedFiles(build, scratch, log, is_quiet=True)
    for name in build.recipe.patches[:-1]:
        files.apply(build.project.root / name)
    return files


def _require_tree(build: Build) -> None:
    if build.source == build.origin:
        raise UsageError(
            f"recipe {build.name} has no patches, so {build.recipe.path} itself is built, and not a copy.",
            "Edit that folder, or make the first patch with `git diff --relative` or `diff -u`.",
        )
    if not build.source.is_dir() or bool(build.recipe.git) != bool(edits.load_pin(build)):
        shown = build.project.shown(build.source)
        raise Error(
            f"{shown} does not hold the source yet.", f"Run `doit patch:{build.name}`, and edit the files there."
        )


def _apply_finished_patches(build: Build, files: PatchedFiles, unsettled: Conflict | None) -> str | None:
    """Returns the patch that is being made anew, if any: it conflicts, or `doit diff > PATCH` has just emptied it."""
    patches = build.recipe.patches
    for index, name in enumerate(patches):
        path = build.project.root / name
        is_unsettled = bool(unsettled and unsettled.patch == name)
        if path.is_file() and not path.stat().st_size:
            if patches[index + 1 :] and not is_unsettled:
                raise Error(
                    f"the patch {name} is empty, and only the last patch of {build.name} can be regenerated.",
                    "Take the later patches out of the recipe, and run again to get them all as one.",
                )
            return name
        if merge := files.apply(path):
            if not is_unsettled:
                raise conflict.explain_elsewhere(build, name, merge.unfinished)
            return name
    return None


def _list_edited(build: Build, git: "_ScratchRepository", log: Log) -> set[str]:
    """Returns the files that are not as we or the build left them."""
    tree, written, modes = build.source, edits.load_written(build), edits.load_modes(build)
    if pin := edits.load_pin(build):
        repository = Repository(tree)
        repository.mend_index()
        known = {*repository.list_tracked(), *repository.list_changed_in_git(pin.commit), *written}
        missing = {name for name in known if not os.path.lexists(tree / name)}
        names = {*repository.list_changed(), *repository.list_changed_in_git(pin.commit), *missing, *written}
    else:
        known = set(written)
        names = {*fs.walk(tree), *written}

    def is_as_written(name: str) -> bool:
        has_our_content = edits.version_of(build, tree / name) in written.get(name, ())
        return has_our_content and not edits.has_users_mode(tree / name, modes.get(name))

    names -= set(edits.list_generated(build))
    names = {name for name in names if not (is_litter(name) or "__pycache__/" in name or is_as_written(name))}
    if ignored := git.list_ignored(tree, names - known):
        log.say(f"left out {list_briefly(ignored)}, which a .gitignore names")
    return names.difference(ignored)


def _leave_out_saved_edits(build: Build, files: PatchedFiles, names: set[str], log: Log, *, amends: bool) -> set[str]:
    """The patches may have changed since they were last applied, and some changes were made from these edits."""
    written, saved = edits.load_written(build), set()
    no_longer_patched = (names & edits.list_patched(build) & written.keys()) - files.names
    for name in no_longer_patched:
        files.add_pristine(name, may_be_link=True)
    for name in sorted(names & files.names | no_longer_patched):
        patched, current = (edits.version_of(build, tree / name) for tree in (files.tree, build.source))
        if patched == current or patched in written.get(name, ()):
            continue
        if (name, current) in files.stages:
            saved.add(name)
        elif amends:
            raise Error(
                f"the patches of {name} have changed since they were applied, and you have edited that file too.",
                f"Run `doit patch:{build.name}`, which moves your edit aside, and make the edit again in the new copy.",
            )
        else:
            log.say(f"note: the patches of {name} have changed; this patch reverts any change that your copy lacks")
    return names - saved


def _require_same_origin(build: Build, names: Collection[str]) -> None:
    """The patch would take back what has changed in a `path` source since it was copied."""
    if not build.recipe.path:
        return
    paths = {str(build.origin / name) for name in names}
    states = build.load_states("patch")
    for each in Snapshot(build.project).changed({each: states[each] for each in states if each.path in paths}):
        raise Error(
            f"{build.project.shown(each.path)} has changed since it was copied, and you have edited the copy too.",
            f"Run `doit patch:{build.name}`, which moves your edit aside, and make the edit again in the new copy.",
        )


class _ScratchRepository:
    """Lets git work on any folder, with none of the user's settings, and with every byte as it is."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, git_dir = scratch, scratch / "git"
        env = {name: value for name, value in git_environment(scratch).items() if not name.startswith("GIT_")}
        self._env = env | {"GIT_DIR": str(git_dir), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self._run(scratch, "git", "init", "--template=")
        fs.write(git_dir / "info/attributes", "* -text -filter -ident !eol !diff !working-tree-encoding\n")

    def _run(self, tree: Path, *command: str | Path, codes: Collection[int] = (0,)) -> bytes:
        result = process.capture(command, cwd=tree, env=self._env | {"GIT_WORK_TREE": str(tree)}, timeout=None)
        if result.code not in codes:
            raise Error(f"git cannot compare the files: {result.complaint}")
        return result.stdout

    def list_ignored(self, tree: Path, names: Collection[str]) -> list[str]:
        listing = self._scratch / "names"
        listing.write_bytes(b"".join(os.fsencode(f"./{name}\0") for name in sorted(names)))
        ignored = self._run(tree, "sh", "-c", 'git check-ignore --no-index -z --stdin <"$0"', listing, codes=(0, 1))
        return [name.removeprefix("./") for name in os.fsdecode(ignored).split("\0")[:-1]]

    def _store(self, tree: Path) -> str:
        tree.mkdir(exist_ok=True)
        self._run(tree, "git", "read-tree", "--empty")
        self._run(tree, "git", "add", "--all", "--force")
        return self._run(tree, "git", "write-tree").decode().strip()

    def compare(self, before: Path, after: Path) -> bytes:
        return self._run(self._scratch, "git", "diff-tree", "--binary", self._store(before), self._store(after))
