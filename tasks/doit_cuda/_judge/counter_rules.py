"""What the driver's counters and states mean, with the source of each rule. docs/health-rules.md is made from this."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import asdict

from .._model.counters import (
    BAD_INFOROM,
    HARDWARE,
    NEEDS_RESET,
    POWER_BRAKE,
    SENSOR_ERROR,
    STATE_ERROR,
    THERMAL,
    UNKNOWN_ERROR,
)
from .._model.finding import Severity
from .._model.gpu import Facts, Health
from .._model.kinds import ERRORS_COUNTED, FABRIC, RECOVERY_NEEDED, REMAP_FAILED, UNCORRECTABLE, WORN_MEMORY

MEMORY_GUIDE, DCGM, SMI = "GPU Memory Error Management", "DCGM's health watches", "nvidia-smi's manual"
XID_CATALOG, FABRIC_GUIDE = "Xid catalog", "Fabric Manager User Guide"
NVML, DRIVER = "NVML's header", "the open driver's source"
SOURCES = {
    MEMORY_GUIDE: "https://docs.nvidia.com/deploy/a100-gpu-mem-error-mgmt/index.html",
    DCGM: "https://github.com/NVIDIA/DCGM/blob/master/modules/health/DcgmHealthWatch.cpp",
    SMI: "https://docs.nvidia.com/deploy/nvidia-smi/",
    NVML: "https://github.com/NVIDIA/DCGM/blob/master/sdk/nvidia/nvml/dcgm_nvml.h",
    DRIVER: "https://github.com/NVIDIA/open-gpu-kernel-modules",
    XID_CATALOG: "https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html",
    FABRIC_GUIDE: "https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/",
}
DRAIN_AND_RESET = "drain the GPU and reset it (`nvidia-smi -r`)"
RETURN = "take the GPU out of service, and send `nvidia-bug-report.sh`'s output to the vendor"
INFOROM = "corrupted infoROM"
_MOST_RETIRED, _MOST_REMAPPED, _MANY_REPLAYS = 63, 512, 1000
# DCGM's limit for Gen5 x16. A shorter run counts as a minute.
_REPLAYS_A_MINUTE = 31
_GIGABITS_A_LANE = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32, 6: 64}
_CRC_ERRORS_A_SECOND = 100
_SHIPS_WITHOUT_ECC = re.compile(r"GeForce|TITAN|Quadro|RTX A?\d{3,4}\b", re.I)
_JUMP_OF_REPLAYS = 100
_HOT = 95


class Counters(Health):
    """A GPU's health, with what the rules need to know of its model and its link."""

    replays_a_minute: int = _REPLAYS_A_MINUTE


def with_limits(health: Health, facts: Facts, name: str) -> Counters:
    """DCGM allows a PCIe replay in 10^12 bits. We take the link's best generation, as an idle link drops to Gen1."""
    found = Counters(**asdict(health))
    if gigabits := _GIGABITS_A_LANE.get(facts.pcie_max_generation or 0):
        found.replays_a_minute = math.ceil(gigabits * (facts.pcie_width or 16) * 60 / 1000)
    if health.ecc_by_default is None:  # only NVML tells
        found.ecc_by_default = not _SHIPS_WITHOUT_ECC.search(name)
    return found


class CounterRule(NamedTuple):
    severity: Severity
    kind: str
    applies: Callable[[Counters], object]
    #: For the docs.
    when: str
    #: What a GPU has or does. It may name Health's fields, `rose[counter]` and `between[counter]`.
    says: str
    advice: str
    source: str


def _rose(counter: str) -> Callable[[Health], object]:
    return lambda health: health.risen.get(counter)


def _replays_in_a_minute(health: Health) -> float:
    return health.risen.get("pcie_replays", 0) / max(health.seconds / 60, 1)


def _has_storm_of_crc_errors(health: Health) -> bool:
    return bool(health.seconds) and health.risen.get("nvlink_crc_errors", 0) >= _CRC_ERRORS_A_SECOND * max(
        health.seconds, 1
    )


def _replays_jumped(health: Counters) -> bool:
    most = min(health.replays_a_minute * max(health.seconds_between / 60, 1), _JUMP_OF_REPLAYS - 1)
    return health.risen_between.get("pcie_replays", 0) > most


