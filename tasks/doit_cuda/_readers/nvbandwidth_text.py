"""nvbandwidth's text output, from v0.1 on. The probe prints the same form."""

from __future__ import annotations

import re

from .._model.catalogue import PROBE
from .._model.output import Matrix, Output, Row, cell
from .._model.record import Gpu

_HEADER = re.compile(r"(nvbandwidth|doit-cuda-probe) Version:\s*(\S*)")
_RUNNING = re.compile(r"Running\s+([a-z]+_\w+)\.$")
_WAIVED = re.compile(r"(?:Waived\s*(\w*):.*|Waiving (\w+)\.|Waived\.?)$")
_SUM = re.compile(r"(?:SUM|&&&& PERF)\s+(\w+)\s+(\S+)")
_LABEL = re.compile(r"(\d{1,6})(?:\s*->\s*\d+)?(?=\s)")
_CELLS = re.compile(r"\d+\.\d\d|N/A")
_ERROR = re.compile(
    r"(?:ERROR|Error)(?: \w+)?:(?! ld\.so)|\[(?:CUDA_ERROR|cudaError)|NVML_ERROR|ASSERT in|Invalid value when checking"
    r"|Segmentation fault|terminate called"
)
_COVERED = re.compile(r"Covered GPU \d+, \w+: (\d{1,9}) of ([1-9]\d{0,8}) (MiB|SMs)")
_COMMAND = re.compile(r"nvbandwidth\b.*\s(?:-t|--testcase)[ =]((?:[a-z]+_\w+\s*)+)")
_HEADING = re.compile(r"memcpy (CE|SM) (CPU|GPU)\(row\) (<?->?) GPU\(column\) bandwidth \(GB/s\)")
_TESTS_BY_HEADING = {
    ("CPU", "->"): "host_to_device_memcpy",
    ("CPU", "<-"): "device_to_host_memcpy",
    ("CPU", "<->"): "host_to_device_bidirectional_memcpy",
    ("GPU", "->"): "device_to_device_memcpy_read",
    ("GPU", "<-"): "device_to_device_memcpy_write",
    ("GPU", "<->"): "device_to_device_bidirectional_memcpy_read",
}
_WORDS = (
    "Running",
    "Waiv",
    "SUM",
    "&&&&",
    "Device ",
    "Process ",
    "Driver Version",
    "NOTE",
    "Detected",
    "Host: ",
    "Done: ",
    "Covered ",
)


def errors_in(text: str) -> list[str]:
    return [line.strip()[:400] for line in text.splitlines() if _ERROR.match(line.strip())][:20]


def _test_of(heading: str) -> str:
    found = _HEADING.match(heading)
    test = _TESTS_BY_HEADING.get((found[2], found[3])) if found else None
    return f"{test}_{found[1].lower()}" if found and test else ""


