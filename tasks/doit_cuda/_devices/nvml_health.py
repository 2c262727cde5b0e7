"""A GPU's counters and states, from NVML. None of these questions makes a context or starts work."""

from collections.abc import Sequence
from typing import Any

from .._model import counters
from .._model.gpu import Health
from .nvml_client import answer_or_error, ask, note_error, struct, words

# From nvml.h: the NVML_FI_DEV_ fields
_CORRECTED, _UNCORRECTED, _LIFETIME_UNCORRECTED = 3, 4, 6
_RETIRED, _RETIREMENT_PENDING = (29, 30), 31
_MEMORY_TEMPERATURE, _REPLAYS = 82, 94
_REMAPPED, _REMAPPED_UNCORRECTABLE, _REMAP_PENDING, _REMAP_FAILED = 142, 143, 144, 145
_RECOVERY = 230
_FAULTS = (_UNCORRECTED, _RETIREMENT_PENDING, _REMAP_PENDING, _REMAP_FAILED, _RECOVERY)
_FIELDS = (
    *_FAULTS, *_RETIRED, _CORRECTED, _LIFETIME_UNCORRECTED, _MEMORY_TEMPERATURE, _REPLAYS, _REMAPPED,
    _REMAPPED_UNCORRECTABLE,
)  # fmt: skip
# CRC errors, replays, recoveries, packet errors and effective errors:
# of all links up to Ampere, and of one link on Hopper and Blackwell
_NVLINK_TOTALS = ((38, 45), (52,), (59,), (), ())
_NVLINK_EACH = ((163,), (161,), (162, 215), (*range(206, 212), 221), (219,))
_VALUE_TYPES = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
# In nvidia-smi's words
_RECOVERIES = (
    *("none", "reset", "reboot", "drain p2p", "drain and reset"),
    *("recover imex domain", "bus reset", "system reboot"),
)
_FABRIC_INFO_V2 = 0x02000024
_FABRIC_STATES = {1: "not started", 2: "in progress", 3: "completed"}
_ERRORS = {14: counters.BAD_INFOROM, 16: counters.NEEDS_RESET, 999: counters.UNKNOWN_ERROR}
_GPU_SENSOR, _HIGHEST_OPERATING, _HIGHEST_FOR_MEMORY, _SM_CLOCK = 0, 3, 2, 1
_WARM_MEMORY = 80  # degrees; below it, the limit is not worth a question


def _fields_and_errors(handle: Any, wanted: Sequence[int | tuple[int, int]]) -> tuple[dict[int, int], list[str]]:
    """Those that the GPU has, and the errors that stand for any of _FAULTS. A field of several links is added up."""
    found: dict[int, int] = {}
    fields, code = answer_or_error("DeviceGetFieldValues", handle, list(wanted))
    codes = {code}
    for field in fields or ():
        if not field.nvmlReturn:
            found[field.fieldId] = found.get(field.fieldId, 0) + getattr(field.value, _VALUE_TYPES[field.valueType])
        elif field.fieldId in _FAULTS:
            codes.add(field.nvmlReturn)
        else:
            note_error(f"DeviceGetFieldValues({field.fieldId})", field.nvmlReturn)
    for code in codes.difference(_ERRORS):
        note_error("DeviceGetFieldValues", code)
    return found, [error for code, error in _ERRORS.items() if code in codes]


def _fields(handle: Any, wanted: Sequence[int | tuple[int, int]]) -> dict[int, int]:
    found, errors = _fields_and_errors(handle, wanted)
    for code in (code for code, error in _ERRORS.items() if error in errors):
        note_error("DeviceGetFieldValues", code)
    return found


def _flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def _watts(milliwatts: int | None) -> int | None:
    return None if milliwatts is None else round(milliwatts / 1000)


def slowdowns(handle: Any) -> list[str]:
    return counters.slowdowns(ask("DeviceGetCurrentClocksThrottleReasons", handle) or 0)


def load(handle: Any) -> list[int]:
    """MHz, watts and degrees."""
    megahertz, milliwatts = ask("DeviceGetClockInfo", handle, _SM_CLOCK), ask("DeviceGetPowerUsage", handle)
    return [megahertz or 0, _watts(milliwatts) or 0, ask("DeviceGetTemperature", handle, _GPU_SENSOR) or 0]


def _margin(handle: Any, temperature: int | None) -> int | None:
    if (margin := ask("DeviceGetMarginTemperature", handle)) is not None:
        return int(margin)
    highest = ask("DeviceGetTemperatureThreshold", handle, _HIGHEST_OPERATING)
    return highest - temperature if highest and temperature is not None else None


