"""Reads a unified diff as far as is needed to tell where and how its author meant it to land."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..._core.text import decode

_HUNK = re.compile(rb"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_NO_FILE = b"/dev/null"


@dataclass
class Section:
    """What a patch does to one file."""

    head: list[bytes] = field(default_factory=list)
    hunks: list[bytes] = field(default_factory=list)

    def _field(self, start: bytes) -> bytes | None:
        line = next((line for line in reversed(self.head) if line.startswith(start)), None)
        return line and line[len(start) :].rstrip(b"\n")

    @property
    def is_of_a_link(self) -> bool:
        return any(re.fullmatch(rb"(index \S+|(new|deleted) file mode|old mode) 120000\n", line) for line in self.head)

    @property
    def is_padded(self) -> bool:
        return bool(self.hunks) and all(line.endswith(b" \n") for line in self.hunks)

    @property
    def source_of_a_copy(self) -> str | None:
        name = self._field(b"rename from ") or self._field(b"copy from ")
        return os.fsdecode(name) if name else None

    @property
    def is_a_copy(self) -> bool:
        return bool(self._field(b"copy from "))

    @property
    def makes_file(self) -> bool:
        return (self._field(b"--- ") or b"").startswith(_NO_FILE)

    @property
    def removes_file(self) -> bool:
        return (self._field(b"+++ ") or b"").startswith(_NO_FILE)

    @property
    def makes_executable(self) -> bool | None:
        """None if the section leaves the mode as it is."""
        mode = self._field(b"new mode ") or self._field(b"new file mode ")
        return mode == b"100755" if mode else None

    @property
    def old_blob(self) -> str:
        """The start of git's id for the file that the section was made from, or ""."""
        return os.fsdecode(self._field(b"index ") or b"").partition("..")[0]

    def has_prefix(self, source_tree: Path) -> bool:
        """Whether its names start with a folder that is no part of the source, as in a/ and b/."""
        if names := self._field(b"diff --git "):
            if source := self.source_of_a_copy:
                return not names.startswith(os.fsencode(f"{source} "))
            middle = len(names) // 2
            return names[:middle] != names[middle + 1 :]
        both = (self._field(b"--- "), self._field(b"+++ "))
        paths = [name.split(b"\t")[0].strip(b'"') for name in both if name and not name.startswith(_NO_FILE)]
        tops = {os.fsdecode(path.split(b"/")[0]) if b"/" in path else "" for path in paths}
        return len(tops) != 1 or tops <= {"a", "b"} or not (source_tree / tops.pop()).is_dir()

    def fitted_to(self, target: bytes) -> bytes:
        """Returns the section with the target's line ends, which mail, editors and git's own conversion do not keep."""
        lines = self.hunks.copy()
        crlf_count, line_count = target.count(b"\r\n"), target.count(b"\n")
        has_uniform_ends = line_count > 0 and crlf_count in (0, line_count)
        # The line before "\ No newline at end of file" has no end to change.
        ended = [index for index, line in enumerate(lines) if line[:1] not in b"@\\" and _has_end(lines, index)]
        old_lines = [lines[index] for index in ended if lines[index][:1] != b"+"]
        fits = old_lines and all(line.endswith(b"\r\n") == bool(crlf_count) for line in old_lines)
        if has_uniform_ends and not fits:
            line_end = b"\r\n" if crlf_count else b"\n"
            for index in ended:
                content = lines[index].removesuffix(b"\n").removesuffix(b"\r")
                lines[index] = (content or b" ") + line_end
        return b"".join([*self.head, *lines])


def _has_end(lines: list[bytes], index: int) -> bool:
    return index + 1 == len(lines) or not lines[index + 1].startswith(b"\\")


def read_description(text: bytes) -> bytes:
    """Returns what the author wrote before the first diff, less git's count of the changed lines."""
    end = re.search(rb"^(diff |Index: |--- |---\r?$)", text, re.M)
    return text[: end.start()] if end else b""


def read_diff(text: bytes) -> list[Section]:
    if text.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf")):  # saved by PowerShell or Notepad
        text = decode(text).encode()
    if re.search(rb"^(\+\+\+|diff --git) .*\r$", text, re.M):  # the patch file itself has Windows line ends
        text = text.replace(b"\r\n", b"\n")
    lines = [line + b"\n" for line in text.removesuffix(b"\n").split(b"\n")]
    sections: list[Section] = []
    old_lines_left = new_lines_left = 0  # in the current hunk
    for line, following in zip(lines, [*lines[1:], b""], strict=True):
        last = sections[-1] if sections else Section()
        names_files = line.startswith(b"--- ") and following.startswith(b"+++ ")
        if old_lines_left > 0 or new_lines_left > 0:
            old_lines_left -= line[:1] not in b"+\\"
            new_lines_left -= line[:1] not in b"-\\"
            last.hunks.append(line)
        elif hunk := _HUNK.match(line):
            old_lines_left, new_lines_left = (int(count or 1) for count in hunk.groups())
            last.hunks.append(line)
        elif line.startswith(b"diff --git ") or (names_files and (last.hunks or not sections)):
            sections.append(Section([line]))
        elif not last.hunks:
            last.head.append(line)
        elif line.startswith(b"\\"):
            last.hunks.append(line)
    return sections
