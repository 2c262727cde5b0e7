"""`doit env`: the build's toolkit, compilers and packages, for a shell or an IDE."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from .._core import console
from . import values
from .environment import outside, sentinel, with_tools
from .plan import Build


def show(builds: Sequence[Build]) -> None:
    """A list keeps what the shell has, after ours."""
    first = builds[0]
    env = with_tools(first, "make", outside(first), builds)
    env["CUDAARCHS"] = ";".join(values.architectures(first))
    hidden = {str(sentinel(build)) for build in builds}
    env["PATH"] = ":".join(folder for folder in env["PATH"].split(":") if folder not in hidden)
    for name, value in sorted(env.items()):
        if name.endswith("PATH") and name != "CUDA_PATH":
            value = ":".join(dict.fromkeys(value.split(":")))
        if value != os.environ.get(name):
            console.emit(f"export {name}={shlex.quote(value)}")
