"""Gives one host's text to every reader that recognises it, and joins what they find."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from .._model.gpu import Gpu
from .._model.machine import Machine
from . import hosts, pasted
from .formats import load_readers
from .reader import Reader, Reading


def read(text: str) -> Reading:
    readings = [each for reader in load_readers() if reader.recognises(text) for each in _read_with(reader, text)]
    runs = [run for each in readings for run in each.runs]
    return Reading(runs, _join([each.machine for each in readings if each.machine.has_facts]))


def _read_with(reader: Reader, text: str) -> Iterator[Reading]:
    if not reader.line_start:
        yield reader.read(text)
        return
    for host, stream in hosts.streams(pasted.normalise(text), reader.line_start):
        reading = reader.read(stream)
        for run in reading.runs:
            run.host = run.host or host
        yield reading


def _join(machines: Sequence[Machine]) -> Machine:
    """The format that says best which GPUs there are gives their list, and the others add to it."""
    if not machines:
        return Machine()
    main, *others = sorted(machines, key=lambda each: (not any(gpu.pci for gpu in each.gpus), not each.gpus))
    for other in others:
        gpus = [_completed(gpu, _find(gpu, other.gpus)) for gpu in main.gpus]
        main = main._replace(
            gpus=gpus,
            driver=main.driver or other.driver,
            names=main.names or other.names,
            lost=[*main.lost, *other.lost],
            xids=main.xids if other.xids is None else [*(main.xids or ()), *other.xids],
            gaps=[*main.gaps, *other.gaps],
            unlisted=main.unlisted or other.unlisted,
            bad_inforoms=[*main.bad_inforoms, *other.bad_inforoms],
            has_no_gpu=main.has_no_gpu or other.has_no_gpu,
            nvlinks={**other.nvlinks, **main.nvlinks},
        )
    return main


def _find(gpu: Gpu, among: Sequence[Gpu]) -> Gpu | None:
    for other in among:
        if other.uuid:
            is_same = other.uuid == gpu.uuid
        else:
            is_same = other.pci == gpu.pci if other.pci and gpu.pci else other.index == gpu.index
        if is_same:
            return other
    return None


def _completed(known: Any, more: Any) -> Any:
    """A GPU, its facts or one of their values, with what `known` lacks taken from `more`."""
    if known in (None, "", []):
        return known if more is None else more
    if isinstance(known, msgspec.Struct) and more is not None:
        fields = known.__struct_fields__
        return type(known)(*(_completed(getattr(known, name), getattr(more, name)) for name in fields))
    if isinstance(known, dict):
        return more | known
    return known
