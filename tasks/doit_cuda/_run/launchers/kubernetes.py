"""Reaches a node through a pod, with the user's own kubectl, context and namespace."""

import datetime
import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..._core import console, fs, process
from ..._core.errors import Error
from ..._core.process import Result
from ..._model import kinds
from ..._project.settings import Settings
from ..launcher import Access, Launcher, Needs
from .kubernetes_pod import GPU, RETEST_TAINT, make_manifest, wrap_for_pod

_MANAGER, _OWNER = "app.kubernetes.io/managed-by", "doit-cuda/owner"
_PRIORITY_CLASS = "doit-cuda"
#: The API refuses such a pod unless the class exists and has this policy.
_NEVER_PREEMPT = {"priorityClassName": _PRIORITY_CLASS, "preemptionPolicy": "Never"}
_SECONDS_TO_ANSWER = 60
#: The rights that a run needs in its namespace, as `kubectl auth can-i` takes them.
_RIGHTS = ("create pods", "get pods", "list pods", "watch pods", "delete pods", "create pods --subresource=exec")
_RBAC = "examples/kubernetes/rbac.yaml in doit-cuda's source grants all that is needed."
_COUNT = GPU.replace(".", r"\.")
#: kubectl prints only these fields, as a whole node is tens of kilobytes.
_NODE_FIELDS = (
    "metadata.name",
    f"status.capacity.{_COUNT}",
    f"status.allocatable.{_COUNT}",
    "spec.unschedulable",
    'status.conditions[?(@.type=="Ready")].status',
)
_POD_FIELDS = ("metadata.name", "status.phase", "metadata.creationTimestamp", f"metadata.labels.{_OWNER}")
_CLASS_FIELDS = ("metadata.name", "value", "globalDefault")
_POD_TROUBLE = re.compile(r"(?m)^doit-cuda: pod (\w+): (.*)$")
_NOT_THE_CAUSE = re.compile(r"^Error from server.*?forbidden: | (no new claims|preemption:) .*")
#: By the stage that kubernetes.sh names: a finding's kind, and its words.
_TROUBLES = {
    "refused": ("pod refused", "The cluster refused the pod: {said}."),
    "quota": ("pod refused", "A quota refused the pod: {said}. Raise that quota, or name fewer nodes= at a time."),
    "priority": (
        "pod refused",
        "The pod needs a PriorityClass under which it evicts no job: {said}. Have an administrator run "
        f"`kubectl create priorityclass {_PRIORITY_CLASS} --value=0 --preemption-policy=Never`.",
    ),
    "busy": (
        kinds.BUSY,
        "Other pods hold some of this node's GPUs. Wait for them, or run with benchmark=health, "
        "which needs no idle GPU.",
    ),
    "unschedulable": (
        "unschedulable",
        "The scheduler found no place for the pod: {said}. If a taint is the cause, name it in tolerate=.",
    ),
    "no GPU": ("no GPU offered", "The node offers no GPU: check NVIDIA's device plugin there, and `nvidia-smi`."),
    "ended": ("pod failed", "The pod was stopped during the check ({said}), as by a drain, or for lack of memory."),
    "image": ("image not pulled", "The node cannot pull the image: {said}. Name another image with image=."),
    "failed": ("pod failed", "The pod did not start: {said}."),
    "late": ("pod failed", "The pod did not start in time ({said}). A large image may need a second try."),
    "driver": (
        "no driver in the pod",
        "The pod does not see NVIDIA's driver. Name NVIDIA's runtime class, as in runtime_class=nvidia; "
        "`kubectl get runtimeclass` lists them. If there is none, leave out benchmark=health.",
    ),
}


