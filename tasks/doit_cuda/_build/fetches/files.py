"""The files that CMake downloads, also for FetchContent and ExternalProject. download.cmake is the other side."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from ..._core import fs
from ..._project.project import Project
from ..._store import downloads

SCRIPT = Path(__file__).with_name("download.cmake")
_MISSING = "missing"
_FAILED = "failed"


class Files:
    """Each file is kept under its checksum in sources/, of the cache and of package_dir."""

    def __init__(self, project: Project, folder: Path) -> None:
        """CMake and we meet in `folder`."""
        self._project, self._folder = project, folder
        self._store = project.writable_cache("sources")

    def _find(self, checksum: str) -> Path | None:
        places = [*downloads.in_package_dir(self._project, f"sources/{checksum}"), self._store / checksum]
        return next((path for path in places if path.is_file() and fs.sha256(path) == checksum), None)

    def offer(self, checksums: Mapping[str, str], *, is_strict: bool) -> None:
        """Tells CMake each address's checksum, and where its file is. `is_strict` refuses all other addresses."""
        variables = {"offline": str(self._project.settings.offline), "strict": str(is_strict)}
        for name, checksum in checksums.items():
            identifier = hashlib.sha256(os.fsencode(name)).hexdigest()
            variables[f"checksum_{identifier}"] = checksum
            if path := self._find(checksum):
                variables[f"copy_{identifier}"] = f"file://{quote(os.fsencode(path))}"
        lines = (f'set(_doit_cuda_{name} "{value}")\n' for name, value in variables.items())
        fs.write(self._folder / "pins.cmake", "".join(lines))

    def take_downloads(self) -> tuple[dict[str, str], set[str], set[str]]:
        """Returns the new downloads' checksums, the addresses that were missing offline, and those that failed."""
        notes = self._folder / "downloads"
        lines = os.fsdecode(notes.read_bytes()).splitlines() if notes.exists() else []
        notes.unlink(missing_ok=True)
        results = {name: result for result, _, name in (line.partition(" ") for line in lines)}
        missing = {name for name, result in results.items() if result == _MISSING}
        failed = {name for name, result in results.items() if result == _FAILED}
        return {name: results[name] for name in results if name not in missing | failed}, missing, failed

    def keep(self, checksum: str) -> None:
        """Puts a new download in the cache and, for `doit download`, any download in package_dir."""
        with suppress(FileNotFoundError), fs.replacing(self._store / checksum) as scratch:
            shutil.move(self._folder / checksum, scratch)
        if self._project.downloading:
            downloads.carry_source(self._project, self._store / checksum)
