"""Names the nodes of logs that lie in a folder for each host, as gpu01/dmesg.txt and gpu02/dmesg.txt do."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from .._core.text import valid_utf8
from .._model.record import Record, stem_of

_DIGIT = re.compile(r"\d")


def find(paths: Iterable[str]) -> dict[str, str]:
    """Returns the node of each path whose file name, unlike its folder's, has no digit and is in other folders too."""
    folders: dict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        if not _DIGIT.search(stem := stem_of(path)):
            folders[stem][path] = os.path.dirname(os.path.abspath(path))
    nodes = {}
    for folder_of in folders.values():
        top = os.path.commonpath(list(folder_of.values()))
        for path, folder in folder_of.items():
            if _DIGIT.search(name := os.path.relpath(folder, top)):
                nodes[path] = valid_utf8(name)
    return nodes


def assign(records: list[Record], node: str | None) -> list[Record]:
    return [replace(each, folder=node) if node and not each.names_host else each for each in records]