class Kubernetes(Launcher):
    name, program = "kubernetes", "kubectl"
    #: To pull an image, and to start and remove the pod.
    seconds_to_start = 150
    #: A node's name leads to the node, and not to its pod.
    interface = "eth0"
    has_nodes_host_name = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._run = os.urandom(4).hex()
        self._needs, self._seconds = Needs.NOTHING, 0.0
        self._priority: dict[str, str] = {}

    def list_nodes(self) -> list[str]:
        if self.settings.nodes:
            return super().list_nodes()
        if self.settings.selector:
            return list(self._nodes)
        return [node for node, access in self._nodes.items() if access.all_gpus or access.warning]

    def join_names(self, nodes: Iterable[str]) -> str:
        return " ".join(sorted(nodes))

    def survey(self, nodes: Sequence[str]) -> Mapping[str, Access]:
        absent = Access("The cluster has no node of this name; `kubectl get nodes` lists them.", kind="unreachable")
        return {node: self._nodes.get(node, absent) for node in nodes}

    def check(self) -> None:
        if not self.nodes and self.settings.selector:
            raise Error(f"no node matches selector={self.settings.selector}.", "See `kubectl get nodes --show-labels`.")
        named_for_cpus = self.settings.device == "cpu" and self.nodes
        if not (named_for_cpus or any(access.all_gpus for access in self._nodes.values())):
            raise Error(
                f"no node of this cluster offers a GPU as {GPU}.",
                "Check `kubectl config current-context`, and that NVIDIA's device plugin runs.",
            )
        with ThreadPoolExecutor() as pool:
            answers = pool.map(lambda right: _kubectl("auth", "can-i", *right.split()), _RIGHTS)
            lacking = [right for right, answer in zip(_RIGHTS, answers, strict=True) if answer.code]
        if lacking:
            rights = ", ".join(right.replace(" --subresource=", "/") for right in lacking)
            raise Error(f"your Kubernetes account lacks these rights in its namespace: {rights}.", _RBAC)

    @contextmanager
    def holding_nodes(self, needs: Needs, seconds: float) -> Iterator[None]:
        """A node keeps its pod from one command to the next, so that no job takes its GPUs in between."""
        self._needs, self._seconds = needs, seconds
        self._priority = {} if _can_do_without_class() else _NEVER_PREEMPT
        self._remove_left_pods()
        try:
            yield
        finally:  # `process` would start nothing after a Ctrl-C
            command = ["kubectl", "delete", "pods", f"--selector={_OWNER}={self._owner}"]
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS_TO_ANSWER)

    def wrap(self, node: str, command: Sequence[str], *, timeout: float, deadline: float) -> list[str]:
        pod = f"doit-cuda-{self._run}-{fs.digest(node.encode())[:12]}"
        labels = {_MANAGER: "doit-cuda", _OWNER: self._owner}
        gpus = self._nodes[node].gpus or 1  # the scheduler then says that the node has none
        manifest = make_manifest(self.settings, pod, labels, node, gpus=gpus, needs=self._needs, seconds=self._seconds)
        manifest["spec"] |= self._priority
        script, seconds = Path(__file__).with_suffix(".sh"), self.seconds_to_start - 30
        return ["sh", str(script), pod, json.dumps(manifest), str(seconds), *wrap_for_pod(command, self._needs)]

    def explain(self, node: str, result: Result) -> Access | None:
        found = _POD_TROUBLE.search(result.stderr[-8192:].decode(errors="replace"))
        if not found:
            return None
        stage, said = found[1], _NOT_THE_CAUSE.sub("", found[2]).strip(". ")
        if stage == "refused" and re.search("(exceeded|failed) quota", said):
            stage = "quota"
        if stage == "refused" and re.search("no PriorityClass|PreemptionPolicy", said):
            stage = "priority"
        if stage == "unschedulable" and f"Insufficient {GPU}" in said:
            stage = "busy" if self._nodes[node].gpus else "no GPU"
        kind, sentence = _TROUBLES.get(stage, _TROUBLES["failed"])
        return Access(sentence.format(said=said), kind=kind)

    @cached_property
    def _owner(self) -> str:
        """Stands for this project on this machine, whose lock allows one run at a time."""
        return fs.digest(os.fsencode(f"{os.uname().nodename} {os.getcwd()}"))

    @cached_property
    def _nodes(self) -> dict[str, Access]:
        selector = "" if self.settings.nodes else self.settings.selector or ""
        rows = _list("nodes", _NODE_FIELDS, f"--selector={selector}")
        return {name: _describe_node(*fields) for name, *fields in rows}

    def _remove_left_pods(self) -> None:
        """Another run may be using the namespace, so of its pods only those go that can no longer be of use."""
        now = datetime.datetime.now(datetime.timezone.utc)
        too_old = f"{now - datetime.timedelta(seconds=4 * self.seconds_to_start):%Y-%m-%dT%H:%M:%SZ}"
        left = [
            name
            for name, phase, created, owner in _list("pods", _POD_FIELDS, f"--selector={_OWNER}")
            if owner == self._owner or phase in ("Succeeded", "Failed") or (phase == "Pending" and created < too_old)
        ]
        if left:
            console.say(f"Removing {len(left)} pod(s) that an earlier run has left.")
            _kubectl("delete", "pods", "--ignore-not-found", "--timeout=20s", *left)


def _can_do_without_class() -> bool:
    """A pod with no class has the priority 0, or the default class's. That is safe only where no job has less."""
    try:
        classes = _list("priorityclasses", _CLASS_FIELDS)
    except Error:  # to name a class in a pod takes no right
        return False
    return not any(
        name == _PRIORITY_CLASS or int(value) < 0 or (is_default == "true" and int(value) > 0)
        for name, value, is_default in classes
    )


def _describe_node(capacity: str, allocatable: str, is_cordoned: str, is_ready: str) -> Access:
    """The device plugin takes an unhealthy GPU out of the allocatable ones. If the plugin dies, both counts go to 0."""
    gpus, all_gpus = (int(count) if count.isdigit() else 0 for count in (allocatable, capacity))
    access = Access("", gpus, all_gpus, "NVIDIA's device plugin does not offer them")
    if gpus < all_gpus or capacity == "0":
        text = f"Kubernetes counts only {gpus} of this node's {all_gpus} GPUs as healthy"
        if not all_gpus:
            text = "Kubernetes counts no GPU on this node"
        access = access._replace(warning=f"{text}: the log of NVIDIA's device plugin says why, such as for an Xid.")
    if is_ready != "True":
        return access._replace(refusal="The node is not ready; `kubectl describe node` says why.", kind="not ready")
    if is_cordoned == "true":
        advice = f"To test it while other pods stay away, taint it with {RETEST_TAINT}:NoSchedule and uncordon it."
        return access._replace(refusal=f"The node is cordoned. {advice}", kind="cordoned")
    return access


def _kubectl(*words: str) -> Result:
    return process.capture(["kubectl", *words], timeout=_SECONDS_TO_ANSWER)


def _list(resource: str, fields: Sequence[str], *options: str) -> list[list[str]]:
    """Returns those fields of each object."""
    row = '{"\\t"}'.join(f"{{.{field}}}" for field in fields)
    result = _kubectl("get", resource, *options, f'--output=jsonpath={{range .items[*]}}{row}{{"\\n"}}{{end}}')
    if result.code:
        is_forbidden = b"Forbidden" in result.stderr
        advice = _RBAC if is_forbidden else f"See whether `kubectl get {resource}` works here, and in which context."
        raise Error(f"kubectl cannot list the cluster's {resource}: {result.complaint.rstrip('.')}.", advice)
    return [line.split("\t") for line in result.text.splitlines()]
