"""Hardware that is lost, as the driver or the benchmark reports it. No figure is needed, and no noise explains it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._measure.gpus import Machine
from .._measure.record import CORRUPT_DATA, LOST_GPU, UNCORRECTABLE, Finding
from .case import Case

_XID = "look for Xid errors in the kernel log"
# What an error says, its kind, what it means, and what to do
_ERRORS = [
    (
        r"h_errorFlag == 0|Invalid value when checking the pattern|data came back wrong",
        CORRUPT_DATA,
        "A copy's data came back wrong",
        f"run `dcgmi diag -r 3`, and {_XID}",
    ),
    (
        r"ECC_?UNCORRECTABLE|uncorrectable ECC",
        UNCORRECTABLE,
        "A GPU's memory had an uncorrectable ECC error",
        "`nvidia-smi -q -d ECC,ROW_REMAPPER` shows which; reset it, and return it if the error comes back",
    ),
    (
        r"NVLINK_?UNCORRECTABLE|uncorrectable NVLink",
        UNCORRECTABLE,
        "An NVLink had an uncorrectable error",
        f"check `nvidia-smi nvlink -e`, and {_XID}",
    ),
    (r"GPU.is.lost", LOST_GPU, "A GPU has fallen off the bus", f"{_XID}, and restart the machine"),
]
_ANY_ERROR = re.compile("|".join(pattern for pattern, *_ in _ERRORS), re.I)


def is_hardware_error(error: str) -> bool:
    return bool(_ANY_ERROR.search(error))


def findings(case: Case) -> Iterator[Finding]:
    yield from _reported(case)
    yield from lost_gpus(case.machine)
    for group in case.peer_groups or case.groups:
        if not any(map(case.is_slice, group)):
            yield from _lost_nvlinks(case, group)
            yield from _incomplete_board(case, group)


def _reported(case: Case) -> Iterator[Finding]:
    output = case.output
    for pattern, kind, meaning, next_step in _ERRORS if output.errors else ():
        if errors := [error for error in output.errors if re.search(pattern, error, re.I)]:
            gpus = {int(index) for error in errors for index in re.findall(r"GPU (\d{1,3})\b", error)}
            during = f" in {output.stopped_in}" if output.stopped_in else ""
            yield Finding("fail", sorted(gpus), f"{meaning}{during} ({errors[0]}): {next_step}.", kind)


def lost_gpus(machine: Machine) -> Iterator[Finding]:
    for gpu in machine.lost:
        text = f"The driver counts {gpu} but has lost it: look for Xid 79 in the kernel log, and restart the machine."
        yield Finding("fail", [], text, LOST_GPU)


def _lost_nvlinks(case: Case, group: list[int]) -> Iterator[Finding]:
    """NVML's count finds a lost link that costs too little to show in a measurement."""
    model = case.models[group[0]]
    counts = {index: links for index in group if (links := case.facts[index].nvlinks) is not None}
    if not counts or not (model.fabric == "switch" or (model.soldered and len(group) == 8)):
        return
    # A virtual machine may be given one GPU with its links off, or part of a board of four with the links among those.
    present, most = max(case.machine.total, len(group)), max(counts.values())
    may_be_part = present == 1 or (model.board_of_four and present < 4)
    expected = most if may_be_part and most == model.nvlinks * (present - 1) // 3 else model.nvlinks
    for links in sorted({links for links in counts.values() if links < expected}):
        gpus = [index for index in counts if counts[index] == links]
        text = f"{case.named(gpus)}: {links} of {expected} NVLinks are up"
        next_step = "check the fabric manager's log, reset the GPUs, then have the board serviced"
        yield Finding("fail", gpus, f"{text}; {next_step}.", "slow peer links")


def _incomplete_board(case: Case, group: list[int]) -> Iterator[Finding]:
    """Boards hold four or eight. A log cannot tell a GPU that is gone from one that was hidden."""
    model, present = case.models[group[0]], max(case.machine.total, len(group))
    if model.fabric == "switch" and not model.c2c and 4 < present < 8 and not case.gpus[0].host:
        text = f"The run saw {len(group)} {model.name} GPUs, and their board holds 8: unless the others were hidden"
        yield Finding("warn", [], f"{text}, check `nvidia-smi -L`, and the kernel log for Xid 79.", "missing GPU")
