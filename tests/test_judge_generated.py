"""Seeded properties over generated machines. benchmarks/verdicts.py reports the rates over many more."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import doit_cuda
import machines

randoms = st.randoms(use_true_random=True)


def judged(machine, form):
    (record,) = doit_cuda.judge(getattr(machine, form)().encode())
    return record


@settings(max_examples=120)
@given(randoms, st.sampled_from(["text", "json"]))
def test_no_healthy_machine_fails(random, form):
    record = judged(machines.healthy(random), form)
    assert record.verdict == "pass", record.findings


@settings(max_examples=150)
@given(randoms, st.sampled_from(["text", "json"]))
def test_a_planted_fault_is_named_and_no_innocent_gpu_is(random, form):
    machine = machines.healthy(random)
    fault = random.choice(machines.faults_for(machine))
    # Half of an A40's bridge is as fast as PCIe, so two such cards just look unbridged.
    assume(not (machine.model == "NVIDIA A40" and machine.count == 2 and fault in ("slow pair", "lost NVLinks")))
    guilty, allowed = machines.plant(random, machine, fault)
    record = judged(machine, form)
    blamed = {gpu for finding in record.findings if finding.severity in ("warn", "fail") for gpu in finding.gpus}
    assert guilty <= blamed <= allowed, record.findings
    # With no sibling to compare with, the cause may be the platform.
    assert record.verdict == "fail" or (machine.count <= 3 and record.verdict == "warn")


@settings(max_examples=40)
@given(randoms)
def test_text_and_json_give_the_same_record(random):
    machine = machines.healthy(random, count=random.choice([1, 2, 4, 8]))
    text, json = judged(machine, "text"), judged(machine, "json")
    assert (text.gpus, text.host, text.verdict) == (json.gpus, json.host, json.verdict)
    for one, other in zip(text.measurements, json.measurements, strict=True):
        assert (one.test, one.row, one.column) == (other.test, other.row, other.column)
        assert abs(one.value - other.value) < 0.011


@settings(max_examples=120)
@given(st.data(), st.sampled_from(["text", "json"]))
def test_damage_never_crashes_the_judge(data, form):
    log = bytearray(getattr(machines.h100s(3), form)().encode())
    pieces = st.sampled_from(
        [b"", b"0", b"\n", b"N/A", b"nan", b"-", b"[]", b"null", b"\xff", "\u00b2".encode(), b"9" * 30]
    )
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(log) - 1))
        log[at : at + data.draw(st.integers(0, 12))] = data.draw(pieces)
    assert all(record.to_json() for record in doit_cuda.judge(bytes(log)))
