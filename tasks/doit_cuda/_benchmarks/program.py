"""The files that a benchmark's command stands for, on this machine."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from .._build.plan import Build
from .._errors import Error
from .._project import Project
from .benchmark import BUILD, Benchmark


def words(benchmark: Benchmark, build: Build | None) -> list[str]:
    return [word.replace(BUILD, str(build.build_dir)) if build else word for word in benchmark.command]


def locate(project: Project, benchmark: Benchmark, word: str, env: Mapping[str, str]) -> Path:
    """The program, as a shell would find it."""
    advice = (
        "Name a program with binary=, or leave it out." if benchmark.program else "Correct the benchmark's command."
    )
    if "/" not in word:
        if found := shutil.which(word, path=env.get("PATH")):
            return project.root / found
        if (project.root / word).is_file():
            advice = f'For the file in the project, write "./{word}".'
        raise Error(f"{word} was not found on PATH.", advice)
    path = project.root / word
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise Error(f"{project.shown(path)} {'is not executable' if path.is_file() else 'is not a file'}.", advice)
    return path


def named_files(project: Project, benchmark: Benchmark) -> list[str]:
    """The words of the command that are files, such as a script and its data; also after the = of an option."""
    candidates = (part for word in benchmark.command for part in (word, word.partition("=")[2]))
    return list(dict.fromkeys(word for word in candidates if word and os.path.isfile(project.root / word)))
