"""What a build system has to do. None of them knows what a build read; the observer does."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from ..._core.log import Log
from ..._trace.seen import Seen, World
from ..ledger import Ledger
from ..plan import Build
from ..watch import Watch


class Configured(NamedTuple):
    seen: Seen
    #: Stands for the compilers, with all their parts.
    toolchain: str = ""
    #: As for `Built`.
    unknown: bool = False
    complete: bool = True


class Builder(Protocol):
    build: Build

    def __init__(self, build: Build) -> None: ...

    def environment(self) -> dict[str, str]:
        """For `run`."""

    def description(self) -> object:
        """All that we hand to the tools, as JSON. It is part of the key in the cache of finished builds."""

    def configure(self, log: Log) -> Configured:
        """The configure step. It keeps the outputs that are in the ledger."""

    def basis(self) -> object:
        """What can change an output, unseen by the ledger. When it changes, all is built again."""

    def lay_out(self) -> None:
        """Put in the build folder what no job makes. It is called again after files were removed."""

    def given(self) -> Collection[str]:
        """The files in the build folder that must never be removed, even if a job wrote to them."""

    def is_as_laid_out(self, path: str, world: World) -> bool:
        """Whether a file in the build folder that no job made is still as `configure` or `lay_out` left it."""

    def empty(self) -> None:
        """Remove all that jobs may have made."""

    def obsolete(self, ledger: Ledger) -> set[str]:
        """After a new configuration: the jobs that are no longer part of the build."""

    def forget(self, outputs: Collection[str]) -> None:
        """Have these made again. They are in the source, so not ours to remove."""

    def keeps_times(self, path: str) -> bool:
        """Whether a file's time changes only with its content, so that it need not be made to look old."""

    def run(self, watch: Watch, log: Log, ledger: Ledger) -> Iterator[str]:
        """Run the commands through `watch`, and yield each one's job when it has succeeded."""

    def show_known_inputs(self, watch: Watch) -> None:
        """After `run`, if a program went unobserved: have the tool look at each input that it has learnt of."""

    def in_terms_of_the_source(self, seen: Seen, world: World) -> Seen:
        """`seen`, and what else must hold for `lay_out` to change nothing."""

    def install(self, log: Log) -> Seen:
        """Fill the install folder, for the recipes that need this one."""
