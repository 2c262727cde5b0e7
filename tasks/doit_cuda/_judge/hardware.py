"""Hardware that is lost, as the driver or the benchmark reports it. No figure is needed, and no noise explains it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .._model import kinds
from .._model.catalogue import PROBE
from .._model.finding import Finding, Subject
from .._model.kinds import CORRUPT_DATA, LOST_GPU, UNCORRECTABLE, WRONG_RESULT
from .._model.machine import Machine
from .._model.output import Output
from . import driver_state, nvlinks
from .counter_rules import INFOROM
from .server import Group, Server

_XID = "look for Xid errors in the kernel log"


class _Error(NamedTuple):
    """An error of the hardware, as a benchmark reports it."""

    pattern: str
    kind: str
    meaning: str
    next_step: str


# The first row that matches counts.
_ERRORS = [
    _Error(
        r"SM [\d,-]+ gave a wrong result",
        WRONG_RESULT,
        "An SM computes wrongly",
        f"take the GPU out of service; {_XID}",
    ),
    _Error(
        r"memory_check: data came back wrong",
        CORRUPT_DATA,
        "A GPU's memory does not keep what is written to it",
        f"take the GPU out of service; {_XID}",
    ),
    _Error(
        r"h_errorFlag == 0|Invalid value when checking the pattern|data came back wrong",
        CORRUPT_DATA,
        "A copy's data came back wrong",
        f"run `dcgmi diag -r 3`, and {_XID}",
    ),
    _Error(
        r"ECC_?UNCORRECTABLE|uncorrectable ECC",
        UNCORRECTABLE,
        "A GPU's memory had an uncorrectable ECC error",
        "`nvidia-smi -q -d ECC,ROW_REMAPPER` shows which GPU; reset that GPU, "
        "and return it to the vendor if the error comes back",
    ),
    _Error(
        r"NVLINK_?UNCORRECTABLE|uncorrectable NVLink",
        UNCORRECTABLE,
        "An NVLink had an uncorrectable error",
        f"check `nvidia-smi nvlink -e`, and {_XID}",
    ),
    _Error(r"GPU.is.lost", LOST_GPU, "A GPU has fallen off the bus", f"{_XID}, and restart the machine"),
    _Error(r"GPU requires reset", LOST_GPU, "The driver asks for a reset", f"{_XID}, and reset the GPU"),
]


def known_error(error: str) -> _Error | None:
    return next((row for row in _ERRORS if re.search(row.pattern, error, re.I)), None)


def findings(server: Server) -> Iterator[Finding]:
    yield from _reported(server.output)
    yield from lost_gpus(server.machine)
    yield from _fewer_than_before(server.machine)
    yield from driver_state.findings(server.machine, server.gpus or server.machine.gpus)
    for address in server.machine.bad_inforoms:
        text = f"The GPU at {address} has a corrupted infoROM, where it keeps its record of bad memory: ask the vendor."
        yield Finding("warn", [gpu.index for gpu in server.gpus if gpu.pci == address], text, INFOROM)
    for group in server.boards:
        if not group.model.vgpu:
            yield from nvlinks.findings(server, group)
            yield from _missing_gpus(server, group)


def _reported(output: Output) -> Iterator[Finding]:
    rows = {error: known_error(error) for error in output.errors}
    for row in _ERRORS:
        errors = [error for error in output.errors if rows[error] is row]
        if not errors:
            continue
        gpus = {int(index) for error in errors for index in re.findall(r"GPU (\d{1,3})\b", error)}
        during = f" in {output.stopped_in}" if output.stopped_in else ""
        said = "; ".join(errors) if output.benchmark == PROBE else errors[0]  # the probe has a line for each GPU
        text = f"{row.meaning}{during} ({said}): {row.next_step}."
        yield Finding("fail", sorted(gpus), text, row.kind, seen_in=output.tests_named_in(said))


def lost_gpus(machine: Machine) -> Iterator[Finding]:
    for gpu in machine.lost:
        text = f"The driver counts {gpu} but cannot use it: look for Xid 79 in the kernel log, and restart the machine."
        yield Finding("fail", [], text, LOST_GPU, subject=Subject.GPU)


def _fewer_than_before(machine: Machine) -> Iterator[Finding]:
    """After a restart, the driver no longer counts a GPU that has fallen off the bus for good."""
    if 0 < len(machine.names) < machine.gpus_before:
        text = (
            f"The driver counts {len(machine.names)} GPUs, and counted {machine.gpus_before} at an earlier check: "
            "check `nvidia-smi -L` and `lspci`. If the node is meant to be smaller, "
            f"check it once with gpus={len(machine.names)}."
        )
        yield Finding("warn", [], text, kinds.MISSING_GPU)


def _missing_gpus(server: Server, group: Group) -> Iterator[Finding]:
    model, seen = group.model, len(group.gpus)
    present = max(group.present, seen)
    next_step = "check `nvidia-smi -L`, and the kernel log for Xid errors"
    if server.machine.nothing_hidden and present > seen and not (server.machine.lost or server.machine.has_mig):
        text = f"The driver has {present} GPUs of this model and CUDA_VISIBLE_DEVICES hides none, but CUDA sees {seen}"
        yield Finding("warn", [], f"{text}: {next_step}.", kinds.MISSING_GPU)
    elif model.fabric == "switch" and not model.c2c and 4 < present < 8 and not server.gpus[0].host:
        # Boards hold four or eight. A log cannot tell a GPU that is gone from one that was hidden.
        text = f"The run saw {present if server.machine.has_mig else seen} {model.name} GPUs, and their board holds 8"
        yield Finding("warn", [], f"{text}: unless the others were hidden, {next_step}.", kinds.MISSING_GPU)


def narrowed_links(server: Server) -> Iterator[Finding]:
    """For a check with no measurement that could show what such a link costs."""
    for gpu, facts in zip(server.gpus, server.facts, strict=True):
        if server.has_narrowed_link(gpu.index):
            text = f"{gpu} has a link of x{facts.pcie_width} of x{facts.pcie_max_width} to the host"
            yield Finding(
                "warn",
                [gpu.index],
                f"{text}: run `doit probe` to measure its bandwidth.",
                "narrowed host link",
                subject=Subject.LINK,
            )
