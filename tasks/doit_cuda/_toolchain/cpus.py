"""How many compilers fit this machine."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_MEMORY_PER_JOB = 1 << 30


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _cgroups(system: Path) -> Iterator[Path]:
    """Our control groups and their parents, v1 and v2: any of them may set the limit."""
    top = system / "sys/fs/cgroup"
    for line in _words(system / "proc/self/cgroup"):
        _, _, rest = line.partition(":")
        controllers, _, name = rest.partition(":")
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            yield top / controllers / level


def default_jobs(system: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0))]
    memory = _words(system / "proc/meminfo")
    if "MemAvailable:" in memory:
        limits.append(int(memory[memory.index("MemAvailable:") + 1]) * 1024 // _MEMORY_PER_JOB)
    for group in _cgroups(system):
        cpu = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(cpu) == 2 and cpu[0].isdigit():
            limits.append(math.ceil(int(cpu[0]) / int(cpu[1])))
        for word in _words(group / "memory.max") + _words(group / "memory.limit_in_bytes"):
            if word.isdigit():
                limits.append(int(word) // _MEMORY_PER_JOB)
    if os.environ.get("MAX_JOBS", "").isdecimal():
        limits.append(int(os.environ["MAX_JOBS"]))
    return max(1, min(limits))
