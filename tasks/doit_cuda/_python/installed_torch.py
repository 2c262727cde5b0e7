"""The facts about an installed PyTorch. It is imported only once, and in another process."""

import json
import os
from importlib.util import find_spec
from typing import Any, NamedTuple

from .._core.cache import Cache
from .._core.process import capture
from .._store.programs import running_python

_QUERY = """
import json, torch
print(json.dumps([str(torch.__version__), torch.version.cuda or "", bool(torch._C._GLIBCXX_USE_CXX11_ABI)]))
"""


class Torch(NamedTuple):
    folder: str
    version: str = ""
    #: The CUDA version that it was built for, or "" if it runs on the CPU alone.
    cuda: str = ""
    cxx11_abi: bool = True
    #: Why it does not import, or "".
    problem: str = ""

    @property
    def cuda_major(self) -> int | None:
        return int(self.cuda.split(".")[0]) if self.cuda else None

    def why_unfit_for_probe(self, cuda_major: int) -> str:
        """Returns why the probe's operator cannot be built against this torch with that toolkit, or ""."""
        if self.problem:
            return f"torch does not import: {self.problem}"
        if self.cuda_major not in (None, cuda_major):
            return (
                f"torch {self.version} is built for CUDA {self.cuda}, but the toolkit is CUDA {cuda_major}; "
                f"run again with cuda={self.cuda_major}"
            )
        if [int(part) for part in self.version.split(".")[:2]] < [2, 10]:
            return f"torch {self.version} lacks the stable ABI that came with 2.10; upgrade it"
        return ""


def find_own_torch(cache: Cache) -> Torch | None:
    """Returns the torch of the Python that runs doit."""
    spec = find_spec("torch")
    return examine_torch(cache, running_python(), os.path.dirname(spec.origin)) if spec and spec.origin else None


def examine_torch(cache: Cache, python: str, folder: str) -> Torch:
    def ask() -> tuple[list[Any], list[str]]:
        result = capture([python, "-c", _QUERY], timeout=300)
        answer = ["", "", True, result.complaint] if result.code else json.loads(result.text.splitlines()[-1])
        return answer, [f"{folder}/__init__.py", f"{folder}/version.py"]

    return Torch(folder, *cache.answer(f"torch {folder}", ask))
