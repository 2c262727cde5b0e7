"""A GPU's counters and states, from its element in the XML of `nvidia-smi -q -x`.

Drivers have renamed many of the elements.
"""

import re
from xml.etree.ElementTree import Element

from .._model import counters
from .._model.gpu import Health

# In the order of counters.FABRIC_FAULTS
_FABRIC_FAULTS = ("bandwidth", "route_recovery_in_progress", "route_unhealthy", "access_timeout_recovery")
#: The elements below fabric/health.
FABRIC_HEALTH = ("summary", "incorrect_configuration", *_FABRIC_FAULTS)
# A healthy GPU may give "Unknown Error" for other things than these, such as its fan.
_COUNTED = ("ecc_mode", "ecc_errors", "remapped_rows", "retired_pages")
_VITAL = ("gpu_recovery_action", "temperature/gpu_temp", "performance_state", "fabric/state")
_COUNT_OR_FLAG = re.compile(
    r"(\d+|Yes|No|Enabled|Disabled|N/A)\b|Not Supp|Insufficient Perm|.*eprecated|GPU is lost"
    f"|{counters.NEEDS_RESET}|{counters.BAD_INFOROM}"
)
_FLAGS = {"Yes": True, "Enabled": True, "1": True, "No": False, "Disabled": False, "0": False}
_TABLES_ERROR = "ERR!"
_STATES_IN_TABLE = ("ecc_errors/volatile/double_bit/total", "temperature/gpu_temp", "performance_state")
#: Below a GPU, the rest of its cells in the table. Below a MIG instance, its errors.
OTHER_SENSORS, ERRORS_OF_INSTANCE = "sensors", "ecc_error_count/volatile_count/sram_uncorrectable"
PARTS_OF_SRAM = ("register_file", "l1_cache", "l2_cache", "texture_memory", "cbu")
_TOPICS = {
    counters.ECC_ERRORS: (
        "ecc_errors/volatile/double_bit",
        "ecc_errors/volatile/dram_uncorrectable",
        "ecc_errors[.='N/A']",
    ),
    counters.REPAIRS: ("remapped_rows", "retired_pages"),
    counters.SLOWDOWNS: ("clocks_event_reasons", "clocks_throttle_reasons"),
    counters.TEMPERATURE: ("temperature/gpu_temp",),
    counters.REPLAYS: ("pci/replay_counter",),
}
_NO_ANSWER = re.compile(
    f"N/A|Error|ERR!|Insufficient|lost|eprecated|Not Supp|{counters.NEEDS_RESET}|{counters.BAD_INFOROM}"
)


def text(gpu: Element, *paths: str) -> str:
    """The first of these elements that holds an answer."""
    found = ((gpu.findtext(path) or "").strip() for path in paths)
    return next((each[:100] for each in found if each and not _NO_ANSWER.search(each)), "")


def read_number(gpu: Element, *paths: str) -> int | None:
    found = re.match(r"-?\d{1,18}", text(gpu, *paths))
    return int(found[0]) if found else None


def _flag(gpu: Element, *paths: str) -> bool | None:
    return _FLAGS.get(text(gpu, *paths).partition(" ")[0])


def _count_errors(gpu: Element, period: str, total: str, kind: str) -> int | None:
    """Older drivers give a total, newer ones its parts, and the CSV may have all of these."""

    def add(*names: str) -> int | None:
        return counters.total(read_number(gpu, f"ecc_errors/{period}/{name}") for name in names)

    in_sram = _highest(
        add(f"sram_{kind}"),
        add(f"sram_{kind}_parity", f"sram_{kind}_secded"),
        add(*(f"{part}_{kind}" for part in PARTS_OF_SRAM)),
    )
    if (period, kind) == ("volatile", "uncorrectable"):  # a card in MIG mode may leave these to its instances
        of_instances = counters.total(read_number(each, ERRORS_OF_INSTANCE) for each in gpu.iter("mig_device"))
        in_sram = _highest(in_sram, of_instances)
    return _highest(add(f"{total}/total"), counters.total([in_sram, add(f"dram_{kind}")]))


def _highest(*counts: int | None) -> int | None:
    return max((count for count in counts if count is not None), default=None)


def _recovery(gpu: Element) -> str | None:
    if action := text(gpu, "gpu_recovery_action"):
        return action.lower()
    if _flag(gpu, "gpu_reset_status/drain_and_reset_recommended"):
        return "drain and reset"
    return {True: "reset", False: "none", None: None}[_flag(gpu, "gpu_reset_status/reset_required")]


def _slowdowns(gpu: Element) -> list[str]:
    reasons = (each for kind in ("event", "throttle") for each in gpu.iterfind(f"clocks_{kind}_reasons/*"))
    active = (each.tag.partition("_reason_")[2] for each in reasons if (each.text or "").strip() == "Active")
    return sorted({counters.SLOWDOWN_REASONS[name][1] for name in active if name in counters.SLOWDOWN_REASONS})


