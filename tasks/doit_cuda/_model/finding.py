"""A finding: something that bears on a verdict. It is part of a record, so keys may be added and never changed."""

from collections.abc import Iterable
from enum import Enum
from typing import Literal

import msgspec

from .gpu import Gpu

Verdict = Literal["pass", "warn", "unknown", "fail"]
#: A note costs nothing.
Severity = Literal["note", "warn", "unknown", "fail"]
VERDICTS: tuple[Verdict, ...] = ("pass", "warn", "unknown", "fail")
RANK = {"note": 0, "pass": 0, "warn": 1, "unknown": 2, "fail": 3}


class Rule(str, Enum):
    """What a run was held against."""

    #: Its own figures and its driver's facts. A stored record lacks some of those, so such a finding is final.
    RUN = "run"
    FLOORS = "floors"
    LIKE_NODES = "like nodes"
    FIRST_TRY = "first try"
    PAST = "past"
    GPU_COUNT = "gpus"
    WAIVERS = "waivers"
    #: The node's open faults.
    FAULT = "fault"

    @classmethod
    def _missing_(cls, value: object) -> "Rule":
        """Nodes that share a folder may run different releases. A later release's finding is final too."""
        return cls.RUN


class Subject(str, Enum):
    NODE = "node"
    GPU = "gpu"
    #: Between the finding's GPUs, or from them to the host.
    LINK = "link"
    PORT = "port"

    @classmethod
    def _missing_(cls, value: object) -> "Subject":
        return cls.NODE


class Finding(msgspec.Struct, omit_defaults=True):
    """All that any decision needs is in the fields. `message` is for people, and no code reads it."""

    #: `note`, `warn`, `unknown` or `fail`.
    severity: Severity
    #: The `index` of each GPU that the finding is about.
    gpus: list[int]
    #: A sentence for people. Its words may change, and no verdict depends on them.
    message: str
    #: A few words that are the same on every node with this problem. Scripts and waivers match on these.
    kind: str = ""
    #: The test whose figures the finding rests on.
    test: str = ""
    #: The severity before a waiver or `strict` changed it.
    was: Severity | None = None
    #: What the run was held against: `run` (its own figures and its driver's facts; the default), `floors`,
    #: `like nodes`, `first try`, `past`, `gpus`, `waivers` or `fault`.
    rule: Rule = Rule.RUN
    #: `node` (the default), `gpu`, `link` (between the finding's GPUs, or from them to the host) or `port`.
    subject: Subject = Subject.NODE
    #: For the subject `port`, names such as `NVLink 3` or `mlx5_0 port 1`.
    ports: list[str] = []
    #: Tests in which the problem showed, though the finding does not rest on their figures.
    seen_in: list[str] = []
    #: What was measured or counted. A finding from an earlier release lacks this.
    value: float | None = None
    #: What a healthy part gives. A finding from an earlier release lacks this.
    reference: float | None = None
    #: The site's own limit.
    limit: float | None = None
    #: The run was repeated, and the problem showed in only one of the two.
    unconfirmed: bool = False
    #: For Xids, the PCI address of their device.
    address: str = ""
    #: The Xids' numbers.
    codes: list[int] = []
    #: The seconds from the boot to the last of these Xids.
    logged_at: float | None = None
    #: The driver has been restarted since these Xids.
    before_restart: bool = False
    #: For an open fault, the fault's id.
    fault: str = ""
    #: For an open fault, its GPU, which the run may not have seen.
    card: Gpu | None = None
    #: For a finding that a waiver made a note of, the finding as it was. That counts again when the waiver ends.
    unwaived: "Finding | None" = None

    def __post_init__(self) -> None:
        if self.gpus and self.subject is Subject.NODE:
            self.subject = Subject.GPU

    @property
    def own_severity(self) -> Severity:
        return self.was or self.severity

    @property
    def is_problem(self) -> bool:
        return self.severity != "note"


def worst(levels: Iterable[str]) -> Verdict:
    """The verdict for these severities or verdicts."""
    return VERDICTS[max((RANK[level] for level in levels), default=0)]
