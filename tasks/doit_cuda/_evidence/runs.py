"""Saves runs in Outputs/runs/."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from msgspec.structs import replace

from .._core import console, fs
from .._core.errors import UNKNOWN, from_os_error
from .._core.text import valid_utf8
from .._judge.summary import RunSummary
from .._model.record import Key, Record
from .._project.project import Project
from . import expiry, run_files
from .index import Index


class Runs:
    """Saving raises nothing, so that a full disk costs no verdict. `close` says what went wrong."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._problem: OSError | None = None
        self._not_indexed: list[str] = []
        #: The stems of the raw outputs that have been saved.
        self._with_raw_output: set[str] = set()

    @cached_property
    def _index(self) -> Index:
        return Index(self.project)

    @property
    def index(self) -> Index:
        """With all that was saved so far."""
        self._index.note_changes(added=self._not_indexed)
        self._not_indexed.clear()
        return self._index

    def past(self, key: Key) -> list[RunSummary]:
        """Without the records of the round that is being saved."""
        return self._index.past(key)

    @contextmanager
    def tolerating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._problem = self._problem or error

    def _write(self, name: str, content: bytes | str) -> bool:
        # The index learns what the folder held before we change it.
        self._index.update(run_files.host_of(name))
        with self.tolerating_errors():
            fs.write(self.project.runs / name, content)
            return True
        return False

    def save_raw(self, stem: str, files: Mapping[str, bytes]) -> str:
        """`files` are by their endings. Returns the path of the program's output, if that has been saved."""
        for ending, content in files.items():
            if self._write(stem + ending, content) and ending == ".txt":
                self._with_raw_output.add(stem)
        return self._shown(f"{stem}.txt") if stem in self._with_raw_output else ""

    def save(self, stem: str, record: Record) -> Record | None:
        """Returns the record as it was saved, which is its own source if it had none."""
        name = f"{stem}.json"
        record = replace(record, source=record.source or self._shown(name))
        if not self._write(name, record.to_json() + "\n"):
            return None
        self._not_indexed.append(name)
        if stem in self._with_raw_output:
            self._not_indexed.append(f"{stem}.txt")
        return record

    def _shown(self, name: str) -> str:
        return valid_utf8(self.project.shown(self.project.runs / name))

    def close(self, code: int) -> int:
        """Says what was not saved, and returns the exit code. Unhealthy hardware matters more than a full disk."""
        if self.project.settings.keep_days is not None:
            with self.tolerating_errors():
                expiry.prune(self.project, self.index)
        self.index.close()
        if not self._problem:
            return code
        console.warn(f"error: the verdict stands, but not all of it was saved: {from_os_error(self._problem)}")
        return code or UNKNOWN
