"""No line of the driver's passes unless it is known to be harmless, and each rule follows its source."""

import re

import pytest

import doit_cuda
from smi import RECORDED

LOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.178.04"
PROBE_FAILED = "NVRM: The NVIDIA probe routine failed for 1 device(s)."
SWITCH = "nvidia-nvswitch1: SXid (PCI:0000:c4:00.0): "
XID = "NVRM: Xid (PCI:0000:00:06): "
MUST_RESET = "NVRM: check: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062)"
XML = RECORDED["query.xml"]


def log(*messages, step=1):
    return "".join(f"[{100 + step * number}.000000] {each}\n" for number, each in enumerate(messages))


def judged(text):
    (record,) = doit_cuda.judge(text.encode())
    return record


def edited(text=XML, **values):
    for tag, value in values.items():
        text, count = re.subn(f"<{tag}>[^<]*", f"<{tag}>{value}", text, count=1)
        assert count
    return text


@pytest.mark.parametrize(
    ("messages", "verdict", "said"),
    [
        (["nvidia-nvlink: nvlink driver open", "nvidia-nvswitch0: using MSI", LOADED], "pass", ""),
        (["NVRM: gpuClearFbhubPoisonIntrForBug2924523_GA100: FBHUB Interrupt detected. Clearing it."], "pass", ""),
        (["NVRM: check: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)"], "pass", ""),
        ([LOADED, "xt_CHECKSUM: CHECKSUM should_be avoided"], "pass", ""),
        (["NVRM: something new went wrong"], "warn", "`NVRM: something new went wrong`"),
        (["NVRM someFunction: in the older open driver"], "warn", "older open driver"),
        (["nvidia-nvswitch2: Interrupts disabled to avoid a storm"], "warn", "storm"),
        (["nvidia-nvlink: training failed"], "warn", "training failed"),
        (["NVRM: something went wrong", LOADED], "pass", "restarted since"),
        ([MUST_RESET], "fail", "must be reset"),
        ([PROBE_FAILED, LOADED], "fail", "probe routine"),
        ([PROBE_FAILED, "NVRM: None of the NVIDIA devices were initialized.", LOADED], "warn", "restarted since"),
        (["NVRM: ignoring the legacy GPU 0000:03:00.0", PROBE_FAILED, LOADED], "pass", "legacy GPU"),
        (["NVRM: Xid (PCI:0000:XX:00): 79, pid=7, GPU has fallen off the bus."], "fail", "A GPU logged Xid 79"),
        (["NVRM: GPU 0000:**:00.0: RmInitAdapter failed! (0x25:0xffff:1470)"], "fail", "RmInitAdapter"),
        ([f"{XID}45, pid=7, Ch 00000004 caused by previous Xid 74"], "fail", "Xid 74, an NVLink error"),
        ([f"{XID}74, pid=7, NVLink", LOADED, f"{XID}45, pid=7, caused by previous Xid 74"], "fail", "Xid 74"),
        ([f"{XID}74, pid=7, NVLink", f"{XID}45, pid=7, caused by previous Xid 74", LOADED], "warn", "restarted"),
        ([f"{XID}13, pid=7, Graphics Exception", f"{XID}45, pid=7, caused by previous Xid 13"], "pass", "13, 45"),
        ([f"{XID}154, GPU recovery action changed from 0x0 (None) to 0x1 (PF FLR)"], "fail", "154"),
        ([f"{XID}154, GPU recovery action changed from 0x0 (None) to 0x3 (Drain P2P)"], "warn", "154"),
        ([f"{XID}{code}, pid=7" for code in (37, 44, 66, 141, 152, 153)], "pass", "says to ignore"),
        ([f"{SWITCH}10006, NVSWITCH Temperature 120C | OVERT Threshold 115C"], "fail", "10006"),
        ([f"{SWITCH}10004, Thermal Slowdown Engaged"], "warn", "from heat"),
        ([f"{SWITCH}26008, SOE Watchdog error"], "warn", "26008"),
        (
            [f"{SWITCH}12028, Non-fatal, Link 3 egress", f"{SWITCH}12028, Severity 0 Engine instance 03"],
            "pass",
            "12028",
        ),
        ([f"{SWITCH}22003, Severity 1 Engine instance 03"], "warn", "22003"),
    ],
)
def test_a_kernel_log_gets_its_verdict(messages, verdict, said):
    record = judged("$ dmesg | grep 'NVRM: '\n" + log(*messages))
    assert record.verdict == verdict
    assert said in " ".join(each.message for each in record.findings)


