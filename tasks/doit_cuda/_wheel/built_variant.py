"""A variant as the wheel step left it, ready to be merged with the other variants."""

import os
import re

from packaging.utils import canonicalize_name

from .._build.plan import Build
from . import external_libraries, layout, unpacked
from .binaries import find_binaries
from .variant import locate_tree


class BuiltVariant:
    def __init__(self, build: Build) -> None:
        self.build = build
        self.name = layout.name_variant(build)
        self.cuda_major = build.toolkit.major
        self.tree = locate_tree(build)
        self.files = [name for name in unpacked.list_files(self.tree) if name != layout.MOVED_MARKER]
        self.binaries = find_binaries(self.tree)
        self.has_moved_binaries = (self.tree / layout.MOVED_MARKER).exists()
        self.requirements = unpacked.read_requirements(self.tree)
        self.links_torch = external_libraries.links_torch(self.binaries.values())
        #: What goes into the wheel. Assembling the wheel changes these entries, and never the files in `tree`.
        self.entries = unpacked.read_entries(self.tree, self.files)

    @property
    def has_undeclared_torch(self) -> bool:
        return self.links_torch and not any(canonicalize_name(each.name) == "torch" for each in self.requirements)

    def list_modules(self) -> list[str]:
        """Returns the modules whose import shows that the variant works."""
        if self.build.recipe.imports:
            return list(self.build.recipe.imports)
        paths = [self._find_import_path(name) for name, binary in self.binaries.items() if binary.is_module]
        compiled = [path.replace("/", ".") for path in paths if re.fullmatch(r"[\w/]+", path)]
        matches = (re.fullmatch(r"(\w+)(/__init__)?\.py", name) for name in self.files)
        top_level = [match[1] for match in matches if match]
        with_binaries = [top for top in top_level if any(name.startswith(f"{top}/") for name in self.binaries)]
        modules = with_binaries + compiled
        return list(dict.fromkeys(modules or top_level))

    def _find_import_path(self, name: str) -> str:
        """Returns the name under which a compiled module is imported, with slashes for dots."""
        path = os.path.dirname(name) if "/__init__." in name else name.partition(".")[0]
        if not self.has_moved_binaries:
            return path
        package, _, inner_path = path.partition(f"/{self.name}")
        # A module outside every package was moved from MODULE.so to MODULE/cu12/MODULE.so.
        became_package = f"{package}/__init__.py" not in self.files and inner_path == f"/{os.path.basename(package)}"
        return package if became_package else package + inner_path
