"""The files that a benchmark's command stands for, on this machine."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from .._core import fs
from .._core.errors import Error
from .._project.benchmark import BUILD, Benchmark
from .._project.project import Project


def words(benchmark: Benchmark, build_folder: Path | None) -> list[str]:
    return [_filled(word, build_folder) for word in benchmark.command]


def variables(benchmark: Benchmark, build_folder: Path | None) -> dict[str, str]:
    return {name: _filled(value, build_folder) for name, value in (benchmark.env or {}).items()}


def _filled(word: str, build_folder: Path | None) -> str:
    return word.replace(BUILD, str(build_folder)) if build_folder else word


def locate(project: Project, benchmark: Benchmark, word: str, env: Mapping[str, str]) -> Path:
    """The program, as a shell would find it."""
    advice = "Correct the benchmark's command."
    if benchmark.program:
        advice = f"Name a program with {'probe_binary' if benchmark.name == 'probe' else 'binary'}=, or leave it out."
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


def named_files(project: Project, benchmark: Benchmark) -> list[Path]:
    """The files that the command names, also after an option's =, and those in the project's folders that it names."""
    found = []
    names = [part for word in benchmark.command for part in (word, word.partition("=")[2]) if part]
    for name in names:
        path = Path(os.path.normpath(project.root / name))
        is_data = project.root in path.parents and not any(map(path.is_relative_to, project.own_folders))
        if os.path.isfile(path):
            found.append(path)
        elif is_data and os.path.isdir(path):
            found += filter(os.path.isfile, (path / inner for inner in fs.walk(path)))
    return list(dict.fromkeys(found))
