"""Undoes what terminals, launchers, loggers and chats do to a log."""

from __future__ import annotations

import html
import re
from itertools import groupby

_ESCAPES = re.compile(
    r"(?:\x1b|\^\[|#033|\\033|\\e|\\x1b)\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][A-Z0-9]"
)
_TYPESET = str.maketrans(
    {
        **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " "),
        **dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\u00ad", ""),
        **dict.fromkeys("\u201c\u201d\u201e", '"'),
        **dict.fromkeys("\u2010\u2011\u2013\u2212", "-"),
        **dict.fromkeys("\u2028\u2029\x85", "\n"),
    }
)
# Text that only ever starts a line: whatever stands before it was added later.
_ANCHOR = re.compile(
    r'nvbandwidth Version:|doit-cuda-probe Version:|Running \w+\.[ \t]*$|SUM \w+ |"nvbandwidth"[ \t]*:[ \t]*\{?$', re.M
)
_MONTHS_AND_DAYS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_TIME = re.compile(
    rf"(?<![A-Za-z\d])20\d\d[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}|\b(?:{_MONTHS_AND_DAYS})\b(?: +\d\d?\b(?!:))?"
    r"|(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?|(?<![\w.])\d+\.\d{3,}(?![\w.])|\b\d{10,}\b|\b[AP]M\b"
)


def as_shown(text: str) -> str:
    """The lines that a terminal shows, one after another, without colours."""
    if "\r" in text:
        text = re.sub(r"\r+\n?", "\n", text)
    return _ESCAPES.sub("", text) if "[" in text or "\x1b" in text else text


def normalise(text: str) -> str:
    text = as_shown(text if text.isascii() else text.translate(_TYPESET))
    if "&gt;" in text or "&quot;" in text or "&nbsp;" in text or "&lt;" in text:
        text = html.unescape(text).replace("\u00a0", " ")
    text = text.replace("\\_", "_").replace("\0", "").replace("\x1a", "")
    return re.sub(r"```\w*$|```", "", text, flags=re.M) if "```" in text else text


def _shape(prefix: str) -> str:
    """A pattern for prefixes like this one: the same words, with any numbers."""

    def generalise(found: re.Match[str]) -> str:
        if found["number"]:
            return r"[ ]*\d+"
        if found["date"]:
            return r"[A-Z][a-z]{2}"
        return "[AP]M" if found["noon"] else r"[ \t]+" if found[0].isspace() else re.escape(found[0])

    pieces = rf"(?P<number>[ ]*\d+)|(?P<date>\b(?:{_MONTHS_AND_DAYS})\b)|(?P<noon>\b[AP]M\b)|\s+|[A-Za-z]+|."
    return re.sub(pieces, generalise, prefix)


def streams(text: str) -> list[tuple[str, str]]:
    """(label, text) for each node or rank in a log, with its lines' prefixes removed."""
    prefixes = set()
    for found in _ANCHOR.finditer(text):
        start = max(found.start() - 200, 0)
        before = text[start : found.start()]
        prefix = before.rpartition("\n")[2].strip()
        if prefix and prefix != "{" and ("\n" in before or not start):
            prefixes.add(prefix)
    if not prefixes:
        return [("", text)]
    shapes = sorted({_shape(prefix) for prefix in prefixes}, key=lambda shape: (-len(shape), shape))[:2000]
    pattern = re.compile(rf"[ \t]*(?:{'|'.join(shapes)})")
    labelled: list[tuple[str, str]] = []
    labels: dict[str, str] = {}
    label = ""
    for line in text.split("\n"):
        if found_prefix := pattern.match(line[:300]):
            prefix, line = found_prefix[0], line[found_prefix.end() :]
            if prefix not in labels:
                labels[prefix] = "".join(_TIME.sub("", prefix).split())
            label = labels[prefix]
        labelled.append((label, line))
    runs = [(label, [line for _, line in lines]) for label, lines in groupby(labelled, key=lambda item: item[0])]
    grouped: dict[str, list[str]] = {}
    for label, lines in runs:
        grouped.setdefault(label, []).extend(lines)
    if len(grouped) < len(runs):  # they take turns, so they are nodes or ranks
        return [(_node(label), "\n".join(lines)) for label, lines in grouped.items()]
    # One after another: a clock, a counter, or nodes in turn. The text itself says where a run starts.
    if all(map(_node, filter(None, grouped))):
        return [(_node(label), "\n".join(lines)) for label, lines in runs]
    return [("", "\n".join(line for _, line in labelled))]


def _node(label: str) -> str:
    """The host in a prefix such as 'gpu017:' from pdsh or clush."""
    found = re.fullmatch(r"([A-Za-z][\w.-]*):", label)
    return found[1] if found else ""
