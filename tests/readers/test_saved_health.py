"""`doit judge` on what nvidia-smi and the kernel printed."""

import re

import pytest

import doit_cuda
from machines import H2D, h100s
from projects import DATA

XML = (DATA / "nvidia-smi.xml").read_text()
GSP = "NVRM: Xid (PCI:0000:9b:00): 119, pid=7, Timeout\n"


def edited(**values):
    text = XML
    for tag, value in values.items():
        text, count = re.subn(f"<{tag}>[^<]*", f"<{tag}>{value}", text, count=1)
        assert count
    return text


def judged(text):
    (record,) = doit_cuda.judge(text.encode())
    return record


def kinds(record):
    return [(each.severity, each.kind) for each in record.findings]


def links(index, up, errors=0):
    states = "".join(f"\t Link {link}: {'26.562 GB/s' if link < up else '<inactive>'}\n" for link in range(18))
    name = f"GPU {index}: NVIDIA H100 80GB HBM3 (UUID: GPU-{index})\n"
    return f"{name}{states}{name}\t Link 0: Replay Errors: 0\n\t Link 0: Recovery Errors: {errors}\n"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, []),
        ({"remapped_row_failure": "Yes"}, [("fail", "failed row remapping")]),
        ({"sram_uncorrectable_parity": 1}, [("fail", "uncorrectable error")]),
        ({"sram_threshold_exceeded": "Yes"}, [("fail", "worn memory")]),
        ({"gpu_recovery_action": "Drain and Reset"}, [("fail", "recovery needed")]),
        ({"gpu_recovery_action": "Drain P2P"}, [("warn", "recovery needed")]),
        ({"remapped_row_unc": 2}, [("note", "repaired memory")]),
        ({"remapped_row_unc": 2, "remapped_row_pending": "Yes"}, [("warn", "repair pending")]),
        ({"clocks_event_reason_hw_power_brake_slowdown": "Active"}, [("warn", "power brake")]),
        ({"clocks_event_reason_sw_power_cap": "Active", "replay_counter": 3}, []),
        ({"gpu_temp_tlimit": "-1 C"}, [("warn", "thermal slowdown")]),
        ({"current_power_limit": "350.00 W", "requested_power_limit": "350.00 W"}, [("note", "power limit")]),
        ({"current_power_limit": "350.00 W"}, [("warn", "power limit")]),
        ({"dram_uncorrectable": "GPU requires reset"}, [("fail", "recovery needed")]),
        ({"state": "GPU requires reset"}, [("fail", "recovery needed")]),
        ({"remapped_row_failure": "Unknown Error"}, [("unknown", "no counters")]),
        ({"fan_speed": "Unknown Error"}, []),
        ({"ecc_object": "Corrupted infoROM"}, [("warn", "corrupted infoROM")]),
        ({"memory_temp": "105 C"}, [("warn", "hot memory")]),
        ({"memory_temp": "90 C"}, []),
        ({"state": "Completed", "incorrect_configuration": "No Partition"}, [("fail", "NVLink fabric")]),
        ({"state": "Completed", "incorrect_configuration": "None"}, []),
        ({"state": "Not Started"}, [("fail", "NVLink fabric")]),
        ({"current_link_width": "8x"}, [("warn", "narrowed host link")]),
    ],
)
def test_the_xml_alone_gets_a_verdict(values, expected):
    record = judged(edited(**values))
    assert (kinds(record), record.checks) == (expected, ["counters"])
    assert record.gpus[0].uuid.startswith("GPU-")


def test_an_xml_and_a_text_that_are_cut_short_are_refused_with_the_cause():
    assert "not the whole output" in judged(XML[:5000]).findings[0].message
    assert "cut short" in judged("==============NVSMI LOG==============\nDriver Version : 580\n").findings[0].message


def test_facts_beside_or_within_a_log_fail_it_though_its_links_are_fast(tmp_path):
    bad = edited(dram_uncorrectable=37)
    (tmp_path / "a.txt").write_text(h100s(1).text())
    (tmp_path / "a.xml").write_text(bad)
    (tmp_path / "b.txt").write_text(h100s(1).text() + bad)
    assert [kinds(record)[0] for record in doit_cuda.judge(tmp_path)] == [("fail", "uncorrectable error")] * 2


