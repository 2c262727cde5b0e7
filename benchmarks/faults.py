"""What a stored month costs `doit faults` and `doit health`: python benchmarks/faults.py [NODES...]"""

import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from history import NODES, fill
from timing import DOIT, run

ROUNDS = 21


def add_faults(root, node_count):
    """One node in four has had a fault, and one in sixteen still has it."""
    from doit_cuda._evidence.fault_store import FaultStore
    from doit_cuda._evidence.ledger import closing_now
    from doit_cuda._model.fault import RESOLVED, Fault, Nature
    from doit_cuda._model.gpu import Gpu
    from doit_cuda._model.record import timestamp
    from doit_cuda._project.project import Project

    store = FaultStore(Project(root, {}))
    for number in range(1, node_count, 4):
        node, gpu = f"g{number:03}", Gpu(3, "H100", serial=f"1{number:012}")
        store.open(Fault(node=node, kind="wrong result", nature=Nature.DAMAGE, opened=timestamp(), message="", gpu=gpu))
        if number % 16 != 1:
            store.close(store.of_node([node])[0], closing_now(RESOLVED, "tested", "the benchmark"))


def seconds(root, task):
    start = time.perf_counter()
    run([*DOIT, task], root, codes=(0,) if task == "health" else (1,))
    return time.perf_counter() - start


def measure(top, node_count):
    """The node that runs `doit health` is one of the stored ones, with eight stand-in GPUs."""
    from projects import write
    from rack import Card, Host

    empty, filled = top / "empty", top / "filled"
    write(top, {f"{name}/dodo.py": "from doit_cuda.dodo import *\n" for name in ("empty", "filled")})
    write(top / "machine", Host("g000", [Card() for _ in range(8)]).files())
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(top / "machine"), os.environ.get("PYTHONPATH")]))
    filler = multiprocessing.Process(target=fill, args=(filled / "Outputs/runs", 30, node_count))
    filler.start()
    filler.join()
    add_faults(filled, node_count)
    first = seconds(filled, "faults")
    listings, healths, bare_healths = [], [], []
    for _ in range(ROUNDS):
        shutil.rmtree(empty / "Outputs", ignore_errors=True)
        bare_healths.append(seconds(empty, "health"))
        healths.append(seconds(filled, "health"))
        listings.append(seconds(filled, "faults"))
    print(
        f"{node_count} nodes: faults {median(listings):.2f} s ({first:.0f} s with no index); "
        f"health {median(healths):.3f} s, {median(healths) / median(bare_healths):.2f} times that with nothing stored"
    )


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or [NODES, 10 * NODES]):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), count)
