"""The calls that `doit fleet via=kubernetes` makes to the API: python benchmarks/kubernetes_calls.py [NODES...]

They are counted in the audit log of the tests' real cluster, which takes root and what .ci/run installs. That cluster
has three kubelets. The other nodes are only objects in the API, and their pods are led to the real three.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from timing import DOIT, REPOSITORY, run

sys.path.insert(0, str(REPOSITORY / "tests/support"))
import kube

KUBECTL = """#!/bin/sh
case " $* " in
*" create --validate"*) sed 's/"values": \\["extra[0-9]*-/"values": ["/' | {real} "$@" ;;
*) exec {real} "$@" ;;
esac
"""
PROJECT = """[tool.doit-cuda.benchmarks.hello]
command = ["echo", "rate 5"]
metrics.rate = { pattern = 'rate (\\d+)', least = 1 }
"""


def add_nodes(cluster, count):
    status = {"capacity": {"nvidia.com/gpu": "8"}, "conditions": [{"type": "Ready", "status": "True"}]}
    names = [f"extra{number}-n{number % 3 + 1}" for number in range(count)]
    items = [{"metadata": {"name": name, "labels": {"extra": "yes"}}, "status": status} for name in names]
    nodes = [{"apiVersion": "v1", "kind": "Node", **item} for item in items]
    cluster.kubectl("delete", "nodes", "--selector=extra", "--wait=false")
    cluster.kubectl("create", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes}))


def count_calls(cluster, project, env, count):
    add_nodes(cluster, count)
    before, start = len(cluster.audit_log.read_text().splitlines()), time.perf_counter()
    run([*DOIT, "fleet", "via=kubernetes", "selector=extra", "device=cpu", "fanout=10", "max_age=0"], project, env)
    seconds, calls = time.perf_counter() - start, Counter()
    for event in map(json.loads, cluster.audit_log.read_text().splitlines()[before:]):
        if event["user"]["username"].endswith(":doit-cuda"):
            target = event.get("objectRef", {})
            calls[f"{event['verb']} {target.get('subresource') or target.get('resource', 'discovery')}"] += 1
    print(f"{count} nodes: {calls.total()} calls, {calls.total() / count:.1f} a node, in {seconds:.0f} s")
    print(f"  {dict(calls.most_common())}", flush=True)


def main(counts):
    if reason := kube.unavailable():
        sys.exit(f"This benchmark {reason}.")
    with tempfile.TemporaryDirectory() as scratch, kube.running(Path(scratch, "cluster")) as cluster:
        cluster.kubectl("apply", "-f", REPOSITORY / "examples/kubernetes/rbac.yaml")
        project = Path(scratch, "project")
        project.mkdir()
        (project / "dodo.py").write_text("from doit_cuda.dodo import *\n")
        (project / "pyproject.toml").write_text(PROJECT)
        (project / "kubectl").write_text(KUBECTL.format(real=shutil.which("kubectl", path=cluster.env["PATH"])))
        (project / "kubectl").chmod(0o755)
        env = os.environ | cluster.env | {"KUBECONFIG": str(cluster.kubeconfig_of("gpu-check", "doit-cuda"))}
        env["PATH"] = f"{project}:{env['PATH']}"
        for count in counts:
            count_calls(cluster, project, env, count)


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [10, 100])
