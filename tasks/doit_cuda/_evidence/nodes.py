"""Outputs/.nodes/: what each node had at its last check, and which names are those of one node.

Two names are one node if the machine calls itself the same under both, and has a GPU or the start of the name in
common. The node goes by the name that it had first. Without these files, no fault is lost.
"""

from collections.abc import Collection
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from .._core import fs
from .._model.machine import Machine
from .._model.node import Node
from .._project.project import Project


class Nodes:
    def __init__(self, project: Project) -> None:
        self._folder = project.nodes
        self._loaded: dict[str, Node | None] = {}

    def _entry(self, name: str) -> Node | None:
        if name not in self._loaded:
            self._loaded[name] = None
            with suppress(OSError, ValueError, msgspec.MsgspecError):
                content = (self._folder / f"{fs.safe_name(name)}.json").read_bytes()
                self._loaded[name] = msgspec.json.decode(content, type=Node)
        return self._loaded[name]

    def save(self, node: Node) -> None:
        self._loaded[node.name] = node
        with suppress(OSError):  # the run's own files will meet the same error
            fs.write(self._folder / f"{fs.safe_name(node.name)}.json", msgspec.json.encode(node))

    def name_of(self, name: str) -> str:
        """The name that the node goes by."""
        entry = self._entry(name)
        return entry.same_as if entry and entry.same_as else name

    def get(self, name: str) -> Node:
        main_name = self.name_of(name)
        return self._entry(main_name) or Node(name=main_name)

    def names_of(self, name: str) -> list[str]:
        node = self.get(name)
        return list(dict.fromkeys([node.name, *node.other_names, name]))

    def identify(self, name: str, machine: Machine, distinct: Collection[str]) -> None:
        """Notes that `name` has led to this machine. The user has listed the `distinct` names as different nodes."""
        if not (machine.host_name and machine.gpus):
            return
        node = self.get(name)
        if node.name != name and node.host_name != machine.host_name and not node.shares_a_gpu(machine.gpus):
            self.save(replace(node, other_names=[each for each in node.other_names if each != name]))
            self.save(node := Node(name=name))  # the name leads to another machine now
        entry = self._entry(machine.host_name)
        if not entry:
            if machine.host_name != name:
                self.save(Node(name=machine.host_name, claimed_by=node.name))
            return
        other = self.get(entry.claimed_by or entry.name)
        is_listed_apart = any(each != name and each in distinct for each in self.names_of(other.name))
        is_same_machine = other.host_name in ("", machine.host_name) and other.shares_a_gpu(machine.gpus)
        if node.name.partition(".")[0] == other.name.partition(".")[0] and other.host_name == machine.host_name:
            is_same_machine = True  # a short name and a full one, whose GPUs may all have been replaced
        if other.name != node.name and is_same_machine and not is_listed_apart:
            names = [node.name, *node.other_names]
            self.save(replace(other, other_names=[*other.other_names, *names]))
            for each in names:
                self.save(Node(name=each, same_as=other.name))
