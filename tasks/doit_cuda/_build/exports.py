"""`doit env`: the build's toolkit, compilers, build tools and packages, for a shell or an IDE."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from .._core import console, fs
from .._store import programs
from .._store.keys import digest_of
from . import placeholders
from .builders.meson import find_meson
from .environment import Environment, add_search_paths, base_environment, python_tools, sentinel_dir
from .nvcc_launcher import install_for_shell
from .plan import Build


def _link_build_tools(build: Build) -> Path:
    """Returns a folder with just these programs. Their own folders hold others, which would hide the user's."""
    cmake = Path(programs.find("cmake")).resolve()
    tools = [cmake.with_name(name) for name in ("cmake", "ctest", "cpack")]
    tools += [Path(programs.find("ninja")), Path(find_meson(build))]
    folder = build.project.writable_cache("launchers") / digest_of(list(map(str, tools)))
    for tool in tools:
        with fs.replacing(folder / tool.name) as link:
            link.symlink_to(tool)
    return folder


def _add_variables_of_recipes(env: Environment, builds: Sequence[Build]) -> None:
    """One shell serves all recipes, so a variable that they set differently is left out."""
    values: dict[str, set[str]] = {}
    for build in builds:
        for name, value in placeholders.fill_env(build).items():
            values.setdefault(name, set()).add(placeholders.fill_jobs(build, value))
    for name, given in sorted(values.items()):
        if len(given) == 1 and name.isidentifier():
            env[name] = given.pop()
        else:
            console.warn(f"note: {name} is left out, as the recipes set it differently or a shell cannot set it")


def _add_python(env: Environment, builds: Sequence[Build]) -> None:
    """A recipe has its Python once it is configured. That may be a private one, with the recipe's torch."""
    for build in builds:
        python = python_tools(build)
        if python.torch or python.interpreter not in ("", programs.running_python()):
            env.prepend_path("PATH", build.python_dir / "bin")
            env.update({name: value for name, value in python.variables.items() if "CMAKE_" not in name})
            for name, folders in python.appended.items():
                env.append_path(name, *folders)
            return


def print_exports(builds: Sequence[Build]) -> None:
    """A search path keeps the folders that the shell has, after ours."""
    first = builds[0]
    env = base_environment(first)
    _add_variables_of_recipes(env, builds)
    add_search_paths(env, first, "make", builds)
    env.prepend_path("PATH", _link_build_tools(first))
    _add_python(env, builds)
    env["CUDAARCHS"] = ";".join(first.cmake_architectures)
    sentinels = {str(sentinel_dir(build)) for build in builds}
    env["PATH"] = ":".join(folder for folder in env["PATH"].split(":") if folder not in sentinels)
    env.update(install_for_shell(first, env))
    for name, value in sorted(env.items()):
        if name.endswith("PATH") and name != "CUDA_PATH":
            value = ":".join(dict.fromkeys(value.split(":")))
        if value != os.environ.get(name):
            console.emit(f"export {name}={shlex.quote(value)}")
