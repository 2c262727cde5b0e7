"""Each figure of the policy, from both sides. The numbers are written out here, so that a change needs two edits."""

import pytest

from doit_cuda._judge import limits
from doit_cuda._model.catalogue import PROBE
from doit_cuda._model.gpu import Facts, Gpu
from doit_cuda._model.machine import Machine
from doit_cuda._model.output import Matrix, Output, Share
from judging import judge
from machines import BOTH, CUBE, H2D, PEER

H100, L40S, V100 = "NVIDIA H100 80GB HBM3", "NVIDIA L40S", "Tesla V100-SXM2-32GB"
KERNEL = "device_to_device_memcpy_read_sm"


def judged(model, test, rows, facts=None):
    gpus = [Gpu(index, model, facts=facts) for index in range(len(rows[0]))]
    return judge(Output(version="v0.8", gpus=gpus, matrices=[Matrix(test, test, rows)]), Machine(gpus))


def square(count, speed):
    return [[None if a == b else speed(min(a, b), max(a, b)) for b in range(count)] for a in range(count)]


def one_gpu(test, usual, model=H100):
    return lambda share: judged(model, test, [[usual * share, usual, usual, usual]])


def every_gpu(test, ceiling, model=H100, facts=None):
    return lambda share: judged(model, test, [[ceiling * share] * 4], facts)


def one_pair(test, usual, model=H100):
    return lambda share: judged(model, test, square(8, lambda a, b: usual * (share if b == 1 else 1)))


def pairs_of_one_gpu(test, usual):
    return lambda share: judged(H100, test, square(8, lambda a, b: usual * (share if a == 0 else 1)))


def every_pair(test, ceiling, model=H100, count=8):
    return lambda share: judged(model, test, square(count, lambda a, b: ceiling * share))


def cube(speed):
    return judged(V100, PEER, square(8, lambda a, b: speed(a, b) if (a, b) in CUBE else None))


TOGETHER, TOGETHER_BOTH = "host_to_all_memcpy_ce", "host_to_all_bidirectional_memcpy_ce"
NARROWED = Facts(pcie_width=8, pcie_max_width=16)
# rule, limit: its share, and a machine that is at a given share
LIMITS = {
    ("HOST", "fail_like"): (0.62, one_gpu(H2D, 55)),
    ("HOST", "warn_like"): (0.75, one_gpu(H2D, 55)),
    ("HOST", "fail_ceiling"): (0.3, every_gpu(H2D, 63)),
    ("HOST", "warn_ceiling"): (0.55, every_gpu(H2D, 63)),
    ("HOST_NARROWED", "fail_ceiling"): (0.55, every_gpu(H2D, 63, facts=NARROWED)),
    ("HOST_SUPPORTING", "warn_like"): (0.56, one_gpu("host_to_device_memcpy_sm", 51)),
    ("HOST_SUPPORTING", "warn_ceiling"): (0.25, every_gpu("host_to_device_bidirectional_memcpy_ce", 63)),
    ("HOST_TOGETHER", "warn_like"): (0.47, one_gpu(TOGETHER, 44)),
    ("HOST_TOGETHER", "warn_ceiling"): (0.25, every_gpu(TOGETHER, 63 / 4)),
    ("HOST_TOGETHER_BOTH_WAYS", "warn_like"): (0.3, one_gpu(TOGETHER_BOTH, 34)),
    ("HOST_TOGETHER_BOTH_WAYS", "warn_ceiling"): (0.25, every_gpu(TOGETHER_BOTH, 63 / 4)),
    ("MEMORY", "fail_like"): (0.72, one_gpu("device_local_copy", 1490)),
    ("MEMORY", "fail_ceiling"): (0.3, every_gpu("device_local_copy", 1675)),
    ("MEMORY", "warn_ceiling"): (0.45, every_gpu("device_local_copy", 1675)),
    ("MEMORY_KERNEL", "warn_like"): (0.72, one_gpu("device_local_read_sm", 3100)),
    ("MEMORY_KERNEL", "warn_ceiling"): (0.45, every_gpu("device_local_read_sm", 3350)),
    ("COMPUTE", "fail_like"): (0.7, one_gpu("device_compute_check", 900)),
    ("COMPUTE", "warn_like"): (0.8, one_gpu("device_compute_check", 900)),
    ("NVLINK", "fail_like"): (0.85, one_pair(PEER, 395)),
    ("NVLINK", "fail_ceiling"): (0.68, every_pair(PEER, 450)),
    ("NVLINK_GPU", "warn_like"): (0.95, pairs_of_one_gpu(PEER, 395)),
    ("NVLINK_BOTH_WAYS", "fail_like"): (0.75, one_pair(BOTH, 390)),
    ("NVLINK_BOTH_WAYS", "fail_ceiling"): (0.55, every_pair(BOTH, 450)),
    ("NVLINK_BOTH_WAYS", "warn_ceiling"): (0.62, every_pair(BOTH, 450)),
    ("NVLINK_KERNEL", "warn_like"): (0.75, one_pair(KERNEL, 375)),
    ("NVLINK_KERNEL", "warn_ceiling"): (0.45, every_pair(KERNEL, 450)),
    ("MESH", "fail_ceiling"): (0.87, lambda share: cube(lambda a, b: CUBE[a, b] * 25 * share)),
    ("MESH_PART", "warn_ceiling"): (0.7, every_pair(PEER, 25, V100, count=2)),
    ("FAN", "warn_like"): (0.6, one_gpu("one_to_all_write_ce", 390)),
    ("FAN", "warn_ceiling"): (0.2, every_gpu("one_to_all_write_ce", 450)),
    ("PCIE", "warn_like"): (0.58, one_pair(PEER, 26, L40S)),
    ("PCIE_SUPPORTING", "warn_like"): (0.4, one_pair(BOTH, 24, L40S)),
    ("PCIE_ANY", "warn_ceiling"): (0.08, every_pair(PEER, 31.5, L40S)),
    ("PCIE_ANY_SUPPORTING", "warn_ceiling"): (0.04, every_pair(KERNEL, 31.5, L40S)),
    ("LATENCY", "warn_like"): (0.55, lambda share: one_gpu("host_device_latency_sm", 700)(1 / share)),
}


