"""Faults as text, JSON and CSV."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core import console, node_sets
from .._judge.fault_closing import what_closes
from .._judge.policy import Policy
from .._model.fault import Fault
from . import csv_rows


class Row(NamedTuple):
    """A fault as `format=json` and `format=csv` print it. docs/records.md is made from this."""

    #: The node's name.
    node: str
    #: The kind of the finding that opened the fault.
    kind: str
    #: The GPU, as nvidia-smi numbers it whatever `CUDA_VISIBLE_DEVICES` says; `null` for a fault of the node.
    gpu: int | None
    #: That GPU's serial.
    serial: str
    #: When the run that found the fault started, in UTC.
    opened: str
    #: What that run found.
    message: str
    #: The GPU's UUID.
    uuid: str
    #: The GPU's PCI address.
    address: str
    #: `state`, `event` or `damage`.
    nature: str
    #: A sentence on what will close the fault.
    closes: str
    #: Whether a waiver covers the fault today.
    waived: bool
    #: The file with the output of the run that found the fault.
    source: str
    #: For a fault of a port, a name such as `mlx5_0 port 1`.
    port: str


def _as_row(fault: Fault, *, is_waived: bool) -> Row:
    gpu = fault.gpu
    return Row(
        node=fault.node,
        kind=fault.kind,
        gpu=gpu.index if gpu else None,
        serial=gpu.serial if gpu else "",
        opened=fault.opened,
        message=fault.message,
        uuid=gpu.uuid if gpu else "",
        address=fault.address,
        nature=fault.nature.value,
        closes=what_closes(fault),
        waived=is_waived,
        source=fault.source,
        port=fault.port.name if fault.port else "",
    )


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
        csv_rows.emit(_as_row(fault, is_waived=is_waived), form)
        console.say(describe(fault) + ("\n  A waiver in pyproject.toml covers this fault." if is_waived else ""))
        if not is_waived:
            standing.append(fault)
    if standing:
        console.say(f"\n{len(standing)} open fault(s) on {node_sets.fold({each.node for each in standing})}")
    return bool(standing)
