"""A GPU that is well behind its siblings under the same load. A training job runs at the pace of its slowest GPU."""

from collections.abc import Iterator, Mapping
from statistics import median

from .._model import kinds
from .._model.catalogue import COMPUTE_BURN
from .._model.finding import Finding
from .._model.gpu import Health
from .server import Server

#: Of the median of the other GPUs of that model.
SHARE = 0.88


def findings(server: Server) -> Iterator[Finding]:
    """A finding for each such GPU, with all its figures that are behind."""
    burns = (matrix.rows[0] for matrix in server.output.matrices if matrix.key == COMPUTE_BURN and matrix.whole)
    rates = dict(enumerate(next(burns, ())))
    for group in server.groups:
        healths = {index: server.facts[index].health or Health() for index in group.whole_cards}
        quantities: dict[tuple[str, str], Mapping[int, float | None]] = {
            ("a power limit", "W"): {index: health.power_limit for index, health in healths.items()},
            ("a clock under load", "MHz"): {index: _clock(health) for index, health in healths.items()},
            ("a rate under load", "TFLOP/s"): {index: rates.get(index) for index in healths},
        }
        for index in healths:
            lags = [
                f"{name} of {values[index]:.0f} {unit} against {usual:.0f}"
                for (name, unit), values in quantities.items()
                if (usual := _usual_if_behind(index, values))
            ]
            if lags:
                advice = "check its power limit (`nvidia-smi -pl`), any locked clocks and its cooling"
                text = f"{server.gpus[index]} is behind its siblings, with {', and '.join(lags)}: {advice}."
                yield Finding("warn", [index], text, kinds.STRAGGLER)


def _clock(health: Health) -> float | None:
    return median(megahertz for _, megahertz, _, _ in health.load) if health.load else None


def _usual_if_behind(index: int, values: Mapping[int, float | None]) -> float:
    own, others = values[index], [value for other, value in values.items() if other != index and value]
    return median(others) if own and others and own < SHARE * median(others) else 0
