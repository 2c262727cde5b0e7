"""Finds the source folder that each folder of a built package was copied from, which no build tool tells us."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from .._build.plan import Build
from .._trace.inputs import Input, Kind, States
from .wheel_file import is_importable, list_files


class SourceMap(NamedTuple):
    """editable.py reads this from develop.json at each import."""

    #: The source folder for each folder of the package, and the source of each file that comes from elsewhere.
    folders: dict[str, str]
    #: The .py files that the build made or changed, and that are therefore not imported from the source.
    generated: list[str]


def map_sources(build: Build, tree: Path, states: States) -> SourceMap:
    """Each .py file votes for the source folders that hold the same file, the more so if the paths end alike."""
    digest = build.project.cache.digest
    candidates = _list_candidates(build, states)
    modules = [name for name in list_files(tree) if name.endswith(".py") and is_importable(name)]
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for name in modules:
        is_empty = (tree / name).stat().st_size == 0
        for source in candidates[os.path.basename(name)]:
            weight = _count_common_ending(name, source)
            if is_empty and weight == 1:
                continue  # any folder may have an empty __init__.py
            if digest(source) == digest(f"{tree}/{name}"):
                votes[os.path.dirname(name)][os.path.dirname(source)] += weight
    folders = {folder: counts.most_common(1)[0][0] for folder, counts in votes.items()}
    for folder, source in list(folders.items()):  # a package with only an empty __init__.py lies around its parts
        parent, parents_source = os.path.dirname(folder), os.path.dirname(source)
        if parent and f"{parents_source}/__init__.py" in candidates["__init__.py"]:
            folders.setdefault(parent, parents_source)

    def is_generated(name: str) -> bool:
        folder, file = os.path.split(name)
        return folder not in folders or digest(f"{folders[folder]}/{file}") != digest(f"{tree}/{name}")

    generated = []
    for name in filter(is_generated, modules):  # it may come from another folder than its neighbours
        same = [source for source in candidates[os.path.basename(name)] if digest(source) == digest(f"{tree}/{name}")]
        if len(same) == 1 and (tree / name).stat().st_size:
            folders[name] = same[0]
        else:
            generated.append(name)
    return SourceMap(folders, generated)


def _list_candidates(build: Build, states: States) -> dict[str, list[str]]:
    """Returns the paths of the source's .py files by file name, with the likeliest first, as the first wins a tie."""
    read_in = build.build_dir if build.configuration.system == "python" else build.source

    # The source may hold every file twice, as in a git worktree, but the build read only one of the two.
    def was_read(name: str) -> bool:
        return Input(Kind.CONTENT, f"{read_in}/{name}") in states

    source = build.origin if build.recipe.path else build.source  # a file that a patch changes counts as generated
    names = [name for name in build.listing(source) if name.endswith(".py")]
    digests = {name: (os.path.basename(name), build.project.cache.digest(f"{source}/{name}")) for name in names}
    read = {digests[name] for name in names if was_read(name)}
    candidates = defaultdict(list)
    for name in sorted(names, key=lambda name: name.count("/")):
        is_mere_copy = digests[name] in read and not was_read(name)
        if not (is_mere_copy or re.search(r"(^|/)build/lib", name)):  # setuptools leaves copies there
            candidates[os.path.basename(name)].append(f"{source}/{name}")
    return candidates


def _count_common_ending(first: str, second: str) -> int:
    """Returns how many parts at the ends of two paths are the same."""
    count = 0
    for first_part, second_part in zip(reversed(first.split("/")), reversed(second.split("/")), strict=False):
        if first_part != second_part:
            break
        count += 1
    return count
