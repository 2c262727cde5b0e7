"""What the driver writes to the kernel log of a healthy machine. Any other line of the driver's is taken for an error.

The lines are those of github.com/NVIDIA/open-gpu-kernel-modules, and of the older drivers in public logs.
"""

import re

_HARMLESS = (
    # Loading and unloading
    r"NVRM: loading NVIDIA ",
    r"NVRM: (Applied patches:| *Patch #\d)",
    r"NVRM: Persistence mode is deprecated",
    r"NVRM: (CPU does not support the PAT|PAT configuration unsupported|builtin PAT support disabled)",
    r"nvidia-nvlink: (Nvlink Core is being initialized|Unregistered (the )?Nvlink Core|nvlink driver (open|close))",
    r"nvidia-nvswitch\d*: (Probing device|using (MSI|PCI pin)|open \(major|release \(major|removing device|Major: )",
    r"NVRM.*gpuClearFbhubPoisonIntrForBug2924523",  # the VBIOS leaves this interrupt behind when it starts the GPU
    # What the driver does not know or like of the host. The first of these has five lines.
    r"NVRM: (Your system is not currently configured to drive a VGA|on the primary VGA device"
    r"|requires the use of a text-mode VGA|drivers including, but not limited to|corruption and stability problems)",
    r"NVRM.*(Chipset Setup Function Error|Chipset not recognized|Unrecognized AMD processor|LTR is disabled)",
    r"NVRM.*Unable to get PCI port handles",
    # These name the GPU before its first Xid.
    r"NVRM: GPU at PCI:[\w:.*]+: GPU-",
    r"NVRM: (GPU [\w:.*]+: )?GPU (Board Serial Number|serial number is|is on Board)",
    # A program's own trouble
    r"NVRM.*(Out of memory|NV_ERR_NO_MEMORY|[Ff]ailed to allocate (memory|page table))",
    r"NVRM.*User does not have permission to access register",
)
HARMLESS = re.compile("|".join(_HARMLESS))
