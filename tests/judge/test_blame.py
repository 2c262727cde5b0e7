"""The rule of blame, on pairs that are written out, and with the schedule on simulated fleets."""

import runpy
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doit_cuda._judge import network_paths, network_run
from doit_cuda._judge.blame import Blame
from doit_cuda._model.finding import RANK, worst
from doit_cuda._model.pair import End, Outcome, Pair
from doit_cuda._model.port import Port
from doit_cuda._model.route import LastCollective, Route
from doit_cuda._run.network import nccl_log
from projects import REPOSITORY

SIMULATION = runpy.run_path(str(REPOSITORY / "benchmarks/blame.py"))


def make_pair(nodes, result, number=1):
    first, second = map(End, nodes)
    if isinstance(result, Outcome):
        return Pair(first, second, result, round=number)
    return Pair(first, second, Outcome.OK, result, result, round=number)


def all_pairs(nodes, **results):
    """Every pair gets 48 GB/s, but for those that are named, such as ab=12."""
    return [make_pair(pair, results.get("".join(pair), 48)) for pair in combinations(nodes, 2)]


def problems(pairs):
    by_node = network_paths.assess(Blame(pairs), "", network_paths.Tests("send", "receive"))
    found = {node: [each for each in paths.findings if each.is_problem] for node, paths in by_node.items()}
    return {node: f"{each[0].severity}: {each[0].kind}" for node, each in found.items() if each}


def test_one_bad_pair_of_two_good_nodes_blames_neither():
    assert problems(all_pairs("abcdefgh", ab=12)) == dict.fromkeys("ab", "warn: slow pair of nodes")
    assert problems(all_pairs("abcde", ab=Outcome.DEAD)) == dict.fromkeys("ab", "unknown: failed pair of nodes")


def test_a_slow_pair_that_goes_well_when_repeated_was_noise_but_wrong_data_never_is():
    again = [make_pair("ab", 48, number=2)]
    assert problems(all_pairs("abcde", ab=12) + again) == {}
    assert problems(all_pairs("abcde", ab=Outcome.DEAD) + again) == dict.fromkeys("ab", "warn: unsteady pair")
    assert problems(all_pairs("abcde", ab=Outcome.WRONG_DATA) + again).keys() == {"a", "b"}


def test_a_node_that_fails_with_only_some_partners_is_named_and_not_failed():
    dead = Outcome.DEAD
    assert problems(all_pairs("abcdef", ab=dead, ac=dead, ad=dead)) == {"a": "unknown: dead network link"}
    wrong = Outcome.WRONG_DATA
    assert problems(all_pairs("abcdef", ab=wrong, ac=wrong)) == {"a": "fail: wrong data over the network"}


def test_a_dead_way_between_two_racks_fails_no_node():
    found = problems(all_pairs("abcdefgh", **{one + other: Outcome.DEAD for one in "abcde" for other in "fgh"}))
    assert found.keys() >= set("fgh") and all(text.startswith("unknown") for text in found.values())


def test_a_node_that_met_only_bad_partners_is_not_blamed_and_does_not_pass():
    pairs = [*all_pairs("abcd", ab=5, ac=5, ad=5), make_pair("ae", 5)]
    assert problems(pairs) == {"a": "fail: slow network link", "e": "unknown: no good partner"}


def test_a_hang_among_the_witnesses_does_not_count_against_the_hardware():
    assert problems(all_pairs("abcd", ab=Outcome.HUNG, ac=Outcome.HUNG, ad=5)) == {"a": "unknown: network test hung"}


def test_half_the_rate_fails_in_a_quiet_fleet_and_warns_in_a_noisy_one():
    halved = {f"a{other}": 24 for other in "bcdef"}
    assert problems(all_pairs("abcdef", **halved)) == {"a": "fail: slow network link"}
    assert problems(all_pairs("abcdef", **halved, bc=26, de=30)) == {"a": "warn: slow network link"}


