"""Reads pyproject.toml, and finds a key's line for error messages."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from .._core.errors import UsageError
from .parsers import NAME, NAME_RULE
from .tables import Invalid, read_table

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TABLE = "tool.doit-cuda"
#: The tables below ours that hold declarations, not settings.
SECTIONS = ("recipes", "benchmarks")
_Declaration = TypeVar("_Declaration")


def read_if_present(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UsageError(f"cannot read {path.name}: {error.strerror}.") from None


class Pyproject:
    def __init__(self, folder: Path) -> None:
        try:
            self._text = read_if_present(folder / "pyproject.toml").decode("utf-8-sig")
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


class Section:
    """The project's recipes, or its benchmarks: those in pyproject.toml, and those that dodo.py adds."""

    def __init__(self, pyproject: Pyproject, noun: str) -> None:
        self._pyproject, self._noun, self._key = pyproject, noun, f"{noun}s"
        self._tables = pyproject.table.get(self._key, {})

    def read(self, kind: type[_Declaration], coded: Iterable[Any]) -> dict[str, _Declaration]:
        """By name, with each key's value checked."""
        if not isinstance(self._tables, dict) or not all(isinstance(each, dict) for each in self._tables.values()):
            place = self._pyproject.place(self._key)
            raise UsageError(f"{place}: write each {self._noun} as [{TABLE}.{self._key}.NAME].")
        declared = dict(self._tables)
        for added in coded:
            if declared.setdefault(added.name, added) is not added:
                raise UsageError(f"dodo.py: {self._noun} {added.name!r} is declared twice.", "Remove or rename one.")
        found = {}
        for name, table in declared.items():
            with self.checking(name):
                if not NAME.fullmatch(name):
                    raise Invalid((), f"a name becomes a folder in .work/ or part of a file's name, so {NAME_RULE}")
                found[name] = read_table(kind, table, name=name)
        return found

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Turns what is wrong with that declaration into an error that names its line."""
        try:
            yield
        except Invalid as invalid:
            place = self._pyproject.place(self._key, name, *invalid.keys) if name in self._tables else "dodo.py"
            raise UsageError(f"{place}: {self._noun} {name!r}: {invalid.problem}.", invalid.advice) from None
