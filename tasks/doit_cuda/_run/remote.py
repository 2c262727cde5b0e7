"""The transport for a fleet: the bundle runs on each node, and is judged here. It never drains or changes a node."""

import base64
import io
import math
import re
import signal
import tarfile
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from .._core import console, fs, signals
from .._core.process import Cut, Result
from .._core.text import valid_utf8
from .._judge.coverage import gpus_in_use
from .._model.finding import Finding
from .._model.machine import Machine
from .._model.record import Record
from .._project.benchmark import Benchmark
from .._project.settings import Settings
from .._readers import node_answers
from . import connections
from .attempt import NO_OUTPUT, Attempt
from .connections import Answer
from .launcher import Access, Launcher, Needs
from .passes import Where

_ATTACHMENTS = ("xml", "facts", "load.xml", "load.csv", "after", "affinity")
# What `timeout` exits with when the program gave in, and when it had to be killed.
_GAVE_IN, _KILLED = 124, 128 + signal.SIGKILL
# From node/run.sh
GPU_IN_USE = 75
# From bootstrap.sh: the time, the seconds since the boot, the boot's id and the host name.
_IDENTITY = re.compile(rb"(?m)^doit-cuda: node (\d{1,11}\.\d+) (\d{1,10}\.\d+) (\S*) (\S+)$")
#: The files that collect.sh sent, by name.
_Files = Mapping[str, bytes]


class Remote:
    where = Where.FLEET

    def __init__(self, settings: Settings, launcher: Launcher, bundle: bytes, benchmark: Benchmark) -> None:
        self._settings, self._launcher, self._bundle, self._benchmark = settings, launcher, bundle, benchmark
        self._title = benchmark.title
        self._checksum = fs.digest(bundle)
        self.timeout = benchmark.seconds(settings.timeout, gpus=8)
        #: The node stops its own benchmark first, so that its evidence still arrives.
        self.deadline = self.timeout + min(max(self.timeout, 8), 90) + launcher.seconds_to_start
        #: To start it once on every node, `fanout` at a time.
        self.longest_round = self.deadline * math.ceil(len(launcher.nodes) / settings.fanout)
        self.needs = Needs.GPUS if benchmark.uses_gpus and settings.device == "cuda" else Needs.NOTHING
        if benchmark.only_asks:
            self.needs = Needs.DRIVER
        self.nodes: Sequence[str] = launcher.nodes

    def conditions(self) -> object:
        return None if self._benchmark.only_asks else self._checksum

    def run_on(self, nodes: Sequence[str], options: Sequence[str], done: Callable[[str, Attempt], None]) -> None:
        console.say(f"Running {self._title} on {len(nodes)} node(s) through {self._launcher.name}.")
        access = self.survey(nodes)

        def ask(node: str) -> tuple[str, Answer]:
            if access[node].refusal:
                return node, Answer(NO_OUTPUT, timed_out=False)
            command = self.make_command(node, options, self.deadline)
            return node, connections.run_to_end(command, self._bundle, self.deadline)

        def arrived(reply: tuple[str, Answer]) -> None:
            node, answer = reply
            if not signals.stopping.is_set():
                done(node, self.read_answer(node, access[node], answer))

        tasks = [partial(ask, node) for node in nodes]
        connections.run_at_once(tasks, most=self._settings.fanout, label="fleet", status="{} nodes", done=arrived)

    def survey(self, nodes: Sequence[str]) -> dict[str, Access]:
        surveyed = self._launcher.survey(nodes)
        return {node: surveyed.get(node, Access()) for node in nodes}

    def for_check(self, benchmark: Benchmark) -> "Remote":
        remote = Remote(self._settings, self._launcher, self._bundle, benchmark)
        remote._title = f"health, to see whether the passes of {self._title} still hold,"
        return remote

    def note_record(self, record: Record) -> None:
        """The report is a fleet's summary."""

    def make_command(self, node: str, options: Sequence[str], deadline: float) -> list[str]:
        """A command line for this machine that starts the benchmark on the node."""
        benchmark, settings = self._benchmark, self._settings
        # The bundle holds the command of a user's benchmark. Ours take their tests from the settings of the day.
        start = ["--bench", benchmark.name]
        if benchmark.bundle_flag:
            start = [benchmark.bundle_flag, *options, *benchmark.command[1:]]
        bundle = [settings.node_dir or "", self._checksum, str(len(self._bundle))]
        command = ["sh", "-c", _read_bootstrap(), "doit-cuda", *bundle, f"{self.timeout:f}", settings.lock_file, *start]
        return self._launcher.wrap(node, command, timeout=self.timeout, deadline=deadline)

    def read_answer(self, node: str, access: Access, answer: Answer) -> Attempt:
        files = _unpack(answer.result.stdout)
        if not files:
            if answer.result.code:
                access = self._launcher.explain(node, answer.result) or access
            said = Result(answer.result.code, answer.result.stdout[: 1 << 20], answer.result.stderr[: 1 << 20])
            return Attempt(said, time.time(), self.timeout, obstacles=[_no_answer(answer, access)])

        def text(name: str) -> str:
            return files.get(name, b"").decode(errors="replace")

        benchmark, code = self._benchmark, int(files["code"])
        seconds = int(text("seconds")) if re.fullmatch(r"[0-9]{1,9}\n", text("seconds")) else 0
        status = 128 - code if 128 < code < 160 else code  # as a shell reports a signal
        result = Result(status, files.get("txt", b""), files.get("stderr", b""), self._cut(code, files, seconds))
        machine = node_answers.machine(
            text("xml") + text("facts"), text("load.xml"), text("after"), load=text("load.csv"), seconds=seconds
        )
        machine = _with_identity(machine, answer.result.stdout)
        if not self._launcher.has_nodes_host_name:
            machine = machine._replace(host_name=node)
        attachments = {f".{name}": files[name] for name in _ATTACHMENTS if name in files}
        obstacles = gpus_in_use(machine.gpus) if code == GPU_IN_USE and benchmark.needs_idle_gpus else ()
        attempt = Attempt(result, time.time(), self.timeout, machine, attachments, obstacles)
        if not benchmark.judges_gpus:
            return attempt
        if access.warning:
            attempt = attempt._replace(remarks=[Finding("warn", [], access.warning, "GPUs not offered")])
        is_masked = "visible" in files and not benchmark.only_asks
        return _with_hidden_gpus(attempt, access, text("visible") if is_masked else None)

    def _cut(self, code: int, files: _Files, seconds: int) -> Cut | None:
        if "flood" in files or code == 128 + signal.SIGXFSZ:  # the first release's bundles stop a flood by `ulimit`
            return Cut.FLOOD
        # A program may end with the same code of its own accord. The node counts whole seconds.
        is_late = seconds >= int(self.timeout) if files.get("seconds") else code == _GAVE_IN
        return Cut.TIMEOUT if code in (_GAVE_IN, _KILLED) and is_late else None


