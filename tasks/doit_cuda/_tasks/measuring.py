"""The tasks that run a benchmark on this machine."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .._core import cuda_driver
from .._core.errors import Error, UsageError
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


def nvml_finds_driver() -> bool:
    """Tells whether NVML has GPUs that no variable hides, or is in trouble, as it is on no machine without them."""
    from .._devices import nvml

    found = nvml.inventory(os.environ)
    return bool(found.devices or found.lost or found.hang or found.errors)


def gpus_gate(session: Session) -> list[Path]:
    """Asks for nvbandwidth's build, unless the machine has no GPU."""
    session.suite.check_floors()
    driver = cuda_driver.remembered(session.project.cache, again_if_empty=True)
    if not driver.gpus and not has_lost_gpus():
        from .._run import local

        raise local.no_gpu(driver.problem)
    return [session.plan.build("nvbandwidth").stamp("build")]


def measure(session: Session, benchmark: Benchmark) -> int:
    return measure_all(session, [benchmark], [benchmark])


def measure_all(
    session: Session, wanted: Sequence[Benchmark], ready: Sequence[Benchmark], left_out: Sequence[str] = ()
) -> int:
    """`ready` are those of `wanted` whose programs are built, and `left_out` says in sentences what is not checked."""
    from .._run import local

    session.suite.check_floors()
    if all(each.only_asks for each in ready) and (missing := [each for each in wanted if each not in ready]):
        error = Error(f"nothing can be measured, as {missing[0].title} could not be built.", "The cause is above.")
        return local.give_up(session.suite, missing, error)
    programs = {}
    for benchmark in ready:
        build = session.plan.build(benchmark.recipe) if benchmark.recipe else None
        digests = [each.made.digest for each in (build, *build.needs)] if build and not benchmark.quick else []
        programs[benchmark] = local.Built(build.build_dir, digests) if build else None
    return local.measure(session.suite, programs, left_out, force=session.always_execute)


def record_not_started(session: Session, role: Role) -> None:
    """Records the verdict for what a task was to measure, after a task that it needs has failed."""
    benchmark = session.suite.all.get(role.benchmark)
    recipe = benchmark.recipe if benchmark else None
    error = session.plan.errors.get(recipe or "") or session.first_error
    if isinstance(error, UsageError):  # a mistyped command must not replace the nodes' results
        return
    reason = error.args[0] if error else "a task before it failed."

    def record() -> None:
        from .._run import builtin_benchmarks, fleet, local

        suite = session.suite
        if benchmark:
            code = local.could_not_run(suite, [benchmark], reason)
        elif role.measures_network:
            code = fleet.could_not_run(suite, [builtin_benchmarks.network(suite.project.settings)], reason)
        else:
            code = fleet.could_not_run(suite, suite.for_fleet, reason)
        session.note_exit_code(code)

    if benchmark or role.measures_fleet or role.measures_network:
        session.attempt(record)


def require_benchmarks(session: Session) -> None:
    if not session.suite.chosen:
        raise UsageError(
            "this project has no benchmarks of its own.",
            "Declare one as [tool.doit-cuda.benchmarks.NAME]; `doit help bench` has an example.",
            "`doit run_bandwidth` and `doit probe` run the built-in benchmarks.",
        )
