"""Removes what the build made, and nothing else."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from .._core import console, fs
from .._core.process import shown
from .._core.text import list_briefly
from .._project.project import Project
from .._project.recipe import Recipe
from .._project.settings import BUILD_TYPES
from .._python.pip import uninstall_recipes
from . import strays
from .environment import find_ccache
from .plan import Build, Plan
from .sources import edits
from .sources.users_files import UsersFiles

# These are the names that this release or an earlier one makes.
_STEP = "(clone|patch|deps|configure|build|install|ctest|diff|wheel|trial|develop|download|lock)"
_HALF_WRITTEN = r"\.\w+\.partial"
_OURS_IN_WORK = re.compile(
    rf"\.(cache|developed|made|moved|state)\.json|\.(cache|jobs|(moved\.)?lock|packages|passed)|{_HALF_WRITTEN}"
)
_OURS_IN_A_RECIPE = re.compile(
    rf"{_STEP}\.(stamp|names|receipt|inputs|fingerprint|digests|seen|quick|log|trace\.json|events(\.unchanged)?)|{_HALF_WRITTEN}"
    r"|(src|pristine|build|develop|wheel)(\.old|\.partial)?|deps|install|configured|jobs|tree|patching|python|trial|.*-linux_\w+\.whl"
    r"|headers|\.(cache|clock)|(tree|pristine)\.digests|(toolchain|headers)\.txt|compile_commands\.json"
    r"|(pin|written|modes|generated|conflict|jobs|ledger|copied|configured|unobserved|listing)\.json"
    r"|(toolchain|foundation|develop|merged)\.json"
)
_TYPE_FOLDERS = [name.lower() for name in BUILD_TYPES]
_SHARED_CACHES = (
    *("builds", "compilers", "environments", "launchers", "machines", "observer", "packages", "patches", "pythons"),
    *("repodata", "repositories", "sources", "strays", "toolkits"),
)


def note_made(project: Project, path: Path) -> None:
    """Remembers a file in dist/ as ours to remove."""
    if path.parent.resolve() == project.dist.resolve():
        checksums = fs.load(project.made) or {}
        fs.save(project.made, {**checksums, path.name: fs.sha256(path)})


def clean(plan: Plan, *, dry_run: bool, only: str | None = None, spare: Collection[Path] = ()) -> None:
    """Cleans the recipe `only`, or else everything but the files in `spare`."""
    project = plan.project

    def must_uninstall(recipe: str) -> bool:
        """A package goes with a recipe that it needs."""
        needs = plan.build(recipe).needs if recipe in plan.recipes else []
        return only in (None, recipe, *(need.recipe.name for need in needs))

    if not project.work.is_symlink():
        uninstall_recipes(project, must_uninstall, dry_run=dry_run)
    for folder in (project.work, project.dist):
        if folder.is_symlink():
            console.say(f"keeping {folder.name}: it is a symbolic link, and what it leads to is left alone")
    in_dist = [] if only else _find_ours_in_dist(project)
    paths = in_dist + _find_ours_in_work(plan, only, spare, dry_run=dry_run)
    for name, group in groupby(paths, lambda path: _summarize(project, path)):
        console.say(f"{'would remove' if dry_run else 'removing'} {name}")
        if not dry_run:
            for path in group:
                _remove(path)
    if in_dist and not dry_run:
        with suppress(OSError):  # it holds other files too
            project.dist.rmdir()
    if not only:
        _name_shared_caches(project)


def _find_ours_in_dist(project: Project) -> list[Path]:
    if project.dist.is_symlink():
        return []
    checksums = {project.dist / name: checksum for name, checksum in (fs.load(project.made) or {}).items()}
    return [path for path, checksum in checksums.items() if path.is_file() and fs.sha256(path) == checksum]


def _find_ours_in_work(plan: Plan, only: str | None, spare: Collection[Path], *, dry_run: bool) -> list[Path]:
    project = plan.project
    if project.work.is_symlink() or not project.work.is_dir():
        return []
    ours = []
    for path in sorted(project.work.iterdir()):
        if path in spare or only not in (None, path.name.partition("@")[0]):
            continue
        if _OURS_IN_WORK.fullmatch(path.name):
            ours.append(path)
        elif _is_folder_of_a_recipe(path):
            _sort_out_build_folders(Build(plan, Recipe(path.name), None), dry_run=dry_run)
            ours += _find_ours_in_recipe(project, path, _find_edits_to_keep(plan, path))
        else:
            _say_not_ours(project, path)
    return ours


def _sort_out_build_folders(build: Build, *, dry_run: bool) -> None:
    """Moves the user's files out of them, and removes what the build made beside them."""
    for step in () if dry_run else ("build", "configure"):
        strays.remove(build, step)
    for type_dir in (build.folder, *(build.folder / name for name in _TYPE_FOLDERS)):
        if type_dir.is_symlink():
            continue
        folders = [type_dir / name for name in ("build", "install", "tree", "develop", "pristine")]
        users_files = UsersFiles(build, *folders)
        if dry_run:
            messages = [
                f"would keep your files in {build.project.shown(path)}" for path in filter(users_files.find, folders)
            ]
        else:
            messages = users_files.move_aside()
        for message in messages:
            console.say(message)


