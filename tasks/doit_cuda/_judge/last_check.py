"""Holds what the driver says now against the node's last check: which Xids are old, and which counters have risen."""

from collections.abc import Sequence

from msgspec.structs import replace

from .._model import counters, kinds
from .._model.fault import REPLACED, RESET, RESOLVED, Fault
from .._model.gpu import Gpu
from .._model.machine import FALLEN_OFF_THE_BUS, UNKNOWN_LINE, Machine, Xid
from .._model.node import Slot
from .fault_closing import reset_in_counters


def compared(
    machine: Machine, before: Sequence[Slot], after: Sequence[Slot], faults: Sequence[Fault], now: float
) -> Machine:
    """The slots are those from before this check, and as `updated` with it. `faults` are the node's."""
    closed = [each for each in faults if each.closings]
    arrivals = {slot.gpu.pci: slot.replaced_another for slot in after}
    xids = machine.xids and [_dated(xid, machine, faults, arrivals.get(xid.pci, 0)) for xid in machine.xids]
    return machine._replace(gpus=[_with_changes(gpu, machine, before, closed, now) for gpu in machine.gpus], xids=xids)


def updated(slots: Sequence[Slot], machine: Machine, now: float) -> list[Slot]:
    """A GPU that is hidden or lost keeps its slot."""
    old = {slot.gpu.pci: slot for slot in slots}
    new = {}
    for gpu in machine.gpus:
        if not (gpu.pci and gpu.identity):
            continue
        before = old.get(gpu.pci)
        arrived = 0.0
        if before and before.boot == machine.boot:  # after a reboot, the kernel log is the new GPU's own
            arrived = before.replaced_another if before.gpu.is_same_card(gpu) else now
        counts = counters.counts(gpu.health) if gpu.health else {}
        new[gpu.pci] = Slot(gpu=gpu.card, counters=counts, boot=machine.boot, seen=now, replaced_another=arrived)
    kept = (slot for pci, slot in old.items() if pci not in new and not any(map(slot.gpu.is_same_card, machine.gpus)))
    return sorted([*kept, *new.values()], key=lambda slot: slot.gpu.pci)


def _dated(xid: Xid, machine: Machine, faults: Sequence[Fault], gpu_arrived: float) -> Xid:
    if xid.in_run or xid.uptime is None or machine.booted is None:
        return xid
    uptime, logged = xid.uptime, machine.booted + xid.uptime

    def is_settled_by(fault: Fault) -> bool:
        event, closing = fault.event, fault.closings[0] if fault.closings else None
        is_this_boot = event.boot == machine.boot
        was_seen = is_this_boot and xid.code in event.codes and uptime <= (event.logged_at or -1)
        if not closing:  # this check is about to close it
            health = next((gpu.health for gpu in machine.gpus if fault.is_on(gpu)), None)
            return was_seen and bool(reset_in_counters(event, health))
        if closing.how == REPLACED:
            return is_this_boot and logged < closing.seconds
        is_its_kind = xid.code in event.codes or (fault.kind == kinds.LOST_GPU and xid.code == FALLEN_OFF_THE_BUS)
        return was_seen or (is_its_kind and closing.how in (RESET, RESOLVED) and logged < closing.seconds)

    if xid.code == UNKNOWN_LINE:  # such lines come with an error, and name no GPU
        closings = (closing for fault in faults for closing in fault.closings if closing.how in (RESET, RESOLVED))
        return xid._replace(is_settled=any(logged < closing.seconds for closing in closings))
    is_settled = any(is_settled_by(fault) for fault in faults if fault.address == xid.pci)
    return xid._replace(is_settled=is_settled, before_swap=logged < gpu_arrived)


def _with_changes(gpu: Gpu, machine: Machine, slots: Sequence[Slot], closed: Sequence[Fault], now: float) -> Gpu:
    if not (gpu.facts and gpu.health and machine.boot):
        return gpu
    health = replace(gpu.health)
    last = next((slot for slot in slots if slot.gpu.is_same_card(gpu) and slot.boot == machine.boot), None)
    if last:
        at_start = {name: count - health.risen.get(name, 0) for name, count in counters.counts(health).items()}
        health.risen_between = counters.rises(last.counters, at_start)
        health.seconds_between = round(max(now - last.seen, 0), 1) if health.risen_between else 0
    if "uncorrected" not in health.risen_between:
        resolved = (each for each in closed if each.kind == kinds.UNCORRECTABLE and each.closings[0].how == RESOLVED)
        counts_then = {(each.event.boot, each.event.uncorrected) for each in resolved if each.is_on(gpu)}
        health.uncorrected_resolved = (machine.boot, health.uncorrected) in counts_then
    return replace(gpu, facts=replace(gpu.facts, health=health))
