"""Reads the project's CMake presets."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..._core.log import Log
from ..._core.process import capture
from ..._core.text import list_briefly
from ..._store import programs
from ..plan import Build

_LISTED_VALUE = re.compile(r'^  ([^\s:=]+)(?::\w+)?="(.*)"$', re.M)


class Preset(NamedTuple):
    variables: Mapping[str, str] = {}
    environment: Mapping[str, str] = {}


def read(build: Build, env: Mapping[str, str]) -> Preset:
    """CMake itself works out what the preset inherits. If it cannot, the run that configures will say why."""
    if not build.recipe.preset:
        return Preset()
    options = ["--preset", build.recipe.preset, "-N", "--log-level=VERBOSE"]
    listing = capture([programs.find("cmake"), "-S", build.source_subdir, *options], env=env)
    variables, _, environment = listing.text.partition("Preset environment variables:")
    return Preset(dict(_LISTED_VALUE.findall(variables)), dict(_LISTED_VALUE.findall(environment)))


def note_unused(build: Build, log: Log) -> None:
    if build.recipe.preset or not any(build.source_subdir.glob("CMake*Presets.json")):
        return
    listing = capture([programs.find("cmake"), "-S", build.source_subdir, "--list-presets"])
    if names := re.findall(r'^  "([^"]+)"', listing.text, re.M):
        log.say(f'note: none of the CMake presets is used ({list_briefly(names)}); choose one with preset = "NAME"')
