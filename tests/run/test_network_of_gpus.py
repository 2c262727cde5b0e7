"""`doit network` on nodes of eight GPUs. Scripts stand in for nvidia-smi and for our program, and so for NCCL."""

import json
import tarfile

import pytest

import nodes
from doit_cuda._evidence import archive

# A node's file `results` has the result for some GPUs, which its partner then gets too.
PROGRAM = r"""#!/bin/sh
cd "$NODES/$NODE"
[ ! -e obstacle ] || echo "doit-cuda: result error $(cat obstacle)"
echo "doit-cuda: version 22809"
sed -n 's,.*<pci_bus_id>\(.*\)<.*,doit-cuda: gpu \1 NVIDIA H100,p' xml
echo "doit-cuda: ready 1"
while read -r kind token position count peer port seconds gpu rest; do
    [ -n "$kind" ] || continue
    [ ! -e "crashes in the $kind" ] || exit 139
    echo "doit-cuda: log NET/IB : Using [$gpu]mlx5_$(cat "adapter of $gpu" 2>/dev/null || echo "$gpu"):1/IB"
    echo "doit-cuda: log Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/$gpu/GDRDMA"
    planted=$(sed -n "s/^$kind $gpu //p" results "../$peer/results" 2>/dev/null | head -n 1)
    echo "doit-cuda: result ${planted:-ok 48.0 ib0}"
done
"""


@pytest.fixture
def top(project, stand_in_bundle, tmp_path):
    with tarfile.open(stand_in_bundle) as real:
        folder = real.getnames()[0].partition("/")[0]
        files = {each.name.partition("/")[2]: real.extractfile(each).read() for each in real}
    files = {name: content for name, content in files.items() if not name.startswith(("bin/", "lib/", "SHA256"))}
    files["bin/doit-cuda-network"] = PROGRAM.encode()
    archive.write(tmp_path / "bundle.tar.gz", folder, files.items(), executable=files)
    fleet = [nodes.healthy(f"n{number}") for number in range(1, 6)]
    nodes.as_fleet(project, tmp_path / "nodes", str(tmp_path / "bundle.tar.gz"), fleet)
    project.env["DOIT_CUDA_NODES"] = "n[1-5]"
    return tmp_path / "nodes"


def problems(run):
    found = {each["host"]: [one for one in each["findings"] if one["severity"] != "note"] for each in run.records}
    return {node: findings for node, findings in found.items() if findings}


@pytest.mark.slow
def test_a_finding_names_the_gpu_and_its_adapter_and_only_the_network_closes_the_fault(project, top):
    (top / "n2/results").write_text("pair 3 ok 12.0 ib0\n")
    run = project.doit("network", "format=json", code=1)
    ((finding,),) = problems(run).values()
    assert (finding["gpus"], finding["ports"], finding["value"], finding["reference"]) == ([3], ["mlx5_3"], 12, 48)
    assert "over IB with GPUDirect RDMA" in run.stderr and run.records[0]["gpus"][3]["serial"]
    assert "doit_cuda_verdict{" in (project.root / "gpu.prom").read_text()

    (top / "n2/results").unlink()
    project.doit("fleet", "nodes=n2", "benchmark=health", code=1)
    (fault,) = map(json.loads, project.doit("faults", "format=json", code=1).stdout.splitlines())
    assert (fault["node"], fault["kind"], fault["gpu"]) == ("n2", "slow network link", 3)
    (top / "n2/adapter of 3").write_text("2")  # as when the port has gone down
    assert "fewer adapters" in project.doit("network", code=1).stdout
    (top / "n2/adapter of 3").unlink()
    project.doit("network", "interface=other", code=1)
    project.doit("network")
    project.doit("report")


def test_a_node_without_nccl_or_with_a_busy_gpu_is_unknown_and_the_others_are_tested(project, top):
    (top / "n1/obstacle").write_text("NCCL cannot be loaded")
    process = "<process_info>\n<pid>7</pid>\n<type>C</type>\n<process_name>train</process_name>\n</process_info>"
    xml = (top / "n2/xml").read_text()
    (top / "n2/xml").write_text(xml.replace("<processes>", f"<processes>\n{process}", 1))
    found = problems(project.doit("network", "format=json", code=2))
    assert {node: [each["kind"] for each in findings] for node, findings in found.items()} == {
        "n1": ["could not run"],
        "n2": ["GPU in use"],
    }
    assert "NCCL cannot be loaded" in found["n1"][0]["message"]


@pytest.mark.slow
def test_a_node_whose_every_gpu_is_cut_off_gets_one_finding(project, top):
    (top / "n4/results").write_text("pair 0 unreachable cannot connect\n")
    ((finding,),) = problems(project.doit("network", "format=json", code=1)).values()
    assert (finding["kind"], finding["gpus"]) == ("dead network link", list(range(8)))


@pytest.mark.slow
def test_a_rail_that_is_slow_on_every_node_warns_and_blames_no_node(project, top):
    for node in top.glob("n?"):
        (node / "results").write_text("pair 5 ok 20.0 ib0\n")
    found = problems(project.doit("network", "format=json"))
    assert [[(each["kind"], each["gpus"]) for each in findings] for findings in found.values()] == [
        [("slow rail", [5])]
    ] * 5


@pytest.mark.slow
@pytest.mark.parametrize(("test", "others"), [("pair", 0), ("ring", 4)])
def test_a_program_that_crashes_fails_no_node(project, top, test, others):
    (top / f"n3/crashes in the {test}").touch()
    found = problems(project.doit("network", "format=json", code=2))
    assert "broke off" in found.pop("n3")[0]["message"]
    assert [findings[0]["kind"] for findings in found.values()] == ["collective failed"] * others


@pytest.mark.slow
def test_slow_gpus_on_different_rails_all_fail_and_each_fault_closes_by_itself(project, top):
    for number in (1, 2, 3, 4, 5):
        own = f"pair {number} ok 12.0 ib0\n" if number <= 3 else ""
        (top / f"n{number}/results").write_text(f"{own}pair 7 ok 13.0 ib0\n")

    def faults():
        lines = project.doit("faults", "format=json", code=1).stdout.splitlines()
        return sorted((each["node"], each["gpu"]) for each in map(json.loads, lines))

    project.doit("network", code=1)
    assert faults() == [("n1", 1), ("n2", 2), ("n3", 3)]
    (top / "n2/results").write_text("pair 7 ok 13.0 ib0\n")
    project.doit("network", code=1)
    assert faults() == [("n1", 1), ("n3", 3)]


@pytest.mark.slow
def test_a_dead_links_fault_stays_while_the_link_is_far_too_slow(project, top):
    (top / "n2/results").write_text("pair 3 dead no answer\n")
    project.doit("network", code=1)
    (top / "n2/results").write_text("pair 3 ok 0.5 ib0\n")
    project.doit("network", "nodes=n[1-2]", code=1)
