"""Judges what the driver knows of the GPUs: their counters, their states and the kernel log."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from .._model.machine import Machine
from .._model.record import Finding, Gpu, Health
from . import xids
from .case import named
from .health_rules import RULES, Rule


def _applying(health: Health) -> Iterator[Rule]:
    kinds = set()
    for rule in RULES:
        if rule.kind not in kinds and rule.applies(health):
            kinds.add(rule.kind)
            yield rule


def findings(machine: Machine, gpus: Sequence[Gpu], *, of_the_run: bool = False) -> Iterator[Finding]:
    """With `of_the_run`, only what happened during it. GPUs of which the same is said share a finding."""
    alike: dict[tuple[Rule, str], list[Gpu]] = defaultdict(list)
    for gpu in gpus:
        if not (health := gpu.facts and gpu.facts.health):
            continue
        for rule in _applying(health):
            if rule.of_the_run or not of_the_run:
                values = {name: value or 0 for name, value in msgspec.structs.asdict(health).items()}
                alike[rule, rule.says.format(**values, rose=health.risen)].append(gpu)
    for (rule, says), group in alike.items():
        who = named(group) if len(group) == 1 else f"Each of {named(group)}"
        yield Finding(rule.severity, [gpu.index for gpu in group], f"{who} {says}: {rule.advice}.", rule.kind)
    if machine.xids:
        yield from xids.findings(machine, gpus, of_the_run=of_the_run)


def under_load(gpus: Sequence[Gpu]) -> Iterator[Finding]:
    for gpu in gpus:
        if gpu.facts and gpu.facts.health and (load := gpu.facts.health.load):
            _, megahertz, watts, degrees = zip(*load, strict=True)
            text = f"During the burn, {gpu} ran at {min(megahertz)} to {max(megahertz)} MHz"
            yield Finding("note", [gpu.index], f"{text}, with up to {max(watts)} W and {max(degrees)} C.", "load")
