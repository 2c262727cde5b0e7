"""via=kubernetes against a real API server, scheduler and three kubelets, under the example's RBAC and pod security.

Scripts stand in for nvidia-smi and nvbandwidth. Only pods of the runtime class nvidia see them.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import kube
import nodes
from projects import REPOSITORY, wait_for, write

slow = pytest.mark.slow
EXAMPLES = REPOSITORY / "examples/kubernetes"
IN_OUR_NAMESPACE = "--namespace=gpu-check"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if reason := kube.unavailable():
        pytest.skip(reason)
    with kube.running(tmp_path_factory.mktemp("kubernetes")) as running:
        running.kubectl("apply", "-f", EXAMPLES / "rbac.yaml")
        wait_for(lambda: "default" in running.kubectl("get", "serviceaccounts", IN_OUR_NAMESPACE))
        yield running


@pytest.fixture(scope="module")
def bundle(built, tmp_path_factory):
    script = "#!/bin/sh\ncd /usr/local/nvidia\n[ ! -e hang ] || exec sleep 300\ncat out\n"
    built.write({"in-a-pod": script})
    made = built.root / built.doit("bundle", "binary=in-a-pod").stdout.splitlines()[-1]
    return str(shutil.copy(made, tmp_path_factory.mktemp("bundle")))


def plug(cluster, node):
    smi = (
        '#!/bin/sh\ncd /usr/local/nvidia\ncase $* in "-q -x") cat xml ;; "nvlink -s") cat links ;; *) exit 1 ;; esac\n'
    )
    files = {"bin/nvidia-smi": smi, "out": node.machine.text(), "links": node.nvlinks()}
    write(cluster.driver(node.machine.name), files | {"xml": node.xml().replace("REPLAYS", "0")})


def list_pods(cluster):
    return json.loads(cluster.kubectl("get", "pods", IN_OUR_NAMESPACE, "--output=json"))["items"]


def count_created_pods(cluster):
    events = map(json.loads, cluster.audit_log.read_text().splitlines())
    calls = [(each["verb"], each.get("requestURI", "").partition("?")[0]) for each in events]
    return calls.count(("create", "/api/v1/namespaces/gpu-check/pods"))


@pytest.fixture
def head(project, cluster, bundle):
    for name in ("n1", "n2", "n3"):
        plug(cluster, nodes.healthy(name))
        (cluster.driver(name) / "hang").unlink(missing_ok=True)
    project.env |= cluster.env | {"KUBECONFIG": str(cluster.kubeconfig_of("gpu-check", "doit-cuda"))}
    project.env |= {"DOIT_CUDA_VIA": "kubernetes", "DOIT_CUDA_BUNDLE": bundle, "DOIT_CUDA_RUNTIME_CLASS": "nvidia"}
    project.env |= {"DOIT_CUDA_BENCHMARK": "nvbandwidth", "DOIT_CUDA_LOCK_FILE": None}
    yield project
    cluster.kubectl("delete", "pods,resourcequotas", "--all", IN_OUR_NAMESPACE)
    cluster.kubectl("uncordon", "n1", "n2", "n3")


def kinds(run):
    """The kind of each node's gravest problem."""
    problems = {each["host"]: [one for one in each["findings"] if one["severity"] != "note"] for each in run.records}
    return {node: findings[0]["kind"] if findings else "" for node, findings in problems.items()}


