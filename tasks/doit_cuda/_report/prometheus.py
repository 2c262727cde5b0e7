"""Records as a text file for node_exporter's textfile collector."""

import calendar
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._model.catalogue import HEALTH
from .._model.fault import Fault
from .._model.finding import VERDICTS, worst
from .._model.measurement import Measurement
from .._model.record import Key, Record


class Gauge(NamedTuple):
    #: Besides `host`.
    labels: str
    help: str


_CELL = "test row column"
#: By the name after `doit_cuda_`. docs/records.md is made from this.
GAUGES = {
    "verdict": Gauge("verdict", "1 for the gravest verdict of the latest measurements, and 0 for the other three."),
    "check_verdict": Gauge("check verdict", "1 for the latest verdict of each check, and 0 for the other three."),
    "fault": Gauge("gpu serial kind port", "1 for each open fault that no waiver covers."),
    "check_timestamp_seconds": Gauge("check", "When each check last gave a verdict other than unknown."),
    "last_run_timestamp_seconds": Gauge("", "When the latest measurement started."),
    "bandwidth_bytes_per_second": Gauge(_CELL, "Measured bandwidth."),
    "ceiling_bytes_per_second": Gauge(_CELL, "What the link could carry."),
    "latency_seconds": Gauge(_CELL, "Measured latency."),
    "tensor_flops": Gauge(_CELL, "Measured throughput of the tensor cores."),
    "metric": Gauge(f"{_CELL} unit", "A figure of one of the project's own benchmarks, in the unit that it printed."),
}
_SERIES = re.compile(
    r'doit_cuda_(?P<gauge>\w+)\{(?P<labels>(?:benchmark="(?P<benchmark>[^"]*)",)?host="(?P<host>[^"]*)".*)\}'
    r" (?P<value>[-+.\de]+)"
)


