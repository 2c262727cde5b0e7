"""A fleet's evidence: the screen, the exit code, the stored records, the report and Prometheus say the same."""

import csv
import io
import os
import re
import shutil
import subprocess

import pytest

import nodes
from machines import h100s
from projects import wait_for, write

NAMES = [f"g{number:02}" for number in range(1, 31)]


def verdicts(records):
    return {each["host"]: each["verdict"] for each in records if "replaced_by" not in each}


def everywhere(project):
    """The verdicts, once the Prometheus file, the report and the stored folder are seen to agree."""
    exported = dict(re.findall(r'verdict\{host="(\w+)",verdict="(\w+)"\} 1', (project.root / "gpu.prom").read_text()))
    page = (project.root / "Outputs/report.html").read_text()
    reported = dict(re.findall(r'title="(\w+): (\w+)"', page))
    stored = verdicts(project.doit("judge", "Outputs/runs", "format=json", "prometheus=/dev/null", code=None).records)
    assert exported == reported == stored
    return stored


@pytest.mark.slow
def test_each_of_twelve_faults_is_named_over_real_ssh_and_no_healthy_node(project, tmp_path, stand_in_bundle, daemons):
    top, enter, _ = daemons
    fleet, faults = nodes.with_faults(NAMES)
    nodes.as_fleet(project, tmp_path, stand_in_bundle, fleet, f'exec {top}/bin/ssh n1 "$command"')
    project.command[:0] = enter
    records = project.doit("fleet", "nodes=g[01-30]", "fanout=8", "timeout=8", "format=json", code=1).records

    def named(records):
        standing = [each for each in records if "replaced_by" not in each and each["verdict"] != "pass"]
        return {each["host"]: [one["kind"] for one in each["findings"]] for each in standing}

    assert named(records).keys() == faults.keys()
    for node, kinds in named(records).items():
        assert faults[node] == kinds[0], node
    assert everywhere(project) == verdicts(records)
    assert named(project.doit("judge", "Outputs/runs", "format=json", code=1).records) == named(records)


@pytest.fixture
def eight(project, tmp_path, stand_in_bundle):
    """g03 is 20% slower than the others, which its ceiling alone would not show. g08 is down."""
    fleet = [nodes.healthy(name) for name in NAMES[:7]]
    nodes.evenly(fleet[2].machine, 0.8)
    return nodes.as_fleet(project, tmp_path, stand_in_bundle, fleet)


@pytest.mark.slow
def test_a_retest_is_held_against_the_stored_fleet_and_updates_every_nodes_status(eight, tmp_path):
    expected = dict.fromkeys(NAMES[:8], "pass") | {"g03": "fail", "g08": "unknown"}
    assert verdicts(eight.doit("fleet", "nodes=g[01-08]", "format=json", code=1).records) == expected
    assert {each["verdict"] for each in eight.runs() if each["host"] == "g03"} == {"fail"}
    evidence = {path: path.read_bytes() for path in (eight.root / "Outputs/runs").iterdir()}
    assert "slower than like nodes (1): g03" in eight.doit("fleet", "nodes=g03", code=1).stdout
    assert everywhere(eight) == expected
    nodes.install(tmp_path, [nodes.healthy("g03"), nodes.healthy("g08")])
    eight.doit("fleet", "nodes=g[03,08]")
    assert set(everywhere(eight).values()) == {"pass"}
    eight.doit("judge", "Outputs/runs")
    assert all(path.read_bytes() == content for path, content in evidence.items())


@pytest.mark.slow
def test_a_retest_that_hides_the_failed_gpu_clears_nothing(eight, tmp_path):
    bad = nodes.healthy("g01")
    bad.machine.scale_host(7, 0.5)
    nodes.install(tmp_path, [bad])
    eight.doit("fleet", "nodes=g[01-02,04-08]", code=1)
    eight.env["CUDA_VISIBLE_DEVICES"] = "0,1"
    assert "fail: slow host link (1): g01" in eight.doit("fleet", "nodes=g[01-02]", code=1).stdout
    assert everywhere(eight)["g01"] == "fail"
    eight.env |= nodes.install(tmp_path, [nodes.healthy("g01")])
    eight.doit("fleet", "nodes=g[01-02]")
    assert everywhere(eight)["g01"] == "pass"


