"""The same settings, exit codes, lock and state, however doit is started."""

import sys

import pytest

from machines import h100s

TASKS = """\
import doit_cuda
from doit_cuda.dodo import *
def task_mine(): return {"actions": ["false"]}
"""
STARTS = {
    "doit.run": "import doit; doit.run(globals())",
    "own DOIT_CONFIG": "DOIT_CONFIG = {'verbosity': 2}\nimport doit; doit.run(globals())",
    "in a thread": """
import sys, concurrent.futures
from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain
main = DoitMain(ModuleTaskLoader(sys.modules[__name__]))
sys.exit(concurrent.futures.ThreadPoolExecutor().submit(main.run, sys.argv[1:]).result())
""",
    "own loader": """
import sys
from doit import cmd_base, doit_cmd, loader
class Loader(cmd_base.TaskLoader2):
    def load_doit_config(self): return {}
    def load_tasks(self, cmd, pos_args): return loader.load_tasks(globals())
sys.exit(doit_cmd.DoitMain(Loader()).run(sys.argv[1:]))
""",
}


@pytest.fixture
def script(project):
    logs = {"good.txt": h100s().text(), "bad.txt": h100s().scale_host(3, 0.2).text()}
    project.with_path().write(logs | {name: f"#!/bin/sh\ncat {name}.txt\n" for name in ("good", "bad")})

    def install(code):
        project.write({"script.py": TASKS + code})
        project.command = [sys.executable, "script.py"]
        return project

    return install


@pytest.mark.slow
@pytest.mark.parametrize("start", STARTS)
def test_settings_exit_codes_and_state_hold(script, start):
    project = script(STARTS[start])
    project.doit("mine", code=2)
    project.doit("judge", "good.txt")
    project.doit("run_bandwidth", "binary=bad", code=1)
    project.doit("run_bandwidth", "binary=good", "floors=host_to_device_memcpy_ce:99", code=1)
    assert "a whole number" in project.doit("doctor", "jobs=zero", code=3).stderr
    assert "Did you mean jobs?" in project.doit("doctor", "job=1", code=3).stderr
    assert project.doit("patch").steps == {"clone:hello", "patch:hello"}
    project.command = [sys.executable, "-m", "doit"]
    assert project.doit("patch").steps == set()


def test_one_program_runs_many_commands_and_is_left_as_it_was(script):
    project = script("""
import contextlib, io, os, signal, subprocess, sys
from doit.api import run_tasks
from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain

loader = ModuleTaskLoader(globals())
doit_cuda.add_recipe(doit_cuda.Recipe("coded", path="src"))
before = signal.getsignal(signal.SIGTERM), dict(os.environ), os.listdir("/proc/self/fd")
codes = [DoitMain(loader).run(words.split()) for words in ("judge bad.txt", "judge good.txt", "mine", "deps", "x")]
assert before == (signal.getsignal(signal.SIGTERM), dict(os.environ), os.listdir("/proc/self/fd"))
subprocess.run([sys.executable, "-m", "doit", "clone"], check=True, timeout=60)  # the lock is free

with contextlib.redirect_stdout(io.StringIO()) as captured:
    codes.append(run_tasks(loader, {"judge": {"files": ["bad.txt"], "format": "json"}}))
assert captured.getvalue().startswith('{"format":1,"verdict":"fail"')
codes.append(run_tasks(loader, {"run_bandwidth": {"binary": "good"}, "clone:coded": None}))

def task_judge(): return {"actions": ["false"]}
codes.append(DoitMain(ModuleTaskLoader({"task_judge": task_judge})).run(["judge", "any=1"]))  # an unrelated project
print(codes)
""")
    assert project.doit().stdout.splitlines()[-1] == "[1, 0, 2, 0, 3, 1, 0, 1]"


def test_it_refuses_loudly_where_it_cannot_attach(script):
    project = script("""
import sys
from doit import cmd_base, run
del cmd_base.DoitCmdBase.get_backends
cmd_base.DoitCmdBase.get_backends = lambda self: None  # as a later doit might
run(globals())
""")
    assert "cannot attach to doit 0.37" in project.doit("judge", "good.txt", code=3).stderr
    script("""
from doit import loader, task
(clone,) = [each for each in loader.load_tasks(globals()) if each.name == "clone:hello"]
print(clone.execute(task.Stream(0)).message)
""")
    assert "only under one of doit's commands" in project.doit().stdout
    assert not (project.root / ".work").exists()


def test_a_program_may_declare_a_recipe_anew_between_commands_but_not_twice_for_one(script):
    project = script("""
from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain

codes = []
for times in (1, 1, 2, 1):
    for _ in range(times):
        doit_cuda.add_recipe(doit_cuda.Recipe("coded", path="src"))
    codes.append(DoitMain(ModuleTaskLoader(globals())).run(["clone:coded"]))
print(codes)
""")
    assert project.doit().stdout.splitlines()[-1] == "[0, 0, 3, 0]"
