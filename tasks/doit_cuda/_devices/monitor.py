"""Gathers the driver's facts around a run on this machine."""

import os
import threading
import time
from typing import Any

from .._core import cuda_driver
from .._model import counters
from .._model.gpu import Facts, Gpu
from .._model.machine import Machine
from . import infiniband, kmsg, nvml_health, processes
from .nvml import Device, Inventory, lost_gpus
from .nvml_client import ask, ask_text, find_hang, struct, take_errors

_MAX_NVLINKS = 36
# From nvml.h
_MEMORY_CLOCK = 2
_IN_A_VIRTUAL_MACHINE = (1, 2)  # passed through, or a vGPU


class _MonitoredGpu:
    """One GPU, from before a run to its end."""

    def __init__(self, index: int, device: Device) -> None:
        self.gpu = Gpu(index, device.name, device.pci, uuid=device.uuid)
        self.gpu.number = None if device.number == index else device.number
        #: Names by pid.
        self.other_processes: dict[int, str] = {}
        self._handle = device.handle
        self._instances = processes.list_instances(device.handle)
        self._facts = Facts()
        self._links: list[int] = []
        self._slowdowns: set[str] = set()
        self._load: list[list[int]] = []

    def note_processes(self, *, started: bool) -> None:
        listed = processes.list_processes(self._handle, self._instances)
        new = {pid: name for pid, name in listed.items() if pid not in self.other_processes}
        # In a container NVML gives the host's process numbers, so the benchmark looks foreign too.
        # While it runs, one process that nothing else accounts for is taken for the benchmark.
        if not (started and len(new) == 1):
            self.other_processes |= {pid: name for pid, name in new.items() if not processes.is_ours(pid)}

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
        self._kernel_log = kmsg.Follower() if once or inventory.names or inventory.hang else None
        self._monitored = [_MonitoredGpu(index, device) for index, device in enumerate(inventory.devices)]
        for monitored in self._monitored:
            monitored.note_processes(started=False)
        #: Whether another process was on a GPU at the first look, and whether that look got no answer.
        self.busy = any(each.other_processes for each in self._monitored)
        self.is_blind = bool(self._monitored or inventory.hang) and bool(find_hang())
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow_gpus, daemon=True)
        self._thread.start()

    def finish(self) -> Machine:
        self._stop.set()
        self._thread.join()
        for each in self._monitored:
            if facts := each.gpu.facts:
                facts.processes = [processes.describe(*user) for user in sorted(each.other_processes.items())]
        gpus = [each.gpu for each in self._monitored]
        known = self._inventory
        adapters = infiniband.read() if self._once or known.names else Machine()
        return Machine(
            gpus,
            known.driver,
            known.names,
            self._lost,
            known.nothing_hidden,
            xids=self._kernel_log.finish() if self._kernel_log else None,
            hang=find_hang() if gpus else known.hang,
            errors=list(dict.fromkeys([*known.errors, *(take_errors() if gpus else ())])),
            gaps=adapters.gaps,
            ports=adapters.ports,
            lists_all_ports=adapters.lists_all_ports,
            rdma_addresses=adapters.rdma_addresses,
            has_no_gpu=known.has_no_gpu,
            host_name=os.uname().nodename,
            boot=cuda_driver.boot_id(),
            booted=time.time() - time.clock_gettime(time.CLOCK_BOOTTIME),
        )

    def _follow_gpus(self) -> None:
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
    settings = ask("SystemGetConfComputeSettings", struct("c_nvmlSystemConfComputeSettings_v1_t"))
    if settings and settings.multiGpuMode:
        return True
    return bool(state.ccFeature) if state else None


def _memory_bandwidth(handle: Any) -> float | None:
    """Two transfers a clock."""
    bits = ask("DeviceGetMemoryBusWidth", handle)
    megahertz = ask("DeviceGetMaxClockInfo", handle, _MEMORY_CLOCK)
    return round(2 * megahertz * bits / 8 / 1000) if bits and megahertz else None
