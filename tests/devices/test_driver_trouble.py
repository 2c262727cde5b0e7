"""A driver that hangs, errs or runs MIG, against a stand-in for NVML."""

import fcntl
import json
import signal

import pytest
from test_driver_facts import found, run
from test_health import BOOT, gpu, health

import gpus
from machines import h100s
from projects import wait_for

IMPATIENT = "from doit_cuda._devices import nvml_client\nnvml_client.PATIENCE = 0.5\nfrom doit_cuda.dodo import *\n"
SLICE = h100s(1).text().replace("HBM3", "HBM3 MIG 3g.40gb")


@pytest.mark.parametrize("trouble", ["hangs_on", "crashes_on"])
def test_a_call_that_does_not_return_is_no_pass(project, trouble):
    project.write({"dodo.py": IMPATIENT})
    record = run(project, h100s(1).text(), [gpu(**{trouble: "fields"})], code=2)
    assert found(record) == [("unknown", "driver hangs", [])]
    assert "nvmlDeviceGetFieldValues" in record["findings"][0]["message"]


def test_nothing_is_started_and_no_pass_is_reused_while_the_driver_hangs(project):
    project.write({"dodo.py": IMPATIENT})
    run(project, h100s(1).text(), [gpu()])
    record = run(project, h100s(1).text(), [gpu(hangs_on="fields")], code=2)
    assert {kind for _, kind, _ in found(record)} == {"driver hangs", "not measured"}
    assert (project.root / "calls").read_text() == "\n"


def test_the_kernel_log_is_judged_though_the_driver_hangs(project):
    project.write({"dodo.py": IMPATIENT})
    kernel = BOOT + "4,9,9,-;NVRM: Xid (PCI:0000:10:00): 79, pid=7, GPU has fallen off the bus.\n"
    assert found(health(project, gpu(hangs_on="width"), kernel=kernel, code=1))[0] == ("fail", "lost GPU", [0])


def test_a_signal_ends_a_run_whose_driver_hangs_and_frees_the_machine(project):
    gpus.pretend(project, gpu(hangs_on="fields"))
    project.write({"fake": "#!/bin/sh\ntouch started\n"})
    process = project.start("run_bandwidth", "binary=fake")
    wait_for((project.root / "started").exists)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=15)
    with open(project.env["DOIT_CUDA_LOCK_FILE"]) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert process.returncode == 2


def test_an_error_is_not_taken_for_an_answer_that_the_gpu_lacks(project):
    record = health(project, gpu(error=10, width=16))
    assert found(record) == [("warn", "driver's error", [])]
    assert "`Timeout` for nvml" in record["findings"][0]["message"]


@pytest.mark.slow
def test_a_driver_that_does_not_match_its_library_is_no_machine_without_gpus(project):
    gpus.pretend(project, {"init_error": 18})
    project.write({"fake": "#!/bin/sh\nexit 1\n"})
    run = project.doit("binary=fake", "probe_binary=fake", "format=json", code=2)
    assert "Driver/library version mismatch" in json.dumps(run.records)


@pytest.mark.parametrize(("state", "code"), [(1, 1), (3, 0)])
def test_the_fabric_is_read_on_a_driver_that_has_only_the_older_call(project, state, code):
    record = health(project, gpu(old_fabric=[state, 0]), code=code)
    assert record["gpus"][0]["facts"]["health"]["fabric"] == {1: "not started", 3: "completed"}[state]


@pytest.mark.parametrize(("default", "severity"), [(0, "note"), (1, "warn")])
def test_the_driver_says_whether_a_card_ships_with_ecc(project, default, severity):
    assert found(health(project, gpu(ecc=0, default_ecc=default))) == [(severity, "ECC off", [0])]


@pytest.mark.parametrize("instances", [[{}, {9_000_001: "job"}], []])
def test_a_card_that_hides_its_processes_is_not_taken_for_idle(project, instances):
    record = run(project, SLICE, [gpu(instances=instances)], code=2)
    assert found(record) == [("unknown", "GPU in use", [0])]
    assert not (project.root / "calls").exists()


@pytest.mark.parametrize(("cards", "code"), [(8, 0), (7, 1)])
def test_under_mig_the_cards_are_counted_and_the_share_is_stated(project, cards, code):
    record = run(project, SLICE, [gpu(instances=[{}])] * cards, "gpus=8", code=code)
    assert "3 of the card's 7 slices of SMs and 40 GB" in json.dumps(record["findings"])


def test_mig_on_one_gpu_excuses_no_links_of_another(project):
    facts = [gpu(instances=[{}], nvlinks=18), gpu(nvlinks=12), *[gpu(nvlinks=18)] * 6]
    assert found(health(project, *facts, code=1)) == [("fail", "slow peer links", [1])]


@pytest.mark.slow
def test_bare_doit_measures_the_host_where_a_variable_hides_every_gpu(project):
    gpus.pretend(project, gpu())
    run = project.doit("source=/nonexistent", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "no GPU was judged" in run.stdout
