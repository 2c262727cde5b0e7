"""A CMake project. It is configured in an empty folder, because a removed -D or file would live on in the old one."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from ..._core import fs
from ..._core.errors import Error
from ..._core.log import Log
from ..._core.process import Command, Result, capture
from ..._trace.jobs import digest
from ..._trace.seen import ABOUT_PATHS, CONTENT, EXISTENCE, OUTPUT, Seen, World, path_of
from .. import values
from ..environment import for_tools, supplied
from ..ledger import Ledger
from ..plan import Build
from ..watch import Watch, fewest, sees_nothing
from . import cmake_options, fetched
from .builder import Configured
from .detection import Detection

_JOB = "build"
_NINJAS_OWN = (".ninja_log", ".ninja_deps")


def _contents(folder: Path) -> list[str]:
    """Files, links and folders, each folder after what it holds."""
    walk = os.walk(folder, topdown=False)
    return [os.path.join(parent, name) for parent, folders, files in walk for name in (*files, *folders)]


class CMake:
    def __init__(self, build: Build) -> None:
        self.build = build
        self._generator = cmake_options.generator(build)
        self._previous = build.variant_dir / "build.old"
        self._configured = build.variant_dir / "configured.json"

    def environment(self) -> dict[str, str]:
        # ccache looks at the compiler's driver alone, and not at the programs behind it.
        fs.write(toolchain := self.build.toolchain_file, self.build.configuration.toolchain)
        env = for_tools(self.build, "cmake")
        return env | {"CCACHE_EXTRAFILES": ":".join(filter(None, [str(toolchain), env.get("CCACHE_EXTRAFILES")]))}

    @cached_property
    def _defines(self) -> dict[str, str]:
        return cmake_options.defines(self.build)

    def description(self) -> object:
        # ccache changes no output, and not every machine has it.
        defines = {name: value for name, value in self._defines.items() if not cmake_options.is_ccache(name, value)}
        recipe = self.build.recipe
        return [self._generator, defines, recipe.subdir, recipe.targets, values.own_environment(self.build)]

    def basis(self) -> object:
        build = self.build
        return [self._generator, build.configuration.toolchain, supplied(build).id, build.recipe.targets]

    def configure(self, log: Log) -> Configured:
        build = self.build
        watch = Watch(build, log, "configure", for_tools(build, "cmake"))
        detection = Detection(build, self._defines, watch)
        if build.build_dir.is_dir() and not build.build_dir.is_symlink() and not self._previous.exists():
            build.build_dir.rename(self._previous)
        while True:
            result = self._cmake(log, watch, detection)
            trace = watch.finish()
            fetched.check(build, trace)
            if result.code:
                raise log.failure(self._command, result, f"cannot configure {build.name}")
            outputs = trace.outputs
            keys = {key for job in trace.jobs.values() for key in job.inputs} | watch.unseen_inputs(trace)
            keys = {key for key in keys if not self._is_made(key, watch, outputs)} | detection.inputs
            world = watch.world(outputs, keys)
            seen = world.states(filter(None, fewest(keys, world, outputs).values()))
            if not watch.edited(trace, seen, outputs):
                break
        toolchain = detection.finish(trace, world)
        watch.observer.close()
        self._warn_of_unused(result, log)
        made = _contents(build.build_dir)
        fs.save(self._configured, made)
        seen |= world.states(self._to_keep_whole(made, outputs, watch))
        self._take_back_outputs()
        complete = not (trace.unobserved or fetched.came_by_network(build, trace))
        return Configured(seen, toolchain, sees_nothing(trace), complete)

    @staticmethod
    def _is_made(key: str, watch: Watch, outputs: Collection[str]) -> bool:
        return key[0] in ABOUT_PATHS and (
            watch.is_ours(path_of(key)) or (key[0] in (CONTENT, EXISTENCE) and key[1:] in outputs)
        )

    def _cmake(self, log: Log, watch: Watch, detection: Detection) -> Result:
        build = self.build
        source = build.source / build.recipe.subdir
        for quickly in (True, False):
            fetched.set_aside(build, self._previous)
            fs.remove(build.build_dir)
            build.build_dir.mkdir()
            options = self._defines | fetched.lay_out(build, self._previous) | detection.lay_out()
            options = {"CMAKE_PROJECT_TOP_LEVEL_INCLUDES": str(Path(__file__).with_name("first.cmake")), **options}
            self._command: Command = [
                *(build.plan.cmake, "-S", source, "-B", build.build_dir, "-G", self._generator),
                *(f"-D{name}={value}" for name, value in options.items()),
                *([] if quickly else ["-DDOIT_CUDA_PLAIN_DETECTION=ON"]),
            ]
            with build.plan.budget.claim():
                watch.start(again=not quickly)
                result = watch.run("configure", self._command, build.build_dir)
            if not (build.build_dir / ".detecting").exists():
                break
        return result

    def _warn_of_unused(self, result: Result, log: Log) -> None:
        unused = result.text.partition("Manually-specified variables were not used")[2].split()
        if names := [name for name in values.defines(self.build) if name.partition(":")[0] in unused]:
            log.say(f"warning: the project does not use the define {', '.join(names)}")

    def _to_keep_whole(self, made: list[str], outputs: Collection[str], watch: Watch) -> Iterator[str]:
        """The keys of what configuring made. The build may rewrite any but the build tool's own files."""
        for path in made:
            name = path.removeprefix(f"{self.build.build_dir}/")
            if name.endswith(".ninja") or name in ("CMakeCache.txt", "Makefile"):
                yield CONTENT + path
            elif "CMakeFiles/" not in name and not name.startswith((".", "_deps/")):
                yield EXISTENCE + path
        yield from (OUTPUT + path for path in outputs if watch.is_in_source(path) and os.path.exists(path))

    def _take_back_outputs(self) -> None:
        """Whether they are still right is for the ledger to tell."""
        folder = self.build.build_dir
        for path in (*Ledger(self.build.ledger).outputs, *(str(folder / name) for name in _NINJAS_OWN)):
            old = self._previous / os.path.relpath(path, folder)
            is_wanted = os.path.basename(path) in _NINJAS_OWN or not os.path.lexists(path)
            if path.startswith(f"{folder}/") and is_wanted and (old.is_symlink() or old.is_file()):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                old.replace(path)
        fs.remove(self._previous)

    def lay_out(self) -> None:
        """The configure step has."""

    def given(self) -> Collection[str]:
        if (made := fs.load(self._configured)) is None:
            self.build.receipt("configure").unlink(missing_ok=True)
            raise Error(f"{self.build.project.shown(self._configured)} is damaged.", "Run again; it is made anew.")
        return set(made)

    def is_as_laid_out(self, path: str, world: World) -> bool:
        status = world.status(path)
        is_ninjas = os.path.basename(path) in _NINJAS_OWN
        return is_ninjas or not status or status.st_ctime_ns <= self._configured.stat().st_mtime_ns

    def empty(self) -> None:
        given = self.given()
        for path in _contents(self.build.build_dir):
            if path not in given:
                fs.remove(Path(path))

    def _ninja(self, *arguments: str) -> str:
        return capture([self.build.plan.ninja, "-t", *arguments], cwd=self.build.build_dir).text

    def obsolete(self, ledger: Ledger) -> set[str]:
        if self._generator != "Ninja":  # make has read its Makefiles, so the ledger sees to a change in them
            return set() if self._generator.endswith("Makefiles") else set(ledger.jobs)
        live = set(map(digest, self._ninja("commands", "--", *self.build.recipe.targets).splitlines()))
        return {key for key, job in ledger.jobs.items() if job.parent == _JOB and job.command not in live}

    def forget(self, outputs: Collection[str]) -> None:
        """Ninja makes again what its log lacks."""
        log = self.build.build_dir / ".ninja_log"
        if outputs and log.is_file():
            lines = os.fsdecode(log.read_bytes()).splitlines(keepends=True)
            kept = (line for line in lines if not set(line.split("\t")[3:4]).intersection(outputs))
            fs.write(log, os.fsencode("".join(kept)))

    def keeps_times(self, path: str) -> bool:
        return False

    def run(self, watch: Watch, log: Log, ledger: Ledger) -> Iterator[str]:
        build, budget = self.build, self.build.plan.budget
        targets = list(build.recipe.targets)
        # Before 4.4, make refuses a jobserver that is a named pipe.
        shares_jobs = self._generator == "Ninja" and not re.search(
            rb"\bg?make\b|-stamp/", (build.build_dir / "build.ninja").read_bytes()
        )
        with budget.claim(most=1 if shares_jobs else budget.jobs) as jobs:
            if shares_jobs:
                command = [build.plan.ninja, "--", *targets]
                env = {"MAKEFLAGS": f"-j{budget.jobs} --jobserver-auth=fifo:{budget.fifo}"}
            else:
                command = [build.plan.cmake, "--build", ".", "--config", build.type, "--parallel", str(jobs)]
                command, env = command + (["--target", *targets] if targets else []), {}
            result = watch.run(_JOB, command, build.build_dir, env)
        if result.code:
            raise log.failure(command, result, f"cannot build {build.name}")
        yield _JOB

    def show_known_inputs(self, watch: Watch) -> None:
        targets = ["--target", *self.build.recipe.targets] if self.build.recipe.targets else []
        command = [self.build.plan.cmake, "--build", ".", "--config", self.build.type, *targets]
        watch.run(_JOB, command, self.build.build_dir)

    def in_terms_of_the_source(self, seen: Seen, world: World) -> Seen:
        return seen

    def install(self, log: Log) -> Seen:
        return self.install_to(self.build.install_dir, log)

    def install_to(self, prefix: Path, log: Log, *options: str) -> Seen:
        """Returns what it read, outside the build folder."""
        build = self.build
        fs.remove(prefix)
        prefix.mkdir()
        command: Command = [build.plan.cmake, "--install", build.build_dir, "--prefix", prefix, *options]
        watch = Watch(build, log, "install", for_tools(build, "cmake"))
        watch.passing.append(str(prefix))
        watch.start()
        if (result := watch.run("install", command, build.build_dir)).code:
            raise log.failure(command, result, f"cannot install {build.name}")
        trace = watch.finish()
        watch.observer.close()
        outputs = trace.outputs
        keys = {key for job in trace.jobs.values() for key in job.inputs if not self._is_made(key, watch, outputs)}
        world = watch.world(outputs, keys)
        return world.states(filter(None, fewest(keys, world, outputs).values()))
