"""A site's own limits, from floors=. They need only a record, so they apply to a stored one too."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._model.catalogue import Link
from .._model.record import Finding, Measurement, Record
from .case import named

_KIND = "beyond the site's floor"


def names(each: Measurement) -> list[str]:
    """What a floor for this measurement may be called. One on a test with three matrices holds for each direction."""
    part = each.meaning.part
    return [each.test] if part in ("", "total") else [each.test, each.test.removesuffix(f"_{part}")]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def for_model(floors: Mapping[str, float], gpu: str) -> dict[str, float]:
    """By test. A table fits if the GPU's name has all its words, and the one with the most words has the last."""
    parts = sorted((name.rpartition("/") for name in floors), key=lambda each: len(_words(each[0])))
    return {test: floors[model + slash + test] for model, slash, test in parts if _words(model) <= _words(gpu)}


def apply(record: Record, floors: Mapping[str, float]) -> None:
    if not floors:
        return
    by_model = {gpu.name: for_model(floors, gpu.name) for gpu in record.gpus} or {"": for_model(floors, "")}
    findings = [] if _is_in_doubt(record) else _findings(record, by_model)
    tables = {name.rpartition("/")[0] for name in floors} - {""}
    if tables and (others := [gpu for gpu in by_model if not any(_words(each) <= _words(gpu) for each in tables)]):
        text = f"floors= has tables for {', '.join(sorted(tables))}, and none for {others[0] or 'an unnamed GPU'}."
        findings += [Finding("note", [], text, "unused floor")] if record.gpus else []
    measured = {name for cells in record.by_test().values() for name in names(cells[0])}
    if (unused := sorted(set().union(*by_model.values()) - measured)) and not record.has_metrics:
        text = f"floors= names tests that were not measured: {', '.join(unused)}."
        findings.append(Finding("note", [], text, "unused floor"))
    # A stored record may have been held against the same floors, and say more of them since.
    stated = [finding.message for finding in record.findings]
    record.add(*(new for new in findings if not any(old.startswith(new.message) for old in stated)))


def _findings(record: Record, by_model: Mapping[str, Mapping[str, float]]) -> list[Finding]:
    """For each GPU or pair, the figure that is furthest beyond its floor."""
    beyond = []
    for cells in record.by_test().values():
        sign = 1 if cells[0].direction == "lower" else -1
        for model, floors in by_model.items():
            floor = next((floors[name] for name in names(cells[0]) if name in floors), None)
            if floor and floor not in (cells[0].least, cells[0].most):
                own = (
                    each for each in cells if all(record.gpus[gpu].name == model for gpu in _gpus(record, each)[-1:])
                )
                beyond += [(excess, each, floor) for each in own if (excess := sign * (each.value / floor - 1)) > 0]
    beyond.sort(key=lambda item: (item[0], item[1].test))
    worst = {_gpus(record, each): (each, floor) for _, each, floor in beyond}
    return [_finding(record, gpus, *worst[gpus]) for gpus in sorted(worst)]


def _is_in_doubt(record: Record) -> bool:
    """Another process slows any link, and a program that did not finish may have printed half a figure."""
    kinds = {finding.kind for finding in record.findings}
    return "GPU in use" in kinds or ("benchmark error" in kinds and record.has_metrics)


def _gpus(record: Record, each: Measurement) -> tuple[int, ...]:
    ends = {each.row, each.column} if each.meaning.link is Link.PEER else {each.column}
    return () if each.is_metric else tuple(sorted(index for index in ends if index < len(record.gpus)))


def _finding(record: Record, gpus: tuple[int, ...], each: Measurement, floor: float) -> Finding:
    subject = named([record.gpus[index] for index in gpus]) if gpus else "The host"
    text = f"{subject}: {each.test} is {each.value:.1f} {each.unit}, and this site's limit in floors= is {floor:g}."
    return Finding("fail", list(gpus), text, _KIND, each.test)
