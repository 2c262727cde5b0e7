"""Keeps the faults up to date with each live check. The judge decides; this reads and writes."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress

from msgspec.structs import replace

from .._core import console
from .._judge import fault_closing, fault_opening, last_check, port_history, repeats
from .._judge.open_faults import NodeFaults
from .._judge.policy import Policy
from .._model import kinds
from .._model.catalogue import BUILT_IN, OPEN_FAULTS
from .._model.fault import MOVED, Closing, Fault, Nature
from .._model.machine import Machine
from .._model.node import Node
from .._model.record import Record, timestamp
from .._project.project import Project
from .fault_store import FaultStore
from .index import Index
from .nodes import Nodes


def closing_now(how: str, why: str, by: str) -> Closing:
    now = time.time()
    return Closing(time=timestamp(now), seconds=now, how=how, why=why, by=by)


def _updated(node: Node, machine: Machine, faults: Sequence[Fault], now: float) -> Node:
    ports = port_history.updated(node.ports, machine, faults, now)
    if not machine.gpus and ports == node.ports:
        return node
    slots = last_check.updated(node.slots, machine, now)
    is_other_machine = machine.gpus and not node.shares_a_gpu(machine.gpus)
    most_gpus = max(len(machine.names), 0 if is_other_machine else node.most_gpus)
    host_name = machine.host_name or node.host_name
    return replace(node, slots=slots, most_gpus=most_gpus, ports=ports, host_name=host_name, claimed_by="")


class Ledger:
    def __init__(self, project: Project, index: Index, saving: Callable[[], AbstractContextManager[None]]) -> None:
        """`saving` surrounds each write, and takes its error."""
        self.store, self.nodes = FaultStore(project), Nodes(project)
        self.policy = Policy(project.settings, self.nodes.names_of)
        self._index, self._saving = index, saving
        self._required_gpus = project.settings.gpus
        self._caught_up: set[str] = set()
        #: By node, the states that this command has found. No later check of the same command closes these.
        self._found: dict[str, list[Fault]] = defaultdict(list)
        #: By node and kind, the check that has opened a fault in this command.
        self.opened_by: dict[tuple[str, str], str] = {}

    def of(self, name: str) -> NodeFaults:
        main_name = self.nodes.name_of(name)
        faults = self.store.of_node(self.nodes.names_of(name))
        return NodeFaults([replace(fault, node=main_name) for fault in faults], self.store.problem)

    def list_all(self) -> list[Fault]:
        """Every node's open faults, and then the closed ones."""
        nodes = [self.of(name) for name in sorted(set(map(self.nodes.name_of, self.store.nodes(with_closed=True))))]
        closed = [fault for node in nodes for fault in node.faults if not fault.is_open]
        return [*(fault for node in nodes for fault in node.open), *closed]

    def catch_up(self, names: Iterable[str]) -> None:
        """Opens the faults that these nodes' latest runs show, where the run itself did not.

        Such a run is from an earlier release, or was killed, or failed only against nodes that were measured later.
        """
        all_names = {each for name in names for each in self.nodes.names_of(name)}
        for name in sorted(all_names - self._caught_up):
            self._caught_up.add(name)
            self._index.update(name)
            for run in self._index.latest_of(name):
                is_unseen = run.gpus and not self.nodes.get(name).slots
                if run.verdict != "fail" and not is_unseen:
                    continue
                record = self._index.record(run)
                if is_unseen:
                    self.nodes.save(_updated(self.nodes.get(name), Machine(record.gpus), [], time.time()))
                if not (self.store.problem or record.is_first_try):
                    self._open_unrecorded(self.policy.withdraw_outdated(record))

    def catch_up_on_failures(self, names: Collection[str]) -> None:
        """The same for a whole fleet, whose other nodes have nothing to open. The index must be up to date."""
        latest = (run for each in self._index.latest().values() for run in each.runs)
        self.catch_up({run.node for run in latest if run.verdict == "fail" and self.nodes.name_of(run.node) in names})

    def _open_unrecorded(self, record: Record) -> None:
        for _, fault in fault_opening.faults_in(record):
            if not self.of(record.node).covering(fault):
                with suppress(OSError):  # whoever may only read the folder gets the same fault each time
                    self.store.open(replace(fault, node=self.nodes.name_of(record.node)))

    def compare(self, name: str, machine: Machine, distinct: Collection[str] = ()) -> tuple[Machine, Node]:
        """Returns what the driver says, held against the node's last check.

        Also returns the node as this check leaves it, for `note_check`.
        """
        self.catch_up([name, machine.host_name or name])
        self.nodes.identify(name, machine, distinct)
        self.catch_up([name])
        before, faults, now = self.nodes.get(name), self.of(name).faults, time.time()
        after = _updated(before, machine, faults, now)
        machine = last_check.compared(machine, before.slots, after.slots, faults, now)
        if not {"SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES"} & os.environ.keys():  # a job sees only its own GPUs
            if len(machine.names) == self._required_gpus:
                after = replace(after, most_gpus=len(machine.names))
            machine = machine._replace(gpus_before=after.most_gpus)
        return port_history.compared(machine, after.ports), after

    def note_check(self, node: Node, record: Record) -> None:
        """Call this as soon as a run has ended. What no second run could explain is stored before anything else."""
        if record.benchmark in BUILT_IN and node != self.nodes.get(node.name):
            self.nodes.save(node)
        if record.benchmark in OPEN_FAULTS:
            self.store.make_folder()
        self._bring_along(record)
        self._open(record, lambda fault: fault.kind in kinds.CERTAIN)

    def note_verdict(self, record: Record, first_try: Record | None) -> None:
        """Call this with a run's final record."""
        if first_try and repeats.leaves_failure_standing(record):
            self._open(first_try)
        if record.benchmark in OPEN_FAULTS:
            for fault in self.of(record.node).faults:
                is_new = any(map(fault.is_like, self._found[fault.node]))
                if fault.is_open and not is_new and (reason := fault_closing.closed_by(record, fault)):
                    self._close(fault, *reason, record)
        self._open(record)

    def _open(self, record: Record, is_wanted: Callable[[Fault], bool] = lambda fault: True) -> None:
        name = self.nodes.name_of(record.node)
        for _, fault in fault_opening.faults_in(record, self.nodes.get(name).gpus):
            if not is_wanted(fault):
                continue
            if fault.nature is Nature.STATE:
                self._found[name].append(fault)
            known = self.of(name).faults
            if not any(each.is_open and each.stands_for(fault) for each in known):
                earlier = [*known, *self.store.of_gpus([fault.gpu] if fault.gpu else [])]
                self.opened_by[record.node, fault.kind] = record.check
                with self._saving():
                    self.store.open(fault_opening.with_its_past(replace(fault, node=name), earlier))

    def _bring_along(self, record: Record) -> None:
        """A GPU has its faults wherever it is seen. The new one is opened first, so that a kill loses neither."""
        name = self.nodes.name_of(record.node)
        for fault in filter(fault_opening.travels_with_its_gpu, self.store.of_gpus(record.gpus)):
            gpu = next((each for each in record.gpus if fault.gpu and fault.gpu.is_same_card(each)), None)
            if not gpu or (fault.is_open and (self.nodes.name_of(fault.node), fault.address) == (name, gpu.pci)):
                continue
            with self._saving():
                here = (each for each in self.of(name).faults if each.is_open and each.address == gpu.pci)
                if not any(each.stands_for(fault) for each in here):
                    others = [each.identity for each in record.gpus]
                    retest = replace(fault.retest, addresses=[], identities=others, gpus_counted=0)
                    self.store.open(replace(fault, node=name, gpu=gpu.card, address=gpu.pci, retest=retest))
                self._close(fault, MOVED, f"the GPU is in {name} at {gpu.pci} now, and the fault is open there", record)

    def _close(self, fault: Fault, how: str, why: str, record: Record) -> None:
        with self._saving():
            closing = closing_now(how, why, record.source or f"{record.check} at {record.time}")
            self.store.close(fault, replace(closing, run_time=record.time))
            console.say(f"{fault.node}: closed {fault.kind} on {fault.subject}: {why}.")
