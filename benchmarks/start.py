"""From a fresh clone to the first verdict, against the released commit: python benchmarks/start.py [REPEATS]

Each run has empty caches. The two take turns, and each figure is a median.
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import RELEASED, REPOSITORY, median_seconds, run


def first_verdict(commit):
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        run(["git", "clone", "--quiet", REPOSITORY, clone], scratch)
        run(["git", "checkout", "--quiet", commit], clone)
        caches = ("XDG_CACHE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "CCACHE_DIR")
        env = os.environ | {name: f"{scratch}/{name}" for name in caches}
        said = []
        seconds = median_seconds(lambda: said.append(run(["./doit"], clone, env)[0]), 1)
    if "Verdict: " not in said[0]:
        sys.exit(f"{commit} gave no verdict:\n{said[0]}")
    return seconds


if __name__ == "__main__":
    rounds = [(first_verdict("HEAD"), first_verdict(RELEASED)) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    print(f"to the first verdict: {ours:.1f} s, and {theirs:.1f} s for the released commit: {theirs / ours:.2f}x")
