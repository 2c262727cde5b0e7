"""A CMake project."""

import os
import re
from functools import cached_property
from pathlib import Path

from ..._core import fs
from ..._core.log import Log
from ..._core.process import Result
from ..._store import programs
from ..._trace.inputs import Kind, States, paths_of, states_of
from .. import placeholders, strays
from ..build_folder import BuildFolder
from ..observed_run import ObservedRun
from ..run_paths import holds
from ..sources.reset import reset_source
from ..sources.users_files import UsersFiles
from . import cmake_arguments, cmake_fetch_content, cmake_options, cmake_presets, cmake_submodules
from .builder import Builder, Configured, list_staged
from .cmake_detection import Detection
from .drivers import run_ninja

# These always hold the prefix, and no job reads them.
_CMAKES_OWN = re.compile(r"CMakeCache\.txt|CMakeConfigureLog\.yaml|cmake_install\.cmake|install_\w*manifest.*\.txt")


class CMake(Builder):
    @cached_property
    def folder(self) -> BuildFolder:
        return BuildFolder(self.build, self.build.configured_dir)

    @cached_property
    def _generator(self) -> str:
        return cmake_options.choose_generator(self.build)

    @cached_property
    def _defines(self) -> dict[str, str]:
        return {name: self.with_prefix(value) for name, value in cmake_options.choose_defines(self.build).items()}

    def describe(self) -> object:
        recipe = self.build.recipe
        preset = [recipe.preset, self.build.project.settings.build_type] if recipe.preset else None
        # A recipe's define outranks a preset or a toolchain file, and our default of the same value does not.
        asked_for = sorted(placeholders.fill_defines(self.build))
        return [self._generator, cmake_options.without_ccache(self._defines), asked_for, recipe.targets, preset]

    def configure(self, log: Log) -> Configured:
        run = ObservedRun(self.build, "cmake", "configure", log)
        run.note_files_of_killed_run()
        try:
            return self._configure(run, log)
        finally:
            run.remove_events()

    def _configure(self, run: ObservedRun, log: Log) -> Configured:
        """CMake starts in an empty folder, because a removed -D or file would live on in the old one."""
        build = self.build
        detection = Detection(build, self._defines, run)
        while True:
            result = self._run_cmake(run, detection, log)
            states = run.take_states(run.inputs_outside | detection.inputs)
            if not run.was_edited(states):
                break
            cmake_fetch_content.set_aside(build)
        toolchain = detection.finish(states)
        states |= cmake_fetch_content.take_patch_states(build)
        fs.write(cmake_options.toolchain_file(build), toolchain)
        self._warn_of_unused_defines(result, log)
        cmake_presets.note_unused(build, log)
        BuildFolder(build, build.build_dir).copy_to(build.configured_dir)
        states |= run.take_output_states_outside()
        configured = (build.configured_dir / name for name in fs.walk(build.configured_dir) if "_deps/" not in name)
        states |= states_of(build.project, Kind.CONTENT, [cmake_options.toolchain_file(build), *configured])
        unobserved = bool(run.trace.root.unobserved)
        is_complete = not cmake_fetch_content.came_by_network(build, run.fetches, run.trace)
        return Configured(states, unobserved, is_complete)

    def _run_cmake(self, run: ObservedRun, detection: Detection, log: Log) -> Result:
        """first.cmake shortens the detection of the compilers. If CMake fails in that, it runs again without."""
        build = self.build
        for is_retry in (False, True):
            reset_source(build, log)
            for folder in build.own_folders:
                fs.remove(folder)
            build.build_dir.mkdir()
            preset = cmake_presets.read(build, run.env)
            defines = self._defines | cmake_fetch_content.restore(build, run.fetches)
            # CMake deletes its cache if a toolchain file names another compiler than a restored detection does.
            if not cmake_arguments.has_toolchain_file(defines, preset, run.env):
                defines |= detection.restore()
            if is_retry:
                defines["DOIT_CUDA_PLAIN_DETECTION"] = "ON"
            command = [programs.find("cmake"), "-S", str(build.source_subdir), "-B", str(build.build_dir)]
            command += ["-G", self._generator, *cmake_arguments.make(build, defines, preset, run.env)]
            with strays.made_anew(build, "configure", run.list_changes_outside):
                with build.plan.budget.claim(), run.observing():
                    result = run.attempt(command, build.build_dir)
                cmake_submodules.check_not_moved(build, run.outputs, log)
            cmake_fetch_content.check(build, run.fetches, run.trace)
            if not result.code:
                return result
            cmake_fetch_content.set_aside(build)
            if not (build.build_dir / ".detecting").exists():
                break
        error = log.make_error(command, result, f"cannot configure {build.name}")
        error.args += run.fetches.explain_failure()
        raise error

    def _warn_of_unused_defines(self, result: Result, log: Log) -> None:
        unused = result.text.partition("Manually-specified variables were not used")[2].split()
        names = [name for name in placeholders.fill_defines(self.build) if name.partition(":")[0] in unused]
        if names:
            log.say(f"warning: the project does not use the define {', '.join(names)}")

    def compile(self, run: ObservedRun, log: Log) -> None:
        build, budget, targets = self.build, self.build.plan.budget, self.build.recipe.targets
        env = cmake_options.ccache_variables(build, run.env)
        if self._generator == "Ninja":
            run_ninja(build, run, env)
            return
        command = [programs.find("cmake"), "--build", ".", "--config", cmake_options.read_build_type(build)]
        with budget.claim(most=placeholders.count_jobs(build)) as jobs:
            env["CMAKE_BUILD_PARALLEL_LEVEL"] = str(jobs)
            run.run([*command, "--target", *targets] if targets else command, build.build_dir, env)

    def install(self, log: Log) -> States:
        return self.install_to(self.build.install_dir, log)

    def depends_on_prefix(self) -> bool:
        """Searches all that CMake wrote, and not just the binaries, in which the optimiser may have split the path."""
        build = self.build
        written_elsewhere = paths_of(build.load_states("configure"), Kind.OUTPUT)
        files = [*(build.build_dir / name for name in fs.walk(build.build_dir)), *map(Path, written_elsewhere)]
        prefix = os.fsencode(build.install_dir)
        return any(holds(path, prefix) for path in files if not _CMAKES_OWN.fullmatch(path.name))

    def stage(self, prefix: Path, scratch: Path, log: Log) -> dict[Path, Path]:
        self.install_to(prefix, log, destdir=scratch)
        return list_staged(scratch)

    def install_to(self, prefix: Path, log: Log, *options: str, destdir: Path | None = None) -> States:
        """Returns the states of what the install read and wrote outside the build folder."""
        build = self.build
        prefix.mkdir(exist_ok=True)
        run = ObservedRun(build, "cmake", "install", log)
        with UsersFiles(build).left_in_place(), run.observing():
            run.ignore_folder(destdir or prefix)
            command = [programs.find("cmake"), "--install", str(build.build_dir), "--prefix", str(prefix), *options]
            command += ["--config", cmake_options.read_build_type(build)]
            run.run(command, build.build_dir, {"DESTDIR": str(destdir)} if destdir else {})
        run.remove_events()
        return run.take_states(run.inputs_outside) | run.take_output_states_outside()
