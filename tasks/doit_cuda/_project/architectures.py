"""Lists of GPU architectures, as nvcc, CMake and PyTorch spell them."""

from __future__ import annotations

import re

#: Read as the lowest layer of the arch setting.
VARIABLES = ("TORCH_CUDA_ARCH_LIST", "CUDAARCHS")
#: Jetson's. Their numbers lie among the others', but their code runs on no other GPU.
TEGRA = (53, 62, 72, 87, 88, 101, 110)
_GENERATIONS = {
    "kepler": "35",
    "kepler+tesla": "37",
    "maxwell": "50 52",
    "maxwell+tegra": "53",
    "pascal": "60 61",
    "volta": "70",
    "volta+tegra": "72",
    "turing": "75",
    "ampere": "80 86",
    "ampere+tegra": "87",
    "ada": "89",
    "hopper": "90",
    "blackwell": "100 120",
}
_WORD = re.compile(r"(?P<prefix>sm_|compute_)?(?P<number>\d{1,2}\.?\d[af]?)(?P<ending>-real|-virtual|\+ptx)?")


def parse(value: object) -> tuple[str, ...]:
    """In CMake's spelling, in which a plain number has PTX too."""
    items = value if isinstance(value, list | tuple) else [value]
    found = []
    # Quotes stay in a value that comes from a Dockerfile's ARG or from an env file.
    for word in re.findall(r"""[^,;\s"']+""", " ".join(map(str, items)).lower()):
        if word in ("native", "all", "all-major"):
            found.append(word)
        elif word.removesuffix("+ptx") in _GENERATIONS:
            found += _GENERATIONS[word.removesuffix("+ptx")].split()
        elif parts := _WORD.fullmatch(word):
            ending = "-virtual" if parts["prefix"] == "compute_" else (parts["ending"] or "").replace("+ptx", "")
            found.append(parts["number"].replace(".", "") + ending)
        else:
            found = []
            break
    if not found:
        raise ValueError("architectures such as 90, 80,90a or '8.0 9.0+PTX'; or native, all or all-major")
    return tuple(dict.fromkeys(found))
