"""What `nvidia-smi nvlink -s` and `nvidia-smi nvlink -e` print. The XML has neither."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from .._model.machine import Nvlinks

_GPU = re.compile(r"GPU (?P<index>\d{1,3}): (?P<name>.{1,100}?) \(UUID: (?P<uuid>GPU-[\w-]{1,60})\)")
_LINK = re.compile(
    r"Link (?P<link>\d{1,3}): "
    r"(?:(?P<rate>\d{1,6}(?:\.\d+)?) GB/s|<inactive>|(?P<what>[\w -]{1,60}): (?P<count>\d{1,18}))"
)
_NONE_UP = "all links are inactive"
#: One GPU's lines.
BLOCK = re.compile(rf"{_GPU.pattern}.*(?:\n{{1,3}}.{{0,100}}(?:Link \d|(?i:{_NONE_UP})).*)*")
_ALL_RECOVERIES = "total link recovery events"
_PARTS_OF_RECOVERIES = ("link recovery successful events", "link recovery failed events")
_PACKET_ERRORS = (
    "malformed packet",
    "buffer overrun",
    "rx",
    "rx remote",
    "rx general",
    "local link integrity",
    "symbol",
)
# Blackwell's raw errors and its FEC histogram are left out: they count on a healthy link.
_COUNTERS = {
    **dict.fromkeys(("crc errors", "effective errors"), "nvlink_crc_errors"),
    "replay errors": "nvlink_replays",
    **dict.fromkeys(("recovery errors", _ALL_RECOVERIES, *_PARTS_OF_RECOVERIES), "nvlink_recoveries"),
    **{f"{name} errors": "nvlink_packet_errors" for name in _PACKET_ERRORS},
}


@dataclass
class Listed:
    index: int
    name: str
    #: None if the links' states were not printed.
    states: Nvlinks | None = None
    #: For each counter's name and link, its count in each listing.
    errors: dict[tuple[str, int], list[int]] = field(default_factory=dict)

    def totals(self, listing: int) -> dict[str, int]:
        """By the names of Health's fields: from the first listing with 0, and from the last with -1."""
        found: Counter[str] = Counter()
        parts: Counter[int] = Counter()
        for (name, link), counts in self.errors.items():
            if name in _PARTS_OF_RECOVERIES:
                parts[link] += counts[listing]
            else:
                found[_COUNTERS[name]] += counts[listing]
        for link, count in parts.items():  # the total holds its parts, where it is printed
            found["nvlink_recoveries"] += max(count - self.errors.get((_ALL_RECOVERIES, link), [0])[listing], 0)
        return found

    @property
    def risen(self) -> dict[str, int]:
        return dict(Counter(self.totals(-1)) - Counter(self.totals(0)))


def _read_link(gpu: Listed, found: re.Match[str]) -> None:
    link = int(found["link"])
    if not found["what"]:
        gpu.states = gpu.states or Nvlinks({})
        gpu.states.rates[link] = float(found["rate"] or 0)
    elif (name := found["what"].lower()) in _COUNTERS:
        gpu.errors.setdefault((name, link), []).append(int(found["count"]))


def _mark_whole(lists: list[Nvlinks]) -> None:
    """A driver may leave out a link that is down. So do `-l`, head and grep, but those leave other traces."""
    most = max((len(each.rates) for each in lists), default=0)
    for each in lists:
        count = len(each.rates)
        has_holes = count > 1 and each.up > 0 and max(each.rates) >= count
        each.is_whole |= has_holes or (count < most and each.up > 0 and each is not lists[-1])
        each.is_short = count < max(most, 2)


def listed(text: str) -> dict[str, Listed]:
    """By UUID. Empty for `nvidia-smi -L`, which names the GPUs in the same way."""
    gpus: dict[str, Listed] = {}
    gpu = None
    for line in text.split("\n") if "(UUID: " in text else ():
        line = " ".join(line[:400].split())
        if found := _GPU.search(line):
            gpu = gpus.setdefault(found["uuid"], Listed(int(found["index"]), found["name"]))
        elif gpu and (found := _LINK.search(line)):
            _read_link(gpu, found)
        elif gpu and _NONE_UP in line.lower():
            gpu.states = Nvlinks({}, is_whole=True)
    if not any(each.states or each.errors for each in gpus.values()):
        return {}
    if gpu and not (gpu.states or gpu.errors) and any(each.states for each in gpus.values()):
        gpu.states = Nvlinks({})  # cut after its name
    _mark_whole([each.states for each in gpus.values() if each.states])
    return gpus
