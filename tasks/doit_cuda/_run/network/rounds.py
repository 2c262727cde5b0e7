"""Drives the agents: pairs in rounds until the blame is settled, and then one collective."""

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ..._core import console, node_sets, signals
from ..._judge.blame import Blame
from ..._model.pair import End, Outcome, Pair
from ..._model.route import LastCollective, Route
from .. import connections
from . import nccl_log, schedule
from .agent import Agent, Job, Report

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 10
_MIB = 1 << 20
_BYTES_OF_A_PAIR = 128 * _MIB
#: Each hang costs all nodes a timeout, so after so many a pair leaves out its other GPUs.
_MOST_HANGS = 2
# One node's trouble ends its partner's test too. So of two reports, the one that comes first here is believed.
_OUTCOMES = {
    "wrong": Outcome.WRONG_DATA,
    "error": Outcome.ERROR,
    "hung": Outcome.HUNG,
    "blocked": Outcome.BLOCKED,
    "unreachable": Outcome.DEAD,
    "dead": Outcome.DEAD,
    "abandoned": Outcome.ERROR,
    "ok": Outcome.OK,
}
# These come before any GPU is used.
_OF_THE_WHOLE_NODE = ("blocked", "unreachable")


def run_with_agents(tasks: Sequence[Callable[[], None]], agents: Iterable[Agent], *, most: int, label: str) -> None:
    """Runs each task in a thread, and meanwhile keeps the agents alive."""
    last_sign = 0.0

    def tick() -> None:
        nonlocal last_sign
        if time.monotonic() > last_sign + _SECONDS_BETWEEN_SIGNS_OF_LIFE:
            last_sign = time.monotonic()
            for agent in agents:
                agent.show_life()

    connections.run_at_once(tasks, most=most, label="network", status=label + ", {}", tick=tick)


def _weigh(agents: Sequence[Agent], reports: Sequence[Report]) -> tuple[str, str]:
    """Returns the outcome to believe, and its cause with the nodes that gave it."""
    said = [report.outcome if report.outcome in _OUTCOMES else "error" for report in reports]
    outcome = min(said, key=list(_OUTCOMES).index)
    cause = reports[said.index(outcome)].cause
    nodes = [agent.node for agent, report in zip(agents, reports, strict=True) if report.cause == cause]
    return outcome, f"on {node_sets.fold(nodes)}, {cause}" if cause else ""


class Rounds:
    def __init__(self, agents: Sequence[Agent], seconds: float) -> None:
        """`seconds` are for one test."""
        self._agents, self._seconds = {agent.node: agent for agent in agents}, seconds
        self._pairs: list[Pair] = []
        self.routes: dict[End, Route] = {}

    def test_pairs(self) -> Blame:
        blame = Blame([])
        for number in range(1, schedule.MOST_ROUNDS + 1):
            models = {node: _model_of(agent) for node, agent in self._agents.items() if agent.is_ready}
            chosen = schedule.choose_pairs(models, blame)
            if not chosen:
                break
            console.say(f"Round {number}: {len(chosen)} pair(s).")
            tasks = [partial(self._test_pair, [self._agents[node] for node in nodes], number) for nodes in chosen]
            run_with_agents(tasks, self._agents.values(), most=len(tasks), label=f"round {number}")
            blame = Blame(self._pairs)
        return blame

    def _test_pair(self, agents: Sequence[Agent], number: int) -> None:
        """Each GPU in turn meets the partner's GPU of the same number, and so has the adapters to itself."""
        outcome, cause, hangs = "", "", 0
        for lane in range(max(len(agent.gpus) or 1 for agent in agents)):
            first, second = ends = [End(each.node, lane % len(each.gpus) if each.gpus else None) for each in agents]
            if outcome not in _OF_THE_WHOLE_NODE:
                title = f"Round {number}: {first.node} with {second.node}" + (f", GPU {lane}" if agents[0].gpus else "")
                reports = self._run("pair", agents, title, self._seconds, _BYTES_OF_A_PAIR, lane)
                if len(reports) < len(agents):  # a lost node is no evidence against its partner
                    return
                outcome, cause = _weigh(agents, reports)
                for end, report in zip(ends, reports, strict=True):
                    if route := nccl_log.read_route(report.log):
                        self.routes[end] = route
                    elif outcome == "ok":
                        is_tcp = end.gpu is None
                        self.routes[end] = Route("TCP", report.interface) if is_tcp else Route("an unknown transport")
            if outcome != "ok":
                self._pairs.append(Pair(first, second, _OUTCOMES[outcome], round=number, cause=cause))
                hangs += outcome == "hung"
                if hangs == _MOST_HANGS:
                    return
                continue
            models = " and ".join(sorted(set(map(_model_of, agents))))
            group = f"{models}, {lane}, {self.routes[first].transport}"
            self._pairs.append(Pair(first, second, Outcome.OK, reports[1].rate, reports[0].rate, group, number))

    def test_collective(self, blame: Blame) -> LastCollective | None:
        good = schedule.find_good_nodes(blame)
        agents = [agent for node, agent in self._agents.items() if node in good and agent.is_ready]
        if len(agents) < 2:
            return None
        console.say(f"One collective over {len(agents)} nodes.")
        # As much as a node moves in a tenth of a second. To connect many nodes takes longer than a pair.
        rate = min(standard.usual for standard in blame.standards.values()) * min(len(each.gpus) for each in agents)
        size = min(max(int(rate * 1e8 / _MIB), 1), 512) * _MIB
        seconds = self._seconds * (1 + len(agents) / 256)
        reports: list[Report] = []

        def run() -> None:
            reports.extend(self._run("ring", agents, f"The collective over {len(agents)} nodes", seconds, size))

        run_with_agents([run], self._agents.values(), most=1, label="the collective")
        if lost := [agent.node for agent in agents if not agent.is_ready]:
            cause = f"{node_sets.fold(lost)} stopped answering"
            return LastCollective(Outcome.HUNG, cause, {agent.node: 0 for agent in agents})
        outcome, cause = _weigh(agents, reports)
        rates = {agent.node: report.rate for agent, report in zip(agents, reports, strict=True)}
        return LastCollective(_OUTCOMES[outcome], cause, rates)

    def _run(
        self, kind: str, agents: Sequence[Agent], title: str, seconds: float, size: int, lane: int = 0
    ) -> list[Report]:
        """Returns the reports of the nodes that answer."""
        token, stopwatch = secrets.token_hex(16), signals.Stopwatch()
        counts = [(len(agent.gpus) or 1) if kind == "ring" else 1 for agent in agents]
        ranks, first_rank = sum(counts), 0
        for position, agent in enumerate(agents):
            peer, gpu = agents[(position + 1) % len(agents)], lane % (len(agent.gpus) or 1)
            job = Job(kind, token, position, len(agents), peer.host, peer.port, seconds, gpu, first_rank, ranks, size)
            agent.begin(job, title, stopwatch)
            first_rank += counts[position]
        return [report for agent in agents if (report := agent.finish())]


def _model_of(agent: Agent) -> str:
    return f"{len(agent.gpus)} x {agent.gpus[0][1]}" if agent.gpus else "no GPU"