def occupy(cluster, node, priority_class=None):
    container = {"name": "job", "image": kube.IMAGE, "command": ["sleep", "999"]}
    container["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    container["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    spec = {"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 0}
    spec["priorityClassName"] = priority_class
    spec["securityContext"] = {"runAsNonRoot": True, "runAsUser": 1, "seccompProfile": {"type": "RuntimeDefault"}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": spec}
    cluster.kubectl("create", IN_OUR_NAMESPACE, "-f", "-", input=json.dumps(pod))


@slow
def test_kubernetes_passes_healthy_nodes_and_names_a_planted_fault_for_kubectl_cordon(head, cluster):
    for name in ("n1", "n3"):
        node = nodes.healthy(name)
        node.machine.scale_host(7, 0.5)
        plug(cluster, node)
    pods_before = count_created_pods(cluster)
    run = head.doit("fleet", "benchmark=health,nvbandwidth", "prometheus=gpu.prom", code=1)
    assert count_created_pods(cluster) - pods_before == 3  # for two checks of each node, and two repeats
    assert "pass (1): n2" in run.stdout and list_pods(cluster) == []
    faulty = run.stdout.partition("fail: slow host link (2): ")[2].partition("\n")[0].split()
    assert cluster.kubectl("cordon", *faulty).count("cordoned") == 2
    assert sorted(path.stem for path in (head.root / "Outputs/.nodes").iterdir()) == ["n1", "n2", "n3"]

    script = next(yaml.safe_load_all((EXAMPLES / "node-problem-detector.yaml").read_text()))["data"]["fault.sh"]
    for node, answer in {
        "n1": (1, "slow host link"),
        "n2": (0, "no open fault"),
        "n": (2, "this node has not"),
    }.items():
        command = ["sh", "-c", script.replace("/evidence", str(head.root))]
        said = subprocess.run(command, env=os.environ | {"NODE_NAME": node}, capture_output=True, text=True)
        assert said.returncode == answer[0] and said.stdout.startswith(answer[1])

    # The way to retest that the message names
    plug(cluster, nodes.healthy("n1"))
    said = head.doit("fleet", "nodes=n1", code=1).stdout
    assert "doit-cuda/retest:NoSchedule" in said and "doit fleet nodes=n1 via=kubernetes runtime_class=nvidia" in said
    cluster.kubectl("taint", "node", "n1", "doit-cuda/retest:NoSchedule")
    cluster.kubectl("uncordon", "n1")
    head.doit("fleet", "nodes=n1")
    cluster.kubectl("taint", "node", "n1", "doit-cuda/retest-")


@slow
def test_kubernetes_calls_a_busy_cordoned_or_absent_node_so_and_health_runs_beside_a_job(head, cluster):
    occupy(cluster, "n1")
    cluster.kubectl("cordon", "n2")
    cluster.kubectl("create", "-f", "-", input='{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n4"}}')
    run = head.doit("fleet", "nodes=n[1-5]", "format=json", code=2)
    cluster.kubectl("delete", "node", "n4")
    assert kinds(run) == {"n1": "busy", "n2": "cordoned", "n3": "", "n4": "not ready", "n5": "unreachable"}
    selector = "selector=kubernetes.io/hostname in (n1, n3)"
    assert kinds(head.doit("fleet", "benchmark=health", selector, "format=json")) == {"n1": "", "n3": ""}
    assert [pod["metadata"]["name"] for pod in list_pods(cluster)] == ["job"]


@slow
def test_kubernetes_evicts_no_job_of_a_lower_priority_and_works_without_our_priority_class(head, cluster):
    cluster.kubectl("create", "priorityclass", "spot", "--value=-10")
    occupy(cluster, "n1", "spot")
    assert kinds(head.doit("fleet", "nodes=n1", "format=json", code=2)) == {"n1": "busy"}
    assert [pod["metadata"]["name"] for pod in list_pods(cluster)] == ["job"]
    cluster.kubectl("delete", "priorityclass", "spot", "doit-cuda")
    try:
        head.doit("fleet", "nodes=n2")
    finally:
        cluster.kubectl("apply", "-f", EXAMPLES / "rbac.yaml")


@slow
@pytest.mark.parametrize("options", [["--value=-10"], ["--value=10", "--global-default"]])
def test_kubernetes_starts_no_pod_that_could_evict_a_job(head, cluster, options):
    is_default = "--global-default" in options
    cluster.kubectl("delete", "priorityclass", "doit-cuda")
    try:
        if is_default:  # a job from before the default class keeps the priority 0
            occupy(cluster, "n1")
        cluster.kubectl("create", "priorityclass", "theirs", *options)
        if not is_default:
            occupy(cluster, "n1", "theirs")
        said = head.doit("fleet", "nodes=n1", code=2).stdout
        assert "needs a PriorityClass" in said
        cluster.kubectl(*said.partition("`kubectl ")[2].partition("`")[0].split())
        assert kinds(head.doit("fleet", "nodes=n1", "format=json", code=2)) == {"n1": "busy"}
        assert [pod["metadata"]["name"] for pod in list_pods(cluster)] == ["job"]
    finally:
        cluster.kubectl("delete", "priorityclass", "theirs", "--ignore-not-found")
        cluster.kubectl("apply", "-f", EXAMPLES / "rbac.yaml")


@slow
def test_kubernetes_needs_no_right_to_list_priority_classes_and_takes_no_class_that_preempts(head, cluster):
    cluster.kubectl("patch", "clusterrole", "doit-cuda", "--type=json", '--patch=[{"op":"remove","path":"/rules/1"}]')
    try:
        head.doit("fleet", "nodes=n1")
        cluster.kubectl("delete", "priorityclass", "doit-cuda")
        assert "needs a PriorityClass" in head.doit("fleet", "nodes=n2", code=2).stdout
        cluster.kubectl("create", "priorityclass", "doit-cuda", "--value=0")
        assert "needs a PriorityClass" in head.doit("fleet", "nodes=n2", code=2).stdout
    finally:
        cluster.kubectl("delete", "priorityclass", "doit-cuda", "--ignore-not-found")
        cluster.kubectl("apply", "-f", EXAMPLES / "rbac.yaml")


@slow
@pytest.mark.parametrize(
    ("setting", "kind", "words"),
    [
        ({"DOIT_CUDA_RUNTIME_CLASS": None}, "no driver in the pod", "runtime_class=nvidia"),
        ({"DOIT_CUDA_RUNTIME_CLASS": "absent"}, "pod refused", 'RuntimeClass "absent" not found'),
        ({"DOIT_CUDA_IMAGE": "localhost/absent"}, "image not pulled", "image="),
        ({"DOIT_CUDA_IMAGE": '$(id)", "hostPID": "'}, "image not pulled", "$(id)"),
    ],
)
def test_kubernetes_says_why_a_pod_cannot_check_its_node(head, cluster, setting, kind, words):
    run = head.doit("fleet", "nodes=n1", "benchmark=health", "format=json", env=setting, code=2)
    assert kinds(run) == {"n1": kind} and words in run.stderr
    assert list_pods(cluster) == []


@slow
def test_kubernetes_names_a_missing_right_and_a_quota(head, cluster):
    cluster.kubectl("create", "serviceaccount", "weak", IN_OUR_NAMESPACE)
    weak = {"KUBECONFIG": str(cluster.kubeconfig_of("gpu-check", "weak"))}
    assert 'cannot list resource "nodes"' in head.doit("fleet", env=weak, code=2).stderr
    account = "--serviceaccount=gpu-check:weak"
    cluster.kubectl("create", "clusterrolebinding", "weak", "--clusterrole=doit-cuda", account)
    cluster.kubectl("create", "role", "weak", "--verb=create,get,list,watch", "--resource=pods", IN_OUR_NAMESPACE)
    cluster.kubectl("create", "rolebinding", "weak", "--role=weak", account, IN_OUR_NAMESPACE)
    said = head.doit("fleet", env=weak, code=2).stderr
    assert "delete pods, create pods/exec" in said and "rbac.yaml" in said and list_pods(cluster) == []

    cluster.kubectl("create", "quota", "few", "--hard=requests.nvidia.com/gpu=4", IN_OUR_NAMESPACE)
    wait_for(lambda: "0/4" in cluster.kubectl("get", "quota", IN_OUR_NAMESPACE))
    said = head.doit("fleet", "nodes=n1", code=2).stdout
    assert "requests.nvidia.com/gpu=8" in said and "Raise that quota" in said


def offer(cluster, node, count):
    patch = json.dumps({"status": {each: {"nvidia.com/gpu": str(count)} for each in ("capacity", "allocatable")}})
    cluster.kubectl("patch", "node", node, "--subresource=status", "--patch", patch)


@slow
def test_kubernetes_keeps_a_node_whose_device_plugin_has_died_and_names_the_way_past_a_taint(head, cluster):
    offer(cluster, "n2", 0)
    cluster.kubectl("taint", "node", "n3", "sku=gpu:NoSchedule")
    try:
        run = head.doit("fleet", "format=json", code=2)
        health = head.doit("fleet", "benchmark=health", "tolerate=sku", "format=json")
    finally:
        offer(cluster, "n2", 8)
        cluster.kubectl("taint", "node", "n3", "sku-")
    assert kinds(run) == {"n1": "", "n2": "no GPU offered", "n3": "unschedulable"} and "tolerate=" in run.stderr
    assert run.stderr.count("Running nvbandwidth") == 1  # "NodeAffinity" is no trouble with the CPUs' affinity
    assert kinds(health) == {"n1": "", "n2": "GPUs not offered", "n3": ""}


def find_measuring_pod(cluster):
    names = [pod["metadata"]["name"] for pod in list_pods(cluster) if pod["status"]["phase"] == "Running"]
    listing = cluster.kubectl("exec", IN_OUR_NAMESPACE, names[0], "--", "ls", "-R", "/tmp") if names else ""
    return "txt" in listing.split() and names[0]


@slow
def test_kubernetes_says_that_a_pod_was_taken_away(head, cluster):
    (cluster.driver("n1") / "hang").touch()
    process = head.start("fleet", "nodes=n1")
    cluster.kubectl("delete", "pod", IN_OUR_NAMESPACE, wait_for(lambda: find_measuring_pod(cluster)))
    assert "The pod was stopped during the check" in head.finish(process, code=2).stdout


@slow
def test_kubernetes_starts_another_pod_for_a_node_whose_pod_ended_while_it_waited(head, cluster):
    process = head.start("fleet", "nodes=n1", "num_runs=2", "interval=6")
    wait_for(head.runs)
    (pod,) = list_pods(cluster)
    cluster.kubectl("exec", IN_OUR_NAMESPACE, pod["metadata"]["name"], "--", "sh", "-c", "kill 1")
    head.finish(process)
    assert [each["verdict"] for each in head.runs()] == ["pass", "pass"] and list_pods(cluster) == []


def kill_with_descendants(pid):
    """As when the machine goes down, so that no script of the run can clean up."""
    os.kill(pid, signal.SIGSTOP)
    for children in list(Path(f"/proc/{pid}/task").glob("*/children")):
        for child in children.read_text().split():
            kill_with_descendants(int(child))
    os.kill(pid, signal.SIGKILL)


@slow
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL, "all"])
def test_kubernetes_keeps_no_pod_of_a_run_that_was_ended(head, cluster, end):
    (cluster.driver("n1") / "hang").touch()
    process = head.start("fleet", "nodes=n1", "timeout=250")
    wait_for(lambda: find_measuring_pod(cluster))
    (pod,) = list_pods(cluster)
    assert 250 < pod["spec"]["activeDeadlineSeconds"] < 3600 and "nodeName" in pod["spec"]
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "8"}
    kill_with_descendants(process.pid) if end == "all" else process.send_signal(end)
    head.finish(process, code=None)
    (cluster.driver("n1") / "hang").unlink()
    if end == signal.SIGINT:
        wait_for(lambda: list_pods(cluster) == [], seconds=20)
    else:
        assert "Removing 1 pod(s)" in head.doit("fleet", "nodes=n1").stdout
    assert list_pods(cluster) == []


