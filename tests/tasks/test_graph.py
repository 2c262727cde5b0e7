"""doit schedules every step, and its options and commands work on ours as on any task."""

import json
import re
import subprocess
import sys

import pytest

from projects import DATA, HELLO, patch_to, write

STEPS = ("clone", "patch", "deps", "configure", "build")
ALL = {f"{step}:hello" for step in STEPS}
IMPORT = "from doit_cuda.dodo import *\n"


def results(run):
    return {task["name"]: task["result"] for task in json.loads(run.stdout)["tasks"]}


@pytest.fixture
def checkup(project):
    """A project with a recipe, in which a script stands in for the probe, and one for nvbandwidth."""
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(x NONE)\nfile(COPY doit-cuda-probe DESTINATION bin)\n"
    script = f"#!/bin/sh\ncat {DATA}/three-tests.txt\n"
    write(project.root / "probe", {"CMakeLists.txt": lists, "doit-cuda-probe": script})
    project.with_path().recipe("extension", path="probe", outputs=["bin/doit-cuda-probe"])
    project.write({"fake": script})
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    return project


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["-n", "3", "-P", "process"]])
def test_a_reporter_sees_every_step_of_the_default_task_and_of_a_bundle(checkup, options):
    steps = [f"{step}:{name}" for step in STEPS for name in ("hello", "extension")]
    for result in ("success", "up-to-date"):
        run = checkup.doit("--reporter", "json", *options)
        assert [results(run)[step] for step in steps] == [result] * len(steps)
        assert "Verdict: pass" in "".join(task["out"] for task in json.loads(run.stdout)["tasks"])
    run = checkup.doit("--reporter", "json", *options, "bundle", "device=cpu")
    assert [results(run)[f"{step}:extension@portable"] for step in STEPS] == ["success"] * 5


def test_a_command_that_falls_back_on_our_recipes_says_so(checkup):
    assert "measures with doit-cuda's benchmarks" in checkup.doit().stderr
    assert "declares no benchmark" in checkup.doit("bundle", "device=cpu").stderr


def test_a_wheel_that_falls_back_on_the_probe_says_so(project):
    version = re.search(r"CUDA ((\d+)\.\d+)", project.with_path().doit("configure").stdout)
    refused = project.doit("wheel", f"cuda={version[1]},{version[2]}", code=3)  # before anything compiles
    assert "the wheel of doit-cuda's probe" in refused.stderr


@pytest.mark.slow
def test_an_ignored_step_is_left_out_of_the_default_task_until_it_is_forgotten(checkup):
    checkup.doit("ignore", "configure:hello")
    run = checkup.doit("binary=fake")
    assert "!! build:hello" in run.stdout
    assert not (checkup.root / ".work/hello/build").exists()
    checkup.doit("forget", "configure:hello")
    assert checkup.doit("binary=fake").steps == {"configure:hello", "build:hello"}
    checkup.doit("forget")
    assert checkup.doit("binary=fake").steps >= ALL
    assert len(checkup.runs()) == 2


def test_the_default_task_stops_at_a_recipe_of_the_projects_that_does_not_build(checkup):
    checkup.write({"src/other.cpp": "oops\n"})
    assert "error: cannot build hello" in checkup.doit(code=2).stderr
    assert checkup.runs() == []


@pytest.mark.slow
def test_without_uptodate_a_changed_stamp_still_reruns_the_next_step_and_an_equal_one_does_not(project):
    stripped = """
from doit_cuda import dodo
def task_build():
    for task in dodo.task_build():
        task.uptodate = []
        yield task
"""
    project.with_git().write({"dodo.py": IMPORT + stripped, "fix.patch": patch_to("one")})
    project.recipe("hello", patches=["fix.patch"])
    project.doit("build")
    project.write({"fix.patch": "A comment.\n" + patch_to("one")})
    assert project.doit("build").steps == {"patch:hello"}
    project.write({"fix.patch": patch_to("two")})
    assert "build:hello\n   because the patched files changed" in project.doit("build").stdout
    project.recipe("hello", defines={"NUMBER": 3})
    run = project.doit("build")
    assert (run.steps, project.says()) == ({"configure:hello", "build:hello"}, "one two 3")
    assert "build:hello\n   because configure:hello ran" in run.stdout
    project.write({".work/hello/src/word.h": '#define WORD "unseen"\n'})
    assert project.doit("build").steps == set()  # which shows that uptodate was really gone


