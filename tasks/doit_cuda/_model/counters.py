"""What NVML and nvidia-smi have in common when they speak of a GPU's health."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from .gpu import Health

THERMAL, POWER_BRAKE, HARDWARE = "thermal", "power brake", "hardware"
#: The bits of nvmlClocksEventReasons that are no normal part of running at the power limit, by nvidia-smi's names.
SLOWDOWN_REASONS = {
    "hw_slowdown": (0x8, HARDWARE),
    "sw_thermal_slowdown": (0x20, THERMAL),
    "hw_thermal_slowdown": (0x40, THERMAL),
    "hw_power_brake_slowdown": (0x80, POWER_BRAKE),
}
_COUNTERS = (
    *("corrected", "uncorrected", "rows_remapped", "rows_remapped_uncorrectable", "pages_retired"),
    *("pcie_replays", "nvlink_crc_errors", "nvlink_replays", "nvlink_recoveries", "nvlink_packet_errors"),
    "nvlink_effective_errors",
)
#: The ways in which the fabric can be unwell, in the order of NVML's health mask.
FABRIC_FAULTS = ("degraded bandwidth", "route recovery in progress", "unhealthy route", "access timeout recovery")
MISCONFIGURED = "incorrect configuration"
#: Errors that stand in place of an answer, in NVML's words.
NEEDS_RESET, BAD_INFOROM, UNKNOWN_ERROR = "GPU requires reset", "Corrupted infoROM", "Unknown Error"
#: The table of nvidia-smi says no more than this: for a fan or the power, and for what else it shows.
SENSOR_ERROR, STATE_ERROR = "ERR! for a sensor", "ERR! for its state"
#: What a verdict on the counters rests on. A saved form may show only some of these.
TOPICS = ECC_ERRORS, REPAIRS, SLOWDOWNS, TEMPERATURE, REPLAYS = (
    *("ECC errors", "remapped rows or retired pages", "slowdowns", "temperatures", "PCIe replays"),
)
_FAULT_FLAGS = ("sram_worn", "unrepairable", "repair_pending", "remap_pending", "remap_failed", "retirement_pending")
_MOST_SAMPLES = 120


def slowdowns(reasons: int) -> list[str]:
    return sorted({name for bit, name in SLOWDOWN_REASONS.values() if reasons & bit})


def total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def counts(health: Health) -> dict[str, int]:
    return {name: count for name in _COUNTERS if (count := getattr(health, name)) is not None}


def rises(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, int]:
    """By how much each counter rose, of those that both have."""
    return {name: after[name] - count for name, count in before.items() if after.get(name, count) > count}


def if_known(health: Health) -> Health | None:
    return None if health == Health() else health


def worse_of(first: Health, second: Health) -> Health:
    """For two forms of the answer, of which neither is known to be the later. What one lacks comes from the other."""
    health = msgspec.structs.replace(first)
    for name, other in msgspec.structs.asdict(second).items():
        own = getattr(first, name)
        if own is None or (other is not None and own in ("none", "completed")):
            setattr(health, name, other)
        elif other and name in (*_COUNTERS, *_FAULT_FLAGS, "temperature", "memory_temperature", "seconds"):
            setattr(health, name, max(own, other))
        elif other is not None and name in ("ecc", "temperature_margin", "power_limit"):
            setattr(health, name, min(own, other))
    health.risen = second.risen | first.risen
    health.slowdowns = sorted({*first.slowdowns, *second.slowdowns})
    health.errors = sorted({*first.errors, *second.errors})
    return health


def over_a_run(
    before: Health | None,
    after: Health | None,
    seconds: float,
    slowdowns_seen: Iterable[str] = (),
    load: Sequence[list[int]] = (),
) -> Health | None:
    """The state at the end, with the counters that rose, and with what was sampled on the way."""
    if not (before and after):
        return before or after
    answered = {name: value for name, value in msgspec.structs.asdict(after).items() if value is not None}
    health = msgspec.structs.replace(before, **answered)
    health.risen = rises(counts(before), counts(after))
    health.errors = sorted({*before.errors, *after.errors})
    health.seconds = round(seconds, 1)
    health.slowdowns = sorted({*before.slowdowns, *after.slowdowns, *slowdowns_seen})
    stride = len(load) // _MOST_SAMPLES + 1
    health.load = list(load[::stride])
    return health