def _margin(gpu: Element) -> int | None:
    if (margin := read_number(gpu, "temperature/gpu_temp_tlimit")) is not None:
        return margin
    now, highest = read_number(gpu, "temperature/gpu_temp"), read_number(gpu, "temperature/gpu_temp_max_gpu_threshold")
    return highest - now if highest and now is not None else None


def _fabric(gpu: Element) -> str | None:
    if (state := text(gpu, "fabric/state").lower()) != "completed":
        return state or None
    if (gpu.findtext("fabric/status") or "").strip() not in ("Success", "N/A", ""):
        return "failed"
    if text(gpu, "fabric/health/incorrect_configuration") not in ("", "None", "False"):
        return counters.MISCONFIGURED
    for tag, name in zip(_FABRIC_FAULTS, counters.FABRIC_FAULTS, strict=True):
        if text(gpu, f"fabric/health/{tag}") in ("Degraded", "True"):
            return name
    return "unhealthy" if text(gpu, "fabric/health/summary") == "Unhealthy" else state


def _has_unreadable_counter(gpu: Element) -> bool:
    elements = (each for path in _COUNTED for section in gpu.iterfind(path) for each in section.iter())
    # A logger may have put a time between the elements. The retired pages have addresses and times.
    values = (each.text for each in elements if not (len(each) or each.tag.startswith("retired_page")))
    return any(value and value.strip() and not _COUNT_OR_FLAG.match(value.strip()) for value in values)


def _errors(gpu: Element) -> list[str]:
    anywhere = "\n".join(gpu.itertext())
    errors = [error for error in (counters.BAD_INFOROM, counters.NEEDS_RESET) if error in anywhere]
    if _TABLES_ERROR in anywhere:
        is_vital = any(gpu.findtext(path) == _TABLES_ERROR for path in _STATES_IN_TABLE)
        return [counters.STATE_ERROR if is_vital else counters.SENSOR_ERROR]
    if _has_unreadable_counter(gpu) or any(gpu.findtext(path) == counters.UNKNOWN_ERROR for path in _VITAL):
        errors.append(counters.UNKNOWN_ERROR)
    return errors


def is_error(value: str) -> bool:
    """Whether a value counts, whatever it stands for."""
    return value.strip("[]") in (counters.NEEDS_RESET, counters.BAD_INFOROM, "GPU is lost")


def list_topics(gpu: Element) -> list[str]:
    """Returns those of counters.TOPICS that the answer speaks of, if only to say that the GPU has no such thing."""
    return [topic for topic, paths in _TOPICS.items() if any(gpu.find(path) is not None for path in paths)]


def read(gpu: Element) -> Health | None:
    retired = ("multiple_single_bit_retirement", "double_bit_retirement")
    repairs = [_flag(gpu, f"ecc_errors/{part}_repair_pending") for part in ("channel", "tpc")]
    health = Health(
        ecc=_flag(gpu, "ecc_mode/current_ecc"),
        corrected=_count_errors(gpu, "volatile", "single_bit", "correctable"),
        uncorrected=_count_errors(gpu, "volatile", "double_bit", "uncorrectable"),
        lifetime_uncorrected=_count_errors(gpu, "aggregate", "double_bit", "uncorrectable"),
        sram_worn=_flag(gpu, "ecc_errors/aggregate/sram_threshold_exceeded"),
        unrepairable=_flag(gpu, "ecc_errors/unrepairable_memory"),
        repair_pending=repairs[0] or repairs[1],
        rows_remapped=read_number(gpu, "remapped_rows/remapped_row_corr"),
        rows_remapped_uncorrectable=read_number(gpu, "remapped_rows/remapped_row_unc"),
        remap_pending=_flag(gpu, "remapped_rows/remapped_row_pending"),
        remap_failed=_flag(gpu, "remapped_rows/remapped_row_failure"),
        pages_retired=counters.total(read_number(gpu, f"retired_pages/{cause}/retired_count") for cause in retired),
        retirement_pending=_flag(gpu, "retired_pages/pending_retirement", "retired_pages/pending_blacklist"),
        recovery=_recovery(gpu),
        slowdowns=_slowdowns(gpu),
        temperature=read_number(gpu, "temperature/gpu_temp"),
        memory_temperature=read_number(gpu, "temperature/memory_temp"),
        memory_temperature_limit=read_number(gpu, "temperature/gpu_temp_max_mem_threshold"),
        temperature_margin=_margin(gpu),
        power_limit=read_number(gpu, "gpu_power_readings/current_power_limit", "power_readings/enforced_power_limit"),
        requested_power_limit=read_number(
            gpu, "gpu_power_readings/requested_power_limit", "power_readings/power_limit"
        ),
        default_power_limit=read_number(
            gpu, "gpu_power_readings/default_power_limit", "power_readings/default_power_limit"
        ),
        pcie_replays=read_number(gpu, "pci/replay_counter"),
        fabric=_fabric(gpu),
        errors=_errors(gpu),
    )
    return counters.if_known(health)
