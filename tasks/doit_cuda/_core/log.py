"""A step's log file, and the error that points to it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from . import console, diagnoses, fs
from .errors import Error
from .process import Command, Result, shown, stream

LOG_LIMIT = 32 << 20
_TAIL = 64 << 10


class Log:
    def __init__(self, path: Path, label: str) -> None:
        self.path = path
        self.label = label
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")

    def say(self, text: str) -> None:
        console.say(f"   {self.label}: {text}")

    def note(self, text: str) -> None:
        """For the file alone."""
        with open(self.path, "a", errors="backslashreplace") as file:
            file.write(f"{text}\n")

    def attempt(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Run and log a command. The result's `stdout` is the end of both streams."""
        progress = console.Progress(self.label)
        tail = bytearray()
        partial = [b"", b""]
        size = 0

        def keep(lines: bytes) -> None:
            nonlocal size
            if b"@" in lines:
                lines = os.fsencode(console.redact(os.fsdecode(lines)))
            if size < LOG_LIMIT:
                file.write(lines)
            size += len(lines)
            tail.extend(lines)
            del tail[:-_TAIL]

        def take(is_stderr: bool, block: bytes) -> bool:
            # Whole lines only, so that a password is never split between two blocks.
            block = partial[is_stderr] + block
            split = block.rfind(b"\n") + 1 if len(block) < 2 * _TAIL else len(block)
            keep(block[:split])
            partial[is_stderr] = block[split:]
            if counts := re.findall(rb"^\[ *(\d+/\d+|\d+%)\]", block[-4096:], re.M):
                progress.status = counts[-1].decode()
            return True

        try:
            with open(self.path, "ab") as file:
                file.write(os.fsencode(f"$ {shown(command)}\n"))
                file.flush()
                code, cut = stream(command, take, cwd, env, timeout, progress)
                keep(b"".join(partial))
                if size > LOG_LIMIT + _TAIL:
                    file.write(b"\n[%d bytes in all; the end follows]\n" % size)
                if size > LOG_LIMIT:
                    file.write(tail[LOG_LIMIT - size :])
        except OSError as error:
            error.filename = error.filename or str(self.path)
            raise
        return Result(code, bytes(tail), b"", cut)

    def run(
        self,
        command: Command,
        what: str,
        advice: str = "",
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        result = self.attempt(command, cwd=cwd, env=env)
        if result.code:
            raise self.failure(command, result, what, advice)

    def show_warnings(self, most: int) -> None:
        """The compilers' warnings in the log, each once and in a line."""
        with open(self.path, errors="replace") as file:
            lines = (line for line in file if "warning" in line and _WARNING.match(line[:1000]))
            found = list(dict.fromkeys(line.strip() for line in lines if not _IN_A_PACKAGE.match(line)))
        for line in found[:most]:
            self.say(line.replace(f"{os.getcwd()}/", "")[:240])
        if len(found) > most:
            self.say(f"{len(found) - most} more warnings are in {os.path.relpath(self.path)}")

    def failure(self, command: Command, result: Result, what: str, advice: str = "") -> Error:
        text = result.stdout.decode(errors="replace")
        lines = [line.rstrip() for line in text.splitlines() if line.strip()]
        if found := diagnoses.FULL_DISK if fs.is_full(self.path.parent) else diagnoses.of(text):
            advice = found.advice
        cause = "" if result.cut else _cause(lines)
        return Error(
            f"{what}: {cause or result.ending}",
            f"Command: {shown(command)}",
            *(f"| {line[:240]}" for line in lines[-15:]),
            advice,
            f"Full log: {os.path.relpath(self.path)}",
        )


# As gcc, clang, nvcc, ptxas and the linker write them. Indented lines quote the source.
_WARNING = re.compile(r"(?![\s$\[])(\S+ |[^\"]*?: )warning( #\d+-D)? *: ")
_IN_A_PACKAGE = re.compile(r"/\S*-packages/\S*/include/")  # such as torch's headers, which the user cannot mend
_CAUSE = re.compile(r"\b(error|fatal)(\s*#?[\w-]*)?\s*:|undefined reference|cannot find -l|^E: |^CMake Error", re.I)


def _cause(lines: list[str]) -> str:
    """The first line that names an error: later ones are usually its echoes."""
    for index, line in enumerate(lines):
        if len(line) < 1000 and _CAUSE.search(line):
            if line.endswith(":"):  # CMake puts the message on the next lines
                line = " ".join(part.strip() for part in lines[index : index + 3])
            return line.strip()[:400]
    return ""
