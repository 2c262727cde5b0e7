"""The transport for this machine."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from .. import _lazy
from .._build.plan import Plan
from .._core import cuda_driver, process
from .._core.locks import Lock
from .._devices import nvml
from .._project.benchmark import Benchmark
from .._project.project import Project
from . import passes, program
from .attempt import NOTHING, OUTPUT_LIMIT, Run, hidden_by

if TYPE_CHECKING:
    from .._model.record import Record

_PATIENCE = 3600  # seconds to wait for someone else's measurement


def take_turn(project: Project) -> Lock:
    path = project.root / project.settings.lock_file
    return Lock(path, "another measurement on this machine", machine_wide=True, patience=_PATIENCE)


class Local:
    name = passes.HERE

    def __init__(self, plan: Plan, benchmark: Benchmark) -> None:
        self._project, self._benchmark = plan.project, benchmark
        self._build = plan.build(benchmark.recipe) if benchmark.recipe else None
        self._env = cuda_driver.run_environment() | program.variables(benchmark, self._build)
        if not benchmark.only_asks:
            first, *self._arguments = program.words(benchmark, self._build)
            self._program = program.locate(plan.project, benchmark, first, self._env)
        self._inventory = nvml.inventory(self._env) if benchmark.uses_gpus else nvml.Inventory()
        self.nodes: Sequence[str] = [os.uname().nodename]

    def conditions(self) -> object:
        if self._benchmark.quick:
            return None
        files = self._project.cache.digests([self._program, *program.named_files(self._project, self._benchmark)])
        made = [each.made.digest for each in (self._build, *self._build.needs)] if self._build else None
        gpus = self._inventory.identity if self._inventory.driver else cuda_driver.ask()
        visible = [self._env.get(name) for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")]
        faults = [_lazy.nvml_health.faults(device.handle) for device in self._inventory.devices]
        return [files, made, cuda_driver.boot_id(), gpus, visible, faults]

    def visit(self, nodes: Sequence[str], options: Sequence[str], done: Callable[[str, Run], None]) -> None:
        benchmark, started = self._benchmark, time.time()
        timeout = benchmark.seconds(self._project.settings.timeout, len(self._inventory.devices) or 8)
        monitor = _lazy.monitor.Monitor(self._inventory, once=benchmark.only_asks, burn=benchmark.burns)
        refused = benchmark.needs_idle_gpus and monitor.busy
        # The judge is imported while the program makes its CUDA context.
        if not benchmark.only_asks:
            threading.Thread(target=lambda: (_lazy.ledger, _lazy.matrices, _lazy.publish)).start()
        try:
            result = NOTHING if refused or benchmark.only_asks else self._start(options, timeout)
        finally:
            machine = monitor.finish()
        obstacles = _lazy.record.in_use(machine.gpus) if refused else ()
        hidden = 0 if benchmark.only_asks else hidden_by(self._env.get("CUDA_VISIBLE_DEVICES"), machine)
        self._latest = Run(result, started, timeout, machine, obstacles=obstacles, hidden_gpus=hidden)
        done(nodes[0], self._latest)

    def _start(self, options: Sequence[str], timeout: float) -> process.Result:
        return process.capture(
            [self._program, *options, *self._arguments],
            cwd=self._project.root,
            env=self._env,
            timeout=timeout,
            limit=OUTPUT_LIMIT,
            label=self._benchmark.title,
        )

    def stored(self, record: Record) -> None:
        _lazy.ledger.show_as_latest(self._project, self._benchmark, record, self._latest)
