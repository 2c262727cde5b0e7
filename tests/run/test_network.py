"""`doit network` with real sockets, between nodes that are network namespaces."""

import json
import random
import re
import shutil
import signal
import sys
import tarfile
import threading
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import fabric
from projects import wait_for

slow = pytest.mark.slow
#: In Mbit/s: low enough that the links set the pace, and not the CPUs.
RATE = 200


@pytest.fixture
def connect(project, stand_in_bundle, tmp_path):
    """Starts so many nodes, named n1, n2 and so on."""
    if reason := fabric.unavailable():
        pytest.skip(reason)
    with ExitStack() as stack:

        def start(count, rate=RATE):
            project.env |= {"DOIT_CUDA_BUNDLE": stand_in_bundle, "DOIT_CUDA_NODES": f"n[1-{count}]"}
            project.env |= {"DOIT_CUDA_DEVICE": "cpu", "DOIT_CUDA_TIMEOUT": "9"}
            nodes = [f"n{number}" for number in range(1, count + 1)]
            return stack.enter_context(fabric.running(tmp_path / "fabric", project, nodes, rate))

        yield start


def network(project, *words, code):
    """Returns the run, and the severity and kind of each node's problems."""
    run = project.doit("network", "format=json", *words, code=code)
    problems = {}
    for record in run.records:
        if found := [
            f"{each['severity']}: {each['kind']}" for each in record["findings"] if each["severity"] != "note"
        ]:
            problems[record["host"]] = ", ".join(found)
    return run, problems


def figures(run, node):
    (record,) = (each for each in run.records if each["host"] == node)
    return {each["test"]: each["value"] * 8000 for each in record["measurements"]}


@slow
def test_a_slow_node_is_named_and_its_fault_lasts_until_the_link_is_mended(project, connect):
    nodes = connect(5)
    nodes.limit("n3", send=50, receive=50)
    run, problems = network(project, code=1)
    assert problems == {"n3": "fail: slow network link"}
    assert figures(run, "n3")["tcp_send"] == pytest.approx(50, rel=0.2)
    assert figures(run, "n1").keys() == {"tcp_send", "tcp_receive", "tcp_ring"}
    assert "pass (4): n[1-2,4-5]" in run.stderr and "One collective over 4 nodes" in run.stderr
    assert nodes.list_programs() == []
    page = (project.root / "Outputs/report.html").read_text()
    slow_pairs = re.findall(r'<path class="warn".*?<title>(\w+) and (\w+)', page)
    assert len(slow_pairs) == 3 and all("n3" in pair for pair in slow_pairs)

    # Two nodes alone cannot show that one is slow, and that must not close the fault.
    _, problems = network(project, "nodes=n[3-4]", code=1)
    assert problems["n4"] == "warn: network speed not judged"
    assert [json.loads(line)["node"] for line in project.doit("faults", "format=json", code=1).stdout.splitlines()] == [
        "n3"
    ]
    nodes.limit("n3", send=RATE, receive=RATE)
    assert network(project, "nodes=n[3-5]", code=0)[1] == {}
    project.doit("faults")


@slow
@pytest.mark.parametrize(("direction", "words"), [("send", "it sends 0.00"), ("receive", "it receives 0.00")])
def test_a_node_that_is_slow_one_way_is_named_with_the_direction(project, connect, direction, words):
    connect(6).limit("n4", **{direction: 60})
    run, problems = network(project, code=1)
    assert problems == {"n4": "fail: slow network link"} and words in run.stderr


@slow
@pytest.mark.parametrize("count", [4, 8])
def test_two_slow_neighbours_are_both_named(project, connect, count):
    nodes = connect(count)
    for node in ("n1", "n2"):
        nodes.limit(node, send=60, receive=60)
    assert network(project, code=1)[1] == dict.fromkeys(["n1", "n2"], "fail: slow network link")


@slow
def test_a_dead_port_fails_its_node_alone(project, connect):
    connect(6).unplug("n2")
    assert network(project, code=1)[1] == {"n2": "fail: dead network link"}
    assert "dead network link" in project.doit("faults", code=1).stdout


@slow
@pytest.mark.parametrize(
    ("fault", "problem", "code"),
    [
        ("hangs", "unknown: network test hung", 2),
        ("freezes", "unknown: no answer", 2),
        ("may not call out", "unknown: network test blocked", 2),
        ("flips a bit", "fail: wrong data over the network", 1),
    ],
)
def test_a_node_that_misbehaves_is_named_and_only_wrong_data_opens_a_fault(project, connect, fault, problem, code):
    nodes = connect(6)
    nodes.plant("n5", fault)
    assert network(project, "timeout=5", code=code)[1] == {"n5": problem}
    project.doit("faults", code=code % 2)
    if fault != "freezes":
        assert nodes.list_programs() == []


@slow
def test_healthy_nodes_pass_while_their_links_waver(project, connect):
    nodes, chance, done = connect(8), random.Random(1), threading.Event()

    def waver():
        while not done.wait(0.1):
            rates = (round(RATE * chance.uniform(0.85, 1)) for _ in range(2))
            nodes.limit(f"n{chance.randint(1, 8)}", send=next(rates), receive=next(rates))

    noise = threading.Thread(target=waver)
    noise.start()
    try:
        assert network(project, code=0)[1] == {}
    finally:
        done.set()
        noise.join()


