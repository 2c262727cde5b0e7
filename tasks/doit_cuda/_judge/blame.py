"""Finds the fewest ends that explain the slow and failed pairs. Live runs and folders of saved logs share this rule."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from .._model.pair import End, Outcome, Pair

#: Of the usual rate. In a fleet whose healthy pairs agree, a pair is slow below the first. In any fleet, it is slow
#: below the second: healthy pairs have been seen to differ by a factor of two, and no more.
SLOW_IN_A_QUIET_FLEET, SLOW_IN_ANY_FLEET = 0.8, 0.4
#: Between those bounds, a pair is slow if it is TIMES_THE_SPREAD times as far below the usual rate as the slower
#: healthy pairs are. Few pairs may agree by chance, so with n healthy pairs that factor grows by 1 + FEW_PAIRS / n.
TIMES_THE_SPREAD, FEW_PAIRS = 3, 20
#: Of the usual rate. An end that stays below this with every partner is worth a warning, however noisy the fleet is.
WEAK = 0.6
#: A suspect is tested until it has had trouble with so many good partners. Where no more can be had, two will do.
WITNESSES = 3


class Standard(NamedTuple):
    """In GB/s, for one group of pairs."""

    usual: float = 0
    least: float = 0


def _find_best_rates(pairs: Iterable[Pair]) -> dict[End, float]:
    best: dict[End, float] = defaultdict(float)
    for pair in pairs:
        for end in pair.ends:
            best[end] = max(best[end], pair.rate)
    return best


def _find_standard(pairs: Sequence[Pair]) -> Standard:
    """An end's best pair shows what the end can do. The pairs between ends that can do well show the fleet's noise."""
    best = _find_best_rates(pairs)
    usual = sorted(best.values(), reverse=True)[len(best) // 10]
    able = {end for end, rate in best.items() if rate >= SLOW_IN_A_QUIET_FLEET * usual}
    # A pair that was tested twice counts once, so that it does not agree with itself.
    healthy = sorted({frozenset(pair.ends): pair.rate for pair in pairs if able.issuperset(pair.ends)}.values())
    if len(healthy) < 3:
        return Standard(usual, SLOW_IN_ANY_FLEET * usual)
    spread = usual - healthy[len(healthy) // 10]
    least = usual - TIMES_THE_SPREAD * (1 + FEW_PAIRS / len(healthy)) * spread
    return Standard(usual, min(max(least, SLOW_IN_ANY_FLEET * usual), SLOW_IN_A_QUIET_FLEET * usual))


class Blame:
    def __init__(self, pairs: Iterable[Pair]) -> None:
        """`pairs` are in the order in which they were tested."""
        pairs = list(pairs)
        groups: dict[str, list[Pair]] = defaultdict(list)
        for pair in pairs:
            if pair.has_rates:
                groups[pair.group].append(pair)
        self.standards = {group: _find_standard(members) for group, members in groups.items()}
        self._group_sizes = {group: len(members) for group, members in groups.items()}
        #: With the slow ones marked.
        self.pairs = [self._mark_if_slow(pair) for pair in pairs]
        self.pairs_of: dict[End, list[Pair]] = defaultdict(list)
        for pair in self.pairs:
            for end in pair.ends:
                self.pairs_of[end].append(pair)
        #: The ends that have worked well with some partner.
        self.proven = {end for pair in self.pairs if pair.outcome is Outcome.OK for end in pair.ends}
        #: The ends that explain the trouble, each with its troubled pairs whose other end is good.
        self.blamed: dict[End, list[Pair]] = {}
        self._blame_fewest_ends()
        unexplained = [pair for pair in self.pairs if self._is_open(pair)]
        #: Troubled pairs that went well when the same two ends were tested again.
        self.transient = [pair for pair in unexplained if self._went_well_again(pair)]
        #: Troubled pairs of which the evidence cannot tell whether one end, the other or the way between is at fault.
        self.undecided = [pair for pair in unexplained if not self._went_well_again(pair)]
        self.weak = {end for end in self.proven - self.blamed.keys() if self._is_weak(end)}
        in_doubt = {end for pair in self.undecided for end in pair.ends}
        self.good = self.proven - self.blamed.keys() - self.weak - in_doubt

    def _mark_if_slow(self, pair: Pair) -> Pair:
        if not pair.has_rates:
            return pair
        return replace(pair, outcome=Outcome.SLOW if pair.rate < self.standards[pair.group].least else Outcome.OK)

    def _is_open(self, pair: Pair) -> bool:
        return pair.outcome is not Outcome.OK and not any(end in self.blamed for end in pair.ends)

    def _list_evidence_against(self, end: End) -> list[Pair]:
        """A partner that has never worked is no witness: it would fail with anyone."""
        return [pair for pair in self.pairs_of[end] if self._is_open(pair) and pair.other(end) in self.proven]

    def _blame_fewest_ends(self) -> None:
        def weight(end: End) -> tuple[bool, int]:
            return end not in self.proven, count_partners(end, self._list_evidence_against(end))

        troubled = dict.fromkeys(end for pair in self.pairs if self._is_open(pair) for end in pair.ends)
        for end in sorted(troubled, key=weight, reverse=True):
            has_never_worked, witnesses = weight(end)  # the ends blamed so far may have explained some of its pairs
            if witnesses >= (1 if has_never_worked else 2):
                self.blamed[end] = self._list_evidence_against(end)

    def _went_well_again(self, pair: Pair) -> bool:
        """Saved logs hold no time, so none of them is later than another."""
        last = [each for each in self.pairs_of[pair.first] if pair.second in each.ends][-1]
        return last.round > pair.round and last.outcome is Outcome.OK and pair.outcome is not Outcome.WRONG_DATA

    def _is_weak(self, end: End) -> bool:
        measured = (pair for pair in self.pairs_of[end] if pair.has_rates)
        return all(pair.rate < WEAK * self.standards[pair.group].usual for pair in measured)

    def is_settled(self, end: End) -> bool:
        """Whether another test of this end would add nothing."""
        return end in self.good or count_partners(end, self.blamed.get(end, ())) >= WITNESSES

    def is_confirmed(self, end: End, outcomes: Collection[Outcome]) -> bool:
        """Whether two good partners have had one of these outcomes with a blamed end.

        An end that has done well with some partner may only be cut off from others, as behind a dead uplink.
        """
        witnesses = count_partners(end, (pair for pair in self.blamed[end] if pair.outcome in outcomes))
        return witnesses >= 2 and (end not in self.proven or set(outcomes) == {Outcome.WRONG_DATA})

    def find_standard(self, pair: Pair) -> Standard:
        """A pair that failed has the standard of its ends' other pairs."""
        others = (each for end in pair.ends for each in self.pairs_of[end])
        return next((self.standards[each.group] for each in (pair, *others) if each.has_rates), Standard())

    def was_compared(self, end: End) -> bool:
        """Whether like pairs were tested without this end. Otherwise its own rate is the standard."""
        own = Counter(pair.group for pair in self.pairs_of[end] if pair.has_rates)
        return any(count < self._group_sizes[group] for group, count in own.items())


def count_partners(end: End, pairs: Iterable[Pair]) -> int:
    return len({pair.other(end).node for pair in pairs})
