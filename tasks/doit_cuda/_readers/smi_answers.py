"""From nvidia-smi's answers to a machine's facts.

Each form's reader gives a GPU as the element that `nvidia-smi -q -x` has for it, with as much as that form shows.
So all forms give the same facts.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import reduce
from operator import attrgetter
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from .._model import counters
from .._model.gpu import MPS_SERVER, Facts, Gpu, Health
from .._model.gpu_ids import find_address
from .._model.machine import Machine
from . import smi_health

NO_HANDLE, _LOST = "Unable to determine the device handle for ", "GPU is lost"
_IS_VIRTUAL = {"Pass-Through": True, "VGPU": True, "None": False}
PCIE_GENERATION, PCIE_WIDTH = "pci/pci_gpu_link_info/pcie_gen", "pci/pci_gpu_link_info/link_widths"


class Answer(NamedTuple):
    """What nvidia-smi printed at one time."""

    #: By what tells them apart, which is the address if the form has it. An element's `index` is the GPU's number.
    gpus: dict[str, Element]
    #: Why it is not whole, in a sentence.
    gap: str
    #: How many GPUs it says that the machine has; 0 if it does not say.
    attached: int = 0
    time: datetime | None = None
    driver: str = ""


def put(gpu: Element, path: str, value: str) -> None:
    """Sets the text of an element below a GPU's, which is made if need be."""
    for tag in path.split("/"):
        child = gpu.find(tag)
        gpu = SubElement(gpu, tag) if child is None else child
    gpu.text = value


def add_process(gpu: Element, pid: str, kind: str = "", name: str = "") -> Element:
    process = SubElement(gpu, "process_info")
    for tag, value in (("pid", pid), ("type", kind), ("process_name", name)):
        put(process, tag, value)
    return process


def parse_time(text: str, form: str = "%a %b %d %H:%M:%S %Y") -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(text.strip(), form)
    return None


def read_machine(text: str, answers: Sequence[Answer]) -> Machine:
    """Of several answers, the oldest gives a GPU's facts, and the newest what has become of its counters."""
    if all(each.time for each in answers):
        answers = sorted(answers, key=attrgetter("time"))
    histories = _list_histories(answers)
    gpus = [_read_gpu(number, history) for number, history in enumerate(histories)]
    if len({gpu.index for gpu in gpus}) < len(gpus):  # they are of several machines
        for number, gpu in enumerate(gpus):
            gpu.index = number
    elements = [element for history in histories for _, element in history]
    without_handle = len(list_without_handle(text))
    counts = [each.attached for each in answers if each.attached and gpus] or [0]
    return Machine(
        gpus,
        driver=next((each.driver for each in answers if each.driver), ""),
        names=[gpu.name for gpu in gpus] + [""] * max(without_handle, max(counts) - len(gpus)),
        lost=sorted(set(_name_lost_gpus(elements))),
        gaps=list(dict.fromkeys(each.gap for each in answers if each.gap)),
        unlisted=max(max(counts) - min(len(gpus), *counts) - without_handle, 0),
        shown=frozenset(topic for element in elements for topic in smi_health.list_topics(element)),
    )


_History = list[tuple[datetime | None, Element]]


def _read_uuid(gpu: Element) -> str:
    """Returns "" for a UUID that someone has blanked out."""
    uuid = smi_health.text(gpu, "uuid")
    return uuid if uuid.startswith("GPU-") and uuid[4:].strip("0xX*-") else ""


def _list_histories(answers: Sequence[Answer]) -> list[_History]:
    """Returns each GPU's elements, oldest first. A GPU that was replaced while others stayed is left out."""
    histories: dict[str, _History] = {}
    before: dict[str, str] = {}
    for answer in answers:
        now = {key: uuid for key, element in answer.gpus.items() if (uuid := _read_uuid(element))}
        if not now.items().isdisjoint(before.items()):
            for key in (key for key in now.keys() & before.keys() if now[key] != before[key]):
                del histories[key]
        before |= now
        for key, element in answer.gpus.items():
            histories.setdefault(key, []).append((answer.time, element))
    keys = sorted(histories) if all(key == find_address(key) for key in histories) else histories
    return [histories[key] for key in keys]


