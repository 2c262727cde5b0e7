"""What the launcher is told, and the script that starts it."""

import json
import os
import shlex
import sys
from typing import NamedTuple

#: While this names the script, observer.c starts the script in place of any nvcc. Below a launcher it is empty.
SCRIPT_VARIABLE = "_DOIT_CUDA_LAUNCHER"
#: Each compile works in a temporary folder whose name starts with this.
SCRATCH_PREFIX = "doit-cuda-phases."
_CALLERS_LIBRARY_PATH = "_DOIT_CUDA_LIBRARY_PATH"


class Setup(NamedTuple):
    #: The build cache, or "" if that is off.
    cache: str
    cache_size: int
    #: A folder of this machine's, for what earlier compiles took.
    notes: str
    #: The file through which all launchers share `cpus` and `memory`.
    queue: str
    cpus: int
    memory: int
    #: A file that gets a line for each compile. Outside a build, this is "".
    report: str = ""


def make_script_line(setup: Setup) -> str:
    """Returns a shell command that starts the launcher with "$@", which is nvcc and its arguments."""
    start = os.path.join(os.path.dirname(__file__), "start.py")
    # Our Python may need the path that doit had, and a Makefile may have set another.
    own_path = shlex.quote(os.environ.get("LD_LIBRARY_PATH", ""))
    command = shlex.join([sys.executable, "-I", "-S", start, json.dumps(setup)])
    return f'{_CALLERS_LIBRARY_PATH}=$LD_LIBRARY_PATH LD_LIBRARY_PATH={own_path} exec {command} "$@"\n'


def find_callers_environment() -> dict[str, str]:
    """Returns the variables that nvcc would have had, without the script's changes and Python's."""
    env = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    env[SCRIPT_VARIABLE] = ""
    if library_path := env.pop(_CALLERS_LIBRARY_PATH, ""):
        env["LD_LIBRARY_PATH"] = library_path
    with open("/proc/self/environ", "rb") as file:
        if b"\0LC_CTYPE=" not in b"\0" + file.read():  # Python sets this in the C locale
            env.pop("LC_CTYPE", None)
    return env
