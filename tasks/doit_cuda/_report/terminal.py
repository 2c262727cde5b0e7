"""Records as text."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from .._core import node_sets
from .._model import kinds
from .._model.catalogue import COLLECTIVES
from .._model.finding import RANK, Rule, worst
from .._model.measurement import Measurement
from .._model.record import Key, Record

JoinNames = Callable[[Iterable[str]], str]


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


def name_extent(cell: Measurement) -> str:
    """What a collective of nccl-tests ran on."""
    if not cell.row:
        return "unlisted GPUs"
    return f"{cell.column} GPUs on {cell.row} node{'s' if cell.row > 1 else ''}"


def _collective_table(tests: dict[str, list[Measurement]]) -> list[str]:
    width = max(map(len, tests))
    lines = [f"  {'test':{width}}  peak bus GB/s  of ceiling  on"]
    for test, cells in tests.items():
        for cell in cells:
            share = f"{cell.value / cell.ceiling:.0%}" if cell.ceiling else ""
            lines.append(f"  {test:{width}}  {cell.value:13.2f}  {share:>10}  {name_extent(cell)}")
    return lines


def _metric_table(metrics: dict[str, list[Measurement]]) -> list[str]:
    rows = [("metric", "lowest", "highest", "unit", "values", "must be")]
    for name, cells in metrics.items():
        lowest, highest = (f"{pick(cell.value for cell in cells):.10g}" for pick in (min, max))
        rows.append((name, lowest, highest, cells[0].unit, str(len(cells)), cells[0].limits))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    template = "".join(f"  {{:{side}{width}}}" for side, width in zip("<>><><", widths, strict=True))
    return [template.format(*row).rstrip() for row in rows]


def count_models(record: Record) -> str:
    """Such as "8 x NVIDIA H100"."""
    counts = Counter(gpu.name for gpu in record.gpus)
    return ", ".join(f"{count} x {name or 'GPU'}" for name, count in counts.items())


def _verdict(record: Record) -> str:
    return f"{record.verdict} ({record.source})" if record.source else record.verdict


def describe(record: Record, *, is_part: bool = False) -> str:
    """With `is_part`, the verdict of the whole check follows later."""
    driver = f"driver {record.driver}" if record.driver else ""
    about = [record.host, count_models(record), driver, f"{record.benchmark} {record.version}".strip()]
    lines = [", ".join(filter(None, about))]
    if record.has_metrics:
        lines += _metric_table(record.by_test())
    elif record.measurements:
        table = _collective_table if record.measurements[0].test in COLLECTIVES else _link_table
        lines += table(record.by_test())
    lines += [f"  {each.severity}: {each.message}" for each in record.findings]
    if record.checks:
        lines.append(f"Checked: {', '.join(record.checks)}")
    lines.append(f"{record.check if is_part else 'Verdict'}: {_verdict(record)}")
    return "\n".join(filter(None, lines))


def describe_briefly(record: Record) -> str:
    """The problems, and why a waiver has not covered them."""
    findings = [*record.problems, *(each for each in record.findings if each.rule is Rule.WAIVERS)]
    return "\n".join(
        [f"{record.node}: {_verdict(record)}", *(f"  {each.severity}: {each.message}" for each in findings)]
    )


class Summary:
    """Nodes grouped by finding, in the form that the cluster's own commands take."""

    def __init__(self, join_names: JoinNames = node_sets.fold) -> None:
        self._join_names = join_names
        #: A node's checks count as one. Each repeat of a check counts by itself.
        self._verdict_of: dict[tuple[str, int], str] = {}
        self._runs_of: Counter[Key] = Counter()
        #: Nodes by the severity and kind of their problems.
        self._troubled: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._passed: set[str] = set()
        self._measured: set[str] = set()
        #: Nodes by the kind of their waived findings.
        self._waived: dict[str, set[str]] = defaultdict(set)
        #: Nodes whose GPU model has no floors, by the note that says so.
        self._without_floors: dict[str, set[str]] = defaultdict(set)
        self._replaced = 0

    def add(self, record: Record) -> None:
        if record.replaced_by:
            self._replaced += 1
            return
        self._runs_of[record.key] += 1
        unit = record.node, self._runs_of[record.key]
        self._verdict_of[unit] = worst([record.verdict, self._verdict_of.get(unit, "pass")])
        gravest_of_kind = {each.kind: each.severity for each in reversed(record.problems)}
        for kind, severity in gravest_of_kind.items():
            self._troubled[severity, kind].add(record.node)
        if not gravest_of_kind:
            self._passed.add(record.node)
        if record.measurements or record.pairs:
            self._measured.add(record.node)
        for finding in record.findings:
            if finding.unwaived:
                self._waived[finding.kind].add(record.node)
            if finding.kind == kinds.UNUSED_FLOOR and finding.gpus:
                self._without_floors[finding.message].add(record.node)

    @property
    def runs(self) -> int:
        return self._runs_of.total()

    @property
    def verdicts(self) -> Counter[str]:
        return Counter(self._verdict_of.values())

    @property
    def verdict(self) -> str:
        return worst(self.verdicts)

    def counts(self, *, of_nodes: bool = False) -> str:
        counts = self.verdicts
        if of_nodes:
            ordered = sorted(self._verdict_of.items(), key=lambda item: RANK[item[1]])
            counts = Counter({node: verdict for (node, _), verdict in ordered}.values())
        return ", ".join(f"{counts[verdict]} {verdict}" for verdict in sorted(counts, key=lambda each: -RANK[each]))

    @property
    def outcome(self) -> str:
        """Such as "fail (1 fail, 3 pass)". It counts nodes, and says so where it counts their repeated runs."""
        runs, nodes = len(self._verdict_of), len({node for node, _ in self._verdict_of})
        if runs > nodes:
            return f"{self.verdict} ({runs} runs of {nodes} node{'s' if nodes > 1 else ''}: {self.counts()})"
        return f"{self.verdict} ({self.counts()})"

    def __str__(self) -> str:
        lines = []
        for severity, kind in sorted(self._troubled, key=lambda key: (-RANK[key[0]], key[1])):
            nodes = self._troubled[severity, kind]
            lines.append(f"{severity}: {kind} ({len(nodes)}): {self._join_names(nodes)}")
        for kind, nodes in sorted(self._waived.items()):
            lines.append(f"waived: {kind} ({len(nodes)}): {self._join_names(nodes)}")
        if healthy := self._passed.difference(*self._troubled.values()):
            lines.append(f"pass ({len(healthy)}): {self._join_names(healthy)}")
        if self._measured and (unmeasured := healthy - self._measured):
            lines.append(f"No speed was measured on {self._join_names(unmeasured)}; only the driver's facts passed.")
        for message, nodes in sorted(self._without_floors.items()):
            lines.append(f"On {self._join_names(nodes)}: {message}")
        if self._replaced:
            lines.append(f"Not counted: {self._replaced} earlier run(s) of nodes that were measured again since.")
        return "\n".join([*lines, f"Verdict: {self.outcome}"])