@slow
def test_a_firewall_that_stops_every_pair_blames_nobody(project, connect):
    connect(4).run("for node in n1 n2 n3 n4; do bridge link set dev to-$node isolated on; done")
    run, problems = network(project, "timeout=3", code=2)
    assert list(problems.values()) == ["unknown: no pair works"] * 4 and "firewall" in run.stderr
    project.doit("faults")


@slow
def test_the_nodes_find_each_other_on_a_named_interface_where_their_names_lead_nowhere(project, connect):
    nodes = connect(4)
    (nodes.top / "hosts").write_text("")
    nodes.run("ip link set eth0 down; ip link set eth0 name other", "n4")
    run, _ = network(project, "nodes=n[1-2]", code=2)
    assert "is not known here" in run.stderr and "set interface=" in run.stderr
    run, problems = network(project, "nodes=n[1-5]", "interface=eth0", code=2)
    assert problems == {"n4": "unknown: could not run", "n5": "unknown: unreachable"}
    assert "no interface eth0 with an address" in run.stderr


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_stays_on_the_nodes_when_doit_is_ended(project, connect, number):
    nodes = connect(2)
    nodes.plant("n1", "hangs")
    process = project.start("network", "timeout=200")
    wait_for(lambda: len(nodes.list_programs()) == 4)
    process.send_signal(number)
    project.finish(process, code=None)
    wait_for(lambda: nodes.list_programs() == [], seconds=20)
    assert nodes.run("ss --listening --tcp --no-header", "n1") == ""


@slow
def test_the_program_is_built_and_sent_where_no_bundle_is_named(project, connect):
    connect(3)
    del project.env["DOIT_CUDA_BUNDLE"]
    run, problems = network(project, code=0)
    assert problems == {} and "nvbandwidth" not in run.text


@slow
@pytest.mark.parametrize("via", ["ssh", "slurm"])
def test_the_real_launchers_carry_the_conversation(project, daemons, stand_in_bundle, via):
    _, enter, env = daemons
    project.command[:0] = enter
    project.env |= env | {"DOIT_CUDA_NODE_DIR": "/mnt", "DOIT_CUDA_LOCK_FILE": "/mnt/lock"}
    words = ["nodes=n[1-2]", f"via={via}", "device=cpu", "interface=lo", f"bundle={stand_in_bundle}"]
    run, problems = network(project, *words, code=0)
    assert figures(run, "n2")["tcp_receive"] > 0 and "network speed not judged" in problems["n2"]


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
def test_wrong_settings_are_refused_before_anything_is_built(project):
    assert "doit network needs nodes" in project.doit("network", code=3).stderr
    assert "only n1 was named" in project.doit("network", "nodes=n1", code=3).stderr
    assert not (project.root / ".work/extension").exists()


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
def test_a_build_that_fails_leaves_no_pass_for_the_monitor(project):
    words = ["nodes=n[1-2]", "prometheus=gpu.prom"]
    project.doit("network", *words, env={"CUDAHOSTCXX": "/bin/false", "DOIT_CUDA_OFFLINE": "true"}, code=2)
    assert '{host="n2",verdict="unknown"} 1' in (project.root / "gpu.prom").read_text()
    assert [each["benchmark"] for each in project.runs()] == ["doit-cuda-network"] * 2


@slow
def test_a_bundle_takes_nccl_from_its_wheel_and_refuses_other_files(built, project):
    shutil.copytree(built.root.with_name("cache"), project.root.with_name("cache"), dirs_exist_ok=True)
    with zipfile.ZipFile(project.root / "nccl.whl", "w") as wheel:
        wheel.writestr("nvidia/nccl/lib/libnccl.so.2", b"\x7fELF ncclCommInitRank")
    path = project.doit("bundle", "benchmark=probe", "nccl=nccl.whl").stdout.splitlines()[-1]
    with tarfile.open(project.root / path) as bundle:
        assert {"nccl/libnccl.so.2", "bin/doit-cuda-network"} <= {name.partition("/")[2] for name in bundle.getnames()}
    assert "holds no NCCL" in project.doit("bundle", "benchmark=probe", "nccl=dodo.py", code=2).stderr


@pytest.mark.gpu
@slow
def test_real_nccl_names_the_slow_link_among_nodes_that_share_the_gpu(project, connect):
    libraries = [path for folder in sys.path for path in Path(folder).glob("nvidia/nccl/lib")]
    if not libraries:
        pytest.skip("needs NVIDIA's package of NCCL")
    nodes = connect(4, rate=2000)
    for node in ("n1", "n2", "n3", "n4"):
        nodes.set_variables(node, LD_LIBRARY_PATH=f"{libraries[0]}:'$LD_LIBRARY_PATH'")
    nodes.limit("n2", send=500, receive=500)
    run, problems = network(project, "device=cuda", "timeout=60", code=1)
    assert problems == {"n2": "fail: slow network link"} and "over sockets" in run.stderr
    assert figures(run, "n2")["nccl_send"] == pytest.approx(500, rel=0.1)
    assert figures(run, "n1")["nccl_all_reduce"] > 0
