"""The verdict on a log of nccl-tests, and on a folder of runs between pairs of nodes."""

import json

import pytest

import doit_cuda
from doit_cuda._judge.policy import Policy
from doit_cuda._judge.verdict import judge
from doit_cuda._model.machine import Machine
from doit_cuda._model.measurement import Measurement
from doit_cuda._model.observation import Metrics, Observation
from doit_cuda._project.settings import Settings
from nccl_logs import NETWORK_ERROR, before_rows, sweep, write_pairs

TWO = ("gpu01", "gpu02")
SOCKETS = "gpu01:900:931 [0] NCCL INFO Using network Socket\n"
OVER_IB0 = "gpu01:900:931 [0] NCCL INFO NET/Socket : Using [0]ib0:192.0.2.1<0>\n"


def problems(record):
    return [(each.severity, each.kind) for each in record.problems]


def troubled(folder):
    return {each.node: each.verdict for each in doit_cuda.judge(folder) if each.verdict != "pass"}


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (sweep(482), []),
        (sweep(230), [("warn", "slow collective")]),
        (sweep(230, model="NVIDIA A100-SXM4-80GB"), []),
        (sweep(12, model="NVIDIA L40S"), []),
        (sweep(1400), [("unknown", "above the physical limit")]),
        (sweep(482, largest=1 << 20), [("warn", "sizes too small")]),
        (sweep(20, largest=128 << 20), [("warn", "slow collective")]),
        (sweep(482, gpus=1), [("unknown", "not measured")]),
        (sweep(483, TWO), []),
        (sweep(95, TWO), []),
        (sweep(24, TWO), [("warn", "slow collective")]),
        (sweep(24, TWO, gpus=1), []),
        (sweep(15, TWO, test="sendrecv"), []),
        (sweep(3, TWO, model="Some new GPU"), [("warn", "slow collective")]),
        (sweep(95, TWO) + SOCKETS, []),
        (sweep(95, TWO) + OVER_IB0 + SOCKETS, [("warn", "sockets beside RDMA")]),
        (sweep(482) + OVER_IB0 + SOCKETS, []),
        (before_rows(sweep(380, TWO)), [("unknown", "unfinished collective")]),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(value),
)
def test_the_peak_is_held_against_what_the_collective_can_reach(log, expected):
    (record,) = doit_cuda.judge(log.encode())
    assert problems(record) == expected


def collapsing(nodes):
    start, end = sweep(380, nodes, largest=1 << 30), sweep(40, nodes)
    return start[: start.index("# Out of")] + end[end.index("  8589934592 ") :]


def test_a_sweep_that_collapses_at_large_sizes_warns():
    (record,) = doit_cuda.judge(collapsing(TWO).encode())
    assert problems(record) == [("warn", "collapse at large sizes")]


@pytest.mark.parametrize(
    ("bad_log", "verdict"),
    [
        (lambda pair: sweep(190, pair), "fail"),
        (lambda pair: sweep(20, pair), "fail"),
        (lambda pair: sweep(380, pair, wrong=4), "fail"),
        (lambda pair: before_rows(sweep(380, pair)) + NETWORK_ERROR.format(pair[0]), "fail"),
        (lambda pair: before_rows(sweep(380, pair)), "unknown"),
        (collapsing, "warn"),
    ],
)
def test_runs_between_pairs_name_only_the_node_that_is_in_every_bad_one(tmp_path, bad_log, verdict):
    write_pairs(tmp_path, lambda pair: bad_log(pair) if "gpu03" in pair else sweep(380, pair))
    assert troubled(tmp_path) == {"gpu03": verdict}


def test_pairs_that_are_all_slow_warn_on_every_node(tmp_path):
    write_pairs(tmp_path, lambda pair: sweep(20, pair))
    assert [problems(each) for each in doit_cuda.judge(tmp_path)] == [[("warn", "slow collective")]] * 5


def test_damaged_files_and_wrong_data_in_one_pair_are_not_lost_in_a_folder(tmp_path):
    write_pairs(tmp_path, lambda pair: sweep(380, pair, wrong=int(pair == ("gpu04", "gpu05"))))
    (tmp_path / "empty.log").touch()
    (tmp_path / "gpu01-gpu02.log").write_text(before_rows(sweep(380, TWO)) + sweep(90, TWO, test="alltoall"))
    unknown = dict.fromkeys(("empty", "gpu01", "gpu02", "gpu04", "gpu05"), "unknown")
    assert troubled(tmp_path) == {**unknown, "gpu04-gpu05": "fail"}


