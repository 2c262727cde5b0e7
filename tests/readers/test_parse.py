import re

import pytest

import doit_cuda
import machines
from doit_cuda._evidence.saved import SIZE_LIMIT
from judging import parse
from machines import BOTH, H2D, PEER
from projects import DATA


def prefixed(prefix):
    return lambda text: "".join(f"{prefix(number)}{line}\n" for number, line in enumerate(text.splitlines())).encode()


FORMS = {
    "windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "colours": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
    "iso time": prefixed(lambda number: f"2026-01-02T03:{number // 60:02}:{number % 60:02}.{number * 37:06}Z "),
    "bracketed time": prefixed(lambda number: f"[{95 + number * 0.37:10.6f}] "),
    "syslog": prefixed(lambda number: f"Jan  2 03:04:{number % 60:02} node1 check[77]: "),
    "build log": prefixed(lambda number: f"#8 {10 + number // 7 * 0.17:.2f} "),
    "slurm rank": prefixed(lambda number: " 3: "),
    "mpi rank": prefixed(lambda number: "[1,0]<stdout>:"),
    "line numbers": prefixed(lambda number: f"{number + 1:6}\t"),
    "quoted": prefixed(lambda number: "> "),
    "indented": prefixed(lambda number: "    "),
    "prompt": lambda text: f"me@node1:~/nvbandwidth$ ./nvbandwidth -t 0 1\n{text}me@node1:~$ ".encode(),
    "messages": lambda text: f'WARNING: {{ "x": 1\n{text}done }}}}\n'.encode(),
    "chat": lambda text: f"see:\n```\n{text.replace(' ', chr(160))}```\nany idea?".encode(),
    "chat without spaces": lambda text: re.sub(" +", " ", text).replace('"', "\u201d").replace("\n\n", "\n").encode(),
}


@pytest.mark.parametrize("kind", ["text", "json"])
@pytest.mark.parametrize("form", FORMS)
def test_a_log_as_people_keep_it_gives_the_same_record(kind, form):
    log = getattr(machines.h100s(4).scale_host(2, 0.5), kind)()
    assert doit_cuda.judge(FORMS[form](log)) == doit_cuda.judge(log.encode())


@pytest.mark.parametrize("kind", ["text", "json"])
@pytest.mark.parametrize("label", ["{}: ", "gpu0{}: ", "12:00:0{0} [1,{0}]<stdout>:"])
def test_interleaved_nodes_are_taken_apart(kind, label):
    logs = [getattr(each, kind)() for each in (machines.h100s(name="a"), machines.h100s(name="b").scale_host(5, 0.5))]
    pairs = zip(*(log.splitlines() for log in logs), strict=True)
    mixed = "".join(f"{label.format(rank)}{line}\n" for pair in pairs for rank, line in enumerate(pair))
    assert [(record.host, record.verdict) for record in doit_cuda.judge(mixed.encode())] == [
        ("a", "pass"),
        ("b", "fail"),
    ]


def test_runs_of_both_forms_in_one_file_are_each_judged():
    log = machines.h100s().json() + machines.h100s().text() + machines.h100s().text()[:900]
    assert [record.verdict for record in doit_cuda.judge(log.encode())] == ["pass", "pass", "unknown"]


def test_the_newest_text_is_read():
    log = (
        machines.h100s(1)
        .text([H2D], "v0.10.0")
        .replace("node1\n", "")
        .replace("NOTE", f"COEFFICIENT_OF_VARIATION {H2D} 0.000012\nWaived {PEER}: no peers\nNOTE")
    )
    (output,) = parse(log.encode())
    assert (output.release, output.waived, output.damage) == ((0, 10), [PEER], [])
    assert len(output.matrices) == 1


def test_pairs_that_the_newest_did_not_sample_are_unknown_and_not_a_failure():
    machine = machines.h100s()
    machine.peer = {pair: value for pair, value in machine.peer.items() if pair[1] == pair[0] + 1}
    (record,) = doit_cuda.judge(machine.text([PEER], "v0.11.0").encode())
    assert [finding.kind for finding in record.findings] == ["pairs not measured"]


def test_labelled_rows_and_perf_lines_are_read():
    log = (
        "Running multinode_bisect_write_ce.\nBisect\n             0\n0->1    700.00\n"
        "1->0    701.00\n\n&&&& PERF multinode_bisect_write_ce 1401.00 +GB/s\n"
    )
    (output,) = parse(log.encode())
    assert (output.matrices[0].rows, output.damage) == ([[700], [701]], [])


def test_stacked_json_matrices_get_the_names_of_the_sum_lines():
    (record,) = doit_cuda.judge(machines.h100s(2).json([BOTH]).encode())
    assert {each.test for each in record.measurements} == {f"{BOTH}_read1", f"{BOTH}_read2", f"{BOTH}_total"}


def test_a_cell_that_does_not_fit_its_sum_convicts_nobody():
    (record,) = doit_cuda.judge((DATA / "three-tests.txt").read_bytes().replace(b" 0     55.20", b" 0      5.20"))
    assert record.verdict == "unknown"
    assert "SUM line says 55.20" in record.findings[0].message


def test_what_cannot_be_read_is_unknown_and_says_why(project):
    project.write({"empty": "", "notes": "hello\n", "program": bytes(range(256)), "new.json": '{"format": 2}'})
    with open(project.root / "huge", "wb") as file:
        file.truncate(SIZE_LIMIT + 1)
    run = project.doit("judge", "empty", "notes", "program", "new.json", "huge", "absent", "format=json", code=2)
    reasons = [
        "is empty",
        "no output of nvbandwidth",
        "no output of nvbandwidth",
        "newer doit-cuda",
        "64 MiB",
        "No such file",
    ]
    for record, reason in zip(run.records, reasons, strict=True):
        assert reason in record["findings"][0]["message"]
