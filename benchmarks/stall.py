"""The memory check's rate while its host is stalled, on a GPU: python benchmarks/stall.py PROBE [OTHER_PROBE...]

A stalled run is stopped for 40 ms after every 5 ms, which is longer than any of its kernels takes.
"""

import re
import signal
import subprocess
import sys
import time
from statistics import median

ROUNDS = 5


def measure(program, *, is_stalled):
    with subprocess.Popen([program, "device_memory_check"], stdout=subprocess.PIPE, text=True) as process:
        while is_stalled and process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.04)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.005)
        return float(re.search(r"SUM device_memory_check (\S+)", process.stdout.read())[1])


if __name__ == "__main__":
    for program in sys.argv[1:]:
        rounds = [(measure(program, is_stalled=False), measure(program, is_stalled=True)) for _ in range(ROUNDS)]
        calm, stalled = median(each for each, _ in rounds), [each for _, each in rounds]
        print(f"{program}: {calm:.0f} GB/s; stalled, {min(stalled) / calm:.1%} to {max(stalled) / calm:.1%} of that")
