"""Runs any builder until its folder holds what a build from nothing would, redoing no more than it must."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.cache import MISSING
from .._core.errors import Error
from .._core.log import Log
from .._trace.jobs import NINJAS_OWN, Trace, digest
from .._trace.seen import CONTENT, EXISTENCE, OUTPUT, Seen, World
from .builders.builder import Builder
from .ledger import Ledger
from .watch import Watch, fewest, sees_nothing

_NOT_FOUND = re.compile(r".*(?:No such file|No rule to make|no known rule|cannot find).*")


class Built(NamedTuple):
    seen: Seen
    #: Nothing could be observed, so it can never be taken to be up to date.
    unknown: bool
    #: All that it rested on is in `seen`.
    complete: bool


class Incremental:
    def __init__(self, builder: Builder, log: Log) -> None:
        self._builder, self._build, self._log = builder, builder.build, log
        self._watch = Watch(self._build, log, "build", builder.environment())
        self._ledger = Ledger(self._build.ledger)
        self._basis = digest(ascii([builder.basis(), str(self._build.project.root)]))
        self._unseen: set[str] = set()
        self._unchanged: list[os.stat_result] = []
        self._unknown = self._used_network = False

    def run(self) -> Built:
        builder, ledger = self._builder, self._ledger
        self._undo_killed_run()
        while True:
            if ledger.basis != self._basis:
                self._start_again()
            builder.lay_out()
            self._undo_stale()
            try:
                self._run_once()
            except Error as error:
                if not (ledger.failed_too_early() or self._is_for_want_of_a_removed_file(error)):
                    raise
            if ledger.owed:
                self._log.say("the build tool does not know of a change, so all is built again")
                ledger.basis = ""
            elif not any(job.spoilt for job in ledger.jobs.values()):
                break
        world = self._watch.world(ledger.outputs)
        kept = {key: state for key, state in ledger.seen.items() if self._is_kept(key, state)}
        seen = builder.in_terms_of_the_source(ledger.known | kept | world.states(self._unseen), world)
        is_complete = not (self._unseen or self._has_edits(world) or self._used_network)
        return Built(seen, self._unknown, is_complete)

    def _has_edits(self, world: World) -> bool:
        """Whether it read a file that someone changed in the build folder, where a compiler's message leads them."""
        folder, outputs = self._build.build_dir, self._ledger.outputs
        real_folder = os.path.realpath(folder)
        read = (key[1:] for key in self._ledger.seen if key.startswith(f"{CONTENT}{folder}/"))
        for real in sorted(os.path.realpath(path) for path in read if path not in outputs and os.path.isfile(path)):
            path = str(folder) + real.removeprefix(real_folder)
            is_made = path in outputs or path.endswith(NINJAS_OWN) or not real.startswith(f"{real_folder}/")
            if not (is_made or self._builder.is_as_laid_out(path, world)):
                shown = self._build.project.shown
                self._log.say(
                    f"warning: the build uses {shown(path)}, which was changed in the build folder and will be lost; "
                    f"make the change in {shown(self._build.source)}"
                )
                return True
        return False

    def _is_for_want_of_a_removed_file(self, error: Error) -> bool:
        """The tool did not know that it must make the file again, as when its target is the folder around it."""
        complaints = re.sub(r"needed by \S+", "", " ".join(_NOT_FOUND.findall(str(error))))
        missing = set(re.split(r"""[\s/:,'"`]+""", complaints))
        return any(os.path.basename(path) in missing for paths in self._ledger.owed.values() for path in paths)

    def _is_tracked(self, path: str) -> bool:
        """Outputs elsewhere, such as temporary files and caches, only link one job to another."""
        return self._watch.is_in_source(path) or self._watch.is_ours(path)

    def _is_kept(self, key: str, state: str) -> bool:
        path = key[1:]
        if key[0] == OUTPUT:
            return state != MISSING and self._is_tracked(path)
        return key[0] not in (CONTENT, EXISTENCE) or OUTPUT + path not in self._ledger.seen

    def _start_again(self) -> None:
        self._ledger.reset("")
        self._ledger.save()
        self._builder.empty()
        self._watch.events.unlink(missing_ok=True)
        self._ledger.reset(self._basis)

    def _undo_killed_run(self) -> None:
        """Its jobs are not in the ledger, so nothing that it wrote can stay."""
        if self._watch.events.exists():
            trace = self._watch.trace()
            if trace.unobserved or not trace.processes:
                self._start_again()
            else:
                self._remove(trace.outputs)

    def _remove(self, paths: Collection[str]) -> None:
        given = self._builder.given()
        for path in sorted(paths, reverse=True):  # each folder after what it holds
            if not self._watch.is_ours(path) or path in given or path == str(self._build.build_dir):
                continue
            if os.path.isdir(path) and not os.path.islink(path):
                with suppress(OSError):  # other jobs have files in it
                    os.rmdir(path)
            else:
                fs.remove(Path(path))
        self._builder.forget([path for path in paths if not self._watch.is_ours(path)])

    def _undo_stale(self) -> None:
        builder, ledger = self._builder, self._ledger
        world = self._watch.world(ledger.outputs, ledger.seen)
        for path in filter(lambda path: not self._is_tracked(path), ledger.outputs):
            for key in (kind + path for kind in (OUTPUT, CONTENT, EXISTENCE) if kind + path in ledger.seen):
                ledger.seen[key] = world.state(key)
        obsolete = set()
        if ledger.jobs and ledger.configuration != self._build.configuration.id:
            obsolete = builder.obsolete(ledger)
        ledger.configuration = self._build.configuration.id
        self._remove(ledger.drop(ledger.stale(world), obsolete))
        ledger.save()
        builder.lay_out()
        self._unchanged = self._unchanged_files(world)

    def _unchanged_files(self, world: World) -> list[os.stat_result]:
        ledger = self._ledger
        changed = {*world.changed(ledger.known), *world.changed(ledger.seen)}
        paths = {key[1:] for key in (*ledger.seen, *ledger.known) if key[0] == CONTENT and key not in changed}
        paths -= ledger.outputs
        statuses = (world.status(path) for path in paths if not self._builder.keeps_times(path))
        return [status for status in statuses if status]

    def _run_once(self) -> None:
        watch = self._watch
        watch.start()
        watch.observer.make_look_old(self._unchanged)
        succeeded: set[str] = set()
        trace = None
        try:
            for job in self._builder.run(watch, self._log, self._ledger):
                succeeded.add(job)
            trace = watch.finish()
            if trace.unobserved:
                self._builder.show_known_inputs(watch)
                trace = watch.finish()
        finally:  # what was finished before an error or a Ctrl-C is kept
            if trace or not fs.is_full(self._build.variant_dir):
                self._record(trace or watch.finish(), succeeded, whole=trace is not None)
                watch.observer.close()

    def _record(self, trace: Trace, succeeded: set[str], *, whole: bool) -> None:
        watch, ledger = self._watch, self._ledger
        for key, job in trace.jobs.items():
            job.finished = job.finished or whole or key in succeeded
        outputs = ledger.outputs | trace.outputs
        inputs = {key for job in trace.jobs.values() for key in job.inputs}
        world = watch.world(outputs, inputs)
        shorter = fewest(inputs, world, outputs)
        for job in trace.jobs.values():
            job.inputs = {short for key in job.inputs if (short := shorter[key])}
        ledger.enter(trace)
        ledger.settle(trace.jobs, world)
        self._used_network |= trace.used_network
        if whole:
            known = {path for job in trace.jobs.values() for path in job.known if path not in outputs}
            ledger.known = world.states(
                CONTENT + path for path in known if not watch.is_ours(path) and os.path.isfile(path)
            )
            self._unseen = {key for key in watch.unseen_inputs(trace) if key[1:] not in outputs}
            self._unknown = sees_nothing(trace)
        if trace.unobserved:
            ledger.basis = ""  # we do not know what they wrote, so the next change starts from nothing
        taken = {key: ledger.seen[key] for job in trace.jobs.values() for key in job.inputs if key in ledger.seen}
        ledger.spoil(watch.edited(trace, taken, outputs))
        ledger.save()
