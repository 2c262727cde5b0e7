"""Times one recipe against plain CMake and make, and against hand-typed CMake with Ninja.

    python benchmarks/build.py [RECIPE] [--project FOLDER] [--repeats N] [--pairs N] [name=value ...]

All get the same source, compiler and unpacked packages, and no ccache. They take turns; each figure is a median.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

from timing import DOIT, bare_project, median_seconds, run

from doit_cuda._build import environment, placeholders
from doit_cuda._build.plan import Plan
from doit_cuda._project.project import Project
from doit_cuda._store import programs

# Added to dodo.py: the same build with no observer, and nothing done to make up for that.
UNOBSERVED = """
from doit_cuda._trace import observer as _observer
_observer.compile_library = lambda project: None
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="RECIPE or name=value")
    parser.add_argument("--project", type=Path, help="a project with recipes of its own; it is copied")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=20, help="builds with and without the observer")
    options = parser.parse_intermixed_args()
    settings = dict(word.split("=", 1) for word in options.words if "=" in word)
    name = next((word for word in options.words if "=" not in word), "extension")
    os.environ["CCACHE_DISABLE"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(Path(scratch), options.project, name, settings)
        if options.repeats:
            race.report(options.repeats)
        if options.pairs:
            race.cost_of_observing(options.pairs)


class Race:
    def __init__(self, top, model, name, settings):
        self.top, self.model, self.name = top, model, name
        self.cache = top / "cache"
        self.settings = {"torch": "false", "cache_dir": str(self.cache), **settings}
        # One build gathers the packages, which are then at hand for everyone.
        self.first = self.new_project("first")
        self.doit(self.first)
        self.build = Plan(Project(self.first, self.settings)).build(name)
        self.source = self.build.origin
        if self.build.recipe.git:  # without our patches
            self.source = shutil.copytree(self.build.source, top / "source", symlinks=True)
            run(["git", "reset", "--hard"], self.source)  # the index holds the patches too

    def new_project(self, name, more=""):
        root = self.top / name
        shutil.rmtree(root, ignore_errors=True)
        if self.model:
            shutil.copytree(self.model, root, ignore=shutil.ignore_patterns(".work", ".venv", "Outputs"))
        else:
            root.mkdir()
            (root / "dodo.py").write_text("from doit_cuda.dodo import *\n")
        with open(root / "dodo.py", "a") as file:
            file.write(more)
        return root

    def doit(self, root, *words):
        return run([*DOIT, f"build:{self.name}", *map("=".join, self.settings.items()), *words], root)[0]

    def by_hand(self, options, tool):
        build, folder = self.build, self.top / "hand"
        env = environment.tool_environment(build, "cmake")
        cmake = [programs.find("cmake"), "-S", self.source / build.recipe.subdir, "-B", folder, *options]
        cmake += [f"-D{key}={value}" for key, value in placeholders.fill_defines(build).items()]
        shutil.rmtree(folder, ignore_errors=True)
        return median_seconds(lambda: (run(cmake, self.top, env), run([tool], folder, env)), 1)

    def in_new_project(self, name, *words, more=""):
        root = self.new_project(name, more)
        return median_seconds(lambda: self.doit(root, *words), 1)

    def forget(self, *parts):
        for part in parts:
            shutil.rmtree(self.cache / part, ignore_errors=True)

    def one_round(self):
        architectures = ";".join(self.build.cmake_architectures)
        typed = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_CUDA_ARCHITECTURES={architectures}"]
        yield "make", self.by_hand([], "make")
        yield "ninja", self.by_hand(typed, programs.find("ninja"))
        self.forget("builds", "machines", "observer")
        yield "first", self.in_new_project("cold")
        self.forget("builds")
        yield "cold", self.in_new_project("cold")
        yield "restored", self.in_new_project("restored")
        # The smaller entry is CMake's detection of the compilers.
        max((self.cache / "builds").glob("*.zip"), key=lambda path: path.stat().st_size).unlink()
        for phase in (self.cache / "builds").glob("*.phase"):
            phase.unlink()
        yield "detected", self.in_new_project("cold")

    def cost_of_observing(self, pairs):
        """It is smaller than a shared machine's noise, so it takes many pairs, with each side first in turn."""
        costs = []
        for number in range(pairs):
            order = ("", UNOBSERVED) if number % 2 else (UNOBSERVED, "")
            took = {more: self.in_new_project("cold", "build_cache=off", more=more) for more in order}
            costs.append(took[""] / took[UNOBSERVED] - 1)
        low, middle, high = quantiles(costs)
        print(f"{'cost of observing':38} {middle:8.1%}  (quartiles {low:.1%} and {high:.1%}, of {pairs} pairs)")

    def report(self, repeats):
        rounds = defaultdict(list)
        for _ in range(repeats):
            for name, seconds in self.one_round():
                rounds[name].append(seconds)
                print(f"  {name}: {seconds:.2f} s", file=sys.stderr)
        took = {name: median(seconds) for name, seconds in rounds.items()}
        bare = bare_project(self.top)
        idle = [
            (median_seconds(lambda: self.doit(self.first), 1), median_seconds(lambda: run(DOIT, bare), 1))
            for _ in range(21)
        ]
        ours, theirs = map(median, zip(*idle, strict=True))

        print(f"{self.name}, {self.build.plan.budget.jobs} jobs, for {', '.join(self.build.cmake_architectures)}")
        for name, meaning in (
            ("make", "plain cmake and make"),
            ("ninja", "hand-typed CMake with Ninja"),
            ("first", "cold, and the machine's first build"),
            ("cold", "cold: an empty build cache"),
            ("detected", "with the compilers' detection cached"),
            ("restored", "a new project with a warm cache"),
        ):
            print(f"{meaning:38} {took[name]:6.2f} s  {took['make'] / took[name]:5.1f}x")
        print(f"{'nothing to do':38} {ours:6.3f} s  {ours / theirs:5.2f}x doit on one task ({theirs:.3f} s)")


if __name__ == "__main__":
    main()
