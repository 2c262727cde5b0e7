"""Our own records, as stored or as someone saved them again: indented, sorted, in a list, or among other text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from .._model.finding import Finding
from .._model.record import FORMAT, Record, is_timestamp
from . import older_records, pasted

_AS_STORED = re.compile(rb'\s*\{\s*"format"\s*:\s*\d')
_FORMAT = re.compile(r'"format"\s*:\s*\d')
_START = re.compile(rf'\{{(?=\s*"(?:{"|".join(Record.__struct_fields__)})")')
#: In the text around the whole records: a key of one in any quotes, its first bytes, or the zeros that a crash leaves.
_REMNANT = re.compile(r"""\b(?:verdict|measurements|findings|source)\\*["'\u201d]\s*:|\{\s*(?:"\w*)?\s*\Z|\0""")
#: What stands in place of a node's record, from us, ssh or srun.
_ERROR = re.compile(r"^(?:\S+: ){0,3}(?:error|ssh): .*", re.M)
#: What pdsh or `srun -l` put before a record. Left behind, it would look like a host that gave nothing.
_HOST_PREFIX = re.compile(r"^ {0,8}[\w.:-]{1,100}: \Z", re.M)
#: Each costs a pass over the text.
_MOST_ERRORS = 100
_RECORDS, _ANY_JSON = msgspec.json.Decoder(Record), json.JSONDecoder()


class Found(NamedTuple):
    records: list[Record]
    #: The text that is no record.
    around: str = ""
    #: The first damage, as words that follow the file's name.
    problem: str = ""


def starts_as_stored(content: bytes) -> bool:
    return bool(_AS_STORED.match(content))


def are_in(text: str) -> bool:
    return ('"verdict"' in text or '"findings"' in text) and bool(_FORMAT.search(pasted.as_shown(text)))


def from_stored(content: bytes) -> Found:
    try:
        records = _RECORDS.decode_lines(content)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        records = []
    if not records or any(record.format > FORMAT for record in records):
        return from_text(content.decode(errors="surrogateescape"))
    return Found([_opened(record) for record in records])


def from_text(text: str) -> Found:
    text = pasted.as_shown(text)
    records, around, problems = [], [], []
    position = 0
    for start in _START.finditer(text):
        if start.start() < position:
            continue
        try:
            document, end = _ANY_JSON.raw_decode(text, start.start())
            if not _is_record(document):
                continue
            around.append(_HOST_PREFIX.sub("", text[position : start.start()]))
            position = end
            version = document["format"]
            if isinstance(version, int) and version > FORMAT:
                problems.append(f"is a record in format {version}, which needs a newer doit-cuda")
            else:
                records.append(_opened(_RECORDS.decode(text[start.start() : end].encode())))
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            line = text.count("\n", 0, getattr(error, "pos", start.start())) + 1
            problems.append(f"is a damaged record (line {line}: {getattr(error, 'msg', error)})")
        if len(problems) > _MOST_ERRORS:
            records += _on_whole_lines(text[max(position, start.end()) :])
            break
    rest = "\n".join([*around, text[position:]])
    if _REMNANT.search(rest) or not records:
        problems.append("holds an incomplete record")
    if said := _ERROR.search(rest):
        problems.append(f"holds an error beside its records: {said[0][:200].rstrip('. ')}")
    return Found(records, rest, problems[0] if problems else "")


def _is_record(document: dict[str, object]) -> bool:
    return next(iter(document), None) == "format" or {"format", "verdict"} <= document.keys()


def _on_whole_lines(text: str) -> Iterator[Record]:
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError, msgspec.MsgspecError):
            if (record := _RECORDS.decode(line)).format <= FORMAT:
                yield _opened(record)


def _opened(record: Record) -> Record:
    record = older_records.translate(record)
    if not record.time or is_timestamp(record.time):
        return record
    note = Finding(
        "note", [], f"This record's time, {record.time!r}, is not a valid timestamp, and was ignored.", "no time"
    )
    return msgspec.structs.replace(record, findings=[*record.findings, note], time="")
