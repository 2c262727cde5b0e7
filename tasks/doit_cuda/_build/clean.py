"""Removes what the build made, and nothing else."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from .. import _lazy
from .._core import console, fs
from .._core.process import shown
from .._project.project import Project
from .._project.recipe import Recipe
from .._project.settings import BUILD_TYPES
from . import edits
from .environment import ccache
from .plan import Build, Plan

# What this release or an earlier one makes.
_STEP = "(clone|patch|deps|configure|build|install|ctest|wheel|trial|develop|download|lock)"
_HALF_WRITTEN = r"\.\w+\.partial"
_IN_WORK = re.compile(
    rf"\.(cache|developed|made|moved|state)\.json|\.(cache|jobs|(moved\.)?lock|packages|passed)|{_HALF_WRITTEN}"
)
_IN_A_RECIPE = re.compile(
    rf"{_STEP}\.(stamp|names|receipt|seen|quick|log|events(\.unchanged)?)|{_HALF_WRITTEN}"
    r"|(src|pristine|build|develop|wheel)(\.old|\.partial)?|deps|install|patching|python|trial|.*-linux_\w+\.whl"
    r"|\.clock|(toolchain|headers)\.txt"
    r"|(pin|written|generated|ledger|copied|configured|unobserved|listing|toolchain|foundation|develop|merged)\.json"
)
_VARIANTS = [name.lower() for name in BUILD_TYPES]
_ORDER = {".receipt": -1, ".log": 1}
_CACHES = (
    *("builds", "compilers", "environments", "machines", "observer", "packages", "pythons", "repodata", "sources"),
    "toolkits",
)


def _made_path(project: Project) -> Path:
    return project.work / ".made.json"


def note_made(project: Project, path: Path) -> None:
    """Remember a file in dist/ as ours to remove."""
    if path.parent.resolve() == project.dist.resolve():
        made = fs.load(_made_path(project)) or {}
        fs.save(_made_path(project), {**made, path.name: fs.sha256(path)})


def _doomed_in(plan: Plan, folder: Path) -> Iterator[Path]:
    """In a recipe's folder, which may be that of a recipe that is gone from pyproject.toml."""
    edited = edits.find(Build(plan, Recipe(folder.name), None))
    kept = sorted(folder.glob(f"{edits.KEPT}*"))
    for path in kept:
        console.say(f"keeping {plan.project.shown(path)}: it holds your edits; remove it when you are done with them")
    if edited:
        more = f" and {len(edited) - 3} more" if len(edited) > 3 else ""
        console.say(f"keeping {plan.project.shown(folder)}/src: it holds your edits ({', '.join(edited[:3])}{more})")
        kept += [folder / name for name in ("src", "pin.json", "written.json", "generated.json")]
    yield from _ours_in(plan.project, folder, kept)


def _ours_in(project: Project, folder: Path, kept: list[Path]) -> list[Path]:
    """Receipts come first, so that a clean that is cut short leaves nothing that looks finished. Logs come last."""
    doomed, is_whole = [], not kept
    for path in sorted(set(folder.iterdir()) - set(kept), key=lambda path: (_ORDER.get(path.suffix, 0), path)):
        if path.name in _VARIANTS and _is_of_a_recipe(path):
            inner = _ours_in(project, path, [])
            doomed += inner
            is_whole &= inner == [path]
        elif _IN_A_RECIPE.fullmatch(path.name):
            doomed.append(path)
        else:
            _keep(project, path)
            is_whole = False
    return [folder] if is_whole else doomed


def _is_of_a_recipe(folder: Path) -> bool:
    if folder.is_symlink() or not folder.is_dir():
        return False
    names = os.listdir(folder)
    return not names or any(re.fullmatch(rf"{_STEP}\.(log|stamp)|(pin|written)\.json", name) for name in names)


def _keep(project: Project, path: Path) -> None:
    console.say(f"keeping {project.shown(path)}: the build did not make it")


def _remove(path: Path) -> None:
    if _is_of_a_recipe(path):
        for part in sorted(path.iterdir(), key=lambda part: (_ORDER.get(part.suffix, 0), part)):
            _remove(part)
    elif path.name == "src" and not os.path.lexists(old := path.with_name("src.old")):
        path = path.rename(old)  # one step, so that no half-removed tree is ever taken for a checkout
    fs.remove(path)


def _in_short(project: Project, path: Path) -> str:
    parts = path.relative_to(project.root).parts
    return "/".join(parts) if len(parts) == 2 else f"the rest of {'/'.join(parts[:2])}"


def _name_caches(project: Project) -> None:
    # Only our own parts, as cache_dir may be a folder with other uses.
    parts = [path for name in _CACHES if (path := project.shared_cache / name).is_dir()]
    if parts and not project.settings.cache_dir:
        parts = [project.shared_cache]
    if (builds := project.build_cache) and builds.is_dir() and builds.parent != project.shared_cache:
        parts.append(builds)
    if parts:
        console.say(f"The caches that projects share remain. To empty them: {shown(['rm', '-rf', *parts])}")
    if ccache():
        console.say("ccache's own remains too. To empty it: ccache --clear")


def clean(plan: Plan, *, dry_run: bool, only: str | None = None, spare: Collection[Path] = ()) -> None:
    """Clean one recipe, or everything but the files in `spare`."""
    project = plan.project
    doomed = []
    if project.developed.exists() and not project.work.is_symlink():
        _lazy.installs.uninstall_recipes(plan, only, dry_run=dry_run)
    for folder in (project.work, project.dist):
        if folder.is_symlink():
            console.say(f"keeping {folder.name}: it is a symbolic link, and what it leads to is left alone")
    if not only and not project.dist.is_symlink():
        for name, checksum in (fs.load(_made_path(project)) or {}).items():
            if (path := project.dist / name).is_file() and fs.sha256(path) == checksum:
                doomed.append(path)
    if project.work.is_dir() and not project.work.is_symlink():
        for folder in sorted(project.work.iterdir()):
            if folder in spare or only not in (None, folder.name.partition("@")[0]):
                continue
            if _IN_WORK.fullmatch(folder.name):
                doomed.append(folder)
            elif _is_of_a_recipe(folder):
                doomed += _doomed_in(plan, folder)
            else:
                _keep(project, folder)
    for name, paths in groupby(doomed, lambda path: _in_short(project, path)):
        console.say(f"{'would remove' if dry_run else 'removing'} {name}")
        for path in () if dry_run else paths:
            _remove(path)
    if not dry_run and any(path.parent == project.dist for path in doomed):
        with suppress(OSError):
            os.rmdir(project.dist)
    if not only:
        _name_caches(project)
