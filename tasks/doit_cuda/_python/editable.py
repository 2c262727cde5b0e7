"""Imports a package that `doit develop` installed: its .py files from the source, and all else from the build.

A module's __file__ is in the build, so that it finds the binaries and data beside it, as it will in the wheel.
"""

import os
import sys

TYPE_CHECKING = False  # this runs whenever Python starts, so it imports as little as it can
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec


class Finder:
    def __init__(self, tree: str, names: "list[str]") -> None:
        self._tree, self._names = tree, names

    def _source(self, name: str) -> str:
        """Of the file with this name in the package, or "" if it has none or the build generates it."""
        import json

        with open(f"{self._tree}.json") as file:
            folders, generated = json.load(file)[1]
        parts = name.split("/")
        for count in reversed(range(len(parts))):
            if folder := folders.get("/".join(parts[:count])):
                path = os.path.join(folder, *parts[count:])
                return path if os.path.isfile(path) and name not in generated else ""
        return ""

    def find_spec(
        self, fullname: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if fullname.partition(".")[0] not in self._names:
            return None
        from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader

        if not os.path.exists(f"{self._tree}.json"):
            raise ModuleNotFoundError(f"{self._tree} is gone: run `doit develop` again, or `pip uninstall` {fullname}.")
        name = fullname.replace(".", "/")
        folder = os.path.dirname(f"{self._tree}/{name}")
        built = PathFinder.find_spec(fullname, [folder])
        if built and isinstance(built.loader, ExtensionFileLoader):
            return built
        for file in (f"{name}/__init__.py", f"{name}.py"):
            if source := self._source(file):
                loader, origin = SourceFileLoader(fullname, source), f"{self._tree}/{file}"
                # For importlib.resources, which is to find the built files too.
                vars(loader)["get_resource_reader"] = SourceFileLoader(fullname, origin).get_resource_reader
                spec = ModuleSpec(fullname, loader, origin=origin)
                spec.has_location = True
                if file != f"{name}.py":
                    spec.submodule_search_locations = [f"{self._tree}/{name}", os.path.dirname(source)]
                return spec
        if built and not built.origin:  # a namespace, which other packages may share
            return PathFinder.find_spec(fullname, [folder, *(path or sys.path)])
        return built


def install(tree: str, names: "list[str]") -> None:
    if "_DOIT_CUDA_OBSERVER" not in os.environ:  # a build is not to rest on its own result
        sys.meta_path.insert(0, Finder(tree, names))
