"""The CSV of `nvidia-smi --query-gpu=… --format=csv`, which needs its header. It may hold several samples."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from ..._model.counters import SLOWDOWN_REASONS
from ..._model.gpu_ids import find_address
from .. import smi_answers, smi_health
from ..joining import join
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
    **{f"uncorrected.{{}}.{part}": f"{part}_uncorrectable" for part in smi_health.PARTS_OF_SRAM},
}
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
    "pstate": "performance_state",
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
    **{f"fabric.health.{name}": f"fabric/health/{name}" for name in smi_health.FABRIC_HEALTH},
    **{f"clocks_event_reasons.{name}": f"clocks_event_reasons/clocks_event_reason_{name}" for name in SLOWDOWN_REASONS},
}
_ALL_REASONS = "clocks_event_reasons.active"
# Each of these names could stand in no other table.
_OWN_NAME = re.compile(
    r"\b(?:pci\.bus_id|gpu_bus_id|pcie\.link\.|ecc\.(?:errors|mode)\.|retired_pages\.|remapped_rows\.|temperature\.gpu"
    r"|clocks_(?:event|throttle)_reasons\.|gpu_recovery_action|fabric\.state|utilization\.gpu|memory\.total|power\.draw)",
    re.I,
)
_NAME_AT_END = re.compile(r'"?[\w.]+( \[[^\]]{1,8}\])?[" ]*$')
# The first cell of a row is no line of a kernel log, and no message.
_CELL = re.compile(r"(?!.*(?:: |\] )).{0,80}")
_PROMPT = re.compile(r"[$#] |nvidia-smi")
_LEAST_PAUSE, _MOST_GPUS = 0.08, 64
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
        by_columns: dict[tuple[str, ...], list[Answer]] = defaultdict(list)
        for start, end in pairwise([*headers, len(lines)]):
            by_columns[tuple(headers[start].names)] += _parse(headers[start], lines[start + 1 : end])
        return Reading(machine=join([smi_answers.read_machine(text, answers) for answers in by_columns.values()]))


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
    rows, has_bad_row = [], False
    for line in lines:
        cells = _split(line[header.margin :], header.delimiter)
        if _starts_other_output(line, cells):
            break
        while len(cells) > len(header.names) and not cells[-1]:
            cells.pop()
        if len(cells) == len(header.names) and cells[-1] and _CELL.fullmatch(cells[0]):
            rows.append({name: cell.strip("[]") for name, cell in zip(header.names, cells, strict=True)})
        else:
            has_bad_row |= _may_be_a_row(cells)
    gap = _NOT_WHOLE if has_bad_row or not rows else ""
    return (_make_answer(sample, gap) for sample in _list_samples(rows))


def _starts_other_output(line: str, cells: list[str]) -> bool:
    """Whether the line is a command, or the header of another table."""
    is_header = len(cells) > 1 and all(re.fullmatch(r"[a-z][a-z_.]*( \[\S+\])?", cell) for cell in cells)
    return is_header or bool(_PROMPT.search(line))


def _read_time(row: Mapping[str, str]) -> datetime | None:
    return smi_answers.parse_time(row["timestamp"], "%Y/%m/%d %H:%M:%S.%f") if "timestamp" in row else None


def _list_samples(rows: list[dict[str, str]]) -> list[dict[str, dict[str, str]]]:
    """A GPU that comes again starts the next sample. Where no column tells the GPUs apart, a pause does."""
    samples: list[dict[str, dict[str, str]]] = [{}]
    last_time = None
    for row in rows:
        key = find_address(_read_address(row)) or row.get("index") or row.get("uuid") or row.get("gpu_uuid")
        time = None if key else _read_time(row)
        is_after_pause = time and last_time and (time - last_time).total_seconds() > _LEAST_PAUSE
        if key in samples[-1] or is_after_pause or (not key and len(samples[-1]) == _MOST_GPUS):
            samples.append({})
        samples[-1][key or str(len(samples[-1]))], last_time = row, time
    return samples


def _read_address(row: Mapping[str, str]) -> str:
    return row.get("pci.bus_id") or row.get("gpu_bus_id", "")


def _may_be_a_row(cells: list[str]) -> bool:
    """Other output may follow the table, such as a prompt or a kernel log."""
    return bool(cells) and bool(re.fullmatch(r"\d[\w/:. ]{0,30}|GPU-[\w-]*|(NVIDIA|Tesla)[\w -]{0,40}", cells[0]))


def _make_answer(rows: Mapping[str, Mapping[str, str]], gap: str) -> Answer:
    gpus = {key: _make_element(row) for key, row in rows.items()}
    first = next(iter(rows.values()), {})
    counts = [int(gpu.get("index", -1)) + 1 for gpu in gpus.values()]
    if re.fullmatch(r"[0-9]{1,3}", first.get("count", "")):
        counts.append(int(first["count"]))
    return Answer(gpus, gap, max(counts, default=0), _read_time(first), first.get("driver_version", ""))


def _make_element(row: Mapping[str, str]) -> Element:
    gpu = Element("gpu", id=_read_address(row))
    if re.fullmatch(r"[0-9]{1,3}", row.get("index", "")):
        gpu.set("index", row["index"])
    for name, value in row.items():
        path = _PATHS.get(name)
        if path and not (value == "N/A" and gpu.find(path) is not None):
            put(gpu, path, value)
        elif smi_health.is_error(value):
            SubElement(gpu, "other").text = value
    if re.fullmatch(r"0x[0-9A-Fa-f]{1,16}", row.get(_ALL_REASONS, "")):
        for name, (bit, _) in SLOWDOWN_REASONS.items():
            state = "Active" if int(row[_ALL_REASONS], 16) & bit else "Not Active"
            put(gpu, _PATHS[f"clocks_event_reasons.{name}"], state)
    return gpu
