"""The name=value words of a command line, each of which is a setting of ours or a variable of the user's tasks."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


class Variables(dict[str, str]):
    """Replaces the dict behind doit.get_var, and notes the names that the user's tasks ask for.

    Our own code reads the dict with [], which notes nothing.
    """

    def __init__(self, values: Mapping[str, str]) -> None:
        super().__init__(values)
        self._asked: set[str] = set()
        #: What dodo.py defines, once doit has loaded that file.
        self.dodo_namespace: Mapping[str, Any] = {}

    def get(self, name: str, default: Any = None) -> Any:
        self._asked.add(name)
        return super().get(name, default)

    def belongs_to_user(self, name: str) -> bool:
        """Tells whether the user's tasks have asked for a variable, or will ask for it when an action runs."""
        if name in self._asked:
            return True
        call = re.compile(rf"""get_var\(\s*["']{re.escape(name)}["']""")
        functions = [each for each in self.dodo_namespace.values() if getattr(each, "__code__", None)]
        for source_file in {function.__code__.co_filename for function in functions}:
            with suppress(OSError):
                if call.search(Path(source_file).read_text(errors="replace")):
                    return True
        return False
