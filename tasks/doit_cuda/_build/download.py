"""Downloads a package's archives without root: with apt, with pip, or from conda-forge."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from urllib.parse import unquote

from .. import _lazy
from .._core import console, fs, process
from .._core.errors import Error, UsageError
from .._core.log import Log
from .._project import lockfile
from .._toolchain import install, store, supplied, toolchain
from . import archives, clone
from .builders import fetched
from .plan import Build, Plan

Sources = Sequence[tuple[str, str]]


def _apt(name: str, folder: Path, build: Build, log: Log) -> None:
    """`name` may be several words NAME=VERSION, for exactly those."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise Error("this system has no apt.")
    state = folder.with_name(f"{folder.name}.apt")
    for part in ("lists/partial", "archives/partial"):
        (state / part).mkdir(parents=True)
    env = {**os.environ, "LC_ALL": "C"}
    quiet = ["-q", "-oAcquire::Retries=0", "-oAcquire::http::Timeout=20", "-oDebug::NoLocking=1"]
    # Lists of our own, for when the system's are absent (containers) or too old. No hook of the system's runs.
    (state / "apt.conf").write_text("#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
                                    "#clear APT::Update::Post-Invoke-Success;\n")  # fmt: skip
    private = ["-c", str(state / "apt.conf"), f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}"]
    try:
        for options in ([*quiet, "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="], [*quiet, *private]):
            if private[0] in options:
                log.attempt(["apt-get", *options, "update"], env=env, timeout=300)
            simulate = ["apt-get", *options, "install", "--simulate", "--reinstall", "--no-install-recommends", name]
            result = process.capture(simulate, env=env)
            if names := name.split() if "=" in name else re.findall(r"^Inst (\S+)", result.text, re.M):
                result = log.attempt(["apt-get", *options, "download", *names], cwd=folder, env=env, timeout=3600)
                if not result.code:
                    return
        raise Error(result.complaint)
    finally:
        fs.remove(state)


def _pip(requirement: str, folder: Path, build: Build, log: Log) -> None:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--retries=1"]
    result = log.attempt([*command, "--disable-pip-version-check", "--dest", folder, requirement], timeout=3600)
    if result.code:
        raise Error(result.complaint)


def _solve(spec: str, build: Build) -> list[store.Archive]:
    specs = [spec]
    if re.match(r"cuda-|libcu|libnv|libnpp|nccl|cudnn", spec):  # NVIDIA's libraries must match the toolkit
        specs.append(f"cuda-version {build.toolkit.release}.*")
    return _lazy.conda.solve(build.project, specs)


def _conda(spec: str, folder: Path, build: Build, log: Log) -> None:
    found = _solve(spec, build)
    log.say(store.describe(found))
    _lazy.conda.download(found, folder)


_DOWNLOADERS = {"apt": _apt, "pip": _pip, "conda": _conda}


def fetch(name: str, sources: Sources, advice: str, into: Path, build: Build, log: Log) -> list[Path]:
    """Put the archives in `into`/`name`, all or none, and return them."""
    failures: dict[str, str] = {}
    # A name of its own, as two recipes or projects may want one package at the same moment.
    scratch = into / f".{name}.{fs.digest(os.fsencode(f'{os.uname().nodename} {build.folder}'))[:12]}.partial"
    allowed = [] if build.project.settings.offline else sources
    for kind, spec in allowed:
        fs.remove(scratch)
        fs.remove(scratch.with_name(f"{scratch.name}.apt"))
        scratch.mkdir(parents=True)
        try:
            _DOWNLOADERS[kind](spec, scratch, build, log)
        except Error as error:
            failures.setdefault(kind, f"{kind}: {error}")
            fs.remove(scratch)
            continue
        size = sum(path.stat().st_size for path in scratch.iterdir()) / 1e6
        log.say(f"downloaded {name} with {kind} ({spec}, {size:.1f} MB)")
        try:
            scratch.rename(into / name)
        except OSError:
            if not (into / name).is_dir():
                raise
            fs.remove(scratch)
        return sorted((into / name).iterdir())
    raise Error(
        f"{build.name} needs {name}, which is not installed and could not be downloaded.",
        *(failures.values() or ["offline=true forbids downloading."]),
        f"Install {advice}, or bring it with `doit download` and package_dir=FOLDER.",
    )


