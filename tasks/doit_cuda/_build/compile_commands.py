"""Writes compile_commands.json from the compiles that a build ran or replayed, whatever its build system is.

An entry has only the options that bear on how the file is read, as clangd refuses many of nvcc's and gcc's. What the
compilers took from our variables is spelled out.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._core import fs
from .._core.process import capture
from .._trace.compiles import Compile
from .compiler_trials import is_trial
from .plan import Build
from .users_paths import UsersPaths

_LANGUAGES = {".c": "c", ".cu": "cuda"} | dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++")
_NVCCS_SPELLINGS = {
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--std": "-std",
    "--x": "-x",
    "--compiler-options": "-Xcompiler",
    "--options-file": "-optf",
}
_SEARCH_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter")
_FILE_OPTIONS = ("-include", "-imacros")
_WITH_VALUE = re.compile(
    r"(-isystem|-iquote|-idirafter|-include|-imacros|-std|-optf|-X\w+|-ccbin|-M[FTQ]|-[IDUxo])=?(.*)", re.S
)
_KEPT = re.compile(
    r"-O[0-3sg]?|-W(all|extra)|-pthread|-f(PI[CE]|pi[ce]|openmp|fast-math|(un)?signed-char|no-(exceptions|rtti))"
    r"|-m32|-march=.*|-m(no-)?(s?sse[\d.]+|avx2?|avx512(f|bw|cd|dq|vl|vnni|bf16|vbmi)|fma|f16c|bmi2?|popcnt)"
)
# What nvcc's own options define, and so what the headers that ask for those options test.
_NVCCS_MACROS = {
    "extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
    "relaxed-constexpr": "__CUDACC_RELAXED_CONSTEXPR__",
}
_SEARCH_PATHS = {"c": "C_INCLUDE_PATH", "c++": "CPLUS_INCLUDE_PATH", "cuda": "CPLUS_INCLUDE_PATH"}
_LIBRARY = re.compile(r"/c\+\+(/[\w.-]+){0,2}$")
_MOST_NESTED_FILES = 8

#: An option with its value, or a file with the option "".
Pair = tuple[str, str]


def _pair_up(words: Iterable[str], folder: str, *, is_nvcc: bool, depth: int = 0) -> Iterator[Pair]:
    """Takes in response files, and the options that nvcc hands to the host compiler."""
    remaining = iter(words)
    for word in remaining:
        name, equals, rest = word.partition("=")
        word = _NVCCS_SPELLINGS.get(name, name) + equals + rest
        option, value = (word, "") if word.startswith("-") else ("", word)
        if match := _WITH_VALUE.fullmatch(word):
            option, value = match[1], match[2] or next(remaining, "")
        if (option == "-optf" or word.startswith("@")) and depth < _MOST_NESTED_FILES:
            with suppress(OSError, ValueError):  # the build may have removed the file
                inner = shlex.split(os.fsdecode(Path(folder, value.removeprefix("@")).read_bytes()))
                yield from _pair_up(inner, folder, is_nvcc=is_nvcc, depth=depth + 1)
        elif option == "-Xcompiler":
            inner = value.replace(",", " ").replace('"', "").replace("'", "").split()
            yield from _pair_up(inner, folder, is_nvcc=False, depth=depth)
        elif option.startswith("-Wp,"):
            yield from _pair_up(option.split(",")[1:], folder, is_nvcc=False, depth=depth)
        elif is_nvcc and option in _SEARCH_OPTIONS:
            yield from ((option, part) for part in value.split(","))
        else:
            yield option, value


class _Translator:
    def __init__(self, build: Build, env: Mapping[str, str]) -> None:
        self._build, self._env, self._paths = build, env, UsersPaths(build)

    def list_entries(self, call: Compile) -> Iterator[dict[str, Any]]:
        program, *words = call.words
        is_nvcc = os.path.basename(program) == "nvcc"
        if is_nvcc:
            before, after = (
                self._env.get(f"NVCC_{end}_FLAGS", "").replace('"', "").split() for end in ("PREPEND", "APPEND")
            )
            words = [*before, *words, *after]
        pairs = list(_pair_up(words, call.folder, is_nvcc=is_nvcc))
        if is_trial(f"{call.folder}/") or any(option in ("-E", "-M", "-MM") for option, _ in pairs):
            return
        for name in (value for option, value in pairs if not option):
            path = os.path.normpath(os.path.join(call.folder, name))
            language = _LANGUAGES.get(os.path.splitext(name)[1])
            if not language or not os.path.isfile(path) or is_trial(path):
                continue
            if {("-x", "cu"), ("-x", "cuda")}.intersection(pairs):
                language = "cuda"
            elif language == "c" and ("++" in os.path.basename(program) or ("-x", "c++") in pairs):
                language = "c++"
            original = self._paths.find_original(path)
            arguments = self._start_command(language, is_nvcc=is_nvcc)
            if original != path:  # generated headers lie beside the copy
                arguments += self._search_in("-iquote", os.path.dirname(path))
            arguments += self._translate_options(pairs, call.folder, language)
            arguments += self._spell_out_variables(language, is_nvcc=is_nvcc)
            yield {"directory": os.path.dirname(original), "file": original, "arguments": [*arguments, "-c", original]}

    def _start_command(self, language: str, *, is_nvcc: bool) -> list[str]:
        compilers, toolkit = self._build.compilers, self._build.toolkit
        if language == "c":
            return [compilers.cc or "cc", "-xc"]
        compiler = (compilers.host if is_nvcc else compilers.cxx).path
        library = self._list_library_folders(compiler)
        if language == "c++":
            search = ["-nostdinc++", *(f"-isystem{folder}" for folder in library)] if library else []
            return [compiler, "-xc++", "-std=gnu++17", *search]
        version = zip(("MAJOR", "MINOR", "BUILD"), toolkit.version.split("."), strict=False)
        return [
            *(compiler, "-xcuda", "-std=gnu++17", f"--cuda-path={toolkit.include.parent}"),
            *(f"-stdlib++-isystem{folder}" for folder in library),
            *(f"-D__CUDACC_VER_{part}__={number}" for part, number in version),
            *("--cuda-host-only", "-nocudalib", "--no-cuda-version-check", "-Wno-unknown-cuda-version"),
            *("-Xclang", "-fcuda-allow-variadic-functions"),
        ]

    def _list_library_folders(self, compiler: str) -> list[str]:
        """Returns where the compiler has its C++ library. By itself, clangd takes the system's newest."""

        def ask() -> tuple[list[str], list[str]]:
            lines = os.fsdecode(capture([compiler, "-xc++", "-E", "-v", os.devnull]).stderr).splitlines()
            folders = [os.path.normpath(line[1:]) for line in lines if line.startswith(" /") and _LIBRARY.search(line)]
            return folders, [compiler]

        return list(self._build.project.cache.answer(f"the C++ library of {compiler}", ask))

    def _search_in(self, option: str, folder: str) -> list[str]:
        """A header is found in the user's source first, and in the build's copy only if it is generated."""
        folders = filter(os.path.isdir, reversed(self._paths.list_originals(folder)))
        return [option + each for each in folders]

    def _translate_options(self, pairs: Sequence[Pair], folder: str, language: str) -> Iterator[str]:
        for option, value in pairs:
            path = os.path.join(folder, value)
            if option in _SEARCH_OPTIONS:
                yield from self._search_in(option, path)
            elif option in _FILE_OPTIONS:
                yield from (option, self._paths.find_original(path) if os.path.isfile(path) else value)
            elif option in ("-D", "-U"):
                yield option + value
            elif option == "-std" and ("++" in value) == (language != "c"):
                yield f"-std={value}"
                if language == "cuda":  # clangd borrows this entry for a .hpp file, but without a plain -std
                    yield from ("-Xclang", f"-std={value}")
            elif _KEPT.fullmatch(option):
                yield option
            else:
                yield from (f"-D{macro}" for ending, macro in _NVCCS_MACROS.items() if option.endswith(ending))

    def _spell_out_variables(self, language: str, *, is_nvcc: bool) -> Iterator[str]:
        include, supplied = self._build.toolkit.include, self._build.compilers.supplied_folder
        own_folders = [str(include), f"{include}/cccl"] if is_nvcc and include != Path("/usr/include") else []
        folders = [*self._env.get("CPATH", "").split(":"), *own_folders]
        folders += self._env.get(_SEARCH_PATHS[language], "").split(":")
        yield from (f"-isystem{folder}" for folder in dict.fromkeys(folders) if os.path.isdir(folder))
        yield f"-idirafter{Path(__file__).with_name('clang_headers')}"
        if supplied:
            yield from (f"--sysroot={folder}" for folder in Path(supplied).glob("*/sysroot"))


def file_of(build: Build) -> Path:
    return build.type_dir / "compile_commands.json"


def write(build: Build, compiles: Iterable[Compile], env: Mapping[str, str], *, is_whole_build: bool) -> None:
    """A build that has failed leaves the earlier entries of the files that it did not reach."""
    file, translator = file_of(build), _Translator(build, env)
    old_text = file.read_text(errors="replace") if file.exists() else ""
    entries: dict[str, Any] = {}
    if not is_whole_build:
        with suppress(ValueError, LookupError, TypeError):
            entries = {entry["file"]: entry for entry in json.loads(old_text)}
    for call in sorted(compiles, reverse=True):
        entries |= {entry["file"]: entry for entry in translator.list_entries(call)}
    text = json.dumps([entries[name] for name in sorted(entries)], indent=1) + "\n"
    if not entries:
        file.unlink(missing_ok=True)
    elif text != old_text:  # an IDE reads the project again when this file changes
        fs.write(file, text)
