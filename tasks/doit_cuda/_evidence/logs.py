"""Judges a saved text: the output of nvbandwidth or the probe, the driver's facts, or both."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._judge.verdict import judge, of_facts
from .._model.machine import HEALTH
from .._model.record import Finding, Record, clean_text
from .._readers import gathered, snapshot
from .._readers.parse import parse_decoded
from .._readers.xml_documents import NOT_WHOLE

_UNPLACED = (
    "The file is of several machines and does not say whose these facts are, so they were judged by themselves. "
    "Keep a file for each host, or put the host before each line."
)


class Beside(NamedTuple):
    """The file NAME.xml beside a log."""

    path: str
    text: str
    #: What to say if it gives no facts.
    problem: str = NOT_WHOLE


def judged(text: str, name: str, floors: Mapping[str, float], model: str, beside: Beside | None) -> list[Record]:
    """A run's facts come from the file beside it, and from the log itself."""
    is_usable = beside is not None and bool(snapshot.saved(beside.text).names)
    if is_usable or snapshot.is_in(text):
        nodes = gathered.nodes(text, beside.text if beside and is_usable else "")
        records = [record for node in nodes for record in _of_node(node, floors, model)]
    else:
        records = [judge(output, site_floors=floors, model=model) for output in parse_decoded(text)]
    if beside and not is_usable:
        for record in records:
            problem = clean_text(f"{beside.path} {beside.problem}, so it gave this log no facts.")
            record.add(Finding("warn", [], problem, "facts not used"))
    elif beside and not (snapshot.is_in(text) or any(record.benchmark != HEALTH for record in records)):
        for record in records:
            problem = f"{name} holds no output of nvbandwidth or NVIDIA's driver, so only {beside.path} was judged."
            record.add(Finding("unknown", [], clean_text(problem), "unreadable"))
    return records


def _of_node(node: gathered.Node, floors: Mapping[str, float], model: str) -> Iterator[Record]:
    records = [judge(output, node.machine, floors, model=model) for output in node.outputs]
    if not records and node.machine.has_facts:
        records = [of_facts(node.machine)]
    for record in records:
        record.host = record.host or node.host
        if node.is_unplaced:
            record.add(Finding("note", [], _UNPLACED, "host not known"))
        yield record