def test_a_build_after_a_new_define_names_configure_and_not_cmakes_files(project):
    project.with_path().doit("build")
    project.recipe("hello", defines={"NUMBER": 1})
    assert "build:hello\n   because configure:hello ran" in project.doit("build").stdout


def test_info_gives_the_reason_in_words(project):
    project.with_path().doit("build")
    assert "status     : up-to-date" in project.doit("info", "build:hello").stdout
    project.write({"src/word.h": "// edited\n"})
    project.recipe("hello", defines={"NUMBER": 1})
    text = project.doit("info", "build:hello").stdout
    assert " * src/word.h changed\n * configure:hello must run first, as NUMBER changed\n" in text
    assert "unless a pass is fresh" in project.doit("info", "run_bandwidth").stdout
    assert "Did you mean build?" in project.doit("info", "biuld", code=3).stderr


@pytest.mark.parametrize("backend", ["dbm", "json", "sqlite3"])
@pytest.mark.slow
def test_doits_other_backends_keep_the_state_and_are_not_believed_when_out_of_date(project, backend):
    project.with_path().write({"doit.cfg": f"[GLOBAL]\nbackend = {backend}\ncheck_file_uptodate = timestamp\n"})
    assert project.doit("build").steps == ALL
    assert project.doit("build").steps == set()
    before = {path.name: path.read_bytes() for path in project.root.glob(".doit.db*")}
    assert before
    project.doit("-a", "configure:hello")
    project.write(before)  # as if doit had been killed before it saved
    assert "because doit has no record of its last run" in project.doit("build").stdout
    assert project.says() == "one plain 0"


def test_configuration_files_outrank_our_defaults_but_not_the_users_doit_config(project):
    tasks = "def task_a(): return {'actions': ['true']}\ndef task_b(): return {'actions': ['true']}\n"
    project.write({"dodo.py": IMPORT + tasks, "pyproject.toml": '[tool.doit]\ndefault_tasks = ["a"]\n'})
    assert project.doit().steps == {"a"}
    project.write({"doit.cfg": "[run]\nreporter = json\n"})
    assert results(project.doit()) == {"a": "success"}
    project.write({"dodo.py": f"{IMPORT}{tasks}DOIT_CONFIG['default_tasks'] = ['b']\n"})
    assert project.doit("run", "-r", "console", "-o", "out.txt").stdout == ""
    assert (project.root / "out.txt").read_text() == ".  b\n"
    project.write({"pyproject.toml": "[tool.doit.tasks.probe]\ndevice = 'cpu'\n"})
    assert "under [tool.doit-cuda]" in project.doit("b", code=3).stderr


@pytest.mark.parametrize(
    ("options", "config", "files", "thread"),
    [
        ([], "", {}, "worker"),
        (["-n", "0"], "", {}, "main"),
        ([], "DOIT_CONFIG['num_process'] = 0\n", {}, "main"),
        ([], "", {"doit.cfg": "[run]\nnum_process = 0\n"}, "main"),
    ],
)
def test_steps_overlap_unless_the_user_asks_for_no_workers_anywhere(project, options, config, files, thread):
    reporter = """
import threading, doit.reporter
class NamesThread(doit.reporter.ConsoleReporter):
    def execute_task(self, task):
        self.write("main\\n" if threading.current_thread() is threading.main_thread() else "worker\\n")
DOIT_CONFIG["reporter"] = NamesThread
"""
    project.with_path().write({"dodo.py": IMPORT + reporter + config, **files})
    assert project.doit(*options, "clone:hello").stdout.split() == [thread]


def test_verbosity_hides_our_text_but_no_record_or_error(project):
    log = DATA / "three-tests.txt"
    assert project.doit("-v", "0", "judge", log).text == ""
    assert len(project.doit("-v", "0", "judge", log, "format=json").records) == 1
    assert "needs something to judge" in project.doit("-v", "0", "judge", code=3).stderr


def test_a_verdict_is_shown_while_a_python_task_of_the_users_has_swapped_the_streams(project):
    wait = "import time\ndef task_mine(): return {'actions': [lambda: time.sleep(1.5)]}\n"
    project.write({"dodo.py": IMPORT + wait})
    assert "Verdict: pass" in project.doit("-n", "2", "mine", "judge", DATA / "three-tests.txt").stdout


