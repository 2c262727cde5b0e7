"""Says so when the chosen tasks do not use a setting on the command line.

Scripts pass the same settings to several commands, so most only get a warning. A setting from the environment or from
a file serves many commands, and gets none.
"""

from collections.abc import Collection, Iterable, Sequence

from doit.task import Task

from .._core import console
from .._core.errors import UsageError
from .._project.benchmark import Benchmark
from .._project.parsers import alternatives
from .._project.settings import COMMAND_LINE, OF_THE_POD
from .explain import TOPICS
from .role import is_ours, needed_by, role_of
from .session import Session

#: These say where things are, or set a limit that every task keeps.
FOR_EVERY_TASK = frozenset({"offline", "package_dir", "cache_dir", "build_cache", "output_dir", "jobs", "format"})
#: The settings that only the built-in recipes or benchmarks read.
_OF_A_RECIPE = {"source": "nvbandwidth", "rev": "nvbandwidth", "torch": "extension", "cxx11_abi": "extension"}
_OF_BENCHMARKS = {
    "binary": ["nvbandwidth"],
    "probe_binary": ["probe"],
    "burn": ["probe"],
    "device": ["probe"],
    "tests": ["nvbandwidth", "probe"],
}
#: To go on without these would build another source than the one that was asked for.
_REFUSED = ("source", "rev")
_RECIPE_KEYS = {"source": "git", "rev": "rev", "torch": "torch"}
#: These tasks read the settings of every recipe.
_FOR_ALL_RECIPES = ("lock", "download")


def _list_typed(session: Session) -> list[str]:
    typed = (name for name, place in session.project.places.items() if place == COMMAND_LINE)
    return [name for name in typed if name not in FOR_EVERY_TASK and not session.variables.belongs_to_user(name)]


def _command_of(task: Task) -> str:
    return str(task.name).lstrip("_").partition(":")[0]


def check_clean(session: Session, named_tasks: Sequence[str]) -> None:
    for name in _list_typed(session):
        if not named_tasks or name not in ("cuda", "python"):  # those two are part of some tasks' names
            console.warn(f"warning: doit clean does not use {name}=. It cleans all build types and toolkits alike.")


def check(session: Session, selected: Sequence[str]) -> None:
    typed = _list_typed(session)
    needed = list(needed_by(selected, session.tasks).values()) if typed else []
    if not needed or any(task.loader for task in needed):  # only doit can tell what a delayed task will create
        return
    use, command = _Use(session, needed), f"doit {' '.join(selected)}"
    for name in typed:
        reason = use.why_unused(name)
        if reason and name in _REFUSED and use.builds_something:
            raise UsageError(f"`{command}` does not use {name}=.", reason)
        if reason:
            console.warn(f"warning: `{command}` does not use {name}=. {reason}")


class _Use:
    """What some tasks will build and measure, as far as that is known before their gates run."""

    def __init__(self, session: Session, tasks: Collection[Task]) -> None:
        self._session = session
        ours = [task for task in tasks if is_ours(task)]
        self._commands = {_command_of(task) for task in ours} & TOPICS.keys()
        self._has_users_actions = any(task.actions for task in tasks if not is_ours(task))
        self._benchmarks = [each for task in ours for each in self._list_benchmarks(task)]
        self._recipes = self._find_recipes(ours)
        self._settings = {name for command in self._commands for name in TOPICS[command].settings.split()}
        if any(role_of(task).portable for task in ours):
            self._settings |= {"cuda", "python"}

    @property
    def builds_something(self) -> bool:
        return bool(self._recipes)

    def _list_benchmarks(self, task: Task) -> Iterable[Benchmark]:
        suite, role = self._session.suite, role_of(task)
        if role.benchmark:
            return [suite.all[role.benchmark]]
        if role.is_whole_check:
            return suite.whole_check(with_gpus=self._session.project.settings.device != "cpu")
        return suite.for_fleet if _command_of(task) in ("bundle", "fleet") else ()

    def _find_recipes(self, tasks: Iterable[Task]) -> set[str]:
        plan = self._session.plan
        names = {role_of(task).build.partition("@")[0] for task in tasks}
        if not ("fleet" in self._commands and self._session.project.settings.bundle):
            names |= {each.recipe or "" for each in self._benchmarks}
        if not self._commands.isdisjoint(_FOR_ALL_RECIPES):
            names |= plan.recipes.keys()
        if "network" in self._commands and not self._session.project.settings.bundle:
            names.add("extension")
        if "checkup" in self._commands:
            names |= set(plan.default)
        if not self._commands.isdisjoint(("develop", "wheel")):
            packages = [plan.recipes[each] for each in plan.may_be_packages]
            names |= {each.name for each in packages}
            if not any(each.wheel or each.system for each in packages):  # with no package, they take the probe
                names.add("extension")
        builds = [plan.build(name) for name in names if name]
        return {each.name for build in builds for each in (build, *build.needs)}

    def why_unused(self, name: str) -> str:
        """Returns "" if the setting is used."""
        settings = self._session.project.settings
        if "doctor" in self._commands:  # it shows every setting
            return ""
        if self._has_users_actions and name not in _REFUSED:  # they may call doit_cuda.toolkit() and its like
            return ""
        if name == "binary" and not self._session.plan.own and "extension" in self._recipes and not self._benchmarks:
            return ""  # it keeps nvbandwidth out of what is built by default
        if name not in self._settings:
            users = [command for command, topic in TOPICS.items() if name in topic.settings.split()]
            return f"Leave it out. It is for {alternatives(users)}."
        if name in ("selector", *OF_THE_POD) and settings.via != "kubernetes":
            return "It is for via=kubernetes."
        if name == "selector" and settings.nodes:
            return "nodes= already chooses the nodes."
        if name == "nccl" and "extension" not in self._recipes:
            return "It is for a new bundle that holds the network's program."
        if name in _OF_A_RECIPE:
            return self._why_no_recipe_reads(name)
        if name in TOPICS["build"].settings.split() and not self._recipes:
            return "It is for a build, and this command builds nothing."
        if name in ("model", "benchmark") and self._commands == {"report"} and not self._session.arguments:
            return "It is for reading logs, and this command names none."
        return self._why_no_benchmark_reads(name)

    def _why_no_benchmark_reads(self, name: str) -> str:
        settings, taken = self._session.project.settings, {each.name for each in self._benchmarks}
        if name == "tests" and "ctest" in self._commands:
            return ""
        if name == "device" and not self._commands.isdisjoint(("checkup", "bundle", "fleet", "network")):
            return ""
        if name in _OF_BENCHMARKS and taken.isdisjoint(_OF_BENCHMARKS[name]):
            return f"It is for {alternatives(_OF_BENCHMARKS[name])}, which this command does not run."
        if name in ("burn", "tests") and settings.device == "cpu" and "nvbandwidth" not in taken:
            return "It is for the GPUs, which device=cpu leaves out."
        if name == "benchmark" and taken:
            for own in set(settings.benchmark).intersection(self._session.suite.own_names) - taken:
                return f"This command does not run {own}; run `doit bench:{own}`."
        return ""

    def _why_no_recipe_reads(self, name: str) -> str:
        recipe, own = _OF_A_RECIPE[name], self._session.plan.own
        if recipe in self._recipes and recipe not in own:
            return ""
        reason = f"It is only for the built-in recipe {recipe}, which this command does not build."
        yours = [each for each in own if each in self._recipes]
        if yours and name in _RECIPE_KEYS:
            reason += f" Set {_RECIPE_KEYS[name]} in the recipe {alternatives(yours)} instead."
        return reason
