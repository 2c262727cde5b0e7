"""A script that makes NVML's calls for nvml_client.py. No such call takes a time-out, but a process can be ended.

Its arguments are the folder of nvidia-ml-py, and the seconds after which a call ends this process. It reads a line of
JSON for each call, [FUNCTION, ARGUMENTS], and writes one with [ANSWER, NVML's code for the error or 0].
"""

import ctypes
import json
import os
import signal
import sys
from importlib import import_module
from typing import Any

_FUNCTION_NOT_FOUND = 13
#: An answer holds {"handle": N} for the Nth of these, and so does a later call.
_handles: list[Any] = []


def _to_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return os.fsdecode(value)
    if isinstance(value, ctypes._Pointer):
        _handles.append(value)
        return {"handle": len(_handles) - 1}
    if isinstance(value, ctypes.Structure | ctypes.Union):
        # nvidia-ml-py's own way to get a field would take every array of bytes for UTF-8.
        return {name: getattr(type(value), name).__get__(value) for name, *_ in value._fields_}
    return list(value) if isinstance(value, ctypes.Array) else vars(value)


def _call(function: str, arguments: list[Any]) -> Any:
    """An argument may stand for a struct that the call fills in, which is then the answer."""
    pynvml, struct = import_module("pynvml"), None
    for number, argument in enumerate(arguments):
        match argument:
            case {"handle": handle}:
                arguments[number] = _handles[handle]
            case {"struct": name}:
                struct = getattr(pynvml, name)()
                arguments[number] = ctypes.byref(struct)
            case {"words": words}:
                struct = (ctypes.c_uint32 * len(words))(*words)
                arguments[number] = ctypes.byref(struct)
    answer = getattr(pynvml, f"nvml{function}")(*arguments)
    return answer if struct is None else struct


def _serve(seconds: int) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # NVML's stub prints a warning
    for line in sys.stdin:
        signal.alarm(seconds)  # doit may be killed while the call hangs
        try:
            answer = [_call(*json.loads(line)), 0]
        except Exception as error:  # any but NVML's own says that this version of nvidia-ml-py cannot make the call
            answer = [None, getattr(error, "value", _FUNCTION_NOT_FOUND)]
        signal.alarm(0)
        print(json.dumps(answer, default=_to_json), file=answers, flush=True)


if __name__ == "__main__":
    del sys.path[0]
    sys.path.append(sys.argv[1])
    _serve(int(sys.argv[2]))
