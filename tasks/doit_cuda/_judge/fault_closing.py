"""What closes a fault: in rules, and in words for the operator."""

import datetime
import shlex
from collections.abc import Iterator

from .._model import kinds
from .._model.catalogue import HEALTH, NETWORK, PROBE, Link
from .._model.fault import RECURRED, REPLACED, RESET, RETESTED, Event, Fault, Nature
from .._model.finding import Finding
from .._model.gpu import Gpu, Health
from .._model.port import Port
from .._model.record import Record
from . import ports
from .blame import SLOW_IN_ANY_FLEET
from .fault_opening import list_figures, list_tests
from .port_rules import HOUR

# A figure has changed, and not merely varied, if it is this much better.
_CLEARLY_BETTER = 1.1
#: In place of the check, for a fault that several checks have found.
SEVERAL_CHECKS = "checkup"
_TASKS = {"nvbandwidth": "run_bandwidth", PROBE: "probe", HEALTH: "health", SEVERAL_CHECKS: "checkup"}
_MOST_TESTS_NAMED = 4
_RETESTED = RETESTED, "the test was repeated, and no longer found the problem"


def closed_by(record: Record, fault: Fault) -> tuple[str, str] | None:
    """Returns how and why a new run of the fault's node closes the fault, if it does."""
    if record.time < fault.opened or any(each.own_severity == "unknown" for each in record.own_findings):
        return None
    if record.benchmark == NETWORK or fault.is_of_the_network:
        return _RETESTED if _is_network_retested(fault, record) else None
    if fault.port:
        return _RETESTED if _is_port_well(fault, fault.port, record) else None
    gpu = next(filter(fault.is_on, record.gpus), None)
    if not gpu and (spare := _successor(fault, record)):
        return REPLACED, f"another GPU ({spare.identity}) has its place"
    if fault.nature is Nature.STATE and _is_retested(fault, record, gpu):
        return _RETESTED
    if fault.nature is Nature.EVENT and (sign := _sign_of_reset(fault, record, gpu)):
        if any(each.own_severity == "fail" for each in _same_findings(fault, record, gpu)):
            return RECURRED, f"{sign}, and the error happened again"
        if _is_in_sight(fault, record, gpu) and "counters" in record.checks:
            return RESET, f"{sign}, and a check found nothing new"
    return None


def _is_network_retested(fault: Fault, record: Record) -> bool:
    """Among few or equally slow partners a slow link gets no finding, so the figures must have risen too."""
    retest = fault.retest
    adapters = {name for each in record.findings if each.kind == kinds.TRANSPORT for name in each.ports}
    is_same_test = (record.check, record.settings.get("interface", "")) == (fault.check, retest.interface)
    if not (is_same_test and fault.nature is Nature.STATE and adapters.issuperset(retest.adapters)):
        return False
    path = {gpu.index for gpu in record.gpus if gpu.pci == fault.address} if fault.gpu else {0}
    rates = [each.value for each in record.measurements if each.meaning.link is Link.NETWORK and each.column in path]
    needed = max(_CLEARLY_BETTER * (fault.value or 0), SLOW_IN_ANY_FLEET * max(retest.figures, default=0))
    doubts = (kinds.SLOW_NETWORK, kinds.DEAD_NETWORK, kinds.FEWER_ADAPTERS)
    is_in_doubt = any(each.kind in doubts and path.intersection(each.gpus or path) for each in record.own_findings)
    return bool(rates) and min(rates) >= needed and not is_in_doubt


def _is_port_well(fault: Fault, then: Port, record: Record) -> bool:
    """By what the fault itself holds, as the node's past may have been lost."""
    same = [port for port in record.ports or () if port.is_same(then)]
    port = max(same, key=lambda each: each.name == then.name, default=None)
    if not (port and port.is_active and ports.CHECK in record.checks):
        return False
    if fault.kind == kinds.PORT_DOWN:
        return True
    if fault.kind == kinds.SLOW_PORT:
        return port.rate >= (then.best_rate or 0)
    now, opened = (datetime.datetime.fromisoformat(each[:19]) for each in (record.time, fault.opened))
    has_waited = (now - opened).total_seconds() >= HOUR or record.boot != fault.event.boot
    failures = (each for each in _same_findings(fault, record, None) if each.own_severity == "fail")
    is_still_there = any(port.name in each.ports for each in failures)
    return has_waited and port.counters.keys() >= then.rises.keys() and not is_still_there


def _successor(fault: Fault, record: Record) -> Gpu | None:
    """The new GPU at the fault's address. One that the node had before has only been moved there."""
    if not (fault.gpu and fault.gpu.identity):
        return None
    spare = next((gpu for gpu in record.gpus if gpu.pci == fault.address and gpu.identity), None)
    return spare if spare and spare.identity not in fault.retest.identities else None


def _same_findings(fault: Fault, record: Record, gpu: Gpu | None) -> Iterator[Finding]:
    for finding in record.own_findings:
        is_there = not (gpu and finding.gpus) or gpu.index in finding.gpus
        has_other_codes = finding.codes and fault.event.codes and set(finding.codes).isdisjoint(fault.event.codes)
        if finding.kind == fault.kind and is_there and not has_other_codes:
            yield finding


def _is_in_sight(fault: Fault, record: Record, gpu: Gpu | None) -> bool:
    """Whether the run saw the fault's GPU, and those that it was held against."""
    if not gpu and (fault.gpu or (fault.address and fault.kind == kinds.LOST_GPU)):
        return False
    counted = max(record.gpus_counted or 0, record.gpus_present)
    seen = {each.pci or str(each.index) for each in record.gpus}
    if len(seen) < counted:  # some are hidden
        return seen >= set(fault.retest.addresses)
    is_whole = counted >= max(fault.retest.gpus_counted, len(fault.retest.addresses))
    return is_whole or counted == record.settings.get("gpus") or bool(gpu and gpu.identity)


