"""The commands around a build: ctest, lock, env, download, merge_wheels and doctor."""

from pathlib import Path

from .._core import console
from .session import Session


def announce(session: Session, path: Path) -> None:
    """Names a file that a command has made, and has `doit clean` remove it later."""
    from .._build.clean import note_made

    note_made(session.project, path)
    console.say(session.project.shown(path))


def ctest(session: Session, recipes: list[str]) -> None:
    from .._build.ctest import run_tests

    run_tests([session.plan.build(name) for name in recipes])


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
    console.say(f"Filled {folder}. Copy it to the other machine, and build there with package_dir={folder}.")


def merge_wheels(session: Session) -> None:
    from .._wheel import merge

    options = merge.parse_arguments(session.arguments)
    folder = Path(session.path(options.output_dir)) if options.output_dir else session.project.dist
    announce(session, merge.merge_wheels([Path(session.path(name)) for name in options.wheels], folder))


def doctor(session: Session) -> None:
    from .doctor import examine_machine

    examine_machine(session.plan)
