"""Text that comes from outside: files that people saved, and file names."""

import math
from collections.abc import Sequence

# Linux, PowerShell, Notepad and the Windows console write these.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp437"]


def decode(content: bytes) -> str:
    """Returns the text in whichever encoding it has, or an empty string if the bytes are not text."""
    import charset_normalizer  # slow to load, and a live run has no use for it

    # Two small samples tell the encodings apart, and a folder may hold 10,000 logs.
    matches = charset_normalizer.from_bytes(content, steps=2, chunk_size=256, cp_isolation=_ENCODINGS)
    return str(matches.best() or "")


def valid_utf8(text: str) -> str:
    """Escapes the bytes that are not UTF-8, which a file name can hold and JSON cannot."""
    return text.encode(errors="backslashreplace").decode()


def list_briefly(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def spell_size(byte_count: int) -> str:
    return f"{byte_count / 1e6:.1f} MB" if byte_count >= 100_000 else f"{math.ceil(byte_count / 1e3)} kB"
