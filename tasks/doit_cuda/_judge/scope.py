"""Which kinds of check a verdict covers, so that no pass is taken for more than it is."""

from collections.abc import Sequence

from .._model import catalogue
from .._model.catalogue import Link
from .._model.gpu import Gpu
from .._model.machine import Machine
from .._model.measurement import Measurement

_BY_LINK = {
    Link.HOST: "host links",
    Link.PEER: "peer links",
    Link.FAN: "peer links",
    Link.LOCAL: "memory speed",
    Link.COMPUTE: "compute",
    Link.HOST_MEMORY: "host memory",
}


def of_measurements(measurements: Sequence[Measurement]) -> list[str]:
    tests = {each.test for each in measurements}
    links = {catalogue.lookup(test).link for test in tests}
    checks = list(dict.fromkeys(name for link, name in _BY_LINK.items() if link in links))
    if catalogue.MEMORY_CHECK in tests:
        checks.append("memory contents")
    return checks


def of_facts(gpus: Sequence[Gpu], machine: Machine) -> list[str]:
    healths = [gpu.health for gpu in gpus if gpu.health]
    covered = {
        "counters": any(health.ecc is not None or health.temperature for health in healths),
        "NVLink states": any(gpu.facts and gpu.facts.nvlinks is not None for gpu in gpus),
        "NVLink errors": any(health.nvlink_recoveries is not None for health in healths),
        "kernel log": machine.xids is not None,
    }
    return [name for name, is_covered in covered.items() if is_covered]
