"""Judges a node's InfiniBand and RoCE ports. Only a port's own past can show that it is in use, and so fail it."""

from collections.abc import Iterator, Sequence

from .._model import kinds
from .._model.finding import Finding, Severity, Subject
from .._model.machine import Machine
from .._model.port import FULL_COUNTS, MISSING, Port
from .._model.record import timestamp
from .port_rules import RULES

CHECK = "network ports"
#: So many like ports are taken for the node's rails, even if none is active.
LEAST_RAILS = 4
_CABLE = "check the cable, the transceivers and the switch's port"


def list_judged(ports: Sequence[Port]) -> list[Port]:
    return [port for port in _list_own(ports) if port.state]


def _list_own(ports: Sequence[Port]) -> Sequence[Port]:
    """A virtual function has its adapter's link, or is down until a guest takes it. A container may see no others."""
    return [port for port in ports if not port.is_virtual] or ports


def findings(machine: Machine) -> Iterator[Finding]:
    ports = list_judged(machine.ports)
    if unread := [port for port in _list_own(machine.ports) if not port.state]:
        text = (
            f"The state of {_names(unread)} could not be read: see whether `ibstat` shows it, "
            "and save its whole output."
        )
        yield _finding("unknown", unread, text, "port not read")
    for port in ports:
        yield from _against_its_past(port)
    yield from _inactive(ports, has_gpus=machine.has_answers)
    active = [port for port in ports if port.is_active]
    yield from _slower_than_like_ports(active)
    yield from _of_counts(active)


def _names(ports: Sequence[Port]) -> str:
    return ", ".join(port.name for port in ports)


def _finding(
    severity: Severity,
    ports: Sequence[Port],
    text: str,
    kind: str,
    value: float | None = None,
    reference: float | None = None,
) -> Finding:
    names = [port.name for port in ports]
    return Finding(severity, [], text, kind, subject=Subject.PORT, ports=names, value=value, reference=reference)


def _describe_state(port: Port) -> str:
    return f"{port.state} ({port.physical_state})" if port.physical_state else port.state


def _against_its_past(port: Port) -> Iterator[Finding]:
    if port.state == MISSING:
        place = f" at {port.address}" if port.address else ""
        text = f"{port.name}{place} was active at an earlier check, and is gone: check `lspci` and the kernel log."
        yield _finding("fail", [port], text, kinds.PORT_DOWN)
    elif port.is_lost:
        text = f"{port.name} is {_describe_state(port)}, and was active at an earlier check: {_advise(port)}."
        yield _finding("fail", [port], text, kinds.PORT_DOWN)
    elif port.has_slowed:
        text = f"{port.name} runs at {port.rate:g} Gbit/s, and ran at {port.best_rate:g} at an earlier check: {_CABLE}."
        yield _finding("fail", [port], text, kinds.SLOW_PORT, port.rate, port.best_rate)
    for rule in RULES if port.is_active else ():
        if rise := port.rises.get(rule.counter):
            text = (
                f"On {port.name}, {rule.meaning}: {rule.counter} rose by {rise.count} in the {rise.seconds:.0f} s "
                f"before {timestamp(rise.seen)}; {_CABLE}."
            )
            yield _finding(rule.severity, [port], text, rule.kind, rise.count, rule.allowed)


def _has_link(port: Port) -> bool:
    return port.state in ("init", "armed")


def _advise(port: Port) -> str:
    return "its physical link is up, so check the subnet manager with `sminfo`" if _has_link(port) else _CABLE


def _list_like(port: Port, ports: Sequence[Port]) -> list[Port]:
    """With the port itself."""

    def design(each: Port) -> tuple[object, ...]:
        return each.adapter_type, each.board, each.link_layer, "bond" in each.adapter

    return [each for each in ports if design(each) == design(port)]


def list_without_active_like(ports: Sequence[Port]) -> list[Port]:
    judged = list_judged(ports)
    return [port for port in judged if not any(each.is_active for each in _list_like(port, judged))]


