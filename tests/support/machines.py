"""Generated machines, healthy or with one planted fault, printed as nvbandwidth prints them.

The ceilings and efficiencies here are written apart from the product's table, so the two check each other.
"""

import json
from dataclasses import dataclass, field, replace
from itertools import permutations

H2D, D2H = "host_to_device_memcpy_ce", "device_to_host_memcpy_ce"
PEER, BOTH = "device_to_device_memcpy_read_ce", "device_to_device_bidirectional_memcpy_read_ce"
# name: host ceiling, NVLink ceiling, NVLinks, memory bandwidth
MODELS = {
    "pcie": {"Tesla T4": (15.75, 0, 0, 320), "NVIDIA L40S": (31.5, 0, 0, 864), "NVIDIA H100 PCIe": (63, 0, 0, 2000)},
    "bridged": {
        "NVIDIA A100 80GB PCIe": (31.5, 300, 12, 1935),
        "NVIDIA H100 NVL": (63, 300, 12, 3900),
        "NVIDIA A40": (31.5, 56.25, 4, 696),
    },
    "switched": {
        "NVIDIA A100-SXM4-80GB": (31.5, 300, 12, 2039),
        "NVIDIA H100 80GB HBM3": (63, 450, 18, 3350),
        "NVIDIA H800": (63, 200, 8, 3350),
        "NVIDIA B200": (63, 900, 18, 7700),
    },
    "grace": {"NVIDIA GH200 480GB": (450, 450, 18, 4000), "NVIDIA GB200": (225, 900, 18, 8000)},
}
# The NVLinks between the pairs of a board of eight V100s
_HALF = {(0, 1): 1, (0, 2): 1, (0, 3): 2, (1, 2): 2, (1, 3): 1, (2, 3): 2}
CUBE = _HALF | {(a + 4, b + 4): links for (a, b), links in _HALF.items()} | {(0, 4): 2, (1, 5): 2, (2, 6): 1, (3, 7): 1}
SIZES = {
    "pcie": [1, 2, 3, 4, 5, 8, 10, 16],
    "bridged": [2, 4, 8],
    "switched": [1, 2, 3, 4, 8, 16],
    "grace": [1, 2, 4, 8, 36, 72],
}


@dataclass
class Machine:
    topology: str
    model: str
    host: list
    peer: dict
    local: list
    name: str = "node1"
    nvlink_pairs: list = field(default_factory=list)

    @property
    def count(self):
        return len(self.host)

    def matrices(self, tests=(D2H, H2D, BOTH), version="v0.8"):
        def square(factor):
            span = range(self.count)
            return [[(value := self.peer.get((a, b))) and value * factor for b in span] for a in span]

        for test in tests:
            if "device_to_device" in test and not any(self.peer.values()):
                yield test, None
            elif test == BOTH and version >= "v0.6":
                yield (
                    test,
                    {f"{test}_read1": square(0.98), f"{test}_read2": square(0.98), f"{test}_total": square(1.96)},
                )
            elif "device_to_device" in test:
                yield test, {test: square(1)}
            else:
                yield test, {test: [self.local if "local" in test else self.host]}

    def device(self, index):
        return f"{index}: {self.model} (00000000:{index + 16:02x}:00)"

    def text(self, tests=(D2H, H2D, BOTH), version="v0.8"):
        lines = [
            f"nvbandwidth Version: {version}",
            f"Built from Git version: {version}",
            "",
            "Driver Version: 580.1",
            "",
            self.name,
        ]
        lines += [*(f"Device {self.device(index)}" for index in range(self.count)), ""]
        for test, matrices in self.matrices(tests, version):
            lines.append(f"Running {test}." if matrices else "Waived: ")
            for key, rows in (matrices or {}).items():
                lines += ["memcpy bandwidth (GB/s)", "  " + "".join(f"{column:10}" for column in range(self.count))]
                for number, row in enumerate(rows):
                    lines.append(
                        f"{number:2}" + "".join(f"{value:10.2f}" if value else f"{'N/A':>10}" for value in row)
                    )
                lines += ["", f"SUM {key} {total(rows):.2f}", ""]
        return "\n".join(
            [*lines, "NOTE: The reported results may not reflect the full capabilities of the platform.", ""]
        )

    def json(self, tests=(D2H, H2D, BOTH)):
        cases = []
        for test, matrices in self.matrices(tests):
            cases.append({"name": test, "status": "Passed" if matrices else "Waived"})
            if matrices:
                rows = [
                    [f"{value:g}" if value else "N/A" for value in row] for rows in matrices.values() for row in rows
                ]
                cases[-1] |= {"bandwidth_matrix": rows, "sum": total(list(matrices.values())[-1])}
        devices = [f"{self.device(index)}: ({self.name})" for index in range(self.count)]
        run = {"Driver Version": "580.1", "GPU Device list": devices, "testcases": cases, "version": "v0.8"}
        return json.dumps({"nvbandwidth": run}, indent="\t") + "\n"

    def renumbered(self, numbers):
        """GPU n becomes GPU numbers[n]."""
        old = sorted(range(self.count), key=numbers.__getitem__)
        peer = {(numbers[a], numbers[b]): value for (a, b), value in self.peer.items()}
        return replace(self, host=[self.host[gpu] for gpu in old], local=[self.local[gpu] for gpu in old], peer=peer)

    def scale_host(self, gpu, factor):
        """A narrower or older link also slows that GPU's PCIe pairs."""
        self.host[gpu] *= factor
        for pair in self.peer:
            if gpu in pair and self.peer[pair] and tuple(sorted(pair)) not in self.nvlink_pairs:
                self.peer[pair] = min(self.peer[pair], self.host[gpu])
        return self

    def scale_pairs(self, gpus, factor):
        for pair in self.peer:
            if set(gpus) <= set(pair) and self.peer[pair]:
                self.peer[pair] *= factor
        return self


