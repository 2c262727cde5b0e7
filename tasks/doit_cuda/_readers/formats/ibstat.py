"""The output of `ibstat` and of `ibstatus`, which list the same facts in other words."""

import re
from collections.abc import Iterator

from ..._model.machine import Machine
from ..._model.port import Port
from ..joining import join_ports
from ..reader import Reader, Reading

_SIGNS = ("CA ", "CA: ", "Infiniband device", "ibpanic: ", "Fatal error: ")
_NAME = r"['\u2018\u2019]([^\s'\u2018\u2019]{1,64})['\u2018\u2019]"
_HEADING = re.compile(rf"\bCA:? +{_NAME}[ \t]*$|Infiniband device +{_NAME} +port +(\d{{1,3}}) +status", re.M)
_FIELD = re.compile(
    r"\b(CA type|Physical state|phys state|[Ss]tate|[Rr]ate|Link layer|link_layer|Port \d{1,3})"
    r":[ \t]*(?:\d+: *)?(.{0,80})"
)
_FAILURE = re.compile(r"ibpanic: .{1,200}|Fatal error: +(?:No devices|device '.{1,200})")
#: No adapter has so many lines for one port. What comes later belongs to another program.
_LONGEST_GAP = 20


class Ibstat(Reader):
    def recognises(self, text: str) -> bool:
        return any(sign in text for sign in _SIGNS) and bool(_HEADING.search(text) or _FAILURE.search(text))

    def read(self, text: str) -> Reading:
        headings = list(_HEADING.finditer(text))
        ends = [*(each.start() for each in headings[1:]), len(text)]
        ports = []
        for heading, end in zip(headings, ends, strict=False):
            ports += _list_ports(heading[1] or heading[2], int(heading[3] or 1), text[heading.end() : end])
        gaps = [f"The list of ports ends at an error: {said.strip(' .')}." for said in _FAILURE.findall(text)[:1]]
        if ports and _is_cut_short(ports):
            gaps.append(f"The output ends within {ports[-1].name}: save the whole output.")
            ports.pop()
        return Reading(machine=Machine(ports=join_ports(ports), gaps=gaps))


def _is_cut_short(ports: list[Port]) -> bool:
    """The link layer is a port's last line, though old versions do not print it."""
    last = ports[-1]
    lacks_last_line = ports[0].link_layer and last.link_layer not in ("infiniband", "ethernet", "unknown", "ib")
    return bool(lacks_last_line) or (last.is_active and not last.rate and last.link_layer == "")


def _list_fields(block: str) -> Iterator[tuple[str, str]]:
    end = 0
    for found in _FIELD.finditer(block):
        if block.count("\n", end, found.start()) > _LONGEST_GAP:
            return
        end = found.end()
        yield found[1].lower(), found[2].strip()


def _list_ports(adapter: str, number: int, block: str) -> list[Port]:
    """`block` is what follows an adapter's heading. Someone may have filtered its lines with grep."""
    ports = [Port(adapter, number)]
    for key, value in _list_fields(block):
        port = ports[-1]
        if key == "ca type":
            port.adapter_type = value
        elif key.startswith("port "):
            if port.state:
                ports.append(port := Port(adapter, adapter_type=port.adapter_type))
            port.number = int(key.removeprefix("port "))
        elif key == "state":
            if port.state:
                ports.append(port := Port(adapter, port.number + 1, adapter_type=port.adapter_type))
            port.state = value.lower().replace("initializing", "init")
        elif key == "rate" and (rate := re.match(r"\d{1,6}(?:\.\d)?", value)):
            port.rate = float(rate[0])
        elif key.startswith("phys"):
            port.physical_state = value.lower()
        elif key.startswith("link"):
            port.link_layer = value.lower()
    return ports
