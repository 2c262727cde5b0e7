"""Private environments for what a build requires and its Python lacks. The user's own is never changed."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from .._core import fs
from .._core.log import Log
from .._project.project import Project
from .._store.folders import make_shared
from .._store.keys import digest_of
from .interpreter import Interpreter, examine_python
from .pip import pip_install_command


def create_empty(base: Interpreter, folder: Path, log: Log) -> Interpreter:
    log.run([base.path, "-Im", "venv", "--without-pip", folder], f"{base.path} cannot make a virtual environment")
    return examine_python(folder / "bin/python")


def create_shared(
    project: Project, base: Interpreter, requirements: Sequence[str], log: Log, *, sees_base: bool, index: str = ""
) -> Interpreter:
    """Returns an environment with these requirements, which is made once for all projects."""
    base_sites = base.sites if sees_base else []

    def fill(folder: Path) -> None:
        log.say(f"installing {', '.join(requirements)} for Python {base.release}, in a private environment")
        python = create_empty(base, folder, log)
        lines = [f"import site; site.addsitedir({site!a})\n" for site in base_sites]
        fs.write(Path(python.site, "base.pth"), "".join(lines))
        command = pip_install_command(project, python.path) + ([f"--index-url={index}"] if index else [])
        advice = f"With no package index, fill package_dir with `pip download -d FOLDER {requirements[0]!r}`."
        log.run([*command, "--", *requirements], f"cannot install {', '.join(requirements)}", advice)

    key = [os.path.realpath(base.path), base.version, base_sites, sorted(requirements), index]
    folder = make_shared(project, "environments", f"python-{base.release}-{digest_of(key)[:12]}", fill)
    return examine_python(folder / "bin/python")


def add_missing(project: Project, base: Interpreter, requirements: Iterable[Requirement], log: Log) -> Interpreter:
    """Returns `base` if it has all the requirements, or else an environment that adds the rest to it."""
    missing = [str(each) for each in requirements if base.needs(each) and not base.has(each)]
    return create_shared(project, base, missing, log, sees_base=True) if missing else base
