"""Removes what the build made, and nothing else."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from .. import _console, _files
from .._project import Project
from . import edits
from .plan import Build, Plan
from .recipe import Recipe


def _made_path(project: Project) -> Path:
    return project.work / ".made.json"


def note_made(project: Project, path: Path) -> None:
    """Remember a file in dist/ as ours to remove."""
    if path.parent.resolve() == project.dist.resolve():
        made = _files.load(_made_path(project)) or {}
        _files.save(_made_path(project), {**made, path.name: _files.sha256(path)})


def _doomed_in(plan: Plan, folder: Path) -> Iterator[Path]:
    if folder.is_symlink() or not folder.is_dir():
        yield folder
        return
    # The folder's recipe may be gone from pyproject.toml; finding edits needs only its name.
    edited = edits.find(Build(plan, Recipe(folder.name), None))
    kept = sorted(folder.glob(f"{edits.KEPT}*"))
    for path in kept:
        _console.say(f"keeping {plan.project.shown(path)}: it holds your edits; remove it when you are done with them")
    if edited:
        more = f" and {len(edited) - 3} more" if len(edited) > 3 else ""
        _console.say(f"keeping {plan.project.shown(folder)}/src: it holds your edits ({', '.join(edited[:3])}{more})")
        kept += [folder / name for name in ("src", "pin.json", "written.json", "generated.json")]
    # Receipts go first, so that a clean that is cut short leaves nothing that looks finished.
    parts = sorted(set(folder.iterdir()) - set(kept), key=lambda path: (path.suffix != ".receipt", path))
    yield from parts if kept else [folder]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        for receipt in path.glob("*.receipt"):
            receipt.unlink()
        if (path / "src").is_dir() and not (path / "src.old").exists():
            (path / "src").rename(path / "src.old")
    _files.remove(path)


def clean(plan: Plan, *, dry_run: bool, only: str | None = None, spare: Collection[Path] = ()) -> None:
    """Clean one recipe, or everything but the files in `spare`."""
    project = plan.project
    doomed = []
    for folder in (project.work, project.dist):
        if folder.is_symlink():
            _console.say(f"keeping {folder.name}: it is a symbolic link, and what it leads to is left alone")
    if not only and not project.dist.is_symlink():
        for name, checksum in (_files.load(_made_path(project)) or {}).items():
            if (path := project.dist / name).is_file() and _files.sha256(path) == checksum:
                doomed.append(path)
    if project.work.is_dir() and not project.work.is_symlink():
        for folder in sorted(project.work.iterdir()):
            if folder not in spare and only in (None, folder.name.partition("@")[0]):
                doomed += _doomed_in(plan, folder)
    for path in doomed:
        _console.say(f"{'would remove' if dry_run else 'removing'} {project.shown(path)}")
        if not dry_run:
            _remove(path)
    if not dry_run and any(path.parent == project.dist for path in doomed):
        with suppress(OSError):
            os.rmdir(project.dist)
