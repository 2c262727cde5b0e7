"""A toolkit, a compiler or a Python from conda-forge, unpacked once for all projects."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .._core.errors import Error
from .._project.lockfile import Entry
from .._project.project import Project
from . import conda, downloads
from .folders import find_shared, make_shared, scratch_folder
from .keys import digest_of


class CondaTool(NamedTuple):
    """Each version lies in KIND/NAME-VERSION-DIGEST in the cache, and its archives in NAME-VERSION in package_dir."""

    kind: str
    name: str
    #: How many parts of the version go into the names of those folders.
    version_parts: int
    #: The tool's name in messages, with {version} in it.
    title: str
    #: Gives the conda specs for a version. The first spec names the package whose version is the tool's.
    specs: Callable[[str], list[str]]
    #: Adds to a newly unpacked folder what the packages lack.
    finish: Callable[[Path], None] = lambda folder: None

    def find(self, project: Project, version: str = "*") -> Path | None:
        return next(iter(find_shared(project, self.kind, f"{self.name}-{version}-*")), None)

    def find_exactly(self, project: Project, entry: Entry) -> Path | None:
        return next(iter(find_shared(project, self.kind, self._folder_name(entry))), None)

    def find_in_package_dir(self, project: Project, version: str) -> Path | None:
        """An empty `version` stands for any version."""
        start = f"{self.name}-{version}." if version else ""
        folders = downloads.in_package_dir(project, f"{self.name}-[0-9]*")
        return next((folder for folder in folders if f"{folder.name}.".startswith(start)), None)

    def can_be_installed(self, project: Project, version: str) -> bool:
        return not project.settings.offline or bool(self.find_in_package_dir(project, version))

    def solve(self, project: Project, version: str) -> Entry:
        """Returns the newest archives that the channel has for a version."""
        specs = self.specs(version)
        archives = conda.solve(project, specs)
        versions = {archive.name: archive.version for archive in archives}
        return Entry(version=versions[specs[0].split()[0]], archives=archives)

    def install(self, project: Project, version: str) -> Path:
        """Installs the version that package_dir holds, or else the channel's newest."""
        if not self.can_be_installed(project, version):
            noun = self.kind.removesuffix("s")
            raise Error(f"offline=true forbids downloading a {noun}.", downloads.OFFLINE_ADVICE)
        carried = self.find_in_package_dir(project, version)
        if not carried:
            return self.install_exactly(project, self.solve(project, version))
        version = carried.name.removeprefix(f"{self.name}-")
        archives = conda.solve_in(carried, self.specs(version))
        return self.install_exactly(project, Entry(version=version, archives=archives))

    def install_exactly(self, project: Project, entry: Entry) -> Path:
        def fill(folder: Path) -> None:
            title = self.title.format(version=entry.version)
            with scratch_folder(folder.with_name(f".{folder.name}.download")) as scratch:
                downloads.unpack(downloads.fetch_from_conda(project, entry.archives, scratch, title), folder, title)
            self.finish(folder)

        return make_shared(project, self.kind, self._folder_name(entry), fill)

    def carry(self, project: Project, entry: Entry, package_dir: Path) -> None:
        """Puts the archives into package_dir, for a machine with no network."""
        title = self.title.format(version=entry.version)
        downloads.fetch_from_conda(project, entry.archives, package_dir / self._label(entry), title)

    def _label(self, entry: Entry) -> str:
        return f"{self.name}-{'.'.join(entry.version.split('.')[: self.version_parts])}"

    def _folder_name(self, entry: Entry) -> str:
        return f"{self._label(entry)}-{digest_of(sorted(archive.sha256 for archive in entry.archives))[:12]}"
