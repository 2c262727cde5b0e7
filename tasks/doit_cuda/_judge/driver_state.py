"""Judges what the drivers know: the GPUs' counters and states, the kernel log, and the network's ports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from .._model.finding import Finding
from .._model.gpu import Facts, Gpu, Health, name_gpus
from .._model.machine import Machine
from . import ports, xids
from .counter_rules import RULES, CounterRule, with_limits


def findings(machine: Machine, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """GPUs of which the same is said share a finding."""
    alike: dict[tuple[CounterRule, str], list[Gpu]] = defaultdict(list)
    for gpu in gpus:
        if not (gpu.facts and gpu.health):
            continue
        health, kinds = with_limits(gpu.health, gpu.facts, gpu.name), set()
        for rule in RULES:
            if rule.kind not in kinds and rule.applies(health):
                kinds.add(rule.kind)
                values = {name: value or 0 for name, value in asdict(health).items()}
                alike[rule, rule.says.format(**values, rose=health.risen, between=health.risen_between)].append(gpu)
    for (rule, says), group in alike.items():
        who = name_gpus(group) if len(group) == 1 else f"Each of {name_gpus(group)}"
        yield Finding(rule.severity, [gpu.index for gpu in group], f"{who} {says}: {rule.advice}.", rule.kind)
    yield from xids.findings(machine, gpus)
    yield from _unanswered(machine)
    yield from ports.findings(machine)


def _unanswered(machine: Machine) -> Iterator[Finding]:
    advice = "look for Xids in the kernel log, and reset the GPUs or restart the machine"
    if machine.hang:
        yield Finding("unknown", [], f"The driver does not answer, as {machine.hang}: {advice}.", "driver hangs")
    if machine.errors and not machine.lost:  # a lost GPU gives an error for every question
        text = f"The driver answered {' and '.join(machine.errors)}, so some of its facts were not judged"
        yield Finding("warn", [], f"{text}: see whether `nvidia-smi -q` shows the same.", "driver's error")


def during_the_run(machine: Machine) -> Machine:
    """With only the counters that rose, and the Xids that were logged meanwhile."""
    gpus = []
    for gpu in machine.gpus:
        health = gpu.health and Health(risen=gpu.health.risen, seconds=gpu.health.seconds)
        gpus.append(replace(gpu, facts=replace(gpu.facts or Facts(), health=health)))
    return machine._replace(gpus=gpus, xids=[xid for xid in machine.xids or () if xid.in_run], ports=())


def under_load(gpus: Sequence[Gpu]) -> Iterator[Finding]:
    for gpu in gpus:
        if gpu.health and gpu.health.load:
            _, megahertz, watts, degrees = zip(*gpu.health.load, strict=True)
            text = f"During the burn, {gpu} ran at {min(megahertz)} to {max(megahertz)} MHz"
            yield Finding("note", [gpu.index], f"{text}, with up to {max(watts)} W and {max(degrees)} C.", "load")
