"""doit-cuda.lock: the commits, toolkits, compilers, packages and downloads that builds must take."""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from .._core import fs
from .._core.errors import Error
from .._core.locks import Lock

NAME = "doit-cuda.lock"
_FORMAT = 1
Section = Literal["commits", "toolkits", "compilers", "packages", "python", "fetched"]
# A lock has these sections only if it names something there. Their keys start with a recipe's name.
_OPTIONAL: tuple[Section, ...] = ("python", "fetched")
_Table = dict[str, Any]


class Archive(NamedTuple):
    """A file to download, with the checksum that it must have."""

    name: str
    version: str
    #: The path below the conda channel, as in linux-64/NAME-VERSION-BUILD.conda. For any other archive, its file name.
    file: str
    sha256: str
    size: int = 0
    licence: str = ""

    @property
    def file_name(self) -> str:
        return os.path.basename(self.file)


class Entry(NamedTuple):
    """What the lock fixes for one recipe, toolkit, compiler or package, or for what one step fetches."""

    rev: str | None = None
    commit: str = ""
    version: str = ""
    #: A compiler of the machine's own, such as "g++ 13.2".
    system: str = ""
    #: A toolkit or compiler that the user provides has no archives.
    archives: Sequence[Archive] = ()
    #: The SHA-256 of each file that a step downloads, by its address.
    files: Mapping[str, str] = {}
    #: For each repository that a step clones, the commits by the names of their branches and tags.
    repositories: Mapping[str, Mapping[str, str]] = {}

    def joined(self, other: "Entry") -> "Entry":
        """Returns the files and the repositories of both entries."""
        names = sorted({*self.repositories, *other.repositories})
        return Entry(
            files=dict(sorted({**self.files, **other.files}.items())),
            repositories={
                name: {**self.repositories.get(name, {}), **other.repositories.get(name, {})} for name in names
            },
        )


def toolkit_key(requested: str) -> str:
    return f"cuda={requested}" if requested else "the default"


def compiler_key(cuda_release: str) -> str:
    return f"CUDA {cuda_release}"


def package_key(package: str, cuda_release: str) -> str:
    return f"{package} for CUDA {cuda_release}"


def python_key(recipe: str, requirements: str, target: str) -> str:
    return f"{recipe}: {requirements} for {target}"


def fetch_key(recipe: str, step: str) -> str:
    return f"{recipe}: {step}"


class Lockfile:
    """The project's lock. doit's workers may be processes, so all that they must agree on is read from files."""

    def __init__(self, root: Path, work: Path, *, update: bool) -> None:
        self.path = root / NAME
        #: This run is `doit lock`, which makes the file and adds what it lacks.
        self.is_being_made = False
        self._update = update
        self._run_id = os.urandom(8).hex()
        self._written_file = work / ".moved.json"
        self._writer_file = work / ".moved.lock"
        self._writer_thread = threading.Lock()

    @cached_property
    def _existed(self) -> bool:
        return self.path.exists()

    @property
    def in_force(self) -> bool:
        return self.is_being_made or self._existed

    @property
    def may_grow(self) -> bool:
        """Whether this run adds what the lock lacks."""
        return self.in_force and (self.is_being_made or self._update)

    def list_tables_of(self, recipe: str, sections: Sequence[Section] = _OPTIONAL) -> list[tuple[str, _Table]]:
        """Returns all that the lock holds of a recipe's Python packages and fetches."""
        tables = (item for section in sections if self.in_force for item in self._read()[section].items())
        return [(key, table) for key, table in tables if key.startswith(f"{recipe}: ")]

    def get(self, section: Section, key: str) -> Entry | None:
        """Returns None if there is no such entry, or if update=true has yet to move the entry in this run."""
        if not self.in_force or (self._update and [section, key] not in self._written_in_this_run()):
            return None
        table = self._read()[section].get(key)
        return None if table is None else _to_entry(table)

    def require(self, section: Section, key: str) -> None:
        """Raises an error if the lock lacks an entry that this run may not add."""
        if self.in_force and not (self.may_grow or self.get(section, key)):
            among = "Python packages" if section == "python" else section
            raise Error(
                f"{NAME} does not name {key} among its {among}.",
                "Run `doit lock` with this command's settings, or give this command those that `doit lock` had.",
            )

    def get_or_add(self, section: Section, key: str, resolve: Callable[[], Entry]) -> Entry:
        self.require(section, key)
        return self.get(section, key) or self._write(section, key, lambda: self.get(section, key) or resolve())

    def put(self, section: Section, key: str, entry: Entry) -> None:
        self._write(section, key, lambda: entry)

    def extend(self, section: Section, key: str, entry: Entry) -> None:
        """Builds with other settings may fetch other things, so what the entry has is kept."""
        self._write(section, key, lambda: (self.get(section, key) or Entry()).joined(entry))

    def _read(self) -> Mapping[Section, dict[str, _Table]]:
        return _parse(self.path.read_bytes()) if self.path.exists() else {name: {} for name in get_args(Section)}

    def _written_in_this_run(self) -> list[list[str]]:
        return list((fs.load(self._written_file) or {}).get(self._run_id, []))

    def _write(self, section: Section, key: str, make_entry: Callable[[], Entry]) -> Entry:
        with self._writer_thread, Lock(self._writer_file, f"another step that writes {NAME}"):
            entry = make_entry()
            sections = self._read()
            tables = sections[section] | {key: _to_table(entry)}
            document: dict[Any, object] = {"format": _FORMAT, **sections, section: dict(sorted(tables.items()))}
            document = {name: value for name, value in document.items() if value or name not in _OPTIONAL}
            fs.write(self.path, json.dumps(document, indent=2) + "\n")
            fs.save(self._written_file, {self._run_id: [*self._written_in_this_run(), [section, key]]})
        return entry


