"""Which kinds of check a verdict covers, so that no pass is taken for more than it is."""

from __future__ import annotations

from .._model.catalogue import MEMORY_CHECK, Link
from .._model.machine import Machine
from .._model.record import Record

_BY_LINK = {
    Link.HOST: "host links",
    Link.PEER: "peer links",
    Link.FAN: "peer links",
    Link.LOCAL: "memory speed",
    Link.COMPUTE: "compute",
    Link.HOST_MEMORY: "host memory",
}


def checks(record: Record, machine: Machine) -> list[str]:
    tests = record.by_test()
    links = {cells[0].meaning.link for cells in tests.values()}
    found = list(dict.fromkeys(name for link, name in _BY_LINK.items() if link in links))
    facts = [gpu.facts for gpu in record.gpus if gpu.facts]
    others = {
        "memory contents": MEMORY_CHECK in tests,
        "counters": any(each.health and (each.health.ecc is not None or each.health.temperature) for each in facts),
        "NVLink states": any(each.nvlinks is not None for each in facts),
        "NVLink errors": any(each.health and each.health.nvlink_recoveries is not None for each in facts),
        "kernel log": machine.xids is not None,
    }
    return found + [name for name, is_covered in others.items() if is_covered]
