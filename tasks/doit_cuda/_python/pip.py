"""Runs pip, which reads the site's own settings, and undoes what `doit develop` had it install."""

import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from .._core import console, fs
from .._core.log import Log
from .._core.process import Command
from .._project.project import Project
from .._trace import observer

#: The folder in package_dir that holds Python packages.
WHEELS = "wheels"


def pip_command(python: str) -> list[str]:
    return [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check", "--no-input"]


def run_pip(
    project: Project, python: str, action: str, arguments: Command, log: Log, problem: str, advice: str = ""
) -> None:
    """Runs `pip install` or `pip download` for a Python, with package_dir and, if offline=true, with no network."""
    command = [*pip_command(python), action, *_list_sources(project), *arguments]
    log.run(command, problem, advice, env=observer.kept_offline(project, os.environ))


def pip_install_command(project: Project, python: str) -> list[str]:
    return [*pip_command(python), "install", *_list_sources(project)]


def _list_sources(project: Project) -> list[str]:
    options = ["--no-index", "--retries=0"] if project.settings.offline else []
    if project.settings.package_dir and not project.downloading:
        folder = project.package_dir
        options += [f"--find-links={each}" for each in (folder, folder / WHEELS) if each.is_dir()]
    return options


class EditableInstall(NamedTuple):
    """What `doit develop` installed for one recipe in one environment."""

    name: str
    python: str
    #: What pip put among the packages. The first is the .pth file that leads Python to `tree`.
    files: list[str]
    #: The digests of that .pth file, and of all that was installed.
    hook: str
    content: str
    tree: str = ""

    def is_in_place(self) -> bool:
        """pip may have replaced the install since."""
        pth_file = Path(self.files[0])
        return pth_file.is_file() and fs.digest(pth_file.read_bytes()) == self.hook

    def uninstall(self, log: Log) -> None:
        if self.is_in_place():
            command = [*pip_command(self.python), "uninstall", "--yes", self.name]
            log.run(command, f"cannot uninstall {self.name}", "Remove it with pip, and run again.")


def load_installs(project: Project) -> dict[str, EditableInstall]:
    """Returns the project's installs by "RECIPE SITE-PACKAGES". Those of a project that was copied are left out."""

    def is_of_another_project(tree: str) -> bool:
        return os.path.isdir(tree) and not Path(tree).resolve().is_relative_to(project.work.resolve())

    installs = {key: EditableInstall(**fields) for key, fields in (fs.load(project.developed) or {}).items()}
    return {key: install for key, install in installs.items() if not is_of_another_project(install.tree)}


def save_installs(project: Project, installs: dict[str, EditableInstall]) -> None:
    fs.save(project.developed, {key: install._asdict() for key, install in installs.items()})


def warn_of_orphans(project: Project, recipes: Collection[str], log: Log) -> None:
    """No build renews the package of a recipe that was renamed or removed."""
    for key, install in load_installs(project).items():
        recipe = key.partition(" ")[0]
        if recipe not in recipes and install.is_in_place():
            log.say(f"warning: Python imports {install.name} from the former recipe {recipe}; run `doit develop` again")


def uninstall_recipes(project: Project, is_chosen: Callable[[str], bool], *, dry_run: bool) -> None:
    """Removes the chosen recipes from every environment in which they were installed."""
    installs = load_installs(project)
    for key, install in list(installs.items()):
        recipe = key.partition(" ")[0]
        if is_chosen(recipe) and install.is_in_place():
            console.say(f"{'would uninstall' if dry_run else 'uninstalling'} {install.name}")
        if is_chosen(recipe) and not dry_run:
            install.uninstall(Log(project.work / recipe / "develop.log", f"develop:{recipe}"))
            del installs[key]
            save_installs(project, installs)
