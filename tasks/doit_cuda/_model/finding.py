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

    severity: Severity
    gpus: list[int]
    message: str
    #: A few words that are the same on every node with this problem.
    kind: str = ""
    #: The test whose figures the finding rests on.
    test: str = ""
    #: The severity before a waiver or strict= changed it.
    was: Severity | None = None
    rule: Rule = Rule.RUN
    #: By default the finding's GPUs or, if it has none, the node.
    subject: Subject = Subject.NODE
    #: For Subject.PORT, such as "NVLink 3" or "mlx5_0 port 1".
    ports: list[str] = []
    #: Tests in which the problem showed, though the finding does not rest on their figures.
    seen_in: list[str] = []
    #: What was measured or counted, what a healthy part gives, and the site's own limit.
    value: float | None = None
    reference: float | None = None
    limit: float | None = None
    #: The run was repeated, and the problem showed in only one of the two.
    unconfirmed: bool = False
    #: For Xids: their device's address, their codes, the seconds from the boot to the last of them, and whether the
    #: driver has been started anew since.
    address: str = ""
    codes: list[int] = []
    logged_at: float | None = None
    before_restart: bool = False
    #: For an open fault: its id, and its GPU, which the run may not have seen.
    fault: str = ""
    card: Gpu | None = None
    #: For a finding that a waiver made a note of: the finding as it was, for when the waiver ends.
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
