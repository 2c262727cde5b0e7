"""Short names for values, for use in keys, stamps and folder names."""

from .._core import fs


def digest_of(value: object) -> str:
    """Returns a digest of text, of a number, or of lists and dicts of those."""
    return fs.digest(ascii(value).encode())
