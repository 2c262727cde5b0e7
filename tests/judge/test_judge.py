import json
import random
import re

import pytest

import machines
from doit_cuda._model.gpu import Facts, Gpu, Health
from doit_cuda._model.machine import Machine
from judging import judge, parse
from machines import BOTH, D2H, H2D, PEER, h100s


def judged(machine, tests=(D2H, H2D, BOTH), facts=None, floors=None, version="v0.8", names=()):
    (output,) = parse(machine.text(tests, version).encode())
    gpus = [
        Gpu(index, machine.model, f"0000:{index + 16:02x}:00.0", facts=each) for index, each in (facts or {}).items()
    ]
    return judge(output, Machine(gpus, names=names or [machine.model] * machine.count), floors)


def problems(record):
    return [(finding.severity, finding.gpus) for finding in record.findings if finding.severity != "note"]


def test_a_finding_names_the_gpu_the_values_the_cause_and_the_next_step():
    facts = {3: Facts(pcie_generation=5, pcie_width=8, pcie_max_width=16)}
    (finding,) = judged(h100s().scale_host(3, 0.5), facts=facts).findings
    assert finding.gpus == [3]
    for part in (
        "GPU 3 (0000:13:00.0) gets 27.",
        "half of its siblings' 55.",
        "x8 of x16; restart the machine, then have the board serviced",
    ):
        assert part in finding.message


def test_half_of_the_gpus_can_be_the_slow_ones():
    machine = h100s()
    for gpu in range(4):
        machine.scale_host(gpu, 0.5)
    assert problems(judged(machine)) == [("fail", [gpu]) for gpu in range(4)]


@pytest.mark.parametrize(("factor", "verdict"), [(0.5, "warn"), (0.2, "fail"), (1.4, "unknown")])
def test_gpus_that_are_all_alike_are_held_against_the_ceiling(factor, verdict):
    machine = h100s()
    machine.host = [value * factor for value in machine.host]
    assert judged(machine).verdict == verdict


@pytest.mark.parametrize(
    ("model", "facts", "advice"),
    [
        ("NVIDIA H100 PCIe", Facts(pcie_width=8, pcie_max_width=16), "x8 of x16; reseat the card."),
        ("NVIDIA H100 PCIe", Facts(pcie_width=8, virtual=True), "x8 of x16; this is a virtual machine"),
        ("NVIDIA H100 PCIe", Facts(pcie_generation=4, pcie_max_generation=5), "runs at Gen4 of Gen5"),
        ("NVIDIA H100 PCIe", Facts(pcie_generation=5, pcie_width=16), "its own link is at full speed"),
        ("NVIDIA H100 80GB HBM3", Facts(), ": look at the link's width and generation under load"),
    ],
)
def test_a_cause_is_named_only_where_the_facts_show_it(model, facts, advice):
    machine = h100s(2).scale_host(1, 0.5)
    machine.model = model
    assert advice in judged(machine, [H2D], {1: facts}).findings[0].message


def test_a_second_fault_does_not_hide_the_first():
    machine = h100s().scale_host(1, 0.5).scale_host(6, 0.7).scale_pairs([2], 0.5).scale_pairs([3], 0.5)
    assert problems(judged(machine.scale_pairs([4, 5], 0.5), [H2D, PEER])) == [
        *(("fail", gpus) for gpus in ([1], [2], [3], [4, 5])),
        ("warn", [6]),
    ]


def test_a_both_ways_figure_convicts_only_where_no_one_way_figure_was_measured():
    slow = h100s().scale_pairs([2], 0.5)
    assert problems(judged(slow, [BOTH])) == [("fail", [2])]
    log = h100s().text([PEER]).partition("NOTE")[0] + slow.text([BOTH]).partition("Device 7")[2].partition("\n")[2]
    assert problems(judge(parse(log.encode())[0])) == [("warn", [2])]


@pytest.mark.parametrize("test", [BOTH, "device_to_device_memcpy_read_sm", "one_to_all_write_sm"])
def test_peer_copies_that_have_all_collapsed_warn_beside_a_healthy_one_way_figure(test):
    slow = h100s().scale_pairs([], 0.02)
    slow.host = [8] * 8
    (output,) = parse(h100s().text([PEER]).encode())
    output.matrices += parse(slow.text([test]).encode())[0].matrices
    assert problems(judge(output)) == [("warn", list(range(8)))]


