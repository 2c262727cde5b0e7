"""Files that people saved, as text."""

import charset_normalizer

# What Linux, PowerShell, Notepad and the Windows console write.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp437"]


def decode(content: bytes) -> str:
    """Empty if the bytes are not text."""
    return str(charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best() or "")
