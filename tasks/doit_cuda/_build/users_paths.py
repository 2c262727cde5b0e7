"""Leads from a file that a build has read back to the file that the user edits."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from .plan import Build

# gcc, clang, CMake and Meson write FILE:LINE, and nvcc writes FILE(LINE).
_POSITION = re.compile(
    r"^(?P<start>(?:In file included| +) from |CMake \w+(?: \(\w+\))? at |)"
    r"(?P<file>[^\s:(][^:\n]*?)(?=:\d+|\(\d+\)|: In )",
    re.M,
)


class UsersPaths:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._build_folders = (f"{build.build_dir}/", f"{os.path.realpath(build.build_dir)}/")

    @cached_property
    def _sources_by_name(self) -> defaultdict[str, list[str]]:
        sources = defaultdict(list)
        for name in self._build.listing(self._build.source):
            sources[os.path.basename(name)].append(f"{self._build.source}/{name}")
        return sources

    @cached_property
    def _copies(self) -> list[tuple[str, str]]:
        """Each folder that may be a copy, with its original. A `path` with patches is copied twice."""
        build = self._build
        pairs = [(build.build_dir, build.source)]
        if build.recipe.path and build.source != build.origin:
            pairs.append((build.source, build.origin))
        return [
            (spelling, str(original)) for copy, original in pairs for spelling in {str(copy), os.path.realpath(copy)}
        ]

    def list_originals(self, path: str) -> list[str]:
        """Returns the path, and then the places from which it may have been copied."""
        paths = [os.path.normpath(path)]
        for copy, original in self._copies:
            if f"{paths[-1]}/".startswith(f"{copy}/"):
                paths.append(original + paths[-1].removeprefix(copy))
        return paths

    def find_original(self, path: str) -> str:
        """A file that the build or a patch has changed has other lines, and so stands for itself."""
        digest = self._build.project.cache.digest
        copy, *originals = self.list_originals(path)
        equal = [each for each in originals if digest(each) == digest(copy)]
        if equal:
            return equal[-1]
        if copy.startswith(self._build_folders):  # the project may copy its sources itself, to compile each in two ways
            alike = [each for each in self._sources_by_name[os.path.basename(copy)] if digest(each) == digest(copy)]
            if len(alike) == 1:
                return self.find_original(alike[0])
        return copy

    def rename_in_messages(self, text: str, folders: Sequence[Collection[str]]) -> str:
        """Names each file so that it opens from the project's folder.

        `folders` has groups of folders in which the tools may have run, the likeliest first.
        """
        new_names: dict[str, str] = {}

        def choose_name(name: str) -> str:
            for group in folders:
                paths = filter(os.path.isfile, (os.path.join(folder, name) for folder in group))
                originals = {self.find_original(os.path.realpath(path) if ".." in path else path) for path in paths}
                if len(originals) == 1:
                    return self._build.project.shown(originals.pop())
            return name

        def replace(match: re.Match[str]) -> str:
            if match["file"] not in new_names:
                new_names[match["file"]] = choose_name(match["file"])
            return match["start"] + new_names[match["file"]]

        return _POSITION.sub(replace, text)