def _to_table(entry: Entry) -> _Table:
    if entry.commit:
        return {"rev": entry.rev, "commit": entry.commit}
    table: _Table = {name: value for name, value in entry._asdict().items() if value and name != "archives"}
    if entry.archives:
        table |= {"machine": os.uname().machine, "archives": [archive._asdict() for archive in entry.archives]}
    return table


def _to_entry(table: _Table) -> Entry:
    if "archives" in table and table["machine"] != os.uname().machine:
        raise Error(
            f"{NAME} names packages for {table['machine']}, and this machine is {os.uname().machine}.",
            "Keep a separate lock file for each CPU architecture.",
        )
    entry = Entry(**{name: table[name] for name in Entry._fields if name in table})
    return entry._replace(archives=[Archive(**archive) for archive in table.get("archives", ())])


@lru_cache(maxsize=1)
def _parse(content: bytes) -> Mapping[Section, dict[str, _Table]]:
    try:
        document = json.loads(content)
        if document["format"] > _FORMAT:
            raise Error(f"{NAME} is in format {document['format']}, which needs a newer doit-cuda.")
        sections = {name: document.get(name, {}) if name in _OPTIONAL else document[name] for name in get_args(Section)}
        for section, tables in sections.items():
            for key, table in tables.items():
                _check_entry(section, table, f"among its {section}, {key}")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(f"{type(error).__name__}: {error}") from None
    return sections


def _check_entry(section: Section, table: _Table, title: str) -> None:
    def check(fields: _Table, **patterns: str) -> None:
        for name, pattern in patterns.items():
            if not (isinstance(fields.get(name), str) and re.fullmatch(pattern, fields[name])):
                raise _damaged(f"{title} has no valid {name}")

    is_systems_compiler = section == "compilers" and "system" in table
    if section == "commits":
        check(table, commit="[0-9a-fA-F]{7,64}")
    elif is_systems_compiler:
        check(table, system=".+")
    elif section == "fetched":
        for checksum in table.get("files", {}).values():
            check({"sha256": checksum}, sha256="[0-9a-f]{64}")
        for references in table.get("repositories", {}).values():
            for reference, commit in references.items():
                check(
                    {"commit": commit, "reference": reference},
                    commit="[0-9a-f]{40,64}",
                    reference=r"refs/\S+|[0-9a-f]+",
                )
    elif section == "python" and "archives" not in table:
        check(table, version=r"\d[\w.+!]*")
    elif section not in ("packages", "python"):
        check(table, version=r"\d[\w.]*")
    if "archives" in table or section == "packages" or (section == "compilers" and not is_systems_compiler):
        if not table.get("archives"):
            raise _damaged(f"{title} has no valid archives")
        for fields in table["archives"]:
            check(fields, name=".+", version=".*", file=".+", sha256="[0-9a-f]{64}")
            archive = Archive(**fields)
            if not (isinstance(archive.size, int) and isinstance(archive.licence, str)):
                raise _damaged(f"{title} has no valid size or licence")
        check(table, machine=".+")


def _damaged(problem: str) -> Error:
    advice = "Restore it from version control, or remove it and run `doit lock`."
    return Error(f"{NAME} is damaged ({problem}).", advice)
