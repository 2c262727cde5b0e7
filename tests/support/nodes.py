"""Stand-in nodes of eight H100s, whose programs print what a folder holds for each; and their stored past."""

import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

import doit_cuda
from machines import Machine, h100s
from projects import DATA, write

_HEAD, _GPU, _TAIL = re.split(r"(?s)(<gpu id.*</gpu>)", (DATA / "nvidia-smi.xml").read_text())
_HERE = 'cd "$NODES/${NODE:-$(uname -n)}" || exit 1\n'
#: It takes as many GPUs as CUDA would show it. A file `once` is printed by the next run alone.
BENCHMARK = f"""#!/bin/sh
{_HERE}echo "$SLURM_CPUS_ON_NODE" > cpus; echo >> runs
[ ! -e hang ] || exec sleep 300
[ ! -e once ] || {{ cat once; exec rm once; }}
count=$(echo "${{CUDA_VISIBLE_DEVICES-}}" | tr , ' ' | wc -w)
cat "out$count" 2>/dev/null || cat out
"""
_SMI = f"""#!/bin/sh
{_HERE}case $* in
"-q -x") sed "s/REPLAYS/$(($(cat runs 2>/dev/null | wc -l) * 600))/" xml ;;
"nvlink -s") cat nvlinks ;;
*) exit 1 ;;
esac
"""


@dataclass
class Node:
    machine: Machine
    #: What the driver says of the last GPU, by the XML's tags.
    last_gpu: dict = field(default_factory=dict)
    nvlinks_of_last_gpu: int = 18
    hangs: bool = False

    def serial(self, index):
        return f"165{sum(self.machine.name.encode()):04}{self.machine.name[-3:].lstrip('gn'):0>5}{index}"

    def xml(self):
        gpus = []
        for index in range(self.machine.count):
            text = _GPU.replace("00:06.0", f"{index + 16:02x}:00.0")
            values = {"serial": self.serial(index), "uuid": f"GPU-{self.machine.name}-{index}", "module_id": index + 1}
            for tag, value in (values | (self.last_gpu if index == self.machine.count - 1 else {})).items():
                text, count = re.subn(f"<{tag}>[^<]*", f"<{tag}>{value}", text, count=1)
                assert count, tag
            gpus.append(text)
        return _HEAD.replace("<attached_gpus>1", f"<attached_gpus>{len(gpus)}") + "\n".join(gpus) + _TAIL

    def nvlinks(self):
        lines = []
        for index in range(self.machine.count):
            up = self.nvlinks_of_last_gpu if index == self.machine.count - 1 else 18
            lines.append(f"GPU {index}: {self.machine.model} (UUID: GPU-{self.machine.name}-{index})")
            lines += [f"\t Link {link}: {'26.562 GB/s' if link < up else '<inactive>'}" for link in range(18)]
        return "\n".join(lines) + "\n"


def healthy(name, count=8):
    return Node(h100s(count, name, seed=name))


def evenly(machine, factor):
    machine.host = [value * factor for value in machine.host]
    return machine


def with_faults(names):
    """A node for each name, of which the first twelve have a fault. Returns them, and each fault's kind of finding."""
    nodes = [healthy(name) for name in names]
    nodes[0].machine.scale_host(7, 0.5)
    nodes[0].last_gpu = {"current_link_width": "8x"}
    nodes[1].machine.scale_host(7, 0.5)
    nodes[1].last_gpu = {"current_link_gen": 4, "device_current_link_gen": 4}
    nodes[2].machine.scale_pairs([7], 14 / 18)
    nodes[2].nvlinks_of_last_gpu = 14
    nodes[3] = healthy(names[3], 7)
    evenly(nodes[4].machine, 0.75)
    nodes[5].last_gpu = {"remapped_row_failure": "Yes"}
    nodes[6].last_gpu = {"clocks_event_reason_hw_thermal_slowdown": "Active"}
    nodes[7].last_gpu = {"replay_counter": "REPLAYS"}
    nodes[8].last_gpu = {"current_ecc": "Disabled"}
    nodes[9].last_gpu = {"dram_uncorrectable": 1}
    nodes[10].last_gpu = {"state": "In Progress"}
    nodes[11].hangs = True
    kinds = ["slow host link", "slow host link", "slow peer links", "missing GPU", "slower than like nodes"]
    kinds += ["failed row remapping", "thermal slowdown", "PCIe replays", "ECC off", "uncorrectable error"]
    return nodes, dict(zip(names, [*kinds, "NVLink fabric", "benchmark error"], strict=False))


def install(top, nodes):
    """Returns the environment in which `top/bin` speaks for the node that NODE or the host's name says."""
    write(top, {"bin/nvidia-smi": _SMI, "bin/dmesg": "#!/bin/sh\n"})
    for node in nodes:
        files = {"out": node.machine.text(), "xml": node.xml(), "nvlinks": node.nvlinks()}
        files |= {f"out{count}": h100s(count, node.machine.name).text() for count in (1, 2)}
        write(top / node.machine.name, files | ({"hang": ""} if node.hangs else {}))
    return {"NODES": str(top), "CUDA_VISIBLE_DEVICES": None}


def as_fleet(project, top, bundle, fleet, reach='exec sh -c "$command"'):
    """Each node has a lock of its own. One with no folder cannot be reached."""
    ssh = f"""#!/bin/sh
for word; do node=$command command=$word; done
[ -d {top}/$node ] || {{ echo "ssh: connect to host $node port 22: No route to host" >&2; exit 255; }}
command="export NODE=$node NODES={top} PATH={top}/bin:\\$PATH; $(printf %s "$command" | sed s/@NODE@/$node/)"
{reach}
"""
    write(top, {"bin/ssh": ssh})
    project.env |= install(top, fleet) | {"PATH": f"{top}/bin:{os.environ['PATH']}"}
    project.env |= {"DOIT_CUDA_BUNDLE": bundle, "DOIT_CUDA_NODE_DIR": str(top), "DOIT_CUDA_MAX_AGE": "0"}
    project.env |= {"DOIT_CUDA_LOCK_FILE": f"{top}/@NODE@/lock", "DOIT_CUDA_PROMETHEUS": "gpu.prom"}
    project.env["DOIT_CUDA_BENCHMARK"] = "nvbandwidth"  # the bundle's probe is the real one
    return project


def store(runs: Path, machine, when, ending=""):
    """Saves the record of a run at `when`, in seconds since 1970, under the name that doit-cuda would give it."""
    (record,) = doit_cuda.judge(machine.text().encode())
    moment = time.gmtime(when)
    name = f"{time.strftime('%Y%m%dT%H%M%S', moment)}_000000Z-{machine.name}-abcdef{ending}.json"
    record.time, record.source = time.strftime("%Y-%m-%dT%H:%M:%SZ", moment), f"Outputs/runs/{name}"
    write(runs, {name: record.to_json() + "\n"})
    return runs / name
