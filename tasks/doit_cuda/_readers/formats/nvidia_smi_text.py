"""The plain text of `nvidia-smi -q`, also with `-d` or `-i`.

A chat or a web page may have dropped the indentation, so a value belongs to the last heading above it.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement

from ..._model.counters import SLOWDOWN_REASONS
from ..._model.gpu_ids import find_address
from .. import smi_answers, smi_health
from ..reader import Reader, Reading
from ..smi_answers import PCIE_GENERATION, PCIE_WIDTH, Answer, put

_SIGN = re.compile(
    r"NVSMI LOG|Attached GPUs\s*:|GPU \w{4,8}:\w\w:\w\w\.\w[ \t]*\n.{0,200}Product Name\s*:"
    r"|ECC Errors[ \t]*\n.{0,200}Volatile[ \t]*\n|Remapped Rows[ \t]*\n.{0,200}Correctable Error\s*:"
)
_START = re.compile(r"(?:(?:NVSMI LOG|Timestamp\s*:).*\n(?:.*\n){0,8}?.{0,200})?Attached GPUs\s*:")
_GPU = re.compile(r"GPU (\w{4,8}:\w\w:\w\w\.\w)")
_VALUE = re.compile(r"(?P<name>[^:]+?) ?:(?: (?P<value>.*))?")
# ibstatus and ibstat end a heading so, and have a "state" of their own below it.
_OTHER_HEADING = re.compile(r"(?:status|Port \d+):$")
_CUT_MARK = re.compile(r"[\[(<]?(\.\.\.+|…|snip)[\])>]?")
_NOT_WHOLE = "The text of `nvidia-smi -q` is cut short or lacks lines. Save all of it."

# The tables give the XML's path for each name, in small letters. These names mean the same under any heading.
_ANYWHERE = {
    "product name": "product_name",
    "serial number": "serial",
    "gpu uuid": "uuid",
    "vbios version": "vbios_version",
    "module id": "gpu_module_id",
    "virtualization mode": "gpu_virtualization_mode/virtualization_mode",
    "gpu recovery action": "gpu_recovery_action",
    "reset required": "gpu_reset_status/reset_required",
    "drain and reset recommended": "gpu_reset_status/drain_and_reset_recommended",
    "performance state": "performance_state",
    "replays since reset": "pci/replay_counter",
    "channel repair pending": "ecc_errors/channel_repair_pending",
    "tpc repair pending": "ecc_errors/tpc_repair_pending",
    "unrepairable memory": "ecc_errors/unrepairable_memory",
}
_ECC_COUNTS = {
    "sram correctable": "sram_correctable",
    "sram uncorrectable": "sram_uncorrectable",
    "sram uncorrectable parity": "sram_uncorrectable_parity",
    "sram uncorrectable sec-ded": "sram_uncorrectable_secded",
    "dram correctable": "dram_correctable",
    "dram uncorrectable": "dram_uncorrectable",
    "sram threshold exceeded": "sram_threshold_exceeded",
}
_REASONS = {name.replace("_", " "): f"clocks_event_reason_{name}" for name in SLOWDOWN_REASONS}
_POWER = {
    f"{kind}power limit": f"{kind}power limit".replace(" ", "_")
    for kind in ("", "current ", "requested ", "enforced ", "default ")
}
#: For each heading, its element and the names below it.
_SECTIONS: dict[str, tuple[str, dict[str, str]]] = {
    "mig mode": ("mig_mode", {"current": "current_mig"}),
    "pcie generation": (PCIE_GENERATION, {"max": "max_link_gen", "current": "current_link_gen"}),
    "link width": (PCIE_WIDTH, {"max": "max_link_width", "current": "current_link_width"}),
    "clocks event reasons": ("clocks_event_reasons", _REASONS),
    "clocks throttle reasons": ("clocks_event_reasons", _REASONS),
    "conf compute protected memory usage": ("cc_protected_memory_usage", {"total": "total"}),
    "ecc mode": ("ecc_mode", {"current": "current_ecc"}),
    "ecc errors": ("ecc_errors", {}),
    "volatile": ("ecc_errors/volatile", _ECC_COUNTS),
    "aggregate": ("ecc_errors/aggregate", _ECC_COUNTS),
    "retired pages": (
        "retired_pages",
        {
            "single bit ecc": "multiple_single_bit_retirement/retired_count",
            "double bit ecc": "double_bit_retirement/retired_count",
            "pending": "pending_retirement",
            "pending page blacklist": "pending_retirement",
        },
    ),
    "remapped rows": (
        "remapped_rows",
        {
            "correctable error": "remapped_row_corr",
            "uncorrectable error": "remapped_row_unc",
            "pending": "remapped_row_pending",
            "remapping failure occurred": "remapped_row_failure",
        },
    ),
    "temperature": (
        "temperature",
        {
            "gpu current temp": "gpu_temp",
            "gpu t.limit temp": "gpu_temp_tlimit",
            "gpu current t.limit temp": "gpu_temp_tlimit",
            "gpu max operating temp": "gpu_temp_max_gpu_threshold",
            "memory current temp": "memory_temp",
            "memory max operating temp": "gpu_temp_max_mem_threshold",
        },
    ),
    "gpu power readings": ("gpu_power_readings", _POWER),
    "gpu ceiling power limit": ("gpu_power_readings", _POWER),
    "power readings": ("power_readings", _POWER),
    "fabric": ("fabric", {"state": "state", "status": "status"}),
    "health": ("fabric/health", {name.replace("_", " "): name for name in smi_health.FABRIC_HEALTH}),
    "processes": ("processes", {}),
    "compute processes": ("processes", {}),
}
#: Where the driver has opened a section, it prints one path of each of these groups.
_REQUIRED: dict[str, list[tuple[str, ...]]] = {
    "ecc_errors": [
        ("volatile/dram_uncorrectable", "volatile/double_bit/total"),
        ("volatile/sram_uncorrectable", "volatile/sram_uncorrectable_secded", "volatile/double_bit/total"),
        ("aggregate/dram_uncorrectable", "aggregate/double_bit/total"),
    ],
    "remapped_rows": [("remapped_row_unc",), ("remapped_row_pending",), ("remapped_row_failure",)],
    "retired_pages": [("double_bit_retirement",), ("pending_retirement",)],
}


class NvidiaSmiText(Reader):
    line_start = re.compile(r"Attached GPUs\s*:|Product Name\s*:|Remapping Failure Occurred|DRAM Uncorrectable")

    def recognises(self, text: str) -> bool:
        return bool(_SIGN.search(text))

    def read(self, text: str) -> Reading:
        answers = [_parse(text[start:end]) for start, end in spans(text)]
        answers = [each for each in answers if each.gpus or each.attached]
        if not answers and "Attached Units" not in text:  # which is the answer to `-q -u`
            answers = [Answer({}, _NOT_WHOLE)]
        return Reading(machine=smi_answers.read_machine(text, answers)) if answers else Reading()


def spans(text: str) -> list[tuple[int, int]]:
    """Where each answer stands. The text before the first may be what is left of another."""
    starts = (found.start() for found in _START.finditer(text))
    return list(pairwise([0, *starts, len(text)]))


def attached(text: str) -> int:
    found = re.search(r"Attached GPUs\s*:\s*(\d{1,3})\b", text)
    return int(found[1]) if found else 0


class _GpuLines:
    """Fills one GPU's element."""

    def __init__(self, address: str) -> None:
        self.element = Element("gpu", id=address)
        self._path = ""
        self._names: dict[str, str] = {}
        self._process: Element | None = None
        #: A MIG instance has ECC errors of its own, under the same headings as the card's.
        self._instance: Element | None = None

    def open_section(self, heading: str) -> None:
        if heading in ("single bit", "double bit") and self._path.startswith("ecc_errors/"):
            period = self._path.split("/")[1]
            self._path, self._names = f"ecc_errors/{period}/{heading.replace(' ', '_')}", {"total": "total"}
            return
        if heading == "mig device":
            self._instance = SubElement(self.element, "mig_device")
        elif heading in ("ecc mode", "driver model"):
            self._instance = None
        self._path, self._names = _SECTIONS.get(heading, ("", {}))
        if self._path and self._instance is None:
            put(self.element, self._path, "")

    def add_value(self, name: str, value: str) -> None:
        if self._instance is not None and name.startswith("sram uncorrectable"):
            put(self._instance, smi_health.ERRORS_OF_INSTANCE, value)
        elif name in self._names:
            put(self.element, f"{self._path}/{self._names[name]}", value)
        elif name in _ANYWHERE:
            put(self.element, _ANYWHERE[name], value)
        elif name in _SECTIONS:  # as in "Remapped Rows : N/A"
            put(self.element, _SECTIONS[name][0], value)
        elif name == "process id" and self._path == "processes":
            self._process = smi_answers.add_process(self.element, value)
        elif name in ("type", "name") and self._process is not None:
            put(self._process, "type" if name == "type" else "process_name", value)
        elif smi_health.is_error(value):
            SubElement(self.element, "other").text = value


