"""`doit develop`. Each build brings .work/NAME/develop/ up to date, and a small wheel leads Python there."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path
from typing import Any

from .. import _lazy
from .._build.ledger import Ledger
from .._build.plan import Build, Plan
from .._core import console, fs
from .._core.log import Log
from .._project.project import Project
from .._trace.seen import CONTENT, OUTPUT, Seen, World
from .._wheel import archive, contents
from .running import PYTHON


def _shared_ending(first: str, second: str) -> int:
    pairs = zip(reversed(first.split("/")), reversed(second.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _candidates(build: Build, seen: Seen) -> dict[str, list[str]]:
    """The source's .py files by name, the likeliest first. A git worktree in it holds them all again."""
    read = seen.keys() | Ledger(build.ledger).seen.keys()

    def is_read(name: str) -> bool:
        return any(f"{CONTENT}{top}/{name}" in read for top in (build.source, build.build_dir))

    names = (name for name in build.listing(build.source) if name.endswith(".py"))
    by_name = defaultdict(list)
    for name in sorted(names, key=lambda name: (not is_read(name), name.count("/"))):
        if not re.search(r"(^|/)build/lib", name):
            by_name[os.path.basename(name)].append(f"{build.source}/{name}")
    return by_name


def _sources(build: Build, tree: Path, seen: Seen) -> tuple[dict[str, str], list[str]]:
    """The source of each folder, found by its files' contents; and the files that the build changed."""
    digest, by_name = build.project.cache.digest, _candidates(build, seen)
    modules = [name for name in contents.names(tree) if name.endswith(".py") and contents.is_importable(name)]
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for name in modules:
        is_empty = not (tree / name).stat().st_size
        for path in by_name[os.path.basename(name)]:
            shared = _shared_ending(name, path)
            if digest(path) == digest(f"{tree}/{name}") and (shared > 1 or not is_empty):
                votes[os.path.dirname(name)][os.path.dirname(path)] += shared
    folders = {folder: counts.most_common(1)[0][0] for folder, counts in votes.items()}

    def is_generated(name: str) -> bool:
        folder, file = os.path.split(name)
        return folder not in folders or digest(f"{folders[folder]}/{file}") != digest(f"{tree}/{name}")

    return folders, list(filter(is_generated, modules))


def _outside_packages(build: Build, tree: Path) -> dict[str, str]:
    """Such as the programs in bin/. pip has made copies of these."""
    names = (name for name in contents.names(tree) if name.partition("/")[0].endswith(".data"))
    return {name: build.project.cache.digest(f"{tree}/{name}") for name in names}


def refresh(build: Build, log: Log) -> Seen:
    """Files are replaced and never rewritten, so that a running program keeps those that it has loaded."""
    tree, fresh = build.develop_dir, build.folder / "develop.partial"
    seen = contents.unpack(build, fresh, log)
    if build.configuration.system == "cmake":  # its install drops the run paths of the build
        for name, binary in _lazy.binaries.of(fresh).items():
            _lazy.binaries.set_run_path(fresh / name, binary, [*binary.run_path, *contents.library_folders(build)], log)
    fs.save(tree.with_suffix(".json"), _sources(build, fresh, seen))
    names = contents.names(fresh)
    if (installed := _outside_packages(build, tree)) and installed != _outside_packages(build, fresh):
        log.say("warning: its programs or other files outside the package have changed; run `doit develop` again")
    fs.remove(old := tree.with_suffix(".old"))
    tree.rename(old)
    fresh.rename(tree)
    fs.remove(old)
    made = [tree.with_suffix(".json"), *(tree / name for name in names)]
    return seen | World(build.project).states(f"{OUTPUT}{path}" for path in made)


def _installed(project: Project) -> dict[str, Any]:
    """A copied project's list also has the installs of the original, which are not its own."""

    def is_anothers(tree: str) -> bool:
        return os.path.isdir(tree) and not Path(tree).resolve().is_relative_to(project.work.resolve())

    listed = fs.load(project.developed) or {}
    return {key: entry for key, entry in listed.items() if not is_anothers(entry.get("tree", ""))}


