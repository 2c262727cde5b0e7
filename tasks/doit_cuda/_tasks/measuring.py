"""The tasks that run a benchmark on this machine."""

from __future__ import annotations

import os
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from .. import _lazy
from .._core import cuda_driver
from .._core.errors import UNKNOWN, Error, UsageError, from_os_error
from .._devices import nvml
from .._project.benchmark import Benchmark
from .._run import local
from .._run.flow import Flow
from .._run.passes import HERE, Passes
from . import graph
from .role import Role
from .session import Session


def task(session: Session, name: str) -> graph.Spec:
    benchmark, plan = session.suite.all[name], session.plan
    role = Role(benchmark=name, writes=bool(benchmark.recipe))
    if benchmark.recipe and _is_download(session, benchmark):
        spec = graph.command(session, lambda session: measure(session, benchmark), role, gate="gpus")
    else:
        after = [plan.build(benchmark.recipe).stamp("build")] if benchmark.recipe else []
        spec = graph.command(session, lambda session: measure(session, benchmark), role, after=after)
    reason = "it measures each time" if benchmark.quick else "it measures unless a pass is fresh, and always judges"
    return spec | {"uptodate": [graph.Always(reason)]}


def _is_download(session: Session, benchmark: Benchmark) -> bool:
    """Whether it takes upstream's nvbandwidth, which is not worth fetching with no GPU. Any other gets its chance."""
    is_ours = benchmark.recipe == "nvbandwidth" and benchmark.recipe not in session.plan.own
    return is_ours and benchmark.needs_idle_gpus and not session.project.settings.source


def _no_gpu(problem: str) -> Error:
    return Error(
        f"no GPU can be measured: {problem}.",
        "Run this on a GPU machine. Without one, `doit probe device=cpu` measures host memory.",
    )


def has_lost_gpus() -> bool:
    """CUDA may see no GPU for that reason, which is a verdict and not a refusal."""
    return bool(nvml.inventory(os.environ).lost)


def gpus_gate(session: Session) -> list[Path]:
    session.suite.check_floors()
    if not (here := cuda_driver.remembered(session.project.cache, again_if_empty=True)).gpus and not has_lost_gpus():
        raise _no_gpu(here.problem)
    return [session.plan.build("nvbandwidth").stamp("build")]


def measure(session: Session, benchmark: Benchmark) -> int:
    project = session.project
    session.suite.check_floors()
    try:
        with nullcontext() if benchmark.only_asks else local.take_turn(project):
            transport = local.Local(session.plan, benchmark)
            flow = Flow(project, benchmark, transport)
            records = flow.run(force=session.always)
            first = next(records)  # before `publish` is imported, which happens while the program runs
            code = _lazy.publish.publish(session.suite, chain([first], records), store=flow.ledger.store)
    except UsageError:
        raise
    except (Error, OSError) as error:
        could_not_run(session, benchmark, (error if isinstance(error, Error) else from_os_error(error)).args[0])
        raise
    code = flow.ledger.store.close(code)
    needs_driver = benchmark.needs_idle_gpus and benchmark.recipe
    if code == UNKNOWN and needs_driver and not first.measurements and (problem := cuda_driver.ask().problem):
        raise _no_gpu(problem)
    return code


def could_not_run(session: Session, benchmark: Benchmark, reason: str) -> None:
    """What cannot be saved goes unsaid, as the error that led here matters more."""
    node, store = os.uname().nodename, _lazy.store.Store(session.project)
    Passes(session.project, benchmark, HERE, None).distrust(node)
    record = _lazy.ledger.could_not_run(store, benchmark, node, reason)
    with store.trying():
        _lazy.store.log(session.project, f"{benchmark.title} could not run: {reason}")
    _lazy.publish.publish(session.suite, [record], store=store, silent=True)
    store.index.close()


def never_started(session: Session, name: str) -> None:
    benchmark = session.suite.all[name]
    error = session.plan.errors.get(benchmark.recipe or "") or session.first_error
    reason = error.args[0] if error else "a task before it failed."
    session.attempt(lambda: could_not_run(session, benchmark, reason))


def require_benchmarks(session: Session) -> None:
    if not session.suite.chosen:
        raise UsageError(
            "this project has no benchmarks of its own.",
            "Declare one as [tool.doit-cuda.benchmarks.NAME]; `doit help bench` has an example.",
            "`doit run_bandwidth` and `doit probe` run ours.",
        )
