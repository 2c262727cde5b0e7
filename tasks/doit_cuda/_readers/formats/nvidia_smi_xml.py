"""The XML of `nvidia-smi -q -x`, and the errors that nvidia-smi prints in its place. It has the same facts as NVML."""

import re
from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

from ..._model import counters
from ..._model.gpu import MPS_SERVER, Facts, Gpu
from ..._model.gpu_ids import pci_address
from ..._model.machine import Machine
from .. import xml_documents, xml_health
from ..reader import Reader, Reading
from ..xml_documents import Document

NOT_WHOLE = "is not the whole output of `nvidia-smi -q -x`"
_PLAIN_TEXT = "NVSMI LOG"
_NO_HANDLE, _BAD_INFOROM = "Unable to determine the device handle for ", "infoROM is corrupted at gpu "
_NO_GPU = "No devices were found"
_FAILURES = ("NVIDIA-SMI has failed", "Failed to initialize NVML", _NO_GPU)
_SIGNS = (*xml_documents.EDGES, _PLAIN_TEXT, _NO_HANDLE, _BAD_INFOROM, *_FAILURES)
_LOST = "GPU is lost"
_IS_VIRTUAL = {"Pass-Through": True, "VGPU": True, "None": False}


class NvidiaSmiXml(Reader):
    def recognises(self, text: str) -> bool:
        return any(sign in text for sign in _SIGNS)

    def is_only_a_first_line(self, line: str) -> bool:
        return line.strip() in xml_documents.EDGES

    def read(self, text: str) -> Reading:
        """Of several answers, the oldest gives a GPU's facts, and the newest what has become of its counters."""
        documents = _without_replaced_gpus(xml_documents.oldest_first(xml_documents.parse(text)))
        oldest, newest = _elements(reversed(documents)), _elements(documents)
        gpus = [_gpu(index, address, element) for index, (address, element) in enumerate(oldest.items())]
        if len(documents) > 1:
            for gpu in gpus:
                assert gpu.facts
                later, seconds = xml_health.read(newest[gpu.pci]), _seconds_covered(documents, gpu.pci)
                gpu.facts.health = counters.over_a_run(gpu.health, later, seconds)
        return Reading(machine=_machine(text, documents, gpus))


def current_links(text: str) -> dict[str, Facts]:
    """For an answer that was taken under load: the generation and width of each address's link."""
    return {
        address: Facts(pcie_generation=_number(gpu, "current_link_gen"), pcie_width=_number(gpu, "current_link_width"))
        for address, gpu in _elements(xml_documents.parse(text)).items()
    }


def _elements(documents: Iterable[Document]) -> dict[str, Element]:
    """For each address in order, its element in the last document that has one."""
    elements = {address: gpu for each in documents for address, gpu in each.gpus.items()}
    return dict(sorted(elements.items()))


def _without_replaced_gpus(documents: Sequence[Document]) -> list[Document]:
    """Leaves out a GPU whose address another has taken since."""
    newest = {
        address: uuid
        for each in documents
        for address, gpu in each.gpus.items()
        if (uuid := xml_health.text(gpu, "uuid"))
    }
    kept = []
    for each in documents:
        gpus = {at: gpu for at, gpu in each.gpus.items() if xml_health.text(gpu, "uuid") in ("", newest.get(at))}
        kept.append(each._replace(gpus=gpus))
    return kept


def _seconds_covered(documents: Sequence[Document], address: str) -> float:
    times = [each.time for each in documents if each.time and address in each.gpus]
    return (max(times) - min(times)).total_seconds() if times else 0


def _number(gpu: Element, name: str) -> int | None:
    found = re.match(r"\d{1,3}", gpu.findtext(f".//{name}") or "")
    return int(found[0]) if found else None


