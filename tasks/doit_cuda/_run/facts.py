"""Has the driver's facts judged for a live `doit health`."""

from __future__ import annotations

from .._judge.verdict import of_facts
from .._model.machine import Machine
from .._model.record import Finding, Record


def read(machine: Machine) -> Record:
    record = of_facts(machine)
    if not (machine.gpus or machine.lost):
        text = "The driver lists no GPU, or does not answer: check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        record.add(Finding("unknown", [], text, "no GPU"))
    if machine.xids is None:
        text = "The kernel log cannot be read, so Xids were not checked: that takes root, or kernel.dmesg_restrict=0."
        record.add(Finding("note", [], text, "no kernel log"))
    return record
