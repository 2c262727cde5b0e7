"""What a node's stored past shows, what is kept of it, and the comparison of two fleets."""

import shutil
import time
from dataclasses import replace

import pytest

import nodes
from machines import BOTH, H2D, h100s

DAY = 86400
NOW = time.time() - 60


def report(project, *words, code=0):
    project.doit("report", *words, code=code)
    return (project.root / "Outputs/report.html").read_text()


@pytest.mark.parametrize(("loss", "is_named"), [(0.15, True), (0.03, False)])
def test_a_link_that_has_sunk_against_its_own_past_is_named(project, loss, is_named):
    for day in range(20):
        machine = h100s(seed=day).scale_host(5, 1 - loss * day / 19)
        nodes.store(project.root / "Outputs/runs", machine, NOW - (19 - day) * DAY)
    assert ("below its own" in report(project)) == is_named
    last = project.doit("judge", "Outputs/runs", "format=json").records[-1]
    assert [(each["kind"], each["gpus"]) for each in last["findings"]] == [("slower than it was", [5])] * is_named


def test_a_node_that_often_needs_a_second_try_is_named(project):
    flaps = "#!/bin/sh\nif rm flag 2>/dev/null; then cat good; else touch flag; cat bad; fi\n"
    project.write({"good": h100s().text(), "bad": h100s().scale_host(0, 0.5).text(), "fake": flaps})
    shown = [project.doit("run_bandwidth", "binary=fake", "max_age=0").stdout for _ in range(3)]
    assert ["failed at first and passed when measured again" in each for each in shown] == [False, False, True]


def problems(project, log, *words, code=0):
    """The kinds of finding in a run whose program prints `log`."""
    project.write({"out": log, "fake": "#!/bin/sh\ncat out\n"})
    run = project.doit("run_bandwidth", "binary=fake", "max_age=0", "format=json", *words, code=code)
    return [each["kind"] for each in run.records[-1]["findings"] if each["severity"] != "note"]


HOST_ONLY = h100s().text([H2D]), f"tests={H2D}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "failing",
    [
        pytest.param(h100s().scale_pairs([2], 0.5).text(), id="slow links"),
        pytest.param(h100s().scale_pairs([2], 0.5).text(version="v0.5"), id="other names of matrices"),
        pytest.param(replace(h100s(), peer={}).text(), id="the test gave no figures"),
    ],
)
def test_a_retest_that_leaves_out_the_failed_test_clears_nothing(project, failing):
    found = problems(project, failing, code=1)
    assert set(problems(project, *HOST_ONLY, code=1)) == set(found)
    assert BOTH in report(project, code=1).partition("The fault closes when")[2]
    assert problems(project, h100s().text()) == []
    assert problems(project, *HOST_ONLY) == []


@pytest.mark.slow
def test_a_retest_on_fewer_gpus_clears_nothing_unless_the_fault_is_waived(project):
    problems(project, h100s().scale_host(7, 0.5).text(), code=1)
    assert problems(project, h100s(2).text(), code=1) == ["slow host link"]
    waiver = '[[tool.doit-cuda.waivers]]\nnodes = "*"\nkind = "slow host link"\nreason = "ticket 7"\n'
    project.write({"pyproject.toml": waiver})
    assert problems(project, h100s(2).text(), "strict=true") == []


def test_keep_days_removes_old_passes_and_nothing_else(project):
    runs = project.root / "Outputs/runs"
    old_pass = nodes.store(runs, h100s(name="a"), NOW - 50 * DAY)
    kept = [
        nodes.store(runs, h100s(name="a").scale_host(0, 0.5), NOW - 49 * DAY),
        nodes.store(runs, h100s(name="a"), NOW - 2 * DAY),
        nodes.store(runs, h100s(name="a"), NOW - DAY),
        nodes.store(runs, h100s(name="retired"), NOW - 50 * DAY),
        shutil.copy(old_pass, runs / "mine.json"),
        shutil.copy(old_pass, old_pass.with_suffix(".notes.md")),
    ]
    project.write({old_pass.with_suffix(".txt"): "raw", "good": h100s().text(), "fake": "#!/bin/sh\ncat good\n"})
    project.doit("run_bandwidth", "binary=fake", "keep_days=30")
    assert all(path.exists() for path in kept)
    assert list(runs.glob(f"{old_pass.stem}*")) == kept[-1:]


@pytest.mark.slow
def test_the_index_follows_the_records_and_can_be_lost(project):
    runs = project.root / "Outputs/runs"
    nodes.store(runs, h100s(), NOW - DAY)
    report(project)
    failed = nodes.store(runs, h100s().scale_host(0, 0.5), NOW)
    report(project, code=1)
    for path in project.root.glob("Outputs/.*/*"):
        path.write_bytes(b"damaged")
    report(project, code=1)
    failed.write_text(failed.read_text()[:100])
    assert failed.name in report(project, code=1)  # its fault is still open
    project.doit("resolve", "nodes=node1", "reason=reseated")
    report(project, code=2)
    failed.unlink()
    report(project)


def test_two_fleets_are_compared_by_test_and_the_odd_node_is_named(project):
    for number in range(40):
        new = nodes.evenly(h100s(name=f"g{number:02}", seed=100 + number), 0.93)
        project.write({f"old/{number}": h100s(name=new.name, seed=number).text()})
        project.write({f"new/{number}": new.scale_host(2, 0.8 if number == 17 else 1).text()} if number else {})
    lines = project.doit("compare", "old", "new").stdout.splitlines()
    assert len(lines) < 16
    assert any(line.split()[0] == "host_to_device_memcpy_ce" and "-7.0%" in line for line in lines)
    assert "Differ from the rest (1): g17" in lines
    assert "Have figures on the old side only (1): g00" in lines


def test_two_states_of_one_folder_are_compared_by_their_latest_runs(project):
    for day in range(5):
        for side in ("old", "new"):
            nodes.store(project.root / side, h100s(seed=0), NOW - (day + 1) * DAY)
    nodes.store(project.root / "new", h100s(seed=0).scale_host(3, 0.5), NOW)
    changes = project.doit("compare", "old", "new", "format=json").records
    assert {(each["link"], each["outcome"]) for each in changes if each["outcome"] != "same"} == {("GPU 3", "worse")}


def test_a_pass_from_a_wrong_clock_hides_no_later_failure(project):
    nodes.store(project.root / "Outputs/runs", h100s(), NOW + 3 * DAY)
    nodes.store(project.root / "Outputs/runs", h100s().scale_host(0, 0.5), NOW)
    report(project, code=1)
    project.doit("judge", "Outputs/runs", code=1)


def test_old_second_tries_that_outlived_the_passes_are_not_flapping(project):
    for age in (300, 200, 100, 3, 2, 1):
        nodes.store(project.root / "Outputs/runs", h100s(), NOW - age * DAY, ".again" if age > 30 else "")
    assert "Verdict: pass" in report(project)