def total(rows):
    return sum(value or 0 for row in rows for value in row)


def healthy(random, topology=None, count=None, model=None, name="node1", efficiency=None):
    topology = topology or random.choice(sorted(MODELS))
    model = model or random.choice(sorted(MODELS[topology]))
    count = count or random.choice(SIZES[topology])
    host_ceiling, nvlink, _, memory = MODELS[topology][model]

    def noisy(value):
        return value * random.uniform(0.985, 1.015)

    near = efficiency or (random.uniform(0.66, 0.89) if topology == "grace" else random.uniform(0.70, 0.90))
    far = 1 if efficiency else random.choice([1, random.uniform(0.86, 1)])
    socket = [count >= 4 and index >= (count + 1) // 2 for index in range(count)]
    host = [noisy(host_ceiling * near * (far if socket[index] else 1)) for index in range(count)]
    fabric = nvlink * (0.85 if efficiency else random.uniform(0.80, 0.91))
    if topology in ("switched", "grace") and count == 4 and "B200" not in model and random.random() < 0.5:
        fabric /= 3  # a board of four, wired directly
    across = random.choice([None, random.uniform(0.25, 0.9), 0.9])
    peer, nvlink_pairs = {}, []
    for a, b in permutations(range(count), 2):
        if topology in ("switched", "grace") or (topology == "bridged" and a // 2 == b // 2):
            peer[a, b] = noisy(fabric)
            nvlink_pairs += [(a, b)] if a < b else []
        else:
            factor = 1 if socket[a] == socket[b] else across
            peer[a, b] = factor and noisy(host_ceiling * near * 0.9 * factor)
    local = [noisy(memory / 2 * 0.86) for _ in range(count)]
    return Machine(topology, model, host, peer, local, name, nvlink_pairs)


def faults_for(machine):
    found = ["half width", "older generation"]
    if machine.nvlink_pairs:
        found += ["lost NVLinks", "slow pair"]
    if any(machine.peer.values()):
        found += ["lost peer access", "lost pair"]
    return found


def plant(random, machine, fault):
    """Returns the GPUs that a finding must name, and those that it may."""
    gpu = random.randrange(machine.count)
    if fault in ("half width", "older generation"):
        machine.scale_host(gpu, 0.5 if fault == "half width" or machine.count == 1 else random.choice([0.5, 0.25]))
        return {gpu}, {gpu}
    if fault in ("slow pair", "lost pair"):
        linked = (
            machine.nvlink_pairs if fault == "slow pair" else [pair for pair, value in machine.peer.items() if value]
        )
        pair = random.choice(linked)
        machine.scale_pairs(pair, 0.5 if fault == "slow pair" else 0)
        return set(pair), set(pair)
    # Where a GPU has one such partner, no measurement can tell which end is at fault.
    pairs = machine.nvlink_pairs if fault == "lost NVLinks" else [pair for pair, value in machine.peer.items() if value]
    partners = {index for pair in pairs if gpu in pair for index in pair}
    links = MODELS[machine.topology][machine.model][2]
    if fault == "lost peer access":
        machine.scale_pairs([gpu], 0)
    else:
        factor = 1 - random.randint(links // 4 + 1, max(links // 2, links // 4 + 1)) / links
        for pair in pairs:
            machine.scale_pairs(pair, factor if gpu in pair else 1)
    return {gpu}, partners if len(partners) == 2 else {gpu}


def slow_any_but_the_best(random, machine, factor):
    """One host link or one pair."""
    best_host = max(range(machine.count), key=machine.host.__getitem__)
    speeds = {(a, b): min(value, machine.peer[b, a]) for (a, b), value in machine.peer.items() if a < b and value}
    pairs = sorted(speeds, key=speeds.__getitem__)[:-1]
    if pairs and random.random() < 0.5:
        return machine.scale_pairs(random.choice(pairs), factor)
    return machine.scale_host(random.choice([gpu for gpu in range(machine.count) if gpu != best_host]), factor)


def h100s(count=8, name="node1", seed=0):
    import random

    return healthy(random.Random(seed), "switched", count, "NVIDIA H100 80GB HBM3", name, efficiency=0.87)
