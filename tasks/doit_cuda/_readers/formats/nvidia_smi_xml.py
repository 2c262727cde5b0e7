"""The XML of `nvidia-smi -q -x`, whole or cut. It has the same facts as NVML, but for the NVLinks."""

import re
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree

from ..._model.gpu import Facts
from ..._model.gpu_ids import find_address
from .. import smi_answers
from ..reader import Reader, Reading
from ..smi_answers import Answer

NOT_WHOLE = "is not the whole output of `nvidia-smi -q -x`"
EDGES = (_START, _END) = ("<nvidia_smi_log>", "</nvidia_smi_log>")
_GPU, _GPU_END = "<gpu id=", "</gpu>"
_ANY_EDGE = re.compile("|".join(EDGES))


class NvidiaSmiXml(Reader):
    def recognises(self, text: str) -> bool:
        return any(edge in text for edge in EDGES)

    def is_only_a_first_line(self, line: str) -> bool:
        return line.strip() in EDGES

    def read(self, text: str) -> Reading:
        return Reading(machine=smi_answers.read_machine(text, _parse(text)))


def current_links(text: str) -> dict[str, Facts]:
    """For an answer that was taken under load: the generation and width of each address's link."""
    return {address: smi_answers.read_current_link(gpu) for each in _parse(text) for address, gpu in each.gpus.items()}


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


def _parse(text: str) -> list[Answer]:
    return [_parse_document(text[start:end]) for start, end in spans(text)]


def _parse_document(text: str) -> Answer:
    gpus = {}
    pieces = text.split(_GPU)[1:]
    # Each GPU by itself: that leaves out entities, which could make a small answer huge, and saves some from a cut.
    for number, piece in enumerate(pieces):
        inside, end, _ = piece.partition(_GPU_END)
        with suppress(ElementTree.ParseError, ValueError):
            gpu = ElementTree.fromstring(_GPU + inside + end)
            gpu.attrib = {"id": gpu.get("id", "")}
            gpus[find_address(gpu.attrib["id"]) or str(number)] = gpu
    stamp = re.search(r"<timestamp>([^<]{1,40})<", text)
    version = re.search(r"<driver_version>([\d.]{1,40})[< ]", text)
    is_whole = text.startswith(_START) and text.endswith(_END) and 0 < len(gpus) == len(pieces)
    gap = "" if is_whole else f"The XML {NOT_WHOLE}, or lists no GPU."
    return Answer(gpus, gap, attached(text), stamp and smi_answers.parse_time(stamp[1]), version[1] if version else "")
