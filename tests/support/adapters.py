"""Stand-in InfiniBand adapters: as a tree like /sys/class/infiniband, and as ibstat and ibstatus print them."""

import shutil
from dataclasses import dataclass, field

from doit_cuda._model.port import FULL_COUNTS
from projects import write

_STATES = {
    "active": ("4: ACTIVE", "Active", "5: LinkUp"),
    "init": ("2: INIT", "Initializing", "5: LinkUp"),
    "down": ("1: DOWN", "Down", "2: Polling"),
}


@dataclass
class Adapter:
    name: str
    address: str
    state: str = "active"
    rate: float = 400
    link_layer: str = "InfiniBand"
    chip: str = "MT4129"
    is_virtual: bool = False
    counters: dict = field(default_factory=lambda: dict.fromkeys(FULL_COUNTS, 0))

    def files(self):
        state, _, physical = _STATES[self.state]
        port = {"state": state, "phys_state": physical, "rate": f"{self.rate} Gb/sec (4X NDR)"}
        port |= {"link_layer": self.link_layer} | {f"counters/{name}": count for name, count in self.counters.items()}
        files = {"hca_type": self.chip, "board_id": "MT_1", "device/uevent": f"DRIVER=x\nPCI_SLOT_NAME={self.address}"}
        files |= {"device/physfn/vendor": "0x15b3"} if self.is_virtual else {}
        files |= {f"ports/1/{name}": content for name, content in port.items()}
        return {f"{self.name}/{name}": f"{content}\n" for name, content in files.items()}

    def ibstat(self):
        _, state, physical = _STATES[self.state]
        return (
            f"CA '{self.name}'\n\tCA type: {self.chip}\n\tNumber of ports: 1\n\tPort 1:\n\t\tState: {state}\n"
            f"\t\tPhysical state: {physical[3:]}\n\t\tRate: {self.rate}\n\t\tBase lid: 7\n"
            f"\t\tLink layer: {self.link_layer}\n"
        )

    def ibstatus(self):
        state, _, physical = _STATES[self.state]
        return (
            f"Infiniband device '{self.name}' port 1 status:\n\tbase lid:\t 0x7\n\tstate:\t\t {state}\n"
            f"\tphys state:\t {physical}\n\trate:\t\t {self.rate} Gb/sec (4X NDR)\n"
            f"\tlink_layer:\t {self.link_layer}\n\n"
        )

    def sysfs(self):
        files = self.files().items()
        return "".join(f"/sys/class/infiniband/{name}:{line}\n" for name, text in files for line in text.splitlines())


def rails(count=4, first=0, **facts):
    return [
        Adapter(f"mlx5_{number}", f"0000:{0x80 + number:x}:00.0", **facts) for number in range(first, first + count)
    ]


def printed(adapters, form="ibstat"):
    return "".join(getattr(each, form)() for each in adapters)


def lay_out(folder, adapters):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for each in adapters:
        write(folder, each.files())
