"""The plain text, the table, the CSV and the bug report, as people save, paste and damage them."""

import gzip
import json
import re
import textwrap
from functools import partial

import msgspec
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import doit_cuda
import smi
from smi import RECORDED

FORMS = {
    "plain": smi.plain,
    "plain with -d": partial(smi.plain, name="query-ecc.txt"),
    "table": smi.table,
    "csv": smi.csv,
    "bug report": smi.bug_report,
}
PASTES = {
    "as it is": str.encode,
    "from Windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "below a prompt": lambda text: f"me@n1:~$ nvidia-smi | tee log\n{text}me@n1:~$ ".encode(),
    "quoted": lambda text: textwrap.indent(text, "> ", lambda line: True).encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "fenced": lambda text: f"It says:\n```text\n{text}```\nAny idea, anyone?\n".encode(),
    "from a web page": lambda text: re.sub(r"(?m)^ ", "", re.sub(" +", " ", text)).encode(),
    "from a CI log": lambda text: textwrap.indent(text, "2026-03-02T10:00:00.123Z ", lambda line: True).encode(),
    "through ts": lambda text: textwrap.indent(text, "Jan 02 04:00:01 ", lambda line: True).encode(),
    "from pdsh": lambda text: textwrap.indent(text, "n1: ", lambda line: True).encode(),
    "with fixed spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "packed": lambda text: gzip.compress(text.encode()),
}


def judged(text):
    (record,) = doit_cuda.judge(text if isinstance(text, bytes) else text.encode())
    return record


def problems(record):
    return [(each.severity, each.kind, each.gpus) for each in record.problems]


def flattened(fields):
    inner = (flattened(value) for value in fields.values() if isinstance(value, dict))
    return {name: value for each in (fields, *inner) for name, value in each.items() if not isinstance(value, dict)}


@pytest.mark.parametrize(
    ("name", "lacking"),
    [
        ("query.xml", set()),
        ("query.txt", set()),
        ("query-gpu.csv", {"virtual", "unrepairable", "repair_pending", "pcie_replays"}),
    ],
)
def test_each_form_gives_the_facts_that_nvml_gave_on_an_h100(name, lacking):
    record, live = judged(RECORDED[name]), flattened(json.loads(RECORDED["nvml.json"]))
    saved = flattened(msgspec.to_builtins(record.gpus[0]))
    assert (record.verdict, record.driver) == ("pass", "580.178.04")
    assert abs(saved.pop("memory_temperature") - live.pop("memory_temperature")) <= 1
    assert saved == {name: value for name, value in live.items() if name not in {"memory_bandwidth", *lacking}}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("form", FORMS)
def test_a_paste_gives_what_the_clean_file_gives(form, paste):
    healthy, sick = (judged(PASTES[paste](FORMS[form](sick=index))) for index in (None, 2))
    assert (healthy.verdict, problems(sick)) == ("pass", [("fail", "uncorrectable error", [2])])
    assert sick.gpus == judged(FORMS[form](sick=2)).gpus


def test_a_form_with_few_counters_says_what_it_could_not_check():
    (note,) = judged(smi.table()).findings
    assert "does not show them: remapped rows or retired pages, slowdowns, PCIe replays" in note.message
    assert judged(smi.table() + smi.plain()).findings == []
    assert judged("index, utilization.gpu [%]\n0, 97 %\n").verdict == "unknown"


def test_a_fault_in_one_form_is_hidden_by_no_other():
    one_gpu = smi.plain(1).replace("Attached GPUs", "Attached GPUs : 4\nOther")
    for text in (smi.plain() + smi.table(sick=2), one_gpu + smi.table(sick=2), smi.table(sick=2) + smi.table()):
        assert ("fail", "uncorrectable error", [2]) in problems(judged(text))


def test_plain_texts_of_two_machines_are_told_apart():
    text = smi.plain(sick=1) + smi.plain().replace("GPU-0000000", "GPU-1000000")
    assert [record.verdict for record in doit_cuda.judge(text.encode())] == ["fail", "pass"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("| N/A   33C", "|ERR!   33C", ("warn", "sensor error", [0])),
        ("33C    P0 ", "ERR! ERR! ", ("fail", "recovery needed", [0])),
        ("     0 |", "   Off |", ("warn", "ECC off", [0])),
    ],
)
def test_the_cells_of_the_table_are_judged(old, new, expected):
    assert problems(judged(smi.table(1).replace(old, new))) == [expected]


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("clocks_throttle_reasons.active", "0x0000000000000088", ("warn", "power brake", [0])),
        ("remapped_rows.failure", "1", ("fail", "failed row remapping", [0])),
        ("fan.speed [%]", "[GPU requires reset]", ("fail", "recovery needed", [0])),
        ("ecc.errors.uncorrected.volatile.dram", "[Timeout]", ("unknown", "no counters", [0])),
    ],
)
@pytest.mark.parametrize("delimiter", [", ", ";", "\t", " ,  "])
def test_the_columns_of_the_csv_are_judged(column, value, expected, delimiter):
    assert problems(judged(f"temperature.gpu{delimiter}{column}\n40{delimiter}{value}\n")) == [expected]


