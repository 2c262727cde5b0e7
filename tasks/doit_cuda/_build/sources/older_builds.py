"""Reads which files the builds of release 0.1 made, as that release noted no digests of a whole folder."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from ..._core import fs

# Each key of its records was a letter and a path, and each state a digest with "+x" for a program.
_OUTPUT, _CONTENT = "o", "r"
_NINJAS_OWN = (".ninja_log", ".ninja_deps")


def has_built_in(folder: Path) -> bool:
    return any(folder.parent.glob("*.seen"))


def select_made(folder: Path, versions: Mapping[str, str]) -> dict[str, str]:
    """Returns those of a folder's files that are as that release left them."""
    records, build_dir = folder.parent, folder.with_name("build")
    ledger = fs.load(records / "ledger.json") or {}
    states: dict[str, set[str]] = defaultdict(set)
    for seen in (ledger.get("seen"), *map(fs.load, records.glob("*.seen"))):
        for key, state in (seen or {}).items():
            if key[0] == (_CONTENT if folder.name == "pristine" else _OUTPUT):
                states[key[1:]].add(state.removesuffix("+x"))
    for name, state in (fs.load(records / "copied.json") or {}).items():
        states[f"{build_dir}/{name}"].add(state.removesuffix("+x"))
    configured = set(fs.load(records / "configured.json") or ())

    def is_made(name: str) -> bool:
        path = f"{folder}/{name}"
        repository, is_in_repository, _ = path.rpartition("/.git/")
        if is_in_repository and os.path.islink(f"{repository}/.git"):  # it leads to the source's repository
            return True
        if path in configured or name.endswith(_NINJAS_OWN):
            return True
        return path in states and (os.path.islink(path) or versions[name] in states[path])

    return {name: version for name, version in versions.items() if is_made(name)}