def _compute_processes(gpu: Element) -> Iterator[str]:
    for each in gpu.iter("process_info"):
        name = each.findtext("process_name") or "a process"
        if "C" in (each.findtext("type") or "C") and not name.endswith(MPS_SERVER):
            yield f"{name} (pid {each.findtext('pid')})"


def _facts(gpu: Element) -> Facts:
    protected = _number(gpu, "cc_protected_memory_usage/total")
    generation, best = _number(gpu, "current_link_gen"), _number(gpu, "max_link_gen")
    return Facts(
        # An idle link drops to Gen1, so its generation tells something only if it has not.
        pcie_generation=generation if generation == best else None,
        pcie_max_generation=best,
        pcie_width=_number(gpu, "current_link_width"),
        pcie_max_width=_number(gpu, "max_link_width"),
        processes=list(_compute_processes(gpu)),
        mig={"Enabled": True, "Disabled": False}.get(gpu.findtext(".//current_mig") or ""),
        confidential=None if protected is None else bool(protected),
        virtual=_IS_VIRTUAL.get(gpu.findtext(".//virtualization_mode") or ""),
        health=xml_health.read(gpu),
    )


def _gpu(index: int, address: str, gpu: Element) -> Gpu:
    module = xml_health.text(gpu, "platformInfo/module_id", "gpu_module_id")
    return Gpu(
        index,
        (gpu.findtext("product_name") or "").strip(),
        address,
        facts=_facts(gpu),
        uuid=xml_health.text(gpu, "uuid"),
        serial=xml_health.text(gpu, "serial"),
        module=int(module) if re.fullmatch(r"[0-9]{1,9}", module) else None,
        vbios=xml_health.text(gpu, "vbios_version"),
    )


def _machine(text: str, documents: Sequence[Document], gpus: list[Gpu]) -> Machine:
    without_handle = _without_handle(text)
    counts = [each.attached for each in documents if each.attached and gpus] or [0]
    nameless = max(len(without_handle), max(counts) - len(gpus))
    version = re.search(r"<driver_version>([\d.]{1,40})<", documents[0].text if documents else "")
    bad_inforoms = re.findall(rf"{_BAD_INFOROM}([0-9A-Fa-f]{{1,8}}:[0-9A-Fa-f]{{2}}:[0-9A-Fa-f]{{2}})", text)
    return Machine(
        gpus,
        driver=version[1] if version else "",
        names=[gpu.name for gpu in gpus] + [""] * nameless,
        lost=[*sorted(set(_lost_gpus(documents))), *without_handle],
        gaps=list(_gaps(text, documents)),
        unlisted=max(max(counts) - min(len(gpus), *counts) - len(without_handle), 0),
        bad_inforoms=sorted(set(map(pci_address, bad_inforoms))),
        has_no_gpu=_NO_GPU in text and not (gpus or nameless),
    )


def _lost_gpus(documents: Sequence[Document]) -> Iterator[str]:
    for document in (each for each in documents if _LOST in each.text):
        for address, gpu in document.gpus.items():
            if any(_LOST in words for words in gpu.itertext()):
                yield f"the GPU at {address}"


def _without_handle(text: str) -> list[str]:
    """The GPUs that nvidia-smi could not open, other than for lack of permission."""
    found = re.findall(rf"{_NO_HANDLE}((?i:GPU) ?[\w:. ]{{1,60}}): (.*)", text)
    return sorted({gpu for gpu, cause in found if not re.search("Permission|operating system", cause)})


def _gaps(text: str, documents: Sequence[Document]) -> Iterator[str]:
    if not all(each.is_whole for each in documents):
        yield f"The XML {NOT_WHOLE}, or lists no GPU."
    if _PLAIN_TEXT in text and not documents:
        yield "The text of `nvidia-smi -q` is not read. Save `nvidia-smi -q -x` instead."
    for failure in _FAILURES:
        if (start := text.find(failure)) >= 0:
            said = text[start : start + 200].partition("\n")[0].strip(" .")
            yield f"nvidia-smi gave no facts: {said}."