def _ask_fabric(handle: Any) -> tuple[int, int, int]:
    """Returns the state, the status and the health mask, which driver 535 lacks.

    The layouts are those of nvml.h. Versions of nvidia-ml-py name these structs differently, and some get them wrong.
    """
    uuid = [0] * 4
    if info := ask("DeviceGetGpuFabricInfoV", handle, words(_FABRIC_INFO_V2, *uuid, 0, 0, 0, 0)):
        status, _, state, mask = info[-4:]
        return state & 0xFF, status, mask
    if info := ask("DeviceGetGpuFabricInfo", handle, words(*uuid, 0, 0, 0)):
        status, _, state = info[-3:]
        return state & 0xFF, status, 0
    return 0, 0, 0


def _fabric(handle: Any) -> str | None:
    number, status, mask = _ask_fabric(handle)
    state = _FABRIC_STATES.get(number)
    if state != "completed":
        return state
    if status:
        return "failed"
    configuration = (mask >> 8) & 0xF  # 0 is "not supported", 1 is "none", and the rest are causes
    if configuration > 1:
        return counters.MISCONFIGURED
    for number, fault in enumerate(counters.FABRIC_FAULTS):
        if (mask >> 2 * number) & 3 == 1:  # two bits for each, and 1 is "true"
            return fault
    return state


def _nvlink_errors(handle: Any, links: Sequence[int]) -> list[int | None]:
    if not links:
        return [None] * len(_NVLINK_EACH)
    layout: Sequence[Sequence[int]] = _NVLINK_TOTALS
    found = _fields(handle, [field for fields in layout for field in fields])
    if not found:
        layout = _NVLINK_EACH
        found = _fields(handle, [(field, link) for fields in layout for field in fields for link in links])
    return [counters.total(map(found.get, fields)) for fields in layout]


def read(handle: Any, links: Sequence[int]) -> Health | None:
    """`links` are the NVLinks that are up."""
    values, errors = _fields_and_errors(handle, _FIELDS)
    field = values.get
    ecc, repairs = ask("DeviceGetEccMode", handle), ask("DeviceGetRepairStatus", handle)
    default_ecc = ask("DeviceGetDefaultEccMode", handle) if ecc and not ecc[0] else None
    sram = ask("DeviceGetSramEccErrorStatus", handle, struct("c_nvmlEccSramErrorStatus_v1_t"))
    temperature, recovery = ask("DeviceGetTemperature", handle, _GPU_SENSOR), field(_RECOVERY)
    is_warm = (field(_MEMORY_TEMPERATURE) or 0) >= _WARM_MEMORY
    crc_errors, replays, recoveries, packet_errors, effective_errors = _nvlink_errors(handle, links)
    health = Health(
        ecc=bool(ecc[0]) if ecc else None,
        ecc_by_default=bool(default_ecc[0]) if default_ecc else None,
        corrected=field(_CORRECTED),
        uncorrected=field(_UNCORRECTED),
        lifetime_uncorrected=field(_LIFETIME_UNCORRECTED),
        sram_worn=None if sram is None else bool(sram.bThresholdExceeded),
        unrepairable=_flag(ask("DeviceGetUnrepairableMemoryFlag_v1", handle)),
        repair_pending=any(repairs) if repairs else None,
        rows_remapped=field(_REMAPPED),
        rows_remapped_uncorrectable=field(_REMAPPED_UNCORRECTABLE),
        remap_pending=_flag(field(_REMAP_PENDING)),
        remap_failed=_flag(field(_REMAP_FAILED)),
        pages_retired=counters.total(map(field, _RETIRED)),
        retirement_pending=_flag(field(_RETIREMENT_PENDING)),
        recovery=None if recovery is None else dict(enumerate(_RECOVERIES)).get(recovery, f"action {recovery}"),
        slowdowns=slowdowns(handle),
        temperature=temperature,
        memory_temperature=field(_MEMORY_TEMPERATURE) or None,
        memory_temperature_limit=ask("DeviceGetTemperatureThreshold", handle, _HIGHEST_FOR_MEMORY) if is_warm else None,
        temperature_margin=_margin(handle, temperature),
        power_limit=_watts(ask("DeviceGetEnforcedPowerLimit", handle)),
        requested_power_limit=_watts(ask("DeviceGetPowerManagementLimit", handle)),
        default_power_limit=_watts(ask("DeviceGetPowerManagementDefaultLimit", handle)),
        pcie_replays=field(_REPLAYS),
        nvlink_crc_errors=crc_errors,
        nvlink_replays=replays,
        nvlink_recoveries=recoveries,
        nvlink_packet_errors=packet_errors,
        nvlink_effective_errors=effective_errors,
        fabric=_fabric(handle),
        errors=errors,
    )
    return counters.if_known(health)
