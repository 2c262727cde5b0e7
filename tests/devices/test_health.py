"""`doit health`, and the same rules around a benchmark, against a stand-in for NVML."""

import fcntl
import json
import time
from contextlib import suppress
from pathlib import Path

import pytest
from test_driver_facts import found, run

import gpus
from machines import h100s

UNCORRECTED, REPLAYS, REMAP_PENDING, REMAP_FAILED, NVLINK_RECOVERIES, RECOVERY = 4, 94, 144, 145, 162, 230
NVLINK_SYMBOL_ERRORS = 221
BOOT = "6,0,0,-;Linux version 6.8.0\n"


def gpu(fields=(), **facts):
    fields = {
        UNCORRECTED: 0,
        REPLAYS: 1,
        REMAP_PENDING: 0,
        NVLINK_RECOVERIES: 0,
        NVLINK_SYMBOL_ERRORS: 0,
        **dict(fields),
    }
    return {"ecc": 1, "temperature": 40, "fields": fields, **facts}


def xid(index, code, text):
    return f"4,9,9,-;NVRM: Xid (PCI:0000:1{index}:00): {code}, {text}\n"


def health(project, *facts, kernel=BOOT, code=0):
    gpus.pretend(project, *facts)
    project.write({"nvml/kmsg": kernel})
    (record,) = project.doit("health", "format=json", code=code).records
    return record


