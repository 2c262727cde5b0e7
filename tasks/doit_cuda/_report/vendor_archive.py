"""One node's evidence as an archive: what a vendor needs for a return."""

import glob
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from .._core import console, fs, node_sets
from .._core.errors import Error
from .._evidence import archive, run_files
from .._evidence.fleet_status import FleetStatus
from .._model.finding import worst
from .._model.gpu import Gpu
from .._model.record import Key, Record, timestamp
from .._project.project import Project
from . import csv_rows, fault_list, html, terminal

_CONTENTS = """\
summary.txt       this text, with every fault that the node has had
report.html       the faults and the latest runs, for a browser
measurements.csv  the figures of the latest runs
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
    nodes, missing = status.runs.choose_nodes()
    for node in nodes:
        faults = status.ledger.of(node).faults
        files = {project.runs / run.file for key in keys_of[node] for run in status.past(key)}
        files.update(*(files_of[run_files.host_in_names(name)] for name in status.ledger.nodes.names_of(node)))
        for source in filter(None, (run_files.parse(Path(fault.source).name) for fault in faults)):
            files.update(project.runs.glob(f"{glob.escape(source.stem)}.*"))  # the GPU may have come from another node
        path, verdict = _pack(project, status, node, keys_of[node], sorted(files))
        closed = sum(not fault.is_open for fault in faults)
        console.say(f"{project.shown(path)}: {verdict}" + (f" now, after {closed} closed fault(s)" if closed else ""))
    if missing:
        advice = "Measure first, with `doit` or `doit fleet`."
        if known := status.runs.list_nodes():
            advice = f"There are runs of {node_sets.fold(known)}: choose among those with nodes=."
        raise Error(f"{project.shown(project.runs)}/ holds no run of {node_sets.fold(missing)}.", advice)


def _pack(
    project: Project, status: FleetStatus, node: str, keys: Sequence[Key], files: Iterable[Path]
) -> tuple[Path, str]:
    """`keys` are the node's, and `files` its runs. Returns the archive and the node's verdict."""
    records = [*status.records(keys), *status.unreadable(node)]
    name = f"evidence-{fs.safe_name(node)}"
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        html.write(report, status.runs, records, status.past, status.ledger.of(node).faults)
        made = {
            "summary.txt": "\n".join(_summary(status, node, keys, records)).encode(errors="backslashreplace") + b"\n",
            "report.html": report.read_bytes(),
            "measurements.csv": "\n".join([csv_rows.HEADING, *map(csv_rows.rows, records), ""]).encode(),
        }
    stored = ((f"runs/{file.relative_to(project.runs)}", file.read_bytes()) for file in files)
    path = project.dist / f"{name}.tar.gz"
    archive.write(path, name, chain(made.items(), stored), mtime=int(time.time()))
    return path, worst(record.verdict for record in records)


def _describe_gpu(gpu: Gpu) -> str:
    facts = {"serial": gpu.serial, "module": gpu.module, "VBIOS": gpu.vbios, "UUID": gpu.uuid}
    known = [f"{label} {fact}" for label, fact in facts.items() if fact not in ("", None)]
    return ", ".join([f"{gpu}: {gpu.name}", *known])


def _summary(status: FleetStatus, node: str, keys: Sequence[Key], records: Sequence[Record]) -> Iterator[str]:
    yield f"Evidence for {node}, collected at {timestamp()} by doit-cuda.\n"
    for fault in sorted(status.ledger.of(node).faults, key=lambda each: not each.is_open):
        yield fault_list.describe(replace(fault, source=fault.source and f"runs/{Path(fault.source).name}"))
        yield f"  The GPU that failed: {_describe_gpu(fault.gpu)}\n" if fault.gpu else ""
    yield f"The node's verdict now: {worst(record.verdict for record in records)}\n"
    oldest_first = sorted(records, key=lambda each: each.time)
    by_slot = {gpu.pci or str(gpu.index): gpu for record in oldest_first for gpu in record.gpus}
    # The latest runs of a node that is down have seen no GPU.
    if gpus := list(by_slot.values()) or status.ledger.nodes.get(node).gpus:
        yield "The GPUs that were last seen in the node:"
        yield from map(_describe_gpu, gpus)
    for record in records:
        yield f"\nAt {record.time}:\n{terminal.describe(record)}"
    for key in keys:
        past = status.past(key)
        if passed := [each for each in past if each.verdict == "pass"]:
            yield f"\nThe last run of {key[1]} that passed: {passed[-1].time}  (runs/{passed[-1].file})"
        if troubled := [each for each in past if each.verdict != "pass"]:
            yield f"\nRecent runs of {key[1]} that did not pass:"
            yield from (f"  {each.time}  {each.verdict}: {each.problem}  (runs/{each.file})" for each in troubled)
    yield f"\n{_CONTENTS}"