@pytest.mark.parametrize(("virtual", "verdict"), [(True, "pass"), (False, "warn"), (None, "warn")])
def test_cards_with_no_peer_access_are_ordinary_in_a_virtual_machine(virtual, verdict):
    machine = machines.Machine("pcie", "NVIDIA L40S", [26.8] * 2, {}, [])
    assert judged(machine, facts={0: Facts(virtual=virtual)}).verdict == verdict


@pytest.mark.parametrize(("back", "verdict"), [(26.3, "warn"), (13.1, "fail")])
def test_a_vgpu_is_convicted_only_by_both_directions(back, verdict):
    one, other = (machines.Machine("pcie", "NVIDIA A10-8Q", host, {}, []) for host in ([24, 12], [26.3, back]))
    log = one.text([H2D]).partition("NOTE")[0] + other.text([D2H]).partition("Device 1")[2].partition("\n")[2]
    assert problems(judge(parse(log.encode())[0])) == [(verdict, [1])]


@pytest.mark.parametrize(("count", "verdict"), [(4, "pass"), (5, "warn"), (7, "warn"), (8, "pass")])
def test_a_board_that_lacks_some_of_its_gpus_warns(count, verdict):
    assert judged(h100s(count)).verdict == verdict


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("[CUDA_ERROR_ECC_UNCORRECTABLE] uncorrectable ECC error encountered in expression x", "uncorrectable error"),
        ("ERROR: cudaErrorNvlinkUncorrectable while copying to GPU 1", "uncorrectable error"),
        ("NVML_ERROR: [GPU is lost] in expression x", "lost GPU"),
        ("ASSERT in expression h_errorFlag == 0 in void check()", "corrupt data"),
    ],
)
def test_lost_hardware_fails_and_names_the_test_that_it_ended(error, kind):
    log = h100s(2).text([D2H]).partition("NOTE")[0] + f"Running {PEER}.\n{error}\n"
    finding = judge(parse(log.encode())[0]).findings[0]
    assert (finding.severity, finding.kind, PEER in finding.message) == ("fail", kind, True)


@pytest.mark.parametrize(("fabric", "verdict"), [(None, "pass"), ("not supported", "pass"), ("completed", "fail")])
def test_four_gpus_that_have_joined_a_fabric_are_on_a_switch(fabric, verdict):
    machine = h100s(4)
    machine.peer = dict.fromkeys(machine.peer, 125)
    assert judged(machine, facts=dict.fromkeys(range(4), Facts(health=Health(fabric=fabric)))).verdict == verdict


def test_a_display_card_is_not_counted_with_a_board():
    direct = h100s(4)
    direct.peer = dict.fromkeys(direct.peer, 130)
    assert judged(direct, names=[direct.model] * 4 + ["NVIDIA DGX Display"]).verdict == "pass"
    assert judged(direct, names=[direct.model] * 8).verdict == "fail"
    assert judged(h100s(7), names=[direct.model] * 7 + ["NVIDIA T400"]).verdict == "warn"


@pytest.mark.parametrize(
    ("model", "speeds"),
    [
        ("NVIDIA A100 80GB PCIe", {(1, 2): 260}),
        ("Tesla V100-SXM2-32GB", {(0, 1): 24, (2, 3): 24, (0, 2): 48, (1, 3): 48}),
        ("NVIDIA L40S", {(0, 3): None, (1, 3): None, (2, 3): None}),
    ],
)
def test_a_job_that_sees_four_of_eight_gpus_does_not_fail_for_lacking_their_neighbours(model, speeds):
    peer = {(a, b): speeds.get((min(a, b), max(a, b)), 10) for a in range(4) for b in range(4) if a != b}
    machine = machines.Machine("", model, [0] * 4, peer, [])
    assert judged(machine, [PEER], names=[model] * 8).verdict != "fail"
    assert judged(machine, [PEER], names=[model] * 4).verdict == "fail"


def test_an_old_host_explains_a_slow_link():
    facts = {0: Facts(pcie_generation=3, pcie_max_generation=3, pcie_width=16, pcie_max_width=16)}
    record = judged(h100s(1).scale_host(0, 0.22), facts=facts)
    assert record.verdict == "warn"
    assert "Gen3 of Gen5" in record.findings[0].message


