"""A project: its folder, its settings and its cache."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from .._core import fs
from .._core.cache import Cache
from . import pyproject, settings
from .lockfile import Lockfile

#: The name of a bundle's file starts with this.
BUNDLE = "doit-cuda-bundle"
_ARCHIVE_ENDINGS = (".whl", ".tar.gz", ".partial")


class Project:
    def __init__(self, root: Path, arguments: Mapping[str, object]) -> None:
        """`arguments` are the settings from the command line or from doit's API."""
        self.root = root
        self.work = root / ".work"
        self.dist = root / "dist"
        #: This file lists what `doit develop` has installed.
        self.developed = self.work / ".developed.json"
        #: This file has the checksums of what we wrote to dist/, by name.
        self.made = self.work / ".made.json"
        self.pyproject = pyproject.Pyproject(root)
        #: `places` says where each setting that is not a default came from.
        self.settings, self.places = settings.resolve(root, self.pyproject, arguments)
        self.outputs = Path(os.path.normpath(root / self.settings.output_dir))
        self.runs, self.faults = self.outputs / "runs", self.outputs / "faults"
        self.nodes = self.outputs / ".nodes"
        self.lock = Lockfile(root, self.work, update=self.settings.update)
        #: Whether this run is to fill package_dir, and so must not rely on it.
        self.downloading = False

    @cached_property
    def own_folders(self) -> tuple[Path, ...]:
        """These are never part of a source, even if the source is the project's own folder."""
        # An output_dir that holds the project holds its sources too, so only some folders in it are ours.
        ours = (self.runs, self.faults, self.nodes)
        evidence = ours if self.root.is_relative_to(self.outputs) else (self.outputs,)
        caches = (self.shared_cache, self.build_cache or self.work)
        return (self.work, self.root / "Outputs", *evidence, *self._list_ours_in_dist(), *caches)

    def _list_ours_in_dist(self) -> list[Path]:
        """Some projects keep sources in dist/, and then only the archives that we wrote there are ours."""
        if self.dist.is_file() or not all(path.name.endswith(_ARCHIVE_ENDINGS) for path in self.dist.glob("*")):
            return [self.dist / name for name in fs.load(self.made) or ()]
        return [self.dist]

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.root, self.work, lambda: self.writable_cache("machines"))

    @property
    def shared_cache(self) -> Path:
        """Returns the folder that all projects share."""
        if self.settings.cache_dir:
            return Path(os.path.normpath(self.root / self.settings.cache_dir))
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        return Path(user_cache, "doit-cuda").absolute()

    def writable_cache(self, name: str) -> Path:
        """Returns a folder in the shared cache or, if that cannot be written, in .work."""
        folder = self.shared_cache / name
        nearest_existing = next(filter(os.path.lexists, (folder, *folder.parents)))
        if nearest_existing.is_dir() and os.access(nearest_existing, os.W_OK):
            return folder
        return self.work / ".cache" / name

    @property
    def package_dir(self) -> Path:
        """Returns the folder that `doit download` fills. Ask only if the setting of that name is set."""
        return self.root / (self.settings.package_dir or "")

    @property
    def build_cache(self) -> Path | None:
        chosen = self.settings.build_cache
        if chosen == "off":
            return None
        return self.root / chosen if chosen else self.shared_cache / "builds"

    @property
    def bundle(self) -> Path:
        """Returns the file that `doit bundle` writes."""
        device = "-cpu" if self.settings.device == "cpu" else ""
        return self.dist / f"{BUNDLE}{device}-{os.uname().machine}.tar.gz"

    def shown(self, path: Path | str) -> str:
        """Returns the path as messages and doit's tasks name it: relative, if it is inside the project."""
        return str(path).removeprefix(f"{self.root}/")


def data(name: str) -> Path:
    """Returns the folder `patches` or `extension`: inside an installed package, or beside `tasks/` in a checkout."""
    package = Path(__file__).resolve().parents[1]
    packed = package / "_data" / name
    return packed if packed.is_dir() else package.parents[1] / name
