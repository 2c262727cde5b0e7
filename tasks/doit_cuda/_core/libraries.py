"""Asks the loader which shared libraries some binaries need."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from .process import capture


def locate_libraries(binaries: Iterable[Path], search_path: Iterable[str]) -> dict[str, str]:
    """Returns the path of each library that they need, directly or not, by its name."""
    listing = capture(["ldd", *binaries], env=os.environ | {"LD_LIBRARY_PATH": ":".join(search_path)}).text
    return dict(re.findall(r"(?m)^\s*(\S+) => (/.*) \(0x", listing))
