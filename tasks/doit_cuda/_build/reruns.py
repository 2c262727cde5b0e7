"""Tells why a step must run, and runs it. doit compares the stamps before a step; all else is decided here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from .._core import fs
from .._core.cache import MISSING, small_digest
from .._core.errors import Error
from .._core.log import Log
from .._toolchain.toolkit import NotInstalled
from .._trace.fingerprint import Fingerprint, take_fingerprint
from .._trace.inputs import Input, Kind, Snapshot, States, paths_of
from . import stamps, strays
from .environment import tool_environment
from .plan import Build
from .sources import edits
from .stamps import Outcome, Receipt
from .steps import Step, describe_setting, describe_stamp

Work = Callable[[Build, Log], Outcome]
_UNFIT_CHARACTERS = {"CMake": ';"\\', "Ninja": "\n\t|#^*<>", "nvcc": "$`", "the compiler's search paths": ":"}


def load_receipt(build: Build, step: Step) -> Receipt | None:
    fields = stamps.load(build.receipt(step.name))
    return Receipt(**fields) if fields else None


def why_stale(build: Build, step: Step, receipt: Receipt | None, *, may_write: bool) -> str:
    """Returns why the step must run, or "" if it need not. With `may_write`, the next answer comes sooner."""
    if not receipt:
        if build.stamp(step.name).exists() and stamps.load(build.stamp(step.name)) is None:
            return "the record of its last run is damaged, or from another version of doit-cuda"
        return "it did not finish last time" if build.log(step.name).exists() else "it has not run yet"
    if receipt.root != str(build.project.root):
        return "the project was moved or copied"
    if receipt.unobserved:
        return "what it reads cannot be observed"
    try:
        reason = next(_list_changed_settings(build, step, receipt), "") or step.other_reason(build)
        return reason or _find_changed_input(build, step, receipt, may_write)
    except NotInstalled:
        return "the toolkit or the compiler changed"
    except (Error, OSError):
        return "its inputs cannot be read"  # running the step says why


def _list_changed_settings(build: Build, step: Step, receipt: Receipt) -> Iterator[str]:
    for field, now in fs.as_loaded(step.settings(build)._asdict()).items():
        before = receipt.settings.get(field)
        if isinstance(now, Mapping) and isinstance(before, Mapping):
            yield from (f"{name} changed" for name in {**now, **before} if now.get(name) != before.get(name))
        elif now != before:
            yield describe_setting(field)
    for path, digest in receipt.stamps.items():
        found = small_digest(path)
        if found != digest:
            yield f"{build.project.shown(path)} {'is missing' if found == MISSING else 'changed'}"


def _find_changed_input(build: Build, step: Step, receipt: Receipt, may_write: bool) -> str:
    def get_env() -> Mapping[str, str]:
        return tool_environment(build, build.configuration.system)

    def is_the_users(each: Input) -> bool:
        return each.kind is Kind.VARIABLE or (each.kind is Kind.CONTENT and each.path.startswith(source))

    fingerprint_file = build.step_file(step.name, "fingerprint")
    run_id, fields = fs.load(fingerprint_file) or ("", ())
    if run_id == receipt.run and Fingerprint(*fields).holds(Snapshot(build.project, get_env)):
        return ""
    states = stamps.load_states(build.step_file(step.name, "inputs"))
    if states is None:
        return "the record of its inputs is damaged"
    made_later: list[str] = []
    if step.name == "configure" and build.source != build.origin:
        states, made_later = _leave_out_what_the_build_wrote(build, states)
    # A variable or a source that the user changed says more than all that follows from it, and is found sooner.
    source = f"{build.source}/"
    users_states = {each: state for each, state in states.items() if is_the_users(each)}
    if reason := _describe_first_change(users_states, Snapshot(build.project, get_env)):
        is_new_revision = step.name == "patch" and build.is_pinned and _has_run_since(build, "clone", step)
        return describe_stamp(build, build.stamp("clone")) if is_new_revision else reason
    now = Snapshot(build.project, get_env, [*paths_of(states, Kind.OUTPUT), *made_later])
    fingerprint = take_fingerprint(states, now) if may_write else None
    reason = _describe_first_change(states, now)
    if fingerprint and not reason:
        with suppress(OSError):
            fs.save(fingerprint_file, [receipt.run, fingerprint])
    if reason and step.name == "build" and _has_run_since(build, "configure", step):
        return describe_stamp(build, build.stamp("configure"))  # which says more than that build.ninja changed
    return reason


def _has_run_since(build: Build, earlier_step: str, step: Step) -> bool:
    stamp = build.stamp(earlier_step)
    return stamp.exists() and stamp.stat().st_mtime_ns > build.receipt(step.name).stat().st_mtime_ns


def _leave_out_what_the_build_wrote(build: Build, states: States) -> tuple[States, list[str]]:
    """Our copy of the source is reset before it is configured. Also returns the paths that listings leave out."""
    written = {str(build.source / name) for name in edits.list_generated(build)}
    made = written.intersection(strays.list_made(build, "build"))
    kept = {each: state for each, state in states.items() if each.path not in written or each.kind is Kind.OUTPUT}
    return kept, sorted(made)


def _describe_first_change(states: States, now: Snapshot) -> str:
    order = {Kind.VARIABLE: 0, Kind.CONTENT: 1}
    changed = sorted(now.changed(states), key=lambda each: (order.get(each.kind, 2), each))
    if not changed:
        return ""
    first, *others = changed
    more_files = sum(each.kind is Kind.CONTENT for each in others)
    return now.describe_change(first, states[first]) + (f" (and {more_files} more)" if more_files else "")


def run_step(build: Build, step: Step, work: Work) -> str:
    """Returns the id of the run."""
    _check_paths(build)
    step.prepare(build)
    if (last := load_receipt(build, step)) and last.root != str(build.project.root):
        strays.follow_move(build, last.root)
    # These are read before the work starts, so that a change made meanwhile shows next time.
    settings = step.settings(build)._asdict()
    build.receipt(step.name).unlink(missing_ok=True)
    outcome = work(build, Log(build.log(step.name), f"{step.name}:{build.name}"))
    stamps.save(build.stamp(step.name), outcome.result)
    stamps.save(build.names(step.name), outcome.names)
    stamps.save_states(build.step_file(step.name, "inputs"), outcome.states)
    own_stamps = build.project.cache.digests([build.stamp(step.name), build.names(step.name)])
    receipt = Receipt(stamps.new_id(), str(build.project.root), settings, own_stamps, outcome.unobserved)
    stamps.save(build.receipt(step.name), receipt)
    return receipt.run


def _check_paths(build: Build) -> None:
    for folder in (str(build.project.root), str(build.source)):
        for tool, characters in _UNFIT_CHARACTERS.items():
            unfit = [character for character in characters if character in folder]
            if unfit:
                problem = f"the path {folder!r} contains {unfit[0]!r}, which {tool} cannot take."
                raise Error(problem, "Move or rename the folder.")
    for folder_of_build in (build.folder, build.type_dir):
        if folder_of_build.is_symlink():
            problem = f"{build.project.shown(folder_of_build)} is a symbolic link."
            raise Error(problem, "Remove the link. To build on another disk, make .work itself a link.")
