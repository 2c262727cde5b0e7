"""From the bytes of a log to the runs in it."""

from __future__ import annotations

from .. import _lazy
from .._model.output import Output
from . import nvbandwidth_json, nvbandwidth_text, pasted


def parse(content: bytes) -> list[Output]:
    """Every run in a log; none if it is not nvbandwidth's."""
    return parse_decoded(_lazy._text.decode(content))


def parse_decoded(text: str) -> list[Output]:
    if not any(word in text for word in ("nvbandwidth", "Running", "doit-cuda-probe", "SUM ", "(GB/s)")):
        return []
    outputs = []
    for node, stream in pasted.streams(pasted.normalise(text)):
        found, around = nvbandwidth_json.parse(stream) if '"nvbandwidth"' in stream else ([], stream)
        for output in (*found, *nvbandwidth_text.parse(around)):
            output.host = output.host or node
            outputs.append(output)
    return outputs
