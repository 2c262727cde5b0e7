"""Those of nvcc's options whose effect its dry run does not show."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .unsupported import Unsupported

_OPTIONS_FILE = ("--options-file", "-optf")
# The word after one of these is its value, even if that looks like an option.
_TAKES_VALUE = re.compile(
    r"-(X\w+|MT|MF|o|odir)|--([\w-]+-options|dependency-(target-name|output)|output-(file|directory))"
)
_MAKES_OBJECT = ("-c", "--compile", "-dc", "--device-c", "-dw", "--device-w")
_ONLY_PREPROCESSES = ("-E", "--preprocess", "-M", "--generate-dependencies", "-MM", "--generate-nonsystem-dependencies")
# With these, nvcc itself prints more, keeps or removes files, or compiles nothing.
_UNSUPPORTED = (
    *("-v", "--verbose", "-dryrun", "--dryrun", "-time", "--time", "-V", "--version", "-h", "--help"),
    *("-keep", "--keep", "-keep-dir", "--keep-dir", "-save-temps", "--save-temps", "-clean", "--clean-targets"),
)
_MOST_NESTED_FILES = 16


class Options:
    def __init__(self, arguments: Sequence[str], env: Mapping[str, str]) -> None:
        try:
            before, after = (shlex.split(env.get(f"NVCC_{end}_FLAGS", "")) for end in ("PREPEND", "APPEND"))
            #: Each option or file with its value, also those from variables and from response files.
            self._pairs = list(_pair_up([*before, *arguments, *after]))
        except (OSError, ValueError) as error:
            raise Unsupported(f"its options cannot be read ({error})") from error

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self._pairs)

    def get(self, *names: str) -> str:
        """Returns the last value that the option was given, or ""."""
        return next((value for name, value in reversed(self._pairs) if name in names), "")

    @property
    def only_compiles(self) -> bool:
        return self.has(*_MAKES_OBJECT)

    def check_support(self) -> None:
        for name, _ in self._pairs:
            if name in _UNSUPPORTED:
                raise Unsupported(f"it was given {name}")
            if name == "-":
                raise Unsupported("it reads standard input")
        if not self.only_compiles:
            raise Unsupported("it was not given -c")

    def find_cuda_source(self) -> str:
        """Returns a name for the log, or "" if the command compiles no CUDA, as when it links."""
        if self.has(*_ONLY_PREPROCESSES):
            return ""
        words = [name for name, _ in self._pairs]
        sources = [word for word in words if word.endswith(".cu")]
        if sources or not ("cu" in words or self.get("-x", "--x") == "cu"):
            return " ".join(sources)
        return " ".join(word for word in words if word.endswith((".c", ".cc", ".cpp", ".cxx"))) or "a source"


def _pair_up(words: Iterable[str], depth: int = 0) -> Iterator[tuple[str, str]]:
    if depth > _MOST_NESTED_FILES:
        raise ValueError("response files include each other")
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=") if word.startswith("-") else (word, "", "")
        if not equals and (name in _OPTIONS_FILE or _TAKES_VALUE.fullmatch(name)):
            value = next(remaining, "")
        if name not in _OPTIONS_FILE:
            yield name, value
            continue
        for path in value.split(","):
            if not os.path.isfile(path):  # a pipe can be read only once
                raise ValueError(f"{path} is not a regular file")
            with open(path, "rb") as file:
                yield from _pair_up(shlex.split(os.fsdecode(file.read())), depth + 1)
