"""Logs that were cut short, or of which someone pasted a part."""

import re

import pytest

import doit_cuda
from machines import BOTH, D2H, H2D, h100s

HEADING = "memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n"


def judged(text):
    (record,) = doit_cuda.judge(text.encode())
    return record


def test_text_that_stops_inside_a_test_is_never_a_pass_and_between_tests_says_so():
    log = h100s(2).text()
    ends = [found.end() for name in (D2H, H2D, f"{BOTH}_total") for found in re.finditer(rf"SUM {name} \S+\n\n", log)]
    for cut in range(ends[-1] + 1):
        record = judged(log[:cut])
        # A sum that has lost its last digit still agrees.
        if any(end - 2 <= cut <= end for end in ends):
            assert (record.verdict, record.findings[-1].kind) == ("pass", "partial log")
        elif not any(end - 5 <= cut < end for end in ends):
            assert record.verdict == "unknown", log[:cut]


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_fault_counts_from_the_moment_that_its_matrix_is_complete(form):
    log = getattr(h100s(2).scale_host(1, 0.5), form)()
    last_cell = log.index("27.")
    complete = log.index("Running host_to") if form == "text" else log.index("}", last_cell) + 1
    assert {judged(log[:cut]).verdict for cut in range(0, last_cell + 4, 3)} == {"unknown"}
    assert {judged(log[:cut]).verdict for cut in range(complete, len(log), 7)} == {"fail"}


def test_json_that_is_cut_short_is_never_a_pass():
    log = h100s(2).json()
    assert {judged(log[:cut]).verdict for cut in range(0, log.rindex("}", 0, -3), 5)} == {"unknown"}


def test_damaged_json_is_reported_with_its_line():
    lines = h100s(2).json().splitlines()
    lines[11] = "<<<<<<<"
    assert "damaged at line 12:" in judged("\n".join(lines)).findings[0].message


def test_an_edited_matrix_hides_no_fault_in_another():
    log = h100s(2).scale_host(1, 0.5).text().replace(f"SUM {D2H} ", f"SUM {D2H} 1")
    assert [finding.kind for finding in judged(log).findings] == ["slow host link", "damaged output"]


@pytest.mark.parametrize(
    ("before", "after"),
    [("", f"SUM {H2D} 137.50\n"), (f"Running {H2D}.\n", ""), (f"me@node:~$ ./nvbandwidth -i 3 -t {H2D}\n", "")],
)
def test_a_pasted_matrix_is_named_by_any_line_that_names_it(before, after):
    record = judged(f"{before}{HEADING}  0 1 2\n0 55.00 27.50 55.00\n{after}")
    assert (record.verdict, record.findings[0].gpus, record.measurements[0].test) == ("fail", [1], H2D)


def test_matrices_with_only_their_headings_are_read():
    record = judged(f"{HEADING} 0 1\n0 55.00 55.10\n{HEADING.replace('->', '<-')} 0 1\n0 54.00 54.10\n")
    assert (record.verdict, list(record.by_test())) == ("pass", [H2D, D2H])


def test_a_paste_may_start_within_the_list_of_gpus_and_may_not_end_at_a_heading():
    log = h100s().scale_host(1, 0.5).text()
    assert judged(log[log.index("Device 4") :]).verdict == "fail"
    assert judged(f"{HEADING} 0 1\n0 55.00 55.10\nSUM {H2D} 110.10\n{HEADING}").verdict == "unknown"


def test_sums_alone_are_unknown_and_another_table_of_numbers_is_no_log():
    assert "a sum can hide a slow link" in judged(f"SUM {H2D} 440.00\n").findings[0].message
    assert judged("Speeds (GB/s)\n 0 1\n0 55.00 55.10\n").findings[0].kind == "unreadable"
