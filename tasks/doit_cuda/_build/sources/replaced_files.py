"""Saves each file of the user's that a project's own build is about to overwrite or remove in the source.

A rerun writes each generated file again, and CMake empties the folder of a dependency that it downloads again. The
observer asks before any such change, so we need not foresee which files a build will touch.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from ..._core import fs
from ..._core.log import Log
from ..._core.text import list_briefly
from ..._trace.inputs import is_litter
from ..plan import Build
from . import edits
from .users_files import is_compiled


class ReplacedFiles:
    def __init__(self, build: Build, is_the_users: Callable[[str], bool]) -> None:
        """`is_the_users` takes a file's name in the source, and is false for what an earlier build left there."""
        self._build, self._is_the_users = build, is_the_users
        self._backup = edits.name_backup_folder(build)
        self._real_source = Path(os.path.realpath(build.source))
        self._asked: set[Path] = set()
        #: The saved files, and the folders of the saved repositories.
        self._saved: set[Path] = set()

    def save(self, real_path: str) -> None:
        path = Path(real_path)
        if not path.is_relative_to(self._real_source) or path in self._asked:
            return
        self._asked.add(path)
        name = path.relative_to(self._real_source)
        if ".git" in name.parts:
            unit = Path(*name.parts[: name.parts.index(".git") + 1])
            is_worth_saving = unit in self._saved or edits.has_local_work(self._real_source / unit)
        else:
            unit, is_ours = name, ".work" in name.parts or any(map(is_litter, name.parts))
            is_worth_saving = not is_ours and self._is_the_users(str(name)) and not is_compiled(real_path)
        if is_worth_saving:
            (self._backup / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, self._backup / name)
            self._saved.add(unit)

    def drop_needless_copies(self, log: Log) -> set[str]:
        """Says where the other copies are. Returns the paths that are still as the user left them."""
        project, unchanged, replaced = self._build.project, set(), []
        for name in sorted(self._saved):
            path, copy = self._build.source / name, self._backup / name
            if name.name == ".git":
                is_unchanged = edits.has_local_work(path)
                (copy / "refs").mkdir(exist_ok=True)  # git needs this folder, even if it is empty
            else:
                is_unchanged = project.cache.digest(str(copy)) == project.cache.digest(str(path))
            if not is_unchanged:
                replaced.append(project.shown(path))
                continue
            unchanged.add(str(path))
            fs.remove(copy)
            for folder in name.parents:
                fs.remove_unless_filled(self._backup / folder)
        if replaced:
            log.say(
                f"warning: the project has replaced your {list_briefly(replaced)}; see {project.shown(self._backup)}"
            )
        return unchanged
