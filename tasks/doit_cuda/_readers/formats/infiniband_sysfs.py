"""The files of /sys/class/infiniband, as lines of PATH:CONTENT. That is what `grep -H .` prints of them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..._model.machine import Machine
from ..._model.port import FULL_COUNTS, Port
from ..joining import join_ports
from ..reader import Reader, Reading

FOLDER = "/sys/class/infiniband"
#: In an adapter's folder. The bundle's facts.sh has the same list.
FILES = (
    *("hca_type", "board_id", "device/uevent", "device/physfn/vendor", "device/sfnum"),
    *(f"ports/*/{name}" for name in ("link_layer", "state", "phys_state", "rate")),
    *(f"ports/*/counters/{name}" for name in FULL_COUNTS),
)
#: In /sys. Such a folder stays, and is empty, while its adapter is in another network namespace.
PCI_ADAPTERS = "bus/pci/devices/*/infiniband"
PCI_ADAPTER = re.compile(r"(?m)^/sys/bus/pci/devices/([^/]+)/infiniband$")
#: One of these follows the files.
ALL_LISTED, NO_ANSWER = "doit-cuda: all ports listed", "doit-cuda: the ports did not answer"
_LINE = re.compile(rf"{FOLDER}/([^/\s]{{1,64}})/(?:ports/(\d{{1,3}})/)?([\w/]{{1,64}}):(.{{0,200}})")
#: The files of each port, by its number. The adapter's own are under "".
_Adapter = dict[str, dict[str, str]]


class InfinibandSysfs(Reader):
    def recognises(self, text: str) -> bool:
        return NO_ANSWER in text or (FOLDER in text and any(found[3] == "state" for found in _LINE.finditer(text)))

    def read(self, text: str) -> Reading:
        gaps = [f"The files in {FOLDER} did not answer in time: look for the adapters' errors in the kernel log."]
        return Reading(
            machine=Machine(ports=join_ports(list(_list_ports(text))), gaps=gaps if NO_ANSWER in text else ())
        )


def _list_ports(text: str) -> Iterator[Port]:
    files: dict[str, _Adapter] = defaultdict(lambda: defaultdict(dict))
    for adapter, number, name, content in _LINE.findall(text):
        if name != "device/uevent" or content.startswith("PCI_SLOT_NAME="):
            if name in files[adapter][number]:  # a second listing follows the first
                yield from _ports_of(adapter, files.pop(adapter))
            files[adapter][number][name] = content.strip()
    for adapter, own in files.items():
        yield from _ports_of(adapter, own)


def _ports_of(adapter: str, files: _Adapter) -> Iterator[Port]:
    for number in [each for each in files if each] or ["1"]:
        yield _make_port(adapter, int(number), files[""] | files[number])


def _make_port(adapter: str, number: int, files: Mapping[str, str]) -> Port:
    def word(name: str) -> str:
        """A state reads "4: ACTIVE"."""
        found = re.fullmatch(r"(?:\d+: *)?(\D+)", files.get(name, ""))
        return found[1].lower() if found else ""

    rate = re.match(r"(\d{1,6}(?:\.\d)?) Gb/sec", files.get("rate", ""))
    # A counter that the adapter does not keep reads "N/A (no PMA)".
    counts = {name: files.get(f"counters/{name}", "") for name in FULL_COUNTS}
    return Port(
        adapter,
        number,
        word("state"),
        float(rate[1]) if rate else 0,
        physical_state=word("phys_state"),
        link_layer=word("link_layer"),
        adapter_type=files.get("hca_type", ""),
        board=files.get("board_id", ""),
        address=files.get("device/uevent", "").partition("=")[2],
        is_virtual="device/physfn/vendor" in files or "device/sfnum" in files,
        counters={name: int(count) for name, count in counts.items() if re.fullmatch("[0-9]{1,18}", count)},
    )