@given(st.lists(st.sampled_from([48, 40, 24, 10, 1]), min_size=6, max_size=9), st.data())
def test_making_a_minority_of_nodes_slower_never_improves_their_verdict(rates, data):
    def verdict(node):
        pairs = [make_pair((str(a), str(b)), min(rates[a], rates[b])) for a, b in combinations(range(len(rates)), 2)]
        return worst(text.partition(":")[0] for name, text in problems(pairs).items() if name == str(node))

    rates += [48] * len(rates)
    node = data.draw(st.integers(0, len(rates) // 2 - 1))
    before = verdict(node)
    rates[node] *= data.draw(st.floats(0.01, 1))
    assert RANK[verdict(node)] >= RANK[before]


@pytest.mark.parametrize("spread", SIMULATION["SPREADS"].values())
@pytest.mark.parametrize("size", [63, 256])
def test_simulated_fleets_have_their_bad_nodes_named_and_no_healthy_one_failed(spread, size):
    rounds, verdicts = SIMULATION["count"](size, 20, spread, list(SIMULATION["FAULTS"]))
    healthy = verdicts.pop("healthy")
    bad = sum(verdicts.values(), Counter())
    assert max(rounds) <= 4 and healthy["pass"] >= 0.99 * healthy.total() and not healthy["fail"]
    assert bad.total() > 20 and not bad["pass"] and not verdicts["hung"]["fail"]


def live_problems(route, ports, collective=None):
    pairs = all_pairs("abc")
    assessment = network_run.Assessment(Blame(pairs), dict.fromkeys(map(End, "abc"), route), collective, on_gpus=True)
    return [f"{each.severity}: {each.kind}" for each in assessment.of_node("a", ports, []).findings if each.is_problem]


def test_sockets_warn_only_beside_an_active_rdma_port():
    sockets = Route("Socket", "eth0")
    assert live_problems(sockets, [Port("mlx5_0", state="active", rate=400)]) == ["warn: sockets beside RDMA"]
    assert live_problems(sockets, [Port("mlx5_0", state="down", rate=400)]) == []


def test_nodes_that_are_all_far_below_their_ports_rate_warn():
    route = Route("IB", "mlx5_0")
    assert live_problems(route, [Port("mlx5_0", state="active", rate=400)]) == []
    assert live_problems(route, [Port("mlx5_0", state="active", rate=800)]) == ["warn: far below the port's rate"]


def test_a_slow_or_failed_collective_never_passes_and_never_fails():
    def after(outcome, rate):
        return live_problems(Route("IB"), [], LastCollective(outcome, "", dict.fromkeys("abc", rate)))

    assert after(Outcome.OK, 40) == []
    assert after(Outcome.OK, 5) == ["warn: slow collective"]
    assert after(Outcome.HUNG, 0) == ["unknown: collective failed"]


@pytest.mark.parametrize(
    ("channel", "route"),
    [
        ("[send] via NET/IB/1/GDRDMA", Route("IB", "mlx5_3", is_direct=True)),
        ("[send] via NET/IB/0(4)/GDRDMA/Shared", Route("IB", "mlx5_0", is_direct=True)),
        ("[receive] via NET/IB/0", Route("IB", "mlx5_0")),
        ("[send] via NET/IB/2/GDRDMA(PCI)", Route("IB", "mlx5_0+mlx5_3", is_direct=True)),
        ("[send] via NET/AWS Libfabric/3/GDRDMA", Route("AWS Libfabric", is_direct=True)),
        ("via P2P/MNNVL", Route("P2P")),
    ],
)
def test_nccls_log_names_the_transport_and_the_adapter(channel, route):
    log = [
        "n1:5:5 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_3:1/RoCE [RO]; OOB eth0:192.0.2.1<0>",
        "n1:5:5 [0] NCCL INFO NET/IB : Made virtual device [2] name=mlx5_0+mlx5_3 speed=400000 ndevs=2",
        f"n1:5:5 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] {channel}",
    ]
    assert nccl_log.read_route(log) == route