def _is_in_place(entry: dict[str, Any]) -> bool:
    """pip may have replaced it since."""
    path = Path(entry["files"][0])
    return path.is_file() and fs.digest(path.read_bytes()) == entry["hook"]


def install(build: Build) -> None:
    project, tree = build.project, build.develop_dir
    name, stem = str(contents.headers(tree, "METADATA")["Name"]), contents.stem(tree)
    every = contents.names(tree)
    tops = sorted({re.split(r"[./]", each)[0] for each in every if re.fullmatch(r"\w+(/.*|\.py|\..*so)", each)})
    module = f"_doit_cuda_develop_{stem.partition('-')[0].replace('.', '_')}"
    hook = f"import {module}; {module}.install({str(tree)!a}, {tops!a})\n"
    files = archive.of_tree(tree, [each for each in every if not contents.is_importable(each)]) | {
        f"{module}.py": archive.text_entry(Path(__file__).with_name("editable.py").read_text()),
        f"{module}.pth": archive.text_entry(hook),
        f"{stem}.dist-info/WHEEL": archive.text_entry("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
    }
    site = sysconfig.get_path("purelib")
    entry = {
        "name": name,
        "python": PYTHON,
        "tree": str(tree),
        "files": [f"{site}/{each}" for each in (f"{module}.pth", f"{module}.py", f"{stem}.dist-info")],
        "hook": fs.digest(hook.encode()),
        "content": fs.digest(ascii([(each, entry.digest) for each, entry in files.items()]).encode()),
    }
    key, installed = f"{build.name} {site}", _installed(project)
    if installed.get(key) != entry or not _is_in_place(entry):
        log = Log(build.log("develop"), f"develop:{build.name}")
        if key in installed:
            _uninstall(project, installed[key], log)
        fs.save(project.developed, installed | {key: entry | {"content": ""}})  # so that clean undoes half of it too
        archive.write(wheel := build.folder / "develop.partial" / f"{stem}-py3-none-any.whl", files)
        pip, what = _lazy.environments.pip(project, PYTHON, "install"), f"cannot install {name} in {sys.prefix}"
        advice = "Run doit from a virtual environment that you can write to."
        try:
            log.run([*pip, "--no-user", "--no-deps", "--force-reinstall", wheel], what, advice)
            if contents.headers(tree, "METADATA")["Requires-Dist"]:
                log.run([*pip, "--no-user", wheel], f"cannot install the dependencies of {name}")
        finally:
            fs.remove(wheel.parent)
        fs.save(project.developed, installed | {key: entry})
    console.say(f"{name} is installed in {project.shown(sys.prefix)}: import {', '.join(tops)}")


def _uninstall(project: Project, entry: dict[str, Any], log: Log) -> None:
    if _is_in_place(entry):
        command = [*_lazy.environments.pip(project, entry["python"], "uninstall"), "--yes", entry["name"]]
        log.run(command, f"cannot uninstall {entry['name']}", "Remove it with pip, and run again.")


def uninstall(plan: Plan, only: str | None, *, dry_run: bool) -> None:
    """From every environment that it was installed in. A package goes with a recipe that it needs."""
    project = plan.project
    installed = _installed(project)
    for key, entry in list(installed.items()):
        recipe = key.partition(" ")[0]
        needs = plan.build(recipe).needs if only and recipe in plan.recipes else []
        if only in (None, recipe, *(need.recipe.name for need in needs)):
            if _is_in_place(entry):
                console.say(f"{'would uninstall' if dry_run else 'uninstalling'} {entry['name']}")
            if not dry_run:
                _uninstall(project, entry, Log(project.work / recipe / "develop.log", f"develop:{recipe}"))
                del installed[key]
                fs.save(project.developed, installed)
