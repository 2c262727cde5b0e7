"""The file of nvidia-bug-report.sh, which holds the kernel's logs several times over."""

import gzip

import pytest

import doit_cuda
import smi

LOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.178.04"
GONE = "NVRM: Xid (PCI:0000:19:00): 79, pid=7, GPU has fallen off the bus."


def boot(day, *messages, host="n1"):
    return "".join(f"Mar {day:2} 10:0{minute}:00 {host} kernel: {each}\n" for minute, each in enumerate(messages))


def judged(content):
    (record,) = doit_cuda.judge(content if isinstance(content, bytes) else content.encode())
    return record


def test_an_error_that_three_sources_hold_is_one_error_of_one_host():
    log = boot(2, LOADED, GONE)
    logs = f"  /var/log/kern.log:\n{boot(1, LOADED, host='old-name')}{log}\n  journalctl -b -0:\n{log}"
    record = judged(smi.bug_report(logs=logs, dmesg=f"[ 5.0] {LOADED}\n[ 65.0] {GONE}\n"))
    assert (record.host, record.verdict, len(record.gpus)) == ("n1", "fail", 4)
    assert "logged Xid 79, the GPU has fallen" in record.findings[0].message


@pytest.mark.parametrize(("boots_ago", "verdict"), [(0, "fail"), (1, "warn"), (2, "warn")])
def test_the_journal_has_its_newest_boot_first(boots_ago, verdict):
    boots = (f"  journalctl -b -{ago}:\n{boot(5 - ago, LOADED, *[GONE] * (ago == boots_ago))}\n" for ago in range(3))
    assert judged(smi.bug_report(logs="".join(boots))).verdict == verdict


def test_two_reports_in_one_file_each_have_their_record():
    records = doit_cuda.judge((smi.bug_report(host="n1") + smi.bug_report(sick=0, host="n2")).encode())
    assert [(record.host, record.verdict) for record in records] == [("n1", "pass"), ("n2", "fail")]


@pytest.mark.parametrize("lost", ["kernel log|dmesg", "nvidia-smi", "End of"])
def test_a_report_that_lacks_a_section_is_no_pass(lost):
    sections = smi.bug_report().split(smi.RULE)
    kept = [each for each in sections if not any(words in each[:60] for words in lost.split("|"))]
    assert judged(smi.RULE.join(kept)).verdict == "unknown"


def test_the_script_packs_each_section_by_itself_and_a_cut_file_keeps_its_failure():
    packed = b"".join(gzip.compress(f"{smi.RULE}{each}".encode()) for each in smi.bug_report(sick=1).split(smi.RULE))
    assert judged(packed).verdict == "fail"
    judged_part, rest = doit_cuda.judge(packed[:-30])
    assert judged_part.verdict == "fail" and "cut short or damaged" in rest.findings[0].message


def test_a_file_that_unpacks_past_the_limit_is_refused():
    packed = gzip.compress(b"\n" * (1 << 24)) * 600
    assert "unpacks to more than 64 MiB" in judged(packed).findings[0].message
