"""Tells machines apart by their GPUs' UUIDs, in answers of nvidia-smi that were joined with no host on them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .formats import nvidia_smi_nvlink, nvidia_smi_text, nvidia_smi_xml

_GPU_IN_PLAIN_TEXT = re.compile(r"GPU (\w+:\w\w:\w\w\.\w)[ \t]*\n(?:.*\n){0,300}?.*GPU UUID\s*: (GPU-[\w-]{1,60})")


@dataclass
class _Answer:
    """An XML, a plain text or a list of NVLinks, or all of those of one machine."""

    spans: list[tuple[int, int]]
    uuids: list[str]
    #: The GPUs' addresses, or their numbers in a list.
    gpus: set[str]
    #: How many GPUs the machine has; 0 in a list, which does not say.
    attached: int = 0

    def has_room_for(self, other: "_Answer") -> bool:
        """As when nvidia-smi was asked of one GPU after another."""
        fits = not self.attached or len(self.gpus) + len(other.gpus) <= self.attached
        return fits and self.attached == other.attached and self.gpus.isdisjoint(other.gpus)


class Machines(NamedTuple):
    #: For the first UUID of each machine, its answers.
    answers: dict[str, str]
    #: The stretches of text between the answers.
    rest: list[str]


def _xmls(text: str) -> Iterator[_Answer]:
    for start, end in nvidia_smi_xml.spans(text):
        xml = text[start:end]
        if uuids := re.findall(r"<uuid>(GPU-[\w-]{1,60})</", xml):
            # The span of one that is cut also holds what stands around it.
            first = 0 if xml.startswith(nvidia_smi_xml.EDGES) else xml.rfind("\n", 0, xml.index("</")) + 1
            last = xml.find("\n", xml.rindex("</")) + 1 or len(xml)
            addresses = set(re.findall(r'<gpu id="([^"]{1,40})"', xml))
            yield _Answer([(start + first, start + last)], uuids, addresses, nvidia_smi_xml.attached(xml))


def _plain_texts(text: str) -> Iterator[_Answer]:
    for start, end in nvidia_smi_text.spans(text) if "GPU UUID" in text else ():
        answer = text[start:end]
        if gpus := dict(_GPU_IN_PLAIN_TEXT.findall(answer)):
            yield _Answer([(start, end)], list(gpus.values()), set(gpus), nvidia_smi_text.attached(answer))


def _lists(text: str) -> list[_Answer]:
    """A list goes on while its GPUs follow one another with rising numbers."""
    if nvidia_smi_nvlink.SIGN not in text:
        return []
    lists: list[_Answer] = []
    last_index, start, end = -1, 0, 0
    for block in nvidia_smi_nvlink.BLOCK.finditer(text):
        index = int(block["index"])
        goes_on = lists and index > last_index and not text[end : block.start()].strip()
        if not goes_on:
            lists.append(_Answer([], [], set()))
            start = block.start()
        last_index, end = index, block.end()
        lists[-1].spans = [(start, end)]
        lists[-1].uuids.append(block["uuid"])
        lists[-1].gpus.add(str(index))
    return lists


def holds_several_machines(text: str) -> bool:
    answers = text.count(nvidia_smi_nvlink.SIGN) + text.count("Attached GPUs") + len(list(nvidia_smi_xml.spans(text)))
    return answers > 1 and len(split(text).answers) > 1


def split(text: str) -> Machines:
    machines: list[_Answer] = []
    owners: dict[str, _Answer] = {}
    for answer in (*_xmls(text), *_plain_texts(text), *_lists(text)):
        owner = next((owners[uuid] for uuid in answer.uuids if uuid in owners), None)
        if not owner and machines and machines[-1].has_room_for(answer):
            owner = machines[-1]
        if owner:
            owner.spans += answer.spans
            owner.gpus |= answer.gpus
        else:
            owner = answer
            machines.append(answer)
        owners |= dict.fromkeys(answer.uuids, owner)
    rest, position = [], 0
    for start, end in sorted(span for each in machines for span in each.spans):
        rest.append(text[position:start])
        position = max(position, end)
    texts = {each.uuids[0]: "\n".join(text[start:end] for start, end in each.spans) for each in machines}
    return Machines(texts, [*rest, text[position:]])