def _read_gpu(number: int, history: _History) -> Gpu:
    element = history[0][1]
    module = smi_health.text(element, "platformInfo/module_id", "gpu_module_id")
    return Gpu(
        int(element.get("index", number)),
        (element.findtext("product_name") or "").strip(),
        find_address(element.get("id", "")),
        facts=_read_facts(element, _read_health(history)),
        uuid=smi_health.text(element, "uuid"),
        serial=smi_health.text(element, "serial"),
        module=int(module) if re.fullmatch(r"[0-9]{1,9}", module) else None,
        vbios=smi_health.text(element, "vbios_version"),
    )


def _read_health(history: _History) -> Health | None:
    healths = list(filter(None, (smi_health.read(element) for _, element in history)))
    if len(healths) < 2:
        return healths[0] if healths else None
    uuids = {_read_uuid(element) for _, element in history}
    if len(uuids - {""}) != 1:  # they may be of different machines
        return reduce(counters.worse_of, healths)
    times = [time for time, _ in history if time]
    seconds = (max(times) - min(times)).total_seconds() if times else 0
    newest: Health | None = None
    for health in healths[1:]:  # an answer may leave out what an earlier one has
        newest = counters.over_a_run(newest, health, 0)
    newest = counters.over_a_run(healths[0], newest, seconds)
    is_in_order = seconds and len(times) == len(history)  # only then can a reset have cleared an earlier fault
    return newest if is_in_order or not newest else reduce(counters.worse_of, healths, newest)


def read_current_link(gpu: Element) -> Facts:
    return Facts(
        pcie_generation=smi_health.read_number(gpu, ".//current_link_gen"),
        pcie_width=smi_health.read_number(gpu, ".//current_link_width"),
    )


def _list_compute_processes(gpu: Element) -> Iterator[str]:
    for each in gpu.iter("process_info"):
        name = each.findtext("process_name") or "a process"
        if "C" in (each.findtext("type") or "C") and not name.endswith(MPS_SERVER):
            yield f"{name} (pid {each.findtext('pid')})"


def _read_facts(gpu: Element, health: Health | None) -> Facts:
    protected = smi_health.read_number(gpu, ".//cc_protected_memory_usage/total")
    link, best = read_current_link(gpu), smi_health.read_number(gpu, ".//max_link_gen")
    return Facts(
        # An idle link drops to Gen1, so its generation tells something only if it has not.
        pcie_generation=link.pcie_generation if link.pcie_generation == best else None,
        pcie_max_generation=best,
        pcie_width=link.pcie_width,
        pcie_max_width=smi_health.read_number(gpu, ".//max_link_width"),
        processes=list(_list_compute_processes(gpu)),
        mig={"Enabled": True, "Disabled": False}.get(gpu.findtext(".//current_mig") or ""),
        confidential=None if protected is None else bool(protected),
        virtual=_IS_VIRTUAL.get(gpu.findtext(".//virtualization_mode") or ""),
        health=health,
    )


def _name_lost_gpus(elements: Sequence[Element]) -> Iterator[str]:
    for gpu in elements:
        if _LOST in "".join(gpu.itertext()):
            address = find_address(gpu.get("id", ""))
            yield f"the GPU at {address}" if address else f"GPU {gpu.get('index', '')}".strip()


def list_without_handle(text: str) -> list[str]:
    """The GPUs that nvidia-smi could not open, other than for lack of permission."""
    found = re.findall(rf"{NO_HANDLE}((?i:GPU) ?[\w:. ]{{1,60}}): (.*)", text)
    return sorted({gpu for gpu, cause in found if not re.search("Permission|operating system", cause)})
