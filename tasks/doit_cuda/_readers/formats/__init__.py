"""The log formats. To import a reader here is to add it."""

from ..reader import Reader
from .kernel_log import KernelLog as KernelLog
from .nvbandwidth_json import NvbandwidthJson as NvbandwidthJson
from .nvbandwidth_text import NvbandwidthText as NvbandwidthText
from .nvidia_smi_nvlink import NvidiaSmiNvlink as NvidiaSmiNvlink
from .nvidia_smi_xml import NvidiaSmiXml as NvidiaSmiXml

READERS = [reader() for reader in Reader.__subclasses__()]
