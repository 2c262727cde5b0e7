"""keep_days: removes old runs that passed. A run that did not pass at any try stays, and so does a node's latest."""

import os
import time
from collections import defaultdict

from .._core import fs
from .._model.record import timestamp
from .._project.project import Project
from . import run_files, saved
from .index import Index

_DAY = 24 * 3600
#: Pruning lists the folder, so it waits for this share of keep_days to go by, and for a day at most.
_PAUSE = 0.05


def prune(project: Project, index: Index) -> None:
    keep, now = (project.settings.keep_days or 0) * _DAY, time.time()
    marker = project.outputs / ".index" / "pruned"
    last_keep, last_time = fs.load(marker) or (None, 0)
    if last_keep == keep and 0 <= now - last_time < min(_PAUSE * keep, _DAY):
        return
    oldest = timestamp(max(now - keep, 0))
    runs: dict[str, list[str]] = defaultdict(list)
    for name in os.listdir(project.runs):
        if (ours := run_files.parse(name)) and ours.is_ours and ours.time <= oldest:
            runs[ours.stem].append(name)
    if runs:
        index.check_against_folder()
        index.update()
    latest = {run.file for each in index.latest().values() for run in each.runs}
    removed = []
    try:
        for names in runs.values():
            if latest.isdisjoint(names) and _may_go(project, names, oldest):
                # The record goes last: raw output that is left without one would stay for ever.
                for name in sorted(names, key=lambda each: each.endswith(".json")):
                    (project.runs / name).unlink(missing_ok=True)
                    removed.append(name)
    finally:
        index.note_changes(removed=[name for name in removed if name.endswith((".json", ".txt"))])
    fs.save(marker, [keep, now])


def _may_go(project: Project, names: list[str], oldest: str) -> bool:
    records = [each for name in names if name.endswith(".json") for each in saved.from_file(f"{project.runs}/{name}")]
    has_waived_finding = any(finding.was for each in records for finding in each.findings)
    are_old_passes = all(each.verdict == "pass" and each.time and each.time <= oldest for each in records)
    return bool(records) and are_old_passes and not has_waived_finding
