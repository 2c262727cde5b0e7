"""Reads from NCCL's log which way a GPU's data took."""

import re
from collections.abc import Sequence

from ..._model.route import Route

_CHANNEL = re.compile(r"\] via NET/([^/\n]+)/(\d+)(.*)")
_LOCAL_CHANNEL = re.compile(r"\] via (P2P|SHM)")
_DEVICES = re.compile(r"NET/\S+ : Using (\[.*)")
_DEVICE = re.compile(r"\[(\d+)\]([^:\s]+)")
# NCCL joins the ports of one card, and numbers the result after the ports themselves.
_JOINED_DEVICE = re.compile(r"virtual device \[(\d+)\] name=(\S+)")


def read_route(lines: Sequence[str]) -> Route | None:
    text = "\n".join(lines)
    channel = _CHANNEL.search(text)
    if not channel:
        local = _LOCAL_CHANNEL.search(text)
        return Route(local[1]) if local else None
    names = dict(device for listed in _DEVICES.findall(text) for device in _DEVICE.findall(listed))
    names.update(_JOINED_DEVICE.findall(text))
    return Route(channel[1], names.get(channel[2], ""), is_direct="/GDRDMA" in channel[3])
