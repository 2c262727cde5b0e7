"""What a build system has to provide. No builder knows what a build read; the observer does."""

import os
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..._core import fs
from ..._core.log import Log
from ..._trace.inputs import States
from ..build_folder import BuildFolder, SourceCopy
from ..observed_run import ObservedRun
from ..plan import Build


class Configured(NamedTuple):
    #: The state of all that configuring read and made.
    states: States
    #: Some program could not be observed, so the configuration never counts as up to date.
    unobserved: bool = False
    #: All that the configuration rests on is in `states`, so the build cache may keep the build.
    complete: bool = True


def list_staged(folder: Path, top: Path = Path("/")) -> dict[Path, Path]:
    """Returns a folder's files, links and empty folders, by their places if the folder were `top`."""
    paths = [folder / name for name in fs.walk(folder)]
    paths += (Path(inner) for inner, subfolders, files in os.walk(folder) if not (subfolders or files))
    return {top / path.relative_to(folder): path for path in paths if path != folder}


class Builder(ABC):
    """A builder must have `describe` and `compile`. By default it builds in a private copy of the source."""

    #: What its jobs write into our copy of the source stays there until the next configure step.
    unpacks_into_source = False

    def __init__(self, build: Build, users_prefix: Path | None = None) -> None:
        """With `users_prefix`, the project is configured for that prefix, but installs below the install folder."""
        self.build = build
        self.prefix = users_prefix or build.install_dir
        self.destdir = str(build.install_dir) if users_prefix else ""
        self.must_install = bool(users_prefix) or build.is_needed
        #: The recipe's subdir within the build folder.
        self.working_dir = build.build_dir / build.recipe.subdir

    def with_prefix(self, text: str) -> str:
        """{prefix} in a define is the install folder, and stands for the user's prefix while we build for that."""
        return text.replace(str(self.build.install_dir), str(self.prefix))

    @abstractmethod
    def describe(self) -> object:
        """Returns all that we hand to the tool, such as its arguments, as JSON. It is part of the build cache's key."""

    @abstractmethod
    def compile(self, run: ObservedRun, log: Log) -> None:
        """Builds from nothing, and starts each command through `run`, which replays what has not changed."""

    def configure(self, log: Log) -> Configured:
        return Configured({})

    def install(self, log: Log) -> States:
        """Fills the install folder for the recipes that need this one, which search a copied source too."""
        return {}

    def depends_on_prefix(self) -> bool:
        """If so, `doit install` configures and builds once more, for the user's prefix."""
        return False

    def stage(self, prefix: Path, scratch: Path, log: Log) -> dict[Path, Path]:
        """Returns the files to install, by where they belong. By default, they are those in the install folder."""
        folder = self.build.install_dir
        return list_staged(folder) if self.destdir else list_staged(folder, top=folder)

    @cached_property
    def folder(self) -> BuildFolder:
        return SourceCopy(self.build)
