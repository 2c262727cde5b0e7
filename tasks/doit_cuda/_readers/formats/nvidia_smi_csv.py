"""The CSV of `nvidia-smi --query-gpu=… --format=csv`, which needs its header. It may hold several samples."""

import csv
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from ..._model.counters import SLOWDOWN_BITS
from .. import smi_answers, smi_health
from ..reader import Reader, Reading
from ..smi_answers import PCIE_GENERATION, PCIE_WIDTH, Answer, put

_ECC_PARTS = {
    "corrected.{}.total": "single_bit/total",
    "corrected.{}.dram": "dram_correctable",
    "corrected.{}.device_memory": "dram_correctable",
    "corrected.{}.sram": "sram_correctable",
    "uncorrected.{}.total": "double_bit/total",
    "uncorrected.{}.dram": "dram_uncorrectable",
    "uncorrected.{}.device_memory": "dram_uncorrectable",
    "uncorrected.{}.sram": "sram_uncorrectable",
    "uncorrected.{}.sram.parity": "sram_uncorrectable_parity",
    "uncorrected.{}.sram.secded": "sram_uncorrectable_secded",
    "uncorrected.{}.sram.thresholdexceeded": "sram_threshold_exceeded",
}
_FABRIC_HEALTH = (
    *("summary", "bandwidth", "route_recovery_in_progress", "route_unhealthy", "access_timeout_recovery"),
    "incorrect_configuration",
)
#: The XML's path for each column.
_PATHS = {
    **dict.fromkeys(("name", "gpu_name"), "product_name"),
    **dict.fromkeys(("serial", "gpu_serial"), "serial"),
    **dict.fromkeys(("uuid", "gpu_uuid"), "uuid"),
    "vbios_version": "vbios_version",
    "platform.module_id": "gpu_module_id",
    "pcie.link.gen.current": f"{PCIE_GENERATION}/current_link_gen",
    "pcie.link.gen.gpucurrent": f"{PCIE_GENERATION}/current_link_gen",
    "pcie.link.gen.max": f"{PCIE_GENERATION}/max_link_gen",
    "pcie.link.width.current": f"{PCIE_WIDTH}/current_link_width",
    "pcie.link.width.max": f"{PCIE_WIDTH}/max_link_width",
    "gpu_recovery_action": "gpu_recovery_action",
    "reset_status.reset_required": "gpu_reset_status/reset_required",
    "reset_status.drain_and_reset_recommended": "gpu_reset_status/drain_and_reset_recommended",
    "ecc.mode.current": "ecc_mode/current_ecc",
    **{
        f"ecc.errors.{name.format(period)}": f"ecc_errors/{period}/{path}"
        for period in ("volatile", "aggregate")
        for name, path in _ECC_PARTS.items()
    },
    "retired_pages.single_bit_ecc.count": "retired_pages/multiple_single_bit_retirement/retired_count",
    "retired_pages.double_bit.count": "retired_pages/double_bit_retirement/retired_count",
    "retired_pages.pending": "retired_pages/pending_retirement",
    "remapped_rows.correctable": "remapped_rows/remapped_row_corr",
    "remapped_rows.uncorrectable": "remapped_rows/remapped_row_unc",
    "remapped_rows.pending": "remapped_rows/remapped_row_pending",
    "remapped_rows.failure": "remapped_rows/remapped_row_failure",
    "temperature.gpu": "temperature/gpu_temp",
    "temperature.gpu.tlimit": "temperature/gpu_temp_tlimit",
    "temperature.memory": "temperature/memory_temp",
    "power.limit": "gpu_power_readings/requested_power_limit",
    "enforced.power.limit": "gpu_power_readings/current_power_limit",
    "power.default_limit": "gpu_power_readings/default_power_limit",
    "mig.mode.current": "mig_mode/current_mig",
    "protected_memory.total": "cc_protected_memory_usage/total",
    "fabric.state": "fabric/state",
    "fabric.status": "fabric/status",
    **{f"fabric.health.{name}": f"fabric/health/{name}" for name in _FABRIC_HEALTH},
    **{f"clocks_event_reasons.{name}": f"clocks_event_reasons/clocks_event_reason_{name}" for name in SLOWDOWN_BITS},
}
_ADDRESSES = ("pci.bus_id", "gpu_bus_id")
_ALL_REASONS = "clocks_event_reasons.active"
# Each of these names could stand in no other table.
_OWN_NAME = re.compile(
    r"\b(?:pci\.bus_id|gpu_bus_id|pcie\.link\.|ecc\.(?:errors|mode)\.|retired_pages\.|remapped_rows\.|temperature\.gpu"
    r"|clocks_(?:event|throttle)_reasons\.|gpu_recovery_action|fabric\.state|utilization\.gpu|memory\.total|power\.draw)",
    re.I,
)
_NAME_AT_END = re.compile(r'"?[\w.]+( \[[^\]]{1,8}\])?[" ]*$')
_NOT_WHOLE = "The CSV of `nvidia-smi --query-gpu` has no row, or a row that does not fit its header. Save all of it."


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    #: The width of what a quote or a logger has put before each line.
    margin: int


