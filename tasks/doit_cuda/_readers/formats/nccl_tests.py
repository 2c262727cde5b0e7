"""The tables of nccl-tests. No pattern is tied to the start of a line, so a launcher's prefixes do no harm."""

import re
from collections import defaultdict
from enum import IntEnum, auto

from ..._model.catalogue import COLLECTIVES, UNNAMED_COLLECTIVE
from ..._model.collective import Collectives, Rank, Row, Sweep
from ..reader import Reader, Reading

_TYPE = r"(?:float|half|double|bfloat16|u?int(?:8|32|64)|f8e\dm\d)"
_CELL = r"(?:-?\d{1,15}(?:\.\d+)?(?:e[-+]\d\d)?|N/A|-?nan|inf)(?![^\s])"
_VERSION = re.compile(r"# nccl-tests version (\S+)")
_PROGRAM = re.compile(r"Collective test starting: (\S+)")
_OPTIONS = re.compile(r"nThread \d+ nGpus \d+ minBytes")
_RANK = re.compile(
    r"Rank (?P<rank>\d{1,7}) (?:Group (?P<group>\d{1,7}) )?(?:Pid \d+ )?on (?P<host>\S+) "
    r"device (?P<device>\d{1,4}) \[(?P<pci>[\w:.]+)\] ?(?P<model>.*)"
)
_HEADING = re.compile(r"time\s+algbw\s+busbw\b")
_ROW = re.compile(rf"(?<![\w.])(?P<size>\d{{1,15}}) \d+ {_TYPE}\b(?: (?P<redop>[a-z]+)\b)?(?P<cells>(?: {_CELL})*)")
_REST_OF_ROW = re.compile(rf"(?: {_CELL}){{4,}}")
_BARE_ROW = re.compile(rf"\d[ \t]+{_TYPE}(?:[ \t]+[a-z]+)?(?:[ \t]+{_CELL}){{8}}")
_WRONG_VALUES = re.compile(r"Out of bounds values ?: (?:0 OK|(?P<some>[1-9]))")
_AVERAGE = re.compile(r"Avg bus bandwidth ?: \S+(?P<failed> FAILED)?")
_FAILURE = re.compile(r"(?<![\w.-])([\w.-]+): Test (?:(?:NCCL|CUDA) failure \S+ '?([^']*)|(timeout))")
_OTHER_FAILURE = re.compile(
    r"\.\. \S+ pid \d+: Test failure.*|srun: error: \S+: tasks? .*|(?:JOB|STEP) \S+ ON \S+ CANCELLED.*"
    r"|(?:mpirun|mpiexec|prterun) (?:noticed|detected) that.*|Segmentation fault.*|Invalid number of GPUs.*"
)
_NETWORK_ERROR = re.compile(r"there was a network error|NET/\w+ ?: Got (?:completion|CQE) .*(?:error|status)")
#: NCCL's own lines may start in the middle of a row, with no space before the host's name.
_DEBUG = re.compile(r"(?:(?<![A-Za-z/])[A-Za-z][\w.-]*|(?<=N/A)[\w.-]+)?:\d+:\d+ \[\d+\] (?:\S+ )?NCCL [A-Z]+ ")
_SOCKETS = re.compile(r"Using network Socket|via NET/Socket|Selected [Pp]rovider is (?:tcp|sockets)")
_RDMA = re.compile(r"NET/IB ?: Using \[\d|(?:Using |\])ib\w+:|\bmlx\d_\w|Using network IB|[Pp]rovider is efa")
_TASK_LABEL = re.compile(r"^ *(\d{1,6}): (.*)", re.M)


class _Stage(IntEnum):
    """The parts of a sweep's output, in their order. Any of them may be missing."""

    NOTHING = auto()
    VERSION = auto()
    PROGRAM = auto()
    OPTIONS = auto()
    RANKS = auto()
    HEADING = auto()
    ROWS = auto()
    WRONG_VALUES = auto()
    AVERAGE = auto()


