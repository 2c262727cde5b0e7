"""Which GPU is which: NVML, nvidia-smi and CUDA each name and number them in their own way."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache


def pci_address(text: str) -> str:
    """One spelling, 0000:4c:00.0, for nvbandwidth's and NVML's."""
    if not text:
        return ""
    domain, bus, device = (int(part, 16) for part in text.partition(".")[0].split(":"))
    return f"{domain:04x}:{bus:02x}:{device:02x}.0"


@lru_cache(maxsize=256)  # a flood of Xids names the same few
def find_address(text: str) -> str:
    """The address at the start of a text; "" if there is none, as where someone has blanked it out."""
    found = re.match(r"[0-9a-fA-F]{1,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\b", text)
    return pci_address(found[0]) if found else ""


def visible_gpus(names: Sequence[str], uuids: Sequence[str], env: Mapping[str, str]) -> list[int]:
    """Of the driver's GPUs, those that CUDA_VISIBLE_DEVICES leaves; all of them where that cannot be told."""
    every = list(range(len(names)))
    if (value := env.get("CUDA_VISIBLE_DEVICES")) is None:
        return every
    # CUDA puts faster models first, and like ones in the driver's order.
    same_order = len(set(names)) <= 1 or env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    found: list[int] = []
    for word in map(str.strip, value.split(",")):
        if word.startswith("MIG-") or (word.isdecimal() and not same_order):
            return every
        matches = [index for index in every if word == str(index) or (word and uuids[index].startswith(word))]
        if len(matches) != 1 or matches[0] in found:  # CUDA stops at the first entry that names no GPU
            break
        found += matches
    return found
