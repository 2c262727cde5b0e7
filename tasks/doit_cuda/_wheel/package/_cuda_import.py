"""Imports this package's binaries from the folder for one CUDA version. doit-cuda added this file to the wheel."""

from __future__ import annotations  # the wheel may be for an older Python than doit-cuda itself needs

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_PACKAGE = __name__.rpartition(".")[0]


class Variants:
    """The folders cu12/ and cu13/ of a package. The package's __init__.py calls `redirect` or `replace`."""

    def __init__(
        self,
        variables: Sequence[str],
        needs_torch: bool,
        libraries: Mapping[int, Sequence[str]],
        gpus: Mapping[int, Sequence[tuple[int, int]]],
        torches: Mapping[int, str],
    ) -> None:
        """The mappings give, for each CUDA version, the paths that it takes from NVIDIA's packages, the ranges of GPUs
        that it has code for, and the release of torch that it needs.
        """
        self._gpus = gpus
        self._torches = torches
        self._variables = variables
        self._needs_torch = needs_torch
        self._libraries = libraries
        self._choose = import_module(f"{_PACKAGE}._cuda_select").choose
        self._modules: Sequence[str] = ()

    @cached_property
    def _folder(self) -> Path:
        if self._needs_torch or self._torches:  # the binaries must be for torch's CUDA version
            import_module("torch")
        site = Path(__file__).parents[_PACKAGE.count(".") + 1]
        lacking = [major for major, names in self._libraries.items() if not all((site / n).exists() for n in names)]
        major = self._choose(self._variables, lacking, self._gpus, self._needs_torch, self._torches)
        return Path(__file__).with_name(f"cu{major}")

    def redirect(self, modules: Sequence[str]) -> None:
        """Makes these modules come from the variant's folder, which is chosen when the first is imported."""
        self._modules = modules
        sys.meta_path.insert(0, self)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname not in self._modules:
            return None
        parents = fullname[len(_PACKAGE) + 1 :].split(".")[:-1]
        return PathFinder.find_spec(fullname, [str(self._folder.joinpath(*parents))])

    def replace(self, name: str) -> None:
        """Replaces the package with the variant's own copy, or with the single module in the variant's folder."""
        folder = str(self._folder)
        if init := PathFinder.find_spec("__init__", [folder]):
            spec = spec_from_file_location(name, init.origin, submodule_search_locations=[folder])
        else:
            spec = PathFinder.find_spec(name, [folder])
        if not spec or not spec.loader:
            raise ImportError(f"{name} is not in {folder}.")
        del sys.modules[name]
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