class NcclTests(Reader):
    def recognises(self, text: str) -> bool:
        if ": Test " in text and _FAILURE.search(text):
            return True
        return any(pattern.search(text) for pattern in (_OPTIONS, _PROGRAM, _HEADING, _BARE_ROW))

    def is_only_a_first_line(self, line: str) -> bool:
        return self.recognises(line)

    def read(self, text: str) -> Reading:
        parsers = [_Parser()]
        for line in text.split("\n"):
            line = " ".join(line[:2000].split())
            if not parsers[-1].take(line):
                parsers.append(_Parser())
                parsers[-1].take(line)
        by_nodes: dict[frozenset[str], list[Sweep]] = defaultdict(list)
        sweeps = [parser.finish() for parser in parsers]
        placements = {sweep.nodes for sweep in sweeps if sweep.nodes}
        for sweep in sweeps:  # a test may end before it lists its ranks
            by_nodes[next(iter(placements)) if len(placements) == 1 else sweep.nodes].append(sweep)
        version = found[1] if (found := _VERSION.search(text)) else ""
        runs = [Collectives(each, version) for each in by_nodes.values()]
        for run in runs:
            if len(run.nodes) == 1 and not any(sweep.lacks_ranks for sweep in run.sweeps):
                (run.host,) = run.nodes
        return Reading(runs)


def join_tasks(text: str) -> str:
    """Under `srun -l`, the tasks of one job are not hosts with a run each. This takes their labels off its lines."""
    if not NcclTests().recognises(text):
        return text
    lines = _TASK_LABEL.findall(text)
    if any(len({task for task, line in lines if mark.search(line)}) > 1 for mark in (_OPTIONS, _HEADING)):
        return text
    marks = (_VERSION, _PROGRAM, _OPTIONS, _RANK, _HEADING, _ROW, _REST_OF_ROW, _WRONG_VALUES, _AVERAGE, _DEBUG)

    def unlabel(found: re.Match[str]) -> str:
        line = " " + " ".join(found[2][:2000].split())
        return found[2] if any(mark.search(line) for mark in (*marks, _FAILURE, _OTHER_FAILURE)) else found[0]

    return _TASK_LABEL.sub(unlabel, text)


