"""Holds `doit probe` against an nvbandwidth program, on a GPU, in one run.

    python benchmarks/probe.py NVBANDWIDTH [OTHER_NVBANDWIDTH...]

Further programs, such as one built without our patch, are measured beside the first.
"""

import re
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from timing import DOIT, run

from doit_cuda._project.settings import DEFAULT_TESTS

ROUNDS = 15
PAIRS = {
    "host_to_device_memcpy_ce": "host_to_device_memcpy_ce",
    "device_to_host_memcpy_ce": "device_to_host_memcpy_ce",
    "device_local_copy_sm": "device_local_copy",
}


def sums(text):
    return {test: float(value) for test, value in re.findall(r"SUM (\w+) (\S+)", text)}


def main(programs):
    """Everything takes turns, so that other load on the host meets all alike."""
    seconds, figures = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "dodo.py").write_text("from doit_cuda.dodo import *\n")

        def timed(name, command):
            start = time.perf_counter()
            text, _ = run(command, root)
            seconds[name].append(time.perf_counter() - start)
            return sums(text)

        def latest():
            return sums(max((root / "Outputs/runs").glob("*.txt")).read_text())

        run([*DOIT, "probe"], root)
        for _ in range(ROUNDS):
            timed("doit probe", [*DOIT, "probe", f"tests={','.join(PAIRS)}"])
            figures["doit probe"].append(latest())
            timed("its program alone", [root / ".work/extension/build/bin/doit-cuda-probe", *PAIRS])
            for program in programs:
                local = sums(run([program, "-t", "device_local_copy"], root)[0])
                figures[program].append(timed(program, [program, "-t", *DEFAULT_TESTS]) | local)
            run([*DOIT, "run_bandwidth", f"binary={programs[0]}", "max_age=0"], root)
            figures["doit run_bandwidth"].append(latest())
    for name, times in seconds.items():
        print(f"{name}: {median(times):.3f} s, {median(times) / median(seconds[programs[0]]):.1%}")
    for name, runs in figures.items():
        print(name)
        for ours, theirs in PAIRS.items():
            if values := [each.get(ours) or each[theirs] for each in runs if ours in each or theirs in each]:
                reference = [each[theirs] for each in figures[programs[0]]]
                middle = f"median {median(values):.2f} GB/s ({median(values) / median(reference) - 1:+.2%})"
                best = f"best {max(values):.2f} ({max(values) / max(reference) - 1:+.2%})"
                print(f"  {theirs:26} {middle}, {best}, worst {min(values):.2f}")


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:]] or sys.exit(__doc__))