def test_the_users_tasks_take_our_names_and_break_no_other(checkup):
    names = ("clone", "patch", "configure", "build", "run_bandwidth", "bundle")
    own = "".join(f"def task_{name}(): return {{'actions': ['echo {name} >> theirs']}}\n" for name in names)
    own += "def task_deps(): yield {'name': 'hello', 'actions': ['echo deps >> theirs']}\n"
    own += "def task_other(): return {'basename': 'doctor', 'actions': ['echo doctor >> theirs']}\n"
    checkup.write({"dodo.py": IMPORT + own})
    assert "Verdict: pass" in checkup.doit("binary=fake").stdout
    assert checkup.says() == "one plain 0"
    assert not (checkup.root / "theirs").exists()
    checkup.doit(*names, "deps:hello", "doctor")
    assert (checkup.root / "theirs").read_text().split() == [*names, "deps", "doctor"]


def test_a_variable_that_the_users_task_asks_for_stays_theirs(project):
    own = """
from doit import get_var
def task_early(): return {"actions": [["echo", get_var("bench" + "mark", "")]], "verbosity": 2}
def task_late(): return {"actions": [lambda: print(get_var("colour"))], "verbosity": 2}
"""
    project.write({"dodo.py": IMPORT + own})
    run = project.doit("early", "late", "benchmark=not ours!", "colour=red")
    assert run.stdout.splitlines()[1::2] == ["not ours!", "red"]
    project.doit("late", "color=red", code=3)


def test_doits_strace_runs_our_steps_and_shows_their_errors(project):
    assert "build:hello" in project.with_path().doit("strace", "build").steps
    project.write({"src/word.h": "#error not now\n"})
    assert "not now" in project.doit("strace", "build", code=2).stderr


def test_a_wildcard_selects_no_portable_build(project):
    project.with_path()
    assert project.doit("clone:[he]*").steps == {"clone:hello", "clone:extension"}
    assert project.doit("clone:h*@*").steps == {"clone:hello@portable"}
    own = "def task_say(): return {'actions': [lambda words: print(words)], 'pos_arg': 'words', 'verbosity': 2}\n"
    project.write({"dodo.py": IMPORT + own})
    assert "['b*']" in project.doit("say", "b*").stdout


def test_result_dep_follows_a_build_and_the_file_checker_can_be_switched(project):
    own = "from doit.tools import result_dep\n"
    own += "def task_after(): return {'actions': ['true'], 'uptodate': [result_dep('build')]}\n"
    project.with_path().write({"dodo.py": IMPORT + own})
    project.doit("--check_file_uptodate", "timestamp", "after")
    project.write({"src/word.h": '#define WORD "two"\n'})
    assert "after" in project.doit("after").steps
    assert project.doit("after").steps == set()


def test_a_task_that_starts_doit_again_neither_waits_nor_loses_its_state(project):
    nested = [*project.command, "patch"]
    own = f"def task_outer(): return {{'actions': [{nested}], 'file_dep': ['dodo.py']}}"
    project.with_path().write({"dodo.py": IMPORT + own})
    project.doit("outer")
    assert project.doit("outer", "patch").steps == set()


def test_worker_processes_share_the_budget_of_jobs(project):
    job = "#!/bin/sh\nmkdir $1 && sleep 0.3 && rmdir $1\n"
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\n"
    lists += f"add_custom_target(alone ALL ${{CMAKE_SOURCE_DIR}}/job {project.root}/busy)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "job": job})
    for name in "abc":
        project.recipe(name, path="src")
    assert len(project.doit("-n", "3", "-P", "process", "build", "jobs=1").steps) == 15


def test_each_task_has_help_with_an_example_and_runs_nothing_for_it(project):
    names = project.doit("list", "--quiet").stdout.split()
    script = f"from doit.doit_cmd import DoitMain\nfor name in {names}: assert DoitMain().run(['help', name]) == 0"
    text = subprocess.run([sys.executable, "-c", script], cwd=project.root, capture_output=True, text=True).stdout
    assert text.count("\nExample:\n") == len(names) > 15
    run = project.doit("fleet", "nodes=x", "--help")
    assert run.stdout == project.doit("help", "fleet").stdout
    assert "  fanout            How many nodes" in run.stdout
    assert "Example" in project.doit("build:extension", "-h").stdout
    assert not (project.root / ".work").exists()


def test_a_run_with_nothing_to_do_imports_nothing_heavy(project):
    write(project.root / "src", HELLO)
    project.with_git().doit("build")
    imported = project.doit("build", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "doit_cuda.dodo" in imported
    heavy = {"git", "msgspec", "jinja2", "pynvml", "rattler", "charset_normalizer", "ClusterShell", "ctypes", "difflib"}
    assert not heavy & set(imported)
