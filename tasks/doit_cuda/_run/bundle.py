"""One archive that runs on a node with only a driver. The same programs give the same bytes."""

import io
import os
import re
import shlex
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from .._core import fs
from .._core.errors import Error
from .._core.libraries import locate_libraries
from .._evidence import archive
from .._model.catalogue import NETWORK
from .._project.benchmark import BUILD, Benchmark
from .._project.project import BUNDLE, Project
from . import program

_SCRIPTS = Path(__file__).with_name("node")
# The oldest Linux driver for each major version, by CUDA's minor version compatibility.
_LEAST_DRIVER = {11: "450.80.02", 12: "525.60.13", 13: "580.65.06"}
_ON_EVERY_NODE = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|util|cuda|nvidia-ml))\.so")
_NCCL = "libnccl.so.2"
_NOTICE = """\
doit-cuda-probe and doit-cuda-network, if they are here, are built from the extension/ folder of doit-cuda.
nvbandwidth, if it is here, is NVIDIA's, under the Apache License 2.0 (https://github.com/NVIDIA/nvbandwidth).
It holds Boost.Program_options, under the Boost Software License 1.0.
These programs hold the CUDA runtime, under NVIDIA's CUDA Toolkit EULA (https://docs.nvidia.com/cuda/eula/),
and GCC's runtime libraries, under the GPL 3 with the GCC Runtime Library Exception.
What is in recipes/, project/, lib/ and nccl/ keeps the licence that it came with.
"""


class Manifest(msgspec.Struct, kw_only=True):
    """manifest.json, a released format: keys may be added, never changed."""

    format: int = 1
    #: Those in bin/.
    programs: list[str]
    #: nvbandwidth's.
    commit: str | None = None
    toolkit: str = ""
    architectures: list[str] = []
    least_driver: str = ""
    least_glibc: str
    machine: str
    #: The command of each of the project's own benchmarks.
    benchmarks: dict[str, list[str]] = {}


class PortableBuild(NamedTuple):
    """A recipe that has been built for any node."""

    folder: Path
    outputs: Sequence[Path]
    source: Path
    commit: str
    toolkit_root: Path
    toolkit_version: str
    architectures: list[str]


