"""A patch that could not be merged, and that the user is to finish in .work/NAME/src."""

from pathlib import Path
from typing import NamedTuple

from ..._core import fs
from ..._core.errors import Error
from ..._core.text import list_briefly
from ..plan import Build

RECORD = "conflict.json"
#: A file with this ending holds what could not be applied to the file of the same name.
REJECTS = ".rej"
#: The names of the three sides in the conflict markers.
OURS, BASE, THEIRS = "the source", "what the patch expects", "the patch"


class Conflict(NamedTuple):
    #: The patch, as the recipe names it.
    patch: str
    #: What the patch holds, so that a changed patch makes another conflict.
    text: str
    #: The files with conflict markers, and the files of rejects.
    unfinished: list[str]
    #: What the merge has made of each file that the patch names.
    versions: dict[str, str]


def load(build: Build) -> Conflict | None:
    fields = fs.load(build.folder / RECORD)
    return Conflict(**fields) if fields and build.source.is_dir() else None


def save(build: Build, conflict: Conflict) -> None:
    fs.save(build.folder / RECORD, conflict._asdict())


def forget(build: Build) -> None:
    fs.remove(build.folder / RECORD)


def _is_unfinished(path: Path) -> bool:
    if not path.is_file():
        return False
    markers = {f"<<<<<<< {OURS}".encode(), f"||||||| {BASE}".encode(), f">>>>>>> {THEIRS}".encode()}
    return path.name.endswith(REJECTS) or not markers.isdisjoint(path.read_bytes().splitlines())


def list_unfinished(build: Build, conflict: Conflict) -> list[str]:
    return [name for name in conflict.unfinished if _is_unfinished(build.source / name)]


def explain(build: Build, conflict: Conflict) -> Error:
    """Says what is left to do."""
    paths = [build.project.shown(build.source / name) for name in list_unfinished(build, conflict)]
    marked = [path for path in paths if not path.endswith(REJECTS)]
    rejects = [path for path in paths if path.endswith(REJECTS)]
    patch, command = build.project.shown(build.project.root / conflict.patch), f"  doit diff:{build.name} amend=true"
    if not paths:
        problem = f"you have settled the conflicts of the patch {patch}, but have not saved that patch yet."
        return Error(problem, "Save the patch with this command, and run again:", command)
    return Error(
        f"the patch {patch} does not apply to {build.name}, and is left for you to finish.",
        *(f"Edit {path}: settle each conflict between <<<<<<< and >>>>>>>." for path in marked),
        *(f"Apply the rejected hunks in {path} by hand, and remove that file." for path in rejects),
        "Then save the patch with this command, and run again:",
        command,
    )


def explain_elsewhere(build: Build, patch: str, unfinished: list[str]) -> Error:
    """For a patch that is not to be finished in this build's source."""
    problem = f"the patch {build.project.shown(patch)} does not apply: it conflicts in {list_briefly(unfinished)}."
    if build.recipe.name not in build.plan.own:
        return Error(problem, f"Take another rev=, or declare a recipe {build.recipe.name} with patches of your own.")
    return Error(problem, f"Run `doit patch:{build.recipe.name}`, which says how to finish it.")
