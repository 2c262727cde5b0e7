"""Which failures of a live check open a fault, and of what nature."""

import datetime
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from .._model import kinds
from .._model.catalogue import NETWORK, OPEN_FAULTS, PROBE, test_of
from .._model.fault import MOVED, RECURRED, REPLACED, RESET, Event, Fault, Nature, Retest
from .._model.finding import Finding, Rule
from .._model.gpu import Gpu
from .._model.port import Port
from .._model.record import Record
from .._project.settings import DEFAULT_TESTS, OF_THE_LAUNCHER
from .counter_rules import asks_for_reset
from .xid_table import FAILED_REMAPPING

#: An event that comes back within so many days shows damage.
DAYS_TO_RECUR = 30
_DAMAGE = {kinds.CORRUPT_DATA, kinds.WRONG_RESULT, kinds.REMAP_FAILED, kinds.WORN_MEMORY, kinds.WRONG_DATA_OVER_NETWORK}
_EVENTS = {kinds.XID, kinds.LOST_GPU, kinds.UNCORRECTABLE, kinds.RECOVERY_NEEDED}
# What is found in these rests on no test.
_DRIVERS_CHECKS = ("counters", "NVLink states", "NVLink errors")


def nature_of(finding: Finding) -> Nature:
    if finding.kind in _DAMAGE or FAILED_REMAPPING in finding.codes:
        return Nature.DAMAGE
    return Nature.EVENT if finding.kind in _EVENTS else Nature.STATE


def shows_a_fault(finding: Finding) -> bool:
    """The site's policy makes none. Under a waiver, an event is still remembered for when the waiver ends."""
    is_the_hardwares = finding.rule in (Rule.RUN, Rule.LIKE_NODES) and finding.own_severity == "fail"
    return is_the_hardwares and (finding.severity == "fail" or nature_of(finding) is not Nature.STATE)


def faults_in(record: Record, known_gpus: Sequence[Gpu] = ()) -> Iterator[tuple[Finding, Fault]]:
    """A fault for each GPU that a failure blames. `known_gpus` are those of earlier runs, which name a lost one."""
    if record.benchmark not in OPEN_FAULTS:
        return
    for finding in filter(shows_a_fault, record.findings):
        for gpu in _blamed_gpus(finding, record, known_gpus) or [None]:
            yield finding, _make_fault(finding, record, gpu)


def _blamed_gpus(finding: Finding, record: Record, known_gpus: Sequence[Gpu]) -> Sequence[Gpu | None]:
    if finding.kind == kinds.SLOWER_THAN_LIKE_NODES:  # it names all the GPUs, and the cause is in none of them
        return []
    if finding.gpus:
        return [gpu for gpu in record.gpus if gpu.index in finding.gpus]
    if finding.address:
        return [gpu for gpu in known_gpus if gpu.pci == finding.address]
    listed = {gpu.pci for gpu in record.gpus}
    absent = [gpu for gpu in known_gpus if gpu.pci not in listed]
    lost = sum(each.kind == kinds.LOST_GPU and not each.address for each in record.own_findings)
    are_all_explained = len(absent) == {kinds.LOST_GPU: lost, kinds.MISSING_GPU: 1}.get(finding.kind)
    return absent if are_all_explained else []


def _blamed_port(finding: Finding, record: Record) -> Port | None:
    """Another port may have taken the name of one that is gone."""
    if finding.kind not in kinds.OF_A_PORT:
        return None
    named = (port for port in record.ports or () if port.name in finding.ports)
    return next((port for port in named if port.is_lost == (finding.kind == kinds.PORT_DOWN)), None)


def list_figures(record: Record, matrix: str, gpu: Gpu | None) -> list[float]:
    """Those of one GPU, or of the whole node, from the lowest."""
    cells = (each for each in record.by_test().get(matrix, ()) if each.direction == "higher")
    return sorted(each.value for each in cells if not gpu or gpu.index in each.ends)


