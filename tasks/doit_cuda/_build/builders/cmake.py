"""A CMake project."""

import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from ..._core import fs
from ..._core.log import Log
from ..._core.process import Command, Result, capture
from ..._store import programs
from ..._store.keys import digest_of
from ..._trace.inputs import Input, Kind, States
from ..._trace.jobs import Job, Trace
from .. import placeholders
from ..observed_run import ObservedRun
from . import cmake_fetch_content, cmake_options
from .builder import Builder, Configured
from .cmake_detection import Detection
from .cmake_folder import CMakeFolder

_JOB = "build"


class CMake(Builder):
    @cached_property
    def folder(self) -> CMakeFolder:
        return CMakeFolder(self.build)

    @cached_property
    def _generator(self) -> str:
        return cmake_options.choose_generator(self.build)

    @cached_property
    def _defines(self) -> dict[str, str]:
        return cmake_options.choose_defines(self.build)

    def describe(self) -> object:
        return [self._generator, cmake_options.without_ccache(self._defines), self.build.recipe.targets]

    def configure(self, log: Log) -> Configured:
        build = self.build
        run = ObservedRun(build, "cmake", "configure", log)
        detection = Detection(build, self._defines, run)
        self.folder.set_aside()
        while True:
            command, result = self._run_cmake(run, detection)
            trace = run.finish()
            cmake_fetch_content.check(build, trace)
            if result.code:
                raise log.make_error(command, result, f"cannot configure {build.name}")
            outputs = trace.outputs
            inputs = trace.inputs | run.guess_unobserved_inputs(trace)
            inputs = {each for each in inputs if not run.is_own_product(each, outputs)} | detection.inputs
            states = run.take_states(inputs, outputs)
            if not run.find_edited(trace, states, outputs):
                break
        toolchain = detection.finish(trace, states)
        fs.write(cmake_options.toolchain_file(build), toolchain)
        run.observer.remove_files()
        self._warn_of_unused_defines(result, log)
        states |= run.take_snapshot(outputs).states(self._list_products(run, trace))
        self.folder.take_back_outputs()
        is_complete = not (trace.unobserved or cmake_fetch_content.came_by_network(build, trace))
        return Configured(states, toolchain, trace.is_blind, is_complete)

    def _run_cmake(self, run: ObservedRun, detection: Detection) -> tuple[Command, Result]:
        """first.cmake shortens the detection of the compilers. If CMake fails in that, it runs again without."""
        build = self.build
        for is_retry in (False, True):
            cmake_fetch_content.set_aside(build, self.folder.previous)
            fs.remove(build.build_dir)
            build.build_dir.mkdir()
            defines = {"CMAKE_PROJECT_TOP_LEVEL_INCLUDES": str(Path(__file__).with_name("first.cmake"))}
            defines |= self._defines | cmake_fetch_content.restore(build, self.folder.previous) | detection.restore()
            if is_retry:
                defines["DOIT_CUDA_PLAIN_DETECTION"] = "ON"
            command = [programs.find("cmake"), "-S", str(build.source_subdir), "-B", str(build.build_dir)]
            command += ["-G", self._generator, *(f"-D{name}={value}" for name, value in defines.items())]
            with build.plan.budget.claim():
                run.start(is_retry=is_retry)
                result = run.attempt("configure", command, build.build_dir)
            if not (build.build_dir / ".detecting").exists():
                break
        return command, result

    def _warn_of_unused_defines(self, result: Result, log: Log) -> None:
        unused = result.text.partition("Manually-specified variables were not used")[2].split()
        names = [name for name in placeholders.fill_defines(self.build) if name.partition(":")[0] in unused]
        if names:
            log.say(f"warning: the project does not use the define {', '.join(names)}")

    def _list_products(self, run: ObservedRun, trace: Trace) -> Iterator[Input]:
        """Yields what configuring made. The build may rewrite any of it but the build tool's own files."""
        yield Input(Kind.CONTENT, str(cmake_options.toolchain_file(self.build)))
        for path in self.folder.note_configured():
            name = path.removeprefix(f"{self.build.build_dir}/")
            if name.endswith(".ninja") or name in ("CMakeCache.txt", "Makefile"):
                yield Input(Kind.CONTENT, path)
            elif "CMakeFiles/" not in name and not name.startswith((".", "_deps/")):
                yield Input(Kind.EXISTENCE, path)
        for path in trace.outputs:
            if run.is_in_source(path) and os.path.exists(path):
                yield Input(Kind.OUTPUT, path)

    def _build_command(self) -> list[str]:
        targets = ["--target", *self.build.recipe.targets] if self.build.recipe.targets else []
        return [programs.find("cmake"), "--build", ".", "--config", self.build.type, *targets]

    def _ccache_variables(self, run: ObservedRun) -> dict[str, str]:
        """ccache looks at the compiler's driver alone, and not at the programs behind it."""
        files = [str(cmake_options.toolchain_file(self.build)), run.env.get("CCACHE_EXTRAFILES")]
        return {"CCACHE_EXTRAFILES": ":".join(filter(None, files))}

    def compile(self, run: ObservedRun, log: Log) -> None:
        build, budget, env = self.build, self.build.plan.budget, self._ccache_variables(run)
        if self._can_use_jobserver():
            env["MAKEFLAGS"] = f"-j{budget.jobs} --jobserver-auth=fifo:{budget.fifo}"
            with budget.claim():
                run.run(_JOB, [programs.find("ninja"), "--", *build.recipe.targets], build.build_dir, env)
        else:
            with budget.claim(most=budget.jobs) as jobs:
                run.run(_JOB, [*self._build_command(), "--parallel", str(jobs)], build.build_dir, env)

    def _can_use_jobserver(self) -> bool:
        """Before 4.4, make refuses a jobserver that is a named pipe, so Ninja must start no make."""
        if self._generator != "Ninja":
            return False
        return not re.search(rb"\bg?make\b|-stamp/", (self.build.build_dir / "build.ninja").read_bytes())

    def reveal_prerequisites(self, run: ObservedRun) -> None:
        run.attempt(_JOB, self._build_command(), self.build.build_dir, self._ccache_variables(run))

    def find_obsolete_jobs(self, jobs: Collection[Job]) -> set[str]:
        if self._generator.endswith("Makefiles"):  # make has read its Makefiles, so a change in them is observed
            return set()
        if self._generator != "Ninja":
            return {job.id for job in jobs}
        command = [programs.find("ninja"), "-t", "commands", "--", *self.build.recipe.targets]
        current = set(map(digest_of, capture(command, cwd=self.build.build_dir).text.splitlines()))
        return {job.id for job in jobs if job.parent == _JOB and job.command not in current}

    def install(self, log: Log) -> States:
        return self.install_to(self.build.install_dir, log)

    def install_to(self, prefix: Path, log: Log, *options: str) -> States:
        """Returns the states of what the install read outside the build folder."""
        build = self.build
        fs.remove(prefix)
        prefix.mkdir()
        run = ObservedRun(build, "cmake", "install", log)
        run.ignored_folders.append(str(prefix))
        run.start()
        command: Command = [programs.find("cmake"), "--install", build.build_dir, "--prefix", prefix, *options]
        run.run("install", command, build.build_dir)
        trace = run.finish()
        run.observer.remove_files()
        outputs = trace.outputs
        return run.take_states({each for each in trace.inputs if not run.is_own_product(each, outputs)}, outputs)
