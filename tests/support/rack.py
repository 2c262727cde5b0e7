"""Stand-in machines that share a project. Each can be checked on itself, through NVML, or by the fleet, through ssh."""

import itertools
import json
import os
import re
import time
from dataclasses import dataclass, field

import gpus
import nodes
from machines import D2H, H2D, h100s
from projects import write

_SERIALS = itertools.count(1650000000001)
# Python reads this at its start, and then has the machine's name and boot.
_AS_MACHINE = """\
import os, pathlib
from doit_cuda._core import cuda_driver
here, real = pathlib.Path(__file__).parent, os.uname()
os.uname = lambda: os.uname_result((real[0], (here / "host_name").read_text(), *real[2:]))
cuda_driver.boot_id = (here / "boot").read_text
"""
_PROGRAMS = {
    "nvbandwidth": 'echo >> "$MACHINE/runs"; cat "$MACHINE/nvbandwidth.txt"',
    "probe": 'case " $* " in *" --burn "*) out=burn ;; *) out=probe ;; esac\n'
    'cat "$MACHINE/$out.txt"; ! grep -q ERROR "$MACHINE/$out.txt"',
    "nvidia-smi": '[ "$*" = "-q -x" ] && cat "$MACHINE/xml"',
    "dmesg": 'cat "$MACHINE/dmesg"',
    "uname": '[ "$1" != -n ] || exec cat "$MACHINE/host_name"; exec /bin/uname "$@"',
    "cat": 'case $1 in */boot_id) exec /bin/cat "$MACHINE/boot" ;; esac; exec /bin/cat "$@"',
    "ssh": 'for word; do node=$command command=$word; done\nexport MACHINE="$RACK/$node"\n'
    '[ -e "$MACHINE/xml" ] || { echo "ssh: no route to $node" >&2; exit 255; }\n'
    'exec sh -c "$(printf %s "$command" | sed "s|$RACK/[^/ ]*/lock|$MACHINE/lock|")"',
}


@dataclass(eq=False)
class Card:
    serial: str = field(default_factory=lambda: str(next(_SERIALS)))
    is_narrow: bool = False
    #: Of the usual rate, under a burn.
    hot_share: float = 1
    computes_wrongly: bool = False
    is_lost: bool = False
    uncorrected: int = 0
    replays: int = 0
    power_limit: int = 700


