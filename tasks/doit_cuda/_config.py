"""Reads pyproject.toml and config.json, and finds a key's line for error messages."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

from ._errors import UsageError, nearest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TABLE = "tool.doit-cuda"


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UsageError(f"cannot read {path.name}: {error.strerror}.") from None


class Pyproject:
    def __init__(self, folder: Path) -> None:
        try:
            self._text = _read(folder / "pyproject.toml").decode("utf-8-sig")
            self.document: dict[str, Any] = tomllib.loads(self._text)
        except UnicodeDecodeError:
            raise UsageError("pyproject.toml is not UTF-8, as TOML must be.", "Save it again as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"pyproject.toml is not valid TOML: {error}.", "Correct that line.") from None

    @property
    def table(self) -> dict[str, Any]:
        """[tool.doit-cuda]"""
        tools = self.document.get("tool", {})
        if not isinstance(tools, dict) or not isinstance(table := tools.get("doit-cuda", {}), dict):
            raise UsageError(f"pyproject.toml: {TABLE} must be a table, written [{TABLE}].")
        for name in tools:
            if name != "doit-cuda" and re.sub("[^a-z]", "", name.lower()) == "doitcuda":
                raise UsageError(f"pyproject.toml: [tool.{name}] is not read.", f"Did you mean [{TABLE}]?")
        return table

    def place(self, *keys: str) -> str:
        """Where `keys` stand below our table, such as 'pyproject.toml:12'."""
        position = 0
        for key in ("doit-cuda", *keys):
            pattern = re.compile(rf"""(?:^|[.{{,])[ \t]*["']?({re.escape(key)})["']?[ \t]*[=.\]]""", re.M)
            if found := pattern.search(self._text, position):
                position = found.end(1)
        line = self._text.count("\n", 0, position) + 1
        return f"pyproject.toml:{line}"


def azure_inputs(folder: Path) -> dict[str, Any]:
    """num_runs and interval from the config.json of Azure's benchmarking guide."""
    content = _read(folder / "config.json")
    if not content.strip():
        return {}
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"config.json is not valid JSON: {error}.", "Correct that line, or remove the file.") from None
    if not isinstance(value, dict):
        raise UsageError("config.json must hold an object.", 'Example: {"NVBandwidth": {"inputs": {"num_runs": 1}}}')
    for key in ("NVBandwidth", "inputs"):
        _refuse_lookalikes(value, [key])
        value = value.get(key, {})
        if not isinstance(value, dict):
            raise UsageError(f"config.json: {key} must be an object, not {json.dumps(value)[:40]}.")
    names = ["num_runs", "interval"]
    _refuse_lookalikes(value, names)
    return {name: value[name] for name in names if name in value}


def _refuse_lookalikes(table: dict[str, Any], names: list[str]) -> None:
    """Other keys belong to other tools and are ignored, unless one is ours in another spelling."""
    for name in names:
        for key in table:
            if name not in table and re.sub("[^a-z]", "", key.lower()) == name.lower().replace("_", ""):
                raise UsageError(f"config.json: {key!r} is not read.", nearest(key, [name], f"Write {name}."))
