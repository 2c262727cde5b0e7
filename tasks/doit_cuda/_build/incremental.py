"""Builds from a fresh build folder each time, and has each job replayed whose inputs are as they were."""

import os
from typing import NamedTuple

from .._core.errors import Error
from .._core.log import Log
from .._core.text import list_briefly
from .._trace.inputs import Kind, States, is_litter, states_of
from .._trace.job_cache import JobCache
from . import compile_commands, large_files, strays
from .build_folder import SourceCopy
from .builders.builder import Builder
from .nvcc_launcher import launching_nvcc
from .observed_run import ObservedRun
from .sources.reset import reset_source
from .sources.users_files import UsersFiles

# Ninja writes the times of its commands into these, so they are never the same twice.
_NINJAS_OWN_FILES = (".ninja_log", ".ninja_deps")


class Built(NamedTuple):
    states: States
    #: Some program could not be observed, so the build never counts as up to date.
    unobserved: bool
    used_network: bool


def _run_one_round(builder: Builder, run: ObservedRun, log: Log) -> None:
    build = builder.build
    jobs = JobCache(build.project, build.jobs_dir)
    users_files = UsersFiles(build)
    users_files.save(log)
    if not builder.unpacks_into_source:
        reset_source(build, log, only=strays.list_written(build, "build"))
    versions = builder.folder.reset()
    users_files.note_start()
    is_whole_build = False
    try:
        with strays.made_anew(build, "build", run.list_changes_outside), run.observing(versions, jobs):
            builder.compile(run, log)
        is_whole_build = True
    except Error as error:
        error.args += _name_what_the_copy_lacks(builder, run)
        raise
    finally:  # the jobs that finished before an error or a Ctrl-C are kept
        # The ordinary build follows one for a prefix of the user's, and needs its own jobs again.
        jobs.save(run.files.list_edited(), is_whole_build=is_whole_build and not builder.destdir)
        run.remove_events()
        root = run.trace.root
        compile_commands.write(build, root.compiles, run.env, is_whole_build=is_whole_build)
        builder.folder.lead_stand_ins_to_originals(build.build_dir)
        ours = root.changed.keys() | builder.folder.stand_ins
        users_files.note_end(lambda path: path in ours or bool(root.unobserved))


def _name_what_the_copy_lacks(builder: Builder, run: ObservedRun) -> tuple[str, ...]:
    build, missed = builder.build, run.trace.paths_looked_up(found=False)
    for original in builder.folder.left_out:
        name = os.path.relpath(original, build.source)
        copy = f"{build.build_dir}/{name}"
        if not (is_litter(name) or os.path.exists(copy)) and any(path.startswith(f"{copy}/") for path in missed):
            fact = f"The build looked in {name}, which holds built files and so is not in the copy of the source."
            return (f"{fact} To use it, hand {{source}}/{name} to the build in defines or env.",)
    return ()


def _ask_for_large_files(builder: Builder, run: ObservedRun, log: Log) -> bool:
    """Returns whether the last round lacked some large files, which the next round will have."""
    folder = builder.folder
    needed = large_files.find_needed(folder.stand_ins, run.trace) if folder.stand_ins else set()
    if needed:
        folder.needed_large_files |= needed
        names = sorted(os.path.relpath(path, builder.build.build_dir) for path in needed)
        log.say(f"the build may read {list_briefly(names)}, so it starts again with a copy of those large files")
    return bool(needed)


def build_incrementally(builder: Builder, log: Log) -> Built:
    build, folder = builder.build, builder.folder
    run = ObservedRun(build, build.configuration.system, "build", log)
    run.note_files_of_killed_run()
    while True:
        try:
            with launching_nvcc(build, run.env, log):
                _run_one_round(builder, run, log)
        except Error:
            if not _ask_for_large_files(builder, run, log):
                raise
            continue
        if _ask_for_large_files(builder, run, log):
            continue
        states = run.take_states(run.inputs)
        if edited := folder.find_edit(run.trace.root.inputs, run.outputs):
            run.note_edit(edited)
        elif not run.was_edited(states):
            break
    if build.recipe.path and isinstance(folder, SourceCopy):
        for path in sorted(filter(run.is_in_source, run.outputs))[:1]:
            fact = f"the build wrote {build.project.shown(path)} in your source folder"
            log.say(f"warning: {fact}, as a file of the project names that folder's path")
    states |= run.take_output_states() | states_of(build.project, Kind.OUTPUT, [compile_commands.file_of(build)])
    states = {
        each: state
        for each, state in states.items()
        if not (each.kind is Kind.OUTPUT and os.path.basename(each.path) in _NINJAS_OWN_FILES)
    }
    return Built(folder.add_original_states(states), bool(run.trace.root.unobserved), run.trace.root.used_network)
