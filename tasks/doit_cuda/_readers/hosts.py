"""Splits a text by what stands before its lines: a host from pdsh, clush, `srun -l` or syslog, a rank, or a time."""

import re
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from .formats import load_readers
from .formats.kernel_log import BOOT_MARK, KernelLog

_NAME = r"[\w.-]*[A-Za-z][\w.-]*|\d{1,3}(?:\.\d{1,3}){3}"
_IPV6 = r"[0-9a-f:]*::[0-9a-f:]*[0-9a-f]|(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}"
_PREFIX = re.compile(rf"(?:(?P<host>{_IPV6}|{_NAME})| *(?P<rank>\d{{1,6}})):(?: |$)")
_LONGEST_PREFIX = 100
_NUMBERED_HOST = re.compile(r"[a-z\d_-]*\d(\.[\w.-]+)?")
#: Programs and drivers start their own lines in the same way.
NO_HOST = re.compile(
    r"nvrm|nvml|kernel|doit-cuda|nvidia(?:-(?:nvswitch\d*|nvlink|modeset|uvm|drm|peermem|smi|container-cli))?"
    r"|warn(?:ing)?|\w*error|info|note|debug|fatal|stdout|stderr|(?:-?ba|z)?sh|sudo|clush|srun",
    re.I,
)
# `clush -b` and dshbak put the hosts between two such lines.
_RULES = ("-" * 15, "-" * 16)
_HEADING = re.compile(r"(\S{1,1000})(?: \(\d+\))?")
_SYSLOG = re.compile(rf"(?<!\S)({_NAME}) kernel: ")
_LAUNCHER = re.compile(r"(?:pdsh@\S+|clush): (?P<host>\S+?)(?: \(\d+\))?: |srun: error: \S+: task (?P<rank>\d{1,6}): ")
_MONTHS_AND_DAYS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_TIME = (
    rf"(?<![A-Za-z\d])20\d\d[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}|\b(?:{_MONTHS_AND_DAYS})\b(?: +\d\d?\b(?!:))?"
    r"|(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?|(?<![\w.])\d+\.\d{3,}(?![\w.])|\b\d{10,}\b|\b[AP]M\b"
)


class Hosts(NamedTuple):
    #: For each text, the lines of each host, less their prefix. "" has the lines that name no host.
    texts: list[dict[str, str]]
    #: The hosts that a launcher asked. Syslog also names hosts that have no GPU.
    asked: set[str]


def split(*texts: str) -> Hosts:
    """The texts are of the same hosts."""
    lines_of_each = [text.split("\n") for text in texts]
    known = _hosts_among_prefixes([line for lines in lines_of_each for line in lines])
    found = Hosts([], set())
    for text, lines in zip(texts, lines_of_each, strict=True):
        parts = _by_launcher(lines, known) if known or _RULES[0] in text else {"": lines}
        found.asked.update(parts.keys() - {""})
        if " kernel: " in text:
            for host, own in _by_syslog(parts.pop("", [])).items():
                parts.setdefault(host, []).extend(own)
        found.texts.append({host: "\n".join(own) for host, own in parts.items()})
    return found


def has_headings(text: str) -> bool:
    """Whether the text may be from `clush -b` or dshbak."""
    return any(f"\n{rule}\n" in text for rule in _RULES)


def is_from_syslog(text: str) -> bool:
    return " kernel: " in text and bool(_SYSLOG.search(text))


def split_any_output(text: str) -> dict[str, str]:
    """For lines that no reader knows. Returns nothing unless every line has a host, and there are several.

    A program labels its own lines too, as in `Device: ` or `GPU0: `. So only a name like gpu01 is a host's.
    """
    lines = text.split("\n")
    prefixes = set() if has_headings(text) else {_split_prefix(line)[0] for line in lines}
    parts = _by_launcher(lines, set(filter(_NUMBERED_HOST.fullmatch, prefixes)))
    has_other_lines = any(map(str.strip, parts.pop("", [])))
    return {} if has_other_lines or len(parts) < 2 else {host: "\n".join(own) for host, own in parts.items()}


def _host_in(found: re.Match[str]) -> str:
    return found["host"] or f"task{int(found['rank'])}"


def _split_prefix(line: str) -> tuple[str, str]:
    """What may be the line's host, and the rest of the line."""
    found = _PREFIX.match(line[:_LONGEST_PREFIX])
    return (_host_in(found), line[found.end() :]) if found else ("", line)


def without_numbers(host: str) -> str:
    return re.sub(r"\d+", "0", host)


