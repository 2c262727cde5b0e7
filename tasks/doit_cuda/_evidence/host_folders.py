"""Names the nodes of logs that lie in a folder for each host, as gpu01/dmesg.txt and gpu02/dmesg.txt do."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from .._core.text import valid_utf8
from .._model.record import Record, stem_of

# A file with any other name may be named after its host, and its folder after a day or a run.
_WORD = "dmesg|kern|kernel|journal|journalctl|nvidia|smi|q|query|nvlink|nvbandwidth|bandwidth|ibstat|ibstatus|stdout"
_NAMED_AFTER_A_PROGRAM = re.compile(rf"({_WORD})([-_]({_WORD}))*", re.I)


def find(paths: Iterable[str]) -> dict[str, str]:
    """Returns the node of each file that is named after a program, if other folders have a file of that name."""
    folders: dict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        if _NAMED_AFTER_A_PROGRAM.fullmatch(stem := stem_of(path)):
            folders[stem][path] = os.path.dirname(os.path.abspath(path))
    nodes: dict[str, str] = {}
    for folder_of in folders.values():
        top = os.path.commonpath(list(folder_of.values()))
        nodes |= {path: os.path.relpath(folder, top) for path, folder in folder_of.items() if folder != top}
    return nodes


def assign(records: list[Record], node: str | None) -> list[Record]:
    """A run of nccl-tests that names no host is of several."""
    if not node:
        return records
    return [
        each if each.names_host or each.is_of_nccl_tests else replace(each, host=valid_utf8(node)) for each in records
    ]
