"""Incremental CUDA builds and GPU link health checks, as doit tasks.

The names in __all__, doit_cuda.dodo and doit_cuda.testing are public; all else is private.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._core.errors import Error, UsageError, nearest
from ._project.benchmark import Benchmark, Metric
from ._project.recipe import Recipe
from ._tasks import session as _session
from ._toolchain.toolkit import Toolkit

if TYPE_CHECKING:
    from ._model.finding import Finding
    from ._model.measurement import Measurement
    from ._model.record import Record

__all__ = [
    "Benchmark",
    "Error",
    "Finding",
    "Measurement",
    "Metric",
    "Recipe",
    "Record",
    "Toolkit",
    "add_benchmark",
    "add_recipe",
    "judge",
    "last_record",
    "output",
    "toolkit",
]


def add_recipe(recipe: Recipe) -> None:
    """Declares a recipe in code. Call this function at the top level of dodo.py."""
    _session.current().declare("recipe", recipe)


def add_benchmark(benchmark: Benchmark) -> None:
    """Declares a benchmark in code. Call this function at the top level of dodo.py."""
    _session.current().declare("benchmark", benchmark)


def output(recipe: str, name: str | None = None) -> Path:
    """Returns a file in a recipe's build folder, by default its first output. An output in file_dep is built first."""
    plan = _session.current().plan_so_far()
    if recipe not in plan.recipes:
        raise UsageError(f"there is no recipe {recipe!r}.", nearest(recipe, plan.recipes))
    build = plan.build(recipe)
    if name is None and not build.outputs:
        raise UsageError(f"recipe {recipe} lists no outputs.", "Add them to the recipe, or name the file.")
    return Path(build.build_dir / name if name else build.outputs[0])


def toolkit() -> Toolkit:
    """Returns the toolkit that recipes are built with. Call this function in an action, as it may download one."""
    plan = _session.current().plan_so_far()
    return plan.toolkit(plan.requested_cuda, download=True)


def judge(log: str | os.PathLike[str] | bytes) -> list[Record]:
    """Returns a record for each run in a file or folder, or in the bytes of a log. No project is needed."""
    from ._evidence import review, saved

    if isinstance(log, bytes):
        return saved.from_bytes(log, "the log")
    return list(review.Review([os.fspath(log)]))


def last_record() -> Record | None:
    """Returns this host's latest run in Outputs/runs/, or None if there is none."""
    from ._evidence.index import Index

    host = os.uname().nodename
    index = Index(_session.current().plan_so_far().project)
    index.update(host)
    runs = [each.newest for (node, _), each in index.latest().items() if node == host]
    return index.record(max(runs, key=lambda each: each.order)) if runs else None


def __getattr__(name: str) -> Any:
    # These classes bring msgspec with them, which a run with nothing to do should not wait for.
    if name in ("Finding", "Measurement", "Record"):
        from ._model import finding, measurement, record

        return {"Finding": finding.Finding, "Measurement": measurement.Measurement, "Record": record.Record}[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
