"""The commands for a project's Python packages: develop and wheel.

Only a recipe's source can tell whether the recipe is a package. So each command has two gates: the first has the
sources fetched, and the second names the builds. `wheel` has one more gate for each further Python, because the wheel
for an older Python may serve that one too.
"""

from pathlib import Path

from .._build.plan import Build, Plan
from .._core import console
from .._core.errors import Error, UsageError
from .._core.log import Log
from .build_commands import announce
from .session import Session

_PROBE = "extension"


def _detect_system(build: Build) -> str:
    from .._build.builders.system_choice import choose_system

    return choose_system(build)


def _is_package(build: Build) -> bool:
    return bool(build.recipe.wheel) or _detect_system(build) == "python"


def _list_possible_packages(plan: Plan) -> list[str]:
    """Returns each recipe after the recipes that it needs, because its package may depend on theirs."""
    return sorted(plan.may_be_packages, key=lambda name: len(plan.build(name).needs))


def _list_develop_builds(plan: Plan) -> list[Build]:
    names = _list_possible_packages(plan) if plan.own else [_PROBE]
    builds = [plan.build(name) for name in names if _is_package(plan.build(name))]
    if not builds:
        raise Error(
            "no recipe of this project is a Python package.",
            'Give a recipe system = "python" or, if CMake installs the package, a `wheel` key.',
        )
    return builds


def develop_sources_gate(session: Session) -> list[Path]:
    return [session.plan.build(name).stamp("patch") for name in session.plan.may_be_packages]


def develop_gate(session: Session) -> list[Path]:
    from .._wheel.contents import check_recipe

    builds = _list_develop_builds(session.plan)
    for build in builds:
        check_recipe(build, _detect_system(build))
        build.develop_dir.mkdir(parents=True, exist_ok=True)  # the build step fills this folder whenever it exists
    return [build.stamp("build") for build in builds]


def develop(session: Session) -> None:
    from .._wheel.develop import install_package

    for build in _list_develop_builds(session.plan):
        install_package(build)


def _first_variant(plan: Plan, name: str) -> Build:
    """Returns the build whose source stands for the sources of all the recipe's variants."""
    return plan.build(name, plan.portable_for[0], plan.pythons(name)[0])


def _list_wheel_recipes(plan: Plan) -> list[str]:
    return [name for name in _list_possible_packages(plan) if _is_package(_first_variant(plan, name))] or [_PROBE]


def name_wheel_gates(session: Session) -> list[str]:
    """Each of these gates comes after the one before it, and the command waits for the last."""
    return ["wheel", *(f"wheel{turn}" for turn in range(2, len(session.project.settings.python) + 1))]


def wheel_sources_gate(session: Session) -> list[Path]:
    return [_first_variant(session.plan, name).stamp("patch") for name in session.plan.may_be_packages]


def wheel_gate(session: Session) -> list[Path]:
    """Refuses whatever can be refused before any variant compiles."""
    from .._build.python_setup import choose_python
    from .._wheel.contents import check_recipe

    plan = session.plan
    builds = [
        plan.build(name, cuda, python)
        for name in _list_wheel_recipes(plan)
        for python in plan.pythons(name)
        for cuda in plan.portable_for
    ]
    own_builds = [build for build in builds if build.recipe.name in plan.own]
    if plan.own and not own_builds:
        console.warn(
            "note: no recipe of this project is a Python project or has a `wheel` key, "
            "so this is the wheel of doit-cuda's probe. "
            'If a recipe was taken for a CMake project, give it system = "python".'
        )
    majors = [plan.toolkit(cuda, download=True).major for cuda in plan.portable_for]
    if len(set(majors)) < len(majors):
        raise UsageError(
            "cuda= names two toolkits of one major version.", "A wheel holds one of each, such as cuda=12,13."
        )
    for build in own_builds:
        first = _first_variant(plan, build.recipe.name)
        system = _detect_system(first)
        check_recipe(first, system)
        # Choosing the Python and the torch fails if they do not fit the recipe or the toolkit.
        log = Log(build.log("download"), f"wheel:{build.name}")
        choose_python(build, system, first.source_subdir, log)
    return python_gate(1, session)


def python_gate(turns: int, session: Session) -> list[Path]:
    """Names the variants for the oldest `turns` Pythons."""
    from .._wheel.python_choice import plan_wheels

    wheels = [wheel for name in _list_wheel_recipes(session.plan) for wheel in plan_wheels(session.plan, name, turns)]
    return [build.stamp("wheel") for wheel in wheels for build in wheel.builds]


def wheel(session: Session) -> None:
    from .._wheel.assemble import update_wheel
    from .._wheel.python_choice import plan_wheels

    written: list[Path] = []
    for name in _list_wheel_recipes(session.plan):
        for planned in plan_wheels(session.plan, name):
            path = update_wheel(planned, written)
            if path not in written:
                written.append(path)
                announce(session, path)
