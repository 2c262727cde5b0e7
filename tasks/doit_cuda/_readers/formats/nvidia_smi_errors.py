"""The errors and warnings that nvidia-smi prints beside any of its answers, or in place of one."""

import re

from ..._model.gpu_ids import find_address
from ..._model.machine import Machine
from ..reader import Reader, Reading
from ..smi_answers import NO_HANDLE, list_without_handle

_BAD_INFOROM = "infoROM is corrupted at gpu "
_LOST = re.compile(r"Unable to .{0,100}: GPU is lost")
_NO_GPU = "No devices were found"
_FAILURES = ("NVIDIA-SMI has failed", "Failed to initialize NVML", _NO_GPU)
# The bundle's own line
_HANG = "doit-cuda: nvidia-smi "


class NvidiaSmiErrors(Reader):
    def recognises(self, text: str) -> bool:
        signs = (NO_HANDLE, _BAD_INFOROM, _HANG, *_FAILURES)
        return any(sign in text for sign in signs) or bool(_LOST.search(text))

    def read(self, text: str) -> Reading:
        without_handle = list_without_handle(text)
        failures = (_line_from(text, failure) for failure in _FAILURES if failure in text)
        inforoms = re.findall(rf"{_BAD_INFOROM}(\S{{1,20}})", text)
        return Reading(
            machine=Machine(
                names=[""] * len(without_handle),
                lost=without_handle or (["a GPU"] if _LOST.search(text) else []),
                gaps=[f"nvidia-smi gave no facts: {said}." for said in failures],
                hang=_line_from(text, _HANG).removeprefix("doit-cuda: "),
                bad_inforoms=sorted({find_address(address) or address for address in inforoms}),
                has_no_gpu=_NO_GPU in text,
            )
        )


def _line_from(text: str, words: str) -> str:
    start = text.find(words)
    return text[start : start + 200].partition("\n")[0].strip(" .") if start >= 0 else ""