def test_wrong_data_is_not_lost_behind_a_node_that_fails_for_its_speed(tmp_path):
    write_pairs(tmp_path, lambda pair: sweep(190 if "gpu01" in pair else 380, pair, wrong=int(pair == TWO)))
    assert troubled(tmp_path) == {"gpu01": "fail", "gpu01-gpu02": "fail"}


def test_unlike_runs_in_a_folder_are_not_held_against_each_other(tmp_path):
    write_pairs(tmp_path, lambda pair: sweep(380, pair))
    (tmp_path / "one-gpu-each.log").write_text(sweep(48, TWO, gpus=1))
    (tmp_path / "three-nodes.log").write_text(sweep(300, [*TWO, "gpu03"]))
    for number, gpus in enumerate((8, 8, 8, 8, 7), start=1):
        (tmp_path / f"alone{number}.log").write_text(sweep(470, [f"gpu0{number}"], gpus=gpus))
    assert [each.verdict for each in doit_cuda.judge(tmp_path)] == ["pass"] * 11


def test_one_file_may_hold_the_runs_of_all_pairs(tmp_path):
    folder = write_pairs(tmp_path / "pairs", lambda pair: sweep(190 if "gpu03" in pair else 380, pair))
    (tmp_path / "all.log").write_text("".join(each.read_text() for each in sorted(folder.iterdir())))
    assert troubled(tmp_path / "all.log") == {"gpu03": "fail"}


def test_the_public_pairs_give_ten_nodes_that_pass(shared):
    assert [each.verdict for each in doit_cuda.judge(shared / "public/nccl/all-pairs")] == ["pass"] * 10


def test_the_commands_take_logs_of_pairs_and_open_no_fault(project):
    write_pairs(project.root / "old", lambda pair: sweep(380, pair))
    new = write_pairs(project.root / "new", lambda pair: sweep(190 if "gpu03" in pair else 380, pair))
    named = [f"new/{each.name}" for each in new.iterdir()]
    records = map(json.loads, project.doit("judge", *named, "format=json", code=1).stdout.splitlines())
    assert [each["host"] for each in records if each["verdict"] == "fail"] == ["gpu03"]
    assert "worse: gpu03 all_reduce_perf, 16 GPUs on 2 nodes" in project.doit("compare", "old", "new").stdout
    assert "all_reduce_perf,2,16,380.0,GB/s,400.0" in project.doit("judge", "old", "format=csv").stdout
    project.doit("report", "new", code=1)
    assert "<th>16 GPUs on 2 nodes" in (project.root / "Outputs/report.html").read_text()
    project.doit("faults", code=0)


def test_a_floor_fails_the_run_and_names_no_gpu(project):
    project.write({"job.log": sweep(300, TWO)})
    record = json.loads(project.doit("judge", "job.log", "floors=all_reduce_perf:350", "format=json", code=1).stdout)
    assert [(each["kind"], each["gpus"]) for each in record["findings"]] == [("beyond the site's floor", [])]


def test_the_sites_count_of_gpus_holds_for_a_users_benchmark_that_is_named_nccl_tests():
    policy = Policy(Settings(gpus=8))
    (log,) = doit_cuda.judge(sweep(400, gpus=4).encode())
    metrics = Metrics("nccl-tests", [Measurement("busbw", 0, 0, 400, "GB/s", better="higher")])
    own = Observation(metrics, Machine(log.gpus))
    assert [judge(each, policy=policy).has("missing GPU") for each in (log, own)] == [False, True]


def test_a_pair_below_the_floor_fails_its_log_if_both_nodes_are_fine_with_others(project):
    write_pairs(project.root / "pairs", lambda pair: sweep(330 if pair == TWO else 380, pair))
    project.doit("judge", "pairs")
    records = project.doit("judge", "pairs", "floors=all_reduce_perf:350", "format=json", code=1).records
    assert [each["source"] for each in records if each["verdict"] == "fail"] == ["pairs/gpu01-gpu02.log"]