def _is_retested(fault: Fault, record: Record, gpu: Gpu | None) -> bool:
    retest = fault.retest
    is_as_strong = record.burn >= retest.burn and set(retest.checks) <= set(record.checks)
    tests = list_tests(record)
    is_every_test = "all" in tests and record.check == fault.check
    if not (is_as_strong and (is_every_test or tests.issuperset(retest.tests))):
        return False

    figures = list_figures(record, retest.matrix, gpu)
    is_no_faster = all(now < _CLEARLY_BETTER * then for now, then in zip(figures, retest.figures, strict=False))
    if figures and len(figures) == len(retest.figures) and is_no_faster:  # its siblings may have become as slow
        return False

    def is_still_there(finding: Finding) -> bool:
        is_better = fault.value and finding.value and finding.value >= _CLEARLY_BETTER * fault.value
        if finding.own_severity == "warn":
            return finding.unconfirmed or not is_better
        return finding.own_severity == "fail"

    return _is_in_sight(fault, record, gpu) and not any(map(is_still_there, _same_findings(fault, record, gpu)))


def _sign_of_reset(fault: Fault, record: Record, gpu: Gpu | None) -> str:
    event, health = fault.event, gpu.health if gpu else None
    # Earlier releases did not store the boot's id.
    has_rebooted = event.boot != record.boot if event.boot and record.boot else (record.booted or "") > fault.opened
    if has_rebooted:
        return "the node was restarted"
    ended = (each for each in record.own_findings if each.before_restart and each.address == fault.address)
    if any(set(each.codes) & set(event.codes) and (each.logged_at or 0) >= (event.logged_at or 0) for each in ended):
        return "the driver was restarted"
    return reset_in_counters(event, health)


def reset_in_counters(event: Event, health: Health | None) -> str:
    """Returns what shows a reset of the GPU since the event, or ""."""
    if health and event.asked_for_reset and health.recovery == "none" and not health.errors:
        return "the driver no longer asks for a reset"
    if health and health.uncorrected is not None and health.uncorrected < event.uncorrected:
        return "the GPU's counters were reset"
    return ""


def what_closes(fault: Fault) -> str:
    """A scheduler skips a drained node, so this names only commands that reach one."""
    node = shlex.quote(fault.node)
    launcher = {"via": "ssh"} if fault.retest.launcher.get("via", "slurm") == "slurm" else fault.retest.launcher
    via = shlex.join(f"{name}={value}" for name, value in launcher.items())
    gpu = f" gpu={shlex.quote(_name_gpu(fault.gpu, fault))}" if fault.gpu else ""
    replacing = "when the GPU is replaced, or " if fault.gpu and not fault.is_of_the_network else ""
    last_ways = f"{replacing}by `doit resolve nodes={node}{gpu} kind={shlex.quote(fault.kind)} reason=TEXT`"
    if fault.nature is Nature.DAMAGE:
        return f"The fault closes only {last_ways}."
    if fault.is_of_the_network:
        same = "" if fault.check == NETWORK else " device=cpu"
        same += f" interface={shlex.quote(fault.retest.interface)}" if fault.retest.interface else ""
        retest = f"`doit network nodes={node},OTHERS {via}{same}`, with two healthy nodes or more as OTHERS,"
        return f"The fault closes when {retest} no longer finds the problem; or {last_ways}."
    task, settings = "health", ""
    if fault.nature is Nature.STATE and not fault.port:
        task, settings = _TASKS.get(fault.check, "probe"), _settings_of_retest(fault)
    benchmark = {"run_bandwidth": " benchmark=nvbandwidth", "checkup": ""}.get(task, f" benchmark={task}")
    from_afar = f"doit fleet nodes={node} {via}{benchmark}{settings}"
    check = f"`doit {task}{settings}` on the node, or `{from_afar}`,"
    if fault.kind in (kinds.PORT_DOWN, kinds.SLOW_PORT):
        return (
            f"The fault closes when {check} finds the port back at its earlier state and rate; or {last_ways}, "
            "which accepts the port as it is."
        )
    if fault.port:
        return f"The fault closes when {check} finds nothing new after an hour or a reboot; or {last_ways}."
    if fault.nature is Nature.STATE:
        return f"The fault closes when {check} no longer finds the problem; or {last_ways}."
    return f"The fault closes when {check} finds nothing new after a reset or a reboot; or {last_ways}."


def _name_gpu(gpu: Gpu, fault: Fault) -> str:
    """The GPUs of some boards share a serial."""
    is_shared = fault.retest.identities.count(gpu.identity) > 1
    return (gpu.uuid if is_shared else gpu.identity) or str(gpu.index)


def _settings_of_retest(fault: Fault) -> str:
    tests = fault.retest.tests
    settings = f" burn={fault.retest.burn:g}" if fault.retest.burn else ""
    if fault.check not in _TASKS:
        return " device=cpu"
    if fault.check in ("nvbandwidth", SEVERAL_CHECKS) and tests:
        settings += f" tests={','.join(tests) if len(tests) <= _MOST_TESTS_NAMED and 'all' not in tests else 'all'}"
    elif fault.check == PROBE and fault.retest.asked_tests:
        settings += f" tests={','.join(fault.retest.asked_tests)}"
    return settings
