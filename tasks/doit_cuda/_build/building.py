"""The configure and build steps, for any builder: restore from the build cache, or else do the work and store it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from .._core import fs
from .._core.errors import Error, nearest
from .._core.log import Log
from .._store.keys import digest_of
from .._trace.inputs import LISTING_KINDS, Kind, Snapshot, States, paths_of, states_of
from . import cached_builds, header_links, inspection, python_setup, shared_source, stamps, strays
from .build_folder import remove_build
from .builders.system_choice import choose_system, load_builder, note_system_passed_over, take_states_of_choice
from .environment import find_foreign_headers
from .incremental import build_incrementally
from .plan import Build
from .sources.reset import reset_source
from .sources.users_files import UsersFiles
from .stamps import Configuration, Made, Outcome

_SOMETHING_MISSING = re.compile("No such file|cannot find|Could NOT find|/usr/(include|lib)")


def configure(build: Build, log: Log) -> Outcome:
    with shared_source.taking_turn(build):
        return _configure_and_save_users_files(build, log)


def _configure_and_save_users_files(build: Build, log: Log) -> Outcome:
    users_files = UsersFiles(build)
    users_files.save(log)
    is_folder_made_anew = True
    try:
        outcome = _configure(build, log)
        assert isinstance(outcome.result, Configuration)
        is_folder_made_anew = outcome.result.restored or outcome.result.system == "cmake"
        return outcome
    finally:
        users_files.note_end(lambda path: is_folder_made_anew)


def _configure(build: Build, log: Log) -> Outcome:
    reset_source(build, log)
    system = choose_system(build)
    note_system_passed_over(build, system, log)
    states = take_states_of_choice(build, system)
    if system in ("cmake", "python") and build.recipe.name in build.plan.own:
        states |= python_setup.prepare(build, system, log)
    else:
        fs.remove(build.python_dir)
    for name, folder in find_foreign_headers(build):
        log.say(f"note: {folder} is left out of {name}, as it holds the headers of another CUDA toolkit")
    builder = load_builder(build, system)
    restored = cached_builds.restore(builder, system, log)
    if restored:
        return Outcome(Configuration(stamps.new_id(), system, restored=True), _add_states(build, restored, states))
    before = stamps.load(build.stamp("configure"))
    if before and before["system"] != system:
        remove_build(build)
    with _advice_on_supplied_compiler(build):
        configured = builder.configure(log)
    result = Configuration(stamps.new_id(), system, complete=configured.complete and not configured.unobserved)
    return Outcome(result, _add_states(build, configured.states, states), unobserved=configured.unobserved)


def compile_and_install(build: Build, log: Log) -> Outcome:
    with shared_source.taking_turn(build):
        if _is_source_replaced(build, "configure"):
            _configure_and_save_users_files(build, log)
        outcome = _compile_and_install(build, log)
    if build.is_needed:
        header_links.link_need(build)
    return outcome


@contextmanager
def holding_source(build: Build) -> Iterator[None]:
    """Surrounds a use of a finished build. Meanwhile, the files that it generates in a shared source are its own."""
    with shared_source.taking_turn(build):
        steps = ("configure", "build") if shared_source.must_take_turns(build) else ()
        replaced = [step for step in steps if _is_source_replaced(build, step)]
        if replaced:
            log = Log(build.log("build"), f"build:{build.name}")
            if "configure" in replaced:
                _configure_and_save_users_files(build, log)
            _compile_and_install(build, log)
        yield


def _is_source_replaced(build: Build, step: str) -> bool:
    """Whether another build of the same source has overwritten a file that this one's step wrote there."""
    if not build.has_users_source:
        return False
    generated, states = strays.list_unchanged(build), build.load_states(step)
    kinds = (Kind.OUTPUT, Kind.CONTENT)  # CMake only reads a file that is already as it would write it
    written = {each: state for each, state in states.items() if each.kind in kinds and each.path in generated}
    return any(Snapshot(build.project).changed(written))