@dataclass(eq=False)
class Host:
    name: str
    cards: list
    host_name: str = ""
    boots: int = 0
    is_busy: bool = False
    #: The slot, the code and the seconds since the boot.
    xids: list = field(default_factory=list)

    def reboot(self):
        self.boots += 1
        self.xids = []
        for card in self.cards:
            card.uncorrected, card.replays, card.is_lost = 0, 0, False

    def log_xid(self, slot, code):
        self.xids.append((slot, code, time.clock_gettime(time.CLOCK_BOOTTIME)))

    def _machine(self):
        machine = h100s(len(self.cards), self.name)
        for slot, card in enumerate(self.cards):
            machine.scale_host(slot, 0.25 if card.is_narrow else 1)
        return machine

    def _probe(self, burns):
        links = self._machine().text([H2D, D2H]).partition("Device 0")[2].partition("NOTE")[0]
        lines = [f"doit-cuda-probe Version: 1\nDevice 0{links}"]
        wrong = [slot for slot, card in enumerate(self.cards) if card.computes_wrongly]
        if wrong:
            errors = (f"ERROR: GPU {slot}, device_compute_check: SM 17 gave a wrong result\n" for slot in wrong)
            return "".join([*lines, *errors])
        rates = {"device_compute_check": [900] * len(self.cards)}
        if burns:
            rates["device_compute_burn"] = [800 * card.hot_share for card in self.cards]
        for test, row in rates.items():
            columns, cells = "".join(f"{n:10}" for n in range(len(row))), "".join(f"{rate:10.2f}" for rate in row)
            lines.append(
                f"Running {test}.\ntensor cores (TFLOP/s)\n  {columns}\n 0{cells}\n\nSUM {test} {sum(row):.2f}\n"
            )
        return "\n".join([*lines, "Done: every byte that was checked is right.\n"])

    def _xml(self):
        if not self.cards:
            return "No devices were found\n"
        head, *elements = nodes.Node(self._machine()).xml().split("<gpu id")
        job = "<process_info>\n<pid>5000001</pid>\n<type>C</type>\n<process_name>train</process_name>\n</process_info>"
        for slot, card in enumerate(self.cards):
            values = {"serial": card.serial, "uuid": f"GPU-{card.serial}", "replay_counter": card.replays}
            values |= {"dram_uncorrectable": card.uncorrected, "gpu_recovery_action": "N/A"}
            values |= {"current_power_limit": card.power_limit, "requested_power_limit": card.power_limit}
            for tag, value in (values | {"processes": f"\n{job}\n" * self.is_busy}).items():
                elements[slot] = re.sub(f"<{tag}>[^<]*", f"<{tag}>{value}", elements[slot], count=1)
        return "<gpu id".join([head, *elements])

    def _nvml(self, card):
        if card.is_lost:
            return {"no_handle": True, "error": 15}
        facts = {"serial": card.serial, "uuid": f"GPU-{card.serial}", "width": 16, "ecc": True, "temperature": 40}
        facts |= {"fields": {4: card.uncorrected, 94: card.replays}, "power_limit": card.power_limit}
        return facts | {"compute": {5000001: "train"} if self.is_busy else {}}

    def files(self):
        log = [(0, "Linux version 6.8")]
        log += [(when, f"NVRM: Xid (PCI:0000:1{slot}:00): {code}, pid=1, an error") for slot, code, when in self.xids]
        return {
            "sitecustomize.py": _AS_MACHINE + gpus.KERNEL_LOG,
            "pynvml.py": gpus.NVML,
            "host_name": self.host_name or self.name,
            "boot": f"{self.name}-{self.boots}",
            "gpus.json": json.dumps([self._nvml(card) for card in self.cards]),
            "xml": self._xml(),
            "kmsg": "".join(f"4,{number},{when * 1e6:.0f},-;{line}\n" for number, (when, line) in enumerate(log)),
            "dmesg": "".join(f"[{when:12.6f}] {line}\n" for when, line in log),
            "nvbandwidth.txt": self._machine().text() if self.cards else "",
            "probe.txt": self._probe(burns=False) if self.cards else "",
            "burn.txt": self._probe(burns=True) if self.cards else "",
        }


class Rack:
    """A change of a host or a card shows in the next command."""

    def __init__(self, project, top):
        self.project, self.top, self.hosts = project, top, {}
        write(top / "bin", {name: f"#!/bin/sh\n{script}\n" for name, script in _PROGRAMS.items()})
        project.env |= {"RACK": str(top), "PATH": f"{top}/bin:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": None}
        project.env |= {"DOIT_CUDA_BINARY": f"{top}/bin/nvbandwidth", "DOIT_CUDA_PROBE_BINARY": f"{top}/bin/probe"}
        project.env |= {"DOIT_CUDA_NODE_DIR": str(top), "DOIT_CUDA_VIA": "ssh"}
        # Bare `doit` builds the project's recipes, and ours only if it has none.
        project.write({"idle/.keep": ""})
        project.recipe("idle", path="idle", commands=[["true"]])
        self.add("head", 0)

    def add(self, name, count=4, **facts):
        self.hosts[name] = Host(name, [Card() for _ in range(count)], **facts)
        return self.hosts[name]

    def start(self, name, *words, **options):
        for host in self.hosts.values():
            folder = self.top / host.name
            files = host.files().items()
            write(folder, {file: text for file, text in files if not _holds(folder / file, text)})
        folder = self.top / name
        env = {"MACHINE": str(folder), "PYTHONPATH": str(folder), "DOIT_CUDA_LOCK_FILE": f"{folder}/lock"}
        return self.project.start(*words, env=env | options.pop("env", {}), **options)

    def on(self, name, *words, code=0, **options):
        return self.project.finish(self.start(name, *words, **options), code)

    def fleet(self, names, *words, code=0):
        return self.on("head", "fleet", f"nodes={names}", *words, code=code)

    def faults(self):
        """Returns the open faults, as `doit faults` lists them."""
        run = self.on("head", "faults", "format=json", code=None)
        assert run.code == any(not each["waived"] for each in run.records), run.text
        return run.records


def _holds(path, text):
    return path.exists() and path.read_text() == text
