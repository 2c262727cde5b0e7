"""Every setting, defined once, and the five layers that give it a value."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from .._core.errors import UsageError, nearest
from . import architectures, waivers
from .pyproject import DECLARATIONS, NAME, Pyproject, azure_inputs

PREFIX = "DOIT_CUDA_"
# Read by the probe's wheel, not by us.
_OTHER_VARIABLES = {"DOIT_CUDA_PROBE_CUDA"}
BUILD_TYPES = ("Release", "Debug", "RelWithDebInfo", "MinSizeRel")
DEFAULT_TESTS = (
    "device_to_host_memcpy_ce",
    "host_to_device_memcpy_ce",
    "device_to_device_bidirectional_memcpy_read_ce",
)


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("some text")
    return value.strip()


def _path(value: object) -> str:
    return os.path.expanduser(_text(value))


def _no_option(value: object) -> str:
    if (text := _text(value)).startswith("-"):
        raise ValueError("text that does not start with '-'")
    return text


def _flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def _float(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _count(value: object) -> int:
    if not ((number := _float(value)) >= 1 and number.is_integer()):
        raise ValueError("a whole number, 1 or more")
    return int(number)


def _seconds(value: object) -> float:
    if not 0 <= (number := _float(value)) <= 1e9:
        raise ValueError("a number of seconds, 0 or more")
    return number


def _timeout(value: object) -> float:
    if not 0 < (number := _float(value)) <= 1e9:
        raise ValueError("a number of seconds above 0")
    return number


def _choice(*words: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if value not in words:
            raise ValueError(" or ".join(words))
        return str(value)

    return parse


def _list(value: object, pattern: str, expected: str) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else re.split("[,;]", str(value))
    words = tuple(dict.fromkeys(word for item in items if (word := str(item).strip())))
    if not words or isinstance(value, bool | dict) or not all(re.fullmatch(pattern, word) for word in words):
        raise ValueError(expected)
    return words


def _cuda(value: object) -> tuple[str, ...]:
    return tuple(map(os.path.expanduser, _list(value, r"[^\0]+", "a toolkit's folder or a version such as 12")))


def _python(value: object) -> tuple[str, ...]:
    expected = 'versions such as 3.10,3.12 (in TOML, in quotes: ["3.10"]), or interpreters'
    if any(isinstance(item, float) for item in (value if isinstance(value, list | tuple) else [value])):
        raise ValueError(expected)  # 3.10 would be 3.1
    return tuple(map(os.path.expanduser, _list(value, r"3\.\d+|(?![\d.]+$)[^\0-][^\0]*", expected)))


def _tests(value: object) -> tuple[str, ...]:
    words = _list(value, r"[A-Za-z]\w*", "nvbandwidth test names, or all")
    return ("all",) if "all" in words else words


def _benchmarks(value: object) -> tuple[str, ...]:
    return _list(value, NAME.pattern, "the names of benchmarks; declare one as [tool.doit-cuda.benchmarks.NAME]")


def _floors(value: object) -> dict[str, float]:
    """A floor for one model is named MODEL/TEST."""
    expected = "TEST:VALUE pairs such as host_to_device_memcpy_ce:48, or MODEL/TEST:VALUE"
    if not isinstance(value, dict):
        value = dict(word.split(":") for word in _list(value, r"(?:[^:/]+/)?[\w.+-]+:[^:]+", expected))
    limits: dict[str, Any] = {}
    for name, limit in value.items():
        limits |= {f"{name}/{test}": each for test, each in limit.items()} if isinstance(limit, dict) else {name: limit}
    if not all(_float(limit) > 0 for limit in limits.values()):
        raise ValueError(expected)
    return {name: _float(limit) for name, limit in limits.items()}


def _days(value: object) -> float:
    if not 0 <= (number := _float(value)) <= 10_000:
        raise ValueError("a number of days, from 0 to 10000")
    return number


def _folder_or_off(value: object) -> str:
    return "off" if str(value).strip().lower() in ("off", "false", "no", "0") else _path(value)


def _size(value: object) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])i?B?", str(value).strip(), re.I)
    if not found:
        raise ValueError("a size such as 500M or 20G")
    return int(float(found[1]) * (1 << 10 * "_KMGT".index(found[2].upper())))


def _build_type(value: object) -> str:
    spelt = {name.lower(): name for name in BUILD_TYPES}
    return _choice(*BUILD_TYPES)(spelt.get(str(value).strip().lower()))


def _nodes(value: object) -> str:
    return _no_option(",".join(map(str, value)) if isinstance(value, list) else value)


def _setting(default: object, parse: Callable[[object], object], meaning: str, shown: str = "") -> Any:
    return field(default=default, metadata={"parse": parse, "meaning": meaning, "shown": shown})


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """The value of every setting. None or empty stands for a default that depends on the machine."""

    cuda: tuple[str, ...] = _setting(
        (), _cuda, "A toolkit's folder, or a version such as `12` or `13.0`. `wheel` takes several.", "found"
    )
    arch: tuple[str, ...] = _setting(
        (),
        architectures.parse,
        "CUDA architectures, in nvcc's, CMake's or PyTorch's spelling; `CUDAARCHS` or `TORCH_CUDA_ARCH_LIST` gives the "
        "default. With no GPU, and for wheels and bundles: the toolkit's data-centre "
        "and workstation generations, plus PTX.",
        "the GPUs present",
    )
    compiler: str = _setting(
        "auto",
        _choice("auto", "system", "supplied"),
        "The host compiler: the `system`'s, the `supplied` one that is downloaded, or with `auto` whichever works. "
        "Wheels and bundles then prefer the supplied one.",
    )
    jobs: int | None = _setting(
        None, _count, "Parallel compiles, over all recipes. The default respects affinity, cgroup limits "
        "and `MAX_JOBS`.", "by CPUs and memory",
    )  # fmt: skip
    build_type: str | None = _setting(
        None,
        _build_type,
        "`Release`, `Debug`, `RelWithDebInfo` or `MinSizeRel`. The others build beside `Release`, as in "
        "`.work/NAME/debug/`.",
        "`Release`",
    )
    source: str | None = _setting(None, _no_option, "nvbandwidth's git URL, local clone or git bundle.", "upstream")
    rev: str | None = _setting(None, _no_option, "nvbandwidth's tag, branch or commit.", "v0.8")
    update: bool = _setting(
        False, _flag, "Move recipes that follow a branch to its newest commit, and `doit-cuda.lock` with them."
    )
    binary: str | None = _setting(None, _path, "An nvbandwidth that you already have; it is not built.", "built")
    probe_binary: str | None = _setting(
        None, _path, "A probe that you already have, such as a bundle's `bin/doit-cuda-probe`.", "built"
    )
    offline: bool = _setting(False, _flag, "Never touch the network; say what is missing.")
    package_dir: str | None = _setting(None, _path, "A folder of packages that `doit download` filled.")
    cache_dir: str | None = _setting(
        None, _path, "Where downloaded toolkits and packages are kept, for all projects.", "~/.cache/doit-cuda"
    )
    build_cache: str | None = _setting(
        None,
        _folder_or_off,
        "A folder of finished builds, which users and machines that trust each other may share; or `off`.",
        "`builds/` in `cache_dir`",
    )
    build_cache_size: int = _setting(
        5 << 30, _size, "The most that `build_cache` may hold. What was used longest ago goes first.", "`5G`"
    )
    torch: bool | None = _setting(None, _flag, "Build the probe's PyTorch operator.", "if a fitting torch is installed")
    cxx11_abi: bool | None = _setting(None, _flag, "`_GLIBCXX_USE_CXX11_ABI` for that operator.", "as torch has it")
    python: tuple[str, ...] = _setting(
        (),
        _python,
        "For `wheel`: versions such as `3.10,3.12`, found or downloaded; or interpreters.",
        "the running one",
    )
    benchmark: tuple[str, ...] = _setting(
        (),
        _benchmarks,
        "Which benchmarks `bench`, `bundle` and `fleet` take: your own, `nvbandwidth`, `probe` or `health`. "
        "For `judge`, `compare` and `report`, the one whose patterns read the logs.",
        "the project's own",
    )
    tests: tuple[str, ...] = _setting(DEFAULT_TESTS, _tests, "Test names, or `all`.", "the three default tests")
    burn: float = _setting(0, _seconds, "Seconds of sustained, checked load on the GPUs in the probe.")
    num_runs: int = _setting(1, _count, "How many times to measure.")
    interval: float = _setting(5, _seconds, "Seconds between those runs.")
    timeout: float | None = _setting(None, _timeout, "Seconds for one run of the benchmark.", "scales with the work")
    max_age: float = _setting(
        900, _seconds, "Seconds for which a passing measurement counts as fresh; 0 always measures."
    )
    machine: str | None = _setting(None, _text, "The name in `Outputs/NVBandwidth_<machine>.txt`.", "the GPU model")
    device: str = _setting("cuda", _choice("cuda", "cpu"), "For the probe, the fleet and the tests: `cuda` or `cpu`.")
    format: str = _setting(
        "text",
        _choice("text", "json", "csv"),
        "`json` prints one record a line on stdout, and `csv` a row for each measurement; all else goes to stderr.",
    )
    floors: Mapping[str, float] | None = _setting(
        None,
        _floors,
        "Your own limits, as `TEST:VALUE` pairs or a TOML table, which may hold a table for each model: "
        "least GB/s or TFLOP/s, or most ns.",
    )
    gpus: int | None = _setting(None, _count, "How many GPUs a node must have; fewer is `fail`.", "not checked")
    strict: bool = _setting(False, _flag, "`warn` becomes `fail`, for accepting a delivery.")
    waivers: tuple[waivers.Waiver, ...] = _setting(
        (),
        waivers.parse,
        "Known exceptions, in `pyproject.toml`: `nodes`, `kind`, `reason`, and `until`, a date. "
        "The finding becomes a note.",
        "none",
    )
    output_dir: str = _setting("Outputs", _path, "Where the evidence and the report go.", "`Outputs`")
    keep_days: float | None = _setting(
        None, _days, "Passing runs older than this are removed; others, and each node's latest, never.", "for ever"
    )
    model: str | None = _setting(None, _text, "The GPU model, for saved logs that name none.", "from the log")
    prometheus: str | None = _setting(None, _path, "A `.prom` file to write each live verdict to.")
    lock_file: str = _setting(
        "/tmp/doit-cuda-measure.lock", _path, "The lock that keeps two measurements on one machine apart."
    )
    nodes: str | None = _setting(
        None, _nodes, "The nodes, as a node set such as `gpu[001-500]`.", "the Slurm allocation"
    )
    via: str | None = _setting(
        None, _choice("slurm", "ssh"), "How to reach the nodes: `slurm` or `ssh`.", "slurm in an allocation, else ssh"
    )
    fanout: int = _setting(64, _count, "How many nodes are measured at once.")
    bundle: str | None = _setting(None, _path, "A bundle that you already have, for `fleet`.", "built")
    node_dir: str | None = _setting(None, _text, "Where nodes unpack the bundle.", "their $TMPDIR or /tmp")


TABLE = {setting.name: setting for setting in fields(Settings)}
#: Settings that are newer than the first release. If a task of the user's asks for one as name=value, it is theirs.
YIELDING = frozenset(
    {"benchmark", "build_type", "build_cache", "build_cache_size", "model", "compiler", "python", "burn"}
    | {"gpus", "strict", "waivers", "output_dir", "keep_days", "probe_binary"}
)


def _layers(root: Path, pyproject: Pyproject, arguments: Mapping[str, object]) -> Iterator[tuple[str, object, str]]:
    """(name, value, place) from the lowest layer to the highest."""
    value: object
    for variable in architectures.VARIABLES:  # they are other tools' too, so a value that we cannot read is theirs
        if fits("arch", value := os.environ.get(variable, "")):
            yield "arch", value, variable
    for name, value in azure_inputs(root).items():
        yield name, value, "config.json"
    for name, value in pyproject.table.items():
        if name not in DECLARATIONS:
            yield name.replace("-", "_"), value, pyproject.place(name)
    for variable, text in sorted(os.environ.items()):
        if variable.startswith(PREFIX) and text and variable not in _OTHER_VARIABLES:
            yield variable.removeprefix(PREFIX).lower(), text, variable
    for name, value in arguments.items():
        yield name, value, "the command line"


def resolve(root: Path, pyproject: Pyproject, arguments: Mapping[str, object]) -> tuple[Settings, dict[str, str]]:
    """The settings, and the place of each one that is not a default."""
    values: dict[str, Any] = {}
    places = {}
    for name, value, place in _layers(root, pyproject, arguments):
        if name not in TABLE:
            raise unknown(name, place)
        try:
            values[name] = TABLE[name].metadata["parse"](value)
        except ValueError as error:
            given = name if name == "waivers" else f"{name}={value!r}"
            raise UsageError(f"{given} ({place}) is not valid.", f"Give {error}.") from None
        places[name] = place
    return Settings(**values), places


def unknown(name: str, place: str) -> UsageError:
    known = [*TABLE, *DECLARATIONS] if place.startswith("pyproject") else TABLE
    return UsageError(f"unknown setting {name!r} ({place}).", nearest(name, known, "`doit doctor` lists the settings."))


def fits(name: str, value: object) -> bool:
    try:
        TABLE[name].metadata["parse"](value)
    except ValueError:
        return False
    return True


def meaning(name: str) -> str:
    return str(TABLE[name].metadata["meaning"])


def default(name: str) -> str:
    """In words, or as it would be typed."""
    value = TABLE[name].default
    return TABLE[name].metadata["shown"] or ("none" if value is None else f"`{str(value).lower()}`")
