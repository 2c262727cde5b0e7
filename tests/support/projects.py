"""Small projects of our own, and a real doit to drive them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
DATA = REPOSITORY / "tests/data"
ONE_ARCHITECTURE = "80-real"  # this compiles five times faster than the default for a machine with no GPU

CMAKE = """\
cmake_minimum_required(VERSION 3.24)
project(hello LANGUAGES CXX)
set(NUMBER 0 CACHE STRING "")
add_executable(hello main.cpp other.cpp)
target_compile_definitions(hello PRIVATE NUMBER=${NUMBER})
"""
HELLO = {
    "CMakeLists.txt": CMAKE,
    "word.h": '#define WORD "one"\n',
    "main.cpp": '#include <cstdio>\n#include "word.h"\nconst char* other();\n'
    'int main() { std::printf("%s %s %d", WORD, other(), NUMBER); }\n',
    "other.cpp": 'const char* other() { return "plain"; }\n',
    "README.md": "Not an input.\n",
}


# As many are, it is silent about the header.
MAKEFILE = """\
NUMBER ?= 0
hello: main.o other.o
\t$(CXX) -o $@ $^
%.o: %.cpp
\t$(CXX) $(CXXFLAGS) -DNUMBER=$(NUMBER) -c $<
"""


def patch_to(word):
    line = 'const char* other() {{ return "{}"; }}'.format
    return f"--- a/other.cpp\n+++ b/other.cpp\n@@ -1 +1 @@\n-{line('plain')}\n+{line(word)}\n"


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if content[:2] == "#!":
            path.chmod(0o755)


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "init.defaultBranch=main"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=root, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(root, files, tag=None):
    write(root, files)
    git(root, "init", "--quiet")
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--allow-empty", "--message", "change")
    if tag:
        git(root, "tag", "--annotate", "--message", tag, tag)
    return git(root, "rev-parse", "HEAD")


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {toml(item)}" for name, item in value.items()) + " }"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Run:
    def __init__(self, code, stdout, stderr):
        self.code, self.stdout, self.stderr = code, stdout, stderr
        self.text = stdout + stderr

    @property
    def steps(self):
        return set(re.findall(r"^\.  (\S+)", self.text, re.M))

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


class Project:
    def __init__(self, root):
        self.root = root
        self.recipes = {}
        self.command = [sys.executable, "-m", "doit"]
        self.env = {
            "DOIT_CUDA_LOCK_FILE": str(root.parent / f"{root.name}.lock"),
            "DOIT_CUDA_TORCH": "false",
            "DOIT_CUDA_COMPILER": "system",  # a wheel or bundle would download the supplied one
            "CCACHE_DISABLE": "1",
            "PYTHONDONTWRITEBYTECODE": "",
        }
        if not has_gpu():
            self.env["DOIT_CUDA_ARCH"] = ONE_ARCHITECTURE
        self.write({"dodo.py": "from doit_cuda.dodo import *\n"})

    def write(self, files):
        write(self.root, files)

    def recipe(self, name, **keys):
        self.recipes[name] = {**self.recipes.get(name, {}), **keys}
        lines = []
        for each, table in self.recipes.items():
            lines.append(f"[tool.doit-cuda.recipes.{each}]")
            lines += [f"{key} = {toml(value)}" for key, value in table.items() if value is not None]
        self.write({"pyproject.toml": "\n".join(lines) + "\n"})

    def with_path(self, **files):
        write(self.root / "src", HELLO | files)
        self.recipe("hello", path="src", outputs=["hello"])
        return self

    def with_make(self, **files):
        self.with_path(**{"Makefile": MAKEFILE, **files})
        (self.root / "src/CMakeLists.txt").unlink()
        return self

    def with_git(self, **files):
        self.upstream = self.root.parent / "upstream"
        commit(self.upstream, HELLO | files, "v1")
        self.recipe("hello", git=self.upstream, rev="v1", outputs=["hello"])
        return self

    def start(self, *arguments, env=None, **options):
        variables = {name: value for name, value in (os.environ | self.env | (env or {})).items() if value is not None}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, **options}
        # A suite that runs in the background ignores Ctrl-C, and so would its children.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(
            [*self.command, *map(str, arguments)], cwd=self.root, env=variables, errors="replace", **options
        )

    def finish(self, process, code=0):
        stdout, stderr = process.communicate(timeout=280)
        run = Run(process.returncode, stdout, stderr)
        assert "Traceback" not in run.text and "internal error" not in run.text, run.text
        assert code is None or run.code == code, run.text
        return run

    def doit(self, *arguments, code=0, **options):
        return self.finish(self.start(*arguments, **options), code)

    def says(self, recipe="hello", program="hello"):
        return subprocess.run(
            [self.root / ".work" / recipe / "build" / program], capture_output=True, text=True, check=True
        ).stdout

    def made(self, name, recipe="hello"):
        return (self.root / ".work" / recipe / "build" / name).read_text().strip()

    def compiled(self, *arguments, **options):
        """Builds, and returns the names of the objects that were written."""

        def objects():
            return {(path.name, path.stat().st_mtime_ns) for path in self.root.glob(".work/*/build/**/*.o")}

        before = objects()
        self.doit("build", *arguments, **options)
        return sorted(name for name, _ in objects() - before)

    def beside(self, name):
        """Another project with the same recipes, on the same machine."""
        root = self.root.with_name(name)
        shutil.copytree(self.root, root, symlinks=True, ignore=shutil.ignore_patterns(".work"))
        other = Project(root)
        other.env, other.recipes = dict(self.env), dict(self.recipes)
        return other

    def runs(self):
        return [json.loads(path.read_text()) for path in sorted((self.root / "Outputs/runs").glob("*.json"))]


def has_gpu():
    return Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()
