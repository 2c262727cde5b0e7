"""The table that plain `nvidia-smi` prints."""

import re
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement

from ..._model.gpu_ids import find_address
from .. import smi_answers, smi_health
from ..reader import Reader, Reading
from ..smi_answers import Answer, put

_HEADER = re.compile(r"\| *NVIDIA-SMI \d[\d.]* +(?:Driver|KMD) Version: (\d[\d.]*)")
# A GPU has two or three lines, each of three cells.
_FIRST_LINE = re.compile(
    r"\| *(?P<index>\d{1,3}) +(?P<name>[^|\n]{1,60}?) +(?:On|Off|TCC|WDDM|MCDM|N/A|ERR!) *"
    r"\| *(?P<address>\w{4,8}:\w\w:\w\w\.\w) +\S+ *\| *(?P<errors>[^|\s]+) *\|"
)
_SECOND_LINE = re.compile(
    r"\| *(?P<fan>\d+%|N/A|ERR!) *(?P<temperature>-?\d+C|N/A|ERR!) +(?P<state>\S+) +(?P<power>[^|/]+|N/A *)/ *"
    r"(?P<limit>[^|]+?) *\|(?P<rest>[^|]*\|[^|]*)\|"
)
_THIRD_LINE = re.compile(r"\| *\| *\| *(?P<mig>[^|\s]+) *\|")
_PROCESS = re.compile(r"\| *(\d{1,3}) +(?:\S+ +\S+ +)?(\d{1,9}) +([CGM](?:\+[CG])*) +(.+?) +(?:\d+MiB|N/A) *\|")
_INSTANCE = re.compile(r"\| *(\d{1,3}) +\d+ +\d+ +\d+ *\|[^|]*\| *\d+ +(\d{1,9}) *\|")
_NOT_WHOLE = "The table of `nvidia-smi` is cut short or lacks lines. Save all of it."


class NvidiaSmiTable(Reader):
    def recognises(self, text: str) -> bool:
        return "|" in text and bool(_HEADER.search(text) or _FIRST_LINE.search(text))

    def read(self, text: str) -> Reading:
        edges = [0, *(found.start() for found in _HEADER.finditer(text)), len(text)]
        tables = (text[start:end] for start, end in pairwise(edges))
        return Reading(
            machine=smi_answers.read_machine(text, [_parse(each) for each in tables if self.recognises(each)])
        )


def _parse(text: str) -> Answer:
    gpus: list[Element] = []
    second_lines = 0
    for line in (each[-400:] for each in text.split("\n") if "|" in each):
        if found := _FIRST_LINE.search(line):
            gpus.append(_read_first_line(found))
        elif found := _SECOND_LINE.search(line):
            second_lines += 1
            if second_lines == len(gpus):
                _add_second_line(gpus[-1], found)
        elif gpus and (found := _THIRD_LINE.search(line)):
            put(gpus[-1], "mig_mode/current_mig", found["mig"])
        elif found := _INSTANCE.search(line):
            for gpu in (each for each in gpus if each.attrib["index"] == found[1]):
                put(SubElement(gpu, "mig_device"), smi_health.ERRORS_OF_INSTANCE, found[2])
        elif found := _PROCESS.search(line):
            for gpu in (each for each in gpus if each.attrib["index"] == found[1]):
                smi_answers.add_process(gpu, *found.groups()[1:])
    keyed = {find_address(gpu.attrib["id"]) or gpu.attrib["index"]: gpu for gpu in gpus}
    header = _HEADER.match(text)
    is_whole = header and "processes:" in text.lower() and 0 < len(keyed) == len(gpus) == second_lines
    count = max((int(gpu.attrib["index"]) + 1 for gpu in gpus), default=0)
    return Answer(keyed, "" if is_whole else _NOT_WHOLE, count, driver=header[1] if header else "")


def _read_first_line(line: re.Match[str]) -> Element:
    gpu, errors = Element("gpu", id=line["address"], index=line["index"]), line["errors"]
    put(gpu, "product_name", line["name"].removesuffix("...").strip())
    # In MIG mode the cell reads On, and each instance has its own count.
    put(gpu, "ecc_errors/volatile/double_bit/total", "N/A" if errors in ("On", "Off") else errors)
    if errors in ("On", "Off") or errors.isdecimal():
        put(gpu, "ecc_mode/current_ecc", "Disabled" if errors == "Off" else "Enabled")
    return gpu


def _add_second_line(gpu: Element, line: re.Match[str]) -> None:
    put(gpu, "temperature/gpu_temp", line["temperature"])
    put(gpu, "performance_state", line["state"])
    put(gpu, "gpu_power_readings/current_power_limit", line["limit"])
    put(gpu, smi_health.OTHER_SENSORS, " ".join(line.group("fan", "power", "rest")))
