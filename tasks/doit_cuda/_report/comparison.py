"""What `doit compare` prints."""

from collections import Counter

from .._core import console, node_sets
from .._core.errors import UNKNOWN
from . import csv_rows
from .changes import Change, Side, changes
from .fleet_changes import FleetChanges, fleet_changes

#: From so many nodes on, the changes are summed up.
_FLEET = 3
_MOST_NODES = 50


def show(old: Side, new: Side, output_format: str) -> int:
    """Returns the exit code, which is 0 if any figure is on both sides."""
    if old.drivers and new.drivers and old.drivers != new.drivers:
        console.say(f"Driver: {', '.join(sorted(old.drivers))} -> {', '.join(sorted(new.drivers))}")
    console.say(f"Verdict: {old.verdict} -> {new.verdict}")
    found = list(changes(old, new))
    for change in found:
        csv_rows.emit(change, output_format)
    if max(len(old.values), len(new.values)) >= _FLEET:
        lines = _describe_fleet(fleet_changes(found))
    else:
        with_host = len(old.values) + len(new.values) > 2
        lines = [_describe(each, with_host=with_host) for each in found if each.outcome != "same"]
    outcomes = Counter(change.outcome for change in found)
    same = outcomes.pop("same", 0)
    changed = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()) or "No change"
    console.say("\n".join([*lines, f"{changed} among {len(found)} figure(s); {same} within noise."]))
    return 0 if any(change.outcome not in ("gone", "new") for change in found) else UNKNOWN


def _describe(item: Change, *, with_host: bool) -> str:
    place = f"{item.host + ' ' if with_host else ''}{item.test}, {item.link}"
    if item.old is None or item.new is None:
        return f"  {item.outcome}: {place}: {_figure(item.old or item.new or 0)} {item.unit}, measured on one side only"
    relative = _percent((item.new - item.old) / abs(item.old) if item.old else None)
    return (
        f"  {item.outcome}: {place}: {_figure(item.old)} -> {_figure(item.new)} "
        f"{item.unit} ({relative}; up to {item.noise:.0%} counts as noise)"
    )


def _describe_fleet(found: FleetChanges) -> list[str]:
    width = max((len(each.test) for each in found.shifts), default=0)
    heading = f"  {'test':{width}}  {'old median':>10}  {'new median':>10}  {'change':>7}  {'nodes':>5}"
    lines = [heading] if found.shifts else []
    for each in found.shifts:
        figures = f"{_figure(each.old):>10}  {_figure(each.new):>10}  {_percent(each.relative):>7}  {each.nodes:5}"
        lines.append(f"  {each.test:{width}}  {figures}  {each.unit}, {each.outcome}")
    if found.outliers:
        names = node_sets.fold(each.change.host for each in found.outliers)
        lines.append(f"Differ from the rest ({len(found.outliers)}): {names}")
    for item, shift, _, links in found.outliers[:_MOST_NODES]:
        others = f", and {links - 1} more of this node's figures differ" if links > 1 else ""
        lines.append(f"{_describe(item, with_host=True)}; the rest moved {_percent(shift.relative)}{others}")
    for outcome, nodes in found.one_sided.items():
        side = "old" if outcome == "gone" else "new"
        lines.append(f"Have figures on the {side} side only ({len(nodes)}): {node_sets.fold(nodes)}")
    return [*lines, "format=csv or format=json gives every figure."]


def _percent(relative: float | None) -> str:
    return "from 0" if relative is None else f"{relative:+.1%}"


def _figure(value: float) -> str:
    return f"{value:.3g}" if 0 < abs(value) < 1 else f"{value:.2f}"
