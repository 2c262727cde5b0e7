"""Logs of nccl-tests, as launchers and releases print them."""

import csv
import re

import pytest

import doit_cuda
from nccl_logs import NETWORK_ERROR, before_rows, sweep

TWO = ("gpu01", "gpu02")


def judged(text):
    (record,) = doit_cuda.judge(text.encode())
    return record


def figures(record):
    return [(each.test, each.value) for each in record.measurements]


def prefixed(prefix, log):
    return "".join(prefix + line for line in log.splitlines(keepends=True))


@pytest.mark.parametrize(
    "prefix", ["", "[1,0]<stdout>:", " 0: ", "gpu01: ", "[pod/launcher-x7/mpi] ", "2026-03-01T10:00:00.123Z ", "> "]
)
def test_a_prefix_changes_nothing_and_a_run_over_two_nodes_belongs_to_neither(prefix):
    record = judged(prefixed(prefix, sweep(380, TWO)))
    assert (record.verdict, record.host, figures(record)) == ("pass", "", [("all_reduce_perf", 380)])


def test_the_error_of_another_task_of_srun_belongs_to_the_same_run():
    record = judged(prefixed(" 0: ", before_rows(sweep(380, TWO))) + "11: " + NETWORK_ERROR.format("gpu02"))
    assert record.verdict == "unknown"
    assert "gpu02 reported 'remote process exited" in record.findings[0].message


@pytest.mark.parametrize("labels", [TWO, ("0", "1")])
def test_nodes_that_each_ran_a_test_of_their_own_get_a_record_each(labels):
    logs = [
        prefixed(f"{label}: ", sweep(peak, [node])).splitlines(keepends=True)
        for label, node, peak in zip(labels, TWO, (480, 90), strict=True)
    ]
    records = doit_cuda.judge("".join(line for lines in zip(*logs, strict=True) for line in lines).encode())
    assert [(each.host, each.verdict) for each in records] == [("gpu01", "pass"), ("gpu02", "warn")]


@pytest.mark.parametrize("test", ["all_reduce", "all_gather", "reduce_scatter", "alltoall", "sendrecv"])
def test_a_table_with_no_header_still_tells_its_collective(test):
    log = sweep(360, test=test)
    for start in (log.index("#       size"), len(before_rows(log))):
        record = judged(log[start:])
        assert (record.verdict, figures(record)) == ("pass", [(f"{test}_perf", 360)])
        assert "bus bandwidth" not in record.checks


def test_the_rounding_error_of_the_older_columns_is_no_wrong_value():
    log = sweep(480).replace("   root", "").replace("  -1 ", " ").replace("#wrong", "error")
    log = re.sub(r"      0\b", "  2e+00", log).replace("Group  0 ", "")
    assert (judged(log).verdict, figures(judged(log))) == ("pass", [("all_reduce_perf", 480)])
    assert judged(log.replace("0 OK", "3 FAILED")).verdict == "fail"


def test_further_columns_are_found_by_the_heading():
    log = re.sub(r"(?<=\d)      0\b", "      0  11.5  12.5", sweep(480)).replace("#wrong", "#wrong i_min i_max")
    assert (judged(log).verdict, figures(judged(log))) == ("pass", [("all_reduce_perf", 480)])


@pytest.mark.parametrize("prefix", ["", "[1,0]<stdout>:", "0: "])
def test_a_debug_line_in_the_middle_of_a_row_loses_no_figure(prefix):
    log = sweep(380, TWO).replace("  -1 ", "  -1gpu01:900:931 [0] NCCL INFO Connected all rings\n ")
    assert figures(judged(prefixed(prefix, log))) == [("all_reduce_perf", 380)]


def test_a_log_that_stops_before_its_closing_lines_never_passes():
    log = sweep(380, TWO, gpus=1)
    cuts = range(log.index("0 OK") + 4)
    assert {each.verdict for cut in cuts for each in doit_cuda.judge(log[:cut].encode())} == {"unknown"}


def test_wrong_values_fail_even_in_a_cut_log_and_blame_no_gpu():
    log = sweep(480, wrong=16)
    record = judged(log[: log.index("# Out of")])
    assert [(each.severity, each.gpus) for each in record.findings] == [("fail", [])]


@pytest.mark.parametrize(
    "ending",
    [
        before_rows(sweep(90, TWO, test="alltoall")),
        "# Collective test starting: sendrecv_perf\n",
        "gpu02: Test CUDA failure common.cu:941 'an illegal memory access was encountered'\n",
        "gpu02: Test timeout (30s) common.cu:300\n",
        "srun: error: gpu02: task 9: Killed\n",
    ],
)
def test_trouble_after_a_good_test_keeps_the_log_from_passing(ending):
    assert judged(sweep(380, TWO) + ending).verdict == "unknown"


def test_a_shortened_list_of_ranks_is_not_taken_for_a_run_on_one_node():
    record = judged(re.sub(r"#  Rank ( [2-9]|1\d).*\n", "", sweep(100, TWO)))
    assert (record.verdict, record.host, record.measurements[0].ceiling) == ("pass", "", None)


def test_the_drivers_facts_beside_a_run_are_judged_too():
    xid = "[ 900.1] NVRM: Xid (PCI:0000:1a:00): 79, pid=1, GPU has fallen off the bus.\n"
    assert [each.verdict for each in doit_cuda.judge((sweep(380, TWO) + xid).encode())] == ["pass", "fail"]


def test_public_logs_get_their_verdicts(shared):
    with open(shared / "public/nccl.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    verdicts = {
        row["file"]: [each.verdict for each in doit_cuda.judge(shared / "public/nccl" / row["file"])] for row in rows
    }
    wrong = [
        row["file"] for row in rows if verdicts[row["file"]] not in ([each] for each in row["right verdict"].split("|"))
    ]
    assert rows
    assert wrong == []
