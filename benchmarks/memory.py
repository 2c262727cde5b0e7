"""Builds a CMake project under the memory limit of its control group, with Ninja and with doit and as many jobs.

systemd-run --user --scope -p MemoryMax=1G -p MemorySwapMax=0 -p OOMPolicy=continue \\
    python benchmarks/memory.py JOBS [FOLDER]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from phases import Way
from timing import DOIT, REPOSITORY, run

from doit_cuda._store import programs
from doit_cuda._toolchain.cpus import find_free_memory


def attempt(name, command, way):
    start = time.perf_counter()
    done = subprocess.run(command, cwd=way.root, env=way.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    kills = sum(b"killed" in line.lower() or b"signal 9" in line for line in done.stdout.splitlines())
    print(
        f"{name}: exit code {done.returncode} after {time.perf_counter() - start:.0f} s; {kills} lines tell of a kill"
    )


def main(jobs, project=REPOSITORY / "benchmarks/cuda_project"):
    print(f"{jobs} jobs in {find_free_memory() / 2**30:.1f} GiB")
    with tempfile.TemporaryDirectory() as scratch:
        way, ninja = Way(Path(scratch), "doit", project), programs.find("ninja")
        options = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", "-DCMAKE_BUILD_TYPE=Release"]
        run([programs.find("cmake"), "-Ssrc", "-Bbuild", "-DCMAKE_CUDA_ARCHITECTURES=80;90", *options], way.root)
        attempt("Ninja", [ninja, "-C", "build", f"-j{jobs}"], way)
        build = [*DOIT, "build", f"jobs={jobs}", "arch=80,90", "build_cache=off"]
        attempt("doit", build, way)
        run([*DOIT, "clean"], way.root, way.env)
        attempt("doit, knowing what each phase takes", build, way)


if __name__ == "__main__":
    main(*sys.argv[1:])
