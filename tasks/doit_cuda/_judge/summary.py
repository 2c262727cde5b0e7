"""As much of a record as the node's later runs and charts need."""

import zlib
from array import array

import msgspec

from .._model import kinds
from .._model.catalogue import Link
from .._model.measurement import Measurement, weakest
from .._model.record import Key, Record

#: So many of a node's newest runs are its recent past.
RECENT_RUNS = 40


class RunSummary(msgspec.Struct, array_like=True, gc=False, kw_only=True):
    node: str
    check: str
    time: str
    source: str
    batch: str
    #: Of the run itself, whatever faults were open.
    verdict: str
    #: The kind of its gravest finding, if it did not pass.
    problem: str
    passed_on_second_try: bool
    #: Stands for the GPUs, so that a replaced GPU starts afresh.
    hardware: int
    #: How many of them have a serial or a UUID.
    gpus: int
    #: By test: the weakest figure; and for the tests that are steady, each link's, as an array of floats.
    weakest: dict[str, float]
    links: dict[str, bytes]
    #: Where the record is stored: its file, its number in that file, and a name that it shares with its repeat.
    file: str = ""
    number: int = 0
    run: str = ""

    @property
    def key(self) -> Key:
        return self.node, self.check

    @property
    def order(self) -> tuple[str, str]:
        return self.time, self.run

    def link_values(self, test: str) -> "array[float]":
        return array("f", self.links.get(test, b""))


def summarise(record: Record, *, is_repeat: bool = False) -> RunSummary:
    tests, verdict, findings = record.by_test(), record.own_verdict, record.own_findings
    is_repeat = is_repeat or record.has(kinds.MEASURED_AGAIN)
    followed = {test: cells for test, cells in tests.items() if _is_followed(record, cells[0])}
    return RunSummary(
        node=record.node,
        check=record.check,
        time=record.time,
        source=record.source,
        batch=record.batch or "",
        verdict=verdict,
        problem=findings[0].kind if findings and verdict != "pass" else "",
        passed_on_second_try=is_repeat and verdict in ("pass", "warn"),
        hardware=zlib.crc32(ascii([(gpu.name, gpu.pci, gpu.uuid) for gpu in record.gpus]).encode()),
        gpus=sum(bool(gpu.identity) for gpu in record.gpus),
        weakest={test: weakest(cells) for test, cells in tests.items()},
        links={test: array("f", [cell.value for cell in cells]).tobytes() for test, cells in followed.items()},
    )


def is_steady(cell: Measurement) -> bool:
    """Whether its test loads one link at a time, or it is a metric of which more is better."""
    test = cell.meaning
    if cell.direction != "higher" or test.shared or test.pageable:
        return False
    return test.link is not Link.HOST or test.plain


def has_slow_link(record: Record) -> bool:
    """Such a node is also slower than like nodes and than it was, which need not be said."""
    failures = (each for each in record.own_findings if each.own_severity == "fail")
    return any(
        (each.test or each.kind in kinds.SLOW) and each.kind != kinds.SLOWER_THAN_LIKE_NODES for each in failures
    )


def _is_followed(record: Record, cell: Measurement) -> bool:
    test = cell.meaning
    may_be_far_from_host = test.link is Link.HOST and record.has(kinds.NO_AFFINITY)
    if record.own_verdict == "unknown" or may_be_far_from_host:
        return False
    return test.by_gpu and test.part != "total" and is_steady(cell)
