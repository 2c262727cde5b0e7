"""What `nvidia-smi nvlink -s` and `nvidia-smi nvlink -e` print. The XML has neither."""

import re
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from ..._model.gpu import Facts, Gpu, Health
from ..._model.machine import Machine, Nvlinks
from ..reader import Reader, Reading

SIGN = "(UUID: "
_GPU = re.compile(r"GPU (?P<index>\d{1,3}): (?P<name>.{1,100}?) \(UUID: (?P<uuid>GPU-[\w-]{1,60})\)")
_LINK = re.compile(
    r"Link (?P<link>\d{1,3}): "
    r"(?:(?P<rate>\d{1,6}(?:\.\d+)?) GB/s|<inactive>|(?P<counter>[\w -]{1,60}): (?P<count>\d{1,18}))"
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
_HEALTH_FIELDS = {
    "crc errors": "nvlink_crc_errors",
    "effective errors": "nvlink_effective_errors",
    "replay errors": "nvlink_replays",
    **dict.fromkeys(("recovery errors", _ALL_RECOVERIES, *_PARTS_OF_RECOVERIES), "nvlink_recoveries"),
    **{f"{name} errors": "nvlink_packet_errors" for name in _PACKET_ERRORS},
}
#: For each counter's name and link, its count.
_Counts = dict[tuple[str, int], int]


@dataclass
class _Listed:
    index: int
    name: str
    #: In GB/s, by link; None if the links' states were not printed.
    rates: dict[int, float] | None = None
    has_none_up: bool = False
    #: The errors may have been listed several times.
    first_errors: _Counts = field(default_factory=dict)
    last_errors: _Counts = field(default_factory=dict)

    @property
    def has_lines(self) -> bool:
        return self.rates is not None or bool(self.last_errors)

    def add(self, line: re.Match[str]) -> None:
        link, counter = int(line["link"]), (line["counter"] or "").lower()
        if not counter:
            self.rates = (self.rates or {}) | {link: float(line["rate"] or 0)}
        elif counter in _HEALTH_FIELDS:
            self.first_errors.setdefault((counter, link), int(line["count"]))
            self.last_errors[counter, link] = int(line["count"])


class NvidiaSmiNvlink(Reader):
    def recognises(self, text: str) -> bool:
        return SIGN in text

    def is_only_a_first_line(self, line: str) -> bool:
        return SIGN in line

    def read(self, text: str) -> Reading:
        listed = _listed_gpus(text)
        if not any(each.has_lines for each in listed.values()):  # `nvidia-smi -L` names the GPUs in the same way
            return Reading()
        states = _states(listed)
        longest = max((len(each.rates) for each in states.values()), default=0)
        gpus = []
        for uuid, each in listed.items():
            facts = Facts(health=_health(each))
            links = states.get(uuid)
            # A list of one line, or of fewer than another GPU's, may have been cut.
            if links and (links.is_whole or len(links.rates) >= max(longest, 2)):
                facts.nvlinks = links.up
            gpus.append(Gpu(each.index, each.name, facts=facts, uuid=uuid))
        # An excerpt that holds GPU 6 shows that there are seven.
        count = max(gpu.index for gpu in gpus) + 1
        return Reading(machine=Machine(gpus, names=[gpus[0].name] * count, nvlinks=states))


def _listed_gpus(text: str) -> dict[str, _Listed]:
    """By UUID."""
    gpus: dict[str, _Listed] = {}
    gpu = None
    for line in text.split("\n"):
        line = " ".join(line[:400].split())
        if found := _GPU.search(line):
            gpu = gpus.setdefault(found["uuid"], _Listed(int(found["index"]), found["name"]))
        elif gpu and (found := _LINK.search(line)):
            gpu.add(found)
        elif gpu and _NONE_UP in line.lower():
            gpu.rates, gpu.has_none_up = {}, True
    if gpu and not gpu.has_lines and any(each.rates is not None for each in gpus.values()):
        gpu.rates = {}  # the text was cut after the last GPU's name
    return gpus


def _states(listed: dict[str, _Listed]) -> dict[str, Nvlinks]:
    """A driver may leave out a link that is down. So do `-l`, head and grep, but those leave other traces."""
    lists = {uuid: each.rates for uuid, each in listed.items() if each.rates is not None}
    longest = max(map(len, lists.values()), default=0)
    last = next(reversed(lists), None)
    states = {}
    for uuid, rates in lists.items():
        has_holes = len(rates) > 1 and max(rates) >= len(rates)
        ends_early = len(rates) < longest and uuid != last
        is_whole = listed[uuid].has_none_up or (any(rates.values()) and (has_holes or ends_early))
        states[uuid] = Nvlinks(rates, is_whole)
    return states


def _totals(counts: _Counts) -> Counter[str]:
    """By the names of Health's fields."""
    totals: Counter[str] = Counter()
    parts_by_link: Counter[int] = Counter()
    for (counter, link), count in counts.items():
        if counter in _PARTS_OF_RECOVERIES:
            parts_by_link[link] += count
        else:
            totals[_HEALTH_FIELDS[counter]] += count
    for link, count in parts_by_link.items():  # the total holds its parts, where it is printed
        totals["nvlink_recoveries"] += max(count - counts.get((_ALL_RECOVERIES, link), 0), 0)
    return totals


def _health(gpu: _Listed) -> Health | None:
    if not gpu.last_errors:
        return None
    now = _totals(gpu.last_errors)
    return msgspec.structs.replace(Health(risen=dict(now - _totals(gpu.first_errors))), **now)
