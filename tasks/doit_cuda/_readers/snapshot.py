"""A machine's facts from text: any mix of nvidia-smi's XML, its lists of NVLinks, and the kernel log."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from .._model import counters
from .._model.catalogue import PROBE
from .._model.machine import Machine, pci_address
from .._model.record import Facts, Gpu, Health
from . import kernel_log, nvidia_smi_nvlink, nvidia_smi_xml, pasted, xml_documents, xml_health

# A line of the bundle's load.csv
_SAMPLE = re.compile(r"^([0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+)\.\d, 0x([0-9A-Fa-f]{1,16}), (.*)$", re.M)


def has_answers(text: str) -> bool:
    """Of nvidia-smi."""
    return any(sign in text for sign in (*xml_documents.SIGNS, "(UUID: "))


def is_in(text: str) -> bool:
    return has_answers(text) or kernel_log.is_in(text)


def _with_nvlinks(machine: Machine, text: str) -> Machine:
    if not (listed := nvidia_smi_nvlink.listed(text)):
        return machine
    if not machine.gpus:
        gpus = [Gpu(each.index, each.name, facts=Facts(), uuid=uuid) for uuid, each in listed.items()]
        # An excerpt that holds GPU 6 shows that there are seven.
        names = [gpus[0].name] * (max(gpu.index for gpu in gpus) + 1)
        machine = machine._replace(gpus=gpus, names=names)
    for gpu in machine.gpus:
        if gpu.facts and (links := listed.get(gpu.uuid)):
            gpu.facts.nvlinks = links.states.count if links.states else None
            for name, count in links.totals(-1).items():
                gpu.facts.health = gpu.facts.health or Health()
                setattr(gpu.facts.health, name, count)
            if gpu.facts.health:
                gpu.facts.health.risen |= links.risen
    return machine._replace(nvlinks={uuid: each.states for uuid, each in listed.items() if each.states})


def _samples(text: str) -> dict[str, list[tuple[int, list[int]]]]:
    """For each address, the clock event reasons and the load of each second."""
    found = defaultdict(list)
    for address, reasons, rest in _SAMPLE.findall(text):
        figures = [re.match(r"\d{0,9}", word.strip()) for word in rest.split(",")]
        if len(figures) == 3:
            found[pci_address(address)].append((int(reasons, 16), [int(each[0] or 0) for each in figures if each]))
    return found


def _health(machine: Machine) -> dict[str, Health | None]:
    return {gpu.pci or gpu.uuid: gpu.facts.health for gpu in machine.gpus if gpu.facts}


def machine(before: str, during: str = "", after: str = "", *, load: str = "", seconds: float = 0) -> Machine:
    """From what was asked before a benchmark, while it ran, and after it. `load` has a line for each second."""
    found = _with_nvlinks(nvidia_smi_xml.machine(before, during), before)
    at_the_end = _with_nvlinks(nvidia_smi_xml.machine(after), after)
    midway, later, samples = _health(nvidia_smi_xml.machine(during)), _health(at_the_end), _samples(load)
    for gpu in found.gpus:
        if not gpu.facts:
            continue
        then, every_second = midway.get(gpu.pci), samples[gpu.pci][1:]
        seen = [name for reasons, _ in every_second for name in counters.slowdowns(reasons)]
        seen += then.slowdowns if then else ()
        series = ([second, *figures] for second, (_, figures) in enumerate(every_second, 1))
        last = later.get(gpu.pci or gpu.uuid) or then
        gpu.facts.health = counters.over_a_run(gpu.facts.health, last, seconds, seen, series)
    if kernel_log.is_in(before):
        known = set(before.split("\n"))
        added = "\n".join(line for line in after.split("\n") if line not in known)
        found = found._replace(xids=kernel_log.xids(before, added))
    return found._replace(lost=found.lost or at_the_end.lost, gaps=found.gaps or at_the_end.gaps)


def _seconds(answers: Sequence[xml_documents.Xml], address: str) -> float:
    times = [each.time for each in answers if each.time and address in each.gpus]
    return (max(times) - min(times)).total_seconds() if times else 0


def _less_replaced(answers: Sequence[xml_documents.Xml]) -> list[xml_documents.Xml]:
    """Without a GPU whose address another has taken since."""
    uuids = [{address: xml_health.text(gpu, "uuid") for address, gpu in each.gpus.items()} for each in answers]
    newest = {address: uuid for own in uuids for address, uuid in own.items() if uuid}
    return [
        each._replace(gpus={at: gpu for at, gpu in each.gpus.items() if own[at] in ("", newest.get(at))})
        for each, own in zip(answers, uuids, strict=True)
    ]


def saved(text: str) -> Machine:
    """What a user kept of one machine. Of several answers of nvidia-smi, the oldest and the newest count.

    It may have been taken during a run, and list the benchmark.
    """
    text = pasted.as_shown(text)
    answers = _less_replaced(xml_documents.oldest_first(xml_documents.xmls(text)))
    found = nvidia_smi_xml.of_answers(text, answers[::-1])
    later = _health(Machine(nvidia_smi_xml.gpus(answers))) if len(answers) > 1 else {}
    for gpu in found.gpus:
        if gpu.facts:
            gpu.facts.health = counters.over_a_run(gpu.facts.health, later.get(gpu.pci), _seconds(answers, gpu.pci))
            gpu.facts.processes = [each for each in gpu.facts.processes if not re.search(f"nvbandwidth|{PROBE}", each)]
    return _with_nvlinks(found, text)._replace(xids=kernel_log.xids(text) if kernel_log.is_in(text) else None)
