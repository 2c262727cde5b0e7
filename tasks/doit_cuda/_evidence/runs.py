"""Saves runs in Outputs/runs/."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from msgspec.structs import replace

from .._core import console, fs, node_sets
from .._core.errors import UNKNOWN, UsageError, from_os_error
from .._core.text import valid_utf8
from .._judge.policy import Policy
from .._judge.summary import RunSummary
from .._model.record import Key, Record
from .._project.project import Project
from . import expiry, run_files
from .index import Index
from .ledger import Ledger
from .waiver_kinds import warn_of_unknown_kinds


class Runs:
    """Saving raises nothing, so that a full disk costs no verdict. `close` says what went wrong."""

    def __init__(self, project: Project) -> None:
        warn_of_unknown_kinds(project.settings.waivers)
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

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.project, self._index, self.tolerating_errors)

    @property
    def policy(self) -> Policy:
        return self.ledger.policy

    def list_nodes(self) -> set[str]:
        """Every node that has a stored run or an open fault, by the name that it goes by."""
        return set(map(self.ledger.nodes.name_of, self._list_names()))

    def _list_names(self) -> set[str]:
        self.index.update()
        return {node for node, _ in self.index.latest()} | self.ledger.store.nodes()

    def choose_nodes(self) -> tuple[list[str], list[str]]:
        """Returns the nodes that nodes= names, or else this machine; and the names that are of no known node."""
        pattern = self.project.settings.nodes
        names = node_sets.expand(pattern) if pattern else [os.uname().nodename]
        found = self._find_nodes(names)
        return list(dict.fromkeys(found.values())), [name for name in names if name not in found]

    def _find_nodes(self, names: Iterable[str]) -> dict[str, str]:
        """The node for each known name. Slurm has a node's short name, and a run may have its full name."""
        known, name_of = self._list_names(), self.ledger.nodes.name_of
        by_short_name = defaultdict(set)
        for name in known:
            by_short_name[name.partition(".")[0]].add(name)
        found = {}
        for name in names:
            others = (by_short_name.get(name) or known.intersection([name.partition(".")[0]])) - {name}
            nodes = set(map(name_of, others))
            # If no machine has ever answered to this name, the node with its short or full form is meant.
            has_answered = self.ledger.nodes.get(name).slots or self.ledger.of(name).faults
            if known.intersection(self.ledger.nodes.names_of(name)) and (has_answered or len(nodes) != 1):
                nodes = {name_of(name)}
            if len(nodes) > 1:
                raise UsageError(f"nodes={name} may be {' or '.join(sorted(nodes))}.", "Give the full name.")
            if nodes:
                found[name] = nodes.pop()
        return found

    def read_times_of_change(self) -> list[int]:
        """The result changes whenever any command stores a run, or opens or closes a fault."""
        folders = (self.project.runs, self.project.faults)
        return [folder.stat().st_mtime_ns for folder in folders if os.path.isdir(folder)]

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
        record = replace(record, source=record.source or self.name_record(stem))
        if not self._write(name, record.to_json() + "\n"):
            return None
        self._not_indexed.append(name)
        if stem in self._with_raw_output:
            self._not_indexed.append(f"{stem}.txt")
        return record

    def name_record(self, stem: str) -> str:
        return self._shown(f"{stem}.json")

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
