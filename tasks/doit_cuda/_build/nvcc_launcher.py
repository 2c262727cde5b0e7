"""Gives nvcc's launcher to a build or a shell, and shows where a build's time went."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .._core import fs
from .._core.log import Log
from .._nvcc.launcher_setup import SCRIPT_VARIABLE, Setup, make_script_line
from .._nvcc.reports import Report, read_reports, trim_caches
from .._store.keys import digest_of
from .compiler_trials import is_trial
from .environment import BUILDING
from .plan import Build

_TOOLKITS_FOLDERS = ("include", "lib", "lib64", "nvvm", "targets")
_MOST_PHASES_LOGGED = 10


def _make_setup(build: Build, queue: str, report: str = "") -> Setup:
    project, budget = build.project, build.plan.budget
    notes = project.writable_cache("machines") / fs.safe_name(os.uname().nodename) / "nvcc"
    cache, size = str(project.build_cache or ""), project.settings.build_cache_size
    return Setup(cache, size, str(notes), queue, budget.jobs, budget.memory, report)


@contextmanager
def launching_nvcc(build: Build, env: dict[str, str], log: Log) -> Iterator[None]:
    """Adds the variable to `env` by which the observer hands each nvcc to the launcher."""
    trace_file = build.step_file("build", "trace.json")
    trace_file.unlink(missing_ok=True)
    if not build.project.settings.nvcc_phases:
        yield
        return
    with open(os.memfd_create("launcher"), "wb", buffering=0) as script, open(os.memfd_create("report"), "rb") as lines:
        folder = f"/proc/{os.getpid()}/fd"
        setup = _make_setup(build, build.plan.budget.queue, f"{folder}/{lines.fileno()}")
        script.write(os.fsencode(make_script_line(setup)))
        env[SCRIPT_VARIABLE] = f"{folder}/{script.fileno()}"
        try:
            yield
        finally:
            del env[SCRIPT_VARIABLE]
            reports = [report for report in read_reports(lines.read()) if not is_trial(report.source)]
            _note_mishaps(reports, log)
            _note_longest_phases(reports, log)
            if reports:
                trim_caches(setup)
                with suppress(OSError):
                    fs.write(trace_file, json.dumps({"traceEvents": _list_trace_events(build, reports)}))
    if reports:
        log.say(f"{_summarize(reports)}; the times are in {build.project.shown(trace_file)}")


def _note_mishaps(reports: list[Report], log: Log) -> None:
    for report in reports:
        if report.reason:
            log.note(f"nvcc compiled {report.source} in one piece, because {report.reason}.")
        for timing in report.timings:
            if timing.outcome == "killed":
                log.say(
                    f"note: {timing.name} of {report.source} was killed, probably for memory, so it ran again alone"
                )


def _note_longest_phases(reports: list[Report], log: Log) -> None:
    timings = ((timing, report.source) for report in reports for timing in report.timings)
    phases = [(timing.seconds, timing.name, source) for timing, source in timings if timing.outcome != "reused"]
    if phases:
        log.note("\nThe longest of nvcc's phases that ran:")
    for seconds, name, source in sorted(phases, reverse=True)[:_MOST_PHASES_LOGGED]:
        log.note(f"{seconds:7.2f} s  {name} of {source}")


def _summarize(reports: list[Report]) -> str:
    in_phases = [report for report in reports if not report.reason]
    total = reused = 0
    for report in in_phases:  # a second attempt at a compile reuses what the first has run
        ran, restored = ({each.name for each in report.timings if each.outcome == how} for how in ("ran", "reused"))
        total, reused = total + len(ran | restored), reused + len(restored - ran)
    parts = [f"reused {reused} of nvcc's {total} phases"] if in_phases else []
    if whole := len(reports) - len(in_phases):
        parts.append(f"{whole} of {len(reports)} CUDA compiles ran in one piece, and the log says why")
    return "; ".join(parts)


def _list_trace_events(build: Build, reports: list[Report]) -> list[dict[str, Any]]:
    """Chrome's trace format. Each source is a process, with a thread for each phase that overlaps another."""
    origin = min((timing.start for report in reports for timing in report.timings), default=0)
    events: list[dict[str, Any]] = []
    for pid, report in enumerate(reports, start=1):
        events.append(
            {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": build.project.shown(report.source)}}
        )
        ends: dict[int, float] = {}
        for timing in sorted(report.timings, key=lambda timing: timing.start):
            row = next((row for row, end in ends.items() if end <= timing.start), len(ends) + 1)
            ends[row] = timing.start + timing.seconds
            name = f"{timing.name} ({timing.outcome})" if timing.outcome in ("reused", "killed") else timing.name
            times = {"ts": int((timing.start - origin) * 1e6), "dur": int(timing.seconds * 1e6)}
            details = {"outcome": timing.outcome, "memory_mib": timing.memory >> 20}
            events.append({"ph": "X", "name": name, "pid": pid, "tid": pid * 1000 + row, **times, "args": details})
    return events


def install_for_shell(build: Build, env: Mapping[str, str]) -> dict[str, str]:
    """Writes the launcher into cache_dir, where `doit clean` leaves it. Returns the variables that lead to it."""
    if not build.project.settings.nvcc_phases:
        return {}
    parent, toolkit = build.project.writable_cache("launchers"), build.toolkit
    queue = parent / f"{fs.safe_name(os.uname().nodename)}-{os.getuid()}.queue"
    setup = _make_setup(build, str(queue))
    # A build by doit has its own launcher, and one launcher must not wait for another below it.
    script = f'#!/bin/sh\n[ -z "${BUILDING}${{{SCRIPT_VARIABLE}+set}}" ] || exec "$@"\n{make_script_line(setup)}'
    folder = parent / digest_of([str(build.project.root), str(toolkit.nvcc)])
    launcher, nvcc = folder / "launcher", folder / "bin" / "nvcc"
    _write_script(launcher, script)
    _write_script(nvcc, f'#!/bin/sh\nexec {shlex.join([str(launcher), str(toolkit.nvcc)])} "$@"\n')
    for name in _TOOLKITS_FOLDERS:  # a Makefile may look for these beside the nvcc on PATH
        if (toolkit.root / name).exists() and not (folder / name).is_symlink():
            (folder / name).symlink_to(toolkit.root / name)
    variables = {"CMAKE_CUDA_COMPILER_LAUNCHER": str(launcher), "PYTORCH_NVCC": shlex.quote(str(nvcc))}
    users_own = {name: env[name] for name in variables if name in env and str(parent) not in env[name]}
    return variables | users_own | {"PATH": f"{nvcc.parent}:{env['PATH']}"}


def _write_script(path: Path, text: str) -> None:
    fs.write(path, os.fsencode(text), mode=0o755)
