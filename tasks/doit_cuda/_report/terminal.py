"""Records as text."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from .. import _lazy
from .._model.record import RANK, Measurement, Record, worst

if TYPE_CHECKING:
    from .changes import Change
    from .fleet_changes import Differences

_MOST_NODES = 50


def _link_table(tests: dict[str, list[Measurement]]) -> list[str]:
    width = max(map(len, tests))
    units = max(len("unit"), *(len(cells[0].unit) for cells in tests.values()))
    lines = [f"  {'test':{width}}  {'lowest':>9}  {'highest':>9}  {'unit':{units}}  {'links':>5}  of ceiling"]
    for test, cells in tests.items():
        values = [cell.value for cell in cells]
        shares = [cell.value / cell.ceiling for cell in cells if cell.ceiling]
        line = f"  {test:{width}}  {min(values):9.2f}  {max(values):9.2f}  {cells[0].unit:{units}}  {len(cells):5}"
        lines.append(f"{line}  {min(shares):10.0%}" if shares else line)
    return lines


def _metric_table(metrics: dict[str, list[Measurement]]) -> list[str]:
    rows = [("metric", "lowest", "highest", "unit", "values", "must be")]
    for name, cells in metrics.items():
        lowest, highest = (f"{pick(cell.value for cell in cells):.10g}" for pick in (min, max))
        rows.append((name, lowest, highest, cells[0].unit, str(len(cells)), cells[0].limits))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    template = "".join(f"  {{:{side}{width}}}" for side, width in zip("<>><><", widths, strict=True))
    return [template.format(*row).rstrip() for row in rows]


def _table(record: Record) -> list[str]:
    if not record.measurements:
        return []
    return (_metric_table if record.measurements[0].is_metric else _link_table)(record.by_test())


def _machine(record: Record) -> str:
    gpus = ", ".join(f"{count} x {name or 'GPU'}" for name, count in Counter(gpu.name for gpu in record.gpus).items())
    driver = f"driver {record.driver}" if record.driver else ""
    return ", ".join(filter(None, [record.host, gpus, driver, f"{record.benchmark} {record.version}".strip()]))


def describe(record: Record, *, table: bool = True) -> str:
    lines = [_machine(record), *_table(record)] if table else []
    lines += [f"  {each.severity}: {each.message}" for each in record.findings if table or each.severity != "note"]
    if table and record.checks:
        lines.append(f"Checked: {', '.join(record.checks)}")
    verdict = f"{record.verdict} ({record.source})" if record.source else record.verdict
    return "\n".join(filter(None, [*lines, f"Verdict: {verdict}"] if table else [f"{record.node}: {verdict}", *lines]))


class Summary:
    """Nodes grouped by finding, as node sets that scontrol takes."""

    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter()
        self._groups: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._replaced = 0

    def add(self, record: Record) -> None:
        if record.replaced_by:
            self._replaced += 1
            return
        self.verdicts[record.verdict] += 1
        gravest: dict[str, str] = {
            each.kind: each.severity for each in reversed(record.findings) if each.severity != "note"
        }
        for kind, severity in (gravest or {"": "pass"}).items():
            self._groups[severity, kind].add(record.node)

    @property
    def verdict(self) -> str:
        return worst(self.verdicts)

    def groups(self) -> list[tuple[str, str, int, str]]:
        """(verdict, finding, how many nodes, which nodes), gravest first."""
        troubled = {node for (severity, _), nodes in self._groups.items() if severity != "pass" for node in nodes}
        groups = {key: nodes - troubled if key[0] == "pass" else nodes for key, nodes in self._groups.items()}
        ordered = sorted(groups.items(), key=lambda item: (-RANK[item[0][0]], item[0][1]))
        return [(severity, kind, len(nodes), _lazy.nodes.fold(nodes)) for (severity, kind), nodes in ordered if nodes]

    def counts(self) -> str:
        return ", ".join(
            f"{self.verdicts[verdict]} {verdict}" for verdict in sorted(self.verdicts, key=lambda each: -RANK[each])
        )

    def __str__(self) -> str:
        lines = [
            f"{severity}{f': {kind}' if kind else ''} ({count}): {nodes}"
            for severity, kind, count, nodes in self.groups()
        ]
        if self._replaced:
            lines.append(f"Not counted: {self._replaced} earlier run(s) of nodes that were measured again since.")
        return "\n".join([*lines, f"Verdict: {self.verdict} ({self.counts()})"])


def change(item: Change, *, with_host: bool) -> str:
    place = f"{item.host + ' ' if with_host else ''}{item.test}, {item.link}"
    if item.old is None or item.new is None:
        return f"  {item.outcome}: {place}: {_figure(item.old or item.new or 0)} {item.unit}, measured on one side only"
    relative = f"{(item.new - item.old) / abs(item.old):+.1%}" if item.old else "from nothing"
    return (
        f"  {item.outcome}: {place}: {_figure(item.old)} -> {_figure(item.new)} "
        f"{item.unit} ({relative}; noise is {item.noise:.0%})"
    )


def fleets(found: Differences) -> list[str]:
    width = max((len(each.test) for each in found.shifts), default=0)
    lines = [f"  {'test':{width}}  {'old median':>10}  {'new median':>10}  {'change':>7}  {'nodes':>5}"] * bool(width)
    for each in found.shifts:
        figures = f"{_figure(each.old):>10}  {_figure(each.new):>10}  {each.relative:+7.1%}  {each.nodes:5}"
        lines.append(f"  {each.test:{width}}  {figures}  {each.unit}, {each.outcome}")
    if found.odd:
        lines.append(
            f"Differ from the rest ({len(found.odd)}): {_lazy.nodes.fold(each.change.host for each in found.odd)}"
        )
    for item, usual, links in found.odd[:_MOST_NODES]:
        others = f", and {links - 1} more of its figures differ" if links > 1 else ""
        lines.append(f"{change(item, with_host=True)}; the rest moved {usual:+.1%}{others}")
    for outcome, nodes in found.one_sided.items():
        side = "old" if outcome == "gone" else "new"
        lines.append(f"Have figures on the {side} side only ({len(nodes)}): {_lazy.nodes.fold(nodes)}")
    return [*lines, "format=csv or format=json gives every figure."]


def _figure(value: float) -> str:
    return f"{value:.3g}" if 0 < abs(value) < 1 else f"{value:.2f}"