def _place_on_card(port: Port) -> tuple[int, str]:
    """A card's second port is its port 2, or its PCI function 1. Many sites cable only the first."""
    return port.number, port.address.partition(".")[2]


def _why_expected(port: Port, ports: Sequence[Port], *, has_gpus: bool) -> str:
    """What suggests that an inactive port should be active, or ""."""
    like = [each for each in _list_like(port, ports) if _place_on_card(each) == _place_on_card(port)]
    all_active = [each for each in ports if each.is_active]
    if active := [each for each in like if each.is_active]:
        are_the_fastest = max(each.rate for each in active) == max(each.rate for each in all_active)
        are_rails = are_the_fastest and (port.link_layer != "ethernet" or len(like) >= LEAST_RAILS)
        if are_rails or 2 * len(active) > len(like):
            return f", where {len(active)} similar port(s) of this node are active"
    elif port.link_layer == "infiniband" and all(each.link_layer != "infiniband" for each in all_active):
        return ", and no InfiniBand port of this node is active"
    elif len(like) >= LEAST_RAILS and len(like) > len(all_active):
        return f", and none of its {len(like) - 1} similar ports is active"
    elif not (all_active or has_gpus):  # a pass would rest on nothing that works
        return ", and no port of this node is active"
    return ""


def _inactive(ports: Sequence[Port], *, has_gpus: bool) -> Iterator[Finding]:
    unused = []
    for port in (each for each in ports if not (each.is_active or each.is_lost)):
        state = f"{port.name} is {_describe_state(port)}"
        if _has_link(port):
            yield _finding("warn", [port], f"{state}: {_advise(port)}.", "port not configured")
        elif reason := _why_expected(port, ports, has_gpus=has_gpus):
            yield _finding("warn", [port], f"{state}{reason}: unless it is unused, {_CABLE}.", kinds.ODD_PORT)
        else:
            unused.append(port)
    if unused:
        yield _finding("note", unused, f"Not active, and assumed to be unused: {_names(unused)}.", "unused port")


def _slower_than_like_ports(active: Sequence[Port]) -> Iterator[Finding]:
    for port in active:
        rates = [each.rate for each in _list_like(port, active)]
        if port.has_slowed or not 0 < port.rate < max(rates):
            continue
        # ibstatus does not say which adapters are alike, and most servers have slower Ethernet ports for storage.
        may_be_another_type = not port.adapter_type and port.link_layer == "ethernet" and rates.count(port.rate) > 1
        text = f"{port.name} runs at {port.rate:g} Gbit/s, where similar ports of this node run at {max(rates):g}"
        if may_be_another_type:
            text += ". It is assumed to be another type of adapter; `ibstat` shows the types."
        else:
            text += f": unless that is by design, {_CABLE}."
        yield _finding("note" if may_be_another_type else "warn", [port], text, kinds.ODD_PORT, port.rate, max(rates))


def _of_counts(active: Sequence[Port]) -> Iterator[Finding]:
    """A count does not say when its errors came, so only a rise is held against a port."""
    for port in active:
        full = [name for name, count in port.counters.items() if count == FULL_COUNTS.get(name)]
        old = [f"{name} {count}" for name, count in port.counters.items() if count and name not in port.rises]
        if full:
            text = f"On {port.name}, {' and '.join(full)} can count no higher, so new errors do not show"
            yield _finding(
                "warn", [port], f"{text}: {_CABLE}, and reset the counters with `perfquery -R`.", "full port counter"
            )
        elif old:
            yield _finding("note", [port], f"{port.name} has counted {', '.join(old)}.", "port's history")
    if uncounted := [port for port in active if not port.counters]:
        which = "the ports" if len(uncounted) == len(active) else _names(uncounted)
        text = f"No error counters are shown for {which}, so only the state and the rate were checked."
        yield _finding("note", uncounted, text, "no port counters")
