"""Downloads a package's archives without root: with apt, with pip, or from conda-forge."""

from __future__ import annotations

import os
import re
import shutil
import sys
from pathlib import Path

from .. import _console, _files, _lazy, _process
from .._errors import Error, UsageError
from .._log import Log
from .._machine import choice, install
from . import archives, clone
from .builders import fetched
from .plan import Build, Plan


def _apt(name: str, folder: Path, build: Build, log: Log) -> None:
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
            result = _process.capture(simulate, env=env)
            if names := re.findall(r"^Inst (\S+)", result.text, re.M):
                result = log.attempt(["apt-get", *options, "download", *names], cwd=folder, env=env, timeout=3600)
                if not result.code:
                    return
        raise Error(result.complaint)
    finally:
        _files.remove(state)


def _pip(requirement: str, folder: Path, build: Build, log: Log) -> None:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--retries=1"]
    result = log.attempt([*command, "--disable-pip-version-check", "--dest", folder, requirement], timeout=3600)
    if result.code:
        raise Error(result.complaint)


def _conda(spec: str, folder: Path, build: Build, log: Log) -> None:
    conda = _lazy.conda
    specs = [spec]
    if re.match(r"cuda-|libcu|libnv|libnpp|nccl|cudnn", spec):  # NVIDIA's libraries must match the toolkit
        specs.append(f"cuda-version {build.toolkit.release}.*")
    records = conda.solve(specs, folder.with_name(f"{folder.name}.conda"))
    _files.remove(folder.with_name(f"{folder.name}.conda"))
    log.say(conda.describe(records))
    conda.download(records, folder)


_DOWNLOADERS = {"apt": _apt, "pip": _pip, "conda": _conda}


def fetch(name: str, sources: dict[str, str], advice: str, into: Path, build: Build, log: Log) -> list[Path]:
    """Put the archives in `into`/`name`, all or none, and return them."""
    failures = []
    # A name of its own, as two recipes or projects may want one package at the same moment.
    scratch = into / f".{name}.{_files.digest(os.fsencode(f'{os.uname().nodename} {build.folder}'))[:12]}.partial"
    allowed = {} if build.project.settings.offline else sources
    for kind, spec in allowed.items():
        _files.remove(scratch)
        _files.remove(scratch.with_name(f"{scratch.name}.apt"))
        scratch.mkdir(parents=True)
        try:
            _DOWNLOADERS[kind](spec, scratch, build, log)
        except Error as error:
            failures.append(f"{kind}: {error}")
            _files.remove(scratch)
            continue
        size = sum(path.stat().st_size for path in scratch.iterdir()) / 1e6
        log.say(f"downloaded {name} with {kind} ({size:.1f} MB)")
        try:
            scratch.rename(into / name)
        except OSError:
            if not (into / name).is_dir():
                raise
            _files.remove(scratch)
        return sorted((into / name).iterdir())
    raise Error(
        f"{build.name} needs {name}, which is not installed and could not be downloaded.",
        *(failures or ["offline=true forbids downloading."]),
        f"Install {advice}, or bring it with `doit download` and package_dir=FOLDER.",
    )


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


def everything(plan: Plan) -> Path:
    """Fill package_dir for a machine with no network: packages, archives, FetchContent's files, and a toolkit."""
    project, folder = plan.project, _package_dir(plan)
    folder.mkdir(parents=True, exist_ok=True)
    if choice.is_version(plan.requested_cuda):
        install.download(project, plan.requested_cuda, folder)
    toolkit = plan.toolkit(plan.requested_cuda, download=True)
    for build in map(plan.build, plan.recipes):
        log = Log(build.folder / "download.log", f"download:{build.name}")
        for name in build.recipe.packages:
            package = _lazy.packages.lookup(name, toolkit.release)
            if not _lazy.packages.carried(package, folder):
                fetch(package.name, package.sources, package.advice, folder, build, log)
        if build.recipe.url:
            archives.carry(build, clone.location(build), log)
    for build in with_fetch_content(plan):
        if names := fetched.carry(build):
            _console.say(f"   download:{build.name}: took {', '.join(names)} from FetchContent")
    return folder
