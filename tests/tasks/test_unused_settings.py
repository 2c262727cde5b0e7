"""A setting on the command line takes effect, or the command says that it does not."""

import pytest

from doit_cuda import dodo
from doit_cuda._project import settings
from doit_cuda._tasks.explain import TOPICS


def test_each_task_lists_its_settings_and_each_setting_has_a_task():
    assert {name.removeprefix("task_") for name in dodo.__all__ if name.startswith("task_")} == {*TOPICS, "_cuda"}
    assert {name for topic in TOPICS.values() for name in topic.settings.split()} == set(settings.TABLE)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("configure torch=false", "built-in recipe extension"),
        ("clone prefix=out", "It is for install"),
        ("clone python=3.12", "wheel"),
        ("clone tests=all", "ctest"),
        ("patch arch=90", "build"),
        ("health nodes=a", "fleet"),
        ("run_bandwidth binary=own burn=5", "probe"),
        ("run_bandwidth binary=own rev=v0.7", "built-in recipe nvbandwidth"),
        ("run_bandwidth binary=own arch=90", "builds nothing"),
        ("bench:health binary=own", "nvbandwidth"),
        ("probe probe_binary=own device=cpu burn=5", "device=cpu"),
        ("clean build_type=Debug", "all build types"),
    ],
)
def test_a_setting_that_the_command_does_not_use_is_named(project, command, advice):
    run = project.with_git().doit(*command.split(), code=None)
    (warning,) = (line for line in run.stderr.splitlines() if line.startswith("warning:"))
    assert f"does not use {command.split()[-1].partition('=')[0]}=" in warning
    assert advice in warning
    assert run.code != 3


@pytest.mark.parametrize(("setting", "key"), [("rev=v1", "rev"), ("source=elsewhere", "git")])
def test_another_source_for_a_recipe_of_ones_own_is_refused_before_any_work(project, setting, key):
    assert f"Set {key} in the recipe hello" in project.with_git().doit("build", setting, code=3).stderr
    assert not (project.root / ".work/hello").exists()


def test_a_setting_from_a_file_or_a_variable_serves_other_commands_too(project):
    project.with_git()
    recipes = (project.root / "pyproject.toml").read_text()
    project.write({"pyproject.toml": f'[tool.doit-cuda]\nnodes = "a"\n{recipes}'})
    assert project.doit("clone", "offline=true", env={"DOIT_CUDA_REV": "v0.7"}).steps == {"clone:hello"}


def test_a_users_task_keeps_its_variables(project):
    task = """
from doit import get_var
def task_show():
    return {"actions": [f"echo {get_var('rev')} {get_var('prefix')}"], "task_dep": ["clone"], "verbosity": 2}
def task_plain():
    return {"actions": ["true"], "task_dep": ["clone"]}
"""
    project.with_git().write({"dodo.py": f"from doit_cuda.dodo import *\n{task}"})
    assert "mine there" in project.doit("show", "rev=mine", "prefix=there").stdout
    assert "DOIT_CUDA_PREFIX" in project.doit("install", "prefix=there", code=3).stderr
    assert "does not use source=" in project.doit("plain", "source=x", code=3).stderr
