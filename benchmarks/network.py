"""Our own share of the time of `doit network`: python benchmarks/network.py [NODES...]

The nodes are folders on this machine, and run the real scripts. Their program is a stand-in with eight GPUs, which
answers at once. So all of the time is ours: starting the nodes, the rounds, the blame, the records and the report.
One node in twenty has a slow GPU.
"""

import json
import os
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from timing import DOIT, run

from doit_cuda._evidence import archive

PROGRAM = """#!/bin/sh
echo "doit-cuda: version 22809"
for gpu in 0 1 2 3 4 5 6 7; do echo "doit-cuda: gpu 0000:${gpu}0:00.0 NVIDIA H100 80GB HBM3"; done
echo "doit-cuda: ready 1"
while read -r kind token position nodes peer port seconds gpu rest; do
    [ -n "$kind" ] || continue
    case "$kind $gpu $NODE $peer" in "pair 3 "*slow*) rate=12.1 ;; *) rate=48.2 ;; esac
    echo "doit-cuda: log NET/IB : Using [$gpu]mlx5_$gpu:1/IB"
    echo "doit-cuda: log Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/$gpu/GDRDMA"
    echo "doit-cuda: result ok $rate ib0"
done
"""
SSH = """#!/bin/sh
for word; do NODE=$command command=$word; done
export NODE TMPDIR="$NODES/$NODE"
mkdir -p "$TMPDIR" && cd "$TMPDIR" && exec sh -c "$command"
"""


def make_bundle(top):
    """Returns a bundle as `doit bundle` makes it, with the stand-in for its programs."""
    (top / "dodo.py").write_text("from doit_cuda.dodo import *\n")
    run([*DOIT, "bundle", "benchmark=probe", "compiler=system", "torch=false", "arch=90"], top)
    with tarfile.open(next(top.glob("dist/*.tar.gz"))) as real:
        folder = real.getnames()[0].partition("/")[0]
        files = {each.name.partition("/")[2]: real.extractfile(each).read() for each in real}
    files = {name: content for name, content in files.items() if not name.startswith(("bin/", "lib/", "SHA256"))}
    files["bin/doit-cuda-network"] = PROGRAM.encode()
    archive.write(top / "stand-in.tar.gz", folder, files.items(), executable=files)
    return top / "stand-in.tar.gz"


def measure(top, bundle, count):
    (top / "bin").mkdir(parents=True)
    (top / "bin/ssh").write_text(SSH)
    (top / "bin/ssh").chmod(0o755)
    (top / "dodo.py").write_text("from doit_cuda.dodo import *\n")
    slow = count // 20
    env = os.environ | {"PATH": f"{top}/bin:{os.environ['PATH']}", "NODES": str(top / "nodes")}
    words = [f"nodes=good[1-{count - slow}],slow[1-{slow}]", f"bundle={bundle}", "lock_file=lock", "via=ssh"]
    start = time.perf_counter()
    text, memory = run([*DOIT, "network", *words], top, env, codes=[1])
    seconds = time.perf_counter() - start
    records = [json.loads(path.read_text()) for path in top.glob("Outputs/runs/*.json")]
    right = sum(each["verdict"] == ("fail" if "slow" in each["host"] else "pass") for each in records)
    print(f"{count} nodes: {seconds:.1f} s, {memory:.0f} MB, {text.count('Round ')} rounds, {right} right verdicts")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        stand_in = make_bundle(Path(scratch))
        for each in sys.argv[1:] or ["256", "1024", "2560"]:
            measure(Path(scratch, each), stand_in, int(each))
