"""Gathers the driver's facts around a run on this machine."""

import ctypes
import os
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from .._core import watchdog
from .._model import counters
from .._model.gpu import MPS_SERVER, Facts, Gpu
from .._model.machine import Machine, Xid
from . import kmsg, nvml_health
from .nvml import PATIENCE, Device, Inventory, ask, in_background, lost_gpus

_MAX_NVLINKS = 36
# From nvml.h
_MEMORY_CLOCK = 2
_IN_A_VIRTUAL_MACHINE = (1, 2)  # passed through, or a vGPU


def _process_name(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
    return os.path.basename(os.fsdecode(ask("SystemGetProcessName", pid) or ""))


def _is_ours(pid: int) -> bool:
    """Whether a process is this one, a child, or in a session that a child leads."""
    try:
        return pid == os.getpid() or watchdog.Status(os.getsid(pid)).parent == os.getpid()
    except (OSError, IndexError):
        return False


def _processes(device: Device) -> dict[int, str]:
    """Names by pid. An MPS server does no work of its own, and its clients are listed apart."""
    lists = (ask(f"DeviceGet{kind}RunningProcesses", device.handle) for kind in ("Compute", "MPSCompute"))
    names = {each.pid: _process_name(each.pid) for found in lists for each in found or ()}
    return {pid: name for pid, name in names.items() if not name.startswith(MPS_SERVER[:15])}  # /proc cuts a name


class _MonitoredGpu:
    """One GPU, from before a run to its end."""

    def __init__(self, index: int, device: Device) -> None:
        self._handle = handle = device.handle
        states = [ask("DeviceGetNvLinkState", handle, link) for link in range(_MAX_NVLINKS)]
        self._links = [link for link, is_up in enumerate(states) if is_up]
        self._facts = _constant_facts(device)
        self._facts.nvlinks = None if all(state is None for state in states) else len(self._links)
        self._facts.health = nvml_health.read(handle, self._links)
        self._slowdowns: set[str] = set()
        self._load: list[list[int]] = []
        serial, vbios = (os.fsdecode(ask(f"DeviceGet{what}", handle) or "") for what in ("Serial", "VbiosVersion"))
        module = ask("DeviceGetModuleId", handle)
        self.gpu = Gpu(index, device.name, device.pci, "", self._facts, device.uuid, serial, module, vbios)
        self.note_link()

    def note_link(self) -> None:
        facts = self._facts
        generation = ask("DeviceGetCurrPcieLinkGeneration", self._handle) or 0
        width = ask("DeviceGetCurrPcieLinkWidth", self._handle) or 0
        facts.pcie_generation = max(generation, facts.pcie_generation or 0) or None
        facts.pcie_width = max(width, facts.pcie_width or 0) or None

    def note_clocks(self, second: int, *, with_load: bool) -> None:
        self._slowdowns.update(nvml_health.slowdowns(self._handle))
        if with_load:
            self._load.append([second, *nvml_health.load(self._handle)])

    def note_end(self, seconds: float) -> None:
        after = nvml_health.read(self._handle, self._links)
        self._facts.health = counters.over_a_run(self._facts.health, after, seconds, self._slowdowns, self._load)


class Monitor:
    """Sees who is on the GPUs, and then follows them while a benchmark runs, because an idle link drops to Gen1.

    With `once` nothing will run, and one look is all. With `burn`, it follows clocks, power and temperature.
    """

    def __init__(self, inventory: Inventory, *, once: bool = False, burn: bool = False) -> None:
        self._inventory, self._lost, self._once, self._burn = inventory, inventory.lost, once, burn
        self._devices = devices = inventory.devices
        self._other_processes: dict[str, dict[int, str]] = {device.pci: {} for device in devices}
        self._monitored: list[_MonitoredGpu] = []
        self._xids: list[Xid] | None = None
        self._looked, self._stop = threading.Event(), threading.Event()
        # Apart, as the kernel log says most when NVML hangs.
        self._threads = [in_background(self._follow_gpus)]
        if once or inventory.names:
            self._threads.append(in_background(self._read_kernel_log))
        self._looked.wait(PATIENCE)
        #: Whether another process was on a GPU at the first look.
        self.busy = any(self._other_processes.values())

    def finish(self) -> Machine:
        self._stop.set()
        for thread in self._threads:
            thread.join(PATIENCE)
        gpus: list[Gpu] = [each.gpu for each in self._monitored]
        for gpu in gpus:
            hidden = "a process outside this container or hidden from this user"
            users = sorted(self._other_processes[gpu.pci].items())
            if gpu.facts:
                gpu.facts.processes = [f"{name or hidden} (pid {pid})" for pid, name in users]
        unanswered = list(enumerate(self._devices))[len(gpus) :]
        gpus += [Gpu(index, device.name, device.pci, uuid=device.uuid) for index, device in unanswered]
        known = self._inventory
        return Machine(gpus, known.driver, known.names, self._lost, known.nothing_hidden, xids=self._xids)

    def _read_kernel_log(self) -> None:
        log = kmsg.Follower()
        self._stop.wait()
        self._xids = log.finish()

    def _follow_gpus(self) -> None:
        for device in self._devices:
            self._note_others(device, started=False)
        self._looked.set()
        start, last_second = time.monotonic(), 0
        for index, device in enumerate(self._devices):
            self._monitored.append(_MonitoredGpu(index, device))
        if self._once:
            return
        while not self._stop.wait(0.02):
            second = int(time.monotonic() - start)
            for device, monitored in zip(self._devices, self._monitored, strict=True):
                monitored.note_link()
                self._note_others(device, started=True)
                if second > last_second:
                    monitored.note_clocks(second, with_load=self._burn)
            last_second = second
        self._lost = self._lost or lost_gpus(len(self._inventory.names))
        for monitored in self._monitored:
            monitored.note_end(time.monotonic() - start)

    def _note_others(self, device: Device, *, started: bool) -> None:
        known = self._other_processes[device.pci]
        new = {pid: name for pid, name in _processes(device).items() if pid not in known}
        foreign = {pid: name for pid, name in new.items() if not _is_ours(pid)}
        # In a container NVML gives the host's process numbers, so the benchmark looks foreign too.
        # While it runs, one process that nothing else accounts for is taken for the benchmark.
        if not (started and len(new) == 1):
            known |= foreign


def _is_confidential() -> bool | None:
    """With several GPUs the state reads "off", and only the settings tell."""
    state = ask("SystemGetConfComputeState")
    with suppress(AttributeError):  # nvidia-ml-py has these from 12.550
        settings = import_module("pynvml").c_nvmlSystemConfComputeSettings_v1_t()
        ask("SystemGetConfComputeSettings", ctypes.byref(settings))
        if settings.multiGpuMode:
            return True
    return bool(state.ccFeature) if state else None


def _memory_bandwidth(device: Device) -> float | None:
    """Two transfers a clock."""
    bits = ask("DeviceGetMemoryBusWidth", device.handle)
    megahertz = ask("DeviceGetMaxClockInfo", device.handle, _MEMORY_CLOCK)
    return round(2 * megahertz * bits / 8 / 1000) if bits and megahertz else None


def _constant_facts(device: Device) -> Facts:
    mig, mode = ask("DeviceGetMigMode", device.handle), ask("DeviceGetVirtualizationMode", device.handle)
    return Facts(
        pcie_max_generation=ask("DeviceGetMaxPcieLinkGeneration", device.handle),
        pcie_max_width=ask("DeviceGetMaxPcieLinkWidth", device.handle),
        mig=bool(mig[0]) if mig else None,
        confidential=_is_confidential(),
        virtual=None if mode is None else mode in _IN_A_VIRTUAL_MACHINE,
        memory_bandwidth=_memory_bandwidth(device),
    )
