"""Gives one host's text to every reader that recognises it, and joins what they find."""

from collections.abc import Iterator

from . import hosts, pasted
from .formats import load_readers
from .joining import join
from .reader import Reader, Reading


def read(text: str) -> Reading:
    readings = [each for reader in load_readers() if reader.recognises(text) for each in _read_with(reader, text)]
    runs = [run for each in readings for run in each.runs]
    return Reading(runs, join([each.machine for each in readings if each.machine.has_facts]))


def _read_with(reader: Reader, text: str) -> Iterator[Reading]:
    if not reader.line_start:
        yield reader.read(text)
        return
    for host, stream in hosts.streams(pasted.normalise(text), reader.line_start):
        reading = reader.read(stream)
        for run in reading.runs:
            run.host = run.host or host
        yield reading
