"""The name=value words of a command line, and whose each one is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .session import OurName


class Variables(dict[str, str]):
    """Notes the names that the user's own tasks ask for with doit.get_var."""

    def __init__(self, values: Mapping[str, str]) -> None:
        super().__init__(values)
        self._asked: set[str] = set()

    def get(self, name: str, default: Any = None) -> Any:
        if not isinstance(name, OurName):
            self._asked.add(name)
        return super().get(name, default)

    def is_theirs(self, name: str, namespace: Iterable[object]) -> bool:
        """Whether it has been asked for, or an action in the files that define `namespace` will ask for it."""
        if name not in self or name in self._asked:
            return name in self._asked
        call = re.compile(rf"""get_var\(\s*["']{re.escape(name)}["']""")
        for path in {code.co_filename for each in namespace if (code := getattr(each, "__code__", None))}:
            with suppress(OSError):
                if call.search(Path(path).read_text(errors="replace")):
                    return True
        return False
