"""Takes apart the files that tail, head or grep printed together, each under its name."""

import os
import re
from collections import Counter, defaultdict

from . import hosts, pasted
from .formats import load_readers

_HEADING = re.compile(r"^==> (.{1,1000}) <==[ \t]*$\n?", re.M)
# A date and an IPv6 address also stand before a colon, as in 2025-01-31T10:00 and fd00::1.
_NO_NAME = r"\d{4}[-/]\d\d[-/]\d\d|[0-9a-f]{4}:[0-9a-f]*:"
_GREPS_LINE = re.compile(rf"(?!{_NO_NAME})(?=[^:]*[A-Za-z])(?P<name>[\w./@+-]{{1,1000}}):(?:\d+:)?(?P<rest>.*)")


def split(text: str) -> dict[str, str]:
    """Returns each file's text by its name, if the files are of several machines. "" has what stands before the first.

    The files of several machines have names that differ only in their numbers. Others may well be one machine's.
    """
    text = pasted.as_shown(text)
    files = _join_companions(_split_at_headings(text) or _split_greps_lines(text))
    if not files or hosts.has_headings(text) or hosts.is_from_syslog(text):  # those name the hosts themselves
        return {}
    names = [name for name in files if name]
    shapes = Counter(map(hosts.without_numbers, names))
    is_only_file = len(names) == 1  # as when grep finds a line on one machine alone
    in_a_series = (files[name] for name in names if is_only_file or shapes[hosts.without_numbers(name)] > 1)
    # In /sys, a file's name is part of the format, and no reader knows such a file alone.
    return files if any(reader.recognises(own) for own in in_a_series for reader in load_readers()) else {}


def _join_companions(files: dict[str, str]) -> dict[str, str]:
    """Files that differ only in their ending go together, as n1.txt and n1.xml do, or dmesg and dmesg.0."""
    groups = defaultdict(list)
    for name in files:
        groups[os.path.splitext(name.removesuffix(".gz"))[0]].append(name)
    return {names[0]: "\n".join(files[name] for name in names) for names in groups.values()}


def _split_at_headings(text: str) -> dict[str, str]:
    before, *pieces = _HEADING.split(text) if "==> " in text else [text]
    if not pieces:
        return {}
    stretches = defaultdict(list)
    for name, stretch in zip(pieces[::2], pieces[1::2], strict=True):
        stretches[name].append(stretch)  # `tail -f` returns to a file
    return {"": before} | {name: "".join(own) for name, own in stretches.items()}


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
