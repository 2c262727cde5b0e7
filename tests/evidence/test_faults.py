"""What opens a fault, what closes it, and that the store loses none. test_node_life.py plays these rules at random."""

import json
import shutil
import signal
import subprocess
import tarfile
import time

import pytest

from doit_cuda._judge.fault_closing import what_closes
from doit_cuda._model.fault import Fault, Nature
from doit_cuda._model.gpu import Gpu
from projects import DATA, wait_for, write
from rack import Card

RELEASED = DATA / "released"


def kinds(run):
    return [(each["kind"], each["gpus"]) for each in run.records[-1]["findings"] if each["severity"] != "note"]


@pytest.fixture
def damaged(rack):
    """Node a, whose GPU 2 has computed wrongly once."""
    host = rack.add("a")
    host.cards[2].computes_wrongly = True
    rack.on("a", "probe", code=1)
    host.cards[2].computes_wrongly = False
    return host


def test_a_wrong_result_fails_every_check_until_it_is_resolved(rack, damaged):
    serial = damaged.cards[2].serial
    said = rack.on("a", "health", code=1).stdout
    (fault,) = rack.faults()
    assert f"found at {fault['opened']}" in said
    assert f"`doit resolve nodes=a gpu={serial} kind='wrong result' reason=TEXT`" in said
    assert (fault["node"], fault["kind"], fault["gpu"], fault["serial"]) == ("a", "wrong result", 2, serial)
    assert "needs a reason" in rack.on("a", "resolve", code=3).stderr
    assert f"result on GPU 2 (serial {serial})" in rack.on("a", "resolve", "gpu=1", "reason=x", code=3).stderr
    assert "no fault of b" in rack.on("a", "resolve", "nodes=b", "reason=x", code=2).stderr
    rack.on("a", "resolve", "gpu=2", "reason=<b>tested</b> = fine")
    rack.on("a", "probe")
    rack.on("a", "report")
    assert "&lt;b&gt;tested&lt;/b&gt; = fine" in (rack.project.root / "Outputs/report.html").read_text()


@pytest.mark.slow
def test_a_check_that_cannot_start_still_fails_a_node_with_a_fault(rack, damaged):
    assert "Open fault of GPU 2" in rack.on("a", "probe", "probe_binary=./absent", code=1).stdout
    del rack.hosts["a"]
    (rack.top / "a/xml").unlink()
    assert "fail: wrong result (1): a" in rack.fleet("a", code=1).stdout


@pytest.mark.slow
@pytest.mark.parametrize("words", [["gpus=8"], ["floors=host_to_device_memcpy_ce:60"], ["strict=true"]])
def test_a_failure_that_only_the_policy_makes_opens_no_fault(rack, words):
    rack.add("a").cards[0].power_limit = 300
    rack.on("a", "probe", *words, code=1)
    assert rack.faults() == []


def hang_from_run(rack, number, node):
    """That node's nvbandwidth hangs from its run with this number on. Returns a function that waits for that run."""
    runs, program = rack.top / node / "runs", rack.top / "bin/nvbandwidth"
    hang = f'; [ "$MACHINE" != {runs.parent} ] || [ $(wc -l < {runs}) -lt {number} ] || exec sleep 20; cat'
    write(program.parent, {program.name: program.read_text().replace("; cat", hang)})
    return lambda: wait_for(lambda: runs.exists() and len(runs.read_text()) >= number)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_slow_run_opens_no_fault_while_its_repeat_runs_or_after_that_was_interrupted(rack, number):
    rack.add("a").cards[1].is_narrow = True
    wait_for_repeat = hang_from_run(rack, 2, "a")
    process = rack.start("a", "run_bandwidth")
    wait_for_repeat()
    assert rack.faults() == []
    process.send_signal(number)
    rack.project.finish(process, code=None)
    rack.on("a", "health")
    assert rack.faults() == []