class _Parser:
    """Reads the lines of one sweep, whose spaces have been squeezed."""

    def __init__(self) -> None:
        self._sweep, self._stage = Sweep(), _Stage.NOTHING
        self._heading: list[str] = []
        #: The size and the cells of a row that is not whole yet.
        self._size: int | None = None
        self._cells: list[str] = []
        self._redop = ""
        self._has_root = self._checks_in_place = False

    def take(self, line: str) -> bool:
        """Returns False for a line that belongs to the next sweep."""
        if " NCCL " in line and (debug := _DEBUG.search(line)):
            self._sweep.uses_sockets |= bool(_SOCKETS.search(line))
            self._sweep.has_rdma |= bool(_RDMA.search(line))
            self._sweep.has_network_error |= bool(_NETWORK_ERROR.search(line))
            line = line[: debug.start()]
        for stage, pattern in _PATTERNS:
            if found := pattern.search(line):
                may_repeat = stage in (_Stage.RANKS, _Stage.ROWS)
                if stage < self._stage or (stage is self._stage and not may_repeat):
                    return False
                self._stage = stage
                self._take_part(found)
                break
        else:
            if self._size is not None and (rest := _REST_OF_ROW.search(f" {line}")):
                self._add_cells(rest[0].split())
        self._take_error(line)
        return True

    def _take_part(self, found: re.Match[str]) -> None:
        sweep = self._sweep
        match self._stage:
            case _Stage.PROGRAM:
                program = found[1].rpartition("/")[2]
                sweep.test = next((name for name in COLLECTIVES if program.startswith(name)), UNNAMED_COLLECTIVE)
            case _Stage.RANKS:
                rank = Rank(found["host"], int(found["device"]), found["pci"], found["model"], int(found["group"] or 0))
                sweep.ranks[int(found["rank"])] = rank
            case _Stage.HEADING:
                self._heading = found.string.split()
            case _Stage.ROWS:
                self._start_row(found)
            case _Stage.WRONG_VALUES:
                sweep.is_finished = True
                sweep.has_wrong_data |= bool(found["some"])
            case _Stage.AVERAGE:
                sweep.is_finished = True
                sweep.misses_own_minimum = bool(found["failed"])

    def _take_error(self, line: str) -> None:
        sweep = self._sweep
        if ": Test " in line and (found := _FAILURE.search(line)):
            # NCCL follows its error with advice, and then with a detail that may be empty.
            said = re.sub(r" \(run with [^)]*\)", "", found[2] or found[3] or "an error").strip(" /")
            sweep.error = sweep.error or f"{found[1]} reported '{said[:200]}'"
            sweep.has_network_error |= bool(_NETWORK_ERROR.search(line))
        elif not (sweep.error or sweep.misses_own_minimum) and (found := _OTHER_FAILURE.search(line)):
            sweep.error = found[0].strip(". ")[:200]

    def _start_row(self, found: re.Match[str]) -> None:
        cells = found["cells"].split()
        has_root_column = "root" in self._heading if self._heading else len(cells) % 2 == 1
        if has_root_column and cells and cells[0].lstrip("-").isdigit():
            self._has_root = cells.pop(0) != "-1"
        self._size, self._cells, self._redop = int(found["size"]), [], found["redop"] or ""
        self._add_cells(cells)

    def _list_columns(self) -> list[str]:
        """Those of one half of the table. Some releases and options add to the usual four."""
        starts = [at for at, word in enumerate(self._heading) if word == "time"]
        return self._heading[starts[0] : starts[1]] if len(starts) > 1 else ["time", "algbw", "busbw", "#wrong"]

    def _add_cells(self, cells: list[str]) -> None:
        sweep, columns = self._sweep, self._list_columns()
        self._cells += cells
        starts = range(0, min(len(self._cells), 2 * len(columns)), len(columns))
        halves = [dict(zip(columns, self._cells[start:], strict=False)) for start in starts]
        # Older releases print the largest rounding error here, with an exponent, and leave the rest to the last lines.
        count = r"[1-9].*" if "#wrong" in self._heading else r"[1-9]\d*"
        sweep.has_wrong_data |= any(re.fullmatch(count, half.get("#wrong", "")) for half in halves)
        if self._size is None or len(self._cells) < 2 * len(columns):
            return
        checked = [half.get("#wrong", half.get(columns[-1])) != "N/A" for half in halves]
        sweep.checks_data |= checked[0]
        self._checks_in_place |= checked[1]
        rates = [(half.get("algbw", ""), half.get("busbw", "")) for half in halves]
        rows = [Row(self._size, *map(float, each)) for each in rates if all(rate[:1].isdigit() for rate in each)]
        if rows:
            sweep.rows.append(max(rows, key=lambda row: row.busbw))
        self._size = None

    def finish(self) -> Sweep:
        sweep = self._sweep
        sweep.lacks_ranks = len(sweep.ranks) <= max(sweep.ranks, default=-1)
        if sweep.rows and sweep.peak.algbw and sweep.peak.busbw:
            if sweep.test == UNNAMED_COLLECTIVE:
                sweep.test = self._infer_test(sweep.peak)
            sweep.lacks_ranks |= _needs_more_ranks(sweep)
        return sweep

    def _infer_test(self, peak: Row) -> str:
        """Older logs do not name the program. Its columns tell, and the factor between its two rates."""
        reduces = self._redop not in ("", "none")
        is_checked = self._sweep.checks_data
        if peak.busbw > peak.algbw:
            return "all_reduce_perf"
        if self._has_root:
            if peak.busbw < peak.algbw:  # gather or scatter
                return UNNAMED_COLLECTIVE
            return "reduce_perf" if reduces else "broadcast_perf"
        # sendrecv and alltoall have no result in place to check.
        if peak.busbw == peak.algbw:
            if reduces and is_checked and self._checks_in_place:
                return "all_reduce_perf"
            return "sendrecv_perf" if is_checked and not self._checks_in_place else UNNAMED_COLLECTIVE
        if reduces:
            return "reduce_scatter_perf"
        if is_checked:
            return "all_gather_perf" if self._checks_in_place else "alltoall_perf"
        if self._heading and not self._redop:
            return "alltoall_perf" if "redop" in self._heading else "all_gather_perf"
        return UNNAMED_COLLECTIVE


def _needs_more_ranks(sweep: Sweep) -> bool:
    """The factor between the two rates grows with the number of ranks, so it shows a list that has lost its end."""
    count, peak = len(sweep.group), sweep.peak
    most = {"all_reduce_perf": 2, "all_gather_perf": 1, "reduce_scatter_perf": 1, "alltoall_perf": 1}.get(sweep.test)
    return bool(most and count and peak.busbw > 1.01 * most * (count - 1) / count * peak.algbw + 0.02)


_PATTERNS = (
    (_Stage.ROWS, _ROW),
    (_Stage.RANKS, _RANK),
    (_Stage.VERSION, _VERSION),
    (_Stage.PROGRAM, _PROGRAM),
    (_Stage.OPTIONS, _OPTIONS),
    (_Stage.HEADING, _HEADING),
    (_Stage.WRONG_VALUES, _WRONG_VALUES),
    (_Stage.AVERAGE, _AVERAGE),
)
