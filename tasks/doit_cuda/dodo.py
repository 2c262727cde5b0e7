"""Every task, and what each waits for. A project's dodo.py needs one line: from doit_cuda.dodo import *

    clone ─ patch ─┬─ configure ─ build ─┬─ run_bandwidth, probe, bench, checkup
             deps ─┘                     ├─ ctest, install
                                         ├─ develop, wheel
                                         ├─ network
                                         └─ bundle ─ fleet

A task waits for the files that it names. A task with a `gate` learns those names late, from the hidden task of that
name in `task__cuda`.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from doit.task import Task

from ._tasks import adapter as _adapter
from ._tasks import build_commands as _building
from ._tasks import checkup as _checkup
from ._tasks import fault_commands as _faults
from ._tasks import fleet_commands as _fleet
from ._tasks import graph as _graph
from ._tasks import measuring as _measuring
from ._tasks import python_packages as _packages
from ._tasks import saved_runs as _saved_runs
from ._tasks import step_tasks as _step_tasks
from ._tasks.graph import Spec as _Spec
from ._tasks.role import Role as _Role

DOIT_CONFIG = _adapter.DOIT_CONFIG
_READS_FILES = _Role(needs_lock=False, takes_files=True)


def task_clone() -> Iterator[Task]:
    return _step_tasks.steps(_adapter.attach(), "clone")


def task_patch() -> Iterator[Task]:
    return _step_tasks.steps(_adapter.attach(), "patch")


def task_diff() -> Iterator[Task]:
    session = _adapter.attach()

    def describe(recipes: list[str]) -> _Spec:
        return _graph.command(session, partial(_building.diff, recipes=recipes), _Role(owns_stdout=True))

    doc = "Print the edits in .work/{}/src as the recipe's next patch."
    return _graph.for_each_recipe(session, "diff", describe, doc.format("NAME"), doc)


def task_deps() -> Iterator[Task]:
    return _step_tasks.steps(_adapter.attach(), "deps")


def task_configure() -> Iterator[Task]:
    return _step_tasks.steps(_adapter.attach(), "configure")


def task_build() -> Iterator[Task]:
    return _step_tasks.steps(_adapter.attach(), "build")


def task_ctest() -> Iterator[Task]:
    session = _adapter.attach()

    def describe(recipes: list[str]) -> _Spec:
        stamps = [session.plan.build(name).stamp("build") for name in recipes]
        return _graph.command(session, partial(_building.ctest, recipes=recipes), after=stamps)

    doc = "Build, and run each recipe's tests."
    return _graph.for_each_recipe(session, "ctest", describe, doc, "Build {}, and run its tests.")


def task_install() -> Iterator[Task]:
    session = _adapter.attach()

    def describe(recipes: list[str]) -> _Spec:
        stamps = _building.install_stamps(session, recipes)
        return _graph.command(session, partial(_building.install, recipes=recipes), after=stamps)

    doc = "Build each recipe, and install it in prefix=FOLDER."
    return _graph.for_each_recipe(session, "install", describe, doc, "Build {}, and install it in prefix=FOLDER.")


def task_checkup() -> _Spec:
    """Build, and run every check that this machine allows, with one verdict (the default)."""
    session = _adapter.attach()
    own = [session.plan.build(name).stamp("build") for name in session.plan.own]
    return _graph.command(session, _checkup.run, _checkup.ROLE, after=own, gate="choose")


def task_run_bandwidth() -> _Spec:
    """Measure GPU bandwidth with nvbandwidth, and save and judge the results."""
    return _measuring.describe_task(_adapter.attach(), "nvbandwidth")


def task_probe() -> _Spec:
    """Check links, memory and SMs quickly with doit-cuda's probe; device=cpu measures host memory."""
    return _measuring.describe_task(_adapter.attach(), "probe")


def task_health() -> _Spec:
    """Check the driver's ECC errors, Xids and link states; safe while a job runs."""
    session = _adapter.attach()
    return _measuring.describe_task(session, session.suite.health.name)


def task_bench() -> Iterator[Task]:
    session = _adapter.attach()
    group = _graph.command(session, _measuring.require_benchmarks, _Role(needs_lock=False, keeps_going=True))
    group["task_dep"] = [f"bench:{benchmark.name}" for benchmark in session.suite.chosen]
    doc = "Build, run and judge the project's own benchmarks."
    yield Task("bench", **group, has_subtask=True, doc=doc)
    for name in session.suite.all:
        doc = f"Build, run and judge {name}."
        yield Task(f"bench:{name}", **_measuring.describe_task(session, name), subtask_of="bench", doc=doc)


def task_judge() -> _Spec:
    """Judge saved logs, nvidia-smi's output or kernel logs: doit judge FILE_OR_FOLDER..."""
    return _graph.command(_adapter.attach(), _saved_runs.judge, _READS_FILES)


def task_compare() -> _Spec:
    """Show what changed between two runs or folders: doit compare OLD NEW"""
    return _graph.command(_adapter.attach(), _saved_runs.compare, _READS_FILES)


def task_report() -> _Spec:
    """Write Outputs/report.html: doit report [FILE_OR_FOLDER...]"""
    return _graph.command(_adapter.attach(), _saved_runs.report, _READS_FILES)


