"""Bare `doit` and the fleet take every check; what is held against the last check, and against a GPU's siblings."""

import re

import pytest

from rack import Card


def problems(run):
    findings = (each for record in run.records for each in record["findings"])
    return [(each["severity"], each["kind"], each["gpus"]) for each in findings if each["severity"] != "note"]


@pytest.mark.slow
def test_bare_doit_takes_three_checks_and_gives_one_verdict(rack):
    host = rack.add("a")
    assert re.findall(r"(?m)^Verdict: .*", rack.on("a").stdout) == ["Verdict: pass (1 pass)"]
    assert "Verdict: pass (2 runs of 1 node: 2 pass)" in rack.on("a", "num_runs=2", "interval=0", "max_age=0").stdout
    host.cards[1].computes_wrongly = True
    assert [each["benchmark"] for each in rack.on("a", "benchmark=nvbandwidth", "format=json").records] == [
        "nvbandwidth"
    ]
    run = rack.on("a", "format=json", code=1)
    verdicts = {each["benchmark"]: each["verdict"] for each in run.records}
    assert verdicts == dict.fromkeys(["doit-cuda-health", "doit-cuda-probe", "nvbandwidth"], "fail")


@pytest.mark.slow
def test_a_whole_check_that_closes_a_fault_passes(rack):
    host = rack.add("a")
    host.cards[1].is_narrow = True
    rack.on("a", "run_bandwidth", code=1)
    host.cards[1].is_narrow = False
    rack.on("a")


@pytest.mark.slow
def test_a_link_that_only_the_probe_finds_slow_fails_the_whole_check(rack):
    host = rack.add("a")
    rack.project.write({"healthy": host.files()["nvbandwidth.txt"], "fake": "#!/bin/sh\ncat healthy\n"})
    host.cards[1].is_narrow = True
    rack.on("a", "binary=fake", code=1)
    assert [each["gpu"] for each in rack.faults()] == [1]


@pytest.mark.slow
def test_a_check_that_a_bundle_lacks_is_named_and_is_no_pass_under_strict(rack):
    rack.add("a")
    bundle = f"bundle={rack.on('head', 'bundle', 'benchmark=nvbandwidth').stdout.splitlines()[-1]}"
    assert "Left out probe" in rack.fleet("a", bundle).stdout
    assert "unknown: check left out (1): a" in rack.fleet("a", bundle, "strict=true", code=2).stdout


@pytest.mark.slow
@pytest.mark.parametrize("route", ["on the node", "by the fleet"])
@pytest.mark.parametrize("change", ["nothing", "a reboot", "another GPU", "a new Xid"])
def test_a_fresh_pass_stands_only_while_the_node_is_as_it_was(rack, route, change):
    host = rack.add("a")
    words = ["a", "run_bandwidth"] if route == "on the node" else ["head", "fleet", "nodes=a", "benchmark=nvbandwidth"]
    rack.on(*words)
    if change == "a reboot":
        host.reboot()
    elif change == "another GPU":
        host.cards[0] = Card()
    elif change == "a new Xid":
        host.log_xid(0, 63)
        host.log_xid(0, 92)
    rack.on(*words)
    assert (rack.top / "a/runs").read_text().count("\n") == (1 if change == "nothing" else 2)


@pytest.mark.slow
@pytest.mark.parametrize("words", [["none", "health"], ["none", "probe"], ["head", "fleet", "nodes=none"]])
def test_a_node_with_no_gpu_fails_where_the_site_requires_some(rack, words):
    rack.add("none", 0)
    rack.on(*words, code=2)
    assert "shows 0 GPU(s)" in rack.on(*words, "gpus=8", code=1).stdout


@pytest.mark.slow
def test_replays_are_held_against_the_last_check_by_any_route(rack):
    host = rack.add("a")
    host.cards[3].replays = 500
    assert problems(rack.on("a", "health", "format=json")) == []
    host.cards[3].replays = 900
    assert problems(rack.fleet("a", "benchmark=health", "format=json")) == [("warn", "PCIe replays", [3])]
    assert problems(rack.on("a", "health", "format=json")) == []


@pytest.mark.slow
def test_a_straggler_is_named_and_leads_the_reports_ranking(rack):
    host = rack.add("a")
    for card, share in zip(host.cards, (1, 0.95, 0.84, 1.02), strict=True):
        card.hot_share = share
    assert problems(rack.on("a", "probe", "burn=1", "format=json")) == [("warn", "straggler", [2])]
    rack.on("a", "report")
    ranking = (rack.project.root / "Outputs/report.html").read_text().partition("The slowest GPUs")[2]
    assert re.findall(r"165\d{10}", ranking)[:2] == [host.cards[2].serial, host.cards[1].serial]
    host.cards[0].power_limit = 350
    assert problems(rack.on("a", "health", "format=json")) == [("warn", "straggler", [0])]
