"""A recipe's wheel, from its halves: merged, tried in an empty environment, and only then put in dist/."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .._build import inspection, places
from .._build.environment import python_tools
from .._build.plan import Build
from .._core import console, cuda_driver, fs
from .._core.errors import Error
from .._core.log import Log
from .._python import interpreter, preparation, requirements
from .._python.running import PYTHON
from . import archive, binaries, contents, layout, merge, provided, trial
from .half import tree_of

_PYPI_LIMIT = 100 << 20


class _Half:
    def __init__(self, build: Build) -> None:
        self.build, self.tree = build, tree_of(build)
        self.name = f"cu{build.toolkit.major}"
        self.binaries = binaries.of(self.tree)
        self.was_moved = (self.tree / layout.MOVED).exists()
        self.names = [name for name in contents.names(self.tree) if name != layout.MOVED]
        self.requires = requirements.parse(contents.headers(self.tree, "METADATA").get_all("Requires-Dist", []), "it")
        self.links_torch = any(provided.is_torchs(name) for each in self.binaries.values() for name in each.needs)

    @property
    def modules(self) -> list[str]:
        """The compiled ones, after the packages that hold binaries."""
        if self.build.recipe.imports:
            return list(self.build.recipe.imports)
        compiled = []
        for name in (name for name, each in self.binaries.items() if each.is_module):
            path = name.rpartition("/")[0] if "/__init__." in name else name.partition(".")[0]
            if self.was_moved:
                home, _, inner = path.partition(f"/{self.name}")
                is_alone = f"{home}/__init__.py" not in self.names and inner == f"/{os.path.basename(home)}"
                path = home if is_alone else home + inner
            compiled += [path.replace("/", ".")] if re.fullmatch(r"[\w/]+", path) else []
        tops = [found[1] for name in self.names if (found := re.fullmatch(r"(\w+)(/__init__)?\.py", name))]
        holding = [top for top in tops if any(name.startswith(f"{top}/") for name in self.binaries)]
        return list(dict.fromkeys([*(holding or ([] if compiled else tops)), *compiled]))


def _tag(halves: Sequence[_Half]) -> str:
    """Of each half's oldest platform, the newest."""

    def glibc(tag: str) -> int:
        return int(found[1]) if (found := re.search(r"-manylinux_2_(\d+)_", tag)) else 1000

    oldest = [min(contents.headers(half.tree, "WHEEL").get_all("Tag", []), key=glibc) for half in halves]
    return str(max(oldest, key=lambda tag: (not tag.endswith("-any"), glibc(tag))))


def _entries(half: _Half, stem: str, tag: str, *, is_alone: bool) -> layout.Files:
    files = archive.of_tree(half.tree, half.names)
    own, info = contents.info(half.tree).name, f"{stem}.dist-info"
    if not tag.endswith("-any"):
        text = re.sub(r"(?m)^(Tag|Root-Is-Purelib):.*\n", "", files[f"{own}/WHEEL"].read().decode()).rstrip()
        files[f"{own}/WHEEL"] = archive.text_entry(f"{text}\nRoot-Is-Purelib: false\nTag: {tag}\n")
    if own != info:
        text = files[f"{own}/METADATA"].read().decode()
        files[f"{own}/METADATA"] = archive.text_entry(re.sub(r"(?m)^(Version:.*)\+.*", r"\1", text, count=1))
    renamed = {}
    for name, entry in files.items():
        name = re.sub(r"^[^/]*(?=\.(dist-info|data)/)", stem, name)
        renamed[name if is_alone else name.replace(f"{info}/sboms/", f"{info}/sboms/{half.name}/")] = entry
    return renamed


def _stem(halves: Sequence[_Half]) -> str:
    """NAME-VERSION. Halves called 1.0+cu12 and 1.0+cu13 make 1.0."""
    stems = {contents.stem(half.tree) for half in halves}
    if len(stems) > 1:
        stems = {stem.partition("+")[0] for stem in stems}
    if len(stems) > 1:
        raise Error(
            f"the halves of {halves[0].build.recipe.name} are called {' and '.join(sorted(stems))}.",
            "Give the project one name and version for every CUDA, or build a wheel for each.",
        )
    return stems.pop()


def _without_conflicts(halves: Sequence[_Half], files: Mapping[str, layout.Files], info: str) -> Iterator[str]:
    """As when each half pins the torch that it was built against: no installer could meet both."""
    asked: dict[str, set[frozenset[str]]] = {}
    for half in halves:
        for name in {each.name for each in half.requires}:
            pins = frozenset(str(each.specifier) for each in half.requires if each.name == name)
            asked.setdefault(name, set()).add(pins)
    for name in sorted(name for name, pins in asked.items() if len(pins) > 1):
        line = re.compile(rf"(?m)^(Requires-Dist: *{re.escape(name)}(?![\w.-])(\[.*?\])?)[^;\n]*")
        for own in files.values():
            own[f"{info}/METADATA"] = archive.text_entry(line.sub(r"\1", own[f"{info}/METADATA"].read().decode()))
        yield f"the halves require different versions of {name}, so the wheel accepts any"


