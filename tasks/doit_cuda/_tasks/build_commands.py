"""The commands around a build: ctest, lock, env, download and merge_wheels."""

from pathlib import Path

from .. import _lazy
from .._build.clean import note_made
from .._core import console
from .session import Session


def announce(session: Session, path: Path) -> None:
    note_made(session.project, path)
    console.say(session.project.shown(path))


def lock_gate(session: Session) -> list[Path]:
    return [build.stamp("clone") for build in _lazy.locking.cloned(session.plan)]


def sources_gate(session: Session) -> list[Path]:
    return [build.stamp("patch") for build in _lazy.download.may_fetch(session.plan)]


def download_gate(session: Session) -> list[Path]:
    return [build.stamp("configure") for build in _lazy.download.with_fetch_content(session.plan)]


def download(session: Session) -> None:
    folder = session.project.shown(_lazy.download.everything(session.plan))
    console.say(f"Filled {folder}. Copy it to the other machine, and build there with package_dir={folder}.")


def merge_wheels(session: Session) -> None:
    options = _lazy.merge.parse_arguments(session.arguments)
    folder = Path(session.path(options.output_dir)) if options.output_dir else session.project.dist
    announce(session, _lazy.merge.merge_wheels([Path(session.path(name)) for name in options.wheels], folder))


def ctest(session: Session, recipes: list[str]) -> None:
    _lazy.ctest.run([session.plan.build(name) for name in recipes])


def lock(session: Session) -> None:
    _lazy.locking.write(session.plan)


def env_stamps(session: Session) -> list[Path]:
    builds = [session.plan.build(name) for name in session.plan.default]
    return [each.stamp("deps") for each in builds] + [need.stamp("build") for each in builds for need in each.needs]


def env(session: Session) -> None:
    _lazy.exports.show([session.plan.build(name) for name in session.plan.default])


def doctor(session: Session) -> None:
    _lazy.doctor.doctor(session)
