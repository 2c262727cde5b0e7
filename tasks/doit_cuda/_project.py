"""A project: its folder, its settings and its cache."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from . import _config, _settings
from ._cache import Cache

BUNDLE = "doit-cuda-bundle"


class Project:
    def __init__(self, root: Path, arguments: Mapping[str, object]) -> None:
        self.root = root
        self.work = root / ".work"
        self.outputs = root / "Outputs"
        self.dist = root / "dist"
        self.own_folders = (self.work, self.outputs, self.dist)
        self.pyproject = _config.Pyproject(root)
        self.settings, self.places = _settings.resolve(root, self.pyproject, arguments)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.work / ".cache.json")

    @property
    def shared_cache(self) -> Path:
        """The folder of downloads that projects share."""
        if self.settings.cache_dir:
            return self.root / self.settings.cache_dir
        return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "doit-cuda"

    @property
    def bundle(self) -> Path:
        """Where `doit bundle` writes."""
        return self.dist / f"{BUNDLE}{'-cpu' if self.settings.device == 'cpu' else ''}-{os.uname().machine}.tar.gz"

    def shown(self, path: Path | str) -> str:
        return str(path).removeprefix(f"{self.root}/")


def data(name: str) -> Path:
    """`patches` or `extension`: inside an installed package, or beside `tasks/` in a checkout."""
    package = Path(__file__).resolve().parent
    packed = package / "_data" / name
    return packed if packed.is_dir() else package.parents[1] / name
