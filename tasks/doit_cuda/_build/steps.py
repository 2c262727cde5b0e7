"""The steps of a build: what each starts from, and which settings it depends on.

All else that a step reads is observed. A run with nothing to do loads this file, and none of the steps' work.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .._core.cache import signature
from .._project import lockfile
from .._store import programs
from .._store.keys import digest_of
from . import placeholders
from .environment import VARIABLES, find_ccache
from .fetches import pins
from .plan import Build
from .sources import edits
from .sources.request import clone_settings, why_clone_again
from .stamps import Fields
from .systems import leaves_cmake_to_backend


class Step(NamedTuple):
    name: str
    doc: str
    #: Gives the stamps that the step starts from.
    after: Callable[[Build], list[Path]]
    #: Gives the settings and tools that the step depends on, quickly. `describe_setting` words a field's change.
    settings: Callable[[Build], Fields]
    #: Gives any other reason to run, or "".
    other_reason: Callable[[Build], str] = lambda build: ""
    #: Brings what `settings` needs before the step runs, and may be slow.
    prepare: Callable[[Build], None] = lambda build: None


class PatchSettings(NamedTuple):
    list_of_patches: Sequence[str]
    #: The version of each file that the user has edited in the plain build's source, by its path as shown.
    edits: dict[str, str]


def _patch_settings(build: Build) -> PatchSettings:
    edited = edits.find_edits_of_leader(build).values()
    versions = {build.project.shown(path): edits.version_of(build, path) for path in edited}
    return PatchSettings(build.recipe.patches, versions)


class DepsSettings(NamedTuple):
    toolkit: list[str]
    compiler: list[list[object]]
    c_compiler: str
    list_of_packages: Sequence[str]
    lock: str
    list_of_toolkit_headers: str


def _size_and_time(path: str) -> str:
    """An upgrade in place changes these. The inode and ctime differ between nodes that have the same image."""
    return signature(path).rsplit(":", 2)[0]


def deps_settings(build: Build) -> DepsSettings:
    toolkit, compilers, lock = build.toolkit, build.compilers, build.project.lock
    keys = [lockfile.package_key(name, toolkit.release) for name in build.recipe.packages]
    return DepsSettings(
        toolkit=[str(toolkit.nvcc), toolkit.version, _size_and_time(str(toolkit.nvcc))],
        compiler=[[*compiler, _size_and_time(compiler.path)] for compiler in (compilers.host, compilers.cxx)],
        c_compiler=_size_and_time(compilers.cc),
        list_of_packages=list(build.recipe.packages),
        lock=digest_of([lock.get("packages", key) for key in keys if lock.in_force]),
        list_of_toolkit_headers=digest_of(sorted(os.listdir(toolkit.include))),
    )


def _why_supply_again(build: Build) -> str:
    return "update=true was given" if build.project.settings.update and build.project.lock.in_force else ""


class BuildSettings(NamedTuple):
    list_of_targets: Sequence[str]
    list_of_outputs: Sequence[str]
    need_to_install: bool
    need_to_develop: bool = False


def _build_settings(build: Build) -> BuildSettings:
    return BuildSettings(build.recipe.targets, build.recipe.outputs, build.is_needed, build.develop_dir.exists())


def _why_link_headers(build: Build) -> str:
    is_missing = build.is_needed and not build.headers_dir.exists()
    return f"{build.project.shown(build.headers_dir)} is missing" if is_missing else ""


class ConfigureSettings(NamedTuple):
    variables: dict[str, str]
    source_folder: str
    build_system: str | None
    preset: str | None
    build_type: str
    build_tools: list[str]
    python: list[str]
    choice_of_torch: str
    architectures: list[str]
    defines: dict[str, str]
    choice_of_builder: bool
    #: A setting outranks a preset or a define only if it was given, even with its default value.
    list_of_given_settings: list[str]
    commands: str
    compiler_cache: str | None
    list_of_locked_downloads: str
    #: Set only if the configure step may restore the whole build.
    list_of_things_to_build: BuildSettings | None


def _digest_values(texts: Mapping[str, str]) -> dict[str, str]:
    """A value may hold a password, which a receipt must not."""
    return {name: digest_of(value) for name, value in texts.items()}


def _configure_settings(build: Build) -> ConfigureSettings:
    variables = {name: os.environ[name] for name in VARIABLES if os.environ.get(name)}
    is_own = build.recipe.name in build.plan.own
    given = [name for name in ("build_type", "arch") if getattr(build.project.settings, name)]
    may_be_restored = build.is_pinned or build.project.lock.in_force
    return ConfigureSettings(
        variables=_digest_values(variables | placeholders.fill_env(build)),
        source_folder=str(build.source_subdir),
        build_system=build.recipe.system,
        choice_of_builder=leaves_cmake_to_backend(build.recipe, is_needed=build.is_needed),
        preset=build.recipe.preset,
        build_type=build.type,
        build_tools=[programs.find("cmake"), programs.find("ninja")],
        python=[build.python or programs.running_python(), build.recipe.wheel or ""] if is_own else [],
        choice_of_torch=digest_of(build.recipe.torch),
        architectures=build.cmake_architectures,
        defines=_digest_values(placeholders.fill_defines(build)),
        list_of_given_settings=given if is_own and (build.recipe.preset or build.recipe.defines) else [],
        commands=digest_of(placeholders.fill_commands(build)),
        compiler_cache=find_ccache(),
        list_of_locked_downloads=pins.describe(build),
        list_of_things_to_build=_build_settings(build)._replace(need_to_develop=False) if may_be_restored else None,
    )


def _before_configure(build: Build) -> list[Path]:
    deps = [each.stamp("deps") for each in (build, *build.needs)]
    return [build.stamp("clone"), build.names("patch"), *deps, *(need.names("build") for need in build.needs)]


def _builds_of_needs(build: Build) -> list[Path]:
    return [need.stamp("build") for need in build.needs]


class WheelSettings(NamedTuple):
    component: str | None
    need_to_merge: bool


# The fields whose names would mean little to a user.
_CHANGES_IN_WORDS = {
    "build_tools": "the path of CMake or Ninja changed",
    "c_compiler": "the C compiler changed",
    "choice_of_builder": "the choice between CMake and the Python backend changed",
    "choice_of_torch": "the recipe's torch changed",
    "compiler_cache": "ccache was turned on or off, or moved",
    "component": "the recipe's wheel key changed",
    "list_of_given_settings": "build_type= or arch= was added or left out",
    "list_of_things_to_build": "the files to build or install changed, or a lock was added or removed",
    "lock": f"the packages in {lockfile.NAME} changed",
    "need_to_develop": "`doit develop` was run or undone",
    "need_to_install": "another recipe began or ceased to need this recipe",
    "need_to_merge": "the number of CUDA versions in the wheel changed",
    "pinned_commit": "its commit in the lock or the recipe was added, changed or removed",
    "python": "the Python interpreter or the recipe's wheel key changed",
}


def describe_setting(field: str) -> str:
    """Returns the reason to give when this field of a step's settings has changed."""
    return _CHANGES_IN_WORDS.get(field) or f"the {field.replace('_', ' ')} changed"


