"""Takes apart the files that tail, head or grep printed together, each under its name."""

import os
import re
from collections import defaultdict

from . import hosts, pasted
from .formats import load_readers

_ROTATION = re.compile(r"(?<=log)\.\d+$")
_HEADING = re.compile(r"^==> (.{1,1000}) <==$\n?", re.M)
# A date and an IPv6 address also stand before a colon, as in 2025-01-31T10:00 and fd00::1.
_NO_NAME = r"\d{4}[-/]\d\d[-/]\d\d|[0-9a-f]{4}:[0-9a-f]*:"
_GREPS_LINE = re.compile(rf"(?!{_NO_NAME})(?=[^:]*[A-Za-z])(?P<name>[\w./@+-]{{1,1000}}):(?P<number>\d+:)?(?P<rest>.*)")


def split(text: str) -> dict[str, str]:
    """Returns each file's text by its name, or nothing if the text is one file. "" has what stands before the first."""
    text = pasted.as_shown(text)
    if hosts.has_headings(text):  # each host may have printed several files
        return {}
    files = _split_at_headings(text) or _split_greps_lines(text)
    # In /sys, a file's name is part of the format, and no reader knows such a file alone.
    is_known = any(reader.recognises(own) for name, own in files.items() if name for reader in load_readers())
    return _join_companions(files) if is_known else {}


def _join_companions(files: dict[str, str]) -> dict[str, str]:
    """NAME.xml goes with the log NAME.txt, and a rotated log with the current one."""
    groups = defaultdict(list)
    for name in files:
        stem, ending = os.path.splitext(_ROTATION.sub("", name))
        groups[stem if ending in (".xml", ".txt", ".log", ".json") else stem + ending].append(name)
    return {names[0]: "\n".join(files[name] for name in names) for names in groups.values()}


def _split_at_headings(text: str) -> dict[str, str]:
    if "==> " not in text:
        return {}
    before, *pieces = _HEADING.split(text)
    files: dict[str, str] = defaultdict(str, {"": before} if pieces else {})
    for name, own in zip(pieces[::2], pieces[1::2], strict=True):
        files[name] += own  # `tail -f` returns to a file
    return files


def _split_greps_lines(text: str) -> dict[str, str]:
    """grep puts a name before every line. pdsh does too, but always with a space behind the colon."""
    lines = defaultdict(list)
    for line in filter(str.strip, text.split("\n")):
        found = _GREPS_LINE.match(line)
        if not found or hosts.NO_HOST.fullmatch(found["name"]):
            return {}
        lines[found["name"]].append(found["rest"])
    if all(rest[:1] in ("", " ") for own in lines.values() for rest in own):
        return {}
    return {name: "\n".join(own) for name, own in lines.items()}