class _Reader:
    """Reads one run, line by line."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self.test = ""  # from its `Running` line, which an excerpt may lack
        self.printed = 0  # matrices of this test so far
        self.asked: list[str] = []  # tests that a pasted command line names, and that no matrix has used up
        self.heading = ""
        self.columns = 0
        self.rows: list[Row] = []
        self.previous = self.previous_row = ""
        self.closed = False

    def numbers(self, line: str) -> None:
        """A line that starts with a digit: a matrix's column numbers, a row, or noise."""
        words = line.split()
        if words[0] == "0" and words[-1] == str(len(words) - 1) and "".join(words).isdigit():
            if self.columns and not self.test:
                self.end_test()
            if not self.columns:
                self.columns, self.heading = len(words), self.previous
                return
        if not self.columns:
            return
        cells = words[1:]
        if len(cells) != self.columns or words[0] != str(len(self.rows)):
            label = _LABEL.match(line)
            if not label or int(label[1]) != len(self.rows):
                return  # a message between the rows; a lost row shows in the sum
            cells = line[label.end() :].split()
            if len(cells) != self.columns and "." in line:  # a cell of ten characters touches its neighbour
                cells = _CELLS.findall(line[label.end() :])
        try:
            row = list(map(cell, cells))
        except ValueError:
            row = []
        if len(row) == self.columns:
            self.rows.append(row)
            self.previous_row = line
        elif test := self.test or _test_of(self.heading):
            self.output.damage.append(f"row {len(self.rows)} of {test} is cut short or unreadable: {line[:80]!r}")

    def keep(self, matrix: Matrix) -> None:
        if matrix.rows:
            self.output.matrices.append(matrix)
        self.printed += 1
        self.columns, self.rows = 0, []

    def total(self, key: str, printed: str) -> None:
        matrix = Matrix(key, self.test or key, self.rows)
        try:
            agrees = matrix.agrees_with(float(printed))
        except ValueError:
            agrees = False
        if not matrix.rows:
            self.output.damage.append(f"{key} has a SUM line but no matrix, and a sum hides a slow link: save it all")
        elif not agrees:
            self.output.damage.append(
                f"the cells of {key} add up to {matrix.total:.2f}, but its SUM line says {printed[:20]}: "
                "the log was cut short or edited"
            )
        self.keep(matrix if agrees else matrix._replace(whole=False))

    def keep_without_sum(self) -> None:
        """An excerpt with no header may never have had SUM lines, and v0.1 printed none."""
        named = self.test or (self.asked.pop(0) if self.asked and self.heading.endswith(")") else "")
        if not (test := named or _test_of(self.heading)):  # some other table of numbers
            self.columns, self.rows = 0, []
            return
        whole = len(self.rows) in (1, self.columns) and bool(re.search(r"(\.\d\d|N/A)$", self.previous_row))
        if not whole or self.output.release >= (0, 2):
            self.output.damage.append(f"the output is cut short inside {test}")
        self.keep(Matrix(test, test, self.rows, whole, guessed=not named))

    def end_test(self) -> None:
        output = self.output
        if self.columns:
            self.keep_without_sum()
        elif self.test and not self.printed:
            output.stop_in(self.test)
        elif self.printed and output.matrices and output.matrices[-1].meaning.part not in ("", "total"):
            output.damage.append(f"the output is cut short inside {output.matrices[-1].test}")
        self.test, self.printed = "", 0

    def read(self, line: str) -> None:
        output = self.output
        if line[0].isdigit():
            self.numbers(line)
        elif line.startswith(_WORDS):
            self.keyword(line)
        elif _ERROR.match(line) and len(output.errors) < 20:
            output.errors.append(line[:400])
        elif "nvbandwidth" in line and (command := _COMMAND.search(line[:2000])):
            if not self.test:
                self.end_test()
            self.asked = command[1].split()
        self.previous = line

    def keyword(self, line: str) -> None:
        output = self.output
        if found := _SUM.match(line):
            self.total(found[1], found[2])
        elif found := _RUNNING.match(line):
            self.end_test()
            self.test, self.closed = found[1], False
        elif found := _WAIVED.match(line):
            self.end_test()
            output.waived.append(found[1] or found[2] or "")
        elif line.startswith(("Device ", "Process ")) and not output.matrices and not self.test:
            if not output.gpus and re.fullmatch(r"[\w.-]+", self.previous):
                output.host = self.previous
            output.add_gpu(" ".join(line.split()))
        elif line.startswith("Host: ") and output.benchmark == PROBE:
            output.host = line[6:].strip()
        elif found := _COVERED.match(line):
            output.covered.setdefault(found[3], []).append((int(found[1]), int(found[2])))
        elif line.startswith("Driver Version:"):
            output.driver = line.partition(":")[2].strip()[:40]
        elif line.startswith(("NOTE: The reported results", "Done: every byte")):
            self.closed = True
        elif line.startswith(("NOTE: You have chosen a buffer size", "NOTE: small buffer")):
            output.small_buffer = True
        elif line.startswith("Detected platform using encrypted"):
            output.confidential = True

    def finish(self) -> Output:
        self.end_test()
        output = self.output
        output.unfinished = not self.closed and (output.release >= (0, 6) or output.benchmark == PROBE)
        last = self.previous
        starts_a_test = "Running".startswith(last) or re.fullmatch(r"Running \w+", last) or _HEADING.match(last)
        if output.matrices and starts_a_test and not (self.closed or output.damage):
            output.damage.append("the output is cut short at the start of a test")
        if not output.version and output.gpus and 0 < output.gpus[0].index < 1024:  # a paste from within their list
            output.gpus[:0] = [Gpu(index, output.gpus[0].name) for index in range(output.gpus[0].index)]
        return output


def parse(text: str) -> list[Output]:
    readers = [_Reader(Output())]
    for line in text.split("\n"):
        line = line.strip()
        if not line:
            continue
        if " Version:" in line and (header := _HEADER.search(line)):
            readers.append(_Reader(Output(header[1], header[2][:40])))
        else:
            readers[-1].read(line)
    outputs = [reader.finish() for reader in readers]
    # What stands before the first header counts only if it holds results.
    return outputs if outputs[0].matrices or (outputs[0].damage and len(outputs) == 1) else outputs[1:]
