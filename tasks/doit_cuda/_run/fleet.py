"""Runs benchmarks on many nodes, and then reports on every node that has a stored run."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain

from .._core import console, node_sets
from .._core.errors import UNHEALTHY, UNKNOWN, Error, UsageError
from .._evidence.fleet_status import FleetStatus, JustMeasured
from .._evidence.runs import Runs
from .._model.machine import Machine
from .._model.record import Key, Record
from .._project.benchmark import Benchmark
from .._project.settings import Settings
from .._report import html, publish
from .._report.exporter import Exporter
from .._report.terminal import Summary
from . import bundle, launchers, recorder
from .flow import MOST_STARTS, Flow, remark_on_left_out, run_all
from .launcher import Launcher
from .passes import Passes, Where
from .remote import Remote
from .suite import Suite

_MOST_REPORTS = 3


def choose(settings: Settings) -> Launcher:
    launcher = launchers.choose(settings)
    if not shutil.which(launcher.program):
        raise Error(
            f"via={launcher.name} needs {launcher.program}, which was not found.",
            "Run this on a machine that has that program, or change via=.",
        )
    return launcher


def check(settings: Settings, task: str) -> Launcher:
    """Refuses a run that could reach no node."""
    launcher = choose(settings)
    launcher.check()
    if not launcher.nodes:
        example = f"Run `doit {task} nodes='gpu[001-500]'`, run it in a Slurm allocation, or add via=kubernetes."
        raise UsageError(f"doit {task} needs nodes.", example)
    return launcher


def measure(suite: Suite, *, force: bool) -> int:
    """Returns the exit code."""
    project, settings = suite.project, suite.project.settings
    launcher = choose(settings)
    content, manifest = bundle.read(project, project.root / (settings.bundle or project.bundle), suite.for_fleet)
    lacking = [each for each in suite.for_fleet if not (each.only_asks or each.program in manifest.programs)]
    benchmarks = [each for each in suite.for_fleet if suite.chosen or each not in lacking] or suite.for_fleet
    left_out = [f"Left out {each.name}, which the bundle lacks." for each in suite.for_fleet if each not in benchmarks]
    for sentence in left_out:
        console.say(sentence)
    runs, remarks = Runs(project), remark_on_left_out(left_out, is_strict=settings.strict)
    remotes = {each: Remote(settings, launcher, content, each) for each in benchmarks}
    flows = [Flow(runs, each, remote, remarks if each is benchmarks[0] else ()) for each, remote in remotes.items()]
    needs = max(remote.needs for remote in remotes.values())
    seconds = sum(MOST_STARTS * remote.longest_round + settings.interval for remote in remotes.values())
    exporter = Exporter(runs, suite.own_names)
    with launcher.holding_nodes(needs, seconds * settings.num_runs), exporter.writing_faults_if_interrupted():
        shown = show(runs, launcher, run_all(flows, force=force))
    just_measured = {key: each for flow in flows for key, each in flow.recorder.just_measured().items()}
    report(suite, runs, just_measured, shown)
    return runs.close(publish.exit_code(shown.verdict))


def could_not_run(suite: Suite, benchmarks: Sequence[Benchmark], reason: str) -> int:
    """Tells the site's monitor, which would go on showing the last pass. Returns the exit code."""
    runs = Runs(suite.project)
    records: dict[Key, Record] = {}
    with suppress(Error, OSError):  # the error that led here matters more
        nodes = choose(suite.project.settings).nodes
        for benchmark in benchmarks:
            passes = Passes(suite.project, benchmark, Where.FLEET)
            for node in nodes:
                passes.forget(node)
                record = recorder.could_not_run(runs, benchmark, node, f"The run did not start: {reason}", Machine())
                records[record.key] = record
        report(suite, runs, {key: [record].copy for key, record in records.items()})
        runs.index.close()
    if faulty := {record.node for record in records.values() if record.verdict == "fail"}:
        console.say(f"Faults are open on {node_sets.fold(faulty)}; `doit faults` lists them.")
    return UNHEALTHY if faulty else UNKNOWN


def show(runs: Runs, launcher: Launcher, records: Iterable[Record]) -> Summary:
    return publish.show(runs, records, brief=True, is_one_check=True, join_names=launcher.join_names)


def report(suite: Suite, runs: Runs, just_measured: JustMeasured, shown: Summary | None = None) -> None:
    """Another command that shares the output folder may store runs meanwhile, and its files must not be undone."""
    summary = None
    for _ in range(_MOST_REPORTS):
        before = runs.read_times_of_change()
        status = FleetStatus(runs, just_measured)
        with runs.tolerating_errors():
            Exporter(runs, suite.own_names).write_fleet(chain(status.records(revising=True), status.unreadable()))
        with runs.tolerating_errors():
            summary = html.write_fleet_report(status)
        if runs.read_times_of_change() == before:
            break
    if summary:
        html.announce(suite.project, summary, shown)
