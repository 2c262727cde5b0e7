"""A variant as the wheel step left it, ready to be merged with the other variants."""

import os
import re

from packaging.utils import canonicalize_name

from .._build.plan import Build
from .._core import fs
from . import external_libraries, layout, torch_release
from .binaries import find_binaries
from .wheel_file import read_tree


class BuiltVariant:
    def __init__(self, build: Build) -> None:
        self.build = build
        self.name = layout.name_variant(build)
        self.cuda_major = build.toolkit.major
        self.tree = layout.locate_tree(build)
        self.binaries = find_binaries(self.tree)
        self.old_names: dict[str, str] = fs.load(self.tree / layout.OLD_NAMES) or {}
        #: Assembling changes these files. The other attributes keep describing the variant as it was built.
        self.wheel = read_tree(self.tree)
        self.wheel.pop(layout.OLD_NAMES, None)
        self.requirements = self.wheel.requirements
        self.links_torch = external_libraries.links_torch(self.binaries.values())
        #: The release of torch, such as 2.9, outside which the binaries do not load, or "".
        self.torch_release = torch_release.find_needed(build, (self.tree / name for name in self.binaries))
        #: The modules whose import shows that the variant works.
        self.modules = list(build.recipe.imports or self._find_modules())

    @property
    def has_undeclared_torch(self) -> bool:
        return self.links_torch and not any(canonicalize_name(each.name) == "torch" for each in self.requirements)

    def _find_modules(self) -> list[str]:
        # A module that was moved is still imported by its old name.
        files = [self.old_names.get(name, name) for name, binary in self.binaries.items() if binary.is_module]
        paths = [os.path.dirname(name) if "/__init__." in name else name.partition(".")[0] for name in files]
        compiled = [path.replace("/", ".") for path in paths if re.fullmatch(r"[\w/]+", path)]
        matches = (re.fullmatch(r"(\w+)(/__init__)?\.py", name) for name in self.wheel)
        top_level = [match[1] for match in matches if match]
        with_binaries = [top for top in top_level if any(name.startswith(f"{top}/") for name in self.binaries)]
        return list(dict.fromkeys(with_binaries + compiled or top_level))