@pytest.mark.slow
def test_a_fleet_that_is_interrupted_before_its_repeats_opens_only_the_faults_that_need_none(rack):
    rack.add("a").cards[1].is_narrow = True
    rack.add("b").cards[1].uncorrected = 1
    rack.add("c")
    wait_for_last_node = hang_from_run(rack, 1, "c")
    process = rack.start("head", "fleet", "nodes=a,b,c", "benchmark=nvbandwidth", "fanout=1")
    wait_for_last_node()
    wait_for(lambda: list(rack.project.root.glob("Outputs/faults/*")))
    process.send_signal(signal.SIGINT)
    rack.project.finish(process, code=2)
    assert [(each["node"], each["kind"]) for each in rack.faults()] == [("b", "uncorrectable error")]


@pytest.mark.slow
def test_a_saved_log_and_a_users_benchmark_open_no_fault(rack):
    rack.add("a").cards[1].is_narrow = True
    rack.on("a", "judge", rack.top / "a/nvbandwidth.txt", code=1)
    own = "[tool.doit-cuda.benchmarks.own]\ncommand = ['echo', '5']\nmetrics.n = { pattern = '(5)', least = 6 }\n"
    rack.project.write({"pyproject.toml": own})
    rack.on("a", "bench", code=1)
    assert rack.faults() == []


@pytest.mark.slow
@pytest.mark.parametrize(("days_ago", "code"), [(29, 1), (32, 0)])
def test_a_gpu_that_falls_off_the_bus_twice_within_30_days_stays_failed(rack, days_ago, code):
    host = rack.add("a")
    rack.on("a", "health")
    for is_first in (True, False):
        host.log_xid(3, 79)
        host.cards[3].is_lost = True
        rack.on("a", "health", code=1)
        assert [each["serial"] for each in rack.faults()] == [host.cards[3].serial]
        host.reboot()
        rack.on("a", "health", code=0 if is_first else code)
        for path in rack.project.root.glob("Outputs/faults/*.opened.json") if is_first else ():
            opened = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days_ago * 86400))
            path.write_text(json.dumps(json.loads(path.read_text()) | {"opened": opened}))


@pytest.mark.slow
@pytest.mark.parametrize("place", ["pyproject.toml", "DOIT_CUDA_NODES"])
def test_resolve_closes_no_fault_of_the_nodes_that_a_project_usually_checks(rack, damaged, place):
    if place == "pyproject.toml":
        rack.project.write({place: '[tool.doit-cuda]\nnodes = "a"\n'})
    else:
        rack.project.env[place] = "a"
    assert place in rack.on("a", "resolve", "reason=x", code=3).stderr
    assert len(rack.faults()) == 1
    rack.on("a", "resolve", "nodes=a", "reason=x")
    assert rack.faults() == []


@pytest.mark.slow
def test_an_xid_is_neither_a_spares_nor_new_after_its_fault_was_resolved(rack):
    host = rack.add("a")
    for slot in (1, 2):
        host.log_xid(slot, 119)
    rack.on("a", "health", code=1)
    host.cards[1] = Card()
    rack.on("a", "resolve", "gpu=2", "reason=reset")
    rack.on("a", "health")
    rack.fleet("a", "benchmark=health")
    time.sleep(0.1)
    host.log_xid(1, 119)
    rack.on("a", "health", code=1)
    assert [each["serial"] for each in rack.faults()] == [host.cards[1].serial]


@pytest.mark.slow
def test_resolving_one_fault_hides_no_xid_that_nobody_has_seen(rack, damaged):
    damaged.log_xid(2, 48)
    rack.on("a", "resolve", "reason=tested")
    assert kinds(rack.on("a", "health", "format=json", code=1)) == [("Xid", [2])]


