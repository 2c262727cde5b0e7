"""The modules that are slow to import. `_lazy.html.write(…)` imports its module at that moment.

Loading the tasks, and finding that nothing needs doing, imports none of them. They import each other as usual.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_FOLDERS = {
    "": ["_text"],
    "_benchmarks": ["facts", "matrices", "patterns"],
    "_build": ["archives", "ctest", "diffs", "download", "exports", "locking", "packages", "repository", "work"],
    "_build.builders": ["choice", "python"],
    "_python": ["backend", "develop", "environments", "preparation"],
    "_observe": ["observer"],
    "_check": ["index", "ledger", "logs", "picture", "review", "saved", "store"],
    "_fleet": ["nodes", "remote"],
    "_machine": ["conda", "install"],
    "_measure": ["counters", "kernel_log", "monitor", "nvml_health", "record", "tidy"],
    "_ship": ["binaries", "bundle", "evidence", "half", "merge", "metadata", "wheel"],
    "_show": ["html", "publish"],
    "_tasks": ["doctor", "reading"],
}

if TYPE_CHECKING:
    from . import _text as _text
    from ._benchmarks import facts as facts
    from ._benchmarks import matrices as matrices
    from ._benchmarks import patterns as patterns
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
    from ._check import index as index
    from ._check import ledger as ledger
    from ._check import logs as logs
    from ._check import picture as picture
    from ._check import review as review
    from ._check import saved as saved
    from ._check import store as store
    from ._fleet import nodes as nodes
    from ._fleet import remote as remote
    from ._machine import conda as conda
    from ._machine import install as install
    from ._measure import counters as counters
    from ._measure import kernel_log as kernel_log
    from ._measure import monitor as monitor
    from ._measure import nvml_health as nvml_health
    from ._measure import record as record
    from ._measure import tidy as tidy
    from ._observe import observer as observer
    from ._python import backend as backend
    from ._python import develop as develop
    from ._python import environments as environments
    from ._python import preparation as preparation
    from ._ship import binaries as binaries
    from ._ship import bundle as bundle
    from ._ship import evidence as evidence
    from ._ship import half as half
    from ._ship import merge as merge
    from ._ship import metadata as metadata
    from ._ship import wheel as wheel
    from ._show import html as html
    from ._show import publish as publish
    from ._tasks import doctor as doctor
    from ._tasks import reading as reading
else:

    def __getattr__(name):
        for folder, names in _FOLDERS.items():
            if name in names:
                globals()[name] = import_module(".".join(filter(None, [__package__, folder, name])))
                return globals()[name]
        raise AttributeError(name)
