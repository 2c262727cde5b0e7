"""Environments in the store, for what a build requires and its Python lacks. The user's own is never changed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from .._core import fs
from .._core.errors import Error
from .._core.locks import Lock
from .._core.log import Log
from .._project.project import Project
from .._toolchain import store
from .interpreter import Interpreter, ask


def applies(requirement: Requirement, python: Interpreter, extra: str = "") -> bool:
    facts = {"python_version": python.release, "python_full_version": python.version, "extra": extra}
    return not requirement.marker or requirement.marker.evaluate(facts)


def is_met(requirement: Requirement, python: Interpreter) -> bool:
    found = python.distribution(requirement.name)
    return bool(found and requirement.specifier.contains(found.version, prereleases=True))


def pip(project: Project, python: str | Path, action: str) -> list[str]:
    """The start of a command. pip reads the site's own settings."""
    command = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        str(python),
        "--disable-pip-version-check",
        "--no-input",
        action,
    ]
    if action == "install" and project.settings.offline:
        command.append("--no-index")
    if action == "install" and project.settings.package_dir:
        command.append(f"--find-links={project.root / project.settings.package_dir}")
    return command


def create(base: Interpreter, folder: Path, log: Log) -> Interpreter:
    """An empty one."""
    fs.remove(folder)
    log.run([base.path, "-Im", "venv", "--without-pip", folder], f"{base.path} cannot make a virtual environment")
    return ask(folder / "bin/python")


def filled(
    project: Project, base: Interpreter, wanted: Sequence[str], log: Log, *, sees_base: bool, index: str = ""
) -> Interpreter:
    """One with these requirements. It is made once, for all projects."""
    seen = base.sites if sees_base else []
    key = [os.path.realpath(base.path), base.version, seen, sorted(wanted), index]
    name = f"python-{base.release}-{fs.digest(ascii(key).encode())[:12]}"
    if found := store.find(project, "environments", name):
        return ask(found / "bin/python")
    folder = project.writable_cache("environments") / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Lock(folder.with_name(f".{name}.lock"), f"another download of {wanted[0]}"):
        if not (folder / store.COMPLETE).exists():
            log.say(f"installing {', '.join(wanted)} for Python {base.release}, in a private environment")
            made = create(base, folder, log)
            lines = (f"import site; site.addsitedir({site!a})\n" for site in seen)
            fs.write(Path(made.site, "base.pth"), "".join(lines))
            command = [*pip(project, made.path, "install"), *([f"--index-url={index}"] if index else []), "--", *wanted]
            try:
                advice = f"With no package index, fill package_dir with `pip download -d FOLDER {wanted[0]!r}`."
                log.run(command, f"cannot install {', '.join(wanted)}", advice)
            except Error:
                fs.remove(folder)
                raise
            (folder / store.COMPLETE).touch()
    return ask(folder / "bin/python")


def meeting(project: Project, base: Interpreter, requirements: Iterable[Requirement], log: Log) -> Interpreter:
    """`base` if it has them all, or else one that adds the rest to it."""
    missing = [str(each) for each in requirements if applies(each, base) and not is_met(each, base)]
    return filled(project, base, missing, log, sees_base=True) if missing else base
