"""The commands around a build: diff, ctest, install, lock, env, download, merge_wheels and doctor."""

import os
from pathlib import Path

from .._core import console
from .._core.errors import UsageError
from .._project import parsers
from .session import Session


def announce(session: Session, path: Path) -> None:
    """Names a file that a command has made, and has `doit clean` remove it later."""
    from .._build.clean import note_made

    note_made(session.project, path)
    console.say(session.project.shown(path))


def diff(session: Session, recipes: list[str]) -> None:
    from .._build import reruns, steps
    from .._build.sources import conflict, next_patch, patch, patch_copies

    builds = [session.plan.build(name) for name in recipes]
    copied = [build for build in builds if build.source != build.origin] or builds[:1]
    with patch_copies.restored_on_error(copied):
        if len(copied) > 1:
            choices = parsers.alternatives([f"`doit diff:{build.name}`" for build in copied])
            raise UsageError("a patch is for one recipe.", f"Run {choices}.")
        (build,) = copied
        if not session.project.settings.amend:
            session.console.records.write_bytes(next_patch.make(build))
        elif next_patch.amend(build) and not conflict.load(build):
            # Left for later, this step would find a changed patch and move any further edit aside.
            reruns.run_step(build, steps.PATCH, patch.run)


def ctest(session: Session, recipes: list[str]) -> None:
    """Only the command line chooses: tests in a file or a variable is for the benchmarks."""
    from .._build.ctest import run_tests

    typed = session.get_typed("tests")
    words = typed if isinstance(typed, list | tuple) else str("all" if typed is None else typed).split(",")
    patterns = [str(word).strip() for word in words]
    run_tests([session.plan.build(name) for name in recipes], [] if patterns == ["all"] else patterns)


def install_stamps(session: Session, recipes: list[str]) -> list[Path]:
    """With no prefix, nothing is built before the error."""
    return [session.plan.build(name).stamp("build") for name in recipes if session.project.settings.prefix]


def install(session: Session, recipes: list[str]) -> None:
    from .._build import installing

    project = session.project
    if not project.settings.prefix:
        advice = "Run `doit install prefix=FOLDER`."
        if session.variables.belongs_to_user("prefix"):
            advice = "prefix= is a variable of your own tasks here, so run `DOIT_CUDA_PREFIX=FOLDER doit install`."
        raise UsageError("doit install needs a folder to install in.", advice)
    prefix = Path(os.path.normpath(project.root / project.settings.prefix))
    if prefix.resolve().is_relative_to(project.work.resolve()):
        problem = f"prefix={project.settings.prefix} is inside .work, which builds and `doit clean` empty."
        raise UsageError(problem, "Name a folder outside it.")
    installing.install([session.plan.build(name) for name in recipes], prefix)


def lock_gate(session: Session) -> list[Path]:
    from .._build.locking import builds_to_clone

    return [build.stamp("clone") for build in builds_to_clone(session.plan)]


def lock(session: Session) -> None:
    from .._build.locking import write_lock

    write_lock(session.plan)


def env_stamps(session: Session) -> list[Path]:
    builds = [session.plan.build(name) for name in session.plan.default]
    return [each.stamp("deps") for each in builds] + [need.stamp("build") for each in builds for need in each.needs]


def env(session: Session) -> None:
    from .._build.exports import print_exports

    print_exports([session.plan.build(name) for name in session.plan.default])


def sources_gate(session: Session) -> list[Path]:
    from .._build import fetch_discovery, package_dir

    if session.project.downloading:
        package_dir.require_package_dir(session.plan)
    return [build.stamp("patch") for build in fetch_discovery.list_sources(session.plan)]


def configured_gate(session: Session) -> list[Path]:
    from .._build import fetch_discovery

    return [build.stamp("configure") for build in fetch_discovery.list_to_configure(session.plan)]


def download_gate(session: Session) -> list[Path]:
    from .._build import fetch_discovery

    return [build.stamp("build") for build in fetch_discovery.list_to_build(session.plan)]


def download(session: Session) -> None:
    from .._build import package_dir

    folder = session.project.shown(package_dir.fill(session.plan))
    console.say(f"Filled {folder}. Copy it over, and build there with offline=true package_dir={folder}.")


def merge_wheels(session: Session) -> None:
    from .._wheel import merge

    options = merge.parse_arguments(session.arguments)
    folder = Path(session.path(options.output_dir)) if options.output_dir else session.project.dist
    announce(session, merge.merge_wheels([Path(session.path(name)) for name in options.wheels], folder))


def doctor(session: Session) -> None:
    from .doctor import examine_machine

    examine_machine(session.plan)
