"""n1 and n2 are healthy, n3 is evenly slow or hangs, n4 hangs, n5 is down. A script stands in for nvbandwidth."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time

import pytest

import doit_cuda
import troubled_site
from machines import h100s
from projects import DATA, REPOSITORY, wait_for, write


@pytest.fixture(scope="module")
def bundle(built, tmp_path_factory):
    top = tmp_path_factory.mktemp("bundle")
    slow = h100s()
    slow.host = [value * 0.66 for value in slow.host]  # healthy by the ceiling alone
    cases = {"n3": slow.text(), "n4": None, "*": h100s().text()}
    script = "".join(
        f"{node}) {f'cat <<END{chr(10)}{text}END{chr(10)}' if text else 'exec sleep 300 '};;\n"
        for node, text in cases.items()
    )
    write(built.root, {"fake": f"#!/bin/sh\ncase $(uname -n) in\n{script}esac\n"})
    return shutil.copy(built.root / built.doit("bundle", "binary=fake").stdout.splitlines()[-1], top)


@pytest.fixture
def head(project, daemons, bundle):
    _, project.enter, env = daemons
    project.command[:0] = project.enter
    project.env |= env | {"DOIT_CUDA_BUNDLE": bundle, "DOIT_CUDA_NODE_DIR": "/mnt", "DOIT_CUDA_LOCK_FILE": "/mnt/lock"}
    project.env["DOIT_CUDA_BENCHMARK"] = "nvbandwidth"
    return project


@pytest.mark.parametrize("via", ["ssh", "slurm"])
@pytest.mark.slow
def test_each_kind_of_node_gets_its_verdict_and_a_rerun_skips_the_passes(head, via):
    run = head.doit("fleet", "nodes=n[1-5]", f"via={via}", "timeout=3", "format=json", code=1)
    verdicts = {each["host"]: each["verdict"] for each in run.records}
    assert verdicts == {"n1": "pass", "n2": "pass", "n3": "fail", "n4": "unknown", "n5": "unknown"}
    for line in (
        "fail: slower than like nodes (1): n3",
        "pass (2): n[1-2]",
        "unknown: unreachable (1): n5",
        "timeout of 3 s",
    ):
        assert line in run.stderr
    assert "n[1-2]" in (head.root / "Outputs/report.html").read_text()
    assert subprocess.run([*head.enter, "pgrep", "-f", "sleep 300"], capture_output=True).stdout == b""
    before = len(head.runs())
    head.doit("fleet", "nodes=n[1-3]", f"via={via}", "timeout=3", code=1)
    assert {each["host"] for each in head.runs()[before:]} == {"n3"}


def test_the_whole_route_works_on_cpus_inside_an_allocation(head):
    head.command[len(head.enter) : len(head.enter)] = ["salloc", "--quiet", "--nodelist=n[1-2]", "--nodes=2"]
    del head.env["DOIT_CUDA_BENCHMARK"]
    records = head.doit("fleet", "device=cpu", "fanout=1", "format=json").records
    assert [(each["host"], each["measurements"][0]["test"]) for each in records] == [
        ("n1", "host_memcpy"),
        ("n2", "host_memcpy"),
    ]


@pytest.mark.slow
def test_host_keys_stay_checked_and_rubbish_or_silence_is_unknown(head, daemons, tmp_path):
    real = f"{daemons[0]}/bin/ssh"
    cases = (
        f'*" n1 "*) exec {real} -oUserKnownHostsFile=/dev/null "$@" ;; '
        f'*" n2 "*) head -c 9999 /dev/urandom ;; *) exec sleep 30 ;;'
    )
    write(tmp_path, {"ssh": f'#!/bin/sh\ncase "$*" in {cases} esac\n'})
    run = head.doit(
        "fleet", "nodes=n[1-3]", "timeout=0.5", "format=json", env={"PATH": f"{tmp_path}:{head.env['PATH']}"}, code=2
    )
    assert [each["findings"][0]["kind"] for each in run.records] == ["unreachable", "unreadable answer", "no answer"]
    assert "Host key verification failed" in run.stderr


@pytest.mark.slow
def test_the_bundle_is_sent_only_where_it_is_not_whole(head):
    def on_node(command):
        return subprocess.run(
            [*head.enter, "ssh", "n1", command], env=head.env, capture_output=True, text=True, check=True
        ).stdout

    inodes = []
    for damage in ("true", "true", "echo >> /mnt/doit-cuda-0/*/run"):
        on_node(f"bash -c '{damage}'")
        head.doit("fleet", "nodes=n1", "max_age=0")
        inodes.append(on_node("stat -c %i /mnt/doit-cuda-0/*/run"))
    assert inodes[0] == inodes[1] != inodes[2]


@pytest.mark.slow
def test_a_benchmark_of_the_users_runs_on_the_fleet_and_is_judged_for_each_node(head):
    shutil.copytree(REPOSITORY / "examples/stream", head.root, dirs_exist_ok=True, ignore=lambda *_: [".work"])
    with open(head.root / "pyproject.toml", "a") as file:
        file.write("""
