"""What a benchmark declares: the program to run, and the figures that it prints."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from . import parsers
from .parsers import is_number, is_word, such_that
from .tables import Invalid, key, read_table

#: In a command, it stands for the recipe's build folder.
BUILD = "{build}"
_TIMES = ("ns", "us", "µs", "ms", "s")


def _expression(value: object) -> str:
    if not (isinstance(value, str) and value):
        raise ValueError("a regular expression, in single quotes")
    try:
        re.compile(value)
    except (re.error, OverflowError) as error:
        raise ValueError(f"a regular expression: {error}") from None
    return value


def _pattern(value: object) -> str:
    if (groups := re.compile(_expression(value)).groups) != 1:
        advice = "Put the number in (parentheses), and write any other group as (?:…)."
        raise Invalid(("pattern",), f"pattern has {groups} groups, and needs one", advice)
    return str(value)


_limit = such_that(is_number, "a number, without quotes")
_unit = such_that(parsers.is_text, "text in quotes")


@dataclass(frozen=True, eq=False)
class Metric:
    """A figure that a benchmark prints."""

    pattern: str = key(
        "", _pattern, "A regular expression with one group, the number. Each match is a measurement.", required=True
    )
    unit: str = key("", _unit, "Shown beside the number, such as `GB/s`.")
    least: float | None = key(None, _limit, "A value below this is `fail`.")
    most: float | None = key(None, _limit, "A value above this is `fail`. `most = 0` marks a count of errors.")
    after: str | None = key(None, _expression, "A regular expression: only the text after its last match is read.")
    better: Literal["higher", "lower"] | None = key(
        None,
        parsers.one_of("higher", "lower"),
        "`higher` or `lower`, for `compare`. By default the limit tells, or a unit that is a rate or a time.",
    )

    @property
    def direction(self) -> Literal["higher", "lower", "neither"]:
        if self.better:
            return self.better
        if (self.least is None) != (self.most is None):
            return "higher" if self.most is None else "lower"
        if self.unit in _TIMES:
            return "lower"
        return "higher" if self.unit.endswith("/s") else "neither"

    @property
    def can_pass(self) -> bool:
        return self.least is None or self.most is None or self.least <= self.most

    def with_floor(self, floor: float | None) -> "Metric":
        if floor is None:
            return self
        return replace(self, most=floor) if self.direction == "lower" else replace(self, least=floor)


def _metrics(value: object) -> dict[str, Metric]:
    if not (isinstance(value, Mapping) and value):
        example = r"""metrics.triad = { pattern = 'Triad\s+([\d.]+)', unit = "GB/s" }"""
        raise Invalid(("metrics",), "a benchmark needs at least one metric", f"For example: {example}")
    metrics = {}
    for name, table in value.items():
        try:
            if not parsers.NAME.fullmatch(name):
                raise Invalid((), f"for its name, {parsers.NAME_RULE}")
            metrics[name] = read_table(Metric, table)
            if not metrics[name].can_pass:
                raise Invalid(("least",), "least is above most, so no value could pass")
        except Invalid as inner:
            raise Invalid(("metrics", name, *inner.keys), f"metric {name!r}: {inner.problem}", inner.advice) from None
    return metrics


def _command(value: object) -> list[str]:
    if not (isinstance(value, list | tuple) and value and value[0] != "" and all(map(is_word, value))):
        problem = 'command must be a list of words, such as command = ["stream", "-n", "20"]'
        raise Invalid(("command",), problem, 'For a pipe or a redirection, write command = ["sh", "-c", "…"].')
    return [str(word) for word in value]


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A program that measures something. It runs in the folder of dodo.py."""

    name: str
    command: Sequence[str] = key(
        (),
        _command,
        "An argument list. With a recipe, the first word is one of its outputs, and `{build}` is its build folder; "
        "without one, the program is looked up as a shell would.",
        required=True,
    )
    recipe: str | None = key(None, parsers.text, "The recipe that is built first.")
    metrics: Mapping[str, Metric] | None = key(None, _metrics, "The figures to read, by name.", required=True)
    env: Mapping[str, str] | None = key(
        None, parsers.variables, "Variables for the program. A `$` in a value stays text."
    )
    timeout: float = key(600, parsers.timeout, "Seconds for one run; the `timeout` setting overrides it.")

    # The rest is not for users; _run/builtin_benchmarks.py shows it in use.
    #: The tests that the output must hold.
    tests: Sequence[str] = ()
    #: The names of the settings that bear on a run, which its record keeps.
    settings: Sequence[str] = ("num_runs", "interval", "timeout", "machine", "floors", "cuda", "arch")
    #: Those of them for which this benchmark does not follow the user's value, with the value that it has.
    own_settings: Mapping[str, object] | None = None
    #: Replaces `timeout` with one for that many GPUs.
    time_allowed: Callable[[int], float] | None = None
    uses_gpus: bool = True
    #: It does not start while another process has a GPU.
    needs_idle_gpus: bool = False
    #: On this machine it is measured each time, as that takes no longer than to show that a pass is fresh.
    quick: bool = False
    #: It sustains a load, during which clocks, power and temperature are followed.
    burns: bool = False
    #: It sets its own CPU affinity unless it is given -d, as nvbandwidth does.
    sets_affinity: bool = False
    #: Its name in records and in a bundle's bin/, and the flag that has the bundle's `run` start it.
    program: str | None = None
    bundle_flag: str | None = None
    #: Outputs/PREFIX_<machine>.txt holds its latest output. By default the prefix is its name; "" writes none.
    latest_prefix: str | None = None

    @property
    def title(self) -> str:
        return self.program or self.name

    @property
    def only_asks(self) -> bool:
        """It starts no program, and judges what the driver knows."""
        return not self.command

    @property
    def judges_gpus(self) -> bool:
        """Its verdict is about the node's GPUs themselves."""
        return self.needs_idle_gpus or self.only_asks

    def seconds(self, setting: float | None, gpus: int) -> float:
        return setting or (self.time_allowed(gpus) if self.time_allowed else self.timeout)
