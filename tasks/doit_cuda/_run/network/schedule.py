"""Chooses who is tested with whom in each round."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ..._judge.blame import Blame
from ..._model.pair import Outcome, Pair

MOST_ROUNDS = 4


def choose_pairs(models: Mapping[str, str], blame: Blame) -> list[tuple[str, str]]:
    """`models` has the GPU model of each node that can be tested. Returns nothing when no test would add anything."""
    return _Round(models, blame).choose()


def find_good_nodes(blame: Blame) -> set[str]:
    """Those that have been tested, and all of whose tested GPUs are good."""
    return {end.node for end in blame.good} - {end.node for end in blame.pairs_of if end not in blame.good}


class _Round:
    def __init__(self, models: Mapping[str, str], blame: Blame) -> None:
        self._models, self._blame = models, blame
        self._chosen: list[tuple[str, str]] = []
        self._free = set(models)
        #: By node, in how many rounds it has met each partner.
        self._met: dict[str, Counter[str]] = defaultdict(Counter)
        for first, second, _ in {(pair.first.node, pair.second.node, pair.round) for pair in blame.pairs}:
            self._met[first][second] += 1
            self._met[second][first] += 1

    def choose(self) -> list[tuple[str, str]]:
        blame, nodes = self._blame, list(self._models)
        if blame.pairs:  # neighbours meet first, and then nodes from anywhere in the network
            random.Random(len(blame.pairs)).shuffle(nodes)
        nodes.sort(key=lambda node: len(self._met[node]))
        unsettled = {end.node for end in blame.pairs_of if not blame.is_settled(end)}
        blamed = {end.node for end in blame.blamed}
        good_nodes = find_good_nodes(blame)
        good = [node for node in nodes if node in good_nodes]
        not_blamed = [node for node in nodes if node not in blamed]

        # A slow figure is often noise. For other trouble, new partners tell more, as long as there is time for them.
        is_last_round = any(pair.round == MOST_ROUNDS - 1 for pair in blame.pairs)
        self._repeat(pair for pair in blame.undecided if is_last_round or pair.outcome is Outcome.SLOW)
        if blame.proven:  # if no pair has worked, more tests would only fail too
            for node in nodes:
                if node in unsettled:
                    self._find_partner(node, good, not_blamed)
        self._repeat(blame.undecided)
        # Of four nodes, two slow ones could be in every pair of two rounds.
        partners_wanted = 3 if len(nodes) == 4 else 2
        little_tested = [node for node in nodes if len(self._met[node]) < partners_wanted]
        for node in little_tested:
            self._find_partner(node, little_tested, good, nodes)
        return self._chosen

    def _repeat(self, pairs: Iterable[Pair]) -> None:
        """Where both ends have done well with all others, only the same test again can tell noise from a bad route."""
        for pair in pairs:
            first, second = pair.first.node, pair.second.node
            if self._met[first][second] == 1 and self._blame.proven.issuperset(pair.ends):
                self._take(first, second)

    def _find_partner(self, node: str, *pools: Iterable[str]) -> None:
        """Takes a node that this one has not met, from the first pool that has one. A like node comes first."""
        if node not in self._free:
            return
        for wants_like_node in (True, False):
            for pool in pools:
                for other in pool:
                    is_available = other in self._free and other != node and other not in self._met[node]
                    if is_available and (self._models[other] == self._models[node]) == wants_like_node:
                        self._take(node, other)
                        return

    def _take(self, first: str, second: str) -> None:
        if self._free.issuperset((first, second)):
            self._free -= {first, second}
            self._chosen.append((first, second))