def test_of_repeated_answers_the_rise_counts():
    assert kinds(judged(XML + edited(replay_counter=200))) == [("fail", "PCIe replays")]


@pytest.mark.parametrize(
    ("log", "verdict"),
    [
        (GSP, "fail"),
        (f"{GSP}Linux version 6.8.0\nNVRM: loading NVIDIA UNIX Open Kernel Module\n", "warn"),
        (f"NVRM: loading NVIDIA UNIX Open Kernel Module\n{GSP}", "fail"),
        (GSP + "NVRM: Xid (PCI:0000:9b:00): 154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)\n", "warn"),
        ("NVRM: loading NVIDIA UNIX Open Kernel Module\n", "pass"),
        ("NVRM: Xid (PCI:0000:9b:00): 13, pid=7, Graphics Exception\n" * 3, "pass"),
        ("NVRM: Xid (0000:9b:00): 48, An uncorrectable double bit error\n", "fail"),
        ("NVRM: Xid (PCI:0000:9b:00): 145, RLW_SRC_TRACK Nonfatal XC0\n", "warn"),
        ("NVRM: Xid (PCI:0000:9b:00): 999, new\n", "warn"),
        ("NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus.\n", "fail"),
        ("NVRM: The NVIDIA GPU 0000:9b:00.0\nNVRM: installed in this system has\nNVRM: fallen off the bus\n", "fail"),
        ("nvidia-nvswitch3: SXid (PCI:0000:c7:00.0): 20034, Fatal, Link 30 LTSSM Fault Up\n", "fail"),
        ("nvidia-nvswitch3: SXid (PCI:0000:c7:00.0): 12028, Non-fatal, Link 32 egress error\n", "pass"),
        ("Linux version 6.8.0\n", "unknown"),
    ],
)
def test_a_kernel_log_gets_a_verdict(log, verdict):
    assert judged(log).verdict == verdict


@pytest.mark.parametrize("prefix", ["{}: [ 12.5] ", "Dec 27 10:00:00 {} kernel: "])
def test_a_kernel_log_of_many_hosts_gives_each_its_own(prefix):
    log = prefix.format("n1") + GSP + prefix.format("n2") + "NVRM: loading NVIDIA UNIX Kernel Module\n"
    assert [(record.host, record.verdict) for record in doit_cuda.judge(log.encode())] == [
        ("n1", "fail"),
        ("n2", "pass"),
    ]


def test_what_pdsh_gathered_from_nvidia_smi_gives_each_host_its_own():
    answers = zip(XML.splitlines(), edited(current_ecc="Disabled").splitlines(), strict=True)
    log = "".join(f"n1: {first}\nn2: {second}\n" for first, second in answers)
    assert [(record.host, record.verdict) for record in doit_cuda.judge(log.encode())] == [
        ("n1", "pass"),
        ("n2", "warn"),
    ]


def test_lists_of_nvlinks_show_lost_links_and_errors():
    record = judged("".join(links(index, 17 if index == 5 else 18, errors=int(index == 2)) for index in range(8)))
    assert [(each.severity, each.gpus) for each in record.findings] == [("fail", [5]), ("warn", [2])]


@pytest.mark.parametrize(
    ("name", "verdict", "said"),
    [
        ("smi-q-x-gcp-a2-megagpu-16g.xml", "pass", "GPU 12 (0000:80:04.0) has remapped rows: 3"),
        ("xid-119-dmesg.log", "fail", "Xid 119"),
        ("xid-149-154-nvlink.txt", "fail", "Xid 149"),
        ("xid-63.txt", "warn", "remapped"),
        ("nvlink-s-a100.txt", "pass", ""),
        ("nvlink-s-all-inactive.txt", "fail", "GPU 6: 0 of 12"),
    ],
)
def test_public_outputs_get_their_verdicts(shared, name, verdict, said):
    (record,) = doit_cuda.judge(shared / "public/other" / name)
    assert record.verdict == verdict
    assert said in " ".join(each.message for each in record.findings)