[tool.doit-cuda.benchmarks.name]
command = ["uname", "-n"]
metrics.number = { pattern = 'n(\\d)', most = 2 }
""")
    del head.env["DOIT_CUDA_BENCHMARK"]
    assert "does not hold the benchmark stream" in head.doit("fleet", "nodes=n1", code=2).stderr
    assert "Verdict: pass" in head.doit("fleet", "nodes=n1", "benchmark=nvbandwidth").stdout
    del head.env["DOIT_CUDA_BUNDLE"]
    # One node at a time: they share this machine's memory, and would be slower than their like.
    words = ["fleet", "nodes=n[2-3]", "fanout=1", "format=json"]
    run = head.doit(*words, code=1)
    assert "build:stream@portable" in run.steps
    verdicts = {(each["benchmark"], each["host"]): each["verdict"] for each in run.records}
    assert (verdicts["name", "n2"], verdicts["name", "n3"]) == ("pass", "fail")
    assert [each["measurements"][0]["test"] for each in run.records] == ["triad", "triad", "number", "number"]
    assert "number beyond its limit" in (head.root / "Outputs/report.html").read_text()
    before = len(head.runs())
    head.doit(*words, code=1)
    assert {each["host"] for each in head.runs()[before:] if each["benchmark"] == "name"} == {"n3"}


@pytest.fixture
def one_node(project, tmp_path):
    """A fleet whose ssh runs the command on this machine, with a script as nvbandwidth."""
    write(tmp_path, {"ssh": '#!/bin/sh\nfor word; do :; done; exec sh -c "$word"\n'})
    project.env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "DOIT_CUDA_NODE_DIR": str(tmp_path)}
    project.env |= {"DOIT_CUDA_NODES": "here", "DOIT_CUDA_BINARY": "fake", "DOIT_CUDA_BENCHMARK": "nvbandwidth"}
    project.env["CUDA_VISIBLE_DEVICES"] = None

    def install(script, smi="exit 1"):
        good = (DATA / "three-tests.txt").read_text()
        project.write({"good": good, "fake": f'#!/bin/sh\ncd {project.root}; echo "$1" >> calls\n{script}\n'})
        write(tmp_path, {"nvidia-smi": f'#!/bin/sh\n[ "$1" = -q ] || exit 1\n{smi}\n'})
        return project

    return install


@pytest.mark.parametrize(
    ("script", "timeout", "said"),
    [("exit 124", 60, "exited with code 124"), ("trap '' TERM; sleep 60", 1, "stopped at the timeout of 1 s")],
)
@pytest.mark.slow
def test_a_time_out_on_a_node_is_not_told_by_the_exit_code_alone(one_node, script, timeout, said):
    assert said in one_node(script).doit("fleet", f"timeout={timeout}", code=2).stdout


def test_a_node_follows_the_same_flow_as_this_machine(one_node):
    project = one_node('[ "$1" = -d ] && exec cat good; echo "NVML_ERROR: setOptimalCpuAffinity" >&2; exit 1')
    records = project.doit("fleet", "num_runs=2", "interval=0", "format=json").records
    assert [each["findings"][-1]["kind"] for each in records] == ["no affinity"] * 2
    assert (project.root / "calls").read_text().split() == ["-t", "-d", "-d"]


@pytest.mark.parametrize(
    ("process", "visible", "code"),
    [("train", None, 2), ("train", "0", 2), ("train", "1", 0), ("nvidia-cuda-mps-server", None, 0)],
)
@pytest.mark.slow
def test_a_node_does_not_start_on_a_gpu_that_is_in_use(one_node, process, visible, code):
    project = one_node("cat good", f"sed s,./nvbandwidth,{process}, {DATA}/nvidia-smi-busy.xml")
    run = project.doit("fleet", env={"CUDA_VISIBLE_DEVICES": visible}, code=None)
    assert (project.root / "calls").exists() == (code == 0)
    assert visible == "1" or (run.code, "in use by train (pid 965)" in run.stdout) == (code, bool(code))


@pytest.mark.slow
@pytest.mark.parametrize(("before_the_repeat", "code"), [("touch job", 2), ("touch crash", 1)])
def test_one_slow_run_opens_a_fault_only_if_its_repeat_breaks_down(one_node, project, before_the_repeat, code):
    job = f"sed s,./nvbandwidth,train, {DATA}/nvidia-smi-busy.xml"
    smi = f'cd {project.root}; [ -e job ] && [ -n "$(ls Outputs/runs/*.json)" ] && exec {job}; exit 1'
    one_node(f"[ ! -e crash ] || kill -SEGV $$; cat slow; {before_the_repeat}", smi)
    project.write({"slow": h100s().scale_host(3, 0.5).text()})
    assert "A second run did not confirm this" in project.doit("fleet", "format=json", code=code).stdout
    project.doit("faults", code=int(code == 1))


@pytest.mark.slow
def test_a_node_sends_what_its_driver_knows_before_and_after_a_run(one_node, tmp_path):
    replays = f"sed 's,<replay_counter>0,<replay_counter>'$(cat {tmp_path}/replays), {DATA}/nvidia-smi.xml"
    project = one_node(f"echo $(($(cat {tmp_path}/replays) + 600)) > {tmp_path}/replays; cat good", replays)
    kernel = "echo '[ 1.0] NVRM: Xid (PCI:0000:00:06): 31, pid=7, MMU Fault'"
    write(tmp_path, {"replays": "0", "dmesg": f"#!/bin/sh\n{kernel}\n"})
    (record,) = project.doit("fleet", "format=json", code=1).records
    assert "600 PCIe replays during the run" in record["findings"][0]["message"]
    assert project.doit("judge", "Outputs/runs", "format=json", code=1).records == [record]
    project.doit("resolve", "nodes=here", "reason=reseated")
    (record,) = project.doit("fleet", "benchmark=health", "format=json").records
    assert [(each["severity"], each["kind"]) for each in record["findings"]] == [
        ("warn", "PCIe replays"),
        ("note", "program's Xid"),
    ]
    assert len((project.root / "calls").read_text().split()) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("login", "kind"),
    [("while sleep 0.1; do echo wait; done", "no answer"), ("yes $PATH", "unreachable"), ("yes >&2", "unreachable")],
)
def test_a_node_that_never_stops_printing_is_given_up(one_node, tmp_path, login, kind):
    project = one_node("cat good")
    write(tmp_path, {"ssh": f"#!/bin/sh\n{login}\n"})
    assert f"unknown: {kind} (1): here" in project.doit("fleet", "timeout=1", code=2).stdout


@pytest.mark.slow
def test_a_fleet_tells_each_problem_once_and_names_what_is_waived_or_closed(rack):
    rack.add("a").cards[1].is_narrow = True
    said = rack.fleet("a,absent", code=1).stdout
    assert (said.count("\na: fail"), said.count("\nabsent: unknown"), said.count("Open fault")) == (1, 1, 0)
    table = rack.project.root / "pyproject.toml"
    without_waiver = table.read_text()
    table.write_text(
        f'{without_waiver}[[tool.doit-cuda.waivers]]\nnodes = "a"\nkind = "slow host link"\nreason = "x"\n'
    )
    assert "waived: slow host link (1): a" in rack.fleet("a").stdout
    table.write_text(without_waiver)
    rack.hosts["a"].cards[1].is_narrow = False
    assert "a: closed slow host link on GPU 1" in rack.fleet("a", "max_age=0").stdout


def test_a_daemon_on_a_node_keeps_no_lock(one_node):
    project = one_node("setsid sleep 5 >/dev/null 2>&1 &\ncat good")
    for _ in range(2):
        project.doit("fleet", "max_age=0", "timeout=2")


@pytest.mark.slow
def test_a_fleet_run_that_was_suspended_is_not_a_time_out(one_node, tmp_path):
    project = one_node("cat good")
    wait = f"touch {tmp_path}/started; until [ -e {tmp_path}/resumed ]; do sleep 0.1; done"
    write(tmp_path, {"ssh": f'#!/bin/sh\n{wait}\nfor word; do :; done; exec sh -c "$word"\n'})
    process = project.start("fleet", "timeout=1")  # a node then has 9 s to answer
    wait_for((tmp_path / "started").exists)
    process.send_signal(signal.SIGSTOP)
    time.sleep(9.2)
    process.send_signal(signal.SIGCONT)
    (tmp_path / "resumed").touch()
    assert "Verdict: pass" in project.finish(process).stdout


def test_a_fleet_that_is_interrupted_or_never_starts_leaves_no_pass_behind(one_node):
    project = one_node("[ -e slow ] && sleep 3; cat good")
    project.doit("fleet", "prometheus=gpu.prom")
    (project.root / "calls").unlink()
    project.write({"slow": ""})
    process = project.start("fleet", "max_age=0")
    wait_for((project.root / "calls").exists)
    process.terminate()
    assert "Verdict" not in project.finish(process, 2).text
    project.doit("fleet", "binary=absent", "prometheus=gpu.prom", code=2)
    assert '{host="here",verdict="unknown"} 1' in (project.root / "gpu.prom").read_text()


def test_on_a_node_only_a_benchmarks_output_is_limited_and_not_its_files(one_node):
    project = one_node("head -c 20000000 /dev/zero > scratch && cat good && [ ! -e flood ] || yes")
    project.doit("fleet")
    project.write({"flood": ""})
    assert "more than 8 MiB" in project.doit("fleet", "max_age=0", code=2).stdout


def released_bundle(project, folder, tmp_path):
    """What a release packed, with the project's script as its nvbandwidth."""
    top = shutil.copytree(DATA / folder, tmp_path / "doit-cuda-bundle")
    write(top, {"bin/nvbandwidth": (project.root / "fake").read_text()})
    manifest = (top / "manifest.sh").read_text().replace("x86_64", os.uname().machine).replace("2.36", "2.17")
    write(top, {"manifest.sh": manifest})
    subprocess.run("sha256sum run collect manifest.* bin/* > SHA256SUMS", shell=True, cwd=top, check=True)
    return shutil.make_archive(tmp_path / "old", "gztar", tmp_path, top.name)


