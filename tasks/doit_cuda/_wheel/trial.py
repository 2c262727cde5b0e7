"""Installs a wheel in an empty environment, beside only what it declares, and imports each half there."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .._build import links
from .._build.environment import python_tools
from .._build.plan import Build
from .._core import cuda_driver, fs
from .._core.errors import Error
from .._core.log import Log
from .._python import environments, interpreter, requirements
from .._python.interpreter import Interpreter
from .._python.running import PYTHON

_IMPORT = "import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)"
_KEPT = ("HOME", "PATH", "LANG", "TMPDIR", "LD_LIBRARY_PATH")


def _with_their_own(python: Interpreter, wanted: Iterable[Requirement]) -> Iterator[Distribution]:
    pending, done = list(wanted), set()
    while pending:
        requirement = pending.pop()
        if not (found := python.distribution(requirement.name)):
            continue
        for extra in ("", *requirement.extras):
            if (key := (canonicalize_name(requirement.name), extra)) not in done:
                done.add(key)
                own = requirements.parse(found.requires or (), requirement.name)
                pending += [each for each in own if environments.applies(each, python, extra)]
        yield found


def _ours_and_others(
    requires: Iterable[Requirement], siblings: Sequence[Path], python: Interpreter, extra: str
) -> tuple[list[str], list[Requirement]]:
    """The siblings that it requires, as NAME==VERSION, and all else that it and they require."""
    unused = {canonicalize_name(path.name.partition("-")[0]): path for path in siblings}
    names, pending = set(unused), list(requires)
    ours, others = [], []
    while pending:
        if not environments.applies(each := pending.pop(0), python, extra):
            continue
        if (name := canonicalize_name(each.name)) not in names:
            others.append(Requirement(str(each).partition(";")[0]))
        elif path := unused.pop(name, None):
            (sibling,) = distributions(path=[str(path)])
            ours.append(f"{name}=={sibling.version}")
            pending += requirements.parse(sibling.requires or (), name)
    return ours, others


def _lend(distribution: Distribution, site: Path) -> None:
    """By links, as torch is gigabytes. A folder that several wheels share, such as nvidia/, is linked file by file."""
    files = [path for path in distribution.files or () if path.parts[0] not in ("..", "__pycache__", "/")]
    whole = {path.parts[0] for path in files if path.parts[1:] in (("__init__.py",), ("METADATA",))} - {"nvidia"}
    names = {path.parts[0] if path.parts[0] in whole else str(path) for path in files}
    for name in sorted(names or (distribution.read_text("top_level.txt") or "").split()):
        link = site / name
        if not os.path.lexists(link) and not (site / Path(name).parts[0]).is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(str(distribution.locate_file(name)))


def check(
    build: Build,
    wheel: Path,
    siblings: Sequence[Path],
    requires: Sequence[Requirement],
    modules: Sequence[str],
    variables: Sequence[str],
    log: Log,
) -> None:
    """`build` is one half. `variables` choose it. `siblings` are the project's other wheels, which it may require."""
    project, major, folder = build.project, build.toolkit.major, build.variant_dir / "trial"
    python = interpreter.ask(python_tools(build).interpreter or PYTHON)
    ours, wanted = _ours_and_others(requires, siblings, python, f"cu{major}")
    for each in wanted:
        if each.name == "torch" and python_tools(build).torch and not environments.is_met(each, python):
            raise Error(
                f"the wheel requires {each}, and its CUDA {major} half was built against another torch.",
                "Correct the project's dependencies, or the recipe's torch.",
            )
    python = environments.meeting(project, python, wanted, log)
    env = {name: os.environ[name] for name in _KEPT if name in os.environ} | dict.fromkeys(variables, str(major))
    if not cuda_driver.remembered(project.cache).gpus:
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, [f"{links.folder(build)}/indirect", env.get("LD_LIBRARY_PATH")]))
    try:
        empty = environments.create(python, folder, log)
        install = [*environments.pip(project, empty.path, "install"), "--no-deps", "--no-index", "--no-compile"]
        log.run(
            [*install, "--ignore-installed", f"--find-links={project.dist}", wheel, *ours],
            f"pip cannot install {wheel.name}",
        )
        for distribution in _with_their_own(python, wanted):
            _lend(distribution, Path(empty.site))
        result = log.attempt([empty.path, "-IB", "-c", _IMPORT, *modules], cwd=folder, env=env, timeout=600)
    finally:
        fs.remove(folder)
    if result.code:
        raise Error(
            f"the CUDA {major} half of {wheel.name} does not import in an empty environment: {result.complaint}",
            "Declare what it lacks among the project's dependencies. If a module cannot be imported on this machine, "
            "name those that can in the recipe's imports.",
            f"Full log: {project.shown(log.path)}",
        )