def test_a_csv_of_many_numbered_gpus_is_one_sample():
    record = judged("index, temperature.gpu, remapped_rows.failure\n" + "".join(f"{n}, 40, 0\n" for n in range(72)))
    assert (len(record.gpus), problems(record)) == (72, [])


def test_the_errors_of_a_mig_instance_count_for_its_card():
    instance = "    MIG Device\n        ECC Errors\n            Volatile\n                SRAM Uncorrectable : 2\n"
    text = smi.plain(1).replace("    Accounting Mode  ", f"{instance}    Accounting Mode  ")
    assert problems(judged(text)) == [("fail", "uncorrectable error", [0])]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@seed(26)
@settings(max_examples=120, deadline=None, database=None)
@given(data=st.data())
def test_a_cut_or_lost_lines_never_turn_a_failure_into_a_pass(form, data):
    """The sick GPU is not the last, as a table does not say how many there are."""
    text = FORMS[form](3, sick=1)
    lines = text.splitlines(keepends=True)
    at_fault = next(number for number, line in enumerate(FORMS[form](3).splitlines(True)) if line != lines[number])
    most = data.draw(st.sampled_from([0, 2, 10, 40, len(lines)]))
    first, last = (at_fault + sign * data.draw(st.integers(0, most)) for sign in (-1, 1))
    if form == "table":
        last = min(last, at_fault + 3)
    without_lines = "".join(lines[: max(first, 0)] + lines[last + 1 :])
    for damaged in (without_lines, text[: data.draw(st.integers(0, len(text)))]):
        records = doit_cuda.judge(damaged.encode())
        assert any(record.verdict != "pass" for record in records), damaged


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@seed(26)
@settings(max_examples=120, deadline=None, database=None)
@given(data=st.data())
def test_no_damage_crashes_a_reader(form, data):
    text = FORMS[form](2)
    for _ in range(data.draw(st.integers(1, 6))):
        start, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 200))
        noise = data.draw(st.text('0189²:|,;"\n []<>/.-_xGPU', max_size=30) | st.just(text[start - length : start]))
        text = text[:start] + noise + text[start + length :]
    findings = [each for record in doit_cuda.judge(text.encode()) for each in record.findings]
    assert not [each for each in findings if "please report this" in each.message]


ERRORS = "ecc.errors.uncorrected.volatile.total"
HEAT = "timestamp, name, temperature.gpu\n" + "".join(f"2026/03/02 10:00:0{n}.000, NVIDIA H100, 40\n" for n in range(6))
INSTANCE = "|  0    1   0   0  |     11MiB / 20096MiB | 42      {} |  3   0    2    0    0 |\n"
IN_MIG_MODE = smi.table(1).replace("   0 |", "  On |")


@pytest.mark.parametrize(
    ("text", "verdict", "gpus"),
    [
        (
            f"pci.bus_id, {ERRORS}\n0000:17:00.0, 12\nindex, pci.bus_id, temperature.gpu\n0, 0000:17:00.0, 40\n",
            "fail",
            1,
        ),
        (f"uuid, pci.bus_id, {ERRORS}\nGPU-a, 0000:17:00.0, 12\nGPU-b, 0000:17:00.0, 0\n", "fail", 1),
        (f"uuid, {ERRORS}\nGPU-a, 0\nGPU-a, 12\nGPU-a, 0\n", "fail", 1),
        ("index, temperature.gpu\n0, 40\n1, [Unknown Error]\n", "unknown", 2),
        ("index, temperature.memory, temperature.gpu\n0, 60, 50\n0, 104, 50\n0, 60, 50\n", "warn", 1),
        ("index, ecc.errors.uncorrected.volatile.l2_cache\n0, 7\n", "fail", 1),
        (f"index, {ERRORS}\n0, 0\npid, used_gpu_memory [MiB]\n4, 1024 MiB\n", "pass", 1),
        (f"{ERRORS}\n0\nme@n1:~$ nvidia-smi -L | wc -l\n1\n", "pass", 1),
        (HEAT, "pass", 1),
        (smi.table(1).replace(" 33C", "105C"), "warn", 1),
        (smi.table(1) + "Unable to determine the PCI bus id for the target device: GPU is lost\n", "fail", 1),
        (IN_MIG_MODE + INSTANCE.format(0), "pass", 1),
        (IN_MIG_MODE + INSTANCE.format(4), "fail", 1),
        (re.sub("GPU T.Limit Temp .*", "GPU Current T.Limit Temp : -4 C", smi.plain(1)), "warn", 1),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_samples_queries_and_other_output_in_one_file_are_kept_apart(text, verdict, gpus):
    record = judged(text)
    assert (record.verdict, len(record.gpus)) == (verdict, gpus)


def test_a_lifetime_count_is_history_only_beside_the_count_since_the_reset():
    header, row = "index, name, ecc.errors.uncorrected.aggregate.total", "0, NVIDIA H100 80GB HBM3, 57"
    alone = judged(f"{header}, temperature.gpu\n{row}, 40\n")
    assert (alone.verdict, alone.has("repaired memory")) == ("warn", False)
    both = judged(f"{header}, ecc.errors.uncorrected.volatile.total\n{row}, 0\n")
    assert (both.verdict, both.has("repaired memory")) == ("pass", True)
