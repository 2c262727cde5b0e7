"""Every figure that a verdict on one machine rests on, with its reason. docs/rules.md is made from this file."""

from typing import NamedTuple


class Limit(NamedTuple):
    share: float
    reason: str


class LinkRule(NamedTuple):
    """A link is slow below a share of the best link in its class (its like), or of its ceiling."""

    links: str
    fail_like: Limit | None = None
    warn_like: Limit | None = None
    fail_ceiling: Limit | None = None
    warn_ceiling: Limit | None = None


class Figure(NamedTuple):
    value: float
    #: A sentence with a place for the value.
    meaning: str
    reason: str


HOST = LinkRule(
    "To or from the host, one way, by the copy engine",
    fail_like=Limit(0.62, "A link with half the lanes, or one PCIe generation older, gives 50%."),
    warn_like=Limit(0.75, "A GPU behind another socket, or on a busy host, stays above 76%."),
    fail_ceiling=Limit(
        0.3,
        "This ceiling is what the host offers. Healthy machines with x8 slots, or an older switch "
        "that the GPU cannot see, get 39%.",
    ),
    warn_ceiling=Limit(0.55, "A healthy copy engine reaches 55 to 91% of PCIe, and a halved link at most 46%."),
)
HOST_NARROWED = LinkRule(
    "To or from the host, for an SXM module whose driver reports missing PCIe lanes",
    fail_ceiling=Limit(0.55, "An SXM board wires every lane, so a narrow slot cannot be the cause."),
)
HOST_SUPPORTING = LinkRule(
    "To or from the host, by kernels or both ways",
    warn_like=Limit(0.56, "Healthy GPUs that share a switch get 60% of each other both ways."),
    warn_ceiling=Limit(0.25, "Most healthy machines get a third of the link or more; a virtual machine may not."),
)
HOST_TOGETHER = LinkRule(
    "All GPUs with the host at once, one way",
    warn_like=Limit(0.47, "Two GPUs that share an uplink get half of what a GPU with its own uplink gets."),
    warn_ceiling=Limit(0.25, "This ceiling is one link's, divided among all the GPUs."),
)
HOST_TOGETHER_BOTH_WAYS = LinkRule(
    "All GPUs with the host at once, both ways",
    warn_like=Limit(0.3, "Healthy GPUs on different sockets differ by a little over two times."),
    warn_ceiling=HOST_TOGETHER.warn_ceiling,
)
MEMORY = LinkRule(
    "Within a GPU, by the copy engine or the memory check",
    fail_like=Limit(0.72, "Healthy siblings agree within 1%; ECC can cost one of them 18%."),
    fail_ceiling=Limit(0.3, "No healthy GPU was seen anywhere near this limit."),
    warn_ceiling=Limit(0.45, "Healthy GPUs reach 72 to 89%, but an H20 only 56%, and less with faster memory."),
)
MEMORY_KERNEL = LinkRule(
    "Within a GPU, by kernels",
    warn_like=MEMORY.fail_like,
    warn_ceiling=MEMORY.warn_ceiling,
)
COMPUTE = LinkRule(
    "The tensor cores' throughput, among GPUs of one model",
    fail_like=Limit(0.7, "A hardware slowdown at least halves the clock."),
    warn_like=Limit(
        0.8,
        "GPUs at their power limit settle at different clocks. "
        "This limit was not measured on a node with several GPUs.",
    ),
)
NVLINK = LinkRule(
    "Between two GPUs over NVLink, one way, by the copy engine",
    fail_like=Limit(0.85, "Healthy pairs stay above 92% of the best; two lost links of 12 give 83%."),
    fail_ceiling=Limit(0.68, "A healthy copy engine reaches 80 to 92% of NVLink."),
)
NVLINK_GPU = LinkRule(
    "Each GPU's best pair on an NVSwitch, one way, by the copy engine",
    warn_like=Limit(0.95, "One lost link of 18 gives 94%."),
)
NVLINK_BOTH_WAYS = LinkRule(
    "Between two GPUs over NVLink, both ways, by the copy engine",
    fail_like=Limit(0.75, "Healthy A100 pairs get as little as 83% of each other."),
    fail_ceiling=Limit(0.55, "Half of the links give at most 46%."),
    warn_ceiling=Limit(0.62, "Healthy A100s reach as little as 64%."),
)
NVLINK_KERNEL = LinkRule(
    "Between two GPUs over NVLink, by kernels",
    warn_like=Limit(0.75, "Healthy pairs stay above 93% of the best."),
    warn_ceiling=Limit(0.45, "Healthy A100s reach as little as 50% both ways."),
)
MESH = LinkRule(
    "All NVLinks of a GPU on a board with no switch (P100, V100), added up",
    fail_ceiling=Limit(0.87, "A healthy link carries 97% of its rate; one lost link of six leaves 81%."),
)
MESH_PART = LinkRule(
    "The best pair of a GPU, where only part of a P100 or V100 board is visible",
    warn_ceiling=Limit(0.7, "This ceiling is one link's. The GPUs may just not be neighbours."),
)
FAN = LinkRule(
    "One GPU with all its peers at once, over an NVSwitch",
    warn_like=Limit(0.6, "Healthy GPUs differ by up to 20%."),
    warn_ceiling=Limit(0.2, "A board with no switch may give what one pair gets, about 30%."),
)
PCIE = LinkRule(
    "Between neighbours over PCIe, and each GPU's best pair; one way, by the copy engine",
    warn_like=Limit(
        0.58, "A halved path gives 50%. This rule only warns, as switches and sockets slow pairs by design."
    ),
)
PCIE_SUPPORTING = LinkRule(
    "Between neighbours over PCIe, and each GPU's best pair; by kernels or both ways",
    warn_like=Limit(0.4, "Neighbours that share an uplink get 50% both ways."),
)
PCIE_ANY = LinkRule(
    "Between any two GPUs over PCIe, one way, by the copy engine",
    warn_ceiling=Limit(0.08, "The slowest healthy pair seen gets 31%; pairs across sockets may get far less."),
)
PCIE_ANY_SUPPORTING = LinkRule(
    "Between any two GPUs over PCIe, by kernels or both ways",
    warn_ceiling=Limit(0.04, "These tests can give half of the one-way figure."),
)
LATENCY = LinkRule(
    "Latency to the host, or to a peer over an NVSwitch, as round trips a second",
    warn_like=Limit(0.55, "Healthy GPUs differ by up to 15%; this is 1.8 times the best latency."),
)

