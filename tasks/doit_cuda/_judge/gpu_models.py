"""What each GPU model's links can carry. The figures and their sources are in gpu_models.csv."""

import csv
import re
from functools import cache
from pathlib import Path

import msgspec

# GB/s one way over sixteen lanes
_PCIE = {1: 4.0, 2: 8.0, 3: 15.75, 4: 31.5, 5: 63.0, 6: 121.0}
C2C = 450.0
# A40-16Q, GRID A100-3-20C, H100XM-1-10CME and GRID T4-8, but not A100-SXM4-40GB or PG509-200
_VGPU = re.compile(r"(?:NVIDIA |GRID )?(?P<card>.+?)(?:-\d+(?:-\d+)?[ABCQ]\w*|-\d{1,2}(?:-\d+)?)")


def pcie_ceiling(generation: int, lanes: int = 16) -> float:
    return _PCIE.get(generation, 0) * lanes / 16


class Model(msgspec.Struct, frozen=True, rename={"name": "model"}):
    """Zero stands for a figure that the model lacks, or that is not known."""

    name: str = ""
    pcie_generation: int = 0
    pcie_lanes: int = 0
    #: This GPU's share of the link to a Grace CPU.
    c2c: float = 0
    #: How NVLink joins them: "switch" (all to all), "mesh" (some pairs), "bridge" (optional) or "".
    fabric: str = ""
    #: It also comes on a board of four with no switch, where each pair has a third of the links.
    board_of_four: bool = False
    nvlinks: int = 0
    link_rate: float = 0
    memory: float = 0
    #: Whether the driver allows peer access over PCIe.
    peers: bool = True
    #: A vGPU, which shares the card and its link with other virtual machines.
    vgpu: bool = False
    mig: bool = False
    #: False for an unknown model, and for a name such as H100, which cards and SXM modules share.
    knows_fabric: bool = False

    @property
    def pcie(self) -> float:
        return pcie_ceiling(self.pcie_generation, self.pcie_lanes)

    @property
    def host(self) -> float:
        return self.c2c or self.pcie

    @property
    def nvlink(self) -> float:
        return self.nvlinks * self.link_rate

    @property
    def soldered(self) -> bool:
        """It sits on a board made for it, not in a slot of the owner's choosing."""
        return self.fabric in ("switch", "mesh")


@cache
def table() -> list[dict[str, str]]:
    with open(Path(__file__).with_suffix(".csv"), newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _row(name: str) -> dict[str, str] | None:
    """The table's own name for a model is accepted too, as users type one."""
    named = (row for row in table() if row["model"].lower() == name.lower().removeprefix("nvidia "))
    rows = (row for row in table() if re.search(row["pattern"], name, re.I))
    if re.search("PCIe|NVL$|CNX", name, re.I):
        rows = (row for row in rows if row["fabric"] not in ("switch", "mesh"))
    return next(named, None) or next(rows, None)


@cache
def lookup(name: str) -> Model:
    """The first row that matches the driver's name for a GPU; a Model with no name if none does."""
    card, mig, _ = " ".join(name.split()).partition(" MIG ")
    family = [row for row in table() if row["model"].lower().startswith(f"{card.lower()} ")]
    if len({row["fabric"] for row in family}) > 1 and len({row["pcie_generation"] for row in family}) == 1:
        return Model(card, int(family[0]["pcie_generation"]), int(family[0]["pcie_lanes"]))
    # A vGPU's name does not follow its card's: an H100-80C is the PCIe card.
    vgpu = _VGPU.fullmatch(card)
    row = _row(f"vGPU {vgpu['card']}" if vgpu else card)
    if not row:
        return Model(peers="GeForce" not in name, vgpu=bool(vgpu), mig=bool(mig))
    model = msgspec.convert({column: text for column, text in row.items() if text}, Model, strict=False)
    memory = 0 if vgpu or mig else model.memory  # a slice has only some of the card's
    return msgspec.structs.replace(model, memory=memory, vgpu=bool(vgpu), mig=bool(mig), knows_fabric=True)