def test_the_counters_fail_no_rented_machine(shared):
    verdicts = {doit_cuda.judge(path)[0].verdict for path in (shared / "public/cloud").glob("*.xml")}
    assert verdicts == {"pass", "warn", "unknown"}  # a vGPU has no counters


@pytest.mark.parametrize(("code", "verdict"), [(64, "fail"), (119, "warn")])
def test_a_failed_remapping_is_not_over_when_the_driver_asks_for_no_recovery(code, verdict):
    assert judged(f"{XML}NVRM: Xid (PCI:0000:00:06): {code}, pid=7\n").verdict == verdict


@pytest.mark.parametrize(
    ("facts", "where", "expected"),
    [
        ("", "GPU 0000:9b:00.0: ", ("fail", "lost GPU")),
        ("", "", ("fail", "lost GPU")),
        (XML, "GPU 0000:9b:00.0: ", ("fail", "lost GPU")),
        (XML, "GPU 0000:00:06.0: ", ("warn", "minor or past Xid")),
    ],
    ids=["alone", "no address", "not listed", "answers now"],
)
def test_a_gpu_that_the_driver_could_not_start_fails_until_it_answers(facts, where, expected):
    record = judged(f"{facts}[ 9.1] NVRM: {where}RmInitAdapter failed! (0x24:0x72:1568)\n")
    assert kinds(record) == [expected]
    assert "RmInitAdapter" in record.findings[0].message


LOADED = "NVRM: loading NVIDIA UNIX Open Kernel Module\n"
NO_HANDLE = "Unable to determine the device handle for GPU1: 0000:C1:00.0: "
PARTS = {
    "cut after another": (XML + XML[:5000], [("unknown", "unreadable")]),
    "cut before another": (XML[:5000] + XML, [("unknown", "unreadable")]),
    "start cut off": (XML + XML[5000:], [("unknown", "unreadable")]),
    "cut after a benchmark": (h100s(1).text([H2D]) + XML[:5000], [("warn", "facts not used")]),
    "cut after a faulty GPU": (
        edited(remapped_row_failure="Yes").partition("</nvidia_smi_log>")[0],
        [("fail", "failed row remapping"), ("unknown", "unreadable")],
    ),
    "plain text": (f"====NVSMI LOG====\nDRAM Uncorrectable : 37\n{LOADED}", [("unknown", "unreadable")]),
    "no driver": (f"NVIDIA-SMI has failed because it couldn't communicate.\n{LOADED}", [("unknown", "unreadable")]),
    "no handle": (f"{NO_HANDLE}Unknown Error\n", [("fail", "lost GPU")]),
    "no power": (
        f"{NO_HANDLE}Unable to communicate with GPU because it is insufficiently powered.\n",
        [("fail", "lost GPU")],
    ),
    "no permission": (f"{NO_HANDLE}Insufficient Permissions\n{XML}", []),
    "not listed": (edited(attached_gpus=8), [("warn", "missing GPU")]),
    "lost and not listed": (f"{NO_HANDLE}GPU is lost\n{edited(attached_gpus=2)}", [("fail", "lost GPU")]),
    "infoROM": (f"{XML}WARNING: infoROM is corrupted at gpu 0000:00:06.0\n", [("warn", "corrupted infoROM")]),
}


@pytest.mark.parametrize(("text", "expected"), PARTS.values(), ids=PARTS)
def test_nothing_that_nvidia_smi_said_or_left_out_goes_unmentioned(text, expected):
    assert kinds(judged(text)) == expected


WEEK_LATER = "Fri Jan  1 09:52:12 2027"


