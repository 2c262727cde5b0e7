import os
import subprocess
import sys

from doit_cuda._nvcc.phase_queue import ALL_MEMORY, Place, Row, choose_phases

GIB = 1 << 30


def test_each_compile_gets_a_cpu_and_the_free_ones_go_to_the_longest_chains():
    rows = {"a1": Row("a", 9), "a2": Row("a", 8), "a3": Row("a", 7), "b1": Row("b", 1), "make": Row(jobs=2)}
    assert choose_phases(rows, cpus=3, memory=GIB) == ["a1", "b1", "a2"]


def test_other_jobs_keep_their_cpus():
    rows = {"a1": Row("a", 9), "a2": Row("a", 8), "a3": Row("a", 7), "one recipe": Row(jobs=2), "another": Row(jobs=1)}
    assert choose_phases(rows, cpus=4, memory=8 * GIB) == ["a1", "a2"]


def test_a_phase_waits_for_memory_and_is_not_overtaken():
    rows = {"a1": Row("a", 9, 3 * GIB, is_running=True), "a2": Row("a", 8, 3 * GIB), "a3": Row("a", 7, GIB)}
    assert choose_phases(rows, cpus=8, memory=5 * GIB) == []
    assert choose_phases(rows, cpus=8, memory=6 * GIB) == ["a2"]


def test_a_phase_that_needs_more_than_there_is_runs_alone():
    rows = {"a1": Row("a", 9, ALL_MEMORY), "b1": Row("b", 1, 1)}
    assert choose_phases(rows, cpus=8, memory=GIB) == ["a1"]


def test_a_killed_launcher_gives_its_cpu_back(tmp_path):
    queue = str(tmp_path / "queue")
    holder = (
        "import os; from doit_cuda._nvcc.phase_queue import *\n"
        f"place = Place({queue!r}, 1, 1); place.wait_for_turn(Row('first')); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", holder]).returncode == -9
    assert "first" in (tmp_path / "queue").read_text()
    with Place(queue, 1, 1) as place:
        place.wait_for_turn(Row("second"))
        assert "first" not in (tmp_path / "queue").read_text().splitlines()[0]


def test_a_suspended_launcher_holds_up_no_other(tmp_path):
    queue = str(tmp_path / "queue")
    holder = (
        "import os, signal; from doit_cuda._nvcc.phase_queue import *\n"
        f"place = Place({queue!r}, 1, 1); place.wait_for_turn(Row('first')); os.kill(os.getpid(), signal.SIGSTOP)"
    )
    with subprocess.Popen([sys.executable, "-c", holder]) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        with Place(queue, 1, 1) as place:
            place.wait_for_turn(Row("second"))
            assert "first" in (tmp_path / "queue").read_text().splitlines()[0]
        process.kill()
