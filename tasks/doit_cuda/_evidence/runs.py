"""The evidence in Outputs/."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from .._core import console, fs
from .._core.errors import UNKNOWN, from_os_error
from .._core.process import shown
from .._judge.past import Entry, Key
from .._model.record import Record, clean_text
from .._project.benchmark import Benchmark
from .._project.project import Project
from . import expiry, listing
from .index import Index


def recorded_settings(project: Project, benchmark: Benchmark) -> dict[str, Any]:
    values = {name: getattr(project.settings, name) for name in benchmark.settings}
    values |= {"gpus": project.settings.gpus, "strict": project.settings.strict or None}
    if benchmark.recipe and project.settings.build_type != "Release":
        values["build_type"] = project.settings.build_type
    if benchmark.metrics:  # for our own, the settings say it all
        values["command"] = shown(benchmark.command)
    return {
        name: clean_text(console.redact(value)) if isinstance(value, str) else value
        for name, value in values.items()
        if value not in (None, ())
    }


class Store:
    """Writes in runs/. It raises nothing, so that a full disk costs no verdict: `problem` says what went wrong."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.problem: OSError | None = None
        self._added: list[str] = []
        #: The stems of the raw outputs that wait for their records.
        self._raw: set[str] = set()

    @cached_property
    def _index(self) -> Index:
        return Index(self.project)

    @property
    def index(self) -> Index:
        """With all that was saved so far."""
        self._index.change(self._added, ())
        self._added.clear()
        return self._index

    def past(self, key: Key) -> list[Entry]:
        """Without the records of the round that is being saved."""
        return self._index.past(key)

    @contextmanager
    def trying(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problem = self.problem or error

    def _write(self, name: str, content: bytes | str) -> bool:
        # The index learns what the folder held before we change it.
        self._index.catch_up(listing.host_of(name))
        with self.trying():
            fs.write(self.project.runs / name, content)
            return True
        return False

    def save_evidence(self, stem: str, evidence: Mapping[str, bytes]) -> str:
        """`evidence` is by file ending. Returns the raw output's path, if it has been saved."""
        parts = {ending: content for ending, content in evidence.items() if content or ending == ".txt"}
        saved = [ending for ending, content in parts.items() if self._write(stem + ending, content)]
        if ".txt" not in saved:
            return ""
        self._raw.add(stem)
        return self._shown(f"{stem}.txt")

    def save(self, stem: str, record: Record) -> bool:
        source, name = record.source, f"{stem}.json"
        record.source = source or self._shown(name)
        if not self._write(name, record.to_json() + "\n"):
            record.source = source
            return False
        self._added += [name, f"{stem}.txt"] if stem in self._raw else [name]
        return True

    def _shown(self, name: str) -> str:
        return clean_text(self.project.shown(self.project.runs / name))

    def close(self, code: int) -> int:
        """Says what was not saved, and returns the exit code. Unhealthy hardware matters more than a full disk."""
        if self.project.settings.keep_days is not None:
            with self.trying():
                expiry.prune(self.project, self.index)
        self.index.close()
        if not self.problem:
            return code
        console.warn(f"error: the verdict stands, but not all of it was saved: {from_os_error(self.problem)}")
        return code or UNKNOWN


def log(project: Project, message: str) -> None:
    project.outputs.mkdir(parents=True, exist_ok=True)
    with open(project.outputs / "log.txt", "ab") as file:
        with suppress(OSError):  # appending alone is not atomic over NFS
            fcntl.flock(file, fcntl.LOCK_EX)
        entry = f"[{time.strftime('%Y-%m-%d %H:%M:%S')}]\n{console.redact(message).rstrip()}\n"
        file.write(entry.encode(errors="backslashreplace"))