@pytest.mark.parametrize(("replays", "verdict"), [(40, "pass"), (400_000, "fail")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_rise_is_held_against_the_time_between_the_answers(replays, verdict, order):
    record = judged("".join([XML, edited(replay_counter=replays, timestamp=WEEK_LATER)][::order]))
    health = record.gpus[0].facts.health
    assert (record.verdict, health.pcie_replays, health.seconds) == (verdict, replays, 7 * 86400)


def states(numbers=range(18), host="a", changed=()):
    """`changed` gives (GPU, link) another state, or None for no line."""
    lines = []
    for index in range(8):
        own = {link: dict(changed).get((index, link), "26.562 GB/s") for link in numbers}
        lines.append(f"GPU {index}: NVIDIA H100 80GB HBM3 (UUID: GPU-{host}{index})\n")
        lines += [f"\t Link {link}: {state}\n" for link, state in own.items() if state]
    return "".join(lines)


NOT_LISTED, LINK_LOST = ("unknown", "NVLinks not listed"), ("fail", "slow peer links")
LISTS = {
    "one link": (states([0]), [NOT_LISTED]),
    "another link": (states([7]), [NOT_LISTED]),
    "the first links": (states(range(3)), [NOT_LISTED]),
    "one link, which is down": (states([7], changed={(2, 7): "<inactive>"}), [LINK_LOST, NOT_LISTED]),
    "a line is missing": (states(changed={(7, 4): None}), [LINK_LOST]),
    "a last line is missing": (states(changed={(3, 17): None}), [LINK_LOST]),
    "cut after a name": (states().rpartition("\t Link 0:")[0], [NOT_LISTED]),
}


@pytest.mark.parametrize(("text", "expected"), LISTS.values(), ids=LISTS)
def test_a_link_that_a_list_leaves_out_is_down_only_if_the_list_is_whole(text, expected):
    assert kinds(judged(text)) == expected


def test_a_healthy_list_of_nvlinks_fails_at_no_cut():
    text = states()
    assert "fail" not in {judged(text[:end]).verdict for end in range(1, len(text), 7)}


@pytest.mark.parametrize("numbers", [[4], range(18)])
def test_links_at_half_the_rate_of_the_others_fail(numbers):
    (finding,) = judged(states(changed={(3, link): "13.281 GB/s" for link in numbers})).findings
    assert (finding.severity, finding.gpus) == ("fail", [3])
    assert "13.281 GB/s, where others run at 26.562" in finding.message


@pytest.mark.parametrize(("counts", "verdict"), [((0, 3), "fail"), ((3, 3), "warn"), ((3, 0), "pass")])
def test_of_two_lists_of_nvlink_errors_the_rise_counts(counts, verdict):
    lists = (links(index, 18, errors=count * (index == 2)) for count in counts for index in range(8))
    assert judged("".join(lists)).verdict == verdict


def blackwell(counts=()):
    names = ("Malformed packet Errors", "Rx Errors", "Symbol Errors", "Effective Errors", "Raw Errors Lane 0")
    names += ("Link recovery failed events", "Total link recovery events", "FEC Errors - 0")
    lines = (f"\t Link 0: {name}: {dict(counts).get(name, 0)}\n" for name in names)
    return f"GPU 0: NVIDIA B200 (UUID: GPU-0)\n{''.join(lines)}\t Link 0: Symbol BER: 15e-255\n"


@pytest.mark.parametrize(
    ("name", "once", "rising"),
    [
        ("Malformed packet Errors", "warn", "fail"),
        ("Rx Errors", "warn", "fail"),
        ("Symbol Errors", "warn", "fail"),
        ("Link recovery failed events", "warn", "fail"),
        ("Effective Errors", "pass", "fail"),
        ("Raw Errors Lane 0", "pass", "pass"),
        ("FEC Errors - 0", "pass", "pass"),
    ],
)
def test_blackwells_counters_are_judged(name, once, rising):
    text = blackwell({name: 82})
    assert (judged(text).verdict, judged(blackwell() + text).verdict) == (once, rising)


def test_a_recovery_is_counted_once():
    record = judged(blackwell({"Link recovery failed events": 2, "Total link recovery events": 3}))
    assert record.gpus[0].facts.health.nvlink_recoveries == 3


GONE = "NVRM: Xid (PCI:0000:9b:00): 79, pid=7, GPU has fallen off the bus.\n"
BAD = edited(dram_uncorrectable=37, uuid="GPU-bad")


def verdicts(text):
    return [(record.host, record.verdict) for record in doit_cuda.judge(text.encode())]


def prefixed(host, text):
    return "".join(f"{host}: {line}\n" for line in text.splitlines())


def headed(host, text):
    return f"{'-' * 15}\n{host}\n{'-' * 15}\n{text}"


def run_of(host):
    return h100s(1, host).text([H2D])


LAUNCHERS = {
    "pdsh": (prefixed, ["n1", "n2"], ["n1", "n2"]),
    "unlike names": (prefixed, ["nvidia-dgx", "4090box"], ["nvidia-dgx", "4090box"]),
    "IPv4": (prefixed, ["10.0.0.1", "10.0.0.2"], ["10.0.0.1", "10.0.0.2"]),
    "IPv6": (prefixed, ["fd00::1", "fd00::2"], ["fd00::1", "fd00::2"]),
    "srun": (prefixed, [" 9", "10"], ["task9", "task10"]),
    "clush -b": (headed, ["n1", "n[2-3] (2)"], ["n1", "n[2-3]"]),
}


@pytest.mark.parametrize(("form", "labels", "hosts"), LAUNCHERS.values(), ids=LAUNCHERS)
@pytest.mark.parametrize(
    "texts",
    [(BAD, XML), (states(changed={(2, 7): "<inactive>"}), states(host="b")), (GONE, LOADED)],
    ids=["XML", "NVLinks", "kernel log"],
)
def test_each_host_that_a_launcher_names_gets_its_own_verdict(form, labels, hosts, texts):
    assert verdicts("".join(map(form, labels, texts))) == list(zip(hosts, ["fail", "pass"], strict=True))


@pytest.mark.parametrize(
    ("line", "host", "verdict", "said"),
    [
        ("n2: NVIDIA-SMI has failed because it couldn't communicate.", "n2", "unknown", "couldn't communicate"),
        ("n2: Failed to initialize NVML: Driver/library version mismatch", "n2", "unknown", "mismatch"),
        (f"n2: {NO_HANDLE}Unknown Error", "n2", "fail", "GPU1: 0000:C1:00.0"),
        ("login: bash: nvidia-smi: command not found", "login", "unknown", "command not found"),
        ("n2: ssh: connect to host n2 port 22: No route to host", "n2", "unknown", "No route"),
        ("pdsh@head: far: ssh exited with exit code 255", "far", "unknown", "255"),
    ],
)
def test_a_host_that_gave_only_an_error_is_named(line, host, verdict, said):
    good, other = doit_cuda.judge(f"{prefixed('n1', XML)}{line}\n".encode())
    assert (good.verdict, other.host, other.verdict) == ("pass", host, verdict)
    assert said in other.findings[0].message


@pytest.mark.parametrize(
    ("form", "failure", "said"),
    [
        (prefixed, "n2: ssh: connect to host n2 port 22: No route to host\n", "No route"),
        (prefixed, "n2: bash: nvbandwidth: command not found\n", "command not found"),
        (prefixed, "n2: ./nvbandwidth: error while loading shared libraries: libcuda.so.1\n", "libcuda.so.1"),
        (prefixed, "pdsh@head: n2: ssh exited with exit code 255\n", "255"),
        (prefixed, "clush: n2: exited with exit code 127\n", "127"),
        (headed, headed("n2", "bash: nvbandwidth: command not found\n"), "command not found"),
        (headed, "clush: n2: command timeout\n", "timeout"),
    ],
)
def test_a_host_that_gave_only_an_error_among_runs_is_unknown(form, failure, said):
    records = doit_cuda.judge(f"{form('n1', run_of('n1'))}{failure}{form('n3', run_of('n3'))}".encode())
    by_host = {each.host: each for each in records}
    assert {host: each.verdict for host, each in by_host.items()} == {"n1": "pass", "n2": "unknown", "n3": "pass"}
    assert said in by_host["n2"].findings[0].message


SWITCH = "nvidia-nvswitch3: SXid (PCI:0000:c7:00.0): 20034, Fatal, Link 30 LTSSM Fault Up\n"
SYSLOG = "Dec 27 10:00:00 {} kernel: "
MIXES = {
    "a switch is no host": (XML + SWITCH, [("", "fail")]),
    "nor is a counter": ("".join(f"{n}: {line}\n" for n, line in enumerate(BAD.splitlines())), [("", "fail")]),
    "bare Xid after XML": (prefixed("n1", XML) + GONE, [("n1", "pass"), ("", "fail")]),
    "bare Xid before a load": (GONE + prefixed("n1", LOADED), [("n1", "pass"), ("", "fail")]),
    "XML and its journal": (BAD + SYSLOG.format("n1") + LOADED, [("n1", "fail")]),
    "a journal's boot": (f"{SYSLOG.format('n1')}{GONE}-- Boot 1f --\n", [("n1", "warn")]),
    "another's boot": (f"{SYSLOG.format('n1')}{GONE}{SYSLOG.format('web')}Linux version 6.8\n", [("n1", "fail")]),
    "a journal's long message": (
        f"{SYSLOG.format('n1')}NVRM: The NVIDIA GPU 0000:9b:00.0\n    NVRM: fallen off the bus\n",
        [("n1", "fail")],
    ),
    "runs with XML under pdsh": (
        prefixed("10.0.0.1", run_of("n1") + XML) + prefixed("10.0.0.2", run_of("n2") + BAD),
        [("n1", "pass"), ("n2", "fail")],
    ),
    "one run, and two hosts' logs": (
        prefixed("n1", run_of("n1") + LOADED) + prefixed("n2", GONE),
        [("n1", "pass"), ("n2", "fail")],
    ),
    "runs and syslog": (
        run_of("n1") + run_of("n2") + SYSLOG.format("n2.site") + GONE,
        [("n2", "fail"), ("n1", "pass")],
    ),
    "a run and another's syslog": (run_of("n1") + SYSLOG.format("n2") + GONE, [("n2", "fail"), ("n1", "pass")]),
    "runs and bare logs": (
        run_of("n1") + GONE + run_of("n2") + LOADED,
        [("n1", "pass"), ("n2", "pass"), ("", "fail"), ("", "pass")],
    ),
}


@pytest.mark.parametrize(("text", "expected"), MIXES.values(), ids=MIXES)
def test_facts_go_to_their_own_host_or_to_none(text, expected):
    assert verdicts(text) == expected


def test_one_xml_beside_the_runs_of_two_hosts_is_given_to_neither(tmp_path):
    (tmp_path / "a.txt").write_text(run_of("n1") + run_of("n2"))
    (tmp_path / "a.xml").write_text(BAD)
    records = doit_cuda.judge(tmp_path)
    assert [record.verdict for record in records] == ["pass", "pass", "fail"]
    assert "does not say which" in records[2].findings[-1].message


@pytest.mark.parametrize("log", ["", "job 7 was cancelled\n"])
def test_an_xml_beside_a_log_of_nothing_known_is_judged(tmp_path, log):
    (tmp_path / "a.txt").write_text(log)
    (tmp_path / "a.xml").write_text(BAD)
    (record,) = doit_cuda.judge(tmp_path)
    assert kinds(record) == [("fail", "uncorrectable error"), ("unknown", "unreadable")]


UUID = re.search("<uuid>(.*)</uuid>", XML)[1]
OTHER = edited(uuid="GPU-other", replay_counter=200)
ELEMENT = re.search(r"<gpu id.*</gpu>", XML, re.S)[0]
LOST_LINK = states(changed={(2, 7): "<inactive>"})


def second(text):
    return text.replace("00:06.0", "00:07.0")


def pair(text):
    """The GPU of `text`, and ours as a second."""
    return text.replace("</gpu>", f"</gpu>{second(ELEMENT)}").replace("<attached_gpus>1", "<attached_gpus>2")


JOINED = {
    "bad first": (BAD + XML, [("GPU-bad", "fail"), (UUID, "pass")]),
    "no rise from one to another": (XML + OTHER, [(UUID, "pass"), ("GPU-other", "pass")]),
    "other addresses": (XML + second(BAD), [(UUID, "pass"), ("GPU-bad", "fail")]),
    "each twice": (XML + OTHER + edited(replay_counter=200) + OTHER, [(UUID, "fail"), ("GPU-other", "pass")]),
    "one is cut": (XML + OTHER[:-30] + "\n" + GONE, [(UUID, "pass"), ("GPU-other", "unknown"), ("", "fail")]),
    "NVLinks": (states(host="b") + LOST_LINK, [("GPU-b0", "pass"), ("GPU-a0", "fail")]),
    "XML and NVLinks": (
        edited(uuid="GPU-a0") + XML + states(host="b") + states(changed={(0, 7): "<inactive>"}),
        [("GPU-a0", "fail"), (UUID, "pass"), ("GPU-b0", "pass")],
    ),
    "kernel logs": (XML + GONE + OTHER + LOADED, [(UUID, "pass"), ("GPU-other", "pass"), ("", "fail"), ("", "pass")]),
    "runs": (
        run_of("n1") + XML + run_of("n2") + BAD,
        [("n1", "pass"), ("n2", "pass"), (UUID, "pass"), ("GPU-bad", "fail")],
    ),
    "one GPU after another": ((XML + second(BAD)).replace("<attached_gpus>1", "<attached_gpus>2"), [("", "fail")]),
    "one list after another": ("".join(links(index, 18) for index in (3, 2, 1, 0, 7, 6, 5, 4)), [("", "pass")]),
    "a GPU was replaced": (pair(BAD) + pair(OTHER), [("", "pass")]),
}


@pytest.mark.parametrize(("text", "expected"), JOINED.values(), ids=JOINED)
def test_answers_with_no_host_are_told_apart_by_their_uuids(text, expected):
    assert verdicts(text) == expected


BOOT = "Linux version 6.8.0 #1 SMP Mon Dec 27 10:00:00 2038\n"
BUILT = LOADED.replace("\n", " Mon Dec 27 10:00:00 2038\n")
STAMPS = {
    "dmesg": ("[    9.100000] ", "[ 5000.200000] "),
    "dmesg -T": ("[Thu Dec 31 23:00:00 2026] ", "[Fri Jan  1 01:00:00 2027] "),
    "journalctl": ("Dec 31 23:00:00 n1 kernel: ", "Jan 01 01:00:00 n1 kernel: "),
    "ISO": ("2026-03-01T10:00:00+0100 n1 kernel: ", "2026-12-01T10:00:00+0100 n1 kernel: "),
}


@pytest.mark.parametrize(("earlier", "later"), STAMPS.values(), ids=STAMPS)
@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_a_restart_ends_an_xid_only_if_its_stamp_is_later(earlier, later, order):
    assert judged("".join([earlier + BUILT, later + GONE][::order])).verdict == "fail"
    assert judged("".join([earlier + GONE, later + BUILT][::order])).verdict == "warn"


@pytest.mark.parametrize(
    "log",
    [
        f"[ 9.1] {LOADED}[ 12.5] {GONE}[ 0.0] {BOOT}[ 15.5] {LOADED}",
        f"Sep 27 10:00:00 n1 kernel: {GONE}Jan 02 10:00:00 n1 kernel: {LOADED}",
    ],
    ids=["two hosts' dmesg", "months apart with no year"],
)
def test_a_restart_that_may_not_be_later_is_named_and_ends_nothing(log):
    (finding,) = judged(log).findings
    assert finding.severity == "fail"
    assert "also holds a restart" in finding.message


@pytest.mark.parametrize("order", [1, -1])
def test_journalctls_mark_of_a_boot_ends_an_xid_though_the_clock_goes_back(order):
    lines = [f"[ 9.1] {LOADED}", f"[ 99.5] {GONE}", "-- Boot 1f --\n", f"[ 0.0] {BOOT}", f"[ 9.2] {LOADED}"]
    assert judged("".join(lines[::order])).verdict == "warn"
