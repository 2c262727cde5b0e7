"""`judge` is a pure function: it changes none of its arguments, and judging its result again changes nothing."""

from copy import deepcopy

import pytest

import nodes
from doit_cuda._judge.like_nodes import LikeNodes, profile
from doit_cuda._judge.policy import Policy
from doit_cuda._judge.summary import summarise
from doit_cuda._judge.verdict import judge
from doit_cuda._model.observation import Observation
from doit_cuda._project.settings import Settings
from doit_cuda._project.waivers import Waiver
from judging import facts_in, parse
from machines import H2D

WAIVERS = (
    Waiver(nodes="*", kind="slow host link", reason="ticket 7"),
    Waiver(nodes="*", kind="ECC off", reason="ticket 8"),
    Waiver(nodes="g[03-04]", kind="missing GPU", reason="ticket 9", until="2020-01-01"),
)
POLICIES = {
    "none": Settings(),
    "waivers": Settings(waivers=WAIVERS),
    "strict": Settings(strict=True),
    "floors": Settings(floors={H2D: 45, "device_local_copy": 1, "A100/host_memcpy": 1}),
    "gpus": Settings(gpus=8),
    "all": Settings(waivers=WAIVERS, strict=True, floors={H2D: 45}, gpus=8),
}


def observe(machine, facts=""):
    (output,) = parse(machine.text().encode())
    return Observation(output, facts_in(facts), time="2026-02-01T00:00:00Z")


@pytest.fixture(scope="module")
def runs():
    """For each of twelve faults, a link that has sunk and a healthy node: its run, and what that is held against."""
    fleet, _ = nodes.with_faults([f"g{number:02}" for number in range(30)])
    nodes.evenly(fleet[12].machine, 0.88)
    like_nodes = LikeNodes(profile(judge(observe(node.machine))) for node in fleet)
    found = []
    for node in fleet[:14]:
        observation = observe(node.machine, node.xml() + node.nvlinks())
        before = nodes.healthy(node.machine.name, node.machine.count).machine
        earlier = [summarise(judge(observe(before)._replace(machine=observation.machine)))] * 3
        for first_try in (None, judge(observe(before.scale_host(1, 0.5)))):
            found.append((observation, {"like_nodes": like_nodes, "first_try": first_try, "earlier": earlier}))
    return found


@pytest.fixture(params=POLICIES)
def cases(request, runs):
    policy = Policy(POLICIES[request.param])
    return [(observation, context | {"policy": policy}) for observation, context in runs]


def test_judging_changes_no_argument(cases):
    for observation, context in cases:
        plain, judged = judge(deepcopy(observation)), judge(deepcopy(observation), **deepcopy(context))
        for run in (observation, plain, judged):
            before = deepcopy((run, context))
            judge(run, **context)
            judge(run, policy=Policy(Settings()))
            assert contents((run, context)) == contents(before)


def contents(value):
    """As something that compares by value, which objects of a plain class do not."""
    if isinstance(value, dict):
        return {key: contents(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return list(map(contents, value))
    return contents(vars(value)) if type(value).__eq__ is object.__eq__ and hasattr(value, "__dict__") else value


def test_judging_again_changes_nothing(cases):
    for observation, context in cases:
        record = judge(observation, **context)
        for same_or_later in (context, context | {"first_try": None}):
            again = judge(record, **same_or_later)
            assert (again.verdict, sorted(map(repr, again.findings))) == (
                record.verdict,
                sorted(map(repr, record.findings)),
            )
