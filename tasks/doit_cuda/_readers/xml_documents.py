"""Finds what nvidia-smi answered in a text: its XML, whole or cut, and the errors that it prints in place of that."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple
from xml.etree import ElementTree

from .._model.machine import pci_address

_ROOT, _END, _GPU, _GPU_END = "<nvidia_smi_log>", "</nvidia_smi_log>", "<gpu id=", "</gpu>"
_PLAIN_TEXT = "NVSMI LOG"
_NO_HANDLE, _BAD_INFOROM = "Unable to determine the device handle for ", "infoROM is corrupted at gpu "
_FAILURES = ("NVIDIA-SMI has failed", "Failed to initialize NVML", "No devices were found")
XML_SIGNS = (_ROOT, _END)
#: Any of these shows that a text holds something of nvidia-smi's.
SIGNS = (*XML_SIGNS, _PLAIN_TEXT, _NO_HANDLE, _BAD_INFOROM, *_FAILURES)
NOT_WHOLE = "is not the whole output of `nvidia-smi -q -x`"
_EDGES = re.compile(f"{_ROOT}|{_END}")


class Xml(NamedTuple):
    """One answer of `nvidia-smi -q -x`."""

    text: str
    #: By address, those whose element is whole.
    gpus: dict[str, ElementTree.Element]
    is_whole: bool
    attached: int
    time: datetime | None


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each XML stands. One that lacks its start or its end reaches to its neighbour."""
    start, is_open = 0, False
    for edge in _EDGES.finditer(text):
        if edge[0] == _END:
            yield start, edge.end()
        elif is_open:
            yield start, edge.start()
        is_open = edge[0] == _ROOT
        start = edge.start() if is_open else edge.end()
    if is_open:
        yield start, len(text)


def attached(xml: str) -> int:
    found = re.search(r"<attached_gpus>(\d{1,3})<", xml)
    return int(found[1]) if found else 0


def _xml(text: str) -> Xml:
    gpus = {}
    pieces = text.split(_GPU)[1:]
    # Each GPU by itself: that leaves out entities, which could make a small answer huge, and saves some from a cut.
    for piece in pieces:
        inside, end, _ = piece.partition(_GPU_END)
        with suppress(ElementTree.ParseError, ValueError):
            gpu = ElementTree.fromstring(_GPU + inside + end)
            gpus[pci_address(gpu.get("id", ""))] = gpu
    time = None
    if stamp := re.search(r"<timestamp>([^<]{1,40})<", text):
        with suppress(ValueError):
            time = datetime.strptime(stamp[1], "%a %b %d %H:%M:%S %Y")
    is_whole = text.startswith(_ROOT) and text.endswith(_END) and 0 < len(gpus) == len(pieces)
    return Xml(text, gpus, is_whole, attached(text), time)


def xmls(text: str) -> list[Xml]:
    return [_xml(text[start:end]) for start, end in spans(text)]


def oldest_first(answers: Sequence[Xml]) -> list[Xml]:
    """As they stand, if one has lost its time."""
    if all(each.time for each in answers):
        return sorted(answers, key=attrgetter("time"))
    return list(answers)


def without_handle(text: str) -> list[str]:
    """The GPUs that nvidia-smi could not open, other than for lack of permission."""
    found = re.findall(rf"{_NO_HANDLE}((?i:GPU) ?[\w:. ]{{1,60}}): (.*)", text)
    return sorted({gpu for gpu, cause in found if not re.search("Permission|operating system", cause)})


def bad_inforoms(text: str) -> list[str]:
    found = re.findall(rf"{_BAD_INFOROM}([0-9A-Fa-f]{{1,8}}:[0-9A-Fa-f]{{2}}:[0-9A-Fa-f]{{2}})", text)
    return sorted(set(map(pci_address, found)))


def gaps(text: str, answers: Sequence[Xml]) -> Iterator[str]:
    if not all(each.is_whole for each in answers):
        yield f"The XML {NOT_WHOLE}, or lists no GPU."
    if _PLAIN_TEXT in text and not answers:
        yield "The text of `nvidia-smi -q` is not read. Save `nvidia-smi -q -x` instead."
    for failure in _FAILURES:
        if (start := text.find(failure)) >= 0:
            said = text[start : start + 200].partition("\n")[0].strip(" .")
            yield f"nvidia-smi gave no facts: {said}."
