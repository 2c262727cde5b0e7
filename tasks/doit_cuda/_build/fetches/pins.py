"""Which files and commits a step of a recipe is to fetch, as the lock or package_dir says."""

from pathlib import Path

from ..._core import fs
from ..._project import lockfile
from ..._project.lockfile import Entry
from ..._store.keys import digest_of
from ..plan import Build

_STEPS = ("configure", "build", "install")


def _index_file(build: Build, step: str) -> Path:
    return build.project.package_dir / "fetched" / f"{build.recipe.name}.{step}.json"


def find_locked(build: Build, step: str) -> Entry | None:
    return build.project.lock.get("fetched", lockfile.fetch_key(build.recipe.name, step))


def find_carried(build: Build, step: str) -> Entry | None:
    """`doit download` itself relies on nothing in package_dir, and update=true asks for what is newer."""
    project = build.project
    if not project.settings.package_dir or project.downloading or project.settings.update:
        return None
    fields = fs.load(_index_file(build, step))
    return Entry(**fields) if fields else None


def save_carried(build: Build, step: str, entry: Entry) -> None:
    fs.save(_index_file(build, step), {"files": entry.files, "repositories": entry.repositories})


def is_being_recorded(build: Build) -> bool:
    """Whether this run is to see all that the recipe takes from outside, for the lock or for package_dir."""
    return build.recipe.name in build.plan.own and (build.project.lock.may_grow or build.project.downloading)


def describe(build: Build) -> str:
    """Returns a digest of all that fixes the recipe's fetches and Python packages, or "" if nothing does."""
    locked = build.project.lock.list_tables_of(build.recipe.name)
    carried = [entry for step in _STEPS if (entry := find_carried(build, step))]
    return digest_of([locked, carried]) if locked or carried else ""