@pytest.mark.slow
@pytest.mark.parametrize("gpu", ["number", "serial"])
def test_a_waiver_covers_the_finding_and_the_fault_of_one_gpu(rack, gpu):
    host = rack.add("a")
    host.cards[1].uncorrected = 1
    rack.on("a", "health", code=1)
    name = 1 if gpu == "number" else f'"{host.cards[1].serial}"'
    waiver = f'[[tool.doit-cuda.waivers]]\nnodes = "a"\nkind = "uncorrectable error"\nreason = "r"\ngpu = {name}\n'
    rack.project.write({"pyproject.toml": waiver})
    rack.on("a", "health", "prometheus=gpu.prom")
    assert [each["waived"] for each in rack.faults()] == [True]
    assert "doit_cuda_fault" not in (rack.project.root / "gpu.prom").read_text()
    rack.on("head", "report")
    assert "1 open fault, 1 of them waived." in (rack.project.root / "Outputs/report.html").read_text()
    host.cards[3].uncorrected = 1
    assert kinds(rack.on("a", "health", "format=json", code=1)) == [("uncorrectable error", [3])]


@pytest.mark.slow
@pytest.mark.parametrize("content", [b"", b"\xff{", b'{"format": 2}'])
def test_a_fault_whose_file_cannot_be_read_stays_open(rack, damaged, content):
    rack.on("a", "probe", code=1)
    (path,) = rack.project.root.glob("Outputs/faults/*")
    path.write_bytes(content)
    assert path.name in rack.on("a", "health", code=1).stdout
    rack.on("a", "resolve", "reason=tested")
    rack.on("a", "health")


@pytest.mark.slow
def test_a_store_that_cannot_be_read_is_not_taken_for_an_empty_one(rack):
    rack.add("a")
    (rack.project.root / "Outputs").mkdir()
    (rack.project.root / "Outputs/faults").symlink_to("unmounted")
    for task in ("health", "faults", "report"):
        rack.on("a", task, code=2)


@pytest.mark.slow
def test_a_fault_that_is_found_on_a_full_disk_stays_open(rack):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs root, to mount a small disk")
    rack.add("a").cards[2].computes_wrongly = True
    script = 'mkdir Outputs; mount -t tmpfs -o size=16k full Outputs; cat /dev/zero > Outputs/filler; "$@" probe; '
    rack.project.command[:0] = ["unshare", "--mount", "sh", "-c", script + 'rm Outputs/filler; "$@" faults', "sh"]
    assert "1 open fault(s) on a" in rack.on("a", code=1).stdout


@pytest.mark.slow
def test_the_archive_names_the_gpu_that_failed_after_it_was_swapped_and_old_runs_were_removed(rack, damaged):
    failed, damaged.cards[2] = damaged.cards[2], Card()
    for _ in range(2):
        rack.on("a", "probe", "keep_days=0")
    rack.on("a", "evidence")
    with tarfile.open(rack.project.root / "dist/evidence-a.tar.gz") as archive:
        texts = {each.name: archive.extractfile(each).read().decode() for each in archive}
    assert f"The GPU that failed: GPU 2 (0000:12:00.0): NVIDIA H100 80GB HBM3, serial {failed.serial}" in texts.pop(
        "evidence-a/summary.txt"
    )
    assert any("SM 17" in text for name, text in texts.items() if name.endswith(".txt"))
    assert "faults" not in rack.on("a", "judge", "Outputs").text


@pytest.mark.slow
@pytest.mark.parametrize("first", ["on the node", "by the fleet"])
def test_a_machine_is_one_node_under_all_its_names(rack, first):
    host = rack.add("alias", host_name="gpu7.east.test")
    rack.add("other", host_name="gpu7.east.test")
    routes = [lambda: rack.on("alias", "probe"), lambda: rack.fleet("alias", "benchmark=probe")]
    for route in routes if first == "on the node" else reversed(routes):
        route()
    host.cards[0].uncorrected = 1
    rack.on("alias", "health", code=1)
    rack.fleet("other", "benchmark=health")
    assert "(1 fail, 1 pass)" in rack.on("head", "report", code=1).stdout
    assert "(1 fail, 1 pass)" in rack.on("head", "judge", "Outputs/runs", code=1).stdout
    host.cards[0].uncorrected = 0
    rack.on("head", "resolve", "nodes=alias", "reason=reset")
    assert rack.faults() == []


