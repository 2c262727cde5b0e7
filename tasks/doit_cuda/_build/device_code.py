"""Reads which GPUs the fat binaries in a file have code for."""

import mmap
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# A fat binary starts with this number and version 1, then the sizes of its header and of its entries.
_MAGIC = struct.pack("<IH", 0xBA55ED50, 1)
_HEADER = struct.Struct("<6xHQ")
# An entry: 1 for PTX or 2 for machine code, the sizes of its header and of its code, its architecture, and flags.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")
_SUFFIX_FLAGS = {"a": 1 << 20, "f": 1 << 21}
_ANY_LATER_GPU = 9999
#: A file with such a name is device code that a program loads itself.
LOOSE_ENDINGS = (".cubin", ".ptx")


class Code(NamedTuple):
    architecture: int
    is_ptx: bool
    #: "a" for code that runs on one chip alone, "f" for one family of chips, or "". That holds for PTX too.
    suffix: str = ""

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.architecture}{self.suffix}"

    @property
    def newest_gpu(self) -> int:
        if self.suffix == "a":
            return self.architecture
        return _ANY_LATER_GPU if self.is_ptx and not self.suffix else self.architecture // 10 * 10 + 9

    def runs_on(self, gpu: int) -> bool:
        return self.architecture <= gpu <= self.newest_gpu


def find_code(content: bytes | mmap.mmap) -> set[Code]:
    found = set()
    start = 0
    with suppress(struct.error):
        while (start := content.find(_MAGIC, start)) >= 0:
            header, size = _HEADER.unpack_from(content, start)
            entry, start = start + header, start + max(header + size, 1)
            while entry < start:
                kind, header, size, architecture, flags = _ENTRY.unpack_from(content, entry)
                if kind in (1, 2):
                    suffix = next((letter for letter, flag in _SUFFIX_FLAGS.items() if flags & flag), "")
                    found.add(Code(architecture, kind == 1, suffix))
                entry += max(header + size, _ENTRY.size)
    return found


def device_code(path: str | Path) -> set[Code]:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return find_code(content)
    except (OSError, ValueError):  # an empty file cannot be mapped
        return set()