def _has_less_power_than_asked_for(health: Health) -> bool:
    return 0 < (health.power_limit or 0) < 0.95 * (health.requested_power_limit or 0)


def asks_for_reset(health: Health) -> bool:
    return any(word in (health.recovery or "") for word in ("reset", "reboot"))


def _has_remapped_rows(health: Health) -> bool:
    return bool(health.rows_remapped or health.rows_remapped_uncorrectable)


def _has_undated_errors(health: Health) -> bool:
    shows_a_repair = _has_remapped_rows(health) or health.pages_retired
    return bool(health.lifetime_uncorrected) and health.uncorrected is None and not shows_a_repair


def _has_only_old_errors(health: Health) -> bool:
    return bool(health.lifetime_uncorrected) and health.uncorrected == 0 and not _is_unrepaired(health)


def _is_unrepaired(health: Health) -> bool:
    return any((health.uncorrected, health.remap_pending, health.remap_failed, health.retirement_pending))


#: Of the rules of one kind, only the first that applies to a GPU gives a finding.
RULES = [
    CounterRule(
        "fail", UNCORRECTABLE, _rose("uncorrected"), "Uncorrectable ECC errors rose during the run.",
        "had {rose[uncorrected]} uncorrectable ECC error(s) during the run",
        f"{DRAIN_AND_RESET}, and return it to the vendor if the errors come back", DCGM,
    ),
    CounterRule(
        "warn", UNCORRECTABLE, lambda health: health.uncorrected and health.uncorrected_resolved,
        "The only uncorrectable ECC errors are those of a fault that someone has resolved.",
        "still counts the {uncorrected} uncorrectable ECC error(s) of a resolved fault", DRAIN_AND_RESET, DCGM,
    ),
    CounterRule(
        "fail", UNCORRECTABLE, lambda health: health.uncorrected,
        "There were uncorrectable ECC errors since the driver was loaded or the GPU was reset.",
        "had {uncorrected} uncorrectable ECC error(s) since the last reset",
        f"{DRAIN_AND_RESET}, and return it to the vendor if the errors come back", DCGM,
    ),
    CounterRule(
        "warn", UNCORRECTABLE, _has_undated_errors,
        "There were uncorrectable errors in the GPU's life, and neither the count since the last reset nor a repair "
        "is shown.",
        "had {lifetime_uncorrected} uncorrectable ECC error(s), at a time that is not known",
        "see whether `nvidia-smi -q -d ECC,ROW_REMAPPER` counts any as volatile", MEMORY_GUIDE,
    ),
    CounterRule(
        "fail", REMAP_FAILED, lambda health: health.remap_failed, "Row remapping has failed.",
        "failed to remap a bad row of memory", RETURN, MEMORY_GUIDE,
    ),
    CounterRule(
        "fail", WORN_MEMORY, lambda health: health.sram_worn, "The SRAM's errors have passed NVIDIA's threshold.",
        "passed NVIDIA's threshold for uncorrectable ECC errors in SRAM", RETURN, MEMORY_GUIDE,
    ),
    CounterRule(
        "fail", WORN_MEMORY, lambda health: health.unrepairable, "The driver reports unrepairable memory.",
        "has memory that cannot be repaired", RETURN, DCGM,
    ),
    CounterRule(
        "fail", WORN_MEMORY, lambda health: (health.pages_retired or 0) >= _MOST_RETIRED,
        f"{_MOST_RETIRED} or more pages are retired.", "has retired {pages_retired} pages of memory", RETURN, DCGM,
    ),
    CounterRule(
        "warn", WORN_MEMORY, lambda health: (health.rows_remapped_uncorrectable or 0) >= _MOST_REMAPPED,
        f"{_MOST_REMAPPED} or more rows were remapped for uncorrectable errors.",
        "has remapped {rows_remapped_uncorrectable} rows for uncorrectable errors", "plan to replace the GPU", DCGM,
    ),
    CounterRule(
        "fail", RECOVERY_NEEDED, asks_for_reset, "The driver's GPU Recovery Action is a reset or a reboot.",
        "needs the recovery action `{recovery}`, says the driver", "end its jobs, then take that action", DCGM,
    ),
    CounterRule(
        "fail", RECOVERY_NEEDED, lambda health: NEEDS_RESET in health.errors, f"The driver answers `{NEEDS_RESET}`.",
        f"answers `{NEEDS_RESET}` in place of its counters", DRAIN_AND_RESET, NVML,
    ),
    CounterRule(
        "unknown", "no counters", lambda health: UNKNOWN_ERROR in health.errors,
        f"The driver answers `{UNKNOWN_ERROR}` or the like for a counter, the temperature or a state.",
        f"answers `{UNKNOWN_ERROR}` or the like in place of its counters",
        "look for Xids in the kernel log, and reset the GPU", NVML,
    ),
    CounterRule(
        "fail", RECOVERY_NEEDED, lambda health: STATE_ERROR in health.errors,
        "`nvidia-smi` shows `ERR!` for the temperature, the performance state or the ECC errors. "
        "This is doit-cuda's own rule.",
        "shows `ERR!` in place of its state", "look for Xids in the kernel log, and reset the GPU", SMI,
    ),
    CounterRule(
        "warn", "sensor error", lambda health: SENSOR_ERROR in health.errors,
        "`nvidia-smi` shows `ERR!` for anything else, such as the fan or the power. This is doit-cuda's own rule.",
        "shows `ERR!` for its fan, its power or its load", "`nvidia-smi -q` says more", SMI,
    ),
    CounterRule(
        "warn", INFOROM, lambda health: BAD_INFOROM in health.errors, "The infoROM is corrupted.",
        "has a corrupted infoROM, where it keeps its record of bad memory", "ask the vendor", DCGM,
    ),
    CounterRule(
        "warn", RECOVERY_NEEDED, lambda health: health.recovery not in (None, "none"),
        "The driver asks for another recovery action, such as draining peer traffic.",
        "needs the recovery action `{recovery}`, says the driver", "let its jobs end, then check again", DCGM,
    ),
    CounterRule(
        "warn", "repair pending",
        lambda health: health.remap_pending or health.retirement_pending or health.repair_pending,
        "A row's remapping, a page's retirement, or the repair of a channel or TPC is pending.",
        "has a bad part that is remapped, retired or repaired only at the next reset", DRAIN_AND_RESET, MEMORY_GUIDE,
    ),
    CounterRule(
        "note", "ECC off", lambda health: health.ecc is False and not health.ecc_by_default,
        "ECC is off on a card that ships that way. In a saved file, GeForce and workstation cards count as such.",
        "runs with ECC off, as it ships", "errors in its memory go unseen", NVML,
    ),
    CounterRule(
        "warn", "ECC off", lambda health: health.ecc is False, "ECC is off on any other GPU that supports ECC.",
        "runs with ECC off, so errors in memory go unseen",
        "turn ECC on with `nvidia-smi -e 1`, and reset the GPU", SMI,
    ),
    CounterRule(
        "note", "corrected errors", _rose("corrected"), "Corrected ECC errors rose during the run.",
        "had {rose[corrected]} corrected ECC error(s) during the run", "no data was harmed", MEMORY_GUIDE,
    ),
    CounterRule(
        "note", "corrected errors", lambda health: health.risen_between.get("corrected"),
        "Corrected ECC errors rose since the last check.",
        "has had {between[corrected]} corrected ECC error(s) since the last check", "no data was harmed", MEMORY_GUIDE,
    ),
    CounterRule(
        "note", "repaired memory", lambda health: _has_remapped_rows(health) and not _is_unrepaired(health),
        "Rows were remapped, and nothing is pending or has failed.",
        "has remapped rows: {rows_remapped_uncorrectable} for uncorrectable errors, {rows_remapped} for corrected ones",
        "that is repaired history, not a fault", MEMORY_GUIDE,
    ),
    CounterRule(
        "note", "repaired memory", lambda health: health.pages_retired and not _is_unrepaired(health),
        "Pages were retired, and nothing is pending.",
        "has retired {pages_retired} page(s) of memory", "that is repaired history, not a fault", DCGM,
    ),
    CounterRule(
        "note", "repaired memory", _has_only_old_errors,
        "There were uncorrectable errors in the GPU's life, but none since the last reset.",
        "had {lifetime_uncorrected} uncorrectable ECC error(s) before the last reset", "that is history", MEMORY_GUIDE,
    ),
    CounterRule(
        "warn", "thermal slowdown", lambda health: THERMAL in health.slowdowns,
        "A thermal slowdown is active, or was during the run.",
        "was in thermal slowdown", "check the fans, the airflow and the heat sink", DCGM,
    ),
    CounterRule(
        "warn", "thermal slowdown",
        lambda health: health.temperature_margin is not None and health.temperature_margin <= 0,
        "The GPU is at its highest operating temperature.",
        "is at its thermal limit, with {temperature} C", "check the fans, the airflow and the heat sink", SMI,
    ),
    CounterRule(
        "warn", "thermal slowdown",
        lambda health: health.temperature_margin is None and (health.temperature or 0) >= _HOT,
        f"The output names no temperature limit, and the GPU is at {_HOT} C or more. This is doit-cuda's own limit.",
        "is at {temperature} C", "check the fans, the airflow and the heat sink", SMI,
    ),
    CounterRule(
        "warn", "hot memory",
        lambda health: (health.memory_temperature or 0) >= (health.memory_temperature_limit or _HOT),
        f"The memory is at its highest operating temperature. Where the driver names no limit, {_HOT} C is used.",
        "has its memory at {memory_temperature} C", "check the fans, the airflow and the heat sink", SMI,
    ),
    CounterRule(
        "warn", "power brake", lambda health: POWER_BRAKE in health.slowdowns,
        "The server's power brake is active, or was during the run.",
        "was slowed by the power brake", "check the server's power supplies and their feeds", SMI,
    ),
    CounterRule(
        "note", "hardware slowdown", lambda health: health.slowdowns == [HARDWARE],
        "The driver reports a hardware slowdown with no cause. That also shows for a moment while clocks change.",
        "was in a hardware slowdown", "if it lasts, check cooling and power", SMI,
    ),
    CounterRule(
        "warn", "power limit", _has_less_power_than_asked_for,
        "The enforced power limit is below 95% of the requested limit.",
        "is held to {power_limit} W, though {requested_power_limit} W were asked for",
        "check the power supplies, the cables and any cap in the BMC", SMI,
    ),
    CounterRule(
        "note", "power limit", lambda health: 0 < (health.power_limit or 0) < (health.default_power_limit or 0),
        "The power limit is below the default, which some sites choose.",
        "is limited to {power_limit} W of its default {default_power_limit} W",
        "`nvidia-smi -pl` changes the limit", SMI,
    ),
    CounterRule(
        "fail", "PCIe replays",
        lambda health: _replays_in_a_minute(health) > max(health.replays_a_minute, _REPLAYS_A_MINUTE),
        f"PCIe replays rose during the run by more than the link's limit, and by over {_REPLAYS_A_MINUTE} a minute. "
        "DCGM only warns. In a saved file, the run is the time between two answers.",
        "had {rose[pcie_replays]} PCIe replays during the run", "reseat the GPU, and check the riser", DCGM,
    ),
    CounterRule(
        "warn", "PCIe replays", lambda health: _replays_in_a_minute(health) > health.replays_a_minute,
        "PCIe replays rose during the run by more than the link's limit: "
        "8, 16, 31 and 62 a minute for x16 of Gen3 to Gen6.",
        "had {rose[pcie_replays]} PCIe replays during the run, where its link allows {replays_a_minute} a minute",
        "if that goes on, reseat the GPU and check the riser", DCGM,
    ),
    CounterRule(
        "warn", "PCIe replays", _replays_jumped,
        f"PCIe replays rose by {_JUMP_OF_REPLAYS} since the last check, or by more than the link's limit.",
        "has had {between[pcie_replays]} PCIe replays since the last check",
        "`doit probe` shows whether they rise under load; reseat the GPU, and check the riser", DCGM,
    ),
    CounterRule(
        "warn", "PCIe replays", lambda health: (health.pcie_replays or 0) >= _MANY_REPLAYS,
        f"There were {_MANY_REPLAYS} or more PCIe replays. This is doit-cuda's own limit: "
        "healthy rented GPUs show at most 3.",
        "has counted {pcie_replays} PCIe replays", "if they go on rising, reseat the GPU and check the riser", SMI,
    ),
    CounterRule(
        "fail", ERRORS_COUNTED, _rose("nvlink_recoveries"), "An NVLink needed recovery during the run.",
        "had {rose[nvlink_recoveries]} NVLink recoveries during the run",
        "`nvidia-smi nvlink -e` shows which link; reset the GPUs, then have the board serviced", DCGM,
    ),
    CounterRule(
        "fail", ERRORS_COUNTED, _rose("nvlink_replays"), "NVLink replay errors rose during the run.",
        "had {rose[nvlink_replays]} NVLink replay errors during the run",
        "`nvidia-smi nvlink -e` shows which link; reset the GPUs, then have the board serviced", DCGM,
    ),
    CounterRule(
        "fail", ERRORS_COUNTED, _rose("nvlink_packet_errors"),
        "Blackwell's NVLink errors of packets, symbols or integrity rose during the run.",
        "had {rose[nvlink_packet_errors]} NVLink packet errors during the run",
        "`nvidia-smi nvlink -e` shows which link; reset the GPUs, then have the board serviced", DCGM,
    ),
    CounterRule(
        "fail", ERRORS_COUNTED, _rose("nvlink_effective_errors"),
        "Blackwell's effective NVLink errors rose during the run.",
        "had {rose[nvlink_effective_errors]} effective NVLink errors during the run",
        "`nvidia-smi nvlink -e` shows which link; reset the GPUs, then have the board serviced", DCGM,
    ),
    CounterRule(
        "fail", ERRORS_COUNTED, _has_storm_of_crc_errors,
        f"NVLink CRC errors rose by {_CRC_ERRORS_A_SECOND} a second or more during the run.",
        "had {rose[nvlink_crc_errors]} NVLink CRC errors in {seconds:g} s",
        "`nvidia-smi nvlink -e` shows which link; reset the GPUs, then have the board serviced", DCGM,
    ),
    CounterRule(
        "warn", "NVLink errors",
        lambda health: health.risen.get("nvlink_crc_errors") and not _has_storm_of_crc_errors(health),
        f"NVLink CRC errors rose by less than {_CRC_ERRORS_A_SECOND} a second during the run.",
        "had {rose[nvlink_crc_errors]} NVLink CRC errors during the run",
        "`nvidia-smi nvlink -e` shows which link", DCGM,
    ),
    CounterRule(
        "warn", "NVLink errors", lambda health: any(name.startswith("nvlink") for name in health.risen_between),
        "Any counter of NVLink errors rose since the last check.",
        "has had NVLink errors since the last check", "`nvidia-smi nvlink -e` shows which link", DCGM,
    ),
    CounterRule(
        "warn", "NVLink errors", lambda health: health.nvlink_packet_errors,
        "There were NVLink errors of packets, symbols or integrity, at a time that is not known.",
        "has counted {nvlink_packet_errors} NVLink packet errors",
        "`nvidia-smi nvlink -e` shows which link; see whether the counts rise", DCGM,
    ),
    CounterRule(
        "warn", "NVLink errors", lambda health: health.nvlink_recoveries or health.nvlink_replays,
        "There were NVLink replays or recoveries, at a time that is not known.",
        "has counted NVLink replays or recoveries",
        "`nvidia-smi nvlink -e` shows which link; see whether the counts rise", DCGM,
    ),
    CounterRule(
        "note", "NVLink errors", lambda health: health.nvlink_crc_errors or health.nvlink_effective_errors,
        "NVLink CRC errors or effective errors were counted, at a time that is not known.",
        "has counted {nvlink_crc_errors} CRC and {nvlink_effective_errors} effective errors on its NVLinks",
        "they matter only if they rise", DCGM,
    ),
    CounterRule(
        "warn", FABRIC, lambda health: health.fabric in ("in progress", "route recovery in progress"),
        "Joining the NVLink fabric, or recovering a route, is in progress.",
        "is not ready on the NVLink fabric ({fabric})", "if that lasts, check that the fabric manager runs", DCGM,
    ),
    CounterRule(
        "fail", FABRIC, lambda health: health.fabric not in (None, "completed", "not supported"),
        "Joining the fabric has not started or has failed, or the fabric is degraded, unhealthy or wrongly configured.",
        "cannot use the whole NVLink fabric ({fabric})", "check that the fabric manager runs, and read its log", DCGM,
    ),
]  # fmt: skip
