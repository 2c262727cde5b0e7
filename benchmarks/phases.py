"""Times cold builds and edits of a CMake project under doit, Ninja, Ninja with nvcc's --threads, ccache and sccache.

    python benchmarks/phases.py [--project FOLDER] [--repeats N] [--without WAY ...] [--keep FOLDER]

Each way has its own copy of the project and its own empty cache, and they take turns. An edit's figure is a median.
The project marks what to edit: EDIT_HEADER in a comment, and /*EDIT_KERNEL*/ and /*EDIT_HOST*/ before a number.
"""

import argparse
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from statistics import median

from timing import DOIT, REPOSITORY, median_seconds, run

from doit_cuda._store import programs

ARCHITECTURES = ["75-real", "80-real", "86-real", "90"]
ONE_MORE = ["75-real", "80-real", "86-real", "89-real", "90"]
# The text to look for, and what to put in its place.
KERNEL = (r"(?<=/\*EDIT_KERNEL\*/ )\d+", lambda found: str(int(found[0]) + 1))
HOST = (r"(?<=/\*EDIT_HOST\*/ )\d+", KERNEL[1])
COMMENT = ("EDIT_HEADER", "EDIT_HEADER\n// One more line.")
THREADS = f"-DCMAKE_CUDA_FLAGS=--threads {len(os.sched_getaffinity(0))}"  # sccache takes 0 for no threads
BY_HAND = {
    "Ninja": [],
    "--threads": [THREADS],
    "ccache": [THREADS, "-DCMAKE_CUDA_COMPILER_LAUNCHER=ccache"],
    "sccache": [THREADS, "-DCMAKE_CUDA_COMPILER_LAUNCHER=sccache"],
}


class Way:
    def __init__(self, top, name, model):
        self.name, self.root = name, top / name.strip("-")
        shutil.copytree(model, self.root / "src")
        (self.root / "dodo.py").write_text("from doit_cuda.dodo import *\n")
        (self.root / "pyproject.toml").write_text('[tool.doit-cuda.recipes.it]\npath = "src"\n')
        cache = str(self.root / "cache")
        self.env = os.environ | {"CCACHE_DIR": cache, "SCCACHE_DIR": cache, "DOIT_CUDA_BUILD_CACHE": cache}
        self.env["SCCACHE_SERVER_UDS"] = str(self.root / "socket")
        self.env["DOIT_CUDA_CACHE_DIR"] = str(top / "machine")
        self._configured_for = None

    def edit(self, name, pattern, replacement):
        path = self.root / "src" / name
        path.write_text(re.sub(pattern, replacement, path.read_text()))

    def build(self, architectures):
        if self.name == "doit":
            run([*DOIT, "build", f"arch={','.join(architectures)}"], self.root, self.env)
            return
        ninja = programs.find("ninja")
        if architectures != self._configured_for:
            options = ["-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_CUDA_ARCHITECTURES={';'.join(architectures)}"]
            options += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", *BY_HAND[self.name]]
            run([programs.find("cmake"), "-S", "src", "-B", "build", *options], self.root, self.env)
            self._configured_for = architectures
        run([ninja, "-C", "build"], self.root, self.env)

    def describe_longest_chain(self):
        """Goes back from the phase that ended last, each time to the phase of that file that ended just before."""
        events = json.loads((self.root / ".work/it/build.trace.json").read_text())["traceEvents"]
        phases = [each for each in events if each["ph"] == "X"]
        chain = []
        while phases:
            last = max(phases, key=lambda each: each["ts"] + each["dur"])
            chain.insert(0, last)
            phases = [each for each in phases if each["pid"] == last["pid"] and each["ts"] + each["dur"] <= last["ts"]]
        source = next(each["args"]["name"] for each in events if each["pid"] == last["pid"])
        steps = ", ".join(f"{each['name']} {each['dur'] / 1e6:.2f}" for each in chain if each["dur"] > 50_000)
        end = (chain[-1]["ts"] + chain[-1]["dur"]) / 1e6
        return f"{os.path.basename(source)} from {chain[0]['ts'] / 1e6:.2f} to {end:.2f} s: {steps}"


def list_edits(project, pattern, replacement):
    paths = (path for path in sorted(project.rglob("*.[ch]*")) if re.search(pattern, path.read_text()))
    return [(path.relative_to(project), pattern, replacement) for path in paths]


def compare(ways, change, edit=None, repeats=1, architectures=ARCHITECTURES):
    seconds = {way.name: [] for way in ways}
    for _ in range(repeats):
        for way in ways:
            if edit:
                way.edit(*edit)
            seconds[way.name].append(median_seconds(lambda way=way: way.build(architectures), 1))
    others = {name: median(each) for name, each in seconds.items()}
    print(f"{change}: " + ", ".join(f"{name} {each:.2f} s" for name, each in others.items()))
    ours = others.pop("doit")
    if "Ninja" in others:
        print(f"  {others['Ninja'] / ours:.2f}x Ninja, {min(others.values()) / ours:.2f}x the best of the others")
    print(f"  {ways[0].describe_longest_chain()}", flush=True)


def warm_up(top):
    """doit compiles its observer and reads the compilers once for each machine. That is not timed."""
    (top / "tiny").mkdir(parents=True)
    (top / "tiny/kernel.cu").write_text("__global__ void kernel() {}\n")
    (top / "tiny/Makefile").write_text("kernel.o:\n\tnvcc -c kernel.cu\n")
    Way(top, "doit", top / "tiny").build(["80-real"])
    shutil.rmtree(top / "doit")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--project", type=Path, default=REPOSITORY / "benchmarks/cuda_project")
    parser.add_argument("--repeats", type=int, default=3, help="of the edits to a kernel and to host code")
    parser.add_argument("--without", action="append", default=[], choices=[each.strip("-") for each in BY_HAND])
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is not removed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        top = options.keep or Path(scratch)
        warm_up(top)
        names = ["doit", *(name for name in BY_HAND if name.strip("-") not in options.without)]
        ways = [Way(top, name, options.project) for name in names]
        print(f"{len(os.sched_getaffinity(0))} CPUs, for {', '.join(ARCHITECTURES)}")
        try:
            compare(ways, "cold")
            for edit in list_edits(options.project, *KERNEL):
                compare(ways, f"an edit to a kernel in {edit[0].name}", edit, options.repeats)
            for edit in list_edits(options.project, *HOST):
                compare(ways, f"an edit to host code in {edit[0].name}", edit, options.repeats)
            for edit in list_edits(options.project, *COMMENT):
                compare(ways, f"a comment in {edit[0].name}", edit)
            compare(ways, "one more architecture", architectures=ONE_MORE)
        finally:
            for way in ways:
                if way.name == "sccache":
                    run(["sccache", "--stop-server"], way.root, way.env, codes=(0, 2))


if __name__ == "__main__":
    main()
