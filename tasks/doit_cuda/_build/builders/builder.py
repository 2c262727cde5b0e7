"""What a build system has to provide. No builder knows what a build read; the observer does."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from ..._core.log import Log
from ..._trace.inputs import States
from ..._trace.jobs import Job
from ..observed_run import ObservedRun
from ..plan import Build
from .build_folder import BuildFolder
from .source_copy import SourceCopy


class Configured(NamedTuple):
    #: The state of all that configuring read and made.
    states: States
    #: Stands for the compilers, with all their parts.
    toolchain: str = ""
    #: Nothing could be observed, so the configuration never counts as up to date.
    unobserved: bool = False
    #: All that the configuration rests on is in `states`, so the build cache may keep the build.
    complete: bool = True


class Builder(ABC):
    """A builder must have `describe` and `compile`. By default it builds in a private copy of the source."""

    def __init__(self, build: Build) -> None:
        self.build = build
        #: The recipe's subdir within the build folder.
        self.working_dir = build.build_dir / build.recipe.subdir

    @abstractmethod
    def describe(self) -> object:
        """Returns all that we hand to the tool, such as its arguments, as JSON. Another value means another build."""

    @abstractmethod
    def compile(self, run: ObservedRun, log: Log) -> None:
        """Starts each command through `run`. The outputs of whatever has changed are removed already."""

    def configure(self, log: Log) -> Configured:
        return Configured({})

    def install(self, log: Log) -> States:
        """Fills the install folder for the recipes that need this one, which search a copied source too."""
        return {}

    @cached_property
    def folder(self) -> BuildFolder:
        return SourceCopy(self.build, self.describe)

    def find_obsolete_jobs(self, jobs: Collection[Job]) -> set[str]:
        """After a new configuration, returns the ids of the jobs that are no longer part of the build."""
        return set()

    def reveal_prerequisites(self, run: ObservedRun) -> None:  # noqa: B027
        """After `compile`, if a program went unobserved: has the tool look at each input that it has learnt of."""