def test_another_process_makes_a_slow_link_unknown_and_is_named():
    record = judged(h100s().scale_host(3, 0.5), facts={3: Facts(processes=["python (pid 42)"])})
    assert problems(record) == [("unknown", [3])]
    assert "python (pid 42)" in record.findings[0].message


def test_confidential_mode_is_slow_by_design():
    assert judged(h100s(1).scale_host(0, 0.1), facts={0: Facts(confidential=True)}).verdict == "pass"


def test_nvml_finds_one_lost_nvlink():
    assert problems(judged(h100s(), facts={gpu: Facts(nvlinks=17 if gpu == 6 else 18) for gpu in range(8)})) == [
        ("fail", [6])
    ]


@pytest.mark.parametrize(("fact", "verdict"), [(Facts(), "fail"), (Facts(mig=True), "pass")])
def test_a_waived_peer_test_on_an_nvlink_board_is_no_pass_unless_mig_is_on(fact, verdict):
    machine = h100s()
    machine.peer = {}
    assert judged(machine, facts={0: fact}).verdict == verdict


def test_a_run_in_which_everything_was_waived_is_unknown():
    assert judged(h100s(1), [PEER]).verdict == "unknown"


def test_an_unknown_model_is_judged_by_its_siblings_and_says_so():
    machine = h100s().scale_host(1, 0.5).scale_pairs([4], 0.5)
    machine.model = "NVIDIA X900"
    record = judged(machine)
    assert problems(record) == [("fail", [1]), ("fail", [4])]
    assert "unknown model" in record.findings[-1].message


@pytest.mark.parametrize("test", [H2D, "host_to_device_memcpy_sm", PEER])
def test_unknown_gpus_that_are_all_far_too_slow_warn(test):
    machine = h100s().scale_pairs([], 0.001)
    machine.model, machine.host = "NVIDIA X900", [0.8] * 8
    assert problems(judged(machine, [test])) == [("warn", list(range(8)))]


def test_most_of_a_board_can_lose_nvlink():
    machine = h100s()
    machine.peer = {pair: value if set(pair) == {0, 1} else 35 for pair, value in machine.peer.items()}
    assert problems(judged(machine)) == [("fail", [gpu]) for gpu in range(2, 8)]


def test_a_board_may_mix_memory_sizes():
    machine = machines.healthy(random.Random(1), "switched", 8, "NVIDIA A100-SXM4-80GB").scale_pairs([7], 0)
    (output,) = parse(machine.text().replace("7: NVIDIA A100-SXM4-80GB", "7: NVIDIA A100-SXM4-40GB").encode())
    assert problems(judge(output)) == [("fail", [7])]
    machine = machines.healthy(random.Random(1), "switched", 8, "NVIDIA A100-SXM4-80GB").scale_host(7, 0.5)
    (output,) = parse(machine.text().replace("7: NVIDIA A100-SXM4-80GB", "7: NVIDIA A100-SXM4-40GB").encode())
    assert problems(judge(output)) == [("fail", [7])]


@pytest.mark.parametrize(("value", "verdict"), [(48, "pass"), (9.5, "warn"), (None, "warn")])
def test_part_of_a_mesh_never_fails_for_lacking_a_link(value, verdict):
    machine = machines.Machine("mesh", "Tesla V100-SXM2-32GB", [12.4] * 2, {(0, 1): value, (1, 0): value}, [])
    assert judged(machine).verdict == verdict


def test_multinode_json_lists_only_one_nodes_gpus():
    document = json.loads(h100s(16).json([PEER]).replace(PEER, f"multinode_{PEER}"))
    del document["nvbandwidth"]["GPU Device list"][8:]
    record = judge(parse(json.dumps(document).encode())[0])
    assert (record.verdict, len(record.gpus)) == ("pass", 16)


def test_a_bridge_that_fell_off_is_found():
    machine = machines.healthy(random.Random(1), "bridged", 8, "NVIDIA A100 80GB PCIe")
    assert problems(judged(machine.scale_pairs([2, 3], 0.09))) == [("fail", [2, 3])]


