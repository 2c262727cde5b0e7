"""The modules that are slow to import. `_lazy.html.write(…)` imports its module at that moment.

Loading the tasks, and finding that nothing needs doing, imports none of them. They import each other as usual.
"""

# ruff: noqa: F401
# mypy: implicit-reexport
from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "_text": "._core.text",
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
    "conda": "._toolchain.conda",
    "install": "._toolchain.install",
    "observer": "._trace.observer",
    "backend": "._python.backend",
    "preparation": "._python.preparation",
    "develop": "._wheel.develop",
    "installs": "._wheel.installs",
    "merge": "._wheel.merge",
    "variant": "._wheel.variant",
    "doctor": "._tasks.doctor",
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
    from ._python import backend as backend
    from ._python import preparation as preparation
    from ._tasks import doctor as doctor
    from ._toolchain import conda as conda
    from ._toolchain import install as install
    from ._trace import observer as observer
    from ._wheel import develop as develop
    from ._wheel import installs as installs
    from ._wheel import merge as merge
    from ._wheel import variant as variant
else:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(name)
        return import_module(_MODULES[name], __package__)
