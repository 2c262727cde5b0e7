"""Text that comes from outside: files that people saved, and file names."""

# What Linux, PowerShell, Notepad and the Windows console write.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp437"]


def decode(content: bytes) -> str:
    """Empty if the bytes are not text."""
    import charset_normalizer  # slow to load, and a live run has no use for it

    # Two small samples tell these apart, and a folder may hold 10,000 logs.
    return str(charset_normalizer.from_bytes(content, steps=2, chunk_size=256, cp_isolation=_ENCODINGS).best() or "")


def valid_utf8(text: str) -> str:
    """File names can hold bytes that are not UTF-8, which JSON cannot."""
    return text.encode(errors="backslashreplace").decode()
