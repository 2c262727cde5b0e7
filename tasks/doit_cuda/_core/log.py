"""A step's log file, and the error that points to it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from . import console, diagnoses, fs
from .credentials import redact
from .errors import Error
from .process import Command, Result, shown, stream

# A log keeps this many bytes from the start of a command's output, and from its end.
_HEAD_SIZE, _TAIL_SIZE = 32 << 20, 64 << 10
_MOST_WARNINGS = 5
_LAST_LINES, _MOST_ERROR_LINES, _LONGEST_LINE = 15, 1000, 500
# gcc, clang, nvcc, ptxas and the linker write their warnings like this. An indented line quotes the source.
_WARNING = re.compile(r"(?![\s$\[])(\S+ |[^\"]*?: )warning( #\d+-D)? *: ")
_IN_A_PACKAGE = re.compile(r"/\S*-packages/\S*/include/")  # such as torch's headers, which the user cannot mend
_CAUSE = re.compile(r"\b(error|fatal)(\s*#?[\w-]*)?\s*:|undefined reference|cannot find -l|^E: |^CMake Error", re.I)
# A compiler's or a linker's error, and the lines that belong to a message: quoted code, notes and chains of includes.
_COMPILERS_ERROR = re.compile(
    r"(:\d+|\(\d+\)): (\w+ )?error\b|^(ptxas|nvlink)\b.*\berror|undefined reference to|multiple definition of"
)
_LEADS_TO_MESSAGE = re.compile(r"In file included from | +from |.*: (In|in) \w+|.*:\d+: +required ")
_FOLLOWS_MESSAGE = re.compile(r"\s|.*: note: ")
_PROGRESS = re.compile(rb"^\[ *(\d+/\d+|\d+%)\]", re.M)


class Log:
    def __init__(self, path: Path, label: str) -> None:
        self.path = path
        self._label = label
        #: Rewrites the names of files in a tool's messages, for the terminal. The log file has them as they were.
        self.name_files: Callable[[str], str] = str
        #: Where the output of the last command starts in the file.
        self._start_of_output = 0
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
            if lines and console.is_verbose():
                console.say(self.name_files(lines.decode(errors="replace").removesuffix("\n")))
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
                self._start_of_output = file.tell()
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

    def run(self, command: Command, problem: str, advice: str = "", *, env: Mapping[str, str] | None = None) -> None:
        """Runs and logs a command that must succeed. `problem` starts the error if the command fails."""
        result = self.attempt(command, env=env)
        if result.code:
            raise self.make_error(command, result, problem, advice)

    def _read_whole_output(self, result: Result) -> str:
        """A result holds only the end of a long output."""
        if len(result.stdout) != _TAIL_SIZE:
            return result.stdout.decode(errors="replace")
        with open(self.path, "rb") as file:
            file.seek(self._start_of_output)
            return file.read().decode(errors="replace")

    def make_error(self, command: Command, result: Result, problem: str, advice: str = "") -> Error:
        """Describes a command that failed. The advice for a known cause replaces `advice`."""
        output = self._read_whole_output(result)
        lines = [line.rstrip()[:_LONGEST_LINE] for line in output.splitlines() if line.strip()]
        errors = _select_errors(lines)
        ending = [line for line in lines[-2:] if line not in errors] if errors else lines[-_LAST_LINES:]
        lines = self.name_files("\n".join(errors + ending)).splitlines()
        evidence = "\n".join([*lines, output[-_TAIL_SIZE:]])
        diagnosis = diagnoses.FULL_DISK if fs.is_full(self.path.parent) else diagnoses.diagnose(evidence)
        cause = "" if result.cut else _find_cause(lines)
        return Error(
            f"{problem}: {cause or result.ending}",
            f"Command: {shown(command)}",
            *(f"| {line}" for line in lines),
            diagnosis.advice if diagnosis else advice,
            f"Full log: {os.path.relpath(self.path)}",
        )

    def show_warnings(self) -> None:
        """Shows the first few of the compilers' warnings in the log, each once."""
        with open(self.path, errors="replace") as file:
            lines = (line for line in file if "warning" in line and _WARNING.match(line[:1000]))
            warnings = list(dict.fromkeys(line.strip() for line in lines if not _IN_A_PACKAGE.match(line)))
        for line in warnings[:_MOST_WARNINGS]:
            self.say(self.name_files(line)[:240])
        if len(warnings) > _MOST_WARNINGS:
            self.say(f"{len(warnings) - _MOST_WARNINGS} more warnings are in {os.path.relpath(self.path)}")


def _select_errors(lines: list[str]) -> list[str]:
    """Returns each error of the compilers with the lines that explain it, and without the other files' output."""
    chosen: list[str] = []
    leading: list[str] = []
    is_in_error = False
    for line in lines:
        if _COMPILERS_ERROR.search(line):
            chosen += [*leading, line]
            leading, is_in_error = [], True
        elif _LEADS_TO_MESSAGE.match(line):
            leading.append(line)
        elif is_in_error and _FOLLOWS_MESSAGE.match(line):
            chosen += [*leading, line]
            leading = []
        else:
            leading, is_in_error = [], False
    if len(chosen) > _MOST_ERROR_LINES:
        return [*chosen[:_MOST_ERROR_LINES], f"[{len(chosen) - _MOST_ERROR_LINES} more lines of errors are in the log]"]
    return chosen


def _find_cause(lines: list[str]) -> str:
    """Returns the first line that names an error, as the later ones are usually its echoes."""
    for index, line in enumerate(lines):
        if len(line) < 1000 and _CAUSE.search(line):
            if line.endswith(":"):  # CMake puts the message on the next lines
                line = " ".join([line, *_take_first_sentence(lines[index + 1 : index + 5])])
            return line.strip()[:400]
    return ""


def _take_first_sentence(lines: list[str]) -> Iterator[str]:
    """CMake wraps a message over several lines, and may end it with no full stop."""
    for line in lines:
        if line.startswith(("Call Stack", "CMake Error", "CMake Warning", "-- ")):
            return
        yield line.strip()
        if line.endswith("."):
            return
