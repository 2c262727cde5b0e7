"""From a text that someone saved to an observation for each run in it, with the facts of that run's machine."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._core.text import valid_utf8
from .._model.catalogue import PROBE
from .._model.collective import Collectives
from .._model.finding import Finding
from .._model.machine import Machine
from .._model.observation import Metrics, Observation
from .._model.output import Output
from . import all_formats, by_uuid, hosts, pasted
from .formats import load_readers, nccl_tests
from .formats.nvidia_smi_xml import EDGES, NOT_WHOLE

_HOST_NOT_KNOWN = Finding(
    "note",
    [],
    "The file covers several machines and does not say which these driver facts belong to, "
    "so they were judged separately. "
    "Keep a file for each host, or put the host before each line.",
    "host not known",
)


class Beside(NamedTuple):
    """The file NAME.xml beside a log."""

    path: str
    text: str
    #: What to say if it gives no facts.
    problem: str = NOT_WHOLE


def observations(text: str, name: str, beside: Beside | None) -> list[Observation]:
    """`name` is the file's. A run's facts come from the file beside it, and from the text itself."""
    if not beside:
        return list(_by_host(text, ""))
    if not _facts_in(pasted.as_shown(beside.text)).names:
        found = list(_by_host(text, ""))
        message = valid_utf8(f"{beside.path} {beside.problem}, so this log was judged without it.")
        remark = Finding("warn", [], message, "facts not used")
    else:
        found = list(_by_host(text, beside.text))
        if any(each.results for each in found) or _facts_in(_tidy(text)).has_facts:
            return found
        message = f"{name} holds no output of a benchmark or NVIDIA's driver, so only {beside.path} was judged."
        remark = Finding("unknown", [], valid_utf8(message), "unreadable")
    return [each._replace(remarks=[*each.remarks, remark]) for each in found]


@dataclass
class _Part:
    """What stands under one host's name, or under none."""

    text: str = ""
    runs: list[Output | Metrics | Collectives] = field(default_factory=list)
    machine: Machine = field(default_factory=Machine)


def _read_part(text: str) -> _Part:
    reading = all_formats.read(text)
    for gpu in reading.machine.gpus:
        if gpu.facts:  # the facts may have been saved during the run, and list the benchmark itself
            gpu.facts.processes = [each for each in gpu.facts.processes if not re.search(f"nvbandwidth|{PROBE}", each)]
    return _Part(text, list(reading.runs), reading.machine)


def _facts_in(text: str) -> Machine:
    return _read_part(text).machine


def _tidy(text: str) -> str:
    """To undo a chat's escapes would also undo the XML's."""
    return pasted.as_shown(text) if any(edge in text for edge in EDGES) else pasted.normalise(text)


def _joined(*texts: str) -> str:
    return "\n".join(filter(None, texts))


def _short_name(host: str) -> str:
    is_address = host.replace(".", "").isdigit()
    return host if is_address else host.partition(".")[0].lower()


def _by_host(log: str, beside: str) -> Iterator[Observation]:
    (in_log, in_beside), asked = hosts.split(nccl_tests.join_tasks(_tidy(log)), _tidy(beside))
    parts = {host: _read_part(_joined(in_beside.get(host, ""), in_log.get(host, ""))) for host in in_log | in_beside}
    unnamed = parts.pop("", _Part())
    is_of_several_hosts = len({run.host for run in unnamed.runs}) > 1

    # A run may name its host, though no launcher does.
    by_name = {_short_name(host): part for host, part in parts.items()}
    runs, unnamed.runs = unnamed.runs, []
    for run in runs:
        by_name.get(_short_name(run.host), unnamed).runs.append(run)

    if len(parts) == 1 and not is_of_several_hosts:
        (only,) = parts.values()
        if _is_same_machine(unnamed, only):
            only.runs += unnamed.runs
            only.text = _joined(unnamed.text, only.text)
            if unnamed.machine.has_facts:
                only.machine = _facts_in(only.text)
            unnamed = _Part()

    for host, part in parts.items():
        if host in asked and not (part.runs or part.machine.has_facts):
            said = next((line.strip() for line in part.text.split("\n") if line.strip()), "nothing")
            yield Observation(None, Machine(gaps=[f"{host} gave no facts: {said[:200].rstrip('.')}."]), host=host)
        else:
            run_hosts = {_short_name(run.host) for run in part.runs if run.host}
            yield from _of_part(host, part, is_of_several_hosts=len(run_hosts) > 1)
    for each in _of_part("", unnamed, is_of_several_hosts=is_of_several_hosts):
        yield each._replace(remarks=[_HOST_NOT_KNOWN]) if parts and not unnamed.runs else each


def _is_same_machine(unnamed: _Part, named: _Part) -> bool:
    """Whether each adds what the other lacks, as when `journalctl -k` follows the XML. `named` is the only host."""
    if any(run.host for run in unnamed.runs) or by_uuid.holds_several_machines(unnamed.text):
        return False
    if unnamed.machine.has_answers and named.machine.has_answers:
        return False
    return unnamed.machine.xids is None or not named.machine.has_facts


def _of_part(host: str, part: _Part, *, is_of_several_hosts: bool) -> Iterator[Observation]:
    """A collective may span many machines, so the facts beside it get a record of their own."""
    is_mixed = part.machine.has_facts and (is_of_several_hosts or by_uuid.holds_several_machines(part.text))
    for run in part.runs:
        has_own_facts = not (is_mixed or isinstance(run, Collectives))
        yield Observation(run, part.machine if has_own_facts else Machine(), host=run.host or host)
    if is_mixed:
        yield from _unplaced_facts(host, part.text)
    elif part.machine.has_facts and all(isinstance(run, Collectives) for run in part.runs):
        yield Observation(None, part.machine, host=host)


def _unplaced_facts(host: str, text: str) -> Iterator[Observation]:
    """The facts of several machines, of which no run can be told to be the owner."""
    answers, rest = by_uuid.split(text)
    pieces = [(host or uuid, answer) for uuid, answer in answers.items()]
    pieces += [(host, stretch) for between in rest for stretch in _split_before_runs(between)]
    for name, piece in pieces:
        if (machine := _facts_in(piece)).has_facts:
            yield Observation(None, machine, [_HOST_NOT_KNOWN], host=name)


def _split_before_runs(text: str) -> Iterator[str]:
    stretch: list[str] = []
    for line in text.split("\n"):
        if any(reader.line_start and reader.is_only_a_first_line(line) for reader in load_readers()):
            yield "\n".join(stretch)
            stretch = []
        stretch.append(line)
    yield "\n".join(stretch)
