"""Runs make and Ninja within the budget, for any builder."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._core.errors import Error
from ..._core.log import Log
from ..._store import programs
from .. import placeholders
from ..observed_run import ObservedRun
from ..plan import Build


def run_make(build: Build, run: ObservedRun, log: Log, folder: Path, arguments: Sequence[str]) -> None:
    if not shutil.which("make", path=run.env["PATH"]):
        raise Error("make was not found.", 'Add packages = ["conda:make"] to the recipe, or check PATH.')
    command = ["make", *arguments]
    with build.plan.budget.claim(most=placeholders.count_jobs(build)) as jobs:
        result = run.attempt(command, folder, {"MAKEFLAGS": run.env.get("MAKEFLAGS", f"-j{jobs}")})
    if result.code:
        advice = 'If its Makefile cannot run in parallel, set env = { MAKEFLAGS = "-j1" }.'
        may_be_a_race = jobs > 1 and re.search("No such file|needed by|cannot find", result.text)
        raise log.make_error(command, result, f"cannot build {build.name}", advice if may_be_a_race else "")


def run_ninja(build: Build, run: ObservedRun, env: Mapping[str, str]) -> None:
    budget, most = build.plan.budget, placeholders.count_jobs(build)
    ninja, targets = programs.find("ninja"), ["--", *build.recipe.targets]
    if most < budget.jobs:  # with a jobserver, Ninja has no limit of its own
        with budget.claim(most=most) as jobs:
            run.run([ninja, f"-j{jobs}", *targets], build.build_dir, env, known_as=[ninja, *targets])
        return
    # observer.c shows this to Ninja alone, as its MAKEFLAGS.
    jobserver = {"_DOIT_CUDA_JOBSERVER": f"-j{budget.jobs} --jobserver-auth=fifo:{budget.fifo}"}
    with budget.claim():
        run.run([ninja, *targets], build.build_dir, {**env, **jobserver})
