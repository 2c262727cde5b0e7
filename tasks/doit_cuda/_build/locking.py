"""`doit lock`: names all that the project's builds take from outside."""

from .._core import console
from .._core.log import Log
from .._project import lockfile
from .._toolchain import toolkit_choice
from .._toolchain.compiler_choice import CompilerChoice
from .packages import supply
from .plan import Build, Plan


def builds_to_clone(plan: Plan) -> list[Build]:
    """Returns the builds whose commits only a clone tells."""
    in_use = {*plan.default, *plan.needed}
    builds = (plan.build(name) for name in plan.recipes if name in in_use or plan.project.settings.source)
    return [build for build in builds if build.recipe.git and not build.recipe.commit]


def write_lock(plan: Plan) -> None:
    project = plan.project
    commits = {build.name: build.checkout.commit for build in builds_to_clone(plan)}
    for name, recipe in plan.recipes.items():
        if commit := recipe.commit or commits.get(name):
            project.lock.put("commits", name, lockfile.Entry(rev=recipe.rev, commit=commit))
    for requested in plan.portable_for:
        toolkit_choice.lock(project, requested)
        CompilerChoice(project, plan.toolkit(requested, download=True), download=True).lock()
        for name, recipe in plan.recipes.items():
            log = Log(project.work / name / "lock.log", f"lock:{name}")
            for package in recipe.packages:
                supply.lock(package, plan.build(name, requested), log)
    console.say(f"Wrote {lockfile.NAME}. Commit it: builds now use exactly these versions, until you pass update=true.")
