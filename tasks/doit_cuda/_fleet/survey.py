"""Measures many nodes and judges them centrally. It never drains or changes a node."""

from __future__ import annotations

import base64
import io
import os
import re
import shutil
import signal
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError

from .. import _console, _files, _process, _signals
from .._check import fresh, outcome, saved, store
from .._errors import Error, UsageError
from .._measure import runner, smi
from .._measure.output import PROBE
from .._measure.record import Record, unmeasured
from .._project import Project
from .._ship.bundle import TOP
from . import transport
from .transport import Answer

_MOST_NODES = 100_000
_PARTS = ("txt", "stderr", "code", "xml", "load.xml", "affinity")


def _nodes(project: Project) -> list[str]:
    pattern = project.settings.nodes or os.environ.get("SLURM_JOB_NODELIST")
    if not pattern:
        raise UsageError(
            "doit fleet needs nodes.", "Run `doit fleet nodes='gpu[001-500]'`, or run it in a Slurm allocation."
        )
    try:
        nodes = NodeSet(pattern)
    except (NodeSetException, GroupResolverError, GroupSourceError) as error:
        raise UsageError(f"nodes={pattern} is not a node set: {error}.", "Write it like gpu[001-016,020].") from None
    if not 0 < len(nodes) <= _MOST_NODES:
        raise UsageError(f"nodes={pattern} names {len(nodes)} nodes.", f"Name between 1 and {_MOST_NODES}.")
    if wrong := next((node for node in nodes if not re.fullmatch(r"\w[\w.@:-]*", node, re.ASCII)), None):
        raise UsageError(f"nodes={pattern}: {wrong!r} is not a host name.")
    return list(nodes)


def _unpack(stdout: bytes) -> dict[str, bytes]:
    """The files that collect.sh sent; none if the answer is anything else."""
    encoded = stdout.partition(b"doit-cuda: begin\n")[2].partition(b"doit-cuda: end")[0]
    parts = {}
    try:
        packed = zlib.decompressobj(wbits=31).decompress(base64.b64decode(encoded), 64 << 20)
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
            for member in archive:
                name = member.name.removeprefix("./")
                if (
                    name in _PARTS
                    and member.isfile()
                    and not member.issparse()
                    and (file := archive.extractfile(member))
                ):
                    parts[name] = file.read()
    except (ValueError, zlib.error, tarfile.TarError):
        return {}
    return parts if re.fullmatch(rb"\d{1,3}\n", parts.get("code", b"")) else {}


class Survey:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._settings = settings = project.settings
        self._nodes = _nodes(project)
        self._via = settings.via or ("slurm" if transport.in_allocation() else "ssh")
        if not shutil.which(program := "srun" if self._via == "slurm" else "ssh"):
            raise Error(
                f"via={self._via} needs {program}, which was not found.",
                "Run this where it is installed, or change via=.",
            )
        self._probe = settings.device == "cpu"
        self._timeout = settings.timeout or (60 if self._probe else runner.time_allowed(settings, 8))
        self._paths: dict[str, Path] = {}
        self._conditions = ""

    def records(self) -> Iterator[Record]:
        return saved.as_fleet(saved.read(str(self._paths[node]) for node in self._nodes))

    def run(self, bundle: Path, *, force: bool) -> None:
        content = bundle.read_bytes()
        try:
            with tarfile.open(bundle) as archive:
                archive.getmember(f"{TOP}/collect")
        except (KeyError, EOFError, zlib.error, tarfile.TarError):
            raise Error(
                f"{self._project.shown(bundle)} is not a bundle, or is damaged.", "Make one with `doit bundle`."
            ) from None
        self._conditions = repr(
            [_files.digest(content), self._settings.tests, self._settings.device, self._settings.floors]
        )
        for node in () if force else self._nodes:
            if passed := fresh.recall(self._project, f"fleet-{node}", self._conditions):
                self._paths[node] = (self._project.root / passed[0].source).with_suffix(".json")
        if self._paths:
            _console.say(f"{len(self._paths)} node(s) have a fresh pass; max_age=0 measures them again.")
        self._visit([node for node in self._nodes if node not in self._paths], content)
        if again := [record.host for record in self.records() if outcome.worth_repeating(record)]:
            _console.say("Some look unhealthy; measuring those again to rule out noise.")
            self._visit(again, content)
        for record in self.records():
            if record.verdict != "pass":
                fresh.forget(self._project, f"fleet-{record.host}")

    def _visit(self, nodes: list[str], bundle: bytes) -> None:
        if not nodes:
            return
        _console.say(f"Measuring {len(nodes)} node(s) through {self._via}.")
        for node in nodes:
            fresh.forget(self._project, f"fleet-{node}")
        progress = _console.Progress("fleet")
        progress.status = f"0/{len(nodes)} nodes"
        answered = set()

        def done(node: str, answer: Answer) -> None:
            if not _signals.stopping.is_set():
                self._keep(node, answer)
                answered.add(node)
                progress.status = f"{len(answered)}/{len(nodes)} nodes"

        settings = self._settings
        run = [*(["--probe"] if self._probe else []), *runner.arguments(settings, probe=self._probe)]
        arguments = [
            settings.node_dir or "",
            _files.digest(bundle),
            f"{self._timeout:f}",
            settings.lock_file,
            *(run or ["--all"]),
        ]
        transport.visit(
            nodes,
            self._via,
            bundle,
            arguments,
            fanout=settings.fanout,
            timeout=self._timeout,
            done=done,
            tick=progress.tick,
        )
        progress.close()

    def _keep(self, node: str, answer: Answer) -> None:
        parts = _unpack(answer.stdout)
        record = self._judge(parts) if parts else _no_answer(answer)
        record.host, record.time = node, store.now()
        record.settings = store.recorded_settings(self._project)
        stem = store.new_stem(node)
        if earlier := self._paths.get(node):
            stem = earlier.stem + store.AGAIN
            if (first := next(saved.read([str(earlier)]))).verdict == "fail":
                outcome.settle(first, record)
        parts = parts or {"txt": answer.stdout[: 1 << 20], "stderr": answer.stderr[: 1 << 20]}
        evidence = {f".{name}": content for name, content in parts.items() if name != "code"}
        self._paths[node] = store.save(self._project, stem, record, evidence)
        if record.verdict == "pass":
            fresh.remember(self._project, f"fleet-{node}", self._conditions, self._paths[node])

    def _judge(self, parts: dict[str, bytes]) -> Record:
        code = int(parts["code"])
        cut = {124: _process.Cut.TIMEOUT, 128 + signal.SIGXFSZ: _process.Cut.FLOOD}.get(code)
        result = _process.Result(
            128 - code if 128 < code < 160 else code, parts.get("txt", b""), parts.get("stderr", b""), cut
        )
        facts = smi.facts(*(parts.get(name, b"").decode(errors="replace") for name in ("xml", "load.xml")))
        tests = runner.requested(self._settings, probe=self._probe)
        return outcome.to_record(
            result, PROBE if self._probe else "nvbandwidth", tests, facts, self._settings, self._timeout
        )


def _no_answer(answer: Answer) -> Record:
    if answer.timed_out:
        return unmeasured(
            "The node did not answer in time; it may hang. Try it by hand, or raise timeout=.", "no answer"
        )
    said = _process.Result(answer.code or 0, answer.stdout[-4096:], answer.stderr[-4096:]).complaint
    if answer.code:
        return unmeasured(f"The node could not be reached or used: {said}", "unreachable")
    return unmeasured(f"The node's answer is not the bundle's: {said!r}", "unreadable answer")