@pytest.mark.slow
def test_a_node_that_passed_alone_fails_once_its_like_are_measured(eight):
    eight.doit("fleet", "nodes=g03")
    eight.doit("fleet", "nodes=g[01-02,04-07]")
    assert everywhere(eight)["g03"] == "fail"
    assert sorted(each["verdict"] for each in eight.runs() if each["host"] == "g03") == ["fail", "pass"]


@pytest.mark.slow
def test_a_floor_for_other_nodes_is_not_saved_with_a_stored_run(eight):
    eight.doit("fleet", "nodes=g03")
    eight.doit("fleet", "nodes=g[01-02,04-07]", "floors=host_to_device_memcpy_ce:50")
    kinds = [finding["kind"] for each in eight.runs() if each["host"] == "g03" for finding in each["findings"]]
    assert kinds == ["slower than like nodes"]


@pytest.mark.slow
def test_an_odd_driver_or_vbios_warns_and_the_sites_policy_has_the_last_word(eight, tmp_path):
    odd = nodes.healthy("g03")
    odd.last_gpu = {"vbios_version": "96.00.74.00.01"}
    nodes.install(tmp_path, [odd])
    write(tmp_path, {"g05/out": (tmp_path / "g05/out").read_text().replace("580.1", "575.5")})
    shown = eight.doit("fleet", "nodes=g[01-07]").stdout
    assert "warn: odd VBIOS (1): g03" in shown and "warn: odd driver (1): g05" in shown
    waiver = '[[tool.doit-cuda.waivers]]\nnodes = "g[03-04]"\nkind = "odd VBIOS"\nreason = "ticket 7"\nuntil = {}\n'
    for until, failing in (("2999-01-01", {"g05"}), ("2020-01-01", {"g03", "g05"})):
        eight.write({"pyproject.toml": waiver.format(until)})
        found = verdicts(eight.doit("judge", "Outputs/runs", "strict=true", "format=json", code=1).records)
        assert {node for node, verdict in found.items() if verdict == "fail"} == failing
    assert "fail: missing GPU (7)" in eight.doit("judge", "Outputs/runs", "gpus=9", code=1).stdout


@pytest.mark.parametrize(("model", "code"), [("H100", 1), ("A100", 0)])
def test_a_floor_may_be_for_one_model(project, model, code):
    floors = f'[tool.doit-cuda.floors."{model}"]\nhost_to_device_memcpy_ce = 60\n'
    project.write({"pyproject.toml": floors, "log": nodes.healthy("g01").machine.text()})
    assert ("fail:" in project.doit("judge", "log", code=code).stdout) == bool(code)


@pytest.mark.parametrize(("model", "is_named"), [("H100", False), ("H10O", True)])
def test_a_summary_names_the_nodes_that_no_models_floors_apply_to(project, model, is_named):
    project.write({f"logs/{name}.txt": h100s(1, name).text() for name in ("n1", "n2")})
    said = project.doit("judge", "logs", f"floors={model}/host_to_device_memcpy_ce:20,device_local_copy:1").stdout
    assert (f"On n[1-2]: floors= has tables for {model}, and none for NVIDIA H100" in said) == is_named


@pytest.mark.slow
def test_the_reports_line_gives_a_verdict_only_where_that_differs_from_the_runs(eight):
    last_lines = eight.doit("fleet", "nodes=g[01-07]", code=1).stdout.splitlines()[-2:]
    assert last_lines == ["Verdict: fail (1 fail, 6 pass)", "Wrote Outputs/report.html."]
    assert eight.doit("fleet", "nodes=g01").stdout.splitlines()[-2:] == [
        "Verdict: pass (1 pass)",
        "Wrote Outputs/report.html. With the stored runs of all nodes and checks: fail (1 fail, 6 pass)",
    ]


@pytest.mark.slow
def test_a_verdict_is_given_where_it_cannot_be_saved(eight):
    eight.write({"Outputs": "a file is in the way"})
    run = eight.doit("fleet", "nodes=g[01-07]", code=1)
    assert "slower than like nodes (1): g03" in run.stdout and "not all of it was saved" in run.stderr
    assert 'host="g03",verdict="fail"} 1' in (eight.root / "gpu.prom").read_text()
    assert "Verdict: pass" in eight.doit("fleet", "nodes=g01", code=2).stdout