class NvidiaSmiCsv(Reader):
    def recognises(self, text: str) -> bool:
        return bool(_OWN_NAME.search(text)) and any(map(_match_header, text.split("\n")))

    def read(self, text: str) -> Reading:
        lines = text.split("\n")
        headers = {number: found for number, line in enumerate(lines) if (found := _match_header(line))}
        answers: list[Answer] = []
        for start, end in zip(headers, [*list(headers)[1:], len(lines)], strict=True):
            answers += _parse(headers[start], lines[start + 1 : end])
        return Reading(machine=smi_answers.read_machine(text, answers))


def _match_header(line: str) -> _Header | None:
    """A spreadsheet may have saved it with semicolons or tabs. A command that names the columns is no header."""
    if len(line) > 20_000 or "nvidia-smi" in line or "--" in line or not _OWN_NAME.search(line):
        return None
    delimiter = max(",;\t", key=line.count)
    first = _NAME_AT_END.search(line.partition(delimiter)[0][:200])
    margin = first.start() if first and line[: first.start()].strip() else 0
    cells = _split(line[margin:].rstrip(f"{delimiter} "), delimiter)
    names = [cell.lower().partition(" [")[0].replace("throttle", "event") for cell in cells]
    return _Header(names, delimiter, margin) if any(map(_OWN_NAME.match, names)) else None


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _parse(header: _Header, lines: list[str]) -> Iterator[Answer]:
    """A GPU that comes again starts the next sample."""
    names = header.names
    samples: list[dict[str, dict[str, str]]] = [{}]
    has_bad_row = False
    for number, line in enumerate(lines):
        cells = _split(line[header.margin :], header.delimiter)
        while len(cells) > len(names) and not cells[-1]:
            cells.pop()
        if len(cells) != len(names) or not cells[-1] or (len(names) == 1 and not re.match(r"[\d\[A-Z]", cells[0])):
            has_bad_row |= _may_be_a_row(cells)
            continue
        row = {name: cell.strip("[]") for name, cell in zip(names, cells, strict=True)}
        key = " ".join(row[name] for name in (*_ADDRESSES, "index", "uuid", "gpu_uuid") if name in row) or str(number)
        if key in samples[-1]:
            samples.append({})
        samples[-1][key] = row
    gap = _NOT_WHOLE if has_bad_row or not samples[0] else ""
    return (_make_answer(rows, gap) for rows in samples)


def _may_be_a_row(cells: list[str]) -> bool:
    """Other output may follow the table, such as a prompt or a kernel log."""
    return bool(cells) and bool(re.fullmatch(r"\d[\w/:. ]{0,30}|GPU-[\w-]*|(NVIDIA|Tesla)[\w -]{0,40}", cells[0]))


def _make_answer(rows: Mapping[str, Mapping[str, str]], gap: str) -> Answer:
    gpus = {key: _make_element(row) for key, row in rows.items()}
    first = next(iter(rows.values()), {})
    counts = [int(gpu.get("index", -1)) + 1 for gpu in gpus.values()]
    if re.fullmatch(r"[0-9]{1,3}", first.get("count", "")):
        counts.append(int(first["count"]))
    time = smi_answers.parse_time(first.get("timestamp", ""), "%Y/%m/%d %H:%M:%S.%f")
    return Answer(gpus, gap, max(counts, default=0), time, first.get("driver_version", ""))


def _make_element(row: Mapping[str, str]) -> Element:
    gpu = Element("gpu", id=next((row[name] for name in _ADDRESSES if name in row), ""))
    if re.fullmatch(r"[0-9]{1,3}", row.get("index", "")):
        gpu.set("index", row["index"])
    for name, value in row.items():
        path = _PATHS.get(name)
        if path and not (value == "N/A" and gpu.find(path) is not None):
            put(gpu, path, value)
        elif smi_health.is_error(value):
            SubElement(gpu, "other").text = value
    if re.fullmatch(r"0x[0-9A-Fa-f]{1,16}", row.get(_ALL_REASONS, "")):
        for name, bit in SLOWDOWN_BITS.items():
            state = "Active" if int(row[_ALL_REASONS], 16) & bit else "Not Active"
            put(gpu, _PATHS[f"clocks_event_reasons.{name}"], state)
    return gpu
