"""From the nodes' names to their records: starts the agents, runs the rounds, and stores what each node showed."""

import resource
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from ..._core import console
from ..._core.errors import Error, UsageError
from ..._core.process import Result
from ..._evidence.runs import Runs
from ..._judge import network_run
from ..._judge.coverage import gpus_in_use
from ..._judge.ports import list_judged
from ..._model.finding import Finding
from ..._model.gpu import Gpu
from ..._model.gpu_ids import pci_address
from ..._model.machine import Machine
from ..._model.observation import Paths
from ..._project.settings import Settings
from ..._report.publish import exit_code
from .. import builtin_benchmarks, fleet
from ..attempt import NO_OUTPUT, Attempt
from ..connections import Answer
from ..recorder import Recorder
from ..remote import GPU_IN_USE, Remote
from ..suite import Suite
from .agent import Agent
from .rounds import Rounds, run_with_agents
from .schedule import MOST_ROUNDS

_FILES_PER_NODE, _OTHER_FILES = 3, 512
_MOST_GPUS_EXPECTED = 8


def check(settings: Settings) -> None:
    nodes = fleet.check(settings, "network").nodes
    if len(nodes) < 2:
        raise UsageError(
            f"doit network tests between nodes, and only {nodes[0]} was named.",
            "Name three nodes or more, so that a slow node can be told from its partner.",
        )


def measure(suite: Suite, bundle: bytes) -> int:
    """Returns the exit code."""
    settings = suite.project.settings
    launcher, started = fleet.choose(settings), time.time()
    benchmark = builtin_benchmarks.network(settings, launcher.interface)
    _allow_open_files(len(launcher.nodes))
    remote = Remote(settings, launcher, bundle, benchmark)
    access = remote.survey(launcher.nodes)
    agents = [Agent(node) for node in launcher.nodes]
    rounds = Rounds(agents, remote.timeout)
    console.say(f"Testing the network between {len(agents)} nodes through {launcher.name}.")
    with launcher.holding_nodes(remote.needs, _longest_test(remote)):
        try:
            _start([each for each in agents if not access[each.node].refusal], remote, bundle, settings.fanout)
            blame = rounds.test_pairs()
            collective = rounds.test_collective(blame)
            lost = {agent.node for agent in agents if not agent.is_ready}
        finally:
            _close(agents)

    assessed = network_run.Assessment(blame, rounds.routes, collective, on_gpus=benchmark.uses_gpus)
    for sentence in assessed.summarise():
        console.say(sentence)
    runs = Runs(suite.project)
    recorder = Recorder(runs, benchmark, launcher.nodes, (), several_rounds=False)
    for agent in agents:
        attempt = remote.read_answer(agent.node, access[agent.node], agent.answer or Answer(NO_OUTPUT, False))
        obstacles = [*attempt.obstacles, *_explain_loss(agent, attempt)] if agent.node in lost else []
        paths = assessed.of_node(agent.node, list_judged(attempt.machine.ports), obstacles)
        recorder.add(agent.node, _complete(attempt._replace(started=started), agent, paths))
    shown = fleet.show(runs, launcher, (judged.record for judged in recorder.judge_round()))
    fleet.report(suite, runs, recorder.just_measured(), shown)
    return runs.close(exit_code(shown.verdict))


def _allow_open_files(nodes: int) -> None:
    """Every node's connection is open for the whole test."""
    needed = _FILES_PER_NODE * nodes + _OTHER_FILES
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if needed > most:
        problem = f"to test {nodes} nodes takes {needed} open files, and `ulimit -Hn` allows {most}."
        raise Error(problem, "Have that limit raised, or test the nodes in parts.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, needed), most))


def _longest_test(remote: Remote) -> float:
    """In seconds, from the start of the first node."""
    return remote.longest_round + remote.timeout * (MOST_ROUNDS * _MOST_GPUS_EXPECTED + 2)


def _start(agents: Sequence[Agent], remote: Remote, bundle: bytes, fanout: int) -> None:
    tasks = []
    for agent in agents:
        command = remote.make_command(agent.node, (), _longest_test(remote))
        tasks.append(partial(agent.start, command, bundle, remote.deadline))
    run_with_agents(tasks, agents, most=fanout, label="starting")


def _close(agents: Sequence[Agent]) -> None:
    for agent in agents:  # so that all end at once
        agent.hang_up()
    for agent in agents:
        agent.close()


def _explain_loss(agent: Agent, attempt: Attempt) -> Iterator[Finding]:
    """Why a node that was reached has not stayed for the whole test."""
    if attempt.obstacles or not agent.answer:
        return
    result = agent.answer.result
    if agent.obstacle:
        yield Finding("unknown", [], f"The network test cannot run here: {agent.obstacle}.", "could not run")
    elif agent.answer.timed_out:
        text = "The node stopped answering during the test; it may be hung. Log in to check, or raise timeout=."
        yield Finding("unknown", [], text, "no answer")
    elif result.code == GPU_IN_USE and (busy := gpus_in_use(attempt.machine.gpus)):
        yield from busy
    else:
        said = Result(result.code, b"", result.stderr[-4096:]).complaint.removeprefix("ERROR: ").rstrip(".")
        what = "broke off" if agent.port else "cannot run"
        yield Finding("unknown", [], f"The network test {what} here: {said}.", "could not run")


def _complete(attempt: Attempt, agent: Agent, paths: Paths) -> Attempt:
    """Of the node's facts, the record keeps only which GPUs were tested. `doit health` judges the rest."""
    known = attempt.machine
    by_address = {gpu.pci: gpu for gpu in known.gpus}
    gpus = [_describe_gpu(index, *each, by_address) for index, each in enumerate(agent.gpus)]
    machine = Machine(gpus, known.driver, known.names, host_name=known.host_name, boot=known.boot, booted=known.booted)
    stderr = agent.answer.result.stderr if agent.answer else b""
    major, rest = divmod(agent.nccl_version, 10_000)
    version = f"(NCCL {major}.{rest // 100}.{rest % 100})" if major else ""
    result = Result(0, bytes(agent.transcript), stderr)
    return attempt._replace(result=result, machine=machine, obstacles=(), paths=paths._replace(version=version))


def _describe_gpu(index: int, address: str, model: str, by_address: Mapping[str, Gpu]) -> Gpu:
    gpu = by_address.get(pci_address(address))
    if not gpu:
        return Gpu(index, model, pci_address(address))
    return replace(gpu, index=index, number=None if gpu.index == index else gpu.index, facts=None)
