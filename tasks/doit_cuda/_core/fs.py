"""Reads and writes files so that a kill or a full disk leaves the old state or the new one."""

import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch name beside `path`, and moves that file over `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def write(path: Path, content: bytes | str, *, mode: int | None = None) -> None:
    """With `mode`, the file has exactly those permissions before it has any content."""
    with replacing(path) as scratch, open(os.open(scratch, _CREATE, 0o666 if mode is None else 0o600), "wb") as file:
        if mode is not None:
            os.fchmod(file.fileno(), stat.S_IMODE(mode))
        file.write(content if isinstance(content, bytes) else content.encode(errors="backslashreplace"))


@contextmanager
def delivering(path: Path) -> Iterator[Path]:
    """Is `replacing` for a path that the user chose: a link stays a link, and a device or pipe is written to."""
    if path.exists() and not path.is_file():
        yield path
    else:
        with replacing(Path(os.path.realpath(path))) as scratch:
            yield scratch


def save(path: Path, value: Any) -> None:
    """Writes JSON with a checksum, so that `load` notices any damage."""
    body = json.dumps(value).encode()
    write(path, b'["%s",%s]' % (digest(body).encode(), body))


def load(path: Path) -> Any:
    """Returns what `save` wrote, or None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, body = content[2:34], content[36:-1]  # ["CHECKSUM",BODY]
    return json.loads(body) if checksum == digest(body).encode() else None


def as_loaded(value: Any) -> Any:
    """Returns the value as `load` would give it back, with lists for tuples."""
    return json.loads(json.dumps(value))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def sha256(path: Path | str) -> str:
    with open(path, "rb") as file:
        return sha256_of_open_file(file)


def sha256_of_open_file(file: BinaryIO) -> str:
    """Reads on from the file's position."""
    total = hashlib.sha256()
    while block := file.read(1 << 18):
        total.update(block)
    return total.hexdigest()


def remove(path: Path) -> None:
    """Removes a file, link or tree if there is one. Links are never followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # packages ship read-only folders
        for folder, _, _ in os.walk(path):
            os.chmod(folder, stat.S_IRWXU)
        shutil.rmtree(path)


def remove_unless_filled(path: str | Path) -> None:
    """Removes a file, a link or an empty folder, if it is there."""
    with suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            os.rmdir(path)
        else:
            os.unlink(path)


def is_no_source(names: Collection[str]) -> bool:
    """Tells whether a folder with these entries is a virtual environment, a cache or a CMake build folder."""
    is_cmakes = "CMakeCache.txt" in names and "CMakeFiles" in names and "CMakeLists.txt" not in names
    return is_cmakes or "pyvenv.cfg" in names or "CACHEDIR.TAG" in names


def folders(root: Path, skip: frozenset[str] = frozenset()) -> dict[str, list[str]]:
    """Returns the files and links of each folder under `root`. A key is "" for `root`, and otherwise ends in a slash.

    The paths in `skip`, version control, caches, virtual environments and CMake build folders are left out.
    """
    found: dict[str, list[str]] = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            entries = list(os.scandir(os.path.join(root, prefix)))
        except OSError:
            continue
        if prefix and is_no_source([entry.name for entry in entries]):
            continue
        found[prefix] = []
        for entry in entries:
            if entry.name in (".git", "__pycache__") or entry.path in skip:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{entry.name}/")
            else:
                found[prefix].append(entry.name)
    return found


def walk(root: Path, skip: frozenset[str] = frozenset()) -> list[str]:
    """Returns the files and links that `folders` finds, as sorted names relative to `root`."""
    return sorted(prefix + name for prefix, names in folders(root, skip).items() for name in names)


def next_tick(folder: Path) -> int:
    """Waits for the file system's clock to tick, and returns its time, which is later than every change so far."""
    marker = folder / ".clock"
    marker.touch()
    first = now = marker.stat().st_ctime_ns
    deadline = time.monotonic() + 2.1  # some file systems count whole seconds
    while now == first and time.monotonic() < deadline:
        time.sleep(0.001)
        marker.touch()
        now = marker.stat().st_ctime_ns
    return now


def is_full(folder: Path) -> bool:
    """Tells whether the folder's disk is full. Some tools do not notice that, or name some other cause."""
    space = os.statvfs(folder)
    free_bytes = space.f_bavail * space.f_frsize
    return space.f_blocks > 0 and free_bytes < 256 * 1024


def safe_name(text: str) -> str:
    """Makes `text` fit to be part of a file name: short enough, and with no slash or control character."""
    name = "".join("_" if char in "/\\" or not char.isprintable() else char for char in text)
    return name.encode()[:180].decode(errors="ignore")
