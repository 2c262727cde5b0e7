"""Live checks of machines whose /sys/class/infiniband is a tree of ours, in a mount namespace."""

import os
import shlex
import subprocess

import pytest

from adapters import lay_out, rails
from doit_cuda._devices import infiniband
from doit_cuda._readers import node_answers
from projects import REPOSITORY, write

_WITH_ADAPTERS = """#!/bin/sh
mkdir -p "$MACHINE/bus"
exec unshare -rm sh -ec 'for each in class bus; do mount --bind "$MACHINE/$each" /sys/$each; done; exec "$@"' sh "$@"
"""


@pytest.fixture
def with_adapters(tmp_path):
    """A program that runs its arguments with $MACHINE/class and $MACHINE/bus in the place of those in /sys."""
    if subprocess.run(["unshare", "-rm", "mount", "--bind", tmp_path, "/sys/class"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    write(tmp_path, {"with-adapters": _WITH_ADAPTERS})
    return str(tmp_path / "with-adapters")


@pytest.fixture
def plug(rack, with_adapters):
    """Gives one of the rack's hosts these adapters."""
    rack.project.command.insert(0, with_adapters)
    ssh = rack.top / "bin/ssh"
    ssh.write_text(ssh.read_text().replace("exec sh -c", f"exec {with_adapters} sh -c"))

    def plug(name, adapters):
        if name not in rack.hosts:
            rack.add(name)
        lay_out(rack.top / name / "class/infiniband", adapters)

    plug("head", [])
    return plug


def test_the_bundle_and_this_machine_read_the_same_ports(tmp_path, with_adapters):
    adapters = [*rails(2), *rails(1, first=2, state="down", is_virtual=True)]
    adapters[0].counters = {name: count for count, name in enumerate(adapters[0].counters)}
    lay_out(tmp_path / "class/infiniband", adapters)
    script = REPOSITORY / "tasks/doit_cuda/_run/node/facts.sh"
    said = subprocess.check_output(
        [with_adapters, "sh", script], env=os.environ | {"MACHINE": str(tmp_path)}, text=True
    )
    sent, here = node_answers.machine(said, "", "", load="", seconds=0), infiniband.read(f"{tmp_path}/class/infiniband")
    assert (sent.ports, sent.lists_all_ports) == (here.ports, True)
    assert [(each.address, each.is_virtual) for each in here.ports] == [
        (each.address, each.is_virtual) for each in adapters
    ]
    assert here.ports[0].counters == adapters[0].counters


def test_an_adapter_that_hangs_is_given_up_and_no_port_counts_as_gone(tmp_path):
    lay_out(tmp_path, rails(2))
    (state := tmp_path / "mlx5_0/ports/1/state").unlink()
    os.mkfifo(state)
    machine = infiniband.read(str(tmp_path), patience=0.1)
    state.write_text("")  # lets the reader go
    assert (len(machine.gaps), machine.lists_all_ports) == (1, False)


def test_a_port_that_goes_down_has_a_fault_until_it_is_back(rack, plug):
    adapters = rails()
    plug("a", adapters)
    assert "network ports" in rack.on("a", "health").stdout.partition("Checked:")[2]
    adapters[1].state = adapters[2].state = "down"
    plug("a", adapters)
    rack.on("a", "health", code=1)
    rack.on("a", "health", "prometheus=gpu.prom", code=1)
    assert sorted(each["port"] for each in rack.faults()) == ["mlx5_1 port 1", "mlx5_2 port 1"]
    assert 'kind="port down",port="mlx5_2 port 1"} 1' in (rack.project.root / "gpu.prom").read_text()
    adapters[1].state = "active"
    plug("a", adapters)
    rack.on("a", "health", code=1)
    assert [(each["kind"], each["port"]) for each in rack.faults()] == [("port down", "mlx5_2 port 1")]


def test_resolve_accepts_that_the_adapters_were_taken_out(rack, plug):
    plug("a", rails(2))
    rack.on("a", "health")
    plug("a", [])
    assert "is gone" in rack.on("a", "health", code=1).stdout
    rack.on("a", "resolve", "reason=moved to another node")
    (record,) = rack.on("a", "health", "format=json").records
    assert (record["verdict"], "network ports" in record["checks"], "ports" in record) == ("pass", False, False)


@pytest.mark.parametrize("route", ["here", "fleet"])
def test_an_adapter_that_a_container_has_is_not_gone_and_keeps_its_past(rack, plug, route):
    def check(code):
        if route == "here":
            return rack.on("a", "health", code=code)
        return rack.fleet("a", "benchmark=health", code=code)

    adapters = rails(2)
    plug("a", adapters)
    for each in adapters:
        (rack.top / "a/bus/pci/devices" / each.address / "infiniband").mkdir(parents=True)
    check(0)
    plug("a", adapters[:1])
    check(0)
    adapters[1].rate = 200
    plug("a", adapters)
    assert "ran at 400" in check(1).stdout


def test_a_flap_that_the_probe_sees_first_is_not_lost(rack, plug):
    adapters = rails()
    plug("a", adapters)
    rack.on("a", "health")
    adapters[3].counters["link_downed"] = 1
    plug("a", adapters)
    rack.on("a", "probe", code=1)
    assert "link_downed rose by 1" in rack.on("a", "health", code=1).stdout
    assert [each["kind"] for each in rack.faults()] == ["flapping port"]
    rack.on("a", "resolve", "reason=the switch was restarted")
    rack.on("a", "health")


def test_the_command_that_a_ports_fault_names_leaves_a_gpus_fault_open(rack, plug):
    plug("a", rails())
    rack.on("a", "health")
    plug("a", rails(rate=200))
    rack.hosts["a"].cards[2].computes_wrongly = True
    rack.on("a", "probe", code=1)
    assert "slow port on mlx5_0 port 1" in rack.on("a", "resolve", "kind=slow", "reason=x", code=3).stderr
    closes = next(each["closes"] for each in rack.faults() if each["port"])
    rack.on("a", "resolve", *shlex.split(closes.partition("`doit resolve ")[2].partition("`")[0]))
    assert [each["kind"] for each in rack.faults()] == ["wrong result"]


@pytest.mark.slow
def test_the_fleet_holds_ports_against_like_nodes_and_against_a_check_on_the_node(rack, plug):
    for name, adapters in {"a": rails(), "b": rails(), "c": rails(), "d": rails(3)}.items():
        plug(name, adapters)
    rack.on("a", "health")
    plug("a", rails(rate=200))
    records = rack.fleet("a,b,c,d", "benchmark=health", "format=json", code=1).records
    assert [each["verdict"] for each in records] == ["fail", "pass", "pass", "pass"]
    plug("a", rails())
    records = rack.fleet("a,b,c,d", "benchmark=health", "format=json").records
    assert [each["verdict"] for each in records] == ["pass", "pass", "pass", "warn"]
