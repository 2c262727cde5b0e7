"""doit's record of past runs, which is opened only when it is needed and written only under the project's lock."""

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

#: The name of `JsonFile` among doit's backends.
BACKEND = "doit-cuda"
_DOITS_FILE = ".doit.db"
_OUR_FILE = ".work/.state.json"


class JsonFile(JsonDB):  # type: ignore[misc]
    """Our default backend. Its file is replaced in one step, and counts as empty if it is damaged."""

    desc = "JSON, safe against kills"

    def __init__(self, name: str, codec: Any, *, module_name: str | None = None) -> None:
        self.name, self.codec = name, codec
        text = self._read_text()
        self._db = codec.decode(text)
        self._as_read = codec.decode(text)

    def _read_text(self) -> str:
        return fs.load(Path(self.name)) or "{}"

    def dump(self) -> None:
        """Writes only what this run has changed, because a task may have started another doit that wrote too."""
        changed = [name for name in {**self._db, **self._as_read} if self._db.get(name) != self._as_read.get(name)]
        if not changed:
            return
        on_disk = self.codec.decode(self._read_text())
        for name in changed:
            if name in self._db:
                on_disk[name] = self._db[name]
            else:
                on_disk.pop(name, None)
        if on_disk:
            fs.save(Path(self.name), self.codec.encode(on_disk))
        else:
            Path(self.name).unlink(missing_ok=True)


def _key_for_build_type(task_id: str, build_type: str | None) -> str:
    return task_id if build_type in (None, "Release") else f"{task_id} {build_type}"


class LazyBackend:
    """Stands in for whichever backend was chosen, which doit would open before anyone can take a lock."""

    def __init__(self, session: Session, backend: Callable[..., Any], name: str, **options: Any) -> None:
        self.name = _OUR_FILE if backend is JsonFile and name == _DOITS_FILE else name
        self._session = session
        self._create_backend = partial(backend, self.name, **options)
        self._backend: Any = None
        self._was_opened_under_lock = False

    def _open(self) -> Any:
        """Returns the backend, opened anew once the lock is held. Without the lock, the result may be None."""
        is_locked = self._session.locked
        if self._backend is None or self._was_opened_under_lock != is_locked:
            self._backend = None
            self._was_opened_under_lock = is_locked
            try:
                self._backend = self._create_backend()
            except Exception as error:  # each backend has errors of its own
                if not is_locked:  # another doit may have the file open, or the disk is read-only
                    return None
                advice = "Remove it; every task then runs again." if isinstance(error, DatabaseException) else ""
                raise Error(f"cannot open {self.name}: {str(error).splitlines()[0]}", advice) from None
        return self._backend

    def _key(self, task_id: str) -> str:
        """Gives each build type a record of its own, so that going from one type to another and back runs nothing."""
        if role_of(self._session.tasks.get(task_id)).step in BY_TYPE:
            return _key_for_build_type(task_id, self._session.project.settings.build_type)
        return task_id

    def get(self, task_id: str, dependency: str) -> Any:
        backend = self._open()
        return None if backend is None else backend.get(self._key(task_id), dependency)

    def in_(self, task_id: str) -> bool:
        backend = self._open()
        return backend is not None and bool(backend.in_(self._key(task_id)))

    def set(self, task_id: str, dependency: str, value: object) -> None:
        if not self._session.locked:
            return
        backend, key = self._open(), self._key(task_id)
        # doit drops another checker's states only for a task that its uptodate lets pass, and would trip over them.
        if dependency == "checker:" and backend.get(key, dependency) not in (None, value):
            for path in backend.get(key, "deps:") or ():
                backend.set(key, path, None)
        backend.set(key, dependency, value)

    def remove(self, task_id: str) -> None:
        if self._session.locked:
            self._open().remove(self._key(task_id))

    def remove_every_build_type(self, task_id: str) -> None:
        if self._session.locked:
            for build_type in BUILD_TYPES:
                self._open().remove(_key_for_build_type(task_id, build_type))

    def remove_all(self) -> None:
        if self._session.locked:
            self._open().remove_all()

    def dump(self) -> None:
        """Saves and closes the backend: at the end, and after each step too, so that a kill loses only that step."""
        backend, self._backend = self._backend, None
        if backend is not None and self._was_opened_under_lock:
            try:
                backend.dump()
            except OSError as error:
                self._session.report_error(from_os_error(error))
