"""Logs in the layout of nccl-tests, with made-up figures."""

from itertools import combinations

H100 = "NVIDIA H100 80GB HBM3"
NETWORK_ERROR = "{}: Test NCCL failure common.cu:401 'remote process exited or there was a network error / '\n"


def sweep(peak, nodes=("gpu01",), *, test="all_reduce", gpus=8, model=H100, largest=8 << 30, wrong=0):
    """`peak` is the bus bandwidth of large messages; all but the largest also cost 30 microseconds."""
    places = [(node, device) for node in nodes for device in range(gpus)]
    count = len(places)
    factor = {"all_reduce": 2 * (count - 1) / count, "sendrecv": 1}.get(test, (count - 1) / count)
    redop = "none" if test in ("all_gather", "alltoall") else "sum"
    in_place = "N/A" if test in ("alltoall", "sendrecv") else 0
    lines = [
        f"# Collective test starting: {test}_perf",
        f"# nThread 1 nGpus 1 minBytes 8 maxBytes {largest} step: 8(factor) warmup iters: 5 iters: 20 validation: 1",
        *(
            f"#  Rank {rank:2} Group  0 Pid {900 + rank:6} on {node:>10} device {device:2} [0000:{device}a:00] {model}"
            for rank, (node, device) in enumerate(places)
        ),
        "#       size    count   type   redop   root" + "     time   algbw   busbw #wrong" * 2,
    ]
    for size in (largest >> shift for shift in (12, 9, 6, 3, 0)):
        micros = (30 if size < max(largest, 1 << 30) else 0.001) + size * factor / peak / 1000
        algbw = size / micros / 1000
        half = f"{micros:9.1f} {algbw:7.2f} {algbw * factor:7.2f}"
        lines.append(f"{size:12} {size // 4:12}  float {redop:>6}  -1 {half} {wrong:6} {half} {in_place:>6}")
    lines += [f"# Out of bounds values : {'5 FAILED' if wrong else '0 OK'}", f"# Avg bus bandwidth    : {peak / 2}"]
    return "\n".join(lines) + "\n"


def before_rows(log):
    return log[: log.rindex("#wrong\n") + len("#wrong\n")]


def write_pairs(folder, log_of, count=5):
    """Writes what `log_of` gives for each pair of so many nodes."""
    folder.mkdir(exist_ok=True)
    for pair in combinations([f"gpu{number:02}" for number in range(1, count + 1)], 2):
        (folder / f"{'-'.join(pair)}.log").write_text(log_of(pair))
    return folder
