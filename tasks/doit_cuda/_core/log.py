"""A step's log file, and the error that points to it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from . import console, diagnoses, fs
from .credentials import redact
from .errors import Error
from .process import Command, Result, shown, stream

# A log keeps this many bytes from the start of a command's output, and from its end.
_HEAD_SIZE, _TAIL_SIZE = 32 << 20, 64 << 10
_MOST_WARNINGS = 5
# gcc, clang, nvcc, ptxas and the linker write their warnings like this. An indented line quotes the source.
_WARNING = re.compile(r"(?![\s$\[])(\S+ |[^\"]*?: )warning( #\d+-D)? *: ")
_IN_A_PACKAGE = re.compile(r"/\S*-packages/\S*/include/")  # such as torch's headers, which the user cannot mend
_CAUSE = re.compile(r"\b(error|fatal)(\s*#?[\w-]*)?\s*:|undefined reference|cannot find -l|^E: |^CMake Error", re.I)
_PROGRESS = re.compile(rb"^\[ *(\d+/\d+|\d+%)\]", re.M)


class Log:
    def __init__(self, path: Path, label: str) -> None:
        self.path = path
        self._label = label
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")

    def say(self, text: str) -> None:
        """Shows a line on the terminal."""
        console.say(f"   {self._label}: {text}")

    def note(self, text: str) -> None:
        """Writes a line to the log file alone."""
        with open(self.path, "a", errors="backslashreplace") as file:
            file.write(f"{redact(text)}\n")

    def attempt(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Runs and logs a command that may fail. The result's `stdout` holds the end of both its streams."""
        progress = console.Progress(self._label)
        tail = bytearray()
        unfinished_lines = {False: b"", True: b""}
        size = 0

        def write(lines: bytes) -> None:
            nonlocal size
            if b"://" in lines:
                lines = os.fsencode(redact(os.fsdecode(lines)))
            if size < _HEAD_SIZE:
                file.write(lines)
            size += len(lines)
            tail.extend(lines)
            del tail[:-_TAIL_SIZE]

        def take_block(is_stderr: bool, block: bytes) -> bool:
            # Only whole lines are written, so that a password is never split between two blocks.
            block = unfinished_lines[is_stderr] + block
            end = block.rfind(b"\n") + 1 if len(block) < 2 * _TAIL_SIZE else len(block)
            write(block[:end])
            unfinished_lines[is_stderr] = block[end:]
            if counts := _PROGRESS.findall(block[-4096:]):
                progress.status = counts[-1].decode()
            return True

        try:
            with open(self.path, "ab") as file:
                file.write(os.fsencode(f"$ {shown(command)}\n"))
                file.flush()
                code, cut = stream(command, take_block, cwd, env, timeout, progress)
                write(b"".join(unfinished_lines.values()))
                if size > _HEAD_SIZE + _TAIL_SIZE:
                    file.write(b"\n[%d bytes in all; the end follows]\n" % size)
                if size > _HEAD_SIZE:
                    file.write(tail[_HEAD_SIZE - size :])
        except OSError as error:
            error.filename = error.filename or str(self.path)
            raise
        return Result(code, bytes(tail), b"", cut)

    def run(self, command: Command, problem: str, advice: str = "") -> None:
        """Runs and logs a command that must succeed. `problem` starts the error if the command fails."""
        result = self.attempt(command)
        if result.code:
            raise self.make_error(command, result, problem, advice)

    def make_error(self, command: Command, result: Result, problem: str, advice: str = "") -> Error:
        """Describes a command that failed. The advice for a known cause replaces `advice`."""
        output = result.stdout.decode(errors="replace")
        lines = [line.rstrip() for line in output.splitlines() if line.strip()]
        diagnosis = diagnoses.FULL_DISK if fs.is_full(self.path.parent) else diagnoses.diagnose(output)
        cause = "" if result.cut else _find_cause(lines)
        return Error(
            f"{problem}: {cause or result.ending}",
            f"Command: {shown(command)}",
            *(f"| {line[:240]}" for line in lines[-15:]),
            diagnosis.advice if diagnosis else advice,
            f"Full log: {os.path.relpath(self.path)}",
        )

    def show_warnings(self) -> None:
        """Shows the first few of the compilers' warnings in the log, each once."""
        with open(self.path, errors="replace") as file:
            lines = (line for line in file if "warning" in line and _WARNING.match(line[:1000]))
            warnings = list(dict.fromkeys(line.strip() for line in lines if not _IN_A_PACKAGE.match(line)))
        for line in warnings[:_MOST_WARNINGS]:
            self.say(line.replace(f"{os.getcwd()}/", "")[:240])
        if len(warnings) > _MOST_WARNINGS:
            self.say(f"{len(warnings) - _MOST_WARNINGS} more warnings are in {os.path.relpath(self.path)}")


def _find_cause(lines: list[str]) -> str:
    """Returns the first line that names an error, as the later ones are usually its echoes."""
    for index, line in enumerate(lines):
        if len(line) < 1000 and _CAUSE.search(line):
            if line.endswith(":"):  # CMake puts the message on the next lines
                line = " ".join(part.strip() for part in lines[index : index + 3])
            return line.strip()[:400]
    return ""
