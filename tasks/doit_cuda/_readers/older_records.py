"""Translates the records of releases d930a3b and 471e2a1, which kept some of a finding's data only in its words.

This is the only code that reads a message. The words below are those that these releases stored, so they never change.
"""

import re

from msgspec.structs import replace

from .._model import kinds
from .._model.finding import Finding, Rule, Subject
from .._model.record import REVISION, Record

_RULES_BY_KIND = {
    "beyond the site's floor": Rule.FLOORS,
    "unused floor": Rule.FLOORS,
    kinds.SLOWER_THAN_LIKE_NODES: Rule.LIKE_NODES,
    kinds.ODD_DRIVER: Rule.LIKE_NODES,
    kinds.ODD_VBIOS: Rule.LIKE_NODES,
    kinds.MEASURED_AGAIN: Rule.FIRST_TRY,
    kinds.SLOWER_THAN_IT_WAS: Rule.PAST,
    "failure not retested": Rule.PAST,
    "often needs a second try": Rule.PAST,
    "failed before": Rule.PAST,
    "GPUs not counted": Rule.GPU_COUNT,
    "waiver": Rule.WAIVERS,
}
_ABOUT_LINKS = {kinds.SLOW_HOST_LINK, kinds.SLOW_PAIR, kinds.SLOW_PEER_LINKS, kinds.SLOW_PCIE_PEERS}
_FLOOR = re.compile(r": (?P<test>\S+) is .* limit in floors= is (?P<limit>\d+(?:\.\d+)?(?:e[-+]\d+)?)\.")
_REQUIRED_GPUS = re.compile(r"this site requires (\d{1,9})")
_ONE_OF_TWO, _STRICT, _WAIVED = (
    "This showed in only one of two runs.",
    " With strict=true, this warning fails.",
    " Waived",
)


def translate(record: Record) -> Record:
    """Only adds keys. A record of the present revision is returned as it is."""
    if record.revision >= REVISION:
        return record
    tests = {each.test for each in record.measurements} if record.findings else set()
    return replace(record, findings=[_translate(each, tests) for each in record.findings], revision=REVISION)


def _translate(finding: Finding, tests: set[str]) -> Finding:
    words = finding.message
    is_waived = finding.severity == "note" and finding.was is not None
    if is_waived:
        words = words.partition(_WAIVED)[0]
    finding = replace(finding, rule=_RULES_BY_KIND.get(finding.kind, Rule.RUN))
    if finding.kind == kinds.MISSING_GPU and "like nodes" in words:
        finding = replace(finding, rule=Rule.LIKE_NODES)
    elif finding.kind == kinds.MISSING_GPU and (required := _REQUIRED_GPUS.search(words)):
        finding = replace(finding, rule=Rule.GPU_COUNT, limit=int(required[1]))
    elif finding.rule is Rule.FLOORS and (floor := _FLOOR.search(words)):
        finding = replace(finding, test=floor["test"], limit=float(floor["limit"]))
    if finding.kind in _ABOUT_LINKS:
        finding = replace(finding, subject=Subject.LINK)
    if finding.own_severity != "note":
        named = tests.intersection(re.findall(r"\w+", words)) - {finding.test}
        finding = replace(finding, seen_in=sorted(named), unconfirmed=_ONE_OF_TWO in words)
    if not is_waived:
        return finding
    if words.endswith(_STRICT):
        return replace(finding, unwaived=replace(finding, severity="fail", message=words))
    return replace(finding, unwaived=replace(finding, severity=finding.own_severity, was=None, message=words))
