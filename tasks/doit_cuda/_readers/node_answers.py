"""A machine's facts, from what a bundle asked nvidia-smi, sysfs and dmesg around a run."""

import re
from collections import defaultdict
from typing import NamedTuple

from .._model import counters
from .._model.gpu import Health
from .._model.gpu_ids import pci_address
from .._model.machine import Machine
from . import all_formats
from .formats import infiniband_sysfs, kernel_log, nvidia_smi_xml

# A line of the bundle's load.csv
_SAMPLE = re.compile(r"^([0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+)\.\d, 0x([0-9A-Fa-f]{1,16}), (.*)$", re.M)


class _Sample(NamedTuple):
    clock_event_reasons: int
    #: MHz, watts and degrees.
    load: list[int]


def machine(before: str, during: str, after: str, *, load: str, seconds: float) -> Machine:
    """From what was asked before a benchmark, while it ran, and after it. `load` has a line for each second."""
    first, midway, last = (all_formats.read(text).machine for text in (before, during, after))
    links, samples = nvidia_smi_xml.current_links(during), _samples(load)
    health_midway, health_after = _health_by_gpu(midway), _health_by_gpu(last)
    for gpu in first.gpus:
        if not gpu.facts:
            continue
        if link := links.get(gpu.pci):
            gpu.facts.pcie_generation = link.pcie_generation or gpu.facts.pcie_generation
            gpu.facts.pcie_width = link.pcie_width or gpu.facts.pcie_width
        under_load = samples[gpu.pci][1:]  # the first is from before the load began
        slowdowns = [name for sample in under_load for name in counters.slowdowns(sample.clock_event_reasons)]
        then = health_midway.get(gpu.pci)
        if then:
            slowdowns += then.slowdowns
        series = [[second, *sample.load] for second, sample in enumerate(under_load, 1)]
        final = health_after.get(gpu.pci or gpu.uuid) or then
        gpu.facts.health = counters.over_a_run(gpu.health, final, seconds, slowdowns, series)
    if first.xids is not None:
        known = set(before.split("\n"))
        added = "\n".join(line for line in after.split("\n") if line not in known)
        first = first._replace(xids=[*first.xids, *kernel_log.xids(added, in_run=True)])
    return first._replace(
        lost=list(dict.fromkeys([*first.lost, *midway.lost])) or last.lost,
        hang=first.hang or midway.hang or last.hang,
        shown=None,
        lists_all_ports=infiniband_sysfs.ALL_LISTED in before,
        rdma_addresses=infiniband_sysfs.PCI_ADAPTER.findall(before),
        gaps=first.gaps or last.gaps,
        bad_inforoms=first.bad_inforoms or midway.bad_inforoms,
    )


def _health_by_gpu(found: Machine) -> dict[str, Health | None]:
    return {gpu.pci or gpu.uuid: gpu.health for gpu in found.gpus}


def _samples(text: str) -> dict[str, list[_Sample]]:
    """By address."""
    samples = defaultdict(list)
    for address, reasons, rest in _SAMPLE.findall(text):
        figures = [re.match(r"\d{1,9}", word.strip()) for word in rest.split(",")]
        if len(figures) == 3:
            load = [int(figure[0]) if figure else 0 for figure in figures]  # it may be [N/A]
            samples[pci_address(address)].append(_Sample(int(reasons, 16), load))
    return samples
