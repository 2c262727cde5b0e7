"""Lets a toolkit from pip link with device LTO.

nvlink loads nvvm/lib64/libnvvm.so of the toolkit in which nvcc was called, and no option or variable overrides that.
pip's toolkit has the library as lib/libnvvm.so.4. So such a link calls nvcc in a tree of links that has both names.
"""

import os
import shutil
import tempfile
from pathlib import Path

from .nvcc_options import Options
from .store import make_key

_LIBRARY = "nvvm/lib64/libnvvm.so"


def choose_nvcc(nvcc: str, options: Options, parent: str) -> str:
    """Returns the nvcc to call. A tree of links is made in `parent` if one is needed."""
    if options.only_compiles or not options.has("-dlto", "--dlink-time-opt", "-lto", "--lto"):
        return nvcc
    root = Path(os.path.realpath(nvcc)).parent.parent
    libraries = sorted(root.glob("lib/libnvvm.so*"))
    if not libraries or (root / _LIBRARY).exists():
        return nvcc
    tree = Path(parent, make_key(str(libraries[0])))
    if not tree.exists():
        _make_tree(tree, root, libraries[0])
    return str(tree / "bin/nvcc")


def _make_tree(tree: Path, root: Path, library: Path) -> None:
    tree.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=tree.parent))
    (scratch / "bin").mkdir()
    (scratch / _LIBRARY).parent.mkdir(parents=True)
    (scratch / _LIBRARY).symlink_to(library)
    for path in (*root.glob("*"), *root.glob("bin/*"), *root.glob("nvvm/*")):
        link = scratch / path.relative_to(root)
        if not link.exists():
            link.symlink_to(path)
    scratch.chmod(0o755)
    try:
        scratch.rename(tree)
    except OSError:  # another link has just made the same
        shutil.rmtree(scratch)
