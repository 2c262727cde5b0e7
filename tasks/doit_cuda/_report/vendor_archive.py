"""One node's evidence as an archive: what a vendor needs for a return."""

from __future__ import annotations

import hashlib
import io
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .._core import fs
from .._evidence import listing
from .._evidence.fleet_status import Picture
from .._judge.past import Key
from .._model.record import Record, timestamp, worst
from .._project.project import Project
from . import csv_rows, html, terminal

_CONTENTS = """\
summary.txt       this text
report.html       the same for a browser, with each figure and its history
measurements.csv  the latest figures
runs/             every stored run: its record (.json), raw output (.txt) and what the driver and the kernel said
SHA256SUMS        check with `sha256sum -c SHA256SUMS`"""


def pack(project: Project, picture: Picture, keys: Sequence[Key], files: Iterable[Path]) -> tuple[Path, str]:
    """`keys` are one node's, and `files` its runs. Returns the archive and the node's verdict."""
    node = keys[0][0]
    records = [*picture.records(keys), *picture.unreadable([listing.in_names(node)])]
    name = f"evidence-{fs.safe_name(node)}"
    with tempfile.TemporaryDirectory() as folder:
        html.write(report := Path(folder, "report.html"), records, picture.index.past, project.settings)
        made = {
            "summary.txt": "\n".join(_summary(picture, keys, records)).encode(errors="backslashreplace") + b"\n",
            "report.html": report.read_bytes(),
            "measurements.csv": "\n".join([csv_rows.HEADING, *map(csv_rows.rows, records), ""]).encode(),
        }
    sums = []
    path = project.dist / f"{name}.tar.gz"
    with fs.replacing(path) as scratch, tarfile.open(scratch, "w:gz", compresslevel=6) as archive:

        def add(member: str, content: bytes) -> None:
            info = tarfile.TarInfo(f"{name}/{member}")
            info.size, info.mtime = len(content), int(time.time())
            archive.addfile(info, io.BytesIO(content))
            sums.append(f"{hashlib.sha256(content).hexdigest()}  {member}\n")

        for member, content in made.items():
            add(member, content)
        for file in files:
            add(f"runs/{file.relative_to(project.runs)}", file.read_bytes())
        add("SHA256SUMS", "".join(sums).encode(errors="surrogateescape"))
    return path, worst(record.verdict for record in records)


def files_by_host(project: Project) -> dict[str, list[Path]]:
    """By a host's name as it is in file names."""
    files: dict[str, list[Path]] = {}
    for path in sorted(project.runs.glob("*")):
        if path.is_file():
            files.setdefault(listing.host_of(path.name), []).append(path)
    return files


def _summary(picture: Picture, keys: Sequence[Key], records: Sequence[Record]) -> Iterator[str]:
    yield f"Evidence for {keys[0][0]}, collected at {timestamp()} by doit-cuda."
    yield f"Verdict: {worst(record.verdict for record in records)}\n"
    gpus = {gpu.pci or str(gpu.index): gpu for record in records for gpu in record.gpus}
    for gpu in gpus.values():
        facts = {"serial": gpu.serial, "module": gpu.module, "VBIOS": gpu.vbios, "UUID": gpu.uuid}
        yield ", ".join(
            [f"{gpu}: {gpu.name}", *(f"{key} {fact}" for key, fact in facts.items() if fact not in ("", None))]
        )
    for record in records:
        yield f"\nAt {record.time}:\n{terminal.describe(record)}"
    for key in keys:
        if troubled := [each for each in picture.index.past(key) if each.verdict != "pass"]:
            yield f"\nRecent runs of {key[1]} that did not pass:"
            yield from (f"  {each.time}  {each.verdict}: {each.problem}  (runs/{each.file})" for each in troubled)
    yield f"\n{_CONTENTS}"
