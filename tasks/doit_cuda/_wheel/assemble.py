"""Assembles a recipe's wheel from its variants, checks that each variant imports, and only then puts it in dist/."""

import math
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._build.plan import Build
from .._build.sources.users_files import is_compiled
from .._core import console, fs
from .._core.cache import small_digest
from .._core.errors import Error
from .._core.log import Log
from .._store.folders import scratch_folder
from .._trace.inputs import Kind, paths_of
from . import selector, torch_release
from .built_variant import BuiltVariant
from .import_check import check_imports, list_pythons_to_try
from .merge import merge_variants
from .python_choice import PlannedWheel
from .wheel_file import Wheel
from .wheel_warnings import PYPI_SIZE_LIMIT, list_warnings


class _Assembled(NamedTuple):
    """The wheel that was last assembled for a recipe, as merged.json describes it."""

    #: What the wheel was made from.
    key: list[Any]
    name: str
    digest: str
    warnings: list[str]


def update_wheel(planned: PlannedWheel, written: Sequence[Path]) -> Path:
    """Brings a recipe's wheel in dist/ up to date, and returns its path.

    `written` are the wheels that this run has given so far. The new wheel may require them, and never replaces them:
    the builds for several Pythons may give wheels of the same name.
    """
    builds = planned.builds
    project = builds[0].project
    record = builds[0].type_dir / "merged.json"
    key = [[fs.load(build.stamp("wheel")) for build in builds], list(builds[0].recipe.imports), planned.other_pythons]

    def is_current(assembled: _Assembled) -> bool:
        path = project.dist / assembled.name
        return assembled.key == key and (path in written or project.cache.digest(str(path)) == assembled.digest)

    saved = fs.load(record)
    assembled = _Assembled(**saved) if saved else None
    if not assembled or not is_current(assembled):
        earlier, assembled = assembled, _assemble_wheel(planned, key, written)
        if earlier and project.dist / earlier.name not in written:
            _remove_if_superseded(project.dist, earlier, assembled.name)
        fs.save(record, assembled._asdict())
    _show_warnings(assembled.warnings)
    return project.dist / assembled.name


def _show_warnings(warnings: Sequence[str]) -> None:
    for warning in dict.fromkeys(warnings):
        console.warn(f"warning: {warning}.")


def _remove_if_superseded(dist: Path, earlier: _Assembled, name: str) -> None:
    """Of two wheels that differ only in the platform's tag, pip may choose the older."""
    differs_in_platform = earlier.name != name and earlier.name.rpartition("-")[0] == name.rpartition("-")[0]
    if differs_in_platform and small_digest(str(dist / earlier.name)) == earlier.digest:
        (dist / earlier.name).unlink()


def _assemble_wheel(planned: PlannedWheel, key: list[Any], written: Sequence[Path]) -> _Assembled:
    first = planned.builds[0]
    _check_that_builds_are_apart(first)
    variants = [BuiltVariant(build) for build in planned.builds]
    stem = _choose_stem(variants)
    tag = _choose_tag(variants)
    warnings = [warning for variant in variants for warning in list_warnings(variant)]
    for variant in variants:
        _relabel_variant(variant, stem, tag, is_alone=len(variants) == 1)
    warnings += _reconcile_requirements(variants)
    if any(variant.old_names for variant in variants):
        selector.add_selectors(variants)
    if any(variant.binaries for variant in variants):
        wheel = merge_variants({variant.name: variant.wheel for variant in variants})
    else:
        wheel = variants[0].wheel

    with scratch_folder(first.type_dir / "wheel.partial") as scratch:
        draft = scratch / f"{stem}-{tag}.whl"
        target = first.project.dist / draft.name
        wheel.write(draft)
        if draft.stat().st_size > PYPI_SIZE_LIMIT:
            warnings.append("the wheel is larger than the 100 MB that PyPI takes by default")
        log = Log(first.log("trial"), f"wheel:{first.recipe.name}")
        try:
            for variant in variants:
                for python in list_pythons_to_try(variant, planned.other_pythons, log):
                    check_imports(variant, python, draft, written, selector.find_selecting_packages(variants), log)
        except Error:
            _show_warnings(warnings)  # one may name the cause
            raise
        if target not in written:
            with fs.replacing(target) as copy:
                shutil.copyfile(draft, copy)
        return _Assembled(key, draft.name, first.project.cache.digest(str(draft)), warnings)


