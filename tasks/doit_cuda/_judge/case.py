"""The GPUs of one run: what the log says of them, joined with what the driver said."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache

from msgspec.structs import replace

from .._model.machine import Machine
from .._model.output import Output
from .._model.record import Facts, Gpu
from . import gpu_models

_NO_FACTS = Facts()


class Case:
    def __init__(self, output: Output, machine: Machine, model: str) -> None:
        """`model` is for GPUs that nothing else names."""
        self.output, self.machine = output, machine
        listed = _listed(output)
        known = _same_gpus(listed, machine.gpus)
        #: The driver's facts are of other GPUs than the log's.
        self.facts_unused = bool(listed and machine.gpus and not any(known))
        self.gpus = [
            replace(same, index=gpu.index, name=gpu.name or same.name, pci=gpu.pci or same.pci, host=gpu.host)
            if same
            else gpu
            for gpu, same in zip(listed, known, strict=True)
        ]
        for gpu in self.gpus:
            gpu.name = gpu.name or model
        self.models = [gpu_models.lookup(gpu.name) for gpu in self.gpus]
        self.facts = [gpu.facts or _NO_FACTS for gpu in self.gpus]
        self.confidential = output.confidential or any(facts.confidential for facts in self.facts)
        #: The GPUs of each model.
        self.groups = self._grouped(str)
        #: The GPUs whose links should be alike.
        self.boards = self._grouped(_board)
        self.peer_groups = [group for group in self.boards if len(group) > 1]
        #: vGPUs and MIG instances, whose kernels and memory get only a share of the card.
        self.slices = {
            index for index, model in enumerate(self.models) if model.vgpu or model.mig or self.facts[index].mig
        }

    def _grouped(self, key: Callable[[str], Hashable]) -> list[list[int]]:
        groups: dict[Hashable, list[int]] = {}
        for gpu in self.gpus:
            groups.setdefault(key(gpu.name), []).append(gpu.index)
        return list(groups.values())

    def present(self, group: Sequence[int]) -> int:
        """How many such GPUs the driver counts, with those that the run did not see; 0 if that is not known."""
        board = _board(self.gpus[group[0]].name)
        return sum(not name or _board(name) == board for name in self.machine.names)

    def named(self, indexes: Sequence[int]) -> str:
        return named([self.gpus[index] for index in indexes])


@cache
def _board(name: str) -> Hashable:
    """One board may mix memory sizes."""
    model = gpu_models.lookup(name)
    return (model.fabric, model.nvlink) if model.soldered else name


def named(gpus: Sequence[Gpu]) -> str:
    if len(gpus) > 4:
        return f"{len(gpus)} GPUs ({gpus[0]}, {gpus[1]} and others)"
    return str(gpus[0]) if len(gpus) == 1 else f"{', '.join(map(str, gpus[:-1]))} and {gpus[-1]}"


def _listed(output: Output) -> list[Gpu]:
    gpus = [Gpu(index, gpu.name, gpu.pci, gpu.host) for index, gpu in enumerate(output.gpus)]
    measured = [matrix for matrix in output.matrices if matrix.meaning.by_gpu]
    # An MPI build may list fewer GPUs than it measures: in JSON one node's, and in text one for each process.
    if measured and (not gpus or gpus[0].host or any(matrix.meaning.multinode for matrix in measured)):
        count = max(len(matrix.rows[0]) for matrix in measured)
        gpus += [Gpu(index, gpus[0].name if gpus else "") for index in range(len(gpus), count)]
    return gpus


def _same_gpus(listed: Sequence[Gpu], known: Sequence[Gpu]) -> list[Gpu | None]:
    """For each GPU of the log, the driver's. CUDA numbers them in its own way, and may see only some."""
    if not known:
        return [None] * len(listed)
    by_address = {gpu.pci: gpu for gpu in known if gpu.pci}
    found = [by_address.get(gpu.pci) for gpu in listed]
    if any(found):
        # A MIG instance adds its size to its card's name.
        return [
            same if same and gpu.name.startswith(same.name) else None for gpu, same in zip(listed, found, strict=True)
        ]
    names = {gpu.name for gpu in known}
    if len(names) != 1 or not all(gpu.name in ("", *names) for gpu in listed):
        return found
    if len(known) == len(listed):  # GPUs of one model keep the driver's order
        return list(known)
    return [Gpu(0, known[0].name, facts=Facts(virtual=(known[0].facts or _NO_FACTS).virtual))] * len(listed)
