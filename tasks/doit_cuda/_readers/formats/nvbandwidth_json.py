"""nvbandwidth's JSON output (v0.5 and later), wherever it stands among other messages."""

import json
import re
from typing import Any

from ..._model import catalogue
from ..._model.output import Matrix, Output, Row
from ..matrix_text import add_gpu, cell
from ..reader import Reader, Reading

# A chat may have changed the quotes.
_SIGN = re.compile(r'nvbandwidth(?:["\u201d]|&quot;)\s*:')
_START = re.compile(r'"nvbandwidth"\s*:\s*(?=\{)')
_END_OF_TEST = re.compile(r'"(?:sum|status)"\s*:[^,{}]*\}')
_DECODER = json.JSONDecoder(strict=False)
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)
#: Each costs a pass over the text.
_MOST_DAMAGED_RUNS = 1000


class NvbandwidthJson(Reader):
    line_start = re.compile(r'"nvbandwidth"[ \t]*:[ \t]*\{?$', re.M)

    def recognises(self, text: str) -> bool:
        return bool(_SIGN.search(text))

    def is_only_a_first_line(self, line: str) -> bool:
        return '"nvbandwidth"' in line and "}" not in line

    def read(self, text: str) -> Reading:
        outputs = []
        position = 0
        for start in _START.finditer(text):
            if start.start() < position:
                continue
            position = start.end()
            try:
                document, position = _DECODER.raw_decode(text, position)
                outputs.append(_output(document))
            except json.JSONDecodeError as error:
                outputs.append(_whole_tests(text[position : error.pos]))
                outputs[-1].note_damage(f"The JSON is cut short or damaged at line {error.lineno}: {error.msg}.")
                if len(outputs) > _MOST_DAMAGED_RUNS:
                    break
            except _MALFORMED as error:
                outputs.append(Output())
                outputs[-1].note_damage(f"The JSON is not as nvbandwidth writes it ({error!r:.80}).")
        return Reading(outputs)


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
        add_gpu(output, _text(line))
    if error := document.get("error"):
        output.errors.append(_text(error))
    for test in document.get("testcases") or ():
        _add_test(output, test)
    return output


def _add_test(output: Output, test: dict[str, Any]) -> None:
    name, status = _text(test["name"], 200), _text(test["status"]).lower()
    if not (isinstance(test["name"], str) and re.fullmatch(r"\w+", name, re.ASCII)):
        output.note_damage(f"{test['name']!a:.60} is not the name of a test: the log was edited.")
        return
    if error := test.get("error"):
        output.errors.append(f"{name}: {_text(error)}")
    if status == "waived":
        output.waived.append(name)
    elif status == "running":
        output.stop_in(name)
    elif status == "passed":
        _add_matrices(output, name, test)
    else:
        output.errors.append(f"{name} ended with the status {_text(test['status'])}")


def _add_matrices(output: Output, name: str, test: dict[str, Any]) -> None:
    rows: list[Row] = [[cell(str(value).strip()) for value in row] for row in test["bandwidth_matrix"]]
    width = len(rows[0]) if rows else 0
    if not width or any(len(row) != width for row in rows):
        output.note_damage(f"The matrix of {name} is empty or ragged.", name)
        return
    # The three matrices of a bidirectional peer test are stacked, and only text names them.
    is_stacked = catalogue.lookup(name).both_ways and len(rows) == 3 * width
    keys = catalogue.parts_of(name) if is_stacked else [name]
    height = len(rows) // len(keys)
    matrices = [Matrix(key, name, rows[part * height : (part + 1) * height]) for part, key in enumerate(keys)]
    last = matrices[-1]
    is_whole = "sum" not in test or last.adds_up_to(float(test["sum"]))
    output.matrices += [matrix._replace(whole=is_whole) for matrix in matrices]
    if not is_whole:
        sums = f"add up to {last.total:.2f}, but its sum says {test['sum']}"
        output.note_damage(f"The cells of {last.key} {sums}: the log was edited.", last.key)
