"""The file of `nvidia-bug-report.sh`. Most of its many megabytes are dumps, and the rest goes to the other readers."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ..._model.machine import Machine
from .. import pasted
from ..reader import Reader, Reading
from . import kernel_log

_START, _END = "Start of NVIDIA bug report log file", "End of NVIDIA bug report log file"
_SEPARATOR = re.compile("_{40,}")
_HOST = re.compile(r"uname: Linux ([A-Za-z][\w.-]{0,63}) ")
_ASKS_NVIDIA_SMI = re.compile(r"\S*nvidia-smi( -q| --query| nvlink (-[se]|--status|--errorcounters))?\s*")
# The section on the kernel's log files names each source above its lines.
_SOURCE = re.compile(r"^ *(?:journalctl -b -(?P<boots_ago>\d+)|/var/log/\S+):[ \t]*$", re.M)


class BugReport(Reader):
    """Reads what `narrow` leaves of the report's frame."""

    def recognises(self, text: str) -> bool:
        return _START in text

    def read(self, text: str) -> Reading:
        gaps = []
        if text.count(_END) < text.count(_START):
            gaps.append("The bug report lacks its last line: the file is cut short, or the script hung on the driver.")
        elif kernel_log.WAS_READ not in text:
            gaps.append("The bug report has no section on the kernel log. Save the whole report.")
        elif not re.search(r"(?m)nvidia-smi (-q|--query)\s*$", text):
            gaps.append("The bug report has no section with `nvidia-smi --query`. Save the whole report.")
        return Reading(machine=Machine(gaps=gaps))


def _find_host(text: str, start: int) -> str:
    """Returns the host of the report that begins at `start`, or "" if the report names none."""
    found = _HOST.search(text, start, start + 2000)
    return found[1] if found else ""


def split_at_repeated_hosts(text: str) -> list[str]:
    """Cuts the text before each report whose host has come before. Machines from one image often have one name."""
    cuts = [0]
    seen: set[str] = set()
    for start in re.finditer(_START, text):
        host = _find_host(text, start.start())
        if host in seen:
            cuts.append(text.rfind("\n", 0, start.start()) + 1)
            seen.clear()
        seen.add(host)
    return [text[first:last] for first, last in pairwise([*cuts, len(text)])]


def narrow(text: str) -> str:
    """Returns the text with each report cut down to what we judge, and with that report's host before each line."""
    text = text.replace("\u00a0", " ")  # from a web page
    starts = [found.start() for found in re.finditer(_START, text)]
    if not starts:
        return text
    pieces = [text[: starts[0]]]
    for start, limit in pairwise([*starts, len(text)]):
        end = text.find(_END, start, limit)
        host = _find_host(text, start)
        kept = [_START, *_list_sections(text, start, limit if end < 0 else end), _END if end >= 0 else ""]
        prefix = f"{host}: " if host else ""
        pieces += (prefix + line for section in kept for line in section.split("\n"))
        pieces.append(text[end + len(_END) : limit] if end >= 0 else "")
    return "\n".join(pieces)


def _list_sections(text: str, start: int, end: int) -> Iterator[str]:
    margin = len(pasted.normalise(text[max(start - 200, 0) : start]).rpartition("\n")[2])  # of a quote or a logger

    def cut_out(first: int, last: int) -> str:
        return "\n".join(line[margin:] for line in pasted.normalise(text[first:last]).split("\n"))

    files = ring_buffer = ""
    edges = [found.span() for found in _SEPARATOR.finditer(text, start, end)]
    for (_, first), (last, _) in pairwise([*edges, (end, end)]):
        title = cut_out(first, min(first + 1000, last)).lstrip("* \n").partition("\n")[0]
        if _ASKS_NVIDIA_SMI.fullmatch(title):
            yield cut_out(first, last)
        elif title.startswith("Scanning kernel log files"):
            files = cut_out(first, last)
        elif title.startswith("dmesg"):
            ring_buffer = cut_out(first, last)
    if files or ring_buffer:
        yield "\n".join([kernel_log.WAS_READ, *_merge_logs(files, ring_buffer)])


def _without_host(line: str) -> str:
    """The machine may have had another name in an earlier boot."""
    start, kernel, message = line.partition(" kernel: ")
    return f"{start.rpartition(' ')[0]} {message}" if kernel else line


def _merge_logs(files: str, ring_buffer: str) -> list[str]:
    """Returns the lines of earlier boots, of the log files and of this boot, in that order.

    The sources overlap, and an error counts only in the last source that has it.
    """
    before_first, *parts = _SOURCE.split(files)
    sources = [(None, before_first), *zip(parts[::2], parts[1::2], strict=True)]
    journals = {int(boots_ago): log for boots_ago, log in sources if boots_ago}
    logs = [f"{journals[boots_ago]}\n-- Reboot --" for boots_ago in sorted(journals, reverse=True) if boots_ago]
    logs += [*(log for boots_ago, log in sources if not boots_ago), journals.get(0, ""), ring_buffer]
    merged: list[str] = []
    said_later: set[str] = set()
    for log in reversed(logs):
        lines = list(kernel_log.list_messages(log))
        kept = (line for line, message in lines if message not in said_later)
        merged[:0] = map(_without_host, kept)
        said_later.update(message for _, message in lines if "Xid" in message)
    return merged
