"""nvbandwidth's JSON output (v0.5 and later), wherever it stands among other messages."""

from __future__ import annotations

import json
import re
from typing import Any

from .._model import catalogue
from .._model.output import Matrix, Output, Row, cell

_START = re.compile(r'"nvbandwidth"\s*:\s*(?=\{)')
_END_OF_TEST = re.compile(r'"(?:sum|status)"\s*:[^,{}]*\}')
_DECODER = json.JSONDecoder(strict=False)
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


def parse(text: str) -> tuple[list[Output], str]:
    """The runs, and the text around them."""
    outputs, around = [], []
    position = 0
    for start in _START.finditer(text):
        if start.start() < position:
            continue
        around.append(text[position : start.start()])
        position = start.end()
        try:
            document, position = _DECODER.raw_decode(text, position)
            outputs.append(_output(document))
        except json.JSONDecodeError as error:
            outputs.append(_whole_tests(text[position : error.pos]))
            outputs[-1].damage.append(f"the JSON is cut short or damaged at line {error.lineno}: {error.msg}")
            if len(outputs) > 1000:
                break
        except _MALFORMED as error:
            outputs.append(Output(damage=[f"the JSON is not as nvbandwidth writes it ({error!r:.80})"]))
    return outputs, "\n".join([*around, text[position:]])


def _whole_tests(start: str) -> Output:
    """What the start of a document holds, up to the last test that ends in it."""
    end = max((found.end() for found in _END_OF_TEST.finditer(start)), default=0)
    try:
        return _output(_DECODER.decode(start[:end] + "]}"))
    except _MALFORMED:
        return Output()


def _text(value: object, limit: int = 400) -> str:
    return str(value).encode(errors="replace").decode().strip()[:limit]


def _output(document: dict[str, Any]) -> Output:
    output = Output(
        version=_text(document.get("version") or "", 40),
        driver=_text(document.get("Driver Version") or "", 40),
        host=_text(document.get("Hostname") or ""),
        small_buffer="buffer size" in str(document.get("warning")),
        confidential=document.get("bounceBufferConfComputeEnabled") is True,
    )
    for line in document.get("GPU Device list") or ():
        output.add_gpu(_text(line))
    if error := document.get("error"):
        output.errors.append(_text(error))
    for test in document.get("testcases") or ():
        name, status = _text(test["name"], 200), _text(test["status"]).lower()
        if not (isinstance(test["name"], str) and re.fullmatch(r"\w+", name, re.ASCII)):
            output.damage.append(f"{test['name']!a:.60} is not the name of a test: the log was edited")
            continue
        if error := test.get("error"):
            output.errors.append(f"{name}: {_text(error)}")
        if status == "waived":
            output.waived.append(name)
        elif status == "running":
            output.stop_in(name)
        elif status != "passed":
            output.errors.append(f"{name} ended with the status {_text(test['status'])}")
        else:
            _add_matrices(output, name, test)
    return output


def _add_matrices(output: Output, name: str, test: dict[str, Any]) -> None:
    rows: list[Row] = [[cell(str(value).strip()) for value in row] for row in test["bandwidth_matrix"]]
    width = len(rows[0]) if rows else 0
    if not width or any(len(row) != width for row in rows):
        output.damage.append(f"the matrix of {name} is empty or ragged")
        return
    keys = [name]
    # The three matrices of a bidirectional peer test are stacked, and only text names them.
    if catalogue.lookup(name).both_ways and len(rows) == 3 * width:
        way = "write" if "write" in name else "read"
        keys = [f"{name}_{way}1", f"{name}_{way}2", f"{name}_total"]
    height = len(rows) // len(keys)
    matrices = [Matrix(key, name, rows[part * height : (part + 1) * height]) for part, key in enumerate(keys)]
    last = matrices[-1]
    whole = "sum" not in test or last.agrees_with(float(test["sum"]))
    output.matrices += [matrix._replace(whole=whole) for matrix in matrices]
    if not whole:
        output.damage.append(
            f"the cells of {last.key} add up to {last.total:.2f}, but its sum says {test['sum']}: the log was edited"
        )
