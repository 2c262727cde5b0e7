"""Private environments for what a build requires and its Python lacks. The user's own is never changed."""

import os
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement

from .._core import fs
from .._core.log import Log
from .._project.project import Project
from .._store.folders import make_shared
from .._store.keys import digest_of
from .interpreter import Interpreter, examine_python
from .package_set import PackageSet


def create_empty(base: Interpreter, folder: Path, log: Log) -> Interpreter:
    log.run([base.path, "-Im", "venv", "--without-pip", folder], f"{base.path} cannot make a virtual environment")
    return examine_python(folder / "bin/python")


def create_shared(
    project: Project, base: Interpreter, packages: PackageSet, log: Log, *, sees_base: bool
) -> Interpreter:
    """Returns an environment with these packages, which is made once for all projects."""
    base_sites = base.sites if sees_base else []

    def fill(folder: Path) -> None:
        log.say(f"installing {packages} for Python {base.release}, in a private environment")
        python = create_empty(base, folder, log)
        lines = [f"import site; site.addsitedir({site!a})\n" for site in base_sites]
        fs.write(Path(python.site, "base.pth"), "".join(lines))
        packages.install(project, python.path, log)

    contents = sorted(each.sha256 for each in packages.archives) or sorted(packages.requirements)
    key = [os.path.realpath(base.path), base.version, base_sites, contents, packages.index_url]
    folder = make_shared(project, "environments", f"python-{base.release}-{digest_of(key)[:12]}", fill)
    return examine_python(folder / "bin/python")


def add_missing(project: Project, base: Interpreter, requirements: Iterable[Requirement], log: Log) -> Interpreter:
    """Returns `base` if it has all the requirements, or else an environment that adds the rest to it."""
    missing = [str(each) for each in requirements if base.needs(each) and not base.has(each)]
    return create_shared(project, base, PackageSet(missing), log, sees_base=True) if missing else base