def test_a_driver_that_loads_a_minute_after_a_failed_probe_has_started_anew():
    assert judged(log(PROBE_FAILED, LOADED, step=60)).verdict == "warn"


def test_only_a_driver_that_has_recovery_actions_can_end_a_gsp_time_out():
    lines = log(f"{XID}119, pid=7, Timeout", MUST_RESET)
    assert judged(XML + lines).verdict == "warn"
    old = edited(driver_version="550.90.07").replace("gpu_recovery_action>None", "reset_required>No")
    old = old.replace("</gpu_recovery_action>", "</reset_required>")
    old = re.sub("<reset_required>No</reset_required>", r"<gpu_reset_status>\g<0></gpu_reset_status>", old)
    assert [each.kind for each in judged(old + lines).problems] == ["Xid"]


def a_minute_later(text):
    return text.replace(" 10:23:", " 10:24:")


@pytest.mark.parametrize(
    ("generation", "replays", "verdict"),
    [(3, 8, "pass"), (3, 9, "warn"), (5, 31, "pass"), (5, 32, "fail"), (6, 62, "pass")],
)
def test_the_limit_for_replays_follows_the_link(generation, replays, verdict):
    before = edited(max_link_gen=generation, replay_counter=0)
    assert judged(before + a_minute_later(edited(before, replay_counter=replays))).verdict == verdict


@pytest.mark.parametrize(("errors", "verdict"), [(5999, "warn"), (6000, "fail")])
def test_a_hundred_crc_errors_a_second_fail(errors, verdict):
    uuid = re.search("<uuid>([^<]*)", XML)[1]
    counts = f"GPU 0: NVIDIA H100 80GB HBM3 (UUID: {uuid})\n\t Link 0: CRC Errors: {{}}\n".format
    assert judged(XML + counts(0) + a_minute_later(XML) + counts(errors)).verdict == verdict


@pytest.mark.parametrize(
    ("name", "verdict"), [("NVIDIA RTX A6000", "pass"), ("NVIDIA GeForce RTX 4090", "pass"), ("NVIDIA L40S", "warn")]
)
def test_ecc_may_be_off_on_a_card_that_ships_that_way(name, verdict):
    assert judged(edited(product_name=name, current_ecc="Disabled")).verdict == verdict


@pytest.mark.parametrize(
    ("up", "verdict"),
    [
        ([0], "pass"),
        ([6], "pass"),
        ([5], "warn"),
        ([2, 2], "pass"),
        ([2, 1], "warn"),
        ([6, 6, 5], "warn"),
        ([6, 6, 6, 4, 5, 4, 5], "warn"),
        ([6, 6, 4, 4, 5, 4, 5], "fail"),
    ],
)
def test_lost_links_of_a_mesh_are_found_however_many_gpus_are_listed(up, verdict):
    text = ""
    for index, count in enumerate(up):
        text += f"GPU {index}: Tesla V100-SXM2-32GB (UUID: GPU-{index})\n"
        text += "".join(f"\t Link {link}: {'25.781 GB/s' if link < count else '<inactive>'}\n" for link in range(6))
    assert judged(text).verdict == verdict


def test_neither_the_kernels_version_nor_lost_line_ends_hide_an_xid():
    lines = log(f"{XID}13, pid=7, Graphics Exception", f"{XID}79, pid=7, GPU has fallen off the bus.")
    assert judged(f"{lines}Linux version 6.8.0 (gcc 13)\n").verdict == "fail"
    assert judged(lines.replace("\n", " ")).verdict == "fail"


def test_an_xid_of_an_earlier_boot_does_not_excuse_a_gpu_that_must_be_reset_now():
    assert judged(log(f"{XID}119, pid=7, Timeout", LOADED, MUST_RESET)).verdict == "fail"
