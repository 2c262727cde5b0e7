"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

REPOSITORY = Path(__file__).resolve().parents[1]
RELEASED = "d930a3b"
DOIT = [sys.executable, "-m", "doit"]
# Users' Python keeps its compiled modules, so the benchmarks' does too.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def run(command, cwd, env=None, codes=(0,)):
    """Returns the output, and the peak memory in MB of the largest process."""
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read().decode(errors="replace")
    if child.returncode not in codes:
        sys.exit(f"{command} exited with {child.returncode}:\n{text[-3000:]}")
    return text, usage.ru_maxrss / 1024


def bare_project(top):
    """doit alone, with one task that is up to date."""
    (top / "bare").mkdir(exist_ok=True)
    (top / "bare/dodo.py").write_text("def task_one():\n    return {'actions': ['true'], 'uptodate': [True]}\n")
    return top / "bare"


def median_seconds(work, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return median(seconds)