def _parse(text: str) -> Answer:
    gpus: list[_GpuLines] = []
    header: dict[str, str] = {}
    has_cut_mark = False
    for line in filter(None, (" ".join(each[:300].split()) for each in text.split("\n"))):
        found = _VALUE.fullmatch(line)
        name, value = (found["name"].lower(), found["value"] or "") if found else (line.lower(), "")
        if address := _GPU.fullmatch(line):
            gpus.append(_GpuLines(address[1]))
            continue
        if not gpus and (name in _ANYWHERE or name in ("ecc mode", "ecc errors", "remapped rows")):
            gpus.append(_GpuLines(""))  # its first line is cut off
        if not gpus:
            header[name] = value
        elif found and not _OTHER_HEADING.search(line):
            gpus[-1].add_value(name, value)
        else:
            has_cut_mark |= bool(_CUT_MARK.fullmatch(line))
            gpus[-1].open_section(name)
    elements = [each.element for each in gpus]
    keyed = {find_address(gpu.attrib["id"]) or str(number): gpu for number, gpu in enumerate(elements)}
    is_whole = attached(text) and 0 < len(keyed) == len(elements) and not has_cut_mark and _are_whole(elements)
    time, driver = smi_answers.parse_time(header.get("timestamp", "")), header.get("driver version", "")
    return Answer(keyed, "" if is_whole else _NOT_WHOLE, attached(text), time, driver.partition(" ")[0])


def _list_sections(gpu: Element) -> Iterator[str]:
    return (child.tag for child in gpu if child.tag not in ("process_info", "other", "mig_device"))


def _are_whole(gpus: list[Element]) -> bool:
    """One answer has the same sections for each GPU, and without `-d` each ends with its processes."""
    for gpu in gpus:
        if not gpu.attrib["id"] or (gpu.find("product_name") is not None and gpu.find("processes") is None):
            return False
        for tag, groups in _REQUIRED.items():
            section = gpu.find(tag)
            is_open = section is not None and not section.text
            if is_open and not all(any(gpu.find(f"{tag}/{path}") is not None for path in each) for each in groups):
                return False
    return len({frozenset(_list_sections(gpu)) for gpu in gpus}) == 1
