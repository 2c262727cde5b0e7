"""Asks Ninja what the build reads and makes, and makes it go by content rather than by the clock.

The ledger holds a digest of each input and product as of the last build. Before Ninja starts, we
remove every product that is not in it (a kill may have left it half written) or that was made from
an input that has changed (whose time may be old). Ninja then only has to make what is missing.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Iterable
from functools import cached_property

from .. import _files
from .._cache import MISSING
from .plan import Build


class Ninja:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._ledger = build.folder / "ledger.json"
        self._targets = list(build.recipe.targets) or ["all"]
        rules = dict(line.rsplit(": ", 1) for line in self._tool("targets", "all").splitlines())
        self._names = {self._absolute(name) for name in rules}
        self._products = {self._absolute(name) for name, rule in rules.items() if rule != "phony"}

    def _tool(self, *arguments: str) -> str:
        # Not through _process: these answer at once, and must still run while we are being stopped.
        command = [self._build.plan.ninja, "-t", *arguments]
        done = subprocess.run(command, cwd=self._build.build_dir, capture_output=True, check=False)
        return os.fsdecode(done.stdout)

    def _absolute(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._build.build_dir, name))

    def _headers(self) -> dict[str, list[str]]:
        """For each finished object, the files that the compiler read."""
        absolute: dict[str, str] = {}
        found = {}
        for block in self._tool("deps").split("\n\n"):
            head, *lines = block.strip("\n").split("\n")
            if head.endswith("(VALID)"):
                for line in lines:
                    if line not in absolute:
                        # Not normalised: through a symbolic link, a/../b is not b.
                        absolute[line] = os.path.join(self._build.build_dir, line[4:])
                found[self._absolute(head.rpartition(": #deps")[0])] = [absolute[line] for line in lines]
        # FindCUDA, which old projects use, keeps its own lists and would have Ninja rerun CMake to load them.
        for product in self._products:
            if product.endswith(".cu.o") and product not in found and os.path.isfile(f"{product}.depend"):
                with open(f"{product}.depend", errors="surrogateescape") as file:
                    found[product] = re.findall(r'^ *"(/.+)"$', file.read(), re.M)
        return found

    @cached_property
    def _reached(self) -> dict[str, str]:
        """Every path that the targets rest on, with Ninja's name for it. Only CMake changes these."""
        names = self._tool("inputs", "-0", "--no-shell-escape", "--", *self._targets).split("\0")
        return {self._absolute(name): name for name in names if name}

    def _declared(self) -> dict[str, str]:
        """Sources, libraries and the inputs of custom commands, each with Ninja's name for it."""
        return {path: name for path, name in self._reached.items() if path not in self._products}

    def _made_from(self, names: Iterable[str]) -> set[str]:
        made = set()
        for name in names:
            _, _, outputs = self._tool("query", name).partition("  outputs:\n")
            made |= {self._absolute(line.strip()) for line in outputs.splitlines()}
        return made

    @property
    def shares_jobs(self) -> bool:
        """Whether the build starts no `make`; before 4.4, make refuses a jobserver that is a named pipe."""
        return not re.search(rb"\bg?make\b|-stamp/", (self._build.build_dir / "build.ninja").read_bytes())

    def discard_stale(self, shadowed: Collection[str]) -> None:
        """`shadowed` are file names that may now be found in another folder than before."""
        digest = self._build.project.cache.digest
        ledger = _files.load(self._ledger) or {"inputs": {}, "products": {}, "targets": None}
        now = _files.next_tick(self._build.folder)
        existing = {path for path in self._products if os.path.isfile(path)}
        stale = {path for path in existing if ledger["products"].get(path) != digest(path)}
        if any(os.stat(path).st_mtime_ns > now for path in existing):  # the clock went back
            stale = existing
        changed = {path for path, seen in ledger["inputs"].items() if digest(path) != seen}
        changed |= {path for path in ledger["inputs"] if os.path.basename(path) in shadowed}
        headers = self._headers()
        stale |= {product for product, read in headers.items() if not changed.isdisjoint(read)}
        declared = self._declared()
        others = [name for path, name in declared.items() if path in changed]
        if ledger["targets"] != self._targets or len(others) > 50:
            stale |= {path for path in existing if not path.endswith(".o")}
        else:
            stale |= self._made_from(others)
        theirs = {path for path in stale & existing if not path.startswith(f"{self._build.build_dir}/")}
        for path in stale & existing - theirs:
            os.unlink(path)
        log = self._build.build_dir / ".ninja_log"
        if theirs and log.is_file():  # never ours to remove; Ninja makes again what its log lacks
            lines = os.fsdecode(log.read_bytes()).splitlines(keepends=True)
            kept = (line for line in lines if not theirs.intersection(map(self._absolute, line.split("\t")[3:4])))
            _files.write(log, os.fsencode("".join(kept)))

    def has_unknown_inputs(self, read: dict[str, str]) -> bool:
        """After a build: whether a command ran that names no inputs, or Ninja garbled a file's name."""
        always_run = (path for path in self._reached if path in self._products and not os.path.exists(path))
        return any(always_run) or MISSING in read.values()

    def inputs(self) -> list[str]:
        read = {path for paths in self._headers().values() for path in paths} - self._products
        # Names with no file are Ninja's own, or its way to say "always run".
        declared = (path for path in self._declared() if path not in self._names or os.path.isfile(path))
        return sorted(read | {path for path in declared if not os.path.isdir(path)})

    def record(self, inputs: dict[str, str], edited: Collection[str], *, finished: bool) -> dict[str, str]:
        """Write the ledger. Returns the digests of the products other than objects."""
        cache = self._build.project.cache
        objects = self._headers()
        before = (_files.load(self._ledger) or {}).get("products", {})
        products = {
            path: digest
            for path, digest in cache.digests(self._products).items()
            if digest not in (MISSING, "folder")
            and (finished or (path in objects and not os.path.exists(f"{path}.depend")) or before.get(path) == digest)
        }
        trusted = {path: "edited" if path in edited else digest for path, digest in inputs.items()}
        _files.save(self._ledger, {"inputs": trusted, "products": products, "targets": self._targets})
        return {path: digest for path, digest in products.items() if not path.endswith(".o")}
