"""Saved output of ibstat and ibstatus, and listings of /sys/class/infiniband."""

import csv

import pytest

import doit_cuda
import nodes
import smi
from adapters import printed, rails
from doit_cuda._model.gpu import Gpu
from judging import facts_in, judge

FORMS = ["ibstat", "ibstatus", "sysfs"]


def judged(text):
    (record,) = doit_cuda.judge(text.encode())
    return record


def problems(record):
    return [(each.severity, each.kind, *each.ports) for each in record.problems]


def with_one(count=4, **facts):
    adapters = rails(count)
    vars(adapters[2]).update(facts)
    return adapters


def storage(count, **facts):
    return rails(count, first=20, **{"link_layer": "Ethernet", "chip": "MT4125", "rate": 100} | facts)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_ports(form):
    record = judged(printed([*rails(1), *storage(1, state="down", rate=2.5)], form))
    assert [(each.name, each.state, each.physical_state, each.rate, each.link_layer) for each in record.ports] == [
        ("mlx5_0 port 1", "active", "linkup", 400, "infiniband"),
        ("mlx5_20 port 1", "down", "polling", 2.5, "ethernet"),
    ]
    assert (record.verdict, record.checks) == ("pass", ["network ports"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("facts", "kind"),
    [({"state": "down"}, "odd port"), ({"rate": 200}, "odd port"), ({"state": "init"}, "port not configured")],
)
def test_a_port_that_differs_from_its_like_ports_is_named(form, facts, kind):
    record = judged(printed(with_one(**facts), form))
    assert problems(record) == [("warn", kind, "mlx5_2 port 1")]
    assert record.problems[0].subject == "port"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("link_layer", ["InfiniBand", "Ethernet"])
def test_more_rails_that_are_down_never_give_a_pass(form, link_layer):
    adapters = rails(8, link_layer=link_layer)
    others = storage(2) if form != "ibstatus" or link_layer == "InfiniBand" else []
    for count, adapter in enumerate(adapters, 1):
        adapter.state = "down"
        assert len(judged(printed([*adapters, *others], form)).problems) == count


@pytest.mark.parametrize("form", FORMS)
def test_slower_and_unused_ports_of_another_type_pass(form):
    assert judged(printed([*rails(8, link_layer="Ethernet"), *storage(4)], form)).verdict == "pass"
    assert judged(printed([*rails(8), *storage(4, state="down")[1:], *storage(1)], form)).verdict == "pass"


def test_second_ports_that_are_all_uncabled_bonds_and_virtual_functions_pass():
    seconds, virtual = rails(4, first=4, state="down"), rails(3, first=8, state="down", is_virtual=True)
    for first, second in zip(rails(), seconds, strict=True):
        second.address = f"{first.address[:-1]}1"
    (bond,) = rails(1, first=12, rate=200)
    bond.name = "mlx5_bond_0"
    assert judged(printed([*rails(), *seconds, *virtual, bond], "sysfs")).verdict == "pass"


def test_a_file_with_no_active_port_warns_unless_it_also_has_gpus():
    text = printed(storage(2, state="down"))
    assert judged(text).verdict == "warn"
    assert judged(nodes.healthy("a").xml() + text).verdict == "pass"


def test_an_efa_adapter_has_no_type_or_counters_and_passes():
    files = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "100 Gb/sec (4X EDR)", "link_layer": "Unknown"}
    record = judged("".join(f"/sys/class/infiniband/rdmap1s0/ports/1/{name}:{text}\n" for name, text in files.items()))
    assert (record.verdict, [each.kind for each in record.findings]) == ("pass", ["no port counters"])


def test_old_counts_are_a_note_and_a_full_counter_warns():
    adapters = with_one(counters={"symbol_error": 65535})
    adapters[0].counters = {"link_downed": 3, "symbol_error": "N/A (no PMA)"}
    record = judged(printed(adapters, "sysfs"))
    assert record.ports[0].counters == {"link_downed": 3}
    assert problems(record) == [("warn", "full port counter", "mlx5_2 port 1")]


def test_an_adapter_with_two_ports_is_read_also_through_grep():
    text = "CA 'mlx4_0'\n" + "".join(f"Port {n}:\nState: Active\nRate: {rate}\n" for n, rate in ((1, 56), (2, 40)))
    filtered = "".join(line for line in text.splitlines(True) if "Port" not in line)
    assert problems(judged(text)) == problems(judged(filtered)) == [("warn", "odd port", "mlx4_0 port 2")]


@pytest.mark.parametrize("form", FORMS)
def test_each_host_behind_pdsh_or_clush_has_its_record(form):
    texts = {"gpu1": printed(rails(), form), "gpu2": printed(with_one(rate=200), form), "gpu3": "sh: not found\n"}
    pdsh = "".join(f"{host}: {line}\n" for host, text in texts.items() for line in text.splitlines())
    clush = "".join(f"{'-' * 15}\n{host}\n{'-' * 15}\n{text}" for host, text in texts.items())
    for text in (pdsh, clush):
        verdicts = {each.host: each.verdict for each in doit_cuda.judge(text.encode())}
        assert verdicts == {"gpu1": "pass", "gpu2": "warn", "gpu3": "unknown"}


@pytest.mark.parametrize("form", FORMS)
def test_ports_are_judged_beside_nvidia_smi_and_nvbandwidth(form):
    node, ports = nodes.healthy("a"), printed(with_one(state="down"), form)
    for text in (node.xml() + ports, ports + node.xml(), node.machine.text() + ports + node.xml()):
        record = judged(text)
        assert problems(record) == [("warn", "odd port", "mlx5_2 port 1")]
        assert {"counters", "network ports"} <= set(record.checks)


@pytest.mark.parametrize("form", FORMS)
def test_a_ports_state_is_not_taken_for_that_of_the_nvlink_fabric(form):
    text = f"{smi.plain().rstrip()}\n    Fabric\n        State : Completed\n        Status : Success\n"
    assert judged(text + printed(rails(), form)).gpus[-1].health.fabric == "completed"


@pytest.mark.parametrize("first", FORMS)
@pytest.mark.parametrize("second", FORMS)
def test_a_second_listing_hides_nothing(first, second):
    bad, good = printed(with_one(state="down"), first), printed(rails(), second)
    assert problems(judged(bad + good)) == problems(judged(good + bad)) == [("warn", "odd port", "mlx5_2 port 1")]


@pytest.mark.parametrize("form", ["ibstat", "ibstatus"])
def test_output_that_is_cut_within_a_port_is_unknown(form):
    text = printed(rails(), form).rstrip()
    for end in range(text.index("\n", text.index("mlx5_3")), len(text)):
        assert [each.severity for each in judged(text[:end]).problems] == ["unknown"], text[:end]


def test_ibstat_that_stops_at_an_error_is_unknown():
    record = judged(printed(rails()) + "ibpanic: [1] main: stat of IB device 'mlx5_4' failed: No such file\n")
    assert record.verdict == "unknown"
    assert "mlx5_4" in record.findings[0].message


def test_the_public_outputs_get_their_verdicts(shared):
    rows = list(csv.DictReader((shared / "public/network.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        record = judged((shared / "public/network" / row["file"]).read_text())
        assert record.verdict in row["right verdict"].split("|"), row["file"]
        assert row["must say"] in " ".join(each.message for each in record.findings)


def test_healthy_ports_give_no_pass_for_gpus_without_counters():
    record = judge(None, facts_in(printed(rails()))._replace(gpus=[Gpu(0, "NVIDIA A40-16Q")]))
    assert problems(record) == [("unknown", "no counters")]
