"""Joins what several forms say of one machine. No form's fault is hidden by another form's silence."""

from collections.abc import Sequence
from typing import Any

import msgspec

from .._model import counters
from .._model.gpu import Gpu, Health
from .._model.machine import Machine
from .._model.port import Port


def join(machines: Sequence[Machine]) -> Machine:
    """The format that says best which GPUs there are gives their list, and the others add to it."""
    if not machines:
        return Machine()
    main, *others = sorted(machines, key=lambda each: (-sum(bool(gpu.pci) for gpu in each.gpus), not each.gpus))
    for other in others:
        gpus = _join_gpus(main.gpus, other.gpus)
        main = main._replace(
            gpus=gpus,
            driver=main.driver or other.driver,
            names=max(main.names, other.names, [gpu.name for gpu in gpus], key=len),
            lost=list(dict.fromkeys([*main.lost, *other.lost])),
            xids=main.xids if other.xids is None else [*(main.xids or ()), *other.xids],
            gaps=[*main.gaps, *other.gaps],
            hang=main.hang or other.hang,
            shown=main.shown if other.shown is None else other.shown.union(main.shown or ()),
            unlisted=main.unlisted or other.unlisted,
            bad_inforoms=[*main.bad_inforoms, *other.bad_inforoms],
            has_no_gpu=main.has_no_gpu or other.has_no_gpu,
            nvlinks={**other.nvlinks, **main.nvlinks},
            ports=join_ports([*main.ports, *other.ports]),
        )
    return main._replace(has_no_gpu=main.has_no_gpu and not main.names)


def join_ports(ports: Sequence[Port]) -> list[Port]:
    """A port that is listed twice counts in the worse of its states."""
    joined: dict[str, Port] = {}
    for port in ports:
        both = [joined.get(port.name, port), port]
        worse, better = sorted(both, key=lambda each: (not each.state, each.is_active, not each.rate, each.rate))
        joined[port.name] = msgspec.structs.replace(
            _completed(worse, better), counters=better.counters | worse.counters
        )
    return list(joined.values())


def _join_gpus(known: Sequence[Gpu], more: Sequence[Gpu]) -> list[Gpu]:
    gpus = {gpu.index: gpu for gpu in known}
    for other in more:
        if same := next((gpu for gpu in known if _is_same(gpu, other)), None):
            gpus[same.index] = _completed(gpus[same.index], other)
        else:
            index = max(gpus) + 1 if other.index in gpus else other.index
            gpus[index] = msgspec.structs.replace(other, index=index)
    return [gpus[index] for index in sorted(gpus)]


def _is_same(first: Gpu, second: Gpu) -> bool:
    if first.pci and second.pci:
        return first.pci == second.pci
    return first.uuid == second.uuid if first.uuid and second.uuid else first.index == second.index


def _completed(known: Any, more: Any) -> Any:
    """A port, a GPU, its facts or one of their values, with what `known` lacks taken from `more`."""
    if known in (None, "", []):
        return known if more is None else more
    if isinstance(known, Health) and more is not None:
        return counters.worse_of(known, more)
    if isinstance(known, msgspec.Struct) and more is not None:
        fields = known.__struct_fields__
        return type(known)(*(_completed(getattr(known, name), getattr(more, name)) for name in fields))
    return known
