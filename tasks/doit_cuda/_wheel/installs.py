"""Lists what `doit develop` has installed, so that `doit clean` can undo it."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from .._build.plan import Plan
from .._core import console, fs
from .._core.log import Log
from .._project.project import Project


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
            pip = [sys.executable, "-m", "pip", "--python", self.python, "--disable-pip-version-check", "--no-input"]
            command = [*pip, "uninstall", "--yes", self.name]
            log.run(command, f"cannot uninstall {self.name}", "Remove it with pip, and run again.")


def load_installs(project: Project) -> dict[str, EditableInstall]:
    """Returns the project's installs by "RECIPE SITE-PACKAGES". Those of a project that was copied are left out."""

    def is_of_another_project(tree: str) -> bool:
        return os.path.isdir(tree) and not Path(tree).resolve().is_relative_to(project.work.resolve())

    installs = {key: EditableInstall(**fields) for key, fields in (fs.load(project.developed) or {}).items()}
    return {key: install for key, install in installs.items() if not is_of_another_project(install.tree)}


def save_installs(project: Project, installs: dict[str, EditableInstall]) -> None:
    fs.save(project.developed, {key: install._asdict() for key, install in installs.items()})


def uninstall_recipes(plan: Plan, only: str | None, *, dry_run: bool) -> None:
    """Removes every recipe, or else `only` and the recipes that need it, from every environment that has them."""
    project = plan.project
    installs = load_installs(project)
    for key, install in list(installs.items()):
        recipe = key.partition(" ")[0]
        needs = plan.build(recipe).needs if only and recipe in plan.recipes else []
        if only not in (None, recipe, *(need.recipe.name for need in needs)):
            continue
        if install.is_in_place():
            console.say(f"{'would uninstall' if dry_run else 'uninstalling'} {install.name}")
        if not dry_run:
            install.uninstall(Log(project.work / recipe / "develop.log", f"develop:{recipe}"))
            del installs[key]
            save_installs(project, installs)
