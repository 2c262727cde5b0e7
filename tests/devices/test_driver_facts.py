"""Live runs against a stand-in for NVML, with a script in nvbandwidth's place."""

import json

import pytest

import gpus
from machines import h100s

LOCAL = "device_local_copy"


def run(project, log, facts, *settings, code=0, script="cat log", visible=None):
    gpus.pretend(project, *facts)
    project.env["CUDA_VISIBLE_DEVICES"] = visible
    project.write({"fake": f"#!/bin/sh\necho >> calls\n{script}\n", "log": log})
    (record,) = project.doit("run_bandwidth", "binary=fake", "format=json", *settings, code=code).records
    return record


def found(record):
    findings = (each for each in record["findings"] if each["kind"] not in ("waived", "open fault"))
    return [(each["severity"], each["kind"], each["gpus"]) for each in findings]


@pytest.mark.parametrize("lost", [{"error": 15}, *({"error": code, "no_handle": True} for code in (15, 16, 999))])
def test_a_gpu_that_the_driver_counts_and_has_lost_fails_at_once(project, lost):
    record = run(project, h100s(3).text(), [{}, {}, {}, lost], code=1)
    assert found(record) == [("fail", "lost GPU", [])]
    assert "its GPU 3" in record["findings"][0]["message"]
    assert (project.root / "calls").read_text() == "\n"


def test_a_gpu_that_is_lost_during_the_run_fails_though_the_benchmark_only_crashed(project):
    project.write({"during.json": json.dumps([{"error": 15}])})
    record = run(project, "", [{}], code=1, script="mv during.json nvml/gpus.json; exit 1")
    assert found(record)[0] == ("fail", "lost GPU", [])


def test_a_lost_gpu_fails_though_another_is_in_use(project):
    record = run(project, "", [{"compute": {9_000_001: "job"}}, {"error": 15, "no_handle": True}], code=1)
    assert [kind for _, kind, _ in found(record)] == ["lost GPU", "GPU in use"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("links", "guilty"),
    [
        ([18] * 4, None),
        ([18, 17, 18, 18], [1]),
        ([0, 12, 12, 12], [0]),
        ([16] * 4, [0, 1, 2, 3]),
        ([0], None),
        ([17], [0]),
        ([6, 6], None),
    ],
)
def test_nvlinks_that_are_down_fail_also_where_every_gpu_has_lost_the_same(project, links, guilty):
    record = run(project, h100s(len(links)).text(), [{"nvlinks": count} for count in links], code=1 if guilty else 0)
    assert found(record)[:1] == ([("fail", "slow peer links", guilty)] if guilty else [])


def test_gpus_that_are_hidden_from_the_run_are_stated(project):
    assert found(run(project, h100s(6).text(), [{}] * 8))[0] == ("warn", "missing GPU", [])
    record = run(project, h100s(6).text(), [{}] * 8, visible="0,1,2,3,4,5")
    assert found(record) == [("note", "hidden GPUs", [])]
    assert "2 of this machine's 8 GPUs" in record["findings"][0]["message"]


@pytest.mark.parametrize(("mode", "code"), [(1, 0), (0, 1)])
def test_confidential_mode_is_seen_on_several_gpus_where_the_state_reads_off(project, mode, code):
    log = h100s(2).scale_host(0, 0.1).scale_host(1, 0.1).text()
    assert run(project, log, [{"protected_pcie": mode}] * 2, code=code)["verdict"] == ("pass" if mode else "fail")


def test_the_memorys_ceiling_comes_from_its_bus_and_clock(project):
    facts = {"bus": 6016, "clocks": [1980, 1980, 3201], "virtualization": 1}
    record = run(project, h100s(1).text([LOCAL]), [facts], f"tests={LOCAL}")
    assert record["measurements"][0]["ceiling"] == 2407
    assert record["gpus"][0]["facts"]["virtual"] is True


def test_a_run_without_cpu_affinity_convicts_no_host_link_but_still_an_nvlink(project):
    script = '[ "$1" = -d ] && exec cat log\necho "NVML_ERROR: in void setOptimalCpuAffinity(int)" >&2; exit 1'
    machine = h100s(4).scale_host(1, 0.5)
    assert found(run(project, machine.text(), [{}] * 4, script=script))[0] == ("warn", "uneven host link", [1])
    record = run(project, machine.scale_pairs([2], 0.5).text(), [{}] * 4, script=script, code=1)
    assert found(record)[0] == ("fail", "slow peer links", [2])


def test_a_time_out_later_in_the_run_does_not_undo_a_fault(project):
    log = h100s(2).scale_host(1, 0.5).text().partition("Running device_to_device")[0]
    record = run(project, log, [{}] * 2, "timeout=0.5", script="cat log; sleep 60", code=1)
    assert found(record)[:2] == [("fail", "slow host link", [1]), ("unknown", "benchmark error", [])]
