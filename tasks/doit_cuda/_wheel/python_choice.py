"""Chooses the Pythons that need a wheel of their own. A wheel for the stable ABI, or for no ABI, serves later ones too.

Only a built wheel shows its tag. So the Pythons take turns, the oldest first.
"""

import os
import re
from typing import NamedTuple

from packaging.tags import Tag, parse_tag
from packaging.version import Version

from .._build.plan import Build, Plan
from .._python.interpreter import Interpreter, find_python
from . import layout
from .wheel_file import read_tree


class PlannedWheel(NamedTuple):
    #: A build for each toolkit.
    builds: list[Build]
    #: The other values of `python` that the wheel serves.
    other_pythons: list[str]


def plan_wheels(plan: Plan, name: str, turns: int | None = None) -> list[PlannedWheel]:
    """Returns a recipe's wheels for the first `turns` Pythons. Those of the earlier turns must have been built."""
    values = plan.pythons(name)
    pythons = {value: find_python(plan.project, value) for value in values} if len(values) > 1 else {}
    oldest_first = sorted(pythons, key=lambda value: Version(pythons[value].version)) or values
    wheels: list[PlannedWheel] = []
    for value in oldest_first[:turns]:
        serving = [wheel for wheel in wheels if all(_serves(build, pythons[value]) for build in wheel.builds)]
        if serving:
            serving[-1].other_pythons.append(value)
        else:
            wheels.append(PlannedWheel([plan.build(name, cuda, value) for cuda in plan.portable_for], []))
    return sorted(wheels, key=lambda wheel: values.index(wheel.builds[0].python))


def _serves(build: Build, python: Interpreter) -> bool:
    files = read_tree(layout.locate_tree(build))
    return bool(files) and any(_fits(tag, python) for text in files.tags for tag in parse_tag(text))


def _fits(tag: Tag, python: Interpreter) -> bool:
    if tag.interpreter == "py3":
        return True
    # A free-threaded CPython, whose headers are in a folder such as python3.13t, has no stable ABI.
    has_stable_abi = os.path.basename(python.include) == f"python{python.release}"
    oldest = re.fullmatch(r"cp3(\d+)", tag.interpreter)
    return bool(has_stable_abi and tag.abi == "abi3" and oldest and int(oldest[1]) <= Version(python.version).minor)
