"""CMake's build folder. It is configured from empty, because a removed -D or file would live on in the old one."""

import os
from collections.abc import Collection
from pathlib import Path

from ..._core import fs
from ..._core.errors import Error
from ..._trace.inputs import Snapshot
from ..job_graph import JobGraph
from ..observed_run import list_contents
from ..plan import Build
from .build_folder import NINJAS_OWN_FILES, BuildFolder
from .cmake_options import choose_generator


class CMakeFolder(BuildFolder):
    def __init__(self, build: Build) -> None:
        self._build = build
        #: Holds the last build while CMake configures.
        self.previous = build.type_dir / "build.old"
        self._configured_file = build.type_dir / "configured.json"

    def set_aside(self) -> None:
        folder = self._build.build_dir
        if folder.is_dir() and not folder.is_symlink() and not self.previous.exists():
            folder.rename(self.previous)

    def note_configured(self) -> list[str]:
        """Returns all that configuring made, which the build must leave in place."""
        paths = list_contents(self._build.build_dir)
        fs.save(self._configured_file, paths)
        return paths

    def take_back_outputs(self) -> None:
        """Whether the outputs of the last build are still right is for the job graph to tell."""
        folder = self._build.build_dir
        ninjas_own = {str(folder / name) for name in NINJAS_OWN_FILES}
        for path in JobGraph(self._build).outputs | ninjas_own:
            old = self.previous / os.path.relpath(path, folder)
            is_wanted = os.path.basename(path) in NINJAS_OWN_FILES or not os.path.lexists(path)
            if path.startswith(f"{folder}/") and is_wanted and (old.is_symlink() or old.is_file()):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                old.replace(path)
        fs.remove(self.previous)

    @property
    def basis(self) -> object:
        return [choose_generator(self._build), self._build.recipe.targets]

    def protected_files(self) -> Collection[str]:
        paths = fs.load(self._configured_file)
        if paths is None:
            self._build.receipt("configure").unlink(missing_ok=True)
            raise Error(
                f"{self._build.project.shown(self._configured_file)} is damaged.", "Run again; it is made anew."
            )
        return set(paths)

    def empty(self) -> None:
        protected = self.protected_files()
        for path in list_contents(self._build.build_dir):
            if path not in protected:
                fs.remove(Path(path))

    def is_edited(self, path: str, now: Snapshot) -> bool:
        status = now.status(path)
        return status is not None and status.st_ctime_ns > self._configured_file.stat().st_mtime_ns

    def invalidate(self, outputs: Collection[str]) -> None:
        """Ninja makes again what its log lacks. The fourth field of a line there is an output."""
        ninja_log = self._build.build_dir / ".ninja_log"
        if outputs and ninja_log.is_file():
            lines = os.fsdecode(ninja_log.read_bytes()).splitlines(keepends=True)
            kept = (line for line in lines if not any(path in outputs for path in line.split("\t")[3:4]))
            fs.write(ninja_log, os.fsencode("".join(kept)))
