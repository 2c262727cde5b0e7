"""Outputs/faults/: a file for each fault that was opened, and for each closing. No file is ever changed or removed.

ID.opened.json and ID.closed-RANDOM.json share the fault's id, which is TIME+NODE+GPU+RANDOM. So a node's check reads
only its own files, and a file that is damaged still tells which node has a fault.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from .._core import fs
from .._model.fault import FORMAT, Closing, Fault, Nature
from .._model.gpu import Gpu
from .._project.project import Project

FILE_NAME = re.compile(
    r"(?P<id>(?P<time>\d{8}T\d{6})Z\+(?P<node>.*)\+(?P<gpu>[\w-]*)\+[0-9a-f]{8})\.(?P<event>opened|closed-\w+)\.json"
)
_Stored = TypeVar("_Stored", Fault, Closing)


def _node_in_names(node: str) -> str:
    return fs.safe_name(node).encode()[:120].decode(errors="ignore")


def _gpu_in_names(identity: str) -> str:
    return re.sub(r"[^\w-]", "_", identity, flags=re.ASCII)[:48]


class FaultStore:
    def __init__(self, project: Project) -> None:
        self._project, self._folder = project, project.faults
        #: What this command has added. It holds for this command even if it could not be written.
        self._added: dict[str, Fault | Closing] = {}
        self.refresh()

    def refresh(self) -> None:
        """Lists the folder, to which other nodes may have added."""
        #: Why the store cannot be read, if it cannot.
        self.problem = ""
        self._openings: dict[str, re.Match[str]] = {}
        self._closings: dict[str, list[str]] = defaultdict(list)
        self._by_node: dict[str, list[str]] = defaultdict(list)
        self._by_gpu: dict[str, list[str]] = defaultdict(list)
        self._read: dict[str, Fault] = {}
        names = []
        try:
            names = os.listdir(self._folder)
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.lexists(self._folder)
            if not is_absent or self._is_behind_a_dead_link():
                place = self._project.shown(self._folder)
                self.problem = f"{place} cannot be read ({error.strerror}), so a fault may be open: repair that folder."
        for name in sorted({*names, *self._added}):
            self._take_name(name)

    def _is_behind_a_dead_link(self) -> bool:
        return any(path.is_symlink() and not path.exists() for path in self._folder.parents)

    def _take_name(self, name: str) -> None:
        if not (found := FILE_NAME.fullmatch(name)):
            return
        self._read.pop(found["id"], None)
        if found["event"] != "opened":
            self._closings[found["id"]].append(name)
        elif found["id"] not in self._openings:
            self._openings[found["id"]] = found
            self._by_node[found["node"]].append(found["id"])
            self._by_gpu[found["gpu"]].append(found["id"])

    def of_node(self, names: Iterable[str]) -> list[Fault]:
        """`names` are all of one node's."""
        return self._faults(each for name in names for each in self._by_node.get(_node_in_names(name), ()))

    def of_gpus(self, gpus: Iterable[Gpu]) -> list[Fault]:
        """On whichever node."""
        keys = (_gpu_in_names(identity) for gpu in gpus for identity in (gpu.serial, gpu.uuid) if identity)
        return self._faults(each for key in keys for each in self._by_gpu.get(key, ()))

    def nodes(self, *, with_closed: bool = False) -> set[str]:
        """Those that have an open fault or, with `with_closed`, have ever had a fault."""
        return {fault.node for fault in self._faults(self._openings) if fault.is_open or with_closed}

    def _faults(self, ids: Iterable[str]) -> list[Fault]:
        return [self._fault(each) for each in sorted(set(ids))]

    def _fault(self, fault_id: str) -> Fault:
        if fault_id not in self._read:
            opening = self._openings[fault_id]
            fault = self._load(opening.string, Fault) or self._stand_in(opening)
            closings = filter(None, (self._load(name, Closing) for name in self._closings.get(fault_id, ())))
            self._read[fault_id] = replace(fault, id=fault_id, closings=sorted(closings, key=lambda each: each.seconds))
        return self._read[fault_id]

    def _load(self, name: str, kind: type[_Stored]) -> _Stored | None:
        added = self._added.get(name)
        if isinstance(added, kind):
            return added
        with suppress(OSError, ValueError, msgspec.MsgspecError):
            stored = msgspec.json.decode((self._folder / name).read_bytes(), type=kind)
            return stored if stored.format == FORMAT else None
        return None

    def _stand_in(self, opening: re.Match[str]) -> Fault:
        path = self._project.shown(self._folder / opening.string)
        return Fault(
            node=opening["node"],
            kind="unreadable fault",
            nature=Nature.DAMAGE,
            opened=re.sub(r"(....)(..)(..)T(..)(..)(..)", r"\1-\2-\3T\4:\5:\6Z", opening["time"]),
            message=f"{path} is damaged, was written on a full disk, or is from a later doit-cuda.",
        )

    def make_folder(self) -> None:
        """Call this at each check, as a full disk has no room for a folder."""
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)

    def open(self, fault: Fault) -> None:
        """Raises OSError if the fault could not be written whole."""
        gpu = _gpu_in_names(fault.gpu.identity) if fault.gpu else ""
        parts = [re.sub("[-:]", "", fault.opened), _node_in_names(fault.node), gpu, os.urandom(4).hex()]
        name = f"{'+'.join(parts)}.opened.json"
        self._added[name] = replace(fault, id="", closings=[])
        self._take_name(name)
        try:
            self._write(name, self._added[name])
        except OSError:
            with suppress(OSError):  # a full disk often has room for an empty file, whose name keeps the fault open
                (self._folder / name).touch()
            raise

    def close(self, fault: Fault, closing: Closing) -> None:
        """Raises OSError if the closing could not be written. The fault then stays open."""
        name = f"{fault.id}.closed-{os.urandom(4).hex()}.json"
        self._write(name, closing)
        self._added[name] = closing
        self._take_name(name)

    def _write(self, name: str, content: Fault | Closing) -> None:
        with fs.replacing(self._folder / name) as scratch, open(scratch, "wb") as file:
            file.write(msgspec.json.encode(content) + b"\n")
            file.flush()
            os.fsync(file.fileno())  # a node with a fault is often switched off next
