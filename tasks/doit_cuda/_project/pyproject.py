"""Reads pyproject.toml and config.json, and finds a key's line for error messages."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import field, fields
from pathlib import Path
from typing import Any, Protocol, TypeVar

from .._core.errors import UsageError, nearest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TABLE = "tool.doit-cuda"
#: The tables below ours that hold declarations, not settings.
DECLARATIONS = ("recipes", "benchmarks")
NAME = re.compile(r"[A-Za-z0-9_][\w.+-]{0,99}", re.ASCII)
NAME_RULE = "use only letters, digits and . _ + -, starting with a letter"
#: Gives the place of a declaration, or of one of its keys.
Locator = Callable[..., str]


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Declaration = TypeVar("_Declaration", bound=_Named)


def key(default: object, meaning: str) -> Any:
    """A field of a declaration that users may write. docs/reference.md is made from these."""
    return field(default=default, metadata={"meaning": meaning})


def keys_of(kind: Any) -> dict[str, str]:
    return {each.name: each.metadata["meaning"] for each in fields(kind) if each.metadata}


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
        for name in ("doit-cuda", *keys):
            pattern = re.compile(rf"""(?:^|[.{{,])[ \t]*["']?({re.escape(name)})["']?[ \t]*[=.\]]""", re.M)
            if found := pattern.search(self._text, position):
                position = found.end(1)
        line = self._text.count("\n", 0, position) + 1
        return f"pyproject.toml:{line}"


def own_declarations(
    pyproject: Pyproject, noun: str, kind: Callable[..., _Declaration], coded: Iterable[_Declaration]
) -> tuple[dict[str, _Declaration], Locator]:
    """The project's recipes or benchmarks, from pyproject.toml and from dodo.py. Their values are not checked yet."""
    section, keys = f"{noun}s", keys_of(kind)
    tables = pyproject.table.get(section, {})
    how = f"write each {noun} as [{TABLE}.{section}.NAME]."
    if not isinstance(tables, dict):
        raise UsageError(f"{pyproject.place(section)}: {how}")
    found = {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise UsageError(f"{pyproject.place(section, name)}: {how}")
        for wrong in sorted(table.keys() - keys):
            raise UsageError(
                f"{pyproject.place(section, name, wrong)}: {noun} {name} has the unknown key {wrong!r}.",
                nearest(wrong, keys, f"The keys are {', '.join(keys)}."),
            )
        found[name] = kind(name, **table)
    for added in coded:
        if found.setdefault(added.name, added) is not added:
            raise UsageError(f"dodo.py: {noun} {added.name!r} is declared twice.", "Remove or rename one.")
    return found, lambda name, *below: pyproject.place(section, name, *below) if name in tables else "dodo.py"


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
