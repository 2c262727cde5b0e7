"""Sorts a text's lines by the host that pdsh, clush, dshbak, `srun -l` or syslog wrote on them."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from .._model.catalogue import PROBE
from . import kernel_log, snapshot, xml_documents

_NAME = r"[\w.-]*[A-Za-z][\w.-]*|\d{1,3}(?:\.\d{1,3}){3}"
_IPV6 = r"[0-9a-f:]*::[0-9a-f:]*[0-9a-f]|(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}"
_PREFIX = re.compile(rf"(?:(?P<host>{_IPV6}|{_NAME})| *(?P<rank>\d{{1,6}})):(?: |$)")
_LONGEST_PREFIX = 100
# Programs and drivers start their own lines in the same way.
_NO_HOST = re.compile(
    r"nvrm|nvml|kernel|doit-cuda|nvidia(?:-(?:nvswitch\d*|nvlink|modeset|uvm|drm|peermem|smi|container-cli))?"
    r"|warn(?:ing)?|\w*error|info|note|debug|fatal|stdout|stderr|(?:-?ba|z)?sh|sudo|clush|srun",
    re.I,
)
# `clush -b` and dshbak put the hosts between two such lines.
_RULES = ("-" * 15, "-" * 16)
_HEADING = re.compile(r"(\S{1,1000})(?: \(\d+\))?")
_SYSLOG = re.compile(rf"(?<!\S)({_NAME}) kernel: ")
_LAUNCHER = re.compile(r"(?:pdsh@\S+|clush): (?P<host>\S+?)(?: \(\d+\))?: |srun: error: \S+: task (?P<rank>\d{1,6}): ")
RUN_STARTS = ("nvbandwidth Version:", f"{PROBE} Version:", '"nvbandwidth"')


class Hosts(NamedTuple):
    #: For each text, the lines of each host, less their prefix. "" has those that name none.
    texts: list[dict[str, str]]
    #: Those that a launcher asked. Syslog also names hosts that have no GPU.
    asked: set[str]


def _label(found: re.Match[str]) -> str:
    return found["host"] or f"task{int(found['rank'])}"


def _prefix(line: str) -> tuple[str, str]:
    """What may be the line's host, and the rest of it."""
    found = _PREFIX.match(line[:_LONGEST_PREFIX])
    return (_label(found), line[found.end() :]) if found else ("", line)


def _shape(host: str) -> str:
    return re.sub(r"\d+", "0", host)


def _prefixes(lines: list[str]) -> set[str]:
    """A prefix is a host if its lines are of GPUs, or if it differs from such a host only in its numbers."""
    grouped = defaultdict(list)
    for host, rest in map(_prefix, lines):
        grouped[host].append(rest)
    texts = {host: "\n".join(own) for host, own in grouped.items() if host and not _NO_HOST.fullmatch(host)}
    sure = {host for host, text in texts.items() if snapshot.is_in(text) or _starts_a_run(text)}
    # No host gives one line of an XML or of a run: that is a counter before each line.
    counters = {_shape(host) for host in sure if len(grouped[host]) == 1 and _takes_more_lines(texts[host])}
    counters -= {_shape(host) for host in sure if len(grouped[host]) > 1}
    sure = {host for host in sure if _shape(host) not in counters}
    shapes = set(map(_shape, sure))
    return {host for host, text in texts.items() if _shape(host) in shapes or (sure and "nvidia-smi: " in text)}


def _starts_a_run(text: str) -> bool:
    return any(sign in text for sign in RUN_STARTS)


def _takes_more_lines(line: str) -> bool:
    return line.strip() in xml_documents.XML_SIGNS or "(UUID: " in line or (_starts_a_run(line) and "}" not in line)


def _by_launcher(lines: list[str], prefixes: set[str]) -> dict[str, list[str]]:
    parts = defaultdict(list)
    block = ""
    for place, line in enumerate(lines):
        if (
            line in _RULES
            and lines[place + 2 : place + 3] == [line]
            and (named := _HEADING.fullmatch(lines[place + 1]))
        ):
            block = named[1]
        elif line in _RULES or (place and lines[place - 1] in _RULES and line.partition(" ")[0] == block):
            continue
        elif (prefixes or block) and (found := _LAUNCHER.match(line)):
            parts[_label(found)].append(line[found.end() :])
        else:
            host, rest = _prefix(line) if prefixes else ("", line)
            parts[host if host in prefixes else block].append(rest if host in prefixes else line)
    return parts


def _by_syslog(lines: list[str]) -> dict[str, list[str]]:
    names = [found[1] if " kernel: " in line and (found := _SYSLOG.search(line[:200])) else "" for line in lines]
    is_one = len(set(names) - {""}) == 1
    parts = defaultdict(list)
    previous, first = "", next(filter(None, names), "")
    for host, line in zip(names, lines, strict=True):
        if (
            not host and line.startswith(" ") and line.lstrip().startswith("NVRM: ")
        ):  # journalctl goes on with a message
            host = previous
        elif is_one and kernel_log.BOOT_MARK.match(line):
            host = first
        parts[host].append(line)
        previous = host
    return {host: own for host, own in parts.items() if not host or kernel_log.is_in("\n".join(own))}


def split(*texts: str) -> Hosts:
    """The texts are of the same hosts."""
    split_texts = [text.split("\n") for text in texts]
    prefixes = _prefixes([line for lines in split_texts for line in lines])
    found = Hosts([], set())
    for lines in split_texts:
        parts = _by_launcher(lines, prefixes)
        unnamed = parts.pop("", [])
        found.asked.update(parts)
        for host, own in _by_syslog(unnamed).items():
            parts.setdefault(host, []).extend(own)
        found.texts.append({host: "\n".join(own) for host, own in parts.items()})
    return found
