"""Turns the blame for pairs into each node's findings and figures."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from .._core import node_sets
from .._model import kinds
from .._model.finding import Finding, Severity, Subject
from .._model.measurement import Measurement
from .._model.observation import Paths
from .._model.pair import End, Outcome, Pair
from .blame import SLOW_IN_A_QUIET_FLEET, WEAK, Blame

_AGAINST_THE_HARDWARE = (Outcome.SLOW, Outcome.DEAD, Outcome.WRONG_DATA)
_KINDS = {
    Outcome.SLOW: kinds.SLOW_NETWORK,
    Outcome.DEAD: kinds.DEAD_NETWORK,
    Outcome.WRONG_DATA: kinds.WRONG_DATA_OVER_NETWORK,
    Outcome.HUNG: "network test hung",
    Outcome.BLOCKED: "network test blocked",
    Outcome.ERROR: "network test failed",
}
_WHAT_HAPPENED = {
    Outcome.DEAD: "nothing got through",
    Outcome.WRONG_DATA: "wrong data arrived",
    Outcome.HUNG: "the test hung",
    Outcome.BLOCKED: "a connection was refused",
    Outcome.ERROR: "the test failed",
}
_ADVICE = {
    Outcome.SLOW: "Check the port's rate, its cable and the adapter's PCIe link.",
    Outcome.DEAD: "Check the port's state, its cable and the switch's port.",
    Outcome.WRONG_DATA: "Check the adapter, and the GPU's memory with `doit probe`.",
    Outcome.HUNG: "Look for Xids with `doit health`; if the network is only slow, raise timeout=.",
    Outcome.BLOCKED: "A firewall must let the nodes reach each other's TCP ports.",
    Outcome.ERROR: "",
}


class Tests(NamedTuple):
    """The names under which an end's best figures are recorded. A collective has the same name for both."""

    send: str
    receive: str


def assess(blame: Blame, benchmark: str, tests: Tests, adapters: Mapping[End, str] = {}) -> dict[str, Paths]:
    """Returns each node's part. `adapters` names the adapter through which an end's data went."""
    ends_of: dict[str, list[End]] = defaultdict(list)
    for end in sorted(blame.pairs_of, key=lambda each: each.gpu or 0):
        ends_of[end.node].append(end)
    wording = _Wording(blame, tests, adapters)
    by_node = {}
    for node, ends in ends_of.items():
        findings = _join_if_of_all_gpus([finding for end in ends for finding in wording.of_end(end)], len(ends))
        findings += wording.of_node(ends)
        pairs = [pair for end in ends for pair in blame.pairs_of[end]]
        by_node[node] = Paths(benchmark, pairs, _list_best_figures(blame, ends, tests), findings)
    return by_node


def _join_if_of_all_gpus(findings: list[Finding], gpus: int) -> list[Finding]:
    if gpus == 1 or len(findings) < gpus or len({(each.severity, each.kind) for each in findings}) > 1:
        return findings
    worst = min(findings, key=lambda each: each.value or 0)
    message = f"{worst.message} All {gpus} GPUs of this node have the same trouble, so look at what they share."
    ports = list(dict.fromkeys(port for each in findings for port in each.ports))
    return [replace(worst, gpus=[index for each in findings for index in each.gpus], ports=ports, message=message)]


def _list_best_figures(blame: Blame, ends: Sequence[End], tests: Tests) -> list[Measurement]:
    """A pair is as slow as its slower end, so an end's own figure is that of its best pair."""
    figures = []
    for test, rate_of in {tests.receive: Pair.received_by, tests.send: Pair.sent_by}.items():
        for end in ends:
            if rates := [rate_of(pair, end) for pair in blame.pairs_of[end] if pair.has_rates]:
                figures.append(Measurement(test, 0, end.gpu or 0, max(rates), "GB/s"))
    return figures


def _name_partners(end: End, pairs: Sequence[Pair]) -> str:
    return node_sets.fold({pair.other(end).node for pair in pairs})


def _gravest(pairs: Sequence[Pair]) -> list[Pair]:
    """Returns those with wrong data, or else those with the commonest outcome."""
    counts = Counter(pair.outcome for pair in pairs)
    outcome = Outcome.WRONG_DATA if Outcome.WRONG_DATA in counts else counts.most_common(1)[0][0]
    return [pair for pair in pairs if pair.outcome is outcome]


