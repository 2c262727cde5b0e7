"""Imports a package that `doit develop` installed: its .py files from the source, and all else from the build.

`doit develop` copies this file into site-packages, where a .pth file calls `install` whenever Python starts.
A module's __file__ is in the build, so that the module finds binaries and data beside itself, as it will in the wheel.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow down every start of Python
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec


class _BuiltFolder:
    """Stands for a package's folder in the build, where `pkgutil` is not to find a module whose source is gone."""

    def __init__(self, folder: str, is_gone: "Callable[[str], bool]") -> None:
        from importlib import machinery

        extensions = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
        self._finder = machinery.FileFinder(folder, extensions, (machinery.SourceFileLoader, [".py"]))
        self._is_gone = is_gone

    def __getattr__(self, name: str) -> object:
        return getattr(self._finder, name)

    def iter_modules(self, prefix: str = "") -> "list[tuple[str, bool]]":
        import pkgutil

        found = pkgutil.iter_importer_modules(self._finder)  # type: ignore[attr-defined]
        files = (
            (name, is_package, f"{name}/__init__.py" if is_package else f"{name}.py") for name, is_package in found
        )
        return [(prefix + name, is_package) for name, is_package, file in files if not self._is_gone(file)]


class Finder:
    def __init__(self, tree: str, names: "list[str]") -> None:
        self._tree = tree
        self._names = names

    def _find_source(self, name: str) -> str:
        """Returns the source of a file of the package, which may be gone, or "" if the build generates the file."""
        import json

        with open(f"{self._tree}.json") as file:
            folders, generated = json.load(file)[1]  # a SourceMap, after the checksum
        parts = name.split("/")
        for count in reversed(range(len(parts) + 1)):
            if folder := folders.get("/".join(parts[:count])):
                return "" if name in generated else os.path.join(folder, *parts[count:])
        return ""

    def _is_gone(self, name: str) -> bool:
        source = self._find_source(name)
        return bool(source) and os.path.exists(f"{self._tree}/{name}") and not os.path.exists(source)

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
            source = self._find_source(file)
            if os.path.isfile(source):
                loader = SourceFileLoader(fullname, source)
                origin = f"{self._tree}/{file}"
                # importlib.resources is to find the built files too.
                vars(loader)["get_resource_reader"] = SourceFileLoader(fullname, origin).get_resource_reader
                if not os.path.exists(origin) or os.path.getmtime(origin) < os.path.getctime(source):
                    import linecache  # inspect takes the text of a class from its module's __file__

                    lines = (loader.get_source(fullname) or "").splitlines(keepends=True)
                    linecache.cache[origin] = (0, None, lines, origin)
                spec = ModuleSpec(fullname, loader, origin=origin)
                spec.has_location = True
                if file.endswith("/__init__.py"):
                    spec.submodule_search_locations = [f"{self._tree}/{name}", os.path.dirname(source)]
                    built_folder = _BuiltFolder(f"{self._tree}/{name}", lambda file: self._is_gone(f"{name}/{file}"))
                    sys.path_importer_cache[f"{self._tree}/{name}"] = built_folder  # type: ignore[assignment]
                return spec
        built_file = (built and built.origin) or ""
        if built_file.endswith(".py") and (source := self._find_source(built_file.removeprefix(f"{self._tree}/"))):
            raise ModuleNotFoundError(f"No module named {fullname!r}: {source} is gone.", name=fullname)
        if built and not built.origin:  # a namespace, which other packages may share
            return PathFinder.find_spec(fullname, [folder, *(path or sys.path)])
        return built


def install(tree: str, names: "list[str]") -> None:
    # A build names its folder in .work here, and must import no earlier result of its own project.
    building = os.path.dirname(os.environ.get("_DOIT_CUDA_BUILDING", ""))
    if not (building and os.path.realpath(tree).startswith(f"{os.path.realpath(building)}/")):
        entries = os.listdir(tree) if os.path.isdir(tree) else []  # a later build may have added a package
        added = [entry.partition(".")[0] for entry in entries if entry.isidentifier() or entry.endswith((".py", ".so"))]
        sys.meta_path.insert(0, Finder(tree, names + added))
