"""What the text and the JSON of nvbandwidth write in the same way: a cell, and the line that names a GPU."""

import re
from functools import lru_cache

from .._model.gpu import Gpu
from .._model.gpu_ids import pci_address
from .._model.output import Output

_GPU = re.compile(
    r"(?:Process\s+(?P<rank>\d+) \((?P<node>[^()]*)\): device \d+|(?:Device )?(?P<index>\d+)): (?P<name>.*?)"
    r"(?: \((?P<pci>[0-9a-fA-F]{1,8}:[0-9a-fA-F]{1,2}:[0-9a-fA-F]{1,2})(?:\.\d)?\))?(?:: \((?P<host>[^()]*)\))?$"
)
_match_gpu = lru_cache(maxsize=1024)(_GPU.match)  # a fleet's logs repeat these lines


def add_gpu(output: Output, line: str) -> None:
    if len(line) < 400 and (found := _match_gpu(line)):
        index = int(found["rank"] or found["index"])
        output.gpus.append(Gpu(index, found["name"], pci_address(found["pci"] or ""), found["node"] or ""))
        output.host = output.host or found["host"] or found["node"] or ""


def cell(text: str) -> float | None:
    """Raises ValueError for anything but N/A or a sane number."""
    if text == "N/A":
        return None
    value = float(text)
    if not 0 <= value < 1e15:
        raise ValueError(text)
    return value