@slow
def test_kubernetes_tests_the_network_between_its_pods(head, cluster):
    occupy(cluster, "n1")  # device=cpu asks for no GPU
    run = head.doit("network", "device=cpu", "format=json", env={"DOIT_CUDA_RUNTIME_CLASS": None}, code=None)
    for record in run.records:  # the CPUs set the pace here, so the figures may differ
        assert len(record["pairs"]) >= 2 and all(pair["forth"] and pair["back"] for pair in record["pairs"])
    assert len(run.records) == 3 and len(list_pods(cluster)) == 1
    assert "has no interface absent" in head.doit("network", "device=cpu", "interface=absent", code=2).stdout


@slow
def test_kubernetes_accepts_the_examples_and_the_cron_jobs_command_checks_the_fleet(head, cluster, tmp_path):
    for name in ("cronjob.yaml", "shell.yaml", "node-problem-detector.yaml"):
        text = (EXAMPLES / name).read_text().replace("REGISTRY", "localhost")
        cluster.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", "-", input=text)
    assert "nodes/status" in cluster.kubectl("describe", "clusterrole", "system:node-problem-detector")
    _, cron_job = yaml.safe_load_all((EXAMPLES / "cronjob.yaml").read_text())
    template = cron_job["spec"]["jobTemplate"]["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, **template}
    cluster.kubectl("create", "--dry-run=server", IN_OUR_NAMESPACE, "-f", "-", input=json.dumps(pod))

    # As in the pod: with no kubeconfig, and the account's files in their usual place.
    config = yaml.safe_load(Path(head.env["KUBECONFIG"]).read_text())
    server = config["clusters"][0]["cluster"]
    account = {"token": config["users"][0]["user"]["token"], "namespace": "gpu-check"}
    write(tmp_path / "secrets/kubernetes.io/serviceaccount", account)
    shutil.copy(cluster.top / "cert.pem", tmp_path / "secrets/kubernetes.io/serviceaccount/ca.crt")
    host, _, port = server["server"].removeprefix("https://").partition(":")
    head.env |= {"KUBECONFIG": None, "KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
    head.env |= {"HOME": str(head.root), "PATH": f"{Path(sys.executable).parent}:{head.env['PATH']}"}
    (head.root / "dodo.py").unlink()
    head.command = ["unshare", "--mount", "sh", "-c", f'mount --bind {tmp_path} /run && exec "$@"', "sh"]
    head.doit(*template["spec"]["containers"][0]["command"])
    assert 'host="n3",verdict="pass"} 1' in (head.root / "gpu.prom").read_text()


@slow
def test_kubernetes_with_no_node_that_offers_a_gpu_says_so(head, cluster):
    cluster.kubectl("create", "-f", "-", input='{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "cpu"}}')
    cluster.kubectl("label", "node", "cpu", "pool=cpu")
    run = head.doit("fleet", "selector=pool=cpu", code=2)
    cluster.kubectl("delete", "node", "cpu")
    assert "offers a GPU" in run.stderr
    assert "no node matches" in head.doit("fleet", "selector=pool=cpu", code=2).stderr


@slow
def test_kubernetes_with_no_cluster_says_so(head, tmp_path):
    run = head.doit("fleet", env={"KUBECONFIG": str(tmp_path / "absent")}, code=2)
    assert "kubectl cannot list the cluster's nodes" in run.stderr


def test_kubernetes_without_kubectl_says_so(project, tmp_path):
    for task in ("fleet", "network"):
        assert "needs kubectl" in project.doit(task, "via=kubernetes", env={"PATH": str(tmp_path)}, code=2).stderr
