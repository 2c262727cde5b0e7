"""Fits the architectures that we choose to a torch, which refuses any that it does not know."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from .._project.architectures import TEGRA
from .._toolchain.architecture_choice import Architecture
from .installed_torch import Torch

_LIST = re.compile(r"\bsupported_arches\s*=\s*\[([^]]*)\]")


def _read_known(torch: Torch) -> set[str]:
    """The list is local to a function of cpp_extension, which takes seconds to import. Returns names such as 90a."""
    path = Path(torch.folder, "utils/cpp_extension.py")
    found = _LIST.search(path.read_text(errors="replace")) if path.is_file() else None
    return {name.replace(".", "") for name in re.findall(r"\d+\.\d[a-z]?", found[1])} if found else set()


def fit(chosen: Sequence[Architecture], torch: Torch, buildable: Collection[int]) -> list[Architecture]:
    """Each architecture that torch does not know gives way to the nearest older one, with its PTX."""
    known = _read_known(torch)
    fitted = {each.name: each for each in chosen if each.name in known}
    for each in chosen:
        older = [
            number for number in buildable if number <= each.number and str(number) in known and number not in TEGRA
        ]
        if not older:
            fitted.setdefault(each.name, each)
        elif each.name not in known:
            fitted[str(max(older))] = Architecture(max(older), "", has_machine_code=True, has_ptx=True)
    return sorted(fitted.values())