class _Wording:
    def __init__(self, blame: Blame, tests: Tests, adapters: Mapping[End, str]) -> None:
        self._blame, self._tests, self._adapters = blame, tests, adapters
        self._undecided, self._transient = set(blame.undecided), set(blame.transient)
        ends_in: dict[str, set[End]] = defaultdict(set)
        for pair in blame.pairs:
            ends_in[pair.group].update(pair.ends if pair.has_rates else ())
        #: The groups in which most ends are blamed.
        self._mostly_slow = {
            group for group, ends in ends_in.items() if 2 * len(ends & blame.blamed.keys()) > len(ends)
        }

    def of_end(self, end: End) -> Iterator[Finding]:
        blame = self._blame
        undecided = [pair for pair in blame.pairs_of[end] if pair in self._undecided]
        transient = [pair for pair in blame.pairs_of[end] if pair in self._transient]
        if end in blame.blamed:
            yield self._of_blamed(end)
        elif undecided:
            yield self._of_undecided(end, _gravest(undecided))
        elif end not in blame.proven:
            text = f"its only partners, {_name_partners(end, blame.pairs_of[end])}, had trouble of their own."
            yield self._make(end, "unknown", "no good partner", f"{text} Test this node among other nodes.")
        elif end in blame.weak:
            measured = [pair for pair in blame.pairs_of[end] if pair.has_rates]
            text = f"{self._tell(end, measured)}. The healthy pairs differ too much to call that a fault."
            yield self._make(end, "warn", kinds.SLOW_NETWORK, text, measured)
        elif transient:
            pairs = _gravest(transient)
            text = f"{self._tell(end, pairs)}. The same pair went well when it was tested again."
            yield self._make(end, "note" if pairs[0].outcome is Outcome.SLOW else "warn", "unsteady pair", text)

    def _of_blamed(self, end: End) -> Finding:
        blame, evidence = self._blame, self._blame.blamed[end]
        # A fault for wrong data never closes by itself, so that needs witnesses of its own.
        suspicions = ([Outcome.WRONG_DATA], [Outcome.SLOW, Outcome.DEAD])
        confirmed = next((outcomes for outcomes in suspicions if blame.is_confirmed(end, outcomes)), None)
        pairs = _gravest([pair for pair in evidence if not confirmed or pair.outcome in confirmed])
        outcome = pairs[0].outcome
        text = f"{self._tell(end, pairs)}. Each of those partners is fine with other nodes."
        severity: Severity = "warn" if outcome is Outcome.SLOW else "unknown"
        if outcome is Outcome.SLOW and pairs[0].group in self._mostly_slow:
            text += " Most nodes are that slow, so the few fast nodes may have other adapters."
        elif confirmed:
            severity = "fail"
        elif went_well := [pair for pair in blame.pairs_of[end] if pair.outcome is Outcome.OK]:
            text += f" It did well with {_name_partners(end, went_well)}, so a switch between them may be the cause."
        elif outcome in _AGAINST_THE_HARDWARE:
            text += " Those partners are too few to be sure; test this node again among others."
        return self._make(end, severity, _KINDS[outcome], f"{text} {_ADVICE[outcome]}", pairs)

    def _of_undecided(self, end: End, pairs: Sequence[Pair]) -> Finding:
        outcome, text = pairs[0].outcome, self._tell(end, pairs)
        if self._blame.proven:
            text += ". The tests cannot tell whether this node, that partner or the network between them is at fault."
        elif outcome is Outcome.DEAD:
            text += ". No pair at all has worked, so look for a firewall, or for a wrong interface=."
        else:
            text += f". No pair at all has worked. {_ADVICE[outcome]}"
        if outcome is Outcome.SLOW:
            return self._make(end, "warn", "slow pair of nodes", text, pairs)
        return self._make(end, "unknown", "failed pair of nodes" if self._blame.proven else "no pair works", text)

    def of_node(self, ends: Sequence[End]) -> Iterator[Finding]:
        blame = self._blame
        measured = {end: pairs for end in ends if (pairs := [each for each in blame.pairs_of[end] if each.has_rates])}
        if measured and not any(map(blame.was_compared, measured)):
            text = "There was no other pair of nodes with as many GPUs of this model, so the speed was not judged."
            yield Finding("warn", [], f"{text} Test three or more like nodes together.", "network speed not judged")
            return
        usual = {end: max(self._blame.find_standard(pair).usual for pair in pairs) for end, pairs in measured.items()}
        for end in usual:
            if usual[end] < WEAK * max(usual.values()):
                text = (
                    f"it gets {usual[end]:.3g} GB/s at best on any node, where another GPU gets "
                    f"{max(usual.values()):.3g}. Unless the servers are built that way, check the switches of its rail."
                )
                yield self._make(end, "warn", "slow rail", text)

    def _tell(self, end: End, pairs: Sequence[Pair]) -> str:
        """What happened in these pairs, which had the same outcome or all have rates."""
        partners = _name_partners(end, pairs)
        if not pairs[0].has_rates:
            cause = f" ({pairs[-1].cause.rstrip('.')})" if pairs[-1].cause else ""
            return f"{_WHAT_HAPPENED[pairs[0].outcome]} with {partners}{cause}"
        sent, received = self._find_rates(end, pairs)
        usual = self._blame.find_standard(pairs[0]).usual
        if max(sent, received) < SLOW_IN_A_QUIET_FLEET * usual or self._tests.send == self._tests.receive:
            what = f"it gets {min(sent, received):.3g} GB/s with {partners}"
        elif sent < received:
            what = f"it sends {sent:.3g} GB/s to {partners}, but receives {received:.3g}"
        else:
            what = f"it receives {received:.3g} GB/s from {partners}, but sends {sent:.3g}"
        return f"{what}, where healthy pairs get {usual:.3g}"

    def _find_rates(self, end: End, pairs: Sequence[Pair]) -> tuple[float, float]:
        return median(pair.sent_by(end) for pair in pairs), median(pair.received_by(end) for pair in pairs)

    def _make(self, end: End, severity: Severity, kind: str, text: str, pairs: Sequence[Pair] = ()) -> Finding:
        """With `pairs`, the finding has their figures."""
        adapter = self._adapters.get(end)
        subject = "This node's network path" if end.gpu is None else f"The network path of GPU {end.gpu}"
        message = f"{subject}{f' ({adapter})' if adapter else ''}: {text}".strip()
        gpus, ports = [] if end.gpu is None else [end.gpu], adapter.split("+") if adapter else []
        finding = Finding(severity, gpus, message, kind, subject=Subject.LINK, ports=ports)
        if pairs:
            sent, received = self._find_rates(end, pairs)
            finding.test = self._tests.send if sent <= received else self._tests.receive
            finding.value, finding.reference = min(sent, received), self._blame.find_standard(pairs[0]).usual or None
        return finding
