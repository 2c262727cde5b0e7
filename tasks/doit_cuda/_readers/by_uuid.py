"""Tells machines apart by their GPUs' UUIDs, in answers of nvidia-smi that were joined with no host on them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from . import nvidia_smi_nvlink, xml_documents


@dataclass
class _Answer:
    """An XML or a list of NVLinks, or all of those of one machine."""

    spans: list[tuple[int, int]]
    uuids: list[str]
    #: The GPUs' addresses in an XML, and their numbers in a list.
    places: set[str]
    #: How many GPUs the machine has; 0 in a list, which does not say.
    attached: int = 0

    def has_room_for(self, other: _Answer) -> bool:
        """As when nvidia-smi was asked of one GPU after another."""
        fits = not self.attached or len(self.places) + len(other.places) <= self.attached
        return fits and self.attached == other.attached and self.places.isdisjoint(other.places)


class Sorted(NamedTuple):
    #: For the first UUID of each machine, its answers.
    machines: dict[str, str]
    #: The stretches of text between the answers.
    rest: list[str]


def _xmls(text: str) -> Iterator[_Answer]:
    for start, end in xml_documents.spans(text):
        xml = text[start:end]
        if uuids := re.findall(r"<uuid>(GPU-[\w-]{1,60})</", xml):
            # The span of one that is cut also holds what stands around it.
            first = 0 if xml.startswith(xml_documents.XML_SIGNS) else xml.rfind("\n", 0, xml.index("</")) + 1
            last = xml.find("\n", xml.rindex("</")) + 1 or len(xml)
            addresses = set(re.findall(r'<gpu id="([^"]{1,40})"', xml))
            yield _Answer([(start + first, start + last)], uuids, addresses, xml_documents.attached(xml))


def _lists(text: str) -> Iterator[_Answer]:
    """A list goes on while its GPUs follow one another with rising numbers."""
    answer, previous = None, -1
    for block in nvidia_smi_nvlink.BLOCK.finditer(text) if "(UUID: " in text else ():
        index = int(block["index"])
        if answer and index > previous and not text[answer.spans[0][1] : block.start()].strip():
            answer.spans = [(answer.spans[0][0], block.end())]
        else:
            yield from [answer] if answer else []
            answer = _Answer([block.span()], [], set())
        answer.uuids.append(block["uuid"])
        answer.places.add(str(index))
        previous = index
    yield from [answer] if answer else []


def split(text: str) -> Sorted:
    machines: list[_Answer] = []
    owners: dict[str, _Answer] = {}
    for answer in (*_xmls(text), *_lists(text)):
        owner = next((owners[uuid] for uuid in answer.uuids if uuid in owners), None)
        if not owner and machines and machines[-1].has_room_for(answer):
            owner = machines[-1]
        if owner:
            owner.spans += answer.spans
            owner.places |= answer.places
        else:
            machines.append(owner := answer)
        owners |= dict.fromkeys(answer.uuids, owner)
    rest, place = [], 0
    for start, end in sorted(span for each in machines for span in each.spans):
        rest.append(text[place:start])
        place = max(place, end)
    texts = {each.uuids[0]: "\n".join(text[start:end] for start, end in each.spans) for each in machines}
    return Sorted(texts, [*rest, text[place:]])