def resolve(name: str, sources: Sources, build: Build, log: Log) -> lockfile.Entry:
    """The archives that a package is today. Only apt's must be downloaded to know their hashes."""
    for spec in (spec for kind, spec in sources if kind == "conda"):
        with suppress(_lazy.conda.NotThere):
            return store.as_entry(_solve(spec, build))
    with tempfile.TemporaryDirectory() as scratch:
        return store.as_entry(map(store.Archive.of, fetch(name, sources, name, Path(scratch), build, log)))


def exactly(name: str, locked: Sequence[store.Archive], folder: Path, build: Build, log: Log) -> list[Path]:
    """The lock's archives: from package_dir or `folder`, where those that both lack are put."""
    found = store.at_hand(build.project, locked)
    if missing := [each for each in locked if each not in found and not (folder / name / each.file_name).is_file()]:
        if missing[0].file.endswith(store.CONDA_ENDINGS):
            store.gather(build.project, missing, folder / name, name)
        else:
            pinned = " ".join(f"{each.name}={unquote(each.version)}" for each in locked)
            fs.remove(folder / name)
            fetch(name, [("apt", pinned)], pinned, folder, build, log)
            try:
                for each in locked:
                    each.check(folder / name / each.file_name)
            except Error:
                fs.remove(folder / name)
                raise
    return [found.get(each) or folder / name / each.file_name for each in locked]


def _package_dir(plan: Plan) -> Path:
    project = plan.project
    if not project.settings.package_dir:
        raise UsageError("doit download needs a folder to fill.", "Run `doit download package_dir=FOLDER`.")
    if project.settings.offline:
        raise UsageError("doit download needs the network, which offline=true forbids.")
    return project.root / project.settings.package_dir


def with_fetch_content(plan: Plan) -> list[Build]:
    """The builds whose downloads show only when CMake runs. Their sources must be there."""

    def fetches(build: Build) -> bool:
        scripts = (name for name in build.listing(build.source) if name.endswith(("CMakeLists.txt", ".cmake")))
        paths = filter(Path.is_file, (build.source / name for name in scripts))
        return any(re.search(rb"(?i)FetchContent_|CPM(Add|Find)Package", path.read_bytes()) for path in paths)

    return [build for build in may_fetch(plan) if fetches(build)]


def may_fetch(plan: Plan) -> list[Build]:
    """The project's own builds that may be CMake's."""
    _package_dir(plan)
    builds = map(plan.build, plan.own)
    return [build for build in builds if build.recipe.system in (None, "cmake") and not build.recipe.commands]


def _carry_compiler(plan: Plan, folder: Path) -> list[bool]:
    """Returns, for each compiler that the other machine may take, whether it has a C library of its own."""
    project, toolkit = plan.project, plan.toolkit(plan.requested_cuda, download=True)
    if project.lock.in_force:
        if "archives" in (entry := toolchain.lock(project, toolkit.release, toolkit)):
            supplied.carry(project, entry, folder)
        return [False]
    if project.settings.compiler == "system":
        return [plan.toolchain(toolkit, portable=False).cxx.has_sysroot]
    supplied.carry(project, supplied.solve(project, supplied.major_for(toolkit)), folder)
    return [True] if project.settings.compiler == "supplied" else [False, True]


def _carry_package(name: str, build: Build, folder: Path, log: Log, *, has_sysroot: bool) -> None:
    packages = _lazy.packages
    package = packages.lookup(name, build.toolkit.release, has_sysroot=has_sysroot)
    if build.project.lock.in_force:
        if entry := packages.lock(name, build, log):
            exactly(package.name, store.locked(entry), folder, build, log)
    elif not packages.carried(package, folder):
        fetch(package.name, package.sources, package.advice, folder, build, log)


def everything(plan: Plan) -> Path:
    """Fill package_dir for a machine with no network: the tools, packages, archives and FetchContent's files."""
    project, folder = plan.project, _package_dir(plan)
    folder.mkdir(parents=True, exist_ok=True)
    install.carry(project, plan.requested_cuda, folder)
    kinds_of_compiler = _carry_compiler(plan, folder)
    for build in map(plan.build, plan.recipes):
        log = Log(build.folder / "download.log", f"download:{build.name}")
        for name, has_sysroot in product(build.recipe.packages, kinds_of_compiler):
            _carry_package(name, build, folder, log, has_sysroot=has_sysroot)
        if build.recipe.url:
            archives.carry(build, clone.location(build), log)
    for build in with_fetch_content(plan):
        if names := fetched.carry(build):
            console.say(f"   download:{build.name}: took {', '.join(names)} from FetchContent")
    return folder
