"""One node's evidence as an archive: what a vendor needs for a return."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from .._core import console, fs, node_sets
from .._core.errors import Error
from .._evidence import archive, run_files
from .._evidence.fleet_status import FleetStatus
from .._model.finding import worst
from .._model.record import Key, Record, timestamp
from .._project.project import Project
from . import csv_rows, html, terminal

_CONTENTS = """\
summary.txt       this text
report.html       the same for a browser, with each figure and its history
measurements.csv  the latest figures
runs/             every stored run: its record (.json), raw output (.txt) and what the driver and the kernel said
SHA256SUMS        check with `sha256sum -c SHA256SUMS`"""


def write_all(project: Project, status: FleetStatus) -> None:
    """An archive for each node that nodes= names, or for this machine."""
    keys_of: dict[str, list[Key]] = defaultdict(list)
    for node, check in status.keys:
        keys_of[node].append((node, check))
    files_of = defaultdict(set)
    for path in filter(Path.is_file, project.runs.glob("*")):
        files_of[run_files.host_of(path.name)].add(path)
    wanted = node_sets.expand(project.settings.nodes) if project.settings.nodes else [os.uname().nodename]
    stored_names = {name: _stored_names(name, keys_of) for name in wanted}
    for node in dict.fromkeys(each for names in stored_names.values() for each in names):
        files = {project.runs / run.file for key in keys_of[node] for run in status.index.past(key)}
        path, verdict = _pack(project, status, keys_of[node], sorted(files | files_of[run_files.host_in_names(node)]))
        console.say(f"{project.shown(path)}: {verdict}")
    if missing := [name for name in wanted if not stored_names[name]]:
        advice = "Measure first, with `doit run_bandwidth` or `doit fleet`."
        if keys_of:
            advice = f"It has runs of {node_sets.fold(keys_of)}: name some with nodes=."
        raise Error(f"{project.shown(project.runs)}/ holds no run of {node_sets.fold(missing)}.", advice)


def _stored_names(name: str, stored: Collection[str]) -> list[str]:
    """Slurm knows a node by its short name, and the node may call itself by its full one."""
    return [each for each in stored if name in (each, each.partition(".")[0]) or name.partition(".")[0] == each]


def _pack(project: Project, status: FleetStatus, keys: Sequence[Key], files: Iterable[Path]) -> tuple[Path, str]:
    """`keys` are one node's, and `files` its runs. Returns the archive and the node's verdict."""
    node = keys[0][0]
    records = [*status.records(keys), *status.unreadable(node)]
    name = f"evidence-{fs.safe_name(node)}"
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        html.write(report, records, status.index.past, project.settings)
        made = {
            "summary.txt": "\n".join(_summary(status, keys, records)).encode(errors="backslashreplace") + b"\n",
            "report.html": report.read_bytes(),
            "measurements.csv": "\n".join([csv_rows.HEADING, *map(csv_rows.rows, records), ""]).encode(),
        }
    stored = ((f"runs/{file.relative_to(project.runs)}", file.read_bytes()) for file in files)
    path = project.dist / f"{name}.tar.gz"
    archive.write(path, name, chain(made.items(), stored), mtime=int(time.time()))
    return path, worst(record.verdict for record in records)


def _summary(status: FleetStatus, keys: Sequence[Key], records: Sequence[Record]) -> Iterator[str]:
    yield f"Evidence for {keys[0][0]}, collected at {timestamp()} by doit-cuda."
    yield f"Verdict: {worst(record.verdict for record in records)}\n"
    gpus = {gpu.pci or str(gpu.index): gpu for record in records for gpu in record.gpus}
    for gpu in gpus.values():
        facts = {"serial": gpu.serial, "module": gpu.module, "VBIOS": gpu.vbios, "UUID": gpu.uuid}
        known = [f"{label} {fact}" for label, fact in facts.items() if fact not in ("", None)]
        yield ", ".join([f"{gpu}: {gpu.name}", *known])
    for record in records:
        yield f"\nAt {record.time}:\n{terminal.describe(record)}"
    for key in keys:
        if troubled := [each for each in status.index.past(key) if each.verdict != "pass"]:
            yield f"\nRecent runs of {key[1]} that did not pass:"
            yield from (f"  {each.time}  {each.verdict}: {each.problem}  (runs/{each.file})" for each in troubled)
    yield f"\n{_CONTENTS}"
