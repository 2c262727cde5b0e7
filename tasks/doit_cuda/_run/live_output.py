"""From an attempt to an observation, through the same readers as a saved log."""

from collections.abc import Mapping
from typing import Any

from .._core.credentials import redact
from .._core.errors import USAGE, UsageError
from .._core.process import Cut, shown
from .._core.text import valid_utf8
from .._judge import floors
from .._model import kinds
from .._model.catalogue import PROBE
from .._model.finding import Finding
from .._model.observation import Metrics, NoResults, Observation, Paths
from .._model.output import Output
from .._model.record import timestamp
from .._project.benchmark import Benchmark
from .._project.settings import OF_THE_LAUNCHER, Settings
from .._readers import all_formats, patterns
from .._readers.formats.nvbandwidth_text import errors_in
from .attempt import Attempt

_EXCERPT = 64 << 10


def observe(settings: Settings, benchmark: Benchmark, node: str, attempt: Attempt) -> Observation:
    remarks = list(attempt.remarks)
    recorded = _recorded_settings(settings, benchmark)
    if recorded.get("build_type") == "Debug":
        remarks.append(
            Finding(
                "note", [], "The benchmark was built as Debug, so it may be slow on healthy hardware.", "debug build"
            )
        )
    if not attempt.machine.cpu_affinity:
        text = "CPU affinity could not be set, so host buffers may be on a far NUMA node."
        remarks.append(Finding("note", [], text, kinds.NO_AFFINITY))
    return Observation(
        _results(benchmark, attempt, settings.floors or {}),
        attempt.machine,
        remarks,
        is_live=True,
        host=valid_utf8(node),
        time=timestamp(attempt.started),
        settings=recorded,
        hidden_gpus=attempt.hidden_gpus,
    )


def _results(
    benchmark: Benchmark, attempt: Attempt, site_floors: Mapping[str, float]
) -> Output | Metrics | Paths | NoResults | None:
    if attempt.paths:
        return attempt.paths
    if attempt.obstacles:
        return NoResults(attempt.obstacles, benchmark.title)
    if benchmark.only_asks:
        return None
    return _metrics(benchmark, attempt, site_floors) if benchmark.metrics else _matrices(benchmark, attempt)


def _metrics(benchmark: Benchmark, attempt: Attempt, site_floors: Mapping[str, float]) -> Metrics:
    result, gpus = attempt.result, attempt.machine.gpus
    streams = [stream.decode(errors="replace") for stream in (result.stdout, result.stderr)]
    if result.cut or result.code < 0:  # the last line may end in half a number
        streams = [stream[: max(stream.rfind("\n"), stream.rfind("\r")) + 1] for stream in streams]
    metrics = patterns.read(benchmark, "\n".join(streams), floors.for_model(site_floors, gpus[0].name if gpus else ""))
    metrics.mishap = attempt.mishap
    return metrics


def _matrices(benchmark: Benchmark, attempt: Attempt) -> Output:
    result, mishap = attempt.result, attempt.mishap
    if benchmark.program == PROBE and result.code == USAGE:
        raise UsageError(f"tests=: {result.complaint.removeprefix('ERROR: ')}.")
    text = (result.stdout[:_EXCERPT] if result.cut is Cut.FLOOD else result.stdout).decode(errors="replace")
    outputs = [run for run in all_formats.read(text).runs if isinstance(run, Output)]
    output = outputs[-1] if outputs else Output(benchmark.title)
    output.errors += errors_in(result.stderr[-_EXCERPT:].decode(errors="replace"))
    output.unfinished = False  # how the process ended says more
    if not mishap:
        output.requested = benchmark.tests
    elif result.cut or result.code < 0 or not output.errors:
        output.errors.append(mishap)
    if not (outputs or output.errors):
        output.errors.append("nothing that looks like its output")
    if "\N{REPLACEMENT CHARACTER}" in text:
        output.note_damage("The output holds bytes that are not UTF-8.")
    return output


def _recorded_settings(settings: Settings, benchmark: Benchmark) -> dict[str, Any]:
    values = {name: getattr(settings, name) for name in benchmark.settings}
    values |= benchmark.own_settings or {}
    values |= {"gpus": settings.gpus, "strict": settings.strict or None}
    values |= {
        name: getattr(settings, name) for name in OF_THE_LAUNCHER if getattr(settings, name) != getattr(Settings, name)
    }
    if benchmark.recipe and settings.build_type != "Release":
        values["build_type"] = settings.build_type
    if benchmark.metrics:  # for our own benchmarks, the settings say it all
        values["command"] = shown(benchmark.command)
    return {
        name: valid_utf8(redact(value)) if isinstance(value, str) else value
        for name, value in values.items()
        if value not in (None, ())
    }
