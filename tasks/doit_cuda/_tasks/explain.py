"""`doit help TASK` and `doit info TASK`, for our tasks."""

import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

from doit.task import Task

from .._project import settings
from .role import needed_by, role_of


class _Topic(NamedTuple):
    text: str
    #: unused_settings.py names any other setting on the task's command line, but for a few that every task takes.
    settings: str
    example: str


_SOURCE = "source rev update offline"
_TOOLKIT = "cuda compiler offline package_dir cache_dir"
_BUILD = f"arch jobs build_type build_cache build_cache_size nvcc_phases torch cxx11_abi {_SOURCE} {_TOOLKIT}"
_NODES = f"nodes via selector {' '.join(settings.OF_THE_POD)} fanout"
_RUN = "num_runs interval timeout floors gpus strict waivers format prometheus output_dir keep_days lock_file"
TOPICS = {
    "clone": _Topic(
        "Fetches a recipe's git revision or archive into .work/NAME/src, and keeps your edits there. "
        "A branch stays at the commit that was first fetched, until update=true.",
        _SOURCE,
        "doit clone:nvbandwidth rev=v0.7",
    ),
    "patch": _Topic(
        "Applies a recipe's patches, in order, to fresh copies of the files, so that no patch is applied twice. "
        "If the source has changed around a patch, the patch is merged, or left in .work/NAME/src for you to finish.",
        _SOURCE,
        "doit patch:nvbandwidth",
    ),
    "diff": _Topic(
        "Prints your edits in .work/NAME/src as a patch on top of the recipe's patches, and builds nothing. "
        "With amend=true, the edits are written into the recipe's last patch, or into the patch that conflicts.",
        "amend",
        "doit diff:solver > patches/02-faster.patch",
    ),
    "deps": _Topic(
        "Finds or downloads a CUDA toolkit and a compiler that works with it, "
        "and unpacks the packages that a recipe needs and the machine lacks.",
        f"arch update {_TOOLKIT}",
        "doit deps:nvbandwidth cuda=12",
    ),
    "configure": _Topic(
        "Restores the whole build from the build cache if it is there. Otherwise runs CMake from an empty cache, "
        "with the chosen toolkit and architectures; make and plain commands need no configuring.",
        _BUILD,
        "doit configure:extension arch=80,90",
    ),
    "build": _Topic(
        "Runs each step whose inputs have changed: clone, patch, deps, configure and build. "
        "`doit build` takes the project's own recipes or, if it has none, nvbandwidth and the probe.",
        _BUILD,
        "doit build:nvbandwidth arch=90 jobs=8",
    ),
    "ctest": _Topic(
        "Builds each recipe, or the one named, and runs its tests with ctest, `meson test` or automake's "
        "`make check`. Exits 2 if a test fails, or if there is no test.",
        f"tests {_BUILD}",
        "doit ctest:saxpy tests='host_*' build_type=Debug",
    ),
    "install": _Topic(
        "Builds each recipe, or the one named, and installs it with the recipes that it needs. The programs find "
        "their libraries without .work/. Nothing in the folder is removed, by this task or by `doit clean`.",
        f"prefix {_BUILD}",
        "doit install prefix=~/.local",
    ),
    "checkup": _Topic(
        "Builds the recipes, runs the three checks (health, the probe and nvbandwidth), and gives one verdict. "
        "With no GPU, the probe measures host memory. A check that cannot be built is named and left out; "
        "with strict=true the verdict is then at best unknown.",
        f"benchmark device binary probe_binary tests burn max_age machine {_RUN} {_BUILD}",
        "doit",
    ),
    "run_bandwidth": _Topic(
        "Builds and runs nvbandwidth on idle GPUs, keeps the evidence in Outputs/, and judges the links. "
        "Exits 1 for fail and 2 for unknown.",
        f"tests binary max_age machine {_RUN} {_BUILD}",
        "doit run_bandwidth tests=all num_runs=3",
    ),
    "probe": _Topic(
        "Builds and runs the probe, which checks the links, memory and SMs of idle GPUs in about a second, "
        "and judges them together with the driver's counters.",
        f"tests burn device probe_binary max_age {_RUN} {_BUILD}",
        "doit probe burn=60",
    ),
    "health": _Topic(
        "Judges the driver's counters and states, the Xids in the kernel log, and the InfiniBand and RoCE ports. "
        "Builds nothing and starts no GPU work, so jobs can keep running. Exits 1 for fail and 2 for unknown.",
        "timeout max_age floors gpus strict waivers format prometheus output_dir keep_days lock_file",
        "doit health format=json",
    ),
    "bench": _Topic(
        "Builds and runs each benchmark that the project declares, keeps the evidence in Outputs/, "
        "and compares each figure with its limits.",
        f"benchmark tests device binary probe_binary burn max_age machine {_RUN} {_BUILD}",
        """\
[tool.doit-cuda.benchmarks.stream]    # in pyproject.toml
recipe = "stream"
command = ["stream", "-n", "20"]
metrics.triad = { pattern = 'Triad\\s+([\\d.]+)', unit = "GB/s", least = 1500 }

doit bench:stream""",
    ),
    "judge": _Topic(
        "Judges saved output of nvbandwidth, the probe, nvidia-smi, nccl-tests and ibstat, kernel logs, NVIDIA's bug "
        "reports, and stored records. The file name - is standard input. The output of `nvidia-smi -q -x` in "
        "NAME.xml is judged together with the log NAME.txt. The nodes in a folder are also compared with each other.",
        "benchmark model floors gpus strict waivers format prometheus",
        "doit judge logs/ format=json",
    ),
    "compare": _Topic(
        "Names each figure that differs between two runs, or two folders of runs, by more than noise. "
        "For fleets, it gives a line for each test, and names the nodes that differ from the rest.",
        "benchmark model floors gpus strict waivers format",
        "doit compare before/ after/",
    ),
    "report": _Topic(
        "Writes one HTML page for the logs that you name, or for each node's latest run in Outputs/runs/. "
        "With format=json or format=csv, those runs are printed too.",
        "benchmark model floors gpus strict waivers format output_dir",
        "doit report",
    ),
    "evidence": _Topic(
        "Writes dist/evidence-NODE.tar.gz for a vendor: the node's faults, serials and stored runs, a report and a "
        "CSV file. Without nodes=, the node is this machine.",
        "nodes floors gpus strict waivers output_dir",
        "doit evidence nodes='gpu[017,042]'",
    ),
    "faults": _Topic(
        "Lists the open faults of all nodes, or of nodes=, with when each was found and what will close it. "
        "Exits 1 while a fault is open that no waiver covers. `doit report` also shows the closed faults.",
        "nodes waivers format output_dir",
        "doit faults format=json",
    ),
    "resolve": _Topic(
        "Closes the open faults of some nodes, or only those of one GPU or one kind. Name the nodes on the "
        "command line, and not in pyproject.toml or a variable. With no nodes set, the node is this machine. "
        "The faults stay in the node's history, with the reason and your name.",
        "nodes gpu kind reason floors gpus strict waivers prometheus output_dir keep_days",
        "doit resolve nodes=gpu017 gpu=3 reason='reseated the card'",
    ),
    "doctor": _Topic(
        "Lists the CUDA toolkits and compilers that were found, why each was chosen or passed over, and where each "
        "setting came from. Changes nothing.",
        "cuda compiler arch torch format",
        "doit doctor cuda=12",
    ),
    "lock": _Topic(
        "Writes doit-cuda.lock, or adds what it lacks. While that file exists, builds take exactly the commits, "
        "toolkit, compiler, packages and downloads that it names. update=true moves the lock to the newest.",
        f"python {_BUILD}",
        "doit lock update=true",
    ),
    "env": _Topic(
        "Prints export lines that give a shell or an IDE the toolkit, compiler and packages of the build.",
        _BUILD,
        'eval "$(doit env)"',
    ),
    "download": _Topic(
        "Fills a folder for a machine with no network: each recipe's packages and archive, and what its build fetches. "
        "Adds a host compiler unless compiler=system, and a toolkit if cuda= is a version or the lock names one.",
        f"package_dir python {_BUILD}",
        "doit download package_dir=carry cuda=13",
    ),
    "develop": _Topic(
        "Builds each recipe that is a Python package, and installs it in the environment that runs doit. "
        "A changed .py file shows at once, and a changed .cu file after `doit build`. `doit clean` uninstalls it.",
        _BUILD,
        "doit develop",
    ),
    "wheel": _Topic(
        "Builds a wheel, for all common GPUs, of each recipe that is a Python project or has a `wheel` key. The wheel "
        "is repaired by auditwheel, imported in an empty environment, and written to dist/. "
        "A project with no such recipe gets the wheel of doit-cuda's probe.",
        f"python {_BUILD}",
        "doit wheel cuda=12,13 python=3.10,3.12",
    ),
    "merge_wheels": _Topic(
        "Merges wheels named NAME.cu12.whl and NAME.cu13.whl into one, in dist/ or in the folder after -o.",
        "",
        "doit merge_wheels *.cu12.whl *.cu13.whl -o dist",
    ),
    "bundle": _Topic(
        "Writes one archive to dist/ that runs on nodes with nothing but a driver. The archive holds the project's own "
        "benchmarks or, if the project has none, nvbandwidth, the probe and the test of the network.",
        f"benchmark device binary probe_binary nccl {_BUILD}",
        "doit bundle cuda=12",
    ),
    "fleet": _Topic(
        "Runs health, the probe and nvbandwidth on each node, through Slurm, ssh or Kubernetes, judges the nodes, and "
        "writes Outputs/report.html. A project that declares benchmarks gets those instead; benchmark= chooses.",
        f"{_NODES} benchmark bundle node_dir device tests burn binary probe_binary max_age {_RUN} {_BUILD}",
        "doit fleet nodes='gpu[001-500]' via=slurm",
    ),
    "network": _Topic(
        "Tests each GPU's path to other nodes with NCCL, in pairs whose partners change, and names the nodes that "
        "explain the slow or failed pairs. device=cpu measures TCP, and needs no GPU.",
        f"{_NODES} interface nccl device bundle node_dir timeout floors gpus strict waivers "
        f"prometheus keep_days lock_file {_BUILD}",
        "doit network nodes='gpu[001-500]' via=slurm",
    ),
}


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text.replace("`", ""), 100, initial_indent=first, subsequent_indent=rest)


