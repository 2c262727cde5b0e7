"""The time and memory that `doit judge` takes for large bug reports: python benchmarks/bug_report.py

The reports are generated. A real one is mostly dumps and other programs' logs.
"""

import base64
import gzip
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import DOIT

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import smi

MEGABYTE = 10**6


def make_report(log_megabytes):
    line = "Mar  2 10:00:00 n1 kernel: [{0}.000000] NVRM: Xid (PCI:0000:11:00): 13, pid={0}, "
    line += "name=python, Graphics Exception\n"
    logs = "".join(map(line.format, range(log_megabytes * MEGABYTE // len(line))))
    dump = base64.encodebytes(random.Random(1).randbytes((50 - log_megabytes) * MEGABYTE * 37 // 100)).decode()
    dump += "Xorg: café ✓\n" + "a short line of a log\n" * (len(dump) // 22)
    return gzip.compress(smi.bug_report(8, sick=3, logs=logs, dump=dump).encode(), 1)


def judge(path):
    start = time.perf_counter()
    with subprocess.Popen([*DOIT, "judge", path], cwd=path.parent, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    return f"exit {os.waitstatus_to_exitcode(status)}, {seconds:.1f} s, {usage.ru_maxrss / 1000:.0f} MB"


if __name__ == "__main__":
    if sys.argv[1:]:  # in a process of its own, whose memory the measured one does not inherit
        folder = Path(sys.argv[1])
        for megabytes in (1, 10):
            (folder / f"50 MB, of which {megabytes} MB are Xids").write_bytes(make_report(megabytes))
        (folder / "10 GB, past the limit").write_bytes(gzip.compress(b"\n" * 10 * MEGABYTE) * 1000)
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, __file__, scratch], check=True)
        reports = sorted(Path(scratch).iterdir())
        Path(scratch, "dodo.py").write_text("from doit_cuda.dodo import *\n")
        for report in reports:
            print(f"{report.name}: {judge(report)}")
