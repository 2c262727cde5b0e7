"""The evidence in Outputs/."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import _console, _files
from .._benchmarks.benchmark import Benchmark
from .._measure.record import Record, clean_text
from .._process import shown
from .._project import Project

#: NAME.again.json is the repeat of NAME.json, and has the last word.
AGAIN = ".again"


def timestamp(seconds: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def recorded_settings(project: Project, benchmark: Benchmark) -> dict[str, Any]:
    values = {name: getattr(project.settings, name) for name in benchmark.settings}
    if benchmark.metrics:  # for our own, the settings say it all
        values["command"] = shown(benchmark.command)
    return {
        name: clean_text(_console.redact(value)) if isinstance(value, str) else value
        for name, value in values.items()
        if value not in (None, ())
    }


def new_stem(host: str) -> str:
    """Sorts by time, and is unique even among nodes that share the folder and a name."""
    seconds, fraction = divmod(time.time_ns() // 1000, 1_000_000)
    moment = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    return f"{moment}_{fraction:06d}Z-{_files.safe_name(host).replace('.', '_')}-{os.urandom(3).hex()}"


def save(project: Project, stem: str, record: Record, evidence: Mapping[str, bytes]) -> Path:
    """`evidence` is by file ending. The record comes last, so that it never names a missing file."""
    runs = project.outputs / "runs"
    for ending, content in evidence.items():
        if content or ending == ".txt":
            _files.write(runs / f"{stem}{ending}", content)
    record.source = f"Outputs/runs/{stem}{'.txt' if '.txt' in evidence else '.json'}"
    _files.write(runs / f"{stem}.json", record.to_json() + "\n")
    return runs / f"{stem}.json"


def log(project: Project, message: str) -> None:
    project.outputs.mkdir(exist_ok=True)
    with open(project.outputs / "log.txt", "ab") as file:
        with suppress(OSError):  # appending alone is not atomic over NFS
            fcntl.flock(file, fcntl.LOCK_EX)
        entry = f"[{time.strftime('%Y-%m-%d %H:%M:%S')}]\n{_console.redact(message).rstrip()}\n"
        file.write(entry.encode(errors="backslashreplace"))