def _check_that_builds_are_apart(one: Build) -> None:
    """The builds for several toolkits or Pythons share a `path` source, and each overwrites what another made there."""
    plan, name = one.plan, one.recipe.name
    builds = [plan.build(name, cuda, python) for cuda in plan.portable_for for python in plan.pythons(name)]
    if len(builds) == 1 or one.source != one.origin:
        return
    states = (build.load_states("build") for build in builds)
    makers = Counter(path for each in states for path in paths_of(each, Kind.OUTPUT))
    shared = [
        path for path, count in makers.items() if count > 1 and os.path.isfile(path) and is_compiled(path, or_ptx=True)
    ]
    if shared:
        for build in builds:  # none of them knows whose file it has used
            build.receipt("build").unlink(missing_ok=True)
            fs.remove(build.jobs_dir)
        raise Error(
            f"each build of {name} writes {one.project.shown(min(shared))}, so the wheels would get the same file.",
            "Have CMake write it into the build folder, or ask for one toolkit and one Python at a time.",
        )


def _choose_stem(variants: Sequence[BuiltVariant]) -> str:
    """Returns NAME-VERSION. Variants with the versions 1.0+cu12 and 1.0+cu13 give the version 1.0."""
    stems = {variant.wheel.stem for variant in variants}
    if len(stems) > 1:
        stems = {stem.partition("+")[0] for stem in stems}
    if len(stems) > 1:
        raise Error(
            f"the builds of {variants[0].build.recipe.name} for each CUDA are called {' and '.join(sorted(stems))}.",
            "Give the project one name and version for every CUDA, or build a wheel for each.",
        )
    return stems.pop()


def _choose_tag(variants: Sequence[BuiltVariant]) -> str:
    """Returns the tag of the oldest platform on which every variant runs."""

    def glibc_minor(tag: str) -> float:
        match = re.search(r"-manylinux_2_(\d+)_", tag)
        return int(match[1]) if match else math.inf

    oldest_tags = [min(variant.wheel.tags, key=glibc_minor) for variant in variants]
    platform_tags = [tag for tag in oldest_tags if not tag.endswith("-any")]
    return max(platform_tags or oldest_tags, key=glibc_minor)


def _relabel_variant(variant: BuiltVariant, stem: str, tag: str, *, is_alone: bool) -> None:
    """Gives the variant the version and the tag of the whole wheel."""
    if variant.wheel.stem != stem:
        metadata = variant.wheel.read_info("METADATA")
        variant.wheel.put_info("METADATA", re.sub(r"(?m)^(Version:.*)\+.*", r"\1", metadata, count=1))
    if not tag.endswith("-any"):
        variant.wheel.retag(tag)
    renamed = Wheel()
    for name, entry in variant.wheel.items():
        name = re.sub(r"^[^/]*(?=\.(dist-info|data)/)", stem, name)
        if not is_alone:  # auditwheel gives each variant's bill of materials the same name
            name = name.replace(".dist-info/sboms/", f".dist-info/sboms/{variant.name}/")
        renamed[name] = entry
    variant.wheel = renamed


def _reconcile_requirements(variants: Sequence[BuiltVariant]) -> list[str]:
    """Gives the variants requirements that all of them can live with, and returns warnings."""
    conflicting = _find_conflicting_requirements(variants)
    for name in conflicting:
        # The first group has the package's name and extras. The specifier follows, up to the marker.
        requirement = rf"(?m)^(Requires-Dist: *{re.escape(name)}(?![\w.-])(\[.*?\])?)[^;\n]*"
        for variant in variants:
            variant.wheel.put_info("METADATA", re.sub(requirement, r"\1", variant.wheel.read_info("METADATA")))
    releases = {variant.torch_release for variant in variants}
    if all(releases):
        for variant in variants:
            torch_release.require(variant.wheel, releases)
        conflicting = [name for name in conflicting if name != "torch"]
    return [f"the CUDA builds require different versions of {name}, so the wheel accepts any" for name in conflicting]


def _find_conflicting_requirements(variants: Sequence[BuiltVariant]) -> list[str]:
    """Returns the packages of which the variants require different versions, as when each variant pins its torch."""
    specifiers = defaultdict(set)
    for variant in variants:
        for name in {each.name for each in variant.requirements}:
            specifiers[name].add(frozenset(str(each.specifier) for each in variant.requirements if each.name == name))
    return sorted(name for name in specifiers if len(specifiers[name]) > 1)
