"""The server that a run measured. Its GPUs are those of the log, joined with what the driver said of them."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from .._model.gpu import Facts, Gpu, name_gpus
from .._model.machine import Machine
from .._model.output import Output
from . import gpu_models
from .gpu_models import Model

_NO_FACTS = Facts()


class Group(NamedTuple):
    """GPUs that should be alike."""

    gpus: list[int]
    model: Model
    #: Those that are no vGPU or MIG instance, whose kernels and memory get only a share of the card.
    whole_cards: list[int]
    #: How many such GPUs the driver counts, with those that the run did not see; 0 if that is not known.
    present: int

    @property
    def has_slices(self) -> bool:
        return self.whole_cards != self.gpus


class Server:
    def __init__(self, output: Output, machine: Machine, model: str) -> None:
        """`model` is for GPUs that nothing else names."""
        self.output, self.machine = output, machine
        listed = _listed(output)
        known = _same_gpus(listed, machine.gpus)
        #: The driver's facts are of other GPUs than the log's.
        self.facts_unused = bool(listed and machine.gpus and not any(known))
        self.gpus = [_joined(gpu, same or gpu, model) for gpu, same in zip(listed, known, strict=True)]
        self.models = [gpu_models.lookup(gpu.name) for gpu in self.gpus]
        self.facts = [gpu.facts or _NO_FACTS for gpu in self.gpus]
        self.confidential = output.confidential or any(facts.confidential for facts in self.facts)
        #: The GPUs of each model.
        self.groups = self._grouped(str)
        #: The GPUs whose links should be alike.
        self.boards = self._grouped(_board)
        self.peer_groups = [group for group in self.boards if len(group.gpus) > 1]

    def _grouped(self, key: Callable[[str], Hashable]) -> list[Group]:
        members: dict[Hashable, list[int]] = {}
        for gpu in self.gpus:
            members.setdefault(key(gpu.name), []).append(gpu.index)
        groups = []
        for shared, gpus in members.items():
            whole_cards = [index for index in gpus if not self.is_slice(index)]
            present = sum(not name or key(name) == shared for name in self.machine.names)
            model = self.models[gpus[0]]
            if any(_has_joined_a_switch(self.gpus[index]) for index in gpus):
                model = replace(model, board_of_four=False)
            groups.append(Group(gpus, model, whole_cards, present))
        return groups

    def is_slice(self, index: int) -> bool:
        model = self.models[index]
        return model.vgpu or model.mig or bool(self.facts[index].mig)

    def has_narrowed_link(self, index: int) -> bool:
        """Only a module's link to the host is sure to be wired whole."""
        model, facts = self.models[index], self.facts[index]
        return model.soldered and not model.c2c and (facts.pcie_width or 16) < (facts.pcie_max_width or 0)

    def named(self, indexes: Sequence[int]) -> str:
        return name_gpus([self.gpus[index] for index in indexes])


def _has_joined_a_switch(gpu: Gpu) -> bool:
    """This state takes an answer of the fabric manager, which comes through an NVSwitch."""
    return bool(gpu.health and gpu.health.fabric == "completed")


def _board(name: str) -> Hashable:
    """One board may mix memory sizes."""
    model = gpu_models.lookup(name)
    return (model.fabric, model.nvlink) if model.soldered else name


def _joined(listed: Gpu, known: Gpu, model: str) -> Gpu:
    name = listed.name or known.name or model
    number = None if known.card.index == listed.index else known.card.index
    return replace(known, index=listed.index, number=number, name=name, pci=listed.pci or known.pci, host=listed.host)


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
    # Nothing tells which of them the run saw, so only what all of them share is used.
    is_virtual = (known[0].facts or _NO_FACTS).virtual
    return [Gpu(0, known[0].name, facts=Facts(virtual=is_virtual))] * len(listed)
