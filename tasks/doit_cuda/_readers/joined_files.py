"""Takes apart the files that tail, head or grep printed together, each under its name."""

import os
import re
from collections import defaultdict

from . import hosts, pasted
from .formats import load_readers

_HEADING = re.compile(r"^==> (.{1,1000}) <==[ \t]*$\n?", re.M)
# A date and an IPv6 address also stand before a colon, as in 2025-01-31T10:00 and fd00::1.
_NO_NAME = r"\d{4}[-/]\d\d[-/]\d\d|[0-9a-f]{4}:[0-9a-f]*:"
_GREPS_LINE = re.compile(rf"(?!{_NO_NAME})(?=[^:]*[A-Za-z])(?P<name>[\w./@+-]{{1,1000}}):(?:\d+:)?(?P<rest>.*)")


def split(text: str) -> dict[str, str]:
    """Returns each file's text by its name, if the files are of several machines. "" has what stands before the first.

    Files in one format, or whose names differ only in numbers, are taken for several machines. Others may be one's.
    """
    text = pasted.as_shown(text)
    files = _join_companions(_split_at_headings(text) or _split_greps_lines(text))
    if not files or hosts.has_headings(text) or hosts.is_from_syslog(text):  # those name the hosts themselves
        return {}
    named = {name: own for name, own in files.items() if name}
    most_in_one_format = max(sum(map(reader.recognises, named.values())) for reader in load_readers())
    is_series = len(set(map(hosts.without_numbers, named))) == 1
    return files if most_in_one_format > 1 or (most_in_one_format and is_series) else {}


def _join_companions(files: dict[str, str]) -> dict[str, str]:
    """Files that differ only in their ending go together, as n1.txt and n1.xml do, or dmesg and dmesg.0."""
    groups = defaultdict(list)
    for name in files:
        groups[os.path.splitext(name.removesuffix(".gz"))[0]].append(name)
    return {names[0]: "\n".join(files[name] for name in names) for names in groups.values()}


def _split_at_headings(text: str) -> dict[str, str]:
    before, *pieces = _HEADING.split(text) if "==> " in text else [text]
    stretches = defaultdict(list)
    for name, stretch in zip(pieces[::2], pieces[1::2], strict=True):
        stretches[name].append(stretch)  # `tail -f` returns to a file
    return {"": before} | {name: "".join(own) for name, own in stretches.items()} if pieces else {}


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
