"""Ports against their own past and against like nodes, with a clock that the tests set."""

import pytest

from adapters import printed, rails
from doit_cuda._judge import fault_closing, fault_opening, port_history
from doit_cuda._judge.like_nodes import LikeNodes, profile
from doit_cuda._judge.verdict import judge
from doit_cuda._model.observation import Observation
from doit_cuda._model.record import timestamp
from judging import facts_in

MINUTE = 60


class Node:
    def __init__(self, name="a"):
        self.name, self.adapters, self.known, self.now, self.boot = name, rails(), [], 1e9, "first"
        self.check()

    def check(self, after=MINUTE):
        self.now += after
        machine = facts_in(printed(self.adapters, "sysfs"))._replace(lists_all_ports=True, boot=self.boot)
        self.known = port_history.updated(self.known, machine, [], self.now)
        machine = port_history.compared(machine, self.known)
        self.record = judge(Observation(None, machine, host=self.name, time=timestamp(self.now)))
        self.record.boot = self.boot
        return problems(self.record)

    def fault(self):
        ((_, fault),) = fault_opening.faults_in(self.record)
        return fault

    def closes(self, fault):
        return bool(fault_closing.closed_by(self.record, fault))


def problems(record):
    return [(each.severity, each.kind, *each.ports) for each in record.problems]


def test_a_slower_port_fails_until_it_has_its_rate_again_even_if_the_past_is_lost():
    node = Node()
    for adapter in node.adapters:
        adapter.rate = 200
    assert node.check() == node.check(after=1e7) == [("fail", "slow port", f"mlx5_{n} port 1") for n in range(4)]
    fault = next(fault_opening.faults_in(node.record))[1]
    node.known = []
    assert (node.check(), node.closes(fault)) == ([], False)
    node.adapters = rails()
    assert (node.check(), node.closes(fault)) == ([], True)


def test_a_vanished_adapter_is_known_by_its_address_when_the_names_shift():
    node = Node()
    gone = node.adapters.pop(1)
    node.adapters[1].name, node.adapters[2].name, node.boot = "mlx5_1", "mlx5_2", "second"
    assert node.check() == [("fail", "port down", "mlx5_1 port 1")]
    fault = node.fault()
    assert (fault.port.address, node.closes(fault)) == (gone.address, False)
    node.adapters = rails()
    assert (node.check(), node.closes(fault)) == ([], True)


def test_new_addresses_and_virtual_functions_that_come_and_go_cost_nothing():
    node = Node()
    node.adapters += rails(2, first=4, is_virtual=True)
    assert node.check() == []
    node.adapters = rails()
    for adapter in node.adapters:
        adapter.address = f"1{adapter.address[1:]}"
    assert node.check() == []
    node.adapters = rails(1, first=4, is_virtual=True)  # as a container sees the node
    assert node.check() == []


def test_a_link_that_went_down_fails_for_an_hour():
    node = Node()
    node.adapters[0].counters["link_downed"] = 1
    assert node.check() == [("fail", "flapping port", "mlx5_0 port 1")]
    fault = node.fault()
    node.adapters[0].counters["link_downed"] = 2
    node.check(after=50 * MINUTE)
    assert (len(node.check(after=50 * MINUTE)), node.closes(fault)) == (1, False)
    assert (node.check(after=11 * MINUTE), node.closes(fault)) == ([], True)


def test_plugging_a_cable_in_again_is_no_new_failure():
    for bad in ({"state": "down"}, {"rate": 200}):
        node = Node()
        vars(node.adapters[0]).update(bad)
        assert len(node.check()) == 1
        node.adapters = rails()
        node.adapters[0].counters |= {"link_downed": 2, "symbol_error": 900}
        assert node.check() == []


@pytest.mark.parametrize(("drops", "expected"), [(1, []), (20, [("fail", "flapping port", "mlx5_0 port 1")])])
def test_a_port_that_flapped_before_a_check_saw_it_down_is_not_cleared_by_coming_back(drops, expected):
    node = Node()
    adapter = node.adapters[0]
    adapter.state, adapter.counters["link_downed"] = "down", drops
    assert node.check() == node.check() == [("fail", "port down", "mlx5_0 port 1")]
    adapter.state = "active"
    adapter.counters |= {"link_downed": 50, "symbol_error": 5000}
    assert node.check() == expected
    assert node.check(after=60 * MINUTE) == []


def test_symbol_errors_are_added_up_over_frequent_checks():
    node, seen = Node(), []
    for _ in range(4):
        node.adapters[0].counters["symbol_error"] += 40
        seen.append(node.check())
    assert seen == [[], [], [], [("fail", "port errors", "mlx5_0 port 1")]]


def test_symbol_errors_below_the_limit_never_fail():
    node = Node()
    for minutes in (*[7] * 30, 600):
        node.adapters[0].counters["symbol_error"] += minutes * 2
        assert node.check(after=minutes * MINUTE) == []


def test_counts_from_before_the_first_check_or_from_a_boot_cost_nothing():
    node = Node()
    node.adapters[0].counters["link_downed"], node.boot = 5, "second"
    assert node.check() == []


def test_a_rise_shows_after_a_reset_of_the_counter_and_after_a_check_that_could_not_read_it():
    node = Node()
    counters = node.adapters[0].counters
    counters["symbol_error"], node.boot = 9000, "second"
    node.check()
    counters["symbol_error"], counters["link_error_recovery"] = 0, "N/A (no PMA)"
    assert node.check() == []
    counters["symbol_error"], counters["link_error_recovery"] = 500, 1
    assert [each[0] for each in node.check()] == ["fail", "warn"]


def among(fleets):
    records = [judge(Observation(None, facts_in(printed(each)), host=f"n{n}")) for n, each in enumerate(fleets)]
    like_nodes = LikeNodes(map(profile, records))
    return [problems(judge(each, like_nodes=like_nodes)) for each in records]


def test_like_nodes_show_a_missing_port_and_a_node_that_is_evenly_slow():
    assert among([rails(3), rails(), rails()]) == [[("warn", "odd port", "mlx5_3 port 1")], [], []]
    assert among([rails(1, rate=200), rails(1), rails(1)])[0] == [("warn", "odd port", "mlx5_0 port 1")]


def test_a_port_that_is_down_on_most_like_nodes_is_unused_by_design():
    design, worse = rails(), rails()
    design[3].state = worse[3].state = worse[2].state = "down"
    found = among([design, design, design, worse])
    assert found[:3] == [[], [], []]
    assert ("warn", "odd port", "mlx5_2 port 1") in found[3]


def test_nodes_that_each_lost_another_rail_are_no_design():
    fleet = [rails(8) for _ in range(5)]
    for adapters, lost in zip(fleet, (0, 3, 5), strict=False):
        adapters[lost].state = "down"
    assert among(fleet) == [*([("warn", "odd port", f"mlx5_{lost} port 1")] for lost in (0, 3, 5)), [], []]


@pytest.mark.parametrize("link_layer", ["InfiniBand", "Ethernet"])
def test_a_fabric_that_is_down_on_all_nodes_is_no_design(link_layer):
    management = rails(1, first=8, link_layer="Ethernet", chip="MT4125", rate=100)
    node = [*rails(8, state="down", link_layer=link_layer), *management]
    assert [len(found) for found in among([node] * 3)] == [8, 8, 8]


def test_two_kinds_of_server_are_not_held_against_each_other():
    assert among([rails(2)] * 3 + [rails()] * 4) == [[]] * 7
