"""The record of one run on one node. Its JSON form is a released format: keys may be added, never changed."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from .._core.errors import UNHEALTHY, UNKNOWN
from . import catalogue
from .catalogue import Link, Test

FORMAT = 1
Verdict = Literal["pass", "warn", "unknown", "fail"]
Severity = Literal["note", "warn", "unknown", "fail"]
Better = Literal["higher", "lower", "neither"]
#: Kinds of finding that noise cannot explain, so that one run is enough.
CERTAIN = (
    CORRUPT_DATA := "corrupt data",
    WRONG_RESULT := "wrong result",
    ERRORS_COUNTED := "errors counted",
    UNCORRECTABLE := "uncorrectable error",
    REMAP_FAILED := "failed row remapping",
    WORN := "worn memory",
    RESET := "recovery needed",
    FABRIC := "NVLink fabric",
    XID := "Xid",
    LOST_GPU := "lost GPU",
)
RANK = {"note": 0, "pass": 0, "warn": 1, "unknown": 2, "fail": 3}


class Health(msgspec.Struct, omit_defaults=True):
    """A GPU's counters and states, at the end of a run. None stands for an answer that the driver did not give."""

    ecc: bool | None = None
    #: ECC errors since the driver was loaded or the GPU was reset.
    corrected: int | None = None
    uncorrected: int | None = None
    lifetime_uncorrected: int | None = None
    sram_worn: bool | None = None
    unrepairable: bool | None = None
    #: Of a memory channel or a TPC.
    repair_pending: bool | None = None
    #: For corrected errors, and for uncorrectable ones.
    rows_remapped: int | None = None
    rows_remapped_uncorrectable: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    pages_retired: int | None = None
    retirement_pending: bool | None = None
    #: What the driver asks for, such as "none" or "drain and reset".
    recovery: str | None = None
    #: "thermal", "power brake" or "hardware", if seen at any time in the run.
    slowdowns: list[str] = []
    #: In degrees Celsius. The margin is what is left below the highest operating temperature.
    temperature: int | None = None
    memory_temperature: int | None = None
    temperature_margin: int | None = None
    memory_temperature_limit: int | None = None
    #: In watts.
    power_limit: int | None = None
    default_power_limit: int | None = None
    pcie_replays: int | None = None
    #: On Blackwell, the effective errors.
    nvlink_crc_errors: int | None = None
    nvlink_replays: int | None = None
    nvlink_recoveries: int | None = None
    #: From Blackwell on: packets that were malformed, dropped or received wrong, and errors of symbols or integrity.
    nvlink_packet_errors: int | None = None
    #: "completed", or what is amiss.
    fabric: str | None = None
    #: The errors that the driver gave in place of a counter, such as "GPU requires reset".
    errors: list[str] = []
    #: By how much each counter rose in the `seconds` of the run.
    risen: dict[str, int] = {}
    seconds: float = 0
    #: Samples from a burn: seconds, MHz, watts and degrees.
    load: list[list[int]] = []


class Facts(msgspec.Struct, omit_defaults=True):
    """What the driver said of a GPU. None stands for an answer that it did not give."""

    #: Under load, as an idle link drops to Gen1.
    pcie_generation: int | None = None
    #: The best that this GPU and this host have in common.
    pcie_max_generation: int | None = None
    pcie_width: int | None = None
    pcie_max_width: int | None = None
    nvlinks: int | None = None
    #: Other processes on the GPU, such as "python (pid 4242)".
    processes: list[str] = []
    mig: bool | None = None
    confidential: bool | None = None
    #: The GPU is in a virtual machine.
    virtual: bool | None = None
    #: In GB/s, from the width of its bus and its highest clock.
    memory_bandwidth: float | None = None
    health: Health | None = None


class Gpu(msgspec.Struct, omit_defaults=True):
    """A GPU, numbered as the benchmark numbers it."""

    index: int
    name: str
    pci: str = ""
    #: Set in a run over several nodes.
    host: str = ""
    facts: Facts | None = None
    uuid: str = ""
    serial: str = ""
    #: Its place on the board, as printed there.
    module: int | None = None
    vbios: str = ""

    @property
    def users(self) -> str:
        """The other processes on it."""
        return ", ".join(self.facts.processes[:5]) if self.facts else ""

    def __str__(self) -> str:
        place = " ".join(filter(None, [self.host, self.pci]))
        return f"GPU {self.index} ({place})" if place else f"GPU {self.index}"


