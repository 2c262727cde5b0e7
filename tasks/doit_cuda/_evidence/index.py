"""A summary of each node's runs, kept in Outputs/.index/ so that a command need not read them all.

It is only a cache. A shard stands for the records whose file names have the same host, and has two files: a small head
with the latest runs, and the whole past. It keeps a digest of the records' names, and is made again from the records
if those differ, or if it is lost or damaged.
"""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

import msgspec

from .._core import fs
from .._judge.like_nodes import Profile, profile
from .._judge.summary import RunSummary
from .._model.record import Key, Record
from .._project.project import Project
from . import history, listing, run_files, saved

#: The shard of the files whose names are not ours.
_OTHER_NAMES = "other names"
_DIGEST_RANGE = 1 << 63
_Part = TypeVar("_Part")


class Latest(msgspec.Struct, array_like=True):
    """The runs that count for one node in one check."""

    runs: list[RunSummary]
    profile: Profile | None

    @property
    def newest(self) -> RunSummary:
        return self.runs[-1]


class OtherFile(NamedTuple):
    """A file that should hold a stored record, and does not."""

    path: str
    #: Its node has had no run since.
    is_newest: bool


class _Head(msgspec.Struct):
    version: Literal[3] = 3
    digest: int = 0
    newest_name: str = ""
    latest: list[Latest] = []
    other_files: list[str] = []


def _shard_of(name: str) -> str:
    return f"{ours.host}-" if (ours := run_files.parse(name)) else _OTHER_NAMES


def _digest(names: Iterable[str]) -> int:
    """A sum, so that a name can be added or taken away without the others."""
    return sum(zlib.crc32(os.fsencode(name)) + (1 << 32) for name in names) % _DIGEST_RANGE


