"""nvbandwidth's text output, from v0.1 on. The probe prints the same form."""

import re

from ..._model.catalogue import PROBE
from ..._model.gpu import Gpu
from ..._model.output import Matrix, Output, Row, Share
from ..matrix_text import add_gpu, cell
from ..reader import Reader, Reading

# A chat may have changed the spaces and underscores. The JSON has the same headings, in quotes.
_SIGN = re.compile(
    r"(?:nvbandwidth|doit-cuda-probe)\sVersion:|^[^\"\n]*GPU\(column\)"
    r"|\bRunning\s+[a-z]+\\?_[\w\\]+\.\s*$|(?:\bSUM|&&&& PERF)\s+[a-z]+\\?_[\w\\]+\s+\S+\s*$",
    re.M,
)
_WORDS_OF_SIGN = ("nvbandwidth", PROBE, "(column)", "Running", "SUM", "PERF")  # these are far quicker to look for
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
_ABOUT_A_TEST = ("Running", "Waiv", "SUM", "&&&&")
_ABOUT_THE_RUN = ("Device ", "Process ", "Driver Version", "NOTE", "Detected", "Host: ", "Done: ", "Covered ")
_MOST_ERRORS = 20


class NvbandwidthText(Reader):
    line_start = re.compile(r"nvbandwidth Version:|doit-cuda-probe Version:|Running \w+\.[ \t]*$|\bSUM \w+ ", re.M)

    def recognises(self, text: str) -> bool:
        return any(word in text for word in _WORDS_OF_SIGN) and bool(_SIGN.search(text))

    def is_only_a_first_line(self, line: str) -> bool:
        return bool(_HEADER.search(line))

    def read(self, text: str) -> Reading:
        runs = [_Run(Output())]
        for line in filter(None, map(str.strip, text.split("\n"))):
            if " Version:" in line and (header := _HEADER.search(line)):
                runs.append(_Run(Output(header[1], header[2][:40])))
            else:
                runs[-1].read_line(line)
        headless, *others = (run.finish() for run in runs)
        # What stands before the first header counts only if it holds results.
        is_a_run = headless.matrices or (headless.damage and not others)
        return Reading([headless, *others] if is_a_run else others)


def errors_in(text: str) -> list[str]:
    """The program's complaints, for a live run's standard error."""
    lines = map(str.strip, text.splitlines())
    return [line[:400] for line in lines if _ERROR.match(line)][:_MOST_ERRORS]


def _test_by_heading(heading: str) -> str:
    if not (found := _HEADING.match(heading)):
        return ""
    engine, row, arrow = found.groups()
    return f"{_TESTS_BY_HEADING[row, arrow]}_{engine.lower()}" if (row, arrow) in _TESTS_BY_HEADING else ""