def _labels(benchmark: str, **labels: object) -> str:
    labels = {"benchmark": benchmark, **labels} if benchmark else labels
    quoted = (str(value).replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") for value in labels.values())
    return ",".join(f'{name}="{value}"' for name, value in zip(labels, quoted, strict=True))


class OldFile:
    """What the file holds before it is written."""

    def __init__(self, path: Path) -> None:
        self.series = list(_SERIES.finditer(path.read_text(errors="replace") if path.is_file() else ""))
        #: The benchmarks and nodes that have a verdict.
        self.keys = {(found["benchmark"] or "", found["host"]) for found in self.series if found["gauge"] == "verdict"}
        self.is_of_live_checks = any(found["gauge"] == "check_verdict" for found in self.series)


def _verdict_series(verdict: str, benchmark: str, **labels: object) -> dict[str, float]:
    return {_labels(benchmark, **labels, verdict=each): each == verdict for each in VERDICTS}


def _label_fault(node: str, fault: Fault) -> str:
    gpu, serial = (fault.gpu.index, fault.gpu.identity) if fault.gpu else ("", "")
    port = {"port": fault.port.name} if fault.port else {}
    return _labels("", host=node, gpu=gpu, serial=serial, kind=fault.kind, **port)


class Gauges:
    """The series of `doit health` and the project's own benchmarks carry their name; the links' carry none."""

    def __init__(self, own_benchmarks: Collection[str], *, is_live: bool) -> None:
        """Only live checks export each check and each fault."""
        self._is_live = is_live
        self._own = {*own_benchmarks, HEALTH}
        self.nodes: set[str] = set()
        self._checks: dict[Key, str] = {}
        self._check_times: dict[str, float] = {}
        self._verdicts: dict[tuple[str, str], str] = {}
        self._times: dict[str, float] = {}
        self._tests: set[tuple[str, str]] = set()
        self._figures: dict[str, dict[str, float]] = defaultdict(dict)

    def _key(self, record: Record) -> tuple[str, str]:
        is_own = record.benchmark in self._own or record.has_metrics
        return record.benchmark if is_own else "", record.node

    def _add_verdict(self, record: Record) -> None:
        benchmark, node = self._key(record)
        self._verdicts[benchmark, node] = worst([record.verdict, self._verdicts.get((benchmark, node), "pass")])
        if not record.time:
            return
        moment = calendar.timegm(time.strptime(record.time, "%Y-%m-%dT%H:%M:%SZ"))
        labels = _labels(benchmark, host=node)
        self._times[labels] = max(moment, self._times.get(labels, 0))
        if not (self._is_live and record.check):
            return
        self._checks[record.key] = worst([record.verdict, self._checks.get(record.key, "pass")])
        if record.own_verdict != "unknown":
            self._check_times[_labels("", host=node, check=record.check)] = moment

    def has(self, key: Key) -> bool:
        return key in self._checks

    def add(self, record: Record, *, is_older: bool = False) -> None:
        """Where two checks have the same test, an older figure gives way."""
        self._add_verdict(record)
        benchmark, node = self._key(record)
        self.nodes.add(node)
        if len(self.nodes) > 1:  # a fleet's links would be millions of series
            self._figures.clear()
            return
        tests = {(benchmark, each.test) for each in record.measurements} - (self._tests if is_older else set())
        self._tests |= tests
        for each in record.measurements:
            if (benchmark, each.test) in tests:
                labels = _labels(benchmark, host=node, test=each.test, row=each.row, column=each.column)
                self._add_figure(each, labels)

    def _add_figure(self, each: Measurement, labels: str) -> None:
        if each.is_metric:
            self._figures["metric"][f"{labels},{_labels('', unit=each.unit)}"] = each.value
        elif each.unit == "ns":
            self._figures["latency_seconds"][labels] = each.value / 1e9
        elif each.unit == "TFLOP/s":
            self._figures["tensor_flops"][labels] = each.value * 1e12
        else:
            self._figures["bandwidth_bytes_per_second"][labels] = each.value * 1e9
        if each.ceiling:
            self._figures["ceiling_bytes_per_second"][labels] = each.ceiling * 1e9

    def rest_of_fleet(self, old: OldFile) -> set[tuple[str, str]]:
        """The benchmarks and nodes that `write` would take out of a file that has several nodes for a benchmark."""
        nodes = Counter(benchmark for benchmark, _ in old.keys)
        fleets = {benchmark for benchmark, _ in self._verdicts if nodes[benchmark] > 1}
        return {key for key in old.keys - self._verdicts.keys() if key[0] in fleets}

    def add_verdicts(self, keys: Collection[tuple[str, str]], records: Iterable[Record]) -> None:
        for record in records:
            if self._key(record) in keys:
                self._add_verdict(record)

    def write(
        self, path: Path, old: OldFile, faults_of: Callable[[str], list[Fault]], name_of: Callable[[str], str]
    ) -> None:
        """What the file says of the project's other benchmarks stays. A node with a fault fails in all of them."""
        others = {"", *self._own} - {benchmark for benchmark, _ in self._verdicts}
        kept = {(benchmark, host) for benchmark, host in old.keys if benchmark in others and name_of(host) == host}
        faults = {node: faults_of(node) for _, node in (*self._verdicts, *kept)}
        series: dict[str, dict[str, float]] = defaultdict(dict)
        for found in old.series:
            gauge, key = found["gauge"], (found["benchmark"] or "", found["host"])
            stays = found["host"] in faults if gauge.startswith("check_") else key in kept
            if stays and gauge != "fault" and name_of(found["host"]) == found["host"]:
                series[gauge][found["labels"]] = float(found["value"])
        for gauge, figures in self._figures.items():
            series[gauge] |= figures
        series["last_run_timestamp_seconds"] |= self._times
        series["check_timestamp_seconds"] |= self._check_times
        failing = {key: "fail" for key in (*self._verdicts, *kept) if faults[key[1]]}
        for (benchmark, node), verdict in (self._verdicts | failing).items():
            series["verdict"] |= _verdict_series(verdict, benchmark, host=node)
        for (node, check), verdict in self._checks.items():
            series["check_verdict"] |= _verdict_series(verdict, "", host=node, check=check)
        if self._is_live:
            series["fault"] = {_label_fault(node, fault): 1 for node, own in faults.items() for fault in own}
        lines = []
        for name, declared in GAUGES.items():
            if series[name]:
                lines += [f"# HELP doit_cuda_{name} {declared.help}", f"# TYPE doit_cuda_{name} gauge"]
                lines += [f"doit_cuda_{name}{{{labels}}} {value:.12g}" for labels, value in series[name].items()]
        _deliver(path, ("\n".join(lines) + "\n").encode(errors="backslashreplace"))


def _deliver(path: Path, content: bytes) -> None:
    """Where the file cannot be replaced, as on a full disk, it must not go on showing an old pass."""
    try:
        with fs.delivering(path) as scratch:
            scratch.write_bytes(content)
    except OSError:
        if not path.is_file():
            raise
        try:
            path.write_bytes(content)
        except OSError:
            with suppress(OSError):
                os.truncate(path, 0)
            with suppress(OSError):
                path.resolve().unlink()
            raise
