"""The log formats. To list a file here is to add it. The files load late, as `doit health` reads no log."""

from functools import cache
from importlib import import_module

from ..reader import Reader

# Where two formats give a fact of the same GPU, the earlier one's is taken.
_FORMATS = (
    "nvbandwidth_json",
    "nvbandwidth_text",
    "nccl_tests",
    "nvidia_smi_xml",
    "nvidia_smi_text",
    "nvidia_smi_csv",
    "nvidia_smi_table",
    "nvidia_smi_nvlink",
    "nvidia_smi_errors",
    "infiniband_sysfs",
    "ibstat",
    "kernel_log",
    "bug_report",
)


@cache
def load_readers() -> list[Reader]:
    modules = [import_module(f".{name}", __package__).__name__ for name in _FORMATS]
    reader_in = {reader.__module__: reader for reader in Reader.__subclasses__()}
    return [reader_in[module]() for module in modules]