def _find_edits_to_keep(plan: Plan, folder: Path) -> list[Path]:
    """The folder may be that of a recipe which is gone from pyproject.toml."""
    kept = sorted(folder.glob(f"{edits.BACKUP_PREFIX}*"))
    for path in kept:
        console.say(f"keeping {plan.project.shown(path)}: it holds your edits; remove it when you are done with them")
    if edited := edits.find_edits(Build(plan, Recipe(folder.name), None)):
        console.say(f"keeping {plan.project.shown(folder)}/src: it holds your edits ({list_briefly(edited)})")
        kept += [folder / name for name in ("src", *edits.RECORDS)]
    return kept


def _find_ours_in_recipe(project: Project, folder: Path, kept: list[Path]) -> list[Path]:
    """Returns the folder itself if all in it is ours."""
    ours, is_all_ours = [], not kept
    for path in _list_in_order_of_removal(folder):
        if path in kept:
            continue
        if path.name in _TYPE_FOLDERS and _is_folder_of_a_recipe(path):
            inner = _find_ours_in_recipe(project, path, [])
            ours += inner
            is_all_ours = is_all_ours and inner == [path]
        elif _OURS_IN_A_RECIPE.fullmatch(path.name):
            ours.append(path)
        else:
            _say_not_ours(project, path)
            is_all_ours = False
    return [folder] if is_all_ours else ours


def _list_in_order_of_removal(folder: Path) -> list[Path]:
    """Receipts go first, so that a clean that is cut short leaves nothing that looks finished. Logs go last."""
    return sorted(folder.iterdir(), key=lambda path: (path.suffix != ".receipt", path.suffix == ".log", path))


def _is_folder_of_a_recipe(folder: Path) -> bool:
    if folder.is_symlink() or not folder.is_dir():
        return False
    names = os.listdir(folder)
    return not names or any(re.fullmatch(rf"{_STEP}\.(log|stamp)|(pin|written)\.json", name) for name in names)


def _say_not_ours(project: Project, path: Path) -> None:
    console.say(f"keeping {project.shown(path)}: the build did not make it")


def _remove(path: Path) -> None:
    old_tree = path.with_name("src.old")
    if _is_folder_of_a_recipe(path):
        for part in _list_in_order_of_removal(path):
            _remove(part)
    elif path.name == "src" and not os.path.lexists(old_tree):
        path = path.rename(old_tree)  # in one step, so that no half-removed tree is ever taken for a checkout
    fs.remove(path)


def _summarize(project: Project, path: Path) -> str:
    parts = path.relative_to(project.root).parts
    return "/".join(parts) if len(parts) == 2 else f"the rest of {'/'.join(parts[:2])}"


def _name_shared_caches(project: Project) -> None:
    # Only our own parts are named, as cache_dir may be a folder with other uses.
    folders = list(filter(Path.is_dir, (project.shared_cache / name for name in _SHARED_CACHES)))
    if folders and not project.settings.cache_dir:
        folders = [project.shared_cache]
    if folders:
        console.say(f"The caches that projects share remain. To empty them: {shown(['rm', '-rf', *folders])}")
    # A folder that the user has chosen may be a team's, so no command to remove it is offered.
    if project.build_cache and project.build_cache.is_dir() and project.build_cache.parent != project.shared_cache:
        console.say(f"The build cache in {project.build_cache} is left as it is.")
    if find_ccache():
        console.say("ccache's cache remains too. To empty it: ccache --clear")
