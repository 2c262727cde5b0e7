"""Writes a .tar.gz of one folder, with a list of checksums that `sha256sum -c SHA256SUMS` takes."""

import gzip
import hashlib
import io
import os
import tarfile
from collections.abc import Container, Iterable
from pathlib import Path

from .._core import fs


def write(
    path: Path, folder: str, files: Iterable[tuple[str, bytes]], *, executable: Container[str] = (), mtime: int = 0
) -> None:
    """`files` are names within `folder`, and their content. The same arguments give the same bytes."""
    with (
        fs.replacing(path) as scratch,
        open(scratch, "wb") as raw,
        gzip.GzipFile("", "wb", 6, raw, mtime=mtime) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):

        def add(name: str, content: bytes) -> None:
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size, member.mtime = len(content), mtime
            member.mode = 0o755 if name in executable else 0o644
            archive.addfile(member, io.BytesIO(content))

        sums = []
        for name, content in files:
            add(name, content)
            sums.append(f"{hashlib.sha256(content).hexdigest()}  {name}\n")
        add("SHA256SUMS", os.fsencode("".join(sums)))
