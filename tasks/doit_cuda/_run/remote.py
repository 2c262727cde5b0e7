"""The transport for a fleet: the bundle runs on each node, and is judged here. It never drains or changes a node."""

from __future__ import annotations

import base64
import io
import re
import signal
import tarfile
import time
import zlib
from collections.abc import Callable, Collection, Sequence

from .._core import console, fs, signals
from .._core.process import Cut, Result
from .._model.record import Finding, Record, clean_text, in_use
from .._project.benchmark import Benchmark
from .._project.settings import Settings
from .._readers import snapshot
from . import connections, passes
from .attempt import Run, hidden_by
from .connections import Answer
from .launchers import slurm
from .nodes import Fleet

_ATTACHMENTS = ("xml", "facts", "load.xml", "load.csv", "after", "affinity")
# What `timeout` exits with when the program gave in, and when it had to be killed.
_TIMED_OUT = (124, 128 + signal.SIGKILL)
_GPU_IN_USE = 75


class Remote:
    name = passes.FLEET

    def __init__(self, settings: Settings, fleet: Fleet, bundle: bytes, benchmark: Benchmark) -> None:
        self._settings, self._via, self._bundle, self._benchmark = settings, fleet.via, bundle, benchmark
        self._checksum = fs.digest(bundle)
        self._timeout = benchmark.seconds(settings.timeout, gpus=8)
        self.nodes: Sequence[str] = fleet.nodes

    def conditions(self) -> object:
        return None if self._benchmark.only_asks else self._checksum

    def visit(self, nodes: Sequence[str], options: Sequence[str], done: Callable[[str, Run], None]) -> None:
        benchmark, settings = self._benchmark, self._settings
        console.say(f"Running {benchmark.title} on {len(nodes)} node(s) through {self._via}.")
        progress = console.Progress("fleet")
        progress.status = f"0/{len(nodes)} nodes"
        answered = set()
        known = slurm.ask(nodes) if self._via == "slurm" else {}
        shares = {node: known.get(node, slurm.Node()) for node in nodes}

        def arrived(node: str, answer: Answer) -> None:
            if not signals.stopping.is_set():
                done(node, self._run(node, shares[node], answer))
                answered.add(node)
                progress.status = f"{len(answered)}/{len(nodes)} nodes"

        for node in [node for node in nodes if shares[node].drained]:
            arrived(node, Answer(b"", b"", None, timed_out=False))
        # The bundle holds the command of a user's benchmark. Ours take their tests from the settings of the day.
        start = [benchmark.bundle_flag, *options, *benchmark.command[1:]] if benchmark.bundle_flag else []
        arguments = [settings.node_dir or "", self._checksum, f"{self._timeout:f}", settings.lock_file]
        connections.visit(
            {node: share for node, share in shares.items() if not share.drained},
            self._via,
            self._bundle,
            [*arguments, *(start or ["--bench", benchmark.name])],
            fanout=settings.fanout,
            timeout=self._timeout,
            done=arrived,
            tick=progress.tick,
        )
        progress.close()

    def stored(self, record: Record) -> None:
        """The report is a fleet's summary."""

    def _run(self, node: str, share: slurm.Node, answer: Answer) -> Run:
        if not (parts := _unpack(answer.stdout)):
            said = Result(answer.code or 0, answer.stdout[: 1 << 20], answer.stderr[: 1 << 20])
            if self._via == "slurm" and answer.code:  # the site's prolog may have drained it just now
                share = slurm.ask([node]).get(node, share)
            return Run(said, time.time(), self._timeout, obstacles=[_no_answer(answer, share)])
        code = int(parts["code"])
        status = 128 - code if 128 < code < 160 else code  # as a shell reports a signal
        xml, facts, during, load, after, seconds = (
            parts.get(name, b"").decode(errors="replace")
            for name in ("xml", "facts", "load.xml", "load.csv", "after", "seconds")
        )
        elapsed = int(seconds) if re.fullmatch(r"[0-9]{1,9}\n", seconds) else 0
        # A program may end with the same code of its own accord. The node counts whole seconds.
        is_late = elapsed >= int(self._timeout) if seconds else code == _TIMED_OUT[0]
        result = Result(status, parts.get("txt", b""), parts.get("stderr", b""), _cut(code, parts, is_late=is_late))
        machine = snapshot.machine(xml + facts, during, after, load=load, seconds=elapsed)
        attachments = {f".{name}": parts[name] for name in _ATTACHMENTS if name in parts}
        obstacles = in_use(machine.gpus) if code == _GPU_IN_USE and self._benchmark.needs_idle_gpus else ()
        run = Run(result, time.time(), self._timeout, machine, attachments, obstacles)
        if not (self._benchmark.needs_idle_gpus or self._benchmark.only_asks):
            return run
        is_masked = "visible" in parts and not self._benchmark.only_asks
        return _with_hidden_gpus(run, share, parts["visible"].decode(errors="replace") if is_masked else None)


def _cut(code: int, parts: Collection[str], *, is_late: bool) -> Cut | None:
    if "flood" in parts or code == 128 + signal.SIGXFSZ:  # the first release's bundles stop a flood by `ulimit`
        return Cut.FLOOD
    return Cut.TIMEOUT if code in _TIMED_OUT and is_late else None


def _with_hidden_gpus(run: Run, share: slurm.Node, visible: str | None) -> Run:
    """Slurm hides GPUs by CUDA_VISIBLE_DEVICES, or by a control group, which hides them from nvidia-smi too."""
    hidden, listed = hidden_by(visible, run.machine), len(run.machine.names)
    seen, present = listed - hidden, listed
    if share.gpus < share.all_gpus:
        seen, present = seen if listed else share.gpus, max(listed, share.all_gpus)
    if seen >= present:
        return run
    advice = "give the job all of them, as with `--exclusive --gpus-per-node`, or run outside an allocation"
    text = f"This run saw {seen} of the node's {present} GPUs, and says nothing of the others"
    text += f": {advice if share.gpus < share.all_gpus else 'CUDA_VISIBLE_DEVICES is set there'}."
    return run._replace(hidden_gpus=present - seen, findings=[Finding("warn", [], text, "not all GPUs measured")])


def _unpack(stdout: bytes) -> dict[str, bytes]:
    """The files that collect.sh sent; none if the answer is anything else."""
    encoded = stdout.partition(b"doit-cuda: begin\n")[2].partition(b"doit-cuda: end")[0]
    parts = {}
    try:
        packed = zlib.decompressobj(wbits=31).decompress(base64.b64decode(encoded), 64 << 20)
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
            for member in archive:
                if member.isfile() and not member.issparse() and (file := archive.extractfile(member)):
                    parts[member.name.removeprefix("./")] = file.read()
    except (ValueError, zlib.error, tarfile.TarError):
        return {}
    return parts if re.fullmatch(rb"\d{1,3}\n", parts.get("code", b"")) else {}


def _no_answer(answer: Answer, share: slurm.Node) -> Finding:
    if share.drained:
        text = f"Slurm has drained this node ({clean_text(share.drained)}). via=ssh measures it as it is."
        return Finding("unknown", [], text, "drained")
    if answer.timed_out:
        text = "The node did not answer in time; it may hang. Try it by hand, or raise timeout=."
        return Finding("unknown", [], text, "no answer")
    said = clean_text(Result(answer.code or 0, answer.stdout[-4096:], answer.stderr[-4096:]).complaint)
    if answer.code:
        return Finding("unknown", [], f"The node could not be reached or used: {said}", "unreachable")
    return Finding("unknown", [], f"The node's answer is not the bundle's: {said!r}", "unreadable answer")