@pytest.mark.slow
def test_evidence_holds_a_nodes_runs_and_serials_and_none_of_anothers(eight, tmp_path):
    eight.env["DOIT_CUDA_OUTPUT_DIR"] = "kept"
    eight.doit("fleet", "nodes=g[01-07]", code=1)
    run = eight.doit("evidence", "nodes=g[03,09]", code=2)
    assert "evidence-g03.tar.gz: fail" in run.stdout and "no run of g09" in run.stderr
    eight.doit("clean")
    subprocess.run(["tar", "-xzf", eight.root / "dist/evidence-g03.tar.gz"], cwd=tmp_path, check=True)
    folder = tmp_path / "evidence-g03"
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    assert sorted(os.listdir(folder / "runs")) == sorted(each.name for each in eight.root.glob("kept/runs/*-g03-*"))
    summary = (folder / "summary.txt").read_text()
    assert nodes.healthy("g03").serial(7) in summary and "where like nodes get" in summary
    assert "fail" in eight.doit("judge", str(folder / "runs"), code=1).stdout


@pytest.mark.slow
def test_the_evidence_of_a_node_that_is_down_still_has_its_serials(eight, tmp_path):
    eight.doit("fleet", "nodes=g01")
    shutil.rmtree(tmp_path / "g01")
    eight.doit("fleet", "nodes=g01", "max_age=0", code=2)
    eight.doit("evidence", "nodes=g01")
    command = ["tar", "-xzOf", eight.root / "dist/evidence-g01.tar.gz", "evidence-g01/summary.txt"]
    summary = subprocess.check_output(command, text=True)
    assert nodes.healthy("g01").serial(7) in summary
    (name,) = re.findall(r"The last run of nvbandwidth that passed: .*\((.*)\)", summary)
    assert eight.doit("judge", f"Outputs/{name}", "format=json").records[0]["measurements"]


@pytest.mark.parametrize("host", ["=1+1", "@x", "-2", "0042", "1e5", 'a,"b"'])
def test_text_stays_text_in_csv(project, host):
    machine = nodes.healthy("node1", 2).machine
    project.write({"logs/a": machine.json().replace("(node1)", f"({host.replace(chr(34), chr(92) + chr(34))})")})
    project.write({"logs/empty.txt": ""})
    *rows, unread = csv.DictReader(io.StringIO(project.doit("judge", "logs", "format=csv", code=2).stdout))
    assert {row["host"] for row in rows} == {host if "," in host else f"'{host}"}
    assert [float(row["value"]) for row in rows[:2]] == pytest.approx(machine.host, abs=0.01)
    assert (unread["verdict"], unread["value"], unread["source"]) == ("unknown", "", "logs/empty.txt")


@pytest.mark.slow
def test_a_slow_node_still_fails_while_its_like_are_down(eight, tmp_path):
    eight.doit("fleet", "nodes=g[01-07]", code=1)
    for name in NAMES[3:7]:
        shutil.rmtree(tmp_path / name)
    for asked in ("g[01-07]", "g03"):
        assert "slower than like nodes (1): g03" in eight.doit("fleet", f"nodes={asked}", code=1).stdout
    assert everywhere(eight)["g03"] == "fail"


@pytest.mark.slow
def test_another_check_leaves_a_failure_in_prometheus(eight):
    eight.doit("fleet", "nodes=g[01-07]", code=1)
    eight.doit("fleet", "nodes=g03", "benchmark=probe", "device=cpu", code=1)
    assert '{host="g03",verdict="fail"} 1' in (eight.root / "gpu.prom").read_text()


@pytest.mark.slow
def test_judging_a_log_leaves_the_fleet_in_prometheus(eight):
    eight.doit("fleet", "nodes=g[01-07]", code=1)
    of_the_fleet = (eight.root / "gpu.prom").read_text()
    for name in ("g03", "first", "second"):
        eight.write({"log": nodes.healthy(name).machine.text()})
        eight.doit("judge", "log")
        eight.doit("judge", "log", "prometheus=logs.prom")
    assert (eight.root / "gpu.prom").read_text() == of_the_fleet
    of_logs = (eight.root / "logs.prom").read_text()
    assert '{host="second",verdict="pass"} 1' in of_logs and 'host="first"' not in of_logs


@pytest.mark.parametrize("keeps_index", [True, False])
@pytest.mark.slow
def test_a_damaged_record_does_not_bring_back_an_older_pass(eight, keeps_index):
    for _ in range(2):
        eight.doit("fleet", "nodes=g01")
    max(eight.root.glob("Outputs/runs/*.json")).write_text('{"format":1,"verd')
    if not keeps_index:
        shutil.rmtree(eight.root / "Outputs/.index")
    eight.doit("fleet", "nodes=g02")
    assert '{host="g01",verdict="unknown"} 1' in (eight.root / "gpu.prom").read_text()
    assert "g01.tar.gz: unknown" in eight.doit("evidence", "nodes=g01").stdout


