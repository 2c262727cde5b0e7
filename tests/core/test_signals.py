"""Closed streams, signals, suspension, and what they could leave behind."""

import json
import os
import signal
import subprocess
import time

import pytest

from machines import h100s
from projects import alive, wait_for

IMPORT = "from doit_cuda.dodo import *\n"


@pytest.fixture
def logs(project):
    project.write({"good": h100s().text(), "bad": h100s().scale_host(3, 0.2).text()})
    return project


def pid_in(project, name="pid"):
    return int(wait_for(lambda: (project.root / name).exists() and (project.root / name).read_text()))


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-", ">&3 2>&3", ">/dev/full 2>&1"])
@pytest.mark.slow
def test_exit_codes_hold_when_a_stream_is_closed(logs, redirection):
    reading, writing = os.pipe()
    os.close(reading)
    logs.with_path().command[:0] = ["bash", "-c", f'exec "$@" 3>&{writing} {redirection}', "bash"]
    lost = 2 if "full" in redirection else 0
    cases = {"judge good": lost, "judge bad": 1, "judge absent": 2, "judge jobs=x": 3, "nothing": 3, "deps": lost}
    for words, code in cases.items():
        logs.doit(*words.split(), code=code, pass_fds=[writing], env={"PYTHONUNBUFFERED": None})
    os.close(writing)


@pytest.mark.parametrize("options", ["", "-n 2", "-n 2 -P process", "--reporter json"])
def test_a_signal_prints_no_traceback_and_ends_the_users_commands_too(project, options):
    task = {"actions": ["echo $$ > pid; exec sleep 200"]}
    project.write({"dodo.py": f"{IMPORT}def task_slow(): return {task}\n"})
    process = project.start(*options.split(), "slow")
    pid = pid_in(project)
    process.terminate()
    run = project.finish(process, 2)
    assert "interrupted" in run.stderr
    assert "json" not in options or json.loads(run.stdout)["tasks"][0]["result"] == "fail"
    wait_for(lambda: not alive(pid), 10)


def test_a_worker_ends_a_command_that_it_has_only_just_started(project):
    own = """
import os, subprocess, time
def start():
    command = subprocess.Popen(["sleep", "200"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    open("worker", "w").write(str(os.getpid()))
    open("pid", "w").write(str(command.pid))
    time.sleep(200)
def task_slow(): return {"actions": [start]}
"""
    project.write({"dodo.py": IMPORT + own})
    process = project.start("-n", "2", "-P", "process", "slow")
    pid = pid_in(project)
    try:
        # With doit suspended, only the worker can end it.
        process.send_signal(signal.SIGSTOP)
        os.kill(pid_in(project, "worker"), signal.SIGTERM)
        wait_for(lambda: not alive(pid), 10)
    finally:
        process.send_signal(signal.SIGCONT)
    assert "interrupted" in project.finish(process, 2).stderr


def test_a_worker_that_is_still_starting_when_doit_dies_ends_too(project):
    slow_start = """import os, pathlib, time
doit = os.getpid()
def outlive_doit():
    pathlib.Path('pid').write_text(str(os.getpid()))
    while os.getppid() == doit:
        time.sleep(0.01)
os.register_at_fork(after_in_child=outlive_doit)
"""
    project.write({"dodo.py": slow_start + IMPORT + "def task_a(): return {'actions': ['true']}\n"})
    process = project.start("-n", "1", "-P", "process", "a", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    worker = pid_in(project)
    process.kill()
    process.wait()
    try:
        wait_for(lambda: not alive(worker), 10)
    finally:
        if alive(worker):
            os.kill(worker, signal.SIGKILL)


def test_worker_processes_die_with_doit_and_so_free_the_project(project):
    own = (
        "def task_a(): return {'actions': ['echo $PPID > pid; sleep 5']}\ndef task_b(): return {'actions': ['true']}\n"
    )
    project.write({"dodo.py": IMPORT + own})
    process = project.start("-n", "2", "-P", "process", "a", "b", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    worker = pid_in(project)
    process.kill()
    process.wait()
    wait_for(lambda: not alive(worker), 3)
    assert project.doit("b").steps == {"b"}


def test_a_daemon_that_a_task_forks_keeps_no_lock(project):
    own = """
import os, time
def fork_and_die():
    if not os.fork():
        os.closerange(0, 3)
        open("pid", "w").write(str(os.getpid()))
        time.sleep(60)
    os.kill(os.getpid(), 9)
def task_fork(): return {"actions": [fork_and_die]}
"""
    project.with_path().write({"dodo.py": IMPORT + own})
    project.doit("deps", "fork", code=-9)
    daemon = pid_in(project)
    project.doit("clone")
    assert alive(daemon)
    os.kill(daemon, signal.SIGKILL)


@pytest.mark.parametrize("killed", [False, True])
def test_a_daemon_that_a_benchmark_starts_keeps_no_lock(logs, killed):
    script = "#!/bin/sh\nsetsid sh -c 'echo $$ > pid; exec sleep 60' >/dev/null 2>&1 &\n"
    logs.write({"starts": f"{script}sleep {30 if killed else 0.3}; cat good\n", "plain": "#!/bin/sh\ncat good\n"})
    process = logs.start("run_bandwidth", "binary=starts")
    daemon = pid_in(logs)
    if killed:
        process.kill()
    logs.finish(process, -9 if killed else 0)
    logs.doit("run_bandwidth", "binary=plain")
    assert alive(daemon)
    os.kill(daemon, signal.SIGKILL)


@pytest.mark.slow
def test_a_run_that_was_suspended_is_not_a_time_out(logs):
    logs.write({"slow": "#!/bin/sh\necho $$ > pid; until [ -e resumed ]; do sleep 0.05; done; cat good\n"})
    process = logs.start("run_bandwidth", "binary=slow", "timeout=2")
    pid_in(logs)
    process.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    process.send_signal(signal.SIGCONT)
    time.sleep(0.2)
    logs.write({"resumed": ""})
    assert "Verdict: pass" in logs.finish(process).stdout


def test_a_signal_as_the_benchmark_starts_prints_no_traceback(logs):
    logs.write({"kills": "#!/bin/sh\nkill $PPID; sleep 20\n"})
    for _ in range(3):
        assert "interrupted" in logs.doit("run_bandwidth", "binary=kills", code=2).stderr


@pytest.mark.parametrize("options", ["", "-n 1 -P process"])
def test_a_signal_that_lands_in_a_finalizer_still_interrupts(project, options):
    own = """
import signal, time
class Signals:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
def work():
    Signals()
    time.sleep(20)
def task_slow(): return {"actions": [work]}
"""
    project.write({"dodo.py": IMPORT + own})
    run = project.doit(*options.split(), "slow", code=2)
    assert "interrupted" in run.stderr and "ignored" not in run.stderr