class _Contents:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.files: dict[str, bytes] = {}
        self.executable: set[str] = set()
        self.with_device_code: set[str] = set()

    def add_text(self, name: str, text: str, *, executable: bool = False) -> None:
        self.files[name] = os.fsencode(text)
        if executable:
            self.executable.add(name)

    def add_file(self, name: str, path: Path, benchmark: Benchmark) -> None:
        """With the shared libraries that it needs and a bare node may lack."""
        self.files[name] = content = path.read_bytes()
        if os.access(path, os.X_OK):
            self.executable.add(name)
        if content.startswith(b"\x7fELF"):
            for library, place in self._list_libraries(path):
                content = Path(place).read_bytes()
                if self.files.setdefault(f"lib/{library}", content) != content:  # as in two revisions of a project
                    self.files[f"lib/{benchmark.name}/{library}"] = content

    def _list_libraries(self, path: Path) -> list[tuple[str, str]]:
        """The user's LD_LIBRARY_PATH may lead to the plain build, which is not the one that goes to the nodes."""
        folders = map(os.path.abspath, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
        search_path = (each for each in folders if not Path(each).is_relative_to(self._project.work))
        libraries = locate_libraries([path], search_path).items()
        return [(name, place) for name, place in libraries if not _ON_EVERY_NODE.match(os.path.basename(name))]

    def add_built_in(self, benchmark: Benchmark, build: PortableBuild | None) -> None:
        path = program.locate(
            self._project, benchmark, program.words(benchmark, build.folder if build else None)[0], os.environ
        )
        self.add_file(f"bin/{benchmark.program}", path, benchmark)

    def add_own(self, benchmark: Benchmark, build: PortableBuild | None) -> None:
        """Its recipe's outputs, the project's files that its command names, and a script that starts it."""
        made = f"recipes/{benchmark.recipe}"
        for name, path in (_outputs(build) if build else {}).items():
            self.add_file(f"{made}/{name}", path, benchmark)
            if b".nv_fatbin" in self.files[f"{made}/{name}"]:
                self.with_device_code.add(benchmark.name)
        root = self._project.root
        for path in program.named_files(self._project, benchmark):
            if path.is_relative_to(root):
                self.add_file(f"project/{path.relative_to(root)}", path, benchmark)
        replacements = {BUILD: f'"$here"/{shlex.quote(made)}', f"{root}/": '"$here"/project/'}

        def on_node(word: str) -> str:
            parts = re.split(f"({'|'.join(map(re.escape, replacements))})", word)
            return "".join(replacements.get(part) or shlex.quote(part) for part in parts)

        lines = [
            "#!/bin/sh",
            'here=$(dirname -- "$0")/.. libraries=$LD_LIBRARY_PATH',
            *(f"export {name}={on_node(value)}" for name, value in (benchmark.env or {}).items()),
            '[ "$LD_LIBRARY_PATH" = "$libraries" ] || LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$here/lib',
            f'LD_LIBRARY_PATH="$here"/lib/{shlex.quote(benchmark.name)}:$LD_LIBRARY_PATH',
            'mkdir -p "$here/project" && cd "$here/project" || exit 2',
            f"exec {' '.join(map(on_node, benchmark.command))}",
        ]
        self.add_text(f"benchmarks/{benchmark.name}", "\n".join(lines) + "\n", executable=True)

    def add_licences(self, recipe: str, build: PortableBuild) -> None:
        licences = {
            recipe: (build.source, ("LICEN[CS]E*", "Licen[cs]es*")),
            "cuda": (build.toolkit_root, ("EULA.txt", "LICENSE", "dist-info/*runtime*/**/License.txt")),
        }
        for owner, (folder, patterns) in licences.items():
            for path in (path for pattern in patterns for path in folder.glob(pattern) if path.is_file()):
                self.files[f"licences/{owner}-{path.name}"] = path.read_bytes()

    def least_glibc(self) -> str:
        needed = (found for content in self.files.values() for found in re.findall(rb"\0GLIBC_(\d+)\.(\d+)", content))
        newest = max(((int(major), int(minor)) for major, minor in needed), default=(2, 17))
        return "{}.{}".format(*newest)


def _outputs(build: PortableBuild) -> dict[str, Path]:
    """By their names in the build folder. An output may be a folder."""
    paths = [path for path in build.outputs if path.is_file()]
    paths += [folder / name for folder in build.outputs if folder.is_dir() for name in fs.walk(folder)]
    return {os.path.relpath(path, build.folder): path for path in paths if path.is_file()}


def _read_nccl(path: Path) -> bytes:
    """`path` is the library, or NVIDIA's wheel that holds it."""
    advice = f"Name a file {_NCCL}, or the wheel that `pip download nvidia-nccl-cu13` saves."
    if not path.is_file():
        raise Error(f"nccl={path} is not a file.", advice)
    content = path.read_bytes()
    if not content.startswith(b"\x7fELF"):
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as wheel:
                content = wheel.read(f"nvidia/nccl/lib/{_NCCL}")
        except (KeyError, zipfile.BadZipFile, zlib.error):
            content = b""
    if b"ncclCommInitRank" not in content:
        raise Error(f"nccl={path} holds no NCCL.", advice)
    return content


def pack(project: Project, benchmarks: Sequence[Benchmark], builds: Mapping[str, PortableBuild], path: Path) -> None:
    """`builds` are those of the benchmarks' recipes."""
    contents = _Contents(project)
    benchmarks = [each for each in benchmarks if not each.only_asks]  # every bundle can do that
    for benchmark in sorted(benchmarks, key=lambda each: not each.program):  # ours look only in lib/
        build = builds.get(benchmark.recipe or "")
        if benchmark.program:
            contents.add_built_in(benchmark, build)
        else:
            contents.add_own(benchmark, build)
    manifest = Manifest(
        programs=sorted(each.program for each in benchmarks if each.program),
        commit=builds["nvbandwidth"].commit if "nvbandwidth" in builds else None,
        least_glibc=contents.least_glibc(),
        machine=os.uname().machine,
        benchmarks={each.name: list(each.command) for each in benchmarks if not each.program},
    )
    if project.settings.nccl and NETWORK in manifest.programs:  # a node that has its own need not be able to load it
        contents.files[f"nccl/{_NCCL}"] = _read_nccl(project.root / project.settings.nccl)
    for recipe, build in builds.items():
        contents.add_licences(recipe, build)
        manifest.toolkit, manifest.architectures = build.toolkit_version, build.architectures
        major = int(build.toolkit_version.partition(".")[0])
        manifest.least_driver = _LEAST_DRIVER.get(major, _LEAST_DRIVER[13])
    variables = {
        "machine": manifest.machine,
        "least_glibc": manifest.least_glibc,
        "least_driver": manifest.least_driver,
        "architectures": " ".join(manifest.architectures) or "all",
        "benchmarks": " ".join(manifest.benchmarks),
        "gpu_benchmarks": " ".join(sorted(contents.with_device_code)),
    }
    contents.add_text("licences/NOTICE.txt", _NOTICE)
    contents.add_text("manifest.json", msgspec.json.format(msgspec.json.encode(manifest)).decode() + "\n")
    contents.add_text("manifest.sh", "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items()))
    for name in ("run", "collect", "facts"):
        contents.add_text(name, (_SCRIPTS / f"{name}.sh").read_text(), executable=True)
    archive.write(path, BUNDLE, sorted(contents.files.items()), executable=contents.executable)


def read(project: Project, path: Path, benchmarks: Iterable[Benchmark]) -> tuple[bytes, Manifest]:
    """A bundle, once it is known to hold those of `benchmarks` that are the project's own."""
    content, shown = path.read_bytes(), project.shown(path)
    try:
        with tarfile.open(fileobj=io.BytesIO(content)) as packed:
            file = packed.extractfile(f"{BUNDLE}/manifest.json")
            manifest = msgspec.json.decode(file.read() if file else b"", type=Manifest)
    except (KeyError, EOFError, OSError, zlib.error, tarfile.TarError, msgspec.MsgspecError):
        raise Error(f"{shown} is not a bundle, or is damaged.", "Make one with `doit bundle`.") from None
    for benchmark in benchmarks:
        if not benchmark.program and manifest.benchmarks.get(benchmark.name) != list(benchmark.command):
            raise Error(
                f"{shown} does not hold the benchmark {benchmark.name} with the command that it has now.",
                "Make it again with `doit bundle`, or choose what it does hold, such as benchmark=nvbandwidth.",
            )
    return content, manifest
