"""Real slurmd with GRES: what a step gets, and the examples for a prolog and a health check."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

import nodes
from doit_cuda._run.launchers import slurm
from gpus import pretend
from projects import REPOSITORY, wait_for, write

pytestmark = pytest.mark.slow


@pytest.fixture
def head(project, daemons, stand_in_bundle, tmp_path):
    """The last GPU of n2 has a slow link."""
    _, project.enter, env = daemons
    fleet = [nodes.healthy("n1"), nodes.healthy("n2")]
    fleet[1].machine.scale_host(7, 0.5)
    project.command[:0] = project.enter
    project.env |= env | nodes.install(tmp_path, fleet) | {"PATH": f"{tmp_path}/bin:{env['PATH']}"}
    project.env |= {"DOIT_CUDA_BUNDLE": stand_in_bundle, "DOIT_CUDA_NODE_DIR": "/mnt"}
    project.env |= {"DOIT_CUDA_LOCK_FILE": "/mnt/lock", "DOIT_CUDA_BENCHMARK": "nvbandwidth"}
    yield project
    for hook in ("site-prolog", "site-health"):
        (daemons[0] / hook).unlink(missing_ok=True)
    ask(project, "scancel", "--me")
    wait_for(lambda: not ask(project, "squeue", "--noheader"))
    if drained(project):  # a job that gets a node before it has answered again waits for minutes
        ask(project, "scontrol", "update", "nodename=n2", "state=undrain")
        wait_for(lambda: "NOT_RESPONDING" not in ask(project, "scontrol", "show", "node", "n2"))


def ask(head, *command):
    env = os.environ | {"SLURM_CONF": head.env["SLURM_CONF"]}
    return subprocess.run([*head.enter, *command], env=env, capture_output=True, text=True).stdout.strip()


def fleet_within(head, allocation, code):
    if allocation:
        head.command[len(head.enter) : len(head.enter)] = ["salloc", "-Q", "-w", "n[1-2]", "-N2", *allocation.split()]
    return head.doit("fleet", "nodes=n[1-2]", "via=slurm", "format=json", code=code).records


@pytest.mark.parametrize(
    "allocation",
    ["--exclusive --gres=gpu:8", "--exclusive --gpus=16", "--ntasks-per-node=8 --gpus-per-task=1", ""],
)
def test_a_step_gets_all_cpus_and_finds_the_fault_on_the_last_gpu(head, tmp_path, allocation):
    good, bad = fleet_within(head, allocation, code=1)
    assert (good["verdict"], len(good["gpus"])) == ("pass", 8)
    assert (bad["findings"][0]["kind"], bad["findings"][0]["gpus"]) == ("slow host link", [7])
    assert (tmp_path / "n1/cpus").read_text() == "8\n"


def test_a_job_with_part_of_a_node_says_what_it_saw(head):
    for record in fleet_within(head, "--gpus=4 --gpus-per-node=2", code=0):
        assert (record["verdict"], record["hidden_gpus"]) == ("warn", 6)
        assert "saw 2 of the node's 8 GPUs" in record["findings"][0]["message"]


def test_a_site_whose_default_memory_exceeds_the_nodes_still_runs_the_job(head):
    assert not ask(head, "srun", "--partition=greedy", "--exclusive", "--cpus-per-task=8", "--immediate=5", "hostname")
    head.doit("fleet", "nodes=n1", "via=slurm", env={"SLURM_PARTITION": "greedy"})


def test_a_batch_job_that_exports_nothing_reaches_its_nodes(head):
    settings = [f"{name}={value}" for name, value in head.env.items() if value is not None]
    fleet = shlex.join(["env", *settings, sys.executable, "-m", "doit", "fleet"])
    options = ["--export=NONE", "--wait", "--nodelist=n1", "--gres=gpu:8", f"--chdir={head.root}", "--output=said"]
    ask(head, "sbatch", *options, "--wrap", fleet)
    assert "Verdict: pass (1 pass)" in (head.root / "said").read_text()


def test_a_node_that_a_job_holds_is_called_busy(head):
    ask(head, "sbatch", "--nodelist=n1", "--output=/dev/null", "--wrap", "sleep 100")
    wait_for(lambda: ask(head, "squeue", "--noheader", "--states=running"))
    assert "unknown: busy (1): n1" in head.doit("fleet", "nodes=n1", "via=slurm", "timeout=3", code=2).stdout


def test_a_drained_node_is_called_drained(head):
    ask(head, "scontrol", "update", "nodename=n2", "state=drain", "reason=waits for a riser")
    run = head.doit("fleet", "nodes=n[1-2]", "via=slurm", code=2)
    assert "unknown: drained (1): n2" in run.stdout
    assert "waits for a riser" in run.stdout


def test_what_other_releases_of_slurm_print_is_read():
    known = slurm.read_nodes(
        "NodeName=a1 Arch=x86_64\n   CPUAlloc=0 CPUEfctv=124 CPUTot=128\n"
        "   Gres=gpu:h100:8(S:0-1),shard:h100:64(S:0,1)\n"
        "   State=IDLE+DRAIN\n   Reason=riser [root@2026-01-01T00:00:00]\n\n"
        "NodeName=a2 Arch=x86_64\n   CPUAlloc=0 CPUTot=64\n   Gres=gpu:a100:3,gpu:1g.10gb:7\n   State=MIXED\n"
    )
    assert known["a1"] == slurm.Node(124, 8, 8, "riser [root@2026-01-01T00:00:00]")
    assert known["a2"] == slurm.Node(64, 10, 10, is_busy=True)
    job = "     Nodes=a1 CPU_IDs=0-3,8 Mem=0 GRES=gpu:h100:2(IDX:0,5)\n     Nodes=a2 CPU_IDs=0-127 GRES=gpu(CNT:3)\n"
    assert slurm.read_job(job, known) == {
        "a1": slurm.Node(0, 2, 8, by_node=False),
        "a2": slurm.Node(0, 3, 10, by_node=False),
    }


_PROBE = """#!/bin/sh
[ "$(uname -n)" = n2 ] && speed=1500.00 || speed=3200.00
cat <<END
doit-cuda-probe Version: 1
Device 0: NVIDIA H100 80GB HBM3 (0000:10:00.0)
Device 1: NVIDIA H100 80GB HBM3 (0000:11:00.0)

