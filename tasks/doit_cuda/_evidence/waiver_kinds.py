"""Warns of a waiver that names no known kind of finding. It is no error, as records of earlier releases hold others."""

from functools import cache

from .._core import console
from .._core.errors import nearest
from .._model import kinds
from .._project.waivers import Waiver


@cache  # one command may open the runs several times
def warn_of_unknown_kinds(waivers: tuple[Waiver, ...]) -> None:
    if not waivers:
        return
    names = [entry["name"] for group in kinds.read_groups() for entry in group["kind"]]
    known = [name.lower() for name in names]
    of_metrics = tuple(name.removeprefix(kinds.ANY_METRIC) for name in names if name.startswith(kinds.ANY_METRIC))
    for number, waiver in enumerate(waivers, 1):
        kind = waiver.kind.lower()
        if kind in known or kind.endswith(of_metrics):
            continue
        advice = nearest(kind, known, "`doit judge FILE format=json` shows each finding's kind.")
        console.warn(
            f"warning: waiver {number} names kind = {waiver.kind!r}, which no finding of this release has. {advice}"
        )
