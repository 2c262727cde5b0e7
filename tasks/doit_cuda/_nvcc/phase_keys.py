"""Decides under which key a phase's result is kept: the loosest one that is sure to give the same result again."""

import os
import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .dry_run import NAMES_THE_SOURCE, DryRun, Phase, Tool
from .fatbin import FATBIN
from .history import digest_program, list_libraries
from .host_compiler import HostCompiler
from .preprocessed import Preprocessed, unescape
from .store import Store, make_key

#: What the compilers read from the environment, other than to find files.
VARIABLES = (
    *("EDG_BASE", "EDG_MODULES_PATH", "USR_INCLUDE", "LLVM_OVERRIDE_PRODUCER", "NVVMCCWIZ", "NVVM_IR_VER_CHK"),
    *("NV_NVVM_VERSION", "DUMP_KNOBS_TO_FILE", "GCC_COMPARE_DEBUG", "GCC_EXTRA_DIAGNOSTIC_OUTPUT"),
)
_WORDING = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "GCC_COLORS", "GCC_URLS", "NOCOLOR")
_RECORDS_LINES = ("--debug_mode", "-g", "-generate-line-info", "-lto", "-olto")
_FILE_IN_PTX = re.compile(rb'\n\t\.file\t\d+ "(.*)"')
_ASSEMBLER_INCLUDE = re.compile(rb"\.inc(?:lude|bin)\b(?!\s*\"%s\")" % FATBIN.encode(), re.I)
_ASSEMBLER_INCLUDE_IN_SOURCE = re.compile(rb"[\"\s;nt]\.inc(lude|bin)\b")


class Scope(IntEnum):
    """Where a result holds. Each key covers all that the one before it covers."""

    #: For the same code, wherever its lines and files are.
    ANYWHERE = 0
    #: The result also rests on the module id, which cudafe++ makes from the source's path.
    SAME_PATH = 1
    #: The result rests on every byte of the input, and on the current folder.
    SAME_LINES = 2
    #: The result rests on files that we do not know, and is not kept.
    NOWHERE = 3


class Keys(NamedTuple):
    #: The key for each scope that the result could have, the loosest first.
    by_scope: dict[Scope, str]
    #: Narrows the scope further by what the outputs hold.
    find_scope_of_outputs: Callable[[Sequence[bytes]], Scope] = lambda outputs: Scope.ANYWHERE

    def choose(self, outputs: Sequence[bytes], messages: bytes) -> str | None:
        """A message names a line, so a result that has one holds for the same lines alone."""
        needed = Scope.SAME_LINES if messages else self.find_scope_of_outputs(outputs)
        return next((key for scope, key in self.by_scope.items() if scope >= needed), None)


