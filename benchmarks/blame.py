"""How often `doit network` names the bad nodes, and blames a healthy one, on simulated fleets.

    python benchmarks/blame.py [NODES [FLEETS]]

The schedule, the blame and the findings are the product's. The fleets are our own model: see `Fleet`.
"""

import random
import sys
import time
from collections import Counter

from doit_cuda._judge import network_paths
from doit_cuda._judge.blame import Blame
from doit_cuda._model.finding import worst
from doit_cuda._model.pair import End, Outcome, Pair
from doit_cuda._run.network import schedule

#: How much slower than the best a healthy pair may be. Public logs show both: 1% on one cluster, and half on another.
SPREADS = {"1%": 0.01, "2x": 0.5}
#: So many of all tests are disturbed by other traffic, and get 30% to 80% of their rate.
DISTURBED = 0.005
#: For each kind of bad node: its share of the rate in sending and in receiving, or the outcome of its pairs.
FAULTS = {
    "half the rate": (0.5, 0.5),
    "a quarter": (0.25, 0.25),
    "a tenth, one way": (0.1, 1),
    "dead": Outcome.DEAD,
    "hung": Outcome.HUNG,
}
#: This kind is dead with half of its partners, and so may never meet one of those. It is counted apart.
PICKY = "dead with half of its partners"


class Fleet:
    """From none to 5% of the nodes are bad, or up to one of a small fleet. Each pair has its own steady rate."""

    def __init__(self, seed, size, spread, kinds):
        self._seed, self._spread, self._chance = seed, spread, random.Random(seed)
        self.nodes = [f"n{number}" for number in range(size)]
        bad = self._chance.sample(self.nodes, self._chance.randint(0, max(size // 20, 1)))
        self.faults = {node: self._chance.choice(kinds) for node in bad}

    def test(self, first, second, number):
        of_pair = random.Random(f"{self._seed} {sorted((first, second))}")
        forth = back = 1 - self._spread * of_pair.random()
        for node in (first, second):
            kind = self.faults.get(node)
            fault = Outcome.DEAD if kind == PICKY and of_pair.random() < 0.5 else FAULTS.get(kind, (1, 1))
            if isinstance(fault, Outcome):
                return Pair(End(first), End(second), fault, round=number)
            to_second, to_first = fault if node == first else fault[::-1]
            forth, back = min(forth, to_second), min(back, to_first)
        factor = self._chance.uniform(0.3, 0.8) if self._chance.random() < DISTURBED else 1
        rates = (48 * rate * factor * self._chance.gauss(1, 0.003) for rate in (forth, back))
        return Pair(End(first), End(second), Outcome.OK, *rates, round=number)

    def judge(self):
        """Returns the number of rounds, and each node's verdict."""
        pairs, blame, rounds = [], Blame([]), 0
        while rounds < schedule.MOST_ROUNDS and (chosen := schedule.choose_pairs(dict.fromkeys(self.nodes, ""), blame)):
            rounds += 1
            pairs += [self.test(first, second, rounds) for first, second in chosen]
            blame = Blame(pairs)
        by_node = network_paths.assess(blame, "", network_paths.Tests("send", "receive"))
        return rounds, {node: worst(each.severity for each in paths.findings) for node, paths in by_node.items()}


def count(size, fleets, spread, kinds):
    """Returns the fleets by their rounds, and the verdicts by the kind of node."""
    rounds, verdicts = Counter(), {kind: Counter() for kind in ("healthy", *kinds)}
    for seed in range(fleets):
        fleet = Fleet(seed, size, spread, kinds)
        number, judged = fleet.judge()
        rounds[number] += 1
        for node in fleet.nodes:
            verdicts[fleet.faults.get(node, "healthy")][judged[node]] += 1
    return rounds, verdicts


def main(size=256, fleets=400):
    for name, spread in SPREADS.items():
        for kinds in (list(FAULTS), [PICKY]):
            start = time.perf_counter()
            rounds, verdicts = count(size, fleets, spread, kinds)
            seconds = (time.perf_counter() - start) / fleets
            print(f"{fleets} fleets of {size}, spread {name}, {seconds:.3f} s each")
            print(f"  {'fleets by their rounds':32} {dict(sorted(rounds.items()))}")
            for kind, counts in verdicts.items():
                print(f"  {kind:32} {dict(counts.most_common())}")
            bad = sum((verdicts[kind] for kind in kinds), Counter())
            print(f"  bad nodes named: {1 - bad['pass'] / bad.total():.2%} of {bad.total()}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
