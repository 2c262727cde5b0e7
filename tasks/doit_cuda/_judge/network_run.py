"""What a live test of the network shows besides the blame for its pairs: the transport, and the last collective."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from .._model import kinds
from .._model.catalogue import NETWORK
from .._model.finding import Finding, Subject
from .._model.measurement import Measurement
from .._model.observation import Paths
from .._model.pair import End, Outcome
from .._model.port import Port
from .._model.route import SOCKETS, LastCollective, Route
from . import network_paths
from .blame import Blame
from .network_paths import Tests

#: Of its port's rate, for a path that is as fast as the others. Public runs get 64% to 98%.
FAR_BELOW_THE_PORT = 0.5
#: Of a healthy pair's rate. The collective crosses more switches, and all its nodes send at once.
SLOW_COLLECTIVE = 0.25


class Assessment:
    def __init__(
        self, blame: Blame, routes: Mapping[End, Route], collective: LastCollective | None, *, on_gpus: bool
    ) -> None:
        self._blame, self._collective = blame, collective
        self._tests = Tests("nccl_send", "nccl_receive") if on_gpus else Tests("tcp_send", "tcp_receive")
        self._collectives_name = "nccl_all_reduce" if on_gpus else "tcp_ring"
        adapters = {end: route.adapter for end, route in routes.items()}
        self._paths = network_paths.assess(blame, NETWORK, self._tests, adapters)
        self._routes: dict[str, dict[End, Route]] = defaultdict(dict)
        for end, route in routes.items():
            self._routes[end.node][end] = route
        #: By the number of GPUs, the most adapters that a node has used.
        self._most_adapters: dict[int, int] = defaultdict(int)
        for own in self._routes.values():
            self._most_adapters[len(own)] = max(self._most_adapters[len(own)], len(_list_adapters(own)))
        self._usual = min((standard.usual for standard in blame.standards.values()), default=0)

    def summarise(self) -> Iterator[str]:
        went_well = [pair for pair in self._blame.pairs if pair.outcome is Outcome.OK]
        judged = [pair for pair in went_well if all(map(self._blame.was_compared, pair.ends))]
        if rates := [pair.rate for pair in judged or went_well]:
            used = Counter(_describe(route) for routes in self._routes.values() for route in routes.values())
            transports = " or ".join(name for name, _ in used.most_common())
            spread = f"{min(rates):.3g} to {max(rates):.3g}"
            yield f"{'Healthy' if judged else 'The'} pairs get {median(rates):.3g} GB/s ({spread}) over {transports}."
        if self._collective and self._collective.outcome is Outcome.OK:
            rates = list(self._collective.rates.values())
            yield f"{self._collectives_name} over {len(rates)} nodes gets {min(rates):.3g} GB/s."

    def of_node(self, node: str, ports: Sequence[Port], obstacles: Sequence[Finding]) -> Paths:
        """`obstacles` say why the node has not stayed for the whole test."""
        paths = self._paths.get(node, Paths(NETWORK, [], [], []))
        findings, measurements = [*obstacles, *paths.findings], list(paths.measurements)
        if not (paths.pairs or obstacles):
            text = "No other node could be tested with this node, so its network was not measured."
            findings.append(Finding("unknown", [], text, "no good partner"))
        findings += self._of_routes(self._routes.get(node, {}), [port for port in ports if port.is_active])
        if self._collective and node in self._collective.rates and not obstacles:
            findings += self._of_collective(self._collective, self._collective.rates[node])
            if self._collective.outcome is Outcome.OK:
                measurements.append(Measurement(self._collectives_name, 0, 0, self._collective.rates[node], "GB/s"))
        return paths._replace(findings=findings, measurements=measurements)

    def _of_routes(self, routes: Mapping[End, Route], ports: Sequence[Port]) -> Iterator[Finding]:
        if not routes:
            return
        adapters, most = _list_adapters(routes), self._most_adapters[len(routes)]
        transports = " and ".join(dict.fromkeys(map(_describe, routes.values())))
        text = f"The data went over {transports}" + (f", through {', '.join(adapters)}." if adapters else ".")
        yield Finding("note", [], text, kinds.TRANSPORT, ports=adapters)
        if 0 < len(adapters) < most:  # the GPUs are tested in turn, so two that share an adapter are not slow
            text = (
                f"This node's GPUs used {len(adapters)} adapters, where another node's used {most}. "
                "NCCL avoids a port that is down, so check the ports with `doit health`."
            )
            yield Finding("warn", [], text, kinds.FEWER_ADAPTERS, value=len(adapters), reference=most)
        if ports and any(route.transport == SOCKETS for route in routes.values()):
            names = list(dict.fromkeys(port.adapter for port in ports))
            text = (
                f"NCCL used TCP sockets, though this node has active RDMA ports ({', '.join(names)}): check "
                "NCCL_IB_DISABLE and NCCL_IB_HCA, that libibverbs or the cloud's plugin is installed, and `ulimit -l`."
            )
            yield Finding("warn", [], text, kinds.SOCKETS_BESIDE_RDMA, subject=Subject.PORT, ports=names)
        yield from self._below_the_ports(routes, {port.adapter: port.rate / 8 for port in ports})

    def _below_the_ports(self, routes: Mapping[End, Route], ceilings: Mapping[str, float]) -> Iterator[Finding]:
        """The blame holds nodes against each other, and so cannot see what slows them all."""
        for end, route in routes.items():
            best = max(pair.rate for pair in self._blame.pairs_of[end])
            ceiling = ceilings.get(route.adapter, 0)
            if end in self._blame.good and best < FAR_BELOW_THE_PORT * ceiling:
                advice = "the adapter's PCIe link and ACS" if route.is_direct else "why GPUDirect RDMA is off"
                text = f"GPU {end.gpu} gets {best:.3g} GB/s through {route.adapter}, whose port carries {ceiling:g}"
                text += f", and the other nodes get no more: check {advice}."
                yield Finding("warn", [], text, "far below the port's rate", value=best, reference=ceiling)
                return

    def _of_collective(self, collective: LastCollective, rate: float) -> Iterator[Finding]:
        what = f"This node is fine in pairs, but {self._collectives_name} over {len(collective.rates)} such nodes"
        advice = "Test the nodes in halves, or switch by switch, to find the cause."
        if collective.outcome is not Outcome.OK:
            text = f"{what} ended with '{collective.outcome.value}' ({collective.cause}). {advice}"
            yield Finding("unknown", [], text, "collective failed")
        elif rate < SLOW_COLLECTIVE * self._usual:
            text = f"{what} gets {rate:.3g} GB/s, where a pair gets {self._usual:.3g}. {advice}"
            yield Finding("warn", [], text, kinds.SLOW_COLLECTIVE, value=rate, reference=self._usual)


def _list_adapters(routes: Mapping[End, Route]) -> list[str]:
    """NCCL names the joined ports of a card as "mlx5_0+mlx5_1"."""
    return sorted({name for route in routes.values() for name in route.adapter.split("+") if name})


def _describe(route: Route) -> str:
    name = "sockets" if route.transport == SOCKETS else route.transport
    return f"{name} with GPUDirect RDMA" if route.is_direct else name
