"""doit's state: opened only when it is needed, and written only under the project's lock."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from doit.dependency import DatabaseException, JsonDB

from .._build.plan import BY_TYPE
from .._core import fs
from .._core.errors import Error, from_os_error
from .._project.settings import BUILD_TYPES
from .role import role_of
from .session import Session

BACKEND = "doit-cuda"
_DOITS_FILE = ".doit.db"
_OUR_FILE = ".work/.state.json"


class JsonFile(JsonDB):  # type: ignore[misc]
    """The default backend. It is replaced in one step, and counts as empty if it is damaged."""

    desc = "JSON, safe against kills"

    def __init__(self, name: str, codec: Any, *, module_name: str | None = None) -> None:
        self.name, self.codec = name, codec
        text = self._text()
        self._db, self._as_read = codec.decode(text), codec.decode(text)

    def _text(self) -> str:
        return fs.load(Path(self.name)) or "{}"

    def dump(self) -> None:
        """Writes only what this run changed: a task may have started another doit, which wrote too."""
        changed = [name for name in {**self._db, **self._as_read} if self._db.get(name) != self._as_read.get(name)]
        if not changed:
            return
        merged = {name: value for name, value in self.codec.decode(self._text()).items() if name not in changed}
        merged |= {name: self._db[name] for name in changed if name in self._db}
        if merged:
            fs.save(Path(self.name), self.codec.encode(merged))
        else:
            Path(self.name).unlink(missing_ok=True)


def _of_type(task_id: str, build_type: str | None) -> str:
    return task_id if build_type in (None, "Release") else f"{task_id} {build_type}"


class State:
    """Stands in for whichever backend was chosen. doit would open it before anyone can take a lock."""

    def __init__(self, session: Session, backend: Callable[..., Any], name: str, **options: Any) -> None:
        self.name = _OUR_FILE if backend is JsonFile and name == _DOITS_FILE else name
        self._session = session
        self._open = partial(backend, self.name, **options)
        self._backend: Any = None
        self._opened_locked = False

    def _read(self, method: str, *arguments: object) -> Any:
        if self._backend is None or self._opened_locked != self._session.locked:
            self._backend, self._opened_locked = None, self._session.locked
            try:
                self._backend = self._open()
            except Exception as error:  # each backend has errors of its own
                if not self._session.locked:  # another doit may have it open, or the disk is read-only
                    return None
                advice = "Remove it; every task then runs again." if isinstance(error, DatabaseException) else ""
                raise Error(f"cannot open {self.name}: {str(error).splitlines()[0]}", advice) from None
        return getattr(self._backend, method)(*arguments)

    def _write(self, method: str, *arguments: object) -> None:
        if self._session.locked:
            self._read(method, *arguments)

    def _key(self, task_id: str) -> str:
        """Each build type has a record of its own, so that going from one to another and back runs nothing."""
        task = self._session.tasks.get(task_id)
        if task and (role := role_of(task)) and role.step in BY_TYPE:
            return _of_type(task_id, self._session.project.settings.build_type)
        return task_id

    def get(self, task_id: str, dependency: str) -> Any:
        return self._read("get", self._key(task_id), dependency)

    def in_(self, task_id: str) -> bool:
        return bool(self._read("in_", self._key(task_id)))

    def set(self, task_id: str, dependency: str, value: object) -> None:
        # doit drops another checker's states only for a task that its uptodate lets pass, and would trip over them.
        if dependency == "checker:" and self.get(task_id, dependency) not in (None, value):
            for path in self.get(task_id, "deps:") or ():
                self._write("set", self._key(task_id), path, None)
        self._write("set", self._key(task_id), dependency, value)

    def remove(self, task_id: str) -> None:
        self._write("remove", self._key(task_id))

    def remove_every_type(self, task_id: str) -> None:
        for build_type in BUILD_TYPES:
            self._write("remove", _of_type(task_id, build_type))

    def remove_all(self) -> None:
        self._write("remove_all")

    def dump(self) -> None:
        """doit calls it once, at the end. We call it after each step too, so that a kill loses only that step."""
        backend, self._backend = self._backend, None
        if backend is not None and self._opened_locked:
            try:
                backend.dump()
            except OSError as error:
                self._session.complain(from_os_error(error))
