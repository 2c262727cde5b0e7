"""Saved logs and records, read one at a time so that memory stays flat."""

from __future__ import annotations

import os
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from .. import _files, _lazy
from .._benchmarks import patterns
from .._benchmarks.benchmark import Benchmark
from .._judge.fleet import Baseline
from .._judge.verdict import judge
from .._measure.parse import SIZE_LIMIT, parse
from .._measure.record import FORMAT, Record, clean_text, unmeasured
from .store import AGAIN

_RECORD = re.compile(rb'\s*\{\s*"format"\s*:\s*(\d+)')
_OUR_RUN = re.compile(r"\d{8}T\d{6}_\d{6}Z-")


class Rules(NamedTuple):
    """How logs are judged. A stored record needs none."""

    floors: Mapping[str, float] = {}
    #: One of the project's own, whose patterns read the logs. Without it, they are nvbandwidth's or the probe's.
    benchmark: Benchmark | None = None


_PLAIN = Rules()


def from_bytes(content: bytes, name: str, rules: Rules = _PLAIN) -> list[Record]:
    """Never empty: what cannot be read gives a record that says why."""
    name = clean_text(name)
    if stored := _RECORD.match(content):
        return _stored(content, name, int(stored[1][:9]))
    if rules.benchmark:
        records = [patterns.from_text(rules.benchmark, _lazy._text.decode(content), rules.floors)]
    else:
        records = [judge(output, floors=rules.floors) for output in parse(content)]
    for record in records:
        record.source = name
    problem = "holds no output of nvbandwidth" if content.strip() else "is empty"
    advice = "Save a run with `nvbandwidth > FILE 2>&1`, or name the benchmark that printed it with benchmark="
    return records or [_unreadable(name, f"{problem}. {advice}")]


def _unreadable(name: str, problem: str) -> Record:
    return unmeasured(f"{name} {problem}.", "unreadable", source=clean_text(name))


def _stored(content: bytes, name: str, version: int) -> list[Record]:
    """A record keeps its verdict, which rests on facts that only the live run had."""
    if version > FORMAT:
        return [_unreadable(name, f"is a record in format {version}, which needs a newer doit-cuda")]
    try:
        return msgspec.json.Decoder(Record).decode_lines(content)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        return [_unreadable(name, f"is a damaged record ({error})")]


def _from_file(path: str, rules: Rules) -> list[Record]:
    too_large = f"is larger than {SIZE_LIMIT >> 20} MiB, which no log of nvbandwidth is; cut out the part that is one"
    try:
        if os.stat(path).st_size > SIZE_LIMIT:
            return [_unreadable(path, too_large)]
        with open(path, "rb") as file:
            content = file.read(1 << 20)
            content += file.read(SIZE_LIMIT) if len(content) == 1 << 20 else b""
    except OSError as error:
        return [_unreadable(path, f"cannot be read: {error.strerror}")]
    return [_unreadable(path, too_large)] if len(content) > SIZE_LIMIT else from_bytes(content, path, rules)


def files_in(folder: str) -> Iterator[str]:
    """Of a run in Outputs/runs/, only its record; of a run that was measured again, only the repeat."""
    names = _files.walk(Path(folder))
    records = {name for name in names if name.endswith(".json")}
    for name in names:
        if name.startswith(".") or "/." in name or not os.path.isfile(path := os.path.join(folder, name)):
            continue
        stem, ending = os.path.splitext(name)
        ours = _OUR_RUN.match(os.path.basename(name))
        if not (ours and (f"{stem}{AGAIN}.json" in records or (ending != ".json" and f"{stem}.json" in records))):
            yield path


def read(paths: Iterable[str], rules: Rules = _PLAIN) -> Iterator[Record]:
    for path in paths:
        found = False
        for name in files_in(path) if os.path.isdir(path) else [path]:
            found = True
            yield from _from_file(name, rules)
        if not found:
            yield _unreadable(path, "holds no files")


def as_fleet(records: Iterable[Record]) -> Iterator[Record]:
    """Hold each record against like nodes too. That takes two passes, with the records on disk in between."""
    baseline = Baseline()
    with tempfile.TemporaryFile() as spool:
        count = 0
        for record in records:
            baseline.learn(record)
            pickle.dump(msgspec.msgpack.encode(record), spool)
            count += 1
        spool.seek(0)
        decoder = msgspec.msgpack.Decoder(Record)
        for _ in range(count):
            record = decoder.decode(pickle.load(spool))
            baseline.apply(record)
            yield record


def judged(paths: list[str], rules: Rules = _PLAIN) -> Iterator[Record]:
    records = read(paths, rules)
    return as_fleet(records) if any(map(os.path.isdir, paths)) else records
