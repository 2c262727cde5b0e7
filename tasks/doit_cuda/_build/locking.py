"""`doit lock`: names all that the project's builds take from outside."""

from __future__ import annotations

from .._core import console
from .._core.log import Log
from .._project import lockfile
from .._toolchain import install, toolchain
from . import packages
from .plan import Build, Plan


def cloned(plan: Plan) -> list[Build]:
    """The builds whose commits only a clone tells."""
    names = {*plan.default, *plan.needed}
    builds = (plan.build(name) for name in plan.recipes if name in names or plan.project.settings.source)
    return [build for build in builds if build.recipe.git and not build.recipe.commit]


def write(plan: Plan) -> None:
    project = plan.project
    for build in map(plan.build, plan.recipes):
        if commit := build.recipe.commit or (build in cloned(plan) and build.checkout.commit):
            project.lock.put("commits", build.name, {"rev": build.recipe.rev, "commit": commit})
    for requested in plan.portable_for:
        install.lock(project, requested)
        toolkit = plan.toolkit(requested, download=True)
        toolchain.lock(project, toolkit.release, toolkit)
        for build in (plan.build(name, requested) for name in plan.recipes):
            log = Log(project.work / build.recipe.name / "lock.log", f"lock:{build.recipe.name}")
            for name in build.recipe.packages:
                packages.lock(name, build, log)
    console.say(f"Wrote {lockfile.NAME}. Commit it: builds now take exactly what it names, until update=true.")
