"""From a saved text to the machines in it, each with its runs and its facts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._model.machine import Machine
from .._model.output import Output
from . import by_uuid, hosts, kernel_log, pasted, snapshot, xml_documents
from .parse import parse_decoded


class Node(NamedTuple):
    #: "" if nothing names it.
    host: str
    outputs: list[Output]
    machine: Machine
    #: The text is of several machines, and does not say which of them these facts belong to.
    is_unplaced: bool = False


@dataclass
class _Part:
    """What stands under one host's name, or under none."""

    outputs: list[Output]
    text: str

    @property
    def run_hosts(self) -> set[str]:
        return {output.host for output in self.outputs}

    @property
    def has_several_machines(self) -> bool:
        answers = self.text.count("(UUID: ") + len(list(xml_documents.spans(self.text)))
        return answers > 1 and len(by_uuid.split(self.text).machines) > 1


def _tidied(text: str) -> str:
    """Undoing a chat's escapes would also undo the XML's."""
    return pasted.as_shown(text) if any(sign in text for sign in xml_documents.XML_SIGNS) else pasted.normalise(text)


def _short(host: str) -> str:
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()


def _is_one_machine(unnamed: _Part, named: _Part) -> bool:
    """Each adds what the other lacks, as when `journalctl -k` follows the XML. `named` is the only host."""
    if unnamed.run_hosts - {""} or unnamed.has_several_machines:
        return False
    both_answered = snapshot.has_answers(unnamed.text) and snapshot.has_answers(named.text)
    return not (both_answered or (kernel_log.is_in(unnamed.text) and snapshot.is_in(named.text)))


def _nodes(host: str, part: _Part, *, has_several: bool, is_unplaced: bool = False) -> Iterator[Node]:
    """`has_several` says that its runs are of several hosts."""
    if not (has_several or part.has_several_machines):
        yield Node(host, part.outputs, snapshot.saved(part.text), is_unplaced)
        return
    yield Node(host, part.outputs, Machine())
    machines, rest = by_uuid.split(part.text)
    for uuid, text in machines.items():
        yield Node(host or uuid, [], snapshot.saved(text), is_unplaced=True)
    for stretch in (each for text in rest for each in re.split(f"(?={'|'.join(hosts.RUN_STARTS)})", text)):
        if snapshot.is_in(stretch):
            yield Node(host, [], snapshot.saved(stretch), is_unplaced=True)


def _silent(host: str, text: str) -> Node:
    said = next((line.strip() for line in text.split("\n") if line.strip()), "nothing")
    return Node(host, [], Machine(gaps=[f"{host} gave no facts: {said[:200].rstrip('.')}."]))


def nodes(log: str, beside: str = "") -> Iterator[Node]:
    """Some may have neither runs nor facts. `beside` holds more facts of the log's machines."""
    (in_log, in_beside), asked = hosts.split(_tidied(log), _tidied(beside))
    parts = {
        host: _Part(parse_decoded(in_log.get(host, "")), f"{in_beside.get(host, '')}\n{in_log.get(host, '')}")
        for host in {**in_log, **in_beside}
    }
    unnamed = parts.pop("", _Part([], ""))
    has_several = len(unnamed.run_hosts) > 1
    by_name = {_short(host): part for host, part in parts.items()}
    outputs, unnamed.outputs = unnamed.outputs, []
    for output in outputs:
        by_name.get(_short(output.host), unnamed).outputs.append(output)
    if len(parts) == 1 and not has_several and _is_one_machine(unnamed, only := next(iter(parts.values()))):
        only.outputs += unnamed.outputs
        only.text = f"{unnamed.text}\n{only.text}"
        unnamed = _Part([], "")
    for host, part in parts.items():
        if host in asked and not (part.outputs or snapshot.is_in(part.text)):
            yield _silent(host, part.text)
        else:
            yield from _nodes(host, part, has_several=len(set(map(_short, part.run_hosts)) - {""}) > 1)
    yield from _nodes("", unnamed, has_several=has_several, is_unplaced=bool(parts) and not unnamed.outputs)