@pytest.mark.slow
def test_a_fleet_says_once_that_a_waiver_has_ended(rack):
    rack.add("a").cards[0].uncorrected = 1
    waiver = '[[tool.doit-cuda.waivers]]\nnodes = "a"\nkind = "uncorrectable error"\nreason = "r"\nuntil = 2020-01-31\n'
    rack.project.write({"pyproject.toml": waiver})
    assert rack.fleet("a", code=1).stdout.count("ended on 2020-01-31") == 1


@pytest.mark.slow
def test_a_mistyped_setting_leaves_the_nodes_results_as_they_were(rack):
    rack.add("a")
    rack.fleet("a", "prometheus=gpu.prom")
    root = rack.project.root
    results = [*root.glob("Outputs/runs/*"), root / "Outputs/report.html", root / "gpu.prom"]
    before = [path.read_bytes() for path in results]
    rack.fleet("a", "prometheus=gpu.prom", "floors=device_to_host:48", code=3)
    rack.on("a", "run_bandwidth", "prometheus=gpu.prom", "floors=device_to_host:48", code=3)
    assert [path.read_bytes() for path in results] == before
    assert set(root.glob("Outputs/runs/*")) < set(results)


@pytest.mark.slow
def test_the_report_prints_each_nodes_latest_run_without_measuring(rack):
    rack.add("a")
    rack.on("a", "probe")
    latest = rack.on("a", "probe", "format=csv").stdout
    assert rack.on("head", "report", "format=csv").stdout == latest


@pytest.mark.slow
def test_a_waiver_under_a_nodes_other_name_holds_for_its_judged_runs(rack):
    host = rack.add("alias", host_name="gpu7")
    rack.on("alias", "health")
    rack.fleet("alias", "benchmark=health")
    host.cards[0].uncorrected = 1
    waiver = '[[tool.doit-cuda.waivers]]\nnodes = "alias"\nkind = "uncorrectable error"\nreason = "r"\n'
    rack.project.write({"pyproject.toml": waiver})
    rack.on("alias", "health")
    for task in ("judge", "report"):
        rack.on("head", task, "Outputs/runs")


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ("runs", {("node1", "slow host link")}),
        # Others there failed only at first, under a floor or strict=, or in a user's benchmark.
        ("471e2a1/runs", {("g04", "slower than like nodes"), ("g06", "missing GPU"), ("g11", "missing GPU")}),
    ],
)
def test_of_a_releases_runs_only_the_latest_failures_open_faults(rack, runs, expected):
    folder = shutil.copytree(RELEASED / runs, rack.project.root / "Outputs/runs")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    found = {(each["node"], each["kind"]) for each in rack.faults()}
    assert found == expected
    rack.on("head", "resolve", f"nodes={','.join({node for node, _ in found})}", "reason=repaired")
    assert rack.faults() == []
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.slow
def test_an_error_after_a_reset_is_new_though_the_count_is_the_same(rack):
    card = rack.add("a").cards[1]
    card.uncorrected = 1
    rack.on("a", "health", code=1)
    rack.on("a", "resolve", "reason=known")
    rack.on("a", "health")
    for card.uncorrected in (0, 1):
        rack.on("a", "health", code=card.uncorrected)
    assert [each["nature"] for each in rack.faults()] == ["damage"]


@pytest.mark.slow
def test_resolving_one_xid_hides_no_other(rack):
    host = rack.add("a")
    host.log_xid(1, 119)
    rack.on("a", "health", code=1)
    host.log_xid(1, 64)
    rack.on("a", "resolve", "reason=reset")
    rack.on("a", "health", code=1)


@pytest.mark.slow
def test_a_reset_that_only_the_counters_show_closes_an_xid(rack):
    host = rack.add("a")
    host.log_xid(1, 48)
    for host.cards[1].uncorrected in (1, 0, 0):
        rack.on("a", "health", code=host.cards[1].uncorrected)