class Measurement(msgspec.Struct, omit_defaults=True, gc=False):
    """One cell of a matrix, or one match of a metric's pattern."""

    test: str
    row: int
    column: int
    value: float
    unit: str
    #: What the link could carry, if that is known.
    ceiling: float | None = None
    #: Only a metric of the user's has these. Our own tests have their meaning from the catalogue.
    better: Better | None = None
    least: float | None = None
    most: float | None = None

    @property
    def is_metric(self) -> bool:
        return self.better is not None

    @property
    def meaning(self) -> Test:
        return Test(Link.UNKNOWN, "") if self.is_metric else catalogue.lookup(self.test)

    @property
    def direction(self) -> Better:
        return self.better or ("lower" if self.unit == "ns" else "higher")

    @property
    def excess(self) -> float:
        """How far the value is beyond its limits; 0 within them."""
        below = 0 if self.least is None else self.least - self.value
        above = 0 if self.most is None else self.value - self.most
        return max(below, above, 0)

    @property
    def limits(self) -> str:
        bounds = (("at least", self.least), ("at most", self.most))
        return " and ".join(f"{words} {limit:.10g}" for words, limit in bounds if limit is not None)


class Finding(msgspec.Struct):
    """Something that bears on the verdict. A note costs nothing."""

    severity: Severity
    gpus: list[int]
    message: str
    #: A few words that are the same on every node with this problem.
    kind: str = ""
    #: The test whose figures it rests on.
    test: str | UnsetType = UNSET
    #: Its severity before a waiver or strict= changed it.
    was: Severity | UnsetType = UNSET

    @property
    def own_severity(self) -> Severity:
        return self.severity if self.was is UNSET else self.was


class Record(msgspec.Struct, kw_only=True):
    """One run on one node, judged."""

    format: int = FORMAT
    verdict: Verdict
    measurements: list[Measurement] = []
    findings: list[Finding] = []
    host: str = ""
    #: UTC, in ISO 8601; empty for a saved log, which holds no time.
    time: str = ""
    gpus: list[Gpu] = []
    driver: str = ""
    benchmark: str = ""
    version: str = ""
    settings: dict[str, Any] = {}
    #: The file that holds the raw output.
    source: str = ""
    #: The kinds of check that the verdict covers, such as "host links" or "counters".
    checks: list[str] = []
    #: How many of the node's GPUs a variable or a scheduler kept from the run.
    hidden_gpus: int | UnsetType = UNSET
    #: Shared by the runs of one command with num_runs=, which stand or are replaced together.
    batch: str | UnsetType = UNSET
    #: In a judged folder, the source of the later run that speaks for the node instead. It is never stored.
    replaced_by: str | UnsetType = UNSET

    @property
    def node(self) -> str:
        """The host, or failing that the name of the log."""
        named = self.host not in ("", "localhost", "localhost.localdomain") or self.time
        return self.host if named else self.source.rpartition("/")[2].rsplit(".", 1)[0]

    @property
    def check(self) -> str:
        """What was run. A node's later run of the same check replaces an earlier one."""
        is_on_cpu = self.benchmark == catalogue.PROBE and self.settings.get("device") == "cpu"
        return f"{self.benchmark} on the CPU" if is_on_cpu else self.benchmark

    @property
    def gpus_present(self) -> int:
        return len(self.gpus) + (self.hidden_gpus or 0)

    @property
    def has_metrics(self) -> bool:
        """Its figures are those of a user's benchmark."""
        return bool(self.measurements) and self.measurements[0].is_metric

    def has(self, kind: str) -> bool:
        return any(finding.kind == kind for finding in self.findings)

    def by_test(self) -> dict[str, list[Measurement]]:
        tests: dict[str, list[Measurement]] = {}
        for test, cells in groupby(self.measurements, attrgetter("test")):
            tests.setdefault(test, []).extend(cells)
        return tests

    def add(self, *findings: Finding) -> None:
        self.findings = sorted([*self.findings, *findings], key=lambda each: -RANK[each.severity])
        self.verdict = worst([self.verdict, *(finding.severity for finding in findings)])

    def weigh_again(self) -> None:
        """After a finding's severity has changed."""
        self.verdict = worst(finding.severity for finding in self.findings)
        self.add()

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


def timestamp(seconds: float | None = None) -> str:
    """As a record holds its time."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def weakest(cells: Sequence[Measurement]) -> float:
    """The worst figure of one test."""
    return float((max if cells[0].direction == "lower" else min)(map(attrgetter("value"), cells)))


def worst(levels: Iterable[str]) -> Verdict:
    verdicts: tuple[Verdict, ...] = ("pass", "warn", "unknown", "fail")
    return verdicts[max((RANK[level] for level in levels), default=0)]


def exit_code(verdict: str) -> int:
    return {"fail": UNHEALTHY, "unknown": UNKNOWN}.get(verdict, 0)


def unmeasured(message: str, kind: str, **details: Any) -> Record:
    return Record(verdict="unknown", findings=[Finding("unknown", [], clean_text(message), kind)], **details)


def in_use(gpus: Iterable[Gpu]) -> list[Finding]:
    return [
        Finding(
            "unknown", [gpu.index], f"{gpu} was in use by {gpu.users}; measure again when it is idle.", "GPU in use"
        )
        for gpu in gpus
        if gpu.users
    ]


def clean_text(text: str) -> str:
    """File names can hold bytes that are not UTF-8, which JSON cannot."""
    return text.encode(errors="backslashreplace").decode()
