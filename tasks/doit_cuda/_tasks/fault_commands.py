"""The commands for faults: faults and resolve."""

from __future__ import annotations

import getpass
import os
from contextlib import closing
from typing import TYPE_CHECKING

from .._core import console, node_sets
from .._core.errors import UNHEALTHY, UNKNOWN, Error, UsageError
from .._project.settings import COMMAND_LINE
from .session import Session

if TYPE_CHECKING:
    from .._evidence.runs import Runs


def faults(session: Session) -> int:
    from .._evidence.runs import Runs
    from .._report import fault_list

    runs, settings = Runs(session.project), session.project.settings
    if "output_dir" in session.project.places and not session.project.outputs.exists():
        raise Error(f"output_dir={settings.output_dir} does not exist.", "Name the folder that the checks write to.")
    with closing(runs.index):
        nodes, missing = runs.choose_nodes() if settings.nodes else (list(runs.list_nodes()), [])
        runs.ledger.catch_up_on_failures(set(nodes))
    open_faults = [fault for node in sorted(nodes) for fault in runs.ledger.of(node).open]
    has_faults = fault_list.show(open_faults, runs.policy, settings.format)
    if problem := runs.ledger.store.problem or (missing and _name_unknown_nodes(runs, missing)):
        console.warn(f"error: {problem}")
        return UNHEALTHY if has_faults else UNKNOWN
    if not has_faults:
        outcome = "Waivers cover all faults that are open" if open_faults else "No fault is open"
        where = f"that nodes={settings.nodes} names" if settings.nodes else f"in {settings.output_dir}"
        console.say(f"{outcome} on the {len(nodes)} node(s) {where}.")
    return UNHEALTHY if has_faults else 0


def _name_unknown_nodes(runs: Runs, names: list[str]) -> Error:
    outputs, known = runs.project.shown(runs.project.outputs), node_sets.fold(runs.list_nodes())
    advice = f"It has the nodes {known}: choose among them with nodes=." if known else "Check output_dir=."
    return Error(f"{outputs}/ holds no run and no fault of {node_sets.fold(names)}.", advice)


def _name_the_user() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user} on {os.uname().nodename}"


def resolve(session: Session) -> int:
    from .._core.text import valid_utf8
    from .._evidence.ledger import closing_now
    from .._evidence.runs import Runs
    from .._model.fault import RESOLVED
    from .._report.exporter import Exporter

    runs, settings = Runs(session.project), session.project.settings
    if not settings.reason:
        raise UsageError("doit resolve needs a reason.", "Add one, such as reason='reseated the card'.")
    # A project's usual nodes are its whole fleet, and a closed fault cannot be opened again.
    if settings.nodes and (place := session.project.places["nodes"]) != COMMAND_LINE:
        raise UsageError(
            f"doit resolve does not take nodes={settings.nodes} from {place}, as that would close all their faults.",
            "Name the repaired nodes on the command line, with nodes=.",
        )
    if runs.ledger.store.problem:
        raise Error(runs.ledger.store.problem)
    nodes, missing = runs.choose_nodes()
    if missing:
        raise _name_unknown_nodes(runs, missing)
    runs.ledger.catch_up(nodes)
    open_faults = [fault for node in sorted(nodes) for fault in runs.ledger.of(node).faults if fault.is_open]
    chosen = [each for each in open_faults if not settings.gpu or (each.gpu and each.gpu.is_called(settings.gpu))]
    chosen = [each for each in chosen if not settings.kind or each.kind.lower() == settings.kind.lower()]
    if open_faults and not chosen:
        listed = ", ".join(dict.fromkeys(f"{each.kind} on {each.subject}" for each in open_faults))
        raise UsageError("gpu= and kind= match no open fault.", f"The open faults are {listed}.")
    for fault in chosen:
        runs.ledger.store.close(fault, closing_now(RESOLVED, valid_utf8(settings.reason), valid_utf8(_name_the_user())))
        console.say(f"{fault.node}: closed {fault.kind} on {fault.subject}, found at {fault.opened}")
    if not chosen:
        console.say(f"No fault is open on {node_sets.fold(nodes)}.")
    with runs.tolerating_errors():
        Exporter(runs, session.suite.own_names).write_listed(set(nodes))
    return runs.close(0)
