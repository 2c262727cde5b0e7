"""Gives a build the programs of its packages, in a folder near the start of PATH."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..._core import fs
from ..environment import programs_dir
from ..plan import Build
from .package_names import Package

_INTERPRETER_ON_PATH = re.compile(rb"#! ?/usr/bin/env +([\w.+-]+) *\n")
_GCC_DRIVER = re.compile(r"(.+-)?(gcc|g\+\+|gfortran|cc|c\+\+)(-\d+)?")
# conda's GCC prefers its own ld to the wrapper in COMPILER_PATH, which gives the linker the packages' run paths.
_USE_OUR_LINKER = ' ${COMPILER_PATH:+"-B$COMPILER_PATH"}'


def list_programs(package: Package, folder: Path) -> tuple[str, ...]:
    """Returns the programs that are to hide the machine's of the same names.

    apt brings only what the machine lacks, but conda brings all that a package needs, such as a Python for Meson.
    """
    if (folder / "conda-meta").is_dir():
        paths = [folder / name for name in _list_own_conda_files(package, folder) if os.path.dirname(name) == "bin"]
    else:
        paths = [path for pattern in ("usr/bin/*", "bin/*", "usr/sbin/*", "sbin/*") for path in folder.glob(pattern)]
    return tuple(sorted(str(path) for path in paths if path.is_file() and os.access(path, os.X_OK)))


def _list_own_conda_files(package: Package, folder: Path) -> list[str]:
    names = {re.split(r"[\s=<>!~\[]", spec)[0].lower() for manager, spec in package.sources if manager == "conda"}
    # A record is called NAME-VERSION-BUILD.json.
    records = [path for path in folder.glob("conda-meta/*.json") if path.name.rsplit("-", 2)[0] in names]
    return [name for path in records for name in json.loads(path.read_bytes())["files"]]


def write_scripts(build: Build, programs: Sequence[str]) -> list[Path]:
    """Returns the scripts. A link would not do, as a program may look for its data beside its argv[0]."""
    scripts = []
    for program in map(Path, programs):
        script = programs_dir(build) / program.name
        if not script.exists():  # the first package in the recipe wins
            command = shlex.join([*_find_own_interpreter(program), str(program)])
            if _GCC_DRIVER.fullmatch(program.name):
                command += _USE_OUR_LINKER
            fs.write(script, os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'), mode=0o755)
            scripts.append(script)
    return scripts


def _find_own_interpreter(program: Path) -> list[str]:
    """A script that takes its interpreter from PATH needs the one that came with it, which has its modules."""
    with open(program, "rb") as file:
        match = _INTERPRETER_ON_PATH.match(file.readline(256))
    interpreter = program.with_name(match[1].decode()) if match else None
    return [str(interpreter)] if interpreter and interpreter.exists() else []
