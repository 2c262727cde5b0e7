"""Saved logs and records, read one file at a time so that memory stays flat."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from .._core import console
from .._core.text import decode, list_briefly, valid_utf8
from .._judge.verdict import judge
from .._model.finding import Finding
from .._model.observation import NoResults, Observation
from .._model.record import Record, is_timestamp
from .._project.benchmark import Benchmark
from .._readers import patterns, records
from . import host_folders, listing, run_files

#: All tests on 72 GPUs print about 2 MB, in 10,000 lines.
SIZE_LIMIT, LINE_LIMIT = 64 << 20, 1_000_000
#: Of the files that tail or grep has joined.
FILE_LIMIT = 10_000
_CUT_IT = "copy the part to be judged into a smaller file"
_HOW_TO_SAVE = (
    "Save a run with `nvbandwidth > FILE 2>&1` or the facts with `nvidia-smi -q -x > FILE`, "
    "keep a CSV's header, or name the benchmark that printed it with benchmark="
)
_GZIP_MAGIC = b"\x1f\x8b"
_TAR_MAGIC, _TAR_MAGIC_OFFSET = (b"ustar\0", b"ustar  \0"), 257
_FACTS_ENDINGS = (".xml", ".xml.gz")


class LogOptions(NamedTuple):
    #: A benchmark of the project's own, whose patterns read the logs in place of our readers.
    benchmark: Benchmark | None = None
    #: For that benchmark's metrics.
    floors: Mapping[str, float] = {}
    #: For logs that name no GPU.
    model: str = ""


PLAIN = LogOptions()


class _Unreadable(Exception):
    """Its text follows the file's name."""


def _unreadable(name: str, problem: object) -> Record:
    reason = Finding("unknown", [], valid_utf8(f"{name} {problem}."), "unreadable")
    return judge(Observation(NoResults([reason]), source=valid_utf8(name)))


def from_bytes(content: bytes, name: str, options: LogOptions = PLAIN, *, facts_file: str = "") -> list[Record]:
    """Each run, judged by itself. Never empty: what cannot be read gives a record that says why."""
    name = valid_utf8(name)
    try:
        content, damage = _unpack(content)
        return _read_content(content, name, options, facts_file) + ([_unreadable(name, damage)] if damage else [])
    except _Unreadable as error:
        return [_unreadable(name, error)]


def _unpack(content: bytes) -> tuple[bytes, str]:
    """Returns as much as can be unpacked, and what is wrong with the rest."""
    if not content.startswith(_GZIP_MAGIC):
        return content, ""
    unpacked, damage = io.BytesIO(), ""
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while unpacked.tell() <= SIZE_LIMIT and (block := file.read1(1 << 16)):
                unpacked.write(block)
    except (EOFError, OSError, zlib.error):
        damage = "is a gzip file that is cut short or damaged, so its end was not judged"
    if unpacked.tell() > SIZE_LIMIT:
        raise _Unreadable(f"unpacks to more than {SIZE_LIMIT >> 20} MiB; {_CUT_IT}")
    return unpacked.getvalue(), damage


def _count_lines(text: str) -> int:
    return max(text.count("\n"), text.count("\r"))


def _check_line_count(count: int) -> None:
    if count > LINE_LIMIT:
        raise _Unreadable(f"has more than {LINE_LIMIT:,} lines; {_CUT_IT}")


def _read_content(content: bytes, name: str, options: LogOptions, facts_file: str) -> list[Record]:
    if not (content.strip() or facts_file or options.benchmark):
        raise _Unreadable(f"is empty. {_HOW_TO_SAVE}")
    if content.startswith(_TAR_MAGIC, _TAR_MAGIC_OFFSET):
        raise _Unreadable("is a tar archive. Unpack it, and judge the folder")
    if records.starts_as_stored(content):
        _check_line_count(max(content.count(b"\n"), content.count(b"\r")))
        return _with_logs_around(records.from_stored(content), name, options, facts_file)
    from .._readers import joined_files  # a live check needs only records

    text = decode(content)
    may_be_joined = not options.benchmark and _count_lines(text) <= LINE_LIMIT
    if may_be_joined and (files := joined_files.split(text)):
        return _read_joined_files(files, name, options)
    return _read_text(text, name, options, facts_file)


def _read_joined_files(files: dict[str, str], name: str, options: LogOptions) -> list[Record]:
    """Each file is judged as if it had been named by itself."""
    if len(files) > FILE_LIMIT:
        raise _Unreadable(f"holds more than {FILE_LIMIT:,} files; judge their folder")
    found = _logs_in(files.pop("", ""), name, options, "")  # before the first file, there may be just a prompt
    nodes = host_folders.find(files)
    for inner_name, text in files.items():
        try:
            own = _read_text(text, valid_utf8(inner_name), options, "")
        except _Unreadable as error:
            own = [_unreadable(inner_name, error)]
        found += host_folders.assign(own, nodes.get(inner_name))
    return found


def _read_text(text: str, name: str, options: LogOptions, facts_file: str) -> list[Record]:
    from .._readers.formats import bug_report

    pieces = list(map(bug_report.narrow, bug_report.split_at_repeated_hosts(text)))
    _check_line_count(sum(map(_count_lines, pieces)))
    return [record for piece in pieces for record in _read_piece(piece, name, options, facts_file)]


def _read_piece(text: str, name: str, options: LogOptions, facts_file: str) -> list[Record]:
    if not options.benchmark and records.are_in(text):
        return _with_logs_around(records.from_text(text), name, options, facts_file)
    if found := _logs_in(text, name, options, facts_file):
        return found
    known = "nvbandwidth, nccl-tests, nvidia-smi, ibstat, ibstatus or NVIDIA's driver"
    raise _Unreadable(f"holds no output of {known}. {_HOW_TO_SAVE}")


