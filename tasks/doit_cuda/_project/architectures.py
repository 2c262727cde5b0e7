"""Lists of GPU architectures, as nvcc, CMake and PyTorch spell them."""

import re

#: These variables of other tools are the lowest layer of the arch setting.
VARIABLES = ("TORCH_CUDA_ARCH_LIST", "CUDAARCHS")
#: These are Jetson's architectures. Their numbers lie among the others', but their code runs on no other GPU.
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
_WORD = re.compile(r"(?P<prefix>sm_|compute_)?(?P<number>\d{1,2}\.?\d[af]?)(?:(?P<ending>-real|-virtual)|\+ptx)?")
_EXPECTED = "architectures such as 90, 80,90a or '8.0 9.0+PTX'; or native, all or all-major"


def parse(value: object) -> tuple[str, ...]:
    """Returns the architectures in CMake's spelling, in which a plain number has PTX too."""
    items = value if isinstance(value, list | tuple) else [value]
    text = " ".join(map(str, items)).lower()
    # Quotes stay in a value that comes from a Dockerfile's ARG or from an env file.
    words = re.findall(r"""[^,;\s"']+""", text)
    if not words:
        raise ValueError(_EXPECTED)
    return tuple(dict.fromkeys(architecture for word in words for architecture in _parse_word(word)))


def _parse_word(word: str) -> list[str]:
    if word in ("native", "all", "all-major"):
        return [word]
    if generation := _GENERATIONS.get(word.removesuffix("+ptx")):
        return generation.split()
    match = _WORD.fullmatch(word)
    if not match:
        raise ValueError(_EXPECTED)
    number = match["number"].replace(".", "")
    if match["prefix"] == "compute_":
        return [f"{number}-virtual"]
    return [number + (match["ending"] or "")]
