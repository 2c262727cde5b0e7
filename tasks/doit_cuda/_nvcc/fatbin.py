"""Packs the device code into a file for the assembler, in place of the C source that fatbinary writes for the host.

A fatbin is a header and one entry for each image, such as the PTX or the machine code of one architecture.
"""

import json
import re
import struct
from collections.abc import Sequence
from pathlib import Path

from .._core import fs
from .dry_run import DryRun, Phase
from .spawn import run_captured
from .unsupported import Unsupported

#: The assembler finds the device code under this name in the scratch folder.
FATBIN = "doit-cuda-device-code.fatbin"
_HEADER = struct.Struct("<8sQ")  # its start, and the size of the entries
_START_OF_HEADER = struct.pack("<IHH", 0xBA55ED50, 1, _HEADER.size)  # a magic number, a version and its own size
_DATA_LINES = re.compile(rb'(?:"\.quad .*\n)+')
_IMAGE = re.compile(r"--image3=kind=(\w+),sm=(\w+),file=(.*)")
_SLOW_COMPRESSION = ("--compress-mode=size", "--compress-mode=balance")
# Under these options, an entry does not depend on the other images. It does under --concat.
_ABOUT_EACH_IMAGE = re.compile(r"-64|--device-c|--?compress-all|--(compress-mode|cmdline|cicc-cmdline|ident)=.*")


def leave_device_code_to_assembler(fatbinary: Phase, dry_run: DryRun) -> list[Phase]:
    """Returns the phases that take fatbinary's place. `join_parts` makes one fatbin of their outputs.

    Where compression is slow, each image gets a phase of its own, which starts as soon as that image is there.
    """
    _write_source_for_host(fatbinary, dry_run)
    program, *words = (word for word in fatbinary.words if not word.startswith(("--create", "--embedded-fatbin")))
    options = [word for word in words if not _IMAGE.fullmatch(word)]
    is_slow = any(option in _SLOW_COMPRESSION for option in options)
    if not (is_slow and all(map(_ABOUT_EACH_IMAGE.fullmatch, options))):
        part = f"{dry_run.scratch}/{FATBIN}.whole"
        return [fatbinary._replace(words=(program, f"--create={part}", *words), outputs=(part,))]
    phases = []
    for number, image in enumerate(filter(None, map(_IMAGE.fullmatch, words))):
        kind, architecture, file = image.groups()
        part = f"{dry_run.scratch}/{FATBIN}.{number}"
        command = (program, f"--create={part}", *options, image[0])
        phases.append(Phase(fatbinary.tool, f"{fatbinary.name} {kind} {architecture}", command, (file,), (part,)))
    return phases


def _write_source_for_host(fatbinary: Phase, dry_run: DryRun) -> None:
    """Writes at once the C file that fatbinary would write last, with .incbin for the data."""
    created, embedded = Path(fatbinary.get_value("--create")), Path(fatbinary.get_value("--embedded-fatbin"))
    without_images = [word for word in fatbinary.words if not word.startswith("--image")]
    finished = run_captured(without_images, dry_run.env)
    if finished.code or finished.messages:
        raise Unsupported("fatbinary complains of its options")
    text = embedded.read_bytes()
    data = _DATA_LINES.findall(text)
    numbers = re.findall(rb"0x[0-9a-f]{16}", data[0]) if len(data) == 1 else []
    if not numbers or b"".join(int(each, 16).to_bytes(8, "little") for each in numbers) != created.read_bytes():
        raise Unsupported("fatbinary embeds device code in an unknown way")
    fs.write(embedded, text.replace(data[0], json.dumps(f'.incbin "{FATBIN}"\n.balign 8\n').encode() + b"\n"))


def join_parts(parts: Sequence[str], scratch: str) -> None:
    """Writes FATBIN, with the entries of all the fatbins in `parts`."""
    entries = b""
    for part in parts:
        content = Path(part).read_bytes()
        if not content.startswith(_HEADER.pack(_START_OF_HEADER, len(content) - _HEADER.size)):
            raise Unsupported("fatbinary writes an unknown format")
        entries += content[_HEADER.size :]
    Path(scratch, FATBIN).write_bytes(_HEADER.pack(_START_OF_HEADER, len(entries)) + entries)
