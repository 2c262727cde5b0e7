"""Logs of several machines, as users really gather them, get the verdicts of the separate files."""

import subprocess

import pytest

import doit_cuda
import smi
from machines import h100s
from projects import DATA, write

LOADED = "[    5.000000] NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.178.04\n"
GONE = "[   65.000000] NVRM: Xid (PCI:0000:19:00): 79, pid=7, GPU has fallen off the bus.\n"
KERNEL_LOGS = {"logs/gpu01.log": LOADED + GONE, "logs/gpu02.log": LOADED}


def printed(folder, command):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True).stdout


def verdicts(log):
    return [(record.node, record.verdict) for record in doit_cuda.judge(log)]


@pytest.mark.parametrize("ends", [b"\n", b"\r\n", b"  \n"])
@pytest.mark.parametrize(
    "command", ["tail logs/*", "echo '$ head logs/*'; head logs/*", "grep -r NVRM logs | sort", "cd logs; grep -n . *"]
)
def test_the_next_files_boot_does_not_end_an_xid(tmp_path, command, ends):
    write(tmp_path, KERNEL_LOGS)
    joined = printed(tmp_path, command).replace(b"\n", ends)
    assert verdicts(joined) == verdicts(tmp_path / "logs") == [("gpu01", "fail"), ("gpu02", "pass")]


@pytest.mark.parametrize("command", ["tail -n +1 *", "grep '' *"])
@pytest.mark.parametrize("form", [smi.plain, smi.table, smi.csv])
def test_each_of_nvidia_smis_answers_keeps_its_file(tmp_path, form, command):
    write(tmp_path, {"n1.txt": form(), "n2.txt": form(sick=1), "n3.txt": "nvidia-smi: command not found\n"})
    assert verdicts(printed(tmp_path, command)) == verdicts(tmp_path)
    assert verdicts(tmp_path) == [("n1", "pass"), ("n2", "fail"), ("n3", "unknown")]


def test_a_log_keeps_the_facts_beside_it(tmp_path):
    write(tmp_path, {"n1.txt": h100s(1).text(), "n1.xml": (DATA / "nvidia-smi.xml").read_text()})
    (joined,), (separate,) = doit_cuda.judge(printed(tmp_path, "tail -n +1 *")), doit_cuda.judge(tmp_path)
    assert joined.checks == separate.checks and "counters" in joined.checks


@pytest.mark.parametrize("prefix", ["2025-01-31T10:00:00 ", "INFO:root:", "10:00:00 "])
def test_a_loggers_prefix_is_no_files_name(prefix):
    (record,) = doit_cuda.judge(f"{prefix}{LOADED}{prefix}{GONE}".encode())
    assert (record.source, record.verdict) == ("the log", "fail")


@pytest.mark.parametrize("names", [("kern.log.2.gz", "kern.log"), ("messages-20250301", "messages")])
def test_a_rotated_log_is_of_the_same_machine(names):
    old, new = (f"Mar  {day} 10:00:00 n1 kernel: {line[15:]}" for day, line in [(1, GONE), (2, LOADED)])
    assert verdicts(f"{names[0]}:{old}{names[1]}:{new}".encode()) == [("n1", "warn")]


@pytest.mark.parametrize("command", ["tail -n +1 *", "head uname.txt dmesg.txt; cat smi.txt"])
def test_files_that_are_no_series_are_one_machines(tmp_path, command):
    write(tmp_path, {"dmesg.txt": LOADED, "journal.txt": LOADED, "smi.txt": smi.plain(), "uname.txt": "Linux\n"})
    assert verdicts(printed(tmp_path, command)) == [("the log", "pass")]


def test_a_host_that_gave_no_answer_is_not_hidden_by_the_one_that_did(tmp_path):
    write(tmp_path, {"n1.txt": smi.plain(), "n2.txt": ""})
    assert verdicts(printed(tmp_path, "tail -n +1 *")) == [("n1", "pass"), ("n2", "unknown")]


def test_the_only_file_that_grep_finds_gives_its_name(tmp_path):
    write(tmp_path, KERNEL_LOGS)
    assert verdicts(printed(tmp_path, "grep Xid logs/*")) == [("gpu01", "fail")]


def test_the_files_that_each_host_printed_stay_with_that_host():
    rule = "-" * 15
    logs = [("n1", GONE), ("n2", LOADED)]
    text = "".join(f"{rule}\n{host}\n{rule}\n==> a <==\n{LOADED}==> b <==\n{log}" for host, log in logs)
    assert verdicts(text.encode()) == [("n1", "fail"), ("n2", "pass")]


def test_too_many_files_are_refused():
    (record,) = doit_cuda.judge("".join(f"n{number}.log:{LOADED}" for number in range(10_001)).encode())
    assert "more than 10,000 files" in record.findings[0].message


def test_a_folder_for_each_host_names_the_nodes(project):
    project.write({"logs/gpu01/dmesg.txt": LOADED + GONE, "logs/gpu02/dmesg.txt": LOADED})
    project.write({"joined": printed(project.root, "grep NVRM logs/*/*")})
    records = project.doit("judge", "logs", "format=json", code=1).records
    assert [record["host"] for record in records] == ["gpu01", "gpu02"]
    for paths in (["logs"], ["logs/gpu01", "logs/gpu02"], ["joined"]):
        said = project.doit("judge", *paths, code=1).stdout
        assert "fail: lost GPU (1): gpu01\n" in said and "pass (1): gpu02\n" in said


@pytest.mark.parametrize("folders", [("dmesg", "smi"), ("run1", "run2")])
@pytest.mark.parametrize("node", ["gpu01", "atlas"])
def test_a_file_that_is_named_after_its_host_keeps_that_name(tmp_path, folders, node):
    write(tmp_path, {f"{folder}/{node}.txt": LOADED for folder in folders})
    assert verdicts(tmp_path) == [(node, "pass")] * 2


def test_bug_reports_of_machines_with_one_name_stay_apart():
    reports = smi.bug_report(host="ubuntu", dmesg=LOADED + GONE) + smi.bug_report(host="ubuntu", dmesg=LOADED)
    assert verdicts(reports.encode()) == [("ubuntu", "fail"), ("ubuntu", "pass")]
