"""The record of one run on one node. Its JSON form is a released format: keys may be added, never changed."""

import datetime
import time
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from . import catalogue
from .finding import RANK, Finding, Rule, Verdict, worst
from .gpu import Gpu
from .measurement import Measurement
from .pair import Pair
from .port import Port

FORMAT = 1
#: Counts the changes within FORMAT that older records must be translated for. See _readers/older_records.py.
REVISION = 1
#: A node and a check.
Key = tuple[str, str]


class Record(msgspec.Struct, kw_only=True):
    """One run on one node, judged."""

    #: Always 1.
    format: int = FORMAT
    #: `pass`, `warn`, `unknown` or `fail`.
    verdict: Verdict
    #: The figures. A cell of a matrix that has no value is left out.
    measurements: list[Measurement] = []
    #: What bears on the verdict, gravest first.
    findings: list[Finding] = []
    #: The node's name. Empty for a saved log that names no host; `source` then tells the node.
    host: str = ""
    #: When the run started, in UTC and ISO 8601. Empty for a saved log, which holds no time.
    time: str = ""
    #: The GPUs that the run saw.
    gpus: list[Gpu] = []
    #: The version of NVIDIA's driver.
    driver: str = ""
    #: The check that ran, such as `nvbandwidth`.
    benchmark: str = ""
    #: The version of that check's program.
    version: str = ""
    #: The settings that bear on the run.
    settings: dict[str, Any] = {}
    #: The file that holds the raw output.
    source: str = ""
    #: What the verdict covers, such as `host links`, `peer links`, `memory contents`, `compute`, `counters` or
    #: `kernel log`. Empty in a record of the first release.
    checks: list[str] = []
    #: How many of the node's GPUs a variable or a scheduler kept from the run.
    hidden_gpus: int | UnsetType = UNSET
    #: The same in all runs of one command with `num_runs`, which count together.
    batch: str | UnsetType = UNSET
    #: In a judged folder, the `source` of the later run that counts for the node instead. It is never stored.
    replaced_by: str | UnsetType = UNSET
    #: 1. A record without this key is from an earlier release, and gains the newer keys of its findings when it is
    #: read. Its file is not changed.
    revision: int = 0
    #: For a live run, how many GPUs the driver counted.
    gpus_counted: int | UnsetType = UNSET
    #: For a live run, the id of the node's boot.
    boot: str | UnsetType = UNSET
    #: The time of that boot.
    booted: str | UnsetType = UNSET
    #: The ports of the node's InfiniBand and RoCE adapters.
    ports: list[Port] | UnsetType = UNSET
    #: The tests of the network in which the node took part.
    pairs: list[Pair] | UnsetType = UNSET
    #: `true` in a failed run that was to be measured again. Such a run opens no fault by itself.
    is_first_try: bool | UnsetType = UNSET

    @property
    def names_host(self) -> bool:
        return bool(self.time) or self.host not in ("", "localhost", "localhost.localdomain")

    @property
    def node(self) -> str:
        """The host, or failing that the name of the log."""
        return self.host if self.names_host else stem_of(self.source)

    @property
    def check(self) -> str:
        """What was run. A node's later run of the same check replaces an earlier one."""
        is_on_cpu = self.benchmark in (catalogue.PROBE, catalogue.NETWORK) and self.settings.get("device") == "cpu"
        return f"{self.benchmark} on the CPU" if is_on_cpu else self.benchmark

    @property
    def key(self) -> Key:
        return self.node, self.check

    @property
    def gpus_present(self) -> int:
        return len(self.gpus) + (self.hidden_gpus or 0)

    @property
    def has_metrics(self) -> bool:
        """Whether its figures are those of a user's benchmark."""
        return bool(self.measurements) and self.measurements[0].is_metric

    @property
    def is_of_nccl_tests(self) -> bool:
        """Such a run takes the GPUs that it was told to, and not a whole node. A user's benchmark may have its name."""
        return self.benchmark == catalogue.NCCL_TESTS and not (self.has_metrics or "command" in self.settings)

    @property
    def burn(self) -> float:
        seconds = self.settings.get("burn")
        return seconds if isinstance(seconds, int | float) else 0

    @property
    def own_findings(self) -> list[Finding]:
        """Those of this run, without the node's open faults."""
        return [finding for finding in self.findings if finding.rule is not Rule.FAULT]

    @property
    def own_verdict(self) -> Verdict:
        own = self.own_findings
        return self.verdict if len(own) == len(self.findings) else worst(finding.severity for finding in own)

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_problem]

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fail"]

    def has(self, kind: str) -> bool:
        return any(finding.kind == kind for finding in self.own_findings)

    def by_test(self) -> dict[str, list[Measurement]]:
        tests: dict[str, list[Measurement]] = {}
        for test, cells in groupby(self.measurements, attrgetter("test")):
            tests.setdefault(test, []).extend(cells)
        return tests

    def with_findings(self, findings: Iterable[Finding]) -> "Record":
        """A copy that has these findings in place of its own, and the verdict that follows from them."""
        ordered = sorted(findings, key=lambda finding: -RANK[finding.severity])
        levels: list[str] = [finding.severity for finding in ordered]
        # A record from which someone has removed the findings keeps its verdict.
        if RANK[self.verdict] > RANK[worst(finding.severity for finding in self.findings)]:
            levels.append(self.verdict)
        return msgspec.structs.replace(self, findings=ordered, verdict=worst(levels))

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


def stem_of(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".gz").rsplit(".", 1)[0]


def timestamp(seconds: float | None = None) -> str:
    """A time as a record holds it; by default, the present."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def is_timestamp(text: str) -> bool:
    try:
        return f"{datetime.datetime.fromisoformat(text[:19]).isoformat()}Z" == text and text >= "1970"
    except ValueError:
        return False
