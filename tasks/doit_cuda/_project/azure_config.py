"""num_runs and interval, from the config.json of Azure's benchmarking guide."""

import json
import re
from pathlib import Path
from typing import Any

from .._core.errors import UsageError, nearest
from .pyproject import read_if_present


def settings_in(folder: Path) -> dict[str, Any]:
    content = read_if_present(folder / "config.json")
    if not content.strip():
        return {}
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"config.json is not valid JSON: {error}.", "Correct that line, or remove the file.") from None
    if not isinstance(value, dict):
        raise UsageError("config.json must hold an object.", 'Example: {"NVBandwidth": {"inputs": {"num_runs": 1}}}')
    for word in ("NVBandwidth", "inputs"):
        _refuse_lookalikes(value, [word])
        value = value.get(word, {})
        if not isinstance(value, dict):
            raise UsageError(f"config.json: {word} must be an object, not {json.dumps(value)[:40]}.")
    names = ["num_runs", "interval"]
    _refuse_lookalikes(value, names)
    return {name: value[name] for name in names if name in value}


def _refuse_lookalikes(table: dict[str, Any], names: list[str]) -> None:
    """Other keys belong to other tools and are ignored, unless one is ours in another spelling."""
    for name in names:
        for word in table:
            if name not in table and re.sub("[^a-z]", "", word.lower()) == name.lower().replace("_", ""):
                raise UsageError(f"config.json: {word!r} is not read.", nearest(word, [name], f"Write {name}."))
