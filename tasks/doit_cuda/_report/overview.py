"""What a report says of all its runs together: dates, criteria, inventory, findings and distributions."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from markupsafe import Markup

from .._core import node_sets
from .._judge import limits
from .._model.finding import RANK, Finding
from .._model.measurement import weakest
from .._model.record import Record
from .._project.settings import Settings
from . import charts
from .charts import Point
from .heatmap import is_about
from .terminal import count_models


class Trouble(NamedTuple):
    """A node's gravest finding."""

    node: str
    #: The run's place in the report.
    run: int
    finding: Finding
    serials: list[str]
    #: The kinds of its other findings.
    others: list[str]


class Equipment(NamedTuple):
    gpus: str = ""
    driver: str = ""
    vbios: str = ""


class Distribution(NamedTuple):
    test: str
    caption: str
    chart: Markup


class _Figures:
    """Each node's weakest figure in one test, and the gravest finding that rests on that test."""

    def __init__(self) -> None:
        self.nodes: list[str] = []
        self.values: array[float] = array("d")
        self.verdicts: dict[int, str] = {}

    def points(self) -> list[Point]:
        return [Point(node, self.values[at], self.verdicts.get(at, "pass")) for at, node in enumerate(self.nodes)]


class Overview:
    def __init__(self) -> None:
        self.first = self.last = ""
        self.checks: dict[str, None] = {}
        self.benchmarks: dict[str, None] = {}
        #: Of every node.
        self._equipment: dict[str, Equipment] = {}
        self._troubles: dict[str, Trouble] = {}
        self._figures: dict[tuple[str, str, str], _Figures] = defaultdict(_Figures)

    def add(self, record: Record, run: int) -> None:
        if record.time:
            self.first, self.last = min(self.first or record.time, record.time), max(self.last, record.time)
        self.checks |= dict.fromkeys(record.checks)
        if record.measurements or (record.checks and record.own_verdict != "unknown"):
            self.benchmarks[f"{record.benchmark} {record.version}".strip()] = None
        self._add_equipment(record)
        problems = record.problems
        if problems:
            self._add_trouble(record, run, problems)
        if record.own_verdict != "unknown":
            self._add_figures(record, problems)

    def _add_figures(self, record: Record, problems: list[Finding]) -> None:
        model = " + ".join(sorted({gpu.name or "GPU" for gpu in record.gpus}))
        for test, cells in record.by_test().items():
            if cells[0].meaning.part not in ("", "total"):
                continue
            figures = self._figures[model, test, cells[0].unit]
            if about := [each for each in problems if is_about(each, test)]:
                figures.verdicts[len(figures.nodes)] = about[0].severity
            figures.nodes.append(record.node)
            figures.values.append(weakest(cells))

    def _add_equipment(self, record: Record) -> None:
        """A run that could not start knows less than the node's other runs."""
        known = self._equipment.get(record.node, Equipment())
        vbios = ", ".join(sorted({gpu.vbios for gpu in record.gpus if gpu.vbios}))
        found = Equipment(count_models(record) or known.gpus, record.driver or known.driver, vbios or known.vbios)
        self._equipment[record.node] = found

    def _add_trouble(self, record: Record, run: int, problems: list[Finding]) -> None:
        worst, known = problems[0], self._troubles.get(record.node)
        kinds = [each.kind for each in problems] + ([known.finding.kind, *known.others] if known else [])
        if known is None or RANK[worst.severity] > RANK[known.finding.severity]:
            serials = [
                f"GPU {gpu.index}: {gpu.serial}" for gpu in record.gpus if gpu.serial and gpu.index in worst.gpus
            ]
            known = Trouble(record.node, run, worst, serials, [])
        others = [kind for kind in dict.fromkeys(kinds) if kind != known.finding.kind]
        self._troubles[record.node] = known._replace(others=others)

    @property
    def nodes(self) -> int:
        return len(self._equipment)

    def inventory(self) -> list[tuple[Equipment, int, str]]:
        """The GPUs, driver and VBIOS; how many nodes have them, and which."""
        groups: dict[Equipment, set[str]] = defaultdict(set)
        for node, equipment in self._equipment.items():
            groups[equipment].add(node)
        rows = [(equipment, len(nodes), node_sets.fold(nodes)) for equipment, nodes in groups.items()]
        return sorted(rows, key=lambda row: -row[1])

    def findings(self) -> list[tuple[str, str, str, list[Trouble]]]:
        """The severity, the kind, its node set and its nodes; gravest first. Each node is there once."""
        groups: dict[tuple[str, str], list[Trouble]] = defaultdict(list)
        for each in self._troubles.values():
            groups[each.finding.severity, each.finding.kind].append(each)
        ordered = sorted(groups.items(), key=lambda item: (-RANK[item[0][0]], item[0][1]))
        return [(*key, node_sets.fold({each.node for each in troubles}), troubles) for key, troubles in ordered]

    def healthy(self) -> tuple[int, str]:
        nodes = self._equipment.keys() - self._troubles.keys()
        return len(nodes), node_sets.fold(nodes)

    def distributions(self) -> Iterator[Distribution]:
        for (model, test, unit), figures in self._figures.items():
            if len(set(figures.nodes)) < 2:
                continue
            points = figures.points()
            lowest, highest = min(points, key=lambda each: each.value), max(points, key=lambda each: each.value)
            caption = (
                f"{model + ', ' if model else ''}{unit}: median {median(figures.values):.4g}, "
                f"from {lowest.value:.4g} ({lowest.label}) to {highest.value:.4g} ({highest.label})"
            )
            yield Distribution(test, caption, charts.distribution(test, points))


def site_criteria(settings: Settings) -> list[str]:
    lines = [f"A node must have {settings.gpus} GPU(s)."] if settings.gpus else []
    if settings.strict:
        lines.append("A warning counts as a failure.")
    lines += [f"The limit for {name} is {floor:g}." for name, floor in (settings.floors or {}).items()]
    for each in settings.waivers:
        until = f" until {each.until}" if each.until else ""
        lines.append(f"“{each.kind}” is waived for {each.nodes}{until}: {each.reason}")
    return lines


def link_criteria() -> list[list[str]]:
    """For each kind of link: below what it fails, and below what it warns."""

    def in_words(like: limits.Limit | None, ceiling: limits.Limit | None) -> str:
        bases = ((like, "the best like link"), (ceiling, "the ceiling"))
        return ", or ".join(f"{limit.share:.0%} of {basis}" for limit, basis in bases if limit)

    return [
        [rule.links, in_words(rule.fail_like, rule.fail_ceiling), in_words(rule.warn_like, rule.warn_ceiling)]
        for rule in limits.RULES
    ]