@pytest.mark.parametrize("folder", ["released/bundle", "released/471e2a1/bundle"])
def test_a_bundle_of_a_released_commit_still_runs(one_node, tmp_path, folder):
    project = one_node("cat good")
    assert "Verdict: pass" in project.doit("fleet", f"bundle={released_bundle(project, folder, tmp_path)}").stdout


def test_the_manifest_of_a_released_bundle_says_which_benchmarks_it_holds(one_node, tmp_path):
    project = one_node("cat good")
    words = ["fleet", "benchmark=disk", f"bundle={released_bundle(project, 'released/471e2a1/bundle', tmp_path)}"]
    project.write({"pyproject.toml": troubled_site.BENCHMARK})
    assert "read is 900 MB/s, and must be at least 1000" in project.doit(*words, code=1).stdout
    project.write({"pyproject.toml": troubled_site.BENCHMARK.replace("900", "9000")})
    assert "does not hold the benchmark disk" in project.doit(*words, code=2).stderr


def test_the_cron_example_writes_the_prometheus_file(project):
    project.write({"good": h100s().text(), "nvbandwidth": "#!/bin/sh\ncat good\n"})
    project.write({"venv/bin/python": f'#!/bin/sh\nexec {sys.executable} "$@" lock_file=lock\n'})
    line = (REPOSITORY / "examples/gpu-check.cron").read_text().splitlines()[-1]
    line = line.replace("/opt/gpu-check", str(project.root)).replace("/var/lib/node_exporter", ".")
    env = {"PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": ""}  # another test may be using a real GPU
    subprocess.run(["sh", "-c", line.split(maxsplit=6)[6]], env=env, check=True)
    assert 'verdict="pass"} 1' in (project.root / "gpu.prom").read_text()


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
@pytest.mark.parametrize("nodes", ["", "nodes=n[1-", "nodes=a;b"])
def test_wrong_nodes_are_refused(project, nodes):
    assert "node" in project.doit("fleet", *nodes.split(), env={"SLURM_JOB_NODELIST": None}, code=3).stderr


