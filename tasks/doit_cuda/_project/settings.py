"""Every setting, defined once, and the five layers that give it a value."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._core.errors import UsageError, nearest
from . import architectures, azure_config, parsers
from .pyproject import SECTIONS, Pyproject
from .tables import Invalid, key, keys_of
from .waivers import Waiver
from .waivers import parse as parse_waivers

PREFIX = "DOIT_CUDA_"
COMMAND_LINE = "the command line"
# Read by the probe's wheel, not by us.
_OTHER_VARIABLES = {"DOIT_CUDA_PROBE_CUDA"}
BUILD_TYPES = ("Release", "Debug", "RelWithDebInfo", "MinSizeRel")
OF_THE_POD = ("runtime_class", "image", "tolerate")
#: These say how a node is reached, so the advice for a retest repeats them.
OF_THE_LAUNCHER = ("via", *OF_THE_POD)
DEFAULT_TESTS = (
    "device_to_host_memcpy_ce",
    "host_to_device_memcpy_ce",
    "device_to_device_bidirectional_memcpy_read_ce",
)


def _cuda(value: object) -> tuple[str, ...]:
    requests = parsers.words(value, r"[^\0]+", "a toolkit's folder or a version such as 12")
    return tuple(map(os.path.expanduser, requests))


def _python(value: object) -> tuple[str, ...]:
    expected = 'versions such as 3.10,3.12 (in TOML, in quotes: ["3.10"]), or interpreters'
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, float) for item in items):
        raise ValueError(expected)  # 3.10 would be 3.1
    return tuple(map(os.path.expanduser, parsers.words(value, r"3\.\d+|(?![\d.]+$)[^\0-][^\0]*", expected)))


def _tests(value: object) -> tuple[str, ...]:
    names = parsers.words(value, r"[A-Za-z]\w*", "nvbandwidth test names, or all")
    return ("all",) if "all" in names else names


def _benchmarks(value: object) -> tuple[str, ...]:
    expected = "the names of benchmarks; declare one as [tool.doit-cuda.benchmarks.NAME]"
    return parsers.words(value, parsers.NAME.pattern, expected)


def _floors(value: object) -> dict[str, float]:
    """A floor for one model is named MODEL/TEST."""
    expected = "TEST:VALUE pairs such as host_to_device_memcpy_ce:48, or MODEL/TEST:VALUE"
    parse_limit = parsers.number(lambda limit: limit > 0, expected)
    if not isinstance(value, dict):
        value = dict(pair.split(":") for pair in parsers.words(value, r"(?:[^:/]+/)?[\w.+-]+:[^:]+", expected))
    floors: dict[str, float] = {}
    for name, entry in value.items():
        if isinstance(entry, dict):
            floors |= {f"{name}/{test}": parse_limit(limit) for test, limit in entry.items()}
        else:
            floors[name] = parse_limit(entry)
    return floors


_days = parsers.number(lambda days: 0 <= days <= 10_000, "a number of days, from 0 to 10000")


def _folder_or_off(value: object) -> str:
    return "off" if str(value).strip().lower() in ("off", "false", "no", "0") else parsers.path(value)


def _size(value: object) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])i?B?", str(value).strip(), re.I)
    if not found:
        raise ValueError("a size such as 500M or 20G")
    return int(float(found[1]) * (1 << 10 * "_KMGT".index(found[2].upper())))


def _build_type(value: object) -> str:
    spelt = {name.lower(): name for name in BUILD_TYPES}
    return str(parsers.one_of(*BUILD_TYPES)(spelt.get(str(value).strip().lower())))


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """The value of every setting. None or empty stands for a default that depends on the machine."""

    cuda: tuple[str, ...] = key(
        (),
        _cuda,
        "The CUDA toolkit: a folder, or a version such as `12` or `13.0`. `doit wheel` takes several.",
        "searched for",
    )
    arch: tuple[str, ...] = key(
        (),
        architectures.parse,
        "The CUDA architectures, such as `80,90a` or `8.0 9.0+PTX`. Without this, `CUDAARCHS` or "
        "`TORCH_CUDA_ARCH_LIST` is read. With no GPU, and for wheels and bundles, the default is every data-centre "
        "and workstation generation that the toolkit knows.",
        "the GPUs present",
    )
    compiler: str = key(
        "auto",
        parsers.one_of("auto", "system", "supplied"),
        "The host compiler: `system` is this machine's, and `supplied` is a GCC that doit-cuda downloads. `auto` takes "
        "this machine's if that works with the toolkit, and the supplied compiler for wheels and bundles.",
    )
    jobs: int | None = key(
        None, parsers.count, "Parallel compiles, over all recipes. The default respects affinity, cgroup limits "
        "and `MAX_JOBS`.", "by CPUs and memory",
    )  # fmt: skip
    build_type: str | None = key(
        None,
        _build_type,
        "`Release`, `Debug`, `RelWithDebInfo` or `MinSizeRel`. Each type has its own folder, such as "
        "`.work/NAME/debug/`.",
        "`Release`",
    )
    source: str | None = key(
        None, parsers.no_option, "The built-in nvbandwidth's git URL, local clone or git bundle.", "upstream"
    )
    rev: str | None = key(
        None,
        parsers.no_option,
        "The built-in nvbandwidth's tag, branch or commit. Your own recipe has the keys `git` and `rev`.",
        "v0.8",
    )
    update: bool = key(
        False, parsers.flag, "Move recipes that follow a branch to its newest commit, and `doit-cuda.lock` with them."
    )
    amend: bool = key(
        False, parsers.flag, "For `diff`: add your edits to the recipe's last patch, or to the patch that conflicts."
    )
    binary: str | None = key(
        None, parsers.path, "The path of an nvbandwidth program to run in place of building one.", "built"
    )
    probe_binary: str | None = key(
        None,
        parsers.path,
        "The path of a probe to run in place of building one, such as a bundle's `bin/doit-cuda-probe`.",
        "built",
    )
    offline: bool = key(False, parsers.flag, "Never touch the network; say what is missing.")
    package_dir: str | None = key(None, parsers.path, "A folder of packages that `doit download` filled.")
    cache_dir: str | None = key(
        None,
        parsers.path,
        "Where downloaded toolkits and packages are kept, for all projects.",
        "`doit-cuda` in $XDG_CACHE_HOME or ~/.cache",
    )
    build_cache: str | None = key(
        None,
        _folder_or_off,
        "The folder for finished builds and nvcc's phases, or `off`. Share it only with users whom you trust.",
        "`builds/` in `cache_dir`",
    )
    build_cache_size: int = key(
        5 << 30, _size, "The most that `build_cache` may hold. What was used longest ago goes first.", "`5G`"
    )
    nvcc_phases: bool = key(
        True,
        parsers.flag,
        "Run the phases of each `nvcc -c` separately, and reuse those whose input is unchanged.",
    )
    torch: bool | None = key(
        None, parsers.flag, "Build the probe's PyTorch operator.", "if a fitting torch is installed"
    )
    cxx11_abi: bool | None = key(
        None, parsers.flag, "`_GLIBCXX_USE_CXX11_ABI` for the probe's PyTorch operator.", "as torch has it"
    )
    python: tuple[str, ...] = key(
        (),
        _python,
        "For `wheel`: Python versions such as `3.10,3.12`, which are found or downloaded, or paths of interpreters.",
        "the running one",
    )
    prefix: str | None = key(None, parsers.path, "For `install`: the folder to install in.")
    benchmark: tuple[str, ...] = key(
        (),
        _benchmarks,
        "The checks that `checkup`, `bench`, `bundle` and `fleet` run: `health`, `probe`, `nvbandwidth` or your own "
        "benchmarks. For `judge`, `compare` and `report`: the benchmark whose patterns read the logs.",
        "the project's own, or else all three",
    )
    tests: tuple[str, ...] = key(
        DEFAULT_TESTS,
        _tests,
        "nvbandwidth's or the probe's tests, or `all`. On `ctest`'s command line: its tests, by name or wildcard.",
        "the three default tests",
    )
    burn: float = key(0, parsers.seconds, "Seconds of sustained, checked load on the GPUs in the probe.")
    num_runs: int = key(1, parsers.count, "How many times to measure.")
    interval: float = key(5, parsers.seconds, "Seconds between the runs of `num_runs`.")
    timeout: float | None = key(None, parsers.timeout, "Seconds for one run of the benchmark.", "scales with the work")
    max_age: float = key(
        900, parsers.seconds, "A pass that is at most this many seconds old is reused; 0 always measures."
    )
    machine: str | None = key(None, parsers.text, "The name in `Outputs/NVBandwidth_<machine>.txt`.", "the GPU model")
    device: str = key(
        "cuda", parsers.one_of("cuda", "cpu"), "For the probe, the fleet, the network and the tests: `cuda` or `cpu`."
    )
    format: str = key(
        "text",
        parsers.one_of("text", "json", "csv"),
        "`json` prints a record or fault a line, and `csv` a measurement or fault a row. All else goes to stderr.",
    )
    floors: Mapping[str, float] | None = key(
        None,
        _floors,
        "Your own limits, as `TEST:VALUE` or `MODEL/TEST:VALUE` pairs, or a TOML table. A bandwidth (GB/s) or "
        "throughput (TFLOP/s) below its limit fails, and so does a latency (ns) above it.",
    )
    gpus: int | None = key(None, parsers.count, "How many GPUs a node must have; fewer is `fail`.", "not checked")
    strict: bool = key(False, parsers.flag, "`warn` becomes `fail`, for accepting a delivery.")
    waivers: tuple[Waiver, ...] = key(
        (),
        parse_waivers,
        "Known exceptions, in `pyproject.toml`: `nodes`, `kind`, `reason`, and if you wish `gpu` and `until`, a date. "
        "The finding becomes a note.",
        "none",
    )
    output_dir: str = key("Outputs", parsers.path, "Where the evidence and the report go.", "`Outputs`")
    keep_days: float | None = key(
        None, _days, "Remove passing runs that are older than this many days, except each node's latest.", "for ever"
    )
    model: str | None = key(None, parsers.text, "The GPU model, for saved logs that name none.", "from the log")
    prometheus: str | None = key(
        None, parsers.path, "A `.prom` file for node_exporter, which gets the verdicts and the open faults."
    )
    lock_file: str = key(
        "/tmp/doit-cuda-measure.lock", parsers.path, "The lock that keeps two measurements on one machine apart."
    )
    nodes: str | None = key(
        None,
        parsers.node_set,
        "The nodes, as a node set such as `gpu[001-500]`.",
        "for `fleet` and `network`, the Slurm allocation",
    )
    gpu: str | None = key(None, parsers.gpu, "For `resolve`: one GPU, by its number, serial or UUID.", "all")
    kind: str | None = key(None, parsers.text, "For `resolve`: one kind of fault, such as `port down`.", "all")
    reason: str | None = key(None, parsers.text, "`resolve` needs this: why, as the node's history will say.")
    via: str | None = key(
        None,
        parsers.text,
        "How to reach the nodes: `slurm`, `ssh` or `kubernetes`.",
        "slurm in an allocation, else ssh",
    )
    selector: str | None = key(
        None, parsers.text, "For Kubernetes: a label selector, in place of `nodes`.", "every node that offers a GPU"
    )
    runtime_class: str | None = key(
        None, parsers.text, "For Kubernetes: the pods' runtime class, such as `nvidia`.", "the cluster's default"
    )
    image: str = key(
        "docker.io/library/ubuntu:24.04",
        parsers.text,
        "For Kubernetes: the pods' image. Any with glibc, a shell, coreutils, tar and gzip will do.",
    )
    tolerate: tuple[str, ...] = key(
        (),
        lambda value: parsers.words(value, r"[\w./-]+", "the keys of taints, such as sku,example.com/pool"),
        "For Kubernetes: the keys of more taints that the pods tolerate.",
        "none",
    )
    fanout: int = key(64, parsers.count, "How many nodes are measured at once; for `network`, started at once.")
    bundle: str | None = key(None, parsers.path, "A bundle that you already have, for `fleet` and `network`.", "built")
    node_dir: str | None = key(None, parsers.text, "Where nodes unpack the bundle.", "their $TMPDIR or /tmp")
    interface: str | None = key(
        None,
        parsers.text,
        "For `network`: the interface on which the nodes find each other, such as `ib0`.",
        "where the peer's name leads",
    )
    nccl: str | None = key(
        None, parsers.path, "For `network`: a `libnccl.so.2` or NVIDIA's wheel of it, for nodes that have no NCCL."
    )


TABLE = keys_of(Settings)
#: If a task of the user's asks for one of these as name=value, it is theirs. Add each new setting here.
YIELDING = frozenset(
    {"benchmark", "build_type", "build_cache", "build_cache_size", "model", "compiler", "python", "burn"}
    | {"gpus", "strict", "waivers", "output_dir", "keep_days", "probe_binary", "gpu", "reason", "nvcc_phases"}
    | {"prefix", "amend", "kind"}
)


def _layers(root: Path, pyproject: Pyproject, arguments: Mapping[str, object]) -> Iterator[tuple[str, object, str]]:
    """(name, value, place) from the lowest layer to the highest."""
    value: object
    for variable in architectures.VARIABLES:  # they are other tools' too, so a value that we cannot read is theirs
        if fits("arch", value := os.environ.get(variable, "")):
            yield "arch", value, variable
    for name, value in azure_config.settings_in(root).items():
        yield name, value, "config.json"
    for name, value in pyproject.table.items():
        if name not in SECTIONS:
            yield name.replace("-", "_"), value, pyproject.place(name)
    for variable, text in sorted(os.environ.items()):
        if variable.startswith(PREFIX) and text and variable not in _OTHER_VARIABLES:
            yield variable.removeprefix(PREFIX).lower(), text, variable
    for name, value in arguments.items():
        yield name, value, COMMAND_LINE


def resolve(root: Path, pyproject: Pyproject, arguments: Mapping[str, object]) -> tuple[Settings, dict[str, str]]:
    """The settings, and the place of each one that is not a default."""
    values: dict[str, Any] = {}
    places = {}
    for name, value, place in _layers(root, pyproject, arguments):
        if name not in TABLE:
            raise unknown(name, place)
        try:
            values[name] = TABLE[name].parse(value)
        except ValueError as expected:
            raise UsageError(f"{name}={value!r} ({place}) is not valid.", f"Give {expected}.") from None
        except Invalid as invalid:
            raise UsageError(f"{place}: {invalid.problem}.", invalid.advice) from None
        places[name] = place
    return Settings(**values), places


def unknown(name: str, place: str) -> UsageError:
    known = [*TABLE, *SECTIONS] if place.startswith("pyproject") else TABLE
    return UsageError(f"unknown setting {name!r} ({place}).", nearest(name, known, "`doit doctor` lists the settings."))


def fits(name: str, value: object) -> bool:
    try:
        TABLE[name].parse(value)
    except (ValueError, Invalid):
        return False
    return True


def default(name: str) -> str:
    """In words, or as it would be typed."""
    value = TABLE[name].default
    return TABLE[name].default_in_words or ("none" if value is None else f"`{str(value).lower()}`")
