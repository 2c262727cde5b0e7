"""nvidia-smi's forms for a machine of several GPUs, made from our recordings of one H100."""

import re

from projects import DATA

RECORDED = {path.name: path.read_text() for path in (DATA / "h100").iterdir()}
RULE = "_" * 44


def _numbered(text, index):
    return text.replace("00000000:00:06.0", f"00000000:1{index}:00.0").replace("GPU-30f2119e", f"GPU-0000000{index}")


def plain(count=4, sick=None, name="query.txt"):
    """GPU number `sick` has three uncorrectable errors, in each of these forms."""
    head, start, gpu = RECORDED[name].partition("GPU 00000000:00:06.0\n")
    faulty = re.sub(r"(DRAM Uncorrectable +: )0", r"\g<1>3", gpu, count=1)
    gpus = (_numbered(start + (faulty if index == sick else gpu), index) for index in range(count))
    return re.sub(r"(Attached GPUs +: )1", rf"\g<1>{count}", head) + "".join(gpus)


def table(count=4, sick=None):
    lines = RECORDED["table.txt"].splitlines(keepends=True)
    gpu = "".join(lines[8:12])
    faulty = gpu.replace("   0 |", "   3 |")
    gpus = ((faulty if index == sick else gpu).replace("|   0 ", f"|   {index} ") for index in range(count))
    return "".join([*lines[:8], *(_numbered(each, index) for index, each in enumerate(gpus)), *lines[12:]])


def csv(count=4, sick=None):
    names, values = (line.split(", ") for line in RECORDED["query-gpu.csv"].splitlines())
    lines = [", ".join(names)]
    for index in range(count):
        own = {"count": count, "index": index, "ecc.errors.uncorrected.volatile.total": 3 if index == sick else 0}
        lines.append(_numbered(", ".join(map(str, (dict(zip(names, values, strict=True)) | own).values())), index))
    return "\n".join(lines) + "\n"


def bug_report(count=4, sick=None, logs="", dmesg="", host="n1", dump="AAAA\n"):
    sections = [
        f"Start of NVIDIA bug report log file.\n\nuname: Linux {host} 6.8.0 x86_64 GNU/Linux\n",
        f"Scanning kernel log files for NVIDIA kernel messages:\n\n{logs}",
        f"dmesg:\n\n{dmesg}",
        "*** /var/log/nvidia-installer.log\nNVRM: The NVIDIA probe routine failed for 1 device(s).\n",
        f"/usr/bin/nvidia-smi --query\n{plain(count, sick)}",
        f"/usr/bin/nvidia-debugdump -D\n\n{dump}",
        "End of NVIDIA bug report log file.\n",
    ]
    return "".join(f"{RULE}\n\n{section}\n" for section in sections)
