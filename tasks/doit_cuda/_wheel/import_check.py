"""Installs a wheel in an empty environment, beside only what the wheel declares, and imports a variant there."""

import os
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .._build.environment import linker_dir
from .._core import cuda_driver, fs
from .._core.errors import Error
from .._core.log import Log
from .._python import requirements, venvs
from .._python.interpreter import Interpreter
from .._python.pip import pip_install_command
from . import built_with, selector
from .built_variant import BuiltVariant

_IMPORT_ALL = "import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)"
_INHERITED_VARIABLES = ("HOME", "PATH", "LANG", "TMPDIR", "LD_LIBRARY_PATH")


class _Dependencies(NamedTuple):
    #: The project's other wheels, as NAME==VERSION.
    siblings: list[str]
    external: list[Requirement]


def check_imports(
    variant: BuiltVariant, wheel: Path, siblings: Sequence[Path], selecting_packages: Sequence[str], log: Log
) -> None:
    """Raises an error if the variant does not import. `siblings` are the project's other wheels in dist/."""
    project = variant.build.project
    python = built_with.find_python(variant.build)
    dependencies = _list_dependencies(variant, siblings, python)
    _check_torch(variant, dependencies.external, python)
    python = venvs.add_missing(project, python, dependencies.external, log)
    modules = variant.list_modules()
    env = _make_variables(variant, [*modules, *selecting_packages])
    folder = variant.build.type_dir / "trial"
    try:
        empty = venvs.create_empty(python, folder, log)
        options = ["--no-deps", "--no-index", "--no-compile", "--ignore-installed", f"--find-links={project.dist}"]
        install = [*pip_install_command(project, empty.path), *options]
        log.run([*install, wheel, *dependencies.siblings], f"pip cannot install {wheel.name}")
        for distribution in _walk_distributions(python, dependencies.external):
            _link_distribution(distribution, Path(empty.site))
        result = log.attempt([empty.path, "-IB", "-c", _IMPORT_ALL, *modules], cwd=folder, env=env, timeout=600)
    finally:
        fs.remove(folder)
    if result.code:
        raise Error(
            f"the CUDA {variant.cuda_major} half of {wheel.name} does not import in an empty environment: "
            f"{result.complaint}",
            "Declare what it lacks among the project's dependencies. If a module cannot be imported on this machine, "
            "name those that can in the recipe's imports.",
            f"Full log: {project.shown(log.path)}",
        )


def _list_dependencies(variant: BuiltVariant, siblings: Sequence[Path], python: Interpreter) -> _Dependencies:
    """Returns what the variant requires, together with what the siblings among those require."""
    sibling_wheels = {canonicalize_name(path.name.partition("-")[0]): path for path in siblings}
    pending = list(variant.requirements)
    # An undeclared torch gives only a warning. A torch that is declared as an extra is not needed for the import.
    if variant.has_undeclared_torch:
        pending.append(Requirement("torch"))
    pins: dict[str, str] = {}
    external = []
    while pending:
        requirement = pending.pop(0)
        name = canonicalize_name(requirement.name)
        if name in pins or not python.needs(requirement, variant.name):
            continue
        if name in sibling_wheels:
            (sibling,) = distributions(path=[str(sibling_wheels[name])])
            pins[name] = f"{name}=={sibling.version}"
            pending += requirements.parse_requirements(sibling.requires or (), name)
        else:
            without_marker = str(requirement).partition(";")[0]
            external.append(Requirement(without_marker))
    return _Dependencies(list(pins.values()), external)


def _check_torch(variant: BuiltVariant, required: Iterable[Requirement], python: Interpreter) -> None:
    unmet = [each for each in required if each.name == "torch" and not python.has(each)]
    if unmet and built_with.find_torch(variant.build):
        raise Error(
            f"the wheel requires {unmet[0]}, and its CUDA {variant.cuda_major} half was built against another torch.",
            "Correct the project's dependencies, or the recipe's torch.",
        )


def _make_variables(variant: BuiltVariant, packages: Iterable[str]) -> dict[str, str]:
    """Returns an environment in which the packages select this variant."""
    env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    env |= {selector.name_variable(package): str(variant.cuda_major) for package in packages}
    if not cuda_driver.remembered(variant.build.project.cache).gpus:
        driver_stubs = f"{linker_dir(variant.build)}/indirect"
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, [driver_stubs, env.get("LD_LIBRARY_PATH")]))
    return env


def _walk_distributions(python: Interpreter, required: Iterable[Requirement]) -> Iterator[Distribution]:
    """Yields the installed distributions that are required, directly or through each other."""
    pending = list(required)
    visited = set()
    while pending:
        requirement = pending.pop()
        distribution = python.find_distribution(requirement.name)
        if not distribution:
            continue
        for extra in ("", *requirement.extras):
            key = (canonicalize_name(requirement.name), extra)
            if key not in visited:
                visited.add(key)
                declared = requirements.parse_requirements(distribution.requires or (), requirement.name)
                pending += [each for each in declared if python.needs(each, extra)]
        yield distribution


def _link_distribution(distribution: Distribution, site: Path) -> None:
    """Makes a distribution importable from `site` by symbolic links, because torch has gigabytes."""
    files = [path for path in distribution.files or () if path.parts[0] not in ("..", "__pycache__", "/")]
    # A folder that several distributions share, such as nvidia/, must be linked file by file.
    own_folders = {path.parts[0] for path in files if path.parts[1:] in (("__init__.py",), ("METADATA",))} - {"nvidia"}
    names = {path.parts[0] if path.parts[0] in own_folders else str(path) for path in files}
    if not names:  # a system's package manager may leave out the list of files
        names = set((distribution.read_text("top_level.txt") or "").split())
    for name in sorted(names):
        link = site / name
        if not os.path.lexists(link) and not (site / Path(name).parts[0]).is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(str(distribution.locate_file(name)))
