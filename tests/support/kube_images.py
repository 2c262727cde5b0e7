"""Container images made of this machine's own programs, since the test cluster reaches no registry."""

import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

IMAGE = "docker.io/library/ubuntu:24.04"
PAUSE = "localhost/pause:1"
PROGRAMS = ("dash", "bash", "ldd", "getconf", "tar", "gzip", "sed", "grep", "flock", "dmesg")
_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ACCOUNTS = {
    "etc/passwd": b"root:x:0:0::/root:/bin/bash\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
}


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True, env={"PATH": _PATH}).stdout


def _files():
    """By their names in the image, where all is under /usr."""
    programs = re.findall(r"(?m)^(?:/usr)?/bin/.+", _output("dpkg-query", "--listfiles", "coreutils"))
    programs += [shutil.which(name, path="/usr/bin:/bin") for name in PROGRAMS]
    libraries = set(re.findall(r"(/\S+) \(0x", _output("ldd", *programs)))
    libc = next(Path(path) for path in libraries if path.endswith("/libc.so.6"))
    libraries |= {str(libc.with_name(name)) for name in _LIBRARIES}
    return {"usr" + path.removeprefix("/usr"): Path(path).read_bytes() for path in [*programs, *sorted(libraries)]}


def _tar(files, folders=(), links=()):
    def entry(name, **fields):
        info = tarfile.TarInfo(name)
        for field, value in fields.items():
            setattr(info, field, value)
        return info

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, mode in folders:
            archive.addfile(entry(name, type=tarfile.DIRTYPE, mode=mode))
        for name, content in files.items():
            archive.addfile(entry(name, size=len(content), mode=0o755), io.BytesIO(content))
        for name, target in links:
            archive.addfile(entry(name, type=tarfile.SYMTYPE, linkname=target))
    return buffer.getvalue()


def archive():
    """Both images, as `docker save` would write them. They share their one layer."""
    files = _files() | _ACCOUNTS
    parents = sorted({str(parent) for name in files for parent in Path(name).parents[:-1]})
    folders = [*((name, 0o755) for name in [*parents, "root", "usr/local", "var"]), ("tmp", 0o1777)]
    links = [*((name, f"usr/{name}") for name in ("bin", "lib", "lib64")), ("usr/bin/sh", "dash")]
    layer = _tar(files, folders, links)
    common = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    documents = {
        "main.json": common | {"config": {"Env": [f"PATH={_PATH}"], "Cmd": ["/bin/bash"]}},
        "pause.json": common | {"config": {"User": "65535:65535", "Entrypoint": ["/bin/sleep", "infinity"]}},
        "manifest.json": [
            {"Config": config, "RepoTags": [name], "Layers": ["layer.tar"]}
            for config, name in (("main.json", IMAGE), ("pause.json", PAUSE))
        ],
    }
    return _tar({"layer.tar": layer} | {name: json.dumps(value).encode() for name, value in documents.items()})