def _why_no_device_code(build: Build) -> str:
    script = build.source / build.recipe.subdir / "setup.py"
    if (
        script.is_file()
        and b"cuda.is_available()" in script.read_bytes()
        and not cuda_driver.remembered(build.project.cache).gpus
    ):
        return "its setup.py asks whether this machine has a GPU, so patch that out, or build where there is one"
    return "check that its .cu files are built"


def _warnings(half: _Half) -> Iterator[str]:
    build = half.build
    if not any(contents.is_importable(name) and name.endswith(".py") for name in half.names) and not half.modules:
        yield "the wheel holds NO PYTHON PACKAGE, so nothing in it can be imported; install its .py files too"
    if not any(inspection.device_code(str(half.tree / name)) for name in half.names) and not any(
        name.endswith((".cubin", ".ptx")) for name in half.names
    ):
        yield f"the wheel holds NO DEVICE CODE for CUDA {build.toolkit.major}; {_why_no_device_code(build)}"
    if half.links_torch and not any(canonicalize_name(each.name) == "torch" for each in half.requires):
        yield "the wheel links torch, and does not declare it; add torch to the project's dependencies"
    for name in half.binaries:
        known = provided.nvidias(os.path.basename(name), build.toolkit.major) if ".libs/" in name else None
        if known and (half.tree / name).stat().st_size > _PYPI_LIMIT // 10:
            yield f"{os.path.basename(name)} is packed; declare {known[0]} as a dependency to leave it out"
    python = interpreter.ask(python_tools(build).interpreter or PYTHON)
    ours = {path: path for path in preparation.places(build, python) if not path.startswith("/usr/")}
    ours = {path: path for path in ours if path.count("/") > 1}  # a word such as /app proves nothing
    for name in half.names:
        if held := places.held_by((half.tree / name).read_bytes(), ours):
            yield f"{name} holds this machine's path {max(held, key=len)}, which the project itself writes there"


def _make(builds: Sequence[Build], folder: Path, siblings: Sequence[Path]) -> tuple[Path, list[str]]:
    halves = [_Half(build) for build in builds]
    stem, tag = _stem(halves), _tag(halves)
    files = {half.name: _entries(half, stem, tag, is_alone=len(halves) == 1) for half in halves}
    found = {half.name: half.binaries for half in halves}
    warnings = [text for half in halves for text in _warnings(half)]
    warnings += _without_conflicts(halves, files, f"{stem}.dist-info")
    if any(half.was_moved for half in halves):
        layout.add_selectors(files, found, needs_torch=any(half.links_torch for half in halves))
    is_pure = not any(found.values())
    wheel = folder / f"{stem}-{tag}.whl"
    archive.write(wheel, files[halves[0].name] if is_pure else merge.combine(files))
    if wheel.stat().st_size > _PYPI_LIMIT:
        warnings.append("the wheel is larger than the 100 MB that PyPI takes by default")
    log = Log(builds[0].log("trial"), f"wheel:{builds[0].recipe.name}")
    for half in halves:
        modules = half.modules
        # A torch that is only an extra is not needed for the import.
        is_undeclared = half.links_torch and not any(each.name == "torch" for each in half.requires)
        requires = [*half.requires, *([Requirement("torch")] if is_undeclared else [])]
        variables = [layout.variable(name.replace(".", "/")) for name in (*modules, *layout.homes(found, files))]
        trial.check(half.build, wheel, siblings, requires, modules, variables, log)
    return wheel, list(dict.fromkeys(warnings))


def pack(builds: Sequence[Build], written: Sequence[Path]) -> Path:
    """`builds` are one recipe's, one for each toolkit. A wheel of the same name as one in `written` is not written."""
    first = builds[0]
    project, record, scratch = first.project, first.variant_dir / "merged.json", first.variant_dir / "wheel.partial"
    key = [[fs.load(build.stamp("wheel")) for build in builds], list(first.recipe.imports)]
    last = fs.load(record) or {}
    path = project.dist / str(last.get("name", ""))
    if last.get("key") != key or not (path in written or project.cache.digest(str(path)) == last["digest"]):
        try:
            wheel, warnings = _make(builds, scratch, written)
            path = project.dist / wheel.name
            last = {"key": key, "name": wheel.name, "digest": project.cache.digest(str(wheel)), "warnings": warnings}
            if path not in written:
                with fs.replacing(path) as target:
                    shutil.copyfile(wheel, target)
        finally:
            fs.remove(scratch)
        fs.save(record, last)
    for text in last["warnings"]:
        console.warn(f"warning: {text}.")
    return path
