"""start.py SETUP NVCC ARGUMENT...: starts the launcher, and spares it the package's __init__, which loads doit."""

import gc
import os
import sys
from importlib import import_module
from types import ModuleType

if __name__ == "__main__":
    gc.disable()  # the launcher compiles one file, and makes little garbage
    sys.setswitchinterval(0.0001)  # a thread that starts a phase must not wait for those that digest their inputs
    package = sys.modules["doit_cuda"] = ModuleType("doit_cuda")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    import_module("doit_cuda._nvcc.launcher").main()
