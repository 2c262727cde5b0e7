"""What saved logs are judged with: nvidia-smi's XML beside them, model= and floors=."""

import gzip
import re
import shutil

import pytest

import doit_cuda
from doit_cuda._readers import node_answers
from judging import facts_in
from machines import D2H, H2D, h100s
from projects import DATA, write

IDLE, BUSY = ((DATA / name).read_text() for name in ("nvidia-smi.xml", "nvidia-smi-busy.xml"))
H100 = "NVIDIA H100 80GB HBM3"


def xml(count, text=IDLE):
    """Our one GPU's answer, for a machine with several."""
    gpu = re.search(r"<gpu id.*</gpu>", text, re.S)[0]
    return text.replace(gpu, "".join(gpu.replace("00:06.0", f"{index + 16:02x}:00.0") for index in range(count)))


def unnamed(machine):
    return re.sub("Device .*", "", machine.text([H2D], "v0.10.0"))


def judged(folder, log, facts):
    write(folder, {"node.txt": log, "node.xml": facts})
    (record,) = doit_cuda.judge(folder / "node.txt")
    return record


def test_a_log_and_its_xml_are_one_record_however_they_are_named(project):
    project.write({"logs/a.json": unnamed(h100s(2)), "logs/a.xml": xml(2)})
    ways = (["logs/a.json"], ["logs"], ["logs/a.json", "logs/a.xml"])
    ((record,), *others) = (project.doit("judge", *paths, "format=json").records for paths in ways)
    assert others == [[record], [record]]
    assert [(gpu["name"], gpu["pci"]) for gpu in record["gpus"]] == [(H100, "0000:10:00.0"), (H100, "0000:11:00.0")]
    assert "Checked: counters\n" in project.doit("judge", "logs/a.xml").stdout


@pytest.mark.parametrize(
    "saved", [lambda text: text.replace("\n", "\r\n").encode("utf-16"), lambda text: f"$ nvidia-smi -q -x\n{text}$ "]
)
def test_xml_as_people_keep_it_gives_the_same_record(tmp_path, saved):
    assert judged(tmp_path, unnamed(h100s(2)), saved(xml(2))) == judged(tmp_path, unnamed(h100s(2)), xml(2))


def test_gpus_are_joined_by_address_and_the_others_were_hidden(tmp_path):
    narrow = "<current_link_width>8x".join(xml(4).rsplit("<current_link_width>16x", 1))
    record = judged(tmp_path, h100s(2).scale_host(0, 0.5).text().replace(":10:", ":13:"), narrow)
    assert [finding.kind for finding in record.findings] == ["slow host link", "hidden GPUs"]
    assert "x8 of x16" in record.findings[0].message


def with_last_gpu_failed(facts):
    return "<remapped_row_failure>Yes".join(facts.rsplit("<remapped_row_failure>No", 1))


@pytest.mark.parametrize(
    "log",
    [h100s(4).text() * 2, unnamed(h100s(4)), h100s(1).text().replace(H100, "NVIDIA H200")],
    ids=["two runs on half of the GPUs", "no addresses", "another model"],
)
def test_a_log_does_not_hide_the_failure_of_a_gpu_that_it_lacks(tmp_path, log):
    facts = with_last_gpu_failed(xml(8))
    write(tmp_path, {"beside/node.txt": log, "beside/node.xml": facts, "within.txt": log + facts})
    for name in ("beside", "beside/node.txt", "within.txt"):
        *runs, of_facts = doit_cuda.judge(tmp_path / name)
        assert {each.verdict for each in runs} == {"pass"}
        assert [(each.kind, each.gpus) for each in of_facts.failures] == [("failed row remapping", [7])]


def test_xml_beside_a_file_that_is_no_log_is_judged_by_itself(tmp_path):
    (stored,) = doit_cuda.judge(h100s(1).text().encode())
    write(tmp_path, {"node.json": stored.to_json(), "node.xml": with_last_gpu_failed(xml(1))})
    assert [each.verdict for each in doit_cuda.judge(tmp_path)] == ["pass", "fail"]


def test_the_generation_of_an_idle_link_is_no_cause(tmp_path):
    asleep = xml(2).replace("<current_link_gen>5", "<current_link_gen>1")
    assert "Gen1" not in judged(tmp_path, h100s(2).scale_host(0, 0.5).text(), asleep).findings[0].message


@pytest.mark.parametrize(
    ("facts", "verdict", "said"),
    [
        (xml(1)[:3000], "warn", "node.xml is not the whole output"),
        (xml(1).replace(H100, "NVIDIA L4"), "pass", "NVIDIA L4 GPUs that cannot be matched"),
        (xml(1, BUSY), "pass", ""),
        (xml(1, BUSY).replace("./nvbandwidth", "train"), "unknown", "in use by train"),
        (xml(1).replace("<vbios_version>", "<vbios_version>GPU is lost"), "fail", "the GPU at 0000:10:00.0"),
        ("Unable to determine the device handle for GPU0000:11:00.0: GPU is lost.\n" + xml(1), "fail", "GPU0000:11"),
    ],
    ids=["cut", "other machine", "taken during the run", "busy", "lost", "lost and unlisted"],
)
def test_what_the_xml_says_or_lacks_is_stated(tmp_path, facts, verdict, said):
    record = judged(tmp_path, h100s(1).text([H2D]), facts)
    assert record.verdict == verdict
    assert said in " ".join(finding.message for finding in record.findings)


