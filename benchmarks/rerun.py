"""Reruns of a generated make project, against plain make: python benchmarks/rerun.py [FILES]"""

import os
import sys
import tempfile
from pathlib import Path

from timing import DOIT, median_seconds, run

MAKEFILE = """\
program: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) -o $@ $^
%.o: %.c
\t$(CC) -O2 -c $<
"""
RECIPE = '[tool.doit-cuda.recipes.large]\npath = "source"\noutputs = ["program"]\n'


def write_source(folder, count):
    folder.mkdir()
    (folder / "Makefile").write_text(MAKEFILE)
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    for number in range(1, count):
        (folder / f"f{number}.c").write_text(f'#include <stdio.h>\nvoid f{number}(void) {{ puts("{number}"); }}\n')


def time_build(command, folder, objects, variables):
    """Returns the seconds, and the number of files that were compiled."""

    def list_objects():
        return {(path.name, path.stat().st_mtime_ns) for path in objects.glob("*.o")}

    before = list_objects()
    seconds = median_seconds(lambda: run(command, folder, os.environ | variables), 1)
    return seconds, len(list_objects() - before)


def main(count):
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        (top / "dodo.py").write_text("from doit_cuda.dodo import *\n")
        (top / "pyproject.toml").write_text(RECIPE)
        sources = [top / "source", top / "by hand"]
        for folder in sources:
            write_source(folder, count)
        make = ["make", f"-j{len(os.sched_getaffinity(0))}"]
        for name, is_edited, variables in (
            ("from nothing", False, {}),
            ("one file edited", True, {}),
            ("a new login", False, {"SSH_CONNECTION": "a 1 b 22", "XDG_SESSION_ID": "7"}),
            ("a CI run with a new id", False, {"CI_JOB_ID": "2"}),
        ):
            for folder in sources if is_edited else ():
                (folder / "main.c").write_text("int main(void) { return 1; }\n")
            ours, compiled = time_build([*DOIT, "build"], top, top / ".work/large/build", variables)
            theirs, _ = time_build(make, sources[1], sources[1], variables)
            print(f"{name:24} {ours:6.2f} s, {compiled:4} compiled; make {theirs:6.2f} s", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
