"""Undoes what terminals and chats do to a log."""

import re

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


def as_shown(text: str) -> str:
    """The lines that a terminal shows, one after another, without colours."""
    if "\r" in text:
        text = re.sub(r"\r+\n?", "\n", text)
    return _ESCAPES.sub("", text) if "[" in text or "\x1b" in text else text


def normalise(text: str) -> str:
    """As `as_shown`, and without a chat's typography, escapes and code fences."""
    text = as_shown(text if text.isascii() else text.translate(_TYPESET))
    if any(entity in text for entity in ("&gt;", "&lt;", "&quot;", "&nbsp;")):
        import html  # slow to load, and few logs need it

        text = html.unescape(text).replace("\u00a0", " ")
    text = text.replace("\\_", "_").replace("\0", "").replace("\x1a", "")
    return re.sub(r"```\w*$|```", "", text, flags=re.M) if "```" in text else text