def test_a_fleets_facts_come_from_before_the_run_and_during_it():
    (gpu,) = node_answers.machine(
        IDLE.replace("<current_link_gen>5", "<current_link_gen>1"), BUSY, "", load="", seconds=1
    ).gpus
    assert (gpu.pci, gpu.facts.pcie_generation, gpu.facts.pcie_width, gpu.users) == ("0000:00:06.0", 5, 16, "")
    assert facts_in(BUSY).gpus[0].users == "./nvbandwidth (pid 965)"
    assert facts_in(BUSY.replace("./nvbandwidth", "nvidia-cuda-mps-server")).gpus[0].users == ""


def test_model_names_the_gpus_of_a_log_that_names_none(project):
    project.write({"log": unnamed(h100s(1)), "slow": unnamed(h100s(1).scale_host(0, 0.2)), "named": h100s(1).text()})
    assert "model=" in project.doit("judge", "log").stdout
    records = project.doit("judge", "log", "slow", "named", "model=H100 SXM", "format=json", code=1).records
    assert [(each["verdict"], each["gpus"][0]["name"]) for each in records] == [
        ("pass", "H100 SXM"),
        ("fail", "H100 SXM"),
        ("pass", H100),
    ]
    assert "Did you mean h100 sxm?" in project.doit("judge", "log", "model=H10O SXM", code=3).stderr


def test_floors_apply_to_a_stored_record_once(project):
    project.write({"log": h100s(2).scale_host(1, 0.9).text()})
    project.write({"record": project.doit("judge", "log", "format=json").stdout})
    judge = ("judge", f"floors={H2D}:52", "format=json")
    failed = project.doit(*judge, "record", code=1)
    assert failed.records == project.doit(*judge, "log", code=1).records
    project.write({"failed": failed.stdout})
    assert project.doit(*judge, "failed", code=1).records == failed.records


def test_a_gpu_below_two_floors_gets_one_finding_that_names_both(project):
    project.write({"log": h100s(1).text()})
    (record,) = project.doit("judge", "log", f"floors={H2D}:60,{D2H}:70", "format=json", code=1).records
    (finding,) = (each for each in record["findings"] if each["severity"] == "fail")
    assert finding["test"] == D2H
    assert f"missed in {H2D} too" in finding["message"]


def test_the_summary_names_the_passing_nodes_that_have_facts_and_no_log(project):
    project.write({"logs/a.txt": h100s(1).text(), "logs/a.xml": xml(1), "logs/b.xml": xml(1)})
    assert "pass (2): b,node1\nNo speed was measured on b;" in project.doit("judge", "logs").stdout
    assert "No speed" not in project.doit("judge", "logs/a.xml", "logs/b.xml").stdout


@pytest.mark.parametrize("command", [("judge", "log"), ("report", "log"), ("run_bandwidth", "binary=log")])
def test_a_misspelt_floor_is_refused(project, command):
    project.write({"log": h100s(1).text()})
    assert f"Did you mean {H2D}?" in project.doit(*command, "floors=host_to_device_memcpy_c:48", code=3).stderr
    assert f"Did you mean {H2D}, " in project.doit(*command, "floors=host_to_device_memcpy:48", code=3).stderr


def test_a_floor_may_name_a_test_that_only_the_log_knows(project):
    project.write({"log": h100s(1).text([H2D]).replace(H2D, "host_to_cache_prefetch")})
    assert "site's limit" in project.doit("judge", "log", "floors=host_to_cache_prefetch:99", code=1).stdout


@pytest.mark.parametrize("packed", [("a.txt",), ("a.xml",), ("a.txt", "a.xml")])
def test_a_log_and_its_xml_are_one_record_after_gzip(tmp_path, packed):
    write(tmp_path, {"a.txt": unnamed(h100s(2)), "a.xml": xml(2)})
    (plain,) = doit_cuda.judge(tmp_path)
    for path in (tmp_path / name for name in packed):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    (record,) = doit_cuda.judge(tmp_path)
    assert (record.node, record.gpus, record.findings) == (plain.node, plain.gpus, plain.findings)


@pytest.mark.parametrize("form", ["tar", "gztar"])
def test_a_tar_archive_is_not_taken_for_one_machines_log(tmp_path, form):
    write(tmp_path / "logs", {"a.txt": h100s(1).text()})
    (record,) = doit_cuda.judge(shutil.make_archive(tmp_path / "logs", form, tmp_path / "logs"))
    assert record.verdict == "unknown" and "Unpack it" in record.findings[0].message


def test_a_run_that_names_no_driver_is_no_change_of_the_driver(project):
    project.write({"old/a.txt": h100s(1).text(), "new/a.txt": h100s(1).text(), "new/b.txt": ""})
    assert "Driver:" not in project.doit("compare", "old", "new", code=None).stdout