def help(task: Task) -> str:
    parts = [f"{task.name}  {task.doc}"]
    if topic := TOPICS.get(task.name.partition(":")[0]):
        parts.append(_wrapped(topic.text))
        lines = [
            _wrapped(f"{settings.TABLE[name].meaning} Default: {settings.default(name)}.", f"  {name:18}", " " * 20)
            for name in dict.fromkeys(topic.settings.split())
        ]
        parts.append(
            "\n".join(["Settings, each written name=value:", *lines]) if lines else "This task has no settings."
        )
        parts.append("Example:\n" + textwrap.indent(topic.example, "  "))
    return "\n\n".join(parts) + "\n"


def _reasons(task: Task, tasks: Mapping[str, Task], state: Any) -> list[str]:
    if state.status_is_ignore(task) or not task.actions:
        return []
    found = state.get_status(task, tasks, get_log=True).reasons
    if failed := [check for check, _, _ in found["uptodate_false"]]:
        return [role_of(task).why_always_run if check is False else str(check) for check in failed]
    reasons = [f"{path} changed" for path in (*found["changed_file_dep"], *found["removed_file_dep"])]
    return reasons + [f"{path} is missing" for path in (*found["missing_target"], *found["missing_file_dep"])]


def info(task: Task, tasks: Mapping[str, Task], state: Any) -> str:
    """As doit's own, but in words, and with the steps before it that must run. `state` is None for --no-status."""
    parts = [task.name, task.doc]
    if state:
        reasons = _reasons(task, tasks, state)
        for before in needed_by([task.name], tasks).values():
            if before is not task and role_of(before).step:
                reasons += [f"{before.name} must run first, as {why}" for why in _reasons(before, tasks, state)[:1]]
        status = "ignore" if state.status_is_ignore(task) else "run" if reasons else "up-to-date"
        parts.append("\n".join([f"{'status':11}: {status}", *(f" * {reason}" for reason in reasons)]))
    for field in ("file_dep", "task_dep", "calc_dep", "targets"):
        if values := getattr(task, field):
            parts.append("\n".join([f"{field:11}: ", *(f" - {value}" for value in sorted(values))]))
    return "\n" + "\n\n".join(parts) + "\n"
