"""Seeded properties over generated machines. benchmarks/verdicts.py reports the rates over many more."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import doit_cuda
import machines
from doit_cuda._model.finding import RANK
from machines import BOTH, D2H, H2D, PEER

randoms = st.randoms(use_true_random=True)


def judged(machine, form="text", tests=(D2H, H2D, BOTH)):
    (record,) = doit_cuda.judge(getattr(machine, form)(tests).encode())
    return record


def with_faults(random, most):
    machine = machines.healthy(random, count=random.choice([2, 3, 4, 8]))
    for _ in range(random.randint(0, most)):
        machines.plant(random, machine, random.choice(machines.faults_for(machine)[: 4 if machine.nvlink_pairs else 2]))
    return machine


def findings(record, number=lambda gpu: gpu):
    return sorted((each.severity, each.kind, sorted(map(number, each.gpus))) for each in record.findings)


@settings(max_examples=120)
@given(randoms, st.sampled_from(["text", "json"]))
def test_no_healthy_machine_fails(random, form):
    record = judged(machines.healthy(random), form)
    assert record.verdict == "pass", record.findings


@settings(max_examples=150)
@given(randoms, st.sampled_from(["text", "json"]))
@pytest.mark.slow
def test_a_planted_fault_is_named_and_no_innocent_gpu_is(random, form):
    machine = machines.healthy(random)
    fault = random.choice(machines.faults_for(machine))
    # Half of an A40's bridge is as fast as PCIe, so two such cards just look unbridged.
    assume(not (machine.model == "NVIDIA A40" and machine.count == 2 and fault in ("slow pair", "lost NVLinks")))
    # Nor can a both-ways figure, with no other pair beside it, tell a few lost links from a healthy A100's.
    tests = (D2H, H2D, PEER if machine.count == 2 else BOTH)
    guilty, allowed = machines.plant(random, machine, fault)
    record = judged(machine, form, tests)
    blamed = {gpu for finding in record.findings if finding.severity in ("warn", "fail") for gpu in finding.gpus}
    assert guilty <= blamed <= allowed, record.findings
    # With no sibling to compare with, the cause may be the platform.
    assert record.verdict == "fail" or (machine.count <= 3 and record.verdict == "warn")


@settings(max_examples=200)
@given(randoms, st.sampled_from([0.9, 0.7, 0.5, 0.25, 0.1]), st.sampled_from([PEER, BOTH]))
def test_slowing_a_link_never_improves_a_verdict(random, factor, peer_test):
    """The best link of a class stays as it is, since it is the standard."""
    machine, tests = with_faults(random, 3), (D2H, H2D, peer_test)
    before = judged(machine, tests=tests)
    slower = machines.slow_any_but_the_best(random, machine, factor)
    assert RANK[judged(slower, tests=tests).verdict] >= RANK[before.verdict]


@settings(max_examples=200)
@given(randoms, st.sampled_from([PEER, BOTH]))
def test_a_second_fault_never_improves_a_verdict(random, peer_test):
    machine, tests = machines.healthy(random, count=8), (D2H, H2D, peer_test)
    ranks = []
    for _ in range(3):
        machines.plant(random, machine, random.choice(machines.faults_for(machine)))
        ranks.append(RANK[judged(machine, tests=tests).verdict])
    assert ranks == sorted(ranks)


@settings(max_examples=120)
@given(randoms)
def test_renumbering_the_gpus_and_reordering_the_tests_changes_nothing(random):
    machine = with_faults(random, 3)
    tests = [D2H, H2D, PEER, BOTH, "host_to_device_memcpy_sm", "device_local_copy"]
    record = judged(machine, tests=tests)
    assert judged(machine, tests=random.sample(tests, len(tests))).findings == record.findings
    numbers = random.sample(range(machine.count), machine.count)
    assert findings(judged(machine.renumbered(numbers), tests=tests)) == findings(record, numbers.__getitem__)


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