def task_evidence() -> _Spec:
    """Write dist/evidence-NODE.tar.gz for each node: what a vendor needs for a return (RMA)."""
    return _graph.command(_adapter.attach(), _saved_runs.evidence, _Role(needs_lock=False))


def task_faults() -> _Spec:
    """List the open faults; exits 1 while there is one."""
    return _graph.command(_adapter.attach(), _faults.faults, _Role(needs_lock=False))


def task_resolve() -> _Spec:
    """Close faults: doit resolve nodes=SET reason=TEXT"""
    return _graph.command(_adapter.attach(), _faults.resolve, _Role(needs_lock=False))


def task_doctor() -> _Spec:
    """Show the toolkits, compiler, driver, GPUs and settings, and what to fix."""
    return _graph.command(_adapter.attach(), _building.doctor, _Role(needs_lock=False))


def task_lock() -> _Spec:
    """Write doit-cuda.lock, which pins the commits, toolkit, compiler, packages and downloads."""
    return _graph.command(_adapter.attach(), _building.lock, _Role(writes_lockfile=True), gate="lock")


def task_env() -> _Spec:
    """Print the build's tools as export lines, for a shell or an IDE."""
    session = _adapter.attach()
    return _graph.command(session, _building.env, _Role(owns_stdout=True), after=_building.env_stamps(session))


def task_download() -> _Spec:
    """Fill package_dir=FOLDER for a machine with no network."""
    return _graph.command(_adapter.attach(), _building.download, _Role(fills_package_dir=True), gate="download")


def task_develop() -> _Spec:
    """Install the project's Python packages, editable, in this environment."""
    return _graph.command(_adapter.attach(), _packages.develop, gate="develop")


def task_wheel() -> Iterator[Task]:
    session = _adapter.attach()
    doc = "Build each Python package's wheel; cuda=12,13 gives one wheel for both."
    last_gate = _packages.name_wheel_gates(session)[-1]
    yield Task("wheel", **_graph.command(session, _packages.wheel, gate=last_gate), has_subtask=True, doc=doc)
    yield from _step_tasks.wheel_steps(session)


def task_merge_wheels() -> _Spec:
    """Merge wheels for different CUDA versions: doit merge_wheels WHEEL... -o DIR"""
    return _graph.command(_adapter.attach(), _building.merge_wheels, _Role(takes_files=True))


def task_bundle() -> _Spec:
    """Pack the benchmarks into one archive, for nodes that have only a driver."""
    session = _adapter.attach()
    return _graph.command(session, _fleet.bundle, gate="bundle", makes=[session.project.bundle])


def task_fleet() -> _Spec:
    """Measure and judge many nodes: doit fleet nodes=gpu[001-500] via=slurm"""
    return _graph.command(_adapter.attach(), _fleet.fleet, _Role(measures_fleet=True), gate="fleet")


def task_network() -> _Spec:
    """Measure the network between nodes, and name the faulty nodes: doit network nodes=gpu[001-500]"""
    return _graph.command(_adapter.attach(), _fleet.network, _Role(measures_network=True), gate="network")


def task__cuda() -> Iterator[Task]:
    """The tasks behind the others, which `doit list --all --private` shows."""
    session = _adapter.attach()
    gate = partial(_graph.create_gate, session)
    yield _graph.group(_graph.HIDDEN, [], "The tasks behind doit-cuda's own.")
    yield gate("gpus", "Build nvbandwidth only if there is a GPU.", _measuring.gpus_gate)
    yield gate("sources", "Fetch the sources of recipes whose builds may download.", _building.sources_gate)
    yield gate("configured", "Configure the recipes that download.", _building.configured_gate, after="sources")
    yield gate("download", "Build recipes that download as they build.", _building.download_gate, after="configured")
    yield gate("lock", "Resolve each branch to a commit.", _building.lock_gate, after="download")
    yield gate("packages", "Fetch the sources that may be Python packages.", _packages.develop_sources_gate)
    yield gate("develop", "Name the builds that are Python packages.", _packages.develop_gate, after="packages")
    yield gate("variants", "Fetch the sources that may give a wheel.", _packages.wheel_sources_gate)
    yield gate("wheel", "Check the toolkits and torch, and name the variants.", _packages.wheel_gate, after="variants")
    for turn, (earlier, name) in enumerate(pairwise(_packages.name_wheel_gates(session)), start=2):
        doc = "Name the next Python's variants, unless an earlier wheel serves it."
        yield gate(name, doc, partial(_packages.python_gate, turn), after=earlier)
    yield gate("bundle", "Name the builds that the bundle holds.", _fleet.bundle_gate)
    yield gate("fleet", "Check the nodes, and ask for the bundle.", _fleet.fleet_gate)
    yield gate("network", "Check the nodes, and ask for the network's program.", _fleet.network_gate)
    yield from _checkup.create_hidden_tasks(session)


_CREATORS = {name.removeprefix("task_"): creator for name, creator in globals().items() if name.startswith("task_")}
_adapter.install(_CREATORS)
__all__ = ["DOIT_CONFIG"]
__all__ += [name for name in dir() if name.startswith("task_")]
