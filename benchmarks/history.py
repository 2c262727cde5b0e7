"""A fleet's stored past, and input past the limits: python benchmarks/history.py [month] [oversized]"""

import multiprocessing
import random
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from timing import DOIT, REPOSITORY, run

sys.path.insert(0, str(REPOSITORY / "tests/support"))
NODES, RUNS_A_DAY = 256, 4
SINKING, FLAPPING = "g017", "g201"
#: What a fleet's run leaves beside its record. Only their number matters here.
ENDINGS = (".txt", ".xml", ".facts", ".load.xml", ".after")


def fill(runs, days, node_count=NODES):
    """Each figure varies by 1%. One link loses 15% over the time, and one node fails every fifth run at first."""
    import doit_cuda
    import nodes

    generator, count, now = random.Random(1), days * RUNS_A_DAY, time.time()
    runs.mkdir(parents=True)
    for name in (f"g{number:03}" for number in range(node_count)):
        node = nodes.healthy(name)
        (record,) = doit_cuda.judge((node.machine.text() + node.xml() + node.nvlinks()).encode())
        (failed,) = doit_cuda.judge(node.machine.scale_host(0, 0.5).text().encode())
        usual = [each.value for each in record.measurements]
        for number in range(count):
            for each, value in zip(record.measurements, usual, strict=True):
                sinks = name == SINKING and "host" in each.test and each.column == 5
                loss = 0.15 * number / (count - 1) if sinks else 0
                each.value = round(value * generator.gauss(1 - loss, 0.01), 2)
            moment = time.gmtime(now - (count - number) * 86400 / RUNS_A_DAY)
            stem = f"{time.strftime('%Y%m%dT%H%M%S', moment)}_000000Z-{name}-abcdef"
            flaps = name == FLAPPING and number % 5 == 0
            for ending, saved in {"": failed, ".again": record}.items() if flaps else [("", record)]:
                saved.time = time.strftime("%Y-%m-%dT%H:%M:%SZ", moment)
                saved.source = f"Outputs/runs/{stem}{ending}.txt"
                (runs / f"{stem}{ending}.json").write_text(saved.to_json() + "\n")
            for ending in ENDINGS:
                (runs / f"{stem}{ending}").touch()


def timed(root, *command):
    start = time.perf_counter()
    text, memory = run(command, root, codes=(0, 1, 2, 3))
    return time.perf_counter() - start, memory, text


def month(root):
    for days in (15, 30, 60):
        shutil.rmtree(root / "Outputs", ignore_errors=True)
        # In a process of its own, as a child starts with our memory counted as its peak.
        filler = multiprocessing.Process(target=fill, args=(root / "Outputs/runs", days))
        filler.start()
        filler.join()
        first, again = timed(root, *DOIT, "report"), timed(root, *DOIT, "report")
        findings = (root / "Outputs/report.html").read_text().partition('id="findings"')[2].partition("</section>")[0]
        named = re.findall(r'</span> ([^<]*) \(\d+\)[^\n]*\n[^\n]*\n[^\n]*<a href="#\d+">(\w+)', findings)
        print(
            f"{days} days, {NODES * days * RUNS_A_DAY} runs: with no index {first[0]:.1f} s, {first[1]:.0f} MB; "
            f"with it {again[0]:.1f} s, {again[1]:.0f} MB; {again[2].partition('. ')[2].strip()}: {named}"
        )


def oversized(root):
    with open(root / "huge.txt", "wb") as file:
        file.truncate(5 << 30)
    with open(root / "short.txt", "wb") as file:
        for _ in range(60):
            file.write(b"a\n" * (1 << 19))
    for words in (
        ["judge", "huge.txt"],
        ["judge", "short.txt"],
        ["judge", "/dev/zero"],
        ["fleet", "nodes=n[1-999999999]"],
        ["fleet", "nodes=r[1-9999]n[1-9999]"],
    ):
        seconds, memory, text = timed(root, "prlimit", f"--as={1 << 30}", *DOIT, *words)
        reason = next((line for line in text.splitlines() if re.search("unknown: |error: ", line)), text)
        print(f"{' '.join(words)}: {seconds:.1f} s, {memory:.0f} MB; {reason.strip()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "dodo.py").write_text("from doit_cuda.dodo import *\n")
        for benchmark in (oversized, month):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                benchmark(Path(scratch))
