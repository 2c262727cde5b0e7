"""Live runs, with a script in nvbandwidth's place."""

import json
import os
import re
import signal
import time

import pytest

import gpus
from doit_cuda._core import cuda_driver
from doit_cuda._devices import nvml
from doit_cuda._devices.monitor import Monitor
from machines import H2D, h100s
from projects import DATA, Project, alive, wait_for

HEALTHY = (DATA / "three-tests.txt").read_text()
COUNT = 'echo "$@" >> calls\n'


@pytest.fixture
def fake(project):
    def install(script="cat good"):
        files = {"fake": f"#!/bin/sh\n{COUNT}{script}\n", "good": HEALTHY, "eight": h100s().text()}
        project.write(files | {f"slow{gpu}": h100s().scale_host(gpu, 0.5).text() for gpu in (3, 4)})
        project.env["DOIT_CUDA_BINARY"] = "fake"
        return project

    return install


def calls(project):
    return (project.root / "calls").read_text().splitlines()


def test_a_run_keeps_its_evidence_and_shows_a_table(fake):
    project = fake()
    run = project.doit("run_bandwidth")
    assert re.search(r"host_to_device_memcpy_ce +55.35", run.stdout)
    assert calls(project) == [
        "-t device_to_host_memcpy_ce host_to_device_memcpy_ce device_to_device_bidirectional_memcpy_read_ce"
    ]
    assert (project.root / "Outputs/NVBandwidth_NVIDIA H100 80GB HBM3.txt").read_text() == HEALTHY
    assert re.match(r"\[[-\d: ]+\]\nnvbandwidth on ", (project.root / "Outputs/log.txt").read_text())
    (record,) = project.runs()
    assert (record["format"], record["verdict"], record["driver"], record["version"]) == (
        1,
        "pass",
        "580.178.04",
        "v0.8",
    )
    assert (project.root / record["source"]).read_text() == HEALTHY
    assert project.doit("judge", "Outputs/runs", "format=json").records == [record]


def test_a_pass_stays_fresh_until_something_changes(fake):
    project = fake()
    first = project.doit("run_bandwidth", "format=json")
    again = project.doit("run_bandwidth", "format=json")
    assert (len(calls(project)), again.records) == (1, first.records)
    assert "s ago" in again.stderr
    project.doit("run_bandwidth", "max_age=0")
    time.sleep(0.02)
    project.doit("run_bandwidth", "max_age=0.01")
    project.doit("run_bandwidth", f"tests={H2D}")
    project.doit("run_bandwidth", f"tests={H2D}", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert len(calls(project)) == 5
    project.doit("run_bandwidth")
    fake("cat good # another program").doit("run_bandwidth")
    assert len(calls(project)) == 7


def test_only_a_pass_is_fresh(fake):
    project = fake("cat good")
    project.doit("run_bandwidth")
    project.write({"good": ""})
    project.doit("run_bandwidth", "max_age=0", code=2)
    project.doit("run_bandwidth", code=2)
    assert len(calls(project)) == 3


def test_repeats_each_get_a_record_and_the_machines_name_stays_a_name(fake):
    project = fake()
    run = project.doit("run_bandwidth", "num_runs=3", "interval=0", "format=json", "machine=../a 'b' $c é")
    assert len(run.records) == len(project.runs()) == 3
    assert (project.root / "Outputs/NVBandwidth_.._a 'b' $c é.txt").exists()


@pytest.mark.parametrize(
    ("second", "verdict", "code"), [("slow3", "fail", 1), ("eight", "pass", 0), ("slow4", "warn", 0)]
)
def test_a_failure_is_measured_again_and_both_runs_are_kept(fake, second, verdict, code):
    project = fake(f"[ $(wc -l < calls) = 1 ] && cat slow3 || cat {second}")
    assert [each["verdict"] for each in project.doit("run_bandwidth", "format=json", code=code).records] == [verdict]
    assert sorted(each["verdict"] for each in project.runs()) == sorted(["fail", verdict])
    project.doit("judge", "Outputs/runs", code=code)


def test_it_retries_without_affinity_when_that_is_what_failed(fake):
    project = fake(
        '[ "$1" = -d ] && exec cat good\necho "NVML_ERROR: '
        '[Unknown Error] in expression result in void setOptimalCpuAffinity(int)" >&2; exit 1'
    )
    assert "affinity" in project.doit("run_bandwidth").stdout
    assert [line.split()[0] for line in calls(project)] == ["-t", "-d"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("cat good; echo 'ERROR: Testcase x not found!'", "not found"),
        ("sed '/Running host_to/,/SUM host_to/d' good", f"Missing from the output: {H2D}"),
        ("cat good; exit 1", "exited with code 1"),
        ("cat good; kill -SEGV $$", "crashed"),
        ("cat good; yes", "more than 8 MiB"),
        (r"cat good; printf '\377\376\375'", "not UTF-8"),
        ("echo hello", "nothing that looks like its output"),
    ],
)
def test_a_run_that_goes_wrong_is_unknown_with_the_evidence_kept(fake, script, message):
    project = fake(script)
    assert message in project.doit("run_bandwidth", code=2).stdout
    (record,) = project.runs()
    assert record["verdict"] == "unknown"
    assert (project.root / record["source"]).stat().st_size


