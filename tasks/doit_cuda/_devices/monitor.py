"""Gathers the driver's facts around a run on this machine."""

import ctypes
import os
import threading
import time
from contextlib import suppress
from copy import copy
from importlib import import_module
from pathlib import Path
from typing import Any

from .._core import cuda_driver, watchdog
from .._model import counters
from .._model.gpu import MPS_SERVER, Facts, Gpu
from .._model.machine import Machine, Xid
from . import kmsg, nvml_health
from .nvml import PATIENCE, Device, Inventory, ask, ask_text, in_background, lost_gpus

_MAX_NVLINKS = 36
# From nvml.h
_MEMORY_CLOCK = 2
_IN_A_VIRTUAL_MACHINE = (1, 2)  # passed through, or a vGPU


def _process_name(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
    return os.path.basename(ask_text("SystemGetProcessName", pid))


def _is_ours(pid: int) -> bool:
    """Whether a process is this one, a child, or in a session that a child leads."""
    try:
        return pid == os.getpid() or watchdog.Status(os.getsid(pid)).parent == os.getpid()
    except (OSError, IndexError):
        return False


def _processes(handle: Any) -> dict[int, str]:
    """Names by pid. An MPS server does no work of its own, and its clients are listed apart."""
    lists = (ask(f"DeviceGet{kind}RunningProcesses", handle) for kind in ("Compute", "MPSCompute"))
    names = {each.pid: _process_name(each.pid) for found in lists for each in found or ()}
    return {pid: name for pid, name in names.items() if not name.startswith(MPS_SERVER[:15])}  # /proc cuts a name


class _MonitoredGpu:
    """One GPU, from before a run to its end."""

    def __init__(self, index: int, device: Device) -> None:
        """Asks nothing. If NVML hangs later, `gpu` stays without facts."""
        self.gpu = Gpu(index, device.name, device.pci, uuid=device.uuid)
        self.gpu.number = None if device.number == index else device.number
        #: Names by pid.
        self.other_processes: dict[int, str] = {}
        self._handle = device.handle
        self._facts = Facts()
        self._links: list[int] = []
        self._slowdowns: set[str] = set()
        self._load: list[list[int]] = []

    def note_processes(self, *, started: bool) -> None:
        new = {pid: name for pid, name in _processes(self._handle).items() if pid not in self.other_processes}
        # In a container NVML gives the host's process numbers, so the benchmark looks foreign too.
        # While it runs, one process that nothing else accounts for is taken for the benchmark.
        if not (started and len(new) == 1):
            self.other_processes |= {pid: name for pid, name in new.items() if not _is_ours(pid)}

    def note_start(self) -> None:
        gpu, handle = self.gpu, self._handle
        states = [ask("DeviceGetNvLinkState", handle, link) for link in range(_MAX_NVLINKS)]
        self._links = [link for link, is_up in enumerate(states) if is_up]
        mig, mode = ask("DeviceGetMigMode", handle), ask("DeviceGetVirtualizationMode", handle)
        self._facts = Facts(
            pcie_max_generation=ask("DeviceGetMaxPcieLinkGeneration", handle),
            pcie_max_width=ask("DeviceGetMaxPcieLinkWidth", handle),
            nvlinks=None if all(state is None for state in states) else len(self._links),
            mig=bool(mig[0]) if mig else None,
            confidential=_is_confidential(),
            virtual=None if mode is None else mode in _IN_A_VIRTUAL_MACHINE,
            memory_bandwidth=_memory_bandwidth(handle),
            health=nvml_health.read(handle, self._links),
        )
        gpu.serial = ask_text("DeviceGetSerial", handle)
        gpu.vbios = ask_text("DeviceGetVbiosVersion", handle)
        gpu.module = ask("DeviceGetModuleId", handle)
        self.note_link()
        gpu.facts = self._facts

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
        self._monitored = [_MonitoredGpu(index, device) for index, device in enumerate(inventory.devices)]
        self._xids: list[Xid] | None = None
        self._looked, self._stop = threading.Event(), threading.Event()
        # Apart, as the kernel log says most when NVML hangs.
        self._threads = [in_background(self._follow_gpus)]
        if once or inventory.names:
            self._threads.append(in_background(self._read_kernel_log))
        self._looked.wait(PATIENCE)
        #: Whether another process was on a GPU at the first look.
        self.busy = any(each.other_processes for each in self._monitored)

    def finish(self) -> Machine:
        self._stop.set()
        for thread in self._threads:
            thread.join(PATIENCE)
        hidden = "a process outside this container or hidden from this user"
        for each in self._monitored:
            if facts := each.gpu.facts:
                users = sorted(each.other_processes.items())
                facts.processes = [f"{name or hidden} (pid {pid})" for pid, name in users]
        # Copies, as a thread that hangs in NVML may yet wake up.
        gpus = [copy(each.gpu) for each in self._monitored]
        known = self._inventory
        return Machine(
            gpus,
            known.driver,
            known.names,
            self._lost,
            known.nothing_hidden,
            xids=self._xids,
            has_no_gpu=known.has_no_gpu,
            host_name=os.uname().nodename,
            boot=cuda_driver.boot_id(),
            booted=time.time() - time.clock_gettime(time.CLOCK_BOOTTIME),
        )

    def _read_kernel_log(self) -> None:
        self._xids = kmsg.follow(until=self._stop)

    def _follow_gpus(self) -> None:
        for monitored in self._monitored:
            monitored.note_processes(started=False)
        self._looked.set()
        start, last_second = time.monotonic(), 0
        for monitored in self._monitored:
            monitored.note_start()
        if self._once:
            return
        while not self._stop.wait(0.02):
            second = int(time.monotonic() - start)
            for monitored in self._monitored:
                monitored.note_link()
                monitored.note_processes(started=True)
                if second > last_second:
                    monitored.note_clocks(second, with_load=self._burn)
            last_second = second
        self._lost = self._lost or lost_gpus(len(self._inventory.names))
        for monitored in self._monitored:
            monitored.note_end(time.monotonic() - start)


def _is_confidential() -> bool | None:
    """With several GPUs the state reads "off", and only the settings tell."""
    state = ask("SystemGetConfComputeState")
    with suppress(AttributeError):  # nvidia-ml-py has these from 12.550
        settings = import_module("pynvml").c_nvmlSystemConfComputeSettings_v1_t()
        ask("SystemGetConfComputeSettings", ctypes.byref(settings))
        if settings.multiGpuMode:
            return True
    return bool(state.ccFeature) if state else None


def _memory_bandwidth(handle: Any) -> float | None:
    """Two transfers a clock."""
    bits = ask("DeviceGetMemoryBusWidth", handle)
    megahertz = ask("DeviceGetMaxClockInfo", handle, _MEMORY_CLOCK)
    return round(2 * megahertz * bits / 8 / 1000) if bits and megahertz else None
