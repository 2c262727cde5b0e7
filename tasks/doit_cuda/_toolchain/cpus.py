"""How many compilers fit this machine."""

import math
import os
import sys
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


def _get_figure(words: list[str], name: str) -> int:
    return int(words[words.index(name) + 1]) if name in words else 0


def find_free_memory(system: Path = Path("/")) -> int:
    """Returns the bytes that our processes may still take. Cached files do not count, as the kernel drops those."""
    limits = [_get_figure(_words(system / "proc/meminfo"), "MemAvailable:") * 1024 or sys.maxsize]
    for group in _cgroups(system):
        usage = _words(group / "memory.stat")
        used = _get_figure(usage, "anon") or _get_figure(usage, "total_rss")
        for word in _words(group / "memory.max") + _words(group / "memory.limit_in_bytes"):
            if word.isdigit():
                limits.append(int(word) - used)
    return min(limits)


def default_jobs(system: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0)), round(find_free_memory(system) / _MEMORY_PER_JOB)]
    for group in _cgroups(system):
        cpu = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(cpu) == 2 and cpu[0].isdigit():
            limits.append(math.ceil(int(cpu[0]) / int(cpu[1])))
    if os.environ.get("MAX_JOBS", "").isdecimal():
        limits.append(int(os.environ["MAX_JOBS"]))
    return max(1, min(limits))