@pytest.fixture
def unpacked(bundle, tmp_path):
    (folder := tmp_path / "any folder").mkdir()
    subprocess.run(["tar", "-xzf", bundle, "--strip-components=1"], cwd=folder, check=True)
    return folder


@pytest.mark.interpreter
def test_the_bundle_runs_from_any_folder_with_nothing_else(unpacked, bundle, device):
    command = [unpacked / "run", "--probe", *(["--cpu"] if device == "cpu" else [])]
    done = subprocess.run(command, env={"PATH": "/usr/bin:/bin"}, capture_output=True)
    if b"in use" in done.stderr:
        pytest.skip("another process, such as a worker of this suite, holds a context on the GPU")
    assert done.returncode == 0 and doit_cuda.judge(done.stdout)[0].measurements
    manifest = json.loads((unpacked / "manifest.json").read_text())
    assert all(manifest[key] for key in ("toolkit", "architectures", "least_driver", "least_glibc"))
    with tarfile.open(bundle) as archive:
        assert "doit-cuda-bundle/licences/NOTICE.txt" in archive.getnames()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"uname": "echo riscv64"}, "the node is riscv64"),
        ({"getconf": "echo glibc 2.9"}, "the node has glibc 2.9"),
        ({"nvidia-smi": "echo 470.1, 8.0"}, "the node has driver 470.1"),
        ({"nvidia-smi": "echo 999.1, 6.0"}, "no code for its sm_60"),
        ({"ldd": "echo 'libcuda.so.1 => not found'"}, "no NVIDIA driver"),
        ({"any folder/bin/nvbandwidth": ""}, "damaged"),
    ],
)
def test_a_node_that_cannot_run_the_bundle_is_told_why(unpacked, tmp_path, files, message):
    write(tmp_path, {name: f"#!/bin/sh\n{text}\n" for name, text in files.items()})
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": ""}  # another test may be using a real GPU
    done = subprocess.run([unpacked / "run"], env=env, capture_output=True, text=True)
    assert done.returncode == 2
    assert message in done.stderr
