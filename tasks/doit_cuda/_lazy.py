"""The modules that are slow to import. `_lazy.html.write(…)` imports its module at that moment.

Loading the tasks, and finding that nothing needs doing, imports none of them. They import each other as usual.
"""

# ruff: noqa: F401
# mypy: implicit-reexport
from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "_text": "._core.text",
    "facts": "._run.facts",
    "matrices": "._run.matrices",
    "patterns": "._readers.patterns",
    "archives": "._build.archives",
    "ctest": "._build.ctest",
    "diffs": "._build.diffs",
    "download": "._build.download",
    "exports": "._build.exports",
    "locking": "._build.locking",
    "packages": "._build.packages",
    "repository": "._build.repository",
    "work": "._build.work",
    "choice": "._build.builders.choice",
    "python": "._build.builders.python",
    "index": "._evidence.index",
    "ledger": "._run.recorder",
    "logs": "._evidence.logs",
    "picture": "._evidence.fleet_status",
    "review": "._evidence.review",
    "saved": "._evidence.saved",
    "store": "._evidence.runs",
    "nodes": "._run.nodes",
    "remote": "._run.remote",
    "conda": "._toolchain.conda",
    "install": "._toolchain.install",
    "counters": "._model.counters",
    "kernel_log": "._readers.kernel_log",
    "monitor": "._devices.monitor",
    "nvml_health": "._devices.nvml_health",
    "record": "._model.record",
    "tidy": "._readers.pasted",
    "observer": "._trace.observer",
    "backend": "._python.backend",
    "develop": "._python.develop",
    "environments": "._python.environments",
    "preparation": "._python.preparation",
    "binaries": "._wheel.binaries",
    "bundle": "._run.bundle",
    "evidence": "._report.vendor_archive",
    "half": "._wheel.half",
    "merge": "._wheel.merge",
    "metadata": "._wheel.metadata",
    "wheel": "._wheel.wheel",
    "html": "._report.html",
    "publish": "._report.publish",
    "doctor": "._tasks.doctor",
    "reading": "._tasks.reading",
}

if TYPE_CHECKING:
    from ._build import archives as archives
    from ._build import ctest as ctest
    from ._build import diffs as diffs
    from ._build import download as download
    from ._build import exports as exports
    from ._build import locking as locking
    from ._build import packages as packages
    from ._build import repository as repository
    from ._build import work as work
    from ._build.builders import choice as choice
    from ._build.builders import python as python
    from ._core import text as _text
    from ._devices import monitor as monitor
    from ._devices import nvml_health as nvml_health
    from ._evidence import fleet_status as picture
    from ._evidence import index as index
    from ._evidence import logs as logs
    from ._evidence import review as review
    from ._evidence import runs as store
    from ._evidence import saved as saved
    from ._model import counters as counters
    from ._model import record as record
    from ._python import backend as backend
    from ._python import develop as develop
    from ._python import environments as environments
    from ._python import preparation as preparation
    from ._readers import kernel_log as kernel_log
    from ._readers import pasted as tidy
    from ._readers import patterns as patterns
    from ._report import html as html
    from ._report import publish as publish
    from ._report import vendor_archive as evidence
    from ._run import bundle as bundle
    from ._run import facts as facts
    from ._run import matrices as matrices
    from ._run import nodes as nodes
    from ._run import recorder as ledger
    from ._run import remote as remote
    from ._tasks import doctor as doctor
    from ._tasks import reading as reading
    from ._toolchain import conda as conda
    from ._toolchain import install as install
    from ._trace import observer as observer
    from ._wheel import binaries as binaries
    from ._wheel import half as half
    from ._wheel import merge as merge
    from ._wheel import metadata as metadata
    from ._wheel import wheel as wheel
else:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(name)
        return import_module(_MODULES[name], __package__)
