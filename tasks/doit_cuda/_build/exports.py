"""`doit env`: the build's toolkit, compilers and packages, for a shell or an IDE."""

import os
import shlex
from collections.abc import Sequence

from .._core import console
from .environment import add_search_paths, base_environment, sentinel_dir
from .nvcc_launcher import install_for_shell
from .plan import Build


def print_exports(builds: Sequence[Build]) -> None:
    """A search path keeps the folders that the shell has, after ours."""
    first = builds[0]
    env = base_environment(first)
    add_search_paths(env, first, "make", builds)
    env["CUDAARCHS"] = ";".join(first.cmake_architectures)
    sentinels = {str(sentinel_dir(build)) for build in builds}
    env["PATH"] = ":".join(folder for folder in env["PATH"].split(":") if folder not in sentinels)
    env.update(install_for_shell(first, env))
    for name, value in sorted(env.items()):
        if name.endswith("PATH") and name != "CUDA_PATH":
            value = ":".join(dict.fromkeys(value.split(":")))
        if value != os.environ.get(name):
            console.emit(f"export {name}={shlex.quote(value)}")