class KeyMaker:
    def __init__(self, dry_run: DryRun, host: HostCompiler, notes: Store) -> None:
        self._dry_run, self._host, self._notes = dry_run, host, notes
        #: The programs and libraries that the keys rest on.
        self.programs: set[str] = set()
        self._digests: dict[str, list[str]] = {}

    def _digest_program(self, program: str, *, with_libraries: bool = False) -> list[str]:
        if program not in self._digests:
            files = [program, *(list_libraries(program, self._dry_run.env) if with_libraries else ())]
            self.programs.update(files)
            self._digests[program] = [digest_program(self._notes, path) for path in files]
        return self._digests[program]

    def _combine(
        self, loosest: Scope, words: Sequence[str], code: list[str], path: list[str], lines: list[str]
    ) -> Keys:
        """`code` counts in every scope. `path` counts from SAME_PATH on, and `lines` and `words` for SAME_LINES."""
        env, scratch = self._dry_run.env, self._dry_run.scratch
        anywhere = make_key(code, [env.get(name) for name in VARIABLES])
        same_path = make_key(anywhere, path)
        place = [os.getcwd(), env.get("PWD"), [word.replace(scratch, "") for word in words]]
        same_lines = make_key(same_path, place, lines, [env.get(name) for name in _WORDING])
        keys = {Scope.ANYWHERE: anywhere, Scope.SAME_PATH: same_path, Scope.SAME_LINES: same_lines}
        return Keys({scope: key for scope, key in keys.items() if scope >= loosest})

    def _list_options(self, phase: Phase) -> list[str]:
        """Leaves out the names of files. Those in the scratch folder change with the list of architectures."""
        scratch = self._dry_run.scratch
        pairs = pairwise(phase.words)
        return [word.partition(scratch)[0] for previous, word in pairs if previous not in NAMES_THE_SOURCE]

    def _asks_for_position(self, text: Preprocessed) -> bool:
        """clang names a lambda's type by its position."""
        return text.asks_for_position or (self._host.is_clang and b"__PRETTY_FUNCTION__" in text.text)

    def for_front_end(self, phase: Phase, text: Preprocessed, module_id: bytes) -> Keys:
        """For cudafe++, which makes the module id, and for cicc, which is given it."""
        loosest = Scope.SAME_PATH if phase.tool is Tool.CUDAFE else Scope.ANYWHERE
        if self._asks_for_position(text) or any(word in _RECORDS_LINES for word in phase.words):
            loosest = Scope.SAME_LINES
        code = [*self._digest_program(phase.words[0]), *self._list_options(phase), text.digest_without_positions]
        path = [*map(phase.get_value, NAMES_THE_SOURCE), module_id.hex()]
        if phase.tool is Tool.CUDAFE:  # two objects of one source must not share an id that stands for a process
            path.append(os.path.abspath(self._host.object_file))
        keys = self._combine(loosest, phase.words, code, path, [fs.digest(text.text)])
        checksum_of_path = module_id[1:9]  # an id reads _CHECKSUM_LENGTH_FILE_SYMBOL

        def find_scope(outputs: Sequence[bytes]) -> Scope:
            if any(b"__cuda_local_var_" in output for output in outputs):  # such a name holds a line's number
                return Scope.SAME_LINES
            return Scope.SAME_PATH if any(checksum_of_path in output for output in outputs) else Scope.ANYWHERE

        return keys._replace(find_scope_of_outputs=find_scope)

    def for_back_end(self, phase: Phase) -> Keys:
        """For ptxas, fatbinary and the assembler, whose inputs count byte for byte."""
        contents = [Path(path).read_bytes() for path in phase.inputs]
        is_assembler = phase.tool is Tool.ASSEMBLER
        loosest = Scope.ANYWHERE
        options = self._list_options(phase)
        if is_assembler:
            options = [word for word in options if "/" not in word]
            if _ASSEMBLER_INCLUDE.search(contents[0]):
                loosest = Scope.NOWHERE
            elif self._host.has_debug_information:
                loosest = Scope.SAME_LINES
        program = self._digest_program(phase.words[0], with_libraries=is_assembler)
        code = [*program, *options, *map(fs.digest, contents)]
        if phase.tool is Tool.PTXAS:
            code += [_describe_for_debugger(unescape(name)) for name in _FILE_IN_PTX.findall(contents[0])]
        return self._combine(loosest, phase.words, code, [], [])

    def for_host(self, phase: Phase, text: Preprocessed) -> Keys:
        """`text` lacks the bodies of kernels, which cudafe++ has put inside `#if 0`."""
        host, scratch = self._host, os.fsencode(self._dry_run.scratch)
        exact = [text.text]
        loosest = Scope.SAME_LINES if host.has_debug_information or self._asks_for_position(text) else Scope.ANYWHERE
        if host.has_debug_information:  # that has columns, and checksums of the files
            exact += [Path(path).read_bytes() for path in phase.inputs]
            exact += [Path(os.fsdecode(path)).read_bytes() for path in sorted(text.files) if scratch not in path]
        if host.is_clang and _ASSEMBLER_INCLUDE_IN_SOURCE.search(text.text):
            loosest = Scope.NOWHERE
        program = self._digest_program(host.inner_command[0], with_libraries=True)
        name = os.path.basename(host.source)
        code = [*program, *host.list_options_apart_from_paths(), name, text.digest_without_positions]
        lines = [fs.digest(content.replace(scratch, b"")) for content in exact]
        return self._combine(loosest, host.inner_command, code, [], lines)


def _describe_for_debugger(source: bytes) -> str:
    """ptxas writes the time and the size of each source into its line information."""
    if not os.path.exists(source):
        return "missing"
    return f"{int(os.path.getmtime(source))} {os.path.getsize(source)}"
