"""A random CUDA file with random options, and random edits to both. Also nvcc itself, to compare with."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from projects import DATA, write

_, *_PIECES = re.split(r"\n//: (.*)\n", (DATA / "cuda_parts.cu.in").read_text())
PARTS = dict(zip(_PIECES[::2], _PIECES[1::2], strict=True))
MISTAKES = (
    "__global__ void broken() { unknown(); }",
    "#if __CUDA_ARCH__ == 800\n#error not here\n#endif",
    '__global__ void wrong() { asm("no.such.instruction;"); }',
    '#include "missing.h"',
)
CHOICES = {
    "host": ["", "", "-ccbin clang++"],
    "optimisation": ["", "-O2", "-O3 -DNDEBUG --use_fast_math"],
    "debug": ["", "", "", "", "-g", "-G", "-lineinfo", "-g -G"],
    "linking": ["", "", "", "-rdc=true"],
    "code": [
        "-gencode arch=compute_80,code=sm_80",
        "-arch=sm_80",
        "-gencode arch=compute_80,code=compute_80",
        "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]",
        "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_80,code=sm_86",
        "-arch=sm_90a",
        "-rdc=true -gencode arch=compute_80,code=lto_80",
        "-rdc=true -arch=sm_80 -dlto",
    ],
    "warnings": ["", "-Xcompiler -Wall,-Wsign-compare", "-Xcompiler -fPIC -Xptxas -v", "-Werror all-warnings"],
    "dependencies": ["", "-MD -MF app.d", "-MMD -MP", "-MD -MT other -MF app.d"],
    "other": ["", "", "-std=c++20", "-Xfatbin -compress-all", "-Xcompiler -march=native"],
    "compression": ["", "-compress-mode=size", "-compress-mode=balance"],
}


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str
    files: dict


def compile_in(folder, command, env=None):
    """Returns what the command printed, with its object and dependency file. It leaves no new file behind."""
    before = set(os.listdir(folder))
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    files = {}
    for name in set(os.listdir(folder)) - before:
        if name.endswith((".o", ".d")):
            files[name] = (folder / name).read_bytes()
        (folder / name).unlink()
    stderr = re.sub(r"Compile time = \S+", "", done.stderr)
    return Outcome(done.returncode, done.stdout, stderr, files)


class CudaProgram:
    def __init__(self, random, folder):
        self._random, self.folder = random, Path(folder)
        self._parts = {name: self._make_part(name) for name in ["header", *random.sample(sorted(PARTS), 5)]}
        self._options = {name: random.choice(choices) for name, choices in CHOICES.items()}
        self._mistake = ""
        self._uses_response_file = random.random() < 0.3
        self._earlier = []

    def _make_part(self, name):
        return PARTS[name].replace("@", str(self._random.randint(100, 103)))

    def edit(self):
        random = self._random
        kind = random.choice(
            ["number"] * 3 + ["lines"] * 4 + ["remark", "remark", "part", "option", "option", "move", "undo", "slip"]
        )
        name = random.choice(sorted(self._parts))
        self._earlier.append((dict(self._parts), dict(self._options)))
        self._mistake = ""
        if kind == "number":
            self._parts[name] = re.sub(r"10\d", str(random.randint(100, 109)), self._parts[name])
        elif kind in ("lines", "remark"):
            lines = ["", *self._parts[name].split("\n")]
            lines[random.randrange(len(lines))] += " // so" if kind == "remark" else "\n" * random.choice([1, 2, 12])
            self._parts[name] = "\n".join(lines)
        elif kind == "part":
            name = random.choice(sorted(PARTS.keys() - {"header"}))
            if not self._parts.pop(name, None):
                self._parts[name] = self._make_part(name)
        elif kind == "option":
            name = random.choice([*CHOICES, "code", "code"])
            self._options[name] = random.choice(CHOICES[name])
        elif kind == "move":
            shutil.rmtree(self.folder)
            self.folder = self.folder.with_name(random.choice(["here", "there", "a third"]))
        elif kind == "undo":
            self._parts, self._options = random.choice(self._earlier)
        else:
            self._mistake = random.choice(MISTAKES)
        return f"{kind} ({name})"

    def save(self):
        """Writes the files, and returns nvcc's arguments."""
        parts = [text for name, text in self._parts.items() if name != "header"]
        start = '#include <cassert>\n#include <cstdio>\n#include "common.cuh"\n'
        source = "\n".join([start, *parts, self._mistake, "int always_external() { return 0; }\n"])
        options = " ".join(["--extended-lambda -I include", *self._options.values()]).split()
        write(self.folder, {"app.cu": source, "include/common.cuh": self._parts["header"], "rsp": "\n".join(options)})
        return [*(["--options-file", "rsp"] if self._uses_response_file else options), "-c", "app.cu", "-o", "app.o"]
