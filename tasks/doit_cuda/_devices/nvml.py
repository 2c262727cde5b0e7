"""What NVML knows of the GPUs. It is optional, and so is each of its answers."""

import atexit
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from .._model.gpu_ids import pci_address, visible_gpus

PATIENCE = 20  # seconds; NVML hangs on a GPU that has fallen off the bus
_PATIENCE_AT_EXIT = 2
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

    @property
    def identity(self) -> list[str]:
        return [self.driver, *self.lost, *(f"{device.uuid} {device.pci}" for device in self.devices)]


def answer_or_error(function: str, *arguments: object) -> tuple[Any, int]:
    """With NVML's code for the error, or 0."""
    try:
        return getattr(import_module("pynvml"), f"nvml{function}")(*arguments), 0
    except Exception as error:  # no driver, "not supported", "no permission", or a driver that lacks the function
        return None, getattr(error, "value", 0)


def ask(function: str, *arguments: object) -> Any:
    return answer_or_error(function, *arguments)[0]


def ask_text(function: str, *arguments: object) -> str:
    return os.fsdecode(ask(function, *arguments) or "")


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


def in_background(work: Callable[[], None]) -> threading.Thread:
    """The exit waits for the thread, as Python can crash during an import. It waits briefly, as NVML may hang."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    atexit.register(thread.join, _PATIENCE_AT_EXIT)
    return thread


def start_early() -> None:
    """Starting NVML takes as long as finding that a build is up to date, and can happen meanwhile."""
    in_background(lambda: ask("Init"))


def _inventory(env: Mapping[str, str]) -> Inventory:
    ask("Init")
    devices = []
    answer = ask("DeviceGetCount")
    count = answer or 0
    for index in range(count):
        handle = ask("DeviceGetHandleByIndex", index)
        pci = None if handle is None else ask("DeviceGetPciInfo", handle)
        name, uuid = ask_text("DeviceGetName", handle), ask_text("DeviceGetUUID", handle)
        devices.append(Device(name, uuid, pci_address(os.fsdecode(pci.busId)) if pci else "", handle, index))
    names = [device.name for device in devices]
    shown = visible_gpus(names, [device.uuid for device in devices], env)
    usable = [devices[index] for index in shown if devices[index].pci]
    nothing_hidden = "CUDA_VISIBLE_DEVICES" not in env and len(usable) == count
    return Inventory(ask_text("SystemGetDriverVersion"), usable, names, lost_gpus(count), nothing_hidden, answer == 0)


def inventory(env: Mapping[str, str]) -> Inventory:
    answers: list[Inventory] = []
    in_background(lambda: answers.append(_inventory(env))).join(PATIENCE)
    return answers[0] if answers else Inventory()
