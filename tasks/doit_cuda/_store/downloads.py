"""Downloads, checks and unpacks archives: those of toolkits, compilers, Pythons, packages and `url` recipes."""

import math
import shutil
from base64 import b64encode
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from .._core import console, fs
from .._core.cache_folder import unique_name_in
from .._core.credentials import redact
from .._core.errors import Error
from .._core.process import capture
from .._project import lockfile
from .._project.lockfile import Archive
from .._project.project import Project
from .._project.recipe import leaves
from . import conda, programs
from .folders import scratch_folder

OFFLINE_ADVICE = "Run `doit download package_dir=FOLDER` with a network, and build here with that package_dir."
#: Puts the files of these archives into this folder, without checking them.
Transport = Callable[[Sequence[Archive], Path], None]
_SECONDS_OF_SILENCE = 60


def in_package_dir(project: Project, pattern: str) -> list[Path]:
    """Returns what matches in package_dir, the newest version first. `doit download` itself relies on none of it."""
    if not project.settings.package_dir or project.downloading:
        return []
    return sorted(project.package_dir.glob(pattern), reverse=True)


def carry_source(project: Project, path: Path) -> None:
    """Copies a file from sources/ of the cache to sources/ of package_dir."""
    with fs.replacing(project.package_dir / "sources" / path.name) as scratch:
        shutil.copyfile(path, scratch)


def fetch(project: Project, archives: Sequence[Archive], folder: Path, transport: Transport) -> list[Path]:
    """Makes `folder` hold these archives, each with the right checksum, and returns their paths.

    An archive that is not there yet is copied from package_dir, or else downloaded by `transport`.
    """
    carried = {path.name: path for path in in_package_dir(project, "*") + in_package_dir(project, "*/*")}
    missing = [archive for archive in archives if not _has_checksum(folder / archive.file_name, archive)]
    if missing:
        with scratch_folder(unique_name_in(folder)) as scratch:
            to_download = []
            for archive in missing:
                copy = carried.get(archive.file_name)
                # Offline, a damaged copy is all that there is, and is to be named as damaged.
                if copy and (project.settings.offline or _has_checksum(copy, archive)):
                    shutil.copyfile(copy, scratch / archive.file_name)
                else:
                    to_download.append(archive)
            if to_download:
                transport(to_download, scratch)
            for archive in missing:
                _check(scratch / archive.file_name, archive)
                (scratch / archive.file_name).replace(folder / archive.file_name)
    return [folder / archive.file_name for archive in archives]


def _has_checksum(path: Path, archive: Archive) -> bool:
    return path.is_file() and fs.sha256(path) == archive.sha256


def _check(path: Path, archive: Archive) -> None:
    found = fs.sha256(path)
    if archive.sha256 and found != archive.sha256:  # a conda channel may list no checksums
        # The file of a `url` recipe is named by its checksum, which would tell the user nothing.
        name = archive.name if archive.file == archive.sha256 else archive.file_name
        raise Error(
            f"{name} is refused: it has the sha256 {found}, not {archive.sha256}.",
            f"Run again, in case the download was damaged. If the checksum still differs, find out why "
            f"before you change the recipe or {lockfile.NAME}.",
        )


def _require_network(project: Project, what: str) -> None:
    if project.settings.offline:
        raise Error(f"{what} is needed, and offline=true forbids downloading it.", OFFLINE_ADVICE)


def fetch_from_conda(project: Project, archives: Sequence[Archive], folder: Path, title: str) -> list[Path]:
    def download(missing: Sequence[Archive], scratch: Path) -> None:
        _require_network(project, missing[0].file_name)
        megabytes = math.ceil(sum(archive.size for archive in missing) / 1e6)
        licences = ", ".join(sorted({archive.licence for archive in missing if archive.licence}))
        console.say(
            f"Downloading {title}: {len(missing)} packages, {megabytes} MB, from conda-forge. Licences: {licences}"
        )
        conda.download(missing, scratch)

    return fetch(project, archives, folder, download)


def download_url(project: Project, url: str, path: Path) -> None:
    """Copies the file at a URL, or at an absolute path, to `path`."""
    import http.client  # these two are slow to load
    import urllib.request

    if url.startswith("/"):
        url = Path(url).as_uri()
    if not url.startswith("file://"):
        _require_network(project, redact(url))
    with open(path, "wb") as file:
        try:
            parts = urlsplit(url)
            request = urllib.request.Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
            if parts.username:
                account = b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}"))
                request.add_unredirected_header("Authorization", f"Basic {account.decode()}")
            with urllib.request.urlopen(request, timeout=_SECONDS_OF_SILENCE) as response:
                shutil.copyfileobj(response, file)
        except (ValueError, http.client.InvalidURL):  # its message would show a part of the address
            raise Error(f"cannot download {redact(url)}: it is not a valid URL.", "Check url in the recipe.") from None
        except (OSError, http.client.HTTPException) as error:
            # urlopen wraps the system's error, whose full text may hold the URL's query.
            cause = getattr(error, "reason", None)
            reason = cause.strerror if isinstance(cause, OSError) and cause.strerror else error
            raise Error(f"cannot download {redact(url)}: {reason}.", "Check url in the recipe.") from None


def unpack(files: Sequence[Path], folder: Path, title: str = "", advice: str = "") -> None:
    """Unpacks conda packages, Debian packages, and tar or zip files into one folder. No install script runs."""
    conda_packages = [path for path in files if path.name.endswith(conda.ENDINGS)]
    for path in files:
        if path in conda_packages:
            continue
        name = title or str(path)
        if path.suffix != ".deb":
            # CMake's tar reads every format, zip too, and keeps modes, times and links.
            tar = [programs.find("cmake"), "-E", "tar"]
            env = {"LC_ALL": "C.UTF-8"}
            _refuse_escapes(capture([*tar, "tf", path], env=env, timeout=None).text.splitlines(), name)
            result = capture([*tar, "xf", path], cwd=folder, env=env, timeout=None)
        elif shutil.which("dpkg-deb"):
            result = capture(["dpkg-deb", "--extract", path, folder], timeout=None)
        else:
            raise Error(f"cannot unpack {path}: dpkg-deb is missing.", "Run `doit download` on a system like this one.")
        if result.code:
            advice = "Free some disk space and run again." if fs.is_full(folder) else advice
            raise Error(f"cannot unpack {name}: {result.complaint}", advice)
    if conda_packages:
        conda.install(conda_packages, folder)


def _refuse_escapes(members: Sequence[str], title: str) -> None:
    """A member may leave the folder by its own name, or through a link that an earlier member makes."""
    files_and_links = {Path(name) for name in members if not name.endswith("/")}
    escaping = [name for name in members if leaves(name) or files_and_links.intersection(Path(name).parents)]
    if escaping:
        raise Error(f"cannot unpack {title}: {escaping[0]} would land outside its folder.")
