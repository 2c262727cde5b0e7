"""Runs the commands that a page of the docs shows, in one shell, and holds their output against the page's.

A `console` block holds commands, each after "$ ", and their output. In that output, "…" stands for any text
within a line or, on a line of its own, for any other lines.
A comment on the line before a block changes what is done with the block:

    <!-- append to FILE -->     its text is added to that file
    <!-- recorded in FILE -->   it needs a GPU or someone else's source, and is held against that recording
"""

import re
import shlex
import subprocess
from typing import NamedTuple

_BLOCK = re.compile(r"(?ms)^(?:<!-- (append to|recorded in) (\S+) -->\n)?```(\w*)\n(.*?)^```$")
_END = "\N{SYMBOL FOR END OF TEXT}"
_TIMES_AND_PATHS = {
    r"\d{8}T\d{6}_\d{6}Z-([\w.-]+?)-[0-9a-f]{6}": r"RUN-\1",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ": "TIME",
    r"\b\d+(\.\d+)? s\b": "SECONDS",
}


class Step(NamedTuple):
    command: str
    output: str


def read_steps(text):
    pieces = re.split(r"(?m)^\$ (.*)\n", text)[1:]
    return [Step(command, output) for command, output in zip(pieces[::2], pieces[1::2], strict=True)]


def list_steps_to_run(page):
    steps = []
    for directive, name, language, text in _BLOCK.findall(page):
        if directive == "append to":
            steps.append(Step(f"printf '\\n%s' {shlex.quote(text)} >> {name}", ""))
        elif language == "console" and not directive:
            steps += read_steps(text)
    return steps


def list_recorded_steps(page):
    """Returns pairs of a recording's name and a step."""
    blocks = [(name, text) for directive, name, _, text in _BLOCK.findall(page) if directive == "recorded in"]
    return [(name, step) for name, text in blocks for step in read_steps(text)]


def run(steps, folder, env):
    """Returns each command's output and exit code. `echo $?` gives the code of the command before it."""
    script = "".join(f'{step.command}\ncode=$?; echo "{_END}$code"; (exit $code)\n' for step in steps)
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    printed = subprocess.run(["bash", "-c", script], cwd=folder, env=env, text=True, timeout=1200, **options).stdout
    return [(output, int(code)) for output, code in re.findall(rf"(?s)(.*?){_END}(\d+)\n", printed)]


def _without_times_and_paths(text):
    for pattern, replacement in _TIMES_AND_PATHS.items():
        text = re.sub(pattern, replacement, text)
    return text


def list_differences(shown, printed):
    """Returns the lines that only one of the two has. Steps overlap, so the lines' order does not count."""
    shown_lines = _without_times_and_paths(shown).splitlines()
    left = _without_times_and_paths(printed).splitlines()
    differences = []
    for line in shown_lines:
        if line == "…":
            continue
        pattern = ".*".join(map(re.escape, line.split("…")))
        found = next((each for each in left if re.fullmatch(pattern, each)), None)
        if found is None:
            differences.append(f"not printed: {line}")
        else:
            left.remove(found)
    if "…" not in shown_lines:
        differences += [f"not shown: {line}" for line in left]
    return differences
