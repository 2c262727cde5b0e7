"""A site's known exceptions, as pyproject.toml states them."""

from __future__ import annotations

import datetime
from typing import NamedTuple

from .._core.errors import nearest

_EXAMPLE = 'nodes = "gpu017", kind = "slow host link", reason = "riser on order", until = 2027-01-31'


class Waiver(NamedTuple):
    #: A node set, or "*".
    nodes: str
    kind: str
    reason: str
    #: The last day on which it holds, in ISO 8601; empty if it does not end.
    until: str = ""

    @property
    def has_ended(self) -> bool:
        return bool(self.until) and self.until < datetime.date.today().isoformat()

    def __str__(self) -> str:
        return f"{self.kind} on {self.nodes}"


def _waiver(table: dict[str, object], which: str) -> Waiver:
    for key in sorted(table.keys() - Waiver._fields):
        hint = nearest(key, Waiver._fields, f"The keys are {', '.join(Waiver._fields)}.")
        raise ValueError(f"{which} no key {key!r}. {hint} For example: {_EXAMPLE}")
    if isinstance(nodes := table.get("nodes"), list):
        table = table | {"nodes": ",".join(map(str, nodes))}
    words = []
    for key in ("nodes", "kind", "reason"):
        if not (isinstance(text := table.get(key), str) and text.strip()):
            raise ValueError(f"{which} its {key}, in quotes. For example: {_EXAMPLE}")
        words.append(text.strip())
    try:
        until = datetime.date.fromisoformat(str(table["until"])[:10]).isoformat() if "until" in table else ""
    except ValueError:
        raise ValueError(f"{which} a date such as until = 2027-01-31") from None
    return Waiver(words[0], words[1], words[2], until)


def parse(value: object) -> tuple[Waiver, ...]:
    tables = [value] if isinstance(value, dict) else value
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise ValueError(f"each a table [[tool.doit-cuda.waivers]] in pyproject.toml, with {_EXAMPLE}")
    return tuple(_waiver(table, f"waiver {number}") for number, table in enumerate(tables, 1))
