"""Python packages to install together: resolved to exact files for the lock, and carried in package_dir."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from .._core.credentials import redact
from .._core.errors import Error
from .._core.log import Log
from .._project.lockfile import Archive
from .._project.project import Project
from .._store.downloads import OFFLINE_ADVICE
from .pip import WHEELS, run_pip


class PackageSet(NamedTuple):
    requirements: Sequence[str]
    #: The index to take them from, if it is not pip's own.
    index_url: str = ""
    #: The files that the lock names for the requirements. With these, pip takes nothing else.
    archives: Sequence[Archive] = ()

    def __str__(self) -> str:
        return redact(", ".join(self.requirements))

    @contextmanager
    def _as_arguments(self) -> Iterator[list[str]]:
        index = [f"--index-url={self.index_url}"] if self.index_url else []
        if not self.archives:
            yield [*index, "--", *self.requirements]
            return
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:  # pip takes checksums only from a file
            file.writelines(f"{each.name}=={each.version} --hash=sha256:{each.sha256}\n" for each in self.archives)
            file.flush()
            yield [*index, "--no-deps", "--require-hashes", "--ignore-installed", "--requirement", file.name]

    def install(self, project: Project, python: str, log: Log) -> None:
        advice = "Check the requirement, and pip's index."
        if project.settings.offline:
            advice = f"offline=true forbids downloading. {OFFLINE_ADVICE}"
        elif self.archives:
            advice = "If the index no longer has the files that the lock names, run `doit lock update=true`."
        with self._as_arguments() as arguments:
            run_pip(project, python, "install", arguments, log, f"cannot install {self}", advice)

    def carry(self, project: Project, python: str, log: Log) -> None:
        folder = project.package_dir / WHEELS
        log.say(f"saving {self} in package_dir")
        with self._as_arguments() as arguments:
            options = [word for word in arguments if word != "--ignore-installed"]
            run_pip(project, python, "download", ["--dest", folder, *options], log, f"cannot download {self}")

    def resolve(self, project: Project, python: str, log: Log, *options: str) -> list[Archive]:
        """Returns the files that pip would install today, in an environment that has nothing."""
        with tempfile.TemporaryDirectory() as folder, self._as_arguments() as arguments:
            report = Path(folder, "report.json")
            dry_run = ["--dry-run", "--ignore-installed", "--report", str(report), *options, *arguments]
            run_pip(
                project,
                python,
                "install",
                dry_run,
                log,
                f"cannot lock {self}",
                "Check the requirement, and pip's index.",
            )
            items = json.loads(report.read_bytes())["install"]
        archives = []
        for item in items:
            name, download = canonicalize_name(item["metadata"]["name"]), item["download_info"]
            facts = download.get("archive_info", {})
            checksum = facts.get("hashes", {}).get("sha256") or facts.get("hash", "").partition("sha256=")[2]
            if not checksum:
                raise Error(
                    f"cannot lock {self}: pip gives no sha256 for {name}.", "Use an index that lists checksums."
                )
            file = unquote(os.path.basename(urlsplit(download["url"]).path))
            archives.append(Archive(name, item["metadata"]["version"], file, checksum))
        return sorted(archives)