@pytest.mark.parametrize(("rule", "limit"), LIMITS)
def test_a_link_just_below_a_limit_is_found_and_one_just_above_it_is_not(rule, limit):
    share, machine = LIMITS[rule, limit]
    assert getattr(getattr(limits, rule), limit).share == share
    assert machine(share - 0.002).verdict == limit[:4]
    assert machine(share + 0.002).verdict in (("pass", "warn") if limit.startswith("fail") else ("pass",))


def bridge_ceiling(share):
    return judged("NVIDIA A40", PEER, square(2, lambda a, b: 31.5 * share)).measurements[0].ceiling


def mesh_total(share):
    """GPU 0's six links are all at this share of their rate."""
    return "gets 0.0" not in cube(lambda a, b: 25 * share if a == 0 else CUBE[a, b] * 24.2).findings[0].message


def mesh_blame(share):
    """GPU 0 lacks 40 GB/s and GPU 6, which is no neighbour of it, this share of that."""
    lacks = {0: 40, 6: 40 * share}
    record = cube(lambda a, b: CUBE[a, b] * (25 - (lacks.get(a, 0) + lacks.get(b, 0)) / 6))
    return record.findings[0].gpus


def pcie_triangle(share):
    """GPUs 1 and 2 are slow with each other, and reach GPU 0 at this share of the best pair."""
    speeds = {(3, 4): 26, (0, 1): 26 * share, (0, 2): 26 * share}
    return judged(L40S, PEER, square(5, lambda a, b: speeds.get((a, b), 10))).verdict


def kernels_beside_the_copy_engine(share):
    """The kernels get this share of their own limit."""
    gpus, kernels = [Gpu(index, H100) for index in range(4)], "host_to_device_memcpy_sm"
    matrices = [Matrix(H2D, H2D, [[55] * 4]), Matrix(kernels, kernels, [[63 * 0.25 * share] * 4])]
    return judge(Output(version="v0.8", gpus=gpus, matrices=matrices)).verdict


def slow_memory_check(mebibytes):
    test = "device_memory_check"
    output = Output(PROBE, gpus=[Gpu(0, H100)], matrices=[Matrix(test, test, [[150]])])
    output.covered["MiB"] = [Share(int(mebibytes), 80000)]
    return judge(output).verdict


def verdict_of(machine):
    return lambda share: machine(share).verdict


# figure: a value at which it decides, what tells the two sides apart, and what that gives below and above
FIGURES = {
    "ABOVE_LINK": (1.06, verdict_of(every_gpu(H2D, 63)), "pass", "unknown"),
    "ABOVE_MEMORY": (1.15, verdict_of(every_gpu("device_local_copy", 1675)), "pass", "unknown"),
    "LEAST_TIMED_MIB": (1024, slow_memory_check, "pass", "fail"),
    "BESIDE_SHARPER_TEST": (0.3, kernels_beside_the_copy_engine, "warn", "pass"),
    "NEWEST_HOST": (0.55, verdict_of(every_gpu(H2D, 63, "NVIDIA B300 SXM6 AC")), "warn", "pass"),
    "USUAL_SLOT": (0.3, verdict_of(every_gpu(H2D, 31.5, "NVIDIA H100 PCIe")), "fail", "warn"),
    "SLOWEST_LINK": (0.55, verdict_of(every_gpu(H2D, 7.9, "NVIDIA X900")), "warn", "pass"),
    "OVER_PCIE": (1.05, bridge_ceiling, 31.5, 56.25),
    "BOARD_OF_FOUR": (0.34, verdict_of(every_pair(PEER, 450, count=4)), "pass", "fail"),
    "MESH_LINK": (0.7, mesh_total, False, True),
    "DEEPEST": (0.75, mesh_blame, [0], [0, 6]),
    "NEIGHBOURS": (0.85, pcie_triangle, "pass", "warn"),
}


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_decides_between_its_two_sides(name):
    value, outcome, below, above = FIGURES[name]
    assert (outcome(value - 0.002), outcome(value + 0.002)) == (below, above)


def test_no_figure_is_left_out():
    rules = {name: value for name, value in vars(limits).items() if isinstance(value, limits.LinkRule)}
    assert set(LIMITS) == {
        (name, limit) for name, rule in rules.items() for limit in rule._fields[1:] if getattr(rule, limit)
    }
    assert set(FIGURES) == {name for name, value in vars(limits).items() if isinstance(value, limits.Figure)}
