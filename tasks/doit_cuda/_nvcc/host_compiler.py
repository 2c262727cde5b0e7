"""The host compile, as the compiler's driver would really run it.

gcc writes assembly, which takes the device code from a file, so that a kernel's edit repeats only the assembler.
clang assembles by itself, and its assembly does not always give the same object, so its compile stays whole.
"""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from .dry_run import DryRun, Phase, Tool
from .spawn import run_captured
from .unsupported import Unsupported

# Each of these is followed by a path or a macro, whose whole effect shows in the preprocessed text.
_WITH_VALUE = ("-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-isysroot", "-B", "-o", "-x", "-dumpdir")
# With these options the compiler reads no other file, writes no other file, and records no position.
_PLAIN_OPTION = re.compile(
    r"-(c|w|pthread|pedantic(-errors)?|g0|O\w*|std=.*|stdlib=.*|[IDUBL].+|W(?![ap],).*|m(?!llvm)[\w.=+-]+|shared(-libgcc)?)"
    r"|-(rdynamic|no-pie|pie|static.*|-sysroot=.*|-driver-mode=.*|-target=.*|-gcc-toolchain=.*|###|frecord-command-line)"
    r"|-(-param=.*|Qunused-arguments|f(ext-numeric-literals|merge-constants|vect-cost-model=.*|error-limit=.*))"
    r"|-f(no-.*|pic|PIC|pie|PIE|exceptions|rtti|permissive|wrapv|common|(un)?signed-char|openmp(-simd|=\w+)?"
    r"|(visibility|strict|stack-protector|stack-clash|cf-protection|tree|inline|unroll|template|constexpr|align).*"
    r"|(omit-frame-pointer|function-sections|data-sections|(asynchronous-)?unwind-tables|sized-deallocation)"
    r"|(fast-math|finite-math-only|unsafe-math-optimizations|rounding-math|p-contract=.*|abi-version=.*|random-seed=.*)"
    r"|(diagnostics-(color|show)|concepts|color-diagnostics|message-length|max-errors|(file|debug|macro)-prefix-map).*)"
)
_DEBUG_OPTION = re.compile(r"-g(gdb)?[12]?|-gdwarf(-\d)?|-gline-tables-only")


class HostCompiler:
    def __init__(self, dry_run: DryRun) -> None:
        self._dry_run, scratch = dry_run, dry_run.scratch
        nvccs = dry_run.phases[-1]
        #: Where nvcc would put the object, and where the phases put it.
        self.object_file, self.object_in_scratch = nvccs.get_value("-o"), f"{scratch}/host.o"
        (self.source,) = nvccs.inputs
        end = nvccs.words.index(self.source)
        if nvccs.words[end + 1 :] != ("-o", self.object_file):
            raise Unsupported("its dry run calls the host compiler in an unknown way")
        self._start = [word for word in nvccs.words[:end] if word not in ("-c", "-pipe")]
        self.is_clang = "--clang" in dry_run.list_phases(Tool.CUDAFE)[0].words
        #: The compiler proper, such as cc1plus, with its arguments. These hold what -march=native stands for.
        self.inner_command, self._assembler, options = self._ask_driver()
        self.has_debug_information = any(map(_DEBUG_OPTION.fullmatch, options))
        for previous, word in pairwise(options):
            is_known = _PLAIN_OPTION.fullmatch(word) or _DEBUG_OPTION.fullmatch(word) or word == self.source
            if not (is_known or word in _WITH_VALUE or previous in _WITH_VALUE):
                raise Unsupported(f"the host compiler was given {word}")
        #: Debug information holds the size of the device code, so then the compiler must see that code.
        self.needs_device_code = self.is_clang or self.has_debug_information

    def _ask_driver(self) -> tuple[list[str], list[str], list[str]]:
        """Returns the commands of the compiler and the assembler, and the driver's options, a wrapper's included."""
        question = ["-###", "-frecord-command-line"] if self.is_clang else ["-###"]
        command = [*self._start, *question, "-c", self.source, "-o", self.object_in_scratch]
        Path(self.source).touch()
        finished = run_captured(command, self._dry_run.env)
        lines = os.fsdecode(finished.stderr).splitlines()
        commands = [shlex.split(line) for line in lines if line.startswith((" /", ' "', " as "))]
        options = [line.partition("=")[2] for line in lines if line.startswith("COLLECT_GCC_OPTIONS=")]
        if self.is_clang and len(commands) == 1 and "-record-command-line" in commands[0]:
            (inner,) = commands
            at = inner.index("-record-command-line")
            return inner[:at] + inner[at + 2 :], [], shlex.split(inner[at + 1])
        if not self.is_clang and len(commands) == 2 and options and commands[0][0].endswith("/cc1plus"):
            (*inner, assembly), (assembler, *arguments) = commands
            if arguments[-1] == assembly:
                return inner, [self._dry_run.find_program(assembler), *arguments[:-1]], ["", *shlex.split(options[0])]
        raise Unsupported("the host compiler is neither gcc nor clang, or it answers -### in an unknown way")

    def list_options_apart_from_paths(self) -> list[str]:
        pairs = pairwise(self.inner_command)
        return [word for previous, word in pairs if "/" not in word and previous not in ("-I", "-D", "-U")]

    def make_preprocess_command(self) -> list[str]:
        return [*self._start, "-E", self.source]

    def make_phases(self, stub: str, embedded_fatbin: str, parts_of_fatbin: Sequence[str]) -> list[Phase]:
        """Returns the compile and, for gcc, the assembler's phase. The source includes the first two files."""
        scratch, name = self._dry_run.scratch, os.path.basename(self.source)
        inputs = (self.source, stub, embedded_fatbin)
        # `nvcc --keep` has these files in the current folder, and debug information names them so.
        if self.is_clang:
            names = [f"-fdebug-prefix-map={scratch}=.", f"-fdebug-prefix-map={self.source}={name}"]
            words = (*self._start, *names, "-c", self.source, "-o", self.object_in_scratch)
            return [Phase(Tool.HOST, Tool.HOST.value, words, inputs, (self.object_in_scratch,))]
        assembly = f"{scratch}/host.s"
        words = (*self._start, f"-fdebug-prefix-map={scratch}/=", "-S", self.source, "-o", assembly)
        assemble = (*self._assembler, "-I", scratch, assembly)
        return [
            Phase(Tool.HOST, Tool.HOST.value, words, inputs, (assembly,)),
            Phase(
                Tool.ASSEMBLER, Tool.ASSEMBLER.value, assemble, (assembly, *parts_of_fatbin), (self.object_in_scratch,)
            ),
        ]

    def name_stub_as_included(self, stub: str) -> None:
        """gcc takes a file for two if its line markers spell its name in another way than the #include led to."""
        if self.is_clang:
            return
        folder = os.fsencode(self._dry_run.scratch)
        # With -rdc, the source declares more after the stub, and debug information places that in the stub.
        for path in map(Path, [stub, self.source] if self.has_debug_information else [stub]):
            path.write_bytes(re.sub(rb'(?m)^# 1 "(?=[^"/]*\.stub\.c")', b'# 1 "%s/' % folder, path.read_bytes()))
