"""Holds a node's active ports against those of like nodes, which show how such a node is cabled."""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from .._model import kinds
from .._model.finding import Finding, Rule, Subject
from .._model.record import Record
from . import ports

#: Where most like nodes, and at least so many, have the same active ports, the others are unused by design.
LEAST_NODES_OF_A_DESIGN = 3
#: The rates of a node's active ports, from the highest. Names may differ between nodes that are cabled alike.
_Cabling = tuple[float, ...]


def list_active(record: Record) -> dict[str, float] | None:
    """The rates by name. None if the run judged no port."""
    if ports.CHECK not in record.checks:
        return None
    return {port.name: port.rate for port in ports.list_judged(record.ports or ()) if port.is_active}


def _cabling(active: Mapping[str, float]) -> _Cabling:
    return tuple(sorted(active.values(), reverse=True))


def _describe(cabling: _Cabling) -> str:
    return " and ".join(f"{count} at {rate:g} Gbit/s" for rate, count in Counter(cabling).items()) or "none"


class LikePorts:
    """The ports of the nodes of one type."""

    def __init__(self) -> None:
        self._counts: Counter[_Cabling] = Counter()
        self._examples: dict[_Cabling, Mapping[str, float]] = {}
        #: How many nodes have the very same ports active, at the same rates.
        self._layouts: Counter[frozenset[tuple[str, float]]] = Counter()

    def add(self, active: Mapping[str, float]) -> None:
        self._counts[_cabling(active)] += 1
        self._examples.setdefault(_cabling(active), active)
        self._layouts[frozenset(active.items())] += 1

    def _are_most(self, count: int) -> bool:
        return count * 2 > self._counts.total()

    def findings(self, record: Record, active: Mapping[str, float]) -> Iterator[Finding]:
        own, usual = _cabling(active), max(self._counts, key=self._counts.__getitem__, default=())
        count = self._counts[usual]
        has_less = len(own) < len(usual) or any(0 < rate < other for rate, other in zip(own, usual, strict=False))
        is_rare = self._counts[own] <= max(count / 3, 1)  # or else it is another kind of server
        if not (count > 1 and self._are_most(count) and has_less and is_rare):
            return
        example = self._examples[usual]
        lacking = [name for name, rate in example.items() if name not in active or active[name] < rate]
        if not {name for each in record.problems for name in each.ports}.issuperset(lacking):
            text = (
                f"This node's active ports are {_describe(own)}, where {count} like nodes have {_describe(usual)}: "
                f"check {', '.join(lacking)} with `ibstat`."
            )
            yield Finding("warn", [], text, kinds.ODD_PORT, rule=Rule.LIKE_NODES, subject=Subject.PORT, ports=lacking)

    def excuse(self, record: Record, active: Mapping[str, float]) -> Record:
        """A port is not odd if most like nodes have the same ports active. But a whole fabric can be down for all."""
        count = self._layouts[frozenset(active.items())]
        if count < LEAST_NODES_OF_A_DESIGN or not self._are_most(count):
            return record
        of_dead_fabric = {port.name for port in ports.list_without_active_like(record.ports or ())}

        def weigh(finding: Finding) -> Finding:
            if (finding.kind, finding.severity) != (kinds.ODD_PORT, "warn"):
                return finding
            if finding.rule is Rule.RUN and of_dead_fabric.intersection(finding.ports):
                return finding
            text = (
                f"{', '.join(finding.ports)} has the same state on most like nodes ({count}), "
                "so that counts as their design."
            )
            return replace(finding, severity="note", message=text)

        return record.with_findings(map(weigh, record.findings))