def describe_stamp(build: Build, path: Path) -> str:
    """Returns the reason to give when this file, which one of the build's steps starts from, has changed."""
    step = path.stem
    for owner in filter(None, (build, build.leader, *build.needs)):
        if path in (owner.stamp(step), owner.names(step)):
            return "the patched files changed" if step == "patch" else f"{step}:{owner.name} ran"
    return f"{build.project.shown(path)} changed"


CLONE = Step(
    "clone",
    "Check out {} at its revision, or unpack its archive.",
    after=lambda build: [build.leader.stamp("clone")] if build.leader else [],
    settings=clone_settings,
    other_reason=why_clone_again,
)
PATCH = Step(
    "patch",
    "Apply the patches of {} to pristine files.",
    after=lambda build: [build.stamp("clone"), *([build.leader.stamp("patch")] if build.leader else [])],
    settings=_patch_settings,
)
DEPS = Step(
    "deps",
    "Find the toolkit and compiler, and download the packages that {} lacks, without root.",
    after=lambda build: [],
    settings=deps_settings,
    other_reason=_why_supply_again,
    prepare=Build.download_tools,
)
CONFIGURE = Step(
    "configure",
    "Configure {}, or restore it from the build cache.",
    after=_before_configure,
    settings=_configure_settings,
    other_reason=lambda build: (
        "its downloads are being recorded for the lock file or package_dir" if pins.is_being_recorded(build) else ""
    ),
)
BUILD = Step(
    "build",
    "Build {}; needs no GPU, driver or root.",
    after=lambda build: [build.stamp("patch"), build.stamp("configure"), *_builds_of_needs(build)],
    settings=_build_settings,
    other_reason=_why_link_headers,
)
WHEEL = Step(
    "wheel",
    "Make the part of the wheel for one CUDA version, from {}.",
    after=lambda build: [build.stamp("build"), *_builds_of_needs(build)],
    settings=lambda build: WheelSettings(build.recipe.wheel, len(build.plan.portable_for) > 1),
)
