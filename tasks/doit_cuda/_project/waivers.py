"""A site's known exceptions, as pyproject.toml states them."""

import datetime
from dataclasses import dataclass

from . import parsers
from .tables import Invalid, key, read_table

_EXAMPLE = 'nodes = "gpu017", kind = "slow host link", reason = "riser on order", until = 2027-01-31'


def _date(value: object) -> str:
    try:
        return datetime.date.fromisoformat(str(value)[:10]).isoformat()
    except ValueError:
        raise ValueError("a date such as 2027-01-31") from None


@dataclass(frozen=True)
class Waiver:
    nodes: str = key("", parsers.node_set, "A node set, or `*`.", required=True)
    kind: str = key("", parsers.text, "The kind of finding, as the summary names it.", required=True)
    reason: str = key("", parsers.text, "Shown with the finding.", required=True)
    until: str = key("", _date, "The last day on which the waiver holds.")
    gpu: str = key("", parsers.gpu, "One GPU, by its number, serial or UUID.")

    def is_for(self, kind: str) -> bool:
        return self.kind.casefold() == kind.casefold()

    def has_ended(self, today: datetime.date) -> bool:
        return bool(self.until) and self.until < today.isoformat()

    def __str__(self) -> str:
        return f"{self.kind} on {self.nodes}"


def parse(value: object) -> tuple[Waiver, ...]:
    waivers = []
    for number, table in enumerate(value if isinstance(value, list) else [value], 1):
        try:
            waivers.append(read_table(Waiver, table))
        except Invalid as invalid:
            advice = f"{invalid.advice} Write each as [[tool.doit-cuda.waivers]] in pyproject.toml, with {_EXAMPLE}"
            raise Invalid((), f"waiver {number}: {invalid.problem}", advice.strip()) from None
    return tuple(waivers)
