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
    role = Role(benchmark=benchmark_name, needs_lock=bool(benchmark.recipe))
    reason = "it measures each time" if benchmark.quick else "it measures unless a pass is fresh, and always judges"
    if _takes_upstream_nvbandwidth(session, benchmark):  # which is not worth fetching with no GPU
        return graph.command(session, work, role, gate="gpus", reason=reason)
    stamps = [session.plan.build(benchmark.recipe).stamp("build")] if benchmark.recipe else []
    return graph.command(session, work, role, after=stamps, reason=reason)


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


def record_not_started(session: Session, benchmark_name: str) -> None:
    """Records the verdict `unknown` for a benchmark, after a task that the benchmark needs has failed."""
    from .._run import local

    benchmark = session.suite.all[benchmark_name]
    error = session.plan.errors.get(benchmark.recipe or "") or session.first_error
    reason = error.args[0] if error else "a task before it failed."
    session.attempt(lambda: local.could_not_run(session.suite, benchmark, reason))


def require_benchmarks(session: Session) -> None:
    if not session.suite.chosen:
        raise UsageError(
            "this project has no benchmarks of its own.",
            "Declare one as [tool.doit-cuda.benchmarks.NAME]; `doit help bench` has an example.",
            "`doit run_bandwidth` and `doit probe` run ours.",
        )
