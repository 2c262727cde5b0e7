"""The GPUs that NVML counts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._model.gpu_ids import pci_address, visible_gpus
from .nvml_client import answer_or_error, ask, ask_text, find_hang, take_errors

# From nvml.h
_GONE, _UNKNOWN_ERROR = (15, 16), 999  # GPU_IS_LOST and RESET_REQUIRED
_CAUSES = {8: " (a power cable is not properly attached)", 11: " (its interrupts do not work)"}


class Device(NamedTuple):
    name: str
    uuid: str
    pci: str
    handle: Any
    number: int


class Inventory(NamedTuple):
    driver: str = ""
    #: Those that CUDA_VISIBLE_DEVICES leaves, in its order.
    devices: Sequence[Device] = ()
    #: As in `Machine`.
    names: Sequence[str] = ()
    lost: Sequence[str] = ()
    nothing_hidden: bool = False
    has_no_gpu: bool = False
    hang: str = ""
    errors: Sequence[str] = ()

    @property
    def identity(self) -> list[str]:
        return [self.driver, *self.lost, *(f"{device.uuid} {device.pci}" for device in self.devices)]


def _name_if_lost(index: int) -> str:
    """Either question may show that a GPU is lost. Some drivers give only "unknown error" for such a GPU's handle."""
    handle, code = answer_or_error("DeviceGetHandleByIndex", index)
    if handle is not None:
        _, code = answer_or_error("DeviceGetCurrPcieLinkWidth", handle)
    is_lost = code in _GONE or code in _CAUSES or (handle is None and code == _UNKNOWN_ERROR)
    return f"its GPU {index}{_CAUSES.get(code, '')}" if is_lost else ""


def lost_gpus(count: int) -> list[str]:
    """NVML still counts a GPU that fell off the bus, or that it cannot start."""
    return list(filter(None, map(_name_if_lost, range(count))))


def inventory(env: Mapping[str, str]) -> Inventory:
    ask("Init")
    devices = []
    answer = ask("DeviceGetCount")
    count = answer or 0
    for index in range(count):
        handle = ask("DeviceGetHandleByIndex", index)
        if handle is None:
            devices.append(Device("", "", "", None, index))
            continue
        pci = ask("DeviceGetPciInfo", handle)
        name, uuid = ask_text("DeviceGetName", handle), ask_text("DeviceGetUUID", handle)
        devices.append(Device(name, uuid, pci_address(pci.busId) if pci else "", handle, index))
    names = [device.name for device in devices]
    shown = visible_gpus(names, [device.uuid for device in devices], env)
    usable = [devices[index] for index in shown if devices[index].pci]
    nothing_hidden = "CUDA_VISIBLE_DEVICES" not in env and len(usable) == count
    driver, lost = ask_text("SystemGetDriverVersion"), lost_gpus(count)
    return Inventory(driver, usable, names, lost, nothing_hidden, answer == 0, find_hang(), take_errors())
