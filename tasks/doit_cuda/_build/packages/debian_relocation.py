"""Makes Debian packages, which are built for /usr, work from the folder in which they were unpacked.

The folder holds only the packages that the machine lacks. So a path leads into the folder if its file is there, and
otherwise to the machine's.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from ..._core import fs
from ..._core.log import Log
from ..._core.process import capture
from ..dynamic_linking import point_to_folder, read_binary, set_run_path

_ALTERNATIVE = re.compile(r"--(?:install|slave)\s+(/[\w./+-]+)\s+\S+\s+(/[\w./+-]+)(?=\s|$)")
_CONSTANT = re.compile(r"""^\s*(\w+)=["']?([\w./+-]+)["']?$""", re.M)
_ABSOLUTE_PATH = re.compile(rb"(?:(?<![\w./})-])|(?<=-[IL])|(?<=:-))/(?:usr|etc)(?![\w.+-])(?:/[\w.+-]+)*")
#: Many packages have files in such a folder, so a script that names it means the machine's.
_COMMON_FOLDER = re.compile(r"/etc|/usr(/[^/]+(/[^/]+-linux-gnu)?)?")
_TEXT_ENDINGS = (".pc", ".cfg", ".pm")
_LIBRARY_FOLDERS = ("usr/lib/*-linux-gnu", "lib/*-linux-gnu", "usr/lib", "lib")
_PERL_FOLDERS = ("usr/share/perl5", "usr/lib/*-linux-gnu/perl5/*")


def relocate(folder: Path, archives: Sequence[Path], log: Log) -> None:
    for archive in archives:
        _link_alternatives(folder, archive)
    paths = [folder / name for name in fs.walk(folder) if not name.startswith(("usr/share/doc/", "usr/share/man/"))]
    for link in filter(Path.is_symlink, paths):
        _mend_link(link, folder)
    library_folders = [path for pattern in _LIBRARY_FOLDERS for path in folder.glob(pattern)]
    for path in paths:
        if path.is_symlink():
            continue
        with open(path, "rb") as file:
            start = file.read(4)
        if start == b"\x7fELF":
            _set_run_path(path, folder, library_folders, log)
        elif start.startswith(b"#!") or path.name.endswith(_TEXT_ENDINGS):
            _rewrite_text(path, folder)
    _link_python_modules(folder)
    _link_installed_parts_of_gcc(folder)


def _link_alternatives(folder: Path, archive: Path) -> None:
    """The install script, which we do not run, gives automake-1.16 the name automake, and BLAS its usual names."""
    script = capture(["dpkg-deb", "--info", archive, "postinst"]).text.replace("\\\n", " ")
    variables = dict(_CONSTANT.findall(script))
    for name, target in _ALTERNATIVE.findall(Template(script).safe_substitute(variables)):
        link = Path(os.path.normpath(f"{folder}{name}"))
        is_inside = Path(os.path.realpath(link.parent)).is_relative_to(os.path.realpath(folder))
        if is_inside and os.path.lexists(f"{folder}{target}") and not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def _mend_link(link: Path, folder: Path) -> None:
    """A -dev package links libfoo.so to a file of the runtime package, which may be installed already."""
    target = os.path.normpath(link.parent / os.readlink(link))
    on_machine = target.removeprefix(str(folder))
    for candidate in (f"{folder}{on_machine}", on_machine):
        if os.path.lexists(candidate):
            if candidate != target:
                link.unlink()
                link.symlink_to(candidate)
            return


def _set_run_path(path: Path, folder: Path, library_folders: Sequence[Path], log: Log) -> None:
    """A program's own run path does not serve the libraries that its libraries need, in the linker or in the loader."""
    binary = read_binary(path)
    if not binary:
        return
    private_folders = [Path(f"{folder}{entry}") for entry in binary.run_path if entry.startswith("/")]
    candidates = (*private_folders, *library_folders)
    used = [point_to_folder(path, each) for each in candidates if any((each / name).exists() for name in binary.needs)]
    if used:
        set_run_path(path, binary, [*used, *binary.run_path], log, as_runpath=True)


def _rewrite_text(path: Path, folder: Path) -> None:
    describes_library = path.name.endswith((".pc", "-config"))  # its /usr is the package's own prefix

    def move(match: re.Match[bytes]) -> bytes:
        name = match[0].decode()
        is_ours = os.path.exists(f"{folder}{name}")
        is_common = _COMMON_FOLDER.fullmatch(name) and os.path.isdir(f"{folder}{name}")
        return os.fsencode(f"{folder}{name}") if is_ours and (describes_library or not is_common) else match[0]

    old = path.read_bytes()
    first_line, newline, rest = _ABSOLUTE_PATH.sub(move, old).partition(b"\n")
    if re.match(rb"#!.*\bperl", first_line):
        modules = [each for pattern in _PERL_FOLDERS for each in folder.glob(pattern)]
        rest = b"".join(b"use lib q{%s}; " % os.fsencode(each) for each in modules) + rest
    new = first_line + newline + rest
    if new != old:
        fs.write(path, new, mode=path.stat().st_mode)


def _link_python_modules(folder: Path) -> None:
    """Python looks beside the script that it runs. PYTHONPATH would reach every other Python of the build too."""
    scripts = folder / "usr/bin"
    for module in folder.glob("usr/lib/python3/dist-packages/*"):
        if scripts.is_dir() and not os.path.lexists(scripts / module.name):
            (scripts / module.name).symlink_to(module)


def _link_installed_parts_of_gcc(folder: Path) -> None:
    """A driver such as gfortran looks beside itself for all of GCC, much of which the machine has already."""
    for own in (*folder.glob("usr/lib/gcc/*/*"), *folder.glob("usr/libexec/gcc/*/*")):
        for installed in ("/" / own.relative_to(folder)).glob("*"):
            if not os.path.lexists(own / installed.name):
                (own / installed.name).symlink_to(installed)
