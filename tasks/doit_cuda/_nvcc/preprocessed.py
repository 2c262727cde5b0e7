"""A preprocessor's output: which files it came from, and what it says apart from its line numbers."""

import hashlib
import re
from functools import cached_property

_LINE_MARKER = re.compile(rb'\n# \d+ "(.*)"([ \d]*)(?=\n)')
# A marker's flags: 1 enters a file, 2 returns to a file, and 3 is for a system header.
_CHANGE_OF_DEPTH = {b" 1": 1, b" 2": -1}
_IN_SYSTEM_HEADER = ord("3")
_EMPTY_LINES = re.compile(rb"\n\s*\n")
_RAW_STRING_START = re.compile(rb'R"(?=([^\s()\\]{0,16})\()')
# The compiler, and not the preprocessor, turns these into the position at which they stand.
_ASKS_FOR_POSITION = re.compile(rb"builtin_(LINE|COLUMN|FILE|source_location)")


def unescape(name: bytes) -> bytes:
    """Line markers and PTX spell a file's name as a string of C."""
    return name.decode("unicode_escape").encode("latin-1")


class Preprocessed:
    def __init__(self, text: bytes) -> None:
        self.text = text

    @cached_property
    def _parts(self) -> list[bytes]:
        """The text before the first line marker, and then each marker's file, its flags, and the text after it."""
        return _LINE_MARKER.split(b"\n" + self.text)

    @property
    def source(self) -> bytes:
        return self._parts[1]

    @cached_property
    def files(self) -> set[bytes]:
        """The source and the headers that were read."""
        markers = zip(self._parts[1::3], self._parts[2::3], strict=True)
        entered = {path for path, flags in markers if flags.startswith(b" 1") and not path.startswith(b"<")}
        return set(map(unescape, (self.source, *entered)))

    @cached_property
    def asks_for_position(self) -> bool:
        return bool(_ASKS_FOR_POSITION.search(self.text))

    @cached_property
    def digest_without_positions(self) -> str:
        """Stays the same when lines move, or files get other names."""
        pieces, depth, source = [self._parts[0]], 0, self.source
        last_kind = None
        for path, flags, piece in zip(self._parts[1::3], self._parts[2::3], self._parts[3::3], strict=True):
            depth += _CHANGE_OF_DEPTH.get(flags[:2], 0)
            if not piece or piece.isspace():
                continue
            # Compilers give no warnings for a system header, and some only for the source itself.
            kind = (_IN_SYSTEM_HEADER in flags, depth == 0, path == source)
            if kind != last_kind:
                pieces.append(b"\n# %d %d %d" % kind)
                last_kind = kind
            pieces.append(piece)
        digest = hashlib.sha256(_EMPTY_LINES.sub(b"\n", b"".join(pieces)).strip())
        # In a raw string, an empty line is data, and so is a line that looks like a marker.
        for start in _RAW_STRING_START.finditer(self.text):
            end = self.text.find(b')%s"' % start[1], start.end())
            digest.update(b"\0" + self.text[start.end() : max(end, 0)])
        return digest.hexdigest()
