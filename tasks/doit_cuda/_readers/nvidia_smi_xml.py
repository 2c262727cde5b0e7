"""The same facts as nvml.py, from the XML of `nvidia-smi -q -x`: for saved logs, and nodes that have no Python."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from .._model.machine import MPS_SERVER, Machine
from .._model.record import Facts, Gpu
from . import xml_documents, xml_health
from .xml_documents import Xml

_LOST = "GPU is lost"
_VIRTUAL = {"Pass-Through": True, "VGPU": True, "None": False}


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


def _facts(gpu: ElementTree.Element, loaded: ElementTree.Element | None) -> Facts:
    protected = _number(gpu, "cc_protected_memory_usage/total")
    idle, best = _number(gpu, "current_link_gen"), _number(gpu, "max_link_gen")
    return Facts(
        # An idle link drops to Gen1, so its generation tells something only if it has not.
        pcie_generation=_number(loaded, "current_link_gen") or (idle if idle == best else None),
        pcie_max_generation=best,
        pcie_width=_number(loaded, "current_link_width") or _number(gpu, "current_link_width"),
        pcie_max_width=_number(gpu, "max_link_width"),
        processes=_processes(gpu),
        mig={"Enabled": True, "Disabled": False}.get(gpu.findtext(".//current_mig") or ""),
        confidential=None if protected is None else bool(protected),
        virtual=_VIRTUAL.get(gpu.findtext(".//virtualization_mode") or ""),
        health=xml_health.read(gpu),
    )


def _gpu(index: int, address: str, gpu: ElementTree.Element, loaded: ElementTree.Element | None) -> Gpu:
    module = xml_health.text(gpu, "platformInfo/module_id", "gpu_module_id")
    return Gpu(
        index,
        (gpu.findtext("product_name") or "").strip(),
        address,
        facts=_facts(gpu, loaded),
        uuid=xml_health.text(gpu, "uuid"),
        serial=xml_health.text(gpu, "serial"),
        module=int(module) if re.fullmatch(r"[0-9]{1,9}", module) else None,
        vbios=xml_health.text(gpu, "vbios_version"),
    )


def _elements(answers: Iterable[Xml]) -> dict[str, ElementTree.Element]:
    """For each address, its element in the last answer that has one."""
    return dict(sorted({address: gpu for each in answers for address, gpu in each.gpus.items()}.items()))


def gpus(answers: Iterable[Xml], under_load: Iterable[Xml] = ()) -> list[Gpu]:
    loaded = _elements(under_load)
    idle = _elements(answers).items()
    return [_gpu(index, address, gpu, loaded.get(address)) for index, (address, gpu) in enumerate(idle)]


def of_answers(text: str, answers: Sequence[Xml], under_load: Sequence[Xml] = ()) -> Machine:
    """`answers` are one machine's, and the last counts most. `text` holds what nvidia-smi printed around them."""
    listed, without_handle = gpus(answers, under_load), xml_documents.without_handle(text)
    lost = {
        f"the GPU at {address}"
        for each in (*answers, *under_load)
        for address, gpu in each.gpus.items()
        if _LOST in each.text and any(_LOST in words for words in gpu.itertext())
    }
    counts = [each.attached for each in answers if each.attached and listed] or [0]
    names = [gpu.name for gpu in listed] + [""] * max(len(without_handle), max(counts) - len(listed))
    version = re.search(r"<driver_version>([\d.]{1,40})<", answers[-1].text if answers else "")
    return Machine(
        listed,
        version[1] if version else "",
        names,
        [*sorted(lost), *without_handle],
        gaps=list(xml_documents.gaps(text, answers)),
        unlisted=max(max(counts) - min(len(listed), *counts) - len(without_handle), 0),
        bad_inforoms=xml_documents.bad_inforoms(text),
    )


def machine(before: str, during: str = "") -> Machine:
    """Other processes come from the answer before the benchmark; the link's state, from the one under load."""
    return of_answers(f"{before}\n{during}", xml_documents.xmls(before), xml_documents.xmls(during))
