"""Measures this machine: one measurement at a time, repeated before it may fail, with the evidence kept."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from .. import _console, _files, _signals
from .._errors import Error, UsageError
from .._machine import driver
from .._measure.nvml import Monitor
from .._measure.record import Finding, Record, clean_text, unmeasured
from .._measure.runner import Runner, requested
from .._project import Project
from .._show import terminal
from . import fresh, outcome, store


class Benchmark:
    """nvbandwidth or the probe."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.project = runner.project
        self.settings = runner.project.settings
        self.probe = runner.probe
        self.on_gpus = not self.probe or self.settings.device == "cuda"
        self._no_affinity = False
        self._last_path = Path()

    def _conditions(self) -> str:
        """Everything that a saved pass rests on."""
        monitor = Monitor()
        monitor.finish()
        machine = [os.uname().nodename, driver.boot_id(), monitor.identity or repr(driver.ask())]
        visible = [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")]
        settings = store.recorded_settings(self.project)
        for name in ("source", "rev", "cuda", "arch"):  # these show in the program
            settings.pop(name, None)
        return _files.digest(repr([_files.sha256(self.runner.program), settings, machine, visible]).encode())

    def runs(self, *, force: bool = False) -> Iterator[Record]:
        """The record of each of the num_runs runs, or a saved pass that is still fresh."""
        conditions = "" if self.probe else self._conditions()
        if conditions and not force and (saved := fresh.recall(self.project, fresh.here(), conditions)):
            _console.say(f"The last run passed {saved[1]:.0f} s ago and is still fresh; max_age=0 measures again.")
            yield saved[0]
            return
        if not self.probe:
            fresh.forget(self.project, fresh.here())
        passed = True
        for number in range(self.settings.num_runs):
            if number:
                _signals.pause(self.settings.interval)
            record = self._confirmed()
            passed &= record.verdict == "pass"
            if self.on_gpus and not passed:
                fresh.forget(self.project, fresh.here())
            yield record
        if conditions and passed:
            fresh.remember(self.project, fresh.here(), conditions, self._last_path)

    def _confirmed(self) -> Record:
        stem = store.new_stem(os.uname().nodename)
        record = self._once(stem, None)
        if outcome.worth_repeating(record):
            _console.say("A link looks unhealthy; measuring again to rule out noise.")
            record = self._once(stem + store.AGAIN, record)
        return record

    def _once(self, stem: str, first: Record | None) -> Record:
        started = store.now()
        evidence: dict[str, bytes] = {}
        monitor = Monitor(idle=not self.probe) if self.on_gpus else None
        try:
            result = self.runner.run(*(["-d"] if self._no_affinity else []))
            if not (self.probe or self._no_affinity) and outcome.affinity_failed(result):
                _console.say("nvbandwidth cannot set CPU affinity here; running it again without (-d).")
                evidence[".affinity"] = result.stdout + result.stderr
                self._no_affinity = True
                result = self.runner.run("-d")
        finally:
            facts = monitor.finish() if monitor else {}
        if self.probe and result.code == 3:
            raise UsageError(f"tests=: {result.complaint.removeprefix('ERROR: ')}.")
        tests = requested(self.settings, probe=self.probe)
        record = outcome.to_record(result, self.runner.name, tests, facts, self.settings, self.runner.timeout)
        record.host, record.time = clean_text(os.uname().nodename), started
        record.driver = record.driver or (monitor.identity[0] if monitor and monitor.identity else "")
        record.settings = store.recorded_settings(self.project)
        if self._no_affinity:
            record.add(
                Finding(
                    "note",
                    [],
                    "CPU affinity could not be set, so host buffers may be on a far NUMA node.",
                    "no affinity",
                )
            )
        if first:
            outcome.settle(first, record)
        self._keep(stem, record, evidence | {".txt": result.stdout, ".stderr": result.stderr})
        return record

    def _keep(self, stem: str, record: Record, evidence: dict[str, bytes]) -> None:
        self._last_path = store.save(self.project, stem, record, evidence)
        machine = self.settings.machine or (record.gpus[0].name if record.gpus else "") or "unknown"
        if not self.probe:
            _files.write(self.project.outputs / f"NVBandwidth_{_files.safe_name(machine)}.txt", evidence[".txt"])
        store.log(self.project, f"{self.runner.name} on {record.host}\n{terminal.describe(record)}")


def refused(project: Project, benchmark: str, error: Error) -> Record:
    """The record of a run that could not start, so that no monitor goes on showing the last pass."""
    details = {
        "host": clean_text(os.uname().nodename),
        "time": store.now(),
        "settings": store.recorded_settings(project),
    }
    record = unmeasured(_console.redact(str(error.args[0])), "could not run", benchmark=benchmark, **details)
    fresh.forget(project, fresh.here())
    store.save(project, store.new_stem(record.host), record, {})
    store.log(project, f"{benchmark} could not run: {error}")
    return record