def _compile_and_install(build: Build, log: Log) -> Outcome:
    configuration = build.configuration
    if configuration.restored:
        states, installed = _check_results(build, {}, log)
        return Outcome(_digest_outputs(states | build.load_states("configure")), states, installed)
    builder = load_builder(build, configuration.system)
    with _advice_on_supplied_compiler(build):
        built = build_incrementally(builder, log)
    log.show_warnings()
    install_states = builder.install(log) if build.is_needed else {}
    states, installed = _check_results(build, built.states | install_states, log)
    if configuration.complete and not (built.unobserved or built.used_network):
        cached_builds.store(builder, build.load_states("configure") | states, log)
    return Outcome(_digest_outputs(states), states, installed, built.unobserved)


@contextmanager
def _advice_on_supplied_compiler(build: Build) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if build.compilers.supplied_folder and _SOMETHING_MISSING.search(str(error)):
            advice = "The supplied compiler sees no library in /usr: list it in packages, or set compiler=system."
            error.args += (advice,)
        raise


def _add_states(build: Build, observed: States, ours: States) -> States:
    """A listing leaves out a step's outputs, so that of a folder in which `ours` adds some is taken again."""
    states = observed | ours
    folders = set(map(os.path.dirname, paths_of(ours.keys() - observed.keys(), Kind.OUTPUT)))
    listings = [each for each in observed if each.kind in LISTING_KINDS and each.path in folders]
    return states | Snapshot(build.project, outputs=paths_of(states, Kind.OUTPUT)).states(listings)


def _digest_outputs(states: States) -> Made:
    return Made(digest_of(sorted((each.path, state) for each, state in states.items() if each.kind is Kind.OUTPUT)))


def _check_results(build: Build, states: States, log: Log) -> tuple[States, list[str]]:
    """Returns `states` with those of the outputs and the installed files, and the names of the installed files."""
    _find_outputs(build, paths_of(states, Kind.OUTPUT))
    inspection.warn_of_surprises(build, build.load_states("configure") if build.configuration.restored else states, log)
    installed = fs.walk(build.install_dir) if build.is_needed else []
    if build.is_needed and not installed and build.configuration.system == "cmake":
        log.say("warning: the project installs no files, so the recipes that need it will find nothing")
    results = [*build.outputs, *(build.install_dir / name for name in installed)]
    return _add_states(build, states, states_of(build.project, Kind.OUTPUT, results)), installed


def _find_outputs(build: Build, made: set[str]) -> None:
    """An output that the project wrote into its source gets a link, or a copy if another recipe may replace it."""
    for name, output in zip(build.recipe.outputs, build.outputs, strict=True):
        if output.exists():
            continue
        candidates = (os.path.normpath(folder / name) for folder in (build.source_subdir, build.source))
        in_source = [path for path in candidates if path in made]
        if not in_source:
            raise _missing_output(build, name, made)
        with UsersFiles(build).left_in_place():
            output.parent.mkdir(parents=True, exist_ok=True)
            output.unlink(missing_ok=True)
            if not shared_source.is_shared_with_other_recipe(build):
                output.symlink_to(in_source[0])
            elif os.path.isdir(in_source[0]):
                shutil.copytree(in_source[0], output, symlinks=True)
            else:
                shutil.copy2(in_source[0], output)


def _missing_output(build: Build, name: str, made: set[str]) -> Error:
    paths = sorted(path for path in made if "/CMakeFiles/" not in path)
    names = [path.removeprefix(f"{build.build_dir}/").removeprefix(f"{build.source}/") for path in paths]
    elsewhere = [other for other in names if os.path.basename(other) == os.path.basename(name)]
    return Error(
        f"{build.name} was built, but did not make {build.project.shown(build.build_dir / name)}.",
        f"Did you mean {elsewhere[0]}?" if elsewhere else nearest(name, names),
        "Correct outputs or targets in its recipe.",
    )