HANG = "head -12 good; trap '' TERM; sleep 300 & echo $! > pid; wait"


def test_the_timeout_ends_the_whole_process_group(fake):
    project = fake(HANG)
    assert "timeout" in project.doit("run_bandwidth", "timeout=0.5", code=2).stdout
    assert not alive(int((project.root / "pid").read_text()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_benchmark_running(fake, number):
    project = fake(HANG)
    process = project.start("run_bandwidth")
    pid = int(wait_for(lambda: (project.root / "pid").exists() and (project.root / "pid").read_text()))
    process.send_signal(number)
    project.finish(process, -9 if number == signal.SIGKILL else 2)
    wait_for(lambda: not alive(pid), 10 if number == signal.SIGKILL else 0)


def test_measurements_from_different_folders_never_overlap(fake, tmp_path):
    one = fake(f"echo start >> {tmp_path}/trace; sleep 0.7; echo end >> {tmp_path}/trace; cat {DATA}/three-tests.txt")
    other = Project(tmp_path)
    other.env = one.env | {"DOIT_CUDA_BINARY": str(one.root / "fake")}
    processes = [(project, project.start("run_bandwidth")) for project in (one, other)]
    assert "Waiting for another measurement" in "".join(
        project.finish(process).stderr for project, process in processes
    )
    assert (tmp_path / "trace").read_text().split() == ["start", "end", "start", "end"]


def test_nodes_that_share_a_folder_keep_each_others_evidence(fake):
    project = fake()
    processes = [project.start("run_bandwidth", "max_age=0", f"lock_file=node{node}.lock") for node in range(4)]
    for process in processes:
        project.finish(process)
    assert len(project.runs()) == (project.root / "Outputs/log.txt").read_text().count("Verdict: pass") == 4


def test_stubs_in_the_library_path_do_not_reach_the_benchmark(fake):
    project = fake('echo "$LD_LIBRARY_PATH" > seen; cat good')
    project.doit("run_bandwidth", env={"LD_LIBRARY_PATH": "/a/stubs:/b"})
    assert (project.root / "seen").read_text() == "/b\n"


def test_with_no_gpu_the_gate_refuses_in_one_message_and_tells_the_monitor(project):
    run = project.doit("run_bandwidth", "prometheus=gpu.prom", env={"CUDA_VISIBLE_DEVICES": ""}, code=2)
    assert (run.stdout, run.stderr.count("error:")) == ("", 1)
    assert 'verdict="unknown"} 1' in (project.root / "gpu.prom").read_text()


TRAINING = {9_000_001: "/usr/bin/python"}
MPS = {9_000_002: "/usr/bin/nvidia-cuda-mps-server"}


@pytest.mark.parametrize(
    ("second_gpu", "visible", "refused"),
    [
        ({"compute": TRAINING}, None, True),
        ({"compute": MPS, "mps": TRAINING}, None, True),
        ({"compute": TRAINING}, "GPU-1a", True),
        ({"compute": MPS}, None, False),
        ({"compute": TRAINING}, "0", False),
        ({"compute": TRAINING}, "0,7,1", False),
    ],
)
def test_it_does_not_start_on_a_gpu_that_another_process_is_using(fake, second_gpu, visible, refused):
    project = fake()
    gpus.pretend(project, {}, second_gpu)
    run = project.doit("run_bandwidth", env={"CUDA_VISIBLE_DEVICES": visible}, code=2 if refused else 0)
    assert ("(0000:11:00.0) was in use by python (pid 9000001)" in run.stdout) == refused
    assert (project.root / "calls").exists() != refused
    assert len(project.runs()) == 1


@pytest.mark.parametrize(("pids", "code"), [([9_000_001], 0), ([9_000_001, 9_000_002], 2)])
def test_one_process_that_appears_is_taken_for_the_benchmark_in_a_container_but_not_two(fake, pids, code):
    project = fake("mv during.json nvml/gpus.json; sleep 0.5; cat eight")
    gpus.pretend(project, {})
    project.write({"during.json": json.dumps([{"compute": dict.fromkeys(pids, "job")}])})
    assert ("in use by job" in project.doit("run_bandwidth", code=code).stdout) == bool(code)


@pytest.mark.gpu
def test_nvml_gives_each_gpus_link():
    found = Monitor(nvml.inventory(os.environ)).finish().gpus
    assert len(found) == len(cuda_driver.ask().gpus)
    assert all(gpu.facts.pcie_width for gpu in found)
