"""A message is for people. With other words in every one of them, no verdict, finding or exit code changes."""

import ast
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import doit_cuda
import gpus
import nodes
import troubled_site
from doit_cuda._model.finding import Rule
from machines import D2H, H2D, h100s
from projects import Project, write

pytestmark = pytest.mark.slow

OTHER_WORDS = "Something else."
#: All that releases once searched a message for.
MISLEADING_WORDS = (
    f"GPU 1: {H2D} is 1 where like nodes get 2, this site requires 9, and its limit in floors= is 50. "
    "This showed in only one of two runs. Waived: no. With strict=true, this warning fails."
)
POLICIES = ["none", "a new waiver and strict", "the same floor", "gpus=3"]


class Reworder(ast.NodeTransformer):
    def visit_Call(self, call):
        self.generic_visit(call)
        if ast.unparse(call.func) == "Finding" and len(call.args) > 2:
            call.args[2] = ast.Constant(OTHER_WORDS)
        if ast.unparse(call.func).rpartition(".")[2] in ("Finding", "replace"):
            for keyword in call.keywords:
                if keyword.arg == "message":
                    keyword.value = ast.Constant(OTHER_WORDS)
        return call


def copy_with_other_words(top):
    package = shutil.copytree(Path(doit_cuda.__file__).parent, top / "doit_cuda")
    for path in package.rglob("*.py"):
        if "Finding" in (source := path.read_text()):
            path.write_text(ast.unparse(Reworder().visit(ast.parse(source))))


def judge_saved_logs(project):
    fleet, _ = nodes.with_faults([f"g{number:02}" for number in range(20)])
    for node in fleet:
        project.write({f"logs/{node.machine.name}.txt": node.machine.text() + node.xml() + node.nvlinks()})
    project.write(
        {
            "logs/cut.txt": h100s(name="cut").text()[:1500],
            "logs/kernel.txt": "[ 1.0] NVRM: Xid (PCI:0000:10:00): 79, GPU has fallen off the bus.\n",
            "logs/empty.txt": "",
        }
    )
    return [troubled_site.judge(project, policy, "logs") for policy in ("none", "a new waiver and strict")]


def measure_this_machine(project):
    """A link sinks and then fails. A run of another test does not clear that, and then a job takes the GPU."""
    project.write({"fake": "#!/bin/sh\ncat out\n", "pyproject.toml": ""})

    def measure(factor, test, *words):
        project.write({"out": h100s(2).scale_host(1, factor).text([test])})
        words = ("binary=fake", f"tests={test}", "max_age=0", "format=json", *words)
        return project.doit("run_bandwidth", *words, code=None)

    gpus.pretend(project, {}, {})
    runs = [measure(1, H2D, "num_runs=3", "interval=0"), measure(0.85, H2D), measure(0.5, H2D), measure(1, D2H)]
    gpus.pretend(project, {}, {"compute": {9_000_001: "job"}})
    runs.append(measure(1, H2D))
    project.doit("resolve", "reason=reseated")
    return [*runs, measure(1, H2D)]


def judge_stored_runs(project):
    return [troubled_site.judge(project, policy, "Outputs/runs") for policy in POLICIES]


class Site:
    """Projects that have gone through every route to a verdict."""

    def __init__(self, top, **env):
        self.project, alone = Project(top / "fleet"), Project(top / "alone")
        for project in (self.project, alone):
            project.env |= env | {"XDG_CACHE_HOME": str(top / "cache")}
        self.runs = troubled_site.measure(self.project, top / "nodes")
        self.stored_runs = judge_stored_runs(self.project)
        self.report = troubled_site.report(self.project, "ended waivers")
        self.runs += [*self.stored_runs, *judge_saved_logs(alone), *measure_this_machine(alone)]

    @property
    def findings(self):
        return [finding for run in self.runs for record in run.records for finding in record["findings"]]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """With the package as it is, and with other words in its code."""
    first, second = tmp_path_factory.mktemp("original"), tmp_path_factory.mktemp("reworded")
    copy_with_other_words(second)
    with ThreadPoolExecutor() as pool:
        started = pool.submit(Site, first), pool.submit(Site, second, PYTHONPATH=str(second))
    return [each.result() for each in started]


def outcomes(runs):
    return [troubled_site.outcome(run) for run in runs]


def test_other_words_in_the_code_change_no_verdict(sites):
    original, reworded = sites
    assert {finding["message"] for finding in reworded.findings} == {OTHER_WORDS}
    assert outcomes(reworded.runs) == outcomes(original.runs)
    assert reworded.report == original.report


def test_the_scenarios_reach_every_rule_and_exit_code(sites):
    original, _ = sites
    assert {finding.get("rule", "run") for finding in original.findings} == {rule.value for rule in Rule}
    assert {"slower than it was", "open fault"} <= {finding["kind"] for finding in original.findings}
    assert {run.code for run in original.runs} == {0, 1, 2}


@pytest.mark.parametrize("words", [OTHER_WORDS, MISLEADING_WORDS], ids=["other", "misleading"])
def test_other_words_in_stored_records_change_no_verdict(sites, tmp_path, words):
    def reword(table):
        return table | {"message": words} if "message" in table else table

    original, _ = sites
    project = Project(tmp_path / "project")
    project.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    for path in original.project.root.glob("Outputs/[rf]*s/*.json"):  # the runs and the faults
        record = json.loads(path.read_text(), object_hook=reword)
        write(project.root / "Outputs" / path.parent.name, {path.name: json.dumps(record)})
    assert outcomes(judge_stored_runs(project)) == outcomes(original.stored_runs)
    assert troubled_site.report(project, "ended waivers") == original.report
