"""Large files that git does not track, such as a model's weights, are copied only for a build that needs them.

While a build runs, a link to nowhere stands in for each, so that the folder lists the same names. If a program does
any more than list that name, the build starts again with real copies.
"""

import os
from collections.abc import Collection

from .._trace.events import MAKE, NINJA, Action
from .._trace.jobs import Trace

SMALLEST = 8 << 20
#: Nothing can be read or written through this.
STAND_IN = "/dev/null/not-copied-until-a-build-reads-it"


def _looks_behind_listed_links(program: str) -> bool:
    """Others, such as find, may take the type of a file from its folder's listing."""
    return program in (*MAKE, *NINJA) or program.startswith("python")


def find_needed(stand_ins: Collection[str], trace: Trace) -> set[str]:
    """Returns the stand-ins that may have changed the result, and those beside them, which are often read in turn."""
    if not stand_ins or trace.root.unobserved:
        return set(stand_ins)
    touched = set(trace.root.changed)
    listed, walked = set(), set()
    for process in trace.processes.values():
        for event in process.events:
            if event.action is Action.WALK:
                walked.add(f"{event.path}/")
            elif event.action is Action.LIST and not _looks_behind_listed_links(process.name):
                listed.add(event.path)
            else:
                touched.add(event.path)
    # A link or a renamed folder may have led to a stand-in under another name.
    touched.update(each.path for each in trace.root.inputs)
    moved = tuple(f"{path}/" for path in trace.root.changed)
    needed = (path for path in stand_ins if path in touched or path.startswith((*walked, *moved)))
    folders = listed.union(map(os.path.dirname, needed))
    return {path for path in stand_ins if os.path.dirname(path) in folders}
