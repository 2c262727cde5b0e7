"""Names the nodes of logs that have one file name in several folders, as in gpu01/dmesg.txt and gpu02/dmesg.txt."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from .._core.text import valid_utf8
from .._model.record import Record, stem_of


def tell_apart(paths: Iterable[str]) -> dict[str, str]:
    """Returns a name such as gpu01/dmesg for each such path.

    A name with a digit is taken for a host's, so dmesg/gpu01.txt and ibstat/gpu01.txt stay one node.
    """
    folders: dict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        if not re.search(r"\d", stem := stem_of(path)):
            folders[stem][path] = os.path.dirname(os.path.abspath(path))
    names: dict[str, str] = {}
    for stem, folder_of in folders.items():
        if len(set(folder_of.values())) > 1:
            top = os.path.commonpath(list(folder_of.values()))
            names |= {path: os.path.relpath(f"{folder}/{stem}", top) for path, folder in folder_of.items()}
    return names


def rename(records: list[Record], name: str | None) -> list[Record]:
    if not name:
        return records
    return [each if each.names_host else replace(each, log_name=valid_utf8(name)) for each in records]
