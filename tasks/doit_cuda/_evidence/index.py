"""What each node's runs amount to, kept in Outputs/.index/ so that a command need not read them all.

It is only a cache. A shelf stands for the records whose file names have one host. It keeps a digest of those names,
and is made again from the records if they differ, or if it is lost or damaged.
"""

from __future__ import annotations

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Literal, TypeVar

import msgspec

from .._core import fs
from .._judge import like_nodes, past
from .._judge.like_nodes import Voice
from .._judge.past import Entry, Key
from .._model.record import Record
from .._project.project import Project
from . import listing, saved
from .history import History, by_key

_OTHER_NAMES = "other names"
_Part = TypeVar("_Part")


class Standing(msgspec.Struct, array_like=True):
    """The runs that speak for one node in one check."""

    entries: list[Entry]
    voice: Voice | None


class _Head(msgspec.Struct):
    version: Literal[1] = 1
    digest: int = 0
    newest: str = ""
    standing: list[Standing] = []
    #: The files that hold something else than a stored record.
    others: list[str] = []


def _shelf_of(name: str) -> str:
    return f"{ours.host}-" if (ours := listing.run_file(name)) else _OTHER_NAMES


def _digest(names: Iterable[str]) -> int:
    """A sum, so that a name can be added or taken away without the others."""
    return sum(zlib.crc32(os.fsencode(name)) + (1 << 32) for name in names) % (1 << 63)


