"""A project: its folder, its settings and its cache."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from .._core.cache import Cache
from . import pyproject, settings
from .lockfile import Lockfile

BUNDLE = "doit-cuda-bundle"


class Project:
    def __init__(self, root: Path, arguments: Mapping[str, object]) -> None:
        self.root = root
        self.work = root / ".work"
        self.dist = root / "dist"
        #: Lists what `doit develop` has installed.
        self.developed = self.work / ".developed.json"
        self.pyproject = pyproject.Pyproject(root)
        self.settings, self.places = settings.resolve(root, self.pyproject, arguments)
        self.outputs = Path(os.path.normpath(root / self.settings.output_dir))
        self.runs = self.outputs / "runs"
        evidence = (root / "Outputs", self.runs if root.is_relative_to(self.outputs) else self.outputs)
        #: Never part of a source, even one that is the project's own folder.
        self.own_folders = (self.work, *evidence, self.dist, self.shared_cache, self.build_cache or self.work)
        self.lock = Lockfile(root, self.work, update=self.settings.update)
        #: Whether this run is to fill package_dir, and so must not rely on it.
        self.downloading = False

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.root, self.work, lambda: self.writable_cache("machines"))

    @property
    def shared_cache(self) -> Path:
        """The folder that projects share."""
        if self.settings.cache_dir:
            return Path(os.path.normpath(self.root / self.settings.cache_dir))
        return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "doit-cuda").absolute()

    def writable_cache(self, name: str) -> Path:
        """A folder in the shared cache or, if that cannot be written, in .work."""
        folder = self.shared_cache / name
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        return folder if nearest.is_dir() and os.access(nearest, os.W_OK) else self.work / ".cache" / name

    @property
    def build_cache(self) -> Path | None:
        chosen = self.settings.build_cache
        if chosen == "off":
            return None
        return self.root / chosen if chosen else self.shared_cache / "builds"

    @property
    def bundle(self) -> Path:
        """Where `doit bundle` writes."""
        return self.dist / f"{BUNDLE}{'-cpu' if self.settings.device == 'cpu' else ''}-{os.uname().machine}.tar.gz"

    def shown(self, path: Path | str) -> str:
        return str(path).removeprefix(f"{self.root}/")


def data(name: str) -> Path:
    """`patches` or `extension`: inside an installed package, or beside `tasks/` in a checkout."""
    package = Path(__file__).resolve().parents[1]
    packed = package / "_data" / name
    return packed if packed.is_dir() else package.parents[1] / name