@pytest.mark.slow
def test_a_driver_stops_being_odd_once_the_others_have_it(eight, tmp_path):
    nodes.install(tmp_path, [nodes.healthy("g03")])
    eight.doit("fleet", "nodes=g[01-07]")
    for upgraded, verdict in ((NAMES[:1], "warn"), (NAMES[1:7], "pass")):
        for name in upgraded:
            write(tmp_path, {f"{name}/out": (tmp_path / name / "out").read_text().replace("580.1", "590.1")})
        eight.doit("fleet", f"nodes={','.join(upgraded)}")
        assert everywhere(eight)["g01"] == verdict


@pytest.mark.slow
def test_a_warning_becomes_a_failure_once_the_other_slow_nodes_are_repaired(eight, tmp_path):
    slow = [nodes.healthy(name) for name in NAMES[:3]]
    for node in slow:
        nodes.evenly(node.machine, 0.68)
    nodes.install(tmp_path, slow)
    assert "warn: slower than like nodes (3)" in eight.doit("fleet", "nodes=g[01-07]").stdout
    nodes.install(tmp_path, map(nodes.healthy, NAMES[:2]))
    eight.doit("fleet", "nodes=g[01-02]")
    assert everywhere(eight)["g03"] == "fail"


@pytest.mark.parametrize(("words", "verdict"), [([], "warn"), (["gpus=4"], "pass"), (["gpus=8"], "fail")])
def test_four_gpus_among_nodes_of_eight_fail_only_by_the_sites_word(project, words, verdict):
    project.write({f"logs/{name}": nodes.healthy(name, 4 if name == "g01" else 8).machine.text() for name in NAMES[:5]})
    assert verdicts(project.doit("judge", "logs", "format=json", *words, code=None).records)["g01"] == verdict


def waive(project, kind, until="2999-01-01"):
    table = f'[[tool.doit-cuda.waivers]]\nnodes = "g03"\nkind = "{kind}"\nreason = "ticket 7"\nuntil = {until}\n'
    project.write({"pyproject.toml": table})


@pytest.mark.slow
def test_a_waiver_that_has_ended_no_longer_covers_a_stored_run(eight):
    waive(eight, "slower than like nodes")
    eight.doit("fleet", "nodes=g[01-07]")
    assert everywhere(eight)["g03"] == "pass"
    waive(eight, "slower than like nodes", "2020-01-01")
    eight.doit("judge", "Outputs/runs", code=1)
    eight.doit("report", code=1)
    assert "ended on 2020-01-01" in eight.doit("judge", "Outputs/runs", "format=json", code=1).stdout


@pytest.mark.slow
def test_a_waiver_hides_no_other_fault_and_passes_nothing_unmeasured(eight, tmp_path):
    node = nodes.healthy("g03")
    node.last_gpu = {"remapped_row_failure": "Yes"}
    nodes.evenly(node.machine, 0.75)
    nodes.install(tmp_path, [node])
    waive(eight, "failed row remapping")
    assert "slower than like nodes (1): g03" in eight.doit("fleet", "nodes=g[01-07]", code=1).stdout
    nodes.install(tmp_path, [nodes.Node(node.machine, hangs=True)])
    waive(eight, "benchmark error")
    eight.doit("resolve", "nodes=g03", "reason=returned")
    eight.doit("fleet", "nodes=g03", "timeout=1", code=2)


@pytest.mark.slow
def test_a_run_that_was_killed_before_its_record_counts_until_the_next(eight, tmp_path):
    eight.doit("fleet", "nodes=g[01-02]")
    bad = nodes.healthy("g01")
    bad.machine.scale_host(0, 0.5)
    nodes.install(tmp_path, [bad, nodes.Node(nodes.healthy("g02").machine, hangs=True)])
    process = eight.start("fleet", "nodes=g[01-02]", "timeout=4")
    wait_for(lambda: len(list(eight.root.glob("Outputs/runs/*g01*.txt"))) == 2)
    process.kill()
    eight.finish(process, None)
    for words in (["report"], ["judge", "Outputs/runs"]):
        assert "(1 fail, 1 pass)" in eight.doit(*words, code=1).stdout
    nodes.install(tmp_path, [nodes.healthy("g01")])
    eight.doit("fleet", "nodes=g01")
    eight.doit("report")
    eight.doit("judge", "Outputs/runs")
