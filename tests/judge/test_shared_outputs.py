"""Real outputs: our recordings and other people's, with the verdicts that come with them."""

import re

import pytest

import cloud
import doit_cuda

NOT_FAIL, NOT_PASS = {"pass", "warn"}, {"warn", "unknown", "fail"}
VERDICTS = {
    "recordings/h100/three-tests.*": {"pass"},
    "recordings/h100/all.*": {"pass"},
    "recordings/h100/verbose.txt": {"pass"},
    "recordings/h100/small-buffer.json": NOT_FAIL,
    "recordings/h100/contended.json": NOT_PASS,
    "recordings/h100/unknown-test.*": {"unknown"},
    "recordings/h100/out-of-memory.*": {"unknown"},
    "recordings/h100/no-device.*": {"unknown"},
    "public/v0.2-*": NOT_FAIL,
    "public/v0.4-*": {"pass"},
    "public/v0.5-*": NOT_FAIL,
    "public/v0.6-*": NOT_PASS,
    "public/v0.7-*": {"pass"},
    "public/v0.8-4x-rtx5090.json": NOT_FAIL,
    "public/v0.8-4x-t4.*": {"pass"},
    "public/fragment-*": NOT_FAIL,
}


@pytest.mark.parametrize("pattern", VERDICTS)
def test_each_output_parses_whole_and_gets_its_verdict(shared, pattern):
    paths = list(shared.glob(pattern))
    assert paths
    for path in paths:
        records = doit_cuda.judge(path)
        assert {record.verdict for record in records} <= VERDICTS[pattern]
        sums = {}
        for each in (each for record in records for each in record.measurements):
            sums[each.test] = sums.get(each.test, 0) + each.value
        printed = re.findall(
            r'(?:^SUM (\w+)|"name" : "(\w+)",\s*"status" : "Passed",\s*"sum" :) ([\d.]+)', path.read_text(), re.M
        )
        if "fragment" in pattern:
            assert len(records[0].measurements) == 56
        else:
            assert sums == pytest.approx({text or json: float(value) for text, json, value in printed}, abs=0.15)


@pytest.mark.slow
def test_rented_machines_get_their_labels(shared):
    verdicts = [(machine, doit_cuda.judge(machine.log)[0].verdict) for machine in cloud.machines(shared)]
    assert [(machine.name, verdict) for machine, verdict in verdicts if verdict not in machine.verdicts] == []


@pytest.mark.slow
def test_faults_in_their_own_figures_fail_exactly_the_right_gpus(shared):
    several = [machine for machine in cloud.machines(shared) if machine.is_healthy and machine.gpus > 1]
    assert {is_right for machine in several for _, is_right in cloud.planted(machine)} == {True}


@pytest.mark.slow
def test_no_rented_machine_fails_against_its_like(project, shared):
    records = project.doit("judge", str(shared / "public/cloud"), "format=json", code=1).records
    failures = [each for record in records for each in record["findings"] if each["severity"] == "fail"]
    assert [each["kind"] for each in failures] == ["corrupt data"]
