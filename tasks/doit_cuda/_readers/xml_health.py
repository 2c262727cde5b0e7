"""A GPU's counters and states, from the XML of `nvidia-smi -q -x`. Drivers have renamed many of its elements."""

import re
from xml.etree.ElementTree import Element

from .._model import counters
from .._model.gpu import Health

_SLOWDOWNS = {
    "hw_slowdown": counters.HARDWARE,
    "hw_thermal_slowdown": counters.THERMAL,
    "sw_thermal_slowdown": counters.THERMAL,
    "hw_power_brake_slowdown": counters.POWER_BRAKE,
}
# In the order of counters.FABRIC_FAULTS
_FABRIC_FAULTS = ("bandwidth", "route_recovery_in_progress", "route_unhealthy", "access_timeout_recovery")
# A healthy GPU may give "Unknown Error" for other things, such as its fan.
_VITAL = ("ecc_mode", "ecc_errors", "remapped_rows", "retired_pages", "gpu_recovery_action")
_NO_ANSWER = re.compile(f"N/A|Error|lost|eprecated|Not Supp|{counters.NEEDS_RESET}|{counters.BAD_INFOROM}")


def text(gpu: Element, *paths: str) -> str:
    """The first of these elements that holds an answer."""
    found = ((gpu.findtext(path) or "").strip() for path in paths)
    return next((each[:100] for each in found if each and not _NO_ANSWER.search(each)), "")


def _number(gpu: Element, *paths: str) -> int | None:
    found = re.match(r"-?\d{1,18}", text(gpu, *paths))
    return int(found[0]) if found else None


def _flag(gpu: Element, *paths: str) -> bool | None:
    return {"Yes": True, "Enabled": True, "No": False, "Disabled": False}.get(text(gpu, *paths))


def _corrected(gpu: Element, period: str) -> int | None:
    names = ("single_bit/total", "sram_correctable", "dram_correctable")
    return counters.total(_number(gpu, f"ecc_errors/{period}/{name}") for name in names)


def _uncorrected(gpu: Element, period: str) -> int | None:
    in_sram = (f"sram_uncorrectable{kind}" for kind in ("", "_parity", "_secded"))
    names = ("double_bit/total", "dram_uncorrectable", *in_sram)
    return counters.total(_number(gpu, f"ecc_errors/{period}/{name}") for name in names)


def _recovery(gpu: Element) -> str | None:
    if action := text(gpu, "gpu_recovery_action"):
        return action.lower()
    if _flag(gpu, "gpu_reset_status/drain_and_reset_recommended"):
        return "drain and reset"
    return {True: "reset", False: "none", None: None}[_flag(gpu, "gpu_reset_status/reset_required")]


def _slowdowns(gpu: Element) -> list[str]:
    reasons = (each for kind in ("event", "throttle") for each in gpu.iterfind(f"clocks_{kind}_reasons/*"))
    active = (each.tag.partition("_reason_")[2] for each in reasons if (each.text or "").strip() == "Active")
    return sorted({_SLOWDOWNS[name] for name in active if name in _SLOWDOWNS})


def _margin(gpu: Element) -> int | None:
    if (margin := _number(gpu, "temperature/gpu_temp_tlimit")) is not None:
        return margin
    now, highest = _number(gpu, "temperature/gpu_temp"), _number(gpu, "temperature/gpu_temp_max_gpu_threshold")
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


def _errors(gpu: Element) -> list[str]:
    anywhere = "\n".join(gpu.itertext())
    vital = "\n".join(words for path in _VITAL for each in gpu.iterfind(path) for words in each.itertext())
    places = {counters.BAD_INFOROM: anywhere, counters.NEEDS_RESET: anywhere, counters.UNKNOWN_ERROR: vital}
    return [error for error, answers in places.items() if error in answers]


def read(gpu: Element) -> Health | None:
    retired = ("multiple_single_bit_retirement", "double_bit_retirement")
    repairs = [_flag(gpu, f"ecc_errors/{part}_repair_pending") for part in ("channel", "tpc")]
    health = Health(
        ecc=_flag(gpu, "ecc_mode/current_ecc"),
        corrected=_corrected(gpu, "volatile"),
        uncorrected=_uncorrected(gpu, "volatile"),
        lifetime_uncorrected=_uncorrected(gpu, "aggregate"),
        sram_worn=_flag(gpu, "ecc_errors/aggregate/sram_threshold_exceeded"),
        unrepairable=_flag(gpu, "ecc_errors/unrepairable_memory"),
        repair_pending=repairs[0] or repairs[1],
        rows_remapped=_number(gpu, "remapped_rows/remapped_row_corr"),
        rows_remapped_uncorrectable=_number(gpu, "remapped_rows/remapped_row_unc"),
        remap_pending=_flag(gpu, "remapped_rows/remapped_row_pending"),
        remap_failed=_flag(gpu, "remapped_rows/remapped_row_failure"),
        pages_retired=counters.total(_number(gpu, f"retired_pages/{cause}/retired_count") for cause in retired),
        retirement_pending=_flag(gpu, "retired_pages/pending_retirement", "retired_pages/pending_blacklist"),
        recovery=_recovery(gpu),
        slowdowns=_slowdowns(gpu),
        temperature=_number(gpu, "temperature/gpu_temp"),
        memory_temperature=_number(gpu, "temperature/memory_temp"),
        memory_temperature_limit=_number(gpu, "temperature/gpu_temp_max_mem_threshold"),
        temperature_margin=_margin(gpu),
        power_limit=_number(gpu, "gpu_power_readings/current_power_limit", "power_readings/enforced_power_limit"),
        requested_power_limit=_number(gpu, "gpu_power_readings/requested_power_limit", "power_readings/power_limit"),
        default_power_limit=_number(
            gpu, "gpu_power_readings/default_power_limit", "power_readings/default_power_limit"
        ),
        pcie_replays=_number(gpu, "pci/replay_counter"),
        fabric=_fabric(gpu),
        errors=_errors(gpu),
    )
    return counters.if_known(health)
