"""Judges what the driver knows of the GPUs: their counters, their states and the kernel log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from .._model.finding import Finding
from .._model.gpu import Gpu, Health, name_gpus
from .._model.machine import Machine
from . import xids
from .counter_rules import RULES, CounterRule


def _rules_that_apply(health: Health) -> Iterator[CounterRule]:
    kinds = set()
    for rule in RULES:
        if rule.kind not in kinds and rule.applies(health):
            kinds.add(rule.kind)
            yield rule


def findings(machine: Machine, gpus: Sequence[Gpu], *, only_of_the_run: bool = False) -> Iterator[Finding]:
    """GPUs of which the same is said share a finding."""
    alike: dict[tuple[CounterRule, str], list[Gpu]] = defaultdict(list)
    for gpu in gpus:
        if not (health := gpu.health):
            continue
        for rule in _rules_that_apply(health):
            if rule.of_the_run or not only_of_the_run:
                values = {name: value or 0 for name, value in msgspec.structs.asdict(health).items()}
                alike[rule, rule.says.format(**values, rose=health.risen)].append(gpu)
    for (rule, says), group in alike.items():
        who = name_gpus(group) if len(group) == 1 else f"Each of {name_gpus(group)}"
        yield Finding(rule.severity, [gpu.index for gpu in group], f"{who} {says}: {rule.advice}.", rule.kind)
    if machine.xids:
        yield from xids.findings(machine, gpus, only_of_the_run=only_of_the_run)


def under_load(gpus: Sequence[Gpu]) -> Iterator[Finding]:
    for gpu in gpus:
        if gpu.health and gpu.health.load:
            _, megahertz, watts, degrees = zip(*gpu.health.load, strict=True)
            text = f"During the burn, {gpu} ran at {min(megahertz)} to {max(megahertz)} MHz"
            yield Finding("note", [gpu.index], f"{text}, with up to {max(watts)} W and {max(degrees)} C.", "load")