def _list_asked_tests(record: Record) -> list[str]:
    """The probe has a set of its own in place of the default tests."""
    asked = record.settings.get("tests")
    names = list(map(str, asked)) if isinstance(asked, list | tuple) and record.measurements else []
    return [] if record.benchmark == PROBE and tuple(names) == DEFAULT_TESTS else names


def list_tests(record: Record) -> set[str]:
    """Those that gave figures, and those that were asked for."""
    return {*map(test_of, record.by_test()), *_list_asked_tests(record)}


def _as_typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _make_fault(finding: Finding, record: Record, gpu: Gpu | None) -> Fault:
    health = gpu.health if gpu else None
    # A failure that names no test may have been brought out by any, also by a test that gave no figures.
    tests = {test_of(finding.test)} if finding.test else list_tests(record).union(map(test_of, finding.seen_in))
    retest = Retest(
        tests=sorted(tests),
        burn=record.burn,
        asked_tests=_list_asked_tests(record),
        checks=[] if finding.test else [check for check in record.checks if check in _DRIVERS_CHECKS],
        addresses=[each.pci or str(each.index) for each in record.gpus],
        identities=[each.identity for each in record.gpus],
        launcher={name: _as_typed(value) for name, value in record.settings.items() if name in OF_THE_LAUNCHER},
        matrix=finding.test,
        figures=list_figures(record, finding.test, gpu),
        gpus_counted=int(finding.reference or 0) if finding.kind == kinds.MISSING_GPU else record.gpus_counted or 0,
    )
    if record.benchmark == NETWORK:
        retest.figures, retest.adapters = [finding.reference or 0], finding.ports
        retest.interface = str(record.settings.get("interface", ""))
    event = Event(record.boot or "", finding.codes, finding.logged_at)
    if health:
        event.uncorrected, event.asked_for_reset = health.uncorrected or 0, asks_for_reset(health)
        event.has_risen = "uncorrected" in health.risen | health.risen_between
    return Fault(
        node=record.node,
        kind=finding.kind,
        nature=nature_of(finding),
        opened=record.time,
        message=(finding.unwaived or finding).message,
        check=record.check,
        source=record.source,
        gpu=gpu.card if gpu else None,
        address=gpu.pci if gpu else finding.address,
        port=_blamed_port(finding, record),
        value=finding.value,
        retest=retest,
        event=event,
    )


def with_its_past(fault: Fault, earlier: Sequence[Fault]) -> Fault:
    """Returns a new fault, made graver if its event has happened before."""
    if fault.nature is not Nature.EVENT:
        return fault
    start = datetime.date.fromisoformat(fault.opened[:10]) - datetime.timedelta(DAYS_TO_RECUR)
    before = [each for each in earlier if _may_be_of_the_same_part(each, fault) and each.opened >= str(start)]
    before = [each for each in before if (each.gpu or _ended_by(each) != REPLACED) and not _is_same_event(each, fault)]
    if not before:
        return fault
    message = f"{fault.message} The same happened at {max(each.opened for each in before)}."
    return replace(fault, nature=Nature.DAMAGE, message=message)


def _may_be_of_the_same_part(old: Fault, new: Fault) -> bool:
    """A GPU that was lost before any check had seen it could be any."""
    return old.is_like(new) or (old.kind == new.kind == kinds.LOST_GPU and not (old.gpu or old.address))


def _ended_by(fault: Fault) -> str:
    return fault.closings[-1].how if fault.closings else ""


def _is_same_event(old: Fault, new: Fault) -> bool:
    """A GPU that is still lost, or still asks for its reset, when someone has resolved the fault."""
    is_unchanged = (old.event.boot, old.event.uncorrected) == (new.event.boot, new.event.uncorrected)
    has_new_xid = (new.event.logged_at or 0) > (old.event.logged_at or 0)
    return is_unchanged and not (has_new_xid or new.event.has_risen) and _ended_by(old) not in (RECURRED, MOVED, RESET)


def travels_with_its_gpu(fault: Fault) -> bool:
    """A fault that was closed only because its GPU was taken out opens again where that GPU turns up."""
    return not fault.is_of_the_network and all(closing.how == REPLACED for closing in fault.closings)