def _hosts_among_prefixes(lines: list[str]) -> set[str]:
    """A prefix is a host if a reader knows its lines, or if it differs from such a host only in its numbers."""
    grouped = defaultdict(list)
    for prefix, rest in (_split_prefix(line) for line in lines if ":" in line):
        grouped[prefix].append(rest)
    texts = {prefix: "\n".join(own) for prefix, own in grouped.items() if prefix and not NO_HOST.fullmatch(prefix)}
    sure = [prefix for prefix, text in texts.items() if any(reader.recognises(text) for reader in load_readers())]
    with_several_lines = {without_numbers(prefix) for prefix in sure if len(grouped[prefix]) > 1}
    # No host gives only the first line of an answer. Such a prefix is the number of its line.
    line_numbers = {
        without_numbers(prefix)
        for prefix in sure
        if len(grouped[prefix]) == 1 and any(reader.is_only_a_first_line(texts[prefix]) for reader in load_readers())
    }
    shapes = (set(map(without_numbers, sure)) - line_numbers) | with_several_lines
    if not shapes:
        return set()
    return {prefix for prefix, text in texts.items() if without_numbers(prefix) in shapes or "nvidia-smi: " in text}


def _by_launcher(lines: list[str], known: set[str]) -> dict[str, list[str]]:
    parts = defaultdict(list)
    block = ""
    for number, line in enumerate(lines):
        if line in _RULES:
            is_closed = lines[number + 2 : number + 3] == [line]
            if is_closed and (heading := _HEADING.fullmatch(lines[number + 1])):
                block = heading[1]
        elif number and lines[number - 1] in _RULES and line.partition(" ")[0] == block:
            continue  # the heading itself
        elif (known or block) and (complaint := _LAUNCHER.match(line)):
            parts[_host_in(complaint)].append(line[complaint.end() :])
        else:
            host, rest = _split_prefix(line)
            if host in known:
                parts[host].append(rest)
            else:
                parts[block].append(line)
    return parts


def _syslog_host(line: str) -> str:
    found = _SYSLOG.search(line[:200]) if " kernel: " in line else None
    return found[1] if found else ""


def _by_syslog(lines: list[str]) -> dict[str, list[str]]:
    names = list(map(_syslog_host, lines))
    distinct = set(names) - {""}
    parts = defaultdict(list)
    previous = ""
    for host, line in zip(names, lines, strict=True):
        continues_a_message = not host and line.startswith(" ") and line.lstrip().startswith("NVRM: ")
        if continues_a_message:
            host = previous
        elif len(distinct) == 1 and BOOT_MARK.match(line):
            (host,) = distinct
        parts[host].append(line)
        previous = host
    return {host: own for host, own in parts.items() if not host or KernelLog().recognises("\n".join(own))}


def streams(text: str, line_start: re.Pattern[str]) -> list[tuple[str, str]]:
    """Removes whatever else a logger put before each line, and sorts out the ranks whose lines take turns.

    What stands before a match of `line_start` shows the prefixes. Each stream comes with its host, if they name one.
    """
    prefix_pattern = _pattern_of_prefixes(text, line_start)
    if not prefix_pattern:
        return [("", text)]
    labelled: list[tuple[str, str]] = []
    labels: dict[str, str] = {}
    label = ""
    for line in text.split("\n"):
        if found := prefix_pattern.match(line[:300]):
            prefix, line = found[0], line[found.end() :]
            if prefix not in labels:
                labels[prefix] = "".join(re.sub(_TIME, "", prefix).split())
            label = labels[prefix]
        labelled.append((label, line))
    grouped = defaultdict(list)
    for label, line in labelled:
        grouped[label].append(line)
    turns = sum(1 for _ in groupby(label for label, _ in labelled))
    if turns > len(grouped) or all(_host_of_label(label) for label in grouped if label):
        return [(_host_of_label(label), "\n".join(lines)) for label, lines in grouped.items()]
    # Each label comes once, so it is a clock or a counter. The text itself says where a run starts.
    return [("", "\n".join(line for _, line in labelled))]


def _host_of_label(label: str) -> str:
    found = re.fullmatch(rf"({_NAME}):", label)
    return found[1] if found and label[0].isalpha() else ""


def _pattern_of_prefixes(text: str, line_start: re.Pattern[str]) -> re.Pattern[str] | None:
    prefixes = set()
    for found in line_start.finditer(text):
        start = max(found.start() - 200, 0)
        before = text[start : found.start()]
        prefix = before.rpartition("\n")[2].strip()
        is_near_its_lines_start = "\n" in before or start == 0
        if prefix not in ("", "{") and is_near_its_lines_start:
            prefixes.add(prefix)
    if not prefixes:
        return None
    longest_first = sorted(set(map(_generalise, prefixes)), key=lambda shape: (-len(shape), shape))
    return re.compile(rf"[ \t]*(?:{'|'.join(longest_first[:2000])})")


def _generalise(prefix: str) -> str:
    """A pattern for prefixes like this one: the same words, with any numbers."""
    patterns = {"number": r"[ ]*\d+", "date": r"[A-Z][a-z]{2}", "noon": "[AP]M", "space": r"[ \t]+"}
    pieces = rf"(?P<number>[ ]*\d+)|(?P<date>\b(?:{_MONTHS_AND_DAYS})\b)|(?P<noon>\b[AP]M\b)|(?P<space>\s+)|[A-Za-z]+|."
    return re.sub(pieces, lambda piece: patterns.get(piece.lastgroup or "") or re.escape(piece[0]), prefix)
