"""Random edits, settings, cleans and kills; after each build, the program must equal one built from nothing.

A long run:  TEST_SLOW=1 TEST_KILLS=200 TEST_SEED=1 pytest -s tests/test_stateful.py
"""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from projects import CMAKE, HELLO, Project, commit, patch_to, write

# It names neither the header nor the file outside, as many do not.
COUNTER = """\
libcount.a: $(patsubst %.cpp,%.o,$(wildcard *.cpp))
\t$(AR) rcs $@ $^
%.o: %.cpp
\t$(CXX) -DOUTSIDE=$$(cat $(TOP)/outside 2>/dev/null || echo 9) -DASKED=$${ASKED:-9} -c $<
"""
COUNT = '#include "count.h"\nint count() { return COUNT * 100 + OUTSIDE * 10 + ASKED; }\n'
LIBRARY = """\
cmake_minimum_required(VERSION 3.24)
project(words CXX)
add_library(words other.cpp tag.cpp)
install(TARGETS words EXPORT wordsConfig)
install(EXPORT wordsConfig DESTINATION lib/cmake/words)
"""
PROGRAM = CMAKE.replace(" other.cpp", "") + "find_package(words REQUIRED)\nfind_library(count count REQUIRED)\n"
PROGRAM += "target_link_libraries(hello words ${count})\ntarget_include_directories(hello PRIVATE early late)\n"
PROGRAM += "execute_process(COMMAND ${CMAKE_SOURCE_DIR}/tool OUTPUT_VARIABLE tool)\n"
PROGRAM += "target_compile_definitions(hello PRIVATE TOOL=${tool}$ENV{BY_CMAKE})\n"
MAIN = '#include <cstdio>\n#include "word.h"\n#ifndef FLAG\n#define FLAG 0\n#endif\nconst char* other(); int tag();\n'
MAIN += '#if __has_include("maybe.h")\n#define MAYBE 1\n#else\n#define MAYBE 0\n#endif\nint count();\n'
MAIN += 'int main() { std::printf("%s %s %d %d %d %d", WORD, other(), tag(), NUMBER, FLAG, LISTS);\n'
MAIN += 'std::printf(" %d %d %d", count(), TOOL, MAYBE); }\n'