def _logs_in(text: str, name: str, options: LogOptions, facts_file: str) -> list[Record]:
    if options.benchmark:
        observations = patterns.read_saved(options.benchmark, text, options.floors)
    else:
        observations = _observe_log(text, name, facts_file)
    observations = [each._replace(source=name, model=options.model) for each in observations]
    found = [judge(each) for each in observations]
    return [*found, *_judge_facts_left_out(observations, found)]


def _judge_facts_left_out(observations: Sequence[Observation], found: Sequence[Record]) -> Iterator[Record]:
    """A run's record has only the GPUs that the run saw. If another has a problem, the facts get a record too."""
    judged = [(gpu.card.index, gpu.facts) for record in found for gpu in record.gpus]
    # The runs of one machine share its facts.
    for each in {id(each.machine): each for each in observations}.values():
        if left_out := {gpu.index for gpu in each.machine.gpus if (gpu.index, gpu.facts) not in judged}:
            record = judge(each._replace(results=None, remarks=()))
            if any(left_out.intersection(finding.gpus) for finding in record.problems):
                yield record


def _with_logs_around(found: records.Found, name: str, options: LogOptions, facts_file: str) -> list[Record]:
    every = list(found.records)
    # The file of facts belongs to a log, and is not judged for stored records alone.
    if found.around.strip() and _logs_in(found.around, name, options, ""):
        every += _logs_in(found.around, name, options, facts_file)
    if found.problem:
        every.append(_unreadable(name, found.problem))
    return every


def _observe_log(text: str, name: str, facts_file: str) -> list[Observation]:
    from .._readers.saved_text import Beside, observations  # loads every reader, and a live check needs only records

    try:
        beside = Beside(facts_file, decode(_unpack(_content(facts_file))[0])) if os.path.isfile(facts_file) else None
    except _Unreadable as error:
        beside = Beside(facts_file, "", str(error))
    return observations(text, name, beside)


def _content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = b"" if size > SIZE_LIMIT else file.read(size or SIZE_LIMIT + 1)
    except OSError as error:
        raise _Unreadable(f"cannot be read: {error.strerror}") from None
    if max(size, len(content)) > SIZE_LIMIT:
        raise _Unreadable(f"is larger than {SIZE_LIMIT >> 20} MiB; {_CUT_IT}")
    return content


def _facts_file(log: str) -> str:
    """Returns NAME.xml or NAME.xml.gz for the log NAME.txt or NAME.txt.gz, or "" if there is no such file."""
    if log.endswith(_FACTS_ENDINGS):
        return ""
    stem = os.path.splitext(log.removesuffix(".gz"))[0]
    return next(filter(os.path.lexists, (stem + ending for ending in _FACTS_ENDINGS)), "")


def from_file(path: str, options: LogOptions = PLAIN) -> list[Record]:
    try:
        found = from_bytes(_content(path), path, options, facts_file=_facts_file(path))
    except _Unreadable as error:
        return [_unreadable(path, error)]
    except (ArithmeticError, LookupError, MemoryError, RecursionError, ValueError) as error:
        # A fault of ours on one file must not cost the verdicts of the others.
        return [_unreadable(path, f"could not be judged ({error!r}); please report this, with the file")]
    is_log = found[0].benchmark and not found[0].time
    if is_log and (ours := run_files.parse(path)):
        return [_dated(record, ours) for record in found]
    return found


def _dated(record: Record, file: run_files.RunFile) -> Record:
    """For the raw output of a run of ours, which a kill may have left without its record."""
    host = record.host if run_files.host_in_names(record.host) == file.host else file.host
    return replace(record, host=host, time=file.time if is_timestamp(file.time) else "")


def _list_files(paths: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Returns the files that `paths` name or hold, one for each run; and what cannot be read, with the reason."""
    files, problems = [], []
    named = set(run_files.one_for_each_run(paths))
    for path in (path for path in paths if path in named):
        if not os.path.isdir(path):
            files.append(path)
            continue
        found = listing.without_summaries(listing.walk(path))
        if hidden := sorted(found.hidden):
            console.warn(f"note: hidden files are not judged unless you name them: {list_briefly(hidden)}.")
        files += run_files.one_for_each_run(found.files)
        problems += sorted(found.problems)
        if not (found.files or found.problems):
            problems.append((path, "holds no files"))
    return files, problems


def _read_files(paths: Sequence[str], options: LogOptions) -> Iterator[tuple[str, list[Record]]]:
    """NAME.xml waits for the other files of its name, and is judged by itself if none of them was a log."""
    waiting = {os.path.abspath(path): path for path in paths if path.endswith(_FACTS_ENDINGS)}
    if waiting:
        facts_files = {_facts_file(os.path.abspath(path)) for path in paths}
        waiting = {file: path for file, path in waiting.items() if file in facts_files}
    for path in [path for path in paths if not waiting or os.path.abspath(path) not in waiting]:
        found = from_file(path, options)
        if any(record.benchmark and record.source == valid_utf8(path) for record in found):
            waiting.pop(_facts_file(os.path.abspath(path)), None)
        yield path, found
    for path in waiting.values():
        yield path, from_file(path, options)


def read_all(paths: Sequence[str], options: LogOptions) -> Iterator[tuple[str, list[Record]]]:
    """Each file that `paths` name or hold, with its records. All the files of one run count as one."""
    files, problems = _list_files(paths)
    nodes = host_folders.find(files)
    for path, found in _read_files(files, options):
        yield path, host_folders.assign(found, nodes.get(path))
    for place, problem in problems:
        yield place, [_unreadable(place, problem)]
