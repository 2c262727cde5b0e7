"""Which builds `doit lock` and `doit download` must run. What a build takes from outside shows only when it runs."""

import re
from collections.abc import Iterator
from pathlib import Path

from .._core.errors import Error
from .._python.requirements import read_requirements
from .builders.system_choice import choose_system
from .plan import Build, Plan

_FETCHES = re.compile(
    rb"FetchContent_|ExternalProject_Add|CPM(Add|Find)Package|file\s*\(\s*DOWNLOAD|\[wrap-git\]|git\S*\W+clone\b", re.I
)
_SCRIPTS = ("CMakeLists.txt", ".cmake", "Makefile", "makefile", ".mk", ".wrap")


def list_sources(plan: Plan) -> list[Build]:
    """Returns the builds whose sources the other functions read."""
    return [plan.build(name) for name in plan.own]


def _list_with_systems(plan: Plan) -> Iterator[tuple[Build, str]]:
    """With python= or several toolkits, the builds of the wheels count too."""
    is_for_wheels = bool(plan.project.settings.python) or len(plan.portable_for) > 1
    for build in list_sources(plan):
        name = build.recipe.name
        try:
            system = choose_system(build)
        except Error:  # it cannot be built, which is for a build to say
            continue
        pythons = plan.pythons(name) if system == "python" or build.recipe.wheel else ("",)
        if is_for_wheels:
            yield from ((plan.build(name, cuda, each), system) for cuda in plan.portable_for for each in pythons)
        if len(plan.portable_for) == 1:
            yield build, system


def _mentions_fetching(plain: Build, system: str) -> bool:
    """A Python project often holds other projects' sources, whose scripts its backend does not run."""
    if system == "python" and not any(
        (plain.source_subdir / name).exists() for name in ("CMakeLists.txt", "meson.build")
    ):
        return False
    scripts = filter(
        Path.is_file, (plain.source / name for name in plain.listing(plain.source) if name.endswith(_SCRIPTS))
    )
    texts = (script.read_bytes() for script in scripts)
    return bool(_FETCHES.search(ascii(plain.recipe.commands).encode())) or any(map(_FETCHES.search, texts))


def _takes_python_packages(plain: Build, system: str) -> bool:
    if system != "cmake":
        return system == "python"
    required = read_requirements(plain.source_subdir, has_backend=False)
    return bool(required.packages or required.torch or plain.recipe.torch)


def list_to_configure(plan: Plan) -> list[Build]:
    """The sources must be there already."""
    chosen = []
    for build, system in _list_with_systems(plan):
        plain = plan.build(build.recipe.name)
        if _takes_python_packages(plain, system) or _mentions_fetching(plain, system):
            chosen.append(build)
    return chosen


def _has_external_project(build: Build) -> bool:
    """FetchContent uses ExternalProject too, and has run its own by now."""
    notes = (path for kind in ("git", "url") for path in build.configured_dir.rglob(f"*-{kind}info.txt"))
    names = (str(path.relative_to(build.configured_dir)) for path in notes)
    return any("-subbuild/" not in name and "fc-stamp/" not in name for name in names)


def list_to_build(plan: Plan) -> list[Build]:
    """Returns the builds that fetch while they compile. Those of `list_to_configure` must be configured already."""
    return [
        build
        for build, system in _list_with_systems(plan)
        if _mentions_fetching(plan.build(build.recipe.name), system)
        and (system != "cmake" or _has_external_project(build))
    ]
