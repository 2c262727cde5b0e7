"""Finds the XML documents of `nvidia-smi -q -x` in a text, whole or cut."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple
from xml.etree import ElementTree

from .._model.gpu_ids import pci_address

EDGES = (_START, _END) = ("<nvidia_smi_log>", "</nvidia_smi_log>")
_GPU, _GPU_END = "<gpu id=", "</gpu>"
_ANY_EDGE = re.compile("|".join(EDGES))


class Document(NamedTuple):
    """One answer of `nvidia-smi -q -x`."""

    text: str
    #: By address, those whose element is whole.
    gpus: dict[str, ElementTree.Element]
    is_whole: bool
    #: How many GPUs it says that the machine has; 0 if that line is lost.
    attached: int
    time: datetime | None


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each XML stands. One that lacks its start or its end reaches to its neighbour."""
    start, is_open = 0, False
    for edge in _ANY_EDGE.finditer(text):
        if edge[0] == _END:
            yield start, edge.end()
        elif is_open:
            yield start, edge.start()
        is_open = edge[0] == _START
        start = edge.start() if is_open else edge.end()
    if is_open:
        yield start, len(text)


def attached(xml: str) -> int:
    found = re.search(r"<attached_gpus>(\d{1,3})<", xml)
    return int(found[1]) if found else 0


def _document(text: str) -> Document:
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
    is_whole = text.startswith(_START) and text.endswith(_END) and 0 < len(gpus) == len(pieces)
    return Document(text, gpus, is_whole, attached(text), time)


def parse(text: str) -> list[Document]:
    return [_document(text[start:end]) for start, end in spans(text)]


def oldest_first(documents: Sequence[Document]) -> list[Document]:
    """If a document has lost its time, they stay in the order of the text."""
    if all(each.time for each in documents):
        return sorted(documents, key=attrgetter("time"))
    return list(documents)
