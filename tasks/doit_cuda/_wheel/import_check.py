"""Installs a wheel in an empty environment, beside only what the wheel declares, and imports a variant there."""

import os
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement

from .._build.environment import linker_dir, python_tools
from .._build.python_setup import choose_python
from .._core import cuda_driver
from .._core.errors import Error
from .._core.log import Log
from .._python import requirements, venvs
from .._python.interpreter import Interpreter
from .._python.pip import pip_install_command
from .._store.folders import scratch_folder
from . import built_with, selector
from .built_variant import BuiltVariant
from .torch_release import name_release

_IMPORT_ALL = "import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)"
_INHERITED_VARIABLES = ("HOME", "PATH", "LANG", "TMPDIR", "LD_LIBRARY_PATH")


def list_pythons_to_try(variant: BuiltVariant, other_pythons: Sequence[str], log: Log) -> Iterator[Interpreter]:
    """Yields the Python that built the variant, and those for the other values of `python` that its wheel serves."""
    build = variant.build
    yield built_with.find_python(build)
    for value in other_pythons:
        other = build.plan.build(build.recipe.name, build.portable_for, value)
        python, torch = choose_python(other, build.configuration.system, build.source_subdir, log)
        # The wheel's requirements keep it from any other torch.
        if not variant.torch_release or (torch and name_release(torch.version) == variant.torch_release):
            yield python


def check_imports(
    variant: BuiltVariant,
    python: Interpreter,
    wheel: Path,
    siblings: Sequence[Path],
    selecting_packages: Sequence[str],
    log: Log,
) -> None:
    """Raises an error if the variant does not import. `siblings` are the project's other wheels in dist/."""
    project = variant.build.project
    pins, external = _list_dependencies(variant, siblings, python)
    _check_torch(variant, external, python)
    python = venvs.add_missing(project, python, external, log)
    env = _make_variables(variant, [*variant.modules, *selecting_packages])
    with scratch_folder(variant.build.type_dir / "trial") as folder:
        empty = venvs.create_empty(python, folder, log)
        options = ["--no-deps", "--no-index", "--no-compile", "--ignore-installed", f"--find-links={project.dist}"]
        log.run([*pip_install_command(project, empty.path), *options, wheel, *pins], f"pip cannot install {wheel.name}")
        for _, distribution in _walk_requirements(python, external):
            if distribution:
                _link_distribution(distribution, Path(empty.site))
        result = log.attempt([empty.path, "-IB", "-c", _IMPORT_ALL, *variant.modules], cwd=folder, env=env, timeout=600)
    if result.code:
        raise Error(
            f"the CUDA {variant.cuda_major} build in {wheel.name} does not import in an empty environment "
            f"of Python {python.release}: {result.complaint}",
            "Add any missing package to the project's dependencies. If a module cannot be imported on this machine, "
            "name those that can in the recipe's imports.",
            f"Full log: {project.shown(log.path)}",
        )


def _list_dependencies(
    variant: BuiltVariant, siblings: Sequence[Path], python: Interpreter
) -> tuple[list[str], list[Requirement]]:
    """Returns the siblings that the variant requires, as NAME==VERSION, and all else that it or they require."""
    # An undeclared torch gives only a warning. A torch that is declared as an extra is not needed for the import.
    undeclared = [Requirement("torch")] if variant.has_undeclared_torch else []
    with_siblings = python._replace(sites=[str(path) for path in reversed(siblings)])
    pins, external = [], []
    for requirement, sibling in _walk_requirements(with_siblings, variant.requirements + undeclared, variant.name):
        if sibling:
            pins.append(f"{sibling.name}=={sibling.version}")
        else:
            external.append(Requirement(requirements.without_marker(requirement)))
    return pins, external


def _check_torch(variant: BuiltVariant, required: Iterable[Requirement], python: Interpreter) -> None:
    unmet = [each for each in required if each.name == "torch" and not python.has(each)]
    if unmet and python_tools(variant.build).torch:
        raise Error(
            f"the wheel requires {unmet[0]}, and its CUDA {variant.cuda_major} code was built against another torch.",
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


def _walk_requirements(
    python: Interpreter, declared: Iterable[Requirement], extra: str = ""
) -> Iterator[tuple[Requirement, Distribution | None]]:
    """Yields what is required, directly or through a distribution that `python` has, each with that distribution."""
    required = [each for each in declared if python.needs(each, extra)]
    for requirement in required:  # the list grows on the way
        distribution = python.find_distribution(requirement.name)
        yield requirement, distribution
        if distribution:
            for each in requirements.parse_requirements(distribution.requires or (), requirement.name):
                if each not in required and any(python.needs(each, name) for name in (extra, *requirement.extras)):
                    required.append(each)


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
