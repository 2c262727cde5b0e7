"""The tasks that run a benchmark on this machine."""

import os
from functools import partial
from pathlib import Path

from .._core import cuda_driver
from .._core.errors import UsageError
from .._project.benchmark import Benchmark
from . import graph
from .role import Role
from .session import Session


def describe_task(session: Session, benchmark_name: str) -> graph.Spec:
    benchmark = session.suite.all[benchmark_name]
    work = partial(measure, benchmark=benchmark)
    reason = "it measures each time" if benchmark.quick else "it measures unless a pass is fresh, and always judges"
    role = Role(benchmark=benchmark_name, needs_lock=bool(benchmark.recipe), why_always_run=reason)
    if _takes_upstream_nvbandwidth(session, benchmark):  # which is not worth fetching with no GPU
        return graph.command(session, work, role, gate="gpus")
    stamps = [session.plan.build(benchmark.recipe).stamp("build")] if benchmark.recipe else []
    return graph.command(session, work, role, after=stamps)


def _takes_upstream_nvbandwidth(session: Session, benchmark: Benchmark) -> bool:
    is_ours = benchmark.recipe == "nvbandwidth" and benchmark.recipe not in session.plan.own
    return is_ours and benchmark.needs_idle_gpus and not session.project.settings.source


def has_lost_gpus() -> bool:
    """Tells whether NVML knows of a lost GPU. CUDA may then see no GPU at all, which calls for a verdict."""
    from .._devices import nvml

    return bool(nvml.inventory(os.environ).lost)


def gpus_gate(session: Session) -> list[Path]:
    """Asks for nvbandwidth's build, unless the machine has no GPU."""
    session.suite.check_floors()
    driver = cuda_driver.remembered(session.project.cache, again_if_empty=True)
    if not driver.gpus and not has_lost_gpus():
        from .._run import local

        raise local.no_gpu(driver.problem)
    return [session.plan.build("nvbandwidth").stamp("build")]


def measure(session: Session, benchmark: Benchmark) -> int:
    from .._run import local

    session.suite.check_floors()
    built = None
    if benchmark.recipe:
        build = session.plan.build(benchmark.recipe)
        digests = [] if benchmark.quick else [each.made.digest for each in (build, *build.needs)]
        built = local.Built(build.build_dir, digests)
    return local.measure(session.suite, benchmark, built, force=session.always_execute)


def record_not_started(session: Session, role: Role) -> None:
    """Records the verdict `unknown` for what a task was to measure, after a task that it needs has failed."""
    benchmark = session.suite.all.get(role.benchmark)
    recipe = benchmark.recipe if benchmark else None
    error = session.plan.errors.get(recipe or "") or session.first_error
    reason = error.args[0] if error else "a task before it failed."
    if benchmark:
        from .._run import local

        session.attempt(partial(local.could_not_run, session.suite, benchmark, reason))
    elif role.measures_fleet:
        from .._run import fleet

        fleet.could_not_run(session.suite, reason)


def require_benchmarks(session: Session) -> None:
    if not session.suite.chosen:
        raise UsageError(
            "this project has no benchmarks of its own.",
            "Declare one as [tool.doit-cuda.benchmarks.NAME]; `doit help bench` has an example.",
            "`doit run_bandwidth` and `doit probe` run ours.",
        )