class _Run:
    """Reads one run, line by line."""

    def __init__(self, output: Output) -> None:
        self.output = output
        #: From the test's `Running` line, which an excerpt may lack.
        self._test = ""
        self._matrices_of_test = 0
        #: The tests that a pasted command line names, and that no matrix has used up.
        self._asked: list[str] = []
        # The matrix that is being read.
        self._heading = ""
        self._columns = 0
        self._rows: list[Row] = []
        self._last_line = self._last_row = ""
        self._has_closing_note = False

    def read_line(self, line: str) -> None:
        if line[0].isdigit():
            self._read_numbers(line)
        elif line.startswith(_ABOUT_A_TEST):
            self._read_about_a_test(line)
        elif line.startswith(_ABOUT_THE_RUN):
            self._read_about_the_run(line)
        elif _ERROR.match(line) and len(self.output.errors) < _MOST_ERRORS:
            self.output.errors.append(line[:400])
        elif "nvbandwidth" in line and (command := _COMMAND.search(line[:2000])):
            if not self._test:
                self._end_test()
            self._asked = command[1].split()
        self._last_line = line

    def _read_about_a_test(self, line: str) -> None:
        if found := _SUM.match(line):
            self._end_matrix_with_sum(found[1], found[2])
        elif found := _RUNNING.match(line):
            self._end_test()
            self._test, self._has_closing_note = found[1], False
        elif found := _WAIVED.match(line):
            self._end_test()
            self.output.waived.append(found[1] or found[2] or "")

    def _read_about_the_run(self, line: str) -> None:
        output = self.output
        if line.startswith(("Device ", "Process ")) and not output.matrices and not self._test:
            if not output.gpus and re.fullmatch(r"[\w.-]+", self._last_line):
                output.host = self._last_line
            add_gpu(output, " ".join(line.split()))
        elif line.startswith("Host: ") and output.benchmark == PROBE:
            output.host = line.removeprefix("Host: ").strip()
        elif found := _COVERED.match(line):
            output.covered.setdefault(found[3], []).append(Share(int(found[1]), int(found[2])))
        elif line.startswith("Driver Version:"):
            output.driver = line.partition(":")[2].strip()[:40]
        elif line.startswith(("NOTE: The reported results", "Done: every byte")):
            self._has_closing_note = True
        elif line.startswith(("NOTE: You have chosen a buffer size", "NOTE: small buffer")):
            output.small_buffer = True
        elif line.startswith("Detected platform using encrypted"):
            output.confidential = True

    def _read_numbers(self, line: str) -> None:
        """A line that starts with a digit: a matrix's column numbers, a row, or noise."""
        words = line.split()
        if words[0] == "0" and words[-1] == str(len(words) - 1) and "".join(words).isdigit():
            if self._columns and not self._test:
                self._end_test()
            if not self._columns:
                self._columns, self._heading = len(words), self._last_line
                return
        if self._columns:
            self._read_row(line, words)

    def _read_row(self, line: str, words: list[str]) -> None:
        cells = words[1:]
        if len(cells) != self._columns or words[0] != str(len(self._rows)):
            label = _LABEL.match(line)
            if not label or int(label[1]) != len(self._rows):
                return  # a message between the rows; a lost row shows in the sum
            cells = line[label.end() :].split()
            if len(cells) != self._columns and "." in line:  # a cell of ten characters touches its neighbour
                cells = _CELLS.findall(line[label.end() :])
        try:
            row = list(map(cell, cells))
        except ValueError:
            row = []
        if len(row) == self._columns:
            self._rows.append(row)
            self._last_row = line
        elif test := self._test or _test_by_heading(self._heading):
            self.output.note_damage(f"Row {len(self._rows)} of {test} is cut short or unreadable: {line[:80]!r}.", test)

    def _keep_matrix(self, matrix: Matrix) -> None:
        if matrix.rows:
            self.output.matrices.append(matrix)
        self._matrices_of_test += 1
        self._columns, self._rows = 0, []

    def _end_matrix_with_sum(self, key: str, printed: str) -> None:
        matrix = Matrix(key, self._test or key, self._rows)
        try:
            adds_up = matrix.adds_up_to(float(printed))
        except ValueError:
            adds_up = False
        if not matrix.rows:
            self.output.note_damage(
                f"{key} has a SUM line but no matrix, and a sum can hide a slow link: save the whole output."
            )
        elif not adds_up:
            sums = f"add up to {matrix.total:.2f}, but its SUM line says {printed[:20]}"
            self.output.note_damage(f"The cells of {key} {sums}: the log was cut short or edited.", key)
        self._keep_matrix(matrix if adds_up else matrix._replace(whole=False))

    def _end_matrix_without_sum(self) -> None:
        """An excerpt with no header may never have had SUM lines, and v0.1 printed none."""
        named = self._test
        if not named and self._asked and self._heading.endswith(")"):
            named = self._asked.pop(0)
        test = named or _test_by_heading(self._heading)
        if not test:  # some other table of numbers
            self._columns, self._rows = 0, []
            return
        ends_in_a_whole_cell = bool(re.search(r"(\.\d\d|N/A)$", self._last_row))
        is_whole = len(self._rows) in (1, self._columns) and ends_in_a_whole_cell
        if not is_whole or self.output.release >= (0, 2):
            self._note_cut(test)
        self._keep_matrix(Matrix(test, test, self._rows, is_whole, guessed=not named))

    def _note_cut(self, test: str) -> None:
        self.output.note_damage(f"The output is cut short inside {test}.", test)

    def _end_test(self) -> None:
        matrices = self.output.matrices
        if self._columns:
            self._end_matrix_without_sum()
        elif self._test and not self._matrices_of_test:
            self.output.stop_in(self._test)
        elif self._matrices_of_test and matrices and matrices[-1].meaning.part not in ("", "total"):
            self._note_cut(matrices[-1].test)
        self._test, self._matrices_of_test = "", 0

    def finish(self) -> Output:
        self._end_test()
        output, last = self.output, self._last_line
        prints_closing_note = output.release >= (0, 6) or output.benchmark == PROBE
        output.unfinished = prints_closing_note and not self._has_closing_note
        if output.matrices and not (self._has_closing_note or output.damage):
            starts_a_test = "Running".startswith(last) or re.fullmatch(r"Running \w+", last) or _HEADING.match(last)
            if starts_a_test:
                output.note_damage("The output is cut short at the start of a test.")
        if not output.version and output.gpus and 0 < output.gpus[0].index < 1024:  # a paste from within their list
            first = output.gpus[0]
            output.gpus[:0] = [Gpu(index, first.name) for index in range(first.index)]
        return output