@cache
def _read_bootstrap() -> str:
    """On one line, as the user's login shell may be csh."""
    lines = Path(__file__).with_name("bootstrap.sh").read_text().splitlines()
    return "; ".join(line.strip() for line in lines if not line.startswith("#")).replace("then;", "then")


def _with_identity(machine: Machine, stdout: bytes) -> Machine:
    if not (found := _IDENTITY.search(stdout)):
        return machine
    now, uptime, boot, host_name = (word.decode(errors="replace") for word in found.groups())
    return machine._replace(host_name=host_name, boot=boot, booted=float(now) - float(uptime))


def _with_hidden_gpus(attempt: Attempt, access: Access, visible_devices: str | None) -> Attempt:
    """A scheduler hides GPUs by CUDA_VISIBLE_DEVICES, or by a control group, which hides them from nvidia-smi too."""
    present = len(attempt.machine.names)
    seen = present - attempt.machine.hidden_by(visible_devices)
    advice = "CUDA_VISIBLE_DEVICES is set there"
    if access.gpus < access.all_gpus:
        seen = seen if present else access.gpus
        present, advice = max(present, access.all_gpus), access.advice
    if seen >= present:
        return attempt
    text = f"This run saw {seen} of the node's {present} GPUs, and says nothing of the others: {advice}."
    remark = Finding("warn", [], text, "not all GPUs measured", value=seen, reference=present)
    return attempt._replace(hidden_gpus=present - seen, remarks=[*attempt.remarks, remark])


def _unpack(stdout: bytes) -> _Files:
    """Empty if the answer is not that of collect.sh."""
    encoded = stdout.partition(b"doit-cuda: begin\n")[2].partition(b"doit-cuda: end")[0]
    files = {}
    try:
        packed = zlib.decompressobj(wbits=31).decompress(base64.b64decode(encoded), 64 << 20)
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
            for member in archive:
                if member.isfile() and not member.issparse() and (file := archive.extractfile(member)):
                    files[member.name.removeprefix("./")] = file.read()
    except (ValueError, zlib.error, tarfile.TarError):
        return {}
    return files if re.fullmatch(rb"\d{1,3}\n", files.get("code", b"")) else {}


def _no_answer(answer: Answer, access: Access) -> Finding:
    if access.refusal:
        return Finding("unknown", [], valid_utf8(access.refusal), access.kind)
    if answer.timed_out:
        text = "The node did not answer in time; it may be hung. Log in to check, or raise timeout=."
        return Finding("unknown", [], text, "no answer")
    code, stdout, stderr, _ = answer.result
    said = valid_utf8(Result(code, stdout[-4096:], stderr[-4096:]).complaint)
    if code:
        return Finding("unknown", [], f"The node could not be reached or used: {said}", "unreachable")
    return Finding(
        "unknown", [], f"The node sent something other than the check's results: {said!r}", "unreadable answer"
    )