@pytest.mark.slow
def test_a_fault_has_the_drivers_number_for_its_gpu(rack):
    host = rack.add("a")
    host.cards[3].uncorrected = 1
    rack.on("a", "health", code=1, env={"CUDA_VISIBLE_DEVICES": "3"})
    assert [each["gpu"] for each in rack.faults()] == [3]
    host.cards.reverse()
    rack.on("a", "health", code=1)
    assert [each["gpu"] for each in rack.faults()] == [0]


@pytest.mark.slow
def test_a_fault_stays_open_when_the_siblings_become_as_slow_and_names_the_strongest_retest(rack):
    host = rack.add("a")
    host.cards[1].hot_share = 0.5
    rack.on("a", "probe", "burn=1", code=1)
    for card in host.cards:
        card.hot_share = 0.5
    assert "`doit probe burn=1`" in rack.on("a", "probe", "burn=1", code=1).stdout


@pytest.mark.slow
def test_gpus_that_are_lost_together_each_get_a_fault_that_a_waiver_can_name(rack):
    host = rack.add("a")
    rack.on("a", "health")
    host.cards[0].is_lost = True
    rack.on("a", "health", code=1)
    rack.project.write(
        {"pyproject.toml": '[[tool.doit-cuda.waivers]]\nnodes="a"\nkind="lost GPU"\nreason="r"\ngpu=0\n'}
    )
    rack.on("a", "health")
    host.cards[2].is_lost = True
    rack.on("a", "health", code=1)
    assert sorted(each["gpu"] for each in rack.faults()) == [0, 2]


@pytest.mark.slow
def test_a_retest_closes_a_fault_while_another_gpu_is_out_and_the_judged_folder_agrees(rack):
    host = rack.add("a")
    host.cards[1].is_narrow = True
    rack.on("a", "run_bandwidth", code=1)
    rack.on("a", "health", code=1)
    host.cards[1].is_narrow = False
    host.cards.pop()
    rack.on("a", "run_bandwidth")
    rack.on("a", "judge", "Outputs/runs")


@pytest.mark.slow
def test_a_name_that_is_wrong_hides_no_fault(rack, damaged):
    run = rack.on("head", "faults", "nodes=a,typo", code=1)
    assert ("a: wrong result" in run.stdout, "no fault of typo" in run.stderr) == (True, True)
    assert "does not exist" in rack.on("head", "faults", "output_dir=typo", code=2).stderr


@pytest.mark.slow
def test_an_interrupted_check_puts_the_fault_that_it_has_found_in_the_prometheus_file(rack):
    host = rack.add("a")
    rack.project.env |= {"DOIT_CUDA_PROMETHEUS": "gpu.prom", "DOIT_CUDA_MAX_AGE": "0"}
    wait_for_hang = hang_from_run(rack, 2, "a")
    rack.fleet("a")
    host.cards[1].uncorrected = 1
    process = rack.start("head", "fleet", "nodes=a")
    wait_for_hang()
    process.send_signal(signal.SIGINT)
    assert "Faults were found on a" in rack.project.finish(process, code=2).text
    assert 'kind="uncorrectable error"} 1' in (rack.project.root / "gpu.prom").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("is_old_node_first", [False, True])
def test_a_slow_link_warns_after_its_gpu_has_left_until_the_slot_is_measured_again(rack, is_old_node_first):
    first, second = rack.add("a").cards, rack.add("b").cards
    first[1].is_narrow = True
    rack.fleet("a,b", code=1)
    first[1].is_narrow = False
    first[1], second[1] = second[1], first[1]
    if is_old_node_first:
        rack.on("a", "health")
    rack.fleet("b")
    assert rack.faults() == []
    assert "(1 warn, 1 pass)" in rack.on("head", "report").stdout
    rack.fleet("a")
    assert "(2 pass)" in rack.on("head", "report").stdout