def test_a_cube_mesh_is_healthy_until_a_pair_loses_a_link():
    peer = {pair: 24.2 * count for (a, b), count in machines.CUBE.items() for pair in ((a, b), (b, a))}
    machine = machines.Machine("mesh", "Tesla V100-SXM2-32GB", [12.4] * 8, peer, [])
    assert judged(machine, [H2D, PEER]).verdict == "pass"
    (unnamed,) = parse(re.sub("Device .*", "", machine.text([H2D, PEER], "v0.10.0")).encode())
    assert judge(unnamed).verdict == "pass"
    assert problems(judged(machine.scale_pairs([1, 5], 0.5), [H2D, PEER])) == [("fail", [1, 5])]


@pytest.mark.parametrize(
    ("test", "usual", "odd"),
    [
        ("all_to_host_memcpy_ce", 44, 20),
        ("host_to_device_bidirectional_memcpy_ce", 50, 24),
        ("host_to_device_memcpy_sm", 51, 25),
        ("one_to_all_write_ce", 370, 180),
        ("host_device_latency_sm", 700, 2500),
    ],
)
def test_a_supporting_test_warns_of_its_own_fault(test, usual, odd):
    machine = h100s()
    machine.host = [usual] * 8
    assert judged(machine, [test]).verdict == "pass"
    machine.host[5] = odd
    assert problems(judged(machine, [test])) == [("warn", [5])]


def test_slow_memory_and_peer_latency_are_found():
    machine = h100s()
    machine.local[2] /= 2
    assert problems(judged(machine, ["device_local_copy"])) == [("fail", [2])]
    assert problems(judged(h100s().scale_pairs([4], 4), ["device_to_device_latency_sm"])) == [("warn", [4])]


@pytest.mark.parametrize(("speed", "kinds"), [(20, ["small buffer"]), (1400, []), (4000, [])])
def test_memory_that_is_slow_with_a_small_buffer_is_unknown(speed, kinds):
    machine = h100s(1)
    machine.local = [speed]
    (output,) = parse(machine.text(["device_local_copy"]).encode())
    output.small_buffer = True
    assert [finding.kind for finding in judge(output).problems] == kinds


@pytest.mark.parametrize(
    ("table", "fits"), [("h100", True), ("H100 SXM", True), ("H100 SXM4", False), ("H100 PCIe", False), ("H10", False)]
)
def test_a_floor_holds_for_the_model_that_its_table_names(table, fits):
    assert judged(h100s(2), floors={f"{table}/{H2D}": 60}).verdict == ("fail" if fits else "pass")


def test_a_site_floor_fails_a_link_that_the_judge_would_pass():
    record = judged(h100s(2).scale_host(1, 0.9), floors={H2D: 52, "device_local_copy": 1})
    assert problems(record) == [("fail", [1])]
    assert "not measured: device_local_copy" in record.findings[-1].message


def test_exit_codes_follow_the_gravest_verdict(project):
    project.write(
        {"good": h100s().text(), "date=1/bad": h100s().scale_host(0, 0.5).text(), "cut": h100s().text()[:500]}
    )
    project.doit("judge", "good")
    project.doit("judge", "good", "cut", code=2)
    assert [each["verdict"] for each in project.doit("judge", "cut", "date=1/bad", "format=json", code=1).records] == [
        "unknown",
        "fail",
    ]
    project.doit("judge", code=3)
    assert not (project.root / ".work").exists()


def test_a_folder_is_its_own_baseline(project):
    nodes = {f"gpu{number:02}": h100s(7 if number == 4 else 8, f"gpu{number:02}", number) for number in range(1, 13)}
    nodes["gpu09"].host = [value / 2 for value in nodes["gpu09"].host]
    project.write({f"logs/{name}.log": machine.text() for name, machine in nodes.items()} | {"logs/gpu13.log": ""})
    text = project.doit("judge", "logs", code=1).stdout
    for line in (
        "fail: missing GPU (1): gpu04",
        "fail: slower than like nodes (1): gpu09",
        "unknown: unreadable (1): gpu13",
    ):
        assert line in text
    assert "pass (10): gpu[01-03,05-08,10-12]" in text


def test_a_test_that_is_newer_than_our_table_is_recorded_and_said_to_be_unjudged():
    log = h100s().scale_host(3, 0.1).text([H2D]).replace(H2D, "host_to_cache_prefetch")
    (output,) = parse(log.encode())
    record = judge(output)
    assert (record.verdict, len(record.measurements)) == ("warn", 8)
    assert "not know what host_to_cache_prefetch measures" in record.findings[0].message
