"""What this machine remembers of earlier compiles. It only guides the order of work, or spares reading a program."""

import os
import re
from collections.abc import Mapping

from .._core import fs
from .._core.cache import is_settled, signature
from .dry_run import Tool
from .spawn import Finished, run_captured
from .store import Store, make_key
from .unsupported import Unsupported

_GIB = 1 << 30
# For a file that is new here: the seconds and the bytes that each tool is taken to need.
_FIRST_GUESS = {
    Tool.PREPROCESSOR: (0.2, _GIB // 8),
    Tool.CUDAFE: (1.0, _GIB // 2),
    Tool.CICC: (3.0, _GIB),
    Tool.PTXAS: (2.0, _GIB),
    Tool.FATBINARY: (0.1, _GIB // 8),
    Tool.HOST: (3.0, _GIB),
    Tool.ASSEMBLER: (0.2, _GIB // 4),
}


class Costs:
    """What each phase of one source took when it last ran, in this checkout or another."""

    def __init__(self, notes: Store, source: str, object_file: str) -> None:
        self._notes = notes
        self._key = make_key("costs", source.split("/")[-2:], os.path.basename(object_file))
        self._costs: dict[str, tuple[float, int]] = notes.load_value(self._key) or {}

    def expect(self, tool: Tool, name: str) -> tuple[float, int]:
        """A new architecture is taken to need as much as the most demanding of the others."""
        known = dict(self._costs)
        alike = [cost for other, cost in known.items() if other.startswith(tool.value)] or [_FIRST_GUESS[tool]]
        return known.get(name) or (max(seconds for seconds, _ in alike), max(memory for _, memory in alike))

    def note(self, name: str, finished: Finished) -> None:
        self._costs[name] = (round(finished.seconds, 2), finished.memory)

    def save(self) -> None:
        self._notes.save(self._key, dict(self._costs))


def digest_program(notes: Store, path: str) -> str:
    key = make_key("program", path, signature(path))
    digest: str | None = notes.load_value(key)
    if not digest:
        was_settled = is_settled(os.stat(path).st_ctime_ns)
        with open(path, "rb") as file:
            if file.read(4) != b"\x7fELF":
                raise Unsupported(f"{path} is a script, which may start anything")
        digest = fs.sha256(path)
        if was_settled:
            notes.save(key, digest)
    return digest


def list_libraries(program: str, env: Mapping[str, str]) -> list[str]:
    """Most of clang and of the assembler is in their libraries. The C library's own parts change no result."""
    listing = run_captured([program], {**env, "LD_TRACE_LOADED_OBJECTS": "1"}).stdout
    libraries = re.findall(r"(?m)^\t(\S+) => (/.*) \(0x", os.fsdecode(listing))
    return [path for name, path in libraries if not re.match(r"lib(c|m|dl|rt|pthread)\.so", name)]
