"""Parsers for the kinds of value that several keys have. Each raises ValueError with what it expects."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .tables import Parser

#: The name of a recipe, benchmark or metric becomes part of file names.
NAME = re.compile(r"[A-Za-z0-9_][\w.+-]{0,99}", re.ASCII)
NAME_RULE = "use only letters, digits and . _ + -, starting with a letter"


def such_that(is_valid: Callable[[Any], object], expected: str) -> Parser:
    """A parser that keeps a value as it is."""

    def parse(value: object) -> object:
        if not is_valid(value):
            raise ValueError(expected)
        return value

    return parse


def alternatives(words: Iterable[str]) -> str:
    """Such as "a, b or c"."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def one_of(*words: str) -> Parser:
    return such_that(lambda value: value in words, alternatives(words))


def is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def is_word(value: object) -> bool:
    """Whether it can be one word of a command, or a variable's value."""
    return is_number(value) or is_text(value) or isinstance(value, os.PathLike)


def variables(value: object) -> dict[str, str]:
    expected = 'a table of variables, each set to text or a number, such as env = { NAME = "value" }'
    if not isinstance(value, Mapping):
        raise ValueError(expected)
    for name, word in value.items():
        if not (re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and is_word(word)):
            raise ValueError(f"{expected}; {name!r} is not")
    return {name: str(word) for name, word in value.items()}


def text(value: object) -> str:
    if not (is_text(value) and str(value).strip()):
        raise ValueError("some text")
    return str(value).strip()


def gpu(value: object) -> str:
    if not re.fullmatch(r"\w[\w-]*", str(value).strip()) or isinstance(value, bool):
        raise ValueError("one GPU's number, serial or UUID")
    return str(value).strip()


def path(value: object) -> str:
    return os.path.expanduser(text(value))


def no_option(value: object) -> str:
    """Text that a program cannot take for one of its options."""
    if text(value).startswith("-"):
        raise ValueError("text that does not start with '-'")
    return text(value)


def node_set(value: object) -> str:
    return no_option(",".join(map(str, value)) if isinstance(value, list) else value)


def flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def number(is_valid: Callable[[float], bool], expected: str) -> Callable[[object], float]:
    """A parser for a finite number, which may be written as text."""

    def parse(value: object) -> float:
        try:
            parsed = float(str(value))
        except ValueError:
            raise ValueError(expected) from None
        if not (math.isfinite(parsed) and is_valid(parsed)):
            raise ValueError(expected)
        return parsed

    return parse


seconds = number(lambda value: 0 <= value <= 1e9, "a number of seconds, 0 or more")
timeout = number(lambda value: 0 < value <= 1e9, "a number of seconds above 0")


def count(value: object) -> int:
    return int(number(lambda parsed: parsed >= 1 and parsed.is_integer(), "a whole number, 1 or more")(value))


def words(value: object, pattern: str, expected: str) -> tuple[str, ...]:
    """A list, or text with commas between its items. Each must match `pattern`."""
    items = value if isinstance(value, list | tuple) else re.split("[,;]", str(value))
    stripped = [str(item).strip() for item in items]
    found = tuple(dict.fromkeys(word for word in stripped if word))
    if not found or isinstance(value, bool | dict) or not all(re.fullmatch(pattern, word) for word in found):
        raise ValueError(expected)
    return found
