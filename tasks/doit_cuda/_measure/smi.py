"""The same facts as nvml.py, from the XML of `nvidia-smi -q -x`, for nodes that have no Python."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from .gpus import MPS_SERVER, pci_address
from .record import Facts, Gpu


def _gpus(xml: str) -> dict[str, ElementTree.Element]:
    try:
        # Entities are not nvidia-smi's, and could make a small answer huge.
        root = ElementTree.fromstring(xml.strip()) if "<!ENTITY" not in xml else None
        return {pci_address(gpu.get("id", "")): gpu for gpu in (root.findall("gpu") if root is not None else ())}
    except (ElementTree.ParseError, ValueError):
        return {}


def _number(gpu: ElementTree.Element | None, name: str) -> int | None:
    found = re.match(r"\d{1,3}", gpu.findtext(f".//{name}") or "") if gpu is not None else None
    return int(found[0]) if found else None


def _processes(gpu: ElementTree.Element) -> list[str]:
    """Those that compute. An MPS server does no work of its own, and its clients are listed apart."""
    found = []
    for each in gpu.iter("process_info"):
        name = each.findtext("process_name") or "a process"
        if "C" in (each.findtext("type") or "C") and not name.endswith(MPS_SERVER):
            found.append(f"{name} (pid {each.findtext('pid')})")
    return found


def gpus(before: str, during: str) -> list[Gpu]:
    """Other processes come from the answer before the benchmark; the link's state, from the one under load."""
    loaded = _gpus(during)
    found = []
    for index, (address, gpu) in enumerate(_gpus(before).items()):
        protected = _number(gpu, "cc_protected_memory_usage/total")
        facts = Facts(
            pcie_generation=_number(loaded.get(address), "current_link_gen"),
            pcie_max_generation=_number(gpu, "max_link_gen"),
            pcie_width=_number(loaded.get(address), "current_link_width"),
            pcie_max_width=_number(gpu, "max_link_width"),
            processes=_processes(gpu),
            mig={"Enabled": True, "Disabled": False}.get(gpu.findtext(".//current_mig") or ""),
            confidential=None if protected is None else bool(protected),
        )
        found.append(Gpu(index, gpu.findtext("product_name") or "", address, facts=facts))
    return found


def driver(xml: str) -> str:
    found = re.search(r"<driver_version>([\d.]{1,40})<", xml)
    return found[1] if found else ""
