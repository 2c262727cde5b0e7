"""Reads the phases of one compile from what `nvcc --dryrun --keep` prints. It refuses any shape but the usual one."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from .spawn import run_captured
from .unsupported import Unsupported

_ASSIGNMENT = re.compile(r"(\w+)=(.*)")
_DEPENDENCY_FILTER = "-- Filter Dependencies -- > "
_REDIRECTIONS_OF_THREADS = re.compile(r" +> \S+_stdout 2>\S+_stderr$")
_QUOTED = re.compile(r"'[^']*'" r'|"(?:[^"\\]|\\.)*"')
_MEANS_MORE_TO_A_SHELL = re.compile(r"[;&|<>()*?\[~#'\\]")
_ARCHITECTURE = re.compile(r"(?:-D__CUDA_ARCH__=|-arch[ =])(\w+)")
# With these, a program of NVIDIA's reads or writes a file that its command need not name.
_USES_OTHER_FILES = re.compile(r"-.*(trace|show-src|dump|keep|list|xref|pch|knob|profile|options-file|optf|controls).*")
NAMES_THE_SOURCE = ("--orig_src_file_name", "--orig_src_path_name")


class Tool(str, Enum):
    PREPROCESSOR = "preprocessor"
    CUDAFE = "cudafe++"
    CICC = "cicc"
    PTXAS = "ptxas"
    FATBINARY = "fatbinary"
    HOST = "host compiler"
    ASSEMBLER = "assembler"


_NVIDIAS_TOOLS = {tool.value: tool for tool in (Tool.CUDAFE, Tool.CICC, Tool.PTXAS, Tool.FATBINARY)}


class Phase(NamedTuple):
    tool: Tool
    #: The tool with its architecture, such as "ptxas sm_90". No two phases of a compile have the same name.
    name: str
    #: The command, whose first word is its program's path.
    words: tuple[str, ...]
    #: The files in the scratch folder that the command names.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def get_value(self, option: str) -> str:
        """Returns the value of `OPTION VALUE` or `OPTION=VALUE`."""
        for index, word in enumerate(self.words):
            if word == option:
                return self.words[index + 1]
            if word.startswith(f"{option}="):
                return word.partition("=")[2]
        raise Unsupported(f"its dry run has no {option} for {self.name}")


class DryRun:
    def __init__(self, nvcc: str, arguments: Sequence[str], env: Mapping[str, str], scratch: str) -> None:
        self.scratch = scratch
        #: The environment of the phases, with nvcc's own variables.
        self.env = dict(env)
        #: In nvcc's order. The host compiler's is the last.
        self.phases: list[Phase] = []
        self.dependency_file = ""
        #: nvcc's own warnings.
        self.warnings = b""
        #: The names by which nvcc calls its programs.
        self.program_names: set[str] = set()
        self._scratch_file = re.compile(re.escape(scratch) + "/.*")
        finished = run_captured([nvcc, "--dryrun", "--keep", "--keep-dir", scratch, *arguments], env)
        if finished.code or finished.stdout:
            raise Unsupported("its dry run failed")
        for line in finished.stderr.splitlines(keepends=True):
            if line.startswith(b"#$ "):
                self._take_line(os.fsdecode(line[3:]).removesuffix("\n"))
            elif line.startswith(b"nvcc warning"):
                self.warnings += line
            else:
                raise Unsupported("its dry run has a line that is not a command")
        self._check_shape()
        version = re.search(rb"__CUDACC_VER_MAJOR__=(\d+) -D__CUDACC_VER_MINOR__=(\d+)", finished.stderr)
        self.release = (int(version[1]), int(version[2])) if version else (0, 0)

    def list_phases(self, tool: Tool) -> list[Phase]:
        return [phase for phase in self.phases if phase.tool is tool]

    def find_program(self, name: str) -> str:
        self.program_names.add(name)
        path = shutil.which(name, path=self.env.get("PATH"))
        if not path:
            raise Unsupported(f"{name} was not found")
        return path

    def _take_line(self, line: str) -> None:
        line = _REDIRECTIONS_OF_THREADS.sub("", line)
        if assignment := _ASSIGNMENT.fullmatch(line):
            self.env[assignment[1]] = assignment[2]
        elif line.startswith(_DEPENDENCY_FILTER):
            self.dependency_file = line.removeprefix(_DEPENDENCY_FILTER)
        elif " -E -x c++ " in line:
            self._add_preprocessor(line)
        else:
            self._add_compiler(line)

    def _add_preprocessor(self, line: str) -> None:
        """A shell runs this line, as under nvcc, because a macro's value may mean something to the shell."""
        output = re.search(r' -o "([^"]*)" *$', line)
        if not output or not self._scratch_file.fullmatch(output[1]):
            raise Unsupported("its dry run preprocesses into an unknown file")
        architecture = _ARCHITECTURE.search(line)
        name = f"{Tool.PREPROCESSOR.value} {architecture[1] if architecture else 'host'}"
        self._add(Phase(Tool.PREPROCESSOR, name, ("/bin/sh", "-c", line), (), (output[1],)))

    def _add_compiler(self, line: str) -> None:
        start, is_cicc, rest = line.partition('"$CICC_PATH/cicc"')
        if "$" in start + rest or "`" in line or _MEANS_MORE_TO_A_SHELL.search(_QUOTED.sub("", line)):
            raise Unsupported("its dry run has a command that needs a shell")
        program, *words = shlex.split(line)
        if is_cicc:
            program = f"{self.env.get('CICC_PATH')}/cicc"
        tool = Tool.HOST if " -c -x c++ " in line else _NVIDIAS_TOOLS.get(os.path.basename(program))
        if not tool:
            raise Unsupported(f"its dry run starts {os.path.basename(program)}")
        if tool is not Tool.HOST:
            self._check_names_no_other_file(tool, words)
        files = [found[0] for word in words if (found := self._scratch_file.search(word))]
        made = {path for phase in self.phases for path in phase.outputs}
        inputs = tuple(path for path in files if path in made)
        outputs = tuple(path for path in files if path not in made)
        architecture = _ARCHITECTURE.search(line) if tool in (Tool.CICC, Tool.PTXAS) else None
        name = f"{tool.value} {architecture[1]}" if architecture else tool.value
        self._add(Phase(tool, name, (self.find_program(program), *words), inputs, outputs))

    def _add(self, phase: Phase) -> None:
        while any(other.name == phase.name for other in self.phases):  # as for 90 beside 90a
            phase = phase._replace(name=f"{phase.name}'")
        self.phases.append(phase)

    def _check_names_no_other_file(self, tool: Tool, words: Sequence[str]) -> None:
        for previous, word in pairwise(["", *words]):
            if previous in NAMES_THE_SOURCE or word.startswith("--ident=") or self._scratch_file.search(word):
                continue
            if "/" in word or word.startswith("@") or _USES_OTHER_FILES.fullmatch(word):
                raise Unsupported(f"{tool.value} was given {word}")

    def _check_shape(self) -> None:
        counts = [len(self.list_phases(tool)) for tool in (Tool.CUDAFE, Tool.FATBINARY, Tool.HOST)]
        if counts != [1, 1, 1] or self.phases[-1].tool is not Tool.HOST or not self.list_phases(Tool.CICC):
            raise Unsupported("its dry run does not compile one CUDA file to an object")
        (cudafe,) = self.list_phases(Tool.CUDAFE)
        if cudafe.get_value("--module_id_file_name") not in cudafe.outputs:
            raise Unsupported("cudafe++ does not come first in its dry run")
        if any(not phase.inputs for phase in self.phases if phase.tool is not Tool.PREPROCESSOR):
            raise Unsupported("its dry run has a phase that reads an unknown file")
