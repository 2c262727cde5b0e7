"""Builds from a fresh build folder each time, and has each job replayed whose inputs are as they were."""

import os
from typing import NamedTuple

from .._core.log import Log
from .._trace.inputs import Kind, States
from .._trace.job_cache import JobCache
from .builders.builder import Builder
from .observed_run import ObservedRun

# Ninja writes the times of its commands into these, so they are never the same twice.
_NINJAS_OWN_FILES = (".ninja_log", ".ninja_deps")


class Built(NamedTuple):
    states: States
    #: Some program could not be observed, so the build never counts as up to date.
    unobserved: bool
    used_network: bool


def build_incrementally(builder: Builder, log: Log) -> Built:
    build, folder = builder.build, builder.folder
    run = ObservedRun(build, build.configuration.system, "build", log)
    while True:
        jobs = JobCache(build.project, build.jobs_dir)
        versions = folder.reset()
        is_whole_build = False
        try:
            with run.observing(versions, jobs):
                builder.compile(run, log)
            is_whole_build = True
        finally:  # the jobs that finished before an error or a Ctrl-C are kept
            jobs.save(is_whole_build=is_whole_build)
            run.remove_events()
        states = run.take_states(run.inputs)
        if not run.was_edited(states):
            break
    states |= run.take_output_states()
    states = {
        each: state
        for each, state in states.items()
        if not (each.kind is Kind.OUTPUT and os.path.basename(each.path) in _NINJAS_OWN_FILES)
    }
    return Built(folder.add_original_states(states), bool(run.trace.root.unobserved), run.trace.root.used_network)