#: Where several rules find the same part slow, the first here gives the finding.
RULES = [rule for rule in tuple(globals().values()) if isinstance(rule, LinkRule)]

ABOVE_LINK = Figure(
    1.06,
    "A figure above {:.0%} of its link's ceiling is `unknown`.",
    "No link carries more than its ceiling, so the timing or the log must be wrong.",
)
ABOVE_MEMORY = Figure(
    1.15,
    "A figure within a GPU is `unknown` above {:.0%} of its memory's ceiling.",
    "Part of a large buffer stays in the cache. A small buffer, as in nvbandwidth before v0.7, may stay there whole, "
    "and has no such limit.",
)
LEAST_TIMED_MIB = Figure(
    1024,
    "A memory check of less than {} MiB on each GPU judges the contents, and not the speed.",
    "The start of its kernels, and the cache, then set the rate.",
)
BESIDE_SHARPER_TEST = Figure(
    0.3,
    "Beside a sharper test of the same links, such as a one-way copy by the copy engine, "
    "a test's limits against the ceiling are {:.0%} as high.",
    "Kernels in a healthy virtual machine may get only 12% of the link.",
)
NEWEST_HOST = Figure(
    5, "No host link is expected to beat PCIe Gen{}.", "A B300 links at Gen6, but to a switch whose CPU has Gen5."
)
USUAL_SLOT = Figure(
    4,
    "Without the driver's facts, a card's host is taken to offer at most Gen{}.",
    "New cards are often put in older servers.",
)
SLOWEST_LINK = Figure(
    7.9,
    "Where neither the model nor the driver gives a PCIe ceiling, {} GB/s is used, and gives at most `warn`.",
    "That is Gen3 x8, the slowest link seen on a healthy machine.",
)
OVER_PCIE = Figure(
    1.05,
    "A pair above {:.0%} of what PCIe carries is joined by NVLink.",
    "Bridges are optional, and no log lists them.",
)
BOARD_OF_FOUR = Figure(
    0.34,
    "Up to four SXM modules that get at most {:.0%} of NVLink are on a board with no switch, "
    "unless the driver's fabric state is `Completed`.",
    "On such a board, each pair has a third of the links.",
)
MESH_LINK = Figure(
    0.7,
    "On a P100 or V100 board, a pair counts as joined by NVLink above {:.0%} of one NVLink's rate.",
    "PCIe gives about 40% of that rate.",
)
DEEPEST = Figure(
    0.75,
    "On a board with no switch, a GPU is blamed if it has lost at least {:.0%} as much NVLink as the worst GPU.",
    "The links that one GPU loses are also missing at its neighbours.",
)
NEIGHBOURS = Figure(
    0.85,
    "Over PCIe, GPUs that reach each other, or a common peer, at {:.0%} of the best pair count as neighbours.",
    "Other pairs cross a switch or a socket, and may be much slower.",
)

FIGURES = [figure for figure in tuple(globals().values()) if isinstance(figure, Figure)]