Running device_memory_check.
heading
  0  1
 0   3200.00   $speed

SUM device_memory_check $(echo $speed | awk '{ printf "%.2f", $1 + 3200 }')

Done: every byte
END
"""


@pytest.fixture
def site(head, daemons):
    """The examples, with their folder moved to the project's. Returns the Prometheus file."""
    python = f'#!/bin/sh\nexport PYTHONPATH={head.root}/nvml\nexec {sys.executable} "$@" lock_file=/mnt/lock\n'
    head.write({"doit-cuda-probe": _PROBE, "venv/bin/python": python})
    (metrics := head.root.with_name(f"{head.root.name}-metrics")).mkdir()
    for name in ("prolog", "health"):
        text = (REPOSITORY / f"examples/slurm-{name}.sh").read_text().replace("/opt/gpu-check", str(head.root))
        head.write({f"slurm-{name}.sh": text.replace("/var/lib/node_exporter", str(metrics))})
    shutil.copy(head.root / "slurm-prolog.sh", daemons[0] / "site-prolog")
    return metrics / "gpu.prom"


def drained(head):
    return ask(head, "sinfo", "--noheader", "--states=drain", "--format=%N %E")


def test_the_prolog_drains_only_the_unhealthy_node_and_gives_the_finding(head, site):
    assert ask(head, "srun", "--gres=gpu:2", "--nodelist=n1", "hostname") == "n1"
    assert 'host="n1",verdict="pass"} 1' in site.read_text()
    run = head.doit("fleet", "nodes=n2", "via=slurm", "timeout=20", code=1)
    assert "unknown: drained (1): n2" in run.stdout
    assert "doit fleet nodes=n2 via=ssh benchmark=probe" in run.stdout
    assert drained(head).startswith("n2 doit-cuda: GPU 1 (0000:11:00")


def test_the_prolog_leaves_the_gpus_alone_before_a_job_that_has_none(head, site):
    assert ask(head, "srun", "--nodelist=n2", "hostname") == "n2"
    assert not site.exists() and drained(head) == ""


@pytest.mark.parametrize("mishap", ["broken install", "broken settings", "no probe", "full disk", "read-only folder"])
def test_a_mishap_drains_no_healthy_node_and_leaves_no_stale_pass(head, site, daemons, mishap):
    root = head.root
    # The prolog runs in the node's own mount namespace, and undoes what it mounts.
    full = "mount -t tmpfs -o size=64k full {0}; cp -r {1}/. {0}; head -c 99999 /dev/zero > {0}/filler"
    copy = shutil.copytree(root, root.with_name(f"{root.name}-copy"))
    before = {
        "broken install": f"sed -i 's/-m doit_cuda/-m absent/' {root}/slurm-prolog.sh",
        "broken settings": f"echo [tool >> {root}/pyproject.toml",
        "no probe": f"rm {root}/doit-cuda-probe",
        "full disk": full.format(root, copy),
        "read-only folder": f"mount --bind {root} {root}; mount -o remount,bind,ro {root}",
    }[mishap]
    prolog = f'#!/bin/sh\nexport PATH=/usr/bin:/bin\nexec unshare -m sh -c "{before}; exec {root}/slurm-prolog.sh"\n'
    write(daemons[0], {"site-prolog": prolog})
    stale = 'doit_cuda_verdict{host="n1",verdict="pass"} 1\ndoit_cuda_last_run_timestamp_seconds{host="n1"} 7\n'
    site.write_text(stale)
    assert ask(head, "srun", "--gres=gpu:2", "--nodelist=n1", "hostname") == "n1"
    assert drained(head) == ""
    now = site.read_text() if site.exists() else ""
    has_measured = mishap in ("full disk", "read-only folder")
    assert ('verdict="pass"} 1' in now, "} 7\n" in now) == (has_measured, False)
    if has_measured:
        ask(head, "timeout", "20", "srun", "--immediate=10", "--gres=gpu:2", "--nodelist=n2", "hostname")
        assert wait_for(lambda: drained(head)).startswith("n2 doit-cuda: GPU 1")


def test_the_health_check_drains_a_node_whose_driver_reports_a_fault(head, site, daemons):
    pretend(head, {"ecc": True, "temperature": 40, "fields": {145: 1}})
    hook = f'#!/bin/sh\n[ "$SLURMD_NODENAME" != n2 ] || exec {head.root}/slurm-health.sh\n'
    write(daemons[0], {"site-health": hook})
    assert wait_for(lambda: drained(head)).startswith("n2 doit-cuda: GPU 0")
    assert "remap" in drained(head)