@pytest.mark.slow
def test_a_pass_closes_no_failure_that_a_later_run_has_found_meanwhile(rack):
    card = rack.add("a").cards[1]
    rack.add("b")
    card.is_narrow = True
    rack.on("a", "run_bandwidth", code=1)
    card.is_narrow = False
    gate, program = rack.top / "gate", rack.top / "bin/nvbandwidth"
    wait = f'; while [ "$MACHINE" = {rack.top}/b ] && [ ! -e {gate} ]; do touch {gate}.near; sleep 0.1; done; cat'
    write(program.parent, {program.name: program.read_text().replace("; cat", wait)})
    fleet = rack.start("head", "fleet", "nodes=a,b", "benchmark=nvbandwidth", "fanout=1")
    wait_for(gate.with_suffix(".near").exists)
    time.sleep(1)  # a run's time is in seconds
    card.is_narrow = True
    fleets_project, rack.project = rack.project, rack.project.beside("other")
    rack.project.env = fleets_project.env
    rack.on("a", "run_bandwidth", f"output_dir={fleets_project.root}/Outputs", code=1)
    gate.touch()
    rack.project = fleets_project
    rack.project.finish(fleet, code=None)
    assert [(each["node"], each["kind"]) for each in rack.faults()] == [("a", "slow host link")]


@pytest.mark.slow
def test_a_node_that_has_lost_a_gpu_since_an_earlier_check_warns(rack):
    host = rack.add("a")
    rack.on("a", "health")
    del host.cards[3]
    host.reboot()
    for _ in range(2):
        assert kinds(rack.on("a", "health", "format=json")) == [("missing GPU", [])]
    assert kinds(rack.fleet("a", "benchmark=health", "format=json")) == [("missing GPU", [])]
    assert kinds(rack.on("a", "health", "format=json", env={"SLURM_JOB_ID": "7"})) == []
    assert kinds(rack.on("a", "health", "format=json", "gpus=1")) == [("missing GPU", [])]
    assert kinds(rack.on("a", "health", "format=json", "gpus=3")) == []
    assert kinds(rack.on("a", "health", "format=json")) == []
    host.cards = [Card(), Card()]  # another machine has the name now
    assert kinds(rack.on("a", "health", "format=json")) == []


def test_the_command_that_a_fault_names_tells_gpus_with_one_serial_apart():
    gpu = Gpu(0, "Tesla M60", serial="7", uuid="GPU-a")
    fault = Fault(node="a", kind="Xid", nature=Nature.DAMAGE, opened="", message="", gpu=gpu)
    fault.retest.identities = ["7", "8"]
    assert " gpu=7 " in what_closes(fault)
    fault.retest.identities = ["7", "7"]
    assert " gpu=GPU-a " in what_closes(fault)


@pytest.mark.slow
def test_a_fleet_that_ends_late_does_not_undo_the_later_run_of_another(rack):
    rack.add("a")
    rack.add("slow")
    ssh = rack.top / "bin/ssh"
    waiting = 'case "$*" in *" slow "*) until [ -e "$RACK/go" ]; do sleep 0.05; done ;; esac\n'
    ssh.write_text(ssh.read_text().replace("\n", f"\n{waiting}", 1))
    other = rack.project.beside("other")
    settings = ["fleet", "benchmark=health", f"output_dir={rack.top}/out", f"prometheus={rack.top}/gpu.prom"]
    first = rack.start("head", *settings, "nodes=a,slow")
    wait_for(lambda: list(rack.top.glob("out/runs/*-a-*")))
    time.sleep(1)  # a record's time has whole seconds
    rack.project, own = other, rack.project
    (rack.top / "a").rename(rack.top / "away")
    del rack.hosts["a"]
    rack.on("head", *settings, "nodes=a", code=2)
    write(rack.top, {"go": ""})
    own.finish(first)
    assert 'host="a",check="doit-cuda-health",verdict="unknown"} 1' in (rack.top / "gpu.prom").read_text()
