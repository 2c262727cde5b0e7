"""Saved logs and records, read one at a time so that memory stays flat."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .. import _lazy
from .._core import console
from .._judge import floors
from .._model.record import Record, clean_text, unmeasured
from .._project.benchmark import Benchmark
from .._readers import records as stored
from . import listing

if TYPE_CHECKING:
    from .logs import Beside

#: All tests on 72 GPUs print about 2 MB, in 10,000 lines.
SIZE_LIMIT, LINE_LIMIT = 64 << 20, 1_000_000
UNREADABLE = "unreadable"


class Rules(NamedTuple):
    """How logs are judged. Of these, only the floors apply to a stored record."""

    floors: Mapping[str, float] = {}
    #: One of the project's own, whose patterns read the logs. Without it, they are nvbandwidth's or the probe's.
    benchmark: Benchmark | None = None
    #: For logs that name no GPU.
    model: str = ""


class _Unreadable(Exception):
    pass


PLAIN = Rules()


def from_bytes(content: bytes, name: str, rules: Rules = PLAIN, *, facts: str = "") -> list[Record]:
    """Never empty: what cannot be read gives a record that says why. `facts` is the file that may hold the driver's."""
    name = clean_text(name)
    if len(content) > LINE_LIMIT and max(content.count(b"\n"), content.count(b"\r")) > LINE_LIMIT:
        return [unreadable(name, f"has more than {LINE_LIMIT:,} lines; cut out the part that is to be judged")]
    if stored.starts_as_stored(content):
        return _stored(stored.from_stored(content), name, rules, facts)
    text = _lazy._text.decode(content)
    if not rules.benchmark and stored.are_in(text):
        return _stored(stored.from_text(text), name, rules, facts)
    records = _logs_in(text, name, rules, facts)
    if not records and "NVSMI LOG" in text:
        return [unreadable(name, "is the text of `nvidia-smi -q`. Save `nvidia-smi -q -x` instead")]
    problem = "holds no output of nvbandwidth, `nvidia-smi -q -x` or NVIDIA's driver" if content.strip() else "is empty"
    advice = "Save a run with `nvbandwidth > FILE 2>&1`, or name the benchmark that printed it with benchmark="
    return records or [unreadable(name, f"{problem}. {advice}")]


def _beside(path: str) -> Beside | None:
    if not (path and os.path.isfile(path)):
        return None
    try:
        return _lazy.logs.Beside(path, _lazy._text.decode(_content(path)))
    except _Unreadable as error:
        return _lazy.logs.Beside(path, "", str(error))


def unreadable(name: str, problem: str) -> Record:
    return unmeasured(f"{name} {problem}.", UNREADABLE, source=clean_text(name))


def _logs_in(text: str, name: str, rules: Rules, facts: str) -> list[Record]:
    if rules.benchmark:
        records = [_lazy.patterns.from_text(rules.benchmark, text, rules.floors)]
    else:
        records = _lazy.logs.judged(text, name, rules.floors, rules.model, _beside(facts))
    for record in records:
        record.source = name
    return records


def _stored(found: stored.Found, name: str, rules: Rules, facts: str) -> list[Record]:
    """A record keeps its verdict, which rests on facts that only the live run had. Logs among them are judged."""
    records = found.records
    for record in records:
        floors.apply(record, rules.floors)
    if found.around.strip() and _logs_in(found.around, name, rules, ""):
        records += _logs_in(found.around, name, rules, facts)
    return [*records, unreadable(name, found.problem)] if found.problem else records


def _content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = b"" if size > SIZE_LIMIT else file.read(size or SIZE_LIMIT + 1)
    except OSError as error:
        raise _Unreadable(f"cannot be read: {error.strerror}") from None
    if max(size, len(content)) > SIZE_LIMIT:
        raise _Unreadable(
            f"is larger than {SIZE_LIMIT >> 20} MiB, which no log of nvbandwidth is; cut out the part that is one"
        )
    return content


def _facts_file(log: str) -> str:
    return "" if log.endswith(".xml") else f"{os.path.splitext(log)[0]}.xml"


def from_file(path: str, rules: Rules = PLAIN) -> list[Record]:
    try:
        records = from_bytes(_content(path), path, rules, facts=_facts_file(path))
    except _Unreadable as error:
        records = [unreadable(path, str(error))]
    except (ArithmeticError, LookupError, MemoryError, RecursionError, ValueError) as error:
        # A fault of ours on one file must not cost the verdicts of the others.
        records = [unreadable(path, f"could not be judged ({error!r}); please report this, with the file")]
    if not records[0].time and records[0].benchmark and (ours := listing.run_file(path)):
        # The raw output of a run of ours, which a kill may have left without its record.
        for record in records:
            record.host = record.host if listing.in_names(record.host) == ours.host else ours.host
            record.time = ours.time if stored.is_time(ours.time) else ""
    return records


def _logs(paths: list[str]) -> list[str]:
    """Less the files that give another its facts."""
    if not any(path.endswith(".xml") for path in paths):
        return paths
    facts = {_facts_file(os.path.abspath(path)) for path in paths}
    return [path for path in paths if os.path.abspath(path) not in facts]


def files(paths: Sequence[str]) -> Iterator[str | Record]:
    """The files to read, and a record for each place that cannot be read. All the files of one run are one."""
    named = set(listing.last_words(paths))
    for path in _logs([path for path in paths if path in named]):
        if not os.path.isdir(path):
            yield path
            continue
        found = listing.less_summaries(listing.walk(path))
        if hidden := sorted(found.hidden):
            more = f" and {len(hidden) - 3} more" if len(hidden) > 3 else ""
            console.warn(f"note: hidden files are not judged unless you name them: {', '.join(hidden[:3])}{more}.")
        yield from _logs(listing.last_words(found.files))
        yield from (unreadable(*problem) for problem in sorted(found.problems))
        if not (found.files or found.problems):
            yield unreadable(path, "holds no files")


def read(paths: Sequence[str], rules: Rules = PLAIN) -> Iterator[Record]:
    for each in files(paths):
        yield from from_file(each, rules) if isinstance(each, str) else [each]