class Index:
    """It lists runs/ only when asked to, or if the folder's time shows a change since our last."""

    def __init__(self, project: Project) -> None:
        self._runs, self._folder = project.runs, project.outputs / ".index"
        #: What could not be written.
        self._unsaved: dict[str, bytes] = {}
        self._heads: dict[str, _Head] = {}
        self._shelves: dict[Key, set[str]] = defaultdict(set)
        #: The shelves that lag behind the folder.
        self._stale: set[str] = set()
        self._pasts = lru_cache(maxsize=4)(self._load_pasts)
        names = os.listdir(self._folder) if os.access(self._folder, os.R_OK | os.X_OK) else []
        shelves = [name.removesuffix(".head") for name in names if name.endswith(".head")]
        for shelf in shelves:
            if head := self._load(f"{shelf}.head", _Head):
                self._set_head(shelf, head)
        if fs.load(self._folder / "listed") != [self._changed(), len(self._heads)]:
            self.verify()

    def _changed(self) -> int:
        return self._runs.stat().st_mtime_ns if os.path.isdir(self._runs) else 0

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for path in listing.walk(str(self._runs), (".json", ".jsonl", ".txt")).files:
            name = path.removeprefix(f"{self._runs}/")
            shelf = _shelf_of(name)
            if shelf != _OTHER_NAMES or not name.endswith(".txt"):
                names[shelf].append(name)
        return names

    def _load(self, name: str, kind: type[_Part]) -> _Part | None:
        try:
            content = self._unsaved.get(name) or (self._folder / name).read_bytes()
            return msgspec.msgpack.decode(zlib.decompress(content), type=kind)
        except (OSError, zlib.error, msgspec.MsgspecError):
            return None

    def _save(self, name: str, part: object) -> None:
        content = zlib.compress(msgspec.msgpack.encode(part), 1)
        try:
            fs.write(self._folder / name, content)
            self._unsaved.pop(name, None)
        except OSError:
            self._unsaved[name] = content

    def _set_head(self, shelf: str, head: _Head) -> None:
        self._heads[shelf] = head
        for each in head.standing:
            self._shelves[each.entries[-1].key].add(shelf)

    def _stored_entries(self, shelf: str, head: _Head) -> list[Entry] | None:
        digest, entries = self._load(f"{shelf}.past", tuple[int, list[Entry]]) or (0, [])
        return entries if digest == head.digest else None

    def _load_pasts(self, shelf: str) -> dict[Key, list[Entry]]:
        entries = self._stored_entries(shelf, self._heads[shelf])
        return by_key(self._shelve(shelf, _Head(), [], self._names.get(shelf, [])) if entries is None else entries)

    def _shelve(self, shelf: str, head: _Head, entries: list[Entry], names: Sequence[str]) -> list[Entry]:
        """Reads the records called `names`, and saves the shelf with them added."""
        history = History(entries, {each.entries[-1].key: each.voice for each in head.standing})
        for name in reversed(listing.last_words(names)):  # so that only the newest is asked for its voice
            for place, record in enumerate(saved.from_file(f"{self._runs}/{name}")):
                if record.time:
                    history.add(record, name, place)
                elif name not in head.others:
                    head.others.append(name)
        pasts, voices = history.pasts(), history.voices
        head.digest = (head.digest + _digest(names)) % (1 << 63)
        head.newest = max([head.newest, *names])
        head.standing = [Standing(past.standing(each), voices.get(key)) for key, each in pasts.items()]
        entries = [entry for each in pasts.values() for entry in each]
        self._save(f"{shelf}.past", (head.digest, entries))
        self._save(f"{shelf}.head", head)
        self._set_head(shelf, head)
        self._pasts.cache_clear()
        return entries

    def _catch_up(self, shelf: str) -> None:
        if shelf not in self._stale:
            return
        self._stale.remove(shelf)
        head, names = self._heads.get(shelf, _Head()), self._names.get(shelf, [])
        newer = [name for name in names if name > head.newest]
        only_gained = (head.digest + _digest(newer)) % (1 << 63) == _digest(names)
        if only_gained and (entries := self._stored_entries(shelf, head)) is not None:
            self._shelve(shelf, head, entries, newer)
        else:
            self._shelve(shelf, _Head(), [], names)

    def catch_up(self, node: str | None = None) -> None:
        """For all nodes, or for one."""
        for shelf in sorted(self._stale) if node is None else [f"{listing.in_names(node)}-", _OTHER_NAMES]:
            self._catch_up(shelf)

    def change(self, added: Iterable[str], removed: Iterable[str]) -> None:
        """Takes in records that were just written or removed. None that was removed may be a node's latest."""
        changes: dict[str, tuple[list[str], set[str]]] = defaultdict(lambda: ([], set()))
        for name in added:
            changes[_shelf_of(name)][0].append(name)
        for name in removed:
            changes[_shelf_of(name)][1].add(name)
        for shelf, (new, gone) in changes.items():
            self._catch_up(shelf)
            # Another command on that node may have added to it meanwhile.
            head = self._load(f"{shelf}.head", _Head) or _Head()
            if (entries := self._stored_entries(shelf, head)) is None:
                self.__dict__.pop("_names", None)
                self._shelve(shelf, _Head(), [], self._names.get(shelf, []))
                continue
            head.digest = (head.digest - _digest(gone)) % (1 << 63)
            self._shelve(shelf, head, [each for each in entries if each.file not in gone], new)
            if "_names" in self.__dict__:
                self._names[shelf] = sorted({*self._names[shelf], *new} - gone)

    def verify(self) -> None:
        """Lists the names in runs/, as someone may have added or removed some."""
        self.__dict__.pop("_names", None)
        digests = {shelf: head.digest for shelf, head in self._heads.items()}
        every = digests.keys() | self._names.keys()
        self._stale = {shelf for shelf in every if digests.get(shelf, 0) != _digest(self._names.get(shelf, ()))}

    def close(self) -> None:
        """Spares the next command the listing, unless something else writes in runs/ first."""
        if self._heads and not (self._stale or self._unsaved):
            with suppress(OSError):
                fs.save(self._folder / "listed", [self._changed(), len(self._heads)])

    def past(self, key: Key) -> list[Entry]:
        self.catch_up(key[0])
        shelves = sorted(self._shelves.get(key, ()))
        return past.thinned(entry for shelf in shelves for entry in self._pasts(shelf).get(key, ()))

    def standing(self) -> dict[Key, Standing]:
        """Of the shelves that have caught up."""
        found = (each for shelf, head in self._heads.items() if shelf not in self._stale for each in head.standing)
        return {each.entries[-1].key: each for each in sorted(found, key=lambda each: each.entries[-1].order)}

    def voices(self, check: str) -> dict[str, Voice | None]:
        """By node. A shelf that lags behind is not read whole for this: its newest runs will do."""
        voices = {node: each.voice for (node, its_check), each in self.standing().items() if its_check == check}
        for shelf in sorted(self._stale):
            names = reversed(listing.last_words(self._names.get(shelf, [])[-8:]))
            records = (record for name in names for record in saved.from_file(f"{self._runs}/{name}"))
            judged = (each for each in records if each.time and each.verdict != "unknown")
            if record := next((each for each in judged if each.check == check), None):
                voices.setdefault(record.node, like_nodes.voice(record))
        return voices

    def others(self) -> Iterator[tuple[str, bool]]:
        """The path of each file that should hold a record and does not, and whether its node has no run since."""
        for shelf, head in self._heads.items():
            for name in head.others:
                is_newest = shelf != _OTHER_NAMES and name.partition(".")[0] == head.newest.partition(".")[0]
                yield f"{self._runs}/{name}", is_newest

    def record(self, entry: Entry) -> Record:
        records = saved.from_file(f"{self._runs}/{entry.file}")
        record = records[min(entry.place, len(records) - 1)]
        record.host = record.host or entry.node  # it was damaged since
        return record
