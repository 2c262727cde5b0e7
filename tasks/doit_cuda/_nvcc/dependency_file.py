"""The dependency file of -MD and -MMD. nvcc makes that itself from the preprocessors' line markers, and so do we."""

import os
import re
from collections.abc import Sequence

from .nvcc_options import Options
from .preprocessed import Preprocessed
from .unsupported import Unsupported

# This leaves out <built-in>, and the marker that names the current folder with two slashes.
_MARKER_OF_FIRST_LINE = re.compile(rb'\n# 1 "([^<\n].*)(?<!//)"([ \d]*)(?=\n)')


def make_dependency_file(options: Options, texts: Sequence[Preprocessed], object_file: str) -> bytes:
    target = options.get("-MT", "--dependency-target-name") or options.get("-o", "--output-file")
    folder = options.get("-odir", "--output-directory")
    if target and folder:
        target = f"{folder}/{target}"
    omits_system_headers = options.has("-MMD", "--generate-nonsystem-dependencies-with-compile")
    markers = (marker for text in texts for marker in _MARKER_OF_FIRST_LINE.findall(text.text))
    headers = (path for path, flags in markers if not (omits_system_headers and b"3" in flags))
    paths = list(dict.fromkeys([texts[0].source, *headers]))
    if any(b"\\" in path for path in paths):
        raise Unsupported("the name of a header is spelt with an escape")
    paths = [path.replace(b" ", b"\\ ") for path in paths]
    content = os.fsencode(target or object_file) + b" : " + b" \\\n    ".join(paths) + b"\n"
    if options.has("-MP", "--generate-dependency-targets"):
        content += b"".join(b"\n%s:\n" % path for path in paths[1:])
    return content
