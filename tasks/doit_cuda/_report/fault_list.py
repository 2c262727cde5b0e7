"""Faults as text, JSON and CSV."""

import json
from collections.abc import Sequence

from .._core import console, node_sets
from .._judge.fault_closing import what_closes
from .._judge.policy import Policy
from .._model.fault import Fault
from . import csv_rows

_HEADING = "node,kind,gpu,serial,opened,message,uuid,address,nature,closes,waived,source,port"


def as_row(fault: Fault, *, is_waived: bool) -> dict[str, csv_rows.Cell]:
    gpu = fault.gpu
    index, serial, uuid = (gpu.index, gpu.serial, gpu.uuid) if gpu else (None, "", "")
    found = (fault.node, fault.kind, index, serial, fault.opened, fault.message, uuid, fault.address)
    cells = (
        *found,
        fault.nature.value,
        what_closes(fault),
        is_waived,
        fault.source,
        fault.port.name if fault.port else "",
    )
    return dict(zip(_HEADING.split(","), cells, strict=True))


def describe(fault: Fault) -> str:
    """With the fault's end, if it has one."""
    lines = [f"{fault.node}: {fault.kind} on {fault.subject}, found at {fault.opened}", f"  {fault.message}"]
    if fault.source:
        lines.append(f"  Evidence: {fault.source}")
    lines += [f"  Closed at {each.time} as {each.how}, by {each.by}: {each.why}" for each in fault.closings]
    return "\n".join([*lines, f"  {what_closes(fault)}"] if fault.is_open else lines)


def show(faults: Sequence[Fault], policy: Policy, form: str) -> bool:
    """Returns whether any of these open faults is not waived."""
    standing = []
    for fault in faults:
        is_waived = policy.covers(fault)
        row = as_row(fault, is_waived=is_waived)
        if form == "json":
            console.emit(json.dumps(row))
        elif form == "csv":
            console.emit(csv_rows.lines([row.values()]), _HEADING)
        console.say(describe(fault) + ("\n  A waiver covers it." if is_waived else ""))
        if not is_waived:
            standing.append(fault)
    if standing:
        console.say(f"\n{len(standing)} open fault(s) on {node_sets.fold({each.node for each in standing})}")
    return bool(standing)
