"""Checks a table of keys, from TOML or from dodo.py, against the dataclass that declares them.

Settings, recipes, benchmarks, metrics and waivers are all declared with `key`, and docs/reference.md is made from them.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, field, fields
from typing import Any, NamedTuple, TypeVar

from .._core.errors import nearest

#: Returns the value to keep, or raises ValueError with what it expects, such as "a whole number".
Parser = Callable[[Any], Any]
_Declared = TypeVar("_Declared")


class Key(NamedTuple):
    default: object
    parse: Parser
    meaning: str
    #: The default in words, where its value does not say enough.
    default_in_words: str
    required: bool


class Invalid(Exception):
    """What is wrong with a table. `keys` lead to the wrong value, so that its line can be named."""

    def __init__(self, keys: tuple[str, ...], problem: str, advice: str = "") -> None:
        self.keys, self.problem, self.advice = keys, problem, advice


def key(default: object, parse: Parser, meaning: str, default_in_words: str = "", *, required: bool = False) -> Any:
    """A field of a dataclass that users may set."""
    return field(default=default, metadata={"key": Key(default, parse, meaning, default_in_words, required)})


def keys_of(kind: Any) -> dict[str, Key]:
    return {each.name: each.metadata["key"] for each in fields(kind) if each.metadata}


def read_table(kind: type[_Declared], table: object, **other_fields: object) -> _Declared:
    """`table` is a dict of keys, or an instance of `kind` whose values have not been checked."""
    keys = keys_of(kind)
    if isinstance(table, kind):
        table = {name: value for name, each in keys.items() if (value := getattr(table, name)) is not each.default}
    if not isinstance(table, Mapping):
        raise Invalid((), "it must be a table", f"Its keys are {', '.join(keys)}.")
    for name in table:
        if name not in keys:
            raise Invalid((name,), f"unknown key {name!r}", nearest(name, keys, f"The keys are {', '.join(keys)}."))
    values = {}
    for name, each in keys.items():
        try:
            if each.required or name in table:
                values[name] = each.parse(table.get(name, MISSING))
        except ValueError as expected:
            raise Invalid((name,), f"{name} must be {expected}") from None
    return kind(**other_fields, **values)