class Index:
    """It lists runs/ only when asked to, or if the folder's time shows a change since our last."""

    def __init__(self, project: Project) -> None:
        self._runs, self._folder = project.runs, project.outputs / ".index"
        #: What could not be written.
        self._unsaved: dict[str, bytes] = {}
        self._heads: dict[str, _Head] = {}
        self._shards_of: dict[Key, set[str]] = defaultdict(set)
        #: The shards that lag behind the folder.
        self._stale: set[str] = set()
        #: The names in runs/, by shard, once they have been listed.
        self._listing: dict[str, list[str]] | None = None
        self._pasts = lru_cache(maxsize=4)(self._load_pasts)
        names = os.listdir(self._folder) if os.access(self._folder, os.R_OK | os.X_OK) else []
        for name in names:
            if name.endswith(".head") and (head := self._load(name, _Head)):
                self._set_head(name.removesuffix(".head"), head)
        if fs.load(self._folder / "listed") != self._state_of_folder():
            self.check_against_folder()

    def past(self, key: Key) -> list[RunSummary]:
        self.update(node=key[0])
        shards = sorted(self._shards_of.get(key, ()))
        return history.thinned(run for shard in shards for run in self._pasts(shard).get(key, ()))

    def latest(self) -> dict[Key, Latest]:
        """Of the shards that are up to date."""
        found = [each for shard, head in self._heads.items() if shard not in self._stale for each in head.latest]
        return {each.newest.key: each for each in sorted(found, key=lambda each: each.newest.order)}

    def latest_of(self, node: str) -> list[RunSummary]:
        """The runs that count for one name, in each of its checks. Call `update` first."""
        shards = (self._heads.get(shard, _Head()) for shard in (f"{run_files.host_in_names(node)}-", _OTHER_NAMES))
        found = sorted((each for head in shards for each in head.latest), key=lambda each: each.newest.order)
        by_check = {each.newest.check: each.runs for each in found if each.newest.node == node}
        return [run for runs in by_check.values() for run in runs]

    def profiles(self, check: str) -> dict[str, Profile | None]:
        """By node. A shard that lags behind is not read whole for this: its newest runs will do."""
        profiles = {node: each.profile for (node, its_check), each in self.latest().items() if its_check == check}
        for shard in sorted(self._stale):
            for _, _, record in self._read_newest_first(self._names(shard)[-8:]):
                if record.time and record.own_verdict != "unknown" and record.check == check:
                    profiles.setdefault(record.node, profile(record))
                    break
        return profiles

    def other_files(self) -> Iterator[OtherFile]:
        for shard, head in self._heads.items():
            for name in head.other_files:
                is_newest = shard != _OTHER_NAMES and name.partition(".")[0] == head.newest_name.partition(".")[0]
                yield OtherFile(f"{self._runs}/{name}", is_newest)

    def record(self, run: RunSummary) -> Record:
        """The file may have been damaged since it was indexed."""
        records = saved.from_file(f"{self._runs}/{run.file}")
        record = records[min(run.number, len(records) - 1)]
        return msgspec.structs.replace(record, host=record.host or run.node)

    def check_against_folder(self) -> None:
        """Lists the names in runs/, as someone may have added or removed some."""
        self._listing = listed = self._list_folder()
        digests = {shard: head.digest for shard, head in self._heads.items()}
        shards = digests.keys() | listed.keys()
        self._stale = {shard for shard in shards if digests.get(shard, 0) != _digest(listed.get(shard, ()))}

    def update(self, node: str | None = None) -> None:
        """Reads the records that the index lacks: of all nodes, or of one."""
        shards = sorted(self._stale) if node is None else [f"{run_files.host_in_names(node)}-", _OTHER_NAMES]
        for shard in shards:
            self._update_shard(shard)

    def note_changes(self, *, added: Sequence[str] = (), removed: Sequence[str] = ()) -> None:
        """Takes in files that we have just written or removed. No removed record may be a node's latest."""
        new, gone = _by_shard(added), _by_shard(removed)
        for shard in {**new, **gone}:
            self._update_shard(shard)
            # Another command on that node may have added to the shard meanwhile.
            head = self._load(f"{shard}.head", _Head) or _Head()
            runs = self._load_runs(shard, head)
            if runs is None:
                self._listing = None
                self._rebuild(shard)
                continue
            gone_names = set(gone[shard])
            head.digest = (head.digest - _digest(gone_names)) % _DIGEST_RANGE
            self._extend(shard, head, [run for run in runs if run.file not in gone_names], new[shard])
            if self._listing is not None:
                self._listing[shard] = sorted({*self._listing[shard], *new[shard]} - gone_names)

    def close(self) -> None:
        """Spares the next command the listing, unless something else writes in runs/ first."""
        if self._heads and not (self._stale or self._unsaved):
            with suppress(OSError):
                fs.save(self._folder / "listed", self._state_of_folder())

    def _state_of_folder(self) -> list[int]:
        changed = self._runs.stat().st_mtime_ns if os.path.isdir(self._runs) else 0
        return [changed, len(self._heads)]

    def _list_folder(self) -> dict[str, list[str]]:
        paths = listing.walk(str(self._runs), (".json", ".jsonl", ".txt")).files
        names = _by_shard(path.removeprefix(f"{self._runs}/") for path in paths)
        names[_OTHER_NAMES] = [name for name in names[_OTHER_NAMES] if not name.endswith(".txt")]
        return names

    def _names(self, shard: str) -> list[str]:
        if self._listing is None:
            self._listing = self._list_folder()
        return self._listing[shard]

    def _read_newest_first(self, names: Iterable[str]) -> Iterator[tuple[str, int, Record]]:
        for name in reversed(run_files.one_for_each_run(names)):
            for number, record in enumerate(saved.from_file(f"{self._runs}/{name}")):
                yield name, number, record

    def _update_shard(self, shard: str) -> None:
        if shard not in self._stale:
            return
        self._stale.remove(shard)
        head, names = self._heads.get(shard, _Head()), self._names(shard)
        newer = [name for name in names if name > head.newest_name]
        has_only_gained = (head.digest + _digest(newer)) % _DIGEST_RANGE == _digest(names)
        runs = self._load_runs(shard, head) if has_only_gained else None
        if runs is None:
            self._rebuild(shard)
        else:
            self._extend(shard, head, runs, newer)

    def _rebuild(self, shard: str) -> list[RunSummary]:
        return self._extend(shard, _Head(), [], self._names(shard))

    def _extend(self, shard: str, head: _Head, runs: list[RunSummary], names: Sequence[str]) -> list[RunSummary]:
        """Reads the records called `names`, and saves the shard with them added."""
        known = history.History(runs, {each.newest.key: each.profile for each in head.latest})
        for name, number, record in self._read_newest_first(names):  # so that only the newest needs a profile
            if record.time:
                known.add(record, name, number)
            elif name not in head.other_files:
                head.other_files.append(name)
        pasts = known.pasts()
        head.digest = (head.digest + _digest(names)) % _DIGEST_RANGE
        head.newest_name = max([head.newest_name, *names])
        head.latest = [Latest(history.latest(past), known.profiles.get(key)) for key, past in pasts.items()]
        runs = [run for past in pasts.values() for run in past]
        self._save(f"{shard}.past", (head.digest, runs))
        self._save(f"{shard}.head", head)
        self._set_head(shard, head)
        self._pasts.cache_clear()
        return runs

    def _set_head(self, shard: str, head: _Head) -> None:
        self._heads[shard] = head
        for each in head.latest:
            self._shards_of[each.newest.key].add(shard)

    def _load_runs(self, shard: str, head: _Head) -> list[RunSummary] | None:
        """None if the stored past does not belong to this head."""
        digest, runs = self._load(f"{shard}.past", tuple[int, list[RunSummary]]) or (0, [])
        return runs if digest == head.digest else None

    def _load_pasts(self, shard: str) -> dict[Key, list[RunSummary]]:
        runs = self._load_runs(shard, self._heads[shard])
        return history.by_key(self._rebuild(shard) if runs is None else runs)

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


def _by_shard(names: Iterable[str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for name in names:
        grouped[_shard_of(name)].append(name)
    return grouped
