"""A small fleet with a node for each rule that judges a record again, and the policies to judge its runs by."""

import re

import nodes
from machines import H2D, h100s
from projects import write

BENCHMARK = """\
[tool.doit-cuda.benchmarks.disk]
command = ["echo", "read 900 MB/s, 12 ms"]
metrics.read = { pattern = 'read (\\d+)', unit = "MB/s", least = 1000 }
metrics.delay = { pattern = '(\\d+) ms', unit = "ms", most = 20 }
"""


def _waiver(node, kind, until="2999-01-01"):
    return f'[[tool.doit-cuda.waivers]]\nnodes = "{node}"\nkind = "{kind}"\nreason = "ticket 7"\nuntil = {until}\n'


def _waivers(until):
    kinds = {"g03": "slower than like nodes", "g07": "uneven host link", "g09": "beyond the site's floor"}
    return "".join(_waiver(node, kind, until) for node, kind in kinds.items())


#: The project's pyproject.toml, and the words on the command line.
POLICIES = {
    "none": ("", []),
    "the same waivers": (_waivers("2999-01-01"), []),
    "ended waivers": (_waivers("2020-01-01"), []),
    "a new waiver and strict": (_waiver("g[01-14]", "missing GPU"), ["strict=true"]),
    "the same floor": (_waivers("2999-01-01"), [f"floors={H2D}:50"]),
    "another floor": ("", [f"floors={H2D}:45"]),
    "gpus=3": ("", ["gpus=3"]),
    "gpus=4": ("", ["gpus=4"]),
}


def _output(name, *, gpus=4, evenly=1.0, slow_gpu=0, factor=1.0):
    return nodes.evenly(h100s(gpus, name, seed=name), evenly).scale_host(slow_gpu, factor).text([H2D])


def measure(project, top):
    """Runs four commands, and returns what each gave. `top` is an empty folder for the nodes."""
    with_ecc_off = nodes.healthy("g01", 1)
    with_ecc_off.last_gpu = {"current_ecc": "Disabled"}
    nodes.as_fleet(project, top, None, [with_ecc_off])
    files = {f"g{number:02}/out": _output(f"g{number:02}") for number in range(2, 15)}
    files |= {
        "g03/out": _output("g03", evenly=0.75),
        "g04/out": _output("g04", evenly=0.75),
        "g05/out": _output("g05").replace("580.1", "575.5"),
        "g06/out": _output("g06", gpus=3),
        "g07/out": _output("g07", factor=0.7),
        "g08/out": _output("g08", factor=0.7),
        "g09/out": _output("g09", factor=0.85),
        "g10/out": _output("g10", factor=0.85),
        "g11/out": _output("g11", gpus=3),
        "g12/once": _output("g12", slow_gpu=1, factor=0.5),
        "g12/out": _output("g12", slow_gpu=2, factor=0.5),
        "g13/once": _output("g13", factor=0.5),
    }
    write(top, files)
    project.write({"stand-in": nodes.BENCHMARK, "pyproject.toml": BENCHMARK + _waivers("2999-01-01")})
    links = ["benchmark=nvbandwidth", "binary=stand-in", f"tests={H2D}"]
    commands = [
        ["nodes=g[02-06,12-14]", *links],
        ["nodes=g[07-08]", *links, "strict=true"],
        ["nodes=g[09-11]", *links, f"floors={H2D}:50", "gpus=4"],
        ["nodes=g01", "benchmark=health,disk"],
    ]
    return [project.doit("fleet", *words, "format=json", code=None) for words in commands]


def outcome(run):
    """All of a command's result but its words: the exit code, and each record's verdict and findings."""
    lines = []
    for record in run.records:
        findings = sorted(f"{each['severity']} {each.get('kind')} {each['gpus']}" for each in record["findings"])
        replaced = " (replaced)" if "replaced_by" in record else ""
        lines.append(f"{record['host']} {record['benchmark']}{replaced}: {'; '.join([record['verdict'], *findings])}")
    return [f"exit code {run.code}", *sorted(lines)]


def judge(project, policy, *paths):
    table, words = POLICIES[policy]
    project.write({"pyproject.toml": table})
    return project.doit("judge", *paths, *words, "format=json", code=None)


def report(project, policy):
    """The exit code of `doit report`, and the verdict on each of the page's tiles."""
    table, words = POLICIES[policy]
    project.write({"pyproject.toml": table})
    code = project.doit("report", *words, code=None).code
    page = (project.root / "Outputs/report.html").read_text()
    return [f"exit code {code}", *sorted(re.findall(r'title="(\w+: \w+)"', page))]
