"""The record of a benchmark process that we ran, here or on a node."""

from __future__ import annotations

import signal
from collections.abc import Mapping, Sequence

from .._judge.verdict import judge
from .._measure.output import Output
from .._measure.parse import parse
from .._measure.parse_text import errors_in
from .._measure.record import Facts, Finding, Record
from .._measure.runner import OUTPUT_LIMIT
from .._process import Cut, Result
from .._settings import Settings


def affinity_failed(result: Result) -> bool:
    complaint = result.stderr[-4096:] + result.stdout[-4096:]
    return bool(result.code) and not result.cut and (b"affinity" in complaint.lower() or b"HandleByUUID" in complaint)


def _ending(result: Result, timeout: float) -> str:
    if result.cut is Cut.TIMEOUT:
        return (
            f"it was stopped at the timeout of {timeout:g} s. "
            f"A bad link can hang it; if the machine is only slow, raise timeout="
        )
    if result.cut:
        return f"it was stopped after printing more than {OUTPUT_LIMIT >> 20} MiB"
    if result.code < 0:
        return f"it crashed ({signal.strsignal(-result.code) or result.code})"
    return f"it exited with code {result.code}: {result.complaint}" if result.code else ""


def to_record(
    result: Result, benchmark: str, tests: Sequence[str], facts: Mapping[str, Facts], settings: Settings, timeout: float
) -> Record:
    outputs = parse(result.stdout[: 1 << 16] if result.cut is Cut.FLOOD else result.stdout)
    output = outputs[-1] if outputs else Output(benchmark)
    output.errors += errors_in(result.stderr[-65536:].decode(errors="replace"))
    output.unfinished = False  # how the process ended says more
    if (ending := _ending(result, timeout)) and (result.cut or result.code < 0 or not output.errors):
        output.errors.append(ending)
    if not (outputs or output.errors):
        output.errors.append("nothing that looks like its output")
    try:
        result.stdout.decode()
    except UnicodeDecodeError:
        output.damage.append("the output holds bytes that are not UTF-8")
    ran_through = not (result.code or result.cut)
    return judge(output, facts, settings.floors, [test for test in tests if test != "all"] if ran_through else ())


def worth_repeating(record: Record) -> bool:
    """One low sample is often noise. Wrong data never is."""
    return record.verdict == "fail" and all(finding.kind != "corrupt data" for finding in record.findings)


def settle(first: Record, second: Record) -> None:
    """Make the repeat's verdict stand for both runs: it fails only for what failed twice."""
    before = [finding for finding in first.findings if finding.severity == "fail"]
    blamed = {index for finding in before for index in finding.gpus or [-1]}
    confirmed = False
    for finding in second.findings:
        if finding.severity == "fail":
            if finding.kind == "corrupt data" or blamed.intersection(finding.gpus or [-1]):
                confirmed = True
            else:
                finding.severity = "warn"
                finding.message += " This showed in only one of two runs."
    if second.verdict == "fail" and not confirmed:
        second.verdict = "unknown" if any(each.severity == "unknown" for each in second.findings) else "warn"
    outcome = (
        "A second run confirmed the first" if confirmed else f"A second run did not confirm this: {before[0].message}"
    )
    second.add(Finding("note", [], f"{outcome.rstrip('.')} ({first.source}).", "measured again"))