def test_it_names_each_gpu_and_its_checks_and_waits_for_nothing(project, tmp_path):
    busy = gpu(serial="1650", vbios="96.00", module=3, nvlinks=18, compute={9_000_001: "job"})
    project.env["DOIT_CUDA_LOCK_FILE"] = str(tmp_path / "lock")
    with open(tmp_path / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        record = health(project, busy)
    assert (record["verdict"], record["findings"]) == ("pass", [])
    assert record["checks"] == ["counters", "NVLink states", "NVLink errors", "kernel log"]
    assert [record["gpus"][0][name] for name in ("uuid", "serial", "module", "vbios")] == [
        "GPU-0abc",
        "1650",
        3,
        "96.00",
    ]
    assert record in project.runs()
    assert not (project.root / ".work/extension").exists()


def test_each_gpus_fault_is_named_once(project):
    faulty = [
        gpu({REMAP_FAILED: 1}),
        gpu({UNCORRECTED: 37, RECOVERY: 4}),
        gpu(fabric=[3, 0, 1]),
        gpu(reasons=0x48),
        gpu(ecc=0),
        gpu(fabric=[2, 0, 0]),
        gpu({143: 3}, reasons=0x4, fabric=[3, 0, 0b10101010]),
        {"error": 15, "no_handle": True},
    ]
    assert sorted(found(health(project, *faulty, code=1))) == [
        ("fail", "NVLink fabric", [2]),
        ("fail", "failed row remapping", [0]),
        ("fail", "lost GPU", []),
        ("fail", "recovery needed", [1]),
        ("fail", "uncorrectable error", [1]),
        ("note", "repaired memory", [6]),
        ("warn", "ECC off", [4]),
        ("warn", "NVLink fabric", [5]),
        ("warn", "thermal slowdown", [3]),
    ]


def test_xids_are_told_apart_by_whose_they_are_and_whether_they_still_hold(project):
    kernel = BOOT + xid(0, 31, "pid=7, MMU Fault") + xid(1, 119, "Timeout") + xid(2, 119, "Timeout") + xid(7, 48, "DBE")
    record = health(project, gpu(), gpu({RECOVERY: 0}), gpu(), gpu(), kernel=kernel, code=1)
    assert found(record) == [
        ("fail", "Xid", [2]),
        ("warn", "minor or past Xid", [1]),
        ("warn", "minor or past Xid", []),
        ("note", "program's Xid", [0]),
    ]


def test_it_says_what_it_could_not_read(project):
    record = health(project, gpu(), kernel="")
    assert (found(record), record["checks"]) == ([("note", "no kernel log", [])], ["counters"])
    assert found(health(project, gpu(), {}, code=2)) == [("unknown", "no counters", [1])]
    assert found(health(project, code=2)) == [("unknown", "no GPU", [])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("field", "value", "kind"),
    [
        (REPLAYS, 500, "PCIe replays"),
        (NVLINK_RECOVERIES, 1, "errors counted"),
        (NVLINK_SYMBOL_ERRORS, 1, "errors counted"),
    ],
)
def test_a_counter_that_rises_during_a_run_counts_more_than_the_same_count_before(project, field, value, kind):
    log, later = h100s(1).text(), gpu({field: value}, nvlinks=18)
    assert run(project, log, [later])["verdict"] != "fail"
    project.write({"during.json": json.dumps([later])})
    script = "sleep 0.5; cp during.json new; mv new nvml/gpus.json; cat log"
    run(project, log, [gpu(nvlinks=18)], "max_age=0", script=script, code=None)
    assert any(("fail", kind, [0]) in found(record) for record in project.runs())


def test_an_xid_during_a_run_fails_though_the_driver_asks_for_nothing(project):
    project.write({"nvml/kmsg": BOOT, "line": xid(0, 74, "NVLink: fatal error")})
    record = run(
        project, h100s(1).text(), [gpu({RECOVERY: 0})], script="sleep 0.5; cat line >> nvml/kmsg; cat log", code=1
    )
    assert "Xid 74 during the run" in record["findings"][0]["message"]


def test_a_fresh_pass_does_not_outlast_a_fault_that_the_driver_has_learnt_of(project):
    run(project, h100s(1).text(), [gpu()])
    run(project, h100s(1).text(), [gpu()])
    assert (project.root / "calls").read_text() == "\n"
    assert found(run(project, h100s(1).text(), [gpu({UNCORRECTED: 1})], code=1))[0][1] == "uncorrectable error"


def test_its_verdict_stands_beside_that_of_the_links_in_prometheus(project):
    project.env["DOIT_CUDA_PROMETHEUS"] = "gpu.prom"
    project.env["DOIT_CUDA_FLOORS"] = "host_to_device_memcpy_ce:60"
    run(project, h100s(1).text(), [gpu()], code=1)
    health(project, gpu())
    lines = [line for line in (project.root / "gpu.prom").read_text().splitlines() if line.endswith('"} 1')]
    lines = [line for line in lines if line.startswith("doit_cuda_verdict")]
    assert sorted(("health" in line, line.split('verdict="')[1][:4]) for line in lines) == [
        (False, "fail"),
        (True, "pass"),
    ]


def test_saved_files_leave_the_prometheus_file_of_live_checks_as_it_is(project):
    project.env["DOIT_CUDA_PROMETHEUS"] = "gpu.prom"
    passed = json.dumps(run(project, h100s(1).text(), [gpu()]))
    project.write({"passed.json": passed, "other.txt": h100s(1, "other").text()})
    run(project, h100s(1).text(), [gpu({REMAP_FAILED: 1})], code=1)
    live = (project.root / "gpu.prom").read_text()
    for name in ("passed.json", "other.txt"):
        assert "holds the results of live checks" in project.doit("judge", name).stderr
        assert "doit_cuda_fault{" in live and (project.root / "gpu.prom").read_text() == live
        project.doit("judge", name, "prometheus=logs.prom")
        assert "doit_cuda_fault{" not in (project.root / "logs.prom").read_text()
    assert 'host="other",verdict="pass"} 1' in (project.root / "logs.prom").read_text()


def test_a_users_benchmark_named_health_stays_theirs_and_fails_for_what_rises_in_its_run(project):
    gpus.pretend(project, gpu({REMAP_FAILED: 1}))
    command = '["sh", "-c", "sleep 0.5; cp during.json new; mv new nvml/gpus.json; echo 5"]'
    declared = f"[tool.doit-cuda.benchmarks.health]\ncommand = {command}\nmetrics.n = {{ pattern = '(5)' }}\n"
    project.write({"pyproject.toml": declared, "during.json": json.dumps([gpu({UNCORRECTED: 2})])})
    assert found(project.doit("health", "format=json", code=1).records[0])[0][1] == "failed row remapping"
    project.doit("resolve", "reason=returned")
    (record,) = project.doit("bench:health", "format=json", code=1).records
    assert (record["benchmark"], found(record)) == ("health", [("fail", "uncorrectable error", [0])])


@pytest.mark.gpu
def test_it_makes_no_context_on_a_real_gpu(project):
    process, maps = project.start("health", "format=json"), ""
    while process.poll() is None:  # NVML runs in a child
        with suppress(OSError):
            children = [path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/children")]
            for pid in (process.pid, *" ".join(children).split()):
                maps += Path(f"/proc/{pid}/maps").read_text()
        time.sleep(0.005)
    (record,) = project.finish(process).records
    assert record["gpus"][0]["facts"]["health"]["temperature"] > 0
    assert "libnvidia-ml" in maps
    assert "/dev/nvidia-uvm" not in maps  # which every CUDA context maps


def test_a_gpu_that_fell_off_the_bus_fails_though_the_driver_no_longer_counts_it(project):
    record = health(project, gpu({RECOVERY: 0}), kernel=BOOT + xid(1, 79, "GPU has fallen off the bus."), code=1)
    assert found(record) == [("fail", "lost GPU", [])]


@pytest.mark.parametrize(("code", "cause"), [(8, "power cable"), (11, "interrupts")])
def test_a_gpu_that_the_driver_cannot_start_is_not_taken_for_a_hidden_one(project, code, cause):
    record = health(project, gpu(), {"error": code, "no_handle": True}, code=1)
    assert found(record) == [("fail", "lost GPU", [])]
    assert cause in record["findings"][0]["message"]


def test_a_container_that_may_use_one_gpu_and_not_the_kernel_log_passes(project):
    record = health(project, gpu({RECOVERY: 0}, nvlinks=18), *[{"error": 4, "no_handle": True}] * 7, kernel="")
    assert found(record) == [("note", "hidden GPUs", []), ("note", "no kernel log", [])]


def test_an_error_in_place_of_a_counter_is_no_pass(project):
    all_but_the_least = dict.fromkeys((31, REMAP_FAILED, RECOVERY), 0)
    whole_call = {"temperature": 40, "width": 16, "error": 999}
    faulty = [gpu(field_error=16), gpu(field_error=999), whole_call, gpu(field_error=14)]
    assert found(health(project, *faulty, gpu(all_but_the_least, field_error=999), *[gpu()] * 3, code=1)) == [
        ("fail", "recovery needed", [0]),
        ("unknown", "no counters", [1, 2]),
        ("warn", "corrupted infoROM", [3]),
        ("warn", "driver's error", []),
    ]


def test_the_memorys_temperature_is_held_against_the_drivers_limit_or_ours(project):
    facts = [gpu({82: 105}), gpu({82: 90}), gpu({82: 90}, threshold2=85), gpu({82: 100}, threshold2=105)]
    assert found(health(project, *facts)) == [("warn", "hot memory", [0]), ("warn", "hot memory", [2])]


def test_a_fabric_that_is_wrongly_configured_fails(project):
    facts = [gpu(fabric=[3, 0, cause << 8 | 0b10101010]) for cause in (0, 1, 2, 4)]
    assert found(health(project, *facts, code=1)) == [("fail", "NVLink fabric", [2, 3])]


def test_an_early_error_does_not_wait_for_a_driver_that_hangs(project):
    gpus.pretend(project, gpu())
    project.write({"nvml/pynvml.py": "import time\ndef nvmlInit(): time.sleep(3600)\n"})
    project.doit("run_bandwidth", "floors=no_such_test:30", code=3)
