"""Holds a node's ports against its earlier checks: which were active, at what rate, and which counters have risen.

A port's best rate is kept until someone resolves its fault, so a bad state never becomes the standard by lasting.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence

from msgspec.structs import replace

from .._model import kinds
from .._model.fault import RESOLVED, Fault
from .._model.machine import Machine
from .._model.node import KnownPort
from .._model.port import LINK_DOWNED, MISSING, Port, Rise
from .port_rules import HOUR, RULES

# The ways to know a port again, from the surest. A virtual machine may get new addresses at each start.
_IDENTITIES: tuple[Callable[[Port], Hashable], ...] = (
    lambda port: (port.name, port.address),
    lambda port: (port.address or port.adapter, port.number),
    lambda port: port.name,
)


def compared(machine: Machine, known: Sequence[KnownPort]) -> Machine:
    """`known` has been `updated` with this check. A port that has vanished is added."""
    if not _shows_physical_ports(machine):
        return machine
    ports = [each.port for each in known if not _is_hidden(each, machine)]
    return machine._replace(ports=[*ports, *(port for port in machine.ports if port.is_virtual)])


def updated(known: Sequence[KnownPort], machine: Machine, faults: Sequence[Fault], now: float) -> list[KnownPort]:
    """`faults` are the node's. Virtual functions come and go with their guests, and are not followed."""
    if not _shows_physical_ports(machine):
        return list(known)
    present = [port for port in machine.ports if not port.is_virtual and port.state != MISSING]
    followed = [each for each in known if _is_hidden(each, machine)]
    for port, last in _pair(present, [each for each in known if each not in followed]):
        resolved = [each for each in faults if last and _was_resolved_since(each, last)]
        best_rate = None if not last or any(_accepts(each, port) for each in resolved) else last.port.best_rate
        if port.is_active:
            best_rate = max(best_rate or 0, port.rate)
        entry = KnownPort(port=replace(port, best_rate=best_rate, rises={}), boot=machine.boot, seen=now)
        entry.counts, entry.counted_since = port.counters, now
        if last and last.boot == machine.boot and not resolved:
            entry.port.rises = {name: rise for name, rise in last.port.rises.items() if abs(now - rise.seen) < HOUR}
            if not _has_been_repaired(port, last.port):
                _count_errors(entry, last)
        if port.state != MISSING or best_rate is not None:
            followed.append(entry)
    return followed


def _is_hidden(known: KnownPort, machine: Machine) -> bool:
    """An adapter is not gone when a container has been given it, or when our own container has not."""
    shown = (port.address for port in machine.ports if port.state != MISSING)
    return known.port.address in machine.rdma_addresses and known.port.address not in shown


def _shows_physical_ports(machine: Machine) -> bool:
    """A container that is given virtual functions may be kept from seeing the adapters."""
    return machine.lists_all_ports and not (machine.ports and all(port.is_virtual for port in machine.ports))


def _pair(ports: Sequence[Port], known: Sequence[KnownPort]) -> Iterator[tuple[Port, KnownPort | None]]:
    unmatched, matches = list(known), dict[int, KnownPort]()
    for identify in _IDENTITIES:
        for index, port in enumerate(ports):
            last = next((each for each in unmatched if identify(each.port) == identify(port)), None)
            if last and index not in matches:
                matches[index] = last
                unmatched.remove(last)
    yield from ((port, matches.get(index)) for index, port in enumerate(ports))
    for last in unmatched:
        yield replace(last.port, state=MISSING, physical_state="", rate=0, counters={}), last


def _was_resolved_since(fault: Fault, last: KnownPort) -> bool:
    is_its_fault = fault.port is not None and fault.port.is_same(last.port)
    return is_its_fault and any(each.how == RESOLVED and each.seconds > last.seen for each in fault.closings)


def _accepts(resolved: Fault, port: Port) -> bool:
    """To resolve a fault that is still there says that the port is meant to be so."""
    if resolved.kind == kinds.PORT_DOWN:
        return not port.is_active
    return resolved.kind == kinds.SLOW_PORT and port.is_active and port.rate == resolved.value


def _has_been_repaired(port: Port, before: Port) -> bool:
    """Whoever plugs a cable in again makes the counters rise."""
    was_down = bool(before.state) and not before.is_active
    return was_down or (before.has_slowed and port.is_active and port.rate > before.rate)


def _count_errors(entry: KnownPort, last: KnownPort) -> None:
    """Adds up the rises over an hour of checks, so that frequent checks hide nothing."""
    port, now = entry.port, entry.seen
    seconds = max(now - last.counted_since, 0)
    entry.counts = last.counts | port.counters
    risen = dict(last.risen)
    for rule in RULES:
        name = rule.counter
        if name in port.counters and name in last.counts:
            count, before = port.counters[name], last.counts[name]
            rise = count - before if count >= before else count  # or it was reset
            if name == LINK_DOWNED and port.is_lost:  # the last drop is the fault `port down`, and no flapping
                rise = max(rise - 1, 0)
            risen[name] = risen.get(name, 0) + rise
            if rule.is_exceeded(risen[name], seconds):
                port.rises[name] = Rise(risen.pop(name), round(seconds), now)
    if seconds < HOUR:
        entry.risen, entry.counted_since = risen, last.counted_since
