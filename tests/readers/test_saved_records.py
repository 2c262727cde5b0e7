"""A record that someone saved again, or pasted, is still that record."""

import json
import re

import pytest

import doit_cuda
import nodes
from machines import h100s
from projects import DATA

STORED = next((DATA / "released/runs").glob("*.again.json")).read_text()
(RECORD,) = doit_cuda.judge(STORED.encode())
SORTED = json.dumps(json.loads(STORED), indent=2, sort_keys=True)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(SORTED.encode(), id="jq -S"),
        pytest.param(f"[\n{SORTED}\n]".encode(), id="jq -s"),
        pytest.param(f'{{"runs": [{STORED}]}}'.encode(), id="in an object"),
        pytest.param(STORED.encode("utf-8-sig"), id="Notepad"),
        pytest.param(SORTED.replace("\n", "\r\n").encode("utf-16"), id="PowerShell"),
        pytest.param(f"$ doit probe format=json\n{STORED}$ ".encode(), id="prompt"),
        pytest.param(f"{STORED}Verdict: fail\n".encode(), id="2>&1"),
        pytest.param(f"It says:\n```json\n{SORTED}\n```\n".encode(), id="chat"),
        pytest.param(re.sub(r'"\w+"(?=:)', "\x1b[34;1m\\g<0>\x1b[0m", SORTED).encode(), id="jq -C"),
        pytest.param(f'{STORED}env {{"a": b}}\n'.encode(), id="other braces"),
        pytest.param(f"gpu017: {STORED}".encode(), id="clush"),
    ],
)
def test_a_record_saved_again_is_the_same_record(content):
    assert doit_cuda.judge(content) == [RECORD]


def test_a_log_in_the_same_file_is_judged_too():
    for content in (STORED + h100s().text(), h100s().text() + STORED):
        assert sorted(each.verdict for each in doit_cuda.judge(content.encode())) == ["fail", "pass"]


def test_under_pdsh_one_host_may_give_a_record_and_another_a_log():
    log = "".join(f"n2: {line}\n" for line in h100s(name="n2").text().splitlines())
    for content in (f"n1: {STORED}{log}", f"{log}n1: {STORED}"):
        assert [(each.host, each.verdict) for each in doit_cuda.judge(content.encode())] == [
            ("node1", "fail"),
            ("n2", "pass"),
        ]


@pytest.mark.parametrize(
    ("damaged", "words"),
    [
        (STORED[:200], "damaged record (line 2"),
        (STORED[:1], "an incomplete record"),
        (STORED[200:], "an incomplete record"),
        ("\0" * 4096, "an incomplete record"),
        (STORED.replace('"fail"', '"fine"'), "damaged record (line 2"),
        (STORED.replace("node1", "node\udcff"), "damaged record (line 2"),
        (STORED.replace('"format":1', '"format":2'), "needs a newer doit-cuda"),
        (json.dumps({"MESSAGE": STORED}), "an incomplete record"),
        (repr(json.loads(STORED)), "an incomplete record"),
        ("g02: ssh: connect to host g02 port 22: No route to host\n", "No route to host"),
    ],
    ids=["end cut", "one byte", "start cut", "zeros", "no verdict", "not UTF-8", "newer", "escaped", "repr", "ssh"],
)
def test_a_damaged_record_is_named_and_hides_no_whole_one(damaged, words):
    whole, unread = doit_cuda.judge((STORED + damaged).encode(errors="surrogateescape"))
    assert whole == RECORD
    assert unread.verdict == "unknown" and words in unread.findings[0].message


def test_no_cut_of_a_record_gives_a_verdict():
    for length in range(1, len(SORTED), 7):
        assert {each.verdict for each in doit_cuda.judge(SORTED[:length].encode())} == {"unknown"}


def test_much_damage_hides_no_later_failure():
    assert RECORD in doit_cuda.judge(((STORED[:100] + "\n") * 300 + STORED).encode())


def test_a_log_keeps_its_facts_and_its_patterns_when_a_record_follows_it(project):
    node = nodes.healthy("g01", 2)
    node.last_gpu = {"dram_uncorrectable": 1}
    passed = doit_cuda.judge(node.machine.text().encode())[0].to_json()
    project.write({"g.txt": node.machine.text() + passed, "g.xml": node.xml(), "own.txt": f"Triad 100\n{passed}"})
    assert "uncorrect" in project.doit("judge", "g.txt", code=1).stdout
    table = "[tool.doit-cuda.benchmarks.own]\ncommand = ['true']\n"
    project.write({"pyproject.toml": table + "metrics.t = { pattern = 'Triad (.+)', unit = 'GB/s', least = 1500 }\n"})
    project.doit("judge", "own.txt", "benchmark=own", code=1)