class Model:
    """A program in a folder that needs two libraries: a patched git one by CMake, and one by make."""

    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.kills, self.builds, self.restored = Counter(), 0, 0
        for tag in range(3):
            files = {
                "CMakeLists.txt": LIBRARY,
                "other.cpp": HELLO["other.cpp"],
                "tag.cpp": f"int tag() {{ return {tag}; }}\n",
            }
            commit(project.root.parent / "upstream", files, f"v{tag}")
        project.recipe("words", git=project.root.parent / "upstream", rev="v0")
        project.recipe("hello", path="src", needs=["words", "count"], outputs=["hello"])
        project.recipe("count", path="count", env={"TOP": project.root})
        write(project.root / "count", {"Makefile": COUNTER, "count.cpp": COUNT})
        write(project.root / "src", {"main.cpp": MAIN})
        self.header()
        self.lists()
        self.tool()
        self.make_header()

    def edit(self, name, text):
        self.project.write({name: text})
        if self.random.random() < 0.5:
            os.utime(self.project.root / name, (time.time() + self.random.choice([-1e8, 1e5]),) * 2)

    def number(self):
        return self.random.randrange(3)  # few values, so that edits often go back

    def header(self):
        self.edit("src/late/word.h", f'#define WORD "w{self.number()}"\n')

    def edit_or_remove(self, name, text):
        if self.number():
            self.edit(name, text)
        else:
            (self.project.root / name).unlink(missing_ok=True)

    def hiding_header(self):
        self.edit_or_remove("src/early/word.h", f'#define WORD "early{self.number()}"\n')

    def optional_header(self):
        self.edit_or_remove("src/late/maybe.h", "")

    def tool(self):
        self.edit("src/tool", f"#!/bin/sh\nprintf {self.number() + 1}\n")

    def variables(self):
        self.project.env[self.random.choice(["BY_CMAKE", "ASKED"])] = str(self.number() or "") or None

    def make_header(self):
        self.edit("count/count.h", f"#define COUNT {self.number()}\n")

    def make_outside(self):
        self.edit_or_remove("outside", str(self.number()))

    def make_source(self):
        """It comes first in the archive, so it replaces count.cpp."""
        self.edit_or_remove("count/another.cpp", f"int count() {{ return -{self.number()}; }}\n")

    def damage_cache(self):
        if entries := sorted(Path(os.environ["XDG_CACHE_HOME"]).glob("doit-cuda/builds/*.zip")):
            content = bytearray((entry := self.random.choice(entries)).read_bytes())
            content[self.random.randrange(len(content))] ^= 1
            entry.write_bytes(content)

    def lists(self):
        self.edit("src/CMakeLists.txt", f"{PROGRAM}target_compile_definitions(hello PRIVATE LISTS={self.number()})\n")

    def patch(self):
        self.edit("fix.patch", patch_to(f"p{self.number()}"))
        self.project.recipe("words", patches=["fix.patch"] if self.number() else [])

    def define(self):
        self.project.recipe("hello", defines={"NUMBER": number} if (number := self.number()) else None)

    def revision(self):
        self.project.recipe("words", rev=f"v{self.number()}")

    def flags(self):
        self.project.env["CXXFLAGS"] = f"-DFLAG={number}" if (number := self.number()) else None

    def delete(self):
        if made := sorted(
            path
            for path in self.project.root.glob(".work/*/build/**/*")
            if path.suffix in (".o", ".a") or path.name == "hello"
        ):
            self.random.choice(made).unlink(missing_ok=True)  # a Ninja that is being ended removes its own

    def clean(self):
        self.project.doit("clean")
        assert not (self.project.root / ".work").exists()

    def kill(self):
        """A moment after a step has announced itself, so that every step gets its share."""
        command = "clean" if self.random.random() < 0.1 else "build"
        process = self.project.start(command, stderr=subprocess.STDOUT)
        step = "start"
        for _ in range(self.random.randrange(1 if command == "clean" else 0, 3 if command == "clean" else 16)):
            while (line := process.stdout.readline()) and not (
                found := re.match(r"(?:\.  |--) ?(\w+):|removing", line)
            ):
                pass
            step = (found[1] or "clean") if line else step
        time.sleep(self.random.random() ** 2 * (0.01 if command == "clean" else 0.3))
        number = self.random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        process.send_signal(number)
        process.communicate(timeout=60)
        if process.returncode:
            self.kills[f"{number.name} after {step}"] += 1

    def build(self):
        self.restored += "restored from" in self.project.doit("build").stdout
        fresh = self.project.root.with_name("fresh")
        shutil.rmtree(fresh, ignore_errors=True)
        shutil.copytree(self.project.root, fresh, ignore=shutil.ignore_patterns(".work"))
        reference = Project(fresh)
        reference.env = self.project.env
        reference.doit("build", "build_cache=off")
        assert self.project.says() == reference.says()
        assert self.project.doit("build").steps == set()
        assert not list(self.project.root.glob(".work/*/edited-*"))
        self.builds += 1


@pytest.mark.slow
def test_any_history_gives_the_program_that_a_build_from_nothing_gives(project):
    model = Model(project, int(os.environ.get("TEST_SEED", 0)))
    edits = [model.header, model.hiding_header, model.optional_header, model.lists, model.tool, model.variables]
    edits += [model.patch, model.define, model.revision, model.flags]
    edits += [model.make_header, model.make_outside, model.make_source]
    changes = [*edits, model.delete, model.clean, model.damage_cache]
    while model.kills.total() < int(os.environ.get("TEST_KILLS", 5)):
        for _ in range(model.random.randint(1, 3)):
            for change in model.random.sample(changes, model.random.randint(1, 3)):
                change()
            model.kill()
        model.random.choice(edits)()
        model.build()
    print(f"\n{model.kills.total()} kills, {model.builds} builds compared, {model.restored} with a part from the cache")
    print(dict(sorted(model.kills.items())))
